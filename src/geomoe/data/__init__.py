"""Turns a user's data into the tensors that a model takes.

Data passes through these objects in order:

1. `Dataset` holds the node tables and relations as they were read.
2. `Preprocessor` is fitted once per run, and turns the node columns into `NodeFeatures`.
3. `PreparedGraph` joins those with the graph, its curvature and the observed labels.
4. `InputEncoder` is fitted for each network, and turns a `PreparedGraph` into a `Batch`.
"""

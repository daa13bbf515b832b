"""Explains what a trained model predicts, and diagnoses whether it can be trusted.

Every number here is measured by changing an input and running the model again. Three methods do
the work:

- **Permutation importance** (Breiman, 2001) says what the model relies on overall. One input is
  shuffled among the nodes, and its importance is the fall in the held-out score. See `importance`.
- **Occlusion** says what moved one prediction. One input is given the values of other nodes, or
  one edge is removed, and its effect is the change in that prediction. See `occlusion`.
- **Gradient screening** keeps both affordable when there are thousands of columns, words or
  neighbours. One backward pass estimates every input's effect as gradient times input, and only
  the most promising inputs are then measured. The estimates themselves are never reported.

Running the model again is cheap, because a prediction depends only on the nodes within a few hops.
These objects take part, in this order:

1. An `InferenceSession` holds the model and one graph, with each network's encoded inputs.
2. A `KHopSubgraph` holds one network's inputs for the nodes around some samples. A sample is what
   one prediction is about: a node, or a pair of nodes.
3. A `Perturbation` says which inputs to replace and at which nodes, or which edge to remove. The
   new values come from donors, which are drawn from a fixed random set of background nodes.
4. A `PerturbationRunner` applies a perturbation to every network's subgraph, and returns the
   ensemble's logits for the samples.

There are two ways in. `queries` serves an estimator's `importance` and `why`. `diagnosis` examines
a model once after training: it runs both methods, compares the model with baselines, and returns
the `findings` that are saved with the run. `verdict`, `formatting` and `summary` put findings into
words.

A new level of prediction, beside nodes and pairs, needs a subclass of `PerturbationRunner`. A new
task needs a subclass of `Diagnostics`. Both are listed in `registry`.
"""

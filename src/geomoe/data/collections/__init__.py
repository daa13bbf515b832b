"""Turns a collection of graphs into what the models take.

To the rest of the code, each graph is a node of a dataset that has no edges. So splits, targets,
ensembles and saved runs need to know nothing of collections.

- `reading` makes that dataset.
- `leaks` finds columns that copy a graph's label or id.
- `plan` encodes the columns of the nodes and the edges, and chooses the subtrees to count.
- `summaries` reduces each graph to a row of numbers, for the trees.
- `batches` joins some graphs into one, for a network.
"""

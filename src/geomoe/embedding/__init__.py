"""Embeds a graph's nodes in a low-dimensional space whose distances approximate the graph's.

`geomoe.GraphEmbedder` is the public interface. Read `selection.embed_graph` first, since it calls
the rest:

- `spaces` and `points` define the spaces and their distances in plain NumPy. `distance_kernels`
  computes the same distances and their gradients in Numba, and `pairwise` applies it to blocks.
- `components` renumbers the graph, and `shortest_paths` finds the distances to be preserved.
- `initialisation` starts from landmark MDS, and `optimiser` moves points by Riemannian Adam.
- `stress` and `ranking` are the two objectives. `landmarks` scales the first to large graphs.
- `metrics` scores a fit, and `summary` holds the scores that are saved with it.
- `embedding` answers queries about a fit, and `out_of_sample` adds new nodes to one.
"""

"""The solvers for Ollivier-Ricci curvature.

An edge's curvature is `1 - W / d`. Here `d` is the distance between the edge's two ends, and `W` is
the cost of optimal transport between their measures. A node's measure keeps the share `idleness` of
its mass on the node, and spreads the rest over the node's neighbours.

| Method | Module | Built on |
|---|---|---|
| Exact, in hops | `exact` | `neighbourhoods`, `max_flow`, `twins` |
| The same, for one small graph | `uncompiled` | SciPy |
| Exact, with lengths or directions | `lengths` | `shortest_paths`, `transport` |
| Sinkhorn's approximation | `sinkhorn` | `neighbourhoods` |
| The Jost-Liu and Jaccard estimates | `overlap` | Triangle counts |

The solvers do not validate their input. `geomoe.curvature.ricci` does that, and
`geomoe.curvature.measuring` chooses among them.
"""

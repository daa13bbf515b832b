"""Graph convolutions in flat space and on the sphere, the layers of two of GeoMoE's experts."""

from torch import Tensor

from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv.base import TangentConv
from geomoe.nn.kernels.sphere import spherical_mean
from geomoe.nn.manifolds import Euclidean, Sphere


class EuclideanGCNConv(TangentConv):
    r"""The graph convolution of Kipf and Welling (2017), equal to PyG's `GCNConv`.

    $$h_i' = \sum_j \hat A_{ij} W h_j + b$$

    Here $\hat A$ is the adjacency matrix with self-loops, normalised symmetrically as in a GCN.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, Euclidean())

    def propagate(self, mapped: Tensor, adjacency: Adjacency) -> Tensor:
        return (adjacency.symmetric @ mapped).add_(self.bias)


class SphericalGCNConv(TangentConv):
    r"""A GCN layer that averages neighbours on the sphere itself.

    $$m_i = \sum_j \hat A_{ij} \exp_0(W \log_0(h_j) + b), \qquad
    h_i' = \frac{m_i}{\sqrt\kappa \|m_i\|}$$

    Here $\hat A$ is the adjacency matrix with self-loops, normalised symmetrically as in a GCN.

    Args:
        in_channels: The dimension of the input space. Its points have one more coordinate.
        out_channels: The dimension of the output space. Its points have one more coordinate.
        manifold: The space of the points. `None` gives a `Sphere` of curvature 1.

    Example:
        >>> import torch
        >>> conv = SphericalGCNConv(8, 4)
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> points = conv(conv.manifold.exp0(torch.randn(3, 8)), edge_index)
        >>> points.shape
        torch.Size([3, 5])
        >>> points.detach().norm(dim=1).round(decimals=2)  # All lie on the unit sphere.
        tensor([1., 1., 1.])
    """

    manifold: Sphere

    def __init__(self, in_channels: int, out_channels: int, manifold: Sphere | None = None) -> None:
        super().__init__(in_channels, out_channels, manifold or Sphere())

    def propagate(self, mapped: Tensor, adjacency: Adjacency) -> Tensor:
        return spherical_mean(self.manifold, adjacency.symmetric, mapped, self.bias)

"""The models that GeoMoE is compared with, as plain modules.

Each is built as `Model(in_channels, out_channels)`, and called as `model(x, edge_index)` or as
`model(x, edge_index, edge_weight=w)`.
"""

from geomoe.nn.baselines.curved import HGAT, HGCN, HGNN, LGCN, HyboNet, KappaGCN, LResNet
from geomoe.nn.baselines.dgmae import DGMAE
from geomoe.nn.baselines.flat import GAT, GCN, MLP, SGC, SGFormer
from geomoe.nn.baselines.gil import GIL
from geomoe.nn.baselines.graphmore import GraphMoRE
from geomoe.nn.baselines.motifrgc import MotifRGC
from geomoe.nn.baselines.nodeformer import NodeFormer
from geomoe.nn.baselines.ode import ACMP, GraphCON
from geomoe.nn.baselines.rncgln import RNCGLN

__all__ = [
    "ACMP",
    "DGMAE",
    "GAT",
    "GCN",
    "GIL",
    "HGAT",
    "HGCN",
    "HGNN",
    "LGCN",
    "MLP",
    "RNCGLN",
    "SGC",
    "GraphCON",
    "GraphMoRE",
    "HyboNet",
    "KappaGCN",
    "LResNet",
    "MotifRGC",
    "NodeFormer",
    "SGFormer",
]

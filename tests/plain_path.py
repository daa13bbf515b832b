"""The plain PyTorch path, which a GPU takes, run and measured on the CPU."""

import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch.profiler import ProfilerActivity, profile
from torch_geometric.data import Data


@contextmanager
def without_kernels():
    """Make every operation take its plain PyTorch path within the block."""
    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if name.startswith("geomoe.") and hasattr(module, "can_use_kernels"):
                patch.setattr(module, "can_use_kernels", lambda *_: False)
        yield


def peak_bytes(work):
    """Return the most that PyTorch's allocator holds during `work`, beyond what it held before."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return int(np.cumsum([event.nbytes() for event in events]).max())


def random_graph(nodes, edges):
    generator = torch.Generator().manual_seed(0)
    return Data(
        x=torch.randn(nodes, 16, generator=generator),
        y=torch.randint(4, (nodes,), generator=generator),
        edge_index=torch.randint(nodes, (2, edges), generator=generator),
    )

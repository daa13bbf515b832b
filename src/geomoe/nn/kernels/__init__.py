"""Compiled CPU kernels, with hand-written gradients, for the operations that dominate training.

A kernel serves float32 tensors on the CPU. For other devices and dtypes, and under `torch.compile`,
each operation falls back on plain PyTorch, and the tests compare the two versions. A kernel belongs
here only if it makes a whole job clearly faster, which `benchmarks/kernels.py` measures.

`geomoe._jit` explains how kernels are written. In the backward passes, `grad` is the gradient of
the loss with respect to the output, and `grad_x` is that with respect to `x`.
"""

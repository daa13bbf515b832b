"""Hot paths as compiled kernels with hand-written gradients, for float32 on the CPU.

Each module has a plain PyTorch twin of its operation, which serves other devices and dtypes.
"""

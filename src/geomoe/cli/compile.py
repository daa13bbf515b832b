"""The `compile` command."""

from geomoe._util.console import stderr


def compile() -> None:
    """Compile all CPU kernels now, so that no later job has to. Run it when you build an image."""
    from geomoe.experiments.compiling import compile_kernels

    for title in compile_kernels():
        stderr.print(f"Compiled the kernels for {title}.")

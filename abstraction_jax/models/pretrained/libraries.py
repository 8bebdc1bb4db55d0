"""What it takes to use another framework beside JAX."""

import importlib.util
import os

from abstraction_jax.errors import UserError

_MODULES = {"hub": ("torch", "transformers"), "onnx": ("onnx", "onnxruntime")}


def require(extra: str, user: str = "This base", more: tuple[str, ...] = ()) -> None:
    """Checks that an extra is installed, without importing it, and leaves it room on a GPU."""
    if missing := [
        name for name in (*_MODULES[extra], *more) if not importlib.util.find_spec(name)
    ]:
        raise UserError(
            f"{user} needs {' and '.join(missing)}. In a checkout of abstraction_jax, run: "
            f'pip install ".[{extra}]"'
        )
    # JAX, here and in workers, would otherwise take three quarters of a GPU's memory at once.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def first_line(error: Exception) -> str:
    """Returns the start of a library's message, to quote in one of ours."""
    lines = str(error).strip().splitlines()
    if not lines:
        return type(error).__name__
    # A sentence that ends in a colon leads to the lines that are left out.
    return (lines[0].rsplit(". ", 1)[0] if lines[0].endswith(":") else lines[0]).rstrip(". ")

"""Checks that PyTorch or ONNX Runtime is installed and may use a GPU, and quotes their errors."""

import importlib.util
import os
import re

from abstraction_jax.errors import UserError

_MODULES = {
    "hub": ("torch", "transformers"),
    "timm": ("timm", "torchvision"),
    "onnx": ("onnx", "onnxruntime"),
}
_DEVICE_VARIABLE = "ABSTRACTION_JAX_BASE_DEVICE"
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_LONGEST_QUOTE = 300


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


def may_use_accelerator() -> bool:
    """Tells whether the user lets pretrained bases leave the CPU."""
    device = os.environ.get(_DEVICE_VARIABLE) or "auto"
    if device.lower() not in ("auto", "cpu"):
        raise UserError(f"{_DEVICE_VARIABLE} must be auto or cpu, not {device}.")
    return device.lower() == "auto"


def first_line(error: Exception) -> str:
    """Returns the start of a library's message, to quote in one of ours."""
    line = _COLOUR_CODE.sub("", str(error)).strip().partition("\n")[0].rstrip()
    # A sentence that ends in a colon introduces lines that are cut, and a very long one is a list.
    if line.endswith(":") or len(line) > _LONGEST_QUOTE:
        line = line[:_LONGEST_QUOTE].rsplit(". ", 1)[0]
    line = re.sub(r"(, [\w.'-]+){5,}", " and others", line)
    return line.rstrip(".: ") or type(error).__name__

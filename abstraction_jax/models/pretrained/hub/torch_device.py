"""Chooses the device on which PyTorch runs bases, and their precision on it."""

import contextlib
import functools
import logging
import warnings
from collections.abc import Iterator

import torch

from abstraction_jax.models.pretrained import libraries

_LOG = logging.getLogger("abstraction_jax")
_CPU = torch.device("cpu")


def chosen() -> torch.device:
    """Returns PyTorch's accelerator if the user allows it and it works, and otherwise the CPU."""
    return _working_device() if libraries.may_use_accelerator() else _CPU


def has_bfloat16() -> bool:
    """Tells whether bfloat16 is native. Where it is emulated, it is slower than float32."""
    kind = chosen().type
    if kind == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return kind == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextlib.contextmanager
def full_float32() -> Iterator[None]:
    """Keeps float32 from being rounded to TF32, as a GPU's convolutions are by default.

    The settings are global, so threads must take turns in this context.
    """
    cuda, cudnn, mkldnn = torch.backends.cuda, torch.backends.cudnn, torch.backends.mkldnn
    # The older `allow_tf32` flags cannot even be read once a program has set one of these.
    operations = (cuda.matmul, cudnn.conv, mkldnn.matmul, mkldnn.conv)  # type: ignore[attr-defined, unused-ignore]
    before = [operation.fp32_precision for operation in operations]
    for operation in operations:
        operation.fp32_precision = "ieee"
    try:
        yield
    finally:
        for operation, precision in zip(operations, before, strict=True):
            operation.fp32_precision = precision


@functools.cache
def _working_device() -> torch.device:
    """PyTorch calls a GPU available even if it has no kernels for it, so this tries a few."""
    device = torch.accelerator.current_accelerator(check_available=True)
    if device is None:
        return _CPU
    try:
        # PyTorch's own warnings about such a GPU run to twenty lines.
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(1, 1, 2, 2, device=device)
            torch.conv2d(ones @ ones, ones).item()
    except Exception as error:  # Each kind of device has its own exceptions.
        _LOG.warning(
            f"Bases run on the CPU, because PyTorch cannot use its {device.type} device "
            f"({libraries.first_line(error)}). An older GPU needs an older build of PyTorch: see "
            "docs/cluster.md."
        )
        return _CPU
    return device

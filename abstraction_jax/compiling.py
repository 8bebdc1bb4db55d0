"""Compiling takes longer than running for a program that is small, or is used once or twice."""

import enum
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_FEW_VALUES = 200_000
_FOR_A_GPU = {
    # Trying out kernels takes most of the compiling, and may choose others in the next process.
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    # No kernel of a small step fills the device, so those that can should run side by side.
    "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
}


class Effort(enum.Enum):
    """How much time to spend on compiling for a CPU. It also decides the code's rounding."""

    LEAST = enum.auto()  # An eighth of the time, for code that is about four times as slow.
    QUICK = enum.auto()  # Half the time, for code that is about a quarter slower.
    FULL = enum.auto()
    REPEATED = enum.auto()  # In training, again whenever a repetition stops, to leave it out.


def compiler_options(effort: Effort) -> dict[str, Any] | None:
    if jax.default_backend() == "gpu":
        return _FOR_A_GPU
    if effort not in (Effort.LEAST, Effort.QUICK) or jax.default_backend() != "cpu":
        return None
    options: dict[str, Any] = {"xla_backend_optimization_level": int(effort is Effort.QUICK)}
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    return options


def jit_quickly(
    function: Function, static_argnums: int | tuple[int, ...] = (), effort: Effort = Effort.QUICK
) -> Function:
    """As `jax.jit`, with less than the full effort."""

    @functools.cache  # Not at import, since asking for the backend opens the devices.
    def compiled() -> Callable[..., Any]:
        options = compiler_options(effort)
        return jax.jit(function, static_argnums=static_argnums, compiler_options=options)

    return cast(Function, functools.wraps(function)(lambda *arguments: compiled()(*arguments)))


def jit_for_few_calls(function: Function, static_argnums: int | tuple[int, ...] = ()) -> Function:
    """As `jit_quickly`, and with the least effort where the arguments are small."""
    for_small = jit_quickly(function, static_argnums, Effort.LEAST)
    for_large = jit_quickly(function, static_argnums)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        is_small = sum(map(np.size, jax.tree.leaves(arguments))) < _FEW_VALUES
        return (for_small if is_small else for_large)(*arguments)

    return cast(Function, call)

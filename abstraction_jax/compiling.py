"""Compiling takes longer than running for a program that is small, or is used once or twice."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np

from abstraction_jax import jax_state

Function = TypeVar("Function", bound=Callable[..., Any])

_FEW_VALUES = 200_000
_FOR_A_GPU = {
    # Autotuning takes most of the compile time, and may choose other kernels in each process.
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    # No kernel of a small step fills the device, so independent kernels run side by side.
    "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
}


def compiler_options(level: int | None) -> dict[str, Any] | None:
    """Returns XLA's options. `level` is how far to optimise for a CPU, and None is fully.

    Level 1 compiles in half the time, into code that is about a quarter slower. Level 0 takes an
    eighth of the time, and its code is about four times as slow. Each level rounds differently.
    """
    if jax_state.platform() == "gpu":
        return _FOR_A_GPU
    if level is None or jax_state.platform() != "cpu":
        return None
    options: dict[str, Any] = {"xla_backend_optimization_level": level}
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    return options


def jit_quickly(
    function: Function, static_argnums: int | tuple[int, ...] = (), level: int = 1
) -> Function:
    """As `jax.jit`, with less optimisation on a CPU."""

    @functools.cache  # This cannot run at import, since asking for the platform opens the devices.
    def compiled() -> Callable[..., Any]:
        options = compiler_options(level)
        return jax.jit(function, static_argnums=static_argnums, compiler_options=options)

    return cast(Function, functools.wraps(function)(lambda *arguments: compiled()(*arguments)))


def jit_for_few_calls(function: Function, static_argnums: int | tuple[int, ...] = ()) -> Function:
    """As `jit_quickly`, and with no optimisation where the arguments are small."""
    for_small = jit_quickly(function, static_argnums, level=0)
    for_large = jit_quickly(function, static_argnums)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        is_small = sum(map(np.size, jax.tree.leaves(arguments))) < _FEW_VALUES
        return (for_small if is_small else for_large)(*arguments)

    return cast(Function, call)

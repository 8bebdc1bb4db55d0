"""Compiling takes longer than running for a program that is used once or twice."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

Function = TypeVar("Function", bound=Callable[..., Any])


def jit_quickly(function: Function, static_argnums: int | tuple[int, ...] = ()) -> Function:
    """As `jax.jit`, but on a CPU it compiles several times as fast, into slower code."""

    @functools.cache  # Not at import, since asking for the backend opens the devices.
    def compiled() -> Callable[..., Any]:
        options = _quick_options() if jax.default_backend() == "cpu" else None
        return jax.jit(function, static_argnums=static_argnums, compiler_options=options)

    return cast(Function, functools.wraps(function)(lambda *arguments: compiled()(*arguments)))


def _quick_options() -> dict[str, Any]:
    options: dict[str, Any] = {"xla_backend_optimization_level": 1}
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    return options

"""Gives the settings that name a user's code their full names, and tries that code out."""

import dataclasses
from typing import Any

from abstraction_jax.planning.catalog import Supplied
from abstraction_jax.planning.options import OPTIONS, Options
from abstraction_jax.stimulus import proposals
from abstraction_jax.training import optimizers
from abstraction_jax.variants.code import Code
from abstraction_jax.variants.registry import is_variant


def with_full_names(options: Options, code: Code) -> dict[str, Any]:
    """Adds digests to names from a user's code, and tries out its tasks and optimisers."""
    found = dict(options)
    for name, value in options.items():
        subject = name.removeprefix("base_")
        if subject == "task":
            found[name] = _task(value, code)
        elif subject in ("sequence", "bases"):
            found[name] = tuple(_task(each, code) for each in value)
        elif subject == "arch":
            kind, dash, widths = value.partition("-")
            found[name] = code.full_name(kind) + dash + widths
        elif OPTIONS[name].takes_code:
            found[name] = full if is_variant(full := code.full_name(value)) else value.lower()
            OPTIONS[name].check(name, found[name], code.names)
            if subject == "optimizer" and is_variant(full):
                optimizers.try_out(full)
    return found


def _task(given: object, code: Code) -> object:
    if isinstance(given, Supplied):
        return dataclasses.replace(given, inputs=_task(given.inputs, code))
    if not isinstance(given, str):
        return given
    if (full := code.full_name(given)) != given:
        proposals.try_out(full)
    return full

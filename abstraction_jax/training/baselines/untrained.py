"""Bases that never learned anything, to show how much of a block's gain is due to their size."""

import dataclasses

import jax
import numpy as np

from abstraction_jax.models import network, stack
from abstraction_jax.models.model import Column, Model
from abstraction_jax.randomness import key_at

_initialise = jax.jit(network.initialise, static_argnums=0)


def untrained(bases: Model, inputs: np.ndarray, seed: int) -> Model:
    """Returns the same columns with initial weights. Radial units are centred among `inputs`."""
    fresh: dict[str, Column] = {}
    for position, column in enumerate(bases.columns):
        card = dataclasses.replace(column.task, name=f"untrained {column.task.name}")
        ancestors = [fresh[base] for base in column.bases]
        new = dataclasses.replace(column, task=card, bases=tuple(c.id for c in ancestors))
        # With no more examples than units, even k-means leaves centres where they fall.
        sample = inputs[: min(column.network.EXAMPLES_TO_INITIALISE, max(column.arch.widths))]
        given = stack.last_inputs(Model((*fresh.values(), new)).stack, sample)
        params = _initialise(column.network, key_at(seed, "untrained", position), given)
        fresh[column.id] = dataclasses.replace(new, params=jax.device_get(params))
    return Model(tuple(fresh.values()))

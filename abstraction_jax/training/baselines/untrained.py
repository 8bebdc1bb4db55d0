"""Bases that never learned anything, to show how much of a block's gain is due to their size."""

import dataclasses

import jax

from abstraction_jax.data.dataset import Split
from abstraction_jax.models import network
from abstraction_jax.models.base import Base
from abstraction_jax.models.trained import TrainedColumn
from abstraction_jax.randomness import key_at
from abstraction_jax.training.batches import make_source

_initialise = jax.jit(network.initialise, static_argnums=0)


def untrained(bases: tuple[Base, ...], examples: Split, seed: int) -> tuple[Base, ...]:
    """Returns the same columns with initial weights. Radial units are centred among `examples`."""
    fresh: dict[str, TrainedColumn] = {}
    for position, column in enumerate(bases):
        assert isinstance(column, TrainedColumn)
        card = dataclasses.replace(column.task, name=f"untrained {column.name}")
        ancestors = tuple(fresh[base.id] for base in column.bases if base.id in fresh)
        # Given no more examples than units, k-means cannot move a centre, so nothing is learned.
        count = min(column.network.EXAMPLES_TO_INITIALISE, max(column.arch.widths), len(examples))
        sample = examples.take(slice(count))
        source = make_source(sample, column.arch, column.preprocessing, ancestors, None)
        given = jax.jit(lambda source: source.batch(jax.numpy.arange(len(source))).inputs)(source)
        params = _initialise(column.network, key_at(seed, "untrained", position), given)
        fresh[column.id] = TrainedColumn(
            card, column.arch, column.preprocessing, jax.device_get(params), ancestors
        )
    return tuple(fresh.values())

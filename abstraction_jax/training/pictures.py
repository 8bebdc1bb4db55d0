"""What was learned: first layers as pictures, and the units of its bases that a block relies on."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstraction_jax.compiling import jit_for_few_calls
from abstraction_jax.data import kinds
from abstraction_jax.data.dataset import Split
from abstraction_jax.models.base import Base, Stored, nothing_stored
from abstraction_jax.models.model import numbered
from abstraction_jax.models.network import Inputs, Network, Params, apply, layer_name
from abstraction_jax.models.preprocessing import Preprocessing
from abstraction_jax.models.trained import TrainedColumn
from abstraction_jax.training.ablation import layer_label

PICTURES_OF_A_LAYER = 24
REUSED_UNITS = 8
IMAGES_OF_A_UNIT = 8

_LONGEST_SIDE = 64


class FirstLayer(NamedTuple):
    column: str  # Its id.
    task: str
    arch: str
    units: int
    pictures: np.ndarray  # (n, height, width, bands): the units with the largest weights


class ReusedUnit(NamedTuple):
    base: str
    layer: str  # As `layer_label` names it.
    unit: int  # Counted from 1.
    reliance: float
    pictures: np.ndarray  # (n, height, width, bands): the examples that excite it most


class LearnedPictures(NamedTuple):
    first_layers: list[FirstLayer]
    reused: list[ReusedUnit]


def first_layer(column: Base) -> FirstLayer | None:
    """Returns None for a network that has no first layer on an image."""
    if not (isinstance(column, TrainedColumn) and column.arch.hidden):
        return None
    if not (column.arch.reads_input and kinds.of(column.task).drawable(column.task)):
        return None
    layer = column.params.get(layer_name(len(column.arch.widths)), {})
    if column.arch["bagging"] > 1:
        layer = jax.tree.map(lambda members: members[0], layer)
    weights = column.network.pictures(layer, column.preprocessing.shape)
    if weights is None or column.task.permutation is not None:
        return None
    sizes = np.linalg.norm(weights.reshape(len(weights), -1), axis=1)
    largest = _thumbnails(weights[_largest(sizes, PICTURES_OF_A_LAYER)])
    return FirstLayer(column.id, column.name, str(column.arch), len(weights), largest)


def reused_units(
    block: TrainedColumn, examples: Split, stored: Stored = nothing_stored
) -> list[ReusedUnit]:
    """Returns the units of its bases that a block relies on most, judged on the first 500 examples.

    The reliance on a unit with activation a is the mean of |(a - mean a) * d odds / d a|, where
    odds are the log-odds of the right class. That is how far they would move, to first order, if
    the unit were held at its mean.
    """
    if not (block.depths and kinds.of(block.task).drawable(block.task)):
        return []
    sample, lateral = next(block.reading(examples, stored))
    lateral = {depth: np.asarray(units, np.float32) for depth, units in lateral.items()}
    inputs = Inputs(sample.inputs if block.arch.reads_input else None, lateral)
    slopes = _slopes(block.network, block.preprocessing, block.params, inputs, sample.labels)
    slopes, found = jax.device_get(slopes), []
    names = numbered([base.name for base in block.bases])
    layers = [
        (name, base, layer)
        for name, base in zip(names, block.bases, strict=True)
        for layer in base.layers
    ]
    # Passing each layer's number in place of its activations tells which layer a unit is from.
    numbers: dict[str, dict[str, np.ndarray]] = {base.id: {} for base in block.bases}
    for number, (_, base, layer) in enumerate(layers):
        numbers[base.id][layer] = np.full((1, base.layers[layer]), number)
    owners = block.lateral(numbers)
    for depth, units in lateral.items():
        reliance = np.abs((units - units.mean(axis=0)) * slopes[depth]).mean(axis=0)
        (owner,) = owners[depth].astype(int)
        for i in _largest(reliance, REUSED_UNITS):
            name, base, layer = layers[owner[i]]
            place = name, layer_label(base, layer), int(np.sum(owner[: i + 1] == owner[i]))
            pictures = _thumbnails(sample.inputs[_largest(units[:, i], IMAGES_OF_A_UNIT)])
            found.append(ReusedUnit(*place, float(reliance[i]), pictures))
    found.sort(key=lambda unit: -unit.reliance)
    return [unit for unit in found[:REUSED_UNITS] if unit.reliance > 0]


@functools.partial(jit_for_few_calls, static_argnums=0)
def _slopes(
    network: Network, preprocessing: Preprocessing, params: Params, inputs: Inputs, labels: Any
) -> dict[int, Array]:
    x = None if inputs.x is None else preprocessing(inputs.x)

    def odds(lateral: dict[int, Array]) -> Array:
        logits = apply(network, params, Inputs(x, lateral)).logits
        is_right = jax.nn.one_hot(labels, logits.shape[1], dtype=bool)
        others = jax.nn.logsumexp(logits, axis=1, where=~is_right)
        # Examples are independent, so the gradient of the sum has each one's own slopes.
        return jnp.sum(logits, where=is_right) - others.sum()

    return jax.grad(odds)(inputs.lateral)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-values, kind="stable")[:count]


def _thumbnails(pictures: np.ndarray) -> np.ndarray:
    step = math.ceil(max(pictures.shape[1:3]) / _LONGEST_SIDE)
    return pictures[:, ::step, ::step]

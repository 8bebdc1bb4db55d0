"""A look inside a network: dead units, the size of gradients, and unfounded confidence."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from abstraction_jax.compiling import jit_for_few_calls
from abstraction_jax.data.dataset import Split
from abstraction_jax.models.base import EXAMPLES_AT_ONCE, Stored, nothing_stored
from abstraction_jax.models.network import Inputs, Network, Outputs, Params, apply, layer_name
from abstraction_jax.models.preprocessing import Preprocessing
from abstraction_jax.models.trained import TrainedColumn

_SILENT = 1e-6


class Diagnostics(NamedTuple):
    """Measurements of a column. A list has one for each hidden layer, first layer first."""

    dead: list[float]  # The percentage of units that no example lifts above zero.
    gradient: list[float]  # The root mean square over the layer's parameters.
    confidence: float  # The mean probability of the answer given, in percent.


def measure(column: TrainedColumn, examples: Split, stored: Stored = nothing_stored) -> Diagnostics:
    """Examines a column on the first 500 examples."""
    first, lateral = next(column.reading(examples, stored))
    rows = np.arange(EXAMPLES_AT_ONCE) % len(first)
    inputs, labels = jax.tree.map(lambda a: a[rows], (Inputs(first.inputs, lateral), first.labels))
    measured = _measure(column.network, column.preprocessing, column.params, inputs, labels)
    return Diagnostics(*jax.tree.map(float, measured))


def far_from(examples: Split) -> Split:
    """Returns inputs like none of the examples: every value is at one end of its range."""
    sample = examples.inputs[:EXAMPLES_AT_ONCE]
    values = sample.reshape(-1, sample.shape[-1])
    high = np.random.RandomState(0).rand(EXAMPLES_AT_ONCE, *sample.shape[1:]) < 0.5
    return Split(np.where(high, values.max(0), values.min(0)), np.zeros(len(high), np.int32))


@functools.partial(jit_for_few_calls, static_argnums=0)
def _measure(
    network: Network, preprocessing: Preprocessing, params: Params, inputs: Inputs, labels: Array
) -> tuple[list[Array], list[Array], Array]:
    def loss(params: Params) -> tuple[Array, Outputs]:
        outputs = apply(network, params, inputs._replace(x=preprocessing(inputs.x)))
        losses = optax.softmax_cross_entropy_with_integer_labels(outputs.logits, labels)
        return losses.mean(), outputs

    gradients, (hidden, logits) = jax.grad(loss, has_aux=True)(params)
    layers = [gradients[layer_name(depth)] for depth in network.arch.hidden]
    return (
        [100 * jnp.mean(hidden[depth].max(axis=0) < _SILENT) for depth in network.arch.hidden],
        [optax.tree.norm(layer) / np.sqrt(optax.tree.size(layer)) for layer in layers],
        100 * jax.nn.softmax(logits).max(axis=1).mean(),
    )

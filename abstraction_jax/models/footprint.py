"""The shapes and sizes of a column, worked out without computing or opening a device."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import traverse_util

from abstraction_jax.models import network as networks
from abstraction_jax.models.architecture import Architecture, Units
from abstraction_jax.models.kinds import contract, network_of
from abstraction_jax.models.network import Inputs, Outputs, Params, layer_name
from abstraction_jax.variants import registry


class Footprint(NamedTuple):
    parameters: int  # The number that are trained.
    stored: int  # The number of all values, with those that training leaves as they are.
    units: Units
    largest_layer: int  # Values that one example takes at once, before any pooling.
    hidden_products: int  # Multiplications for one example, up to the last hidden layer.
    step_products: int  # Multiplications for one example, in the forward and backward pass.


@functools.cache
def _traced(
    arch: Architecture, shape: tuple[int, ...], classes: int, bases: tuple[Units, ...]
) -> tuple[Params, Outputs]:
    widths, network = arch.lateral_widths(bases), network_of(arch, classes)

    def run() -> tuple[Params, Outputs]:
        lateral = {depth: jnp.zeros((1, width)) for depth, width in widths.items()}
        inputs = Inputs(jnp.zeros((1, *shape)), lateral)
        params = networks.initialise(network, jax.random.key(0), inputs)
        return params, networks.apply(network, params, inputs)

    with registry.blaming(arch.kind):
        params, outputs = jax.eval_shape(run)
        if registry.is_variant(arch.kind):
            contract.require_met(network, params, outputs)
    return params, outputs


def parameter_shapes(
    arch: Architecture, shape: tuple[int, ...], classes: int, bases: tuple[Units, ...] = ()
) -> Params:
    """Returns a column's parameter tree with a `jax.ShapeDtypeStruct` for each array."""
    return _traced(arch, shape, classes, bases)[0]


@functools.cache
def footprint_of(
    arch: Architecture, shape: tuple[int, ...], classes: int, bases: tuple[Units, ...] = ()
) -> Footprint:
    params, (hidden, _) = _traced(arch, shape, classes, bases)
    network = network_of(arch, classes)
    positions = {layer_name(depth): n for depth, n in network.positions(shape).items()}
    trained = stored = hidden_products = step_products = 0
    largest = max((layer.shape[1] for layer in hidden.values()), default=0)
    for path, array in traverse_util.flatten_dict(params).items():
        layer, name = path[0], path[-1]
        count, is_trained = math.prod(array.shape), name not in network.untrained()
        stored += count
        trained += count * is_trained
        if name not in ("bias", "slope") and array.ndim >= 2:
            products = count * positions.get(layer, 1)
            hidden_products += products * (layer != layer_name(0))
            # A weight is used forwards, for its own gradient, and to pass a gradient back.
            step_products += products * (1 + is_trained + (name == "own_kernel"))
            largest = max(
                largest, positions.get(layer, 0) * sum(array.shape[-2:]) * arch["bagging"]
            )
    units = tuple(hidden[d].shape[1] if d in hidden else 0 for d in range(len(arch.widths), 0, -1))
    return Footprint(trained, stored, units, largest, hidden_products, step_products)

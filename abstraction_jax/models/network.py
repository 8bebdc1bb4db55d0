"""What every kind of column is, and how one is initialised and run."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array

from abstraction_jax.models.architecture import Architecture

Params = dict[str, Any]
Thinning = Callable[[int, Array], Array]  # (depth, activations) -> what the next layer gets


class Inputs(NamedTuple):
    """What a column reads. No gradient flows into it."""

    x: Any  # (batch, ...), or None if the first layer has width 0
    lateral: dict[int, Any]  # The bases' units side by side, (batch, units), by depth


class Outputs(NamedTuple):
    hidden: dict[int, Array]  # (batch, units), by depth
    logits: Array  # (batch, classes)


def unthinned(depth: int, activations: Array) -> Array:
    return activations


def layer_name(depth: int) -> str:
    return f"depth_{depth}" if depth else "output"


def trunk(params: Params) -> Params:
    """Returns all but the output layers: its own, and the heads of earlier tasks."""
    return {n: layer for n, layer in params.items() if not n.startswith((layer_name(0), "head_"))}


def kernels(params: Params) -> dict[tuple[str, ...], Array]:
    """Returns the weights by path. Biases, slopes, centres and widths are not weights."""
    leaves = traverse_util.flatten_dict(params).items()
    return {path: leaf for path, leaf in leaves if path[-1].endswith("kernel")}


class Network(nn.Module):
    """One network. A kind writes `__call__`, and overrides whatever else does not suit it.

    Its parameters are {layer_name(depth): {name: array}}. Weights are named `own_kernel` if a
    gradient flows on through them, and otherwise `fixed_kernel`. The output is a `layers.Layer`.
    """

    arch: Architecture
    classes: int

    IS_BLOCK: ClassVar[bool] = False  # Whether a user's kind reads bases. Ours say so in `KINDS`.
    EXAMPLES_TO_INITIALISE: ClassVar[int] = 1  # The most examples that `init` is given.
    CAN_PRETRAIN: ClassVar[bool] = False  # Whether a dense decoder suits its layers.

    def __call__(self, inputs: Inputs, thin: Thinning) -> tuple[dict[int, Array], Array]:
        """Returns the hidden activations, flattened and by depth, and a score for each class."""
        raise NotImplementedError

    @staticmethod
    def logits(scores: Array) -> Array:
        return scores

    @staticmethod
    def loss(scores: Array, targets: Array) -> Array:
        """Returns the summed loss. Both are (classes, batch). A target is a weighted one-hot."""
        return -jnp.sum(targets * jax.nn.log_softmax(scores, axis=0))

    @nn.nowrap
    def untrained(self) -> tuple[str, ...]:
        """Names the arrays that keep their initial values."""
        return ()

    @nn.nowrap
    def first_stage(self) -> Architecture | None:
        """Returns a variant with the same parameters that must train to its end before this one."""
        return None

    @nn.nowrap
    def positions(self, shape: tuple[int, ...]) -> dict[int, int]:
        """Returns, for each convolution's depth, at how many positions its weights are used."""
        return {}

    @nn.nowrap
    def pictures(self, first_layer: Params, shape: tuple[int, ...]) -> np.ndarray | None:
        """Returns each first unit's weights as an image, for inputs of `shape`, if it has one."""
        kernel, pixels = first_layer.get("fixed_kernel"), math.prod(shape)
        if "kernel" in first_layer:  # Flax's own dense layer has the shape (in, out).
            kernel = first_layer["kernel"].T
        if kernel is None or kernel.ndim != 2 or kernel.shape[1] < pixels:
            return None
        return kernel[:, :pixels].reshape(-1, *shape)  # The bases' units follow the pixels.


def initialise(network: Network, key: Array, inputs: Inputs) -> Params:
    """Returns initial parameters. Those of a bag have a leading axis of its networks."""

    def one(key: Array) -> Params:
        return dict(network.init(key, inputs, unthinned)["params"])

    bag = network.arch["bagging"]
    return one(key) if bag == 1 else jax.vmap(one)(jax.random.split(key, bag))


def apply(network: Network, params: Params, inputs: Inputs) -> Outputs:
    """Runs a column as at test time. A bag exposes all its units, and averages probabilities."""

    def one(params: Params) -> Outputs:
        hidden, scores = apply_one(network, params, inputs)
        return Outputs(hidden, network.logits(scores))

    if (bag := network.arch["bagging"]) == 1:
        return one(params)
    hidden, logits = jax.vmap(one, out_axes=1)(params)
    mean = jax.nn.logsumexp(jax.nn.log_softmax(logits), axis=1) - math.log(bag)
    return Outputs(
        jax.tree.map(functools.partial(jax.lax.collapse, start_dimension=1), hidden), mean
    )


def summed_over_bag(network: Network, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function of one network. In a bag, `arguments` have a leading axis to sum over."""
    if network.arch["bagging"] == 1:
        return function(*arguments)
    return jax.tree.map(lambda values: values.sum(axis=0), jax.vmap(function)(*arguments))


def apply_one(
    network: Network, params: Params, inputs: Inputs, thin: Thinning = unthinned
) -> tuple[dict[int, Array], Array]:
    return network.apply({"params": params}, inputs, thin)  # type: ignore[return-value]

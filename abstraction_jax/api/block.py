"""A block as two pure functions, for use in your own training loop on any frozen network."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from abstraction_jax.errors import UserError
from abstraction_jax.models import network
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.kinds import network_of
from abstraction_jax.models.network import Inputs, Network, Params
from abstraction_jax.training.batches import side_by_side

# For each base, its hidden layers' activations from first to last, each (batch, ...).
Activations = Sequence[Sequence[ArrayLike]]


@dataclasses.dataclass(frozen=True)
class Block:
    """New units that read the hidden layers of frozen bases.

    Layers are aligned at the output: the logits read each base's last hidden layer, the block's
    last hidden layer reads the one before that, and so on. No gradient reaches the bases.

    >>> block = aj.Block("BA-0-0-50", classes=2)
    >>> hidden = [jnp.ones((8, 100)), jnp.ones((8, 50))]
    >>> params = block.init(jax.random.key(0), None, [hidden])
    >>> block.apply(params, None, [hidden]).shape
    (8, 2)
    """

    arch: str
    classes: int

    def init(self, key: Array, x: ArrayLike | None, bases: Activations = ()) -> Params:
        """Returns initial parameters. `x` may be None if the first width is 0."""
        return network.initialise(self._network, key, self._inputs(x, bases))

    def apply(self, params: Params, x: ArrayLike | None, bases: Activations = ()) -> Array:
        """Returns the logits, (batch, classes)."""
        return network.apply(self._network, params, self._inputs(x, bases)).logits

    @property
    def _network(self) -> Network:
        arch = Architecture.parse(self.arch)
        if arch.kind not in ("BA", "NN"):
            raise UserError(f"A block is dense, as BA-0-50-50 is, and cannot be {arch}.")
        return network_of(arch, self.classes)

    def _inputs(self, x: ArrayLike | None, bases: Activations) -> Inputs:
        arch = self._network.arch
        if x is None and arch.reads_input:
            raise UserError(f"{arch} reads the input, so x cannot be None.")
        if not all(isinstance(layers, list | tuple) and layers for layers in bases):
            raise UserError("Give each base as a list of its layers: [[h1, h2], ...].")
        hidden = [dict(enumerate(map(_flat, reversed(layers)), start=1)) for layers in bases]
        widths = [tuple(layer.shape[1] for layer in reversed(each.values())) for each in hidden]
        depths = arch.lateral_widths(widths)
        lateral = jax.lax.stop_gradient(side_by_side(hidden, depths))
        return Inputs(None if x is None else _flat(x), lateral)


def _flat(values: ArrayLike) -> Array:
    array = jnp.asarray(values, jnp.float32)
    return array.reshape(len(array), -1)

"""A column that was trained by epochs: one of the networks in `kinds`, with its weights."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from abstraction_jax import jax_state
from abstraction_jax.compiling import jit_quickly
from abstraction_jax.models import base, network
from abstraction_jax.models.architecture import Architecture, Units
from abstraction_jax.models.base import EXAMPLES_AT_ONCE, Lateral, Layers
from abstraction_jax.models.column import LOGITS, Column
from abstraction_jax.models.footprint import Footprint, footprint_of, parameter_shapes
from abstraction_jax.models.kinds import network_of
from abstraction_jax.models.network import Inputs, Network, Params, layer_name
from abstraction_jax.models.preprocessing import Preprocessing

_VALUES_AT_ONCE = 2**19  # In one layer. More would not fit a processor's cache.
_FEW = 32


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TrainedColumn(Column):
    @property
    def network(self) -> Network:
        return network_of(self.arch, len(self.task.classes))

    @functools.cached_property
    def footprint(self) -> Footprint:
        return footprint_of(*self._form)

    def parameter_shapes(self) -> dict[str, Any]:
        return jax.tree.map(lambda leaf: leaf.shape, parameter_shapes(*self._form))

    @functools.cached_property
    def layers(self) -> dict[str, int]:
        return {layer_name(depth): self.footprint.units[-depth] for depth in self.arch.hidden}

    @functools.cached_property
    def depths(self) -> tuple[int, ...]:
        """The depths at which it reads its bases."""
        return tuple(self.arch.lateral_widths(base.units_of(self.bases)))

    def lateral(self, found: Mapping[str, Layers]) -> Lateral:
        return base.lateral(self.bases, self.depths, found)

    def apply(self, inputs: Array | None, lateral: Lateral) -> dict[str, Array]:
        preprocessing, params = jax.tree.map(jax.numpy.asarray, (self.preprocessing, self.params))
        return _apply(self.network, preprocessing, params, Inputs(inputs, lateral))

    @jax_state.usable()
    def run(self, inputs: np.ndarray, lateral: Lateral) -> Layers:
        # Batches are padded to one of three sizes, so that little is compiled.
        fitting = _VALUES_AT_ONCE // max(self.footprint.largest_layer, 1)
        size = min(max(fitting, 16), EXAMPLES_AT_ONCE if len(inputs) > _FEW else _FEW)
        size = 1 if len(inputs) == 1 else size
        x, parts = inputs if self.arch.reads_input else None, []
        for start in range(0, len(inputs), size):
            rows: slice | np.ndarray = slice(start, start + size)
            if start + size > len(inputs):
                rows = np.minimum(start + np.arange(size), len(inputs) - 1)
            some = None if x is None else x[rows], {d: units[rows] for d, units in lateral.items()}
            parts.append(self._compiled(*some))
        if len(parts) == 1:
            return {name: np.asarray(units)[: len(inputs)] for name, units in parts[0].items()}
        return {name: np.concatenate([p[name] for p in parts])[: len(inputs)] for name in parts[0]}

    def embed(self, inputs: np.ndarray, lateral: Lateral) -> np.ndarray:
        """Returns what its output layer reads: its last hidden layer, and some of its bases'."""
        own = [self.run(inputs, lateral)[layer_name(1)]] if self.layers else []
        return np.hstack(own + [lateral[d] for d in self.arch.reads(0) if d in lateral])

    @functools.cached_property
    def _compiled(self) -> Callable[[np.ndarray | None, Lateral], dict[str, Array]]:
        """Holds the weights on the device, where each call would otherwise copy them."""
        arrays, structure = jax.tree.flatten(jax.device_put((self.preprocessing, self.params)))
        return functools.partial(_program(self.network, structure), arrays)

    @property
    def _form(self) -> tuple[Architecture, tuple[int, ...], int, tuple[Units, ...]]:
        classes = len(self.task.classes)
        return self.arch, self.preprocessing.shape, classes, base.units_of(self.bases)


@functools.cache  # Columns of one shape share their compiled code.
def _program(module: Network, structure: Any) -> Callable[..., dict[str, Array]]:
    def run(arrays: list[Array], x: Array | None, lateral: Lateral) -> dict[str, Array]:
        preprocessing, params = structure.unflatten(arrays)
        return _apply(module, preprocessing, params, Inputs(x, lateral))

    return jit_quickly(run)


def _apply(
    module: Network, preprocessing: Preprocessing, params: Params, inputs: Inputs
) -> dict[str, Array]:
    x = None if inputs.x is None else preprocessing(inputs.x)
    hidden, logits = network.apply(module, params, inputs._replace(x=x))
    return {layer_name(depth): units for depth, units in hidden.items()} | {LOGITS: logits}

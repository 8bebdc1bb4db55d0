"""An output layer on its bases' layers: a linear probe, or a closed form of format 3."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from abstraction_jax.data import pixels
from abstraction_jax.models import base
from abstraction_jax.models.architecture import Architecture, Units
from abstraction_jax.models.base import Lateral, Layers
from abstraction_jax.models.closed_form.normalisation import Normalisation
from abstraction_jax.models.column import LOGITS, Column
from abstraction_jax.models.footprint import Footprint

INPUT = "input"


def layer_key(place: int) -> str:
    """Names the parameters for one layer, by its place among all the layers of all the bases."""
    return f"layer_{place}"


def footprint_of(
    arch: Architecture, shape: tuple[int, ...], classes: int, bases: tuple[Units, ...] = ()
) -> Footprint:
    width = sum(map(sum, bases)) + (math.prod(shape) if arch.reads_input else 0)
    weights = width * classes
    return Footprint(weights + classes, weights + classes + 2 * width, (), width, 0, 2 * weights)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LinearColumn(Column):
    """Computes the logits b + sum over layers l of normalised(g[l]) W[l].

    Layers that it found no use for have no parameters.
    """

    @property
    def layers(self) -> dict[str, int]:
        return {}

    @property
    def footprint(self) -> Footprint:
        widths = (tuple(self._widths.values()),)
        return footprint_of(self.arch, self.preprocessing.shape, len(self.task.classes), widths)

    def lateral(self, found: Mapping[str, Layers]) -> Lateral:
        layers = base.every_layer(self.bases, found)
        return {place: layers[place] for place in self._widths}

    def apply(self, inputs: Any, lateral: Lateral) -> dict[str, Any]:
        logits = self.params[LOGITS]["bias"]
        for key, normalised in self._normalised(inputs, lateral):
            logits = logits + normalised @ self.params[key]["fixed_kernel"]
        return {LOGITS: logits}

    def embed(self, inputs: np.ndarray, lateral: Lateral) -> np.ndarray:
        return np.hstack([normalised for _, normalised in self._normalised(inputs, lateral)])

    def run(self, inputs: np.ndarray, lateral: Lateral) -> Layers:
        return self.apply(inputs, lateral)

    def parameter_shapes(self) -> dict[str, Any]:
        classes, widths = len(self.task.classes), {layer_key(p): w for p, w in self._widths.items()}
        if self.arch.reads_input:
            widths[INPUT] = math.prod(self.preprocessing.shape)
        shapes = {
            key: {"shift": (w,), "scale": (w,), "evenness": (), "fixed_kernel": (w, classes)}
            for key, w in widths.items()
        }
        return shapes | {LOGITS: {"bias": (classes,)}}

    def _normalised(self, inputs: Any, lateral: Lateral) -> Iterator[tuple[str, Any]]:
        layers = {layer_key(place): units for place, units in lateral.items()}
        if self.arch.reads_input:
            layers[INPUT] = pixels.as_float(inputs).reshape(len(inputs), -1)
        for key, units in layers.items():
            own = self.params[key]
            yield key, Normalisation(own["shift"], own["scale"], own["evenness"])(units)

    @property
    def _widths(self) -> dict[int, int]:
        """The width of each layer that it reads, by its place."""
        widths = (width for each in self.bases for width in each.layers.values())
        return {place: w for place, w in enumerate(widths) if layer_key(place) in self.params}

"""The linear column: an output layer on every layer of its bases. It is solved, and not trained."""

import flax.linen as nn
import numpy as np
from jax import Array

from abstraction_jax.models.layers import product
from abstraction_jax.models.network import (
    Inputs,
    Network,
    Params,
    Thinning,
    layer_name,
    reading_name,
)
from abstraction_jax.models.normalisation import Normalisation


class LinearColumn(Network):
    """Computes the logits b + sum over layers l of normalised(g[l]) W[l]."""

    @nn.compact
    def __call__(self, inputs: Inputs, thin: Thinning) -> tuple[dict[int, Array], Array]:
        layers = {reading_name(place): units for place, units in inputs.lateral.items()}
        if self.arch.reads_input:
            layers[reading_name(None)] = inputs.x.reshape(len(inputs.x), -1)
        # Unlike `param`, `variable` traces no initialiser to check a shape, which is slow for many.
        logits = self.variable("params", layer_name(0), _bias, self.classes).value["bias"]
        for name, units in layers.items():
            own = self.variable("params", name, _reading, units.shape[1], self.classes).value
            normalised = Normalisation(own["shift"], own["scale"], own["evenness"])(units)
            logits = logits + product(normalised, own["fixed_kernel"])
        return {}, logits

    @nn.nowrap
    def untrained(self) -> tuple[str, ...]:
        return Normalisation._fields


def _bias(classes: int) -> Params:
    return {"bias": np.zeros(classes, np.float32)}


def _reading(width: int, classes: int) -> Params:
    plain = Normalisation(np.zeros(width, np.float32), np.ones(width, np.float32), np.float32(0))
    return {**plain._asdict(), "fixed_kernel": np.zeros((width, classes), np.float32)}

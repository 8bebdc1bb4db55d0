"""The linear column: an output layer on every layer of its bases. It is solved, and not trained."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from abstraction_jax.models.layers import product
from abstraction_jax.models.network import Inputs, Network, Thinning, layer_name, reading_name
from abstraction_jax.models.normalisation import Normalisation


class LinearColumn(Network):
    """Computes the logits b + sum over layers l of normalised(g[l]) W[l]."""

    @nn.compact
    def __call__(self, inputs: Inputs, thin: Thinning) -> tuple[dict[int, Array], Array]:
        layers = {reading_name(place): units for place, units in inputs.lateral.items()}
        if self.arch.reads_input:
            layers[reading_name(None)] = inputs.x.reshape(len(inputs.x), -1)
        parts = [Reading(self.classes, name=name)(units) for name, units in layers.items()]
        return {}, Bias(name=layer_name(0))(jnp.stack(parts).sum(axis=0))

    @nn.nowrap
    def untrained(self) -> tuple[str, ...]:
        return Normalisation._fields


class Reading(nn.Module):
    """One layer's part of the logits."""

    classes: int

    @nn.compact
    def __call__(self, units: Array) -> Array:
        width = units.shape[1]
        normalisation = Normalisation(
            self.param("shift", nn.initializers.zeros, (width,)),
            self.param("scale", nn.initializers.ones, (width,)),
            self.param("evenness", nn.initializers.zeros, ()),
        )
        kernel = self.param("fixed_kernel", nn.initializers.zeros, (width, self.classes))
        return product(normalisation(units), kernel)


class Bias(nn.Module):
    @nn.compact
    def __call__(self, scores: Array) -> Array:
        return scores + self.param("bias", nn.initializers.zeros, scores.shape[1:])

"""The RBF column: one layer of units exp(-(r / width)^2), and a linear output."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstraction_jax.errors import UserError
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.kinds import centres as placing
from abstraction_jax.models.layers import Layer
from abstraction_jax.models.network import Inputs, Network, Params, Thinning, layer_name

_PLACEMENTS = {
    "kmeans": placing.by_k_means,
    "random": placing.at_random,
    "competitive": placing.by_competition,
}
_SMALLEST_SCORE = 0.01


class RadialColumn(Network):
    """r is the Euclidean distance from the input to a unit's centre."""

    EXAMPLES_TO_INITIALISE = 10_000

    @nn.compact
    def __call__(self, inputs: Inputs, thin: Thinning) -> tuple[dict[int, Array], Array]:
        if len(self.arch.widths) > 1:
            raise UserError(f"An RBF network has one hidden layer, as in RBF-200, not {self.arch}.")
        units = RadialUnits(self.arch, name=layer_name(1))(inputs.x.reshape(len(inputs.x), -1))
        return {1: units.T}, Layer(self.classes, name=layer_name(0))(thin(1, units)).T

    @staticmethod
    def loss(scores: Array, targets: Array) -> Array:
        """Half the squared error, whose gradient is the delta rule."""
        return jnp.sum(targets.sum(axis=0) * (scores - (targets > 0)) ** 2) / 2

    @staticmethod
    def logits(scores: Array) -> Array:
        """Returns the log of the scores, and below 0.01 its tangent, as they may be negative."""
        floor = jnp.maximum(scores, _SMALLEST_SCORE)
        return jnp.log(floor) + (scores - floor) / _SMALLEST_SCORE

    @nn.nowrap
    def untrained(self) -> tuple[str, ...]:
        return ("width",) if self.arch["tune_centres"] else ("width", "centres")

    @nn.nowrap
    def first_stage(self) -> Architecture | None:
        return self.arch.changed(tune_centres=False) if self.arch["tune_centres"] else None

    @nn.nowrap
    def pictures(self, first_layer: Params, shape: tuple[int, ...]) -> np.ndarray:
        return first_layer["centres"].reshape(-1, *shape)


class RadialUnits(nn.Module):
    arch: Architecture

    @nn.compact
    def __call__(self, points: Array) -> Array:
        """Maps (batch, features) to (units, batch). The first call places the centres."""
        if self.is_initializing():
            place = _PLACEMENTS[self.arch["centres"]]
            placed = self.param("centres", place, points, self.arch.widths[0])
            self.param("width", lambda _: placing.common_width(placed, self.arch["width_rule"]))
        centres: Array = self.get_variable("params", "centres")
        centres = centres if self.arch["tune_centres"] else jax.lax.stop_gradient(centres)
        # A trained width would grow until the units are no longer local.
        width = jax.lax.stop_gradient(self.variables["params"]["width"])
        return jnp.exp(-placing.squared_distances(centres, points) / width**2)

"""The dense column: a multi-layer perceptron that may also read the hidden layers of bases."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from abstraction_jax.models.layers import Layer
from abstraction_jax.models.network import Inputs, Network, Thinning, layer_name


class DenseColumn(Network):
    """Computes h[d] = relu(W [h[d + 1], what the wiring gives d] + b), down to the logits."""

    CAN_PRETRAIN = True

    @nn.compact
    def __call__(self, inputs: Inputs, thin: Thinning) -> tuple[dict[int, Array], Array]:
        units, hidden = None, {}
        for depth, width in self.arch.hidden.items():
            layer = Layer(width, self.arch["activation"], name=layer_name(depth))
            new = layer(units, self.fixed_input(inputs, depth))
            hidden[depth], units = new.T, thin(depth, new)
        return hidden, Layer(self.classes, name=layer_name(0))(units, self.fixed_input(inputs, 0)).T

    @nn.nowrap
    def fixed_input(self, inputs: Inputs, depth: int) -> Array | None:
        """Returns what a layer reads besides the layer before it."""
        parts = [inputs.lateral[d] for d in self.arch.reads(depth) if d in inputs.lateral]
        if depth == len(self.arch.widths):
            parts.insert(0, inputs.x.reshape(len(inputs.x), -1))
        return jnp.concatenate(parts, axis=1) if parts else None

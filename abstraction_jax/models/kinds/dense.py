"""The dense column: a multi-layer perceptron that may also read the hidden layers of bases."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from abstraction_jax.models.layers import ACTIVATION, Layer
from abstraction_jax.models.network import Inputs, Network, Thinning, layer_name
from abstraction_jax.models.settings import Setting


class DenseColumn(Network):
    """Computes h[d] = relu(W [h[d + 1], lateral[d + 1]] + b), down to the logits at depth 0."""

    SETTINGS = Network.SETTINGS | {"activation": ACTIVATION}
    CAN_PRETRAIN = True

    @nn.compact
    def __call__(self, inputs: Inputs, thin: Thinning) -> tuple[dict[int, Array], Array]:
        own, hidden = None, {}
        for depth, width in self.arch.hidden.items():
            fixed = [inputs.lateral[d] for d in self.arch.reads(depth) if d in inputs.lateral]
            if depth == len(self.arch.widths):
                assert inputs.x is not None
                fixed.insert(0, inputs.x.reshape(len(inputs.x), -1))
            layer = Layer(width, self.arch["activation"], name=layer_name(depth))
            units = layer(own, jnp.concatenate(fixed, axis=1) if fixed else None)
            hidden[depth], own = units.T, thin(depth, units)
        return hidden, Layer(self.classes, name=layer_name(0))(own, inputs.lateral.get(1)).T


class BlockColumn(DenseColumn):
    SETTINGS = DenseColumn.SETTINGS | {
        "wiring": Setting(
            "aligned", "what a block's first layer reads", ("aligned", "first", "all")
        )
    }

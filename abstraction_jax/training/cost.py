"""The terms of the paper's cost, for one network and one batch."""

import jax
import jax.numpy as jnp
from flax import traverse_util
from jax import Array

from abstraction_jax.models.stack import Params

TARGET_ACTIVATION = 0.05
# A ReLU's mean can be 0 or above 1, where the divergence is not defined.
ACTIVATION_LIMITS = (0.001, 0.999)


def negative_log_likelihood(logits: Array, labels: Array) -> Array:
    """Returns the mean of -log softmax(logits)[label] over a batch."""
    # Classes first, as the columns compute them, and a mask, whose gradient needs no scatter.
    log_probabilities = jax.nn.log_softmax(logits.T, axis=0)
    chosen = jax.nn.one_hot(labels, len(log_probabilities), axis=0)
    return -jnp.sum(chosen * log_probabilities) / len(labels)


def sparsity(activations: Array) -> Array:
    """Returns the sum over units of KL(0.05 || the unit's mean activation in the batch)."""
    target, mean = TARGET_ACTIVATION, jnp.clip(activations.T.mean(axis=1), *ACTIVATION_LIMITS)
    return jnp.sum(
        target * jnp.log(target / mean) + (1 - target) * jnp.log((1 - target) / (1 - mean))
    )


def squared_weights(params: Params) -> Array:
    """Returns the sum of the squares of all weights. Biases are left out."""
    leaves = traverse_util.flatten_dict(params).items()
    return jnp.asarray(sum(jnp.sum(leaf**2) for path, leaf in leaves if path[-1] != "bias"))

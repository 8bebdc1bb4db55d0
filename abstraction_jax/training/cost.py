"""The terms of the paper's cost, for one network and one batch."""

import jax
import jax.numpy as jnp
from flax import traverse_util
from jax import Array

from abstraction_jax.models.network import Network, Params

TARGET_ACTIVATION = 0.05
# A ReLU's mean can be 0 or above 1, where the divergence is not defined.
ACTIVATION_LIMITS = (0.001, 0.999)


def mean_loss(network: Network, scores: Array, labels: Array, counts: Array | None = None) -> Array:
    """Returns the column's own loss over a batch, in which example i counts `counts[i]` times."""
    # Classes first, as the columns compute them, and a mask, whose gradient needs no scatter.
    targets = jax.nn.one_hot(labels, scores.shape[1], axis=0)
    return network.loss(scores.T, targets if counts is None else targets * counts) / len(labels)


def sparsity(activations: Array) -> Array:
    """Returns for each unit KL(0.05 || its mean activation in the batch)."""
    target, mean = TARGET_ACTIVATION, jnp.clip(activations.T.mean(axis=1), *ACTIVATION_LIMITS)
    return target * jnp.log(target / mean) + (1 - target) * jnp.log((1 - target) / (1 - mean))


def squared_weights(params: Params) -> Array:
    return jnp.asarray(sum(jnp.sum(kernel**2) for kernel in kernels(params).values()))


def kernels(params: Params) -> dict[tuple[str, ...], Array]:
    """Returns the weights by path. Biases, slopes, centres and widths are not weights."""
    leaves = traverse_util.flatten_dict(params).items()
    return {path: leaf for path, leaf in leaves if path[-1].endswith("kernel")}

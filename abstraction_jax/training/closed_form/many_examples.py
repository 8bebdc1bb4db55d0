"""Solves the same regression by conjugate gradients, for more examples than a Gram matrix suits.

Each iteration is one pass over the examples, so time is linear in their number and memory is flat.
"""

from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse.linalg
from jax import Array

from abstraction_jax.models.closed_form.normalisation import Normalisation
from abstraction_jax.models.layers import product, row_products
from abstraction_jax.training.closed_form.examples import DistinctExamples
from abstraction_jax.training.closed_form.features import Features

_MOST_PASSES = 40
_TOLERANCE = 1e-3
_VALUES_AT_ONCE = 2**23


def regress(
    layers: Sequence[Features],
    examples: DistinctExamples,
    weights: np.ndarray,
    ridge: float,
    sample: DistinctExamples,
) -> np.ndarray:
    """Returns (features + 1, fits, classes), where the last feature is a constant 1.

    Args:
        weights: (examples, fits). Several fits cost hardly more than one, as they share the passes.
        sample: some of the examples, whose own regression guides the search.
    """
    shape = (sum(layer.width for layer in layers) + 1, weights.shape[1], len(examples.class_sizes))

    def correlations(kernel: Array | None) -> np.ndarray:
        """Returns the features' weighted products with a kernel's scores, or with the targets."""
        total = jnp.zeros(shape)
        for places, features in _chunks(layers, examples.rows):
            targets = examples.targets[places].toarray()[:, None]
            scores = targets if kernel is None else _scores(features, kernel)
            total += _scores(features.T, weights[places, :, None] * scores)
        return np.asarray(total).ravel()

    def curvature(flat: np.ndarray) -> np.ndarray:
        return correlations(jnp.reshape(flat, shape)) + ridge * flat

    guide = jnp.concatenate([features for _, features in _chunks(layers, sample.rows)])
    inverse = jnp.linalg.inv(row_products(guide, guide) + jnp.diag(1 / sample.labels.weights))

    def precondition(flat: np.ndarray) -> np.ndarray:
        """Divides by the sample's curvature at a ridge of 1, by Woodbury's identity."""
        duals = product(inverse, product(guide, jnp.reshape(flat, (shape[0], -1))))
        return flat - np.asarray(product(duals.T, guide).T).ravel()

    right = correlations(None)
    matrix, preconditioner = (
        scipy.sparse.linalg.LinearOperator((right.size, right.size), function, dtype=np.float32)
        for function in (curvature, precondition)
    )
    kernel, _ = scipy.sparse.linalg.cg(
        matrix, right, rtol=_TOLERANCE, maxiter=_MOST_PASSES, M=preconditioner
    )
    return kernel.reshape(shape)


def _chunks(layers: Sequence[Features], rows: np.ndarray) -> Iterator[tuple[slice, Array]]:
    size = max(1, _VALUES_AT_ONCE // sum(layer.width for layer in layers))
    constants = jax.device_put([(layer.normalisation, layer.gain) for layer in layers])
    for start in range(0, len(rows), size):
        places = slice(start, start + size)
        yield places, _features([layer.units[rows[places]] for layer in layers], constants)


@jax.jit
def _features(units: list[Array], constants: list[tuple[Normalisation, float]]) -> Array:
    parts = [gain * scaled(each) for each, (scaled, gain) in zip(units, constants, strict=True)]
    return jnp.concatenate([*parts, jnp.ones((len(units[0]), 1))], axis=1)


@jax.jit
def _scores(features: Array, kernel: Array) -> Array:
    return jnp.tensordot(features, kernel, axes=1, precision="float32")

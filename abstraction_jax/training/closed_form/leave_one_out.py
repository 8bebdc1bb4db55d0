"""Ridge regression's answer for each example had it been left out, and the settings that suit.

With a Gram matrix K, example weights W and A = (K + ridge / W)^-1, the coefficients are A Y.
Leaving example i out changes its residual to (A Y)_i / A_ii, so one inverse gives all n answers.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from abstraction_jax.compiling import jit_quickly
from abstraction_jax.models.layers import PRECISION, product

_STEPS = 15
_LEARNING_RATE = 0.8
_LEAST_RIDGE = 1e-3  # For a Gram matrix with a unit diagonal. Float32 inverts that safely.


class Labels(NamedTuple):
    """What is known of the examples that settings are judged on."""

    targets: np.ndarray  # (examples, classes), with rows that sum to 1.
    weights: np.ndarray  # (examples,) with a mean of 1.
    judged: np.ndarray  # (examples,) 0 if no other example has its class, and otherwise 1.
    log_class_weights: np.ndarray  # (classes,)


class Settings(NamedTuple):
    """What is chosen. As logarithms, all but the last stay positive."""

    log_shares: Any  # Of each layer in the Gram matrix, before they are made to sum to 1.
    log_ridge: Any
    log_sharpness: Any  # The inverse of the softmax's temperature.
    tilt: Any  # How far class weights shift the logits. An exact fit would otherwise ignore them.

    @classmethod
    def prior(cls, shares: np.ndarray) -> "Settings":
        return cls(*map(np.float32, (np.log(shares), np.log(1), np.log(10), 1)))

    def offsets(self, labels: Labels) -> np.ndarray:
        """Returns what is added to each class's score."""
        return self.tilt * labels.log_class_weights / np.e**self.log_sharpness

    @property
    def ridge(self) -> Any:
        return np.e**self.log_ridge + _LEAST_RIDGE


# The precision of a Gaussian prior on each. With few examples it decides, and with many they do.
_PULL = Settings(log_shares=0.3, log_ridge=2.0, log_sharpness=2.0, tilt=1.0)


class Regression(NamedTuple):
    coefficients: Array  # (examples, classes)
    intercept: Array  # (classes,)
    left_out: Array  # (examples, classes): each example's scores from a fit to all the others.
    solver: Array  # (examples, examples): the coefficients are this times the targets.


def regress(grams: Array, labels: Labels, settings: Settings) -> Regression:
    """Regresses on a Gram matrix for each layer, (layers, examples, examples)."""
    gram = jnp.tensordot(jax.nn.softmax(settings.log_shares), grams, axes=1, precision=PRECISION)
    inverse = _inverse(gram + jnp.diag(settings.ridge / labels.weights))
    # The intercept is refitted too. Otherwise centred features would give the label away, since
    # the example that is left out is minus the sum of the others.
    sums = inverse.sum(axis=0)
    solver = inverse - jnp.outer(sums, sums) / sums.sum()
    targets = jnp.asarray(labels.targets)
    coefficients = product(solver, targets)
    left_out = targets - coefficients / jnp.diag(solver)[:, None]
    return Regression(coefficients, product(sums, targets) / sums.sum(), left_out, solver)


@jit_quickly
def explain(grams: Array, labels: Labels, settings: Settings) -> tuple[Regression, Array]:
    """Returns the regression, and each layer's part of its `left_out`."""
    regression = regress(grams, labels, settings)
    residuals = labels.targets - regression.left_out

    def part(gram: Array, share: Array) -> Array:
        # Leaving out example i takes column i of the solver, times its residual, from the fit.
        lost = jnp.sum(gram * regression.solver, axis=1, keepdims=True) * residuals
        return share * (product(gram, regression.coefficients) - lost)

    return regression, jax.vmap(part)(grams, jax.nn.softmax(settings.log_shares))


def _handicap(labels: Labels) -> np.ndarray:
    """Returns what a class's mean score loses by having one example fewer than the others."""
    return labels.targets * labels.weights[:, None] / (len(labels.targets) - 1)


def left_out_scores(grams: Array, labels: Labels, settings: Settings) -> Array:
    return regress(grams, labels, settings).left_out + _handicap(labels)


def given_scores(scores: Array, labels: Labels, settings: Settings) -> Array:
    return scores


@functools.partial(jit_quickly, static_argnums=0)
def choose(
    scores: Callable[[Array, Labels, Settings], Array], data: Array, labels: Labels, prior: Settings
) -> Settings:
    """Returns the settings at which `scores` have the best cross-entropy, given the prior."""
    votes = labels.weights * labels.judged
    # Laplace's rule: even if every answer is right, the next one may be wrong.
    targets = optax.smooth_labels(labels.targets, 1 / (votes.sum() + 2))
    optimizer = optax.adam(optax.linear_schedule(_LEARNING_RATE, 0, _STEPS), b1=0.8, b2=0.95)
    # As one vector they compile sooner, and on few examples compiling is most of the time.
    start, unravel = ravel_pytree(prior)
    pulls, _ = ravel_pytree(jax.tree.map(jnp.full_like, prior, _PULL))

    def cost(vector: Array) -> Array:
        settings = unravel(vector)
        tilted = scores(data, labels, settings) + settings.offsets(labels)
        losses = optax.softmax_cross_entropy(jnp.exp(settings.log_sharpness) * tilted, targets)
        return jnp.sum(votes * losses) + jnp.sum(pulls * (vector - start) ** 2) / 2

    def step(_: int, carry: tuple[Array, optax.OptState]) -> tuple[Array, optax.OptState]:
        vector, state = carry
        updates, state = optimizer.update(jax.grad(cost)(vector), state)
        return vector + updates, state

    return unravel(jax.lax.fori_loop(0, _STEPS, step, (start, optimizer.init(start)))[0])


@jax.custom_jvp
def _inverse(matrix: Array) -> Array:
    """Inverts a positive definite matrix. Its derivative is cheaper than that of the factoring."""
    return jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(matrix), jnp.eye(len(matrix)))


@_inverse.defjvp
def _inverse_derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    inverse = _inverse(*primals)
    return inverse, -product(inverse, product(tangents[0], inverse))

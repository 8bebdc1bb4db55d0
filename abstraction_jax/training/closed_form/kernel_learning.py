"""Chooses each layer's weight, the kernel's width and the ridge from the left-out answers.

This is multiple kernel learning by gradient descent on a leave-one-out loss (Chapelle, Vapnik,
Bousquet and Mukherjee, 2002), with a Gaussian prior that decides where examples are few. It is in
NumPy because JAX would compile for each number of examples, which takes longer than the descent.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special

from abstraction_jax.models.closed_form.features import Role, gaussian
from abstraction_jax.training.closed_form.ridge import KernelRidge

# What the layers of each role weigh together, before any label is seen.
_ROLE_WEIGHTS = {
    Role.LAST: 0.6,
    Role.SENTENCE: 0.6,
    Role.FRAMES: 1.0,
    Role.CENTRE: 0.3,
    Role.INNER: 0.1,
    Role.TABLE: 0.1,
}
_LAYER_PRECISION = 1.0
# A layer that was aligned with text holds up best on photos from another day or place. Left-out
# answers cannot show that, so such a layer starts far ahead, and the others need more evidence.
_TEXT_LAYERS_FACTOR, _LAYER_PRECISION_BESIDE_TEXT = 30, 3.0
_GAMMA, _GAMMA_PRECISION = 1.0, 1.0
_LEAST_GAMMA = 0.1  # There the kernel is as good as linear, and below it loses precision.
_RIDGE, _RIDGE_PRECISION = 0.3, 1.0
_SLOPES, _SLOPE_PRECISIONS = np.array([np.log(10), 1, 0]), np.array([2, 1, 1.0])
_MOST_STEPS = 20
_REACH = 6  # No logarithm moves further than this from its prior, so the matrices stay invertible.


class Hyperparameters(NamedTuple):
    layer_weights: np.ndarray  # They sum to 1.
    gamma: float  # Of the Gaussian kernel, or 0 for the linear one.
    ridge: float


class Evidence(NamedTuple):
    """What left-out scores are judged by."""

    targets: np.ndarray  # (examples, classes), one-hot.
    votes: np.ndarray  # (examples,): how much each answer counts.
    log_class_weights: np.ndarray  # (classes,)
    name_scores: np.ndarray  # (examples, classes): how well each class's name suits each example.

    def loss(self, scores: np.ndarray, slopes: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Returns the cross-entropy, and its gradients for the scores and for the slopes.

        The logits are exp(slopes[0]) scores + slopes[1] log_class_weights + slopes[2] name_scores.
        """
        scaled = np.exp(slopes[0]) * scores
        logits = scaled + slopes[1] * self.log_class_weights + slopes[2] * self.name_scores
        log_probabilities = scipy.special.log_softmax(logits, axis=1)
        # Laplace's rule: even if every answer is right, the next one may be wrong.
        smoothing = 1 / (self.votes.sum() + 2)
        targets = (1 - smoothing) * self.targets + smoothing / self.targets.shape[1]
        loss = -self.votes @ (targets * log_probabilities).sum(axis=1)
        gradient = self.votes[:, None] * (np.exp(log_probabilities) - targets)
        terms = (scaled, self.log_class_weights, self.name_scores)
        return loss, np.exp(slopes[0]) * gradient, np.array([np.sum(gradient * t) for t in terms])


def choose_slopes(scores: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Returns the slopes that make the best logits of some left-out scores."""

    def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        value, _, gradient = evidence.loss(scores, slopes)
        return value, gradient

    return _most_probable(loss, _SLOPES, _SLOPE_PRECISIONS, _SLOPES - _REACH)


def choose_kernel(
    grams: np.ndarray,
    roles: Sequence[Role],
    has_text: np.ndarray,
    is_linear: bool,
    weights: np.ndarray,
    folds: Sequence[np.ndarray],
    evidence: Evidence,
) -> Hyperparameters:
    """Takes each layer's inner products, (layers, examples, examples), and example weights.

    `has_text` marks the layers of pictures that share their space with a text encoder.
    """
    start = _prior_weights(grams, roles) * np.where(has_text, _TEXT_LAYERS_FACTOR, 1)
    prior = [*_SLOPES, np.log(_GAMMA), np.log(_RIDGE), *np.log(start)]
    precisions = [*_SLOPE_PRECISIONS, _GAMMA_PRECISION, _RIDGE_PRECISION]
    of_a_layer = _LAYER_PRECISION_BESIDE_TEXT if has_text.any() else _LAYER_PRECISION
    precisions += [of_a_layer] * len(grams)

    def unpacked(vector: np.ndarray) -> Hyperparameters:
        gamma, ridge = np.exp(vector[3:5]).tolist()
        return Hyperparameters(scipy.special.softmax(vector[5:]), 0 if is_linear else gamma, ridge)

    def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        return left_out_loss(grams, unpacked(vector), vector[:3], weights, folds, evidence)

    lowest = np.array(prior) - _REACH
    lowest[3] = np.log(_LEAST_GAMMA)
    return unpacked(_most_probable(loss, np.array(prior), np.array(precisions), lowest))


def left_out_loss(
    grams: np.ndarray,
    chosen: Hyperparameters,
    slopes: np.ndarray,
    weights: np.ndarray,
    folds: Sequence[np.ndarray],
    evidence: Evidence,
) -> tuple[float, np.ndarray]:
    """Returns a loss, and its gradient for the slopes and log gamma, ridge and layer weights."""
    layer_weights, gamma, ridge = chosen
    gram = np.tensordot(layer_weights.astype(grams.dtype), grams, axes=1).astype(np.float64)
    distances = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
    kernel = gaussian(distances, gamma) if gamma else gram
    solved = KernelRidge(kernel, evidence.targets, ridge / weights, folds)
    loss, for_scores, for_slopes = evidence.loss(solved.regression.left_out, slopes)

    for_kernel = solved.kernel_gradient(for_scores)
    for_ridge, for_gamma, for_gram = for_kernel.diagonal() @ (ridge / weights), 0, for_kernel
    if gamma:
        for_exponent = for_kernel * kernel
        for_gamma = -np.sum(for_exponent * (1 + gamma * distances / 2))
        through_lengths = np.diag(for_exponent.sum(axis=0) + for_exponent.sum(axis=1)) / 2
        for_gram = gamma * (for_exponent - through_lengths)
    for_weights = np.tensordot(grams, for_gram.astype(grams.dtype), axes=2)
    for_layers = layer_weights * (for_weights - layer_weights @ for_weights)
    return loss, np.array([*for_slopes, for_gamma, for_ridge, *for_layers])


def _prior_weights(grams: np.ndarray, roles: Sequence[Role]) -> np.ndarray:
    """Divides each role's weight among its layers, by the number of directions that they vary in.

    Inner products in d directions have a variance of 1 / d, so with equal weights a layer with few
    directions would drown the others.
    """
    pairs = ~np.eye(grams.shape[1], dtype=bool)
    weights = np.array([gram.trace() / (gram[pairs].var() + 1e-4) + 1e-6 for gram in grams])
    for role in set(roles):
        has_role = np.array([each == role for each in roles])
        weights[has_role] *= _ROLE_WEIGHTS[role] / weights[has_role].sum()
    return weights


def _most_probable(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    prior: np.ndarray,
    precisions: np.ndarray,
    lowest: np.ndarray,
) -> np.ndarray:
    """Minimises a loss plus the cost of leaving the prior. Any point on the way is a valid fit."""

    def cost(vector: np.ndarray) -> tuple[float, np.ndarray]:
        (value, gradient), moved = loss(vector), vector - prior
        return value + precisions @ moved**2 / 2, gradient + precisions * moved

    bounds = scipy.optimize.Bounds(lowest, prior + _REACH)
    options = {"maxiter": _MOST_STEPS, "ftol": 1e-4}
    return scipy.optimize.minimize(cost, prior, jac=True, bounds=bounds, options=options).x

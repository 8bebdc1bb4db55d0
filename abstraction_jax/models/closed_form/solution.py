"""A fitted closed form: a radial basis function network whose centres are training examples."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from abstraction_jax.models.closed_form import features, novelty
from abstraction_jax.models.closed_form.examples import Sketched
from abstraction_jax.models.closed_form.features import Role, Scaling


class LeftOut(NamedTuple):
    """What is said of each kept example by the fit that did not see it."""

    folds: np.ndarray  # Examples with the same number were left out together.
    answers: np.ndarray  # The classes' numbers.
    doubts: np.ndarray  # The chance that the best other class is right, if it or the label is.
    is_counted: np.ndarray  # Whether the stated error and the confidence rest on its answer.


class Output(NamedTuple):
    """Turns a regression's scores into logits."""

    slope: Any  # The inverse of the softmax's temperature.
    offsets: np.ndarray  # (classes,)
    name_vectors: Mapping[str, np.ndarray] = {}  # By layer, (width, classes).

    def __call__(self, scores: Any, sketches: Mapping[str, Any]) -> Any:
        logits = self.slope * scores + self.offsets
        # An example's cosine with a class's name is the zero-shot score of CLIP (Radford, 2021).
        for layer, vectors in self.name_vectors.items():
            lengths = (sketches[layer] ** 2).sum(axis=1, keepdims=True) ** 0.5
            logits = logits + sketches[layer] @ vectors / lengths
        return logits


@dataclasses.dataclass(frozen=True, eq=False)
class Solution:
    """Answers from the layers of bases. Its methods take arrays of NumPy or of JAX.

    Attributes:
        examples: all that it learned from or, past a limit, a stratified sample of them.
        learned: how many examples it learned from.
        layer_weights: they sum to 1, and the `scalings` apply them.
        gamma: of the Gaussian kernel, or 0 for the linear one.
        penalties: for each class, the ridge divided by the weight of one of its examples.
        coefficients: (examples, classes). A linear kernel's may be (features, classes) instead.
    """

    roles: Mapping[str, Role]
    examples: Sketched
    learned: np.ndarray
    layer_weights: Mapping[str, np.ndarray]
    scalings: Mapping[str, Scaling]
    gamma: np.ndarray
    penalties: np.ndarray
    coefficients: np.ndarray
    intercept: np.ndarray
    output: Output
    left_out: LeftOut
    familiarity: novelty.Familiarity

    def embed(self, layers: Mapping[str, Any]) -> Any:
        """Returns the vectors that it compares examples by."""
        return features.embed(self._sketches(layers), self.scalings)

    def answer(self, layers: Mapping[str, Any], with_novelty: bool = True) -> tuple[Any, Any]:
        """Returns the logits, and each input's novelty or None."""
        sketches, points = self._sketches(layers), novelty.points(len(self.intercept))
        embedded = features.embed(sketches, self.scalings)
        if self.gamma:
            distances = features.squared_distances(embedded, self.centres, self._squared_lengths)
            similarities = features.gaussian(distances, float(self.gamma))
            scores = features.product(similarities, self.coefficients)
        else:
            scores = features.product(embedded, self.weights)
        scores = scores + self.intercept
        if not with_novelty:
            return self.output(scores, sketches), None
        if not self.gamma:
            centres = self.centres[points], self._squared_lengths[points]
            distances = features.squared_distances(embedded, *centres)
        tables = [self.layer_weights[name] for name in layers if self.roles[name] == Role.TABLE]
        stretch = novelty.stretch(self.examples.size, float(sum(tables)))
        variances = novelty.variances(stretch * distances[:, points], self._precision)
        lengths = novelty.log_lengths(sketches, self.scalings, self.layer_weights)
        signs = novelty.signs(variances, lengths, scores)
        return self.output(scores, sketches), self.familiarity.novelty(signs)

    @functools.cached_property
    def centres(self) -> np.ndarray:
        return features.embed(self.examples.sketches, self.scalings)

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """With a linear kernel, the sum over the centres is one matrix of (features, classes)."""
        is_by_example = len(self.coefficients) == self.examples.size
        weights = self.centres.T @ self.coefficients if is_by_example else self.coefficients
        return weights.astype(np.float64)  # So that rounding does not depend on the batch.

    @functools.cached_property
    def _squared_lengths(self) -> np.ndarray:
        return features.squared_lengths(self.centres)

    @functools.cached_property
    def _precision(self) -> np.ndarray:
        """This matrix is worked out on first use, which keeps it out of the model's file."""
        points = self.centres[novelty.points(len(self.intercept))]
        return novelty.precision(points).astype(np.float32)

    def _sketches(self, layers: Mapping[str, Any]) -> dict[str, Any]:
        return {name: features.sketch(layers[name], role) for name, role in self.roles.items()}

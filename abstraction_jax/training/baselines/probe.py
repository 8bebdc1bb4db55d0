"""The linear probe: logistic regression on one base's standardised last layer.

It minimises the summed cross-entropy plus half the squared weights, as scikit-learn's
`LogisticRegression` does by default after a `StandardScaler`.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from abstraction_jax.compiling import jit_quickly
from abstraction_jax.data import splitting
from abstraction_jax.models import base as bases
from abstraction_jax.models.closed_form.linear import LinearColumn, layer_key
from abstraction_jax.models.closed_form.normalisation import Normalisation
from abstraction_jax.models.column import LOGITS
from abstraction_jax.models.layers import product
from abstraction_jax.models.model import Model
from abstraction_jax.models.preprocessing import Preprocessing
from abstraction_jax.training.closed_form.column import history_of
from abstraction_jax.training.fit import Fitted, LeftOutLogits
from abstraction_jax.training.problem import Problem

_MOST_STEPS = 1000
_TOLERANCE = 1e-4  # L-BFGS stops when the gradient of the mean cost is this small.
_FOLDS = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Probe:
    problem: Problem

    def solve(self) -> Fitted:
        (base,), (card, train, _, test) = self.problem.bases, self.problem.data
        place, layer = [*enumerate(base.layers)][-1]
        units = bases.at_once([base], train, self.problem.stored)[base.id][layer]
        normalisation = Normalisation.standardising(units)
        features = np.column_stack([normalisation(units), np.ones(len(train), np.float32)])

        labels, blank = train.labels, np.zeros((features.shape[1], len(card.classes)))
        kernel = _minimise(blank, features, labels, np.ones(len(train), bool))

        # With a test split, the left-out answers only give a validation error, so one fold will do.
        folds = splitting.folds_of(labels, train.groups, _FOLDS)
        rows = np.flatnonzero((folds == 0 if len(test) else folds >= 0) & self.problem.is_new)
        logits = np.zeros((len(train), len(card.classes)))
        for fold in np.unique(folds[rows]):
            without = _minimise(kernel, features, labels, folds != fold)
            logits[folds == fold] = features[folds == fold] @ without

        kernel = kernel.astype(np.float32)
        own = {**normalisation._asdict(), "fixed_kernel": kernel[:-1]}
        params = {layer_key(place): own, LOGITS: {"bias": kernel[-1]}}
        arch, shape = self.problem.arch.changed(with_input=False), Preprocessing(card.shape)
        column = LinearColumn(card, arch, shape, params, (base,))
        wrong = logits[rows].argmax(axis=1) != labels[rows]
        model = Model.of(column.with_error("left out", wrong, train.groups[rows]))
        history = history_of(self.problem, logits[rows], labels[rows])
        return Fitted(model, history, left_out=LeftOutLogits(rows, logits[rows]))


def _minimise(
    start: np.ndarray, features: np.ndarray, labels: np.ndarray, is_used: np.ndarray
) -> np.ndarray:
    # Imported here because it is slow to load. Optax's L-BFGS takes longer to compile than to run.
    from scipy.optimize import minimize

    data = jax.device_put((features, labels, is_used))

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _cost(flat.reshape(start.shape).astype(np.float32), *data)
        return float(value), np.asarray(gradient, np.float64).ravel()

    options = {"maxiter": _MOST_STEPS, "gtol": _TOLERANCE, "ftol": 0}
    found = minimize(cost, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape)


@jit_quickly
@jax.value_and_grad
def _cost(kernel: Array, features: Array, labels: Array, is_used: Array) -> Array:
    """The kernel's last row is the bias, which is not penalised."""
    losses = optax.softmax_cross_entropy_with_integer_labels(product(features, kernel), labels)
    return (jnp.sum(is_used * losses) + jnp.sum(kernel[:-1] ** 2) / 2) / is_used.sum()

"""Ridge regression with an intercept, and its answers for examples had they been left out.

With a kernel matrix K, example weights W and A = (K + ridge / W)^-1, the coefficients are A Y.
Leaving out the rows S changes their residuals to (A_SS)^-1 (A Y)_S, so one inverse gives the
answers of every fold (An, Liu and Venkatesh, 2007).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from abstraction_jax.models.closed_form.features import positive_inverse

LEAST_PENALTY = 1e-3  # It outweighs the rounding of a kernel matrix in float32.

_ROWS_AT_ONCE = 2000


class Regression(NamedTuple):
    coefficients: np.ndarray  # (examples or features, classes)
    intercept: np.ndarray  # (classes,)
    left_out: np.ndarray  # (examples, classes): scores from the fit without each example's fold.


class KernelRidge:
    """Kernel ridge regression (Saunders, Gammerman and Vovk, 1998), solved exactly.

    Args:
        penalties: for each example, the ridge divided by the example's weight.
        folds: the rows that are left out together. No row is in two folds.
    """

    def __init__(
        self,
        kernel: np.ndarray,
        targets: np.ndarray,
        penalties: np.ndarray,
        folds: Sequence[np.ndarray],
    ) -> None:
        inverse = positive_inverse(kernel + np.diag(penalties + LEAST_PENALTY))
        # The intercept is refitted too. Otherwise centred features would give the label away.
        sums = inverse.sum(axis=0)
        self._inverse, self._folds = inverse - np.outer(sums, sums / sums.sum()), folds
        self._fold_inverses = [np.linalg.inv(self._inverse[np.ix_(rows, rows)]) for rows in folds]
        coefficients = self._inverse @ targets
        self._residuals = self._within_folds(coefficients)
        intercept = sums @ targets / sums.sum()
        self.regression = Regression(coefficients, intercept, targets - self._residuals)

    def kernel_gradient(self, gradient: np.ndarray) -> np.ndarray:
        """Turns a gradient for the left-out scores into one for the matrix that was inverted."""
        inverse, duals = self._inverse, self._within_folds(gradient)
        through_folds = np.empty(inverse.shape, np.float32)
        for rows in self._folds:
            through_folds[rows] = duals[rows] @ self._residuals[rows].T @ inverse[rows]
        through_coefficients = inverse @ duals @ self.regression.coefficients.T
        return through_coefficients - inverse.astype(np.float32) @ through_folds

    def _within_folds(self, values: np.ndarray) -> np.ndarray:
        solved = np.zeros(values.shape)
        for rows, inverse in zip(self._folds, self._fold_inverses, strict=True):
            solved[rows] = inverse @ values[rows]
        return solved


def in_passes(
    features: Callable[[np.ndarray], np.ndarray],
    labels: np.ndarray,
    weights: np.ndarray,
    penalty: np.ndarray,
    folds: Sequence[np.ndarray],
    kept: np.ndarray,
    are_centres: bool,
) -> Regression:
    """Solves the normal equations directly, in time that is linear in the number of examples.

    Args:
        features: gives (rows, features) for some rows, so that all are never held at once.
        kept: the sorted rows whose left-out scores are returned. Each is in one of the `folds`.
        are_centres: whether the features are kernel values at the kept rows, with the ridge times
            their kernel matrix as `penalty`. That is the Nystrom method, in the form called subset
            of regressors (Rasmussen and Williams, 2006, section 8.3.1).
    """
    every = np.ones(len(penalty) + 1, bool)

    def design(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.column_stack([features(rows), np.ones(len(rows))]).compress(columns, axis=1)

    def add(
        curvature: np.ndarray, sums: np.ndarray, rows: np.ndarray, columns: np.ndarray, sign: int
    ) -> None:
        """Adds some examples to the equations in place, or with a sign of -1 takes them out."""
        for some in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE):
            roots = np.sqrt(weights[some])[:, None]
            weighted = roots * design(some, columns)
            # BLAS and LAPACK get transposes, which are in their order, and use only one triangle.
            scipy.linalg.blas.dsyrk(sign, weighted.T, 1, curvature.T, overwrite_c=True)
            np.add.at(sums, labels[some], sign * roots * weighted)

    curvature = np.zeros((len(every), len(every)))
    curvature[:-1, :-1] = penalty  # The intercept is not penalised.
    add(
        curvature,
        sums := np.zeros((labels.max() + 1, len(every))),
        np.arange(len(labels)),
        every,
        1,
    )
    left_out = np.empty((len(kept), len(sums)))
    for rows in folds:
        is_out = np.isin(kept, rows)
        # An example's own centre would raise its scores above those of any new example.
        stay = np.append(~is_out, True) if are_centres else every
        without = curvature[stay].compress(stay, axis=1), sums.compress(stay, axis=1)
        add(*without, rows, stay, -1)
        left_out[is_out] = design(kept[is_out], stay) @ _solve(*without)
    solution = _solve(curvature, sums)
    return Regression(solution[:-1], solution[-1], left_out)


def _solve(curvature: np.ndarray, sums: np.ndarray) -> np.ndarray:
    factor = scipy.linalg.cho_factor(curvature.T, overwrite_a=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, sums.T, check_finite=False)

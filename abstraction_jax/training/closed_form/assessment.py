"""What a fitted closed form can say of itself, from the examples that it keeps."""

from collections.abc import Collection, Mapping

import numpy as np

from abstraction_jax.models.closed_form import features
from abstraction_jax.models.closed_form.solution import Solution
from abstraction_jax.training.closed_form import folds
from abstraction_jax.training.closed_form.ridge import KernelRidge

_PARTS = (16, 8, 4, 2)  # A learning curve's points learn from a sixteenth, an eighth, and so on.
_MOST_FOR_RISES = 1000


def stated_error(solution: Solution) -> float | None:
    """Returns the left-out error in percent, or None if no example could be judged."""
    is_wrong = solution.left_out.answers != solution.examples.labels
    counted = solution.left_out.is_counted
    return 100 * float(is_wrong[counted].mean()) if counted.any() else None


def by_doubt(solution: Solution) -> np.ndarray:
    """Returns the places of the kept examples, with the most doubtful label first."""
    return np.argsort(-solution.left_out.doubts, kind="stable")


def learning_curve(solution: Solution) -> list[tuple[int, float]]:
    """Returns numbers of training examples with their errors, and last the stated error.

    The folds are dealt into parts. Each part in turn is learned from, with the kernel that was
    chosen for all the examples, and answers the others.
    """
    if (stated := stated_error(solution)) is None:
        return []
    examples, (numbers, _, _, is_counted) = solution.examples, solution.left_out
    kernel = features.kernel(solution.centres, solution.centres, float(solution.gamma))

    def mistakes(is_learned: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(is_learned)
        fit = _refitted(solution, kernel[np.ix_(rows, rows)], examples.labels[rows], []).regression
        scores = kernel[:, rows] @ fit.coefficients + fit.intercept
        return solution.output(scores, examples.sketches).argmax(axis=1) != examples.labels

    curve, count = {}, int(numbers.max()) + 1
    for parts in sorted({min(each, count) for each in _PARTS} - {1}, reverse=True):
        learned = [(numbers % parts == part) | (numbers < 0) for part in range(parts)]
        learned = [each for each in learned if each.any()]
        judged = [mistakes(each)[is_counted & ~each] for each in learned]
        curve[round(np.sum(learned) / len(learned))] = 100 * float(np.concatenate(judged).mean())
    curve[round(int(solution.learned) - np.sum(numbers >= 0) / count)] = stated
    return sorted(curve.items())


def rises(solution: Solution, sources: Mapping[str, Collection[str]]) -> dict[str, float]:
    """Returns how far the left-out error rises without the layers of each of several sources."""
    rows = folds.balanced_sample(solution.examples.labels, _MOST_FOR_RISES)
    examples, counted = solution.examples.take(rows), solution.left_out.is_counted[rows]
    together = folds.rows_by_value(solution.left_out.folds[rows])
    if len(sources) < 2 or len(together) < 2 or not counted.any():
        return {}

    def error(without: Collection[str]) -> float:
        scalings = {name: each for name, each in solution.scalings.items() if name not in without}
        centres = features.embed(examples.sketches, scalings)
        kernel = features.kernel(centres, centres, float(solution.gamma))
        scores = _refitted(solution, kernel, examples.labels, together).regression.left_out
        names = {n: v for n, v in solution.output.name_vectors.items() if n not in without}
        logits = solution.output._replace(name_vectors=names)(scores, examples.sketches)
        return 100 * float(np.mean((logits.argmax(axis=1) != examples.labels)[counted]))

    whole = error(())
    return {name: error(layers) - whole for name, layers in sources.items()}


def _refitted(
    solution: Solution, kernel: np.ndarray, labels: np.ndarray, together: list[np.ndarray]
) -> KernelRidge:
    targets = np.eye(len(solution.intercept))[labels]
    return KernelRidge(kernel, targets, solution.penalties[labels], together)

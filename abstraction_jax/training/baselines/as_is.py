"""A base's own answers to a new task, with no training."""

import dataclasses

import numpy as np

from abstraction_jax.data.dataset import Dataset
from abstraction_jax.models.model import Model

_EXAMPLES_FOR_MATCHING = 10_000
_NEVER = -1e4  # The bias of a class that no class of the base stands for.


def best_as_is(bases: Model, data: Dataset) -> tuple[int, Model]:
    """Returns the position of the base that is best on validation data, and it `relabelled`."""
    models = [relabelled(bases.up_to(i), data) for i in range(len(bases.columns))]
    best = int(np.argmax([model.correct(data.valid).sum() for model in models]))
    return best, models[best]


def relabelled(base: Model, data: Dataset) -> Model:
    """Lets each new class be answered by one of the base's, as fits the training examples best.

    Class names mean nothing from one task to another: a crossing is class 1 of `ang_crs` and class
    0 of `crs_ncrs`.
    """
    # Imported here because it is slow to load, and few runs need it.
    from scipy.optimize import linear_sum_assignment

    *ancestors, column = base.columns
    sample = data.train.take(slice(_EXAMPLES_FOR_MATCHING))
    together = np.zeros((len(data.card.classes), len(column.task.classes)))
    np.add.at(together, (sample.labels, base.logits(sample.inputs).argmax(axis=1)), 1)
    new, old = linear_sum_assignment(together, maximize=True)

    def picked(array: np.ndarray, axis: int, otherwise: float) -> np.ndarray:
        by_class = np.moveaxis(array, axis, 0)
        rows = np.full((len(together), *by_class.shape[1:]), otherwise, np.float32)
        rows[new] = by_class[old]
        return np.moveaxis(rows, 0, axis)

    output = {
        name: picked(array, -1, _NEVER) if name == "bias" else picked(array, -2, 0)
        for name, array in column.params["output"].items()
    }
    params = column.params | {"output": output}
    return Model((*ancestors, dataclasses.replace(column, task=data.card, params=params)))

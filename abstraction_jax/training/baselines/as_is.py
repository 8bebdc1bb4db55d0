"""A base's own answers to a new task, with no training.

Class names mean nothing from one task to another: a crossing is class 1 of `ang_crs` and class 0 of
`crs_ncrs`. So each new class is answered by the base's class that fits the training examples best.
"""

import dataclasses
import itertools

import numpy as np

from abstraction_jax.data.dataset import Dataset, Split
from abstraction_jax.models import base as bases
from abstraction_jax.models.column import LOGITS, Column
from abstraction_jax.models.model import Model
from abstraction_jax.training.fit import Fitted
from abstraction_jax.training.loop import History

_CHUNKS_FOR_MATCHING = 10_000 // bases.EXAMPLES_AT_ONCE
_NEVER = -1e4  # The bias of a class that no class of the base stands for.


@dataclasses.dataclass(frozen=True, eq=False)
class AsIs:
    """Answers with the base that is best on validation data."""

    data: Dataset
    offered: tuple[bases.Base, ...]
    stored: bases.Stored = bases.nothing_stored

    def solve(self) -> Fitted:
        columns = (base for base in self.offered if isinstance(base, Column))
        return min(map(self._relabelled, columns), key=lambda fitted: fitted.history.valid_wrong)

    def _relabelled(self, base: Column) -> Fitted:
        # Imported here because it is slow to load, and few runs need it.
        from scipy.optimize import linear_sum_assignment

        train, valid = self.data.train, self.data.valid
        answers = self._logits(base, train, _CHUNKS_FOR_MATCHING).argmax(axis=1)
        together = np.zeros((len(self.data.card.classes), len(base.task.classes)))
        np.add.at(together, (train.labels[: len(answers)], answers), 1)
        new, old = linear_sum_assignment(together, maximize=True)

        def picked(array: np.ndarray, axis: int, otherwise: float) -> np.ndarray:
            by_class = np.moveaxis(array, axis, 0)
            rows = np.full((len(together), *by_class.shape[1:]), otherwise, np.float32)
            rows[new] = by_class[old]
            return np.moveaxis(rows, 0, axis)

        output = {
            name: picked(array, -1, _NEVER) if name == "bias" else picked(array, -2, 0)
            for name, array in base.params[LOGITS].items()
        }
        column = dataclasses.replace(
            base, task=self.data.card, params=base.params | {LOGITS: output}, errors={}
        )
        wrong = picked(self._logits(base, valid), -1, _NEVER).argmax(axis=1) != valid.labels
        return Fitted(Model.of(column), History(valid_wrong=(int(wrong.sum()),)), start=base.id)

    def _logits(self, base: Column, examples: Split, most_chunks: int | None = None) -> np.ndarray:
        chunks = bases.in_chunks([base], examples, self.stored)
        first = itertools.islice(chunks, most_chunks)
        return np.concatenate([found[base.id][LOGITS] for _, found in first])

"""The examples that a closed form is fitted to: each once, however many copies it has."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from abstraction_jax.errors import UserError
from abstraction_jax.training.closed_form.leave_one_out import Labels


class DistinctExamples(NamedTuple):
    rows: np.ndarray  # Of the first copy of each.
    targets: scipy.sparse.csr_array  # The mean of its copies' one-hot labels.
    class_weights: np.ndarray  # For each example of a class. Over all examples their mean is 1.
    class_sizes: np.ndarray  # Among all examples, also if these are only some of them.

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        classes: int,
        hashes: np.ndarray | None = None,
        class_weights: np.ndarray | None = None,
    ) -> "DistinctExamples":
        """Examples with equal `hashes` are copies. They become one, so are left out together."""
        _, rows, which, copies = np.unique(
            np.arange(len(labels)) if hashes is None else hashes,
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        if len(rows) < 2:
            raise UserError("All the training examples are copies of one.")
        targets = scipy.sparse.csr_array((1 / copies[which], (which, labels)), (len(rows), classes))
        sizes = targets.sum(axis=0)
        if class_weights is None:
            class_weights = np.ones(classes)
        class_weights = np.maximum(class_weights / np.mean(targets @ class_weights), 1e-6)
        return cls(rows, targets, class_weights, sizes).take(np.argsort(rows))

    def take(self, places: np.ndarray | slice) -> "DistinctExamples":
        return self._replace(rows=self.rows[places], targets=self.targets[places])

    def sample(self, size: int) -> "DistinctExamples":
        """Returns at most `size` of them, taking from each class in turn."""
        shuffled = np.random.default_rng(0).permutation(len(self.rows))
        labels = self.targets[shuffled].argmax(axis=1)
        by_class = np.argsort(labels, kind="stable")
        rank_in_class = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
        # Two at a time, since an example can be judged only beside another of its class.
        chosen = by_class[np.argsort(rank_in_class // 2, kind="stable")[:size]]
        return self.take(np.sort(shuffled[chosen]))

    @property
    def weights(self) -> np.ndarray:
        return (self.targets @ self.class_weights).astype(np.float32)

    @property
    def stand_for(self) -> np.ndarray:
        """How many of all examples each one here represents."""
        return self.targets @ (self.class_sizes / np.maximum(self.targets.sum(axis=0), 1e-6))

    @property
    def labels(self) -> Labels:
        weights = self.weights * self.stand_for
        return Labels(
            self.targets.toarray().astype(np.float32),
            (weights / weights.mean()).astype(np.float32),
            (self.targets @ (self.class_sizes > 1)).astype(np.float32),
            np.log(self.class_weights).astype(np.float32),
        )

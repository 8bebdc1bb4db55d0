"""The examples that a closed form is fitted to, and keeps."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np


class Sketched(NamedTuple):
    """Each array has a row for each example."""

    sketches: Mapping[str, np.ndarray]  # By layer.
    labels: np.ndarray  # The classes' numbers.
    hashes: np.ndarray  # Of the inputs. They give the examples a fixed, random order.
    groups: np.ndarray  # Examples with the same number are left out together.
    is_new: np.ndarray  # False where a base has learned the example, which makes it look easy.
    notes: Mapping[str, np.ndarray] = {}  # Whatever else is to be kept, such as their names.

    @property
    def size(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray | slice) -> "Sketched":
        return jax.tree.map(lambda array: array[rows], self)

    def joined(self, *others: "Sketched") -> "Sketched":
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), self, *others)

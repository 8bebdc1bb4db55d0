"""A task's examples, divided into splits."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.originals import Originals
from abstraction_jax.digests import digest

SPLITS = ("train", "valid", "test")


class Sizes(NamedTuple):
    train: int
    valid: int
    test: int


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Some examples of a task.

    Attributes:
        inputs: what our own columns take, as bytes from 0 to 255 or as float32. It has no values
            if the card's shape is empty.
        labels: int32 positions in the card's classes.
        originals: what pretrained bases take. Stimuli have none, since they are their arrays.
    """

    inputs: np.ndarray
    labels: np.ndarray
    originals: Originals | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray | slice) -> "Split":
        originals = None if self.originals is None else self.originals.take(rows)
        return Split(self.inputs[rows], self.labels[rows], originals)

    def joined(self, other: "Split") -> "Split":
        """Appends another split of the same data set."""
        ours, theirs = self.originals, other.originals
        return Split(
            np.concatenate([self.inputs, other.inputs]),
            np.concatenate([self.labels, other.labels]),
            None if ours is None or theirs is None else ours.joined(theirs),
        )

    @property
    def groups(self) -> np.ndarray:
        """A number for each example. Those that share one are left out together."""
        return np.arange(len(self)) if self.originals is None else self.originals.groups

    @functools.cached_property
    def digest(self) -> str:
        return digest("split", self.inputs, self.labels)


class Dataset(NamedTuple):
    card: TaskCard
    train: Split
    valid: Split
    test: Split

    @property
    def whole(self) -> Split:
        """All the examples, one split after another."""
        return self.train.joined(self.valid).joined(self.test)

    @property
    def originals(self) -> Originals:
        """The originals of all the examples, in the order of `whole`. Stimuli have none."""
        train, valid, test = (split.originals for split in self[1:])
        assert train is not None and valid is not None and test is not None
        return train.joined(valid).joined(test)

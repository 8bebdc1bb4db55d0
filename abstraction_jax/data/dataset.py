"""A task's examples as the networks get them, and the card that says how they were prepared."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from abstraction_jax.data.originals import Originals
from abstraction_jax.digests import digest

SPLITS = ("train", "valid", "test")

Label = int | str


class HeldOut(NamedTuple):
    """Enough to recognise a data set later, and to draw the same test examples from it."""

    source: str  # A digest of its labels and inputs.
    data_seed: int
    fold: int = 0
    folds: int = 0  # 0 without cross-validation
    with_test: bool = True  # False if no examples were kept for testing.


class Sizes(NamedTuple):
    train: int
    valid: int
    test: int


@dataclasses.dataclass(frozen=True)
class TaskCard:
    """What a model must remember of a task, to answer it for new inputs.

    Attributes:
        name: what the user calls the task.
        classes: the class names, in the order of the logits.
        shape: of one input: (height, width, channels) for images, (features,) for vectors.
        pixel_max: the value that stood for white in the task's arrays. None for vectors.
        permutation: the seed of the order into which pixels or features are shuffled.
        rotation: degrees, anticlockwise.
        subset: whether the classes were picked from a data set that has others too.
        held_out: how the test examples were drawn, if the data came with none.
    """

    name: str
    classes: tuple[Label, ...]
    shape: tuple[int, ...]
    pixel_max: float | None = None
    permutation: int | None = None
    rotation: float = 0.0
    subset: bool = False
    held_out: HeldOut | None = None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "TaskCard":
        """Undoes `dataclasses.asdict` and JSON, which turns tuples into lists."""
        card = cls(**fields)
        held_out = card.held_out and HeldOut(*card.held_out)
        return dataclasses.replace(
            card, classes=tuple(card.classes), shape=tuple(card.shape), held_out=held_out
        )


def shares_training_examples(a: TaskCard, b: TaskCard) -> bool:
    """Tells whether two tasks learned from some of the same examples."""
    sources = [card.held_out and card.held_out.source for card in (a, b)]
    return sources[0] == sources[1] and a.classes == b.classes


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    inputs: np.ndarray  # (n, *shape): uint8 from 0 to 255, or float32 (images from 0 to 1)
    labels: np.ndarray  # (n,) int32 positions in the card's classes
    originals: Originals | None = None  # None for stimuli, and for splits read from the store.

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray | slice) -> "Split":
        originals = None if self.originals is None else self.originals.take(rows)
        return Split(self.inputs[rows], self.labels[rows], originals)

    @functools.cached_property
    def digest(self) -> str:
        return digest("split", self.inputs, self.labels)


class Dataset(NamedTuple):
    card: TaskCard
    train: Split
    valid: Split
    test: Split

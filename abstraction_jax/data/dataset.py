"""A task's examples as the networks get them, and the card that says how they were prepared."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from abstraction_jax.data import pixels
from abstraction_jax.data.labels import Label
from abstraction_jax.data.originals import Originals, Rendering
from abstraction_jax.data.pixel_range import PixelRange
from abstraction_jax.digests import digest

SPLITS = ("train", "valid", "test")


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
        shape: of one input: (height, width, bands) for images, (features,) for vectors.
        pixel_max: the value that stood for white in the task's arrays. None for vectors.
        permutation: the seed of the order into which pixels or features are shuffled.
        rotation: degrees, anticlockwise.
        subset: whether the classes were picked from a data set that has others too.
        held_out: how the test examples were drawn, if the data came with none.
        columns: the names of the features, if they came with names.
        label: the column of a CSV file that had the classes, if it was not the usual one.
        array_shape: of one example as it was given, if the examples came as an array.
        pixel_range: of the training images. None for vectors, and in formats 1 and 2.
        rounded: whether scaled images were rounded to bytes, as those of a large set are.
        overlap: how many test examples the user's own splits also have in training or validation.
        seen: the contents of the examples that it was trained or stopped on, as sorted uint64.
            Empty for stimuli, and in formats 1 and 2.
    """

    name: str
    classes: tuple[Label, ...]
    shape: tuple[int, ...]
    pixel_max: float | None = None
    permutation: int | None = None
    rotation: float = 0.0
    subset: bool = False
    held_out: HeldOut | None = None
    columns: tuple[str, ...] = ()
    label: str | None = None
    array_shape: tuple[int, ...] = ()
    pixel_range: PixelRange | None = None
    rounded: bool = False
    overlap: int = 0
    seen: bytes = dataclasses.field(default=b"", repr=False)

    @property
    def has_images(self) -> bool:
        return len(self.shape) == 3

    @property
    def is_table(self) -> bool:
        """Equal rows of a table are different examples that happen to agree, and not copies."""
        return not self.has_images and len(self.array_shape) <= 1

    @property
    def rendering(self) -> Rendering:
        black, white = 0.0, self.pixel_max or 1.0
        if self.pixel_range:
            black, white = self.pixel_range.black_and_white(white)
        return Rendering(black, white, self.rotation, self.permutation, self.shape[:2])

    def describe(self) -> dict[str, Any]:
        """Returns what names a run that reads this task. Adding to it would rename stored runs."""
        always = ("name", "classes", "shape", "pixel_max", "permutation", "rotation", "subset")
        fields = {name: getattr(self, name) for name in (*always, "held_out")}
        return fields | ({"columns": self.columns} if self.columns else {})

    def to_json(self) -> dict[str, Any]:
        """Leaves out `seen`, which is stored as an array."""
        return {name: value for name, value in vars(self).items() if name != "seen"}

    @classmethod
    def from_json(cls, fields: dict[str, Any], seen: bytes | np.ndarray = b"") -> "TaskCard":
        """Undoes `to_json` and JSON, which turns tuples into lists."""
        fields = {
            n: tuple(value) if isinstance(value, list) else value for n, value in fields.items()
        }
        card = cls(**fields)
        if card.has_images and max(card.shape[:2]) > pixels.LARGEST_SIZE:
            raise ValueError(f"its images have the shape {card.shape}")
        return dataclasses.replace(
            card,
            held_out=card.held_out and HeldOut(*card.held_out),
            pixel_range=card.pixel_range and PixelRange(*card.pixel_range),
            seen=bytes(seen),
        )


def seen_by(cards: Iterable[TaskCard]) -> np.ndarray:
    """Returns the contents of all the examples that some tasks were trained or stopped on."""
    return np.unique(np.frombuffer(b"".join(card.seen for card in cards), "<u8"))


def shares_training_examples(a: TaskCard, b: TaskCard) -> bool:
    """Tells whether two tasks learned from some of the same examples."""
    if a.seen and b.seen:
        return bool(np.isin(seen_by([a]), seen_by([b])).any())
    # Older cards know their data set only as a whole, and only if it had no test split.
    sources = [card.held_out and card.held_out.source for card in (a, b)]
    return sources[0] == sources[1] and a.classes == b.classes


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    inputs: np.ndarray  # (n, *shape): uint8 from 0 to 255, or float32 (images from 0 to 1)
    labels: np.ndarray  # (n,) int32 positions in the card's classes
    originals: Originals | None = None  # None for stimuli.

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

    @functools.cached_property
    def digest(self) -> str:
        return digest("split", self.inputs, self.labels)


class Dataset(NamedTuple):
    card: TaskCard
    train: Split
    valid: Split
    test: Split

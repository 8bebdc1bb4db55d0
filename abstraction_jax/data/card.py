"""What a model remembers of a task: its classes, and how its inputs are read."""

import dataclasses
import hashlib
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from abstraction_jax.data import pixels
from abstraction_jax.data.labels import Label
from abstraction_jax.data.pixel_range import PixelRange
from abstraction_jax.settings import MAX_SEED

_MARKED_TOGETHER = 3
_SEARCHED = 64  # The marked examples stay among so many while a set grows about tenfold.


class HeldOut(NamedTuple):
    """Enough to recognise a data set later, and to draw the same test examples from it."""

    source: str  # A digest of its labels and inputs.
    data_seed: int
    fold: int = 0
    folds: int = 0  # 0 without cross-validation
    with_test: bool = True  # False if no examples were kept for testing.


@dataclasses.dataclass(frozen=True)
class TaskCard:
    """What a model must remember of a task, to answer it for new inputs.

    Attributes:
        name: what the user calls the task.
        classes: the class names, in the order of the logits.
        shape: of the array that our own columns take for one input: (height, width, bands) for
            pictures, and (features,) for tables. It is empty if only pretrained bases read them.
        pixel_max: the value that stood for white in the task's arrays. None for tables.
        permutation: the seed of the order into which pixels or features are shuffled.
        rotation: degrees, anticlockwise.
        subset: whether the classes were picked from a data set that has others too.
        held_out: how the test examples were drawn, if the data came with none.
        columns: the names of the features, if they came with names.
        label: the column of a CSV file that had the classes, if it was not the usual one.
        text: likewise, the column that had the texts.
        array_shape: of one example as it was given, if the examples came as an array.
        pixel_range: of the training images. None for tables, and in formats 1 and 2.
        rounded: whether scaled images were rounded to bytes, as those of a large set are.
        overlap: how many test examples the user's own splits also have in training or validation.
        seen: the hashes of the examples that it was trained or stopped on, as sorted uint64.
            Empty for stimuli, and in formats 1 and 2.
        kind: of input, as `data.kinds` names it.
        mark: one digest of three examples, by which an export is known once `seen` is removed.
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
    kind: str = "pictures"
    mark: str = ""
    text: str | None = None

    @property
    def black_and_white(self) -> tuple[float, float]:
        """The values that stood for them in the task's arrays."""
        white = self.pixel_max or 1.0
        return self.pixel_range.black_and_white(white) if self.pixel_range else (0.0, white)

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
        """Undoes `to_json`, and raises a `ValueError` for a value that no task can have."""
        # Formats 1 to 3 do not name the kind, which then followed from the shape.
        fields = {"kind": "pictures" if len(fields["shape"]) == 3 else "tables", **fields}
        if values := fields.get("pixel_range"):  # Its fifth value was a fraction in format 3.
            fields["pixel_range"] = [*values[:4], any(values[4:])]
        card = msgspec.convert(fields, cls)
        demands = {
            "classes": 1 < len(set(card.classes)) == len(card.classes),
            "shape": min(card.shape, default=1) > 0
            and max(card.shape[:-1], default=0) <= pixels.LARGEST_SIZE,
            "pixel_max": card.pixel_max is None or 0 < card.pixel_max < math.inf,
            "rotation": abs(card.rotation) <= 360,
            "permutation": 0 <= (card.permutation or 0) <= MAX_SEED,
            "columns": not card.columns or card.shape == (len(card.columns),),
        }
        for name, is_met in demands.items():
            if not is_met:
                raise ValueError(f"its task has a senseless {name}")
        return dataclasses.replace(card, seen=bytes(seen))


def seen_by(cards: Iterable[TaskCard]) -> np.ndarray:
    """Returns the hashes of all the examples that some tasks were trained or stopped on."""
    return np.unique(np.frombuffer(b"".join(card.seen for card in cards), "<u8"))


def marks(card: TaskCard) -> Iterator[str]:
    """Yields a task's mark, and then those that it would have had with fewer examples.

    An export holds no example's own hash. A mark is one digest of the three lowest together, so
    only someone who has all three of those examples can recognise it.
    """
    lowest = [each.tobytes() for each in seen_by([card])[:_SEARCHED]]
    for group in itertools.combinations(lowest, min(len(lowest), _MARKED_TOGETHER)):
        yield card.mark or hashlib.sha256(b"".join(group)).hexdigest()[:16]


def shares_training_examples(a: TaskCard, b: TaskCard) -> bool:
    """Tells whether a task `b` learned from some of the examples of an earlier task `a`."""
    if a.seen and b.seen:
        return bool(np.isin(seen_by([a]), seen_by([b])).any())
    if a.mark or b.mark:
        return a.mark in marks(b)
    # Older cards know their data set only as a whole, and only if it had no test split.
    sources = [card.held_out and card.held_out.source for card in (a, b)]
    return sources[0] == sources[1] and a.classes == b.classes

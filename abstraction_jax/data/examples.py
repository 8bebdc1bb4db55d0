"""Examples as a user supplies them, before they are scaled or split, and the limits on them."""

import dataclasses
import math
import numbers
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from abstraction_jax.data import arrays
from abstraction_jax.data.labels import GAPS, checked, require_one_for_each
from abstraction_jax.errors import UserError

MAX_VALUES = 1_000_000_000  # Pixels or features in all examples together.
MAX_EXAMPLES = 5_000_000
LARGEST_VALUE = 1e30

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "val", "validation", "validate", "dev"], "valid"),
    **dict.fromkeys(["test", "testing", "t10k", "eval", "evaluation", "holdout"], "test"),
}
SPLIT_WORD = re.compile(rf"({'|'.join(SPLIT_NAMES)})(s|sets?|data|dataset|images|imgs)?")
UNSPLIT = "all"

PICTURES, SOUNDS, TEXTS = "pictures", "sounds", "texts"
Listed = Path | Image.Image | str  # An example's file, or the picture or text itself.


@dataclasses.dataclass(frozen=True)
class Examples:
    """Inputs, as an array or as a list that is not yet decoded, and their labels if they have any.

    Attributes:
        source: for messages.
        inputs: along the first axis.
        labels: integers or strings.
        names: what each example is called, if not by `prefix` and its row number.
        columns: the names of a table's features.
        notes: what the reader passed over, as sentences.
        transposed: whether the reader swapped the stored rows and columns of pixels.
        groups: a string for each example. Those of one group stay on one side of every split.
        kind: of input, if they are a list. What an array holds is for `data.kinds` to settle.
    """

    source: str
    inputs: np.ndarray | list[Listed]
    labels: np.ndarray | None = None
    names: Sequence[str] = ()
    prefix: str = ""
    columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    transposed: bool = False
    groups: np.ndarray | None = None
    kind: str | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def names_of(self, rows: Iterable[int]) -> list[str]:
        if self.names:
            return [self.names[row] for row in rows]
        return [f"{self.prefix}{row}" for row in rows]

    def take(self, rows: np.ndarray) -> "Examples":
        given = self.inputs
        return dataclasses.replace(
            self,
            inputs=given[rows] if isinstance(given, np.ndarray) else [given[i] for i in rows],
            labels=None if self.labels is None else self.labels[rows],
            names=self.names_of(rows),
            groups=None if self.groups is None else self.groups[rows],
        )

    @classmethod
    def of_arrays(cls, source: str, inputs: Any, labels: Any = None) -> "Examples":
        """Takes an array, a tensor, a sparse matrix or a data frame of numbers."""
        if keys := arrays.column_names(inputs):
            values = arrays.from_columns(source, inputs, keys)
            examples = cls.of_features(source, values, tuple(map(str, keys)))
        else:
            examples = cls(source, _finite(source, _numbers(source, inputs)))
        return examples if labels is None else examples.labelled(labels)

    @classmethod
    def of_features(cls, source: str, values: np.ndarray, columns: tuple[str, ...]) -> "Examples":
        return cls(source, _finite(source, values).astype(np.float32), columns=columns)

    @classmethod
    def of_texts(cls, source: str, cells: Iterable[Any]) -> "Examples":
        """Takes strings, and the numbers and gaps that a data frame makes of some cells."""
        texts: list[Listed] = []
        for row, cell in enumerate(cells):
            if not (isinstance(cell, str | numbers.Number) or str(cell) in GAPS):
                found = type(cell).__name__
                raise UserError(f"{source}: example {row} (from 0) is a {found}, among texts.")
            texts.append(str(cell) if isinstance(cell, str) or str(cell) not in GAPS else "")
        return cls(source, texts, kind=TEXTS)

    def labelled(self, labels: Any) -> "Examples":
        try:
            array = arrays.as_array(labels)
        except ValueError:  # Lists of different lengths, which `checked` refuses by name.
            array = np.fromiter(labels, object)
        if array.ndim and len(array) != len(self):
            raise UserError(
                f"{self.source}: the lengths differ, with {len(self):,} inputs and "
                f"{len(array):,} labels."
            )
        found = checked(self.source, array, self.names)
        if isinstance(self.inputs, list):
            require_one_for_each(self.source, self.names, found)
        return dataclasses.replace(self, labels=found)


Collection = dict[str, Examples]  # By split, or all under UNSPLIT.


def split_named_in(name: str) -> str | None:
    """Returns the split that a name such as train, seg_test, ValidationSet or val2017 speaks of."""
    words = re.findall(r"t10k|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    found = [match[1] for word in words if (match := SPLIT_WORD.fullmatch(word.lower()))]
    return SPLIT_NAMES[found[0]] if found else None


def require_size(source: object, examples: int, values: int) -> None:
    if examples > MAX_EXAMPLES or values > MAX_VALUES:
        raise UserError(
            f"{source} is too large, with {examples:,} examples and {values:,} values. The limits "
            f"are {MAX_EXAMPLES:,} examples and {MAX_VALUES:,} pixels or features in all."
        )


def require_room(source: object, needed: float, room: float) -> None:
    """Refuses data that takes more bytes than the memory budget has left for it."""
    if needed > room:
        raise UserError(
            f"{source} needs {needed / 1e9:.2f} GB of memory, and the budget leaves "
            f"{max(room, 0) / 1e9:.2f} GB for it. Raise memory_gb, or use fewer or smaller inputs."
        )


def _numbers(source: str, inputs: Any) -> np.ndarray:
    if shape := getattr(inputs, "shape", ()):  # Before a sparse matrix is filled in.
        require_size(source, shape[0], math.prod(shape))
    try:
        values = arrays.as_array(inputs)
    except ValueError as error:
        raise UserError(f"{source}: the inputs must all have one shape.") from error
    return arrays.as_numbers(source, values) if values.ndim >= 2 else values


def _finite(source: str, values: np.ndarray) -> np.ndarray:
    if not values.size or values.ndim < 2:
        raise UserError(
            f"{source}: the inputs have shape {values.shape}. Expected at least one example, "
            "with the examples along the first axis."
        )
    require_size(source, len(values), values.size)
    if values.dtype.kind == "f":
        within = tuple(range(1, values.ndim))
        usable = np.maximum(values.max(within), -values.min(within)) < np.float64(LARGEST_VALUE)
        if not usable.all():
            raise UserError(
                f"{source}: example {usable.argmin()} (from 0) has NaN or an infinite value."
            )
    return values

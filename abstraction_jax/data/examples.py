"""Examples as a user supplies them, before they are scaled or split, and the limits on them."""

import dataclasses
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from abstraction_jax.data import arrays
from abstraction_jax.data.labels import checked
from abstraction_jax.errors import UserError

MAX_VALUES = 1_000_000_000  # Pixels or features in all examples together.
MAX_EXAMPLES = 5_000_000
LARGEST_VALUE = 1e30

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "val", "validation", "validate", "dev"], "valid"),
    **dict.fromkeys(["test", "testing", "t10k", "eval", "evaluation", "holdout"], "test"),
}
UNSPLIT = "all"

Picture = Path | Image.Image


@dataclasses.dataclass(frozen=True)
class Examples:
    """Inputs, as an array or as undecoded pictures, and their labels if they have any.

    Attributes:
        source: for messages.
        inputs: along the first axis.
        labels: integers or strings.
        names: what each example is called, if not by `prefix` and its row number.
        columns: the names of a table's features.
        notes: what the reader passed over, as sentences.
        transposed: whether the reader swapped the stored rows and columns of pixels.
    """

    source: str
    inputs: np.ndarray | list[Picture]
    labels: np.ndarray | None = None
    names: Sequence[str] = ()
    prefix: str = ""
    columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    transposed: bool = False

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
        )

    @classmethod
    def of_arrays(
        cls, source: str, inputs: Any, labels: Any = None, columns: Sequence[str] = ()
    ) -> "Examples":
        """Takes an array, a tensor, a sparse matrix, a data frame, or paths or PIL images.

        Of a data frame, only `columns` are taken if any are given.
        """
        if arrays.column_names(inputs):
            values, names = arrays.from_columns(source, inputs, columns)
            examples = cls(source, _finite(source, values), columns=names)
        elif pictures := _pictures(source, inputs):
            files = [str(each if isinstance(each, Path) else i) for i, each in enumerate(pictures)]
            examples = cls(source, pictures, names=files)
        else:
            examples = cls(source, _finite(source, _numbers(source, inputs)))
        return examples if labels is None else examples.labelled(labels)

    def labelled(self, labels: Any) -> "Examples":
        try:
            array = arrays.as_array(labels)
        except ValueError as error:
            raise UserError(f"{self.source}: give one label for each input.") from error
        found = checked(self.source, array)
        if len(found) != len(self):
            raise UserError(
                f"{self.source}: the lengths differ, with {len(self):,} inputs and "
                f"{len(found):,} labels."
            )
        return dataclasses.replace(self, labels=found)


Collection = dict[str, Examples]  # By split, or all under UNSPLIT.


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


def has_pictures(inputs: Any) -> bool:
    is_sequence = isinstance(inputs, list | tuple) or getattr(inputs, "ndim", 0) == 1
    return is_sequence and isinstance(next(iter(inputs), 0), str | os.PathLike | Image.Image)


def _pictures(source: str, inputs: Any) -> list[Picture]:
    """Returns a sequence of paths or PIL images as a list, and nothing for other inputs."""
    if isinstance(inputs, Image.Image):
        inputs = [inputs]
    if not has_pictures(inputs):
        return []
    pictures: list[Picture] = []
    for row, each in enumerate(inputs):
        if getattr(each, "tile", None) and Path(each.filename).is_file() and not each.tell():
            each = each.filename  # Opened but not yet decoded, so it is read as its file is.
        if isinstance(each, Image.Image):
            each.load()  # Here, since loading is not safe in threads.
            pictures.append(each)
        elif isinstance(each, str | os.PathLike) and Path(each).expanduser().is_file():
            pictures.append(Path(each).expanduser())
        else:
            raise UserError(f"{source}: example {row} (from 0) is not an image file: {each!s:.200}")
    return pictures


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

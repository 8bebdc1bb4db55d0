"""Examples as a user supplies them, before they are scaled or split, and the limits on them."""

import dataclasses
import unicodedata
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from abstraction_jax.data import pixels
from abstraction_jax.errors import UserError

MAX_VALUES = 1_000_000_000  # Pixels or features in all examples together.
MAX_EXAMPLES = 5_000_000
MAX_CLASSES = 10_000

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "val", "validation"], "valid"),
    **dict.fromkeys(["test", "testing", "t10k"], "test"),
}
UNSPLIT = "all"


@dataclasses.dataclass(frozen=True)
class Examples:
    """Inputs, as an array or as image files, and their labels if they have any."""

    source: str  # For messages.
    inputs: np.ndarray | list[Path]  # (n, features) or (n, height, width, channels)
    labels: np.ndarray | None = None  # (n,) integers or strings

    def name(self, row: int) -> str:
        if isinstance(self.inputs, np.ndarray):
            return str(row)
        return self.inputs[row].relative_to(self.source).as_posix()

    @classmethod
    def of_arrays(cls, source: str, inputs: ArrayLike, labels: ArrayLike | None) -> "Examples":
        try:
            values = np.asarray(inputs)
        except ValueError as error:
            raise UserError(f"{source}: the inputs must all have one shape.") from error
        if values.dtype.kind not in "buif":
            raise UserError(f"{source}: the inputs must be numbers, not of type {values.dtype}.")
        if not values.size or values.ndim < 2:
            raise UserError(
                f"{source}: the inputs have shape {values.shape}. Expected at least one example, "
                "with the examples along the first axis."
            )
        require_size(source, len(values), values.size)
        values = values if values.ndim == 2 else pixels.channels_last(values, source)
        if values.dtype.kind == "f":
            usable = (np.abs(values) < np.float32(1e30)).reshape(len(values), -1).all(axis=1)
            if not usable.all():
                raise UserError(
                    f"{source}: example {np.argmin(usable)} (from 0) has NaN or an infinite value."
                )
        if labels is None:
            return cls(source, values)
        names = _labels(source, np.asarray(labels))
        if len(names) != len(values):
            raise UserError(
                f"{source}: the lengths differ, with {len(values):,} inputs and "
                f"{len(names):,} labels."
            )
        return cls(source, values, names)


Collection = dict[str, Examples]  # By split, or all under UNSPLIT.


def require_size(source: object, examples: int, values: int) -> None:
    if examples > MAX_EXAMPLES or values > MAX_VALUES:
        raise UserError(
            f"{source} is too large, with {examples:,} examples and {values:,} values. The limits "
            f"are {MAX_EXAMPLES:,} examples and {MAX_VALUES:,} pixels or features in all."
        )


def normal_name(name: str) -> str:
    """Gives an accented name one spelling, whichever system wrote it."""
    return unicodedata.normalize("NFC", name)


def _labels(source: str, labels: np.ndarray) -> np.ndarray:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise UserError(f"{source}: the labels have shape {labels.shape}. Give one for each input.")
    if labels.dtype.kind in "buif":
        whole = np.isfinite(labels) & (labels == np.round(labels.astype(np.float64)))
        if not whole.all():
            raise UserError(
                f"{source}: the label of example {np.argmin(whole)} (from 0) is "
                f"{labels[np.argmin(whole)]}. Labels are whole numbers or text, and never NaN."
            )
        return labels.astype(np.int64)
    texts = np.char.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels
    for row, text in enumerate(texts.tolist()):
        if not isinstance(text, str) or not text.strip():
            raise UserError(f"{source}: example {row} (from 0) has the label {text!r}, not a name.")
    return np.array([normal_name(text.strip()) for text in texts.tolist()])

"""Checks a user's labels, and makes them whole numbers or names."""

import math
import numbers
import unicodedata

import numpy as np

from abstraction_jax.errors import UserError

Label = int | str

MAX_CLASSES = 10_000

# As Python, NumPy, pandas, R, SQL and spreadsheets write a gap. A class may be called "none".
GAPS = frozenset(
    ["", "?", "None", "NaT", "<NA>", "NA", "N/A", "n/a", "#N/A", "#NA", "NULL", "null", "\\N"]
    + [sign + nan for sign in ("", "-") for nan in ("nan", "NaN", "NAN")]
)
_LARGEST = 2**53
_FEW_CLASSES = 20


def normal_name(name: str) -> str:
    """Gives an accented name one spelling, whichever system wrote it."""
    return unicodedata.normalize("NFC", name)


def checked(source: str, labels: np.ndarray) -> np.ndarray:
    """Returns one integer or string for each example."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise UserError(f"{source}: the labels have shape {labels.shape}. Give one for each input.")
    if labels.dtype.kind in "biu":
        return labels.astype(np.int64)
    found = [_label(source, row, value) for row, value in enumerate(labels.tolist())]
    return np.array(found, str if any(isinstance(label, str) for label in found) else np.int64)


def _label(source: str, row: int, value: object) -> Label:
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    if str(value).strip() in GAPS:
        raise UserError(
            f"{source}: the label of example {row} (from 0) is missing ({value!r}). Label the "
            "example or remove it. If that is a class, give it another name."
        )
    if isinstance(value, str):
        return normal_name(value.strip())
    number = float(value) if isinstance(value, numbers.Real | np.bool_) else math.nan
    if number.is_integer() and abs(number) < _LARGEST:
        return int(number)
    raise UserError(
        f"{source}: the label of example {row} (from 0) is {value}. Labels are classes, as whole "
        "numbers or text. A quantity to predict (regression) must first be divided into classes."
    )


def number_classes(labels: np.ndarray) -> tuple[tuple[Label, ...], np.ndarray]:
    """Returns the sorted classes, and each label's position among them."""
    classes, positions = np.unique(labels, return_inverse=True)
    return tuple(classes.tolist()), positions.astype(np.int32)


def require_learnable(source: str, classes: tuple[Label, ...], positions: np.ndarray) -> None:
    """Refuses whole numbers that measure something, which shows in how seldom they repeat."""
    singles = int((np.bincount(positions) == 1).sum())
    if isinstance(classes[0], int) and _FEW_CLASSES < len(classes) < 4 * singles:
        raise UserError(
            f"{source} has {len(classes):,} different labels, and {singles:,} of them occur only "
            "once, so they are a quantity to predict (regression). Divide them into classes. If "
            "they are classes, give them as text."
        )
    if len(classes) > MAX_CLASSES:
        raise UserError(f"{source} has {len(classes):,} classes. The limit is {MAX_CLASSES:,}.")

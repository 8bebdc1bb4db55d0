"""Checks a user's labels, and makes them whole numbers or names."""

import functools
import math
import numbers
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from abstraction_jax.errors import UserError

Label = int | str

MAX_CLASSES = 10_000

# These are how Python, NumPy, pandas, R, SQL and spreadsheets write a missing value. "none" is not
# among them, since a class may have that name.
GAPS = frozenset(
    ["", "?", "None", "NaT", "<NA>", "NA", "N/A", "n/a", "#N/A", "#NA", "NULL", "null", "\\N"]
    + [sign + nan for sign in ("", "-") for nan in ("nan", "NaN", "NAN")]
)
_LARGEST = 2**53
_FEW_CLASSES = 20
TRUTH = {"true": "1", "false": "0"}
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)([.,]\d+)?")
_WITH_THOUSANDS = re.compile(r"-?(0|[1-9]\d*(,\d{3})*)")
_LIST_OF_NAMES = re.compile(r"""\[["'].*["'],? *["'].*["']\]""")
_SPACING = re.compile(r"[\s_\u200b\ufeff]+")
_ONE_EACH = "An example can have only one class. To learn several, train a task for each."


def normal_name(name: str) -> str:
    """Gives an accented name one spelling, whichever system wrote it."""
    return unicodedata.normalize("NFC", name)


def from_text(source: str, cells: list[str], allow_truth: bool) -> list[str] | list[float]:
    """Returns a CSV file's labels as numbers if all are plain ones, as a data frame would."""
    texts, truth = {cell.lower() for cell in cells}, TRUTH if allow_truth else {}
    if not all(_PLAIN_NUMBER.fullmatch(text) or text in truth for text in texts):
        return cells
    if any("," in text for text in texts) and all(map(_WITH_THOUSANDS.fullmatch, texts)):
        return cells
    values = {text: float(truth.get(text, text).replace(",", ".")) for text in sorted(texts)}
    _require_one_spelling(source, values)
    return [values[cell.lower()] for cell in cells]


def checked(source: str, labels: np.ndarray, names: Sequence[str] = ()) -> np.ndarray:
    """Returns one integer or string for each example. Messages use any `names` of the examples."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all():
        labels = np.fromiter((np.flatnonzero(row) for row in labels), object)
    if labels.ndim != 1:
        raise UserError(
            f"{source}: the labels have shape {labels.shape}. Give one for each input. {_ONE_EACH}"
        )
    if labels.dtype.kind in "biu":
        return labels.astype(np.int64)

    def example(row: int) -> str:
        return f"{source}: {names[row] if names else f'example {row} (from 0)'}"

    found = [
        _label(value, functools.partial(example, i)) for i, value in enumerate(labels.tolist())
    ]
    if not any(isinstance(label, str) for label in found):
        return np.array(found, np.int64)
    texts = list(map(str, found))
    classes = {text.strip("[]") for text in texts}  # A saved list of one class is written as [3].
    if joined := [label for label in set(texts) if _joins_classes(label, classes)]:
        row = min(map(texts.index, joined))
        raise UserError(f"{example(row)} has several labels ({texts[row]}). {_ONE_EACH}")
    return np.array(texts)


def _label(value: object, example: Callable[[], str]) -> Label:
    if isinstance(value, list | tuple | set | np.ndarray):
        if len(value) > 1:
            listed = ", ".join(map(str, value))
            raise UserError(f"{example()} has several labels ({listed}). {_ONE_EACH}")
        value = next(iter(value), None)
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    if str(value).strip() in GAPS:
        raise UserError(
            f"{example()} is missing its label ({value!r}). Label the example or remove it. If "
            "that is a class, give it another name."
        )
    if isinstance(value, str):
        return normal_name(value.strip())
    number = float(value) if isinstance(value, numbers.Real | np.bool_) else math.nan
    if number.is_integer() and abs(number) < _LARGEST:
        return int(number)
    raise UserError(
        f"{example()} has the label {value}. Labels are classes, as whole numbers or text. A "
        "quantity to predict (regression) must first be divided into classes."
    )


def _joins_classes(label: str, classes: set[str]) -> bool:
    """Tells whether a label is a list of names, or other classes joined as in cat|dog."""
    # Among many classes, "ski mask" may be a class of its own beside "ski" and "mask", so a space
    # divides labels only where classes are few, or in a list.
    space_divides = len(classes) <= _FEW_CLASSES or label.startswith("[")
    parts = re.split(r"[|;,\s]+" if space_divides else r"\s*[|;,]\s*", label.strip("[]"))
    if len(parts) > 1 and classes.issuperset(parts):
        return not _WITH_THOUSANDS.fullmatch(label)
    return bool(_LIST_OF_NAMES.search(label))


def require_one_for_each(source: str, names: Sequence[str], labels: np.ndarray) -> None:
    """Refuses a file that is listed twice with different labels."""
    first: dict[str, Label] = {}
    for name, label in zip(names, labels.tolist(), strict=False):
        if first.setdefault(name, label) != label:
            raise UserError(
                f"{source}: {name} has several labels ({first[name]}, {label}). {_ONE_EACH}"
            )


def require_distinct(source: str, classes: Iterable[Label]) -> None:
    """Refuses classes that differ only in case, spacing or a full stop."""
    _require_one_spelling(source, {str(label): _however_typed(str(label)) for label in classes})


def _however_typed(name: str) -> str:
    text = _SPACING.sub(" ", unicodedata.normalize("NFKC", name)).strip()
    # Single characters are often classes of their own, such as a and A in handwriting.
    return text.casefold().removesuffix(".") if len(text) > 1 else text


def _require_one_spelling(source: str, meanings: Mapping[str, object]) -> None:
    spellings: dict[object, str] = {}
    for text, meaning in meanings.items():
        if (other := spellings.setdefault(meaning, text)) != text:
            raise UserError(
                f"{source} has the labels {other!r} and {text!r}. If they are one class, write "
                "them alike. If they are two, give them names that differ more."
            )


def number_classes(labels: np.ndarray) -> tuple[tuple[Label, ...], np.ndarray]:
    """Returns the sorted classes, and each label's position among them."""
    classes, positions = np.unique(labels, return_inverse=True)
    return tuple(classes.tolist()), positions.astype(np.int32)


def require_learnable(source: str, classes: tuple[Label, ...], positions: np.ndarray) -> None:
    """Refuses retyped classes, and numbers that repeat so seldom that they measure something."""
    require_distinct(source, classes)
    singles = int((np.bincount(positions) == 1).sum())
    if isinstance(classes[0], int) and _FEW_CLASSES < len(classes) < 4 * singles:
        raise UserError(
            f"{source} has {len(classes):,} different labels, and {singles:,} of them occur only "
            "once, so they are a quantity to predict (regression). Divide them into classes. If "
            "they are classes, give them as text."
        )
    if len(classes) > MAX_CLASSES:
        raise UserError(f"{source} has {len(classes):,} classes. The limit is {MAX_CLASSES:,}.")

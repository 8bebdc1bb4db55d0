"""How much each class counts. A recipe holds weights as text, such as `cat=2/dog=0.5`."""

import math
import numbers
import urllib.parse
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from abstraction_jax.data.labels import Label, normal_name
from abstraction_jax.errors import UserError

WORDS = ("auto", "balanced", "none")

_SKEWED = 3  # The most common class is at least so many times the size of the rarest.


def is_skewed(counts: np.ndarray) -> bool:
    """Tells whether some class is so rare that the plain error says little of it."""
    present = counts[counts > 0]
    return bool(present.max() >= _SKEWED * present.min())


def recalls(truth: np.ndarray, correct: np.ndarray) -> dict[int, float]:
    """Returns the share of right answers for each class that occurs, lowest first."""
    counts, right = np.bincount(truth), np.bincount(truth, correct)
    shares = {label: right[label] / counts[label] for label in np.flatnonzero(counts).tolist()}
    return dict(sorted(shares.items(), key=lambda item: item[1]))


def as_text(given: Any) -> str:
    """Takes one of `WORDS`, None, or weights by class as a mapping or as text."""
    if given is None or (isinstance(given, str) and given.lower() in WORDS):
        return str(given).lower()
    if isinstance(given, Mapping):
        given = "/".join(f"{_quoted(label)}={weight}" for label, weight in given.items())
    if not isinstance(given, str):
        raise UserError(
            f"class_weight must be auto, balanced, None or weights by class, not {given!r}."
        )
    return "/".join(f"{_quoted(name)}={w}" for name, w in sorted(_parse(given).items())) or "none"


def by_position(text: str, classes: Sequence[Label]) -> np.ndarray | None:
    """Returns a weight for each class, which is 1 unless it is named, or None if none is named."""
    weights, names = _parse(text), [str(label) for label in classes]
    if unknown := weights.keys() - names:
        raise UserError(f"class_weight has {min(unknown)!r}, which is not among the classes.")
    found = np.array([weights.get(name, 1.0) for name in names])
    if not found.any():
        raise UserError("class_weight is 0 for every class.")
    return found if weights else None


def of_classes(text: str, classes: Sequence[Label], labels: np.ndarray) -> np.ndarray | None:
    """Returns the weight of an example of each class, or None if all count alike."""
    counts = np.bincount(labels, minlength=len(classes))
    if text == "balanced" or (text == "auto" and is_skewed(counts)):
        return 1 / counts.clip(1)
    return by_position(text, classes)


def among(text: str, classes: Sequence[Label]) -> str:
    """Leaves out the weights of any other classes."""
    weights = {name: w for name, w in _parse(text).items() if name in map(str, classes)}
    return text if text in WORDS else as_text(weights)


def _parse(text: str) -> dict[str, float]:
    if text in WORDS:
        return {}
    weights = {}
    for item in filter(None, text.split("/")):
        name, equals, number = item.rpartition("=")
        if not equals:
            raise UserError(
                f"class_weight must be auto, balanced, none or such as cat=2/dog=1, not {text!r}."
            )
        name = normal_name(urllib.parse.unquote(name.strip()))
        try:
            weights[name] = float(number)
        except ValueError:
            weights[name] = math.nan
        if not 0 <= weights[name] < math.inf:
            raise UserError(f"class_weight of {name!r} must be 0 or more, not {number!r}.")
    return weights


def _quoted(label: Any) -> str:
    """A class may be named by any value that equals it, as True and 1.0 equal 1."""
    if isinstance(label, numbers.Real | np.bool_) and float(label).is_integer():
        label = int(float(label))
    return str(label).strip().replace("%", "%25").replace("/", "%2F")

"""Turns tensors, sparse matrices and data frames into arrays, without PyTorch or pandas."""

import collections
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from abstraction_jax.data.labels import GAPS, normal_name
from abstraction_jax.errors import UserError

PIPELINE_ADVICE = (
    "Fill gaps and encode text first, as the scikit-learn Pipeline in docs/your-data.md does."
)


def as_array(given: Any) -> np.ndarray:
    if hasattr(given, "detach"):  # PyTorch's tensors may have gradients, or be on a GPU.
        given = given.detach().cpu().to_dense()
        given = given.float() if given.is_floating_point() and given.element_size() < 4 else given
    elif scipy.sparse.issparse(given):
        given = given.toarray()
    elif np.ma.is_masked(given):
        given = np.where(given.mask, None, given.data)
    elif isinstance(given, list | tuple) and given and hasattr(given[0], "detach"):
        given = [as_array(each) for each in given]
    array = np.asarray(given)
    is_short_float = array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32)  # bfloat16
    return array.astype(np.float32) if is_short_float else array


def as_numbers(where: str, array: np.ndarray) -> np.ndarray:
    """Unboxes numbers of type object, and refuses gaps, text and dates."""
    if array.dtype.kind in "buif":
        return array
    for place, value in enumerate(array.flat):
        if array.dtype != object or not isinstance(value, numbers.Number | np.bool_):
            fault = "a gap" if str(value).strip() in GAPS else f"{str(value)!r}, not a number"
            raise UserError(
                f"{where}: example {place // array[:1].size} (from 0) has {fault}. "
                f"{PIPELINE_ADVICE}"
            )
    return array.astype(np.float64)


def column_names(given: Any) -> list[Any]:
    """Returns the columns of a data frame or a structured array, and none for anything else."""
    if isinstance(given, np.ndarray):
        return list(given.dtype.names or ())
    return list(getattr(given, "columns", ()))


def from_columns(source: str, frame: Any, keys: Sequence[Any]) -> np.ndarray:
    """Returns some columns of a data frame as float64 numbers."""
    values = np.empty((len(frame), len(keys)))
    for place, key in enumerate(keys):
        where = f"{source}, column {key!r}"
        values[:, place] = as_numbers(where, as_array(frame[key]))
        if (gaps := np.isnan(values[:, place])).any():
            raise UserError(
                f"{where}: example {gaps.argmax()} (from 0) has a gap. {PIPELINE_ADVICE}"
            )
    return values


def places_of(source: str, names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Finds columns by their exact names, or else as a spreadsheet's user may have retyped them."""
    exact, loose = collections.defaultdict(list), collections.defaultdict(list)
    asked = set(wanted)
    for place, name in enumerate(names):
        exact[name].append(place)
        if name not in asked:
            loose[column_key(name)].append(place)
    found = {name: exact[name] or loose[column_key(name)] for name in wanted}
    if missing := [name for name, places in found.items() if not places]:
        raise UserError(
            f"{source} lacks columns that the task was trained on: {', '.join(missing[:10])}. "
            f"It has {', '.join(names[:20])}."
        )
    if repeated := [name for name, places in found.items() if len(places) > 1]:
        raise UserError(f"{source} has the column {repeated[0]!r} twice.")
    return [places[0] for places in found.values()]


def column_key(name: str) -> str:
    return re.sub(r"[\s/-]+", "_", normal_name(name).strip("\"' -\ufeff").lower())

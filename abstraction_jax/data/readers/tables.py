"""Finds a table's inputs, labels, splits and groups, in a CSV file and a data frame alike."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from abstraction_jax.data import arrays, labels
from abstraction_jax.data.arrays import column_key
from abstraction_jax.data.examples import SPLIT_NAMES, TEXTS, UNSPLIT, Collection, Examples
from abstraction_jax.data.readers import file_kinds, file_lists, python_lists
from abstraction_jax.errors import UserError, suggestion

LABEL, TEXT = "label", "text"
_OTHER_LABELS = ("labels", "class", "class_name", "category", "choice", "target")
_SAVED_INDEX = re.compile(r"(Unnamed: 0|__index_level_0__|level_0|\.\.\.1)(\.\d+)?")
_ID = re.compile(r"(?i:(.*[\W_])?id|index|idx|#|no\.|row([\W_]?(no|num|number))?)|.*[a-z]I[dD]")
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_ZERO_OR_ONE = re.compile(r"[01]([.,]0+)?|true|false", re.IGNORECASE)
_NUMBER = re.compile(r"[-+.,\d\se]*|true|false|nan", re.IGNORECASE)
_FOR_FRAMES = {"label": "Give labels too.", "text": "Give the column of texts by itself."}
_MANY_TIES = 7  # If this many ties are expected, the chance of finding none is under 0.1%.


class Request(NamedTuple):
    """What to read from a user's data.

    Attributes:
        kinds: the kinds of input that the task, or else its pretrained bases, can take.
        features: the columns of numbers. By default, all that have no other use.
        label, ignore, group, text: the columns that are named for those uses.
    """

    labelled: bool
    features: tuple[str, ...] = ()
    label: str | None = None
    ignore: tuple[str, ...] = ()
    group: str | None = None
    text: str | None = None
    kinds: frozenset[str] = frozenset()


class InputTable(NamedTuple):
    """Gives the cells of columns by their places. Only a CSV file has a `path` and `lines`."""

    source: str
    columns: list[str]
    first_row: list[Any]
    cells: Callable[[int], list[Any]]
    numbers: Callable[[list[int]], np.ndarray]
    path: Path | None = None
    lines: Sequence[int] = ()

    def where(self, row: int) -> str:
        place = f"row {self.lines[row]}" if self.path else f"example {row} (from 0)"
        return f"{self.source}, {place}"


def of_frame(source: str, frame: Any) -> InputTable:
    keys = arrays.column_names(frame)
    return InputTable(
        source,
        list(map(str, keys)),
        [next(iter(frame[key]), None) for key in keys],
        cells=lambda place: list(frame[keys[place]]),
        numbers=lambda places: arrays.from_columns(source, frame, [keys[i] for i in places]),
    )


def read(table: InputTable, request: Request) -> Collection:
    """Reads a table of numeric features, a column of texts, or a list of files."""
    label, split = _find(table, request.label or LABEL), _find(table, "split")
    if split is not None and not isinstance(table.first_row[split], str):
        split = None  # In a data frame, numbers under this name are a feature.
    group = _require(table, request.group, "group") if request.group else None
    taken = {label, split, group, *(_require(table, name, "ignore") for name in request.ignore)}
    free = [place for place, name in enumerate(table.columns) if name and place not in taken]

    texts, files = _columns_of_inputs(table, request, free, label is not None)
    if request.labelled and (request.label or (texts is None and files is None)):
        label = _require(table, request.label or LABEL, "label")
    if texts is not None:
        whole = _texts(table, texts, request.labelled)
    elif files is None:
        whole = _named(table, request.features) if request.features else _features(table, free)
    elif table.path:
        whole = file_lists.read(table.path, table.columns[files], table.cells(files), table.where)
    else:
        whole = python_lists.read(table.source, table.cells(files), frozenset())
    if group is not None:
        whole = dataclasses.replace(whole, groups=np.array(_filled(table, group, "group"), str))
    if not request.labelled:
        return {UNSPLIT: whole}

    others = [place for place in free if place not in (texts, files)]
    if label is None:
        whole = _labelled_by_others(table, whole, others)
    else:
        whole = _labelled(table, whole, label)
    if texts is not None and label is not None and others:
        unread = ", ".join(table.columns[place] for place in others[:20])
        whole = dataclasses.replace(whole, notes=(f"Only the texts are read, and not {unread}.",))
    if split is None or table.columns[split] in request.features:
        return {UNSPLIT: whole}
    splits = _splits(table, split)
    return {name: whole.take(np.flatnonzero(splits == name)) for name in np.unique(splits).tolist()}


def _find(table: InputTable, name: str) -> int | None:
    keys = list(map(column_key, table.columns))
    return keys.index(column_key(name)) if column_key(name) in keys else None


def _require(table: InputTable, name: str, option: str, more: str = "") -> int:
    if (place := _find(table, name)) is not None:
        return place
    names = list(filter(None, table.columns))
    advice = f"Name the column: {table.path}:{option}=NAME." if table.path else _FOR_FRAMES[option]
    raise UserError(
        f"{table.source} has no column {name!r}, only {', '.join(names[:20])}."
        f"{suggestion(name, map(column_key, names))} {advice}{more}"
    )


def _named(table: InputTable, features: tuple[str, ...]) -> Examples:
    places = list(range(len(table.columns)))
    if table.columns == list(map(str, places)) and set(features).isdisjoint(table.columns):
        features = ()  # A data frame that only wraps an array is read by position, as arrays are.
    else:
        places = arrays.places_of(table.source, table.columns, features)
    return Examples.of_features(table.source, table.numbers(places), features)


def _features(table: InputTable, free: list[int]) -> Examples:
    """Leaves out the columns that count rows, since the order of rows may give labels away."""
    names = [table.columns[place] for place in free]
    arrays.places_of(table.source, names, names)  # This refuses a name that occurs twice.
    places = [place for place in free if not _is_named_as_id(table, place)]
    values = table.numbers(places)
    is_kept = [not _counts_rows(column) for column in values.T]
    kept = tuple(table.columns[place] for place, keep in zip(places, is_kept, strict=True) if keep)
    ids = [] if table.columns[0] else ["the first, which has no name"]
    ids += sorted(set(names) - set(kept))
    notes = (
        (f"Columns that only count or name rows are left out: {', '.join(ids)}.",) if ids else ()
    )
    if not kept:
        fault = f"{table.source} has neither images nor columns of numbers, texts or sounds."
        raise UserError(" ".join([fault, *notes, file_lists.ADVICE]))
    features = Examples.of_features(table.source, values.compress(is_kept, axis=1), kept)
    return dataclasses.replace(features, notes=notes)


def _is_named_as_id(table: InputTable, place: int) -> bool:
    """Tells whether a column is named as an id, and holds mostly distinct whole values.

    An index of refraction has fractions, and the id of a shop repeats, so those are features.
    """
    if not _ID.fullmatch(table.columns[place]):
        return bool(_SAVED_INDEX.fullmatch(table.columns[place]))
    cells = list(map(str, table.cells(place)))
    return 2 * len(set(cells)) >= len(cells) and not any(map(_FRACTION.fullmatch, cells))


def _counts_rows(column: np.ndarray) -> bool:
    """Tells whether whole numbers never repeat, though they lie so close that measurements would.

    Among n measurements that can take R values, at least n (n - 1) / 2R pairs are expected to tie.
    """
    if not np.isfinite(column).all() or (column % 1).any():
        return False
    ties = len(column) * (len(column) - 1) / (2 * (np.ptp(column) + 1))
    return ties > _MANY_TIES and len(np.unique(column)) == len(column)


def _columns_of_inputs(
    table: InputTable, request: Request, free: list[int], has_label: bool
) -> tuple[int | None, int | None]:
    """Returns the column of texts and that of files. At most one of them is read."""
    texts = _find(table, TEXT)
    texts = texts if texts in free else None
    if request.text:
        return _require(table, request.text, "text"), None
    if request.features:
        return None, None
    if texts is not None and request.kinds == {TEXTS}:
        return texts, None
    if texts is not None and not _has_words(table.cells(texts)):
        texts = None
    first = {table.columns[place]: table.first_row[place] for place in free if place != texts}
    # If there are labels and features, a number is a row's id, even if a file is named so.
    numbers_too = not has_label or len(free) == 1
    name = file_lists.column_of(first, table.path, numbers_too, trusts_names=texts is None)
    if name is not None:  # Beside pictures or sounds, texts are their captions or transcripts.
        return None, table.columns.index(name)
    return _require(table, TEXT, "text") if request.kinds == {TEXTS} else texts, None


def _has_words(cells: list[Any]) -> bool:
    """Tells a column of texts from one of numbers or paths that is also called `text`."""
    return not all(_NUMBER.fullmatch(cell) or file_kinds.is_media(cell) for cell in map(str, cells))


def _texts(table: InputTable, place: int, must_fill: bool) -> Examples:
    texts = Examples.of_texts(table.source, table.cells(place))
    if must_fill and "" in (cells := list(texts.inputs)):
        raise UserError(f"{table.where(cells.index(''))}: the text is empty. Remove that row.")
    return texts


def _labelled_by_others(table: InputTable, inputs: Examples, free: list[int]) -> Examples:
    """Finds the classes of a list of files or texts that has no column called `label`."""
    others = [place for place in free if not _is_named_as_id(table, place)]
    if len(others) > 1 and all(_ZERO_OR_ONE.fullmatch(str(table.first_row[i])) for i in others):
        classes = np.array(table.columns)[others]
        return inputs.labelled([classes[row != 0].tolist() for row in table.numbers(others)])
    found = [place for place in others if column_key(table.columns[place]) in _OTHER_LABELS]
    if len(others) == 1 and len(set(map(str, table.cells(others[0])))) < len(inputs):
        found = others  # A column whose values repeat holds classes, and not captions.
    more = " If each class has a column, those must hold only 0 and 1, and others be left out."
    place = found[0] if len(found) == 1 else _require(table, LABEL, "label", more)
    note = f"The classes are those of the column {table.columns[place]!r}."
    return dataclasses.replace(_labelled(table, inputs, place), notes=(note,))


def _labelled(table: InputTable, whole: Examples, place: int) -> Examples:
    cells = _filled(table, place, "label")
    if table.path:
        cells = labels.from_text(table.source, cells, allow_truth=bool(whole.columns))
    return whole.labelled(np.fromiter(cells, object))


def _filled(table: InputTable, place: int, role: str) -> list[Any]:
    cells = table.cells(place)
    for row, cell in enumerate(cells):
        if str(cell).strip() in labels.GAPS:
            raise UserError(f"{table.where(row)}: the {role} is missing ({cell!r}).")
    return cells


def _splits(table: InputTable, place: int) -> np.ndarray:
    splits = []
    for row, cell in enumerate(table.cells(place)):
        if (word := str(cell).lower()) not in SPLIT_NAMES:
            raise UserError(f"{table.where(row)}: the split is {cell!r}, not train, valid or test.")
        splits.append(SPLIT_NAMES[word])
    return np.array(splits)

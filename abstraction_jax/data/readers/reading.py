"""Opens whatever a user gives as data."""

import dataclasses
import functools
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from abstraction_jax.data import arrays, cuts
from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.examples import TEXTS, UNSPLIT, Collection, Examples
from abstraction_jax.data.labels import GAPS
from abstraction_jax.data.readers import (
    array_files,
    csv_files,
    file_kinds,
    folders,
    python_lists,
    tables,
)
from abstraction_jax.data.readers.tables import Request
from abstraction_jax.errors import UserError

_COLUMN_OPTIONS = ("label", "text", "ignore", "group")


def collect(
    source: str, inputs: Any, labels: Any, request: Request, room: float = math.inf
) -> Collection:
    """Takes a path, a data frame, a list of texts, paths or images, or an array.

    `labels` replace any that the inputs have. A path may be followed by the options of `cuts`, of
    which those that name columns apply here.
    """
    request = request._replace(labelled=request.labelled and labels is None)
    if isinstance(inputs, str | os.PathLike):
        path, cut = _located(inputs)
        named = {name: getattr(cut, name) for name in _COLUMN_OPTIONS if getattr(cut, name)}
        if named and not (path.suffix.lower() in csv_files.SUFFIXES or folders.holds_tables(path)):
            raise UserError(
                f"In {inputs!r}, :{min(named)} names a column, but the data is not a CSV file."
            )
        collection = read(path, request._replace(**named), room)
    elif arrays.column_names(inputs):
        collection = tables.read(tables.of_frame(source, inputs), request)
    elif request.labelled:
        raise UserError(f"Give the labels of {source} too.")
    elif python_lists.is_listed(inputs):
        collection = {UNSPLIT: python_lists.read(source, inputs, request.kinds)}
    else:
        collection = {UNSPLIT: Examples.of_arrays(source, inputs)}
    if labels is None:
        return collection
    if len(collection) > 1:
        raise UserError(f"{inputs} has splits, so it is unclear which of them the labels are for.")
    return {UNSPLIT: next(iter(collection.values())).labelled(labels)}


def for_task(
    card: TaskCard, source: str, inputs: Any, labels: Any, labelled: bool, room: float = math.inf
) -> Collection:
    """Takes what `collect` does, and reads it as a trained task's data was read."""
    if isinstance(inputs, str | os.PathLike):
        if card.kind == TEXTS and not python_lists.exists(cuts.path_in(os.fspath(inputs))):
            raise UserError(
                f"There is no file or folder {str(inputs)[:200]!r}. One string is always a path, "
                "so in Python give even a single text in a list."
            )
        cut = _located(inputs)[1]
        if cut.classes or cut.rotate or cut.permute is not None:
            raise UserError(f"{inputs}: only data to train on can be cut. Give the path alone.")
    kinds = frozenset([card.kind])
    request = Request(labelled, card.columns, card.label, text=card.text, kinds=kinds)
    return collect(source, inputs, labels, request, room)


def for_training(
    x: Any, y: Any, groups: Any, valid: tuple[Any, Any] | None, kinds: frozenset[str], room: float
) -> Collection:
    """Takes the arguments of `train`. A test split that a path brings is not trained on."""
    collection = with_groups(collect("x", x, y, Request(True, kinds=kinds), room), groups)
    if valid is None:
        return collection
    first = next(iter(collection.values()))
    text = _located(x)[1].text if isinstance(x, str | os.PathLike) else None
    card = TaskCard("x", (), (), columns=first.columns, kind=first.kind or "", text=text)
    stopping = for_task(card, "valid", *valid, True, room)
    if UNSPLIT not in stopping or "valid" in collection:
        raise UserError("Give the examples to stop on either as `valid` or as a split of the data.")
    splits = {"train" if name == UNSPLIT else name: part for name, part in collection.items()}
    return splits | {"valid": stopping[UNSPLIT]}


def with_groups(collection: Collection, groups: Any) -> Collection:
    if groups is None:
        return collection
    names, sizes = np.asarray(groups).astype(str), [len(part) for part in collection.values()]
    if len(sizes) != 1 or names.shape != (sizes[0],) or not GAPS.isdisjoint(names):
        raise UserError("groups needs one value for each example, of data that has no splits.")
    return {name: dataclasses.replace(part, groups=names) for name, part in collection.items()}


def read(path: Path, request: Request, room: float = math.inf) -> Collection:
    """Reads arrays and tables of at most `room` bytes, or finds files and leaves them undecoded."""
    read_table = functools.partial(csv_files.read, request=request, room=room)
    suffix = path.suffix.lower()
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.is_dir() and array_files.idx_files(path):
        collection = array_files.read_idx_folder(path, room)
    elif path.is_dir() and request.labelled:
        collection = folders.read_labelled(path, request.kinds, read_table)
    elif path.is_dir():
        collection = folders.read_unlabelled(path, request.kinds)
    elif suffix == ".npz":
        collection = array_files.read_npz(path, room)
    elif suffix == ".npy":
        collection = array_files.read_npy(path)
    elif suffix in csv_files.SUFFIXES:
        collection = read_table(path)
    elif file_kinds.of(path):
        collection = {UNSPLIT: file_kinds.examples(str(path), [path], [path.name])}
    else:
        raise UserError(
            f"{path} is not a kind of data that can be read. Give an .npz or .csv file, a folder "
            "with a sub-folder of images, sounds or .txt files for each class, or a folder of IDX "
            "files."
        )
    for examples in collection.values():
        if request.labelled and examples.labels is None:
            raise UserError(f"{examples.source} has no labels.")
    return collection


def _located(given: str | os.PathLike[str]) -> tuple[Path, cuts.Cut]:
    path = Path(given).expanduser()
    return (path, cuts.Cut(path.name)) if path.exists() else cuts.parse(os.fspath(given))

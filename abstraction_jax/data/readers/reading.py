"""Opens whatever a user gives as data."""

import dataclasses
import functools
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from abstraction_jax.data import arrays, cuts
from abstraction_jax.data.examples import UNSPLIT, Collection, Examples
from abstraction_jax.data.labels import GAPS
from abstraction_jax.data.readers import array_files, csv_files, folders, image_files, tables
from abstraction_jax.errors import UserError


def collect(
    source: str,
    inputs: Any,
    labels: Any,
    labelled: bool,
    columns: Sequence[str] | None = None,
    label: str | None = None,
    room: float = math.inf,
) -> Collection:
    """Takes a path, a data frame, or what `Examples.of_arrays` takes.

    `labels` replace any that the inputs have. `columns` and `label` are those of a trained task. A
    path may be followed by the options of `cuts`, of which those that name columns apply here.
    """
    has_own_labels = labelled and labels is None
    if isinstance(inputs, str | os.PathLike):
        path, cut = Path(inputs).expanduser(), cuts.Cut(source)
        if not path.exists():
            path, cut = cuts.parse(os.fspath(inputs))
        if columns is not None and (cut.classes or cut.rotate or cut.permute is not None):
            raise UserError(f"{inputs}: only data to train on can be cut. Give the path alone.")
        collection = read(
            path, has_own_labels, columns or (), cut.label or label, room, cut.ignore, cut.group
        )
    elif arrays.column_names(inputs):
        request = tables.Request(has_own_labels, tuple(columns or ()), label)
        collection = tables.read(tables.of_frame(source, inputs), request)
    elif has_own_labels:
        raise UserError(f"Give the labels of {source} too.")
    else:
        collection = {UNSPLIT: Examples.of_arrays(source, inputs)}
    if labels is None:
        return collection
    if len(collection) > 1:
        raise UserError(f"{inputs} has splits, so it is unclear which of them the labels are for.")
    return {UNSPLIT: next(iter(collection.values())).labelled(labels)}


def for_training(
    x: Any, y: Any, groups: Any, valid: tuple[Any, Any] | None, room: float
) -> Collection:
    """Takes the arguments of `train`. A test split that a path brings is not trained on."""
    collection = with_groups(collect("x", x, y, True, room=room), groups)
    if valid is None:
        return collection
    columns = next(iter(collection.values())).columns
    stopping = collect("valid", *valid, True, columns, room=room)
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


def read(
    path: Path,
    labelled: bool,
    columns: Sequence[str] = (),
    label: str | None = None,
    room: float = math.inf,
    ignore: tuple[str, ...] = (),
    group: str | None = None,
) -> Collection:
    """Reads arrays of at most `room` bytes, or finds images and leaves them undecoded.

    `columns`, `label`, `ignore` and `group` name a CSV file's columns, as `tables.Request` does.
    """
    request = tables.Request(labelled, tuple(columns), label, ignore, group)
    read_table = functools.partial(csv_files.read, request=request, room=room)
    suffix = path.suffix.lower()
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.is_dir() and array_files.idx_files(path):
        collection = array_files.read_idx_folder(path, room)
    elif path.is_dir() and labelled:
        collection = folders.read_labelled(path, read_table)
    elif path.is_dir():
        collection = folders.read_unlabelled(path)
    elif suffix == ".npz":
        collection = array_files.read_npz(path, room)
    elif suffix == ".npy":
        collection = array_files.read_npy(path)
    elif suffix in csv_files.SUFFIXES:
        collection = read_table(path)
    elif image_files.is_image(path):
        collection = {UNSPLIT: Examples(str(path), [path], names=[path.name])}
    else:
        raise UserError(
            f"{path} is not a kind of data that can be read. Give an .npz or .csv file, a folder "
            "with a sub-folder of images for each class, or a folder of IDX files."
        )
    for examples in collection.values():
        if labelled and examples.labels is None:
            raise UserError(f"{examples.source} has no labels.")
    return collection

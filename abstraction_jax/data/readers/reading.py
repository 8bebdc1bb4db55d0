"""Opens whatever a user gives as data."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from abstraction_jax.data.examples import UNSPLIT, Collection, Examples
from abstraction_jax.data.readers import array_files, csv_files, folders, image_files
from abstraction_jax.errors import UserError


def collect(
    source: str,
    inputs: Any,
    labels: Any,
    labelled: bool,
    columns: Sequence[str] = (),
    label: str | None = None,
    room: float = math.inf,
) -> Collection:
    """Takes a path, or what `Examples.of_arrays` takes. `labels` replace any that a path has."""
    if not isinstance(inputs, str | os.PathLike):
        if labelled and labels is None:
            raise UserError(f"Give the labels of {source} too.")
        return {UNSPLIT: Examples.of_arrays(source, inputs, labels, columns)}
    location, _, named = os.fspath(inputs).partition(":label=")
    path = Path(location).expanduser()
    collection = read(path, labelled and labels is None, columns, named or label, room)
    if labels is None:
        return collection
    if len(collection) > 1:
        raise UserError(f"{path} has splits, so it is unclear which of them the labels are for.")
    return {UNSPLIT: next(iter(collection.values())).labelled(labels)}


def for_training(x: Any, y: Any, valid: tuple[Any, Any] | None, room: float) -> Collection:
    """Takes the arguments of `train`. A test split that a path brings is not trained on."""
    collection = collect("x", x, y, True, room=room)
    if valid is None:
        return collection
    columns = next(iter(collection.values())).columns
    stopping = collect("valid", *valid, True, columns, room=room)
    if UNSPLIT not in stopping or "valid" in collection:
        raise UserError("Give the examples to stop on either as `valid` or as a split of the data.")
    splits = {"train" if name == UNSPLIT else name: part for name, part in collection.items()}
    return splits | {"valid": stopping[UNSPLIT]}


def read(
    path: Path,
    labelled: bool,
    columns: Sequence[str] = (),
    label: str | None = None,
    room: float = math.inf,
) -> Collection:
    """Reads arrays of at most `room` bytes, or finds images and leaves them undecoded.

    `columns` and `label` name a CSV file's features, by default all, and its classes.
    """
    suffix = path.suffix.lower()
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.is_dir() and array_files.idx_files(path):
        collection = array_files.read_idx_folder(path, room)
    elif path.is_dir():
        collection = folders.read_labelled(path) if labelled else folders.read_unlabelled(path)
    elif suffix == ".npz":
        collection = array_files.read_npz(path, room)
    elif suffix == ".npy":
        collection = array_files.read_npy(path)
    elif suffix in csv_files.SUFFIXES:
        collection = csv_files.read(path, labelled, label or csv_files.LABEL, columns, room)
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

"""Reads examples from NumPy files and from MNIST-style IDX files. Nothing is ever unpickled."""

import dataclasses
import gzip
import math
import re
import struct
from pathlib import Path

import numpy as np

from abstraction_jax import files
from abstraction_jax.data import examples
from abstraction_jax.data.examples import SPLIT_NAMES, UNSPLIT, Collection, Examples
from abstraction_jax.errors import UserError
from abstraction_jax.files import ARCHIVE_ERRORS

# In order of preference: scikit-learn's digits come as both `images` and flattened `data`.
_INPUT_NAMES = ("x", "images", "inputs", "features", "data")
_LABEL_NAMES = ("y", "labels", "label", "targets", "target")
_IDX_NAME = re.compile(r"(train|t10k|test|valid)-(images|labels)[-.]idx\d-ubyte(\.gz)?$", re.I)
_IDX_UNSIGNED_BYTES = b"\0\0\x08"


def read_npy(path: Path) -> Collection:
    try:
        inputs = np.load(path, mmap_mode="r", allow_pickle=False)
    except ARCHIVE_ERRORS as error:
        raise _unreadable(path, error) from error
    return {UNSPLIT: Examples.of_arrays(str(path), inputs, None)}


def read_npz(path: Path, room: float) -> Collection:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            pairs = _pair_up(path, archive.files)
            claims = {n: files.claim(archive, n) for pair in pairs.values() for n in pair if n}
            shapes = [claims[inputs].shape for inputs, _ in pairs.values()]
            count = sum(shape[0] for shape in shapes if shape)
            examples.require_size(path, count, sum(map(math.prod, shapes)))
            files.require_claims_met(path, claims.values())
            examples.require_room(path, sum(claim.bytes for claim in claims.values()), room)
            collection = {
                split: Examples.of_arrays(f"{path} ({x})", archive[x], archive[y] if y else None)
                for split, (x, y) in pairs.items()
            }
    except UserError:
        raise
    except ARCHIVE_ERRORS as error:
        raise _unreadable(path, error) from error
    return {s: dataclasses.replace(part, prefix=_prefix(s)) for s, part in collection.items()}


def _prefix(split: str) -> str:
    return "" if split == UNSPLIT else f"{split}/"


def _unreadable(path: Path, error: Exception) -> UserError:
    if isinstance(error, MemoryError):
        return UserError(f"{path} does not fit into the memory that this process may use.")
    if "object" in str(error).lower():
        return UserError(
            f"{path} holds Python objects, which are never unpickled. Save plain arrays: "
            "`labels.astype(str)` for text, and inputs of one shape."
        )
    return UserError(f"{path} is damaged, or is not a NumPy file.")


def _pair_up(path: Path, names: list[str]) -> dict[str, tuple[str, str | None]]:
    """Returns the names of each split's inputs and labels, such as x_train or test_labels."""
    by_split: dict[str, dict[str, str]] = {}
    for name in names:
        words = name.lower().split("_")
        split = next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), UNSPLIT)
        role = "_".join(word for word in words if word not in SPLIT_NAMES)
        if role in _INPUT_NAMES + _LABEL_NAMES:
            by_split.setdefault(split, {})[role] = name
    if not by_split and len(names) == 1 and names != ["header"]:
        return {UNSPLIT: (names[0], None)}
    if len(by_split) > 1 and UNSPLIT in by_split:
        if "train" in by_split:
            raise UserError(f"{path} has both split and unsplit arrays: {', '.join(names)}.")
        by_split["train"] = by_split.pop(UNSPLIT)  # The archive has x beside x_test.
    pairs = {}
    for split, roles in by_split.items():
        inputs, labels = (
            next((roles[role] for role in known if role in roles), None)
            for known in (_INPUT_NAMES, _LABEL_NAMES)
        )
        if inputs:
            pairs[split] = (inputs, labels)
    if not pairs or len(pairs) != len(by_split):
        raise UserError(
            f"{path} has the arrays {', '.join(names[:12]) or '(none)'}. Expected x and y, images "
            "and labels, or x_train, y_train, x_test and y_test."
        )
    return pairs


def idx_files(folder: Path) -> dict[tuple[str, str], Path]:
    """Returns a folder's IDX files by split and role. Of x and x.gz, x is taken."""
    found: dict[tuple[str, str], Path] = {}
    for path in sorted(folder.iterdir()):
        if (match := _IDX_NAME.search(path.name)) and path.is_file() and path.name[0] != ".":
            first = found.setdefault((SPLIT_NAMES[match[1].lower()], match[2].lower()), path)
            if not path.name.startswith(first.name[: match.start(1) + 1]):
                raise UserError(f"{folder} holds two data sets: {first.name} and {path.name}.")
    return found


def read_idx_folder(folder: Path, room: float) -> Collection:
    paths, collection = idx_files(folder), {}
    for split in dict.fromkeys(split for split, _ in paths):
        if (split, "images") not in paths:
            raise UserError(f"{paths[split, 'labels']} has no file of images beside it.")
        images, labels = paths[split, "images"], paths.get((split, "labels"))
        inputs = _read_idx(images, room)
        # EMNIST stores its pictures column by column, and only its file names say so.
        transposed = images.name.lower().startswith("emnist") and inputs.ndim == 3
        part = Examples.of_arrays(
            str(images),
            inputs.swapaxes(1, 2) if transposed else inputs,
            _read_idx(labels, room) if labels else None,
        )
        collection[split] = dataclasses.replace(part, prefix=_prefix(split), transposed=transposed)
    return collection


def _read_idx(path: Path, room: float) -> np.ndarray:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            kind, dimensions = struct.unpack("3sB", file.read(4))
            if kind != _IDX_UNSIGNED_BYTES or not dimensions:
                raise UserError(f"{path} is not an IDX file of unsigned bytes.")
            shape = struct.unpack(f">{dimensions}I", file.read(4 * dimensions))
            examples.require_size(path, shape[0], math.prod(shape))
            examples.require_room(path, math.prod(shape), room)
            # Asking for one byte more reaches the end, where gzip checks its checksum.
            return np.frombuffer(file.read(math.prod(shape) + 1), np.uint8).reshape(shape)
    except UserError:
        raise
    except (*ARCHIVE_ERRORS, struct.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is damaged or cut short ({error}).") from error

"""Model files: one `.npz` with every column, its task's card and its preprocessing."""

import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from abstraction_jax import files
from abstraction_jax.data.dataset import TaskCard, seen_by
from abstraction_jax.errors import UserError
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.base import units_of
from abstraction_jax.models.footprint import parameter_shapes
from abstraction_jax.models.model import Column, Model, numbered
from abstraction_jax.models.preprocessing import Preprocessing
from abstraction_jax.variants.registry import MissingCodeError

FOREIGN_SUFFIXES = (".pt", ".pth", ".ckpt", ".keras", ".h5", ".onnx", ".safetensors", ".pkl")
_NOTES = ("temperature", "errors", "retired")  # Of a column. Formats 1 and 2 have none.


def save(model: Model, path: Path) -> None:
    columns = []
    arrays: dict[str, np.ndarray] = {}
    for position, column in enumerate(model.columns):
        card = column.task.to_json()
        arrays[f"{position}/seen"] = seen_by([column.task])
        arch = {"arch": str(column.arch), "network": dict(column.arch.settings)}
        shape, shift, scale = vars(column.preprocessing).values()
        wiring: dict[str, Any] = {"bases": [base.id for base in column.bases], "shape": shape}
        notes = {name: getattr(column, name) for name in _NOTES}
        columns.append({"id": column.id, "task": card, **arch, **wiring, **notes})
        centring = {} if shift is None else {"shift": shift, "scale": scale}
        tree = {"params": column.params, "view": centring}
        arrays |= traverse_util.flatten_dict({str(position): tree}, sep="/")
    files.write_archive(path, {"columns": columns}, arrays)


def load(path: Path) -> Model:
    if path.suffix.lower() in FOREIGN_SUFFIXES and not is_model(path):
        raise UserError(
            f"{path} is from another framework, and model files hold only this package's columns. "
            "To use it as a base, pass its activations to abstraction_jax.Block in your own loop: "
            "see 'Any frozen network as a base' in docs/python.md."
        )
    if not path.is_file():
        raise UserError(f"There is no model file {path}.")
    header, arrays = files.read_archive(path)
    trees = traverse_util.unflatten_dict(arrays, sep="/")
    columns: dict[str, Column] = {}
    try:
        for position, entry in enumerate(header["columns"]):
            columns[entry["id"]] = _column(entry, trees[str(position)], columns)
        if not columns:
            raise ValueError("it has no columns")
    except MissingCodeError as error:
        raise MissingCodeError(f"Cannot load {path}: {error}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise files.DamagedFileError(path, error) from error
    return Model(tuple(columns.values()))


def cards(path: Path) -> dict[str, TaskCard]:
    """Returns `load(path).cards`, without needing any of the model's bases."""
    header, arrays = files.read_archive(path)
    try:
        found = [
            TaskCard.from_json(entry["task"], arrays.get(f"{position}/seen", b""))
            for position, entry in enumerate(header["columns"])
            if not entry.get("retired")
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise files.DamagedFileError(path, error) from error
    return dict(zip(numbered([card.name for card in found]), found, strict=True))


def is_model(path: Path) -> bool:
    """Tells a model file from a file of data, without reading its arrays."""
    try:
        with zipfile.ZipFile(path) as archive:
            return "header.npy" in archive.namelist()
    except (zipfile.BadZipFile, OSError):
        return False


def _column(entry: dict[str, Any], tree: dict[str, Any], earlier: dict[str, Column]) -> Column:
    card = TaskCard.from_json(entry["task"], tree.get("seen", b""))
    arch = Architecture.parse(entry["arch"], **entry.get("network", {}))
    preprocessing = Preprocessing(tuple(entry.get("shape", card.shape)), **tree.get("view", {}))
    bases = tuple(earlier[base] for base in entry["bases"])
    notes = {name: entry[name] for name in _NOTES if name in entry}
    column = Column(card, arch, preprocessing, tree["params"], bases, **notes)

    expected = parameter_shapes(arch, preprocessing.shape, len(card.classes), units_of(bases))
    if jax.tree.map(np.shape, column.params) != jax.tree.map(lambda leaf: leaf.shape, expected):
        raise ValueError(f"its weights do not fit {arch}")
    if column.id != entry["id"]:
        raise ValueError("its weights do not match their digest")
    return column

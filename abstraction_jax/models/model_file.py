"""Model files: one `.npz` with every column, its task's card and its preprocessing."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import jax
import msgspec
import numpy as np
from flax import traverse_util

from abstraction_jax import files
from abstraction_jax.data import kinds
from abstraction_jax.data.card import TaskCard, seen_by
from abstraction_jax.data.pixels import LARGEST_SIZE
from abstraction_jax.errors import UserError
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.base import Base
from abstraction_jax.models.closed_form.kernel import KernelColumn
from abstraction_jax.models.closed_form.linear import LinearColumn
from abstraction_jax.models.column import Column
from abstraction_jax.models.model import Model, columns_of, numbered
from abstraction_jax.models.preprocessing import Preprocessing, can_convert
from abstraction_jax.models.pretrained import entries
from abstraction_jax.models.pretrained.network import among
from abstraction_jax.models.trained import TrainedColumn
from abstraction_jax.variants.registry import MissingCodeError

FOREIGN_SUFFIXES = (".pt", ".pth", ".ckpt", ".keras", ".h5", ".onnx", ".safetensors", ".pkl")
_NOTES = ("temperature", "errors", "retired", "generation", "support", "supersedes", "updates")

_Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]
_Source = Literal["test", "validation", "left out"]


class _Entry(msgspec.Struct):
    """What the header says of one column. Older formats lack the fields that have defaults."""

    id: str
    task: dict[str, Any]
    arch: str
    bases: list[str]
    network: dict[str, str | int | bool] = {}
    shape: tuple[int, ...] | None = None
    temperature: Annotated[float, msgspec.Meta(ge=1e-6, le=1e6)] = 1.0
    errors: dict[_Source, _Percent] = {}
    retired: bool = False
    generation: int | None = None
    support: tuple[int, Annotated[float, msgspec.Meta(ge=1)]] | None = None
    supersedes: tuple[str, ...] = ()
    updates: tuple[str, ...] = ()


def save(model: Model, path: Path, shared: Path | None = None, whole: bool = False) -> None:
    """Writes a model. `shared` and `whole` say where its bases go, as for `entries.to_entry`."""
    columns, pretrained = [], []
    arrays: dict[str, np.ndarray] = {}
    for network in among(columns_of([model])):
        entry, graphs = entries.to_entry(network, path, shared, whole)
        pretrained.append(entry)
        arrays |= graphs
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
    files.write_archive(path, {"columns": columns, "pretrained": pretrained}, arrays)


def load(path: Path) -> Model:
    """Reads a model. Its pretrained bases are fetched and checked when they are first needed."""
    if path.suffix.lower() in FOREIGN_SUFFIXES and not is_model(path):
        raise UserError(
            f"{path} is from another framework, and is no model file. As --bases, give a network "
            "as an .onnx file or as hf:NAME (docs/pretrained.md), or pass its activations to "
            "abstraction_jax.Block in your own loop (docs/python.md)."
        )
    if not path.is_file():
        raise UserError(f"There is no model file {path}.")
    header, arrays = files.read_archive(path)
    trees = traverse_util.unflatten_dict(arrays, sep="/")
    columns: dict[str, Column] = {}
    try:
        described = msgspec.convert(header["columns"], list[_Entry])
        networks = (entries.from_entry(each, path, arrays) for each in header.get("pretrained", ()))
        pretrained = {network.id: network for network in networks}
        for position, entry in enumerate(described):
            columns[entry.id] = _column(entry, trees[str(position)], pretrained | columns)
        if not columns:
            raise ValueError("it has no columns")
    except MissingCodeError as error:
        raise MissingCodeError(f"Cannot load {path}: {error}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise files.DamagedFileError(path, error) from error
    return Model(tuple(columns.values()))


def load_checked(path: Path) -> Model:
    """As `load`, and refuses a model whose pretrained bases are not to be had as they were."""
    model = load(path)
    for network in among(columns_of([model])):
        network.require_intact()
    return model


def cards(path: Path) -> dict[str, TaskCard]:
    """Returns `load(path).cards`, without needing the user's code that a column was made with."""
    header, arrays = files.read_archive(path)
    try:
        found = [
            TaskCard.from_json(entry.task, arrays.get(f"{position}/seen", b""))
            for position, entry in enumerate(msgspec.convert(header["columns"], list[_Entry]))
            if not entry.retired
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise files.DamagedFileError(path, error) from error
    return dict(zip(numbered([card.name for card in found]), found, strict=True))


def newest_id(path: Path) -> str:
    """Returns `load(path).ids[-1]`, without reading any weights."""
    header, _ = files.read_archive(path, header_only=True)
    try:
        return header["columns"][-1]["id"]
    except (LookupError, TypeError) as error:
        raise files.DamagedFileError(path, error) from error


def is_model(path: Path) -> bool:
    """Tells a model file from a file of data, without reading its arrays."""
    try:
        with zipfile.ZipFile(path) as archive:
            return "header.npy" in archive.namelist()
    except (zipfile.BadZipFile, OSError):
        return False


def _column(entry: _Entry, tree: dict[str, Any], earlier: Mapping[str, Base]) -> Column:
    card = TaskCard.from_json(entry.task, tree.get("seen", b""))
    if card.kind not in kinds.KINDS:
        raise ValueError(f"its inputs are of the unknown kind {card.kind!r}")
    arch, shape = Architecture.parse(entry.arch, **entry.network), entry.shape or card.shape
    if not can_convert(card.shape, shape) or max(shape[:-1], default=0) > LARGEST_SIZE:
        raise ValueError(f"its inputs cannot be brought to the shape {shape}")
    # Format 3 also lists closed forms among the bases, though they have no layers to read.
    bases = tuple(earlier[base] for base in entry.bases if earlier[base].layers)
    if entry.generation is None:
        entry.generation = len(entry.bases)
    notes = {name: getattr(entry, name) for name in _NOTES}
    kind: type[Column] = TrainedColumn
    if arch.is_closed_form:  # A probe, and a closed form of format 3, keep no examples.
        kind = KernelColumn if "examples" in tree["params"] else LinearColumn
    preprocessing = Preprocessing(shape, **tree.get("view", {}))
    column = kind(card, arch, preprocessing, tree["params"], bases, **notes)
    if jax.tree.map(np.shape, column.params) != column.parameter_shapes():
        raise ValueError(f"its weights do not fit {arch}")
    if entry.id not in (column.id, column.digest_on(entry.bases)):
        raise ValueError("its weights do not match their digest")
    return column

"""How a pretrained network is written in a file, and how such an entry is checked on reading."""

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from abstraction_jax import files
from abstraction_jax.models.pretrained import pooling
from abstraction_jax.models.pretrained.hub import sequence_scheme, snapshots
from abstraction_jax.models.pretrained.hub.model import HubModel
from abstraction_jax.models.pretrained.hub.pictures import PictureModel
from abstraction_jax.models.pretrained.hub.sequences import SequenceModel
from abstraction_jax.models.pretrained.image_input import ImageInput
from abstraction_jax.models.pretrained.network import PretrainedNetwork
from abstraction_jax.models.pretrained.onnx_input import Signature
from abstraction_jax.models.pretrained.onnx_model import SUFFIX, OnnxModel
from abstraction_jax.models.pretrained.tapped import TappedNetwork

# A stored path to a base may only lead to the `imported` folder of a work directory.
_SHARED_FOLDER = re.compile(r"((\.\./)+imported/)?")


class _NetworkEntry(msgspec.Struct, tag_field="kind", kw_only=True):
    """The fields of a `PretrainedNetwork`. The defaults stand for what format 3 leaves out."""

    name: str
    digest: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]
    precision: Literal["float32", "bfloat16"]
    layers: Annotated[dict[str, pooling.Count], msgspec.Meta(min_length=1, max_length=64)]


class _HubEntry(_NetworkEntry, kw_only=True):
    source: str
    revision: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{40}$")] | None
    carried: list[str] = []  # The names of its files, if they are stored with the model.
    copy: str | None = None  # The folder that has those files, if they are not among the arrays.

    def __post_init__(self) -> None:
        if not all(map(snapshots.is_file_of_a_model, self.carried)):
            raise ValueError("a base has files that no Hugging Face model has")


class _PictureEntry(_HubEntry, tag="hub", kw_only=True):
    image_input: ImageInput | None = None
    scheme: pooling.Scheme = pooling.FORMAT_3
    has_text_tower: bool = False


class _SequenceEntry(_HubEntry, tag="sequences", kw_only=True):
    scheme: sequence_scheme.Scheme


class _OnnxEntry(_NetworkEntry, tag="onnx", kw_only=True):
    image_input: ImageInput | None = None
    scheme: pooling.Scheme = pooling.FORMAT_3
    source: str | None  # The file that has the graph, if it is not among the arrays.
    signature: Signature

    def __post_init__(self) -> None:
        self.signature.require_usable()
        shape = self.image_input.shape if self.image_input else self.signature.shape[1:2]
        batch, *stated = self.signature.shape
        fits = all(length in (None, ours) for length, ours in zip(stated, shape, strict=True))
        if not fits:
            raise ValueError("a base's input does not fit its graph")
        self.signature._replace(shape=(batch, *shape)).require_usable()


def to_entry(
    network: PretrainedNetwork, path: Path, shared: Path | None, whole: bool = False
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns what the header and the arrays of the file at `path` get.

    Args:
        shared: a folder that keeps one copy of a network for many files. Else each has its own.
        whole: whether to hold a hub model's files, which are otherwise only named.
    """
    entry, name = network.__getstate__(), _stored_name(network)
    if isinstance(network, OnnxModel):
        contents = {name: np.frombuffer(network.content, np.uint8)}
        entry |= {"kind": "onnx", "source": shared and _relative(shared / name, path)}
    else:
        assert isinstance(network, HubModel)
        carried = network.contents() if whole else network.carried
        contents = {f"{name}/{file}": content for file, content in carried.items()}
        copy = _relative(shared / name, path) if shared and carried else None
        kind = "hub" if isinstance(network, PictureModel) else "sequences"
        entry |= {"kind": kind, "carried": list(carried), "copy": copy}
    if shared is None:
        folder = "onnx" if isinstance(network, OnnxModel) else "hub"
        arrays = {f"{folder}/{n.removesuffix(SUFFIX)}": each for n, each in contents.items()}
        return msgspec.to_builtins(entry), arrays
    for file, content in contents.items():
        if not (shared / file).is_file() or (shared / file).stat().st_size != content.size:
            files.write_bytes(shared / file, content.tobytes())
    return msgspec.to_builtins(entry), {}


def from_entry(stated: Any, path: Path, arrays: Mapping[str, np.ndarray]) -> PretrainedNetwork:
    """Undoes `to_entry`, and neither reads nor fetches any other file yet."""
    try:
        entry: Any = msgspec.convert(stated, _PictureEntry | _SequenceEntry | _OnnxEntry)
        read = _hub_model if isinstance(entry, _HubEntry) else _onnx_model
        network = read(msgspec.structs.asdict(entry), path, arrays)
        if isinstance(network, TappedNetwork) and not network.is_of_format_3:
            if not network.scheme.taps:
                raise ValueError("a base has no tensors to read")
            _ = network.poolings
    except (msgspec.ValidationError, KeyError, ValueError, OSError) as error:
        raise files.DamagedFileError(path, error) from error
    return network


def _hub_model(
    fields: dict[str, Any], path: Path, arrays: Mapping[str, np.ndarray]
) -> HubModel[Any]:
    names, copy = fields.pop("carried"), fields.pop("copy")
    is_of_sequences = isinstance(fields["scheme"], sequence_scheme.Scheme)
    model = SequenceModel(**fields) if is_of_sequences else PictureModel(**fields)
    if copy is not None:
        folder = _shared_copy(model, copy, path)
        carried = {name: np.memmap(folder / name, np.uint8, "r") for name in names}
        return dataclasses.replace(model, carried=carried)
    beside = path.parent / Path(model.source).name
    has_moved = not model.revision and not Path(model.source).is_dir() and beside.is_dir()
    return dataclasses.replace(
        model,
        source=str(beside.resolve()) if has_moved else model.source,
        carried={name: arrays[f"hub/{model.digest}/{name}"] for name in names},
    )


def _onnx_model(fields: dict[str, Any], path: Path, arrays: Mapping[str, np.ndarray]) -> OnnxModel:
    model = OnnxModel(**fields)
    if fields["source"] is None:
        return dataclasses.replace(model, source=arrays[f"onnx/{model.id}"].tobytes())
    return dataclasses.replace(model, source=_shared_copy(model, fields["source"], path))


def _stored_name(network: PretrainedNetwork) -> str:
    return network.id + SUFFIX if isinstance(network, OnnxModel) else network.digest


def _relative(copy: Path, path: Path) -> str:
    return Path(os.path.relpath(copy, path.parent)).as_posix()


def _shared_copy(network: PretrainedNetwork, stated: str, path: Path) -> Path:
    """Refuses any path but the one that `to_entry` writes, so that no other file can be read."""
    name, found = _stored_name(network), (path.parent / stated).resolve()
    is_ours = _SHARED_FOLDER.fullmatch(stated.replace("\\", "/").removesuffix(name))
    if not is_ours or found.name != name:
        raise ValueError(f"it names the file {stated!r} as a base")
    return found

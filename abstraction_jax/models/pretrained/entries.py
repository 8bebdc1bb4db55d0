"""How a pretrained network is written in a file: a hub model by name, and an ONNX graph in full."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from abstraction_jax import files
from abstraction_jax.models.pretrained import pooling
from abstraction_jax.models.pretrained.hub import HubModel
from abstraction_jax.models.pretrained.image_input import ImageInput
from abstraction_jax.models.pretrained.network import PretrainedNetwork
from abstraction_jax.models.pretrained.onnx_input import Signature
from abstraction_jax.models.pretrained.onnx_model import SUFFIX, OnnxModel


def to_entry(
    network: PretrainedNetwork, path: Path, shared: Path | None
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns what the header and the arrays of the file at `path` get.

    Args:
        shared: a folder that keeps one copy of a graph for many files. Else each has its own.
    """
    entry = network.__getstate__()
    if not isinstance(network, OnnxModel):
        return msgspec.to_builtins(entry | {"kind": "hub"}), {}
    entry = msgspec.to_builtins(entry | {"kind": "onnx", "source": None})
    if shared is None:
        return entry, {f"onnx/{network.id}": np.frombuffer(network.content, np.uint8)}
    if (copy := shared / f"{network.id}{SUFFIX}").resolve() != network.source:
        files.write_bytes(copy, network.content)
    return entry | {"source": os.path.relpath(copy, path.parent)}, {}


def from_entry(
    entry: Mapping[str, Any], path: Path, arrays: Mapping[str, np.ndarray]
) -> PretrainedNetwork:
    """Undoes `to_entry`, and neither reads nor fetches any other file yet."""
    fields = {name: value for name, value in entry.items() if name != "kind"}
    fields["layers"] = msgspec.convert(entry["layers"], dict[str, int])
    fields["image_input"] = msgspec.convert(entry.get("image_input"), ImageInput | None)
    scheme = msgspec.convert(entry.get("scheme"), pooling.Scheme | None)
    fields["scheme"] = scheme or pooling.FORMAT_3
    if entry["kind"] == "hub":
        model = HubModel(**fields)
        beside = path.parent / Path(model.source).name
        has_moved = not model.revision and not Path(model.source).is_dir() and beside.is_dir()
        return dataclasses.replace(model, source=str(beside.resolve())) if has_moved else model
    fields["signature"] = msgspec.convert(entry["signature"], Signature)
    graph = OnnxModel(**fields)
    if entry["source"] is None:
        return dataclasses.replace(graph, source=arrays[f"onnx/{graph.id}"].tobytes())
    return dataclasses.replace(graph, source=(path.parent / entry["source"]).resolve())

"""Opens a pretrained network by the name that a user gives it: `hf:NAME` or `FILE.onnx`."""

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from abstraction_jax.errors import UserError
from abstraction_jax.models.pretrained import hub, onnx_input, onnx_model
from abstraction_jax.models.pretrained.network import PretrainedNetwork

Summary = Mapping[str, Any]  # What examining a network has found.

_OPTION = re.compile(r":(\w+)=")


def is_pretrained(name: str | os.PathLike[str]) -> bool:
    location = _OPTION.split(os.fspath(name))[0]
    return location.startswith(hub.PREFIX) or location.lower().endswith(onnx_model.SUFFIX)


def open_network(
    name: str | os.PathLike[str], examined: Iterable[Summary] = ()
) -> PretrainedNetwork:
    """Returns a network with its layers found, or says why it cannot be a base.

    Args:
        name: it may be followed by options, as in `net.onnx:size=160:white=255`.
        examined: the `summary` of networks that were opened before. One of those is not run now.
    """
    location, *rest = _OPTION.split(os.fspath(name))
    options, is_hub = dict(zip(rest[::2], rest[1::2], strict=True)), location.startswith(hub.PREFIX)
    known = hub.OPTIONS if is_hub else onnx_input.OPTIONS
    if not set(options) <= set(known) or 2 * len(options) < len(rest):
        allowed = ", ".join(f":{option}=" for option in known)
        raise UserError(
            f"In {os.fspath(name)!r}, the base may be followed by {allowed}, each once."
        )
    network: PretrainedNetwork
    if is_hub:
        network = hub.HubModel.pinned(location.removeprefix(hub.PREFIX), options)
    else:
        network = onnx_model.OnnxModel.read(Path(location).expanduser(), options)
    for found in sorted(examined, key=lambda found: found["precision"]):
        is_precise = found["precision"] in (network.precision, "float32")
        if found["digest"] == network.digest and is_precise:
            return dataclasses.replace(network, **found)
    return network.examined()


def summary(network: PretrainedNetwork) -> Summary:
    return {"digest": network.digest, "precision": network.precision, "layers": network.layers}

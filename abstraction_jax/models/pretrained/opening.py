"""Opens a pretrained network by the name that a user gives it: `hf:NAME` or `FILE.onnx`."""

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from abstraction_jax.errors import UserError
from abstraction_jax.models.pretrained import hub, onnx_input, onnx_model, pooling
from abstraction_jax.models.pretrained.image_input import ImageInput
from abstraction_jax.models.pretrained.network import PretrainedNetwork

Summary = Mapping[str, Any]  # What examining a network has found.

Pretrained = TypeVar("Pretrained", bound=PretrainedNetwork)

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
    if not is_hub:
        return _examined(onnx_model.OnnxModel.read(Path(location).expanduser(), options), examined)
    crop = onnx_input.crop_of(options)
    model = hub.HubModel.pinned(location.removeprefix(hub.PREFIX), options)
    return _examined(model, examined).cropped(crop)


def summary(network: PretrainedNetwork) -> Summary:
    return {name: msgspec.to_builtins(getattr(network, name)) for name in _Found.__struct_fields__}


class _Found(msgspec.Struct):
    digest: str
    precision: str
    image_input: ImageInput | None
    scheme: pooling.Scheme
    layers: dict[str, int]


def _examined(network: Pretrained, summaries: Iterable[Summary]) -> Pretrained:
    """Examines a network, unless a summary says what that would find."""
    for each in sorted(summaries, key=lambda each: str(each.get("precision"))):
        try:
            found = msgspec.convert(each, _Found)
        except msgspec.ValidationError:  # An earlier release wrote it.
            continue
        is_same = found.digest == network.digest
        is_precise = found.precision in (network.precision, "float32")
        is_pooled_alike = msgspec.structs.replace(found.scheme, taps=()) == network.scheme
        if is_same and is_precise and is_pooled_alike and found.scheme.taps:
            return dataclasses.replace(network, **msgspec.structs.asdict(found))
    return network.examined()

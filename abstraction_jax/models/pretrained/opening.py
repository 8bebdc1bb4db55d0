"""Opens a pretrained network by the name that a user gives it: `hf:NAME` or `FILE.onnx`."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from abstraction_jax.data.kinds.pictures import Pictures
from abstraction_jax.data.kinds.sounds import Sounds
from abstraction_jax.data.kinds.texts import Texts
from abstraction_jax.errors import UserError
from abstraction_jax.models.pretrained import onnx_input, onnx_model
from abstraction_jax.models.pretrained.hub import pictures, sequences, snapshots
from abstraction_jax.models.pretrained.hub.model import PREFIX
from abstraction_jax.models.pretrained.network import PretrainedNetwork, Summary

AUTO = "auto"
# What `auto` stands for. docs/studies/pretrained.md gives their errors.
RECOMMENDED = {
    Pictures.NAME: ("hf:google/siglip-base-patch16-224",),
    Texts.NAME: (
        "hf:intfloat/e5-small-v2",
        "hf:sentence-transformers/all-mpnet-base-v2",
        "hf:ibm-granite/granite-embedding-107m-multilingual",
    ),
    Sounds.NAME: ("hf:openai/whisper-base",),
}

Pretrained = TypeVar("Pretrained", bound=PretrainedNetwork)

_OPTION = re.compile(r":(\w+)=")


def is_pretrained(name: str | os.PathLike[str]) -> bool:
    location = _OPTION.split(os.fspath(name))[0]
    return location.startswith(PREFIX) or location.lower().endswith(onnx_model.SUFFIX)


def kind_on_the_hub(name: str) -> str | None:
    """Returns the kind of input that `hf:NAME` takes, and downloads no weights to find it."""
    if not name.startswith(PREFIX):
        return None
    source, _, folder = snapshots.find(_OPTION.split(name)[0].removeprefix(PREFIX), False)
    return snapshots.kind_of(source, folder)


def for_kinds(of_tasks: Sequence[str], named: Mapping[str, str], with_auto: bool) -> list[str]:
    """Returns the hub bases to open, given the tasks' kinds and the kind of each named base."""
    for name, kind in named.items():
        if kind not in of_tasks:
            advice = f" Give --bases={AUTO}." if of_tasks[0] in RECOMMENDED else ""
            raise UserError(f"The data holds {of_tasks[0]}, but {name} takes {kind}.{advice}")
    if with_auto and (others := set(of_tasks) - set(RECOMMENDED)):
        raise UserError(f"{AUTO} has no pretrained bases for {min(others)}. Leave it out.")
    recommended = [name for kind in of_tasks if with_auto for name in RECOMMENDED[kind]]
    return list(dict.fromkeys([*named, *recommended]))


def open_network(
    name: str | os.PathLike[str], examined: Iterable[Summary] = ()
) -> PretrainedNetwork:
    """Returns a network with its layers found, or says why it cannot be a base.

    Args:
        name: it may be followed by options, as in `net.onnx:size=160:white=255`.
        examined: the `summary` of networks that were opened before. One of those is not run now.
    """
    name = os.fspath(name)
    location, kind = _OPTION.split(name)[0].removeprefix(PREFIX), kind_on_the_hub(name)
    if kind is None:
        options = _options(name, onnx_input.OPTIONS)
        return _examined(onnx_model.OnnxModel.read(Path(location).expanduser(), options), examined)
    if kind == Pictures.NAME:
        options = _options(name, pictures.OPTIONS)
        crop = onnx_input.crop_of(options)
        model = pictures.PictureModel.of(snapshots.find(location), options)
        return _examined(model, examined).cropped(crop)
    options = _options(name, sequences.OPTIONS[kind])
    return _examined(sequences.SequenceModel.of(snapshots.find(location), options), examined)


def _options(name: str, known: Sequence[str]) -> dict[str, str]:
    _, *rest = _OPTION.split(name)
    options = dict(zip(rest[::2], rest[1::2], strict=True))
    if not set(options) <= set(known) or 2 * len(options) < len(rest):
        allowed = ", ".join(f":{option}=" for option in known)
        raise UserError(f"In {name!r}, the base may be followed by {allowed}, each once.")
    return options


def _examined(network: Pretrained, summaries: Iterable[Summary]) -> Pretrained:
    """Examines a network, unless a summary says what that would find."""
    in_order = sorted(summaries, key=lambda each: str(each.get("precision")))
    return next(filter(None, map(network.as_in, in_order)), None) or network.examined()

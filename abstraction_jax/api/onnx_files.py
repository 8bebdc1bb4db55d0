"""Writes a model as an ONNX file, once that is known to give the model's answers."""

import json
from pathlib import Path

import msgspec
import onnx
from google.protobuf.message import DecodeError

from abstraction_jax import files, jax_state
from abstraction_jax.data.card import TaskCard, marks
from abstraction_jax.data.labels import Label
from abstraction_jax.errors import UserError
from abstraction_jax.models import editing
from abstraction_jax.models.model import Model
from abstraction_jax.models.onnx_export import check, graph
from abstraction_jax.models.pretrained.libraries import first_line

TOLERANCE = 1e-4

_MARKS = "marks"  # In the metadata: what tells each task from another of the same name.


@jax_state.usable()
def write(model: Model, path: Path, overwrite: bool) -> None:
    replaced = _tasks_in(path) if files.would_replace(path, overwrite) else {}
    if loss := editing.loss(replaced, model.cards):
        raise files.OverwriteError(f"{path} has {loss}.")
    plan = graph.Plan(editing.anonymous(model))
    try:
        whole = graph.to_onnx(plan)
        marked = {name: next(marks(card)) for name, card in model.cards.items()}
        whole.metadata_props.add(key=_MARKS, value=json.dumps(marked))
        content = whole.SerializeToString()
        difference = check.largest_difference(plan, content)
    except UserError:
        raise
    except Exception as error:  # Three converters and a runtime share no other base class.
        raise UserError(f"This model cannot be exported to ONNX ({first_line(error)}).") from error
    if not difference <= TOLERANCE:
        raise UserError(
            f"The exported probabilities differ from the model's by {difference:.1g}, which is "
            f"more than {TOLERANCE:g}, so nothing was written."
        )
    files.write_bytes(path, content)


def _tasks_in(path: Path) -> dict[str, TaskCard]:
    """Returns what an earlier export says of its tasks, and refuses any other file."""
    try:
        old = onnx.load(path, format="protobuf", load_external_data=False)
        stated = {each.key: each.value for each in old.metadata_props}
        classes = msgspec.json.decode(stated["classes"], type=dict[str, tuple[Label, ...]])
        marked = msgspec.json.decode(stated.get(_MARKS, "{}"), type=dict[str, str])
    except (DecodeError, KeyError, msgspec.DecodeError):
        old = onnx.ModelProto()
    if old.producer_name != graph.PRODUCER:
        raise files.OverwriteError(f"{path} exists, and is not a model that was exported here.")
    # An export of format 3 has no marks, so no new task can be shown to succeed one of its own.
    return {
        name: TaskCard(name, labels, (), mark=marked.get(name, "unknown"))
        for name, labels in classes.items()
    }

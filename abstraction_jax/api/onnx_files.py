"""Writes a model as an ONNX file, once that is known to give the model's answers."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from abstraction_jax import files, jax_state
from abstraction_jax.errors import UserError
from abstraction_jax.models.model import Model
from abstraction_jax.models.onnx_export import check, graph
from abstraction_jax.models.pretrained.libraries import first_line

TOLERANCE = 1e-4


@jax_state.usable()
def write(model: Model, path: Path, overwrite: bool) -> None:
    if files.would_replace(path, overwrite):
        _require_nothing_lost(path, model.tasks)
    plan = graph.Plan(model)
    try:
        content = graph.to_onnx(plan).SerializeToString()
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


def _require_nothing_lost(path: Path, tasks: list[str]) -> None:
    try:
        old = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        old = onnx.ModelProto()
    if old.producer_name != graph.PRODUCER:
        raise files.OverwriteError(f"{path} exists, and is not a model that was exported here.")
    if lost := [output.name for output in old.graph.output if output.name not in tasks]:
        raise files.OverwriteError(f"{path} has the task {lost[0]}, which the new model lacks.")

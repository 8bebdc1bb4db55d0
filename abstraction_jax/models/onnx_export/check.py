"""Runs an exported graph beside its model, on made-up examples."""

import dataclasses

import numpy as np
import onnxruntime

from abstraction_jax.data.dataset import Split
from abstraction_jax.data.kinds.pictures import Pictures
from abstraction_jax.data.originals import Originals
from abstraction_jax.models.base import Base, Layers
from abstraction_jax.models.column import Column
from abstraction_jax.models.model import Model
from abstraction_jax.models.onnx_export.graph import NOVELTY, Plan
from abstraction_jax.models.onnx_export.inputs import Input
from abstraction_jax.models.pretrained.hub.sequences import SequenceModel
from abstraction_jax.models.pretrained.network import PretrainedNetwork

_EXAMPLES = 5


def largest_difference(plan: Plan, content: bytes) -> float:
    """Returns how far the graph's outputs are from the model's in float32."""
    count, random = plan.batch or _EXAMPLES, np.random.default_rng(0)
    pictures = Originals.of_whole(
        Pictures.of_array(random.integers(0, 256, (count, 12, 16, 3), np.uint8))
    )
    made = {Input.of_task(c.task): _plausible(c, count, random) for c in plan.tasks.values()}
    windows = {}
    for network, reads in plan.passes.values():
        if isinstance(network, SequenceModel):
            # The graph was traced on the sample itself, so other sizes test it better.
            sample = network.module.sample
            other = np.concatenate([sample, sample[:1]])[:, : 3 * sample.shape[1] // 4]
            made[reads] = windows[network.id] = other
        elif not network.features:
            made[reads] = np.stack([network.prepare(pictures.example(i)) for i in range(count)])

    def in_float32(base: Base, examples: Split) -> Layers | None:
        if not isinstance(base, PretrainedNetwork):
            return None
        network = dataclasses.replace(base, precision="float32")
        if not isinstance(network, SequenceModel):
            return network.activations(examples, {})
        with network.running() as forward:
            (layers,) = forward([windows[base.id][None]])
        return layers

    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, settings, ["CPUExecutionProvider"])
    results = session.run(None, {name: made[each] for each, name in plan.inputs.items()})
    outputs, differences = dict(zip([*plan.tasks, *plan.novelties], results, strict=True)), []
    for task, column in plan.tasks.items():
        examples = Split(made[Input.of_task(column.task)], np.zeros(count, np.int32), pictures)
        ((_, lateral),) = column.reading(examples, in_float32)
        logits, novelty = column.with_novelty(examples.inputs, lateral)
        differences.append(np.abs(outputs[task] - column.softmax(logits)).max())
        if novelty is not None:
            # Novelty is a rank, so rounding can move that of one input by a whole step.
            differences.append(np.median(np.abs(outputs[task + NOVELTY] - novelty)))
    return float(np.max(differences))


def _plausible(column: Column, count: int, random: np.random.Generator) -> np.ndarray:
    """Inputs far from those of training would get answers too certain to show a fault."""
    values = random.random((count, *column.task.shape), np.float32)
    for _, shift, scale in (vars(each.preprocessing).values() for each in Model.of(column).columns):
        if shift is not None and shift.shape == values.shape[-1:]:
            return shift + (2 * values - 1) * np.where(np.isfinite(scale), scale, 0)
    return values

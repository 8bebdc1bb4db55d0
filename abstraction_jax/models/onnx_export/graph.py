"""Joins the converted parts of a model into one graph, with an output for each task."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import onnx
from jax import Array
from onnx import helper

from abstraction_jax.data.card import TaskCard
from abstraction_jax.errors import UserError
from abstraction_jax.models.base import Base
from abstraction_jax.models.column import LOGITS, Column
from abstraction_jax.models.model import Model, numbered
from abstraction_jax.models.onnx_export import parts
from abstraction_jax.models.onnx_export.inputs import TOKEN_IDS, Input
from abstraction_jax.models.pretrained import pooling
from abstraction_jax.models.pretrained.hub.sequences import SequenceModel
from abstraction_jax.models.pretrained.network import PretrainedNetwork, among
from abstraction_jax.models.pretrained.onnx_model import OnnxModel

PRODUCER = "abstraction_jax"
NOVELTY = "/novelty"  # After a task's name, it names the output with that task's novelty.

_IR_VERSION = 10  # The oldest that has the opset, so that older runtimes can read the file.
_FLOAT = onnx.TensorProto.FLOAT


class Pass(NamedTuple):
    """A pretrained network on one input. Tasks that prepare their examples alike share it."""

    network: PretrainedNetwork
    reads: Input


class Plan:
    """What the graph of a model takes and gives."""

    def __init__(self, model: Model) -> None:
        self.tasks = {name: model.columns[model.position(name)] for name in model.tasks}
        self.novelties = [name + NOVELTY for name, each in self.tasks.items() if each.has_novelty]
        self.passes = {
            (network.id, reads := Input.of_network(network, column.task)): Pass(network, reads)
            for column in self.tasks.values()
            for network in among(column.bases)
        }
        cards = [column.task for column in self.tasks.values() if _reads_examples(column)]
        self.own = list(dict.fromkeys(map(Input.of_task, cards)))
        inputs = list(dict.fromkeys([*self.own, *(each.reads for each in self.passes.values())]))
        names = numbered([*self.tasks, *(each.kind for each in inputs)])[len(self.tasks) :]
        self.inputs = dict(zip(inputs, names, strict=True))
        fixed = {
            each.signature.shape[0]
            for each, _ in self.passes.values()
            if isinstance(each, OnnxModel)
        }
        # Texts and clips differ in length, so the graph takes one at a time.
        fixed |= {1 for each, _ in self.passes.values() if isinstance(each, SequenceModel)}
        if len(fixed - {None}) > 1:
            raise UserError(
                "Its bases have different fixed batch sizes, so no one file can run them."
            )
        self.batch = next(iter(fixed - {None}), None)


def to_onnx(plan: Plan) -> onnx.ModelProto:
    batch = plan.batch or "batch"
    inputs = [_input(name, each, batch) for each, name in plan.inputs.items()]
    outputs = [_value(name, batch, len(c.task.classes)) for name, c in plan.tasks.items()]
    outputs += [_value(name, batch) for name in plan.novelties]
    whole = helper.make_model(
        helper.make_graph([], PRODUCER, inputs, outputs),
        producer_name=PRODUCER,
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", parts.OPSET)],
    )
    read, shapes = [plan.inputs[each] for each in plan.own], [each.shape for each in plan.own]
    for number, (network, reads) in enumerate(plan.passes.values()):
        read += _add_network(whole, f"base {number}/", network, plan.inputs[reads])
        shapes += [(width,) for width in network.layers.values()]
    columns = parts.of_function(functools.partial(_answers, plan), shapes)
    for result, output in zip(_add(whole, "columns/", columns, read), outputs, strict=True):
        whole.graph.node.append(helper.make_node("Identity", [result], [output.name]))

    described = {name: json.loads(each.description) for each, name in plan.inputs.items()}
    classes = {name: column.task.classes for name, column in plan.tasks.items()}
    helper.set_model_props(whole, {"inputs": json.dumps(described), "classes": json.dumps(classes)})
    return whole


def _answers(plan: Plan, *values: Array) -> list[Array]:
    """Returns all outputs for one example, from our own inputs and then each pass's layers."""
    given = (value[None] for value in values)
    examples = {each: next(given) for each in plan.own}
    pooled = {
        key: {name: next(given) for name in each.network.layers}
        for key, each in plan.passes.items()
    }
    found: dict[tuple[Any, ...], Mapping[str, Any]] = {}

    def layers(base: Base, card: TaskCard) -> Mapping[str, Any]:
        if isinstance(base, PretrainedNetwork):
            return pooled[base.id, Input.of_network(base, card)]
        assert isinstance(base, Column)
        if (key := (base.id, reads := Input.of_task(card))) not in found:
            earlier = {each.id: layers(each, card) for each in base.bases}
            found[key] = base.apply(examples.get(reads), base.lateral(earlier))
        return found[key]

    probabilities, novelties = [], []
    for column in plan.tasks.values():
        if column.has_novelty:
            lateral = column.lateral({each.id: layers(each, column.task) for each in column.bases})
            logits, novelty = column.with_novelty(examples.get(Input.of_task(column.task)), lateral)
            novelties.append(novelty[0])
        else:
            logits = layers(column, column.task)[LOGITS]
        probabilities.append(jax.nn.softmax(logits[0] / column.temperature))
    return probabilities + novelties


def _reads_examples(column: Column) -> bool:
    return any(each.arch.reads_input for each in Model.of(column).columns)


def _add_network(
    whole: onnx.ModelProto, prefix: str, network: PretrainedNetwork, source: str
) -> list[str]:
    """Adds a pretrained network, and returns its layers, rounded as the model rounds them."""

    def node(operator: str, value: str, **attributes: Any) -> str:
        name = f"{prefix}joint {len(whole.graph.node)}"
        whole.graph.node.append(helper.make_node(operator, [value], [name], **attributes))
        return name

    source = node("Flatten", source) if network.features else source
    results = _add(whole, prefix, parts.of_network(network), [source])
    types = [helper.np_dtype_to_tensor_dtype(pooling.dtype_of(layer)) for layer in network.layers]
    return [
        node("Cast", node("Cast", each, to=to), to=_FLOAT)
        for each, to in zip(results, types, strict=True)
    ]


def _add(
    whole: onnx.ModelProto, prefix: str, part: onnx.ModelProto, sources: Sequence[str]
) -> list[str]:
    """Copies a part in, feeds it from `sources`, and returns the names of its outputs."""
    part = onnx.compose.add_prefix(part, prefix, inplace=True)
    weights = {each.name for each in part.graph.initializer}
    inputs = [each for each in part.graph.input if each.name not in weights]
    for source, target in zip(sources, inputs, strict=True):
        to = target.type.tensor_type.elem_type
        whole.graph.node.append(helper.make_node("Cast", [source], [target.name], to=to))
    whole.graph.node.extend(part.graph.node)
    whole.graph.initializer.extend(part.graph.initializer)
    whole.functions.extend(part.functions)
    domains = {each.domain for each in whole.opset_import}
    whole.opset_import.extend(each for each in part.opset_import if each.domain not in domains)
    return [each.name for each in part.graph.output]


def _input(name: str, given: Input, batch: int | str) -> onnx.ValueInfoProto:
    if given.shape:
        return _value(name, batch, *given.shape)
    element = onnx.TensorProto.INT64 if given.kind == TOKEN_IDS else _FLOAT
    return helper.make_tensor_value_info(name, element, [f"{name} windows", f"{name} length"])


def _value(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _FLOAT, shape)

"""Reads and extends ONNX graphs. It imports `onnx`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, Message
from onnx import helper

from abstraction_jax.errors import UserError
from abstraction_jax.models.pretrained.libraries import first_line
from abstraction_jax.models.pretrained.onnx_input import Signature
from abstraction_jax.models.pretrained.pooling import Pooling

_LARGEST_FILE = 2**31
# A graph could name any file as its weights, and that file would end up in the user's model.
_WEIGHTS_FILE = re.compile(r"(?!\.)[^/\\]*(data|weights|\.bin|\.pb)")


def read(path: Path) -> tuple[bytes, Signature]:
    """Returns a file's graph with any weights that it keeps in files beside it, and its input."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError("it is larger")
        model = onnx.load(path, format="protobuf", load_external_data=False)
        _take_in_weights(model, path)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        content = model.SerializeToString()
    except Exception as error:  # Protobuf and ONNX's checker share no base class.
        raise UserError(
            f"Cannot read {path} as an ONNX model of under 2 GB ({first_line(error)})."
        ) from error
    weights = {initializer.name for initializer in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    if len(inputs) != 1 or not inputs[0].type.tensor_type.elem_type:
        raise UserError(
            f"{path} has the inputs {[value.name for value in inputs]}. A base takes one tensor of "
            "images or vectors, so it cannot be a text model."
        )
    tensor = inputs[0].type.tensor_type
    shape = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in tensor.shape.dim)
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return content, Signature(inputs[0].name, shape, dtype.name)


def parse(content: bytes, name: str) -> onnx.ModelProto:
    """Reads a graph that was stored in a model, where it must stand alone."""
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError as error:
        raise UserError(f"The stored copy of {name} is not an ONNX model.") from error
    if _external_tensors(model):
        raise UserError(f"The stored copy of {name} names other files, so it is not run.")
    return model


def _take_in_weights(model: onnx.ModelProto, path: Path) -> None:
    """Copies in the weights that the graph uses from the files beside it."""
    if not _external_tensors(model):
        return
    nodes = (part for part in _parts(model) if isinstance(part, onnx.NodeProto))
    used = {name for node in nodes for name in node.input}
    for unused in [each for each in model.graph.initializer if each.name not in used]:
        unused.CopyFrom(onnx.numpy_helper.from_array(np.zeros(0, np.float32), unused.name))

    room = _LARGEST_FILE
    for tensor in _external_tensors(model):
        stated = onnx.external_data_helper.ExternalDataInfo(tensor)
        source = path.parent / stated.location
        if not _WEIGHTS_FILE.fullmatch(stated.location):
            raise ValueError(
                f"it names {stated.location!r} as its weights, which must lie beside it in a file "
                "such as NAME.data or NAME.bin"
            )
        # In Hugging Face's cache, the graph and its weights are links into one folder.
        if source.resolve().parent not in (path.resolve().parent, path.parent.resolve()):
            raise ValueError(f"{source} is a link to another folder than the graph's")
        if not source.is_file():
            raise ValueError(f"its weights should be in {source}")
        length = stated.length or max(source.stat().st_size - (stated.offset or 0), 0)
        if not 0 <= length <= room:
            raise ValueError("its weights are larger")
        room -= length
        with source.open("rb") as file:
            file.seek(stated.offset or 0)
            tensor.raw_data = file.read(length)
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]


def _external_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    tensors = (part for part in _parts(model) if isinstance(part, onnx.TensorProto))
    return [tensor for tensor in tensors if tensor.data_location == onnx.TensorProto.EXTERNAL]


def _parts(message: Message) -> Iterator[Message]:
    """Yields a message and all that it holds, such as the nodes and tensors of inner graphs."""
    yield message
    if isinstance(message, onnx.TensorProto | onnx.ValueInfoProto):
        return
    for field, value in message.ListFields():
        if field.message_type:
            for each in [value] if isinstance(value, Message) else value:
                yield from _parts(each)


def expose(graph: onnx.GraphProto, tensors: Iterable[str]) -> None:
    """Makes some tensors the graph's only outputs."""
    del graph.output[:]
    for name in tensors:
        graph.output.add(name=name)


def add_pooling(graph: onnx.GraphProto, poolings: Mapping[str, Pooling]) -> None:
    """Makes the pooled layers the graph's only outputs, in order, each named `pooled/LAYER`."""
    del graph.output[:]
    for layer, pool in poolings.items():
        tensor = _Tensor(graph, pool.tensor).node("Cast", to=onnx.TensorProto.FLOAT)
        # A sum of one term changes nothing. It stops ONNX Runtime from carrying a graph's
        # quantisation on into the pooling, which it does wrongly from opset 21.
        tensor = tensor.node("Sum")
        name, pooled = f"pooled/{layer}", pool(tensor, tensor.constant)
        graph.node.append(helper.make_node("Identity", [pooled.name], [name]))
        graph.output.append(
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, pool.width])
        )


def run_examples_apart(graph: onnx.GraphProto, signature: Signature) -> None:
    """Makes the graph a loop over its examples, each in a batch that holds only copies of it."""
    name, (batch, *axes), dtype = signature
    element, results = helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), list(graph.output)
    nodes = [
        helper.make_node(
            "Constant", [], ["apart/shape"], value_ints=[batch or 1] + [1] * len(axes)
        ),
        helper.make_node("Constant", [], ["apart/first"], value_int=0),
        helper.make_node("Expand", ["apart/example", "apart/shape"], [name]),
        *graph.node,
        *(helper.make_node("Gather", [r.name, "apart/first"], [f"{r.name}/one"]) for r in results),
    ]
    body = helper.make_graph(
        nodes,
        "apart",
        [helper.make_tensor_value_info("apart/example", element, axes)],
        [helper.make_empty_tensor_value_info(f"{each.name}/one") for each in results],
        graph.initializer,
    )
    for each in results:
        each.name += "/all"
    outputs = [each.name for each in results]
    loop = helper.make_node("Scan", ["apart/examples"], outputs, body=body, num_scan_inputs=1)
    examples = helper.make_tensor_value_info("apart/examples", element, [None, *axes])
    graph.CopyFrom(helper.make_graph([loop], graph.name, [examples], results))


class _Tensor:
    """A tensor whose PyTorch-like methods add nodes to a graph. All are valid from opset 7."""

    def __init__(self, graph: onnx.GraphProto, name: str) -> None:
        self._graph, self.name = graph, name

    def node(self, operator: str, *others: "_Tensor", **attributes: Any) -> "_Tensor":
        return self._added(operator, [self.name, *(each.name for each in others)], **attributes)

    def constant(self, values: Any, dtype: type = np.float32) -> "_Tensor":
        return self._added("Constant", [], value=onnx.numpy_helper.from_array(dtype(values)[...]))

    def reshape(self, *shape: int) -> "_Tensor":
        return self.node("Reshape", self.constant(shape, np.int64))

    def permute(self, *axes: int) -> "_Tensor":
        return self.node("Transpose", perm=axes)

    def sqrt(self) -> "_Tensor":
        return self.node("Sqrt")

    def __matmul__(self, other: "_Tensor") -> "_Tensor":
        return self.node("MatMul", other)

    def __add__(self, other: "_Tensor") -> "_Tensor":
        return self.node("Add", other)

    def __mul__(self, other: "_Tensor") -> "_Tensor":
        return self.node("Mul", other)

    def __truediv__(self, other: "_Tensor") -> "_Tensor":
        return self.node("Div", other)

    def _added(self, operator: str, inputs: list[str], **attributes: Any) -> "_Tensor":
        name = f"pooling/{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return _Tensor(self._graph, name)

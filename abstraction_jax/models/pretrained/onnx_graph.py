"""Reads and extends ONNX graphs. It imports `onnx`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from abstraction_jax.errors import UserError
from abstraction_jax.models.pretrained.libraries import first_line
from abstraction_jax.models.pretrained.onnx_input import Signature
from abstraction_jax.models.pretrained.pooling import Pooling

_SHAPE_ONLY = {"Shape", "Size"}
_DENSE = {"Gemm", "MatMul"}


def read(path: Path) -> tuple[bytes, Signature]:
    """Returns a file's graph with any weights that it keeps in files beside it, and its input."""
    try:
        model = onnx.load(path, format="protobuf")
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
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return content, Signature(inputs[0].name, shape, dtype.name)


def parse(content: bytes) -> onnx.ModelProto:
    return onnx.load_model_from_string(content)


def trunk(graph: onnx.GraphProto, input_name: str) -> list[str]:
    """Returns, in order, the tensors that everything later is computed from.

    Those are the outputs of whole residual or attention blocks, and never of a branch inside one.
    """
    nodes, carrying = [], {input_name}
    for node in graph.node:  # ONNX keeps them in the order of execution.
        if node.op_type not in _SHAPE_ONLY and carrying.intersection(node.input):
            nodes.append(node)
            carrying.update(node.output)
    last_use = {name: step for step, node in enumerate(nodes) for name in node.input}

    found, needed = [], {input_name}
    for step, node in enumerate(nodes):
        needed = {name for name in needed.union(node.output) if last_use.get(name, -1) > step}
        if needed <= {node.output[0]}:
            found.append(node.output[0])
    return found


def dense_inputs(graph: onnx.GraphProto) -> set[str]:
    """Returns the tensors that a fully connected layer reads."""
    return {node.input[0] for node in graph.node if node.op_type in _DENSE}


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
        name, pooled = f"pooled/{layer}", pool(tensor, tensor.constant)
        graph.node.append(onnx.helper.make_node("Identity", [pooled.name], [name]))
        graph.output.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, pool.width])
        )


class _Tensor:
    """Adds nodes to a graph where PyTorch would compute. They mean the same from opset 7 on."""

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
        self._graph.node.append(onnx.helper.make_node(operator, inputs, [name], **attributes))
        return _Tensor(self._graph, name)

"""Chooses which tensors of an ONNX graph to read. It imports `onnx`."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import onnx

from abstraction_jax.models.pretrained import pooling
from abstraction_jax.models.pretrained.pooling import Layout, Tap

# These match parts of an operator's name, so as to include quantised forms such as QLinearConv.
_DENSE = re.compile("Gemm|MatMul|Einsum")
_WEIGHTED = re.compile(f"Conv|{_DENSE.pattern}")
_SCALING = re.compile("(Add|Sub|Mul|Div|BatchNormalization|Scaler)$")
_SHAPE_ONLY = {"Shape", "Size"}
_CONVERSIONS = {"QuantizeLinear", "DequantizeLinear"}
_WIDEST_VECTOR = 16_384  # A wider one is a flattened map, which is read pooled.


class _Origin(NamedTuple):
    """What the path from the graph's input to a tensor says about that tensor."""

    step: int
    channels_first: bool
    is_raw: bool  # Whether no weights have touched it yet.


class Trunk:
    """The tensors of a graph that everything later is computed from.

    Those are the outputs of whole residual or attention blocks, and never of a branch inside one.

    Attributes:
        tensors: their names in order, each with the operators that lead from it to the next.
        scales_its_input: whether a constant shifts or scales the input before any weights apply.
    """

    def __init__(self, graph: onnx.GraphProto, input_name: str, channels_first: bool) -> None:
        self._origins = {input_name: _Origin(-1, channels_first, is_raw=True)}
        self._nodes: list[onnx.NodeProto] = []
        self.scales_its_input = False
        for node in graph.node:  # ONNX keeps them in the order of execution.
            if node.op_type not in _SHAPE_ONLY and self._origins.keys() & node.input:
                self._follow(node)

        last_use = {name: step for step, node in enumerate(self._nodes) for name in node.input}
        self.tensors: dict[str, list[str]] = {}
        needed: set[str] = {input_name}
        operators: list[str] = []
        for step, node in enumerate(self._nodes):
            operators.append(node.op_type)
            needed = {name for name in needed.union(node.output) if last_use.get(name, -1) > step}
            if needed <= {node.output[0]}:
                self.tensors[node.output[0]] = operators = []

    def taps(
        self, samples: Mapping[str, np.ndarray], size: pooling.Size, depths: int
    ) -> tuple[Tap, ...]:
        """Chooses among the trunk's tensors, given their values for pictures of some size."""
        usable = [
            name
            for name, values in samples.items()
            if (values.dtype.kind == "f" or values.dtype in (np.int8, np.uint8))
            and not (len(self.tensors[name]) == 1 and self.tensors[name][0] in _CONVERSIONS)
        ]
        layouts = {}
        for name in [name for name in usable if not self._origins[name].is_raw] or usable:
            shape = samples[name].shape
            layouts[name] = Layout.of(shape, self._origins[name].channels_first, size)
            if len(shape) == 4:  # Tokens that follow a convolution lie on its grid.
                size = layouts[name].height, layouts[name].width
        dense_inputs = {name for name in layouts if any(map(_WEIGHTED.search, self.tensors[name]))}
        taps = _chosen(layouts, samples, dense_inputs, depths)

        # A transformer that ends in its tokens is summarised by its class token, if it has one.
        last = next(reversed(layouts), None)
        if last and samples[last].ndim == 3 and (layouts[last].leading or not taps):
            inner = (tap for tap in taps if tap.name != pooling.EMBEDDING)
            return (*inner, Tap(pooling.EMBEDDING, last, layouts[last]))
        return taps

    def taps_of_format_3(self, samples: Mapping[str, np.ndarray]) -> tuple[Tap, ...]:
        """Repeats the choice of the release that wrote format 3, whose files do not state it."""
        floats = {name: values for name, values in samples.items() if values.dtype.kind == "f"}
        layouts = {name: Layout.in_format_3(values.shape) for name, values in floats.items()}
        dense_inputs = {node.input[0] for node in self._nodes if node.op_type in ("Gemm", "MatMul")}
        return _chosen(layouts, samples, dense_inputs, pooling.FORMAT_3.depths)

    def _follow(self, node: onnx.NodeProto) -> None:
        sources = [self._origins[name] for name in node.input if name in self._origins]
        # Of a residual sum's two inputs, the earlier one has not been rearranged by the branch.
        channels_first, is_raw = min(sources).channels_first, all(each.is_raw for each in sources)
        if _WEIGHTED.search(node.op_type):
            channels_first, is_raw = not _DENSE.search(node.op_type), False
        elif node.op_type == "Transpose":
            order = node.attribute[0].ints if node.attribute else [1, 0]
            channels_first ^= order[-1] != len(order) - 1
        self.scales_its_input |= (
            is_raw and len(sources) == 1 and bool(_SCALING.search(node.op_type))
        )
        for place, name in enumerate(node.output):
            # A quantiser's later outputs are its scale and zero point, and are not pixels.
            self._origins[name] = _Origin(len(self._nodes), channels_first, is_raw and not place)
        self._nodes.append(node)


def _chosen(
    layouts: Mapping[str, Layout],
    samples: Mapping[str, np.ndarray],
    dense_inputs: set[str],
    depths: int,
) -> tuple[Tap, ...]:
    names = list(layouts)
    maps = [names[index] for index in pooling.choose_maps(list(layouts.values()), depths)]
    vectors = [
        name
        for name in names
        if pooling.is_vector(samples[name].shape) and layouts[name].channels <= _WIDEST_VECTOR
    ]
    # The embedding is what a classifier's last layer reads. Without one, it is the last vector.
    hidden = [name for name in vectors if name in dense_inputs] or vectors[-1:]
    read = sorted(maps + pooling.evenly_spaced(hidden, depths), key=names.index)
    taps = [Tap(f"layer{number}", name, layouts[name]) for number, name in enumerate(read, start=1)]
    if read and read[-1] in hidden:
        taps[-1] = taps[-1]._replace(name=pooling.EMBEDDING)
    return tuple(taps)

"""Converts each part of a model with its own framework's converter."""

import contextlib
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.extend
import jax2onnx
import onnx
import onnxscript
from jax import Array

from abstraction_jax.models.pretrained import onnx_graph
from abstraction_jax.models.pretrained.hub.pictures import PictureModel
from abstraction_jax.models.pretrained.hub.sequences import SequenceModel
from abstraction_jax.models.pretrained.network import PretrainedNetwork
from abstraction_jax.models.pretrained.onnx_model import OnnxModel

OPSET = 21


def of_function(
    function: Callable[..., list[Array]], shapes: Sequence[tuple[int, ...]]
) -> onnx.ModelProto:
    """Converts a JAX function of one example to a graph of any number of them."""
    # Traced beforehand, it is only primitives, whatever a kind of column is written with.
    traced = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(shape, "float32") for shape in shapes))
    batched = jax.vmap(jax.extend.core.jaxpr_as_fun(traced))
    with _quietly():
        graph = jax2onnx.to_onnx(batched, [("batch", *shape) for shape in shapes], opset=OPSET)
    assert isinstance(graph, onnx.ModelProto)
    return graph


def of_network(network: PretrainedNetwork) -> onnx.ModelProto:
    """Returns a graph from prepared examples to the network's layers, in their order."""
    if isinstance(network, OnnxModel):
        graph = network.pooled_graph()
        opset = next(each.version for each in graph.opset_import if not each.domain)
        if opset != OPSET:
            graph = onnx.version_converter.convert_version(graph, OPSET)
        if network.mixes_examples:
            onnx_graph.run_examples_apart(graph.graph, network.signature)
        return graph

    assert isinstance(network, PictureModel | SequenceModel)
    import torch

    if isinstance(network, SequenceModel):
        sample, free = torch.from_numpy(network.module.sample), {0: "windows", 1: "length"}
    else:
        sample, free = torch.zeros(2, *network.module.encoder.image_input.shape), {0: "batch"}
    with _quietly(), network.encoder.exportable():
        program = torch.onnx.export(
            network.module,
            (sample,),
            opset_version=OPSET,
            dynamic_shapes=[free],
            verbose=False,
            # SigLIP 2 asserts its sizes with this operator, which the converter lacks.
            custom_translation_table={torch.ops.aten._is_all_true.default: _unchanged},
        )
    assert program
    return program.model_proto


def _unchanged(value: Any) -> Any:
    return onnxscript.opset21.Identity(value)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The converters warn of their own inner workings. The result is checked afterwards."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)

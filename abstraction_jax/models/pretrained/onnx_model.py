"""A network from any framework, as an ONNX file that ONNX Runtime runs."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError
from abstraction_jax.models.base import Layers
from abstraction_jax.models.pretrained import libraries, onnx_input, pooling
from abstraction_jax.models.pretrained.image_input import ImageInput
from abstraction_jax.models.pretrained.network import Forward
from abstraction_jax.models.pretrained.onnx_input import Signature
from abstraction_jax.models.pretrained.tapped import TappedNetwork

if TYPE_CHECKING:
    import onnx

    from abstraction_jax.models.pretrained.onnx_taps import Trunk

SUFFIX = ".onnx"

_GPU = "CUDAExecutionProvider"


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class OnnxModel(TappedNetwork):
    source: bytes | Path = dataclasses.field(repr=False)  # The graph, or our own copy of it.
    signature: Signature

    @classmethod
    def read(cls, path: Path, options: Mapping[str, str]) -> "OnnxModel":
        if not path.is_file():
            raise UserError(f"There is no ONNX file {path}.")
        libraries.require("onnx")
        from abstraction_jax.models.pretrained import onnx_graph

        content, signature = onnx_graph.read(path)
        try:
            image_input = onnx_input.input_of(signature, options)
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
        model = cls(
            name=path.name,
            digest=_identify(content, image_input),
            source=content,
            signature=signature,
            image_input=image_input,
            scheme=pooling.DEFAULT,
        )
        is_open = onnx_input.leaves_scaling_open(signature, options)
        if is_open and model._trunk(model._graph()).scales_its_input:
            raise UserError(
                f"{path} starts by scaling its input, so say what it expects: {path}:white=255 for "
                f"pixels from 0 to 255, {path}:white=1 for pixels from 0 to 1, or :mean= and :std=."
            )
        return model

    @property
    def features(self) -> int | None:
        return None if self.image_input else self.signature.shape[1]

    @functools.cached_property
    def content(self) -> bytes:
        """The graph with its weights, once it is known to be the one that `digest` names."""
        if isinstance(self.source, Path) and not self.source.is_file():
            raise UserError(
                f"The base {self.name} should be in {self.source}. A model in a work directory "
                "needs that directory. For one that stands alone, train with --out."
            )
        content = self.source.read_bytes() if isinstance(self.source, Path) else self.source
        if _identify(content, self.image_input) != self.digest:
            raise UserError(f"The stored copy of {self.name} has changed, so it cannot be used.")
        return content

    def pooled_graph(self) -> "onnx.ModelProto":
        """Returns a new model from prepared examples to an output `pooled/LAYER` for each layer.

        Its input is `signature`, whose batch size may be fixed.
        """
        libraries.require("onnx")
        from abstraction_jax.models.pretrained import onnx_graph

        model = self._graph()
        onnx_graph.add_pooling(model.graph, self.poolings)
        return model

    def describe(self) -> str:
        return super().describe() + (f" It gets {self.image_input}." if self.image_input else "")

    def examined(self) -> "OnnxModel":
        model = super().examined()
        # Dynamic quantisation takes one scale for a batch, which running examples apart mends.
        if model.mixes_examples and not any(
            "DynamicQuantize" in node.op_type for node in self._graph().graph.node
        ):
            raise UserError(
                f"What {self.name} gives for an input depends on chance or on the other inputs in "
                "its batch, as in training mode. Export it in evaluation mode."
            )
        return model

    @functools.cached_property
    def mixes_examples(self) -> bool:
        """Whether an example's layers change when the others in its batch do."""
        shape = (self.signature.shape[0] or 2, *self._shape)
        calm = np.random.default_rng(0).uniform(0, 2.5, shape)
        loud = np.concatenate([calm[:1], 100 * calm[1:]])
        results = (self._run(self._pooling_session, batch) for batch in (calm, loud))
        return not all(
            np.allclose(first[0], second[0], rtol=1e-4, atol=1e-6, equal_nan=True)
            for first, second in zip(*results, strict=True)
        )

    def require_intact(self) -> None:
        libraries.require("onnx")
        _ = self.content

    @contextlib.contextmanager
    def running(self) -> Iterator[Forward]:
        session = self._pooling_session
        names = [output.name.removeprefix("pooled/") for output in session.get_outputs()]
        # Examples run one at a time, so that none can change another's answer. A fixed batch is
        # filled with copies, and holds several examples only if the graph keeps them apart.
        size = self.signature.shape[0] or 1
        together = size if size > 1 and not self.mixes_examples else 1

        def forward(batch: np.ndarray) -> Layers:
            parts = []
            for start in range(0, len(batch), together):
                some = batch[start : start + together]
                results = self._run(session, np.resize(some, (size, *some.shape[1:])))
                if any(len(units) != size for units in results):
                    raise UserError(f"{self.name} does not have the layers that the model states.")
                parts.append([units[: len(some)] for units in results])
            return dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))

        try:
            yield functools.partial(map, forward)
        finally:
            if _GPU in session.get_providers():  # Only closing a session frees its GPU memory.
                vars(self).pop("_pooling_session", None)

    @functools.cached_property
    def _pooling_session(self) -> Any:
        return self._session(self.pooled_graph())

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.image_input.shape if self.image_input else (self.features or 0,)

    def find_taps(self) -> tuple[pooling.Tap, ...]:
        from abstraction_jax.models.pretrained import onnx_graph

        trunk = self._trunk(model := self._graph())
        onnx_graph.expose(model.graph, trunk.tensors)
        blank = np.ones((self.signature.shape[0] or 2, *self._shape))
        results = zip(trunk.tensors, self._run(self._session(model), blank), strict=True)
        samples = {
            name: values
            for name, values in results
            if isinstance(values, np.ndarray) and values.shape[:1] == blank.shape[:1]
        }
        if self.is_of_format_3:
            return trunk.taps_of_format_3(samples)
        size = (self.image_input.height, self.image_input.width) if self.image_input else (1, 1)
        if not (taps := trunk.taps(samples, size, self.scheme.depths)):
            raise UserError(f"{self.name} computes no vector or feature map for each example.")
        return taps

    def _graph(self) -> "onnx.ModelProto":
        from abstraction_jax.models.pretrained import onnx_graph

        return onnx_graph.parse(self.content, self.name)

    def _trunk(self, model: "onnx.ModelProto") -> "Trunk":
        from abstraction_jax.models.pretrained.onnx_taps import Trunk

        channels_first = bool(self.image_input and self.image_input.channels_first)
        return Trunk(model.graph, self.signature.name, channels_first)

    def _session(self, model: "onnx.ModelProto") -> Any:
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.log_severity_level = 4  # Errors reach the user as exceptions.
        # Threads that spin between batches would take the cores from decoding.
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers: list[Any] = ["CPUExecutionProvider"]
        if libraries.may_use_accelerator() and _GPU in onnxruntime.get_available_providers():
            providers.insert(0, (_GPU, {"use_tf32": 0}))  # Float32 would otherwise be rounded.
        with self._runtime_errors():
            return onnxruntime.InferenceSession(model.SerializeToString(), settings, providers)

    def _run(self, session: Any, inputs: np.ndarray) -> list[np.ndarray]:
        name, _, dtype = self.signature
        with self._runtime_errors():
            return session.run(None, {name: np.ascontiguousarray(inputs, dtype)})

    @contextlib.contextmanager
    def _runtime_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX Runtime's exceptions share no other base class.
            cause = libraries.first_line(error)
            raise UserError(f"ONNX Runtime cannot run {self.name} ({cause}).") from error


def _identify(content: bytes, image_input: ImageInput | None) -> str:
    stated = msgspec.to_builtins(image_input)
    if stated:
        del stated["resample"]  # Format 3's digests leave it out. It is part of the id.
    return digest([hashlib.sha256(content).hexdigest(), stated])

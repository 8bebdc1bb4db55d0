"""A network from any framework, as an ONNX file that ONNX Runtime runs."""

import contextlib
import dataclasses
import functools
import hashlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError
from abstraction_jax.models.base import Layers
from abstraction_jax.models.pretrained import libraries, pooling
from abstraction_jax.models.pretrained.image_input import ImageInput
from abstraction_jax.models.pretrained.network import Forward, PretrainedNetwork
from abstraction_jax.models.pretrained.onnx_input import Signature, input_of

if TYPE_CHECKING:
    import onnx

SUFFIX = ".onnx"

_GPU = "CUDAExecutionProvider"
_PROVIDERS = (_GPU, "CPUExecutionProvider")  # In order of preference.
_WIDEST_VECTOR = 16_384  # A wider one is a flattened map, which is read pooled.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class OnnxModel(PretrainedNetwork):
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
            image_input = input_of(signature, options)
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
        return cls(
            name=path.name,
            digest=_identify(content, image_input),
            source=content,
            signature=signature,
            image_input=image_input,
            scheme=pooling.DEFAULT,
        )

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

        model = onnx_graph.parse(self.content)
        onnx_graph.add_pooling(model.graph, self.poolings)
        return model

    def describe(self) -> str:
        return super().describe() + (f" It gets {self.image_input}." if self.image_input else "")

    def require_intact(self) -> None:
        libraries.require("onnx")
        _ = self.content

    @contextlib.contextmanager
    def running(self) -> Iterator[Forward]:
        session = self._pooling_session
        names = [output.name.removeprefix("pooled/") for output in session.get_outputs()]

        def forward(batch: np.ndarray) -> Layers:
            size, parts = self.signature.shape[0] or len(batch), []
            for start in range(0, len(batch), size):  # A fixed batch size is met by repeating.
                parts.append(self._run(session, batch[(start + np.arange(size)) % len(batch)]))
            joined = (np.concatenate(each)[: len(batch)] for each in zip(*parts, strict=True))
            return dict(zip(names, joined, strict=True))

        try:
            yield forward
        finally:
            if _GPU in session.get_providers():  # Only closing it gives its memory back.
                vars(self).pop("_pooling_session", None)

    @functools.cached_property
    def _pooling_session(self) -> Any:
        return self._session(self.pooled_graph())

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.image_input.shape if self.image_input else (self.features or 0,)

    def find_taps(self) -> tuple[pooling.Tap, ...]:
        from abstraction_jax.models.pretrained import onnx_graph

        model = onnx_graph.parse(self.content)
        trunk = onnx_graph.trunk(model.graph, self.signature.name)
        onnx_graph.expose(model.graph, trunk)
        blank = np.ones((self.signature.shape[0] or 2, *self._shape))
        shapes = {
            name: values.shape
            for name, values in zip(trunk, self._run(self._session(model), blank), strict=True)
            if np.asarray(values).dtype.kind == "f" and np.shape(values)[:1] == blank.shape[:1]
        }
        names = list(shapes)
        layouts, depths = [pooling.Layout.of(each) for each in shapes.values()], self.scheme.depths
        maps = [names[index] for index in pooling.choose_maps(layouts, depths)]
        vectors = [
            name
            for name, shape in shapes.items()
            if pooling.is_vector(shape) and math.prod(shape[1:]) <= _WIDEST_VECTOR
        ]
        # A classifier's last layer reads its embedding. A network without one ends in it.
        dense_inputs = onnx_graph.dense_inputs(model.graph)
        hidden = [name for name in vectors if name in dense_inputs] or vectors[-1:]
        if not maps + hidden:
            raise UserError(f"{self.name} computes no vector or feature map for each example.")
        read = sorted(maps + pooling.evenly_spaced(hidden, depths), key=names.index)
        tensors = {f"layer{number}": name for number, name in enumerate(read, start=1)}
        if read[-1] in hidden:
            tensors[pooling.EMBEDDING] = tensors.pop(f"layer{len(read)}")
        return tuple(
            pooling.Tap(ours, theirs, layouts[names.index(theirs)])
            for ours, theirs in tensors.items()
        )

    def _session(self, model: "onnx.ModelProto") -> Any:
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.log_severity_level = 4  # Errors reach the user as exceptions.
        # Threads that spin between batches would take the cores from decoding.
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [name for name in _PROVIDERS if name in onnxruntime.get_available_providers()]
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

"""A Hugging Face model of texts or sounds as a base.

Only windows of one length share a batch, so nothing is ever padded to suit another example.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np

from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.dataset import Split
from abstraction_jax.data.examples import Examples
from abstraction_jax.data.kinds import sounds
from abstraction_jax.data.kinds.sounds import Sounds
from abstraction_jax.data.kinds.texts import Texts
from abstraction_jax.data.labels import Label
from abstraction_jax.data.originals import Originals
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError
from abstraction_jax.models.pretrained.hub import sequence_scheme, snapshots
from abstraction_jax.models.pretrained.hub.model import HubModel, in_words
from abstraction_jax.models.pretrained.hub.sequence_scheme import Scheme, in_windows
from abstraction_jax.models.pretrained.network import Forward, Summary
from abstraction_jax.models.pretrained.pooling import EMBEDDING

if TYPE_CHECKING:
    from abstraction_jax.models.pretrained.hub.sequence_encoders import SequenceEncoder
    from abstraction_jax.models.pretrained.hub.sequence_module import PooledModule

OPTIONS = {Texts.NAME: ("precision", "prompt"), Sounds.NAME: ("precision",)}

_IN_A_BATCH = {Texts.NAME: 1024, Sounds.NAME: 20 * sounds.RATE}  # Tokens or samples
_TEXTS_PREPARED_AT_ONCE = 512  # Among so many, most texts find others of their length.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SequenceModel(HubModel["SequenceEncoder"]):
    scheme: Scheme

    @classmethod
    def of(cls, snapshot: snapshots.Snapshot, options: Mapping[str, str]) -> Self:
        scheme = sequence_scheme.FOR_SOUNDS
        if snapshots.kind_of(snapshot.source, snapshot.folder) == Texts.NAME:
            try:
                scheme = sequence_scheme.for_texts(snapshot, options.get("prompt"))
            except (ValueError, TypeError, LookupError, msgspec.ValidationError) as error:
                raise UserError(
                    f"The settings of {snapshot.source} are unusable: {error}"
                ) from error
        # The default is float32, since rounding in bfloat16 would make answers depend on the batch.
        return cls._pinned(snapshot, options.get("precision", "float32"), scheme=scheme)

    @functools.cached_property
    def id(self) -> str:
        return digest([self.digest, self.precision, msgspec.to_builtins(self.scheme)])

    @property
    def kind(self) -> str:
        return self.scheme.kind

    def describe(self) -> str:
        scheme = self.scheme
        if scheme.kind == Sounds.NAME:
            return self._described(f"whole clips, {scheme.window / sounds.RATE:g} s at a time,")
        prompt = f" after {scheme.prompt!r}" if scheme.prompt else ""
        return self._described(f"whole texts{prompt}, {scheme.window} tokens at a time,")

    def examined(self) -> Self:
        layers = self._new_module().widths
        return dataclasses.replace(self, layers=layers, precision=self._native_precision)

    @property
    def summary(self) -> Summary:
        return {"id": self.id, "layers": self.layers}

    def as_in(self, summary: Summary) -> Self | None:
        is_same = summary.get("id") == self.id
        return dataclasses.replace(self, layers=summary["layers"]) if is_same else None

    @functools.cached_property
    def module(self) -> "PooledModule":
        """A PyTorch module from one example's windows to its layers, by name."""
        module = self._new_module()
        if list(module.widths.items()) != list(self.layers.items()):
            raise UserError(f"{self.name} does not have the layers that the model states.")
        return module

    def prepare(self, original: Any) -> np.ndarray:
        return in_windows(self.module.sequence(original), self.module.window)

    def batch_size(self, shape: tuple[int, ...]) -> int:
        return max(_IN_A_BATCH[self.kind] // math.prod(shape), 1)

    @property
    def prepared_at_once(self) -> int:
        return _TEXTS_PREPARED_AT_ONCE if self.kind == Texts.NAME else super().prepared_at_once

    def running(self) -> contextlib.AbstractContextManager[Forward]:
        return self.module.running(self._runs_in_bfloat16, _IN_A_BATCH[self.kind])

    def name_vectors(self, classes: Sequence[Label]) -> np.ndarray | None:
        names = in_words(classes)
        return self._vectors_of(names, self._encode) if names and self.kind == Texts.NAME else None

    def _encode(self, texts: list[str]) -> np.ndarray:
        given = Texts(TaskCard("", (), ()), Examples("The classes' names", list(texts)))
        split = Split(np.empty((len(texts), 0)), np.zeros(len(texts)), Originals.of_whole(given))
        vectors = self.activations(split, {})[EMBEDDING]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _load(self, folder: Path) -> "SequenceEncoder":
        from abstraction_jax.models.pretrained.hub import sequence_encoders

        return sequence_encoders.load(self.name, folder, self.kind)

    def _new_module(self) -> "PooledModule":
        encoder = self.encoder  # Loading comes first, since it reports a missing PyTorch clearly.
        from abstraction_jax.models.pretrained.hub import sequence_module

        return sequence_module.PooledModule(self.name, encoder, self.scheme)

"""A Hugging Face model of pictures as a base."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec
import numpy as np

from abstraction_jax.data import pixels
from abstraction_jax.data.labels import Label
from abstraction_jax.errors import UserError
from abstraction_jax.models.pretrained import pooling
from abstraction_jax.models.pretrained.hub import snapshots
from abstraction_jax.models.pretrained.hub.model import HubModel, in_words
from abstraction_jax.models.pretrained.network import BATCH_SIZE, Forward
from abstraction_jax.models.pretrained.tapped import TappedNetwork

if TYPE_CHECKING:
    from abstraction_jax.models.pretrained.hub.picture_module import PictureEncoder, PooledModule

OPTIONS = ("precision", "crop")

_USUAL_VALUES = 3 * 224 * 224  # Larger pictures than this are run fewer at a time.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class PictureModel(HubModel["PictureEncoder"], TappedNetwork):
    # Whether it can put a text in the space of its embedding, as CLIP can.
    has_text_tower: bool = False

    @classmethod
    def of(cls, snapshot: snapshots.Snapshot, options: Mapping[str, str]) -> Self:
        return cls._pinned(
            snapshot,
            options.get("precision", "bfloat16"),
            scheme=pooling.DEFAULT,
            has_text_tower=snapshots.has_text_tower(snapshot.folder),
        )

    def _load(self, folder: Path) -> "PictureEncoder":
        from abstraction_jax.models.pretrained.hub import picture_module

        return picture_module.load(self.name, folder)

    @functools.cached_property
    def module(self) -> "PooledModule":
        """A PyTorch module from a batch of prepared pictures to the pooled layers, by name."""
        if self.image_input and self.image_input.shape != self.encoder.image_input.shape:
            raise UserError(f"{self.name} does not take the pictures that the model states.")
        from abstraction_jax.models.pretrained.hub import picture_module

        return picture_module.PooledModule(self.encoder, self.poolings)

    def examined(self) -> Self:
        image_input, precision = self.encoder.image_input, self._native_precision
        return dataclasses.replace(super().examined(), image_input=image_input, precision=precision)

    def cropped(self, crop: float | None) -> Self:
        """Returns it with that crop in place of the one that its image processor makes."""
        assert self.image_input
        image_input = msgspec.structs.replace(self.image_input, crop=crop)
        return dataclasses.replace(self, image_input=image_input)

    def find_taps(self) -> tuple[pooling.Tap, ...]:
        *states, embedding = (
            pooling.Tap(name, name, self._layout(shape))
            for name, shape in self.encoder.shapes.items()
        )
        chosen = pooling.choose_maps([tap.layout for tap in states], self.scheme.depths)
        return (*(states[index] for index in chosen), embedding)

    def name_vectors(self, classes: Sequence[Label]) -> np.ndarray | None:
        if not self.has_text_tower:
            return None
        names = in_words(classes)
        if self.carried or not names or not snapshots.fetch_tokenizer(self._snapshot):
            return np.zeros((self.layers[pooling.EMBEDDING], len(classes)), np.float32)
        return self._vectors_of([f"a photo of {name}." for name in names], self._encode_texts)

    def _encode_texts(self, texts: list[str]) -> list[np.ndarray]:
        from abstraction_jax.models.pretrained.hub import picture_module

        return picture_module.text_vectors(self.name, self._folder, texts)

    def prepare(self, picture: pixels.Photo) -> np.ndarray:
        if self.image_input is None:
            return self.encoder.prepare(pixels.in_rgb(picture))
        return super().prepare(picture)

    def batch_size(self, shape: tuple[int, ...]) -> int:
        from abstraction_jax.models.pretrained.hub import torch_device

        count = BATCH_SIZE if torch_device.chosen().type == "cpu" else self.prepared_at_once
        return max(count * _USUAL_VALUES // max(math.prod(shape), _USUAL_VALUES), 1)

    def running(self) -> contextlib.AbstractContextManager[Forward]:
        return self.module.running(self._runs_in_bfloat16)

    @property
    def _snapshot(self) -> snapshots.Snapshot:
        return snapshots.Snapshot(self.source, self.revision, self._folder)

    def _layout(self, shape: pooling.Shape) -> pooling.Layout:
        if self.is_of_format_3:
            return pooling.Layout.in_format_3(shape)
        _, height, width = self.encoder.image_input.shape
        # A map's two axes of positions are those that have the picture's proportions.
        misfits = [abs(a / b - height / width) for a, b in itertools.pairwise(shape[1:])]
        channels_first = len(shape) == 4 and misfits[1] <= misfits[0]
        return pooling.Layout.of(shape, channels_first, (height, width))

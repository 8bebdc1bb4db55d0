"""A pretrained network of pictures or vectors, whose layers are pooled from some of its tensors."""

import abc
import dataclasses
import functools
from typing import Self

import msgspec
import numpy as np

from abstraction_jax.data import pixels
from abstraction_jax.data.kinds.pictures import Pictures
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError
from abstraction_jax.models.pretrained import pooling
from abstraction_jax.models.pretrained.image_input import ImageInput
from abstraction_jax.models.pretrained.network import PretrainedNetwork, Summary


class _Found(msgspec.Struct):
    digest: str
    precision: str
    image_input: ImageInput | None
    scheme: pooling.Scheme
    layers: dict[str, int]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TappedNetwork(PretrainedNetwork):
    """All its inputs have one shape, and so have its tensors.

    Attributes:
        image_input: how its pictures are prepared. It is None if the network takes vectors, and
            for a hub model of format 3, which leaves that to its own image processor.
        scheme: how its tensors are pooled.
    """

    image_input: ImageInput | None = None
    scheme: pooling.Scheme = dataclasses.field(repr=False)

    @functools.cached_property
    def id(self) -> str:
        if self.is_of_format_3:
            return digest([self.digest, self.precision])
        reading = msgspec.to_builtins([self.image_input, self.scheme])
        return digest([self.digest, self.precision, *reading])

    @property
    def is_of_format_3(self) -> bool:
        """Whether it was first stored in that format, and so must be read as it was then."""
        return self.scheme.taps is None

    @functools.cached_property
    def poolings(self) -> dict[str, pooling.Pooling]:
        """How each layer is made. Format 3 does not state its taps, so they are found again."""
        taps = self.scheme.taps or self.find_taps()
        found = pooling.plan(msgspec.structs.replace(self.scheme, taps=taps))
        if [(name, pool.width) for name, pool in found.items()] != list(self.layers.items()):
            raise UserError(f"{self.name} does not have the layers that the model states.")
        return found

    @property
    def kind(self) -> str:
        return "" if self.features else Pictures.NAME

    def describe(self) -> str:
        return self._described("vectors as they are" if self.features else "each original picture")

    def examined(self) -> Self:
        scheme = msgspec.structs.replace(self.scheme, taps=self.find_taps())
        layers = {name: pool.width for name, pool in pooling.plan(scheme).items()}
        return dataclasses.replace(self, scheme=scheme, layers=layers)

    @property
    def summary(self) -> Summary:
        return {name: msgspec.to_builtins(getattr(self, name)) for name in _Found.__struct_fields__}

    def as_in(self, summary: Summary) -> Self | None:
        try:
            found = msgspec.convert(summary, _Found)
        except msgspec.ValidationError:  # It is of another kind, or an earlier release wrote it.
            return None
        is_same = found.digest == self.digest
        is_precise = found.precision in (self.precision, "float32")
        is_pooled_alike = msgspec.structs.replace(found.scheme, taps=()) == self.scheme
        if is_same and is_precise and is_pooled_alike and found.scheme.taps:
            return dataclasses.replace(self, **msgspec.structs.asdict(found))
        return None

    @abc.abstractmethod
    def find_taps(self) -> tuple[pooling.Tap, ...]:
        """Chooses the tensors to read."""

    def prepare(self, picture: pixels.Photo) -> np.ndarray:
        assert self.image_input
        return self.image_input(pixels.in_rgb(picture) if self.is_of_format_3 else picture)

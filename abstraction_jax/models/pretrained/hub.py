"""An image model from the Hugging Face hub or a local folder, run by `transformers`."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from PIL import Image

from abstraction_jax.errors import UserError
from abstraction_jax.models.pretrained import hub_files, libraries, pooling
from abstraction_jax.models.pretrained.network import Forward, PretrainedNetwork

if TYPE_CHECKING:
    from abstraction_jax.models.pretrained.hub_module import Encoder, PooledModule

PREFIX = "hf:"
OPTIONS = ("precision", "crop")


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class HubModel(PretrainedNetwork):
    """Names a model's files. They are fetched, and checked against `digest`, when first needed."""

    source: str  # A name on the hub, or an absolute folder.
    revision: str | None  # The commit, or None for a folder.

    @classmethod
    def pinned(cls, location: str, options: Mapping[str, str]) -> "HubModel":
        """Returns what `FOLDER` or `NAME[@REVISION]` holds now."""
        if (precision := options.get("precision", "bfloat16")) not in ("bfloat16", "float32"):
            raise UserError(f"precision must be float32 or bfloat16, not {precision}.")
        libraries.require("hub")
        if location and (folder := Path(location).expanduser().resolve()).is_dir():
            name, source, revision = folder.name, str(folder), None
        else:
            name, _, asked = location.partition("@")
            folder = hub_files.download(name, asked or None)
            source, revision = name, folder.name
        digest = hub_files.identify(source, folder)
        return cls(
            name=PREFIX + name,
            digest=digest,
            precision=precision,
            scheme=pooling.DEFAULT,
            source=source,
            revision=revision,
        )

    @functools.cached_property
    def encoder(self) -> "Encoder":
        folder = self._folder
        from abstraction_jax.models.pretrained import hub_module

        return hub_module.load(self.name, folder, self.digest)

    @functools.cached_property
    def module(self) -> "PooledModule":
        """A PyTorch module from a batch of prepared pictures to the pooled layers, by name."""
        encoder = self.encoder
        from abstraction_jax.models.pretrained import hub_module

        return hub_module.PooledModule(encoder, self.poolings)

    def examined(self) -> "HubModel":
        precision = self.precision if self.module.has_bfloat16() else "float32"
        image_input = self.encoder.image_input
        return dataclasses.replace(super().examined(), precision=precision, image_input=image_input)

    def cropped(self, crop: float | None) -> "HubModel":
        """Returns it with that crop in place of the one that its image processor makes."""
        assert self.image_input
        image_input = msgspec.structs.replace(self.image_input, crop=crop)
        return dataclasses.replace(self, image_input=image_input)

    def find_taps(self) -> tuple[pooling.Tap, ...]:
        *states, embedding = (
            pooling.Tap(name, name, pooling.Layout.of(shape))
            for name, shape in self.encoder.shapes.items()
        )
        chosen = pooling.choose_maps([tap.layout for tap in states], self.scheme.depths)
        return (*(states[index] for index in chosen), embedding)

    def require_intact(self) -> None:
        _ = self._folder

    def prepare(self, picture: Image.Image) -> np.ndarray:
        return super().prepare(picture) if self.image_input else self.encoder.prepare(picture)

    def running(self) -> contextlib.AbstractContextManager[Forward]:
        return self.module.running(self.precision == "bfloat16" and self.module.has_bfloat16())

    @functools.cached_property
    def _folder(self) -> Path:
        """Where the files are, once they are known to be those that were pinned."""
        libraries.require("hub")
        if self.revision:
            folder = hub_files.download(self.source, self.revision)
        elif not (folder := Path(self.source)).is_dir():
            raise UserError(
                f"The base {self.name} was in the folder {folder}, which is gone. Put that folder "
                "back, or beside the model file."
            )
        if hub_files.identify(self.source, folder) != self.digest:
            raise UserError(
                f"The files of {self.name} in {folder} have changed since the model was trained on "
                "them, so its answers would be wrong. Restore them, or train again."
            )
        return folder

"""An image model from the Hugging Face hub or a local folder, run by `transformers`."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import math
import re
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from abstraction_jax import files
from abstraction_jax.data import pixels
from abstraction_jax.data.labels import Label
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError
from abstraction_jax.models.pretrained import hub_files, libraries, pooling
from abstraction_jax.models.pretrained.network import Forward, PretrainedNetwork

if TYPE_CHECKING:
    from abstraction_jax.models.pretrained.hub_module import Encoder, PooledModule

PREFIX = "hf:"
OPTIONS = ("precision", "crop")

_ENCODERS_KEPT = 4
_encoders: dict[str, "Encoder"] = {}  # By digest, with the one that was loaded last at the end.
_text_vectors: dict[tuple[str, str], np.ndarray] = {}  # By digest and text.
_loading = threading.Lock()
_AS_ONE_FILE = (
    "On a machine where the model works, --mode=export --model=MODEL --out=whole.npz (aj.export) "
    "writes one file that holds its bases too."
)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class HubModel(PretrainedNetwork):
    """Names a model's files. They are fetched, and checked against `digest`, when first needed.

    Attributes:
        source: a name on the hub, or an absolute folder.
        revision: the commit, or None for a folder.
        has_text_tower: whether it can put a text in the space of its embedding, as CLIP can.
        carried: the bytes of its files by name, if it came from a model file that holds them.
    """

    source: str
    revision: str | None
    has_text_tower: bool = False
    carried: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict, repr=False)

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
            try:
                folder = hub_files.download(name, asked or None)
            except hub_files.NotDownloadedError as error:
                raise UserError(
                    f"{error} Check the name and the network. Without one, run `hf download {name} "
                    "--local-dir FOLDER` elsewhere, copy that folder here, and give hf:FOLDER."
                ) from error
            source, revision = name, folder.name
        return cls(
            name=PREFIX + name,
            digest=hub_files.identify(source, folder),
            precision=precision,
            scheme=pooling.DEFAULT,
            source=source,
            revision=revision,
            has_text_tower=hub_files.has_text_tower(folder),
        )

    @functools.cached_property
    def encoder(self) -> "Encoder":
        libraries.require("hub")
        with _loading:
            if self.digest not in _encoders:
                from abstraction_jax.models.pretrained import hub_module

                with self._unpacked() as folder:
                    _encoders[self.digest] = hub_module.load(self.name, folder)
                for old in list(_encoders)[:-_ENCODERS_KEPT]:
                    del _encoders[old]
            return _encoders[self.digest]

    @functools.cached_property
    def module(self) -> "PooledModule":
        """A PyTorch module from a batch of prepared pictures to the pooled layers, by name."""
        sizes = {name: math.prod(shape[1:]) for name, shape in self.encoder.shapes.items()}
        for tensor, layout, *_ in self.poolings.values():
            if sizes.get(tensor) != layout.positions * layout.channels:
                raise UserError(f"{self.name} does not have the layers that the model states.")
        if self.image_input and self.image_input.shape != self.encoder.image_input.shape:
            raise UserError(f"{self.name} does not take the pictures that the model states.")
        from abstraction_jax.models.pretrained import hub_module

        return hub_module.PooledModule(self.encoder, self.poolings)

    def examined(self) -> "HubModel":
        model = dataclasses.replace(super().examined(), image_input=self.encoder.image_input)
        precision = self.precision if model.module.has_bfloat16() else "float32"
        return dataclasses.replace(model, precision=precision)

    def cropped(self, crop: float | None) -> "HubModel":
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
        is_named = all(isinstance(name, str) and not name.isdecimal() for name in classes)
        if (
            self.carried
            or not is_named
            or not hub_files.has_tokenizer(self._folder, self.source, self.revision)
        ):
            return np.zeros((self.layers[pooling.EMBEDDING], len(classes)), np.float32)
        texts = [f"a photo of {re.sub('[-_]', ' ', str(name)).lower()}." for name in classes]
        if new := [text for text in texts if (self.digest, text) not in _text_vectors]:
            from abstraction_jax.models.pretrained import hub_module

            for text, vector in zip(new, hub_module.text_vectors(self._folder, new), strict=True):
                _text_vectors[self.digest, text] = vector
        return np.stack([_text_vectors[self.digest, text] for text in texts], axis=1)

    def require_intact(self) -> None:
        libraries.require("hub")
        if not self.carried:
            _ = self._folder
            return
        hashes = {
            name: hashlib.sha256(file.data).hexdigest() for name, file in self.carried.items()
        }
        if digest(hashes) != self.digest:
            raise UserError(f"The stored copy of {self.name} has changed, so it cannot be used.")

    def contents(self) -> Mapping[str, np.ndarray]:
        """Returns the bytes of its files, by name."""
        paths = [] if self.carried else hub_files.files_in(self._folder)
        return self.carried or {path.name: np.memmap(path, np.uint8, "r") for path in paths}

    def prepare(self, picture: pixels.Photo) -> np.ndarray:
        if self.image_input is None:
            return self.encoder.prepare(pixels.in_rgb(picture))
        return super().prepare(picture)

    def running(self) -> contextlib.AbstractContextManager[Forward]:
        return self.module.running(self.precision == "bfloat16" and self.module.has_bfloat16())

    def _layout(self, shape: pooling.Shape) -> pooling.Layout:
        if self.is_of_format_3:
            return pooling.Layout.in_format_3(shape)
        _, height, width = self.encoder.image_input.shape
        # A map's two axes of positions are those that have the picture's proportions.
        misfits = [abs(a / b - height / width) for a, b in itertools.pairwise(shape[1:])]
        channels_first = len(shape) == 4 and misfits[1] <= misfits[0]
        return pooling.Layout.of(shape, channels_first, (height, width))

    @contextlib.contextmanager
    def _unpacked(self) -> Iterator[Path]:
        """Gives a folder with its files, which is the only form that `transformers` loads."""
        self.require_intact()
        if not self.carried:
            yield self._folder
            return
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for name, content in self.carried.items():
                files.write_bytes(Path(folder, name), content.tobytes())
            yield Path(folder)

    @functools.cached_property
    def _folder(self) -> Path:
        """Where the files are, once they are known to be those that were pinned."""
        libraries.require("hub")
        if self.revision:
            try:
                folder = hub_files.download(self.source, self.revision)
            except UserError as error:
                raise UserError(f"{error} {_AS_ONE_FILE}") from error
        elif not (folder := Path(self.source)).is_dir():
            raise UserError(
                f"The base {self.name} was in the folder {folder}, which is gone. Put that folder "
                f"back, or beside the model file. {_AS_ONE_FILE}"
            )
        if hub_files.identify(self.source, folder) != self.digest:
            raise UserError(
                f"The files of {self.name} in {folder} have changed since the model was trained on "
                "them, so its answers would be wrong. Restore them, or train again."
            )
        return folder

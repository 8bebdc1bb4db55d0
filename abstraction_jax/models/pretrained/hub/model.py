"""What every Hugging Face base is: files that are pinned, fetched when needed, and loaded once."""

import abc
import contextlib
import dataclasses
import functools
import hashlib
import re
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np

from abstraction_jax import files
from abstraction_jax.data.labels import Label
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError
from abstraction_jax.models.pretrained import libraries
from abstraction_jax.models.pretrained.hub import snapshots
from abstraction_jax.models.pretrained.network import PretrainedNetwork

PREFIX = "hf:"

Loaded = TypeVar("Loaded")

_ENCODERS_KEPT = 6
_encoders: dict[str, Any] = {}  # By digest, with the one that was loaded last at the end.
_text_vectors: dict[tuple[str, str], np.ndarray] = {}  # By a base's id and a text.
_loading = threading.Lock()
_AS_ONE_FILE = (
    "On a machine where the model works, --mode=export --model=MODEL --out=whole.npz (aj.export) "
    "writes one file that holds its bases too."
)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class HubModel(PretrainedNetwork, Generic[Loaded]):
    """Names a model's files. They are fetched, and checked against `digest`, when first needed.

    Attributes:
        source: a name on the hub, or an absolute folder.
        revision: the commit, or None for a folder.
        carried: the bytes of its files by name, if it came from a model file that holds them.
    """

    source: str
    revision: str | None
    carried: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict, repr=False)

    @classmethod
    def _pinned(cls, snapshot: snapshots.Snapshot, precision: str, **fields: Any) -> Self:
        if precision not in ("bfloat16", "float32"):
            raise UserError(f"precision must be float32 or bfloat16, not {precision}.")
        source, revision, folder = snapshot
        return cls(
            name=PREFIX + (source if revision else folder.name),
            digest=snapshots.identify(source, folder),
            precision=precision,
            source=source,
            revision=revision,
            **fields,
        )

    @functools.cached_property
    def encoder(self) -> Loaded:
        libraries.require("hub")
        with _loading:
            if self.digest not in _encoders:
                with self._unpacked() as folder:
                    _encoders[self.digest] = self._load(folder)
                for old in list(_encoders)[:-_ENCODERS_KEPT]:
                    del _encoders[old]
            return _encoders[self.digest]

    @abc.abstractmethod
    def _load(self, folder: Path) -> Loaded: ...

    @property
    def _runs_in_bfloat16(self) -> bool:
        from abstraction_jax.models.pretrained.hub import torch_device

        return self.precision == "bfloat16" and torch_device.has_bfloat16()

    @property
    def _native_precision(self) -> str:
        return "bfloat16" if self._runs_in_bfloat16 else "float32"

    def _vectors_of(
        self, texts: list[str], encode: Callable[[list[str]], Iterable[np.ndarray]]
    ) -> np.ndarray:
        """Returns (width, texts), and encodes only the texts that this process has not met."""
        if new := [text for text in texts if (self.id, text) not in _text_vectors]:
            for text, vector in zip(new, encode(new), strict=True):
                _text_vectors[self.id, text] = vector
        return np.stack([_text_vectors[self.id, text] for text in texts], axis=1)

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
        paths = [] if self.carried else snapshots.files_in(self._folder)
        return self.carried or {path.name: np.memmap(path, np.uint8, "r") for path in paths}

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
                folder = snapshots.download(self.source, self.revision)
            except UserError as error:
                raise UserError(f"{error} {_AS_ONE_FILE}") from error
        elif not (folder := Path(self.source)).is_dir():
            raise UserError(
                f"The base {self.name} was in the folder {folder}, which is gone. Put that folder "
                f"back, or beside the model file. {_AS_ONE_FILE}"
            )
        if snapshots.identify(self.source, folder) != self.digest:
            raise UserError(
                f"The files of {self.name} in {folder} have changed since the model was trained on "
                "them, so its answers would be wrong. Restore them, or train again."
            )
        return folder


def in_words(classes: Iterable[Label]) -> list[str]:
    """Returns names such as Sea_Lion as plain words, or none if some class is only a number."""
    names = [re.sub("[-_]", " ", str(name)).lower() for name in classes]
    return names if all(any(map(str.isalpha, name)) for name in names) else []

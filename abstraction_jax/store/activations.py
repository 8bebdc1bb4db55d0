"""Keeps each base's activations on each split, for all jobs and commands to map into memory."""

import os
import shutil
import zlib
from pathlib import Path

import numpy as np

from abstraction_jax import files, jax_state
from abstraction_jax.data.dataset import Split
from abstraction_jax.digests import digest
from abstraction_jax.models.base import Base, Layers, Stored, in_chunks
from abstraction_jax.models.pretrained.network import PretrainedNetwork, among
from abstraction_jax.store.workdir import Store

_ARRAY, _RECORD = "layers.npy", "layers.json"
_FRACTION_UNCOUNTED = 0.01  # This much of the free room may be filled without counting the files.


class ActivationStore:
    """A `Stored` that computes what it lacks, and evicts the least recently used files."""

    def __init__(self, store: Store) -> None:
        self._store, self._pretrained = store, store.pretrained()
        self._opened: dict[Path, Layers | None] = {}
        self._spare = 0.0  # The bytes that may be added before the files are counted again.

    def __call__(self, base: Base, examples: Split) -> Layers | None:
        if isinstance(base, PretrainedNetwork):
            return self._pretrained(base, examples)
        # Devices round differently, so each kind of device keeps activations of its own.
        described = [base.id, examples.digest, jax_state.platform()]
        originals = (network.keys(examples) for network in among(base.bases))
        folder = self._store.activations / digest(described, *originals)
        if folder not in self._opened:
            with self._store.lock(folder / "lock"):
                self._opened[folder] = _read(folder) or self._computed(folder, base, examples)
        return self._opened[folder]

    def _computed(self, folder: Path, base: Base, examples: Split) -> Layers | None:
        """Returns None if there is no room, and the caller then runs the base itself."""
        if not self._make_room(4 * len(examples) * sum(base.layers.values())):
            return None
        checksum, row = 0, None
        with files.replacing(folder / _ARRAY) as file:
            for _, found in in_chunks([base], examples, self._but(base)):
                layers = found[base.id]
                if row is None:
                    row = [(name, "<f4", units.shape[1:]) for name, units in layers.items()]
                    header = {"descr": row, "fortran_order": False, "shape": (len(examples),)}
                    np.lib.format.write_array_header_2_0(file, header)
                content = np.concatenate(list(layers.values()), axis=1).tobytes()
                checksum = zlib.crc32(content, checksum)
                file.write(content)
        files.write_json(folder / _RECORD, {"checksum": checksum})
        return _read(folder)

    def _but(self, new: Base) -> Stored:
        """Looks up every base except the one whose activations are being computed."""
        return lambda base, examples: None if base is new else self(base, examples)

    def _make_room(self, needed: int) -> bool:
        self._spare -= needed
        if self._spare > 0:
            return True
        with self._store.locked():
            finished = sorted(self._store.activations.glob(f"*/{_RECORD}"), key=os.path.getmtime)
            sizes = {path: sum(map(os.path.getsize, path.parent.glob(_ARRAY))) for path in finished}
            free = shutil.disk_usage(self._store.activations).free
            budget = min(self._store.activations_gb * 1e9, (free + sum(sizes.values())) / 2)
            while needed <= budget < needed + sum(sizes.values()):
                del sizes[oldest := next(iter(sizes))]
                shutil.rmtree(oldest.parent, ignore_errors=True)
            # Other processes write here too, so only a little of the free room is relied on.
            self._spare = _FRACTION_UNCOUNTED * (budget - needed - sum(sizes.values()))
            return needed <= budget


def _read(folder: Path) -> Layers | None:
    """Returns None if the activations are missing or damaged."""
    try:
        checksum = files.read_json(folder / _RECORD)["checksum"]
        rows = np.load(folder / _ARRAY, mmap_mode="r")
        (folder / _RECORD).touch()
    except (OSError, *files.ARCHIVE_ERRORS):
        return None
    intact = zlib.crc32(rows.view(np.uint8)) == checksum
    return {name: np.asarray(rows[name]) for name in rows.dtype.names} if intact else None

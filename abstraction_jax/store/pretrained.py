"""Keeps pretrained networks' pooled layers, in one file for each network and example.

So no example is run twice, whatever split, seed or task it is part of, and a pass that is stopped
loses one batch. A file ends in its checksum, which makes locks and atomic writes needless.
"""

import contextlib
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import platformdirs

from abstraction_jax import files, progress
from abstraction_jax.data.dataset import Split
from abstraction_jax.errors import UserError
from abstraction_jax.models.base import Base, Layers
from abstraction_jax.models.pretrained import network as networks
from abstraction_jax.models.pretrained import opening, pooling
from abstraction_jax.models.pretrained.network import PretrainedNetwork

CACHE_GB = 4.0

Cache = files.Location | bool  # A folder, True for the usual one, or False for none.

_SUFFIX, _SUMMARY = ".layers", "network.json"
_MOST_BYTES_IN_MEMORY = 250_000_000  # More examples than that are gathered in a temporary file.


class PretrainedStore:
    """A `Stored` for pretrained networks, which computes what it lacks."""

    def __init__(self, folder: Path, limit_gb: float) -> None:
        self._folder, self._limit = folder, limit_gb * 1e9
        self._used: set[Path] = set()
        self._has_grown = False

    def examined(self) -> list[opening.Summary]:
        """Returns the summary of each network that has activations here."""
        found: list[opening.Summary] = []
        for path in self._folder.glob(f"*/{_SUMMARY}"):
            with contextlib.suppress(files.DamagedFileError):
                found.append(files.read_json(path))
        return found

    def absent(self, network: PretrainedNetwork, examples: Split) -> dict[Path, int]:
        """Returns the size of each file that `fill` would add. It touches nothing."""
        size = _record(network).itemsize
        return {path: size for path in self._paths(network, examples) if not path.exists()}

    def fill(self, bases: Sequence[Base], examples: Split) -> None:
        """Runs the pretrained networks among `bases` on the examples that each has not seen."""
        paths = {network: self._paths(network, examples) for network in networks.among(bases)}
        missing = {network: self._missing(network, paths[network]) for network in paths}
        if not (waiting := {row for rows in missing.values() for row in rows.tolist()}):
            return
        if examples.originals is not None and not examples.originals.parts:
            raise UserError(f"Activations in {self._folder} are gone. Run the command again.")
        for network in paths:
            files.write_json(self._folder / network.id / _SUMMARY, opening.summary(network))
        self._require_disk(sum(len(rows) * _record(n).itemsize for n, rows in missing.items()))
        self._has_grown = True
        with progress.bar(f"Running {', '.join(n.name for n in paths)}", len(waiting)) as bar:
            for network, rows, layers in networks.run(missing, examples):
                for row, record in zip(rows, _records(network, layers), strict=True):
                    content = record.tobytes()
                    paths[network][row].write_bytes(content + _checksum(content))
                bar.update(len(waiting.intersection(rows.tolist())))
                waiting.difference_update(rows.tolist())

    def __call__(self, base: Base, examples: Split) -> Layers | None:
        if not isinstance(base, PretrainedNetwork):
            return None
        records = self._room_for(len(examples), _record(base))
        for row, path in enumerate(self._paths(base, examples)):
            if (record := _read(path, records.dtype)) is None:
                self.fill([base], examples)
                record = _read(path, records.dtype)
            records[row] = record
        return {name: np.asarray(records[name]) for name in base.layers}

    def trim(self, spare_used: bool) -> None:
        """Deletes the least recently used examples until the rest are within the limit."""
        if not self._has_grown:
            return
        self._has_grown, found = False, {}
        for path in self._folder.glob(f"*/*{_SUFFIX}"):
            with contextlib.suppress(FileNotFoundError):  # Another process may be trimming too.
                found[path] = path.stat()
        excess = sum(each.st_size for each in found.values()) - self._limit
        for path in sorted(found, key=lambda path: found[path].st_mtime):
            if excess > 0 and not (spare_used and path in self._used):
                path.unlink(missing_ok=True)
                excess -= found[path].st_size

    def _paths(self, network: PretrainedNetwork, examples: Split) -> list[Path]:
        folder = self._folder / network.id
        return [folder / f"{key:016x}{_SUFFIX}" for key in network.keys(examples).tolist()]

    def _missing(self, network: PretrainedNetwork, paths: Sequence[Path]) -> np.ndarray:
        """Returns one row for each file that is absent or damaged, and marks the rest as used."""
        dtype, missing = _record(network), []
        self._used.update(paths)
        for path, row in {path: row for row, path in enumerate(paths)}.items():
            if _read(path, dtype) is None:
                missing.append(row)
            else:
                with contextlib.suppress(OSError):
                    os.utime(path)
        return np.array(missing, int)

    def _require_disk(self, needed: int) -> None:
        if needed > (free := shutil.disk_usage(self._folder).free):
            raise UserError(
                f"The bases' activations need {needed / 1e9:.1f} GB in {self._folder}, where "
                f"{free / 1e9:.1f} GB are free. Use another disk, or fewer examples."
            )

    def _room_for(self, count: int, dtype: np.dtype) -> np.ndarray:
        if count * dtype.itemsize <= _MOST_BYTES_IN_MEMORY:
            return np.empty(count, dtype)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._require_disk(count * dtype.itemsize)
        with tempfile.TemporaryFile(dir=self._folder) as file:
            return np.memmap(file, dtype, "w+", shape=count)


def usual_cache() -> Path:
    return platformdirs.user_cache_path("abstraction_jax") / "activations"


@contextlib.contextmanager
def opened_cache(cache: Cache, is_needed: bool = True) -> Iterator[PretrainedStore]:
    """Gives the store of a call that has no work directory, and trims it afterwards."""
    if not isinstance(cache, bool | str | os.PathLike) or cache == "":
        raise UserError(f"cache must be a folder, True or False, not {cache!r}.")
    folder = usual_cache() if isinstance(cache, bool) else Path(cache).expanduser()
    with contextlib.ExitStack() as stack:
        if is_needed and (cache is False or (cache is True and not _can_write(folder))):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        elif is_needed:
            files.require_writable(folder / _SUMMARY)
        store = PretrainedStore(folder, CACHE_GB)
        stack.callback(store.trim, spare_used=False)
        yield store


def _can_write(folder: Path) -> bool:
    return os.access(next(path for path in (folder, *folder.parents) if path.exists()), os.W_OK)


def _record(network: PretrainedNetwork) -> np.dtype:
    layers = network.layers.items()
    return np.dtype([(name, pooling.dtype_of(name), (width,)) for name, width in layers], True)


def _records(network: PretrainedNetwork, layers: Layers) -> np.ndarray:
    records = np.zeros(len(next(iter(layers.values()))), _record(network))
    for name, units in layers.items():
        records[name] = units
    return records


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")


def _read(path: Path, dtype: np.dtype) -> np.void | None:
    """Returns None if the file is absent or damaged."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    record, checksum = content[: dtype.itemsize], content[dtype.itemsize :]
    return np.frombuffer(record, dtype)[0] if checksum == _checksum(record) else None

"""Keeps pretrained networks' pooled layers, in one file for each network and example.

So no example is run twice, whatever split, seed or task it is part of, and a pass that is stopped
loses little. A file ends in its checksum, so threads and processes share a folder without locks.
"""

import contextlib
import math
import os
import shutil
import tempfile
import uuid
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
from abstraction_jax.models.pretrained import pooling
from abstraction_jax.models.pretrained.network import PretrainedNetwork

CACHE_GB = 4.0

Cache = files.Location | bool  # A folder, True for the usual one, or False for none.

_SUFFIX, _SUMMARY = ".layers", "network.json"
# Its numbers add up to at least the size of all files, which usually spares a scan.
_LEDGER = "bytes.txt"
_BLOCK = 4096  # On most disks, a file takes a whole number of these.
# A trim goes down to this fraction of the limit, so that a full cache is seldom scanned.
_TRIMMED_TO = 0.9
_MOST_BYTES_IN_MEMORY = 250_000_000  # Larger activations are gathered in a temporary file.


class PretrainedStore:
    """A `Stored` for pretrained networks, which computes what it lacks. It serves one thread.

    Args:
        is_private: whether only this process reads the files. Activations that cannot be written
            then stay in memory, if they fit.
        keeps: whether to write activations that could stay in memory.
    """

    def __init__(
        self, folder: Path, limit_gb: float, is_private: bool = False, keeps: bool = True
    ) -> None:
        self._folder, self._limit, self._keeps = folder, limit_gb * 1e9, keeps
        self._used: set[Path] = set()
        self._in_memory: dict[Path, np.void] = {}
        self._room_in_memory = _MOST_BYTES_IN_MEMORY if is_private else 0
        self._has_grown = False

    def examined(self) -> list[networks.Summary]:
        """Returns the summary of each network that has activations here."""
        found: list[networks.Summary] = []
        for path in self._folder.glob(f"*/{_SUMMARY}"):
            with contextlib.suppress(files.DamagedFileError, OSError):
                found.append(files.read_json(path))
        return found

    def absent(self, network: PretrainedNetwork, examples: Split) -> dict[Path, int]:
        """Returns the size of each file that `fill` would add. It touches nothing."""
        size = _on_disk(network)
        return {path: size for path in self._paths(network, examples) if not path.exists()}

    def fill(self, bases: Sequence[Base], examples: Split) -> None:
        """Runs the pretrained networks among `bases` on the examples that each has not seen."""
        paths = {network: self._paths(network, examples) for network in networks.among(bases)}
        missing = {network: self._missing(network, paths[network]) for network in paths}
        if not (waiting := {row for rows in missing.values() for row in rows.tolist()}):
            return
        if examples.originals is not None and not examples.originals.parts:
            raise UserError(f"Activations in {self._folder} are gone. Run the command again.")
        needed = sum(len(rows) * _dtype(network).itemsize for network, rows in missing.items())
        fits = needed <= self._room_in_memory
        writes = self._keeps or not fits
        if writes:
            with self._writing(is_optional=fits):
                self._make_way(missing)
        with progress.bar(f"Running {', '.join(n.name for n in paths)}", len(waiting)) as bar:
            for network, rows, layers in networks.run(missing, examples):
                for row, record in zip(rows, _records(network, layers), strict=True):
                    path, is_written = paths[network][row], False
                    if writes:
                        with self._writing(is_optional=fits):
                            _write(path, record)
                            is_written = True
                    if not is_written:
                        self._in_memory[path] = record
                        self._room_in_memory -= record.nbytes
                bar.update(len(waiting.intersection(rows.tolist())))
                waiting.difference_update(rows.tolist())

    def __call__(self, base: Base, examples: Split) -> Layers | None:
        if not isinstance(base, PretrainedNetwork):
            return None
        records = self._room_for(len(examples), _dtype(base))
        for row, path in enumerate(self._paths(base, examples)):
            if (record := self._find(path, records.dtype)) is None:
                self.fill([base], examples)
                record = self._find(path, records.dtype)
            if record is None:
                raise UserError(f"Activations in {self._folder} are gone. Run the command again.")
            records[row] = record
        return {name: np.asarray(records[name]) for name in base.layers}

    def trim(self, spare_used: bool) -> None:
        """Deletes the least recently used examples until the rest are within the limit."""
        has_grown, self._has_grown = self._has_grown, False
        if not has_grown or self._noted_bytes() <= self._limit:
            return
        found = []
        for path in self._folder.glob(f"*/*{_SUFFIX}"):
            with contextlib.suppress(FileNotFoundError):  # Another process may be trimming too.
                status = path.stat()
                size = max(512 * getattr(status, "st_blocks", 0), status.st_size)
                found.append((status.st_mtime, path, size))
        total = sum(size for _, _, size in found)
        target = _TRIMMED_TO * self._limit if total > self._limit else total
        for _, path, size in sorted(found):
            if total > target and not (spare_used and path in self._used):
                with contextlib.suppress(OSError):
                    path.unlink(missing_ok=True)
                    total -= size
        with contextlib.suppress(UserError):  # Without a ledger, the next call counts again.
            files.write_text(self._folder / _LEDGER, f"{total}\n")

    def _noted_bytes(self) -> float:
        try:
            return sum(map(int, (self._folder / _LEDGER).read_bytes().split()))
        except (OSError, ValueError):
            return math.inf

    def _make_way(self, missing: dict[PretrainedNetwork, np.ndarray]) -> None:
        """Makes the networks' folders, and notes beforehand what a pass will add to them."""
        self._has_grown = True
        for network in missing:
            if not (summary := self._folder / network.id / _SUMMARY).exists():
                files.write_json(summary, network.summary)
        needed = sum(len(rows) * _on_disk(network) for network, rows in missing.items())
        if (ledger := self._folder / _LEDGER).exists():  # Only `trim` may start a ledger.
            with ledger.open("a") as file:
                file.write(f"{needed}\n")
        self._require_disk(needed)

    @contextlib.contextmanager
    def _writing(self, is_optional: bool = False) -> Iterator[None]:
        try:
            yield
        except (OSError, UserError) as error:
            if not is_optional:
                raise UserError(f"The bases' activations cannot be kept. {error}") from error

    def _find(self, path: Path, dtype: np.dtype) -> np.void | None:
        return self._in_memory[path] if path in self._in_memory else _read(path, dtype)

    def _paths(self, network: PretrainedNetwork, examples: Split) -> list[Path]:
        folder = self._folder / network.id
        return [folder / f"{key:016x}{_SUFFIX}" for key in network.keys(examples).tolist()]

    def _missing(self, network: PretrainedNetwork, paths: Sequence[Path]) -> np.ndarray:
        """Returns one row for each file that is absent or damaged, and marks the rest as used."""
        dtype, missing = _dtype(network), []
        self._used.update(paths)
        for path, row in {path: row for row, path in enumerate(paths)}.items():
            if self._find(path, dtype) is None:
                missing.append(row)
            else:
                with contextlib.suppress(OSError):
                    os.utime(path)
        return np.array(missing, int)

    def _require_disk(self, needed: int) -> None:
        if needed > (free := shutil.disk_usage(self._folder).free):
            raise UserError(
                f"They need {needed / 1e9:.1f} GB in {self._folder}, where "
                f"{free / 1e9:.1f} GB are free. Use another disk, or fewer examples."
            )

    def _room_for(self, count: int, dtype: np.dtype) -> np.ndarray:
        if count * dtype.itemsize <= _MOST_BYTES_IN_MEMORY:
            return np.empty(count, dtype)
        with self._writing():
            self._folder.mkdir(parents=True, exist_ok=True)
            self._require_disk(count * dtype.itemsize)
            with tempfile.TemporaryFile(dir=self._folder) as file:
                return np.memmap(file, dtype, "w+", shape=count)


def usual_cache() -> Path:
    return platformdirs.user_cache_path("abstraction_jax") / "activations"


@contextlib.contextmanager
def opened_cache(
    cache: Cache, is_needed: bool = True, keeps: bool = True
) -> Iterator[PretrainedStore]:
    """Yields the cache of a call that has no work directory, and trims it afterwards."""
    if not isinstance(cache, bool | str | os.PathLike) or cache == "":
        raise UserError(f"cache must be a folder, True or False, not {cache!r}.")
    folder = usual_cache() if isinstance(cache, bool) else Path(cache).expanduser()
    with contextlib.ExitStack() as stack:
        if is_needed and (cache is False or (cache is True and not _can_write(folder))):
            # Only what does not fit in memory will be written, so a folder may not be needed.
            folder, keeps = Path(os.devnull), False
            with contextlib.suppress(OSError):
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        elif is_needed:
            files.require_writable(folder / _SUMMARY)
        store = PretrainedStore(folder, CACHE_GB, is_private=True, keeps=keeps)
        stack.callback(store.trim, spare_used=False)
        yield store


def _can_write(folder: Path) -> bool:
    return os.access(next(path for path in (folder, *folder.parents) if path.exists()), os.W_OK)


def _dtype(network: PretrainedNetwork) -> np.dtype:
    layers = network.layers.items()
    return np.dtype([(name, pooling.dtype_of(name), (width,)) for name, width in layers], True)


def _on_disk(network: PretrainedNetwork) -> int:
    """Returns the bytes that the file of one example takes on disk."""
    return _BLOCK * math.ceil((_dtype(network).itemsize + len(_checksum(b""))) / _BLOCK)


def _records(network: PretrainedNetwork, layers: Layers) -> np.ndarray:
    records = np.zeros(len(next(iter(layers.values()))), _dtype(network))
    for name, units in layers.items():
        records[name] = units
    return records


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")


def _write(path: Path, record: np.void) -> None:
    """Writes under another name first, so that a file which someone is reading stays whole."""
    content, partial = record.tobytes(), path.with_stem(uuid.uuid4().hex)
    try:
        partial.write_bytes(content + _checksum(content))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _read(path: Path, dtype: np.dtype) -> np.void | None:
    """Returns None if the file is absent or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    record, checksum = content[: dtype.itemsize], content[dtype.itemsize :]
    return np.frombuffer(record, dtype)[0] if checksum == _checksum(record) else None

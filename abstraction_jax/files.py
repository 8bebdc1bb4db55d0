"""Writing files so that a crash leaves the old one or the new one, and reading archives safely."""

import contextlib
import csv
import glob
import io
import json
import math
import os
import platform
import re
import shutil
import threading
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import psutil

from abstraction_jax.errors import UserError

Location = str | os.PathLike[str]

# Of every stored file. Each format only adds entries and columns to the one before, and readers
# take a missing one as its default. A change that does more needs a migration.
FORMAT = 4

# What NumPy and zipfile raise, between them, for bytes that are not what they should be.
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    MemoryError,
    OverflowError,
    ValueError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
)

_MOST_COMPRESSION = 20  # Our archives are not compressed, and weights hardly can be.
_FORMULA_START = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?(e[+-]?\d+)?")


class DamagedFileError(UserError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged, or was not written by abstraction_jax ({cause}).")


class OverwriteError(UserError):
    def __init__(self, loss: str) -> None:
        super().__init__(
            f"{loss} Choose another name, or replace it with --overwrite (overwrite=True)."
        )


def path_of(location: Location) -> Path:
    if not isinstance(location, str | os.PathLike):
        raise UserError(f"A path must be text or a Path, not {type(location).__name__}.")
    return Path(location).expanduser()


def would_replace(path: Path, allowed: bool) -> bool:
    """Refuses a path that cannot be written, and tells whether it has something to protect."""
    require_writable(path)
    return not allowed and path.exists() and path.stat().st_size > 0


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Opens a file that takes the place of `path` only once it is whole and on the disk.

    The file keeps the old one's permissions. A link stays, and the file behind it is replaced.
    """
    target = _behind_links(path)
    # Each thread of each process has its own name, since several may write one path at once.
    prefix = f".{target.name}.{zlib.crc32(platform.node().encode()):x}."
    partial = target.with_name(f"{prefix}{threading.get_native_id()}.{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        for other in target.parent.glob(f"{glob.escape(prefix)}[0-9]*.partial"):
            if not psutil.pid_exists(int(other.suffixes[-2][1:])):  # Its writer was killed.
                other.unlink(missing_ok=True)
        with partial.open("wb") as file:
            _copy_permissions(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _behind_links(path: Path) -> Path:
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110  Path.exists may raise.
        kind = "a folder" if path.is_dir() else "a device or a pipe"
        raise UserError(f"{path} is {kind}. Give the name of a file.")
    return Path(os.path.realpath(path))


def _copy_permissions(old: Path, new: Path) -> None:
    # There may be no old file, and some users and file systems cannot set a group or a mode.
    with contextlib.suppress(OSError):
        os.chown(new, -1, old.stat().st_gid)
    with contextlib.suppress(OSError):
        shutil.copymode(old, new)


def require_writable(path: Path) -> None:
    """Refuses, before any long work, a path that `replacing` could not write."""
    nearest = next(parent for parent in _behind_links(path).parents if parent.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise UserError(f"Cannot write {path}: {nearest} is not a folder that can be written to.")


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def read_text(path: Path) -> str:
    """Reads a user's text file, with or without a byte-order mark."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    if "\0" in text:
        raise UserError(f"{path} has a NUL character, so it is not plain UTF-8 text.")
    return text


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **content}, indent=1))


def read_json(path: Path) -> dict[str, Any]:
    return _versioned(path, path.read_bytes())


def write_archive(path: Path, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Writes arrays and a JSON header as an `.npz`, whose entries carry checksums."""
    text = json.dumps({"format": FORMAT, **header}).encode()
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(text, np.uint8), **arrays)


def read_archive(
    path: Path, header_only: bool = False
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with path.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            names = ["header"] if header_only else archive.files
            claims = [claim(archive, name) for name in names]
            require_claims_met(path, claims)
            if sum(each.bytes for each in claims) > _MOST_COMPRESSION * path.stat().st_size:
                raise ValueError("it would unpack to many times its size")
            arrays = {name: archive[name] for name in names}
            text = arrays.pop("header").tobytes()
        except UserError:
            raise
        except (*ARCHIVE_ERRORS, OSError) as error:
            raise DamagedFileError(path, error) from error
    return _versioned(path, text), arrays


class Claim(NamedTuple):
    """What the header of an array says, and how many bytes its archive can hold for it."""

    shape: tuple[int, ...]
    bytes: int
    held: int


def claim(archive: np.lib.npyio.NpzFile, name: str) -> Claim:
    """Reads only an array's header, so that a huge one can be refused unread."""
    assert archive.zip is not None
    entry = archive.zip.getinfo(f"{name}.npy")
    with archive.zip.open(entry) as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    return Claim(
        shape, 0 if dtype.hasobject else math.prod(shape) * dtype.itemsize, entry.file_size
    )


def require_claims_met(path: Path, claims: Iterable[Claim]) -> None:
    for shape, claimed, held in claims:
        if claimed > held:
            raise UserError(
                f"{path} is damaged: it claims an array of shape {shape} with {claimed:,} bytes, "
                f"and holds {held:,}."
            )


def _versioned(path: Path, text: bytes) -> dict[str, Any]:
    try:
        content = dict(json.loads(text))
        version = int(content.pop("format"))
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedFileError(path, error) from error
    require_known_format(path, version)
    return content


def require_known_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise UserError(
            f"{path} has the newer format {version}, and this release reads up to {FORMAT}. "
            "Upgrade abstraction_jax."
        )


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    write_lines(path, map(csv_line, rows))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with replacing(path) as file:
        file.writelines(f"{line}\n".encode(errors="backslashreplace") for line in lines)


def csv_line(row: Sequence[object]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: object) -> object:
        formula = isinstance(value, str) and _FORMULA_START.match(value)
        return f"'{value}" if formula and not _NUMBER.fullmatch(str(value)) else value

    text = io.StringIO()
    # The writer quotes a cell that has any character of its line ending, so that ending has both.
    csv.writer(text, lineterminator="\r\n").writerow(map(cell, row))
    return text.getvalue().removesuffix("\r\n")


def unescaped(cell: str) -> str:
    """Undoes the apostrophe that `csv_line` adds."""
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell) else cell

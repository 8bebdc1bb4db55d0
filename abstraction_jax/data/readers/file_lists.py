"""Recognises a table's column of images or sounds, and finds the files that its cells name."""

import collections
import glob
import re
import urllib.parse
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from abstraction_jax.data.arrays import column_key
from abstraction_jax.data.examples import Examples, split_named_in
from abstraction_jax.data.readers import file_kinds, python_lists
from abstraction_jax.errors import UserError

# Of several columns of files, the one whose name comes first here is read.
NAMES = ("path", "file_path", "image_path", "file_name", "filename", "image", "image_name")
ADVICE = "Files must lie in a CSV file's folder or below it. A data frame needs their whole paths."

_FROM_ELSEWHERE = re.compile(r"/|\w+:/|\.\./")  # A URL, or a path on another machine.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts one before a file's own name.
_DEEPEST_SEARCH = 4


def column_of(
    first_row: Mapping[str, Any], table: Path | None, numbers_too: bool, trusts_names: bool
) -> str | None:
    """Returns the column that has PIL images, paths, or the names of files without a suffix."""
    found = {}
    for column, cell in first_row.items():
        is_named = (
            trusts_names and column_key(column) in NAMES and not re.fullmatch(r"[\W\d]*", str(cell))
        )
        if python_lists.is_listed([cell]) and (
            is_named or not isinstance(cell, str) or _has_suffix(cell)
        ):
            found[column_key(column)] = column
    if found or table is None:
        return next((found[key] for key in (*NAMES, *found) if key in found), None)
    for place, (column, cell) in enumerate(first_row.items()):
        may_be_id = place == 0 or re.search(
            "image|img|file|path|photo|audio|clip|id$", column_key(column)
        )
        is_text = not re.fullmatch(r"[-+.,\de]*", cell)
        if may_be_id and (is_text or numbers_too) and _matches(cell, _files_below(table.parent)):
            return column
    return None


def read(table: Path, column: str, cells: list[str], where: Callable[[int], str]) -> Examples:
    """Takes paths from the folder of `table`, or if the first is not there, searches below it."""
    names = [cell.replace("\\", "/") for cell in cells]
    found = [[table.parent / Path(name).expanduser()] for name in names]
    files = {} if found[0][0].is_file() else _files_below(table.parent)
    if _has_suffix(column) or (column in files and column_key(column) not in NAMES):
        raise UserError(f"{table} has no header row. Start it with one, such as path,label.")
    if files:
        found = _in_own_split(table, [_matches(name, files) for name in names])
    listed: dict[Path, str] = {}
    for row, (name, paths) in enumerate(zip(names, found, strict=True)):
        if not (paths and paths[0].is_file()):
            raise UserError(f"{where(row)}: there is no file {name!r}. {ADVICE}")
        if len(paths) > 1:
            raise UserError(f"{where(row)}: {name!r} may be {paths[0]} or {paths[1]}. Give paths.")
        if files and (other := listed.setdefault(paths[0], name)) != name:
            raise UserError(f"{where(row)}: only {paths[0]} is found for {name!r} and {other!r}.")
    return file_kinds.examples(str(table), [paths[0] for paths in found], names)


def _in_own_split(table: Path, found: list[list[Path]]) -> list[list[Path]]:
    """Where train/1.png and test/1.png both exist, takes train.csv to mean the first."""
    split = split_named_in(table.stem)
    if not split or max(map(len, found)) < 2:
        return found
    return [
        [path for path in paths if split_named_in(str(path.relative_to(table.parent))) == split]
        for paths in found
    ]


def _files_below(folder: Path) -> dict[str, list[Path]]:
    """Lists pictures and sounds under their names, both with and without the suffix."""
    files = collections.defaultdict(list)
    for depth in range(_DEEPEST_SEARCH):
        # Unlike pathlib's, this glob passes over hidden folders.
        for name in sorted(glob.glob("*/" * depth + "*.*", root_dir=folder)):  # noqa: PTH207
            if file_kinds.is_media(name):
                path = folder / name
                files[path.name].append(path)
                files[path.stem].append(path)
    return files


def _matches(cell: str, files: Mapping[str, list[Path]]) -> list[Path]:
    """Returns the files that a cell may name. Of another machine's path, the end must match."""
    *folders, name = _as_path(cell).parts or [""]
    paths = files.get(name) or files.get(_UPLOAD_PREFIX.sub("", name), [])
    for start in range(len(folders) + 1 if _FROM_ELSEWHERE.match(cell) else 1):
        ending = "".join(f"/{folder}" for folder in folders[start:])
        if found := [path for path in paths if path.absolute().parent.as_posix().endswith(ending)]:
            return found
    return []


def _has_suffix(cell: str) -> bool:
    return file_kinds.is_media(_as_path(cell).name)


def _as_path(cell: str) -> PurePosixPath:
    if "://" in cell or "?d=" in cell:  # Label Studio names a local file after "?d=".
        cell = urllib.parse.unquote(cell.replace("?d=", "").partition("?")[0])
    return PurePosixPath(cell.replace("\\", "/"))

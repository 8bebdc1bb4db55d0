"""Checks a command's --out before any work, so that it replaces only a file of its own kind."""

import csv
import zipfile
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from abstraction_jax import files
from abstraction_jax.cli.flags import Command
from abstraction_jax.errors import UserError
from abstraction_jax.report.plots.contact_sheet import SOFTWARE
from abstraction_jax.stimulus.generator import Stimuli

ANSWER_COLUMNS = ("input", "truth", "answer", "probability")
REVIEW_COLUMNS = ("input", "label", "suggested", "doubt")


def output_path(command: Command) -> Path:
    path, kinds = files.path_of(command.out), _KINDS[command.mode]
    if (suffix := path.suffix.lower()) not in kinds:
        raise UserError(f"With --mode={command.mode}, --out must end in {' or '.join(kinds)}.")
    if files.would_replace(path, command.overwrite) and not _passes(kinds[suffix], path):
        raise files.OverwriteError(f"{path} exists, and --mode={command.mode} did not write it.")
    return path


def _passes(check: Callable[[Path], bool], path: Path) -> bool:
    try:
        return check(path)
    except (OSError, csv.Error, zipfile.BadZipFile):
        return False


def _header(path: Path) -> list[str]:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        return next(csv.reader(file), [])


def _has_predictions(path: Path) -> bool:
    header = _header(path)
    classes = [name for name in header[2:] if name not in ("text", "confidence", "novelty")]
    return header[:2] == ["input", "label"] and {name[:2] for name in classes} == {"p_"}


def _has_stimuli(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return set(archive.namelist()) == {f"{name}.npy" for name in Stimuli._fields}


def _is_contact_sheet(path: Path) -> bool:
    with Image.open(path) as image:
        return image.info.get("Software") == SOFTWARE


_KINDS: dict[str, dict[str, Callable[[Path], bool]]] = {
    "predict": {".csv": _has_predictions},
    "evaluate": {".csv": lambda path: _header(path) == list(ANSWER_COLUMNS)},
    "review": {".csv": lambda path: _header(path) == list(REVIEW_COLUMNS)},
    "embed": {".npy": lambda path: False},  # Nothing tells an embedding from a user's own array.
    "stimuli": {".npz": _has_stimuli, ".png": _is_contact_sheet},
}

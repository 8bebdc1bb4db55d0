"""Finds the launch files and published figures, in an installed package or in a checkout."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parent


def folder(name: str) -> Path:
    """Returns `launch` or `third_party`, which installing moves into the package."""
    return _PACKAGE / name if (_PACKAGE / name).is_dir() else _PACKAGE.parent / name


def locate(name: str | os.PathLike[str]) -> Path:
    """Returns a user's path, or the shipped file if `launch/NAME` does not exist here."""
    path = Path(name).expanduser()
    ours = folder("launch") / path.name
    return ours if not path.exists() and path.parent == Path("launch") and ours.exists() else path

"""Reads a Python sequence of texts, paths or PIL images."""

import io
import os
from collections.abc import Set
from pathlib import Path
from typing import Any

from PIL import Image

from abstraction_jax.data.examples import TEXTS, Examples, Listed
from abstraction_jax.data.readers import file_kinds
from abstraction_jax.errors import UserError

_TYPES = (str, os.PathLike, Image.Image, dict)
_EMBEDDED_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP")


def is_listed(inputs: Any) -> bool:
    """Tells such a sequence, or a lone PIL image, from an array of numbers."""
    if isinstance(inputs, list | tuple) or getattr(inputs, "ndim", 0) == 1:
        return any(isinstance(each, _TYPES) for each in inputs)
    return isinstance(inputs, Image.Image)


def exists(path: Any) -> bool:
    """Unlike pathlib's test, this one takes a text that is too long to be a path."""
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111


def read(source: str, inputs: Any, kinds: Set[str]) -> Examples:
    """Strings are texts if `kinds` has texts alone, or among others if none names a media file."""
    items = [inputs] if isinstance(inputs, Image.Image) else list(inputs)
    strings = [each for each in items if isinstance(each, str)]
    path = None if kinds == {TEXTS} else next(filter(file_kinds.is_media, strings), None)
    if path and TEXTS in kinds:
        texts = (each for each in strings if not (file_kinds.is_media(each) or exists(each)))
        if text := next(texts, None):
            raise UserError(
                f"{source} mixes texts, such as {text[:80]!r}, and paths, such as {path[-80:]!r}. "
                "If all are texts, give them as the column `text` of a data frame."
            )
    if path or TEXTS not in kinds or not strings:
        found = [_file_or_image(source, row, each) for row, each in enumerate(items)]
        names = [str(each if isinstance(each, Path) else row) for row, each in enumerate(found)]
        return file_kinds.examples(source, found, names)
    if len(items) > 1 and all(file_kinds.by_suffix(each) and exists(each) for each in strings):
        raise UserError(
            f"{source}: strings are read as texts here, but all of these name files, such as "
            f"{strings[0]}. To read the files, give them as pathlib.Path objects."
        )
    return Examples.of_texts(source, items)


def _file_or_image(source: str, row: int, given: Any) -> Listed:
    if isinstance(given, dict):  # Hugging Face's data sets store an image's bytes or its path.
        given = _embedded(source, row, given["bytes"]) if given.get("bytes") else given.get("path")
    if getattr(given, "tile", None) and exists(given.filename) and not given.tell():
        given = given.filename  # Opened but not yet decoded, so it is read as its file is.
    if isinstance(given, Image.Image):
        given.load()  # Here, since loading is not safe in threads.
        return given
    if (
        isinstance(given, str | os.PathLike)
        and exists(given)
        and Path(given).expanduser().is_file()
    ):
        return Path(given).expanduser()
    advice = "A path needs its folder and its suffix, and nothing is downloaded."
    if isinstance(given, str) and not file_kinds.is_media(given):
        advice += ' Texts need bases="auto" or a text base.'
    raise UserError(
        f"{source}: example {row} (from 0) is not an image file or a sound file: {given!s:.200}. "
        + advice
    )


def _embedded(source: str, row: int, content: bytes) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(content), formats=_EMBEDDED_FORMATS)
        image.load()
    except (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"{source}: example {row} (from 0) is damaged, or no image.") from error
    return image

"""Finds and decodes image files, such as a folder with one sub-folder for each class."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from abstraction_jax.data import pixels
from abstraction_jax.data.examples import SPLIT_NAMES, UNSPLIT, Collection, Examples, normal_name
from abstraction_jax.errors import UserError

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
# Pillow cannot read the last two. Listing them makes that a message, not a silent loss of examples.
SUFFIXES = frozenset(
    [
        ".png",
        ".jpg",
        ".jpeg",
        ".jfif",
        ".bmp",
        ".gif",
        ".tif",
        ".tiff",
        ".webp",
        ".pgm",
        ".ppm",
        ".pbm",
        ".avif",
        ".heic",
        ".heif",
    ]
)


def images_in(folder: Path) -> list[Path]:
    """Returns the images at any depth below a folder, in an order that is the same everywhere."""
    found = []

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        above = [path.resolve() for path in (Path(parent), *Path(parent).absolute().parents)]
        # A link back up would list images again, and so put copies into different splits.
        folders[:] = [
            n for n in folders if _is_visible(n) and Path(parent, n).resolve() not in above
        ]
        found += [Path(parent, name) for name in names if _is_image(name)]
    return sorted(found, key=lambda path: normal_name(path.as_posix()))


def read_labelled_folder(folder: Path) -> Collection:
    """Reads class folders, which may stand inside train, valid and test folders."""
    children = _subfolders(folder)
    splits = {SPLIT_NAMES.get(child.name.lower()): child for child in children}
    # A class may well be called "train". A split has class folders inside it.
    if not any(split and _subfolders(child) for split, child in splits.items()):
        return {UNSPLIT: _read_classes(folder)}
    if None in splits or len(splits) != len(children):
        raise UserError(
            f"{folder} holds {', '.join(child.name for child in children)}. Expected either one "
            "folder for each class, or one each of train, valid and test."
        )
    return {str(split): _read_classes(child) for split, child in splits.items()}


def _read_classes(folder: Path) -> Examples:
    classes = _subfolders(folder)
    if loose := sorted(path.name for path in folder.iterdir() if _is_image(path.name)):
        raise UserError(f"{folder / loose[0]} has no class. Put it in its class's sub-folder.")
    if not classes:
        raise UserError(f"{folder} has neither a sub-folder for each class nor IDX files.")
    paths, labels = [], []
    for child in classes:
        if not (images := images_in(child)):
            raise UserError(f"The class folder {child} holds no images.")
        paths += images
        labels += [normal_name(child.name)] * len(images)
    return Examples(str(folder), paths, np.array(labels))


def _subfolders(folder: Path) -> list[Path]:
    children = [path for path in folder.iterdir() if path.is_dir() and _is_visible(path.name)]
    return sorted(children, key=lambda path: normal_name(path.name))


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "__pycache__", "@eaDir")


def _is_image(name: str) -> bool:
    return _is_visible(name) and Path(name).suffix.lower() in SUFFIXES


def upright_size(path: Path) -> pixels.Size:
    """Returns an image's height and width. Photos are not decoded for that."""
    with _opened(path) as image:
        if max(image.size) <= pixels.LARGEST_SIZE_KEPT:
            ImageOps.exif_transpose(image, in_place=True)
        return image.height, image.width


def decode(path: Path, size: pixels.Size) -> np.ndarray:
    """Returns an image as (height, width, 1 or 3) float32 from 0 to 1, upright and at `size`."""
    with _opened(path) as image:
        image.draft(None, (4 * max(size),) * 2)  # A large JPEG is decoded at a smaller scale.
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F":
            raise UserError(f"{path} has floating-point pixels. Put such images in an .npz file.")
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
            values, white = np.asarray(image)[..., None], 65535
        elif image.has_transparency_data:
            values, white = np.asarray(image.convert("RGBA")), 255
        else:
            values, white = np.asarray(image.convert("RGB")), 255
    return pixels.scaled(values[None], white, size)[0]


def picture(path: Path) -> Image.Image:
    with Image.open(path, formats=_FORMATS) as image:
        return ImageOps.exif_transpose(image).convert("RGB")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=_FORMATS) as image:
                yield image
    except UserError:
        raise
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        limit = Image.MAX_IMAGE_PIXELS
        raise UserError(f"{path} is too large. The limit is {limit:,} pixels.") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise UserError(
            f"{path} is damaged, or is not an image in a format that can be read "
            f"({', '.join(_FORMATS)}): {error}"
        ) from error

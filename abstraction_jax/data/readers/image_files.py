"""Decodes an image as a viewer shows it: upright, in sRGB, and on white where it is transparent."""

import contextlib
import functools
import importlib.util
import io
import struct
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from abstraction_jax.data import pixels
from abstraction_jax.errors import UserError

Picture = Path | Image.Image

# Of Pillow's formats, those that hold one raster image and need no outside program. The first
# group begins with a signature, so it can be recognised under any name.
_SIGNED_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000", "QOI")
_OTHER_FORMATS = ("DIB", "ICO", "PCX", "SGI", "SUN", "DDS", "XBM", "XPM", "TGA")
_PHONE_SUFFIXES = (".heic", ".heif", ".hif")
# Pillow would read only the thumbnail of a camera's raw file, so these suffixes are refused.
_UNREADABLE_SUFFIXES = (
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".raw", ".rw2", ".srw"),
    *(".dcm", ".dicom", ".eps", ".exr", ".fits", ".hdr", ".jxl", ".jxr", ".psd", ".svg", ".xcf"),
)
_JPEGS = ("JPEG", "MPO")  # A phone's JPEG may carry a preview or a depth map after the photo.
_LARGE_JPEG = 256  # A JPEG with sides this long is decoded at a smaller scale, which is quicker.
_MARGIN, _QUICK_MARGIN = 4, 2  # A JPEG is decoded at this many times the target size, or more.
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, IndexError, TypeError, struct.error)

_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def is_image(path: Path) -> bool:
    """Tells an image by its suffix, whether it can be read or not, or else by its first bytes."""
    if path.suffix.lower() in suffixes():
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(32)
    signatures = (Image.OPEN[name][1] for name in _formats() if name not in _OTHER_FORMATS)
    is_text = start.isascii() and "".join(start.decode().split()).isprintable()
    return not is_text and any(accepts and accepts(start) for accepts in signatures)


class _Quiet(contextlib.ContextDecorator):
    """Hides Pillow's warnings while any thread is inside. Filters are global to the process."""

    def __init__(self) -> None:
        self._lock, self._inside, self._filters = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._filters.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", module="PIL")
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._filters.close()


_QUIET = _Quiet()


def quietly() -> _Quiet:
    """Hides Pillow's warnings of odd metadata, in all threads."""
    return _QUIET


def upright_size(source: Picture) -> pixels.Size:
    """Returns an image's height and width. To stay quick, it does not turn a large one."""
    with _opened(source) as image:
        image = _upright(image) if max(image.size) <= pixels.LARGEST_SIZE_KEPT else image
        return image.height, image.width


def picture(source: Picture) -> pixels.Photo:
    """Returns an image at its full resolution and depth."""
    with _opened(source) as image:
        shown = _shown(image, colour_managed=True)
        return pixels.as_photo(shown) if isinstance(shown, np.ndarray) else shown.convert("RGB")


def decode(
    source: Picture, size: pixels.Size, rounded: bool, colour_managed: bool
) -> tuple[np.ndarray, bytes]:
    """Returns an image at `size` as (1, height, width, 1 or 3), and its hash."""
    with _opened(source) as image:
        hashed = None
        if isinstance(source, Path) and image.format in _JPEGS:
            hashed = _draft(source, image, size, rounded)
        is_deep, shown = image.mode.startswith("I"), _shown(image, colour_managed)
        white = 1 if isinstance(shown, np.ndarray) else 255
        hashed = hashed or pixels.hashes(_batch(shown), white)[0]
        if rounded and isinstance(shown, Image.Image):
            return _batch(pixels.resize(shown, size)), hashed
        scaled = pixels.scaled(_batch(shown), white, size)
    return pixels.as_bytes(scaled) if rounded and not is_deep else scaled, hashed


def _batch(image: Image.Image | np.ndarray) -> np.ndarray:
    return np.atleast_3d(np.asarray(image))[None]


def _draft(path: Path, image: Image.Image, size: pixels.Size, rounded: bool) -> bytes | None:
    """Asks Pillow to decode a JPEG at a smaller scale. Returns its hash if it needs its own.

    A hash of the smaller pixels would depend on `size`, and so would not identify the picture.
    """
    whole, is_large = image.size, min(image.size) >= _LARGE_JPEG
    if is_large or not rounded:
        image.draft(None, ((_QUICK_MARGIN if rounded else _MARGIN) * max(size),) * 2)
    if is_large:
        return _compressed_hash(path, image)
    return None if image.size == whole else pixels.hashes(_batch(picture(path)), 255)[0]


def _compressed_hash(path: Path, image: Image.Image) -> bytes:
    """Identifies a JPEG without decoding all of it, whatever its captions and dates."""
    data, start = path.read_bytes(), 2
    while data[start] == 0xFF and (0xE0 <= data[start + 1] <= 0xEF or data[start + 1] == 0xFE):
        start += 2 + int.from_bytes(data[start + 2 : start + 4])  # Skips a segment of metadata.
    is_converted = _to_srgb(image.info.get("icc_profile"), image.mode) is not None
    shown = (_orientation(image), is_converted and image.info["icc_profile"])
    return pixels.short_digest(repr(shown).encode(), memoryview(data)[start:])


def _shown(image: Image.Image, colour_managed: bool) -> Image.Image | np.ndarray:
    """Returns a grey or RGB image or, where bytes would not do, its float32 values from 0 to 1."""
    image = _upright(image)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
        grey = np.asarray(image)[..., None]
        is_clear = grey == image.info.get("transparency", -1)
        return np.where(is_clear, 1, grey.astype(np.float32) / np.float32(65535))
    profile = image.info.get("icc_profile") if colour_managed else None
    opacity = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    image = image if image.mode == mode else image.convert(mode)
    if transform := _to_srgb(profile, mode):
        image = transform.apply(image)
    image = image.convert("RGB") if image.mode == "CMYK" else image
    if opacity is None or opacity.getextrema()[0] == 255:
        return image
    return pixels.on_white(np.dstack([np.asarray(image), np.asarray(opacity)]), 255)


def _upright(image: Image.Image) -> Image.Image:
    image.load()  # Pillow turns a TIFF while it loads it.
    turn = _TO_UPRIGHT.get(_orientation(image))
    return image if turn is None else image.transpose(turn)


def _orientation(image: Image.Image) -> int:
    """Reads only the orientation tag. `ImageOps.exif_transpose` fails if any tag is faulty."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except _DAMAGE:
        return 1


@functools.lru_cache(maxsize=32)
def _to_srgb(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Returns nothing for a profile that is sRGB in effect, or that viewers would ignore."""
    if not profile:
        return None
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    grid = np.stack(np.meshgrid(*[np.arange(0, 256, 51, dtype=np.uint8)] * 3), axis=-1)
    colours = Image.fromarray(grid.reshape(1, -1, 3)).convert(mode)
    change = np.asarray(transform.apply(colours), int) - np.asarray(colours.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None


@contextlib.contextmanager
def _opened(source: Picture) -> Iterator[Image.Image]:
    if isinstance(source, Image.Image):
        _require_usual_depth("A PIL image", source)
        yield source
        return
    if source.suffix.lower() in _UNREADABLE_SUFFIXES:
        raise UserError(f"{source} is in a format that cannot be read. Convert it to PNG or JPEG.")
    try:
        # Given a path, Pillow maps a plain TIFF into memory, and scrambles one that is turned.
        with source.open("rb") as file, Image.open(file, formats=_formats()) as image:
            if image.width * image.height > (Image.MAX_IMAGE_PIXELS or np.inf):
                raise Image.DecompressionBombError
            if image.format not in (*_JPEGS, "HEIF") and getattr(image, "n_frames", 1) > 1:
                raise UserError(f"{source} has several pages or frames. Save each as one image.")
            _require_usual_depth(source, image)
            yield image
    except UserError:
        raise
    except Image.DecompressionBombError as error:
        limit = Image.MAX_IMAGE_PIXELS
        raise UserError(f"{source} is too large. The limit is {limit:,} pixels.") from error
    except (*_DAMAGE, RuntimeError) as error:
        if source.suffix.lower() in _PHONE_SUFFIXES and "HEIF" not in _formats():
            raise UserError(
                f"{source} is a HEIC photo. To read those, run in a checkout of abstraction_jax: "
                'pip install ".[heic]"'
            ) from error
        cause = "" if isinstance(error, UnidentifiedImageError) else f" ({error})"
        raise UserError(
            f"{source} is damaged, or is not an image in a format that can be read{cause}."
        ) from error


def _require_usual_depth(name: object, image: Image.Image) -> None:
    """Refuses pixels whose white is unknown, and those that Pillow leaves unscaled."""
    tags = getattr(image, "tag_v2", {})
    is_signed = 2 in tags.get(ExifTags.Base.SampleFormat, ())
    is_unusual = image.mode == "F" or is_signed or (image.mode == "I" and image.format != "PPM")
    if tags and image.mode.startswith("I"):
        is_inverted = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
        is_unusual |= is_inverted or tags.get(ExifTags.Base.BitsPerSample) != (16,)
    if is_unusual:
        raise UserError(
            f"{name} has an unusual bit depth or kind of pixel, so it has no certain black and "
            "white. Save it with 8 or 16 bits, or give such images as an array."
        )


@functools.cache
def _formats() -> tuple[str, ...]:
    Image.init()
    if importlib.util.find_spec("pillow_heif"):
        importlib.import_module("pillow_heif").register_heif_opener()
    return tuple(name for name in (*_SIGNED_FORMATS, "HEIF", *_OTHER_FORMATS) if name in Image.OPEN)


@functools.cache
def suffixes() -> frozenset[str]:
    formats = (*_formats(), "MPO")
    known = (suffix for suffix, name in Image.registered_extensions().items() if name in formats)
    return frozenset([*known, ".avif", *_PHONE_SUFFIXES, *_UNREADABLE_SUFFIXES])

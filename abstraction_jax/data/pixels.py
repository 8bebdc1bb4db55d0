"""Brings images to one layout, range and size: (n, height, width, bands), from 0 to 1."""

import hashlib
import math
from collections.abc import Callable

import numpy as np
from PIL import Image

PHOTO_SIZE = 32  # What larger images, and images of mixed sizes, are scaled to by default.
LARGEST_SIZE_KEPT = 64
LARGEST_SIZE = 1024
SIGNATURE_SIDE = 12
SHORTEST_SIDE = 8  # Of an array that is taken for an image.
MOST_ELONGATED = 4
LUMA = (0.299, 0.587, 0.114)  # ITU-R 601
GREY_OR_COLOUR = (1, 3)

Size = tuple[int, int]  # Height, width
# An RGB image or, where bytes would round it, float32 (height, width, 1 or 3) from 0 to 1.
Photo = Image.Image | np.ndarray


def bands_last(images: np.ndarray) -> np.ndarray:
    """Moves the bands last. They are an axis of 1, 3 or 4 values, or else the shorter axis."""
    if images.ndim == 3:
        return images[..., None]
    first, last = images.shape[1], images.shape[3]
    is_last = last in (1, 3, 4) or (first not in GREY_OR_COLOUR and last <= first)
    return images if is_last else np.moveaxis(images, 1, -1)


def looks_like_images(array: np.ndarray) -> bool:
    """Series of a few sensors, and small grids of values, are too narrow to be pictures."""
    if array.ndim not in (3, 4):
        return False
    short, long = sorted(bands_last(array).shape[1:3])
    return short >= SHORTEST_SIDE and long <= MOST_ELONGATED * short


def scaled(images: np.ndarray, white: float, size: Size) -> np.ndarray:
    """Returns float32 images from 0 to 1 at `size`."""
    if images.shape[1:3] == size:
        return images.astype(np.float32) / np.float32(white)
    resized = np.empty((len(images), *size, images.shape[3]), np.float32)
    for row, band in np.ndindex(len(images), images.shape[3]):  # One at a time saves memory.
        plane = images[row, :, :, band].astype(np.float32, order="C") / np.float32(white)
        resized[row, :, :, band] = resize(Image.fromarray(plane), size)
    return resized


def scaled_bytes(images: np.ndarray, size: Size) -> np.ndarray:
    """Scales grey or colour bytes to bytes, which is quicker and smaller than `scaled`."""
    resized = [resize(as_picture(image), size) for image in images]
    return np.stack(resized).reshape(len(images), *size, -1)


def resize(picture: Image.Image, size: Size) -> np.ndarray:
    return np.asarray(picture.resize(size[::-1], Image.Resampling.BILINEAR))


def as_picture(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)


def as_photo(image: np.ndarray) -> Photo:
    """Takes values from 0 to 1, and returns an RGB image if bytes hold them exactly."""
    return in_rgb(image) if nearly_bytes(image[None])[0] else image.clip(0, 1)


def in_rgb(photo: Photo) -> Image.Image:
    return (as_picture(as_bytes(photo)) if isinstance(photo, np.ndarray) else photo).convert("RGB")


def changed(photo: Photo, change: Callable[[Image.Image], Image.Image]) -> Photo:
    """Applies one of Pillow's operations. Floats go band by band, as Pillow requires."""
    if isinstance(photo, Image.Image):
        return change(photo)
    bands = (Image.fromarray(band) for band in np.moveaxis(photo, 2, 0))
    return np.dstack([np.asarray(change(band)) for band in bands]).clip(0, 1)


def on_white(images: np.ndarray, white: float) -> np.ndarray:
    """Lays images whose last band is their opacity on white. Returns float32 from 0 to 1."""
    colours = images[..., :-1].astype(np.float32) / np.float32(white)
    opacity = images[..., -1:].astype(np.float32) / np.float32(white)
    colours *= opacity
    colours += 1 - opacity
    return colours


def with_bands(images: np.ndarray, bands: int) -> np.ndarray:
    """Converts between grey and colour."""
    if images.shape[-1] == bands:
        return images
    if bands == 3:
        return np.repeat(images, 3, axis=-1)
    red, green, blue = np.split(images, 3, axis=-1)
    luma = LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue
    return np.where((red == green) & (green == blue), red, luma)


def compact(images: np.ndarray) -> np.ndarray:
    """Returns images as grey, and as bytes, where that changes no value."""
    images = np.ascontiguousarray(_grey_if_equal(images))
    if images.dtype != np.uint8 and np.array_equal(as_float(levels := as_bytes(images)), images):
        return levels
    return images


def nearly_bytes(images: np.ndarray) -> np.ndarray:
    """Marks the images that are bytes, but for the rounding of their conversion to floats."""
    if images.dtype == np.uint8:
        return np.ones(len(images), bool)
    levels, within = as_bytes(images), (1, 2, 3)
    is_near = np.abs(255 * images - levels).max(within) <= 1e-3
    return is_near & (levels.any(within) | ~images.any(within))  # Tiny values are not black.


def as_bytes(images: np.ndarray) -> np.ndarray:
    if images.dtype == np.uint8:
        return images
    return np.clip(np.round(images * 255), 0, 255).astype(np.uint8)


def as_float(images: np.ndarray) -> np.ndarray:
    return images / np.float32(255) if images.dtype == np.uint8 else images


def permuted(inputs: np.ndarray, seed: int) -> np.ndarray:
    """Shuffles the pixels, or the features, of all examples alike."""
    places = inputs.reshape(len(inputs), math.prod(inputs.shape[1:3]), *inputs.shape[3:])
    order = np.random.RandomState(seed).permutation(places.shape[1])
    return places[:, order].reshape(inputs.shape)


def hashes(images: np.ndarray, white: float) -> list[bytes]:
    """Returns hashes that a picture keeps in every type of array and every lossless format."""
    if images.dtype != np.uint8 or white != 255:
        images = images.astype(np.float32) / np.float32(white)
    found = []
    for image, levels, is_bytes in zip(images, as_bytes(images), nearly_bytes(images), strict=True):
        plain = np.ascontiguousarray(_grey_if_equal(levels if is_bytes else image))
        found.append(short_digest(str(plain.shape).encode(), plain.data))
    return found


def signatures(images: np.ndarray) -> np.ndarray:
    """Returns a tiny grey version of each image, which is the same for its mirror image."""

    def shrinking(length: int) -> np.ndarray:
        """Returns the part of each pixel along one axis that falls into each cell."""
        cells = np.eye(SIGNATURE_SIDE, dtype=np.float32).repeat(length, axis=1)
        return cells.reshape(SIGNATURE_SIDE, length, SIGNATURE_SIDE).mean(axis=2)

    grey = images.mean(axis=3, dtype=np.float32)
    grey -= grey.mean(axis=(1, 2), keepdims=True)
    small = shrinking(grey.shape[1]) @ grey @ shrinking(grey.shape[2]).T
    left, right = np.split(small, 2, axis=2)
    folded = np.hstack([left + right[..., ::-1], np.abs(left - right[..., ::-1])])
    folded = folded.reshape(len(images), -1)
    return (folded / np.abs(folded).max(axis=1, keepdims=True).clip(1e-12)).astype(np.float16)


def short_digest(*pieces: bytes | memoryview) -> bytes:
    """Returns eight bytes. Among five million examples, two collide once in a million sets."""
    state = hashlib.sha256()
    for piece in pieces:
        state.update(piece)
    return state.digest()[:8]


def _grey_if_equal(images: np.ndarray) -> np.ndarray:
    first = images[..., 0]
    is_grey = images.shape[-1] == 3 and all((first == images[..., i]).all() for i in (1, 2))
    return images[..., :1] if is_grey else images

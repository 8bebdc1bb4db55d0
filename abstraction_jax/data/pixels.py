"""Brings arrays of images to one layout, range and size: (n, height, width, 1 or 3), 0 to 1."""

import math

import numpy as np
from PIL import Image

from abstraction_jax.errors import UserError

PHOTO_SIZE = 32  # What larger images, and images of mixed sizes, are scaled to by default.
LARGEST_SIZE_KEPT = 64
WHITES = (1.0, 16.0, 255.0, 65535.0)
LUMA = (0.299, 0.587, 0.114)  # ITU-R 601

Size = tuple[int, int]  # Height, width


def channels_last(images: np.ndarray, source: str) -> np.ndarray:
    if images.ndim == 3:
        return images[..., None]
    if images.ndim == 4 and images.shape[-1] in (1, 3, 4):
        return images
    if images.ndim == 4 and images.shape[1] in (1, 3):
        return np.moveaxis(images, 1, -1)
    raise UserError(
        f"{source} has shape {images.shape}. Expected (n, features), (n, height, width), or "
        "images with 1, 3 or 4 channels."
    )


def detect_white(arrays: list[np.ndarray]) -> float:
    """Returns the value that stands for white. Images with negative values stay as they are."""
    low, high = min(a.min() for a in arrays), max(a.max() for a in arrays)
    # Resampling can leave values a little outside their range.
    fitting = [white for white in WHITES if high <= 1.1 * white]
    return 1.0 if low < -0.1 * high or not fitting else fitting[0]


def target_size(sizes: set[Size], image_size: int | None) -> Size:
    first = min(sizes)
    if image_size is None and len(sizes) == 1 and max(first) <= LARGEST_SIZE_KEPT:
        return first
    return (image_size or PHOTO_SIZE,) * 2


def scaled(images: np.ndarray, white: float, size: Size) -> np.ndarray:
    """Returns float32 images from 0 to 1 at `size`, laid on white where they are transparent."""
    if images.shape[1:3] != size and len(images) > 1:  # One at a time, to bound the memory.
        return np.concatenate([scaled(image[None], white, size) for image in images])
    unit = images.astype(np.float32) / np.float32(white)
    if unit.shape[-1] == 4:
        unit = unit[..., :3] * unit[..., 3:] + (1 - unit[..., 3:])
    if unit.shape[1:3] == size:
        return unit
    planes = [
        Image.fromarray(np.ascontiguousarray(plane)).resize(size[::-1], Image.Resampling.BILINEAR)
        for plane in np.moveaxis(unit[0], -1, 0)
    ]
    return np.stack([np.asarray(plane) for plane in planes], axis=-1)[None]


def is_grey(images: np.ndarray) -> bool:
    return bool((images == images[..., :1]).all())


def with_channels(images: np.ndarray, channels: int) -> np.ndarray:
    if images.shape[-1] == channels:
        return images
    if channels == 3:
        return np.repeat(images, 3, axis=-1)
    return images[..., :1] if is_grey(images) else images @ np.array(LUMA, np.float32)[:, None]


def compact(images: np.ndarray) -> np.ndarray:
    """Returns images as uint8 if that loses nothing, which takes a quarter of the memory."""
    levels = images * 255
    rounded = np.clip(np.round(levels), 0, 255)
    return rounded.astype(np.uint8) if np.allclose(levels, rounded, rtol=0, atol=1e-3) else images


def as_bytes(images: np.ndarray) -> np.ndarray:
    return np.clip(np.round(images * 255), 0, 255).astype(np.uint8)


def permuted(inputs: np.ndarray, seed: int) -> np.ndarray:
    """Shuffles the pixels, or the features, of all examples alike."""
    places = inputs.reshape(len(inputs), math.prod(inputs.shape[1:3]), *inputs.shape[3:])
    order = np.random.RandomState(seed).permutation(places.shape[1])
    return places[:, order].reshape(inputs.shape)


def as_float(images: np.ndarray) -> np.ndarray:
    """Undoes `compact`."""
    return images / np.float32(255) if images.dtype == np.uint8 else images

"""Turns a user's examples into network inputs. Training and prediction share this one path."""

import math
from collections.abc import Iterable

import numpy as np
import scipy.ndimage

from abstraction_jax.data import examples, pixels
from abstraction_jax.data.dataset import TaskCard
from abstraction_jax.data.examples import Examples
from abstraction_jax.data.readers import image_files
from abstraction_jax.errors import UserError


def describe_shape(shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        return f"vectors of {shape[0]} features"
    return f"{shape[0]}x{shape[1]} {'grey' if shape[2] == 1 else 'colour'} images"


def decode_together(
    parts: Iterable[Examples], image_size: int | None, pixel_max: float | None
) -> tuple[np.ndarray, float | None]:
    """Returns the inputs of a data set's splits as one array, and the value that meant white."""
    first, *_ = parts = list(parts)
    arrays = [part.inputs for part in parts if isinstance(part.inputs, np.ndarray)]
    if any(array.ndim == 2 for array in arrays):
        for part, array in zip(parts, arrays, strict=True):
            if array.shape[1:] != arrays[0].shape[1:]:
                raise UserError(
                    f"{part.source} has inputs of shape {array.shape[1:]}, but {first.source} has "
                    f"{arrays[0].shape[1:]}."
                )
        return np.concatenate(arrays, dtype=np.float32), None

    if arrays:
        sizes = {(array.shape[1], array.shape[2]) for array in arrays}
        white = pixel_max or pixels.detect_white(arrays)
    else:
        sizes = {image_files.upright_size(path) for part in parts for path in part.inputs}
        white = 255.0
    size = pixels.target_size(sizes, image_size)
    count = sum(len(part.inputs) for part in parts)
    channels = max((min(array.shape[3], 3) for array in arrays), default=3)
    examples.require_size(first.source, count, count * math.prod(size) * channels)
    images = [_images(part, white, size) for part in parts]
    channels = 1 if all(map(pixels.is_grey, images)) else 3
    joined = np.concatenate([pixels.with_channels(part, channels) for part in images])
    return pixels.compact(joined), white


def decode_for(card: TaskCard, part: Examples, pixel_max: float | None = None) -> np.ndarray:
    """Returns new examples at the size and range of a task's training inputs."""
    array = part.inputs if isinstance(part.inputs, np.ndarray) else None
    if array is not None and len(card.shape) == 3 and _is_one_image(array.shape, card.shape):
        raise UserError(f"{part.source} looks like one image. Add a first axis: image[None].")
    if len(card.shape) == 3 and (array is None or array.ndim == 4):
        height, width, channels = card.shape
        examples.require_size(
            part.source, len(part.inputs), len(part.inputs) * math.prod(card.shape)
        )
        white = pixel_max or (255.0 if array is None else _white_for(card, array, part.source))
        return pixels.compact(pixels.with_channels(_images(part, white, (height, width)), channels))
    if array is not None and array.shape[1:] == card.shape:
        return array.astype(np.float32)
    given = "images" if array is None else describe_shape(array.shape[1:])
    raise UserError(
        f"{part.source} holds {given}, but the task {card.name} takes {describe_shape(card.shape)}."
    )


def join(parts: list[np.ndarray]) -> np.ndarray:
    """Joins decoded inputs, of which some may be uint8 and some float32."""
    if len({part.dtype for part in parts}) > 1:
        parts = [pixels.as_float(part) for part in parts]
    return np.concatenate(parts)


def transform(card: TaskCard, inputs: np.ndarray) -> np.ndarray:
    """Applies a task's rotation, then its permutation."""
    if card.rotation:
        if inputs.ndim != 4:
            raise UserError(f"The task {card.name} has feature vectors, which cannot be rotated.")
        unit = pixels.as_float(inputs)
        inputs = scipy.ndimage.rotate(unit, card.rotation, axes=(1, 2), reshape=False, order=1)
    if card.permutation is not None:
        places = inputs.reshape(len(inputs), math.prod(card.shape[:2]), *card.shape[2:])
        order = np.random.RandomState(card.permutation).permutation(places.shape[1])
        inputs = places[:, order].reshape(inputs.shape)
    return np.ascontiguousarray(inputs)


def _is_one_image(found: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Tells whether rows would be taken for examples, and channels for the width."""
    if len(found) == 2:
        return found == wanted[:2]
    return found[2] in (1, 3, 4) and found[3] == 1 and found[2] != wanted[1]


def _images(part: Examples, white: float, size: pixels.Size) -> np.ndarray:
    if isinstance(part.inputs, np.ndarray):
        return pixels.scaled(part.inputs, white, size)
    images = np.empty((len(part.inputs), *size, 3), np.float32)
    for row, path in enumerate(part.inputs):
        images[row] = image_files.decode(path, size)
    return images


def _white_for(card: TaskCard, images: np.ndarray, source: str) -> float:
    """Keeps the range of the training arrays, unless these plainly have another."""
    white, found, high = card.pixel_max, pixels.detect_white([images]), images.max()
    assert white is not None
    whole = np.array_equal(images, np.round(images))
    if found == 1 and not whole:
        return found
    if found == white or not images.any() or (white not in pixels.WHITES and high <= 1.1 * white):
        return white
    if found > white and (whole or high > 4 * white):
        return found
    raise UserError(
        f"{source} has pixels up to {high:g}, but {card.name} was trained on pixels up to "
        f"{white:g}. Say which value is white: pixel_max={white:g} or pixel_max={found:g}."
    )

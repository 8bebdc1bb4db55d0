"""Settles, once and from all of a data set, what its inputs are taken to be."""

import math

import numpy as np

from abstraction_jax.data import examples, pixel_range, pixels
from abstraction_jax.data.dataset import TaskCard
from abstraction_jax.data.examples import Examples, Picture
from abstraction_jax.data.labels import Label
from abstraction_jax.data.pixel_range import PixelRange
from abstraction_jax.data.readers import image_files
from abstraction_jax.errors import UserError

_MOST_VALUES_UNROUNDED = 50_000_000  # Beyond this, scaled images are kept as bytes and not floats.


def card_of(
    source: str,
    classes: tuple[Label, ...],
    parts: list[Examples],
    image_size: int | None,
    pixel_max: float | None,
    read_as: str | None,
) -> TaskCard:
    """Returns the card of a whole data set. Decoding may still find colour images to be grey."""
    arrays = [part.inputs for part in parts if isinstance(part.inputs, np.ndarray)]
    pictures = [each for part in parts if isinstance(part.inputs, list) for each in part.inputs]
    given = arrays[0].shape[1:] if arrays else ()
    is_images = read_as == "images" if read_as else all(map(pixels.looks_like_images, arrays))
    if arrays and not is_images:
        if image_size or pixel_max:
            raise UserError(
                f"{source} is read as features, so {'image_size' if image_size else 'pixel_max'} "
                "would be ignored. Remove it, or if these are images, give read_as=images."
            )
        features = (math.prod(given),)
        return TaskCard(source, classes, features, columns=parts[0].columns, array_shape=given)

    for array in arrays:
        if array.ndim not in (3, 4):
            raise UserError(
                f"{source} has shape {array.shape}, but images are (n, height, width), with any "
                "bands on one more axis."
            )
    arrays = [pixels.bands_last(array) for array in arrays]
    values = PixelRange.of(arrays) if arrays else pixel_range.BYTES
    white = (pixel_max or values.usual_white) if arrays else 255.0
    size = (image_size,) * 2 if image_size else _usual_size(arrays, pictures)
    shape = (*size, max((array.shape[3] for array in arrays), default=3))
    count = sum(map(len, parts))
    examples.require_size(source, count, count * math.prod(shape))
    rounded = count * math.prod(shape) > _MOST_VALUES_UNROUNDED
    return TaskCard(
        source, classes, shape, white, array_shape=given, pixel_range=values, rounded=rounded
    )


@image_files.quietly()
def _usual_size(arrays: list[np.ndarray], pictures: list[Picture]) -> pixels.Size:
    """Keeps small images of one size as they are."""
    sizes = {(array.shape[1], array.shape[2]) for array in arrays}

    def can_stay() -> bool:
        return len(sizes) == 1 and max(map(max, sizes)) <= pixels.LARGEST_SIZE_KEPT

    for picture in pictures:
        sizes.add(image_files.upright_size(picture))
        if not can_stay():
            break
    return sizes.pop() if can_stay() else (pixels.PHOTO_SIZE,) * 2

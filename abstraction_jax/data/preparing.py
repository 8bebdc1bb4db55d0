"""Reads new examples as a task's card says. Nothing about them is guessed."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from abstraction_jax.data import arrays, pixel_range, pixels
from abstraction_jax.data.dataset import Split, TaskCard
from abstraction_jax.data.examples import Examples
from abstraction_jax.data.originals import Originals
from abstraction_jax.data.readers import decoding
from abstraction_jax.errors import UserError


def describe_shape(shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        return f"vectors of {shape[0]} features"
    kind = {1: "grey", 3: "colour"}.get(shape[2], f"{shape[2]}-band")
    return f"{shape[0]}x{shape[1]} {kind} images"


def transform(card: TaskCard, inputs: np.ndarray) -> np.ndarray:
    """Applies a task's rotation, then its permutation."""
    if card.rotation:
        if not card.has_images:
            raise UserError(f"The task {card.name} has feature vectors, which cannot be rotated.")
        unit = pixels.as_float(inputs)
        inputs = scipy.ndimage.rotate(unit, card.rotation, axes=(1, 2), reshape=False, order=1)
    if card.permutation is not None:
        inputs = pixels.permuted(inputs, card.permutation)
    return np.ascontiguousarray(inputs)


class Checked(NamedTuple):
    """Examples that suit a task: images with their bands last, or features in its order."""

    card: TaskCard
    examples: Examples
    target: decoding.Target | None

    @classmethod
    def of(cls, card: TaskCard, part: Examples, pixel_max: float | None = None) -> "Checked":
        if card.has_images:
            return cls(card, *_images(card, part, pixel_max))
        return cls(card, _features(card, part), None)

    def chunks(self, with_contents: bool = True) -> Iterator[Split]:
        """Yields network inputs with their originals, and with labels of -1."""
        card, start = self.card, 0
        rendering = card.rendering
        if self.target and self.target.white != card.pixel_max:
            rendering = rendering._replace(black=0.0, white=self.target.white)
        for inputs, contents in decoding.chunks(self.examples, self.target, with_contents):
            if card.has_images:
                # Always floats, so that even the rounding does not depend on the rest of a chunk.
                inputs = pixels.with_bands(pixels.as_float(inputs), card.shape[2])
            rows = np.arange(start, start + len(inputs))
            originals = Originals((self.examples,), rows, contents, rendering)
            yield Split(transform(card, inputs), np.full(len(rows), -1, np.int32), originals)
            start += len(rows)


def _features(card: TaskCard, part: Examples) -> Examples:
    values = part.inputs
    if not isinstance(values, np.ndarray):
        raise _mismatch(card, part, "images")
    if card.columns and part.columns and card.columns != part.columns:
        values = values[:, arrays.places_of(part.source, part.columns, card.columns)]
    if values.shape[1:] not in (card.shape, card.array_shape):
        raise _mismatch(card, part, f"inputs of shape {values.shape[1:]}")
    return dataclasses.replace(part, inputs=values.reshape(len(values), -1), columns=card.columns)


def _images(
    card: TaskCard, part: Examples, pixel_max: float | None
) -> tuple[Examples, decoding.Target]:
    height, width, bands = card.shape
    is_format_2, white = card.pixel_range is None, card.pixel_max or 1.0
    trained = (part.source, card.name, white, card.pixel_range)
    if not isinstance(part.inputs, np.ndarray):
        if bands not in pixels.GREY_OR_COLOUR:
            raise _mismatch(card, part, "image files")
        pixel_range.require_files_fit(*trained)
        return part, decoding.Target((height, width), 255.0, card.rounded, is_format_2)

    if part.inputs.shape[1:] != card.array_shape and _is_one_image(part.inputs.shape, card.shape):
        raise UserError(f"{part.source} looks like one image. Add a first axis: image[None].")
    if part.inputs.ndim not in (3, 4):
        raise _mismatch(card, part, f"inputs of shape {part.inputs.shape[1:]}")
    images = pixels.bands_last(part.inputs)
    images = images.swapaxes(1, 2) if part.transposed and is_format_2 else images
    convertible = (*pixels.GREY_OR_COLOUR, 4) if is_format_2 else pixels.GREY_OR_COLOUR
    if images.shape[3] != bands and not {images.shape[3], bands} <= set(convertible):
        raise _mismatch(card, part, describe_shape(images.shape[1:]))
    white = pixel_range.white_of(images, pixel_max, *trained)
    target = decoding.Target((height, width), white, card.rounded, is_format_2)
    return dataclasses.replace(part, inputs=images), target


def _is_one_image(found: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Tells whether rows would be taken for examples, and bands for the width."""
    if len(found) == 2:
        return found == wanted[:2]
    return len(found) == 3 and found[2] in (1, 3, 4, wanted[2]) and found[2] != wanted[1]


def _mismatch(card: TaskCard, part: Examples, found: str) -> UserError:
    wanted = describe_shape(card.shape)
    if not (card.has_images or card.is_table):
        wanted = f"inputs of shape {card.array_shape}"
    return UserError(f"{part.source} holds {found}, but the task {card.name} takes {wanted}.")

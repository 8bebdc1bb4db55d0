"""Pictures: image files, PIL images, and arrays of images."""

import dataclasses
import io
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import scipy.ndimage
from PIL import Image, ImageOps

from abstraction_jax.data import pixel_range, pixels
from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.examples import PICTURES, SOUNDS, TEXTS, Examples, require_size
from abstraction_jax.data.kinds.contract import InputKind, Reading
from abstraction_jax.data.pixel_range import PixelRange
from abstraction_jax.data.readers import decoding, image_files
from abstraction_jax.data.readers.decoding import Decoded
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError

_MOST_VALUES_UNROUNDED = 50_000_000  # Beyond this, scaled images are kept as bytes and not floats.
_SHOWN_SIDE = 224
_ADVICE = (
    "On photos, pretrained bases make far fewer errors than a network from scratch. Give "
    "--bases=auto, as docs/pretrained.md shows."
)


@dataclasses.dataclass(frozen=True, eq=False)
class Pictures(InputKind):
    """An array of pictures has its bands last, and `white` is the value of white in it."""

    white: float = 255.0

    NAME = PICTURES

    @classmethod
    def of_array(cls, images: np.ndarray) -> Self:
        """Takes images as our columns do: (n, height, width, bands), as bytes or from 0 to 1."""
        card = TaskCard("", (), images.shape[1:], pixel_range=pixel_range.BYTES)
        return cls(card, Examples("The inputs", images), 255.0 if images.dtype == np.uint8 else 1.0)

    @classmethod
    def card_of(cls, blank: TaskCard, parts: list[Examples], how: Reading) -> TaskCard | None:
        arrays = [part.inputs for part in parts if isinstance(part.inputs, np.ndarray)]
        files = [each for part in parts if isinstance(part.inputs, list) for each in part.inputs]
        are_images = all(map(pixels.looks_like_images, arrays))
        if arrays and not (how.read_as == "images" if how.read_as else are_images):
            return None
        for array in arrays:
            if array.ndim not in (3, 4):
                raise UserError(
                    f"{blank.name} has shape {array.shape}, but images are (n, height, width), "
                    "with any bands on one more axis."
                )
        given = arrays[0].shape[1:] if arrays else ()
        arrays = [pixels.bands_last(array) for array in arrays]
        values = PixelRange.of(arrays) if arrays else pixel_range.BYTES
        white = (how.pixel_max or values.usual_white) if arrays else 255.0
        bands = max((array.shape[3] for array in arrays), default=3)

        shape: tuple[int, ...] = ()
        if how.with_array or how.image_size:
            size = (how.image_size,) * 2 if how.image_size else _usual_size(arrays, files)
            shape = (*size, bands)
        elif bands not in pixels.GREY_OR_COLOUR:
            raise UserError(
                f"{blank.name} has {bands}-band images, but its bases take grey or colour images."
            )
        count = sum(map(len, parts))
        require_size(blank.name, count, count * math.prod(shape))
        rounded = not shape or count * math.prod(shape) > _MOST_VALUES_UNROUNDED
        return dataclasses.replace(
            blank,
            kind=cls.NAME,
            shape=shape,
            pixel_max=white,
            array_shape=given,
            pixel_range=values,
            rounded=rounded,
        )

    @classmethod
    def checked(cls, card: TaskCard, examples: Examples, pixel_max: float | None = None) -> Self:
        given, bands = examples.inputs, card.shape[2] if card.shape else 3
        trained = (examples.source, card.name, card.pixel_max or 1.0, card.pixel_range)
        if not isinstance(given, np.ndarray):
            if examples.kind in (SOUNDS, TEXTS):
                raise UserError(cls.mismatch(card, examples, str(examples.kind)))
            if bands not in pixels.GREY_OR_COLOUR:
                raise UserError(cls.mismatch(card, examples, "image files"))
            pixel_range.require_files_fit(*trained)
            return cls(card, examples)

        if _is_one_image(given.shape, card):
            raise UserError(
                f"{examples.source} looks like one image. Add a first axis: image[None]. Several "
                "grey images need an axis of bands: images[..., None]."
            )
        if given.ndim not in (3, 4):
            raise UserError(cls.mismatch(card, examples, f"inputs of shape {given.shape[1:]}"))
        images = pixels.bands_last(given)
        convertible = set(pixels.GREY_OR_COLOUR)
        if _is_format_2(card):
            images = images.swapaxes(1, 2) if examples.transposed else images
            convertible.add(4)
        if images.shape[3] != bands and not {images.shape[3], bands} <= convertible:
            raise UserError(cls.mismatch(card, examples, _named(images.shape[1:])))
        white = pixel_range.white_of(images, pixel_max, *trained)
        return cls(card, dataclasses.replace(examples, inputs=images), white)

    def decoded(self, with_hashes: bool = True) -> Iterator[Decoded]:
        card = self.card
        # Without an array to make, a picture is still decoded, for its signature and any damage.
        size = (card.shape[0], card.shape[1]) if card.shape else (2 * pixels.SIGNATURE_SIDE,) * 2
        target = decoding.Target(size, self.white, card.rounded, _is_format_2(card))
        for chunk in decoding.chunks(self.examples, target, with_hashes):
            nothing = np.empty((len(chunk.hashes), 0), np.uint8)
            yield chunk if card.shape else chunk._replace(array=nothing)

    def original(self, row: int) -> pixels.Photo:
        """Returns a picture in sRGB, upright and at its full resolution and depth."""
        given: Any = self.examples.inputs[row]
        if not isinstance(given, np.ndarray):
            picture = image_files.picture(given)
        elif given.shape[2] in pixels.GREY_OR_COLOUR:
            black, white = self._black_and_white
            unit = (given.astype(np.float32) - black) / (white - black)
            picture = pixels.as_photo(unit)
        else:
            raise UserError(f"{self.examples.source} holds neither grey nor colour images.")
        return pixels.changed(picture, self._altered)

    def _altered(self, picture: Image.Image) -> Image.Image:
        card = self.card
        if card.rotation:
            picture = picture.rotate(card.rotation, Image.Resampling.BILINEAR)
        if card.permutation is None:
            return picture
        small = pixels.resize(picture, (card.shape[0], card.shape[1]))
        return Image.fromarray(pixels.permuted(small[None], card.permutation)[0])

    def shown(self, row: int) -> bytes | str:
        if self.card.shape and self.card.shape[2] not in pixels.GREY_OR_COLOUR:
            return self.describe(self.card)
        picture, file = pixels.in_rgb(self.original(row)), io.BytesIO()
        is_tiny = max(picture.size) <= pixels.LARGEST_SIZE_KEPT
        resampling = Image.Resampling.NEAREST if is_tiny else Image.Resampling.BICUBIC
        ImageOps.contain(picture, (_SHOWN_SIDE,) * 2, resampling).save(file, "JPEG", quality=85)
        return file.getvalue()

    @staticmethod
    def describe(card: TaskCard) -> str:
        return _named(card.shape) if card.shape else "pictures of any size"

    @classmethod
    def how_read(cls, card: TaskCard) -> str:
        words = _named(card.shape) if card.shape else "pictures at their own size"
        if not card.array_shape:
            return words
        black, white = card.black_and_white
        values = f"{card.pixel_range}" if black else f"{card.pixel_range}, where {white:g} is white"
        return f"{words} with {values} (for features: read_as=features)"

    @staticmethod
    def advice(card: TaskCard) -> str:
        are_photos = not card.array_shape or max(card.array_shape) > pixels.LARGEST_SIZE_KEPT
        return _ADVICE if are_photos else ""

    @staticmethod
    def joined(arrays: list[np.ndarray]) -> np.ndarray:
        if all(pixels.nearly_bytes(array).all() for array in arrays):
            arrays[:] = map(pixels.as_bytes, arrays)
        return decoding.join(arrays)

    @staticmethod
    def transformed(card: TaskCard, array: np.ndarray) -> np.ndarray:
        if card.shape and card.rotation:
            unit = pixels.as_float(array)
            array = scipy.ndimage.rotate(unit, card.rotation, axes=(1, 2), reshape=False, order=1)
        if card.permutation is not None:
            array = pixels.permuted(array, card.permutation)
        return np.ascontiguousarray(array)

    def for_columns(self, array: np.ndarray) -> np.ndarray:
        if not self.card.shape:
            return array
        # They always become floats, so that even the rounding does not depend on a chunk's rest.
        unit = pixels.with_bands(pixels.as_float(array), self.card.shape[2])
        return self.transformed(self.card, unit)

    @staticmethod
    def drawable(card: TaskCard) -> bool:
        return bool(card.shape)

    @staticmethod
    def exported(card: TaskCard) -> tuple[str, dict[str, Any]]:
        return "images", {
            "channels_first": False,
            "order": {1: "grey", 3: "rgb"}.get(card.shape[2] if card.shape else 3, "as given"),
            "keep_proportions": False,
            "crop": 1,
            "resample": "bilinear",
            "mean": [0],
            "std": [1],
            "white_in_arrays": card.pixel_max,
        }

    @property
    def alteration(self) -> int:
        card, (black, white) = self.card, self._black_and_white
        changes = [
            (black, white) if black else None,  # A picture's hash already allows for its white.
            card.rotation or None,
            None if card.permutation is None else (card.permutation, card.shape[:2]),
        ]
        return int(digest(changes), 16) if any(changes) else 0

    @property
    def _black_and_white(self) -> tuple[float, float]:
        is_as_in_training = self.white == self.card.pixel_max
        return self.card.black_and_white if is_as_in_training else (0.0, self.white)


def _named(shape: tuple[int, ...]) -> str:
    bands = {1: "grey", 3: "colour"}.get(shape[2], f"{shape[2]}-band")
    return f"{shape[0]}x{shape[1]} {bands} images"


def _is_format_2(card: TaskCard) -> bool:
    return card.pixel_range is None


def _is_one_image(shape: tuple[int, ...], card: TaskCard) -> bool:
    """Tells whether an array's rows or bands would be taken for examples."""
    size, bands = card.shape[:2], {1, 3, 4, *card.shape[2:]}
    if shape[1:] == card.array_shape:
        return False
    if shape == card.array_shape or len(shape) != 3:
        return shape in (size, card.array_shape)
    has_bands_last = shape[2] in bands and shape[2:] != size[1:]
    # Three grey images look just like one colour image with its bands first.
    is_grey_task = card.shape[2:] == (1,) or len(card.array_shape) == 2
    return has_bands_last or (shape[0] in bands - {1} and not is_grey_task)


@image_files.quietly()
def _usual_size(arrays: list[np.ndarray], files: list[Any]) -> pixels.Size:
    """Keeps small images of one size as they are."""
    sizes = {(array.shape[1], array.shape[2]) for array in arrays}

    def can_stay() -> bool:
        return len(sizes) == 1 and max(map(max, sizes)) <= pixels.LARGEST_SIZE_KEPT

    for picture in files:
        sizes.add(image_files.upright_size(picture))
        if not can_stay():
            break
    return sizes.pop() if can_stay() else (pixels.PHOTO_SIZE,) * 2

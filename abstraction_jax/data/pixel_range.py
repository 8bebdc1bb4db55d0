"""Which value is white in an array. Training settles it, and later arrays are held to that.

An image is always read in the same way. The rest of its batch decides only whether it is refused.
"""

from typing import NamedTuple

import numpy as np

from abstraction_jax.errors import UserError

WHITES = (1.0, 16.0, 255.0, 65535.0)

_OVERSHOOT = 0.1  # Resampling can leave values a little outside their range.
_FAR_OUTSIDE = 2  # Values beyond this multiple of the training range are refused.
_MANY = 10  # A batch of so many images is not all dark, or all bright, by chance.
_PARTS = 100  # An array is examined in parts, so that no copy of it is needed.


class PixelRange(NamedTuple):
    """The values of a task's training images.

    Attributes:
        whole: whether they were all whole numbers.
        has_outliers: whether some image would, by itself, seem to be scaled in another way.
    """

    low: float
    high: float
    dtype: str
    whole: bool
    has_outliers: bool = False

    @classmethod
    def of(cls, arrays: list[np.ndarray]) -> "PixelRange":
        low, high = float(min(map(np.min, arrays))), float(max(map(np.max, arrays)))
        parts = (part for a in arrays if a.dtype.kind == "f" for part in np.array_split(a, _PARTS))
        whole = all((part == np.round(part)).all() for part in parts)
        found = cls(low, high, arrays[0].dtype.name, whole)
        return found._replace(has_outliers=any(_outliers(a, found).any() for a in arrays))

    @property
    def is_signed(self) -> bool:
        return self.low < -_OVERSHOOT * self.high

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    @property
    def usual_white(self) -> float:
        """The smallest usual white that fits. Other ranges stay as they are."""
        fitting = [white for white in WHITES if self.starts_at_black_and_fits(white)]
        return fitting[0] if fitting else 1.0

    def starts_at_black_and_fits(self, white: float) -> bool:
        return not self.is_signed and self.high <= (1 + _OVERSHOOT) * white

    def black_and_white(self, white: float) -> tuple[float, float]:
        """Returns the values to show as black and as white."""
        if self.starts_at_black_and_fits(white):
            return 0.0, white
        if max(-self.low, self.high) <= (1 + _OVERSHOOT) * white:
            return -white, white
        return self.low, max(self.high, self.low + 1e-6)

    def __str__(self) -> str:
        return f"pixels from {self.low:.4g} to {self.high:.5g}"


BYTES = PixelRange(0.0, 255.0, "uint8", whole=True)


def require_files_fit(source: str, task: str, white: float, trained: PixelRange | None) -> None:
    if trained and (trained.is_signed or trained.high > _FAR_OUTSIDE * white):
        raise UserError(
            f"{source} holds images with {BYTES}, but {task} was trained on arrays with {trained}. "
            "Give an array that is scaled as those were."
        )


def white_of(
    images: np.ndarray,
    stated: float | None,
    source: str,
    task: str,
    white: float,
    trained: PixelRange | None,
) -> float:
    """Returns the white of new images, for a task that was trained with `white`."""
    if stated and (stated == white or not (trained and trained.is_signed)):
        return stated
    given = PixelRange.of([images])
    if trained is None:  # Formats 1 and 2 stored only the white, which was 1 for any odd range.
        if white == given.usual_white == 1:
            return white
        trained = PixelRange(0.0, white, "uint8" if white > 1 else "float32", whole=white > 1)
    if not stated:
        if converted := _white_by_type(given, trained, white):
            return converted
        if not _is_unlike(images, given, trained, white):
            return white
    advice = "Scale them alike, or say which value is white: pixel_max=VALUE."
    if trained.is_signed:
        advice = f"Scale them alike. If they already are, give pixel_max={white:g}."
    raise UserError(f"{source} has {given}, but {task} was trained on {trained}. {advice}")


def _white_by_type(given: PixelRange, trained: PixelRange, white: float) -> float | None:
    """Returns the white of an array whose dtype differs from training's and implies a white."""
    if given.dtype == trained.dtype or not trained.starts_at_black_and_fits(white):
        return None
    if given.dtype == "uint8" and (white in (255, 65535) or (white == 1 and not trained.whole)):
        return 255.0
    is_divided = not (trained.is_float or given.whole) and given.starts_at_black_and_fits(1)
    return 1.0 if is_divided or given.dtype == "bool" else None


def _is_unlike(images: np.ndarray, given: PixelRange, trained: PixelRange, white: float) -> bool:
    """Tells images that were scaled in another way from those that are only dark or bright."""
    if given.high > _FAR_OUTSIDE * max(white, trained.high):
        return True
    if given.is_signed and given.low < _FAR_OUTSIDE * trained.low:
        return True
    if not trained.is_signed and (white <= 1 or trained.starts_at_black_and_fits(1)):
        return False
    outliers = _outliers(images, trained)
    if given.dtype != trained.dtype and not trained.is_signed:
        # In a batch of their own, such images would be read as running from 0 to 1.
        if given.is_float and not trained.is_float and outliers.any():
            return True
        if given.usual_white < min(trained.usual_white, white) and len(outliers) >= _MANY:
            return True
    # Whole numbers have not been divided by their white, so these images are only dark.
    if given.whole and not trained.is_signed:
        return False
    return bool(outliers.all()) and len(outliers) >= (_MANY if trained.has_outliers else 1)


def _outliers(images: np.ndarray, trained: PixelRange) -> np.ndarray:
    """Marks, among the images that are not blank, those that seem to have another range.

    After training on signed values, those are the images that were never centred. Otherwise they
    are those that run from 0 to 1.
    """
    axes = tuple(range(1, images.ndim))
    low, high = images.min(axes), images.max(axes)
    marked = low >= 0 if trained.is_signed else (low >= -_OVERSHOOT) & (high <= 1 + _OVERSHOOT)
    return marked[(low != 0) | (high != 0)]

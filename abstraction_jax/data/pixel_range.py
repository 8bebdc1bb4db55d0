"""Which value is white in an array. Training settles it, and later arrays are held to that.

No example is read in two ways, whatever batch it comes in. A batch can only get it refused.
"""

from typing import NamedTuple

import numpy as np

from abstraction_jax.errors import UserError

WHITES = (1.0, 16.0, 255.0, 65535.0)

_OVERSHOOT = 0.1  # Resampling can leave values a little outside their range.
_FAR_OUTSIDE = 2  # Times the training range.
_IMPLAUSIBLE = 1e-12  # The chance of drawing such a batch from the training images.
_MANY = 10  # So many images are not all that dark by chance.
_VALUES_AT_ONCE = 1_000_000


class PixelRange(NamedTuple):
    """The values of a task's training images.

    Attributes:
        whole: whether they were all whole numbers.
        lookalikes: the share of the images that would by themselves pass for another range.
    """

    low: float
    high: float
    dtype: str
    whole: bool
    lookalikes: float = 0.0

    @classmethod
    def of(cls, arrays: list[np.ndarray]) -> "PixelRange":
        return _Extents.of(arrays).range(arrays[0].dtype)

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
    extents = _Extents.of([images])
    given = extents.range(images.dtype)
    if trained is None:  # Formats 1 and 2 stored only the white, which was 1 for any odd range.
        if white == given.usual_white == 1:
            return white
        trained = PixelRange(0.0, white, "uint8" if white > 1 else "float32", whole=white > 1)
    if not stated:
        if converted := _white_by_type(given, trained, white):
            return converted
        if not _is_unlike(given, extents, trained, white):
            return white
    advice = "Scale them alike, or say which value is white: pixel_max=VALUE."
    if trained.is_signed:
        advice = f"Scale them alike. If they already are, give pixel_max={white:g}."
    raise UserError(f"{source} has {given}, but {task} was trained on {trained}. {advice}")


def _white_by_type(given: PixelRange, trained: PixelRange, white: float) -> float | None:
    """Returns the white of an array whose type differs from training's, and leaves no doubt."""
    if given.dtype == trained.dtype or not trained.starts_at_black_and_fits(white):
        return None
    if given.dtype == "uint8" and (white in (255, 65535) or (white == 1 and not trained.whole)):
        return 255.0
    is_divided = not (trained.is_float or given.whole) and given.starts_at_black_and_fits(1)
    return 1.0 if is_divided or given.dtype == "bool" else None


def _is_unlike(given: PixelRange, each: "_Extents", trained: PixelRange, white: float) -> bool:
    """Tells images that were scaled in another way from those that are only dark or bright."""
    if given.high > _FAR_OUTSIDE * max(white, trained.high):
        return True
    if given.is_signed and given.low < _FAR_OUTSIDE * trained.low:
        return True
    if white <= 1 and not trained.is_signed:
        return False
    is_blank = (each.low == 0) & (each.high == 0)
    if given.dtype != trained.dtype and not trained.is_signed:
        # In another batch, these would be taken for integers that were divided by their white.
        if given.is_float and not trained.is_float and (each.within_unit & ~is_blank).any():
            return True
        if given.usual_white < min(trained.usual_white, white) and (~is_blank).sum() >= _MANY:
            return True
    lookalikes = each.lookalikes(trained.is_signed)[~is_blank]
    return bool(lookalikes.all()) and trained.lookalikes ** len(lookalikes) < _IMPLAUSIBLE


class _Extents(NamedTuple):
    """Each example's lowest and highest value, and whether it has only whole numbers."""

    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray

    @classmethod
    def of(cls, arrays: list[np.ndarray]) -> "_Extents":
        found = []
        for array in arrays:
            step = max(_VALUES_AT_ONCE // array[0].size, 1)
            for some in np.split(array, range(step, len(array), step)):
                rows = some.reshape(len(some), -1)
                fractions = rows != np.round(rows) if rows.dtype.kind == "f" else rows[:, :0]
                found.append((rows.min(axis=1), rows.max(axis=1), ~fractions.any(axis=1)))
        low, high, whole = map(np.concatenate, zip(*found, strict=True))
        return cls(low.astype(np.float64), high.astype(np.float64), whole)

    def range(self, dtype: np.dtype) -> PixelRange:
        low, high = float(self.low.min()), float(self.high.max())
        found = PixelRange(low, high, dtype.name, bool(self.whole.all()))
        return found._replace(lookalikes=float(self.lookalikes(found.is_signed).mean()))

    @property
    def within_unit(self) -> np.ndarray:
        return (self.low >= -_OVERSHOOT) & (self.high <= 1 + _OVERSHOOT)

    def lookalikes(self, among_signed: bool) -> np.ndarray:
        """Marks the examples that seem never to have been centred, or to run from 0 to 1."""
        return self.low >= 0 if among_signed else self.within_unit & ~self.whole

"""How a picture is prepared for a pretrained network, as a value that is stored with the model."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from PIL import Image

from abstraction_jax.data import pixels
from abstraction_jax.errors import UserError

Order = Literal["rgb", "bgr", "grey"]
Resample = Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]
Side = Annotated[int, msgspec.Meta(ge=1, le=4096)]

_CARD = 256  # The side of the test images that show what an image processor does.


class ImageInput(msgspec.Struct, frozen=True):
    """Resizes a picture, and computes (pixel - mean) / std.

    Attributes:
        crop: None stretches the whole picture to fit. A number keeps its proportions, and takes
            that fraction of each side of the largest centred cut.
        white: the value of a white pixel, before `mean` and `std` apply.
        resample: Pillow's filter. Format 3 does not state it, so its default must never change.
    """

    height: Side
    width: Side
    channels_first: bool
    order: Order
    crop: Annotated[float, msgspec.Meta(ge=0.1, le=1)] | None
    white: Annotated[float, msgspec.Meta(ge=1, le=65535)]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    resample: Resample = "bicubic"

    def __post_init__(self) -> None:
        channels = 1 if self.order == "grey" else 3
        is_complete = {len(self.mean), len(self.std)} <= {1, channels}
        if not (is_complete and np.isfinite(self.mean + self.std).all() and min(self.std) > 0):
            raise UserError(f"mean and std take 1 or {channels} numbers, and std must be positive.")

    @classmethod
    def observed(
        cls, prepare: Callable[[Image.Image], np.ndarray], resample: Image.Resampling
    ) -> "ImageInput":
        """Infers what `prepare` does from test images, since processors' settings all differ."""

        def prepared(values: Any, width: int = _CARD) -> np.ndarray:
            card = np.broadcast_to(values, (_CARD, width, 3)).astype(np.uint8)
            return prepare(Image.fromarray(card)).astype(np.float64)

        _, height, width = prepared(0).shape
        black, white, red = (
            prepared(colour)[:, height // 2, width // 2] for colour in (0, 255, [255, 0, 0])
        )
        order: Order = "grey" if len(black) == 1 else "rgb" if red[0] > black[0] else "bgr"
        mean, std = (
            tuple(float(f"{value:.6g}") for value in values)
            for values in (-black / (white - black), 1 / (white - black))
        )

        def part_kept(ramp: np.ndarray, averaged_axis: int) -> float:
            line = prepared(ramp, 2 * _CARD)[0].mean(axis=averaged_axis) * std[0]
            return float(np.polyfit(np.arange(len(line)), line, 1)[0] * len(line) * 255 / 256)

        down = part_kept(np.arange(_CARD)[:, None, None], 1)
        across = part_kept(np.arange(2 * _CARD)[:, None] // 2, 0)
        crop = min(round(max(down, across), 3), 1) if min(down, across) < 0.98 else None
        name: Any = resample.name.lower()
        return cls(height, width, True, order, crop, 1.0, mean, std, name)

    def __str__(self) -> str:
        mean, std = ("/".join(f"{value:g}" for value in each) for each in (self.mean, self.std))
        part = "the whole picture" if self.crop is None else f"the centre (crop={self.crop:g})"
        return (
            f"{part} at {self.height}x{self.width} pixels, with order={self.order}, "
            f"white={self.white:g}, mean={mean} and std={std}"
        )

    @property
    def shape(self) -> tuple[int, ...]:
        channels = 1 if self.order == "grey" else 3
        if self.channels_first:
            return channels, self.height, self.width
        return self.height, self.width, channels

    def __call__(self, picture: pixels.Photo) -> np.ndarray:
        # NumPy is several times quicker with whole bands than with three values at a time.
        bands = np.array(self._pixels(picture).transpose(2, 0, 1), np.float64, order="C")
        bands *= self.white / 255
        bands -= np.reshape(self.mean, (-1, 1, 1))
        bands /= np.reshape(self.std, (-1, 1, 1))
        return (bands if self.channels_first else bands.transpose(1, 2, 0)).astype(np.float32, "C")

    def _pixels(self, picture: pixels.Photo) -> np.ndarray:
        """Returns it resized, with its bands in order and last, from 0 to 255."""
        resized = pixels.changed(picture, self._resized)
        if isinstance(resized, np.ndarray):
            values = 255 * pixels.with_bands(
                resized.astype(float), 1 if self.order == "grey" else 3
            )
        else:
            values = np.atleast_3d(
                np.asarray(resized.convert("L") if self.order == "grey" else resized)
            )
        return values[..., ::-1] if self.order == "bgr" else values

    def _resized(self, picture: Image.Image) -> Image.Image:
        resample = Image.Resampling[self.resample.upper()]
        return picture.resize((self.width, self.height), resample, self._box(*picture.size))

    def _box(self, width: int, height: int) -> tuple[float, float, float, float]:
        """Returns the left, top, right and bottom of what is kept of a picture."""
        if self.crop is None:
            return 0, 0, width, height
        scale = self.crop * min(width / self.width, height / self.height)
        left = max(0, (width - scale * self.width) / 2)
        top = max(0, (height - scale * self.height) / 2)
        return left, top, width - left, height - top

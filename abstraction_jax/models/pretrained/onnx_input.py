"""Prepares examples for an ONNX file, which says what shape it takes but not what that means."""

import math
from collections.abc import Mapping
from typing import Annotated, NamedTuple, cast

import msgspec
import numpy as np

from abstraction_jax.errors import UserError, require_range
from abstraction_jax.models.pretrained.image_input import ImageInput, Order

_USUAL_SIZE = 224
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)

OPTIONS = ("size", "crop", "white", "mean", "std", "order")

_DTYPES = ("float16", "float32", "float64", "uint8")
_MOST_VALUES = 100_000_000  # In the smallest batch that a graph takes.


class Signature(NamedTuple):
    """A graph's one input. An axis whose length is free has None."""

    name: str
    shape: tuple[Annotated[int, msgspec.Meta(ge=1)] | None, ...]
    dtype: str

    def require_usable(self) -> None:
        """Raises a message that the caller must prefix with the file's name."""
        if self.dtype not in _DTYPES:
            raise UserError(f"it takes {self.dtype} values, as text models do, and not images.")
        if not (len(self.shape) == 4 or (len(self.shape) == 2 and self.shape[1])):
            raise UserError(f"its input of shape {self.shape} is neither images nor vectors.")
        if math.prod(length or 1 for length in self.shape) > _MOST_VALUES:
            raise UserError(f"its input of shape {self.shape} is too large.")


def input_of(signature: Signature, options: Mapping[str, str]) -> ImageInput | None:
    """Returns how pictures are prepared, or None if the graph takes vectors."""
    signature.require_usable()
    if len(signature.shape) == 4:
        return _for_images(signature, options)
    if options:
        raise UserError(f"it takes vectors, and {next(iter(options))} is only for images.")
    return None


def leaves_scaling_open(signature: Signature, options: Mapping[str, str]) -> bool:
    """Tells whether the scaling of a graph's pictures is only assumed."""
    takes_floats = len(signature.shape) == 4 and signature.dtype != "uint8"
    return takes_floats and {"white", "mean", "std"}.isdisjoint(options)


def crop_of(options: Mapping[str, str]) -> float | None:
    """Returns None, for the whole picture, unless the options ask for its centre."""
    return _number(options, "crop", 1, 0.1, 1) if "crop" in options else None


def _for_images(signature: Signature, options: Mapping[str, str]) -> ImageInput:
    """Takes each setting from the options, or else the graph, or else ImageNet's convention."""
    channels_first = signature.shape[1] in (1, 3) or signature.shape[3] not in (1, 3)
    if channels_first:
        _, channels, height, width = signature.shape
    else:
        _, height, width, channels = signature.shape
    channels = channels or 3  # Exports from `transformers` leave even this axis free.
    if channels not in (1, 3):
        raise UserError(f"its input of shape {signature.shape} has no axis of 1 or 3 channels.")

    size = int(_number(options, "size", _USUAL_SIZE, 1, 4096))
    if "size" in options and {height, width} - {None, size}:
        raise UserError(f"it takes images of {height}x{width}, so size cannot be {size}.")
    orders = ("rgb", "bgr") if channels == 3 else ("grey",)
    if (order := options.get("order", orders[0])) not in orders:
        raise UserError(f"order must be {' or '.join(orders)}, not {order}.")

    takes_bytes = signature.dtype == "uint8"
    white = _number(options, "white", 255 if takes_bytes else 1, 1, 65535)
    as_imagenet = channels == 3 and leaves_scaling_open(signature, options)
    step = -1 if order == "bgr" else 1
    mean = _for_channels(options, "mean", _IMAGENET_MEAN[::step] if as_imagenet else (0,))
    std = _for_channels(options, "std", _IMAGENET_STD[::step] if as_imagenet else (1,))
    height, width, crop = height or size, width or size, crop_of(options)
    return ImageInput(height, width, channels_first, cast(Order, order), crop, white, mean, std)


def _number(
    options: Mapping[str, str], name: str, default: float, low: float, high: float
) -> float:
    value, *more = _for_channels(options, name, (default,))
    if more:
        raise UserError(f"{name} takes one number, not {options[name]}.")
    require_range(name, value, low, high)
    return value


def _for_channels(
    options: Mapping[str, str], name: str, default: tuple[float, ...]
) -> tuple[float, ...]:
    try:
        values = tuple(map(float, options[name].split("/") if name in options else default))
        return tuple(np.asarray_chkfinite(values).tolist())
    except ValueError as error:
        raise UserError(
            f"{name}={options[name]} is not a number, or numbers such as 0.5/0.4/0.3."
        ) from error

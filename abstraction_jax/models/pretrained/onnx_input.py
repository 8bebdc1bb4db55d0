"""Prepares examples for an ONNX file, which says what shape it takes but not what that means."""

from collections.abc import Mapping
from typing import NamedTuple, cast

import numpy as np

from abstraction_jax.errors import UserError, require_range
from abstraction_jax.models.pretrained.image_input import ImageInput, Order

_USUAL_SIZE = 224
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)

OPTIONS = ("size", "crop", "white", "mean", "std", "order")


class Signature(NamedTuple):
    """A graph's one input. An axis whose length is free has None."""

    name: str
    shape: tuple[int | None, ...]
    dtype: str


def input_of(signature: Signature, options: Mapping[str, str]) -> ImageInput | None:
    """Returns the preprocessing, or None for vectors. A refusal follows the file's name."""
    if signature.dtype not in ("float16", "float32", "float64", "uint8"):
        raise UserError(f"it takes {signature.dtype} values, as text models do, and not images.")
    if len(signature.shape) == 4:
        return _for_images(signature, options)
    if len(signature.shape) != 2 or signature.shape[1] is None:
        raise UserError(f"its input of shape {signature.shape} is neither images nor vectors.")
    if options:
        raise UserError(f"it takes vectors, and {next(iter(options))} is only for images.")
    return None


def crop_of(options: Mapping[str, str]) -> float | None:
    """Returns None, for the whole picture, unless the options ask for its centre."""
    return _number(options, "crop", 1, 0.1, 1) if "crop" in options else None


def _for_images(signature: Signature, options: Mapping[str, str]) -> ImageInput:
    """Takes what the options leave open from the graph, and then from ImageNet's custom."""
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
    is_stated = takes_bytes or not {"white", "mean", "std"}.isdisjoint(options)
    as_imagenet = channels == 3 and not is_stated
    step = -1 if order == "bgr" else 1
    mean = _for_channels(options, "mean", _IMAGENET_MEAN[::step] if as_imagenet else (0,))
    std = _for_channels(options, "std", _IMAGENET_STD[::step] if as_imagenet else (1,))
    if not {len(mean), len(std)} <= {1, channels} or min(std) <= 0:
        raise UserError(f"mean and std take 1 or {channels} numbers, and std must be positive.")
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

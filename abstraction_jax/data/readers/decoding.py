"""Decodes and scales images in chunks, on all cores. Training and prediction share this path."""

import concurrent.futures
import functools
import math
import os
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from abstraction_jax.data import pixels
from abstraction_jax.data.examples import Examples
from abstraction_jax.data.readers import image_files

EXAMPLES_IN_A_CHUNK = 500
_PICTURES_FOR_A_THREAD = 10
_VALUES_FOR_A_THREAD = 500_000
# Each thread may hold a whole photo, and more than 16 would only wait for the interpreter.
THREADS = min(os.cpu_count() or 1, 16)


class Target(NamedTuple):
    """What images are decoded to.

    Attributes:
        white: the value of white in arrays. Image files state their own.
        rounded: whether scaled bytes are rounded to bytes again.
        as_in_format_2: ignore colour profiles, and take an array's fourth band for its opacity.
    """

    size: pixels.Size
    white: float
    rounded: bool = False
    as_in_format_2: bool = False


class Decoded(NamedTuple):
    array: np.ndarray  # What our own columns take, before a task rotates or permutes it.
    hashes: np.ndarray  # A uint64 for each example, which its copies share.
    signatures: np.ndarray  # A short vector for each example, by which its near copies are known.


def chunks(part: Examples, target: Target, with_hashes: bool = True) -> Iterator[Decoded]:
    """Yields images as `pixels.compact` leaves them. An array must have its bands last."""
    step = _PICTURES_FOR_A_THREAD
    if isinstance(part.inputs, np.ndarray):
        step = max(_VALUES_FOR_A_THREAD // math.prod(part.inputs.shape[1:]), 1)
    decode = functools.partial(_decode, part, target, with_hashes)
    if step >= min(len(part), EXAMPLES_IN_A_CHUNK) and isinstance(part.inputs, np.ndarray):
        for start in range(0, len(part), EXAMPLES_IN_A_CHUNK):  # A second thread would not pay.
            yield decode(slice(start, start + EXAMPLES_IN_A_CHUNK))
        return
    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, len(part), EXAMPLES_IN_A_CHUNK):
            end = min(start + EXAMPLES_IN_A_CHUNK, len(part))
            portions = [slice(row, min(row + step, end)) for row in range(start, end, step)]
            spread = pool.map if len(portions) > 1 else map  # One picture needs no thread.
            with image_files.quietly():
                images, hashes, signatures = zip(*spread(decode, portions), strict=True)
            yield Decoded(join(list(images)), np.concatenate(hashes), np.concatenate(signatures))


def join(pieces: list[np.ndarray]) -> np.ndarray:
    """Joins images in the widest of their forms. Empties `pieces` as it goes, to save memory."""
    bands = max(piece.shape[-1] for piece in pieces)
    is_bytes = all(piece.dtype == np.uint8 for piece in pieces)
    end = sum(map(len, pieces))
    joined = np.empty((end, *pieces[0].shape[1:-1], bands), np.uint8 if is_bytes else np.float32)
    while pieces:
        piece = pieces.pop()
        joined[end - len(piece) : end] = piece if is_bytes else pixels.as_float(piece)
        end -= len(piece)
    return joined


def _decode(part: Examples, target: Target, with_hashes: bool, rows: slice) -> Decoded:
    given = part.inputs[rows]
    if isinstance(given, np.ndarray):
        images = _scaled(given, target)
        hashes = pixels.hashes(given, target.white) if with_hashes else [bytes(8)] * len(given)
    else:
        colour_managed = not target.as_in_format_2
        found = [
            image_files.decode(picture, target.size, target.rounded, colour_managed)
            for picture in cast(list[image_files.Picture], given)
        ]
        images, hashes = join([image for image, _ in found]), [hashed for _, hashed in found]
    signatures = pixels.signatures(images) if with_hashes else np.empty((len(images), 0))
    return Decoded(pixels.compact(images), np.frombuffer(b"".join(hashes), "<u8"), signatures)


def _scaled(images: np.ndarray, target: Target) -> np.ndarray:
    size, white, rounded, as_in_format_2 = target
    if as_in_format_2 and images.shape[3] == 4:
        return pixels.scaled(pixels.on_white(images, white), 1, size)
    if images.dtype == np.uint8 and white == 255:
        if images.shape[1:3] == size:
            return images
        if rounded and images.shape[3] in pixels.GREY_OR_COLOUR:
            return pixels.scaled_bytes(images, size)
    return pixels.scaled(images, white, size)

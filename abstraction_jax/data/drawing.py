"""Turns one figure into a grey image: draw on a fine grid, blur, down-sample, add a background.

Blurring and down-sampling are linear and separable, so together they are one matrix on each side
of the fine image. All matrix entries are short binary fractions. Their float32 sums are therefore
exact, and an image does not depend on the order in which a device or a chunk size adds them up.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstraction_jax.data import geometry
from abstraction_jax.data.shapes import IMAGE_SIZE

OVERSAMPLING = 3
BLUR_SIGMA = 3.0  # In pixels of the fine grid.
BACKGROUND_GRIDS = (2, 4, 8, 16)

_FINE_SIZE = IMAGE_SIZE * OVERSAMPLING
_NOISE_LEVELS = 64


class Backdrop(NamedTuple):
    """All that is random in an image apart from its figure."""

    inverted: Array  # Dark lines on a light background.
    grid: Array  # An index into BACKGROUND_GRIDS.
    noise: Array  # (16, 16) uint8. A coarser grid uses the top left corner.


def random_backdrop(key: Array) -> Backdrop:
    finest = max(BACKGROUND_GRIDS)
    words = jax.random.bits(key, (1 + finest**2 // 4,))
    noise = jax.lax.bitcast_convert_type(words[1:], jnp.uint8).reshape(finest, finest)
    return Backdrop(words[0] % 2 == 1, words[0] // 2 % len(BACKGROUND_GRIDS), noise % _NOISE_LEVELS)


def draw(segments: Array, backdrop: Backdrop, line_width: float, background: float) -> Array:
    """Returns the (32, 32) uint8 image of some segments."""
    upsample = jnp.asarray(np.stack([_cubic_upsampling(size) for size in BACKGROUND_GRIDS]))
    noise = _on_both_axes(upsample[backdrop.grid], backdrop.noise.astype(jnp.float32))
    ground = background * jnp.clip(noise / (_NOISE_LEVELS - 1), 0, 1)
    image = ground + ink(segments, line_width) * (1 - ground)
    return jnp.round(255 * jnp.where(backdrop.inverted, 1 - image, image)).astype(jnp.uint8)


def ink(segments: Array, line_width: float) -> Array:
    """Returns the share of each pixel that is line: 1 at a line's centre, and never more."""
    strokes = [_stroke(OVERSAMPLING * segment, line_width) for segment in segments]
    fine = functools.reduce(jnp.logical_or, strokes).astype(jnp.float32)
    blurred_centre = jax.lax.erf(line_width / (2 * math.sqrt(2) * BLUR_SIGMA))
    return jnp.minimum(_on_both_axes(_blur_and_downsample(), fine) / blurred_centre, 1)


def _stroke(segment: Array, width: float) -> Array:
    """Marks the fine pixels whose centre is within half of `width` of a segment."""
    middle, half = (segment[0] + segment[1]) / 2, (segment[1] - segment[0]) / 2
    half_length = jnp.sqrt(geometry.dot(half, half))
    cos, sin = half / half_length
    centres = jnp.arange(_FINE_SIZE) + 0.5
    x, y = centres[None, :] - middle[0], centres[:, None] - middle[1]
    beyond_end = jnp.maximum(jnp.abs(x * cos + y * sin) - half_length, 0)
    across = y * cos - x * sin
    return beyond_end**2 + across**2 <= (width / 2) ** 2


def _on_both_axes(matrix: Array | np.ndarray, image: Array) -> Array:
    """Returns matrix @ image @ matrix.T, by products on the right, which vmap makes one matmul."""
    rows = jnp.matmul(image, matrix.T, precision="highest")
    return jnp.matmul(rows.T, matrix.T, precision="highest").T


def _blur_and_downsample() -> np.ndarray:
    """Returns (32, 96): a Gaussian around the centre of each 3x3 cell, with no ink off the grid."""
    cell_centres = OVERSAMPLING * np.arange(IMAGE_SIZE) + OVERSAMPLING // 2
    offsets = (np.arange(_FINE_SIZE) - cell_centres[:, None]) / BLUR_SIGMA
    return _binary_fractions(np.exp(-(offsets**2) / 2) / (BLUR_SIGMA * math.sqrt(2 * math.pi)), 12)


def _cubic_upsampling(size: int) -> np.ndarray:
    """Returns (32, 16): Keys' cubic interpolation of the first `size` values."""
    positions = (np.arange(IMAGE_SIZE) + 0.5) * size / IMAGE_SIZE - 0.5
    gap = np.abs(positions[:, None] - np.arange(size))
    near, far = 1.5 * gap**3 - 2.5 * gap**2 + 1, -0.5 * gap**3 + 2.5 * gap**2 - 4 * gap + 2
    weights = np.select([gap < 1, gap < 2], [near, far])
    weights /= weights.sum(axis=1, keepdims=True)
    return _binary_fractions(np.pad(weights, [(0, 0), (0, max(BACKGROUND_GRIDS) - size)]), 8)


def _binary_fractions(values: np.ndarray, bits: int) -> np.ndarray:
    return (np.round(values * 2**bits) / 2**bits).astype(np.float32)

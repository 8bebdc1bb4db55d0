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

from abstraction_jax.stimulus import geometry
from abstraction_jax.stimulus.shapes import IMAGE_SIZE

OVERSAMPLING = 3
BLUR_SIGMA = 3.0  # In pixels of the fine grid.
BACKGROUND_GRIDS = (2, 4, 8, 16)

_FINE_SIZE = IMAGE_SIZE * OVERSAMPLING
_NOISE_LEVELS = 64


class Strokes(NamedTuple):
    """Lines on the fine grid. In each row, a line is the run of pixels from start to stop."""

    start: Array  # (segments, 96)
    stop: Array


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


def draw(ink: Array, backdrop: Backdrop, background: float) -> Array:
    """Returns the (32, 32) uint8 image of some ink on a background."""
    upsample = jnp.asarray(np.stack([_cubic_upsampling(size) for size in BACKGROUND_GRIDS]))
    matrix = upsample[backdrop.grid]
    noise = _product(_product(matrix, backdrop.noise.astype(jnp.float32)), matrix.T)
    ground = background * jnp.clip(noise / (_NOISE_LEVELS - 1), 0, 1)
    image = ground + ink * (1 - ground)
    return jnp.round(255 * jnp.where(backdrop.inverted, 1 - image, image)).astype(jnp.uint8)


def ink(strokes: Strokes, merge_lines: bool) -> Array:
    """Returns the fraction of each pixel that lines cover.

    Each line is blurred by itself and the strongest shows. With `merge_lines` they are blurred
    together, which leaves a blot wherever two meet.
    """
    blur = _blur_and_downsample()
    start, stop = strokes
    if merge_lines:
        x = jnp.arange(_FINE_SIZE)
        fine = ((start[..., None] <= x) & (x < stop[..., None])).any(axis=0, keepdims=True)
        rows = _product(fine.astype(jnp.float32), blur.T)
    else:
        # The blur of a run of pixels is a difference of two running sums of the kernel.
        running = jnp.asarray(np.pad(blur.T, [(1, 0), (0, 0)]).cumsum(axis=0))
        rows = running.at[stop].get(mode="clip") - running.at[start].get(mode="clip")
    return functools.reduce(jnp.maximum, jax.vmap(_product, in_axes=(None, 0))(blur, rows))


def at_full_contrast(blurred: Array, line_width: float) -> Array:
    """Scales ink to 1 at a line's centre, and never more."""
    at_centre = jax.lax.erf(line_width / (2 * math.sqrt(2) * BLUR_SIGMA))
    return jnp.minimum(blurred / at_centre, 1)


def rasterise(segments: Array, line_width: float) -> Strokes:
    """Inks each fine pixel whose centre is in the rectangle half a width around a segment."""
    return Strokes(*jax.vmap(_stroke, in_axes=(0, None))(OVERSAMPLING * segments, line_width))


def _stroke(segment: Array, width: float) -> tuple[Array, Array]:
    middle, half = (segment[0] + segment[1]) / 2, (segment[1] - segment[0]) / 2
    half_length = jnp.sqrt(geometry.dot(half, half))
    cos, sin = half / half_length
    y = jnp.arange(_FINE_SIZE) + 0.5 - middle[1]

    def solve(slope: Array, offset: Array, limit: Array | float) -> tuple[Array, Array]:
        """Returns the range of x in which |slope * x + offset| <= limit."""
        slope = jnp.where(slope == 0, 1e-12, slope)
        one, other = (-limit - offset) / slope, (limit - offset) / slope
        return jnp.minimum(one, other), jnp.maximum(one, other)

    along, across = solve(cos, y * sin, half_length + width / 2), solve(-sin, y * cos, width / 2)
    low, high = jnp.maximum(along[0], across[0]), jnp.minimum(along[1], across[1])
    start = jnp.clip(jnp.ceil(low + middle[0] - 0.5), 0, _FINE_SIZE)
    stop = jnp.clip(jnp.floor(high + middle[0] + 0.5), start, _FINE_SIZE)
    return start.astype(jnp.int32), stop.astype(jnp.int32)


def _product(a: Array | np.ndarray, b: Array | np.ndarray) -> Array:
    return jnp.matmul(a, b, precision="highest")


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

"""Pictures of what was learned: first layers, and the base units that a block relies on."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from abstraction_jax.training.pictures import FirstLayer, ReusedUnit

_WIDTH = 5.0  # In inches. Two fit side by side on a page, and one is legible on a phone.
_TITLE_HEIGHT = 0.26
_TILES_IN_A_ROW = 8
_SMALLEST_TILE = 32  # In pixels, so that the gaps between small ones stay thin.
_GAP = 2


def first_layer(layer: FirstLayer) -> Figure:
    weights = _with_three_bands_or_one(layer.pictures)
    peaks = np.abs(weights).max(axis=(1, 2, 3), keepdims=True)
    shades = 0.5 + 0.5 * weights / np.where(peaks > 0, peaks, 1)
    tiles = colormaps["RdBu_r"](shades[..., 0])[..., :3] if shades.shape[-1] == 1 else shades
    return _strips([(f"{layer.arch} on {layer.task}", tiles)])


def reused(units: Sequence[ReusedUnit], heading: str) -> Figure:
    images = _with_three_bands_or_one(np.concatenate([unit.pictures for unit in units]))
    is_bytes = units[0].pictures.dtype == np.uint8
    shades = images / 255 if is_bytes else (images - images.min()) / (np.ptp(images) or 1)
    strips = zip(map(_title, units), np.split(shades, len(units)), strict=True)
    return _strips(list(strips), heading)


def _title(unit: ReusedUnit) -> str:
    base = unit.base.rpartition("/")[2][-20:]
    layer = f"depth {unit.layer}" if unit.layer.isdigit() else unit.layer[-20:]
    return f"{base}, {layer}, unit {unit.unit}: reliance {unit.reliance:.2g}"


def _with_three_bands_or_one(images: np.ndarray) -> np.ndarray:
    return images if images.shape[-1] in (1, 3) else images.mean(axis=-1, keepdims=True)


def _strips(strips: Sequence[tuple[str, np.ndarray]], heading: str = "") -> Figure:
    """Stacks equal sets of tiles, each under its title. A layout engine would triple the time."""
    mosaics = [_mosaic(tiles) for _, tiles in strips]
    height = _WIDTH * mosaics[0].shape[0] / mosaics[0].shape[1]
    pitch = height + _TITLE_HEIGHT
    whole = len(strips) * pitch + _TITLE_HEIGHT * bool(heading)
    figure = Figure(figsize=(_WIDTH, whole))
    figure.text(0, 1 - 0.03 / whole, heading, size=11, weight="bold", va="top", parse_math=False)
    for place, ((title, _), mosaic) in enumerate(zip(strips, mosaics, strict=True), start=1):
        bottom = (len(strips) - place) * pitch
        panel = figure.add_axes((0, bottom / whole, 1, height / whole))
        panel.imshow(mosaic, interpolation="none")
        panel.set_axis_off()
        figure.text(0, (bottom + height + 0.06) / whole, title, size=9.5, parse_math=False)
    return figure


def _mosaic(tiles: np.ndarray) -> np.ndarray:
    """Lays (n, height, width, bands) out in rows on white, as one colour image."""
    scale = math.ceil(_SMALLEST_TILE / max(tiles.shape[1:3]))
    tiles = tiles.repeat(scale, axis=1).repeat(scale, axis=2).repeat(3 // tiles.shape[-1], axis=3)
    padding = [(0, -len(tiles) % _TILES_IN_A_ROW), (0, _GAP), (0, _GAP), (0, 0)]
    tiles = np.pad(tiles, padding, constant_values=1)
    rows = tiles.reshape(-1, _TILES_IN_A_ROW, *tiles.shape[1:])
    mosaic = np.vstack([np.hstack(list(row)) for row in rows])
    return np.round(255 * mosaic.clip(0, 1)).astype(np.uint8)

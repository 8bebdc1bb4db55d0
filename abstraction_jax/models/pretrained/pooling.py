"""Turns a network's tensors into layers: vectors of a width that suits a linear classifier.

A *map* has channels at each position of a picture: (batch, channels, height, width), the same with
channels last, or a transformer's (batch, tokens, channels). It gives up to three layers. Its mean
says what is in the picture, a coarse grid roughly where, and a fine grid what shape it has.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

Shape = tuple[int, ...]  # With the batch first.
Item = TypeVar("Item")

EMBEDDING = "embedding"
MAPS_READ = 4
COARSE_GRID = 3
FINE_GRID = 7
WIDEST_GRID = 13_000  # Values in one layer. A map with many channels gets fewer cells.

_WINDOW = 0.37  # The standard deviation of a cell's Gaussian window, in cells.
_CONTRAST_FLOOR = 0.3  # Of the mean contrast. It keeps a flat channel's noise small.


class Layout(NamedTuple):
    """How a tensor is arranged. A vector is a map of one position."""

    height: int
    width: int
    channels: int
    channels_first: bool = False
    leading: int = 0  # A transformer's class and register tokens, which come before the patches.

    @classmethod
    def of(cls, shape: Shape) -> "Layout":
        if is_vector(shape) or len(shape) not in (3, 4):
            return cls(1, 1, math.prod(shape[1:]))
        if len(shape) == 3:
            side = math.isqrt(shape[1])
            return cls(side, side, shape[2], leading=shape[1] - side**2)
        if shape[1] == shape[2] != shape[3]:
            return cls(shape[1], shape[2], shape[3])
        return cls(shape[2], shape[3], shape[1], channels_first=True)

    @property
    def side(self) -> int:
        return min(self.height, self.width)

    @property
    def positions(self) -> int:
        return self.leading + self.height * self.width

    def windows(self, cells: int) -> np.ndarray:
        """Returns each cell's weight for each position. They overlap, so a shift does little."""
        weights = np.kron(_along(self.height, cells), _along(self.width, cells))
        return np.pad(weights, [(0, 0), (self.leading, 0)])


class Pooling(NamedTuple):
    """Makes one layer from one tensor. An example's values depend on no other example."""

    tensor: str
    layout: Layout
    weights: np.ndarray  # (cells, positions)
    contrast: bool = False  # Standardises each channel over the cells, which takes out lighting.

    @property
    def width(self) -> int:
        return len(self.weights) * self.layout.channels

    def __call__(self, tensor: Any, constant: Callable[[np.ndarray], Any]) -> Any:
        """Pools a tensor of PyTorch or of an ONNX graph. `constant` makes one from an array."""
        positions, channels, count = self.layout.positions, self.layout.channels, len(self.weights)
        if self.layout.channels_first:
            values = tensor.reshape(-1, channels, positions).permute(0, 2, 1)
        else:
            values = tensor.reshape(-1, positions, channels)
        if not self.contrast:
            return (constant(self.weights) @ values).reshape(-1, self.width)
        cells = constant(self.weights - self.weights.mean(axis=0)) @ values
        spread = (constant(np.full((1, count), 1 / count)) @ (cells * cells)).sqrt()
        floor = spread @ constant(np.full((channels, 1), _CONTRAST_FLOOR / channels))
        return (cells / (spread + floor + constant(np.array(1e-6)))).reshape(-1, self.width)


def plan(shapes: Mapping[str, Shape]) -> dict[str, Pooling]:
    """Returns the layers of some tensors: fine grids, coarse grids, and then means and vectors.

    A trained block reads the last few layers, so it gets one vector from each of several depths.
    """
    fine, coarse, whole = {}, {}, {}
    layouts = {name: Layout.of(shape) for name, shape in shapes.items()}
    maps = [name for name, layout in layouts.items() if layout.side > 1 and name != EMBEDDING]
    for name, layout in layouts.items():
        if name not in maps:
            # A transformer's summary is its class token.
            summary = np.eye(1, layout.positions) if layout.leading else layout.windows(1)
            whole[name] = Pooling(name, layout, summary)
            continue
        cells = min(FINE_GRID, layout.side, math.isqrt(WIDEST_GRID // layout.channels))
        # The last of several maps sees the whole picture from every position, so has no detail.
        if cells > COARSE_GRID and name not in maps[1:][-1:]:
            fine[f"{name}/{cells}x{cells}"] = Pooling(name, layout, layout.windows(cells), True)
        if (cells := min(COARSE_GRID, cells)) > 1:
            coarse[f"{name}/{cells}x{cells}"] = Pooling(name, layout, layout.windows(cells))
        whole[f"{name}/mean"] = Pooling(name, layout, layout.windows(1))
    return fine | coarse | whole


def dtype_of(layer: str) -> np.dtype:
    """Grids are nearly all that is stored, so they have half precision."""
    return np.dtype("<f2" if "x" in layer.partition("/")[2] else "<f4")


def choose_maps(shapes: Sequence[Shape]) -> list[int]:
    """Returns which of a network's successive tensors to read, as positions in `shapes`."""
    sides = [Layout.of(shape).side for shape in shapes]
    maps = [index for index, side in enumerate(sides) if side > 1]
    last_of_each_size = {sides[index]: index for index in maps}
    if len(last_of_each_size) >= MAPS_READ:
        return sorted(last_of_each_size.values())[-MAPS_READ:]
    return evenly_spaced(maps)


def evenly_spaced(items: Sequence[Item]) -> list[Item]:
    """Returns the last item and up to three more: of layers 0 to 12, those are 3, 6, 9 and 12."""
    if len(items) <= MAPS_READ:
        return list(items)
    return [items[(len(items) - 1) * part // MAPS_READ] for part in range(1, MAPS_READ + 1)]


def is_vector(shape: Shape) -> bool:
    return len(shape) > 1 and sum(length > 1 for length in shape[1:]) <= 1


def _along(length: int, cells: int) -> np.ndarray:
    if cells == 1:
        return np.full((1, length), 1 / length)
    positions = (np.arange(length) + 0.5) / length * cells
    centres = np.arange(cells)[:, None] + 0.5
    weights = np.exp(-0.5 * ((positions - centres) / _WINDOW) ** 2)
    weights[weights < 1e-6] = 0  # Products of such weights are subnormal, and slow.
    return weights / weights.sum(axis=1, keepdims=True)

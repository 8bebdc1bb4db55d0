"""Turns a network's tensors into layers: vectors of a width that suits a linear classifier.

A *map* has channels at each position of a picture: (batch, channels, height, width), the same with
channels last, or a transformer's (batch, tokens, channels). It gives up to four layers. Its mean
says what is in the picture, a coarse grid roughly where, and a fine grid what shape it has. Its
centre leaves out most of the background, since people aim a camera at their subject.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from abstraction_jax.errors import UserError

Shape = tuple[int, ...]  # With the batch first.
Size = tuple[int, int]  # Height, width
Item = TypeVar("Item")
Count = Annotated[int, msgspec.Meta(ge=1, le=2**20)]
Fraction = Annotated[float, msgspec.Meta(ge=0.05, le=1)]

EMBEDDING = "embedding"
CENTRE = "centre"

_MOST_LEADING = 16  # If more tokens than this are left over, the grid is not the picture's.
_MOST_VALUES = 50_000_000  # In a network's pooling weights and its layers for one example.


class Layout(NamedTuple):
    """How a tensor is arranged. A vector is a map of one position."""

    height: Count
    width: Count
    channels: Count
    channels_first: bool = False
    # A transformer's class and register tokens, which come before the patches.
    leading: Annotated[int, msgspec.Meta(ge=0)] = 0

    @classmethod
    def of(cls, shape: Shape, channels_first: bool, size: Size) -> "Layout":
        """Lays out a tensor that was computed from a picture or a map of some size."""
        if is_vector(shape) or len(shape) not in (3, 4):
            return cls(1, 1, math.prod(shape[1:]))
        channels, *places = shape[1:] if channels_first else (shape[-1], *shape[1:-1])
        if len(places) == 2:
            return cls(places[0], places[1], channels, channels_first)
        # Tokens lie on the largest grid that a stride gives, with or without the partial cells.
        grids = [
            (rounded(size[0] / stride), rounded(size[1] / stride))
            for stride in range(1, min(size))
            for rounded in (math.floor, math.ceil)
        ]
        fitting = (grid for grid in grids if 0 <= places[0] - math.prod(grid) <= _MOST_LEADING)
        height, width = max(fitting, key=math.prod, default=(1, places[0]))
        return cls(height, width, channels, channels_first, places[0] - height * width)

    @classmethod
    def in_format_3(cls, shape: Shape) -> "Layout":
        """Guesses from the shape alone, as the release that wrote format 3 did."""
        if len(shape) == 3 and not is_vector(shape):
            side = math.isqrt(shape[1])
            return cls(side, side, shape[2], leading=shape[1] - side**2)
        return cls.of(shape, len(shape) == 4 and not shape[1] == shape[2] != shape[3], (1, 1))

    @property
    def side(self) -> int:
        return min(self.height, self.width)

    @property
    def positions(self) -> int:
        return self.leading + self.height * self.width

    def windows(self, cells: int, spread: float) -> np.ndarray:
        """Returns (cells, positions) weights. Windows overlap, so a small shift does little."""
        weights = np.kron(_along(self.height, cells, spread), _along(self.width, cells, spread))
        return np.pad(weights, [(0, 0), (self.leading, 0)])


class Tap(NamedTuple):
    """A tensor of a network that is read."""

    name: str  # What its layers are called.
    tensor: str  # What the network calls it.
    layout: Layout


class Scheme(msgspec.Struct, frozen=True):
    """All that decides how a network's tensors become layers. It is stored with each model.

    Attributes:
        depths: how many maps are read.
        coarse_grid: the cells along each side of a coarse grid, and `fine_grid` of a fine one.
        widest_grid: the most values in one layer. A map with many channels gets fewer cells.
        window: the standard deviation of a cell's Gaussian window, in cells.
        contrast_floor: the fraction of the mean contrast that is added to each channel's, so that a
            flat channel's noise is not magnified.
        centre: whether the middle of each map is a layer too.
        taps: the tensors that are read. There are none until the network has been examined, and
            format 3 has None, since it does not state them.
    """

    depths: Count
    coarse_grid: Count
    fine_grid: Count
    widest_grid: Count
    window: Fraction
    contrast_floor: Fraction
    centre: bool
    taps: Annotated[tuple[Tap, ...], msgspec.Meta(max_length=64)] | None = ()


DEFAULT = Scheme(
    depths=4,
    coarse_grid=3,
    fine_grid=7,
    widest_grid=13_000,
    window=0.37,
    contrast_floor=0.3,
    centre=True,
)
# Files of format 3 state no scheme, so these values must never change.
FORMAT_3 = Scheme(4, 3, 7, 13_000, 0.37, 0.3, centre=False, taps=None)


class Pooling(NamedTuple):
    """Makes one layer from one tensor. An example's values depend on no other example."""

    tensor: str
    layout: Layout
    weights: np.ndarray  # (cells, positions)
    # With a floor, each channel is standardised over the cells, which takes out the lighting.
    contrast_floor: float | None = None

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
        if self.contrast_floor is None:
            return (constant(self.weights) @ values).reshape(-1, self.width)
        cells = constant(self.weights - self.weights.mean(axis=0)) @ values
        spread = (constant(np.full((1, count), 1 / count)) @ (cells * cells)).sqrt()
        floor = spread @ constant(np.full((channels, 1), self.contrast_floor / channels))
        return (cells / (spread + floor + constant(np.array(1e-6)))).reshape(-1, self.width)


def plan(scheme: Scheme) -> dict[str, Pooling]:
    """Returns the layers of a network: fine grids, coarse grids, and then means and vectors.

    A trained block reads the last few layers, so it gets one vector from each of several depths.
    """
    taps = scheme.taps or ()
    values = sum(
        min(scheme.fine_grid, layout.side) ** 2 * (layout.positions + layout.channels)
        for _, _, layout in taps
    )
    if values > _MOST_VALUES:
        raise UserError("The base's feature maps are too large to pool. Give it smaller pictures.")
    fine, coarse, whole = {}, {}, {}
    maps = [name for name, _, layout in taps if layout.side > 1 and name != EMBEDDING]
    for name, tensor, layout in taps:
        mean = layout.windows(1, scheme.window)
        if name not in maps:
            # A transformer's summary is its class token.
            summary = np.eye(1, layout.positions) if layout.leading else mean
            whole[name] = Pooling(tensor, layout, summary)
            continue
        most = math.isqrt(scheme.widest_grid // layout.channels)
        cells = min(scheme.fine_grid, layout.side, most)
        # The last of several maps sees the whole picture everywhere, so it gets no fine grid.
        if cells > scheme.coarse_grid and name not in maps[1:][-1:]:
            windows = layout.windows(cells, scheme.window)
            fine[f"{name}/{cells}x{cells}"] = Pooling(
                tensor, layout, windows, scheme.contrast_floor
            )
        if (cells := min(scheme.coarse_grid, cells)) > 1:
            windows = layout.windows(cells, scheme.window)
            coarse[f"{name}/{cells}x{cells}"] = Pooling(tensor, layout, windows)
        if scheme.centre and layout.side >= 3:
            middle = layout.windows(3, scheme.window)[4:5]
            coarse[f"{name}/{CENTRE}"] = Pooling(tensor, layout, middle)
        whole[f"{name}/mean"] = Pooling(tensor, layout, mean)
    return fine | coarse | whole


def dtype_of(layer: str) -> np.dtype:
    """Grids take nearly all the storage, so they are kept in half precision."""
    return np.dtype("<f2" if re.search(r"/\d+x\d+$", layer) else "<f4")


def choose_maps(layouts: Sequence[Layout], count: int) -> list[int]:
    """Returns which of a network's successive tensors to read, as positions in `layouts`."""
    maps = [index for index, layout in enumerate(layouts) if layout.side > 1]
    last_of_each_size = {layouts[index].side: index for index in maps}
    if len(last_of_each_size) >= count:
        return sorted(last_of_each_size.values())[-count:]
    return evenly_spaced(maps, count)


def evenly_spaced(items: Sequence[Item], count: int) -> list[Item]:
    """Returns up to `count` items that end with the last. Four of 0 to 12 are 3, 6, 9 and 12."""
    if len(items) <= count:
        return list(items)
    return [items[(len(items) - 1) * part // count] for part in range(1, count + 1)]


def is_vector(shape: Shape) -> bool:
    return len(shape) > 1 and sum(length > 1 for length in shape[1:]) <= 1


def _along(length: int, cells: int, spread: float) -> np.ndarray:
    if cells == 1:
        return np.full((1, length), 1 / length)
    positions = (np.arange(length) + 0.5) / length * cells
    centres = np.arange(cells)[:, None] + 0.5
    weights = np.exp(-0.5 * ((positions - centres) / spread) ** 2)
    weights[weights < 1e-6] = 0  # Products of such weights are subnormal, and slow.
    return weights / weights.sum(axis=1, keepdims=True)

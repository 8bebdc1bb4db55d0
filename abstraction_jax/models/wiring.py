"""Which layers of its bases each layer of a block reads.

Layers are located by *depth*, counted back from the output: the output has depth 0 and the last
hidden layer depth 1. A wiring maps a block's widths and one of its depths to depths of the bases.
"""

from collections.abc import Callable

Wiring = Callable[[tuple[int, ...], int], tuple[int, ...]]


def aligned(widths: tuple[int, ...], depth: int) -> tuple[int, ...]:
    """The paper's: each layer reads the bases' layers one step further from the output."""
    return (depth + 1,)


def with_skipped(widths: tuple[int, ...], depth: int) -> tuple[int, ...]:
    """A layer after those of width 0 also reads what they would have: g1 and g2 in BA-0-0-50."""
    follows_zeros = widths[0] == 0 and depth == len(widths) - widths.count(0)
    return tuple(range(len(widths), depth, -1)) if follows_zeros else aligned(widths, depth)


def from_first(widths: tuple[int, ...], depth: int) -> tuple[int, ...]:
    """A layer after those of width 0 reads the bases' first layers alone: g1 in BA-0-0-50."""
    return with_skipped(widths, depth)[:1]


WIRINGS: dict[str, Wiring] = {"aligned": aligned, "first": from_first, "all": with_skipped}

"""Which layers of its bases each layer of a block reads.

Layers are located by *depth*, counted back from the output: the output has depth 0 and the last
hidden layer depth 1. A wiring maps a block's widths and one of its depths to depths of the bases.
"""

from collections.abc import Callable, Iterable
from numbers import Integral

from abstraction_jax.errors import UserError
from abstraction_jax.variants import registry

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


def reads(wiring: str, widths: tuple[int, ...], depth: int) -> tuple[int, ...]:
    """Asks one of `WIRINGS`, or a user's."""
    if wiring in WIRINGS:
        return WIRINGS[wiring](widths, depth)
    with registry.blaming(wiring):
        answer = registry.lookup(wiring)(widths, depth)
        depths = tuple(answer) if isinstance(answer, Iterable) else None
    if depths is None or not all(isinstance(d, Integral) and int(d) >= 1 for d in depths):
        raise UserError(
            f"The wiring {registry.short_name(wiring)} must return a list of the bases' depths, "
            f"each 1 or more, but for depth {depth} it returned {answer!r}."
        )
    return tuple(map(int, depths))

"""How many labelled examples scratch needs to match a block."""

import itertools
import math
from collections.abc import Sequence

from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.plots.few_examples import Curve, study_of


def labels_to_reach(error: float, curve: Curve) -> float:
    """Interpolates on a log scale to where a curve first gets down to an error.

    Returns 0 if its first point is there already, and infinity if none is.
    """
    points = list(zip(curve.labels, (point.mean for point in curve.points), strict=True))
    if points[0][1] <= error:
        return 0
    for (fewer, above), (more, below) in itertools.pairwise(points):
        if below <= error:
            return float(fewer * (more / fewer) ** ((above - error) / (above - below)))
    return math.inf


def matches(found: Sequence[Curve]) -> list[tuple[Curve, Curve]]:
    """Returns each block's curve with the curves from scratch of the same study."""
    blocks, plain = [c for c in found if c.first.is_block], [c for c in found if c.first.is_scratch]
    pairs = itertools.product(blocks, plain)
    return [(a, b) for a, b in pairs if study_of(a.first) == study_of(b.first)]


def saving(point: Condition, scratch: Curve) -> str:
    """Says how many times as many labelled examples scratch needs for a block's error."""
    used = point.first.train_size + point.first.valid_size
    needed = labels_to_reach(point.mean, scratch)
    ratio = min(max(needed, scratch.labels[0]), scratch.labels[-1]) / used
    bound = "at most " if needed == 0 else "over " if needed == math.inf else ""
    return f"{bound}{ratio:,.{0 if ratio >= 10 else 1}f}x"

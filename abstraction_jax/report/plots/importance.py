"""Which base mattered, as bars and as a table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from abstraction_jax.report.plots import charts
from abstraction_jax.report.table import Table
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row

CAPTION = (
    "The rise in error, in points, when a whole base (dark) or one of its layers is replaced by "
    "its mean. It is measured on validation examples, or for a closed form by leaving each example "
    "out. Layers can stand in for each other. A number is a depth, where 1 is the last hidden "
    "layer, and layer3/7x7 is layer 3, pooled to a grid of 7 by 7."
)
_MOST_BARS = 14
_MOST_BLOCKS = 12


class Measured(NamedTuple):
    row: Row
    rises: Mapping[str, Mapping[str, float]]  # By base, and then by layer or "all".


def measured(rows: Sequence[Row], results: Mapping[str, Result]) -> list[Measured]:
    """Returns the blocks that were measured, those with the most examples and bases first."""
    found = [
        Measured(r, results[r.run].ablation)
        for r in rows
        if r.run in results and results[r.run].ablation and not r.diverged
    ]
    return sorted(found, key=lambda m: (-m.row.train_size, -len(m.rises), m.row.arch, m.row.task))


def table(blocks: Sequence[Measured]) -> Table:
    lines = [
        [row.task, row.arch, f"{row.train_size:,}", row.run, base, layer, f"{rise:.2f}"]
        for row, rises in blocks
        for base, by_layer in rises.items()
        for layer, rise in by_layer.items()
    ]
    header = ["task", "network", "examples", "run", "base", "layer", "rise"]
    return Table("which_base", "Rise in error without a base", header, lines, folded=True)


def bars(blocks: Sequence[Measured]) -> Figure:
    blocks = blocks[:_MOST_BLOCKS]
    figure, panels = charts.panels(charts.titles([b.row for b in blocks]), "rise in error", "")
    for block, panel in zip(blocks, panels.values(), strict=True):
        every = [(base, *each) for base, rises in block.rises.items() for each in rises.items()]
        every = [each for each in every if each[1] == "all" or each[2]]
        shown = sorted(every, key=lambda each: (each[1] != "all", -each[2]))[:_MOST_BARS]
        for line, (base, layer, rise) in enumerate(shown):
            colour = charts.style(list(block.rises).index(base))["color"]
            panel.barh(line, rise, color=colour, alpha=1 if layer == "all" else 0.55)
        labels = [f"{base.rpartition('/')[2][-20:]}: {layer}" for base, layer, _ in shown]
        labels = [label.removesuffix(": all") for label in labels]
        panel.set_yticks(range(len(shown)), labels, size=8, parse_math=False)
        panel.invert_yaxis()
        panel.grid(visible=False)
    return figure

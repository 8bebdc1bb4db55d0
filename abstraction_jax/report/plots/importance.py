"""Which base mattered, as heat maps or bars, and as a table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from abstraction_jax.report.plots import charts
from abstraction_jax.report.table import Table
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row

CAPTION = (
    "The rise in the first repetition's validation error, in points, when a base's activations are "
    "replaced by their mean. For a closed form it is the leave-one-out error. Depth 1 is the last "
    "hidden layer."
)
BARS_CAPTION = (
    "The rise in error, in points, when a whole base (dark) or one of its layers is replaced by "
    "its mean. It is measured on validation examples, or for a closed form by leaving each example "
    "out. Layers can stand in for each other. layer3/7x7 is layer 3, pooled to a grid of 7 by 7."
)
_MOST_BARS = 14
_MOST_MAPS = 12
_MOST_BASES_IN_A_MAP = 12


class Measured(NamedTuple):
    row: Row
    rises: Mapping[str, Mapping[str, float]]  # By base, and then by layer or "all".

    @property
    def has_named_layers(self) -> bool:
        """Those of a pretrained base have names, and ours have depths."""
        return any(not (n.isdigit() or n == "all") for each in self.rises.values() for n in each)

    @property
    def layers(self) -> list[str]:
        depths = {depth for rises in self.rises.values() for depth in rises} - {"all"}
        return [*sorted(depths, key=int, reverse=True), "all"]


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
        [row.task, row.arch, f"{row.train_size:,}", row.run, base, depth, f"{rise:.2f}"]
        for row, rises in blocks
        for base, by_depth in rises.items()
        for depth, rise in by_depth.items()
    ]
    header = ["task", "network", "examples", "run", "base", "layer", "rise"]
    return Table("which_base", "Rise in error without a base", header, lines, CAPTION, folded=True)


def bars(blocks: Sequence[Measured]) -> Figure:
    blocks = blocks[:_MOST_MAPS]
    figure, panels = charts.panels(charts.titles([b.row for b in blocks]), "rise in error", "")
    for block, panel in zip(blocks, panels.values(), strict=True):
        every = [(base, *each) for base, rises in block.rises.items() for each in rises.items()]
        every = [each for each in every if each[1] == "all" or each[2]]
        shown = sorted(every, key=lambda each: (each[1] != "all", -each[2]))[:_MOST_BARS]
        for line, (base, layer, rise) in enumerate(shown):
            colour = charts.style(list(block.rises).index(base))["color"]
            panel.barh(line, rise, color=colour, alpha=1 if layer == "all" else 0.55)
        labels = [f"{base.rpartition('/')[2][-20:]}: {layer}" for base, layer, _ in shown]
        panel.set_yticks(range(len(shown)), labels, size=8, parse_math=False)
        panel.invert_yaxis()
        panel.grid(visible=False)
    return figure


def heat_maps(blocks: Sequence[Measured]) -> Figure:
    blocks = blocks[:_MOST_MAPS]
    titles = charts.titles([block.row for block in blocks])
    figure, panels = charts.panels(titles, "depth of the base's layer", "base")
    for block, panel in zip(blocks, panels.values(), strict=True):
        rises = block.rises
        names = sorted(sorted(rises, key=lambda name: -rises[name]["all"])[:_MOST_BASES_IN_A_MAP])
        values = np.array([[rises[name].get(d, np.nan) for d in block.layers] for name in names])
        top = max(np.nanmax(values), 1)
        panel.imshow(values, cmap="Blues", vmin=0, vmax=top, aspect="auto")
        for (line, column), value in np.ndenumerate(values):
            text = "" if np.isnan(value) else f"{round(value, 1) + 0:.1f}"
            colour = "white" if value > 0.6 * top else "black"
            label = panel.text(column, line, text, color=colour, size=9, ha="center", va="center")
            label.set_in_layout(False)  # It is inside the panel, and measuring it takes time.
        panel.set_xticks(range(len(block.layers)), block.layers)
        panel.set_yticks(
            range(len(names)), [name[-24:] for name in names], size=9, parse_math=False
        )
        panel.grid(visible=False)
    return figure

"""What each method pays for its error on the new task: in forgetting, and in parameters."""

import collections
from collections.abc import Callable, Sequence

from matplotlib.figure import Figure

from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.plots import charts
from abstraction_jax.report.transfer import BlockAndControls, forgetting


def against_forgetting(shown: Sequence[BlockAndControls]) -> Figure:
    return _scatter(shown, forgetting, "change in error on the old task, points", "linear")


def against_parameters(shown: Sequence[BlockAndControls]) -> Figure:
    return _scatter(shown, lambda c: c.first.trainable_params, "trainable parameters", "symlog")


def _scatter(
    shown: Sequence[BlockAndControls],
    x_of: Callable[[Condition], float | None],
    label: str,
    scale: str,
) -> Figure:
    titles = charts.titles([each.block.first for each in shown])
    figure, panels = charts.panels(titles, label, "test error on the new task, %")
    series: dict[str, int] = collections.defaultdict(lambda: len(series))
    for comparison, panel in zip(shown, panels.values(), strict=True):
        for condition in comparison.methods:
            name = condition.first.method_label
            style = charts.style(series[name])
            if (x := x_of(condition)) is not None:
                face, order = (style["color"], 3) if condition.first.is_block else ("none", 2)
                panel.plot(x, condition.mean, ls="", mfc=face, zorder=order, label=name, **style)
        if scale == "symlog":
            panel.set_xscale(scale, linthresh=100, linscale=0.4)
        panel.margins(x=0.08)
        panel.set_ylim(0, 1.1 * max(condition.mean for condition in comparison.methods) + 0.1)
    return charts.with_legend(figure)

"""Each run's validation error, epoch by epoch."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from abstraction_jax.report import conditions
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.plots import charts
from abstraction_jax.report.plots.charts import COLOURS, MOST_PANELS
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row

_MOST_LEGEND_ENTRIES = 8


def learning_curves(rows: Sequence[Row], results: Mapping[str, Result]) -> Figure:
    by_task = collections.defaultdict(list)
    for condition in conditions.group(row for row in rows if row.run in results and row.epochs):
        by_task[condition.first.task].append(condition)
    figure, panels = charts.panels(list(by_task)[:MOST_PANELS], "epoch", "validation error, %")
    figure.set_figheight(1.25 * figure.get_figheight())  # For the legends.
    by_panel = {task: _curve_labels(by_task[task]) for task in panels}
    every = list(dict.fromkeys(label for labels in by_panel.values() for label in labels))
    for task, panel in panels.items():
        labels = by_panel[task]
        names, handles = list(dict.fromkeys(labels)), {}
        # A label keeps its colour from panel to panel, if there are colours enough.
        order = every if len(every) <= len(COLOURS) else names
        for condition, label in zip(by_task[task], labels, strict=True):
            for row in condition.rows:
                errors = 100 * np.array(results[row.run].history.valid_wrong) / row.valid_size
                (handles[label],) = panel.plot(
                    np.arange(1, len(errors) + 1),
                    errors,
                    color=COLOURS[order.index(label) % len(COLOURS)],
                    linewidth=1.4 if len(by_task[task]) <= _MOST_LEGEND_ENTRIES else 0.5,
                    marker="o",
                    markersize=4,
                    markevery=[row.best_epoch - 1],
                )
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        panel.set(xlim=(0, panel.get_xlim()[1] + 0.5), ylim=(0, 1.05 * panel.get_ylim()[1]))
        below: dict[str, Any] = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, -0.12),
            "ncols": 1 + (len(names) > 4),
        }
        legend = panel.legend(handles.values(), handles, fontsize=8, frameon=False, **below)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _curve_labels(shown: Sequence[Condition]) -> list[str]:
    if len(shown) > _MOST_LEGEND_ENTRIES:
        return [c.first.method if c.first.is_control else c.first.arch for c in shown]
    sizes_vary = len({condition.first.train_size for condition in shown}) > 1
    labels = []
    for condition, settings in zip(shown, conditions.differences(shown), strict=True):
        row = condition.first
        size = f"{row.train_size:,} examples" if sizes_vary else ""
        bases = f"on {row.bases}" if len(row.bases) < 36 else f"on {len(row.base_names)} bases"
        name = [row.method] if row.is_control else [row.arch, row.bases and bases]
        labels.append(" ".join(filter(None, [*name, size, settings[:40]])))
    return labels

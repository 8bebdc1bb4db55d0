"""Each run's validation error, epoch by epoch."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from abstraction_jax.report import conditions
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.plots import charts
from abstraction_jax.report.plots.charts import COLOURS, MOST_PANELS
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row


def learning_curves(rows: Sequence[Row], results: Mapping[str, Result]) -> Figure:
    shown = conditions.group(row for row in rows if row.run in results and row.epochs)
    tasks = list(dict.fromkeys(condition.first.task for condition in shown))[:MOST_PANELS]
    shown = [condition for condition in shown if condition.first.task in tasks]
    figure, panels = charts.panels(tasks, "epoch", "validation error, %")
    labels = _curve_labels(shown)
    if is_crowded := len(set(labels)) > len(COLOURS):
        labels = [c.first.method if c.first.is_control else c.first.arch for c in shown]
    series = list(dict.fromkeys(labels))
    for condition, label in zip(shown, labels, strict=True):
        style = charts.style(series.index(label))
        style["linewidth"] = 0.5 if is_crowded else 1.4
        for row in condition.rows:
            errors = 100 * np.array(results[row.run].history.valid_wrong) / row.valid_size
            epochs, kept = np.arange(1, len(errors) + 1), [row.best_epoch - 1]
            panels[row.task].plot(epochs, errors, label=label, ms=4, markevery=kept, **style)
    for panel in panels.values():
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        panel.set(xlim=(0, panel.get_xlim()[1] + 0.5), ylim=(0, 1.05 * panel.get_ylim()[1]))
    return charts.with_legend(figure)


def _curve_labels(shown: Sequence[Condition]) -> list[str]:
    sizes_vary = len({condition.first.train_size for condition in shown}) > 1
    labels = []
    for condition, settings in zip(shown, conditions.differences(shown), strict=True):
        row = condition.first
        size = f"{row.train_size:,} examples" if sizes_vary else ""
        bases = f"on {row.bases}" if len(row.bases) < 36 else f"on {len(row.base_names)} bases"
        name = [row.method] if row.is_control else [row.arch, row.bases and bases]
        labels.append(" ".join(filter(None, [*name, size, settings[:40]])))
    return labels

"""Error against the number of labelled examples."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from abstraction_jax.report import conditions
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.plots import charts
from abstraction_jax.stimulus import generator
from abstraction_jax.store.results import SETTINGS, Row

_FEWEST_SIZES = 3
# These settings follow the size of the training set, so they may vary along one curve.
_PACE = {"valid_size", "learning_rate", "rate_decay", "batch_size", "patience", "max_epochs"}
_OF_ONE_METHOD = {"network_settings", "dropout", "ewc_strength", "best_bases"}


class Curve(NamedTuple):
    """One method on one task, from the fewest examples to the most."""

    points: list[Condition]

    @property
    def first(self) -> Row:
        return self.points[0].first

    @property
    def labels(self) -> list[int]:
        return [point.first.train_size + point.first.valid_size for point in self.points]

    @property
    def lacks_sister(self) -> bool:
        """Whether the task has a sister task, and the bases leave it out."""
        row, sister = self.first, generator.sister(self.first.task)
        has_one = row.has_stimuli and sister in generator.TASKS
        return has_one and bool(row.bases) and not row.best_bases and sister not in row.base_names

    @property
    def name(self) -> str:
        return self.first.method_label + (", no sister task" if self.lacks_sister else "")


def curves(rows: Sequence[Row]) -> list[Curve]:
    found = collections.defaultdict(list)
    for condition in conditions.group(rows):
        row = condition.first
        of_method = map(row.setting, sorted(_OF_ONE_METHOD))
        found[study_of(row), row.asked_network, *of_method].append(condition)
    return [
        Curve(sorted(points, key=lambda point: point.first.train_size))
        for points in found.values()
        if _FEWEST_SIZES <= len(points) == len({point.first.train_size for point in points})
    ]


def study_of(row: Row) -> tuple[object, ...]:
    """Returns the task and the settings that all the methods of one study have in common."""
    shared = (name for name in SETTINGS if name not in {*_PACE, *_OF_ONE_METHOD, "search_rates"})
    return (row.task, bool(row.search_rates), *map(row.setting, shared))


def plot(found: Sequence[Curve]) -> Figure:
    tasks = sorted({curve.first.task for curve in found})[: charts.MOST_PANELS]
    figure, panels = charts.panels(tasks, "labelled examples of the new task", "test error, %")
    methods = list(dict.fromkeys(["block", "scratch", *(c.first.method_label for c in found)]))
    for task, panel in panels.items():
        shown = [curve for curve in found if curve.first.task == task]
        shown.sort(key=lambda curve: (methods.index(curve.first.method_label), curve.lacks_sister))
        names = [curve.name for curve in shown]
        for i, curve in enumerate(shown):
            row, name = curve.first, curve.name
            style = charts.style(methods.index(row.method_label))
            if names.count(name) > 1:
                name = f"{name}, {row.arch} {row.offered_bases}"[:60]
                style = charts.style(len(methods) + i)
            style |= {"ls": "--", "mfc": "white"} if curve.lacks_sister else {}
            charts.errors(panel, curve.labels, curve.points, label=name, **style)
        panel.set(xscale="log", ylim=(0, None))
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    return charts.with_legend(figure)

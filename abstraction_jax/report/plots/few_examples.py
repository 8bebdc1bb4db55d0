"""Error against the number of labelled examples, and how many scratch needs to match a block."""

import collections
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from abstraction_jax.report import conditions
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.plots import charts
from abstraction_jax.report.table import Table
from abstraction_jax.stimulus import generator
from abstraction_jax.store.results import SETTINGS, Row

_FEWEST_SIZES = 3
# These may follow the size of the training set along one curve.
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
        found[_study(row), row.asked_network, *of_method].append(condition)
    return [
        Curve(sorted(points, key=lambda point: point.first.train_size))
        for points in found.values()
        if _FEWEST_SIZES <= len(points) == len({point.first.train_size for point in points})
    ]


def _study(row: Row) -> tuple[object, ...]:
    shared = (name for name in SETTINGS if name not in {*_PACE, *_OF_ONE_METHOD, "search_rates"})
    return (row.task, bool(row.search_rates), *map(row.setting, shared))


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
    return [(a, b) for a, b in pairs if _study(a.first) == _study(b.first)]


def saving(point: Condition, scratch: Curve) -> str:
    """Says how many times as many labelled examples scratch needs for a block's error."""
    used = point.first.train_size + point.first.valid_size
    needed = labels_to_reach(point.mean, scratch)
    ratio = min(max(needed, scratch.labels[0]), scratch.labels[-1]) / used
    bound = "at most " if needed == 0 else "over " if needed == math.inf else ""
    return f"{bound}{ratio:,.{0 if ratio >= 10 else 1}f}x"


def table(found: Sequence[Curve]) -> Table:
    lines = []
    for block, scratch in matches(found):
        for point, labels in zip(block.points, block.labels, strict=True):
            needed = labels_to_reach(point.mean, scratch)
            count = f"{float(f'{needed:.2g}'):,.0f}" if 0 < needed < math.inf else ""
            names = [
                block.first.task,
                block.first.arch,
                block.first.offered_bases,
                scratch.first.arch,
            ]
            lines.append([*names, f"{labels:,}", point.summary, count, saving(point, scratch)])
    header = ["task", "block", "bases", "scratch", "examples", "block's error", "scratch needs"]
    note = "Examples are for training and validation together. The bases' own are not counted."
    title = "How many examples scratch needs to match the block"
    return Table("examples_needed", title, [*header, "ratio"], lines, note, len(lines) > 30)


def plot(found: Sequence[Curve]) -> Figure:
    tasks = sorted({curve.first.task for curve in found})[: charts.MOST_PANELS]
    figure, panels = charts.panels(tasks, "labelled examples of the new task", "test error, %")
    methods = list(dict.fromkeys(["block", "scratch", *(c.first.method_label for c in found)]))
    for task, panel in panels.items():
        shown = [curve for curve in found if curve.first.task == task]
        shown.sort(key=lambda curve: (methods.index(curve.first.method_label), curve.lacks_sister))
        names = [curve.name for curve in shown]
        for i, curve in enumerate(shown):
            row, points, name = curve.first, curve.points, curve.name
            style = charts.style(methods.index(row.method_label))
            if names.count(name) > 1:
                name, style = (
                    f"{name}, {row.arch} {row.offered_bases}"[:60],
                    charts.style(len(methods) + i),
                )
            style |= {"ls": "--", "mfc": "white"} if curve.lacks_sister else {}
            panel.plot(curve.labels, [p.mean for p in points], ms=4, label=name, **style)
            best, worst = ([extreme(p.errors) for p in points] for extreme in (min, max))
            panel.vlines(curve.labels, best, worst, style["color"], lw=1)
        panel.set(xscale="log", ylim=(0, None))
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    return charts.with_legend(figure)

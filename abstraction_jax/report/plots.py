"""Pictures for the report, as PNG bytes."""

import collections
import io
import math
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator, NullFormatter

from abstraction_jax.data.stimuli import TASKS
from abstraction_jax.experiments.results import Row
from abstraction_jax.experiments.store import Result
from abstraction_jax.experiments.tasks import PAPER_SIZES
from abstraction_jax.report import conditions
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.study import Study, scratch

MOST_PANELS = 24
_MOST_LEGEND_ENTRIES = 8
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_BLOCKS = {"BA-0-50-50": "o", "BA-0-0-50": "s", "BA-100-50-50": "^"}


def learning_curves(rows: Sequence[Row], results: Mapping[str, Result]) -> bytes:
    by_task = collections.defaultdict(list)
    for condition in conditions.group(row for row in rows if row.run in results):
        by_task[condition.first.task].append(condition)
    figure, panels = _panels(list(by_task)[:MOST_PANELS], "epoch", "validation error, %")
    for task, panel in panels.items():
        labels = _curve_labels(by_task[task])
        names, handles = list(dict.fromkeys(labels)), {}
        for condition, label in zip(by_task[task], labels, strict=True):
            for row in condition.rows:
                errors = 100 * np.array(results[row.run]["curve"]["valid_wrong"]) / row.valid_size
                (handles[label],) = panel.plot(
                    np.arange(1, len(errors) + 1),
                    errors,
                    color=_COLOURS[names.index(label) % len(_COLOURS)],
                    linewidth=1.4 if len(by_task[task]) <= _MOST_LEGEND_ENTRIES else 0.5,
                    marker="o",
                    markersize=4,
                    markevery=[row.best_epoch - 1],
                )
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        panel.set_ylim(bottom=0)
        for text in panel.legend(handles.values(), handles, fontsize=7, frameon=False).get_texts():
            text.set_parse_math(False)
    return _png(figure)


def _curve_labels(shown: Sequence[Condition]) -> list[str]:
    if len(shown) > _MOST_LEGEND_ENTRIES:
        return [condition.first.arch for condition in shown]
    sizes_vary = len({condition.first.train_size for condition in shown}) > 1
    labels = []
    for condition, settings in zip(shown, conditions.differences(shown), strict=True):
        row = condition.first
        size = f"{row.train_size:,} examples" if sizes_vary else ""
        bases = f"on {row.bases}" if len(row.bases) < 36 else f"on {len(row.base_names)} bases"
        labels.append(" ".join(filter(None, [row.arch, row.bases and bases, size, settings[:40]])))
    return labels


def error_against_bases(study: Study) -> bytes:
    figure, panels = _panels(list(TASKS), "bases", "test error, %")
    for task, panel in panels.items():
        if plain := study.found.get(scratch(task)):
            panel.axhspan(min(plain.errors), max(plain.errors), color="0.88")
            panel.axhline(plain.mean, color="0.35", linewidth=1, label="scratch (NN-200-100-50)")
        for i, arch in enumerate(_BLOCKS):
            shown = _full_size(study, task, arch)
            positions = [len(condition.first.base_names) + 0.12 * (i - 1) for condition in shown]
            _points(panel, positions, shown, arch, _COLOURS[i], _BLOCKS[arch])
        panel.set(xticks=range(1, 6), xlim=(0.5, 5.5), ylim=(0, 1.1 * panel.get_ylim()[1]))
    return _png(_with_legend(figure))


def error_against_parameters(study: Study) -> bytes:
    figure, panels = _panels(list(TASKS), "trainable parameters", "test error, %")
    for task, panel in panels.items():
        series = [(arch, arch, _COLOURS[i], _BLOCKS[arch]) for i, arch in enumerate(_BLOCKS)]
        for prefix, label, colour, marker in [*series, ("NN", "from scratch", "0.35", "D")]:
            shown = _full_size(study, task, prefix)
            _points(panel, [c.first.trainable_params for c in shown], shown, label, colour, marker)
        panel.set(xscale="log", xlim=(7e3, 3.2e5), ylim=(0, 1.1 * panel.get_ylim()[1]))
        panel.set_xticks([1e4, 3e4, 1e5, 3e5], ["10k", "30k", "100k", "300k"])
        panel.xaxis.set_minor_formatter(NullFormatter())
    return _png(_with_legend(figure))


def _full_size(study: Study, task: str, arch_prefix: str) -> list[Condition]:
    return [
        condition
        for key, condition in study.found.items()
        if (key.task, key.train_size) == (task, PAPER_SIZES.train)
        and key.arch.startswith(arch_prefix)
    ]


def _points(
    panel: Axes, x: Sequence[float], shown: list[Condition], label: str, colour: str, marker: str
) -> None:
    """Draws each condition's mean, with a bar from its best to its worst repetition."""
    if shown:
        panel.vlines(
            x, [min(c.errors) for c in shown], [max(c.errors) for c in shown], colour, lw=1
        )
        panel.plot(x, [c.mean for c in shown], marker, color=colour, markersize=4.5, label=label)


def _panels(titles: Sequence[str], x_label: str, y_label: str) -> tuple[Figure, dict[str, Axes]]:
    columns = 2 if len(titles) == 4 else min(len(titles), 3)
    lines = math.ceil(len(titles) / columns)
    figure = Figure(
        figsize=(min(11, 5.2 * columns), 3.1 * lines), layout=ConstrainedLayoutEngine(hspace=0.08)
    )
    panels = {title: figure.add_subplot(lines, columns, i + 1) for i, title in enumerate(titles)}
    for title, panel in panels.items():
        panel.set_title(
            title if len(title) < 44 else f"...{title[-40:]}", size=10, parse_math=False
        )
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", color="0.93")
        panel.set_axisbelow(True)
    figure.supxlabel(x_label, size=10)
    figure.supylabel(y_label, size=10)
    return figure, panels


def _with_legend(figure: Figure) -> Figure:
    entries: dict[str, Artist] = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=4, frameon=False)
    return figure


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A user's name in another script.
        figure.savefig(file, format="png", dpi=110, metadata={"Software": None})
    return file.getvalue()

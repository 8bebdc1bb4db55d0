"""What all the report's plots share: a grid of panels, the colours, a legend and the files."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from abstraction_jax.models.model import numbered
from abstraction_jax.report.conditions import Condition
from abstraction_jax.store.results import Row

MOST_PANELS = 24
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_MARKERS = "osD^v<>PX*h"


def style(series: int) -> dict[str, Any]:
    return {"color": COLOURS[series % len(COLOURS)], "marker": _MARKERS[series % len(_MARKERS)]}


def titles(rows: Sequence[Row]) -> list[str]:
    """Returns a title for each block: its task, and whatever differs between the blocks."""
    parts: list[Callable[[Row], str]] = [
        lambda row: f"{row.train_size:,} examples",
        lambda row: row.arch,
        lambda row: f"{len(row.base_names)} base{'s' * (len(row.base_names) > 1)}",
    ]
    varying = [part for part in parts if len(set(map(part, rows))) > 1]
    return numbered([", ".join([row.task, *(part(row) for part in varying)]) for row in rows])


def panels(titles: Sequence[str], x_label: str, y_label: str) -> tuple[Figure, dict[str, Axes]]:
    columns = 2 if len(titles) == 4 else min(len(titles), 3)
    lines = math.ceil(len(titles) / columns)
    figure = Figure(
        figsize=(min(11, 5.2 * columns), 3.1 * lines), layout=ConstrainedLayoutEngine(hspace=0.08)
    )
    axes = {title: figure.add_subplot(lines, columns, i + 1) for i, title in enumerate(titles)}
    for title, panel in axes.items():
        panel.set_title(
            title if len(title) < 52 else f"...{title[-48:]}", size=10, parse_math=False
        )
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", color="0.93")
        panel.set_axisbelow(True)
    figure.supxlabel(x_label, size=10)
    figure.supylabel(y_label, size=10)
    return figure, axes


def errors(panel: Axes, x: Sequence[float], shown: Sequence[Condition], **style: Any) -> None:
    """Draws each condition's mean error, with a bar from its best to its worst repetition."""
    if shown:
        best, worst = [min(c.errors) for c in shown], [max(c.errors) for c in shown]
        panel.vlines(x, best, worst, style["color"], lw=1)
        panel.plot(x, [c.mean for c in shown], markersize=4, **style)


def with_legend(figure: Figure) -> Figure:
    entries: dict[str, Artist] = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    characters = 10 * figure.get_figwidth()  # About as many fit across the figure.
    columns = max(int(characters / (6 + max(map(len, entries), default=0))), 1)
    figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(entries) / columns))
    legend = figure.legend(
        entries.values(), entries, loc="outside upper center", ncols=columns, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def png(figure: Figure) -> bytes:
    return _saved(figure, format="png", dpi=110, metadata={"Software": None})


def pdf(figure: Figure) -> bytes:
    return _saved(figure, format="pdf", metadata={"CreationDate": None})


def _saved(figure: Figure, **options: Any) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A name may be in any script.
        figure.savefig(file, **options)
    figure.set_layout_engine(None)  # Layout is slow, so the next format reuses this one.
    return file.getvalue()

"""The tables and figures of reproduction.md, from the published per-run results."""

from statistics import geometric_mean

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from abstraction_jax.paper import distance, published
from abstraction_jax.paper.sections import paper_sections
from abstraction_jax.paper.study import Study, studies
from abstraction_jax.report import page
from abstraction_jax.report.plots import charts
from abstraction_jax.report.plots.contact_sheet import contact_sheet
from abstraction_jax.report.table import Table
from abstraction_jax.stimulus import generator
from abstraction_jax.store import results
from docs.generate import pages

RESULTS = pages.DOCS / "results"
CUE_IMAGES = 10_000

_SOURCES = {"scratch, Table 1": (1,), "blocks, Table 4": (4,), "blocks, in the prose": (5, 6)}
_TICKS = (2, 3, 5, 10, 20)


def from_results() -> tuple[dict[str, str], list[page.Plot]]:
    """Returns the page's parts by their marks, and its pictures."""
    section = paper_sections(results.read(RESULTS / "paper.csv"))[0]
    texts = [f"{section.introduction}\n"]
    for item in section.items:
        if isinstance(item, page.Plot):
            texts.append(
                f"![{item.name.replace('_', ' ')}](../figures/{item.name}.png)\n\n{item.caption}\n"
            )
        else:
            texts.append(item.markdown())
    pictures = [item for item in section.items if isinstance(item, page.Plot)]
    caption = "Our mean errors against the published ones."
    pictures.append(page.Plot("against_published", caption, against_published(_study("paper"))))
    return {"results": "\n".join(texts), "placing": placing()}, pictures


def against_published(study: Study) -> Figure:
    """Draws each published value, with a band that is within 25% of it."""
    figure = Figure(figsize=(6.4, 5.6), layout="constrained")
    panel, ends = figure.add_subplot(), np.array([1.3, 22])
    panel.fill_between(ends, 0.75 * ends, 1.25 * ends, color="0.92", label="within 25%")
    panel.plot(ends, ends, color="0.5", linewidth=1)
    for i, (label, tables) in enumerate(_SOURCES.items()):
        found = [d for d in distance.distances(study) if published.tables()[d.key] in tables]
        shown = [study.found[each.key] for each in found]
        charts.errors(
            panel, [d.theirs for d in found], shown, ls="", label=label, **charts.style(i)
        )
    panel.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    panel.set(xlabel="published test error, %", ylabel="our test error, %")
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_ticks(_TICKS, map(str, _TICKS))
        axis.set_minor_locator(NullLocator())
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False, loc="upper left")
    return figure


def placing() -> str:
    """Returns our errors over the published ones, with figures rejected and with figures placed."""
    lines = []
    for label, name in (("rejected", "rejecting"), ("placed (the default)", "paper")):
        found, cells = list(distance.distances(_study(name))), []
        for table in (1, 4):
            ratios = [1 + d.of_error for d in found if published.tables()[d.key] == table]
            cells.append(f"{geometric_mean(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})")
        lines.append([label, *cells])
    return pages.grid(["figures are", "scratch, Table 1", "blocks, Table 4"], lines)


def _study(name: str) -> Study:
    return studies(results.read(RESULTS / f"{name}.csv"))[0]


def cues() -> Table:
    rows = []
    for task in generator.TASKS:
        _, labels, segments = generator.generate(task, CUE_IMAGES)
        lengths = np.linalg.norm(segments[:, :, 1] - segments[:, :, 0], axis=-1)
        means = [f"{np.nanmean(lengths[labels == label]):.1f}" for label in (0, 1)]
        points = segments.reshape(CUE_IMAGES, -1, 2)
        box = np.prod(np.nanmax(points, axis=1) - np.nanmin(points, axis=1), axis=1)
        errors = [threshold_error(cue, labels) for cue in (np.nansum(lengths, axis=1), box)]
        rows.append([task, *means, *(f"{error:.0f}" for error in errors)])
    header = [
        "task",
        "length in class 0, px",
        "in class 1",
        "error from total length, %",
        "from bounding box, %",
    ]
    note = (
        f"Mean segment lengths, and the best threshold on one number, over {CUE_IMAGES:,} images."
    )
    return Table("cues", "Cues beside the concept", header, rows, note)


def threshold_error(values: np.ndarray, labels: np.ndarray) -> float:
    """Returns the error, in percent, of the best threshold, for balanced classes."""
    lead = np.cumsum(2 * labels[np.argsort(values)] - 1)
    return 50 - 100 * float(np.abs(lead).max()) / len(labels)


def write() -> None:
    parts, pictures = from_results()
    pages.rewrite("reproduction", parts | {"cues": cues().markdown()})
    images = np.concatenate([generator.generate(task, 12).images for task in generator.TASKS])
    figures = {picture.name: picture.png for picture in pictures}
    pages.write_figures(figures | {"stimuli": contact_sheet(images[..., None], 12)})

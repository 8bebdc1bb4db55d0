"""The tables and figures of reproduction.md, from the published per-run results."""

from collections.abc import Iterable

import numpy as np

from abstraction_jax.paper import distance
from abstraction_jax.paper.published import Key
from abstraction_jax.paper.sections import paper_sections
from abstraction_jax.paper.study import Study, studies
from abstraction_jax.report import page
from abstraction_jax.report.plots.contact_sheet import contact_sheet
from abstraction_jax.report.table import Table
from abstraction_jax.stimulus import generator
from abstraction_jax.store import results
from docs.generate import pages

RESULTS = pages.DOCS / "results"
READINGS = {
    "paper": "default",
    "readings": "weaker background",
    "bold_and_summed": "bold and summed",
}
CUE_IMAGES = 10_000

_DISTANCES = "median distance (largest)"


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
    parts = {"results": "\n".join(texts), "readings": readings(), "wirings": wirings()}
    return parts, pictures


def wirings() -> str:
    """Returns the nine published blocks beside ours, with the described wiring and the other."""
    rewired = results.read(RESULTS / "first_layers.csv")
    columns = {
        "default": _study("paper"),
        "default, first layers": studies([row for row in rewired if row.faint_lines])[0],
        "bold and summed": _study("bold_and_summed"),
        "bold and summed, first layers": studies([r for r in rewired if not r.faint_lines])[0],
    }
    found = [
        {each.key: each for each in distance.distances(study) if each.key.bases}
        for study in columns.values()
    ]
    lines = [
        [key.task, ", ".join(key.bases), f"{row.theirs:.1f}"]
        + [f"{each[key].ours:.1f}" for each in found]
        for key, row in found[0].items()
    ]
    lines.append([_DISTANCES, "", "", *(_distances(each.values()) for each in found)])
    return pages.grid(["task", "bases", "paper", *columns], lines)


def _study(name: str) -> Study:
    return studies(results.read(RESULTS / f"{name}.csv"))[0]


def _distances(found: Iterable[distance.Distance]) -> str:
    sizes = [abs(each.of_error) for each in found]
    return f"{np.median(sizes):.0%} ({max(sizes):.0%})"


def readings() -> str:
    """Returns a column for each reading of the paper, with the values that may guide the choice."""
    found = [_study(name) for name in READINGS]
    columns = [_reading(study) for study in found]
    marked = [each for each in distance.distances(found[0]) if each.role == "calibration"]
    theirs = {_label(each.key): f"{each.theirs:.1f}" for each in marked}
    lines = [[name, theirs.get(name, ""), *(c[name] for c in columns)] for name in columns[0]]
    return pages.grid(["", "paper", *READINGS.values()], lines)


def _reading(study: Study) -> dict[str, str]:
    marked = [each for each in distance.distances(study) if each.role == "calibration"]
    rows = study.found[marked[0].key].rows
    first = rows[0]
    return {
        "lines": f"{first.line_width:g} wide, {'faint' if first.faint_lines else 'full contrast'}",
        "background": f"{first.background:g}",
        "sparsity": "averaged" if first.average_sparsity else "summed",
        "repetitions": str(len(rows)),
        **{_label(each.key): f"{each.ours:.1f}" for each in marked},
        _DISTANCES: _distances(marked),
    }


def _label(key: Key) -> str:
    return f"{'block' if key.bases else 'scratch'}, {key.task}"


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

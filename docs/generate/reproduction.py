"""The tables and figures of reproduction.md, from results/paper.csv."""

import numpy as np

from abstraction_jax.data import stimuli
from abstraction_jax.experiments import results
from abstraction_jax.experiments.planning import PAPER_REPETITIONS
from abstraction_jax.report import published, sections
from abstraction_jax.report.contact_sheet import contact_sheet
from abstraction_jax.report.study import Study, scratch, studies
from abstraction_jax.report.table import Table
from docs.generate import pages

CUE_IMAGES = 10_000


def from_results() -> tuple[str, list[sections.Picture]]:
    rows = results.read(pages.DOCS / "results" / "paper.csv")
    found = studies(rows)
    paper, section = found[0], sections.paper_sections(found)[0]
    complete = sum(len(each.rows) >= PAPER_REPETITIONS for each in paper.found.values())
    hardware = " and ".join(sorted({row.hardware for row in rows}))
    versions = ", ".join(sorted({each for row in rows for each in row.versions.split(", ")}))
    parts = [
        f"Of the paper's {len(published.tables())} conditions, {complete} have all five "
        f"repetitions, and {len(paper.found) - complete} more have some. They ran on {hardware}, "
        f"with {versions}.\n",
        f"{section.introduction}\n",
    ]
    pictures = [item for item in section.items if isinstance(item, sections.Picture)]
    for item in [calibration(paper), *section.items]:
        if isinstance(item, sections.Picture):
            parts.append(f"![{item.caption}](figures/{item.name}.png)\n\n{item.caption}\n")
        elif item.folded and item.name.startswith("table"):
            parts.append(f"### {item.title}\n\nNot yet run.\n")
        else:
            parts.append(item.markdown())
    return "\n".join(parts), pictures


def calibration(paper: Study) -> Table:
    rows = []
    for key in map(scratch, stimuli.TASKS):
        if ours := paper.found.get(key):
            theirs, *_ = published.errors()[key]
            cells = [str(len(ours.rows)), f"{ours.mean:.2f}", f"{theirs:.1f}"]
            rows.append([key.task, *cells, f"{ours.mean / theirs - 1:+.0%}"])
    header = ["task", "runs", "our mean", "published", "difference"]
    return Table(
        "calibration", "Calibration: NN-200-100-50, which should be within 25%", header, rows
    )


def cues() -> Table:
    rows = []
    for task in stimuli.TASKS:
        _, labels, segments = stimuli.generate(task, CUE_IMAGES)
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
    text, pictures = from_results()
    pages.rewrite("reproduction", {"results": text, "cues": cues().markdown()})
    images = np.concatenate([stimuli.generate(task, 12).images for task in stimuli.TASKS])
    figures = {picture.name: picture.png for picture in pictures}
    pages.write_figures(figures | {"stimuli": contact_sheet(images[..., None], 12)})

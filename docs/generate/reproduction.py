"""The tables and figures of reproduction.md, from the published per-run results."""

import numpy as np

from abstraction_jax.paper.sections import paper_sections
from abstraction_jax.report import page
from abstraction_jax.report.plots.contact_sheet import contact_sheet
from abstraction_jax.report.table import Table
from abstraction_jax.stimulus import generator
from abstraction_jax.store import results
from docs.generate import pages

RESULTS = pages.DOCS / "results"
CUE_IMAGES = 10_000


def from_results() -> tuple[dict[str, str], list[page.Picture]]:
    """Returns the page's parts by their marks, and its pictures."""
    section = paper_sections(results.read(RESULTS / "paper.csv"))[0]
    texts = [f"{section.introduction}\n"]
    for item in section.items:
        if isinstance(item, page.Picture):
            texts.append(
                f"![{item.name.replace('_', ' ')}](../figures/{item.name}.png)\n\n{item.caption}\n"
            )
        else:
            texts.append(item.markdown())
    return {"results": "\n".join(texts)}, [
        item for item in section.items if isinstance(item, page.Picture)
    ]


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

"""How far our errors are from the values that the paper published."""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from abstraction_jax.paper import published
from abstraction_jax.paper.published import Key
from abstraction_jax.paper.study import Study, scratch
from abstraction_jax.report.table import Table

# Table 1, and these rows of Table 4, guided the choice of the open settings.
_GUIDING_BASES = ("ang_crs_ln", "ang_tri_ln", "crs_ncrs")
_GUIDING_ROW = ("ang_crs", ("ang_tri_ln", "blt_srp", "crs_ncrs"))

_NOTE = (
    "Mean test errors in percent. Distance is ours over the published value, less one. The last "
    "column does the same for the block's error over that of scratch, which making every task "
    "easier would not change. A guide is a value that our reading of the paper was chosen on. The "
    "others were only seen before the background was settled."
)


class Distance(NamedTuple):
    key: Key
    ours: float
    theirs: float
    of_ratio: float | None  # Of a block's error over that of scratch.

    @property
    def of_error(self) -> float:
        return self.ours / self.theirs - 1

    @property
    def role(self) -> str:
        task, bases = self.key.task, self.key.bases
        return "guide" if bases in ((), _GUIDING_BASES) or (task, bases) == _GUIDING_ROW else "seen"


def distances(study: Study) -> Iterator[Distance]:
    if study.is_reduced:
        return
    known = {key: errors[0] for key, errors in published.errors().items() if key in study.found}
    for key, theirs in known.items():
        ours, plain, of_ratio = study.found[key].mean, scratch(key.task), None
        if key.bases and plain in known and study.found[plain].mean:
            of_ratio = ours / study.found[plain].mean / (theirs / known[plain]) - 1
        yield Distance(key, ours, theirs, of_ratio)


def table(study: Study) -> Table:
    lines = [
        {
            "network": each.key.arch,
            "task": each.key.task,
            "bases": ", ".join(each.key.bases),
            "role": each.role,
            "ours": f"{each.ours:.1f}",
            "published": f"{each.theirs:.1f}",
            "distance": f"{each.of_error:+.0%}",
            "against scratch": "" if each.of_ratio is None else f"{each.of_ratio:+.0%}",
        }
        for each in distances(study)
    ]
    title = "Distance from the published values"
    return Table.of("distance", title, lines, f"{summary(study)} {_NOTE}")


def summary(study: Study) -> str:
    found = list(distances(study))
    blocks = [each for each in found if published.tables()[each.key] == 4]
    kinds = {
        "scratch": [each.of_error for each in found if not each.key.bases],
        "the blocks of Table 4": [each.of_error for each in blocks],
        "those against scratch": [each.of_ratio for each in blocks if each.of_ratio is not None],
        "the other blocks": [e.of_error for e in found if e.key.bases and e not in blocks],
    }
    parts = [
        f"{statistics.median(map(abs, values)):.0%} ({max(map(abs, values)):.0%}) for {name}"
        for name, values in kinds.items()
        if values
    ]
    if not parts:
        return ""
    return f"The median (and largest) distance from the paper is {', '.join(parts)}."

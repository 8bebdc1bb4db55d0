"""The paper's main trend, which a reduced paper can still show: more bases, lower error."""

import statistics

from abstraction_jax.paper import published
from abstraction_jax.paper.claims import FOUR_TASKS, MIDDLE, SMALL
from abstraction_jax.paper.published import Key
from abstraction_jax.paper.study import Study, scratch
from abstraction_jax.planning.defaults import PAPER_BASE
from abstraction_jax.report.table import Table

_TABLES = (3, 4, 5, 6)  # Those with two to five bases, on the full training set.


def table(study: Study) -> Table:
    """Has a row for each block and number of bases that has run on all four tasks."""
    series: dict[tuple[str, int], list[list[Key]]] = {}
    for arch in (MIDDLE, SMALL):
        for number in _TABLES:
            by_task = [published.keys(number, arch=arch, task=task) for task in FOUR_TASKS]
            if all(by_task):
                series[arch, len(by_task[0][0].bases)] = by_task
    series[PAPER_BASE, 0] = [[scratch(task)] for task in FOUR_TASKS]

    lines, means = [], dict[str, list[str]]()
    for (arch, bases), by_task in series.items():
        if all(key in study.found for keys in by_task for key in keys):
            errors = [statistics.fmean(study.found[key].mean for key in keys) for keys in by_task]
            cells = [f"{error:.1f}" for error in (*errors, statistics.fmean(errors))]
            lines.append([arch, str(bases or "scratch"), *cells])
            means.setdefault(arch, []).append(f"{cells[-1]}% on {bases} bases")
    findings = [f"{arch} goes from {m[0]} to {m[-1]}." for arch, m in means.items() if len(m) > 1]
    title = study.marked("Test error in percent, by the number of bases")
    note = " ".join([*findings, "A task's sets of bases are averaged.", study.reduction])
    return Table("trend", title, ["network", "bases", *FOUR_TASKS, "mean"], lines, note)

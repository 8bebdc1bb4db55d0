"""Sets two runs of the paper side by side. They share data and seeds, and differ in rounding."""

import statistics
from collections.abc import Mapping

from abstraction_jax.paper import claims, published
from abstraction_jax.paper.study import Study, scratch
from abstraction_jax.paper.verdicts import Verdict
from abstraction_jax.planning.defaults import PAPER_REPETITIONS
from abstraction_jax.stimulus.generator import TASKS
from docs.generate import pages

_DECIDED = {Verdict.HOLDS, Verdict.FAILS}


def extent(runs: Mapping[str, Study]) -> str:
    """Returns how much of the paper each run covers, and with which software."""
    lines = []
    for name, study in runs.items():
        complete = sum(len(each.rows) >= PAPER_REPETITIONS for each in study.found.values())
        rows = (row for each in study.found.values() for row in each.rows)
        versions = sorted({each for row in rows for each in row.versions.split(", ")})
        of_all = f"{complete} of {len(published.tables())}"
        lines.append([name, of_all, str(len(study.found) - complete), ", ".join(versions)])
    header = ["processor", "conditions with five repetitions", "with fewer", "software"]
    return pages.grid(header, lines)


def calibration(runs: Mapping[str, Study]) -> str:
    """Returns scratch's mean errors, and how far they are from the published ones."""
    lines = []
    for key in map(scratch, TASKS):
        theirs, *_ = published.errors()[key]
        means = [study.found[key].mean for study in runs.values()]
        ours = (f"{m:.2f} ({m / theirs - 1:+.0%})" for m in [*means, statistics.fmean(means)])
        lines.append([key.task, f"{theirs:.1f}", *ours])
    return pages.grid(["task", "published", *runs, "both"], lines)


def agreement(runs: Mapping[str, Study]) -> str:
    """Returns each run's verdicts, and how many of the comparisons behind them conflict."""
    lines = []
    for pair in zip(*map(claims.judge, runs.values()), strict=True):
        answers = map(set, zip(*map(_comparisons, pair), strict=True))
        decided = [both for both in answers if both <= _DECIDED]
        counts = len(_comparisons(pair[0])), len(decided), decided.count(_DECIDED)
        lines.append([pair[0].name, *(claim.verdict.value for claim in pair), *map(str, counts)])
    return pages.grid(["claim", *runs, "comparisons", "decided in both", "opposite"], lines)


def _comparisons(claim: claims.Claim) -> list[Verdict]:
    return [verdict for part in claim.parts for verdict in part.comparisons.values()]

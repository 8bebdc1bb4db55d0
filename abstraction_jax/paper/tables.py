"""The paper's eight tables beside our results, and the numbers behind its claims."""

import collections
import statistics
from collections.abc import Callable, Sequence

from abstraction_jax.paper import published
from abstraction_jax.paper.claims import beats
from abstraction_jax.paper.published import Key
from abstraction_jax.paper.study import Study, cached, recomputed, scratch
from abstraction_jax.paper.verdicts import Verdict
from abstraction_jax.report.table import Bold, Table
from abstraction_jax.stimulus.generator import TASKS
from abstraction_jax.store.results import Row

_PUBLISHED = (
    "Published values stand beside ours where we have them; all others are not available to us."
)
_DIFFERENCES = (
    "A table's sets of bases are averaged for each task, and the 95% interval is that of the "
    "verdicts. Below zero the block is better. Bold beats scratch by the verdicts' rule."
)
_NOT_RUN = "not run"
_TITLES = {
    1: "networks trained from scratch",
    2: "blocks on one base",
    3: "blocks on two bases",
    4: "blocks on three bases",
    5: "blocks on four bases",
    6: "blocks on five bases",
    7: "blocks on four bases, with {} examples",
    8: "blocks on five bases, with {} examples",
}
_FEWER_EXAMPLES = 200_000  # As the paper counts them, with the held-out sets.


def legend(study: Study) -> str:
    count = "five" if study.repetitions == 5 else study.repetitions
    cell = "that of one network" if count == 1 else f"mean (best-worst) of {count} repetitions"
    return (
        f"Test error in percent: {cell}, or of n. Bold beats or ties scratch "
        f"(NN-200-100-50 on {study.examples()} examples) at the precision shown. "
        f"{study.reduction or _PUBLISHED}"
    )


def numbered_tables(study: Study) -> list[Table]:
    return [_table(study, number) for number in _TITLES]


def _table(study: Study, number: int) -> Table:
    keys = published.keys(number)
    lines = list(dict.fromkeys(key._replace(arch="") for key in keys))
    columns = {"task": [line.task for line in lines]}
    if lines[0].bases:
        columns["bases"] = [", ".join(line.bases) for line in lines]
    for arch in dict.fromkeys(key.arch for key in keys):
        cells = [line._replace(arch=arch) for line in lines]
        columns[arch] = [_cell(study, key) for key in cells]
        if any(map(published.summary, cells)) and not study.is_reduced:
            columns[f"{arch}, published"] = [published.summary(k) or "not available" for k in cells]
    if lines[0].bases:
        columns["scratch"] = [_cell(study, scratch(line.task)) for line in lines]
    fewer = f"{study.examples(keys[0].train_size)} training"
    title = _TITLES[number].format(fewer if study.is_reduced else f"{_FEWER_EXAMPLES:,}")
    has_run = any(key in study.found for key in keys)
    return Table(
        f"table_{number}",
        study.marked(f"Table {number}: {title}"),
        list(columns),
        list(zip(*columns.values(), strict=True)),
        folded=not has_run,
        caption=f"{title.capitalize()}, as in the paper's Table {number}"
        f"{study.changes and ' but with '}{study.changes}. {legend(study)}",
        label=str(number),
    )


def _cell(study: Study, key: Key) -> str:
    if key not in study.found:
        return _NOT_RUN
    condition, rival = study.found[key], study.found.get(scratch(key.task))
    runs = len(condition.rows)
    text = condition.summary + ("" if runs == study.repetitions else f" n={runs}")
    if rival and rival is not condition and round(condition.mean, 1) <= round(rival.mean, 1):
        return Bold(text)
    return text


def differences(study: Study) -> Table:
    def cell(number: int, arch: str, task: str) -> str:
        if not (keys := published.keys(number, arch=arch, task=task)):
            return ""
        block, plain = study.estimate(keys), study.estimate([scratch(task)])
        if block is None or plain is None:
            return "not run"
        return (Bold if beats(block, plain) is Verdict.HOLDS else str)(block - plain)

    kinds = {(key.arch, number): key for key, number in published.tables().items() if key.bases}
    lines = [
        [arch, str(len(key.bases)), f"{key.train_size:,}", *(cell(number, arch, t) for t in TASKS)]
        for (arch, number), key in sorted(kinds.items())
    ]
    title = "A block's test error less that of scratch, in points"
    return Table("differences", title, ["block", "bases", "examples", *TASKS], lines, _DIFFERENCES)


def computation(study: Study) -> Table:
    by_run = {row.run: row for condition in study.found.values() for row in condition.rows}
    kinds: dict[tuple[int, str, int], list[Row]] = collections.defaultdict(list)
    for key, condition in study.found.items():
        if key.bases or key == scratch(key.task):
            kinds[len(key.bases), key.arch, -key.train_size] += condition.rows

    def mean(rows: Sequence[Row], value: Callable[[Row], float]) -> str:
        return f"{statistics.fmean(map(value, rows)):.1f}"

    def of_bases(row: Row) -> float:
        return sum(cached(by_run[run]) for run in row.base_runs.split("+"))

    lines = []
    for (bases, arch, _), rows in sorted(kinds.items()):
        known = all(run in by_run for row in rows for run in row.base_runs.split("+"))
        costs = [mean(rows, lambda row: row.epochs), mean(rows, cached), mean(rows, recomputed)]
        earlier = mean(rows, of_bases) if known else ""
        lines.append([arch, str(bases), f"{rows[0].train_size:,}", *costs, earlier])
    return Table(
        "computation",
        study.marked("Computation for one network, TFLOP"),
        ["network", "bases", "examples", "epochs", "cached", "recomputed", "training the bases"],
        lines,
        "Matrix products of the training steps, averaged over tasks and repetitions. Cached passes "
        "each example through the bases once, and recomputed once in every epoch.",
    )

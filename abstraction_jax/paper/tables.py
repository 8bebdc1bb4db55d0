"""The paper's eight tables, with our results and the published ones."""

from abstraction_jax.paper import published
from abstraction_jax.paper.published import Key
from abstraction_jax.paper.study import Study, scratch
from abstraction_jax.planning.plan import PAPER_REPETITIONS
from abstraction_jax.report.table import Bold, Table

LEGEND = (
    "Test error in percent: mean (best-worst) of five repetitions, or of n. Bold beats or ties "
    "scratch (NN-200-100-50 on 330,000 examples) at the precision shown. Published values stand "
    "beside ours where we have them; all others are not available to us."
)
_NOT_RUN = "not run"
_TITLES = {
    1: "networks trained from scratch",
    2: "blocks on one base",
    3: "blocks on two bases",
    4: "blocks on three bases",
    5: "blocks on four bases",
    6: "blocks on five bases",
    7: "blocks on four bases, with 200,000 examples",
    8: "blocks on five bases, with 200,000 examples",
}


def tables(study: Study) -> list[Table]:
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
        if any(map(published.summary, cells)):
            columns[f"{arch}, published"] = [published.summary(k) or "not available" for k in cells]
    if lines[0].bases:
        columns["scratch"] = [_cell(study, scratch(line.task)) for line in lines]
    return Table(
        f"table_{number}",
        f"Table {number}: {_TITLES[number]}",
        list(columns),
        list(zip(*columns.values(), strict=True)),
        folded=not any(key in study.found for key in keys),
        caption=f"{_TITLES[number].capitalize()}, as in the paper's Table {number}"
        f"{study.changes and ' but with '}{study.changes}. {LEGEND}",
    )


def _cell(study: Study, key: Key) -> str:
    if key not in study.found:
        return _NOT_RUN
    condition, rival = study.found[key], study.found.get(scratch(key.task))
    runs = len(condition.rows)
    text = condition.summary + ("" if runs == PAPER_REPETITIONS else f" n={runs}")
    if rival and rival is not condition and round(condition.mean, 1) <= round(rival.mean, 1):
        return Bold(text)
    return text

"""How far each kind of block is from scratch: the numbers behind the verdicts."""

from abstraction_jax.paper import published
from abstraction_jax.paper.claims import beats
from abstraction_jax.paper.study import Study, scratch
from abstraction_jax.paper.verdicts import Verdict
from abstraction_jax.report.table import Bold, Table
from abstraction_jax.stimulus.generator import TASKS

_NOTE = (
    "A table's sets of bases are averaged for each task, and the 95% interval is that of the "
    "verdicts. Below zero the block is better. Bold beats scratch by the verdicts' rule."
)


def table(study: Study) -> Table:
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
    return Table("margins", title, ["block", "bases", "examples", *TASKS], lines, _NOTE)

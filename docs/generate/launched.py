"""The finished runs of launch files."""

import sys
from collections.abc import Iterable

from abstraction_jax.cli import flags
from abstraction_jax.planning.selection import Selection
from abstraction_jax.report import conditions, transfer
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.statistics import Estimate
from abstraction_jax.store import results
from abstraction_jax.store.workdir import Store
from docs.generate.pages import DOCS


class Launched:
    """`rows` has every run that the file needs, and `asked` a condition for each experiment."""

    def __init__(self, name: str, workdir: str) -> None:
        command, self.store = flags.parse([f"--flagfile=launch/{name}.flags"]), Store(workdir)
        selection = Selection.of(command.sweep, **command.settings)
        if not all(map(self.store.is_finished, selection.runs)):
            sys.exit(f"launch/{name}.flags has not finished in {workdir}.")
        self.experiments = selection.experiments
        self.results = {run.id: self.store.result(run.id) for run in selection.runs}
        self.rows = results.rows_of(self.results, self.store)
        found = {each.first.condition: each for each in conditions.group(self.rows)}
        self.asked = [found[each.runs[0].condition] for each in self.experiments]

    def comparisons(self) -> list[transfer.BlockAndControls]:
        pairs = dict(pair for each in self.experiments for pair in each.comparisons.items())
        return transfer.comparisons(pairs, self.rows, self.store)

    def difference(self, ours: Condition, theirs: Condition) -> Estimate:
        return transfer.difference([ours], [theirs], self.store)


def publish(page: str, studies: Iterable[Launched]) -> None:
    rows = {row.run: row for study in studies for row in study.rows}
    results.write(DOCS / "results" / f"{page}.csv", results.in_order(rows.values()))

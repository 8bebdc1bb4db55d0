"""What a command would train, and what it would reuse."""

from abstraction_jax.experiments.runs import Run
from abstraction_jax.experiments.store import Store
from abstraction_jax.report.table import Table


def plan_table(runs: list[Run], store: Store) -> Table:
    conditions: dict[str, list[Run]] = {}
    for each in runs:
        conditions.setdefault(each.condition, []).append(each)
    lines, reused = [], 0
    for condition, members in conditions.items():
        done = sum(map(store.is_finished, members))
        reused += done
        sizes = (members[0].task.sizes.train, members[0].outline.size.parameters)
        counts = (f"{n:,}" for n in (*sizes, len(members) - done, done))
        lines.append([str(members[0]), condition, *counts])
    header = ["network", "condition", "examples", "parameters", "to train", "to reuse"]
    totals = f"{len(runs) - reused} to train and {reused} to reuse"
    return Table("plan", "Dry run", header, lines, f"{totals}, in {len(lines)} conditions.")

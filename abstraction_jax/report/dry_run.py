"""What a command would train, and what it would reuse."""

from abstraction_jax.planning.runs import Run
from abstraction_jax.planning.selection import Selection
from abstraction_jax.report.table import Table
from abstraction_jax.store.workdir import Store


def plan_table(selection: Selection, store: Store) -> Table:
    runs, sweep_rows = selection.runs, selection.sweep_rows
    conditions: dict[str, list[Run]] = {}
    for each in runs:
        conditions.setdefault(each.condition, []).append(each)
    lines, reused = [], 0
    for condition, members in conditions.items():
        done = sum(map(store.is_finished, members))
        reused += done
        sizes = (members[0].task.sizes.train, members[0].outline.size.parameters)
        counts = (f"{n:,}" for n in (*sizes, len(members) - done, done))
        row = [str(sweep_rows.get(members[0].group, ""))] if sweep_rows else []
        lines.append([str(members[0]), condition, *counts, *row])
    header = ["network", "condition", "examples", "parameters", "to train", "to reuse"]
    header += ["sweep row"] if sweep_rows else []
    totals = f"{len(runs) - reused} to train and {reused} to reuse"
    return Table("plan", "Dry run", header, lines, f"{totals}, in {len(lines)} conditions.")

"""The accuracy matrices of tasks that were learned one after another."""

import statistics
from collections.abc import Mapping, Sequence

from abstraction_jax.planning.plan import SequenceStep
from abstraction_jax.report.table import Table
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row


class _Chain:
    """One method's runs in order. `errors[i][j]` is on task j, after learning tasks 0 to i."""

    def __init__(self, learned: list[Row], results: Mapping[str, Result]) -> None:
        self.learned, self.errors = learned, []
        for i, row in enumerate(learned):
            old = {entry.run: entry.after for entry in results[row.run].old_tasks}
            self.errors.append([old[earlier.run] for earlier in learned[:i]] + [row.error])

    def forgetting(self, task: int) -> float:
        best = min(line[task] for line in self.errors[task:])
        return round(self.errors[-1][task] - best, 4) + 0.0

    def matrix(self, name: str, title: str) -> Table:
        numbers = [str(i + 1) for i in range(len(self.learned))]
        lines = [
            [f"{number} {row.task}", *(f"{100 - error:.2f}" for error in line)]
            + [""] * (len(numbers) - len(line))
            for number, row, line in zip(numbers, self.learned, self.errors, strict=True)
        ]
        note = "A task that is not learned yet has an empty cell."
        return Table(name, title, ["after learning", *numbers], lines, note)


def tables(
    steps: Sequence[SequenceStep],
    rows: Mapping[str, Row],
    results: Mapping[str, Result],
    name: str,
) -> list[Table]:
    """Returns the matrices and summaries of a sequence, as far as it is finished."""
    done = [step for step in steps if step.run in results]
    if not (done and all(rows[step.run].scored for step in done)):
        return []
    blocks = _Chain([rows[step.run] for step in done], results)
    found = [
        blocks.matrix(f"{name}_accuracy", "Test accuracy on each task, %"),
        _task_by_task(blocks, [rows.get(step.scratch) for step in done], name),
    ]
    chains = [blocks]
    for i in range(len(steps[-1].carried)):
        # Without bases, every method begins with the same network.
        runs = [step.carried[i] if step.carried else step.run for step in steps]
        if all(run in results for run in runs):
            chains.append(_Chain([rows[run] for run in runs], results))
            title = f"Test accuracy with {rows[runs[-1]].method_label}, %"
            found.append(chains[-1].matrix(f"{name}_accuracy_{i + 2}", title))
    return found + ([_method_by_method(chains, f"{name}_methods")] if len(chains) > 1 else [])


def _task_by_task(blocks: _Chain, from_scratch: Sequence[Row | None], name: str) -> Table:
    lines = [
        [
            row.task,
            row.arch,
            f"{row.trainable_params:,}",
            f"{100 - row.error:.2f}",
            f"{100 - scratch.error:.2f}" if scratch else "",
            f"{scratch.error - row.error:+.2f}" if scratch else "",
            f"{blocks.forgetting(task):g}",
        ]
        for task, (row, scratch) in enumerate(zip(blocks.learned, from_scratch, strict=True))
    ]
    header = ["task", "network", "parameters added", "accuracy", "scratch", "gain", "forgetting"]
    note = "First repetitions. Forgetting is a task's best accuracy less its last, in points."
    return Table(name, "Task by task", header, lines, note)


def _method_by_method(chains: Sequence[_Chain], name: str) -> Table:
    lines = [
        [
            chain.learned[-1].method_label,
            f"{100 - statistics.fmean(row.error for row in chain.learned):.1f}",
            f"{100 - statistics.fmean(chain.errors[-1]):.1f}",
            f"{statistics.fmean(map(chain.forgetting, range(max(len(chain.errors) - 1, 1)))):.1f}",
        ]
        for chain in chains
    ]
    header = ["method", "accuracy when learned", "accuracy at the end", "forgetting"]
    note = "Means over the tasks, in percent. That of forgetting leaves out the last task."
    return Table(name, "Method by method", header, lines, note)

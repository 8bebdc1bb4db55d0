"""The accuracy matrix of tasks that were learned one after another."""

from collections.abc import Mapping, Sequence

from abstraction_jax.experiments.results import Row
from abstraction_jax.experiments.store import Result, Stage
from abstraction_jax.report.table import Table


def tables(
    stages: Sequence[Stage], rows: Mapping[str, Row], results: Mapping[str, Result], name: str
) -> list[Table]:
    """Returns the matrix and the summary of a sequence, as far as it is finished."""
    stages = [stage for stage in stages if stage.run in results]
    learned = [rows[stage.run] for stage in stages]
    if not learned:
        return []
    # errors[i][j]: on task j, in the model that has learned tasks 0 to i.
    errors = []
    for i, row in enumerate(learned):
        old = {entry["run"]: entry["after"] for entry in results[row.run]["old_tasks"]}
        errors.append([old[earlier.run] for earlier in learned[:i]] + [row.test_error])

    numbers = [str(i + 1) for i in range(len(learned))]
    matrix = [
        [f"{number} {row.task}", *(f"{100 - error:.2f}" for error in line)]
        + [""] * (len(learned) - len(line))
        for number, row, line in zip(numbers, learned, errors, strict=True)
    ]
    summary = []
    for j, (stage, row) in enumerate(zip(stages, learned, strict=True)):
        scratch = rows.get(stage.scratch)
        forgetting = round(errors[-1][j] - min(line[j] for line in errors[j:]), 4) + 0.0
        summary.append(
            [
                row.task,
                row.arch,
                f"{row.trainable_params:,}",
                f"{100 - row.test_error:.2f}",
                f"{100 - scratch.test_error:.2f}" if scratch else "",
                f"{scratch.test_error - row.test_error:+.2f}" if scratch else "",
                f"{forgetting:g}",
            ]
        )
    return [
        Table(
            f"{name}_accuracy",
            "Test accuracy on each task, %",
            ["after learning", *numbers],
            matrix,
            "A task that is not learned yet has an empty cell.",
        ),
        Table(
            name,
            "Task by task",
            ["task", "network", "parameters added", "accuracy", "scratch", "gain", "forgetting"],
            summary,
            "First repetitions. Forgetting is a task's best accuracy less its last, in points.",
        ),
    ]

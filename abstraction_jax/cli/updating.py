"""The commands for a task that keeps learning: update and review."""

from abstraction_jax import files
from abstraction_jax.api import updating
from abstraction_jax.api.model_files import inspect, require_nothing_lost, save
from abstraction_jax.cli import model_files
from abstraction_jax.cli.flags import Command
from abstraction_jax.cli.outputs import REVIEW_COLUMNS, output_path
from abstraction_jax.report.table import Table

_MOST_PRINTED = 20


def update(command: Command) -> int:
    command.require("model", "out")
    model, task = model_files.load(command), command.settings.get("task")
    require_nothing_lost(files.path_of(command.out), model.by_name, command.overwrite)
    model = updating.update(
        model,
        command.inputs or None,
        task=task,
        drop=command.drop.split("/") if command.drop else (),
        pixel_max=command.settings.get("pixel_max"),
        memory_gb=command.resources.memory_gb,
        cache=False,
    )
    save(model, command.out, command.overwrite)
    summary = inspect(model)[model.position(task)]
    print(f"Wrote {command.out}. Its task {summary.name} has {len(summary.classes):,} classes.")
    print(summary.headline)
    return 0


def review(command: Command) -> int:
    command.require("model")
    out = output_path(command) if command.out else None
    doubts = updating.review(model_files.load(command), command.settings.get("task"))
    rows = [[name, str(label), str(other), f"{doubt:.6g}"] for name, label, other, doubt in doubts]
    disputed = sum(each.suggested != each.label for each in doubts)
    note = f"A fit that left the example out disagrees with {disputed:,} of {len(rows):,} labels."
    lines = [[*row[:3], f"{float(row[3]):.2f}"] for row in rows[:_MOST_PRINTED]]
    print(Table("review", "The most doubtful labels", [*REVIEW_COLUMNS], lines, note).text())
    if out:
        files.write_csv(out, [REVIEW_COLUMNS, *rows])
        print(f"\nWrote all of them to {out}.")
    return 0

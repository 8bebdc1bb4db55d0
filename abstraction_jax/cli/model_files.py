"""The commands that look into a model file, or write part of it: inspect and export."""

import textwrap
from collections.abc import Iterator, Sequence

from abstraction_jax import files, wording
from abstraction_jax.api import model_files
from abstraction_jax.api.model_files import TaskSummary
from abstraction_jax.cli.flags import Command
from abstraction_jax.models.model import Model
from abstraction_jax.report.table import WIDEST_TEXT

_MOST_NAMES = 30


def load(command: Command) -> Model:
    return model_files.load(command.model, command.settings.get("code", ()))


def inspect(command: Command) -> int:
    command.require("model")
    model = load(command)
    tasks = model_files.inspect(model)
    if "task" in command.settings:
        tasks = [tasks[model.position(command.settings["task"])]]
    size = wording.size(files.path_of(command.model).stat().st_size)
    print(f"{command.model}: {size}. Its tasks: {', '.join(model.tasks)}.")
    for task in tasks:
        print(f"\n{task.name or 'An unnamed column, which others read'}")
        for title, text in _facts(task):
            label = f"  {title}".ljust(12)
            print(
                textwrap.fill(text, WIDEST_TEXT, initial_indent=label, subsequent_indent=" " * 12)
            )
    return 0


def export(command: Command) -> int:
    command.require("model", "out")
    model, task = load(command), command.settings.get("task")
    model_files.export(model, command.out, task, command.overwrite)
    print(f"Wrote {task or ', '.join(model.tasks)} to {command.out}.")
    return 0


def _facts(task: TaskSummary) -> Iterator[tuple[str, str]]:
    yield "classes", f"{len(task.classes)}: {_some(task.classes)}"
    yield "inputs", task.inputs + (f": {_some(task.features)}" if task.features else "")
    yield "network", f"{task.network}, with {task.parameters:,} trained parameters"
    yield "bases", ", ".join(task.bases) or "none"
    errors = (f"{error:.1f}% ({split})" for split, error in task.errors.items())
    yield "error", task.headline or ", ".join(errors) or "none"


def _some(names: Sequence[object]) -> str:
    return ", ".join(map(str, names[:_MOST_NAMES])) + (", ..." if len(names) > _MOST_NAMES else "")

"""Turns the names of tasks and bases into values, and keeps what it read from users' files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from abstraction_jax.data import cuts
from abstraction_jax.data.dataset import Dataset
from abstraction_jax.data.readers import reading
from abstraction_jax.data.user_data import UserData
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.models import model_file
from abstraction_jax.models.model import Model
from abstraction_jax.planning.options import SIZES, STYLE, pick
from abstraction_jax.planning.runs import PlannedBase, SavedColumn, all_bases, saved_columns
from abstraction_jax.planning.tasks import PAPER_SIZES, StimulusTask, Task, UserTask
from abstraction_jax.stimulus import generator
from abstraction_jax.stimulus.style import Style


class Catalog:
    """Reads each file once. The store copies `datasets` and `models` before training starts."""

    def __init__(self) -> None:
        self.datasets: dict[str, Dataset] = {}  # By content.
        self.models: dict[str, Model] = {}  # By the id of a `SavedColumn`.
        self._files: dict[tuple[Path, int | None, float | None], UserData] = {}
        self._tasks: dict[object, UserTask] = {}

    def task(self, name: str, options: Mapping[str, Any], prefix: str = "", fold: int = 0) -> Task:
        """Returns a task with the sizes that `options` give under `prefix`."""
        sizes = {n.removesuffix("_size"): size for n, size in pick(options, SIZES, prefix).items()}
        style = Style(**pick(options, STYLE))
        path, cut = cuts.parse(name)
        if name in generator.TASKS or (name.lower() in generator.TASKS and not path.exists()):
            # Few training examples must not come with thousands of labels to stop on.
            valid = min(max(sizes.get("train", PAPER_SIZES.train) // 4, 2), PAPER_SIZES.valid)
            return StimulusTask(
                name.lower(), PAPER_SIZES._replace(**{"valid": valid} | sizes), style
            )
        if not path.exists():
            if str(path) in generator.TASKS:
                raise UserError(f"{name}: only your own data can be cut, not the six tasks.")
            raise UserError(
                f"{str(path)!r} is neither a file, a folder nor a task."
                f"{suggestion(name, generator.TASKS)} The tasks are {', '.join(generator.TASKS)}."
            )

        file = (path.resolve(), options.get("image_size"), options.get("pixel_max"))
        if file not in self._files:
            self._files[file] = UserData.decode(str(path), reading.read(path, True), *file[1:])
        split = (style.data_seed, fold, options.get("folds", 0))
        key = (file, cut, tuple(sizes.items()), split)
        if key not in self._tasks:
            data = self._files[file].task(cut, sizes, *split)
            self._tasks[key] = UserTask.of(data, style.data_seed)
            self.datasets[self._tasks[key].content] = data
        return self._tasks[key]

    def saved_columns(self, name: str) -> list[SavedColumn]:
        """Returns the columns of a model file, or none if the name is not that of a model."""
        path = Path(name).expanduser()
        foreign = path.suffix.lower() in model_file.FOREIGN_SUFFIXES
        if name in generator.TASKS or not (foreign or model_file.is_model(path)):
            return []
        model = model_file.load(path)
        columns = saved_columns(model.columns)
        self.models |= {
            saved.id: Model.of(c) for saved, c in zip(columns, model.columns, strict=True)
        }
        return columns

    def require_unseen_test_set(self, task: Task, bases: Sequence[PlannedBase]) -> None:
        """Refuses a saved base that was trained on examples that this task keeps for testing."""
        ours = task.card
        for base in all_bases(bases):
            theirs = (
                self.models[base.id].columns[-1].task if isinstance(base, SavedColumn) else ours
            )
            if not (ours.held_out and theirs.held_out and set(ours.classes) & set(theirs.classes)):
                continue
            if ours.held_out.source == theirs.held_out.source and ours.held_out != theirs.held_out:
                raise UserError(
                    f"The base {theirs.name} was trained on another split of the same data, so it "
                    f"has seen test examples of {ours.name}. Name the base by its data, not its "
                    "model file, so that both are split alike."
                )

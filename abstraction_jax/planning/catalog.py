"""Turns the names of tasks and bases into values, and keeps what it read from users' files."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from abstraction_jax.data import cuts
from abstraction_jax.data.cuts import Cut
from abstraction_jax.data.dataset import Dataset, TaskCard, seen_by
from abstraction_jax.data.examples import require_room
from abstraction_jax.data.readers import reading
from abstraction_jax.data.user_data import UserData
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.models import editing, model_file
from abstraction_jax.models.base import Base
from abstraction_jax.models.model import Column, columns_of
from abstraction_jax.models.pretrained import opening
from abstraction_jax.models.pretrained.network import PretrainedNetwork, among
from abstraction_jax.planning.options import READING, SIZES, STYLE, pick
from abstraction_jax.planning.runs import PlannedBase, SavedBase, all_bases
from abstraction_jax.planning.tasks import StimulusTask, Task, UserTask, stimulus_sizes
from abstraction_jax.stimulus import generator
from abstraction_jax.stimulus.style import Style
from abstraction_jax.variants.registry import is_variant


class _Request(NamedTuple):
    source: UserData
    cut: Cut
    sizes: tuple[tuple[str, int], ...]
    draw: tuple[int, int, int]  # The seed, the fold, and the number of folds


class Catalog:
    """Reads each file once. The store copies `datasets` and `bases` before training starts.

    Args:
        room: the bytes that data may take.
        examined: what is known of pretrained networks, which then need not be loaded.
    """

    def __init__(self, room: float = math.inf, examined: Sequence[opening.Summary] = ()) -> None:
        self.datasets: dict[str, Dataset] = {}  # By content.
        self.bases: dict[str, Base] = {}  # By the id of a `SavedBase`.
        self._room, self._examined = room, examined
        self._opened: dict[str, PretrainedNetwork] = {}
        self._files: dict[object, UserData] = {}
        self._tasks: dict[tuple[_Request, tuple[TaskCard, ...]], UserTask] = {}
        self._requests: dict[UserTask, _Request] = {}

    @property
    def descriptions(self) -> list[str]:
        """Sentences on how each file was read."""
        lines = [line for data in self._files.values() for line in data.describe()]
        return lines + [network.describe() for network in among(self.bases.values())]

    def task(self, name: str, options: Mapping[str, Any], prefix: str = "", fold: int = 0) -> Task:
        """Returns a task with the sizes that `options` give under `prefix`."""
        sizes = {n.removesuffix("_size"): size for n, size in pick(options, SIZES, prefix).items()}
        path, cut = cuts.parse(name)
        drawn = name if is_variant(name) else name.lower()
        is_drawn = drawn in generator.TASKS or is_variant(name)
        if name in generator.TASKS or (is_drawn and not path.exists()):
            style = Style(**pick(options, STYLE))
            return StimulusTask(drawn, stimulus_sizes(sizes, options.get("train_share", 1)), style)
        if not path.exists():
            if str(path) in generator.TASKS:
                raise UserError(f"{name}: only your own data can be cut, not the six tasks.")
            raise UserError(
                f"{str(path)!r} is neither a file, a folder nor a task."
                f"{suggestion(name, generator.TASKS)} The tasks are {', '.join(generator.TASKS)}, "
                "and any that --code defines."
            )

        how = pick(options, READING)
        file = (path.resolve(), cut.label, *how.items())
        if file not in self._files:
            collection = reading.read(path, True, label=cut.label, room=self._room)
            self._files[file] = UserData.decode(str(path), collection, **how, room=self._room)
            self._room -= self._files[file].inputs.nbytes
        if "replace" in options and not prefix:
            cut = dataclasses.replace(cut, name=options["replace"])
        draw = (options.get("data_seed", 0), fold, options.get("folds", 0))
        return self._cut(_Request(self._files[file], cut, tuple(sizes.items()), draw))

    def with_unseen_tests(self, task: Task, bases: Sequence[PlannedBase]) -> Task:
        """Returns a task with test examples that none of its bases was trained or stopped on."""
        if not isinstance(task, UserTask):
            return task
        learners = []
        for base in all_bases(bases):
            if not isinstance(base, SavedBase):
                learners.append(base.task.card)
            elif isinstance(column := self.bases[base.id], Column):
                learners.append(column.task)
                _require_split_alike(task.card, column.task)
        if not np.isin(self._tested(task), seen_by(learners)).any():
            return task
        return self._cut(self._requests[task], tuple(learners))

    def saved_bases(self, name: str, replaced: str | None = None) -> list[SavedBase] | None:
        """Returns a pretrained network, or all that a model file has, or None if it is neither."""
        path = Path(name).expanduser()
        foreign = path.suffix.lower() in model_file.FOREIGN_SUFFIXES
        bases: Sequence[Base]
        if opening.is_pretrained(name) and replaced is None:
            if name not in self._opened:
                self._opened[name] = opening.open_network(name, self._examined)
            bases = [self._opened[name]]
        elif name not in generator.TASKS and (foreign or model_file.is_model(path)):
            model = model_file.load_checked(path)
            bases = columns_of([model]) if replaced is None else editing.without(model, replaced)
        else:
            return None
        saved = {SavedBase.of(base): base for base in bases}
        self.bases |= {each.id: base for each, base in saved.items()}
        return list(saved)

    def _cut(self, request: _Request, bases: tuple[TaskCard, ...] = ()) -> UserTask:
        if (request, bases) not in self._tasks:
            source, cut, sizes, draw = request
            data = source.task(cut, dict(sizes), *draw, bases=bases)
            task = self._tasks[request, bases] = UserTask.of(data, draw[0])
            if task.content not in self.datasets:
                size = sum(split.inputs.nbytes for split in data[1:])
                require_room(f"The task {cut.name}", size, self._room)
                self._room -= size
            self.datasets[task.content], self._requests[task] = data, request
        return self._tasks[request, bases]

    def _tested(self, task: UserTask) -> np.ndarray:
        originals = self.datasets[task.content].test.originals
        assert originals is not None
        return originals.contents


def _require_split_alike(task: TaskCard, base: TaskCard) -> None:
    """Guards a table, or a base of format 1 or 2, whose examples are known only as a whole."""
    ours, theirs = task.held_out, base.held_out
    if not (ours and theirs) or (base.seen and not base.is_table):
        return
    if ours.source == theirs.source and ours != theirs and set(task.classes) & set(base.classes):
        raise UserError(
            f"The base {base.name} was trained on another split of the same data, so it has seen "
            f"test examples of {task.name}. Name the base by its data, not its model file, so that "
            "both are split alike."
        )

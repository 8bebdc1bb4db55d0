"""Turns the tasks and bases that options name into values, and keeps what it has read for them."""

import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from abstraction_jax.data import cuts, kinds
from abstraction_jax.data.card import TaskCard, seen_by
from abstraction_jax.data.cuts import Cut
from abstraction_jax.data.dataset import Dataset
from abstraction_jax.data.examples import Collection, require_room
from abstraction_jax.data.kinds.contract import Reading
from abstraction_jax.data.kinds.pictures import Pictures
from abstraction_jax.data.labels import normal_name
from abstraction_jax.data.readers import reading
from abstraction_jax.data.user_data import UserData
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.models import editing, model_file
from abstraction_jax.models.base import Base
from abstraction_jax.models.model import Model, columns_of
from abstraction_jax.models.pretrained import opening
from abstraction_jax.models.pretrained.network import PretrainedNetwork, Summary, among
from abstraction_jax.planning.options import READING, SIZES, STYLE, Options, pick
from abstraction_jax.planning.runs import PlannedBase, SavedBase, all_bases
from abstraction_jax.planning.tasks import StimulusTask, Task, UserTask, stimulus_sizes
from abstraction_jax.stimulus import generator
from abstraction_jax.stimulus.style import Style
from abstraction_jax.variants.registry import is_variant


@dataclasses.dataclass(frozen=True, eq=False)
class Supplied:
    """A task as a Python caller gives it. `inputs` may also be a path or a task's name."""

    inputs: Any
    labels: Any = None
    name: str | None = None
    groups: Any = None

    @classmethod
    def of(cls, task: "str | Supplied") -> "Supplied":
        return task if isinstance(task, Supplied) else cls(task)

    @property
    def location(self) -> str | None:
        return os.fspath(self.inputs) if isinstance(self.inputs, str | os.PathLike) else None

    @property
    def generated(self) -> str | None:
        """The name of the generated task that it stands for, or None for a user's data."""
        if (name := self.location) is None or name in generator.TASKS:
            return name
        drawn = name if is_variant(name) else name.lower()
        is_drawn = drawn in generator.TASKS or is_variant(name)
        return drawn if is_drawn and not cuts.parse(name)[0].exists() else None


class Needs(NamedTuple):
    """What the networks that will learn a task need of its data.

    Attributes:
        array: whether any of them reads the array, and not only the examples as they were given.
        test: whether to set test examples aside, if the data comes with none.
        columns: the names of the features that the bases were trained on.
        kinds: the kinds of input that the pretrained bases take.
    """

    array: bool = True
    test: bool = True
    columns: tuple[str, ...] = ()
    kinds: frozenset[str] = frozenset()


class _TaskRequest(NamedTuple):
    source: UserData
    cut: Cut
    sizes: tuple[tuple[str, int], ...]
    draw: tuple[int, int, int, bool]  # The seed, the fold, the number of folds, and `Needs.test`


class Catalog:
    """Reads each file once. A work directory copies `datasets` and `bases` before training starts.

    Args:
        room: the bytes that data may take.
        examined: what is known of pretrained networks, which then need not be loaded.
    """

    def __init__(self, room: float = math.inf, examined: Sequence[Summary] = ()) -> None:
        self.datasets: dict[UserTask, Dataset] = {}
        self.bases: dict[str, Base] = {}  # By the id of a `SavedBase`.
        self.replaced = Model()  # The model of which a task is to be replaced.
        self._room, self._examined = room, examined
        self._opened: dict[str, PretrainedNetwork] = {}
        self._collected: dict[object, Collection] = {}
        self._kinds: dict[object, str] = {}
        self._read: dict[object, UserData] = {}
        self._tasks: dict[tuple[_TaskRequest, tuple[TaskCard, ...]], UserTask] = {}
        self._requests: dict[UserTask, _TaskRequest] = {}

    @property
    def descriptions(self) -> list[str]:
        """Sentences on how each file was read."""
        lines = [line for data in self._read.values() for line in data.describe()]
        lines += [network.describe() for network in among(self.bases.values())]
        return list(dict.fromkeys(lines))

    def task(
        self,
        given: Supplied,
        options: Options,
        needs: Needs = Needs(),
        prefix: str = "",
        fold: int = 0,
    ) -> Task:
        """Returns a task with the sizes that `options` give under `prefix`."""
        sizes = {n.removesuffix("_size"): size for n, size in pick(options, SIZES, prefix).items()}
        valid = None if prefix else options.get("valid")
        if name := given.generated:
            if given.labels is not None or valid is not None:
                raise UserError(f"{name} is generated with its labels. Leave out y and valid.")
            style = Style(**pick(options, STYLE))
            if style.unrelated_pair and style.pair_reach != Style().pair_reach:
                raise UserError("pair_reach shapes only a near miss. Give --nounrelated_pair too.")
            return StimulusTask(name, stimulus_sizes(sizes, options.get("train_share", 1)), style)

        source, cut = _located(given)
        with_array = needs.array or cut.permute is not None
        how = Reading(
            **pick(options, READING),
            with_array=with_array,
            columns=needs.columns,
            kinds=needs.kinds,
        )
        if (origin := _origin(given, valid), how) not in self._read:
            collection = self._collect(given, valid, how.kinds)
            # The collection is let go, since decoding makes a copy of its arrays.
            del self._collected[origin, how.kinds]
            self._read[origin, how] = UserData.decode(source, collection, how, self._room)
            self._room -= self._read[origin, how].inputs.nbytes
        if name := (not prefix and options.get("replace")) or given.name:
            cut = dataclasses.replace(cut, name=normal_name(name))
        draw = (options.get("data_seed", 0), fold, options.get("folds", 0), needs.test)
        return self._cut(_TaskRequest(self._read[origin, how], cut, tuple(sizes.items()), draw))

    def kind_of(self, given: Supplied, options: Options, taken: frozenset[str]) -> str:
        """Finds a task's kind of input without decoding it, given the kinds that its bases take."""
        if given.generated:
            return Pictures.NAME
        valid = options.get("valid")
        how = Reading(**pick(options, READING), with_array=False, kinds=taken)
        # Every fold and every row of a sweep asks, and must not list the files again.
        if (key := (_origin(given, valid), how)) not in self._kinds:
            parts = list(self._collect(given, valid, taken).values())
            blank = TaskCard(_located(given)[0], (), ())
            self._kinds[key] = parts[0].kind or kinds.card_of(blank, parts, how).kind
        return self._kinds[key]

    def with_unseen_tests(self, task: Task, bases: Sequence[PlannedBase]) -> Task:
        """Returns a task with test examples that none of its bases was trained or stopped on."""
        if not (isinstance(task, UserTask) and task.sizes.test):
            return task
        outlines = [base.outline for base in all_bases(bases)]
        learners = [each.card for each in outlines if each.card and each.has_layers]
        for card in learners:
            _require_split_alike(task.card, card)
        if not np.isin(self.datasets[task].originals.hashes, seen_by(learners)).any():
            return task
        return self._cut(self._requests[task], tuple(learners))

    def saved_bases(self, given: object, replaced: str | None = None) -> list[SavedBase] | None:
        """Returns a pretrained network or a model's columns, or None if `given` is neither."""
        bases: Sequence[Base]
        if isinstance(given, str) and opening.is_pretrained(given) and replaced is None:
            if given not in self._opened:
                self._opened[given] = opening.open_network(given, self._examined)
            bases = [self._opened[given]]
        elif model := _model(given):
            bases = columns_of([model]) if replaced is None else editing.without(model, replaced)
            self.replaced = self.replaced if replaced is None else model
        else:
            return None
        saved = {SavedBase.of(base): base for base in bases}
        self.bases |= {each.id: base for each, base in saved.items()}
        return list(saved)

    def _collect(self, given: Supplied, valid: object, taken: frozenset[str]) -> Collection:
        if (key := (_origin(given, valid), taken)) not in self._collected:
            supplied = (given.inputs, given.labels, given.groups, _pair(valid))
            self._collected[key] = reading.for_training(*supplied, taken, self._room)
        return self._collected[key]

    def _cut(self, request: _TaskRequest, bases: tuple[TaskCard, ...] = ()) -> UserTask:
        if (request, bases) not in self._tasks:
            source, cut, sizes, draw = request
            data = source.task(cut, dict(sizes), *draw, bases=bases)
            task = self._tasks[request, bases] = UserTask.of(data, draw[0])
            if task not in self.datasets:
                size = sum(split.inputs.nbytes for split in data[1:])
                require_room(f"The task {cut.name}", size, self._room)
                self._room -= size
            self.datasets[task], self._requests[task] = data, request
        return self._tasks[request, bases]


def _located(given: Supplied) -> tuple[str, Cut]:
    """Returns what messages call a user's data, and how the task is cut from it."""
    if (location := given.location) is None:
        return "x", Cut("task")
    path, cut = cuts.parse(location)
    if str(path) in generator.TASKS and not path.exists():
        raise UserError(f"{location}: only your own data can be cut, not the six tasks.")
    if not path.exists():
        raise UserError(
            f"{str(path)!r} is neither a file, a folder nor a task."
            f"{suggestion(location, generator.TASKS)} The tasks are {', '.join(generator.TASKS)}, "
            "and any that --code defines."
        )
    return str(path), cut


def _origin(given: Supplied, valid: object) -> object:
    """Returns the same for tasks that are cut from one file, so that they share its reading."""
    source, cut = _located(given)
    if given.location and all(each is None for each in (given.labels, given.groups, valid)):
        return (Path(source).resolve(), cut.label, cut.text, cut.ignore, cut.group)
    return given


def _pair(valid: object) -> tuple[Any, Any] | None:
    if isinstance(valid, tuple | list) and len(valid) == 2:
        return valid[0], valid[1]
    if valid is None or isinstance(valid, str):
        return None if valid is None else (valid, None)
    raise UserError("valid must be a file, a folder or a pair of inputs and labels: valid=(x, y).")


def _model(given: object) -> Model | None:
    """Returns None for a name that is no model file, and so may be a task."""
    if isinstance(given, Model):
        return given
    if not isinstance(given, str):
        raise UserError(
            "bases must be models from train or load, model files, 'hf:NAME' or ONNX files, "
            f"not a {type(given).__name__}. For other networks, see Block."
        )
    path = Path(given).expanduser()
    is_model = path.suffix.lower() in model_file.FOREIGN_SUFFIXES or model_file.is_model(path)
    return model_file.load_checked(path) if is_model and given not in generator.TASKS else None


def _require_split_alike(task: TaskCard, base: TaskCard) -> None:
    """Refuses a base that was trained on another split of the same data set.

    This check is for bases whose examples cannot be recognised one by one: those of formats 1 and
    2, and those of tables whose rows may be equal by chance.
    """
    ours, theirs = task.held_out, base.held_out
    if not (ours and theirs) or (base.seen and kinds.of(base).has_copies(base)):
        return
    if ours.source == theirs.source and ours != theirs and set(task.classes) & set(base.classes):
        raise UserError(
            f"The base {base.name} was trained on another split of the same data, so it has seen "
            f"test examples of {task.name}. Name the base by its data, not its model file, so that "
            "both are split alike."
        )

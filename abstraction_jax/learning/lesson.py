"""The one route from examples and bases to a model.

A `Lesson` knows what a job learns from, and makes its choices on validation data alone. `learn`
turns lessons into models. Neither needs a work directory: `in_memory` and `stored` differ only in
where a lesson finds its data and what becomes of its model.
"""

import abc
import functools
from collections.abc import Iterator, Mapping, Sequence

from abstraction_jax.data.dataset import Dataset
from abstraction_jax.errors import UserError
from abstraction_jax.models.base import Base, Stored, with_ancestors
from abstraction_jax.models.model import Model
from abstraction_jax.models.trained import TrainedColumn
from abstraction_jax.planning.jobs import Job
from abstraction_jax.planning.runs import PlannedBase, Run, all_bases
from abstraction_jax.training import fit, loop
from abstraction_jax.training.ablation import Ablation
from abstraction_jax.training.problem import Problem


class Lesson(abc.ABC):
    """What the repetitions of one job share. Each part is loaded when it is first needed.

    Attributes:
        stored: where the bases' activations may be found.
        repetitions: those to learn. A checkpoint may change them before `problem` is first read.
    """

    def __init__(self, job: Job, stored: Stored) -> None:
        self.job, self.stored = job, stored
        self.repetitions = [run.repetition for run in job.runs]

    @property
    @abc.abstractmethod
    def data(self) -> Dataset: ...

    @abc.abstractmethod
    def history(self, run: Run) -> loop.History | None:
        """Returns the history of any run that is finished."""

    @abc.abstractmethod
    def base(self, planned: PlannedBase) -> Base:
        """Returns a saved base, or the column of a finished run."""

    def column(self, planned: PlannedBase) -> TrainedColumn:
        column = self._sound(planned)
        assert isinstance(column, TrainedColumn)
        return column

    @functools.cached_property
    def best_trial(self) -> Run:
        """The run with the settings that won its search, if it has one."""
        asked = self.job.first
        if not asked.trials:
            return asked
        winner = fit.best({t: history for t in asked.trials if (history := self.history(t))})
        if winner is None:
            lowest = min(trial.recipe.learning_rate for trial in asked.trials)
            raise UserError(f"Training diverged at every rate, down to {lowest:g}. Try lower ones.")
        return winner.changed(is_trial=asked.is_trial, repetition=asked.repetition)

    def finished_twin(self, repetition: int) -> Run | None:
        """Returns a finished run that is the same network, such as the trial that won a search."""
        twins = (self.best_trial.changed(repetition=repetition, is_trial=t) for t in (True, False))
        return next(filter(self.history, twins), None)

    @functools.cached_property
    def run(self) -> Run:
        """The job's first run, with its settings and its bases chosen."""
        run = self.best_trial
        if run.judge is None:
            # In a sequence, the start's own architecture was a choice too.
            return run.changed(arch=self.column(run.start).arch) if run.start else run
        ablation = Ablation(self.column(run.judge), self.data.valid, self.stored)
        by_column = {self._sound(base).id: base for base in run.bases}
        if run.keep:
            kept = ablation.best_bases(run.keep, by_column)
            return run.changed(bases=all_bases(map(by_column.__getitem__, kept)), judge=None)
        archs = {name: base.outline.plain_arch for name, base in by_column.items()}
        alike = [name for name, arch in archs.items() if arch and arch.kind == run.arch.kind]
        start = by_column[ablation.best_bases(1, alike)[0]]
        return run.changed(arch=start.outline.arch, start=start, judge=None)

    @functools.cached_property
    def bases(self) -> dict[Base, PlannedBase]:
        """The run's bases as they were trained, in the order in which a block reads them."""
        # A later model's file holds the earlier columns too, so theirs then need not be read.
        latest_first = sorted(self.run.bases, key=lambda b: -b.level if isinstance(b, Run) else 0)
        found = {self._sound(planned): planned for planned in latest_first}
        planned = {base.id: each for base, each in found.items()}
        return {base: planned[base.id] for base in with_ancestors(found) if base.id in planned}

    @property
    def readable(self) -> tuple[Base, ...]:
        """The bases that have layers, and take the task's kind of input."""
        suited = self.run.suited
        return tuple(base for base, each in self.bases.items() if base.layers and each in suited)

    @functools.cached_property
    def problem(self) -> Problem | fit.Solvable:
        run = self.run
        plain = Problem(
            run.examples(self.data),
            run.arch,
            run.recipe,
            bases=self.readable,
            seed=run.seed,
            address=run.task.address,
            repetitions=self.repetitions,
            cache=self.job.cache,
            stored=self.stored,
        )
        posed = self.varied(plain)
        return run.head.pose(posed) if isinstance(posed, Problem) else posed

    def varied(self, plain: Problem) -> Problem | fit.Solvable:
        """Lets a control learn in a way of its own."""
        return plain

    def completed(self, model: Model) -> Model:
        """Adds the earlier tasks that the new column does not read."""
        return model.beside(self.bases)

    def _sound(self, planned: PlannedBase) -> Base:
        if isinstance(planned, Run) and (history := self.history(planned)) and history.diverged:
            raise UserError(f"It needs {planned}, which diverged. Lower that one's learning rate.")
        return self.base(planned)


def learn(
    lessons: Sequence[Lesson],
    started: Mapping[int, loop.Group] | None = None,
    clock: loop.Clock = loop.no_clock,
) -> Iterator[fit.Progress]:
    """Learns lessons of one shape together, as `fit` does. Each ends with its whole models."""
    for progress in fit.fit([lesson.problem for lesson in lessons], started, clock):
        lesson = lessons[progress.position]
        whole = [each._replace(model=lesson.completed(each.model)) for each in progress.fitted]
        yield progress._replace(fitted=whole)

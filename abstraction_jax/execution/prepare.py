"""Loads what a run needs from the store, and makes its choices on validation data alone."""

import functools
from collections.abc import Callable, Sequence

from abstraction_jax.data.dataset import SPLITS, Dataset
from abstraction_jax.errors import UserError
from abstraction_jax.models.base import Base, Stored, nothing_stored, with_ancestors
from abstraction_jax.models.model import Column
from abstraction_jax.planning import controls
from abstraction_jax.planning.jobs import Job
from abstraction_jax.planning.runs import PlannedBase, Run, all_bases
from abstraction_jax.store.activations import ActivationStore
from abstraction_jax.store.datasets import DataStore
from abstraction_jax.store.workdir import Store
from abstraction_jax.training import fit
from abstraction_jax.training.ablation import Ablation
from abstraction_jax.training.problem import Problem


class Prepared:
    """What the repetitions of one job share. Each part is loaded when it is first needed."""

    def __init__(self, job: Job, store: Store, say: Callable[[str], None]) -> None:
        self.job, self.store, self.datasets = job, store, DataStore(store, say)
        self.stored: Stored = ActivationStore(store) if job.cache else nothing_stored
        self.method = controls.method(job.first.method)
        # The files of finished runs never change.
        self._model = functools.cache(store.model)
        self._result = functools.cache(store.result)
        self._column_id = functools.cache(store.column_id)
        self._columns: dict[str, Column] = {}

    def column(self, base: PlannedBase) -> Column:
        if not isinstance(base, Run):
            return self._model(base).columns[-1]
        if self._result(base.id).history.diverged:
            raise UserError(f"It needs {base}, which diverged. Lower that one's learning rate.")
        if self._column_id(base) not in self._columns:
            self._columns |= {column.id: column for column in self._model(base).columns}
        return self._columns[self._column_id(base)]

    def base(self, planned: PlannedBase) -> Base:
        is_pretrained = planned.outline.arch is None
        return self.store.imported_base(planned.id) if is_pretrained else self.column(planned)

    @functools.cached_property
    def data(self) -> Dataset:
        return self.datasets.dataset(self.job.first.task)

    @functools.cached_property
    def best_trial(self) -> Run:
        """The run with the settings that won its search, if it has one."""
        asked = self.job.first
        if not asked.trials:
            return asked
        winner = fit.best({trial: self._result(trial.id).history for trial in asked.trials})
        if winner is None:
            lowest = min(trial.recipe.learning_rate for trial in asked.trials)
            raise UserError(f"Training diverged at every rate, down to {lowest:g}. Try lower ones.")
        return asked.following(winner)

    @functools.cached_property
    def run(self) -> Run:
        """The job's first run, with its settings and its bases chosen."""
        run = self.best_trial
        if run.judge is None:
            # In a sequence, the start's own architecture was a choice too.
            return run.changed(arch=self.column(run.start).arch) if run.start else run
        ablation = Ablation(self.column(run.judge), self.data.valid, self.stored)
        by_column = {self.base(base).id: base for base in run.bases}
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
        for base in sorted(self.run.trained_bases, key=lambda base: -len(base.bases)):
            self.column(base)  # Its file has its own bases too, so theirs need not be read.
        planned = {self.base(base).id: base for base in self.run.bases}
        ordered = with_ancestors(map(self.base, self.run.bases))
        return {base: planned[base.id] for base in ordered if base.id in planned}

    @functools.cached_property
    def answered(self) -> list[PlannedBase]:
        """The bases whose tasks the finished model still answers, in the order of its columns."""
        start = self.run.start
        if not self.method.answers_old_tasks:
            return []
        if start is None:
            return [planned for base, planned in self.bases.items() if isinstance(base, Column)]
        is_carried = isinstance(start, Run) and start.control
        earlier = self._result(start.id).answered if is_carried else []
        others = {base.id: base for base in self.run.bases}
        inherited = [others.pop(name) for name in (*earlier, start.id)]
        return inherited + list(others.values() if self.method.rehearses else ())

    @property
    def digests(self) -> dict[str, str]:
        splits = {name: getattr(self.data, name).digest for name in SPLITS}
        return splits | {"bases": "+".join(base.id for base in self.bases)}

    def finished_twin(self, repetition: int) -> Run | None:
        """Returns a finished run that is the same network, such as the trial that won a search."""
        if self.best_trial.arch.is_closed_form:  # As a trial, it leaves the validation split out.
            return None
        twins = (self.best_trial.changed(repetition=repetition, is_trial=t) for t in (True, False))
        return next(filter(self.store.is_finished, twins), None)

    def problem(self, repetitions: Sequence[int]) -> Problem | fit.ClosedForm:
        run, cache = self.run, self.job.cache
        address = run.seed, run.task.address, repetitions
        bases, data = tuple(self.bases), run.examples(self.data)
        plain = Problem(data, run.arch, run.recipe, bases, *address, cache, self.stored)
        loaded = controls.Loaded(run, plain)
        if run.start:
            loaded = loaded._replace(start=self._model(run.start))
        if self.method.needs_old_data:
            old = [base for base in self.answered if isinstance(base, Run)]
            tasks = [(self.column(base), self.datasets.split(base.task, "train")) for base in old]
            loaded = loaded._replace(old_tasks=tasks)
        return self.method.problem(loaded)

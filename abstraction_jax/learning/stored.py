"""A lesson in a work directory, which may also be that of a control."""

import functools
from collections.abc import Callable

from abstraction_jax.data.dataset import SPLITS, Dataset
from abstraction_jax.learning.lesson import Lesson
from abstraction_jax.models.base import Base, nothing_stored
from abstraction_jax.models.model import Model, in_order
from abstraction_jax.planning import controls
from abstraction_jax.planning.jobs import Job
from abstraction_jax.planning.runs import PlannedBase, Run
from abstraction_jax.store.activations import ActivationStore
from abstraction_jax.store.datasets import DataStore
from abstraction_jax.store.workdir import Store
from abstraction_jax.training.fit import Solvable
from abstraction_jax.training.loop import History
from abstraction_jax.training.problem import Problem


class StoredLesson(Lesson):
    def __init__(self, job: Job, store: Store, say: Callable[[str], None]) -> None:
        super().__init__(job, ActivationStore(store) if job.cache else nothing_stored)
        self.store, self.datasets = store, DataStore(store, say)
        self.method = controls.method(job.first.method)
        # The files of finished runs never change.
        self._model = functools.cache(store.model)
        self._result = functools.cache(store.result)
        self._column_id = functools.cache(store.column_id)
        self._bases: dict[str, Base] = {}

    @functools.cached_property
    def data(self) -> Dataset:
        return self.datasets.dataset(self.job.first.task)

    def history(self, run: Run) -> History | None:
        return self._result(run.id).history if self.store.is_finished(run) else None

    def base(self, planned: PlannedBase) -> Base:
        if not isinstance(planned, Run):
            return self.store.imported_base(planned.id)
        if (name := self._column_id(planned)) not in self._bases:
            *earlier, newest = self._model(planned).columns
            self._bases |= {column.id: column for column in earlier} | {name: newest}
        return self._bases[name]

    def varied(self, plain: Problem) -> Problem | Solvable:
        loaded = controls.Loaded(self.run, plain)
        if self.run.start:
            loaded = loaded._replace(start=self._model(self.run.start))
        if self.method.needs_old_data:
            old = [base for base in self.answered if isinstance(base, Run)]
            tasks = [(self.column(base), self.datasets.split(base.task, "train")) for base in old]
            loaded = loaded._replace(old_tasks=tasks)
        return self.method.problem(loaded)

    def completed(self, model: Model) -> Model:
        is_beside_its_bases = self.method.answers_old_tasks and not self.run.start
        return super().completed(model) if is_beside_its_bases else model

    @functools.cached_property
    def answered(self) -> list[PlannedBase]:
        """The bases whose tasks the finished model still answers, in the order of its columns."""
        start = self.run.start
        if not self.method.answers_old_tasks:
            return []
        if start is None:
            planned = {base.id: each for base, each in self.bases.items()}
            return [planned[column.id] for column in in_order(self.bases)]
        is_carried = isinstance(start, Run) and start.control
        earlier = self._result(start.id).answered if is_carried else []
        others = {base.id: base for base in self.run.bases}
        inherited = [others.pop(name) for name in (*earlier, start.id)]
        rehearsed = (base for base in others.values() if base.outline.has_layers)
        return inherited + list(rehearsed if self.method.rehearses else ())

    @property
    def digests(self) -> dict[str, str]:
        splits = {name: getattr(self.data, name).digest for name in SPLITS}
        return splits | {"bases": "+".join(base.id for base in self.bases)}

"""Loads what a run needs from the store, and poses it as a problem for the training loop."""

import dataclasses
import functools

from abstraction_jax.data.dataset import Split
from abstraction_jax.execution import settling
from abstraction_jax.models.model import Model
from abstraction_jax.planning.runs import Base, Run
from abstraction_jax.store.datasets import DataStore
from abstraction_jax.store.workdir import Store
from abstraction_jax.training.baselines.as_is import best_as_is
from abstraction_jax.training.baselines.consolidation import Consolidation
from abstraction_jax.training.baselines.finetuning import FineTuning
from abstraction_jax.training.baselines.multitask import Multitask
from abstraction_jax.training.baselines.untrained import untrained
from abstraction_jax.training.problem import Problem


class Prepared:
    """What the repetitions of one group share. `run` is the first, with its choices made."""

    def __init__(self, asked: Run, store: Store, data: DataStore) -> None:
        self.store, self.data_store = store, data
        self.model = functools.cache(store.model)  # For finished runs, whose files never change.
        self.data, digests = data.dataset(asked.task)
        self._at_best_rate = settling.with_best_rate(asked, store)
        self.run = settling.with_best_bases(self._at_best_rate, store, self.model, self.data.valid)
        self.bases = Model.merge(map(self.model, self.run.bases))
        self._by_column = {self.model(base).ids[-1]: base for base in self.run.bases}
        self.digests = {**digests, "bases": "+".join(self.bases.ids)}

    def finished_twin(self, repetition: int) -> Run | None:
        run = dataclasses.replace(self._at_best_rate, repetition=repetition)
        return settling.finished_twin(run, self.store)

    def problem(self, cache: bool) -> Problem:
        run = self.run
        if run.start is None:
            bases = self.bases
            if run.control == "random_bases":
                bases = untrained(bases, self.data.train.inputs, run.seed)
            return Problem(self.data, run.arch, run.recipe, bases, cache)

        common, old = (self.data, run.arch, run.recipe), self.model(run.start)
        tasks = [base for base in self.answered if isinstance(base, Run)]
        if run.control == "multitask":
            rehearsed = tuple((base.task.card, self._training_set(base)) for base in tasks)
            return Multitask(*common, old=old, rehearsed=rehearsed)
        if run.control == "ewc":
            learned = tuple((self.model(b).columns[-1], self._training_set(b)) for b in tasks)
            return Consolidation(*common, old=old, learned=learned, strength=run.ewc_strength)
        return FineTuning(*common, old=old)

    def as_is(self) -> Model:
        """Returns the best base as an answer to the task, and notes it as the run's start."""
        position, model = best_as_is(self.bases, self.data)
        best = self._by_column[self.bases.ids[position]]
        self.run = dataclasses.replace(self.run, arch=model.columns[-1].arch, start=best)
        return model

    @functools.cached_property
    def answered(self) -> list[Base]:
        """The bases whose tasks the finished model still answers, in the order of its columns."""
        run = self.run
        if run.control in ("random_bases", "base_as_is"):
            return []
        if run.start is None:
            return [self._by_column[column] for column in self.bases.ids]
        has_past = isinstance(run.start, Run) and run.start.control
        earlier = self.store.result(run.start.id)["answered"] if has_past else []
        by_id = {base.id: base for base in run.bases}
        carried = [by_id.pop(name) for name in (*earlier, run.start.id)]
        return carried + (list(by_id.values()) if run.control == "multitask" else [])

    def relearns(self, base: Base) -> bool:
        """Tells whether an old task is new to this network, so that it cannot be forgotten."""
        start = self.run.start
        return start is not None and self.answered.index(base) > self.answered.index(start)

    def _training_set(self, base: Run) -> Split:
        return self.data_store.split(base.task, "train")[0]

"""Learns runs in this process and keeps them in memory, with no work directory."""

import functools
import logging
from collections.abc import Sequence

from abstraction_jax import progress
from abstraction_jax.data.dataset import Dataset
from abstraction_jax.errors import UserError
from abstraction_jax.learning.lesson import Lesson, learn
from abstraction_jax.models.base import Base
from abstraction_jax.models.model import Model
from abstraction_jax.planning.catalog import Catalog
from abstraction_jax.planning.jobs import Job
from abstraction_jax.planning.runs import PlannedBase, Run
from abstraction_jax.planning.tasks import UserTask
from abstraction_jax.store.pretrained import PretrainedStore
from abstraction_jax.training import fit
from abstraction_jax.training.loop import History

_LOG = logging.getLogger("abstraction_jax")


def best_model(jobs: Sequence[Job], catalog: Catalog, stored: PretrainedStore) -> Model:
    """Learns jobs after their prerequisites, and returns the best repetition of the last."""
    finished: dict[str, fit.Fitted] = {}
    for job in sorted(jobs, key=lambda job: job.first.level):
        lesson = _InMemory(job, stored, catalog, finished)
        for run in job.runs:
            if twin := lesson.finished_twin(run.repetition):
                finished[run.id] = finished[twin.id]
        if missing := [run for run in job.runs if run.id not in finished]:
            lesson.repetitions = [run.repetition for run in missing]
            stored.fill(lesson.readable, lesson.data.train.joined(lesson.data.valid))
            finished |= zip((run.id for run in missing), _watched(lesson), strict=True)
    if not (best := fit.best({run: finished[run.id].history for run in job.runs})):
        raise UserError(f"Training {finished[job.first.id].history.divergence(job.first.recipe)}")
    return finished[best.id].model


def _watched(lesson: Lesson) -> Sequence[fit.Fitted]:
    run = lesson.run
    _LOG.info("%s: %s, %s", run, run.sizes, run.recipe if run.head.takes_epochs else "no epochs")
    with progress.epochs(str(run)) as bar:
        for step in learn([lesson]):
            if group := step.group:
                _LOG.info("epoch %d: validation error %.2f%%", group.epoch, group.valid_error)
                bar.set_postfix_str(f"validation error {group.valid_error:.2f}%", refresh=False)
                bar.update()
    return step.fitted


class _InMemory(Lesson):
    def __init__(
        self, job: Job, stored: PretrainedStore, catalog: Catalog, finished: dict[str, fit.Fitted]
    ) -> None:
        super().__init__(job, stored)
        self._catalog, self._finished = catalog, finished

    @functools.cached_property
    def data(self) -> Dataset:
        if isinstance(task := self.job.first.task, UserTask):
            return self._catalog.datasets[task]
        valid = task.generate("valid")
        return Dataset(task.card, task.generate("train"), valid, valid.take(slice(0)))

    def history(self, run: Run) -> History | None:
        return self._finished[run.id].history if run.id in self._finished else None

    def base(self, planned: PlannedBase) -> Base:
        if isinstance(planned, Run):
            return self._finished[planned.id].model.columns[-1]
        return self._catalog.bases[planned.id]

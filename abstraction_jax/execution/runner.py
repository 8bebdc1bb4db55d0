"""Learns jobs in a work directory, which adds locks, checkpoints and a recorded result."""

import contextlib
import itertools
import time
from collections.abc import Sequence

import filelock

from abstraction_jax import files
from abstraction_jax.errors import UserError
from abstraction_jax.execution import measure
from abstraction_jax.execution.events import Ended, EpochDone, Listener, Note
from abstraction_jax.learning.lesson import learn
from abstraction_jax.learning.stored import StoredLesson
from abstraction_jax.planning.jobs import Job
from abstraction_jax.store import checkpoints
from abstraction_jax.store.checkpoints import Checkpoint
from abstraction_jax.store.workdir import Store
from abstraction_jax.training.fit import Fitted, Progress
from abstraction_jax.training.loop import Group
from abstraction_jax.training.problem import Problem

CHECKPOINT_SECONDS = 5.0


def execute(jobs: Sequence[Job], store: Store, listener: Listener) -> None:
    """Trains jobs of one shape together. A job that another process has locked is skipped."""
    with contextlib.ExitStack() as locks:
        running: list[_Running] = []
        started: dict[int, Group] = {}
        for job in jobs:
            try:
                locks.enter_context(store.group_lock(job.id))
                lesson = StoredLesson(job, store, lambda text: listener(Note(text)))
                _copy_twins(lesson)
                each = _Running(lesson, listener)
                if not each.missing:
                    each.end()
                    continue
                if group := each.start():
                    started[len(running)] = group
                running.append(each)
            except filelock.Timeout:
                continue
            except UserError as error:
                listener(Ended(job.id, str(error)))
        for progress in learn([each.lesson for each in running], started, time.perf_counter):
            running[progress.position].advance(progress)


def _copy_twins(lesson: StoredLesson) -> None:
    store = lesson.store
    for run in lesson.job.runs:
        if not store.is_finished(run) and (twin := lesson.finished_twin(run.repetition)):
            result = store.result(twin.id)
            fitted = Fitted(store.model(twin), result.history, result.seconds)
            measure.record(lesson, run, fitted, result.inside.first_gradient)


class _Running:
    """One job on its way from a checkpoint, or from nothing, to its results."""

    def __init__(self, lesson: StoredLesson, listener: Listener) -> None:
        self.lesson, self._job, self._listener = lesson, lesson.job, listener
        self._path, self._saved_at = lesson.store.checkpoint(self._job.id), float("-inf")
        self.missing = [r.repetition for r in self._job.runs if not lesson.store.is_finished(r)]

    def start(self) -> Group | None:
        """Sets up the problem. Returns its group of networks, unless it needs no epochs."""
        lesson, saved = self.lesson, self._usable_checkpoint()
        # Finished members of a checkpoint stay in the group, since its size affects rounding.
        self._header = saved or Checkpoint(self.missing, lesson.digests, [[]] * len(self.missing))
        lesson.repetitions = self._header.repetitions
        if not isinstance(problem := lesson.problem, Problem):
            return None
        if problem.bases and not problem.cache:
            self._say("recomputing the bases' activations for each batch")
        if saved:
            self._say(f"resuming after epoch {max(each.epochs for each in saved.histories)}")
            return saved.restore(problem.start(blank=True))
        group = problem.start(time.perf_counter)
        gradients = [measure.gradient(lesson, model) for model in problem.models(group)]
        self._header = self._header._replace(first_gradients=gradients)
        return group

    def advance(self, progress: Progress) -> None:
        if group := progress.group:
            self._listener(self._epoch_done(group))
            if progress.fitted or time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS:
                self._header.save(self._path, group)
                self._saved_at = time.monotonic()
        if progress.fitted:
            runs = {run.repetition: run for run in self._job.runs}
            members = zip(self._header.repetitions, self._header.first_gradients, strict=True)
            for (repetition, gradient), fitted in zip(members, itertools.cycle(progress.fitted)):
                if repetition in self.missing:
                    measure.record(self.lesson, runs[repetition], fitted, gradient)
            self.end()

    def end(self) -> None:
        self._path.unlink(missing_ok=True)
        self._listener(Ended(self._job.id))

    def _epoch_done(self, group: Group) -> EpochDone:
        scores = {
            repetition: {
                "train_loss": history.train_loss[-1],
                "valid_loss": history.valid_loss[-1],
                "valid_error": 100 * history.valid_wrong[-1] / len(group.inputs.valid),
            }
            for repetition, history in zip(self._header.repetitions, group.histories, strict=True)
            if history.epochs == group.epoch
        }
        left = sum(history.epochs_left(group.recipe) for history in group.histories)
        return EpochDone(self._job.id, group.epoch, scores, left, group.valid_error)

    def _usable_checkpoint(self) -> Checkpoint | None:
        if not self._path.exists():
            return None
        try:
            saved = checkpoints.load(self._path)
        except files.DamagedFileError:
            fault = "is damaged"
        else:
            asked = {run.repetition for run in self._job.runs}
            if saved.digests != self.lesson.digests:
                fault = "was made with other data or other base weights"
            elif not set(self.missing) <= set(saved.repetitions) <= asked:
                fault = "holds other repetitions"
            else:
                return saved
        self._say(f"its checkpoint {fault}. Starting again")
        return None

    def _say(self, text: str) -> None:
        self._listener(Note(f"{self._job.first}: {text}."))

"""Trains jobs in this process: lock, resume, loop, checkpoint and record."""

import contextlib
import time
from collections.abc import Sequence

import filelock
import jax

from abstraction_jax import files
from abstraction_jax.errors import UserError
from abstraction_jax.execution import settling
from abstraction_jax.execution.events import Ended, EpochDone, Listener, Note
from abstraction_jax.execution.measure import Recorder
from abstraction_jax.execution.prepare import Prepared
from abstraction_jax.planning import costs
from abstraction_jax.planning.jobs import Job
from abstraction_jax.planning.runs import Run
from abstraction_jax.store import checkpoints
from abstraction_jax.store.datasets import DataStore
from abstraction_jax.store.workdir import Store
from abstraction_jax.training import diagnostics, loop

CHECKPOINT_SECONDS = 5.0
_WORK_THAT_REPAYS_COMPILING = 1.5e10  # An epoch of about a quarter of a second on one core.


def execute(jobs: Sequence[Job], store: Store, listener: Listener) -> None:
    """Trains jobs of one shape together, and sends `Ended` for each that no other process holds."""
    with contextlib.ExitStack() as locks:
        trainees = []
        for job in jobs:
            try:
                locks.enter_context(store.group_lock(job.id))
                if not all(map(store.is_finished, job.runs)):
                    setup = Prepared(job.first, store, DataStore(store, listener))
                    _record_without_training(job, setup)
                if all(map(store.is_finished, job.runs)):
                    store.checkpoint(job.id).unlink(missing_ok=True)
                    listener(Ended(job.id))
                else:
                    trainees.append(_Trainee(job, setup, listener))
            except filelock.Timeout:
                continue
            except UserError as error:
                listener(Ended(job.id, str(error)))
        if trainees:
            _train(trainees)


def shrinks(run: Run) -> bool:
    """Tells whether members that have stopped are worth a compilation to leave out."""
    return jax.default_backend() == "cpu" and costs.epoch_work(run) > _WORK_THAT_REPAYS_COMPILING


def _record_without_training(job: Job, setup: Prepared) -> None:
    store, recorder = setup.store, Recorder(setup)
    for run in job.runs:
        if store.is_finished(run):
            continue
        if run.control == "base_as_is":
            model = setup.as_is()
            wrong = int((~model.correct(setup.data.valid)).sum())
            recorder.record(run, model, loop.History(valid_wrong=(wrong,)), 0.0, [])
        elif twin := setup.finished_twin(run.repetition):
            result, curve = store.result(twin.id), settling.curve_of(twin, store)
            first_gradient = result.get("health", {}).get("first_gradient", [])
            recorder.record(run, store.model(twin), curve, result["seconds"], first_gradient)


def _train(trainees: list["_Trainee"]) -> None:
    for trainee in trainees:
        if not trainee.group.active:  # Stopped between its last checkpoint and its results.
            trainee.finish()
    method, shrink = trainees[0].problem.method, shrinks(trainees[0].setup.run)
    groups = [trainee.group for trainee in trainees]
    for epoch in loop.train(method, groups, shrink, clock=time.perf_counter):
        share = epoch.seconds / sum(len(trainee.group.active) for trainee in trainees)
        for trainee, group in zip(trainees, epoch.groups, strict=True):
            if trainee.group.active:
                trainee.advance(group, share)


class _Trainee:
    """One job on its way from a checkpoint, or from nothing, to its results."""

    def __init__(self, job: Job, setup: Prepared, listener: Listener) -> None:
        run, store = job.first, setup.store
        self._job, self._store, self._listener = job, store, listener
        self.setup, self.problem = setup, setup.problem(job.cache)
        self._path = store.checkpoint(job.id)
        self._saved_at = float("-inf")

        missing = [run.repetition for run in job.runs if not store.is_finished(run)]
        if checkpoint := self._usable_checkpoint(missing):
            # Members that are finished come along: the group's size decides its rounding.
            self._log = checkpoint.log
            blank = self.problem.start(
                run.seed, run.task.address, self._log.repetitions, blank=True
            )
            self.group = checkpoint.restore(blank)
            listener(Note(f"{run}: resuming after epoch {self.group.epoch}."))
        else:
            self.group = self.problem.start(run.seed, run.task.address, missing, time.perf_counter)
            seconds = [self.group.earlier_seconds / len(missing)] * len(missing)
            models = self.problem.models(self.group)
            gradients = [diagnostics.measure(model, setup.data.train).gradient for model in models]
            self._log = checkpoints.Log(missing, setup.digests, seconds, gradients)
        if run.arch.is_block and not job.cache:
            listener(Note(f"{run}: recomputing the bases' activations for each batch."))

    def advance(self, group: loop.Group, seconds_each: float) -> None:
        trained, self.group = self.group.active, group
        for i in trained:
            self._log.seconds[i] += seconds_each
        if not group.diverged:
            self._listener(self._progress(trained))
            if not group.active or time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS:
                checkpoints.save(self._path, group, self._log)
                self._saved_at = time.monotonic()
        if not group.active:
            self.finish()

    def finish(self) -> None:
        # That a rate is too high is what a trial is there to find out.
        failure = "" if self._job.first.is_trial else self.group.divergence()
        if failure and self._job.first.trials:
            failure += " It suited the first repetition only, so leave it out of search_rates."
        if not failure:
            runs = {run.repetition: run for run in self._job.runs}
            models, recorder = self.problem.models(self.group), Recorder(self.setup)
            for i, run in enumerate(runs[repetition] for repetition in self._log.repetitions):
                if not self._store.is_finished(run):
                    curve, gradient = self.group.curves[i], self._log.first_gradients[i]
                    recorder.record(run, models[i], curve, self._log.seconds[i], gradient)
        self._path.unlink(missing_ok=True)
        self._listener(Ended(self._job.id, failure))

    def _progress(self, trained: list[int]) -> EpochDone:
        group = self.group
        scores = {
            self._log.repetitions[i]: {
                "train_loss": group.curves[i].train_loss[-1],
                "valid_loss": group.curves[i].valid_loss[-1],
                "valid_error": 100 * group.curves[i].valid_wrong[-1] / len(group.lesson.valid),
            }
            for i in trained
        }
        left = sum(curve.epochs_left(group.recipe) for curve in group.curves)
        return EpochDone(self._job.id, group.epoch, scores, left, group.valid_error)

    def _usable_checkpoint(self, missing: list[int]) -> checkpoints.Checkpoint | None:
        if not self._path.exists():
            return None
        try:
            checkpoint = checkpoints.load(self._path)
        except files.DamagedFileError:
            problem = "is damaged"
        else:
            asked = {run.repetition for run in self._job.runs}
            if checkpoint.log.digests != self.setup.digests:
                problem = "was made with other data or other base weights"
            elif not set(missing) <= set(checkpoint.log.repetitions) <= asked:
                problem = "holds other repetitions"
            else:
                return checkpoint
        self._listener(Note(f"{self._job.first}: its checkpoint {problem}. Starting again."))
        return None

"""The one training loop. It yields after each epoch, so logs and checkpoints stay outside it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from abstraction_jax import jax_state
from abstraction_jax.compiling import compiler_options
from abstraction_jax.training.epoch import (
    EpochPlan,
    GroupInputs,
    GroupState,
    PackInputs,
    Scores,
    run_epoch,
)
from abstraction_jax.training.objective import Learner
from abstraction_jax.training.recipe import Recipe

_RUNAWAY_LOSS = 1e8  # A network that only guesses has a loss of a few units.
WORK_OF_A_SECOND = 6e10  # About as many operations as one core of a CPU does in a second.
# Once its stopped groups waste this many operations in an epoch, a pack is compiled without them.
MOST_WASTED_WORK = 4e12

Clock = Callable[[], float]


def no_clock() -> float:
    return 0.0


@dataclasses.dataclass(frozen=True)
class History:
    """One network's scores after each epoch so far."""

    train_loss: tuple[float, ...] = ()
    valid_wrong: tuple[int, ...] = ()
    valid_loss: tuple[float, ...] = ()
    best_epoch: int = 0  # Counted from 1.

    def extended(self, scores: Scores) -> "History":
        return History(
            (*self.train_loss, float(scores.train_loss)),
            (*self.valid_wrong, int(scores.valid_wrong)),
            (*self.valid_loss, float(scores.valid_loss)),
            self.epochs + 1 if scores.improved else self.best_epoch,
        )

    @property
    def epochs(self) -> int:
        return len(self.valid_wrong)

    @property
    def best(self) -> tuple[int, float]:
        """The validation errors and loss of the weights that are kept."""
        return self.valid_wrong[self.best_epoch - 1], self.valid_loss[self.best_epoch - 1]

    @property
    def diverged(self) -> bool:
        return not all(loss < _RUNAWAY_LOSS for loss in self.train_loss[-1:] + self.valid_loss[-1:])

    def divergence(self, recipe: Recipe) -> str:
        return (
            f"diverged in epoch {self.epochs}: the loss ran away. Lower the learning rate, which "
            f"was {recipe.learning_rate:g}."
        )

    def epochs_left(self, recipe: Recipe) -> int:
        """How long training goes on if the validation error never falls again."""
        last = min(self.best_epoch + recipe.patience, recipe.max_epochs)
        return 0 if self.diverged else max(0, last - self.epochs)


class Group(NamedTuple):
    """The repetitions of one condition, part of the way through training."""

    recipe: Recipe
    seed: int  # Of the batch order.
    inputs: GroupInputs
    state: GroupState
    histories: tuple[History, ...]
    seconds: tuple[float, ...]  # Each member's part of the training time, without compiling.
    epoch_work: int  # The operations of one member's epoch.

    @property
    def valid_error(self) -> float:
        """The mean of the members' best validation errors so far, in percent."""
        best = [min(history.valid_wrong) for history in self.histories]
        return 100 * sum(best) / len(best) / len(self.inputs.valid)

    @property
    def epoch(self) -> int:
        return max(history.epochs for history in self.histories)

    @property
    def active(self) -> list[int]:
        """The positions of the members that have not stopped."""
        return [i for i, history in enumerate(self.histories) if history.epochs_left(self.recipe)]


def train(
    learner: Learner, groups: Sequence[Group], clock: Clock = no_clock
) -> Iterator[list[Group]]:
    """Trains a pack of groups until every member has stopped, and yields them after each epoch.

    Each epoch reuses the memory of the `state` from before it, so copy what must last.
    """
    groups, programs, running = list(groups), {}, list(range(len(groups)))
    options = compiler_options(_optimisation_level(groups[0]))
    # Leaving out the members that have stopped means compiling again, which long epochs repay.
    on_cpu = jax_state.platform() == "cpu"
    shrink = on_cpu and groups[0].epoch_work > WORK_OF_A_SECOND / 4
    while any(group.active for group in groups):
        stopped = [groups[i] for i in running if not groups[i].active]
        wasted = sum(len(group.histories) * group.epoch_work for group in stopped)
        if shrink or (not on_cpu and wasted > MOST_WASTED_WORK):
            running = [i for i in running if groups[i].active]
        width = max(len(group.active if shrink else group.histories) for group in groups)
        arguments = epoch_arguments([groups[i] for i in running], width)
        if (size := (tuple(running), width)) not in programs:
            # Compiling ahead keeps that time out of the epoch's. JAX caches the program by shape.
            programs[size] = run_epoch.lower(learner, *arguments).compile(options)
        started = clock()
        results = programs[size](*arguments)
        scores = jax.device_get([scores for _, scores in results])
        seconds_each = (clock() - started) / sum(len(group.active) for group in groups)
        for i, (state, _), new in zip(running, results, scores, strict=True):
            groups[i] = _advanced(groups[i]._replace(state=state), new, seconds_each)
        yield list(groups)


def _optimisation_level(group: Group) -> int | None:
    """A brief training would take longer to compile fully than to run."""
    epochs = group.recipe.likely_epochs(len(group.inputs.train))
    seconds = len(group.histories) * epochs * group.epoch_work / WORK_OF_A_SECOND
    if seconds >= 1:
        return None
    return 1 if seconds >= 0.05 else 0


def epoch_arguments(
    groups: Sequence[Group], width: int
) -> tuple[list[GroupState], PackInputs, list[EpochPlan]]:
    """Returns what `run_epoch` needs to advance each group's active members, padded to `width`."""

    def plan(group: Group) -> EpochPlan:
        members = group.active + [len(group.histories)] * (width - len(group.active))
        rows = batch_rows(
            group.seed, group.epoch, np.asarray(group.inputs.train.labels), group.recipe
        )
        # Indexing members would add half to a single network's compile time, so it is skipped.
        picked = None if len(groups) == len(group.histories) == 1 else np.array(members, np.int32)
        return EpochPlan(*jax.device_put((np.int32(group.epoch), picked, rows)))

    inputs = PackInputs.of([group.inputs for group in groups])
    return [group.state for group in groups], inputs, [plan(group) for group in groups]


def batch_rows(seed: int, epoch: int, labels: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Returns the examples of each step of an epoch, as (steps, batch size)."""
    # JAX shuffles by sorting, which takes 7% of a small block's epoch on a CPU. NumPy also promises
    # never to change what `RandomState` draws.
    random, examples = np.random.RandomState([seed, epoch]), len(labels)
    size = min(recipe.batch_size, examples)

    def one_pass() -> np.ndarray:
        order = random.permutation(examples)[: examples - examples % size]
        return order[np.argsort(labels[order], kind="stable")] if recipe.sort_by_class else order

    passes = [one_pass() for _ in range(recipe.passes(examples))]
    return np.concatenate(passes, dtype=np.int32).reshape(-1, size)


def _advanced(group: Group, scores: Scores, seconds_each: float) -> Group:
    histories, seconds = list(group.histories), list(group.seconds)
    for slot, i in enumerate(group.active):
        histories[i] = histories[i].extended(Scores(*(values[slot] for values in scores)))
        seconds[i] += seconds_each
    return group._replace(histories=tuple(histories), seconds=tuple(seconds))

"""The one training loop. It yields after each epoch, so logs and checkpoints stay outside it."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from abstraction_jax.training.epoch import Lesson, Members, Scores, Turn, run_epoch
from abstraction_jax.training.method import Method
from abstraction_jax.training.recipe import Recipe


@dataclasses.dataclass(frozen=True)
class Curve:
    """One network's scores after each epoch so far."""

    train_loss: tuple[float, ...] = ()
    valid_wrong: tuple[int, ...] = ()

    @property
    def epochs(self) -> int:
        return len(self.valid_wrong)

    @property
    def best_epoch(self) -> int:
        """The first epoch with the fewest validation errors, counted from 1."""
        return 1 + self.valid_wrong.index(min(self.valid_wrong)) if self.epochs else 0

    @property
    def diverged(self) -> bool:
        return not np.isfinite(self.train_loss[-1:]).all()

    def epochs_left(self, recipe: Recipe) -> int:
        """How long training goes on if the validation error never falls again."""
        return max(0, min(self.best_epoch + recipe.patience, recipe.max_epochs) - self.epochs)


class Group(NamedTuple):
    """The repetitions of one condition, part of the way through training."""

    recipe: Recipe
    seed: int  # Of the batch order.
    lesson: Lesson
    members: Members
    curves: tuple[Curve, ...]

    @property
    def diverged(self) -> bool:
        return any(curve.diverged for curve in self.curves)

    @property
    def active(self) -> list[int]:
        """The positions of the members that have not stopped."""
        if self.diverged:
            return []
        return [i for i, curve in enumerate(self.curves) if curve.epochs_left(self.recipe)]


def train(method: Method, groups: Sequence[Group], shrink: bool = True) -> Iterator[list[Group]]:
    """Trains groups of one shape until every member has stopped, and yields them after each epoch.

    Each epoch reuses the memory of the `members` from before it, so copy what must last.

    Args:
        method: what to minimise, and how.
        groups: where to start, which may be part of the way.
        shrink: leave members that have stopped out of the computation. That pays on a CPU. On an
            accelerator idle members cost little, and each new size costs a compilation.
    """
    groups = list(groups)
    while any(group.active for group in groups):
        running = [i for i, group in enumerate(groups) if group.active or not shrink]
        width = max(len(group.active if shrink else group.curves) for group in groups)
        results = run_epoch(method, *epoch_arguments([groups[i] for i in running], width))
        for i, (members, scores) in zip(running, results, strict=True):
            groups[i] = _advanced(groups[i], members, jax.device_get(scores))
        yield list(groups)


def epoch_arguments(
    groups: Sequence[Group], width: int
) -> tuple[list[Members], list[Lesson], list[Turn]]:
    """Returns what `run_epoch` needs to advance each group's active members, padded to `width`."""

    def turn(group: Group) -> Turn:
        epoch = max(curve.epochs for curve in group.curves)
        members = group.active + [len(group.curves)] * (width - len(group.active))
        rows = batch_rows(group.seed, epoch, len(group.lesson.train), group.recipe.batch_size)
        return Turn(*jax.device_put((np.int32(epoch), np.array(members, np.int32), rows)))

    return [g.members for g in groups], [g.lesson for g in groups], [turn(g) for g in groups]


def batch_rows(seed: int, epoch: int, examples: int, batch_size: int) -> np.ndarray:
    """Returns the examples of each step of an epoch, as (steps, batch size)."""
    # JAX shuffles by sorting, which takes 7% of a small block's epoch on a CPU. NumPy also promises
    # never to change what `RandomState` draws.
    order = np.random.RandomState([seed, epoch]).permutation(examples).astype(np.int32)
    size = min(batch_size, examples)
    return order[: examples - examples % size].reshape(-1, size)


def _advanced(group: Group, members: Members, scores: Scores) -> Group:
    curves = list(group.curves)
    for i, loss, wrong in zip(group.active, *scores, strict=False):
        curves[i] = Curve(
            (*curves[i].train_loss, float(loss)), (*curves[i].valid_wrong, int(wrong))
        )
    return group._replace(members=members, curves=tuple(curves))

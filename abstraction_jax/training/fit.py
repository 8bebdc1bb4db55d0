"""Fits problems by epochs or in one step, and picks the best of several fits."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from abstraction_jax.models.model import Model
from abstraction_jax.training import loop
from abstraction_jax.training.calibration import calibrated
from abstraction_jax.training.loop import Group, History
from abstraction_jax.training.problem import Problem

Candidate = TypeVar("Candidate")


class LeftOutLogits(NamedTuple):
    """Logits for examples, each from a fit that did not learn from that example."""

    rows: np.ndarray  # They count through the training split, and then the validation split.
    logits: np.ndarray


class Doubts(NamedTuple):
    """Training examples, with the one whose label is most doubtful first."""

    rows: np.ndarray  # In the training split.
    suggested: np.ndarray  # The class of its left-out answer.
    doubt: np.ndarray  # From 0 to 1. Above a half, that answer is not its label.


class Fitted(NamedTuple):
    """A model, with what was found out while it was fitted.

    Attributes:
        start: the id of the base that it was made from, if solving chose one.
        rises: as `Ablation.rises`, if solving gave them.
        left_out: the answers that its stated error was measured on, without test examples.
        doubts: its doubtful labels, if the head leaves out each training example in turn.
        curve: numbers of training examples, each with the error in percent that it gives.
    """

    model: Model
    history: History
    seconds: float = 0.0
    start: str = ""
    rises: Mapping[str, Mapping[str, float]] = {}
    left_out: LeftOutLogits | None = None
    doubts: Doubts | None = None
    curve: Sequence[tuple[int, float]] = ()


class Solvable(Protocol):
    """A problem that needs no epochs, and has one answer for all repetitions."""

    def solve(self) -> Fitted: ...


class Progress(NamedTuple):
    """The state of the problem at `position`. `fitted` is empty until it has finished."""

    position: int
    group: Group | None
    fitted: Sequence[Fitted] = ()


def fit(
    problems: Sequence[Problem | Solvable],
    started: Mapping[int, Group] | None = None,
    clock: loop.Clock = loop.no_clock,
) -> Iterator[Progress]:
    """Solves problems together, and yields after each epoch. They must have one `Job.shape`.

    Args:
        started: by position, the groups that exist already, such as those from a checkpoint.
        clock: what the epochs are timed with.
    """
    running: list[tuple[int, Problem, Group]] = []
    for position, problem in enumerate(problems):
        if not isinstance(problem, Problem):
            began = clock()
            yield Progress(position, None, [problem.solve()._replace(seconds=clock() - began)])
        elif (group := (started or {}).get(position) or problem.start(clock)).active:
            running.append((position, problem, group))
        else:
            yield _progress(position, problem, group)
    if not running:
        return
    positions, iterative, before = zip(*running, strict=True)
    learner = iterative[0].learner
    if len({problem.arch.widths for problem in iterative}) > 1:
        (learner, *_), before = zip(*map(Problem.padded, iterative, before), strict=True)
    for groups in loop.train(learner, before, clock):
        for position, problem, old, new in zip(positions, iterative, before, groups, strict=True):
            if old.active:
                yield _progress(position, problem, new)
        before = tuple(groups)


def _progress(position: int, problem: Problem, group: Group) -> Progress:
    if group.active:
        return Progress(position, group)
    data, fitted = problem.data, []
    rows = problem.unseen_validation_rows
    for model, history, seconds in zip(
        problem.models(group), group.histories, group.seconds, strict=True
    ):
        *earlier, column = model.columns
        logits = column.logits(data.valid, problem.stored)[rows]
        if not history.diverged:
            model = Model((*earlier, calibrated(column, logits, data.valid.take(rows))))
        left_out = LeftOutLogits(len(data.train) + rows, logits)
        fitted.append(Fitted(model, history, seconds, left_out=left_out))
    return Progress(position, group, fitted)


def best(histories: Mapping[Candidate, History]) -> Candidate | None:
    """Returns the candidate with the fewest validation errors, and then the lowest loss."""
    usable = [candidate for candidate, history in histories.items() if not history.diverged]
    return min(usable, key=lambda candidate: histories[candidate].best, default=None)

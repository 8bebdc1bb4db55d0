"""A head is what learns from the bases' layers: a network trained by epochs, or a closed form."""

from collections.abc import Callable
from typing import NamedTuple

from abstraction_jax.models import footprint
from abstraction_jax.models.architecture import Architecture, Units
from abstraction_jax.models.closed_form import linear
from abstraction_jax.training.closed_form.column import RidgeProblem
from abstraction_jax.training.fit import Solvable
from abstraction_jax.training.problem import Problem


class Head(NamedTuple):
    """What a head needs, so that planning and execution do not ask which it is.

    Attributes:
        needs_validation: whether it sets examples aside to stop on, and others to be tested on.
            If not, it learns from all of them, and is judged by leaving them out in turn.
        needs_repetitions: whether its result depends on the seed.
        takes_epochs: whether it has a learning rate, checkpoints and gradients to report.
        footprint: returns its sizes, given its input's shape, its classes and its bases' layers.
        pose: turns a problem into what `fit` solves.
    """

    needs_validation: bool
    needs_repetitions: bool
    takes_epochs: bool
    footprint: Callable[
        [Architecture, tuple[int, ...], int, tuple[Units, ...]], footprint.Footprint
    ]
    pose: Callable[[Problem], Problem | Solvable]


TRAINED = Head(True, True, True, footprint.footprint_of, lambda problem: problem)
CLOSED_FORM = Head(False, False, False, linear.footprint_of, RidgeProblem)


def of(arch: Architecture) -> Head:
    return CLOSED_FORM if arch.is_closed_form else TRAINED

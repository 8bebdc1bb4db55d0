"""What a run costs in arithmetic and in memory, worked out from its shapes."""

import itertools
import math
from typing import NamedTuple

from abstraction_jax.experiments.runs import Run
from abstraction_jax.models.model import EXAMPLES_AT_ONCE

PROCESS_BYTES = 750_000_000  # Python, JAX and the compiler.

_FLOAT_BYTES = 4
# Current and best weights, the optimiser's state, the gradient, and copies made to pick or save.
_COPIES_OF_PARAMETERS = 12
_TYPICAL_EPOCHS = 35


class Operations(NamedTuple):
    """Floating-point operations in matrix products, for one example."""

    train: int  # The column's forward and backward pass, with the bases' activations given.
    bases: int  # The forward pass through the bases' hidden layers.


def operations(run: Run) -> Operations:
    widths = [*run.arch.hidden.values(), len(run.task.card.classes)]
    weights = run.outline.parameters - sum(widths)
    # Every weight is used forwards and gets a gradient. Those that read the column's own units also
    # pass a gradient back.
    own_weights = sum(a * b for a, b in itertools.pairwise(widths))
    base_weights = sum(base.outline.hidden_weights for base in run.bases)
    return Operations(4 * weights + 2 * own_weights, 2 * base_weights)


def epoch_work(run: Run) -> float:
    """Returns a number roughly in proportion to the time of one network's epoch."""
    return run.task.sizes.train * (operations(run).train + 30_000)  # A step also has fixed costs.


def likely_epochs(run: Run) -> int:
    return min(max(_TYPICAL_EPOCHS, 3 * run.recipe.patience), run.recipe.max_epochs)


def memory(run: Run, members: int, cache: bool) -> int:
    """Returns the bytes that training a group needs, beyond those of the process itself."""
    sizes, values = run.task.sizes, math.prod(run.task.card.shape)
    floats = members * run.outline.parameters * _COPIES_OF_PARAMETERS
    floats += 4 * sum(base.outline.parameters for base in run.bases)
    at_once = max(EXAMPLES_AT_ONCE, min(run.recipe.batch_size, sizes.train))
    floats += 4 * at_once * (values + members * sum(run.arch.widths))
    floats += 32 * sizes.train  # Labels, the batch order, and the figures while generating.
    if cache:
        read = run.arch.lateral_widths([base.outline.arch for base in run.bases])
        floats += (sizes.train + sizes.valid) * sum(read.values())
    return sum(sizes) * values * run.task.bytes_per_value + _FLOAT_BYTES * floats

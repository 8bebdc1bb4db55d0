"""What a run costs in arithmetic and in memory, worked out from its shapes."""

import itertools
import math
from collections.abc import Hashable
from typing import NamedTuple

from abstraction_jax.models.base import EXAMPLES_AT_ONCE
from abstraction_jax.models.closed_form.features import BUCKETS
from abstraction_jax.models.kinds import network_of
from abstraction_jax.planning import controls
from abstraction_jax.planning.runs import Run
from abstraction_jax.planning.tasks import Task
from abstraction_jax.training.closed_form import solver

FLOAT_BYTES = 4
# Current and best weights, the optimiser's state, the gradient, and copies made to pick or save.
_COPIES_OF_PARAMETERS = 12


class Operations(NamedTuple):
    """Floating-point operations in matrix products, for one example."""

    train: int  # The column's forward and backward pass, with the bases' activations given.
    bases: int  # The forward pass through the bases' hidden layers.


NO_WORK = Operations(0, 0)


def operations(run: Run) -> Operations:
    batches = 2 if controls.method(run.method).rehearses else 1
    of_bases = sum(base.footprint.hidden_products for base in run.reads)
    return Operations(2 * batches * run.outline.footprint.step_products, 2 * of_bases)


def epoch_work(run: Run) -> float:
    return run.recipe.epoch_work(run.sizes.train, operations(run).train)


def memory(run: Run, members: int, cache: bool) -> int:
    """Returns the bytes that training a group needs, beyond those of the process itself."""
    if not run.head.takes_epochs:
        return data_bytes(run.task) + _closed_form_memory(run)
    sizes, values, size = run.task.sizes, math.prod(run.task.card.shape), run.outline.footprint
    method = controls.method(run.method)
    floats = size.stored * (members * _COPIES_OF_PARAMETERS + method.extra_copies)
    floats += 4 * sum(base.outline.footprint.stored for base in run.bases)
    at_once = max(EXAMPLES_AT_ONCE, min(run.recipe.batch_size, sizes.train))
    widest_base = max((base.footprint.largest_layer for base in run.reads), default=0)
    floats += (
        4 * at_once * (values + widest_base + members * (sum(size.units) + size.largest_layer))
    )
    sample = min(network_of(run.arch, 2).EXAMPLES_TO_INITIALISE, sizes.train)
    floats += 2 * sample * values * members * run.arch["bagging"]
    # These floats are the labels, the batch order, and the figures while generating.
    floats += sizes.train * (32 + run.recipe.passes(sizes.train))
    if cache:
        floats += (sizes.train + sizes.valid) * sum(lateral_widths(run).values())
    rehearsed = run.trained_bases if method.rehearses else []
    return sum(data_bytes(each.task) for each in (run, *rehearsed)) + FLOAT_BYTES * floats


def lateral_widths(run: Run) -> dict[int, int]:
    """Returns how many of its bases' units a network reads at each depth."""
    return run.arch.lateral_widths([base.footprint.units for base in run.reads])


def shared_on_an_accelerator(run: Run, cache: bool) -> dict[Hashable, int]:
    """Returns the parts of `memory` that an accelerator holds once for all the runs of a task."""
    data, examples = data_bytes(run.task), run.task.sizes.train + run.task.sizes.valid
    parts: dict[Hashable, int] = {}
    if cache and run.head.takes_epochs and not (run.pretrained or run.judge or run.control):
        for base, depth in itertools.product(run.bases, lateral_widths(run)):
            if depth <= len(units := base.outline.footprint.units):
                parts[run.task, run.sizes, base.id, depth] = FLOAT_BYTES * examples * units[-depth]
    if parts and not (run.arch.reads_input or run.recipe.perturbs_input):
        # The examples are there only while their activations are computed, one task at a time.
        return parts | {("examples in passing", data): data}
    return parts | {(run.task, run.sizes): data}


def _closed_form_memory(run: Run) -> int:
    """Counts the sketches twice, the centres, and the matrices of choosing and of solving."""
    examples, classes = run.sizes.train, len(run.task.card.classes)
    kept, sample = (min(examples, most) for most in (solver.MOST_KEPT, solver.MOST_FOR_CHOOSING))
    widths = [min(width, BUCKETS) for base in run.reads for width in base.footprint.units]
    if run.arch.reads_input:
        widths.append(math.prod(run.task.card.shape))
    matrices = max(sample**2 * (len(widths) + 16), 10 * kept * (kept + 2 * classes))
    return FLOAT_BYTES * ((2 * examples + 3 * kept) * sum(widths) + matrices)


def data_bytes(task: Task) -> int:
    return sum(task.sizes) * math.prod(task.card.shape) * task.bytes_per_value

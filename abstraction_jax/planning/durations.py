"""How many seconds each part of a job takes on the reference core, from its shapes alone.

That core is the one of docs/studies/performance.md. `python -m benchmarks estimates` sets what
follows from these rates beside what commands really take.
"""

import math

from abstraction_jax.planning import costs
from abstraction_jax.planning.jobs import Job
from abstraction_jax.planning.runs import Outline, Run
from abstraction_jax.training.closed_form import solver

STARTING = 3.0  # A process: the command's own, and then its workers.
COMPILING_THE_GENERATOR = 8.0
COMPILING_A_TASK = 2.0
DRAWING_AN_IMAGE = 30e-6

_AN_OPERATION = 1 / 60e9
_A_VALUE = 2e-9  # Fetching an input, or passing a value of the largest layer through memory.
_UPDATING_A_WEIGHT = {"sgd": 0.5e-9}
_UPDATING_A_WEIGHT_WITH_MOMENTS = 1.4e-9
_A_STEP = 10e-6
_AN_EPOCH = 3e-3
_OPERATIONS_TO_WEIGH_LAYERS = 200  # Times the cube of the examples.
_PASSES_OF_A_CLOSED_FORM = 15
_COMPILING_A_SHAPE = 6.5
_COMPILING_FOR_FEWER_MEMBERS = 2.5
_RECORDING_A_RUN = 0.6
_REPORTING = 3.0
_REPORTING_A_JOB = 0.1


def epoch(job: Job) -> float:
    """Returns the time of one member's epoch, with its validation."""
    run, size = job.first, job.first.outline.footprint
    examples = run.sizes.train * run.recipe.passes(run.sizes.train)
    operations = costs.operations(run)
    fetched = sum(run.arch.lateral_widths([base.footprint.units for base in run.reads]).values())
    fetched += math.prod(run.outline.shape) * run.arch.reads_input
    # The members share their batches, and so whatever makes them.
    of_bases = 0 if job.cache and not run.recipe.perturbs_input else operations.bases
    shared = (0.25 * fetched * _A_VALUE + of_bases * _AN_OPERATION) / len(job.runs)
    example = operations.train * _AN_OPERATION + size.largest_layer * _A_VALUE + shared
    update = _UPDATING_A_WEIGHT.get(run.recipe.optimizer, _UPDATING_A_WEIGHT_WITH_MOMENTS)
    steps = examples / min(run.recipe.batch_size, run.sizes.train)
    training = examples * example + steps * (size.stored * update + _A_STEP / len(job.runs))
    return training + run.sizes.valid * (forward(run.outline) + shared) + _AN_EPOCH


def solving(run: Run) -> float:
    """Returns the time of a closed form, which has no epochs."""
    examples, classes = run.sizes.train, len(run.task.card.classes)
    sample, width = min(examples, solver.SAMPLE_SIZE), run.outline.footprint.parameters / classes
    weighing = (2 * sample**2 * width + _OPERATIONS_TO_WEIGH_LAYERS * sample**3) * _AN_OPERATION
    passes = 1 if examples == sample else _PASSES_OF_A_CLOSED_FORM
    return weighing + passes * examples * width * (2 * _A_VALUE + 8 * classes * _AN_OPERATION)


def forward(column: Outline) -> float:
    """Returns the time to run a column on one example."""
    size = column.footprint
    return (
        2 * size.hidden_products * _AN_OPERATION + (size.largest_layer + sum(size.units)) * _A_VALUE
    )


def compiling(job: Job) -> float:
    """Each worker spends this once for each `Job.shape`."""
    again = len(job.runs) - 1 if costs.epoch_work(job.first) > 1.5e10 else 0
    return _COMPILING_A_SHAPE + again * _COMPILING_FOR_FEWER_MEMBERS


def recording(run: Run) -> float:
    """Returns the time to save a finished run, and to score it and its bases."""
    held_out = run.task.sizes.valid + run.task.sizes.test
    return _RECORDING_A_RUN + 2 * (1 + len(run.reads)) * held_out * forward(run.outline)


def reporting(jobs: int) -> float:
    return _REPORTING + _REPORTING_A_JOB * jobs

"""Training on arrays, in this process, with no work directory."""

import logging
from collections.abc import Sequence
from typing import Any

from abstraction_jax import jax_state
from abstraction_jax.data.cuts import Cut
from abstraction_jax.data.labels import normal_name
from abstraction_jax.data.readers import reading
from abstraction_jax.data.user_data import UserData
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.execution import devices
from abstraction_jax.execution.resources import Resources
from abstraction_jax.execution.shares import within_budget
from abstraction_jax.models import editing
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.base import with_ancestors
from abstraction_jax.models.model import Column, Model, columns_of
from abstraction_jax.planning import defaults
from abstraction_jax.planning.jobs import Job
from abstraction_jax.planning.options import NETWORK, READING, RECIPE, parse_all, pick
from abstraction_jax.planning.plan import new_run
from abstraction_jax.planning.runs import saved_columns
from abstraction_jax.planning.tasks import UserTask
from abstraction_jax.planning.user_code import with_full_names
from abstraction_jax.training import fit
from abstraction_jax.training.problem import Problem
from abstraction_jax.variants.code import Code

_SETTINGS = (
    "arch",
    "code",
    "seed",
    "data_seed",
    "repetitions",
    *READING,
    *NETWORK,
    *RECIPE,
)
_LOG = logging.getLogger("abstraction_jax")


@jax_state.usable()
def train(
    x: Any,
    y: Any = None,
    *,
    name: str = "task",
    bases: Model | Sequence[Model] = (),
    replace: str | None = None,
    valid: tuple[Any, Any] | None = None,
    memory_gb: float | None = None,
    **settings: Any,
) -> Model:
    """Trains a network, or a block on frozen bases, and returns a model of all their tasks.

    Args:
        x: images (n, height, width[, bands]), features (n, features) as any array or data frame, a
            list of paths or PIL images, or a file or folder.
        y: n labels, whole numbers or text, unless the file or folder has its own.
        name: what to call the task when predicting.
        bases: trained models. They are never changed.
        replace: the task of the first of `bases` whose name and place the new one takes.
        valid: inputs and labels to stop on. By default 15% of the examples are set aside.
        memory_gb: the memory budget. By default, half of the machine's.
        **settings: `arch`, `code`, `seed`, `data_seed`, `image_size`, `pixel_max`, `read_as`, any
            setting of the network or the recipe, and `repetitions`, of which the best is kept.
    """
    for setting in settings:
        if setting not in _SETTINGS:
            raise UserError(f"train has no setting {setting!r}.{suggestion(setting, _SETTINGS)}")
    options = parse_all(settings)
    options = with_full_names(options, Code(options.get("code", ())))
    models = [bases] if isinstance(bases, Model) else list(bases)
    if not all(isinstance(model, Model) for model in models):
        raise UserError("bases must be models from train or load. For other networks, see Block.")
    frozen = columns_of(models)
    if replace is not None:
        if not models:
            raise UserError("replace needs the model that has the old task as bases.")
        name = str(models[0].names[models[0].position(replace)])
        frozen = with_ancestors([*columns_of(models[1:]), *editing.without(models[0], replace)])

    room = Resources(memory_gb=memory_gb).room_for_data
    collection = reading.for_training(x, y, valid, room)
    decoded = UserData.decode("x", collection, **pick(options, READING), room=room)
    _LOG.info("\n".join(decoded.describe()))
    data_seed = options.get("data_seed", 0)
    data = decoded.task(Cut(normal_name(name)), {}, data_seed, with_test=False)
    task = UserTask.of(data, data_seed)
    named = options.get("arch") or defaults.arch_for(task, bool(frozen))
    arch = Architecture.parse(named, **pick(options, NETWORK))
    saved = saved_columns(base for base in frozen if isinstance(base, Column))
    run = new_run(task, arch, pick(options, RECIPE), options.get("seed", 0), saved)
    count = options.get("repetitions", 1)
    job = within_budget(Job((run,) * count), Resources(memory_gb=memory_gb), devices.opened())

    _LOG.info("%s: %s, %s", run, task.sizes, run.recipe)
    address = run.seed, task.address, range(count)
    problem = Problem(data, arch, run.recipe, frozen, *address, job.cache)
    for progress in fit.fit([problem], shrink=job.shrinks):
        if group := progress.group:
            _LOG.info("epoch %d: validation error %.2f%%", group.epoch, group.valid_error)
    if (best := fit.best({each.model: each.history for each in progress.fitted})) is None:
        raise UserError(f"Training {progress.fitted[0].history.divergence(run.recipe)}")
    return best

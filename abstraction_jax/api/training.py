"""Training in this process, with no work directory."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from abstraction_jax import jax_state
from abstraction_jax.data.card import seen_by
from abstraction_jax.data.labels import normal_name
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.execution import devices
from abstraction_jax.execution.allotment import within_budget
from abstraction_jax.execution.resources import Resources
from abstraction_jax.files import Location
from abstraction_jax.learning import in_memory
from abstraction_jax.models import editing
from abstraction_jax.models.model import Model
from abstraction_jax.planning import jobs as graph
from abstraction_jax.planning.catalog import Supplied
from abstraction_jax.planning.options import NETWORK, READING, RECIPE, STYLE
from abstraction_jax.planning.selection import Selection
from abstraction_jax.planning.tasks import UserTask
from abstraction_jax.store.pretrained import Cache, opened_cache

SETTINGS = (
    *("arch", "code", "seed", "repetitions", "search_rates", "best_bases"),
    *("train_size", "valid_size", *READING, *STYLE, *NETWORK, *RECIPE),
)
_LOG = logging.getLogger("abstraction_jax")


@jax_state.usable()
def train(
    x: Any,
    y: Any = None,
    *,
    name: str | None = None,
    bases: Model | Location | Sequence[Model | Location] = (),
    replace: str | None = None,
    valid: tuple[Any, Any] | Location | None = None,
    groups: Any = None,
    only_new: bool = False,
    class_weight: Mapping[Any, float] | str | None = "auto",
    cache: Cache = True,
    memory_gb: float | None = None,
    **settings: Any,
) -> Model:
    """Trains a network, or a block on frozen bases, and returns a model of all their tasks.

    Args:
        x: images (n, height, width[, bands]), features (n, features) as any array or data frame, a
            list of texts, paths or PIL images, or what `--task` takes: a file, a folder or a task's
            name. Strings in a list are texts if the bases read text.
        y: n labels, whole numbers or text, unless `x` has its own.
        name: what to call the task when predicting. By default its file or folder, or "task".
        bases: models, model files, "hf:NAME", ONNX files, or "auto" for the recommended pretrained
            ones. They are never changed. Texts and sounds need a pretrained one.
        replace: the task of the first of `bases` whose name and place the new one takes.
        valid: examples to stop on, as inputs and labels or as a file or folder. By default 15% are
            set aside. A closed form needs none, and learns from them too.
        groups: a value for each example, such as its patient. A group is never split.
        only_new: refuse examples that a base has learned, as your own cross-validation should.
        class_weight: a weight by class, "balanced", or None for no weights. "auto" balances if a
            class is rare.
        cache: the folder that keeps up to 4 GB of pretrained bases' activations for later calls.
            True is one in the user's cache folder, and False keeps none.
        memory_gb: the memory budget. By default, half of the machine's.
        **settings: `arch`, `code`, `seed`, any setting of the data, the network or the recipe,
            `search_rates`, `best_bases`, and `repetitions`, of which the best is kept.

    >>> base = aj.train(x, y, name="old", arch="NN-8", max_epochs=40)
    >>> aj.train(x, 1 - y, name="new", bases=base).tasks
    ['old', 'new']
    """
    for setting in settings:
        if setting in ("folds", "test_size", "controls"):
            raise UserError(f"{setting} is for an experiment, and train makes one model. Use run.")
        if setting not in SETTINGS:
            raise UserError(f"train has no setting {setting!r}.{suggestion(setting, SETTINGS)}")
    if not (name is None or isinstance(name, str)):
        raise UserError(f"name must be text, not {name!r}.")
    task, resources = Supplied(x, y, name, groups), Resources(memory_gb=memory_gb)
    settings |= {"task": task, "bases": bases, "replace": replace, "valid": valid}
    with opened_cache(cache, is_needed=False) as kept:
        selection = Selection.of(
            room=resources.room_for_data,
            examined=kept.examined() if cache else (),
            tested=False,
            class_weight=class_weight,
            **settings,
        )
    if only_new:
        _require_new(selection)
    jobs = graph.missing(selection.runs, is_finished=lambda run: False)
    jobs = [within_budget(job, resources, devices.opened()) for job in jobs]
    _LOG.info("\n".join(selection.catalog.descriptions))
    if not bases:
        for advice in selection.advice:
            _LOG.warning(advice)

    with opened_cache(cache, is_needed=any(run.pretrained for run in selection.runs)) as stored:
        *earlier, column = in_memory.best_model(jobs, selection.catalog, stored).columns
    if name and task.generated:  # Stimuli are planned under their own names.
        card = dataclasses.replace(column.task, name=normal_name(name))
        column = dataclasses.replace(column, task=card)
    return editing.in_place_of(selection.catalog.replaced, Model((*earlier, column)))


def _require_new(selection: Selection) -> None:
    run = selection.experiments[0].runs[0]
    if isinstance(run.task, UserTask):
        seen = seen_by(base.card for base in run.reads if base.card)
        originals = selection.catalog.datasets[run.task].originals
        if count := originals.among(run.task.card, seen).sum():
            raise UserError(
                f"A base has learned from {count:,} of these examples, so a score on them would be "
                "too good. Leave them out, or use train, whose stated error allows for them."
            )

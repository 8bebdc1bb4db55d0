"""Multitask training: one trunk learns the new task and all the earlier ones together.

The trunk starts from an old network. From new weights, it would memorise a small new task long
before it had learned the others. The old network's output layers stay as they are, and each other
earlier task gets a new one. The earlier tasks together weigh as much as the new task.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from abstraction_jax.data.dataset import Split
from abstraction_jax.models import network as networks
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.kinds import network_of
from abstraction_jax.models.model import Model
from abstraction_jax.models.network import Inputs, Params, trunk
from abstraction_jax.models.trained import TrainedColumn
from abstraction_jax.training.baselines.finetuning import FineTuning
from abstraction_jax.training.batches import Batch, Source
from abstraction_jax.training.objective import Learner, mean_loss


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Multitask(FineTuning):
    """`old_tasks` lists the tasks of the columns of `old` first, and then the other bases'."""

    old_tasks: Sequence[tuple[TrainedColumn, Split]]

    @property
    def learner(self) -> Learner:
        classes = tuple(len(column.task.classes) for column, _ in self.old_tasks)
        return _with_rehearsal(super().learner, self.arch, classes, len(self.old.columns))

    def _past(self) -> Params:
        return {_head(i): column.params["output"] for i, column in enumerate(self.old.columns)}

    def _training_source(self) -> Source:
        old = tuple(self._source(split) for _, split in self.old_tasks)
        return dataclasses.replace(super()._training_source(), old=old)

    def _model(self, params: Params) -> Model:
        *old, new = super()._model(params).columns
        others = [
            TrainedColumn(
                column.task,
                self.arch,
                self._preprocessing,
                trunk(params) | {"output": params[_head(i)]},
            )
            for i, (column, _) in enumerate(self.old_tasks)
            if i >= len(old)
        ]
        return Model((*old, *others, new))


def _head(task: int) -> str:
    return f"head_{task}"


@functools.cache
def _with_rehearsal(
    learner: Learner, arch: Architecture, classes: tuple[int, ...], inherited: int
) -> Learner:
    # With their output layers side by side, all earlier tasks take one pass through the trunk.
    wide = network_of(arch, sum(classes))

    def init(key: Array, train: Source) -> Params:
        params, inputs = learner.init(key, train), train.batch(jnp.arange(1)).inputs
        for i in range(inherited, len(classes)):
            fresh = networks.initialise(
                network_of(arch, classes[i]), jax.random.fold_in(key, i), inputs
            )
            params[_head(i)] = fresh["output"]
        return params

    def rehearsal(params: Params, old_heads: Params, batch: Batch) -> Array:
        inputs = Inputs(
            *jax.tree.map(lambda *x: jnp.concatenate(x), *(b.inputs for b in batch.old))
        )
        rows = itertools.accumulate((len(b.labels) for b in batch.old), initial=0)
        units = itertools.accumulate(classes, initial=0)
        corners = list(itertools.pairwise(zip(rows, units, strict=True)))

        def one(params: Params) -> Array:
            heads = (params[_head(i)] for i in range(len(classes)))
            joined = jax.tree.map(lambda *layers: jnp.concatenate(layers), *heads)
            _, scores = networks.apply_one(wide, trunk(params) | {"output": joined}, inputs)
            losses = [
                mean_loss(wide, scores[top:bottom, left:right], each.labels)
                for ((top, left), (bottom, right)), each in zip(corners, batch.old, strict=True)
            ]
            return jnp.stack(losses).mean()

        return jnp.asarray(networks.summed_over_bag(wide, one, params | old_heads))

    return dataclasses.replace(learner.plus(rehearsal), init=init)

"""Sets up the training of a new column on a data set and frozen bases, and collects the result."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from abstraction_jax.data.dataset import Dataset, Split
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.dense import DenseColumn
from abstraction_jax.models.model import Column, Model
from abstraction_jax.models.view import View
from abstraction_jax.randomness import key_at
from abstraction_jax.training.batches import Source, make_source
from abstraction_jax.training.epoch import Lesson, initial_members
from abstraction_jax.training.loop import Curve, Group
from abstraction_jax.training.method import Method, supervised
from abstraction_jax.training.recipe import Recipe


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """A new column to train. With `cache`, the bases' activations are computed only once."""

    data: Dataset
    arch: Architecture
    recipe: Recipe = Recipe()
    bases: Model = Model()
    cache: bool = True

    @property
    def method(self) -> Method:
        return supervised(self._network, self.recipe)[0]

    def start(self, seed: int, task: str, repetitions: Sequence[int]) -> Group:
        """Returns a group of untrained networks. `task` is part of their weights' address."""
        lesson = Lesson(
            jax.device_put(supervised(self._network, self.recipe)[1]),
            self._source(self.data.train),
            self._source(self.data.valid),
            break_ties=jnp.array(self.recipe.break_ties),
            noise_keys=jnp.stack([key_at(seed, "noise", r) for r in repetitions]),
        )
        keys = jnp.stack([key_at(seed, "weights", task, r) for r in repetitions])
        members = initial_members(self.method, lesson, keys)
        return Group(self.recipe, seed, lesson, members, (Curve(),) * len(repetitions))

    def models(self, group: Group) -> list[Model]:
        """Returns each member as it was at its best epoch, together with its bases."""
        best = jax.tree.map(np.array, group.members.best_params)

        def column(i: int) -> Column:
            params = jax.tree.map(lambda leaf: leaf[i], best)
            return Column(self.data.card, self.arch, self._view, params, self.bases.ids)

        return [Model((*self.bases.columns, column(i))) for i in range(len(group.curves))]

    @property
    def _network(self) -> DenseColumn:
        return DenseColumn(self.arch, len(self.data.card.classes))

    @functools.cached_property
    def _view(self) -> View:
        return View.fit(self.recipe.centring, self.data.train.inputs)

    def _source(self, split: Split) -> Source:
        return make_source(split, self.arch, self._view, self.bases.stack, self.cache)

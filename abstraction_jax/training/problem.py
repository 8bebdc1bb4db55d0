"""Sets up the training of a new column on a data set and frozen bases, and collects the result."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from abstraction_jax.data.dataset import Dataset, Split
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.model import Column, Model
from abstraction_jax.models.network import Network, Params
from abstraction_jax.models.preprocessing import Preprocessing
from abstraction_jax.randomness import key_at
from abstraction_jax.training import loop, pretraining
from abstraction_jax.training.batches import Source, make_source
from abstraction_jax.training.epoch import GroupInputs, initial_state
from abstraction_jax.training.learner import Constants, Learner, Switches, supervised
from abstraction_jax.training.loop import Group, History
from abstraction_jax.training.recipe import Recipe
from abstraction_jax.training.regularisers import InputNoise, bootstrap_counts


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """A new column to train. With `cache`, the bases' activations are computed only once.

    A way to learn that starts from old weights, or minds old tasks, is a subclass.
    """

    data: Dataset
    arch: Architecture
    recipe: Recipe = Recipe()
    bases: Model = Model()
    cache: bool = True

    @property
    def method(self) -> Learner:
        return supervised(self._network, Switches.of(self.recipe))

    def start(
        self,
        seed: int,
        task: str,
        repetitions: Sequence[int],
        clock: loop.Clock = loop.no_clock,
        blank: bool = False,
    ) -> Group:
        """Returns a group before its first epoch. `task` is part of its weights' address.

        A `blank` group skips the earlier stages, for a checkpoint to fill it.
        """
        sources = self._training_source(seed), self._source(self.data.valid, self.cache)
        noise_keys = jnp.stack([key_at(seed, "noise", r) for r in repetitions])
        keys = jnp.stack([key_at(seed, "weights", task, r) for r in repetitions])

        def group(method: Learner, recipe: Recipe, given: Params) -> Group:
            constants = jax.device_put(Constants.of(recipe, self._past()))
            lesson = GroupInputs(constants, *sources, jnp.array(recipe.break_ties), noise_keys)
            members = initial_state(method, lesson, keys, given)
            return Group(recipe, seed, lesson, members, (History(),) * len(repetitions))

        given = jax.tree.map(lambda leaf: np.stack([leaf] * len(keys)), self._inherited())
        spent = 0.0
        for method, recipe in [] if blank else self._earlier_stages():
            end, seconds = loop.finished(method, group(method, recipe, given), clock)
            given, spent = end.members.best_params, spent + seconds
            given.pop(pretraining.DECODER, None)
        return group(self.method, self.recipe, given)._replace(earlier_seconds=spent)

    def models(self, group: Group) -> list[Model]:
        """Returns each member as it was at its best epoch, with the columns that go with it."""
        best = jax.tree.map(np.array, group.members.best_params)
        members = range(len(group.curves))
        return [self._model(jax.tree.map(lambda leaf, i=i: leaf[i], best)) for i in members]

    def _model(self, params: Params) -> Model:
        column = Column(self.data.card, self.arch, self._view, params, self.bases.ids)
        return Model((*self.bases.columns, column))

    def _inherited(self) -> Params:
        """Returns the layers that start from old weights."""
        return {}

    def _past(self) -> Any:
        return None

    def _earlier_stages(self) -> list[tuple[Learner, Recipe]]:
        """Returns what trains first. Each stage hands its best weights to the next."""
        stages = pretraining.stages(self._network, self.recipe)
        if first := self._network.first_stage():
            stages.append((dataclasses.replace(self, arch=first).method, self.recipe))
        return stages

    @property
    def _network(self) -> Network:
        return self.arch.network(len(self.data.card.classes))

    @functools.cached_property
    def _view(self) -> Preprocessing:
        return Preprocessing.fit(self.recipe.centring, self.data.train.inputs)

    def _training_source(self, seed: int) -> Source:
        train, noise, counts = self.data.train, None, None
        if self.recipe.perturbs_input:
            noise = InputNoise.fit(key_at(seed, "input noise"), self.recipe, train.inputs)
        if self.arch["bagging"] > 1:
            counts = bootstrap_counts(seed, len(train.labels), self.arch["bagging"])
        # Activations of the clean examples would not be those of the noisy ones.
        source = self._source(train, self.cache and noise is None)
        return dataclasses.replace(source, **jax.device_put({"noise": noise, "counts": counts}))

    def _source(self, split: Split, cache: bool = False) -> Source:
        return make_source(split, self.arch, self._view, self.bases, cache)

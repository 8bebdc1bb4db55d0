"""A new column to fit: its data, its frozen bases and its repetitions."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from abstraction_jax.data import class_weights
from abstraction_jax.data.card import seen_by
from abstraction_jax.data.dataset import Dataset, Split
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.base import Base, Stored, nothing_stored, units_of
from abstraction_jax.models.footprint import footprint_of
from abstraction_jax.models.kinds import network_of
from abstraction_jax.models.model import Model
from abstraction_jax.models.network import Network, Params
from abstraction_jax.models.preprocessing import Preprocessing
from abstraction_jax.models.trained import TrainedColumn
from abstraction_jax.randomness import key_at
from abstraction_jax.training import loop, pretraining
from abstraction_jax.training.batches import Source, make_source
from abstraction_jax.training.epoch import GroupInputs, initial_state
from abstraction_jax.training.loop import Group, History
from abstraction_jax.training.objective import Constants, Learner, of_any_widths, supervised
from abstraction_jax.training.recipe import Recipe
from abstraction_jax.training.regularisers import InputNoise, bootstrap_counts


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """A new column to train. Subclasses start from old weights or protect old tasks.

    Attributes:
        address: the name from which the initial weights are derived, with the seed.
        cache: hold the bases' activations in memory, and do not run the bases on every batch.
        stored: where those activations may be found already.
    """

    data: Dataset
    arch: Architecture
    recipe: Recipe = Recipe()
    bases: tuple[Base, ...] = ()
    seed: int = 0
    address: str = "task"
    repetitions: Sequence[int] = (0,)
    cache: bool = True
    stored: Stored = nothing_stored

    @property
    def learner(self) -> Learner:
        return supervised(self._network, self.recipe.switches)

    def padded(self, group: Group) -> tuple[Learner, Group]:
        """Returns a learner and the group, ready to train beside networks of other widths."""
        real_units = {depth: jnp.ones(width, bool) for depth, width in self.arch.hidden.items()}
        constants = group.inputs.constants._replace(real_units=real_units)
        group = group._replace(inputs=group.inputs._replace(constants=constants))
        return of_any_widths(self._network, self.recipe.switches), group

    def start(self, clock: loop.Clock = loop.no_clock, blank: bool = False) -> Group:
        """Returns the group before its first epoch. A `blank` one is for a checkpoint to fill."""
        train, valid = self._training_source(), self._source(self.data.valid, self.cache)
        sources = self._weighted(train, self.data.train), self._weighted(valid, self.data.valid)
        noise_keys = jnp.stack([key_at(self.seed, "noise", r) for r in self.repetitions])
        keys = jnp.stack([key_at(self.seed, "weights", self.address, r) for r in self.repetitions])
        given = jax.tree.map(lambda leaf: np.stack([leaf] * len(keys)), self._inherited())
        histories, seconds = (History(),) * len(keys), (0.0,) * len(keys)
        shape, classes = self._preprocessing.shape, len(self.data.card.classes)
        products = footprint_of(self.arch, shape, classes, units_of(self.bases)).step_products
        # A product takes two operations, and rehearsing old tasks doubles a step's examples.
        epoch_work = self.recipe.epoch_work(len(train), 2 * products * (2 if train.old else 1))

        def group(learner: Learner, recipe: Recipe) -> Group:
            constants = jax.device_put(Constants(recipe.numbers, self._past()))
            inputs = GroupInputs(constants, *sources, jnp.array(recipe.break_ties), noise_keys)
            state = initial_state(learner, inputs, keys, given)
            return Group(recipe, self.seed, inputs, state, histories, seconds, epoch_work)

        earlier_stages = [] if blank else self._earlier_stages()
        for learner, recipe in earlier_stages:
            *_, (end,) = loop.train(learner, [group(learner, recipe)], clock)
            given, seconds = dict(end.state.best_params), end.seconds
            given.pop(pretraining.DECODER, None)
        return group(self.learner, self.recipe)

    def models(self, group: Group) -> list[Model]:
        """Returns each member as it was at its best epoch, with the columns that go with it."""
        best = jax.tree.map(np.array, group.state.best_params)
        members = range(len(group.histories))
        return [self._model(jax.tree.map(lambda leaf, i=i: leaf[i], best)) for i in members]

    def new_to_bases(self, split: Split) -> np.ndarray:
        """Marks the examples that no base has learned from, which alone give an honest error."""
        if split.originals is None:
            return np.ones(len(split), bool)
        seen = seen_by(base.task for base in self.bases if isinstance(base, TrainedColumn))
        whole = self.data.originals
        return ~np.isin(split.groups, whole.groups[whole.among(self.data.card, seen)])

    @property
    def is_new(self) -> np.ndarray:
        return self.new_to_bases(self.data.train)

    @property
    def unseen_validation_rows(self) -> np.ndarray:
        """Those that are new to the bases, and that the user's training split does not repeat."""
        train, valid = self.data.train, self.data.valid
        is_unseen = self.new_to_bases(valid)
        if valid.originals is not None:
            is_unseen &= ~np.isin(valid.groups, train.groups)
        return np.flatnonzero(is_unseen)

    def weights_of_classes(self, split: Split) -> np.ndarray | None:
        """Returns weights with a mean of 1 over the examples, or None if all count alike."""
        text = "balanced" if self.recipe.balance_classes else self.recipe.class_weight
        weights = class_weights.of_classes(text, self.data.card.classes, split.labels)
        return None if weights is None else weights / (weights[split.labels].mean() or 1)

    def _model(self, params: Params) -> Model:
        return Model.of(
            TrainedColumn(self.data.card, self.arch, self._preprocessing, params, self.bases)
        )

    def _inherited(self) -> Params:
        """Returns the layers that start from old weights."""
        return {}

    def _past(self) -> Any:
        return None

    def _earlier_stages(self) -> list[tuple[Learner, Recipe]]:
        """Returns what trains first. Each stage hands its best weights to the next."""
        stages = pretraining.stages(self._network, self.recipe)
        if first := self._network.first_stage():
            stages.append((dataclasses.replace(self, arch=first).learner, self.recipe))
        return stages

    @property
    def _network(self) -> Network:
        return network_of(self.arch, len(self.data.card.classes))

    @functools.cached_property
    def _preprocessing(self) -> Preprocessing:
        return Preprocessing.fit(self.recipe.centring, self.data.train.inputs)

    def _training_source(self) -> Source:
        train, noise, counts = self.data.train, None, None
        if self.recipe.perturbs_input:
            noise = InputNoise.fit(key_at(self.seed, "input noise"), self.recipe, train.inputs)
        if self.arch["bagging"] > 1:
            counts = bootstrap_counts(self.seed, len(train), self.arch["bagging"])
        # Activations of the clean examples would not be those of the noisy ones.
        source = self._source(train, self.cache and noise is None)
        return dataclasses.replace(source, **jax.device_put({"noise": noise, "counts": counts}))

    def _weighted(self, source: Source, split: Split) -> Source:
        if (weights := self.weights_of_classes(split)) is None:
            return source
        return dataclasses.replace(source, class_weights=jnp.asarray(weights, jnp.float32))

    def _source(self, split: Split, cache: bool = False) -> Source:
        stored = self.stored if cache else None
        return make_source(split, self.arch, self._preprocessing, self.bases, stored)

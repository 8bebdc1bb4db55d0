"""A column answers one task. It may read bases, and may be a base itself."""

import abc
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any, Self

import jax
import numpy as np

from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.dataset import Split
from abstraction_jax.digests import digest
from abstraction_jax.models import base
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.base import Base, Lateral, Layers, Stored
from abstraction_jax.models.footprint import Footprint
from abstraction_jax.models.network import Params, layer_name
from abstraction_jax.models.preprocessing import Preprocessing
from abstraction_jax.models.stated_error import StatedError, independent_count

LOGITS = layer_name(0)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Column(abc.ABC):
    """What a head has learned of a task.

    Attributes:
        bases: those that it reads, each after its own bases.
        temperature: divides the logits for probabilities, and so changes no answer.
        errors: in percent, by what they were measured on. The first is the one that it states.
        support: the number of examples that this one rests on, and how many they are worth.
        retired: whether it answers no task, and is only there because other columns read it.
        generation: higher than that of every column that its model had when it was learned.
        supersedes: the earlier versions of its task.
        updates: those of them that it was made from by updating alone.
    """

    task: TaskCard
    arch: Architecture
    preprocessing: Preprocessing
    params: Params
    bases: tuple[Base, ...] = ()
    temperature: float = 1.0
    errors: Mapping[str, float] = dataclasses.field(default_factory=dict)
    retired: bool = False
    generation: int = 0
    support: tuple[int, float] | None = None
    supersedes: tuple[str, ...] = ()
    updates: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<{self.arch} for {self.name}>"

    def __getstate__(self) -> dict[str, Any]:
        """Leaves compiled code out of a pickle."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def id(self) -> str:
        weights = self.digest_on([each.id for each in self.bases])
        # No later column lists one without layers, so two tasks of a model could be solved alike.
        return weights if self.layers else digest([weights, self.generation])

    def digest_on(self, bases: list[str]) -> str:
        """Hashes its weights, together with the ids of its bases."""
        wiring = [str(self.arch), self.preprocessing.shape, bases, *self.arch.settings]
        return digest(wiring, *jax.tree.leaves((self.preprocessing, self.params)))

    @property
    def version(self) -> str:
        """Unlike `id`, this stays the same when the columns that it reads are retired."""
        return self.digest_on([])

    @property
    def stated(self) -> StatedError | None:
        """None if it has no estimate of its error, or was stored without what that rests on."""
        if not (self.errors and self.support):
            return None
        source, percent = next(iter(self.errors.items()))
        return StatedError(
            percent, source, *self.support, self.task.overlap if source == "test" else 0
        )

    def with_error(self, source: str, wrong: np.ndarray, groups: np.ndarray) -> Self:
        """States the error of some answers, given which were wrong and their examples' groups."""
        if not len(wrong):
            return self
        others = {name: error for name, error in self.errors.items() if name != source}
        errors = {source: 100 * float(np.mean(wrong)), **others}
        return dataclasses.replace(
            self, errors=errors, support=(len(wrong), independent_count(groups))
        )

    @property
    def name(self) -> str:
        return self.task.name

    @property
    @abc.abstractmethod
    def layers(self) -> Mapping[str, int]:
        """The width of each hidden layer that another column may read."""

    @property
    @abc.abstractmethod
    def footprint(self) -> Footprint: ...

    @abc.abstractmethod
    def parameter_shapes(self) -> dict[str, Any]:
        """Returns the shapes that `params` must have, by which a model file is checked."""

    @abc.abstractmethod
    def lateral(self, found: Mapping[str, Layers]) -> Lateral:
        """Picks what it reads from its bases' activations, which are given by id."""

    @abc.abstractmethod
    def apply(self, inputs: Any, lateral: Lateral) -> dict[str, Any]:
        """Returns the hidden layers and the logits. JAX can trace this, as an export does."""

    @abc.abstractmethod
    def run(self, inputs: np.ndarray, lateral: Lateral) -> Layers:
        """As `apply`, for NumPy arrays of any number of examples."""

    @abc.abstractmethod
    def embed(self, inputs: np.ndarray, lateral: Lateral) -> np.ndarray:
        """Returns the vectors that its answer is computed from, (examples, features)."""

    @property
    def has_novelty(self) -> bool:
        return False

    def with_novelty(self, inputs: Any, lateral: Lateral) -> tuple[Any, Any]:
        """Returns the logits, and each input's novelty or None."""
        return self.run(inputs, lateral)[LOGITS], None

    def activations(self, examples: Split, earlier: Mapping[str, Layers]) -> Layers:
        return self.run(examples.inputs, self.lateral(earlier))

    def reading(self, examples: Split, stored: Stored) -> Iterator[tuple[Split, Lateral]]:
        """Yields a few examples at a time, with what it reads of its bases."""
        for chunk, found in base.in_chunks(self.bases, examples, stored):
            yield chunk, self.lateral(found)

    def logits(self, examples: Split, stored: Stored = base.nothing_stored) -> np.ndarray:
        chunks = self.reading(examples, stored)
        return np.concatenate([self.run(chunk.inputs, read)[LOGITS] for chunk, read in chunks])

    def probabilities(self, examples: Split, stored: Stored = base.nothing_stored) -> np.ndarray:
        return self.softmax(self.logits(examples, stored))

    def softmax(self, logits: np.ndarray) -> np.ndarray:
        logits = logits.astype(np.float64) / self.temperature
        with np.errstate(invalid="ignore"):  # A network that diverged has infinite logits.
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

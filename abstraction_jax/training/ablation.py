"""Which base mattered: how a block does when some of what it reads is replaced by its mean."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
import scipy.special

from abstraction_jax.data.dataset import Split
from abstraction_jax.models import network, stack
from abstraction_jax.models.model import Model, chunks
from abstraction_jax.models.network import Inputs

_apply = jax.jit(network.apply, static_argnums=0)

Place = tuple[int, int]  # A base's position in the model, and the depth of one of its layers.


class Score(NamedTuple):
    loss: float
    error: float  # In percent.


class Ablation:
    """Scores a model's last column on one split. Only what that column reads is replaced."""

    def __init__(self, model: Model, split: Split) -> None:
        self._model, self._split, self._block = model, split, model.columns[-1]
        self._positions = [model.ids.index(base) for base in self._block.bases]
        units = [model.sizes[position].units for position in self._positions]
        # For each depth that is read, the position of the base that each unit belongs to.
        self._owners = {
            depth: np.repeat(self._positions, [u[-depth] if depth <= len(u) else 0 for u in units])
            for depth in self._block.arch.lateral_widths(units)
        }
        self._means = {d: np.zeros(len(owners), np.float32) for d, owners in self._owners.items()}
        for inputs, count in self._chunks():
            for depth in self._means:
                self._means[depth] += inputs.lateral[depth][:count].sum(0) / len(split.labels)

    def places(self, position: int) -> list[Place]:
        return [(position, depth) for depth, owners in self._owners.items() if position in owners]

    def scores(self, removals: Sequence[Collection[Place]]) -> list[Score]:
        """Returns a score for each set of layers that is replaced."""
        logits: list[list[np.ndarray]] = [[] for _ in removals]
        params = jax.device_put(self._block.params)
        for inputs, count in self._chunks():
            for removed, parts in zip(removals, logits, strict=True):
                outputs = _apply(self._block.network, params, self._without(removed, inputs))
                parts.append(np.asarray(outputs.logits)[:count])
        return [self._score(np.concatenate(parts)) for parts in logits]

    def best_bases(self, count: int) -> list[int]:
        """Returns the positions of the bases that are left after dropping the least missed ones.

        They go one at a time, so of two bases that can stand in for each other, one stays. A base
        that another one reads stays for as long as that one does.
        """
        kept, dropped = list(self._positions), list[Place]()
        while len(kept) > count:
            needed = {base for position in kept for base in self._model.columns[position].bases}
            free = [position for position in kept if self._model.ids[position] not in needed]
            scores = self.scores([dropped + self.places(position) for position in free])
            least_missed = free[scores.index(min(scores))]
            kept.remove(least_missed)
            dropped += self.places(least_missed)
        return kept

    def _chunks(self) -> Iterator[tuple[Inputs, int]]:
        columns, left = jax.device_put(self._model.stack), len(self._split.labels)
        for chunk in chunks(self._split.inputs):
            yield jax.device_get(stack.last_inputs(columns, chunk)), min(left, len(chunk))
            left -= len(chunk)

    def _without(self, removed: Collection[Place], inputs: Inputs) -> Inputs:
        def layer(depth: int) -> np.ndarray:
            gone = np.isin(self._owners[depth], [base for base, at in removed if at == depth])
            return np.where(gone, self._means[depth], inputs.lateral[depth])

        return Inputs(inputs.x, {depth: layer(depth) for depth in self._owners})  # type: ignore[misc]

    def _score(self, logits: np.ndarray) -> Score:
        labels = self._split.labels
        likelihoods = scipy.special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
        return Score(-float(likelihoods.mean()), 100 * float(np.mean(logits.argmax(1) != labels)))

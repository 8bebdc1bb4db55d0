"""Which base mattered: how a block does when some of what it reads is replaced by its mean."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import scipy.special

from abstraction_jax.data.dataset import Split
from abstraction_jax.models.base import Base, Lateral, Stored, nothing_stored, units_of
from abstraction_jax.models.column import LOGITS, Column
from abstraction_jax.models.model import numbered
from abstraction_jax.models.trained import TrainedColumn

Place = tuple[int, int]  # A base's position among the block's, and the depth of one of its layers.


class Score(NamedTuple):
    loss: float
    error: float  # In percent.

    @classmethod
    def of(cls, logits: np.ndarray, labels: np.ndarray) -> "Score":
        likelihoods = scipy.special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
        return cls(-float(likelihoods.mean()), 100 * float(np.mean(logits.argmax(1) != labels)))


def layer_label(base: Base, layer: str) -> str:
    """Our own columns' layers go by their depths, and those of other networks by their names."""
    return layer.removeprefix("depth_") if isinstance(base, Column) else layer


class Ablation:
    """Scores a block on one split. Only what the block itself reads is replaced."""

    def __init__(self, block: TrainedColumn, split: Split, stored: Stored = nothing_stored) -> None:
        self._block, self._split, self._stored = block, split, stored
        units = units_of(block.bases)
        # For each depth that is read, the position of the base that each unit belongs to.
        self._owners = {
            depth: np.repeat(
                range(len(units)), [u[-depth] if depth <= len(u) else 0 for u in units]
            )
            for depth in block.depths
        }
        self._means = {d: np.zeros(len(owners), np.float32) for d, owners in self._owners.items()}
        for _, lateral in block.reading(split, stored):
            for depth in self._means:
                self._means[depth] += lateral[depth].sum(0) / len(split)

    def places(self, position: int) -> list[Place]:
        return [(position, depth) for depth, owners in self._owners.items() if position in owners]

    def scores(self, removals: Sequence[Collection[Place]]) -> list[Score]:
        """Returns a score for each set of layers that is replaced."""
        logits: list[list[np.ndarray]] = [[] for _ in removals]
        for chunk, lateral in self._block.reading(self._split, self._stored):
            for removed, parts in zip(removals, logits, strict=True):
                parts.append(self._block.run(chunk.inputs, self._without(removed, lateral))[LOGITS])
        return [Score.of(np.concatenate(parts), self._split.labels) for parts in logits]

    def rises(self) -> dict[str, dict[str, float]]:
        """Returns the rise in error for each base, without each layer and without all of them."""
        names = numbered([base.name for base in self._block.bases])
        removals: dict[tuple[str, str], list[Place]] = {}
        for position, name in enumerate(names):
            base = self._block.bases[position]
            for place in self.places(position):
                removals[name, layer_label(base, list(base.layers)[-place[1]])] = [place]
            removals[name, "all"] = self.places(position)
        whole, *scores = self.scores([[], *removals.values()])
        rises: dict[str, dict[str, float]] = {name: {} for name in names}
        for (name, layer), score in zip(removals, scores, strict=True):
            rises[name][layer] = score.error - whole.error
        return rises

    def best_bases(self, count: int, among: Collection[str]) -> list[str]:
        """Returns the ids of the bases that are left after dropping the least missed ones.

        Bases are dropped one at a time, so of two that can stand in for each other, one stays. A
        base stays while another that reads it does. Bases outside `among` are dropped first.
        """
        bases = self._block.bases
        kept, dropped = list(range(len(bases))), list[Place]()
        while len(kept) > count:
            needed = {read.id for position in kept for read in bases[position].bases}
            free = [position for position in kept if bases[position].id not in needed]
            free = [position for position in free if bases[position].id not in among] or free
            scores = self.scores([dropped + self.places(position) for position in free])
            least_missed = free[scores.index(min(scores))]
            kept.remove(least_missed)
            dropped += self.places(least_missed)
        return [bases[position].id for position in kept]

    def _without(self, removed: Collection[Place], lateral: Lateral) -> Lateral:
        def layer(depth: int) -> np.ndarray:
            gone = np.isin(self._owners[depth], [base for base, at in removed if at == depth])
            return np.where(gone, self._means[depth], lateral[depth])

        return {depth: layer(depth) for depth in self._owners}

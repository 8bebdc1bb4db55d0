"""A group's state at the end of an epoch, from which training resumes bit for bit."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from abstraction_jax import files
from abstraction_jax.training.loop import Group, History


class Checkpoint(NamedTuple):
    """Each list and tuple but `leaves` has an entry for each member of the group."""

    repetitions: list[int]
    digests: dict[str, str]  # Of the data and the bases' weights.
    first_gradients: list[list[float]]
    histories: tuple[History, ...] = ()
    seconds: tuple[float, ...] = ()
    leaves: tuple[np.ndarray, ...] = ()

    def restore(self, blank: Group) -> Group:
        saved = jax.tree.unflatten(jax.tree.structure(blank.state), self.leaves)
        state = jax.device_put(jax.tree.map(_as_in, blank.state, saved))
        return blank._replace(state=state, histories=self.histories, seconds=self.seconds)

    def save(self, path: Path, group: Group) -> None:
        header = {
            "repetitions": self.repetitions,
            "digests": self.digests,
            "first_gradients": self.first_gradients,
            "seconds": group.seconds,
            "curves": [list(vars(history).values()) for history in group.histories],
        }
        leaves = {str(i): _plain(leaf) for i, leaf in enumerate(jax.tree.leaves(group.state))}
        files.write_archive(path, header, leaves)


def _is_key(leaf: jax.Array) -> bool:
    """An optimiser that adds noise has a random key in its state, and NumPy has no such type."""
    return jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: jax.Array) -> np.ndarray:
    return np.array(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def _as_in(blank: jax.Array, saved: Any) -> Any:
    if _is_key(blank):
        return jax.random.wrap_key_data(saved, impl=jax.random.key_impl(blank))
    return saved


def load(path: Path) -> Checkpoint:
    header, arrays = files.read_archive(path)
    curves = header.pop("curves")
    histories = tuple(History(tuple(a), tuple(b), tuple(c), best) for a, b, c, best in curves)
    header.setdefault("first_gradients", [[]] * len(histories))
    leaves = tuple(arrays[str(i)] for i in range(len(arrays)))
    return Checkpoint(**header, histories=histories, leaves=leaves)

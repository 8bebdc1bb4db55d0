"""A base is anything frozen that has named layers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from abstraction_jax.data.dataset import Split

EXAMPLES_AT_ONCE = 500  # The batch size of every pass without gradients.

Layers = Mapping[str, np.ndarray]  # (examples, units) floats, by the layer's name
Lateral = dict[int, np.ndarray]  # The units of several bases side by side, by depth


class Base(Protocol):
    @property
    def id(self) -> str:
        """A digest of all that decides its activations."""

    @property
    def name(self) -> str: ...

    @property
    def layers(self) -> Mapping[str, int]:
        """The width of each layer that a block may read, from first to last."""

    @property
    def bases(self) -> tuple["Base", ...]:
        """All that it builds on, each after its own bases."""

    def activations(self, examples: Split, earlier: Mapping[str, Layers]) -> Layers:
        """Runs it on some examples. `earlier` has the activations of its own bases, by id."""


# Returns a base's activations on a whole split, if they are kept anywhere.
Stored = Callable[[Base, Split], Layers | None]


def nothing_stored(base: Base, examples: Split) -> None:
    return None


def with_ancestors(bases: Iterable[Base]) -> tuple[Base, ...]:
    """Returns each base once, after those that it reads, whatever order they came in."""
    named = {base.id: base for base in bases}
    found = {each.id: each for base in named.values() for each in base.bases} | named
    # A base reads all its ancestors, so it has more bases than any of them.
    return tuple(sorted(found.values(), key=lambda base: (len(base.bases), base.id)))


def units_of(bases: Iterable[Base]) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(base.layers.values()) for base in bases)


def in_chunks(
    bases: Sequence[Base], examples: Split, stored: Stored = nothing_stored
) -> Iterator[tuple[Split, dict[str, Layers]]]:
    """Yields a few examples at a time with the bases' activations, and runs each at most once.

    A base that is not stored is run, and only then are its own bases needed too.
    """
    kept = {base.id: stored(base, examples) for base in bases}
    needed = with_ancestors(base for base in bases if kept[base.id] is None)
    kept |= {base.id: stored(base, examples) for base in needed if base.id not in kept}
    for start in range(0, len(examples), EXAMPLES_AT_ONCE):
        rows = slice(start, start + EXAMPLES_AT_ONCE)
        chunk, found = examples.take(rows), dict[str, Layers]()
        for base_id, whole in kept.items():
            if whole is not None:
                found[base_id] = {name: units[rows] for name, units in whole.items()}
        for base in needed:
            if base.id not in found:
                found[base.id] = base.activations(chunk, found)
        yield chunk, found


def at_once(bases: Sequence[Base], examples: Split, stored: Stored) -> dict[str, Layers]:
    """Returns the bases' layers for all the examples, without copying those that are stored."""
    kept = {base.id: stored(base, examples) for base in bases if base.layers}
    found = {name: layers for name, layers in kept.items() if layers is not None}
    if missing := [base for base in bases if base.layers and base.id not in found]:
        chunks = in_chunks(missing, examples, lambda base, _: kept.get(base.id))
        parts = [[each[base.id] for base in missing] for _, each in chunks]
        for base, layers in zip(missing, zip(*parts, strict=True), strict=True):
            found[base.id] = {n: np.concatenate([each[n] for each in layers]) for n in base.layers}
    return found


def every_layer(bases: Sequence[Base], found: Mapping[str, Layers]) -> list[np.ndarray]:
    return [found[base.id][name] for base in bases for name in base.layers]


def lateral(bases: Sequence[Base], depths: Iterable[int], found: Mapping[str, Layers]) -> Lateral:
    """Joins the activations of the bases that have a layer at each of `depths`."""

    def at(depth: int) -> np.ndarray:
        deep_enough = (base for base in bases if depth <= len(base.layers))
        layers = [found[base.id][list(base.layers)[-depth]] for base in deep_enough]
        library = layers[0].__array_namespace__()  # NumPy, or JAX while a model is exported.
        return library.concatenate(layers, axis=1, dtype=np.float32)

    return {depth: at(depth) for depth in depths}

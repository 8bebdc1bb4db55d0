"""What every pretrained network is: a base that another framework runs on the original examples."""

import abc
import collections
import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from abstraction_jax.data import pixels
from abstraction_jax.data.dataset import Split
from abstraction_jax.data.kinds.pictures import Pictures
from abstraction_jax.data.labels import Label
from abstraction_jax.data.originals import Originals
from abstraction_jax.data.readers import decoding, image_files
from abstraction_jax.errors import UserError
from abstraction_jax.models.base import Base, Layers
from abstraction_jax.models.pretrained import pooling

BATCH_SIZE = 8  # On a CPU, larger batches of pictures leave the cache and are slower.

_PREPARED_AT_ONCE = 32

# From batches of prepared examples to the pooled layers of each. They may be run side by side.
Forward = Callable[[list[np.ndarray]], Iterable[Layers]]
Summary = Mapping[str, Any]  # What examining a network has found.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class PretrainedNetwork(abc.ABC):
    """A `Base` whose framework is imported only when it has to run.

    Attributes:
        name: what the user calls it.
        digest: of its files.
        precision: the lowest that it may compute in.
        layers: the width of each pooled layer. They are unknown until it is `examined`.
    """

    name: str
    digest: str
    precision: str = "float32"
    layers: Mapping[str, int] = dataclasses.field(default_factory=dict, repr=False)

    @functools.cached_property
    @abc.abstractmethod
    def id(self) -> str:
        """Names all that decides its activations, and so is their key in the cache."""

    @property
    def bases(self) -> tuple[Base, ...]:
        return ()

    @property
    @abc.abstractmethod
    def kind(self) -> str:
        """The kind of input that it takes as it was given, or "" if it has `features`."""

    @property
    def features(self) -> int | None:
        """The length of the vectors that it takes, if it takes those of any task's array."""
        return None

    @abc.abstractmethod
    def describe(self) -> str:
        """Says in a sentence how it reads the examples."""

    def _described(self, reads: str) -> str:
        count = len(self.layers)
        return f"{self.name} reads {reads} in {self.precision}, and gives {count} layers."

    @abc.abstractmethod
    def examined(self) -> Self:
        """Runs it on a made-up input to find its layers, or refuses it as a base."""

    @property
    @abc.abstractmethod
    def summary(self) -> Summary: ...

    @abc.abstractmethod
    def as_in(self, summary: Summary) -> Self | None:
        """Returns what `examined` would, or None if the summary is of another network."""

    @abc.abstractmethod
    def require_intact(self) -> None:
        """Refuses it if its extra is missing, or its files are not those that `digest` names."""

    @abc.abstractmethod
    def prepare(self, original: Any) -> np.ndarray:
        """Returns what the network takes for one example. Threads may share this."""

    @property
    def prepared_at_once(self) -> int:
        return _PREPARED_AT_ONCE

    def batch_size(self, shape: tuple[int, ...]) -> int:
        """Returns how many prepared examples of some shape to run at once."""
        return BATCH_SIZE

    @abc.abstractmethod
    def running(self) -> contextlib.AbstractContextManager[Forward]:
        """Gives a function of batches. The network holds an accelerator's memory only inside."""

    def name_vectors(self, classes: Sequence[Label]) -> np.ndarray | None:
        """Returns a vector for each class's name, (width, classes), if it can read text.

        Its product with an example's last layer says how well the name suits that example. A model
        of pictures gives 0 where the classes are only numbers, or its tokenizer is missing.
        """
        return None

    def keys(self, examples: Split) -> np.ndarray:
        """Returns a uint64 for each example. Those with equal keys have equal activations."""
        if self.features is None:
            return _originals(examples).fingerprints
        found = (pixels.short_digest(_vector(row).data) for row in examples.inputs)
        return np.frombuffer(b"".join(found), "<u8")

    def activations(self, examples: Split, earlier: Mapping[str, Layers]) -> Layers:
        _, rows, parts = zip(*run({self: np.arange(len(examples))}, examples), strict=True)
        order = np.concatenate(rows).argsort()
        return {name: np.concatenate([part[name] for part in parts])[order] for name in self.layers}

    def __getstate__(self) -> dict[str, Any]:
        """Leaves what its framework has loaded out of a pickle."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def among(bases: Iterable[Base]) -> list[PretrainedNetwork]:
    return [base for base in bases if isinstance(base, PretrainedNetwork)]


def run(
    wanted: Mapping[PretrainedNetwork, np.ndarray], examples: Split
) -> Iterator[tuple[PretrainedNetwork, np.ndarray, Layers]]:
    """Runs each network on its rows of the examples, and yields a batch of rows at a time.

    An example is decoded once for all the networks, and is let go as soon as they have prepared it.
    Threads prepare the next examples while the networks run.
    """
    rows_of = {network: set(rows.tolist()) for network, rows in wanted.items() if len(rows)}
    if any(network.features is None for network in rows_of):
        examples = dataclasses.replace(examples, originals=_originals(examples))

    def prepare(row: int) -> dict[PretrainedNetwork, np.ndarray]:
        original = functools.cache(lambda: _originals(examples).example(row))
        return {
            each: _vector(examples.inputs[row]) if each.features else each.prepare(original())
            for each, rows in rows_of.items()
            if row in rows
        }

    every_row = sorted(set().union(*rows_of.values()))
    at_once = min((network.prepared_at_once for network in rows_of), default=1)
    with contextlib.ExitStack() as stack:
        forwards = {network: stack.enter_context(network.running()) for network in rows_of}
        stack.enter_context(image_files.quietly())
        pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor(decoding.THREADS))
        parts = (every_row[start : start + at_once] for start in range(0, len(every_row), at_once))
        started = (zip(some, pool.map(prepare, some), strict=True) for some in parts)
        # Pairing a part with the next one starts that one too.
        for part, _ in itertools.pairwise(itertools.chain(started, [()])):
            prepared = dict(part)
            for network, forward in forwards.items():
                own = {row: each[network] for row, each in prepared.items() if network in each}
                batches = list(_batches(network, own))
                found = forward([np.stack([own[row] for row in rows]) for rows in batches])
                for rows, layers in zip(batches, found, strict=True):
                    yield network, rows, _as_stored(network, layers)


def _batches(
    network: PretrainedNetwork, prepared: Mapping[int, np.ndarray]
) -> Iterator[np.ndarray]:
    """Puts only examples of one shape together, so that none needs padding."""
    by_shape = collections.defaultdict(list)
    for row, example in prepared.items():
        by_shape[example.shape].append(row)
    for shape, rows in by_shape.items():
        # Batches of even sizes end together if they are run side by side.
        yield from np.array_split(rows, math.ceil(len(rows) / network.batch_size(shape)))


def _as_stored(network: PretrainedNetwork, layers: Layers) -> Layers:
    """Rounds them as the store does, so that an answer does not depend on where they came from."""
    rounded = {}
    for name in network.layers:
        if not np.isfinite(layers[name]).all():
            raise UserError(f"The base {network.name} gives NaN or infinity for these inputs.")
        limits = np.finfo(pooling.dtype_of(name))
        rounded[name] = layers[name].clip(limits.min, limits.max).astype(limits.dtype)
    return rounded


def _originals(examples: Split) -> Originals:
    """Stimuli have no other original than themselves."""
    given = examples.originals
    return Originals.of_whole(Pictures.of_array(examples.inputs)) if given is None else given


def _vector(inputs: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pixels.as_float(inputs), np.float32).ravel()

"""Microseconds for one SGD step of one network: our real epoch, the peers and the floor."""

import collections
import dataclasses
import functools
import importlib
import importlib.util
import statistics
import sys
from collections.abc import Iterator
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from abstraction_jax.data.dataset import SPLITS, Dataset, Split
from abstraction_jax.execution import devices
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.base import Base
from abstraction_jax.models.layers import PRECISION
from abstraction_jax.models.model import columns_of
from abstraction_jax.planning import costs, networks
from abstraction_jax.planning.runs import SavedBase
from abstraction_jax.planning.tasks import StimulusTask
from abstraction_jax.report.table import Table
from abstraction_jax.stimulus import generator
from abstraction_jax.training import loop
from abstraction_jax.training.epoch import run_epoch
from abstraction_jax.training.problem import Problem
from abstraction_jax.training.recipe import Recipe
from benchmarks import peers
from benchmarks.timing import seconds

NETWORKS = ("NN-200-100-50", "BA-0-50-50", "BA-0-0-50")
REPETITIONS = 5
ROUNDS = 3
BATCH = Recipe().batch_size
PEER_EXAMPLES = 20_000
ALONE_EXAMPLES = 110_000
CHECKED_STEPS = 10


def measure() -> Iterator[Table]:
    task = StimulusTask("ang_crs")
    made = (generator.generate(task.name, n, s) for s, n in zip(SPLITS, task.sizes, strict=True))
    data = Dataset(task.card, *(Split(each.images[..., None], each.labels) for each in made))
    untrained = Problem(_first(data, BATCH), Architecture.parse(NETWORKS[0]), repetitions=range(3))
    bases = columns_of(untrained.models(untrained.start()))

    columns = [_network(name, task, data, bases) for name in NETWORKS]
    names = dict.fromkeys(name for column in columns[::-1] for name in column)
    yield Table(
        "steps",
        "Microseconds for one step of one network",
        ["", *NETWORKS],
        [[name, *(column.get(name, "") for column in columns)] for name in names],
        "; ".join(devices.environment().values()),
    )


def _network(
    name: str, task: StimulusTask, data: Dataset, bases: tuple[Base, ...]
) -> dict[str, str]:
    arch = Architecture.parse(name)
    bases = bases if arch.is_block else ()
    run = networks.new_run(task, arch, {}, 0, list(map(SavedBase.of, bases)))
    problem = Problem(data, arch, Recipe(patience=100), bases, repetitions=range(REPETITIONS))
    group = problem.start()
    arguments = loop.epoch_arguments([group], REPETITIONS)
    compiling = seconds(lambda: run_epoch.lower(problem.learner, *arguments).compile())
    epochs = loop.train(problem.learner, [group])
    steps = REPETITIONS * (len(data.train.labels) // BATCH)
    alone = dataclasses.replace(problem, data=_first(data, ALONE_EXAMPLES), repetitions=[0])
    epochs_alone = loop.train(alone.learner, [alone.start()])
    next(epochs_alone)  # It compiles.
    rivals, difference = _checked_peers(problem)

    # In turns, so that a change in the machine's speed reaches all alike.
    times: dict[str, list[float]] = collections.defaultdict(list)
    rates = [_matmul_rate()]
    for turn in range(ROUNDS):
        times["abstraction_jax"].append(seconds(lambda: next(epochs)) / steps)
        times["abstraction_jax, one repetition"].append(
            seconds(lambda: next(epochs_alone)) / (ALONE_EXAMPLES // BATCH)
        )
        rates.append(_matmul_rate())
        rows = loop.batch_rows(0, turn, np.empty(PEER_EXAMPLES), Recipe())
        for label, peer in rivals.items():
            times[label].append(seconds(functools.partial(_train, peer, rows)) / len(rows))
    median = {label: statistics.median(values) for label, values in times.items()}
    ours, rate = median["abstraction_jax"], statistics.median(rates)
    floor = BATCH * costs.operations(run).train / rate
    return {
        "floor": f"{1e6 * floor:.1f}",
        **{label: f"{1e6 * value:,.1f}" for label, value in median.items()},
        "ours over the floor": f"{ours / floor:.2f}x",
        "matmul rate, GFLOP/s": f"{rate / 1e9:.0f}",
        "our images a second": f"{BATCH / ours:,.0f}",
        "our compile time, s": f"{compiling:.1f}",
        **({"largest difference from a peer's weights": f"{difference:.0e}"} if rivals else {}),
    }


def _checked_peers(problem: Problem) -> tuple[dict[str, peers.Peer], float]:
    """Builds the installed peers, and checks that they take the same steps as we do."""
    # On bright images the sparsity term is so steep that rounding errors grow within a few steps.
    problem = dataclasses.replace(problem, repetitions=[0])
    examples = _first(problem.data, PEER_EXAMPLES)
    examples = examples._replace(train=Split(examples.train.inputs // 8, examples.train.labels))
    short = dataclasses.replace(problem, data=_first(examples, CHECKED_STEPS * BATCH))
    group = short.start()
    start = peers.layers_of(short.models(group)[0].columns[-1].params)
    (group,) = next(loop.train(short.learner, [group]))
    expected = peers.layers_of(short.models(group)[0].columns[-1].params)

    (cached,) = dataclasses.replace(problem, data=examples).start().inputs.train.cached
    images = examples.train.inputs.reshape(PEER_EXAMPLES, -1) / np.float32(255)
    frozen = [peers.layers_of(column.params)[:-1] for column in problem.bases]
    plain = peers.Network(start, frozen, images, examples.train.labels, None)
    networks = {"given activations": plain}
    if frozen:
        activations = [np.array(cached[depth]) for depth in sorted(cached, reverse=True)]
        networks = {"given activations": plain._replace(cached=activations), "recomputing": plain}

    built, largest = {}, 0.0
    for library in _installed_peers():
        for how, network in networks.items():
            peer = built[f"{library.NAME}, {how}"] = library.build(network)
            _train(peer, loop.batch_rows(0, 0, short.data.train.labels, Recipe()))
            pairs = zip(*map(jax.tree.leaves, (peer.layers(), expected)), strict=True)
            largest = max(largest, *(float(abs(a - b).max()) for a, b in pairs))
            if not largest < 1e-5:
                raise AssertionError(f"{library.NAME} ({how}) differs from us by {largest}.")
    return built, largest


def _installed_peers() -> Iterator[ModuleType]:
    for package, module in (("pytensor", "peer_pytensor"), ("torch", "peer_pytorch")):
        if importlib.util.find_spec(package):
            yield importlib.import_module(f"benchmarks.{module}")
        else:
            print(f"{package} is left out. To include it: pip install '.[peers]'", file=sys.stderr)


def _train(peer: peers.Peer, batches: np.ndarray) -> None:
    for rows in batches:
        peer.step(rows)


def _matmul_rate(size: int = 2048, count: int = 6) -> float:
    """Returns the operations a second of a large float32 matrix product."""
    matrix = jnp.ones((size, size))

    def product() -> None:
        jnp.matmul(matrix, matrix, precision=PRECISION).block_until_ready()

    product()
    return 2 * size**3 * count / sum(seconds(product) for _ in range(count))


def _first(data: Dataset, count: int) -> Dataset:
    return data._replace(train=data.train.take(slice(count)))

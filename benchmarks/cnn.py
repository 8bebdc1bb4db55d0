"""A CNN's training step with Adam, beside PyTorch's with channels last and a fused optimiser."""

import importlib.util
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.dataset import Dataset, Split
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.report.table import Table
from abstraction_jax.training import loop
from abstraction_jax.training.problem import Problem
from abstraction_jax.training.recipe import Recipe
from benchmarks.timing import in_turns

NETWORKS = ("CNN-16-32-64", "CNN-32-64-128-128")
BATCH, STEPS, SIDE, CLASSES = 32, 100, 32, 10


def measure() -> Iterator[Table]:
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (BATCH * STEPS, SIDE, SIDE, 3), np.uint8)
    train = Split(images, random.integers(0, CLASSES, len(images), np.int32))
    lines = []
    for arch in map(Architecture.parse, NETWORKS):
        epochs = {"abstraction_jax": _ours(arch, train)}
        if importlib.util.find_spec("torch"):
            epochs["PyTorch"] = _pytorch(arch, train)
        times = {name: f"{1e3 * time / STEPS:.1f}" for name, time in in_turns(epochs).items()}
        lines.append({"network": str(arch), **times})
    title = f"Milliseconds for a step on {BATCH} colour images of {SIDE} px"
    yield Table.of("cnn", title, lines, "")


def _ours(arch: Architecture, train: Split) -> Callable[[], object]:
    card, few = TaskCard("noise", tuple(range(CLASSES)), (SIDE, SIDE, 3)), train.take(slice(BATCH))
    recipe = Recipe("adam", 0.001, batch_size=BATCH, sparsity=0, patience=100)
    problem = Problem(Dataset(card, train, few, few), arch, recipe)
    return loop.train(problem.learner, [problem.start()]).__next__


def _pytorch(arch: Architecture, train: Split) -> Callable[[], object]:
    import torch
    from torch import nn

    torch.set_num_threads(1)
    *channels, units = arch.widths
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise([3, *channels]):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    flat = channels[-1] * (SIDE // 2 ** len(channels)) ** 2
    layers += [nn.Flatten(), nn.Linear(flat, units), nn.ReLU(), nn.Linear(units, CLASSES)]
    network = nn.Sequential(*layers).to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(network.parameters(), weight_decay=2e-4, fused=True)
    images, labels = torch.tensor(train.inputs), torch.tensor(train.labels).long()

    def epoch() -> None:
        for rows in torch.randperm(len(labels)).split(BATCH):
            optimizer.zero_grad()
            logits = network(images[rows].permute(0, 3, 1, 2) / 255)
            nn.functional.cross_entropy(logits, labels[rows]).backward()
            optimizer.step()

    return epoch

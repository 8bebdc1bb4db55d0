"""Small inputs that several test files share. Shared shapes also share compiled code."""

import csv
import dataclasses
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from PIL import Image

from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.dataset import Dataset, Split
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.model import Model, columns_of
from abstraction_jax.training.fit import fit
from abstraction_jax.training.problem import Problem
from abstraction_jax.training.recipe import Recipe

REPOSITORY = Path(__file__).parent.parent
MAIN = [sys.executable, "-m", "abstraction_jax.main"]

TINY = {
    "task": "ang_crs",
    "arch": "BA-0-0-4",
    "bases": "blt_srp",
    "base_arch": "NN-8-6-4",
    "repetitions": 1,
    **{prefix + "train_size": 100 for prefix in ("", "base_")},
    **{prefix + name: 50 for prefix in ("", "base_") for name in ("valid_size", "test_size")},
    **{prefix + "max_epochs": 2 for prefix in ("", "base_")},
    **{prefix + "min_epoch_steps": 0 for prefix in ("", "base_")},
}


def flags(settings=TINY, **changes):
    return [
        f"--{name}={value}" for name, value in (settings | changes).items() if value is not None
    ]


def run_process(*arguments, **options):
    return subprocess.run([*MAIN, *arguments], capture_output=True, text=True, **options)


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def blobs(count=120, classes=2, seed=0, shape=(8, 8)):
    """Returns uint8 images that are easy to tell apart, and their labels."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    images = random.integers(0, 150, (classes, *shape))[labels]
    return (images + random.integers(0, 106, images.shape)).astype(np.uint8), labels


def noise_dataset(train=200, valid=60, shape=(4, 4, 1), classes=3, seed=0):
    random = np.random.default_rng(seed)

    def split(count):
        inputs = random.integers(0, 256, (count, *shape), np.uint8)
        return Split(inputs, random.integers(0, classes, count, np.int32))

    card = TaskCard(f"noise{seed}", tuple(range(classes)), shape, 255.0)
    return Dataset(card, split(train), split(valid), split(valid))


def blob_dataset(seed=0, classes=3):
    """Returns a task that is easy to learn, with the shapes of `noise_dataset`."""
    images, labels = blobs(320, classes, seed, (4, 4, 1))
    parts = zip(*(np.split(a, [200, 260]) for a in (images, np.int32(labels))), strict=True)
    card = TaskCard(f"blobs{seed}", tuple(range(classes)), (4, 4, 1), 255.0)
    return Dataset(card, *(Split(*part) for part in parts))


def problem(arch, data, bases=(), cache=True, **recipe):
    arch = Architecture.parse(arch) if isinstance(arch, str) else arch
    return Problem(data, arch, Recipe(**recipe), columns_of(bases), cache=cache)


def untrained(arch, data, bases=(), repetition=0):
    """Returns a model with initial weights and random biases."""
    setting = problem(arch, data, bases)
    *frozen, column = setting.models(
        dataclasses.replace(setting, address="base", repetitions=[repetition]).start()
    )[0].columns
    random = np.random.default_rng(repetition)
    params = {
        name: {**layer, "bias": random.uniform(0, 0.2, len(layer["bias"])).astype(np.float32)}
        if "bias" in layer
        else layer
        for name, layer in column.params.items()
    }
    return Model((*frozen, dataclasses.replace(column, params=params)))


def started(setting, repetitions=(0,), seed=0):
    return dataclasses.replace(setting, repetitions=repetitions, seed=seed).start()


def trained(setting, repetitions=(0,), seed=0):
    setting = dataclasses.replace(setting, repetitions=repetitions, seed=seed)
    *_, last = fit([setting])
    return last.group


def trained_model(setting):
    return setting.models(trained(setting))[0]


def assert_same_bits(a, b):
    jax.tree.map(np.testing.assert_array_equal, a, b)


def member(tree, index):
    return jax.tree.map(lambda leaf: np.array(leaf[index]), tree)


def write_folder(folder, images, labels, names=None, save=None):
    """Writes images into one sub-folder for each class."""
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        path = folder / (names[label] if names else str(label)) / f"{row:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        save(image, path) if save else Image.fromarray(image).save(path)
    return folder


def correct(column, split):
    return column.logits(split).argmax(axis=1) == split.labels

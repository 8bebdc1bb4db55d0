"""The closed form up to 100,000 examples and 2,000 classes, and against a trained block."""

import argparse
import collections
import itertools
import statistics
import time
from collections.abc import Iterator

import numpy as np

import abstraction_jax as aj
from benchmarks.pretrained_figures import report

FASHION = "/usr/share/datasets/fashion-mnist"  # From Debian's dataset-fashion-mnist.
SIZES = (1000, 1050, 5000, 5050, 100_000)  # The solver changes its way after 1,000 and 5,000.

Measured = Iterator[tuple[str, str, float]]


def crossing(workdir: str) -> Measured:
    """Gives both methods the same labels. The trained block stops on a fifth of them."""
    tasks = {"task": f"{FASHION}:classes=5/6/7/8/9", "bases": f"{FASHION}:classes=0/1/2/3/4"}
    errors = collections.defaultdict(list)
    for train, arch in itertools.product((100, 800, 3200), ("KERNEL", "BA-100-50-50")):
        sizes = {"train_size": train, "valid_size": train // 4}
        rows = aj.run(workdir, **tasks, **sizes, arch=arch, repetitions=3, controls="none").rows
        measure = "closed_form_error" if arch == "KERNEL" else "trained_error"
        errors[sum(sizes.values()), measure] += [row.test_error for row in rows if row.is_block]
    for (labels, measure), each in errors.items():
        yield str(labels), measure, statistics.fmean(each)


def scaling() -> Measured:
    """Fits embeddings of 384 numbers in ten classes, and of 128 with 50 examples in each class."""
    for size in SIZES:
        yield from _fitted("LINEAR", size, classes=10, width=384, spread=0.15)
        yield from _fitted("KERNEL", size, classes=size // 50, width=128, spread=0.4)


def _fitted(arch: str, size: int, classes: int, width: int, spread: float) -> Measured:
    random, test = np.random.default_rng(0), slice(size, None)
    labels, centres = np.arange(size + 4000) % classes, random.normal(size=(classes, width))
    x = np.float32(spread * centres[labels] + random.normal(size=(len(labels), width)))
    began = time.process_time()
    model = aj.train(x[:size], labels[:size], arch=arch)
    yield str(size), f"{arch}_seconds", time.process_time() - began
    answers = aj.predict(model, x[test])
    yield str(size), f"{arch}_error", 100 * float(np.mean(answers.labels != labels[test]))
    yield str(size), f"{arch}_stated", aj.inspect(model)[0].errors["left out"]
    yield str(size), f"{arch}_unsure", 100 * float(1 - answers.confidence.mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.photos_sizes", description=__doc__)
    parser.add_argument("workdir", help="for the runs on Fashion-MNIST")
    parser.add_argument("--publish", action="store_true", help="merge the figures into the docs")
    given = parser.parse_args()
    report(itertools.chain(scaling(), crossing(given.workdir)), given.publish)

"""The closed form from 2 examples a class to 100,000, and where a trained block overtakes it."""

import argparse
import collections
import itertools
import statistics
import time
from collections.abc import Iterator

import numpy as np

import abstraction_jax as aj
from benchmarks.photos_figures import report
from benchmarks.photos_peers import probe_error

FASHION = "/usr/share/datasets/fashion-mnist"  # From Debian's dataset-fashion-mnist.
SIZES = (20, 1000, 10_000, 100_000)

Measured = Iterator[tuple[str, str, float]]


def crossing(workdir: str) -> Measured:
    """Gives both methods the same labels. The trained block stops on a fifth of them."""
    tasks = {"task": f"{FASHION}:classes=5/6/7/8/9", "bases": f"{FASHION}:classes=0/1/2/3/4"}
    errors = collections.defaultdict(list)
    for train, arch in itertools.product((100, 400, 800, 3200), ("LINEAR", "BA-100-50-50")):
        sizes = {"train_size": train, "valid_size": train // 4}
        rows = aj.run(workdir, **tasks, **sizes, arch=arch, repetitions=3, controls="none").rows
        measure = "closed_form_error" if arch == "LINEAR" else "trained_error"
        errors[sum(sizes.values()), measure] += [row.test_error for row in rows if row.is_block]
    for (labels, measure), each in errors.items():
        yield str(labels), measure, statistics.fmean(each)


def scaling() -> Measured:
    """Fits embeddings of 384 numbers, drawn around the centres of ten classes."""
    random, tested = np.random.default_rng(0), 10_000
    labels = np.arange(SIZES[-1] + tested) % 10
    x = 0.15 * random.normal(size=(10, 384))[labels] + random.normal(size=(len(labels), 384))
    x, test = x.astype(np.float32), slice(-tested, None)
    for size in SIZES:
        began = time.process_time()
        model = aj.train(x[:size], labels[:size], arch="LINEAR")
        yield str(size), "solving_processor", time.process_time() - began
        yield str(size), "solved_error", aj.evaluate(model, x[test], labels[test]).error
        yield str(size), "logistic_error", probe_error(x, labels, slice(size), test)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.photos_sizes", description=__doc__)
    parser.add_argument("workdir", help="for the runs on Fashion-MNIST")
    parser.add_argument("--publish", action="store_true", help="merge the figures into the docs")
    given = parser.parse_args()
    report(itertools.chain(scaling(), crossing(given.workdir)), given.publish)

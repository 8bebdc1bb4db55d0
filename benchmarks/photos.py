"""Compares our defaults on pretrained bases with a linear probe and with fine-tuning.

    python -m benchmarks.photos FOLDER                             # all of it, on every set
    python -m benchmarks.photos FOLDER --sets cifar10 --parts time
    python -m benchmarks.photos FOLDER --publish                   # also rewrites the docs

`FOLDER` holds sets as `NAME/{train,test}/CLASS/*`. It needs the `hub` extra and scikit-learn.
"""

import argparse
import csv
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import abstraction_jax as aj
from benchmarks import photos_peers as peers
from benchmarks.photos_figures import report

BASES = f"hf:{peers.PROBED},hf:{peers.FINETUNED}"
PARTS = ("time", "few", "finetune")
DRAWS = 5

Measured = Iterator[tuple[str, float]]


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.photos", None, __doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", help="only these")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="few needs time")
    parser.add_argument("--finetune_pixels", type=int, default=224)
    parser.add_argument("--publish", action="store_true", help="merge the figures into the docs")
    given = parser.parse_args()
    names = given.sets or sorted(path.parent.name for path in given.folder.glob("*/train"))
    if not names or not all((given.folder / name / "test").is_dir() for name in names):
        parser.error(f"{given.folder} lacks sets of the form NAME/{{train,test}}/CLASS/*")

    measured = (
        (name, *each)
        for name in names
        for each in _measure(given.folder / name, given.parts, given.finetune_pixels)
    )
    report(measured, given.publish)


def _measure(folder: Path, parts: list[str], pixels: int) -> Measured:
    with tempfile.TemporaryDirectory() as scratch:
        if {"time", "few"} & set(parts):
            yield from _whole_commands(folder, Path(scratch))
        if "few" in parts:
            yield from _from_python(folder, Path(scratch))
    if "finetune" in parts:
        yield "finetune_error", float(_run(peers.__file__, "finetune", folder, pixels)[0])
        yield "finetune_pixels", pixels


def _whole_commands(folder: Path, scratch: Path) -> Measured:
    """Each is a new process. The first ever also downloads the models, so discard its times."""
    ours = ["-m", "abstraction_jax.main", f"--task={folder}", f"--bases={BASES}"]
    ours += [f"--workdir={scratch / 'workdir'}", f"--out={scratch / 'model.npz'}"]
    commands = {
        "probe": [peers.__file__, "probe", folder, scratch / "embeddings.npy"],
        "our": ours,
        "stored": [*ours, "--seed=1"],  # Another run, so that all but the bases is done again.
    }
    for name, arguments in commands.items():
        printed, wall, processor = _run(*arguments)
        yield from {f"{name}_wall": wall, f"{name}_processor": processor}.items()
        if name == "probe":
            yield "probe_error", float(printed)
    yield "load", os.getloadavg()[1]
    with (scratch / "workdir" / "results.csv").open() as file:
        (error,) = {row["test_error"] for row in csv.DictReader(file) if row["method"] == "block"}
    yield "our_error", float(error)
    yield "model_mb", (scratch / "model.npz").stat().st_size / 1e6


def _from_python(folder: Path, scratch: Path) -> Measured:
    """Reuses the activations and the embeddings that the whole commands left."""
    cache, model = scratch / "workdir/activations/pretrained", aj.load(scratch / "model.npz")
    listed, labels, is_test = peers.listing(folder)
    paths, names = np.array(listed), np.array([path.parent.name for path in listed])
    before = aj.predict(model, paths[is_test], cache=cache)
    yield "accuracy", 100 * float(np.mean(before.labels.astype(str) == names[is_test]))
    yield "confidence", 100 * float(before.probabilities.max(axis=1).mean())

    draws = {tuple(_five_a_class(labels, is_test, seed)) for seed in range(DRAWS)}
    embeddings, ours, theirs = np.load(scratch / "embeddings.npy"), [], []
    for rows in map(np.array, sorted(draws)):
        few = aj.train(paths[rows], labels[rows], bases=BASES, cache=cache)
        ours.append(aj.evaluate(few, paths[is_test], labels[is_test], cache=cache).error)
        theirs.append(peers.probe_error(embeddings, labels, rows, is_test))
    yield "our_error_few", statistics.fmean(ours)
    yield "probe_error_few", statistics.fmean(theirs)

    later = aj.train(paths[rows], labels[rows] % 2, name="later", bases=model, cache=cache)
    after = aj.predict(later, paths[is_test], model.tasks[0], cache=cache)
    yield "forgetting", int((after.probabilities != before.probabilities).any(axis=1).sum())


def _five_a_class(labels: np.ndarray, is_test: np.ndarray, seed: int) -> list[int]:
    random = np.random.default_rng(seed)
    of_classes = (np.flatnonzero((labels == label) & ~is_test) for label in np.unique(labels))
    return sorted(row for rows in of_classes for row in random.permutation(rows)[:5])


def _run(*arguments: object) -> tuple[str, float, float]:
    """Returns what Python prints, and the wall and processor time of all its processes."""

    def processor() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began, used = time.perf_counter(), processor()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout, time.perf_counter() - began, processor() - used


if __name__ == "__main__":
    main()

"""What the benchmarks on photos, texts and sounds share: a labelled set, and a command line."""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

import abstraction_jax as aj
from abstraction_jax.api.inference import Questions
from abstraction_jax.models.pretrained import opening
from abstraction_jax.store.pretrained import opened_cache
from benchmarks.pretrained_figures import report

Measured = Iterator[tuple[str, float]]


class LabelledSet:
    """Its methods take rows, which count through the training and the test examples."""

    def __init__(self, inputs: Sequence, names: Sequence[str], is_test, bases, cache) -> None:
        self.inputs, self.bases, self.cache = np.array(inputs, object), bases, cache
        self.classes, self.labels = np.unique(names, return_inverse=True)
        self.train, self.test = np.flatnonzero(np.logical_not(is_test)), np.flatnonzero(is_test)

    def fit(self, rows, labels=None, bases=None) -> aj.Model:
        names = self.classes[self.labels[rows] if labels is None else labels]
        return aj.train(self.inputs[rows], names, bases=bases or self.bases, cache=self.cache)

    def predict(self, model, rows) -> aj.Prediction:
        return aj.predict(model, self.inputs[rows], cache=self.cache)

    def error(self, answers: aj.Prediction, rows) -> float:
        return 100 * float(np.mean(answers.labels != self.classes[self.labels[rows]]))

    def test_error(self, model) -> float:
        return self.error(self.predict(model, self.test), self.test)

    def draw(self, each_class: int, seed: int) -> np.ndarray:
        shuffled = np.random.default_rng(seed).permutation(self.train)
        by_class = (shuffled[self.labels[shuffled] == label] for label in np.unique(self.labels))
        return np.concatenate([rows[:each_class] for rows in by_class])

    def embeddings(self, name: str) -> np.ndarray:
        """Returns a base's last layer for every example, as our own closed form gets it."""
        with opened_cache(self.cache) as stored:
            base = opening.open_network(name, stored.examined())
            chunks = Questions.of(self.fit(self.draw(1, 0), bases=[name]), self.inputs).chunks(True)
            return np.concatenate([stored(base, chunk)["embedding"] for chunk in chunks])


def main(
    usage: str,
    parts: Mapping[str, Callable[..., Measured]],
    read: Callable[[Path, str | bool], LabelledSet],
    suits: Callable[[Path], bool],
) -> None:
    parser = argparse.ArgumentParser(
        description=usage, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", help="only these")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="only these")
    parser.add_argument("--cache", default=True, help="the folder for the bases' activations")
    parser.add_argument("--publish", action="store_true", help="merge the figures into the docs")
    given = parser.parse_args()
    names = given.sets or sorted(path.name for path in given.folder.glob("*/") if suits(path))
    if not names or not all(suits(given.folder / name) for name in names):
        parser.error(f"{given.folder} lacks sets of the form that --help describes")

    sets = {name: read(given.folder / name, given.cache) for name in names}
    measured = (
        (name, measure, float(value))
        for part in given.parts
        for name, data in sets.items()
        for measure, value in parts[part](data)
    )
    report(measured, given.publish)

"""Measures the closed form on sets of photos: its errors, and what it says of itself.

    python -m benchmarks.photos FOLDER                                 # all of it, on every set
    python -m benchmarks.photos FOLDER --sets cifar10 --parts novelty
    python -m benchmarks.photos FOLDER --publish                       # also rewrites the docs

`FOLDER` holds sets as `NAME/{train,test}/CLASS/*`. It needs the extras `hub` and `peers`.
"""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

import abstraction_jax as aj
from abstraction_jax.data.readers import image_files
from benchmarks import photos_peers as peers
from benchmarks.pretrained_sets import LabelledSet, Measured, main

QUICK = (f"hf:{peers.PROBED}", f"hf:{peers.FINETUNED}")
SIGLIP = ("hf:google/siglip-base-patch16-224",)
STEPS = 10


class Photos(LabelledSet):
    def __init__(self, folder: Path, cache: str | bool) -> None:
        paths, _, is_test = peers.listing(folder)
        super().__init__(paths, [path.parent.name for path in paths], is_test, QUICK, cache)
        self.folder = folder
        # A set of few classes gives small draws, which vary more.
        self.seeds = range(10 if len(self.classes) <= 10 else 4)

    @functools.cached_property
    def dinov2(self) -> np.ndarray:
        return self.embeddings(QUICK[0])


def _errors(photos: Photos, name: str, bases, probed: dict[str, np.ndarray]) -> Measured:
    for suffix, draws in (
        ("", [photos.train]),
        ("_two", [photos.draw(2, s) for s in photos.seeds]),
    ):
        errors = [photos.test_error(photos.fit(rows, bases=bases)) for rows in draws]
        yield f"{name}_error{suffix}", np.mean(errors)
        for base, x in probed.items():
            errors = [peers.probe_error(x, photos.labels, rows, photos.test) for rows in draws]
            yield f"{base}_probe_error{suffix}", np.mean(errors)


def quick(photos: Photos) -> Measured:
    probed = {"dinov2": photos.dinov2, "resnet": photos.embeddings(QUICK[1])}
    yield from _errors(photos, "quick", QUICK, probed)
    with tempfile.TemporaryDirectory() as folder:
        aj.save(photos.fit(photos.train), path := Path(folder, "model.npz"))
        yield "kb_an_example", path.stat().st_size / 1000 / len(photos.train)


def siglip(photos: Photos) -> Measured:
    yield from _errors(photos, "siglip", SIGLIP, {"siglip": photos.embeddings(SIGLIP[0])})


def usual_probe(photos: Photos) -> Measured:
    """The probe as people write it, whose image processor cuts out the middle of each photo."""
    yield "probe_error", peers.probe(str(photos.folder))


def finetune(photos: Photos) -> Measured:
    yield "finetune_error", peers.finetune(str(photos.folder), "128")


def stated(photos: Photos) -> Measured:
    """Learns from a few photos a class, and is judged on the rest of the same folder."""
    for each_class in (3, 5, 10):
        if each_class >= np.bincount(photos.labels[photos.train]).min():
            break
        found = []
        for seed in range(2 * len(photos.seeds)):
            model = photos.fit(rows := photos.draw(each_class, seed))
            answers = photos.predict(model, rest := np.setdiff1d(photos.train, rows))
            error, said = photos.error(answers, rest), aj.inspect(model)[0].errors["left out"]
            excess = 100 * answers.confidence.mean() - (100 - error)
            found.append((said - error, excess, 100 * np.mean(answers.novelty > 0.9)))
        means = zip(("bias", "excess", "rejected"), np.mean(found, axis=0), strict=True)
        yield from ((f"{name}_{each_class}", mean) for name, mean in means)


def novelty(photos: Photos) -> Measured:
    """Hides half of the classes, and tells their test photos from those of the others."""
    unit, found = photos.dinov2 / np.linalg.norm(photos.dinov2, axis=1, keepdims=True), []
    for seed in photos.seeds:
        shuffled = np.random.default_rng(seed).permutation(len(photos.classes))
        is_hidden = np.isin(photos.labels, shuffled[(len(shuffled) + 1) // 2 :])
        rows = photos.train[~is_hidden[photos.train]]
        answers = photos.predict(photos.fit(rows), photos.test)
        nearest = (unit[photos.test] @ unit[rows].T).max(axis=1)
        signs = (answers.novelty, -answers.confidence, -nearest)
        found.append([100 * roc_auc_score(is_hidden[photos.test], each) for each in signs])
    names = ("novelty_auroc", "softmax_auroc", "neighbour_auroc")
    yield from zip(names, np.mean(found, axis=0), strict=True)
    answers = photos.predict(photos.fit(photos.train), photos.test)
    yield "rejected_all", 100 * np.mean(answers.novelty > 0.9)


def labels(photos: Photos) -> Measured:
    """Gives a tenth of the training photos another class, and looks for them."""
    from cleanlab.rank import get_label_quality_scores

    rows, classes, found = photos.train, len(photos.classes), []
    for seed in range(3):
        random = np.random.default_rng(seed)
        is_wrong = random.permutation(len(rows)) < len(rows) // 10
        given = (photos.labels[rows] + is_wrong * random.integers(1, classes, len(rows))) % classes
        doubts = {each.input: each.doubt for each in aj.review(photos.fit(rows, given))}
        probabilities = cross_val_predict(
            peers.classifier(), photos.dinov2[rows], given, cv=5, method="predict_proba"
        )
        theirs = -get_label_quality_scores(given, probabilities)
        ours = [doubts[str(path)] for path in photos.inputs[rows]]
        found.append([100 * roc_auc_score(is_wrong, each) for each in (ours, theirs)])
    yield from zip(("doubt_auroc", "cleanlab_auroc"), np.mean(found, axis=0), strict=True)


def steps(photos: Photos) -> Measured:
    """Lets the classes arrive in ten steps, or one at a time after the first two."""
    order = np.random.default_rng(0).permutation(len(photos.classes))
    batches = np.array_split(order, min(STEPS, len(order)))
    if len(batches[0]) == 1:
        batches[:2] = [np.concatenate(batches[:2])]
    model, x, y, errors = None, photos.dinov2, photos.labels, []
    for count, batch in enumerate(batches, start=1):
        new = photos.train[np.isin(y[photos.train], batch)]
        if model is None:
            model = photos.fit(new)
        else:
            model = aj.update(model, photos.inputs[new], photos.classes[y[new]], cache=photos.cache)
        known = np.isin(y, np.concatenate(batches[:count]))
        train, test = photos.train[known[photos.train]], photos.test[known[photos.test]]
        answers = photos.predict(model, test)
        theirs = (each(x, y, train, test) for each in (peers.class_means, peers.random_features))
        errors.append([photos.error(answers, test), *theirs])
    names = ("steps_error", "steps_class_means", "steps_random_features")
    yield from zip(names, np.mean(errors, axis=0), strict=True)
    at_once = photos.predict(photos.fit(photos.train), photos.test)
    yield "steps_agreement", 100 * np.mean(at_once.labels == answers.labels)


PARTS: dict[str, Callable[[Photos], Measured]] = {
    part.__name__: part
    for part in (quick, siglip, usual_probe, finetune, stated, novelty, labels, steps)
}


def _holds_photos(folder: Path) -> bool:
    return any(path.suffix.lower() in image_files.suffixes() for path in folder.glob("test/*/*"))


if __name__ == "__main__":
    main(__doc__, PARTS, Photos, _holds_photos)

"""Times the waits of someone who works with photos, each in turns with its peer.

    python -m benchmarks.photos_speed FOLDER                           # all of it
    python -m benchmarks.photos_speed FOLDER --set dtd10 --parts cold warm
    taskset -c 0 python -m benchmarks.photos_speed FOLDER --processor_time  # on a busy machine

`FOLDER` holds sets as `NAME/{train,test}/CLASS/*`. It needs the extras `hub`, `onnx` and `peers`.
"""

import argparse
import functools
import itertools
import json
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import onnxruntime
import torch
from PIL import Image

import abstraction_jax as aj
from abstraction_jax.report.table import Table
from abstraction_jax.store.pretrained import CACHE_GB
from benchmarks import photos_peers as peers
from benchmarks.photos import QUICK
from benchmarks.timing import Clock, family_time, in_turns, run_command, run_python, seconds

LEARNED, ADDED, CALLS = 1000, 5, 10

Timed = Iterator[tuple[str, float, str, float]]  # A job and its seconds, and its peer's.


class Bench(NamedTuple):
    photos: Path  # One set.
    scratch: Path
    rounds: int
    clock: Clock

    def train(self, workdir: Path, *flags: str) -> None:
        task = (f"--task={self.photos}", f"--bases={','.join(QUICK)}")
        run_command(*task, f"--workdir={workdir}", *flags)

    def model(self) -> Path:
        """Trains on the set once, which also stores its activations in `scratch/work`."""
        if not (path := self.scratch / "model.npz").exists():
            self.train(self.scratch / "work", f"--out={path}")
        return path

    def test_photos(self) -> list[Path]:
        return sorted(self.photos.glob("test/*/[!.]*"))

    def race(self, ours: Callable[[], object], peer: Callable[[], object]) -> list[float]:
        return [*in_turns({"ours": ours, "peer": peer}, self.rounds, self.clock).values()]


def command(bench: Bench) -> Timed:
    """Each round starts with nothing stored."""
    ours, theirs = [], []
    for _ in range(bench.rounds):
        shutil.rmtree(bench.scratch)
        bench.scratch.mkdir()
        ours.append(seconds(bench.model, bench.clock))
        theirs.append(seconds(lambda: _run_peer("probe", bench.photos), bench.clock))
    yield "the photo command", statistics.median(ours), "a probe", statistics.median(theirs)


def again(bench: Bench) -> Timed:
    bench.model()

    def train() -> None:
        with tempfile.TemporaryDirectory(dir=bench.scratch) as workdir:
            shutil.copy(bench.scratch / "work/workdir.json", workdir)
            Path(workdir, "activations").symlink_to(bench.scratch / "work/activations")
            bench.train(Path(workdir), f"--out={workdir}/model.npz")

    imports = "import jax, flax.linen, optax, matplotlib.pyplot"
    ours, theirs = bench.race(train, lambda: run_python("-c", imports))
    yield "training again on stored activations", ours, "its imports", theirs


def cold(bench: Bench) -> Timed:
    photo = bench.test_photos()[0]
    flags = ("--mode=predict", f"--model={bench.model()}", f"--inputs={photo}")
    ours, theirs = bench.race(lambda: run_command(*flags), lambda: _run_peer("embed", photo))
    yield "--mode=predict of one photo", ours, "transformers", theirs


def warm(bench: Bench) -> Timed:
    model, cache = aj.load(bench.model()), bench.scratch / "full_cache"
    if not (exported := bench.scratch / "model.onnx").exists():
        aj.export(model, exported)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(exported, options)
    inputs = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    _fill(cache, [base.id for base in model.columns[-1].bases])

    def ask_ours(cache: Path) -> None:
        for photo in bench.test_photos()[:CALLS]:  # So few are never added to a cache.
            aj.predict(model, [photo], cache=cache)

    def ask_onnx() -> None:
        for photo in bench.test_photos()[:CALLS]:
            picture = Image.open(photo).convert("RGB")
            session.run(None, {name: _prepared(picture, how) for name, how in inputs.items()})

    for state, folder in (("an empty", bench.scratch / "empty_cache"), ("a full", cache)):
        ours, theirs = bench.race(functools.partial(ask_ours, folder), ask_onnx)
        yield f"aj.predict of one photo, with {state} cache", ours / CALLS, "ONNX", theirs / CALLS


def update(bench: Bench) -> Timed:
    """One set may have too few photos, so this part draws JPEGs from all the sets."""
    every = sorted(bench.photos.parent.glob("*/train/*/*.jpg"))
    paths = np.random.default_rng(0).permutation(np.array(every))[: LEARNED + ADDED * bench.rounds]
    labels = np.array([f"{path.parts[-4]} {path.parts[-2]}" for path in paths])
    aj.train(paths[:16], np.arange(16) % 2, bases=QUICK, cache=False)  # This warms the process.
    with tempfile.TemporaryDirectory(dir=bench.scratch) as cache:
        started = bench.clock()
        model = aj.train(paths[:LEARNED], labels[:LEARNED], bases=QUICK, cache=cache)
        training, times = bench.clock() - started, []
        for start, end in itertools.pairwise(range(LEARNED, len(paths) + 1, ADDED)):
            new = paths[start:end], labels[start:end]
            times.append(
                seconds(functools.partial(aj.update, model, *new, cache=cache), bench.clock)
            )
    job = f"aj.update of {LEARNED:,} photos with {ADDED}"
    yield job, statistics.median(times), "aj.train", training


def _run_peer(job: str, path: Path) -> None:
    """Ours has fetched the networks, and the peer is not to wait while it asks for newer ones."""
    with mock.patch.dict(os.environ, HF_HUB_OFFLINE="1"):
        run_python(peers.__file__, job, str(path))


def _prepared(picture: Image.Image, how: dict) -> np.ndarray:
    resized = picture.resize(how["shape"][:0:-1], Image.Resampling[how["resample"].upper()])
    return np.float32((np.asarray(resized) / 255 - how["mean"]) / how["std"]).transpose(2, 0, 1)[
        None
    ]


def _fill(cache: Path, bases: list[str]) -> None:
    """Makes as many files as a full cache has. They are sparse, and so take no room."""
    size = 85_000
    for base in bases:
        (cache / base).mkdir(parents=True, exist_ok=True)
        for key in range(int(CACHE_GB * 1e9 / size / len(bases))):
            with (cache / base / f"{key:016x}.layers").open("wb") as file:
                file.truncate(size)


PARTS = {part.__name__: part for part in (command, again, cold, warm, update)}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.photos_speed",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", default="coffee_leaf")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="only these")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scratch", type=Path, help="keeps the set's model for the next call")
    parser.add_argument("--processor_time", action="store_true", help="in place of elapsed time")
    given = parser.parse_args()
    clock = family_time if given.processor_time else time.perf_counter
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (given.scratch or Path(temporary)).resolve() / f"photos_speed_{given.set}"
        scratch.mkdir(parents=True, exist_ok=True)
        bench = Bench(given.folder / given.set, scratch, given.rounds, clock)
        lines = [
            [job, f"{ours:.3g}", peer, f"{theirs:.3g}", f"{ours / theirs:.2f}"]
            for part in given.parts
            for job, ours, peer, theirs in PARTS[part](bench)
        ]
    header = ["job", "ours, s", "peer", "the peer's, s", "ours over the peer's"]
    print(Table("photos_speed", f"Waiting for photos ({given.set})", header, lines).markdown())


if __name__ == "__main__":
    main()

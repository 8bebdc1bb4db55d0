"""Measures `--bases=auto` on sets of texts and of sounds, beside its peers.

    python -m benchmarks.sequences FOLDER                              # all of it, on every set
    python -m benchmarks.sequences FOLDER --sets trec --parts errors
    python -m benchmarks.sequences FOLDER --publish                    # also rewrites the docs

`FOLDER` holds texts as `NAME/{train,test}.csv`, with the columns `text` and `label`, and sounds as
`NAME/{train,test}/CLASS/*`. It needs the extras `hub`, `audio` and `peers`.
"""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import abstraction_jax as aj
from abstraction_jax.data.readers import sound_files
from benchmarks import photos_peers
from benchmarks import sequences_peers as peers
from benchmarks.pretrained_sets import LabelledSet, Measured, main

DRAWS = 8
MOST_CLASSES_FOR_SETFIT = 10  # It trains on pairs, so 77 classes would take it a day.


class Sequences(LabelledSet):
    def __init__(self, folder: Path, cache: str | bool) -> None:
        if (folder / "train.csv").is_file():
            self.kind, self.few, self.probed = "text", 8, peers.TEXT_ENCODER
            rows = [
                (row["text"], row["label"], split == "test")
                for split in ("train", "test")
                for row in csv.DictReader((folder / f"{split}.csv").open(encoding="utf-8"))
            ]
        else:
            self.kind, self.few, self.probed = "sound", 5, peers.SPEECH_ENCODER
            paths, _, is_test = photos_peers.listing(folder)
            rows = list(zip(paths, (path.parent.name for path in paths), is_test, strict=True))
        super().__init__(*zip(*rows, strict=True), bases="auto", cache=cache)


def errors(data: Sequences) -> Measured:
    draws = [data.draw(data.few, seed) for seed in range(DRAWS)]
    for suffix, some in (("", [data.train]), ("_few", draws)):
        yield f"{data.kind}_error{suffix}", np.mean([data.test_error(data.fit(r)) for r in some])
        x = data.embeddings(f"hf:{data.probed}")
        probed = [photos_peers.probe_error(x, data.labels, rows, data.test) for rows in some]
        yield f"{data.kind}_probe_error{suffix}", np.mean(probed)


def setfit(data: Sequences) -> Measured:
    """Both sides have loaded their encoders, and ours has an empty cache."""
    if data.kind != "text" or len(data.classes) > MOST_CLASSES_FOR_SETFIT:
        return
    rows = data.draw(data.few, seed=0)
    texts, names = list(data.inputs[rows]), data.classes[data.labels[rows]].tolist()
    yield "first_draw_error", data.test_error(data.fit(rows))
    started = time.process_time()
    aj.train(texts, names, bases="auto", cache=False)
    yield "first_draw_seconds", time.process_time() - started
    answers, seconds = peers.setfit(texts, names, list(data.inputs[data.test]))
    yield "setfit_error", 100 * np.mean(answers != data.classes[data.labels[data.test]])
    yield "setfit_seconds", seconds


def script(data: Sequences) -> Measured:
    """Whole commands learn three clips a class and test one, from an empty work directory."""
    if data.kind != "sound":
        return
    with tempfile.TemporaryDirectory() as folder:
        tested = data.test[np.unique(data.labels[data.test], return_index=True)[1]]
        for path in data.inputs[np.append(data.draw(3, seed=0), tested)]:
            (copy := Path(folder, "clips", *path.parts[-3:-1])).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        ours = ("-m", "abstraction_jax", f"--task={folder}/clips", "--bases=auto")
        yield "command_seconds", _seconds(*ours, f"--workdir={folder}/workdir")
        yield "script_seconds", _seconds(peers.__file__, f"{folder}/clips")


def _seconds(*arguments: str) -> float:
    """Returns the processor time of a Python command, with that of its workers."""
    before = os.times()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


PARTS: dict[str, Callable[[Sequences], Measured]] = {
    part.__name__: part for part in (errors, setfit, script)
}


def _holds_sequences(folder: Path) -> bool:
    clips = (path for path in folder.glob("train/*/*") if path.suffix in sound_files.SUFFIXES)
    return (folder / "train.csv").is_file() or any(clips)


if __name__ == "__main__":
    main(__doc__, PARTS, Sequences, _holds_sequences)

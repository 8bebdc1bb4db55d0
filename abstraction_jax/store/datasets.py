"""Keeps each split on disk as `.npy` files, which all workers map into memory without a copy."""

import contextlib
from pathlib import Path

import numpy as np

from abstraction_jax import files
from abstraction_jax.data.dataset import SPLITS, Dataset, Split
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError
from abstraction_jax.execution.events import Listener, Note
from abstraction_jax.planning.runs import MATHS_VERSION
from abstraction_jax.planning.tasks import StimulusTask, Task, UserTask
from abstraction_jax.stimulus import generator
from abstraction_jax.store.workdir import Store

_ARRAYS = ("inputs", "labels")
_DAMAGE = (files.DamagedFileError, *files.ARCHIVE_ERRORS, FileNotFoundError)


class DataStore:
    def __init__(self, store: Store, listener: Listener) -> None:
        self._store, self._listener = store, listener

    def dataset(self, task: Task) -> tuple[Dataset, dict[str, str]]:
        """Returns a task's examples, and the digest of each split."""
        splits, digests = zip(*(self.split(task, name) for name in SPLITS), strict=True)
        return Dataset(task.card, *splits), dict(zip(SPLITS, digests, strict=True))

    def split(self, task: Task, name: str, examples: Split | None = None) -> tuple[Split, str]:
        """Returns a split and its digest. A missing or damaged one is generated, or `examples`."""
        folder = self._folder(task, name)
        with self._store.lock(folder / "lock"):
            if (folder / "split.json").exists():
                try:
                    return _read(folder)
                except _DAMAGE:
                    self._listener(Note(f"The data in {folder} is damaged. Building it again."))
            _write(folder, examples or self._generate(task, name))
            return _read(folder)

    def _generate(self, task: Task, name: str) -> Split:
        if isinstance(task, UserTask):
            raise UserError(f"The stored copy of {task.name} is gone. Run the command again.")
        count = getattr(task.sizes, name)
        # A smaller set is a prefix of a larger one, and copying is quicker than drawing.
        for path in sorted(self._folder(task, name).parent.glob(f"{name}-*/split.json")):
            with contextlib.suppress(*_DAMAGE):
                if int(path.parent.name.removeprefix(f"{name}-")) > count:
                    return _read(path.parent)[0].take(slice(count))
        if name == "train":
            self._listener(Note(f"Generating {count:,} images of {task.name}."))
        images, labels, _ = generator.generate(task.name, count, name, task.style)
        return Split(images[..., None], labels)

    def _folder(self, task: Task, name: str) -> Path:
        if isinstance(task, StimulusTask):
            style = digest([MATHS_VERSION, vars(task.style)])
            return self._store.data / f"{task.name}-{style}" / f"{name}-{getattr(task.sizes, name)}"
        return self._store.data / task.content / name


def _write(folder: Path, split: Split) -> None:
    for name in _ARRAYS:
        with files.replacing(folder / f"{name}.npy") as file:
            np.save(file, getattr(split, name), allow_pickle=False)
    files.write_json(folder / "split.json", {"digest": split.digest})


def _read(folder: Path) -> tuple[Split, str]:
    expected = files.read_json(folder / "split.json")["digest"]
    split = Split(*(np.load(folder / f"{name}.npy", mmap_mode="r") for name in _ARRAYS))
    if split.digest != expected:
        raise files.DamagedFileError(folder, "its digest differs")
    return split, expected

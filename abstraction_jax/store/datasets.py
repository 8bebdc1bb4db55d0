"""Keeps each split on disk as `.npy` files, which all workers map into memory without a copy."""

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from abstraction_jax import files
from abstraction_jax.data.dataset import SPLITS, Dataset, Split
from abstraction_jax.data.originals import BY_ROW, Originals
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError
from abstraction_jax.planning.runs import MATHS_VERSION
from abstraction_jax.planning.tasks import StimulusTask, Task, UserTask
from abstraction_jax.stimulus.style import Style
from abstraction_jax.store.workdir import Store

_ARRAYS = ("inputs", "labels")
_DAMAGE = (files.DamagedFileError, *files.ARCHIVE_ERRORS, FileNotFoundError)


class DataStore:
    def __init__(self, store: Store, say: Callable[[str], None]) -> None:
        self._store, self._say = store, say

    def dataset(self, task: Task) -> Dataset:
        return Dataset(task.card, *(self.split(task, name) for name in SPLITS))

    def has(self, task: Task, name: str) -> bool:
        return (self._folder(task, name) / "split.json").exists()

    def keep(self, task: UserTask, data: Dataset) -> None:
        for name in SPLITS:
            self._inputs(task, name, getattr(data, name))
        whole = data.originals
        header = {"alteration": whole.alteration, "listed": whole.names}
        arrays = {name: getattr(whole, name) for name in BY_ROW} | {"rows": np.arange(len(whole))}
        files.write_archive(self._originals(task), header, arrays)

    def split(self, task: Task, name: str) -> Split:
        """Returns a split. Its `originals` name and fingerprint the examples, but lack them."""
        split = self._inputs(task, name)
        if not (isinstance(task, UserTask) and task.originals):
            return split
        try:
            header, arrays = files.read_archive(self._originals(task))
        except _DAMAGE as error:
            raise _gone(task) from error
        first = sum(task.sizes[: SPLITS.index(name)])
        fields: dict[str, Any] = header | arrays
        originals = Originals((), **fields).take(slice(first, first + len(split)))
        return dataclasses.replace(split, originals=originals)

    def _originals(self, task: UserTask) -> Path:
        return self._store.data / task.content / f"{task.originals}.npz"

    def _inputs(self, task: Task, name: str, examples: Split | None = None) -> Split:
        """Reads a split. If it is missing or damaged, writes `examples` or generates it first."""
        folder = self._folder(task, name)
        with self._store.lock(folder / "lock"):
            if self.has(task, name):
                try:
                    return _read(folder)
                except _DAMAGE:
                    self._say(f"The data in {folder} is damaged. Building it again.")
            _write(folder, self._generate(task, name) if examples is None else examples)
            return _read(folder)

    def _generate(self, task: Task, name: str) -> Split:
        if isinstance(task, UserTask):
            raise _gone(task)
        count = getattr(task.sizes, name)
        # A smaller set is a prefix of a larger one, and copying is quicker than drawing.
        for path in sorted(self._folder(task, name).parent.glob(f"{name}-*/split.json")):
            with contextlib.suppress(*_DAMAGE):
                if int(path.parent.name.removeprefix(f"{name}-")) > count:
                    return _read(path.parent).take(slice(count))
        if name == "train":
            self._say(f"Generating {count:,} images of {task.name}.")
        return task.generate(name)

    def _folder(self, task: Task, name: str) -> Path:
        if isinstance(task, StimulusTask):
            style = digest([MATHS_VERSION, _folder_settings(task.style)])
            return self._store.data / f"{task.name}-{style}" / f"{name}-{getattr(task.sizes, name)}"
        return self._store.data / task.content / name


def _gone(task: UserTask) -> UserError:
    return UserError(f"The stored copy of {task.name} is gone. Run the command again.")


def _folder_settings(style: Style) -> dict[str, object]:
    """Leaves out the switches that are off, except `merge_lines`, which format 1 included."""
    return {n: v for n, v in vars(style).items() if v is not False or n == "merge_lines"}


def _write(folder: Path, split: Split) -> None:
    for name in _ARRAYS:
        with files.replacing(folder / f"{name}.npy") as file:
            np.save(file, getattr(split, name), allow_pickle=False)
    files.write_json(folder / "split.json", {"digest": split.digest})


def _read(folder: Path) -> Split:
    expected = files.read_json(folder / "split.json")["digest"]
    split = Split(*(np.load(folder / f"{name}.npy", mmap_mode="r") for name in _ARRAYS))
    if split.digest != expected:
        raise files.DamagedFileError(folder, "its digest differs")
    return split

"""Keeps the pictures of what a run learned, so that a report needs neither models nor a device."""

import contextlib

import numpy as np

from abstraction_jax import files
from abstraction_jax.store.workdir import Store
from abstraction_jax.training.pictures import FirstLayer, LearnedPictures, ReusedUnit

_FILE = "learned.npz"


def write(store: Store, run_id: str, learned: LearnedPictures) -> None:
    header, arrays = {}, dict[str, np.ndarray]()
    for part, entries in learned._asdict().items():
        header[part] = [entry[:-1] for entry in entries]
        arrays |= {f"{part}_{i}": entry.pictures for i, entry in enumerate(entries)}
    files.write_archive(store.folder(run_id) / _FILE, header, arrays)


def read(store: Store, run_id: str) -> LearnedPictures:
    """Returns no pictures for a later repetition, or for a run of format 1 or 2."""
    found = LearnedPictures([], [])
    with contextlib.suppress(FileNotFoundError, files.DamagedFileError):
        header, arrays = files.read_archive(store.folder(run_id) / _FILE)
        for part, record in (("first_layers", FirstLayer), ("reused", ReusedUnit)):
            for i, fields in enumerate(header[part]):
                getattr(found, part).append(record._make([*fields, arrays[f"{part}_{i}"]]))
    return found

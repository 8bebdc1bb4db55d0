"""Writes users' data, and reads it as training and prediction do, without any network."""

import gzip
import struct

import numpy as np

from abstraction_jax.data import kinds
from abstraction_jax.data.cuts import Cut
from abstraction_jax.data.kinds.contract import Reading
from abstraction_jax.data.readers import reading
from abstraction_jax.data.user_data import UserData
from abstraction_jax.planning.catalog import Catalog, Supplied

ANY_KIND = frozenset(kinds.KINDS)


def load(path, cut="", **options):
    catalog = Catalog()
    return catalog.datasets[catalog.task(Supplied(f"{path}{cut}"), options)]


def collected(x, y=None, kinds=frozenset(), **_):
    return reading.for_training(x, y, None, None, kinds, np.inf)


def decoded(x, y=None, **options):
    return UserData.decode("x", collected(x, y, **options), Reading(**options))


def task(x, y=None, **options):
    return decoded(x, y, **options).task(Cut("task"), {})


def prepared(card, inputs, pixel_max=None):
    """Returns what a task's network is given for new inputs."""
    parts = reading.for_task(card, "new", inputs, None, False).values()
    checked = [kinds.of(card).checked(card, part, pixel_max) for part in parts]
    return np.concatenate([p.for_columns(chunk.array) for p in checked for chunk in p.decoded()])


def originals(data):
    """Returns what a pretrained base gets of each example of a data set."""
    return [data.originals.example(row) for row in range(len(data.labels))]


def npz(folder, **arrays):
    np.savez(folder / "set.npz", **arrays)
    return folder / "set.npz"


def write_idx(path, array):
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


def assert_same_examples(a, b):
    for ours, theirs in zip(a[1:], b[1:], strict=True):
        np.testing.assert_array_equal(ours.inputs, theirs.inputs, strict=True)
        np.testing.assert_array_equal(ours.labels, theirs.labels)

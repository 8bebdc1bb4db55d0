"""A group's state at the end of an epoch, from which training goes on to the same bits."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from abstraction_jax import files
from abstraction_jax.training.loop import Group, History


class Log(NamedTuple):
    """What goes with a group besides its state. Lists have an entry for each member."""

    repetitions: list[int]
    digests: dict[str, str]  # Of the data and the bases' weights.
    seconds: list[float]  # Its share of the training time so far.
    first_gradients: list[list[float]]


class Checkpoint(NamedTuple):
    log: Log
    curves: tuple[History, ...]
    leaves: list[np.ndarray]

    def restore(self, blank: Group) -> Group:
        members = jax.tree.unflatten(jax.tree.structure(blank.members), self.leaves)
        return blank._replace(members=jax.device_put(members), curves=self.curves)


def save(path: Path, group: Group, log: Log) -> None:
    header = {**log._asdict(), "curves": [dataclasses.astuple(curve) for curve in group.curves]}
    leaves = {str(i): np.array(leaf) for i, leaf in enumerate(jax.tree.leaves(group.members))}
    files.write_archive(path, header, leaves)


def load(path: Path) -> Checkpoint:
    header, arrays = files.read_archive(path)
    curves = tuple(History.from_json(*fields) for fields in header.pop("curves"))
    header.setdefault("first_gradients", [[]] * len(curves))
    return Checkpoint(Log(**header), curves, [arrays[str(i)] for i in range(len(arrays))])

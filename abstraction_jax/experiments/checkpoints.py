"""A group's state at the end of an epoch, from which training goes on to the same bits."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from abstraction_jax import files
from abstraction_jax.training.loop import Curve, Group


class Checkpoint(NamedTuple):
    repetitions: list[int]
    digests: dict[str, str]  # Of the data and the bases' weights.
    seconds: list[float]  # Each member's share of the training time so far.
    curves: tuple[Curve, ...]
    leaves: list[np.ndarray]

    def restore(self, untrained: Group) -> Group:
        members = jax.tree.unflatten(jax.tree.structure(untrained.members), self.leaves)
        return untrained._replace(members=jax.device_put(members), curves=self.curves)


def save(
    path: Path, group: Group, repetitions: list[int], digests: dict[str, str], seconds: list[float]
) -> None:
    curves = [dataclasses.astuple(curve) for curve in group.curves]
    header = {"repetitions": repetitions, "digests": digests, "seconds": seconds, "curves": curves}
    leaves = {str(i): np.array(leaf) for i, leaf in enumerate(jax.tree.leaves(group.members))}
    files.write_archive(path, header, leaves)


def load(path: Path) -> Checkpoint:
    header, arrays = files.read_archive(path)
    curves = tuple(Curve.from_json(*fields) for fields in header.pop("curves"))
    return Checkpoint(**header, curves=curves, leaves=[arrays[str(i)] for i in range(len(arrays))])

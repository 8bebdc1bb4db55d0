"""A base runs on each example once, for all jobs and commands."""

import collections
import shutil

import numpy as np
import pytest
from samples import assert_same_bits, blobs, noise_dataset, untrained

import abstraction_jax as aj
from abstraction_jax.models.base import in_chunks
from abstraction_jax.models.column import Column
from abstraction_jax.store.activations import ActivationStore
from abstraction_jax.store.workdir import Store

DATA = noise_dataset(train=620)


@pytest.fixture
def passes(monkeypatch):
    """Counts how often each base is run on each chunk of examples."""
    counts, activations = collections.Counter(), Column.activations

    def counting(self, examples, earlier):
        counts[self.name, examples.digest] += 1
        return activations(self, examples, earlier)

    monkeypatch.setattr(Column, "activations", counting)
    return counts


def test_controls_and_later_commands_share_them_and_they_can_be_deleted(passes, tmp_path):
    for seed, name in enumerate(("old", "new")):
        x, y = blobs(200, classes=3, seed=seed, shape=(4, 4))
        np.savez(tmp_path / f"{name}.npz", x=x, y=y)
    aj.save(untrained("NN-6-4", DATA), tmp_path / "base.npz")
    job = {"task": tmp_path / "new.npz", "bases": tmp_path / "base.npz", "arch": "BA-0-4"}
    job |= {
        "read_as": "images",
        "controls": "output_only,base_as_is,random_bases",
        "search_rates": 0.01,
    }

    assert not aj.run(tmp_path / "work", **job, max_epochs=1).failures
    first = dict(passes)
    assert set(first.values()) == {1} and {name for name, _ in first} == {
        "noise0",
        "untrained noise0",
    }
    assert not aj.run(tmp_path / "work", **job, max_epochs=2).failures
    assert passes == first
    shutil.rmtree(tmp_path / "work" / "activations")
    assert not aj.run(tmp_path / "work", **job, max_epochs=3).failures
    assert set(passes.values()) == {2}


def test_stored_activations_are_those_of_the_base_even_after_damage(passes, tmp_path):
    base, block = untrained("BA-0-3", DATA, [untrained("NN-6-4", DATA)]).columns
    expected = [found for _, found in in_chunks((base, block), DATA.train)]
    passes.clear()
    for damage in (True, False):
        chunks = in_chunks(
            (base, block), DATA.train, ActivationStore(Store(tmp_path, activations_gb=1))
        )
        assert_same_bits([found for _, found in chunks], expected)
        for path in tmp_path.glob("activations/*/*.npy") if damage else ():
            path.write_bytes(path.read_bytes()[:-1] + b"\x7f")
    assert sum(passes.values()) == 2 * 2 * 2


def test_the_oldest_make_room_and_what_cannot_fit_is_not_kept(tmp_path):
    first, second, third = (untrained("NN-6-4", DATA, repetition=i).columns[0] for i in range(3))
    store = Store(tmp_path, activations_gb=70e-6)  # One takes 32 kB.
    for base in (first, second, third):
        assert ActivationStore(store)(base, DATA.train)
    assert len(list(tmp_path.glob("activations/*/*.npy"))) == 2
    none = ActivationStore(Store(tmp_path, activations_gb=0))
    assert none(first, DATA.train) is None and none(third, DATA.train)

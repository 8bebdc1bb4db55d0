"""Packs of networks that differ in width, on an accelerator's path, which the CPU runs here."""

import dataclasses
import gc
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import reference
from samples import blobs, member, noise_dataset, problem, untrained

import abstraction_jax as aj
from abstraction_jax import jax_state
from abstraction_jax.data.dataset import Split
from abstraction_jax.execution import scheduler, workers
from abstraction_jax.execution.devices import Devices
from abstraction_jax.training import batches, loop
from abstraction_jax.training.epoch import PackInputs, run_epoch
from abstraction_jax.training.fit import fit


def dim_dataset(seed):
    """On bright images the sparsity term is so steep that rounding errors grow in a few steps."""
    data = noise_dataset(train=500, seed=seed)
    return data._replace(train=Split(data.train.inputs // 8, data.train.labels))


DATA, OTHER = dim_dataset(0), dim_dataset(1)


@pytest.fixture(scope="module")
def bases():
    return [untrained("NN-7-6-5", DATA), untrained("NN-9-4-3", DATA, repetition=1)]


@pytest.fixture
def on_a_gpu(monkeypatch):
    jax.devices()
    monkeypatch.setattr(jax_state, "platform", lambda: "gpu")
    run_epoch.clear_cache()
    yield
    run_epoch.clear_cache()


def ends_of(problems):
    ends = {
        each.position: each.group._replace(state=jax.tree.map(np.array, each.group.state))
        for each in fit(problems)
    }
    return [ends[position] for position in range(len(problems))]


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("archs", [("NN-4-4", "NN-9-9"), ("BA-0-8-8", "BA-0-3-3")])
def test_fifty_padded_steps_match_the_reference(archs, average, bases, on_a_gpu):
    read = (bases[:1], bases) if archs[0].startswith("BA") else ((), ())
    settings = [
        dataclasses.replace(
            problem(*given, max_epochs=2, average_sparsity=average), repetitions=[0, 1]
        )
        for given in zip(archs, (DATA, OTHER), read, strict=True)
    ]
    for setting, end in zip(settings, ends_of(settings), strict=True):
        train, widths = setting.data.train, setting.arch.widths
        x = train.inputs.reshape(len(train), -1) / 255
        hidden = [reference.hidden_of(reference.layers_of(c.params), x) for c in setting.bases]
        fixed = reference.fixed_inputs(widths, x, hidden)
        layers = reference.layers_of(member(setting.start().state.params, 1))
        for epoch, rate in enumerate([0.01, 0.01 * 0.985]):
            for rows in loop.batch_rows(0, epoch, train.labels, setting.recipe):
                batch = [[part[rows] for part in parts] for parts in fixed]
                sparsity = 0.01 / widths[-1] if average else 0.01
                layers = reference.sgd_step(layers, batch, train.labels[rows], rate, sparsity)
        reference.assert_close(reference.layers_of(member(end.state.params, 1)), layers, 2e-5)


def test_groups_train_as_they_would_alone_though_the_pack_drops_those_that_stop(
    on_a_gpu, monkeypatch
):
    settings = [
        problem(arch, DATA, optimizer="adam", average_sparsity=True, max_epochs=epochs)
        for arch, epochs in (("NN-9-3", 1), ("NN-4-8", 3), ("NN-5-5", 2))
    ]
    alone = [ends_of([setting])[0] for setting in settings]
    sizes, arguments = [], loop.epoch_arguments
    monkeypatch.setattr(loop, "MOST_WASTED_WORK", 1.5 * alone[0].epoch_work)
    monkeypatch.setattr(
        loop, "epoch_arguments", lambda g, n: sizes.append(len(g)) or arguments(g, n)
    )
    for ours, theirs in zip(ends_of(settings), alone, strict=True):
        assert ours.histories[0].valid_wrong == theirs.histories[0].valid_wrong
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), ours.state, theirs.state
        )
    assert sizes == [3, 3, 1]


def test_a_tasks_activations_are_held_once_and_freed_with_their_last_reader(bases, on_a_gpu):
    def large_arrays(*reads):
        inputs = [problem("BA-0-3-3", DATA, read).start().inputs for read in reads]
        return sum(array.size for array in PackInputs.of(inputs).arrays if array.ndim == 2)

    units = 7 + 6 + 5 + 9 + 4 + 3
    assert large_arrays(bases[:1], bases, bases[1:]) == units * (500 + 60)
    gc.collect()
    assert not batches._on_accelerator


def test_a_padded_pack_lowers_for_accelerators(bases, on_a_gpu):
    settings = problem("BA-3-4-5", DATA, bases), problem("BA-6-2-5", DATA, bases[:1])
    learners, groups = zip(*(each.padded(each.start()) for each in settings), strict=True)
    arguments = loop.epoch_arguments(groups, 1)
    exported = jax.export.export(run_epoch, platforms=["cuda", "tpu"])(learners[0], *arguments)
    assert "tensor<2x1x6x16xf32>" in exported.mlir_module()  # Both first layers, padded.


@pytest.mark.usefixtures("without_plots")
def test_a_sweep_in_wide_packs_stores_the_runs_that_a_cpu_does(tmp_path, request, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abc"):
        np.savez(name, **dict(zip("xy", blobs(seed=seed), strict=True)))
    Path("sweep.csv").write_text("arch,bases\nBA-0-3-4,b.npz\nBA-0-5-2,b.npz+c.npz")
    settings = {"sweep": "sweep.csv", "task": "a.npz", "base_arch": "NN-8-6-4", "repetitions": 1}
    settings |= {"controls": "none", "search_rates": (), "max_epochs": 2, "base_max_epochs": 2}
    expected = aj.run("cpu", **settings).rows
    # Bases are read in the order of their digests, which any difference in rounding could change.
    for row in expected:
        if not row.bases:
            shutil.copytree(Path("cpu/runs", row.run), Path("gpu/runs", row.run))

    request.getfixturevalue("on_a_gpu")
    packs, execute = [], workers.execute
    monkeypatch.setattr(scheduler, "opened", lambda: Devices("gpu", 1, 10**10))
    monkeypatch.setattr(workers, "execute", lambda j, *a: packs.append(len(j)) or execute(j, *a))
    outcome = aj.run("gpu", **settings)
    assert not outcome.failures and packs == [2]
    assert [row.run for row in outcome.rows] == [row.run for row in expected]
    for row in expected:
        ours, theirs = (
            aj.load(Path(each, row.model)).columns[-1].params for each in ("gpu", "cpu")
        )
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), ours, theirs)

"""Accelerators and JAX's options, on stand-ins. No test here needs a real GPU or TPU."""

import multiprocessing
import os

import jax
import numpy as np
import pytest
from samples import (
    TINY,
    assert_same_bits,
    blobs,
    flags,
    noise_dataset,
    problem,
    run_process,
    untrained,
)

import abstraction_jax as aj
from abstraction_jax import jax_state
from abstraction_jax.execution import devices, machine, scheduler, workers
from abstraction_jax.execution.devices import Devices
from abstraction_jax.models import layers
from abstraction_jax.models.column import Column
from abstraction_jax.stimulus import figures, generator, shapes
from abstraction_jax.training import batches, loop
from abstraction_jax.training.epoch import run_epoch

pytestmark = pytest.mark.usefixtures("without_plots")


def test_a_worker_without_its_device_trains_nothing_and_the_other_does_it_all(
    tmp_path, monkeypatch
):
    start = workers.Worker.__init__

    def first_expects_a_gpu(self, store, found, slot, on_each_gpu):
        start(self, store, found if slot else Devices("gpu", 1, None), slot, on_each_gpu)

    monkeypatch.setattr(workers.Worker, "__init__", first_expects_a_gpu)
    notes = []
    outcome = aj.run(tmp_path, resources=aj.Resources(workers=2), listener=notes.append, **TINY)
    assert not outcome.failures and len(outcome.rows) == 3
    assert sum("got the cpu in place of its gpu" in str(note) for note in notes) == 1


def test_a_missing_platform_is_one_message(tmp_path):
    hidden = {"JAX_PLATFORMS": "cuda", "CUDA_VISIBLE_DEVICES": ""}
    done = run_process(*flags(base_arch="CNN-4-4-4"), cwd=tmp_path, env=os.environ | hidden)
    assert done.returncode == 2 and "found no device" in done.stderr
    assert "Traceback" not in done.stderr and "__main__" not in done.stderr


def test_a_process_that_holds_an_accelerator_starts_no_worker(tmp_path, monkeypatch):
    jax.devices()
    monkeypatch.setattr(scheduler, "opened", lambda: Devices("gpu", 1, 10**10))
    monkeypatch.setattr(workers, "_spawn", None)
    assert len(aj.run(tmp_path, resources=aj.Resources(), **TINY).rows) == 3


@pytest.mark.parametrize(("visible", "chips"), [("", ["0", "1", "2", "3"]), ("2,3", ["2", "3"])])
def test_tpu_workers_get_a_chip_each_and_the_probe_stays_on_its_host(visible, chips, monkeypatch):
    class Probe:
        kill = join = close = lambda self: None

        def recv(self):
            return Devices("tpu", 2, 10**10)  # One chip, with two devices.

    def spawn(target, variables):
        assert (variables["TPU_PROCESS_BOUNDS"], variables["TPU_VISIBLE_CHIPS"]) == (
            "1,1,1",
            chips[0],
        )
        return Probe(), Probe()

    monkeypatch.setenv("TPU_VISIBLE_CHIPS", visible)
    monkeypatch.setattr(devices, "num_available_tpu_chips_and_device_id", lambda: (4, None))
    monkeypatch.setattr(workers, "_spawn", spawn)
    found = workers.probe_devices()
    assert [
        devices.confinement(found, i)["TPU_VISIBLE_CHIPS"] for i in range(found.number)
    ] == chips


def test_jaxs_options_change_neither_images_nor_networks():
    def made():
        model = aj.train(*blobs(), arch="NN-8-6", max_epochs=1)
        return aj.stimuli("ang_crs", 50).images, model.columns[0].params

    usual = made()
    with jax.enable_x64(True), jax.threefry_partitionable(False):
        assert_same_bits(made(), usual)


@pytest.mark.filterwarnings("ignore:os.fork", "ignore:This process")
def test_a_process_that_was_forked_after_use_raises_and_does_not_hang():
    x, y = blobs()
    model = aj.train(x, y, arch="NN-8-6", max_epochs=1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for call in ((aj.predict, (model, x)), (aj.train, (x, y)), (aj.stimuli, ("ang_crs", 2))):
            with pytest.raises(aj.UserError, match="forked"):
                pool.apply_async(*call).get(60)


def test_the_generator_and_the_epoch_lower_for_accelerators():
    key, setting = jax.random.key(0), problem("NN-7-6-5", noise_dataset())
    segments = np.zeros((16, 2, 2, 2), np.float32)
    calls = {
        figures._propose: (shapes.ANGLE, key, shapes.Limits(32.0, 0.35), np.arange(1)),
        generator._draw: (segments, key, 0, 0.5, 8.0, False, True, 16),
        run_epoch: (setting.learner, *loop.epoch_arguments([setting.start()], 1)),
    }
    for function, arguments in calls.items():
        exported = jax.export.export(function, platforms=["cuda", "tpu"])(*arguments)
        assert exported.platforms == ("cuda", "tpu") and exported.mlir_module_serialized


def test_an_accelerator_computes_the_activations_that_the_host_would_gather(monkeypatch):
    data = noise_dataset(train=620)  # It ends in part of a chunk.
    first = untrained("NN-6-5-4", data)
    setting = problem("BA-0-3-3", data, [first, untrained("BA-0-7-2", data, [first])])
    on_the_host = setting.start().inputs.train
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    monkeypatch.setattr(Column, "activations", None)
    found = setting.start().inputs.train
    ours, theirs = (each.batch(np.arange(620)).inputs.lateral for each in (found, on_the_host))
    assert found.examples is None and ours.keys() == theirs.keys() == {1, 2, 3}
    for depth, units in theirs.items():
        np.testing.assert_allclose(ours[depth], units, atol=1e-5)


def test_a_cpu_gathers_activations_even_before_jax_has_opened_it(monkeypatch):
    data = noise_dataset()
    setting = problem("BA-0-3", data, [untrained("NN-6-4", data)])
    monkeypatch.setattr(jax_state, "has_opened_devices", lambda: False)
    monkeypatch.setattr(batches, "_all_activations", None)
    assert setting.start().inputs.train.cached[0].keys() == {1, 2}


@pytest.mark.parametrize("pack", [1, 2])
def test_a_gpus_program_trains_the_network_that_the_cpus_does(pack, monkeypatch):
    data = noise_dataset(train=28, shape=(32, 32, 1))  # Seven steps are not a whole launch.
    setting = problem("NN-30-6", data, batch_size=4, sparsity=0)  # A large kernel and small ones.

    def after_an_epoch():
        run_epoch.clear_cache()
        groups = next(loop.train(setting.learner, [setting.start() for _ in range(pack)]))
        return groups[-1].state.params

    expected = after_an_epoch()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    fused, fusible = [], layers._gpu_products
    monkeypatch.setattr(layers, "_gpu_products", lambda *a: fused.append(a) or fusible(*a))
    found = after_an_epoch()
    assert fused
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), found, expected)


def test_a_quota_of_cgroup_v1_limits_the_workers(tmp_path, monkeypatch):
    (folder := tmp_path / "cpu,cpuacct" / "job").mkdir(parents=True)
    (tmp_path / "membership").write_text("3:cpu,cpuacct:/job")
    for place, quota in ((folder.parent, -1), (folder, 300_000)):
        (place / "cpu.cfs_quota_us").write_text(str(quota))
        (place / "cpu.cfs_period_us").write_text("100000")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert machine.cores() == 3

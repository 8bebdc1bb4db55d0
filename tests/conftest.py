import gc
import importlib.metadata
import os
import shutil
import tempfile

import hypothesis
import pytest

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("quick")


def pytest_configure(config):
    # Compiling takes most of the suite's time, so all its processes share a cache, which by default
    # lasts one run, and skip the slow optimisations. This must happen before JAX is imported.
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    for threads in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):  # Each core already has a process.
        os.environ.setdefault(threads, "1")
    # Many tests compare bits, or start workers beside a process that has used JAX.
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Its processes may share one GPU.
    # Tracing makes millions of small objects, and each full collection walks through all of them.
    gc.set_threshold(100_000)
    if not hasattr(config, "workerinput"):
        if importlib.metadata.version("jaxlib").startswith("0.10."):  # Later ones lack the flag.
            os.environ["XLA_FLAGS"] = "--xla_cpu_use_fusion_emitters=false"
        folder = tempfile.mkdtemp()
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", folder)
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    config.addinivalue_line("filterwarnings", "ignore:Error reading persistent compilation cache")


@pytest.fixture(autouse=True)
def usual_cache(tmp_path_factory, monkeypatch):
    """Keeps the tests out of the user's own cache of activations."""
    folder = tmp_path_factory.mktemp("cache") / "activations"
    monkeypatch.setattr("abstraction_jax.store.pretrained.usual_cache", lambda: folder)
    return folder


@pytest.fixture
def without_plots(monkeypatch):
    """Leaves the report's plots unrendered, since that takes longer than a tiny training."""
    monkeypatch.setattr("abstraction_jax.report.plots.charts._saved", lambda *_, **__: b"")


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in a new folder. Returns status, stdout and stderr."""
    from abstraction_jax.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = main(["--workers=0", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refused(command, tmp_path):
    """Runs a command that must stop with one line and no work done. Returns the line."""

    def run(*arguments):
        status, out, err = command(*arguments)
        assert (status, out, err.count("\n")) == (2, "", 1), err
        assert not (tmp_path / "workdir").exists()
        return err

    return run

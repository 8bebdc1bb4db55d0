"""The unattended check of an accelerator must not break unnoticed, nor pass what is wrong."""

import time
from pathlib import Path

import numpy as np
import pytest
from samples import REPOSITORY


@pytest.fixture(autouse=True)
def benchmarks(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(REPOSITORY)
    monkeypatch.chdir(tmp_path)


def test_the_check_of_a_base_runs():
    pytest.importorskip("onnxruntime")
    from benchmarks import accelerator_checks

    outputs = accelerator_checks.CHECKS["ONNX base"].run()
    np.testing.assert_array_equal(outputs.pop("answers"), accelerator_checks.LABELS)
    assert outputs["embedding"].shape == (12, 64)


@pytest.mark.parametrize(
    ("found", "outcome"),
    [
        (1.0001, "passed"),
        (1.01, "failed: it differs in CNN"),
        (np.nan, "failed: it differs in CNN"),
    ],
)
def test_a_difference_from_the_cpu_fails_its_check(found, outcome, monkeypatch):
    from benchmarks import accelerator

    def run(arguments, deadline, on_the_cpu):
        arrays = {"NN": [1.0], "CNN": [1.0 if on_the_cpu else found]}
        np.savez(Path(arguments[-1], "outputs"), **arrays, device="gpu", peak_gb=1)

    monkeypatch.setattr(accelerator, "_run", run)
    assert accelerator._checked("columns", 0)[1] == outcome


def test_a_check_that_is_late_fails_without_raising():
    from benchmarks import accelerator

    assert accelerator._checked("columns", time.monotonic())[1] == "failed: it ran out of time"

"""Stored closed forms, with an ONNX base and unnamed columns. Never regenerate a fixture."""

import numpy as np
import pytest
from samples import REPOSITORY, read_csv

import abstraction_jax as aj

FIXTURE = REPOSITORY / "tests" / "fixtures" / "format_3"


def test_it_predicts_as_it_did():
    pytest.importorskip("onnxruntime", reason="ONNX bases need the onnx extra")
    model, rows = aj.load(FIXTURE / "closed_form.npz"), read_csv(FIXTURE / "closed_form.csv")
    answers = aj.predict(model, FIXTURE / "set.npz")
    stored = [[float(row[f"p_{label}"]) for label in answers.classes] for row in rows]
    assert model.names == [None, None, "solved"]
    np.testing.assert_allclose(answers.probabilities, stored, atol=1e-4)


def test_one_of_format_4_predicts_as_it_did_and_can_be_updated():
    pytest.importorskip("onnxruntime", reason="ONNX bases need the onnx extra")
    folder, data = FIXTURE.with_name("format_4"), np.load(FIXTURE / "set.npz")
    model, rows = aj.load(folder / "closed_form.npz"), read_csv(folder / "closed_form.csv")
    answers = aj.predict(model, data["x"])
    stored = [[float(row[f"p_{label}"]) for label in answers.classes] for row in rows]
    np.testing.assert_allclose(answers.probabilities, stored, atol=1e-4)
    assert np.mean(np.abs(answers.novelty - [float(row["novelty"]) for row in rows])) < 0.02
    assert len(aj.review(aj.update(model, data["x"][24:30], data["y"][24:30]))) == 30

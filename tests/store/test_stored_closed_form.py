"""What only format 3 can hold: a closed form, an ONNX base and unnamed columns."""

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

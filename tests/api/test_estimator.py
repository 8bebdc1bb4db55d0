"""BlockClassifier, as scikit-learn uses an estimator."""

import numpy as np
import pandas as pd
import pretrained_samples as made
import pytest
from samples import blobs
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import abstraction_jax as aj
from abstraction_jax.models.pretrained.onnx_model import OnnxModel

SMALL = {"arch": "NN-8", "learning_rate": 0.03, "max_epochs": 20}
X, Y = blobs(60, shape=(4,))


@pytest.mark.parametrize("settings", [SMALL, {"arch": "LINEAR"}])
def test_it_passes_scikit_learns_checks(settings):
    check_estimator(aj.BlockClassifier(**settings), on_skip=None)


def test_it_is_train_with_other_names():
    frame, names = pd.DataFrame(X, columns=list("abcd")), np.array(["no", "yes"])[Y]
    fitted = aj.BlockClassifier(random_state=3, **SMALL).fit(frame, names)
    assert fitted.model_.ids == aj.train(frame, names, seed=3, **SMALL).ids
    assert fitted.score(frame[list("dcba")], names) > 0.9
    with pytest.raises(aj.UserError, match="learning_rate"):
        aj.BlockClassifier(learning_rate=-1).fit(X, Y)


def test_a_search_over_a_pipeline_runs_in_two_processes():
    base = aj.train(X, Y, **SMALL)
    block = aj.BlockClassifier(bases=base, **SMALL | {"arch": "BA-4"})
    grid = {"blockclassifier__learning_rate": [1e-9, 0.03]}
    search = GridSearchCV(make_pipeline(StandardScaler(), block), grid, cv=2, n_jobs=2, refit=False)
    assert search.fit(X, Y).best_params_ == {"blockclassifier__learning_rate": 0.03}


def test_cross_validation_runs_a_base_once_for_each_photo(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime", reason="ONNX bases need the onnx extra")
    paths = sorted(made.photo_folder(tmp_path / "photos", train=64).glob("train/*/*"))
    prepared, prepare = [], OnnxModel.prepare
    monkeypatch.setattr(OnnxModel, "prepare", lambda *given: prepared.append(1) or prepare(*given))
    block = aj.BlockClassifier(bases=made.write_classifier(tmp_path / "net.onnx"))
    scores = cross_val_score(block, paths, [path.parent.name for path in paths], cv=2)
    assert scores.mean() > 0.9 and len(prepared) == len(paths)

"""Files of each released format open whole. Never regenerate a fixture: add a migration."""

import shutil

import numpy as np
import pytest
from samples import REPOSITORY, read_csv

import abstraction_jax as aj

RELEASED_FORMATS = (1, 2, 3)


@pytest.fixture(autouse=True, params=RELEASED_FORMATS)
def version(request, tmp_path):
    fixture = REPOSITORY / "tests" / "fixtures" / f"format_{request.param}"
    shutil.copytree(fixture, tmp_path, dirs_exist_ok=True)
    return request.param


def test_a_model_predicts_as_it_did(tmp_path):
    model = aj.load(tmp_path / "model.npz")
    assert model.tasks == ["set", "set:rotate=30:permute=1"]
    for task, name in zip(model.tasks, ("first.csv", "second.csv"), strict=True):
        rows, answers = read_csv(tmp_path / name), aj.predict(model, tmp_path / "set.npz", task)
        assert answers.labels.tolist() == [row["label"] for row in rows]
        stored = [[float(row[f"p_{label}"]) for label in answers.classes] for row in rows]
        np.testing.assert_allclose(answers.probabilities, stored, atol=1e-5)


def test_a_work_directory_gives_its_results_again(command, tmp_path, version):
    stored = read_csv(tmp_path / "workdir" / "results.csv")
    (tmp_path / "workdir" / "results.csv").unlink()
    assert command("--mode=report")[0] == 0
    rebuilt = read_csv(tmp_path / "workdir" / "results.csv")
    rebuilt = [row | {"format": str(version)} for row in rebuilt]
    assert [{name: row[name] for name in stored[0]} for row in rebuilt] == stored
    assert "after learning" in (tmp_path / "workdir" / "report.html").read_text()


def test_a_results_file_is_read_by_itself(tmp_path):
    rows = aj.write_report(tmp_path / "new", tmp_path / "workdir" / "results.csv")
    assert [(r.method, r.dropout) for r in rows if not r.trial] == [("scratch", 0), ("block", 0)]


def test_a_work_directorys_runs_are_reused_and_its_checkpoint_resumed(command, version):
    plan = "1 to train and 2 to reuse" if version == 1 else "4 to train and 4 to reuse"
    assert plan in command("--flagfile=job.flags", "--dry_run")[1]
    status, _, log = command("--flagfile=job.flags")
    assert status == 0 and "resuming after epoch 1" in log

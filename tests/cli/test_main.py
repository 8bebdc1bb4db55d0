"""The real command line, end to end."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from samples import TINY, flags, read_csv

import abstraction_jax as aj
from abstraction_jax.store.workdir import Store
from abstraction_jax.training import problem
from abstraction_jax.training.epoch import initial_state

pytestmark = pytest.mark.usefixtures("without_plots")

COLUMNS = (
    "task arch bases method condition train_size test_size seed repetition trainable_params "
    "epochs best_epoch valid_error test_error seconds model"
)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A finished job, trained by two workers on two virtual devices."""
    folder = tmp_path_factory.mktemp("job")
    script = (
        "import sys; from abstraction_jax.main import main; from jax._src import xla_bridge;"
        "status = main(sys.argv[1:]); assert not xla_bridge.backends_are_initialized();"
        "sys.exit(status)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *flags(repetitions=2, workers=2, out="best.npz")],
        cwd=folder,
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return folder, done


@pytest.fixture
def finished(job, tmp_path):
    shutil.copytree(job[0] / "workdir", tmp_path / "workdir")
    return tmp_path / "workdir"


def test_a_job_prints_its_table_and_logs_plain_lines(job):
    _, done = job
    assert all(words in done.stdout for words in ("BA-0-0-4", "scratch", "8,292", "the block "))
    assert max(map(len, done.stdout.splitlines())) <= 100
    assert "left in all" in done.stderr
    assert "[3/3]" in done.stderr and not set("\r\x1b") & set(done.stderr)


def test_predicting_imports_nothing_that_only_training_needs(job, tmp_path):
    np.save(inputs := tmp_path / "x.npy", aj.stimuli("ang_crs", 1).images)
    line = [sys.executable, "-X", "importtime", "-m", "abstraction_jax", "--mode=predict"]
    line += [f"--model={job[0] / 'best.npz'}", f"--inputs={inputs}"]
    imports = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert " jax\n" in imports and not re.search("matplotlib|optax|scipy.optimize", imports)


def test_results_have_a_row_for_each_network(job):
    rows = read_csv(job[0] / "workdir" / "results.csv")
    assert set(COLUMNS.split()) <= set(rows[0])
    assert [(row["task"], row["method"], row["bases"], row["repetition"]) for row in rows] == [
        ("ang_crs", "scratch", "", "0"),
        ("ang_crs", "scratch", "", "1"),
        ("blt_srp", "scratch", "", "0"),
        ("ang_crs", "block", "blt_srp", "0"),
        ("ang_crs", "block", "blt_srp", "1"),
    ]
    assert len({row["condition"] for row in rows}) == 3
    assert {row["device"] for row in rows} == {"cpu:0", "cpu:1"}
    assert {row["precision"] for row in rows} == {"float32"}
    assert [row["forgetting"] for row in rows] == ["", "", "", "0.0", "0.0"]


def test_each_model_file_has_the_errors_of_its_row(job):
    for row in read_csv(job[0] / "workdir" / "results.csv"):
        model = aj.load(job[0] / "workdir" / row["model"])
        for split in ("valid", "test"):
            images, labels, _ = aj.stimuli(row["task"], 50, split)
            assert aj.evaluate(model, images, labels).error == float(row[f"{split}_error"])


def test_out_is_the_best_repetition_on_validation_data(job):
    blocks = [row for row in read_csv(job[0] / "workdir" / "results.csv") if row["bases"]]
    store = Store(job[0] / "workdir")
    best = min(blocks, key=lambda row: store.result(row["run"]).history.best)
    assert aj.load(job[0] / "best.npz").ids == aj.load(job[0] / "workdir" / best["model"]).ids


def test_the_report_is_self_contained(job):
    page = (job[0] / "workdir" / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") > 4
    assert "Test error on the old tasks" in page


def test_the_report_shows_what_was_learned_and_saves_each_plot_as_a_pdf(job):
    page = (job[0] / "workdir" / "report.html").read_text()
    captions = re.findall(r'class="plot".*?<figcaption>(.*?)<', page, re.DOTALL)
    plots = sorted((job[0] / "workdir" / "tables").glob("*.png"))
    assert len(set(captions)) == len(plots)
    assert "reliance" in page and len(re.findall(r"\d units \(column ", page)) >= 2
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in plots)


def test_a_second_command_trains_only_what_is_new(finished, command):
    before = (finished / "results.csv").read_bytes()
    assert command(*flags(repetitions=2))[::2] == (0, "")
    assert (finished / "results.csv").read_bytes() == before

    assert "2 to train and 1 to reuse" in command(*flags(learning_rate=0.02), "--dry_run")[1]
    status, _, log = command(*flags(learning_rate=0.02))
    assert status == 0 and "to train: 2." in log
    assert len(read_csv(finished / "results.csv")) == 7
    assert "learning_rate=0.02" in command("--mode=report")[1]


def test_repetitions_added_later_are_new_networks(finished, command):
    def weights():
        blocks = [row for row in read_csv(finished / "results.csv") if row["bases"]]
        return [aj.load(finished / row["model"]).ids[-1] for row in blocks]

    earlier = weights()
    assert command(*flags(repetitions=4, controls="none"))[0] == 0
    assert weights()[:2] == earlier and len(set(weights())) == 4


def test_a_dry_run_writes_nothing(command, tmp_path):
    assert "3 to train" in command(*flags(), "--dry_run")[1]
    assert not list(tmp_path.iterdir())


def test_a_repetition_that_diverges_is_named_and_the_others_finish(command, tmp_path, monkeypatch):
    def second_is_spoilt(*arguments):
        state = initial_state(*arguments)
        return state._replace(params=jax.tree.map(lambda a: a.at[1].set(np.nan), state.params))

    monkeypatch.setattr(problem, "initial_state", second_is_spoilt)
    job = flags(arch="NN-8-6-4", bases=None, repetitions=3, out="best.npz")
    for _ in ("trained", "reused"):
        status, out, log = command(*job)
        assert status == 1 and "repetition 1 diverged in epoch 1" in log
        assert "diverged" in out and "nan" not in out.lower()
    rows = read_csv(tmp_path / "workdir" / "results.csv")
    assert [(row["diverged"], row["epochs"]) for row in rows][:2] == [("False", "2"), ("True", "1")]
    assert np.isfinite(aj.predict(aj.load("best.npz"), np.zeros((1, 32, 32))).probabilities).all()


def test_run_takes_a_memory_budget(tmp_path):
    with pytest.raises(aj.UserError, match="more memory than the budget"):
        aj.run(tmp_path, memory_gb=0.5, **TINY)


def test_a_damaged_model_is_never_replaced(finished, command):
    base = finished / read_csv(finished / "results.csv")[2]["model"]
    base.write_bytes(base.read_bytes()[:-99])
    status, _, log = command(*flags(arch="BA-0-4-4"))
    assert status == 1 and f"delete workdir/runs/{base.parent.name}" in log


def test_damaged_data_is_built_again(finished, command):
    (path,) = finished.glob("data/ang_crs-*/train-100/inputs.npy")
    intact = path.read_bytes()
    path.write_bytes(intact[:-1] + bytes([intact[-1] ^ 1]))
    status, _, log = command(*flags(learning_rate=0.02))
    assert status == 0 and "damaged" in log and path.read_bytes() == intact


def test_a_users_own_files_are_not_overwritten(refused, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    assert "not a work directory" in refused(*flags(workdir="."))
    assert "not a model file" in refused(*flags(out="results.csv"))
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_a_newer_work_directory_is_refused(finished, command):
    (finished / "workdir.json").write_text('{"format": 99}')
    status, _, log = command(*flags())
    assert status == 2 and "newer format 99" in log


def test_stimuli_are_exported(command, tmp_path):
    for name in ("x.npz", "x.png"):
        assert command("--mode=stimuli", "--task=ang_crs", "--count=7", f"--out={name}")[0] == 0
    with np.load(tmp_path / "x.npz") as made:
        assert made["images"].shape == (7, 32, 32) and made["labels"].tolist() == [0, 1] * 3 + [0]
        assert np.isnan(made["segments"]).all(axis=(2, 3)).tolist() == [[0, 0, 1, 1]] * 7
        corner = np.asarray(Image.open(tmp_path / "x.png"))[:96:3, :96:3]
        np.testing.assert_array_equal(corner, made["images"][0])


def test_a_report_from_results_alone_keeps_them(finished, command):
    shutil.rmtree(finished / "runs")
    (finished / "report.html").unlink()
    before = (finished / "results.csv").read_bytes()
    assert command("--mode=report")[0] == 0
    assert (finished / "results.csv").read_bytes() == before
    assert "BA-0-0-4" in (finished / "report.html").read_text()


def test_merged_rows_outlast_the_next_command(finished, command, tmp_path):
    header, row, *_ = (finished / "results.csv").read_text().splitlines()
    run = read_csv(finished / "results.csv")[0]["run"]
    (tmp_path / "other.csv").write_text(f"{header}\n{row.replace(run, 'elsewhere')}\n")
    assert command("--mode=report", "--results=other.csv")[0] == command(*flags())[0] == 0
    assert "elsewhere" in [row["run"] for row in read_csv(finished / "results.csv")]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text('{"form')])
def test_a_lost_or_damaged_note_strands_no_finished_run(damage, finished, command):
    for path in (finished / "workdir.json", *finished.glob("asked/*.json")):
        damage(path)
    assert "5 done" in command("--mode=status")[1]
    assert command(*flags(repetitions=2))[::2] == (0, "")


def test_a_missing_model_is_noticed(finished, command):
    next(finished.glob("runs/*/model.npz")).unlink()
    assert "1 failed" in command("--mode=status")[1]
    status, _, log = command(*flags(repetitions=2))
    assert status == 2 and "model.npz is missing" in log

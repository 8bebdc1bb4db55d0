import re
import subprocess
import sys

import pytest
from samples import REPOSITORY, flags

import abstraction_jax as aj
from abstraction_jax.cli import flags as command_line
from abstraction_jax.errors import UserError
from abstraction_jax.planning.options import OPTIONS

LAUNCH_FILES = sorted((REPOSITORY / "launch").glob("*.flags"))


def parse(tmp_path, text):
    (tmp_path / "job.flags").write_bytes(text.encode())
    return command_line.parse([f"--flagfile={tmp_path / 'job.flags'}"])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff--task=ang_crs\n--seed=3\n",
        "--task=ang_crs\r\n\r\n  # a note\r\n\t--seed=3  \r\n",
        "--task=ang_crs # a note\n--seed=3\t# it's --seed=4 next",
        "--task=\"ang_crs\"\n--seed='3' # a note",
        "--task = ang_crs\n--seed=1\n--seed=3",
    ],
)
def test_flag_files_as_people_write_them_work_as_meant(text, tmp_path):
    assert parse(tmp_path, text).settings == {"task": "ang_crs", "seed": 3}


@pytest.mark.parametrize(
    "line",
    [
        "seed=3",
        "--dry_run false",
        "--seed 3",
        "--seed",
        "--task=ang_crs --seed=3",
        "--task=ang_crs #note",
        "--task=ang_crs \\",
        '--task="ang_crs',
        "--learning_rate=nan",
        "--learning_rate=inf",
        "--train_size=2.5",
        "--sead=3",
    ],
)
def test_other_slips_are_refused_with_their_text(line, tmp_path):
    with pytest.raises(UserError) as error:
        parse(tmp_path, f"# A job\n{line}\n--arch=NN-5")
    assert f"line 2 ({line})" in str(error.value)


def test_values_keep_their_spaces_and_quoted_hashes(tmp_path):
    command = parse(tmp_path, "--task=Zoé's photos\n--workdir='run #2'\n--out=a#b.npz")
    assert (command.settings["task"], command.workdir) == ("Zoé's photos", "run #2")
    assert command.out == "a#b.npz"


def test_a_nested_flag_file_is_found_beside_its_parent(tmp_path):
    (tmp_path / "common.flags").write_text("--seed=3")
    assert parse(tmp_path, "--flagfile=common.flags").settings == {"seed": 3}
    with pytest.raises(UserError, match="includes itself"):
        parse(tmp_path, "--flagfile=job.flags")


def test_a_tilde_means_home(command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert command("--mode=stimuli", "--task=ang_crs", "--count=4", "--out=~/x.npz")[0] == 0
    assert (tmp_path / "home" / "x.npz").exists()


@pytest.mark.parametrize("path", LAUNCH_FILES, ids=lambda path: path.stem)
def test_every_launch_file_parses_from_any_folder(path, command):
    assert path.read_text().startswith("# ")
    argument = f"--flagfile=launch/{path.name}"
    assert command_line.parse([argument]).mode == "train"
    if "fashion" not in path.name:
        job = ["--flagfile=launch/ba_0_0_50.flags"] if path.stem == "rejecting" else []
        status, out, _ = command(*job, argument, "--dry_run")
        assert status == 0 and " to train and 0 to reuse" in out


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"task": "ang_cross"}, "Did you mean ang_crs?"),
        ({"bases": "blt_shrp"}, "Did you mean blt_srp?"),
        ({"task": None}, "--task"),
        ({"arch": "NN-20-x"}, "'NN-20-x'"),
        ({"arch": "BA-0-4-4", "base_arch": "NN-8"}, "BA-0-4-4 has no input"),
        ({"bases": None}, "needs bases"),
        ({"arch": "NN-8"}, "cannot read bases"),
        ({"arch": "BA-99999-99999"}, "limit"),
        ({"train_size": 10**12}, "train_size"),
        ({"base_test_size": 0}, "base_test_size"),
        ({"repetitions": -1}, "repetitions"),
        ({"seed": 2**32}, "seed"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"controls": "scrach"}, "Did you mean scratch?"),
        ({"controls": "all", "bases": None, "arch": None}, "need --bases"),
        ({"activation": "sigmod"}, "Did you mean sigmoid?"),
        ({"window": 5}, "BA-0-0-4 has no setting window"),
        ({"base_arch": "CNN-8"}, "no convolution"),
        ({"base_arch": "CNN-4-4", "base_stride": 0}, "stride"),
        ({"base_arch": "RBF-8-8"}, "one hidden layer"),
        ({"base_arch": "RBF-8", "base_pretrain_epochs": 1}, "pretrain_epochs"),
        ({"dropout": 1}, "dropout"),
        ({"best_bases": 2}, "only 1"),
        ({"search_rates": "0.1,fast"}, "'fast'"),
        ({"search_rates": "0"}, "learning_rate"),
        ({"controls": "ewc", "ewc_strength": -1}, "ewc_strength"),
        ({"memory_gb": 0.5}, "memory"),
        ({"mode": "trian"}, "Did you mean train?"),
        ({"inputs": "x.npz"}, "--mode=predict"),
        ({"workdir": "gs://bucket/runs"}, "Mount it"),
        ({"out": "."}, "is a folder"),
        ({"flagfile": "none.flags"}, "none.flags"),
    ],
)
def test_bad_settings_get_one_message_before_any_work(change, words, refused):
    assert words in refused(*flags(**change))


def test_a_value_after_a_switch_is_not_lost(refused):
    assert "'false'" in refused(*flags(), "--dry_run", "false")


def test_help_fits_two_screens_and_helpfull_lists_every_flag(command):
    status, out, _ = command("--help")
    assert status == 0 and out.count("\n") <= 48 and "--bases" in out and "--momentum" not in out
    out = command("--helpfull")[1]
    assert all(f"--{name} " in out or f"--[no]{name} " in out for name in OPTIONS)
    assert max(map(len, out.splitlines())) <= 100
    assert command("--version")[1] == f"abstraction-jax {aj.__version__}\n"


@pytest.mark.parametrize("flag", ["--help", "--version", "--tsak=x"])
def test_help_and_mistakes_wait_for_no_large_library(flag):
    line = [sys.executable, "-X", "importtime", "-m", "abstraction_jax", flag]
    log = subprocess.run(line, capture_output=True, text=True).stderr
    imported = set(re.findall(r"\| +(\w+)$", log, re.MULTILINE))
    assert "absl" in imported and not imported & {"jax", "numpy", "PIL", "scipy"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--flagfile=launch/paper.flags", "--train_size=2000"], "--train_size would be ignored"),
        (["--train_size=500", "--flagfile=launch/quick.flags"], "Put it after --flagfile"),
        (["--task=ang_crs", "--image_size=8"], "--image_size would be ignored"),
        (["--task=ang_crs", "--bases=blt_srp", "--ewc_strength=3"], "--ewc_strength would be"),
        (["--task=crs_ncrs", "--pair_reach=1"], "Give --nounrelated_pair too"),
        (["--task=ang_crs", "--overwrite"], "needs --out"),
        (["--mode=stimuli", "--task=ang_crs", "--train_size=4"], "belongs to --mode=train"),
    ],
)
def test_a_typed_flag_is_never_ignored(arguments, words, refused):
    assert words in refused(*arguments)


def test_a_sweeps_cells_win_where_a_typed_flag_serves_other_rows(command, tmp_path):
    (tmp_path / "sweep.csv").write_text("table,task,train_size\na,ang_crs,300\nb,blt_srp,\n")
    line = ("--sweep=sweep.csv", "--train_size=200", "--dry_run")
    status, out, _ = command(*line)
    assert status == 0 and " 300 " in out and " 200 " in out
    assert command(*line, "--tables=a")[0] == 2

import doctest
import re

import jax
import numpy as np
import pytest
from samples import REPOSITORY, blobs, read_csv

import abstraction_jax as aj
from abstraction_jax.cli import usage
from abstraction_jax.data import kinds as input_kinds
from abstraction_jax.data.cuts import Cut
from abstraction_jax.data.examples import UNSPLIT, Examples
from abstraction_jax.data.kinds.contract import Reading
from abstraction_jax.data.user_data import UserData
from abstraction_jax.models import architecture, kinds
from abstraction_jax.store.results import COLUMNS

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.rglob("*.md"))]
FUNCTIONS = [name for name in aj.__all__ if name.islower() and not name.startswith("_")]


@pytest.fixture(scope="module")
def model():
    return aj.train(*blobs(), name="blobs", arch="NN-8", max_epochs=40)


def code(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_python_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in code(DOCS / "python.md", "python"):
        exec(example, names)
    answers, error = capsys.readouterr().out.splitlines()
    assert answers == "['low', 'high'] [0 1 2 3 4]" and float(error) < 20
    assert names["accuracy"] > 0.9


@pytest.mark.parametrize("name", [*FUNCTIONS, "Block", "BlockClassifier"])
def test_a_docstrings_example_runs(name, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = blobs()
    np.savez("blobs.npz", x=x, y=y)
    names = {"aj": aj, "jax": jax, "jnp": jax.numpy, "x": x, "y": y, "model": model}
    example = doctest.DocTestParser().get_doctest(getattr(aj, name).__doc__, names, name, "", 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert tried and not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_and_flags_in_the_docs_exist(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for command in re.findall(
        r"abstraction(?:_jax\.main|-jax) ([^`\n]*)", text.replace("\\\n", "")
    ):
        for name in re.findall(r"(?<!\S)--(\w+)", re.sub(r'"[^"]*"', "", command)):
            assert name in ("help", "helpfull", "version") or re.search(
                rf"--(\[no\])?{name}\b", usage.full_help()
            ), name
    for path in re.findall(r"launch/\w+\.\w+", text):
        assert (REPOSITORY / path).exists(), path


def test_the_pipeline_example_runs(capsys):
    exec(*code(DOCS / "your-data.md", "python"), {})
    assert capsys.readouterr().out == "['rose' 'iris']\n"


def test_the_example_sweep_is_valid(command, tmp_path):
    (tmp_path / "sweep.csv").write_text(*code(DOCS / "reference.md", "csv"))
    assert "22 to train" in command("--sweep=sweep.csv", "--dry_run")[1]


def test_the_reference_explains_every_column_of_the_results():
    names = list(COLUMNS)
    settings = names[names.index("optimizer") + 1 : names.index("fold")]
    text = (DOCS / "reference.md").read_text()
    assert [name for name in names if f"`{name}`" not in text and name not in settings] == []


def test_a_new_kind_of_column_takes_one_file_and_one_line(tmp_path, monkeypatch):
    (tmp_path / "residual.py").write_text(code(DOCS / "architecture.md", "python")[-1])
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
    record = re.search(r'`"RES": (.*?)`', (DOCS / "architecture.md").read_text())[1]
    monkeypatch.setitem(architecture.KINDS, "RES", eval(record, vars(architecture)))
    x, y = blobs()
    aj.save(aj.train(x, y, arch="RES-6-6", max_epochs=40), tmp_path / "base.npz")
    assert aj.evaluate(aj.load(tmp_path / "base.npz"), x, y).error < 10


def test_a_new_kind_of_input_takes_one_file_and_one_line(tmp_path, monkeypatch):
    names = {}
    exec(code(DOCS / "architecture.md", "python")[-2], names)
    monkeypatch.setattr(input_kinds, "KINDS", {"tunes": names["Tunes"], **input_kinds.KINDS})
    paths, notes = [tmp_path / f"{row}.tune" for row in range(12)], np.arange(7) ** 2
    for row, path in enumerate(paths):
        np.savetxt(path, notes * (row % 10), "%d")
    given = {UNSPLIT: Examples("tunes", paths, np.arange(12) % 2, kind="tunes")}
    tunes = UserData.decode("tunes", given, Reading(kinds=frozenset(["tunes"])))
    assert "read as tunes" in tunes.describe()[0] and "Copies" in tunes.describe()[2]
    test = tunes.task(Cut("tunes"), {}).test.originals
    assert test.shown(0) == str(test.example(0)) == str(notes * (test.rows[0] % 10))


def test_the_tutorials_commands_run(command, tmp_path):
    x, y = blobs(1000, classes=10)
    np.savez(tmp_path / "small.npz", x=x, y=y)
    tutorial = "".join(code(DOCS / "your-data.md", "sh")).replace("\\\n", "")
    commands = re.findall(r"abstraction-jax (.*)", re.sub(r"\$\{?DATA\}?", "small.npz", tutorial))
    assert len(commands) == 4
    (tmp_path / "brief.flags").write_text("--max_epochs=1\n--controls=none")
    for line in commands:
        status, _, log = command(*line.split(), "--flagfile=brief.flags")
        assert status == 0, log
    assert len(read_csv(tmp_path / "labels.csv")) == 1000

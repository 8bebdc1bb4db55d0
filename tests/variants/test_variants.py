"""Users' own tasks, wirings, kinds and optimisers, as docs/variants.md shows them."""

import re
import shlex
import shutil
import textwrap

import jax
import numpy as np
import optax
import pytest
from samples import (
    REPOSITORY,
    TINY,
    assert_same_bits,
    blob_dataset,
    flags,
    problem,
    read_csv,
    run_process,
)

import abstraction_jax as aj
from abstraction_jax.execution.slurm import requests
from abstraction_jax.models import footprint
from abstraction_jax.planning.selection import Selection
from abstraction_jax.store import checkpoints
from abstraction_jax.training.fit import fit
from abstraction_jax.variants import registry
from abstraction_jax.variants.code import Code

pytestmark = pytest.mark.usefixtures("without_plots")

PAGE = (REPOSITORY / "docs" / "variants.md").read_text()
MINE = "\n\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
(SCRIPT,) = re.findall(r"```sh\n(.*?)```", PAGE.replace("\\\n", ""), re.DOTALL)
SHEET, TRAIN, EXAMPLES, EVALUATE = (shlex.split(line)[3:] for line in SCRIPT.splitlines())
SMALL = [
    *flags({name: value for name, value in TINY.items() if re.search("size|epoch", name)}),
    "--train_share=1",
    "--controls=none",
]


@pytest.fixture(autouse=True)
def nothing_loaded(monkeypatch):
    """Each test begins as a new process would."""
    monkeypatch.setattr(registry, "_variants", {})
    monkeypatch.setattr(registry, "_names", {})
    footprint._traced.cache_clear()


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The page's command, trained in a worker. The file leaves a mark whenever it runs."""
    folder = tmp_path_factory.mktemp("variants")
    (folder / "mine.py").write_text(f"{MINE}\nopen('ran', 'w').close()\n")
    done = run_process(*TRAIN, *SMALL, "--workers=1", cwd=folder)
    assert done.returncode == 0, done.stderr
    (folder / "ran").unlink()
    return folder


@pytest.fixture
def trained(job, tmp_path):
    return shutil.copytree(job, tmp_path, dirs_exist_ok=True)


def loaded(tmp_path, text, name):
    (tmp_path / "code.py").write_text(textwrap.dedent(text))
    return Code(tmp_path / "code.py").full_name(name)


def test_the_pages_commands_use_all_four(trained, command):
    base, block = read_csv(trained / "workdir" / "results.csv")
    names = (base["arch"], block["task"], block["network_settings"], block["optimizer"])
    expected = ("Normed-64-32-16", "parallel", "wiring=all_earlier", "clipped_adamw")
    assert tuple(re.sub("@[0-9a-f]{8}", "", name) for name in names) == expected
    # The hidden layer reads the base's 64 and 32 units, and the output also its last 16.
    assert int(block["trainable_params"]) == (96 + 1) * 50 + (50 + 112 + 1) * 2
    assert command(*SHEET)[0] == command(*EXAMPLES, "--count=50")[0] == 0
    assert f"Error {float(block['test_error']):.2f}%" in command(*EVALUATE)[1]


def test_nothing_stored_runs_code(trained, command):
    assert command("--mode=report", "--code=mine.py")[0] == command("--mode=status")[0] == 0
    for arguments in (EVALUATE[1:], flags(bases="model.npz")):
        status, _, log = command(*arguments)
        assert status == 2 and "Normed is defined in a user's own" in log and "--code" in log
    (trained / "sweep.csv").write_text("task,code\nparallel,mine.py\n")
    assert "column 'code'" in command("--sweep=sweep.csv")[2]
    assert not (trained / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "plan"),
    [
        ("import optax", "import math, optax  # A comment.\nUNUSED = 1", "0 to train and 2 to"),
        ("maxval=24", "maxval=25", "1 to train and 1 to"),
        ("norm(1.0)", "norm(2.0)", "1 to train and 1 to"),
        ("range(depth + 1,", "range(1 + depth,", "1 to train and 1 to"),
        ("nn.relu", "nn.gelu", "2 to train and 0 to"),
    ],
)
def test_an_edit_retrains_what_depends_on_it(old, new, plan, trained, command):
    (trained / "mine.py").write_text((trained / "mine.py").read_text().replace(old, new))
    _, out, log = command(*TRAIN, *SMALL, "--dry_run")
    assert plan in out, log


def test_a_model_needs_the_version_that_trained_it(trained, monkeypatch):
    monkeypatch.chdir(trained)
    (trained / "mine.py").write_text((trained / "mine.py").read_text().replace("relu", "gelu"))
    with pytest.raises(aj.UserError, match=r"Normed in mine\.py is not the version") as refusal:
        aj.load("model.npz", code="mine.py")
    copy = re.search(r"code/\S+\.py", str(refusal.value))[0]
    assert aj.load("model.npz", code=f"workdir/{copy}").tasks == ["ang_crs", "parallel"]


@pytest.mark.parametrize(
    "edit", [("RATE = 1", "RATE = 2"), ("return 3", "return 4"), ("= 5", "= 6"), ("n 7", "n 8")]
)
def test_a_name_follows_all_that_its_definition_uses(edit, tmp_path):
    text = """
        RATE = 1
        TABLE = {}
        TABLE["a"] = 5
        def entered(function):
            TABLE["b"] = function
        @entered
        def other():
            return 7
        def helper():
            return 3 * RATE
        def variant():
            return helper() + TABLE["a"]
    """
    assert loaded(tmp_path, text, "variant") != loaded(tmp_path, text.replace(*edit), "variant")


def test_a_batch_job_runs_the_code_as_it_was_submitted(trained, command, monkeypatch):
    monkeypatch.setenv("PATH", "")  # So that no cluster of this machine's is asked anything.
    done = read_csv(trained / "workdir" / "results.csv")[1]
    shutil.rmtree(trained / "workdir" / "runs" / done["run"])
    script = command(*TRAIN[:-1], *SMALL, "--slurm", "--dry_run")[1]
    line = next(line for line in script.splitlines() if "--mode=job" in line)
    settings = dict(flag.removeprefix("--").split("=") for flag in (*TRAIN[:-1], *SMALL))
    requests.write(trained / "request.json", Selection.of(**settings).runs[-1:])
    (trained / "mine.py").unlink()
    registry._variants.clear()
    assert command(*shlex.split(line)[3:-2], "--request=request.json")[0] == 0
    assert (trained / "workdir" / done["model"]).exists()


def test_a_users_task_is_drawn_by_the_papers_rules(tmp_path):
    parallel = registry.lookup(loaded(tmp_path, MINE, "parallel"))
    images, labels, segments = aj.stimuli(parallel, 200)
    ends, arms = segments[:, :2], segments[:, :2, 1] - segments[:, :2, 0]
    lengths = np.linalg.norm(arms, axis=-1)
    assert ends.min() >= 1 and ends.max() <= 31 and lengths.min() > 12.98
    sines = np.abs(np.linalg.det(arms)) / lengths.prod(axis=1)
    assert sines[labels == 1].max() < 1e-4 and sines[labels == 0].min() > 0.34
    along = ends[:, :, :1] + np.linspace(0, 1, 500)[:, None] * arms[:, :, None]
    gaps = np.linalg.norm(ends[:, :, :, None] - along[:, ::-1, None], axis=-1).min(axis=-1)
    assert ((gaps > 3.99) | (gaps < 0.05)).all()
    x, y = ends[:, 0].mean(axis=1).astype(int).T
    ink = np.abs(images[np.arange(200), y, x] - np.median(images, axis=(1, 2)))
    assert ink.min() > 50


def test_a_task_whose_figures_are_never_kept_says_why():
    def short(key, label):
        return [[[5, 5], [5, 10]]]

    with pytest.raises(aj.UserError, match="In 100% of them, a segment is shorter than 13 px"):
        aj.stimuli(short, 2)


def test_a_users_optimiser_takes_optaxs_own_steps_and_resumes(tmp_path):
    # It has a random key in its state, and needs the cost's value.
    text = """
        import optax
        def odd(rate):
            return optax.chain(optax.add_noise(1e-4, 0.5, key=3), optax.polyak_sgd(rate))
    """
    name = loaded(tmp_path, text, "odd")
    setting = problem("NN-4", blob_dataset(), optimizer=name, batch_size=200, max_epochs=2)
    start = setting.start()
    params = jax.tree.map(lambda leaf: np.array(leaf[0]), start.state.params)
    batch = start.inputs.train.batch(np.arange(200))

    @jax.jit
    def first_step(params):
        rule, constants = registry.lookup(name)(0.01), start.inputs.constants
        cost = jax.value_and_grad(setting.learner.objective, has_aux=True)
        (value, _), gradient = cost(params, constants, batch, None)
        updates, _ = rule.update(gradient, rule.init(params), params, value=value)
        return optax.apply_updates(params, updates)

    epochs = fit([setting], {0: start})
    first = next(epochs).group
    for ours, theirs in zip(
        *map(jax.tree.leaves, (first.state.params, first_step(params))), strict=True
    ):
        np.testing.assert_allclose(ours[0], theirs, atol=1e-6)
    checkpoints.Checkpoint([0], {}, [[]]).save(tmp_path / "saved.npz", first)
    restored = checkpoints.load(tmp_path / "saved.npz").restore(setting.start(blank=True))
    resumed, unbroken = next(fit([setting], {0: restored})), next(epochs)
    assert_same_bits(resumed.group.state.params, unbroken.group.state.params)

    aj.save(resumed.fitted[0].model, tmp_path / "model.npz")
    registry._variants.clear()
    assert aj.load(tmp_path / "model.npz").ids == resumed.fitted[0].model.ids


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("def parallel(key, label):", "def parallel(key label):", "mine.py, line 5: SyntaxError"),
        ("import optax", "import optx", "ModuleNotFoundError: No module named 'optx'"),
        ("import optax", "import beside", "imports beside.py"),
        ("import optax", "raise SystemExit", "SystemExit"),
        ("keys[3]", "kees[3]", "mine.py, line 11: NameError"),
        ("parallel(key, label)", "parallel(key)", "parallel in mine.py: TypeError"),
        ("halves], axis=1)", "halves], axis=1)[0]", "the shape is (2, 2)"),
        ("range(depth + 1,", "range(depth,", "for depth 0 it returned range(0, 4)"),
        ("range(depth + 1, len(widths) + 1)", "[]", "its wiring gives it nothing"),
        ("(Network)", "(nn.Module)", "must be a subclass"),
        ("(x.T).T", "(x.T)", "scores as (batch, classes)"),
        ("return hidden,", "return {},", "by the depths [3, 2, 1]"),
        (", name=layer_name(depth)", "", "needs a layer with name='depth_3'"),
        ("optax.chain(", "(", "returned a tuple"),
        ("def clipped_adamw", "def clipped_adam", "Did you mean clipped_adam?"),
    ],
)
def test_a_fault_in_the_file_is_one_line(old, new, words, refused, tmp_path):
    (tmp_path / "beside.py").touch()
    (tmp_path / "mine.py").write_text(MINE.replace(old, new))
    assert words in refused(*TRAIN)

"""Controls, searches and the choice of bases, from the flag to the report."""

import dataclasses
import math
import re
import sys

import numpy as np
import pytest
import scipy.stats
from samples import REPOSITORY, TINY, blobs, noise_dataset, untrained

import abstraction_jax as aj
from abstraction_jax.execution import scheduler
from abstraction_jax.execution.slurm import requests
from abstraction_jax.planning import controls
from abstraction_jax.planning.catalog import Catalog
from abstraction_jax.planning.controls import CONTROLS
from abstraction_jax.planning.options import parse_all
from abstraction_jax.planning.plan import plan
from abstraction_jax.planning.runs import searched
from abstraction_jax.planning.selection import Selection
from abstraction_jax.report import transfer
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.plots import few_examples
from abstraction_jax.report.statistics import Estimate
from abstraction_jax.store import results
from abstraction_jax.store.results import Row
from abstraction_jax.store.workdir import Store
from abstraction_jax.training.recipe import Recipe

sys.path.append(str(REPOSITORY))
from docs.generate import savings

ARCHITECTURE = REPOSITORY / "docs" / "architecture.md"
PAPER = {"task": "ang_crs", "arch": "BA-0-0-50", "bases": "ang_crs_ln,crs_ncrs", "controls": "all"}
RATES = (1e-7, 0.03, 1e6)  # Too low, right, and high enough to diverge.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparisons")
    for name, seed in (("old", 0), ("other", 1), ("third", 2)):
        x, y = blobs(200, classes=3, seed=seed, shape=(4, 4))
        np.savez(folder / f"{name}.npz", x=x, y=y)
    x, y = blobs(200, classes=3, seed=0, shape=(4, 4))
    np.savez(folder / "new.npz", x=x, y=(y + 1) % 3)  # The old task with other labels.
    return folder


def run(folder, **settings):
    for name in ("bases", "sequence"):
        settings[name] = [folder / f"{each}.npz" for each in settings.get(name, ())] or None
    small = {"arch": "BA-0-4", "base_arch": "NN-6-4", "max_epochs": 5, "base_learning_rate": 0.03}
    outcome = aj.run(folder / "workdir", **small, base_max_epochs=30, **settings)
    assert not outcome.failures
    return outcome


@pytest.fixture(scope="module")
def everything(folder):
    settings = {"controls": "all", "search_rates": RATES, "repetitions": 2}
    return run(folder, task=folder / "new.npz", bases=["old", "other"], **settings)


def test_one_flag_runs_every_control_on_the_same_data(everything):
    rows = [row for row in everything.rows if row.task == "new" and not row.trial]
    assert {row.method for row in rows} == {"block", *CONTROLS} - {"probe"}
    assert {row.dropout for row in rows if row.method == "finetune"} == {0, 0.5}
    assert len({row.data for row in rows}) == 1
    by_method = {row.method: row for row in rows}
    assert {by_method[name].start for name in list(CONTROLS)[4:]} == {"old", ""}
    assert by_method["base_as_is"].epochs == by_method["base_as_is"].trainable_params == 0
    assert by_method["base_as_is"].test_error < 10
    assert by_method["output_only"].trainable_params == (4 + 4 + 1) * 3
    assert by_method["block"].forgetting == 0 and by_method["ewc"].forgetting is not None


def test_each_method_takes_its_best_rate_and_a_diverging_trial_fails_nothing(everything):
    rows = [row for row in everything.rows if row.task == "new" and row.epochs]
    for final in (row for row in rows if not row.trial):
        trials = [row for row in rows if row.trial and row.method_label == final.method_label]
        assert sorted(row.learning_rate for row in trials) == list(RATES)
        (winner,) = (row for row in trials if row.learning_rate == final.learning_rate)
        assert winner.valid_error == min(row.valid_error for row in trials[:2])
        if final.repetition == 0:
            assert (final.test_error, final.seconds) == (winner.test_error, winner.seconds)


def test_the_old_tasks_error_after_fine_tuning_is_that_of_the_saved_model(everything, folder):
    old = next(row for row in everything.rows if row.task == "old")
    for row in everything.rows:
        if row.method == "finetune" and not row.trial:
            after = aj.evaluate(
                aj.load(folder / "workdir" / row.model), folder / "old.npz", task="old"
            )
            assert row.forgetting == pytest.approx(after.error - old.test_error, abs=1e-4)


def test_random_bases_have_the_shapes_but_not_the_weights(everything, folder):
    block, random = (
        aj.load(folder / "workdir" / next(r.model for r in everything.rows if r.method == method))
        for method in ("block", "random_bases")
    )
    assert [c.footprint for c in random.columns] == [c.footprint for c in block.columns]
    assert not set(random.ids) & set(block.ids)
    assert sorted(random.tasks) == ["new", "untrained old", "untrained other"]


def test_the_report_gives_a_verdict_and_pictures_and_leaves_trials_out(everything, folder):
    table, tables = everything.tables[-1], folder / "workdir" / "tables"
    assert table.title.startswith("On new, with 140 examples, the block ") and len(table.rows) == 10
    assert table.title in (folder / "workdir" / "report.html").read_text()
    assert (tables / "which_base.png").stat().st_size
    assert "1e+06" not in (tables / "results.md").read_text()
    stored = results.read(folder / "workdir" / "results.csv")
    assert set(everything.rows) <= set(stored)


def test_the_best_base_is_chosen_and_the_block_reads_no_other(everything, folder):
    settings = {"best_bases": 1, "controls": "none", "search_rates": RATES}
    outcome = run(folder, task=folder / "new.npz", bases=["old", "other"], **settings)
    (block,) = (row for row in outcome.rows if row.method == "block" and not row.trial)
    assert block.bases == "old" and block.trainable_params == 7 * 4 + 9 * 3
    assert aj.load(folder / "workdir" / block.model).tasks == ["old", "new"]


def test_fine_tuning_and_ewc_carry_one_network_through_a_sequence(folder):
    settings = {"controls": "finetune,ewc", "search_rates": "none", "learning_rate": 0.03}
    outcome = run(folder, sequence=["old", "other", "third"], **settings)
    summary = next(table for table in outcome.tables if table.name == "sequence_methods")
    forgetting = {line[0]: float(line[-1]) for line in summary.rows}
    assert list(forgetting) == ["block", "finetune", "finetune, dropout 0.5", "ewc, strength 1000"]
    assert forgetting["block"] == 0 < forgetting["finetune"]
    first, last = (
        aj.load(
            folder / "workdir" / next(r.model for r in outcome.rows if (r.task, r.method) == key)
        )
        for key in (("old", "scratch"), ("third", "ewc"))
    )
    assert last.tasks == ["old", "other", "third"]
    heads = (model.columns[0].params["output"]["own_kernel"] for model in (first, last))
    np.testing.assert_array_equal(*heads)


def test_multitask_training_cannot_forget_a_task_that_it_never_knew(everything, folder):
    row = next(row for row in everything.rows if row.method == "multitask" and not row.trial)
    old, other = Store(folder / "workdir").result(row.run).old_tasks
    assert (old.task, old.relearned, other.relearned) == ("old", False, True)
    assert row.forgetting == old.after - old.before


def test_a_search_in_which_every_rate_diverges_says_so(folder, command):
    settings = ["--arch=NN-6-4", "--search_rates=1e6", "--max_epochs=5"]
    status, _, log = command(f"--task={folder / 'old.npz'}", *settings)
    assert status == 1 and "diverged at every rate" in log


def test_the_folds_of_a_cross_validation_get_one_verdict(folder):
    outcome = run(folder, task=folder / "new.npz", bases=["other"], folds=2)
    (table,) = (table for table in outcome.tables if table.name == "controls")
    errors = {"block": [], "scratch": []}
    for each in (row for row in outcome.rows if row.task == "new"):
        errors[each.method].append(each.test_error * each.test_size / 200)
    assert "in each of 2 folds" in table.title
    assert table.rows[1][5].startswith(f"{sum(errors['block']) - sum(errors['scratch']):+.1f} (")


def test_a_block_on_a_saved_cnn_is_compared_with_a_cnn(tmp_path):
    aj.save(untrained("CNN-8-16-4", noise_dataset(shape=(32, 32, 1))), tmp_path / "cnn.npz")
    runs = Selection.of(task="ang_crs", bases=tmp_path / "cnn.npz", repetitions=1).runs
    assert {str(run.arch) for run in runs} == {"BA-0-50-50", "CNN-8-16-4"}


def test_a_saved_base_has_no_data_to_rehearse(everything, folder):
    saved = folder / "workdir" / next(row.model for row in everything.rows if row.task == "old")
    settings = {"task": folder / "new.npz", "bases": saved, "arch": "BA-0-4"}
    methods = {run.method for run in Selection.of(**settings, controls="all").runs}
    assert methods == {"block", *CONTROLS} - {"ewc", "multitask", "probe"}
    with pytest.raises(aj.UserError, match="needs the old tasks' examples"):
        Selection.of(**settings, controls="ewc")


@pytest.mark.parametrize("change", [{}, {"base_arch": "RBF-200", "arch": "BA-100-50-50"}])
def test_the_same_size_control_has_the_blocks_number_of_parameters(change):
    sizes = {r.method: r.outline.footprint.stored for r in Selection.of(**PAPER | change).runs}
    assert sizes["same_size"] == pytest.approx(sizes["block"], rel=0.01)


def test_every_method_gets_enough_steps_on_a_small_set_and_the_papers_recipe_on_its_own():
    def recipes(**settings):
        runs = Selection.of(**PAPER | settings).runs
        return [run.recipe for run in runs if run.task.name == "ang_crs" and not run.is_trial]

    for asked in ("scratch", "all"):
        for recipe in recipes(controls=asked, train_size=500):
            assert recipe.passes(500) * 500 // recipe.batch_size >= 1000 and recipe.patience == 10
        for size in (180_000, 330_000):
            plain = (r for r in recipes(controls=asked, train_size=size) if not r.dropout)
            assert set(plain) == {Recipe(average_sparsity=True)}


def test_a_search_centres_on_each_methods_own_rate():
    settings = PAPER | {"base_arch": "RBF-200", "arch": "BA-100-50-50"}
    asked = Selection.of(**settings).experiments[0].runs
    rates = {run.method: [trial.recipe.learning_rate for trial in run.trials] for run in asked}
    assert rates["block"] == [0.003, 0.01, 0.03] and not rates["base_as_is"]
    assert rates["scratch"] == rates["finetune"] == [0.009, 0.03, 0.09]


def test_each_kind_of_base_is_fine_tuned_with_its_own_defaults(tmp_path):
    data = noise_dataset(shape=(32, 32, 1))
    for arch in ("NN-6-4", "RBF-5"):
        aj.save(untrained(arch, data), tmp_path / f"{arch}.npz")
    settings = {"task": "ang_crs", "arch": "BA-4-4", "bases": list(tmp_path.iterdir())}
    runs = Selection.of(**settings, controls="finetune", search_rates="none").runs
    tuned = {(r.arch.kind, r.recipe.learning_rate, r.recipe.weight_decay) for r in runs if r.start}
    assert tuned == {("NN", 0.01, 0.0001), ("RBF", 0.03, 0)}


def test_a_trial_may_vary_any_setting(folder):
    catalog, store, allowed = Catalog(), Store(folder / "workdir"), aj.Resources(workers=0)
    options = parse_all({"task": folder / "old.npz", "arch": "NN-6-4", "learning_rate": 0.03})
    (plain,) = plan(options, catalog).runs
    asked = searched(plain, [{"max_epochs": 1}, {"max_epochs": 30}])
    work = scheduler.missing_work([asked], store, allowed)
    store.remember()
    scheduler.copy_inputs(work.jobs, catalog, store, print)
    assert not scheduler.build(work, store, allowed, lambda event: None)
    assert store.result(asked.id).settled.recipe["max_epochs"] == 30


def test_a_control_is_one_record(folder, monkeypatch):
    example = re.findall(r"```python\n(Control.*?)```", ARCHITECTURE.read_text(), re.DOTALL)
    record = eval(example[0], vars(controls))
    monkeypatch.setitem(CONTROLS, record.name, record)
    settings = {"controls": record.name, "search_rates": "none"}
    outcome = run(folder, task=folder / "new.npz", bases=["old"], **settings)
    (added,) = (row for row in outcome.rows if row.method == record.name)
    assert added.dropout == 0.5 and record.name in outcome.tables[-1].text()


def test_runs_with_choices_survive_the_trip_to_a_batch_job(tmp_path):
    settings = {"controls": "all", "bases": "blt_srp,crs_ncrs", "best_bases": 1, "bagging": 2}
    runs = Selection.of(**TINY | settings | {"paired_bases": True, "repetitions": 2}).runs
    requests.write(tmp_path / "task.json", runs)
    assert [r.id for r in requests.read(tmp_path / "task.json", Store(tmp_path))] == [
        r.id for r in runs
    ]
    for each in runs:
        assert {other.repetition for other in each.prerequisites if each.bases} <= {each.repetition}


def test_a_paired_interval_is_that_of_the_differences():
    random = np.random.default_rng(0)
    theirs = random.random(2000) < 0.3
    ours = theirs & (random.random(2000) < 0.95)
    expected = scipy.stats.ttest_rel(100.0 * ours, 100.0 * theirs).confidence_interval()
    paired = Estimate.paired(ours[None], theirs[None])
    assert paired.interval() == pytest.approx(expected, abs=1e-3) and paired.interval()[1] < 0
    # Repetitions that disagree widen it, though their mean is much the same.
    uneven = np.stack([theirs, theirs & (random.random(2000) < 0.9)])
    assert Estimate.paired(uneven, theirs[None]).interval()[1] > 0


def row(**cells):
    needed = (f for f in dataclasses.fields(Row) if f.default is dataclasses.MISSING)
    ones = {field.name: field.type(1) for field in needed if field.name != "recipe"}
    return Row.from_cells(ones | vars(Recipe()) | cells)


@pytest.mark.parametrize(
    ("difference", "words"), [(-3, "helped"), (3, "hurt"), (1, "made no clear difference")]
)
def test_the_verdict_follows_the_interval(difference, words):
    both = Condition((row(),))
    contrast = transfer.Contrast(both, Estimate(difference, test_variance=1))
    assert f"the block {words}:" in transfer.verdict(transfer.BlockAndControls(both, [contrast]))


def test_the_examples_that_scratch_needs_are_interpolated_and_count_validation_labels(tmp_path):
    errors = {"scratch": (40, 20, 10), "block": (30, 15, 5)}
    rows = [
        row(
            method=m,
            condition=f"{m}{n}",
            run=f"{m}{n}",
            train_size=4 * n,
            valid_size=n,
            test_error=e,
        )
        for m in errors
        for n, e in zip((20, 2000, 200_000), errors[m], strict=True)
    ]
    found = few_examples.curves(rows)
    ((block, scratch),) = savings.matches(found)
    assert [savings.saving(point, scratch) for point in block.points] == ["10x", "10x", "over 1.0x"]
    assert savings.labels_to_reach(45, scratch) == 0
    assert savings.labels_to_reach(9, scratch) == math.inf
    results.write(tmp_path / "results.csv", rows)
    aj.write_report(tmp_path)
    assert (tmp_path / "tables" / "few_examples.png").stat().st_size

"""The cost of a command before it runs, and the time left while it does."""

import io
import re

import pytest
from samples import REPOSITORY, TINY, flags, read_csv

from abstraction_jax import wording
from abstraction_jax.api import dry_run
from abstraction_jax.cli.progress import ProgressDisplay
from abstraction_jax.execution import forecast
from abstraction_jax.execution.events import Ended, EpochDone, Planned, Workload
from abstraction_jax.execution.resources import Resources
from abstraction_jax.planning import jobs
from abstraction_jax.planning.selection import Selection
from abstraction_jax.store.workdir import Store

pytestmark = pytest.mark.usefixtures("without_plots")


def test_workers_share_the_jobs_but_split_none():
    assert [forecast.of_busiest_worker([10, 10, 16], n) for n in (1, 2, 3)] == [36, 18, 16]


def test_the_guess_at_epochs_fits_the_published_runs():
    run = Selection.of(task="ang_crs").runs[0]
    epochs = [int(row["epochs"]) for row in read_csv(REPOSITORY / "docs/results/paper.csv")]
    assert run.recipe.likely_epochs(run.sizes.train) == pytest.approx(
        sum(epochs) / len(epochs), rel=0.1
    )


def test_a_dry_run_follows_the_measured_rate_and_says_what_would_be_refused(tmp_path, monkeypatch):
    selection, store = Selection.of(**TINY), Store(tmp_path)
    assert 1e8 < forecast.operations_per_second() < 1e13

    def note(rate, **resources):
        monkeypatch.setattr(forecast, "operations_per_second", lambda: rate)
        return dry_run.table(selection, store, Resources(workers=0, **resources)).note

    quick, slow = (int(re.search(r"about (\d+) min", note(rate))[1]) for rate in (4e9, 2e9))
    assert slow == pytest.approx(2 * quick, abs=1)
    assert "would be refused: NN-8-6-4 on blt_srp needs" in note(1e9, memory_gb=0.5)


def test_the_disk_that_is_foreseen_is_the_disk_that_is_used(command, tmp_path):
    settings = TINY | {"test_size": 5000, "controls": "none"}
    store = Store(tmp_path / "workdir", activations_gb=4)
    work = jobs.missing(Selection.of(**settings).runs, store.is_finished)
    foreseen, before = forecast.disk(work, store), forecast.workloads(work, store)
    assert command(*flags(settings))[0] == 0
    used = sum(path.stat().st_size for path in store.root.rglob("*.*"))
    assert foreseen == pytest.approx(used, rel=0.15)
    assert forecast.disk(work, store) < 0.3 * foreseen, "data that is there costs nothing"
    after = forecast.workloads(work, store)
    assert all(after[group].total < before[group].total for group in before)


def test_the_log_gives_the_time_left_for_all_jobs_at_the_pace_that_it_sees():
    log, now = io.StringIO(), 0
    progress = ProgressDisplay(log, clock=lambda: now)
    workloads = {"a": Workload(0, 100, 10), "b": Workload(200, 100, 10)}
    progress(Planned({"a": "first", "b": "second"}, workloads, workers=1))
    for epoch in range(1, 14):  # An operation takes 2 s, and there are three epochs too many.
        now += 200
        progress(EpochDone("a", epoch, {0: {}}, 13 - epoch if epoch >= 9 else 1, 0.0))
    progress(Ended("a"))
    minutes = [int(n) for n in re.findall(r"About (\d+) min left in all", log.getvalue())]
    seconds = [2 * (900 + 1200), 2 * (500 + 1200), 2 * (400 + 1200), 2 * 1200]
    assert [minutes[i] for i in (0, 4, 8, -1)] == pytest.approx([s / 60 for s in seconds], abs=1)


def test_rough_figures_have_two_digits():
    assert list(map(wording.duration, (0.2, 47.3, 610, 9700))) == ["1 s", "47 s", "10 min", "2.7 h"]
    assert list(map(wording.size, (1.23e6, 4.56e8, 9.99e8))) == ["1.2 MB", "460 MB", "1 GB"]

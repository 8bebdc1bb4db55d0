"""The cost of a command before it runs, and the time left while it does."""

import io
import re

import pytest
from samples import REPOSITORY, TINY, flags, read_csv

from abstraction_jax import wording
from abstraction_jax.cli.progress import ProgressDisplay
from abstraction_jax.execution import forecast, speed
from abstraction_jax.execution.events import Ended, EpochDone, Expected, Planned
from abstraction_jax.planning import jobs
from abstraction_jax.planning.selection import Selection
from abstraction_jax.store.workdir import Store


def test_jobs_wait_for_a_worker_and_for_their_bases():
    def job(seconds, *after):
        return Expected(seconds, 0, 0, 1, after)

    plan = {"a": job(10), "b": job(10), "c": job(10), "block": job(5, "a", "c")}
    assert [forecast.wall_seconds(plan, workers) for workers in (1, 2, 3)] == [35, 25, 15]


def test_the_guess_at_epochs_fits_the_published_runs():
    run = Selection.of(task="ang_crs").runs[0]
    epochs = [int(row["epochs"]) for row in read_csv(REPOSITORY / "docs/results/paper.csv")]
    assert run.recipe.likely_epochs(run.sizes.train) == pytest.approx(
        sum(epochs) / len(epochs), rel=0.1
    )


def test_a_dry_run_scales_with_the_machine_and_says_what_would_be_refused(command, monkeypatch):
    def note(slowness, share, *more):
        monkeypatch.setattr(speed, "measure", lambda workers: speed.Speed(slowness, share))
        return " ".join(command(*flags(), "--dry_run", *more)[1].split())

    (quick,), (slow, busy) = (
        list(map(int, re.findall(r"about (\d+) min", note(*machine))))
        for machine in ((20, 1), (40, 0.5))
    )
    assert slow == pytest.approx(2 * quick, abs=1) and busy == pytest.approx(2 * slow, abs=1)
    assert "would be refused: NN-8-6-4 on blt_srp needs" in note(1, 1, "--memory_gb=0.5")


def test_the_disk_that_is_foreseen_is_the_disk_that_is_used(command, tmp_path):
    settings = TINY | {"test_size": 5000, "controls": "none"}
    store = Store(tmp_path / "workdir", activations_gb=4)
    work = jobs.missing(Selection.of(**settings).runs, store.is_finished)
    foreseen, before = forecast.disk(work, store), forecast.expected(work, store, 1)
    assert command(*flags(settings))[0] == 0
    used = sum(path.stat().st_size for path in store.root.rglob("*.*"))
    assert foreseen == pytest.approx(used, rel=0.15)
    assert forecast.disk(work, store) < 0.3 * foreseen, "data that is there costs nothing"
    after = forecast.expected(work, store, 1)
    assert all(after[group].seconds < before[group].seconds for group in before)


def test_the_log_gives_the_time_left_for_all_jobs_at_the_pace_that_it_sees():
    log, now = io.StringIO(), 0
    progress = ProgressDisplay(log, clock=lambda: now)
    expected = {"a": Expected(0, 100, 10, 1), "b": Expected(200, 100, 10, 1, ("a",))}
    progress(Planned({"a": "first", "b": "second"}, expected, workers=2))
    for epoch, left in (
        (5, 3),
        (9, 4),
        (13, 0),
    ):  # It is half as fast, and needs three more epochs.
        while now < 200 * epoch:
            now += 200
            progress(EpochDone("a", now // 200, {0: {}}, left if now == 200 * epoch else 1, 0.0))
    progress(Ended("a"))
    minutes = [int(n) for n in re.findall(r"About (\d+) min left in all", log.getvalue())]
    seconds = [2200, 2 * (500 + 1200), 2 * (400 + 1200), 2 * 1200]
    assert [minutes[i] for i in (0, 5, 9, -1)] == pytest.approx([s / 60 for s in seconds], abs=1)


def test_rough_figures_have_two_digits():
    assert list(map(wording.duration, (0.2, 47.3, 610, 9700))) == ["1 s", "47 s", "10 min", "2.7 h"]
    assert list(map(wording.size, (1.23e6, 4.56e8, 9.99e8))) == ["1.2 MB", "460 MB", "1 GB"]

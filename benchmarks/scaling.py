"""Time and memory at the paper's size and at ten times that, with and without the cache."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from abstraction_jax.planning.tasks import PAPER_SIZES
from abstraction_jax.report.table import Table
from abstraction_jax.store import results
from benchmarks.timing import run_command

# Training size, budget in GB, and further flags. In the last, the budget rules out the cache.
CASES = (
    (PAPER_SIZES.train, 12, ()),
    (PAPER_SIZES.train, 12, ("--nocache_activations",)),
    (10 * PAPER_SIZES.train, 12, ()),
    (10 * PAPER_SIZES.train, 6, ()),
)
_FLAGS = ("--flagfile=launch/ba_0_0_50.flags", "--controls=none", "--repetitions=5")
_SHORT = ("--max_epochs=1", "--base_max_epochs=1", "--base_train_size=1000")


def measure() -> Iterator[Table]:
    rows = []
    with tempfile.TemporaryDirectory() as workdir:
        for size, budget, more in CASES:
            limits = (f"--train_size={size}", f"--memory_gb={budget}", f"--workdir={workdir}")
            usage = run_command(*_FLAGS, *_SHORT, *limits, *more)
            blocks = [row for row in results.read(Path(workdir, "results.csv")) if row.bases]
            for row in blocks:
                shutil.rmtree(Path(workdir, row.model).parent)
            seconds = sum(row.seconds for row in blocks)
            how = "recomputed" if "recomputing" in usage.log else "cached"
            times = [f"{seconds:.1f}", f"{1e6 * seconds / size:.1f}"]
            rows.append([f"{size:,}", how, *times, str(budget), f"{usage.peak_gb:.1f}"])
    header = ["examples", "activations", "epoch, s", "an example, µs", "budget, GB", "peak, GB"]
    yield Table("scaling", "Five repetitions of BA-0-0-50 on three bases", header, rows)

"""The same sweep with one worker and with two."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from abstraction_jax.report.table import Table
from benchmarks.timing import run_command

EPOCHS = 12


def measure() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        sweep, workdir = Path(folder, "sweep.csv"), Path(folder, "workdir")
        sweep.write_text("seed\n1\n2\n")
        flags = ["--task=ang_crs", "--repetitions=1", f"--workdir={workdir}"]
        run_command(*flags, "--arch=NN-2", "--max_epochs=1")  # Generates the data.
        flags += [f"--sweep={sweep}", f"--max_epochs={EPOCHS}", f"--patience={EPOCHS}"]
        seconds = []
        for count in (1, 2):
            shutil.rmtree(workdir / "runs")
            seconds.append(run_command(*flags, f"--workers={count}").seconds)
    yield Table(
        "workers",
        f"Two runs of NN-200-100-50, {EPOCHS} epochs each",
        ["one worker, s", "two workers, s", "speed-up"],
        [[*(f"{each:.0f}" for each in seconds), f"{seconds[0] / seconds[1]:.2f}x"]],
        "The whole command, with start-up, compiling and the report.",
    )

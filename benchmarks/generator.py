"""Seconds for each task's 350,000 images."""

import time
from collections.abc import Iterator

from abstraction_jax.planning.tasks import PAPER_SIZES
from abstraction_jax.report.table import Table
from abstraction_jax.stimulus import generator


def measure() -> Iterator[Table]:
    rows, count = [], sum(PAPER_SIZES)
    for task in generator.TASKS:
        started = time.perf_counter()
        generator.generate(task, 2)
        compiled = time.perf_counter()
        generator.generate(task, count)
        seconds = time.perf_counter() - compiled
        rows.append(
            [task, f"{seconds:.1f}", f"{count / seconds:,.0f}", f"{compiled - started:.1f}"]
        )
    header = ["task", "seconds", "images a second", "compiling, s"]
    note = "A task compiles only what those above it have not."
    yield Table("generator", f"Generating {count:,} images", header, rows, note)

"""Whole commands, as a user runs them."""

import tempfile
from collections.abc import Iterator

from abstraction_jax.report.table import Table
from benchmarks.timing import run_command


def measure() -> Iterator[Table]:
    usages = {"start-up (--help)": run_command("--help")}
    for name in ("quick", "ba_0_0_50"):
        with tempfile.TemporaryDirectory() as workdir:
            flags = (f"--flagfile=launch/{name}.flags", f"--workdir={workdir}")
            usages[f"{name}.flags"] = run_command(*flags)
            usages[f"{name}.flags, run again"] = run_command(*flags)
    rows = [[name, f"{use.seconds:.1f}", f"{use.peak_gb:.1f}"] for name, use in usages.items()]
    yield Table("commands", "Whole commands", ["command", "seconds", "peak memory, GB"], rows)

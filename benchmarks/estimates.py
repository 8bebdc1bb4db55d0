"""What a dry run foresees, beside what the command then takes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from abstraction_jax import wording
from abstraction_jax.api import dry_run
from abstraction_jax.cli import flags
from abstraction_jax.planning.selection import Selection
from abstraction_jax.report.table import Table
from abstraction_jax.store.workdir import Store
from benchmarks.timing import run_command


def measure() -> Iterator[Table]:
    header = [
        "command",
        "time, foreseen",
        "real",
        "memory, foreseen",
        "real",
        "disk, foreseen",
        "real",
    ]
    yield Table("estimates", "Dry runs", header, [_row(name) for name in ("quick", "coffee")])


def _row(name: str) -> list[str]:
    with tempfile.TemporaryDirectory() as workdir:
        arguments = [f"--flagfile=launch/{name}.flags", f"--workdir={workdir}"]
        command = flags.parse(arguments)
        store = Store(workdir, activations_gb=command.resources.activations_gb)
        selection = Selection.of(command.sweep, **command.settings)
        foreseen = dry_run.estimate(selection, store, command.resources)
        usage = run_command(*arguments)
        disk = sum(path.stat().st_size for path in Path(workdir).rglob("*") if path.is_file())
    times = map(wording.duration, (foreseen.seconds, usage.seconds))
    sizes = map(wording.size, (foreseen.memory, 1e9 * usage.peak_gb, foreseen.disk, disk))
    return [f"{name}.flags", *times, *sizes]

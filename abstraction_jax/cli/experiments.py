"""The commands for experiments and their stimuli. Each returns the command's exit status."""

import contextlib
import sys
from pathlib import Path

import numpy as np

from abstraction_jax import files
from abstraction_jax.api import experiments, reports
from abstraction_jax.cli.flags import Command
from abstraction_jax.cli.outputs import output_path
from abstraction_jax.cli.progress import ProgressDisplay
from abstraction_jax.errors import UserError, require_range
from abstraction_jax.execution import scheduler
from abstraction_jax.execution.events import to_all
from abstraction_jax.execution.slurm import requests
from abstraction_jax.execution.status import STATES
from abstraction_jax.execution.tensorboard import TensorBoard
from abstraction_jax.paper.closing import closing_table, verdict_tables
from abstraction_jax.paper.study import published_for
from abstraction_jax.planning.options import STYLE, pick
from abstraction_jax.planning.user_code import with_full_names
from abstraction_jax.report import summary
from abstraction_jax.report.plots import contact_sheet
from abstraction_jax.report.table import Table
from abstraction_jax.stimulus import generator
from abstraction_jax.stimulus.style import Style
from abstraction_jax.store.workdir import Store
from abstraction_jax.variants.code import Code
from abstraction_jax.variants.registry import is_variant


def train(command: Command) -> int:
    names = ("sweep", "tables", "shard", "dry_run", "tensorboard", "resources", "typed")
    arguments = command.settings | {name: getattr(command, name) for name in names}
    if command.slurm:
        if command.out:
            raise UserError("--out cannot wait for Slurm. Add it, without --slurm, afterwards.")
        lines = experiments.submit(command.workdir, command.slurm, **arguments)
        print("\n".join(lines) or "Nothing to submit: every run is finished, queued or running.")
        return 0
    with contextlib.closing(ProgressDisplay(sys.stderr)) as progress:
        outcome = experiments.run(
            command.workdir,
            out=command.out,
            overwrite=command.overwrite,
            listener=progress,
            **arguments,
        )
    if outcome.rows:
        _print_paths(command)
    if command.out and not (command.dry_run or outcome.failures):
        print(f"Model:   {command.out}")
    if outcome.tables:
        print(f"\n{outcome.tables[0].text()}")
    return _status_after(outcome.failures)


def job(command: Command) -> int:
    command.require("request")
    store = Store(command.workdir, command.resources.locks, command.resources.activations_gb)
    Code([store.root / copy for copy in command.settings.get("code", ())])
    runs = requests.read(Path(command.request), store)
    with contextlib.closing(ProgressDisplay(sys.stderr)) as progress:
        boards = [TensorBoard(store.tensorboard)] if command.tensorboard else []
        failures = scheduler.build_submitted(
            runs, store, command.resources, to_all(progress, *boards)
        )
    return _status_after(failures)


def _status_after(failures: list[str]) -> int:
    sys.stdout.flush()
    for failure in failures:
        print(f"Failed: {failure}", file=sys.stderr)
    return 1 if failures else 0


def status(command: Command) -> int:
    entries = reports.status(command.workdir, command.resources.locks)
    lines = [[entry.state, entry.name, str(entry.runs), entry.detail] for entry in entries]
    totals = (f"{sum(e.runs for e in entries if e.state == state)} {state}" for state in STATES)
    header = ["state", "network", "runs", ""]
    print(Table("status", f"Runs in {command.workdir}", header, lines, ", ".join(totals)).text())
    return 0


def report(command: Command) -> int:
    rows = reports.write_report(
        command.workdir, command.results, command.resources.locks, command.tables
    )
    _print_paths(command)
    if not rows:
        print("No run has finished.")
        return 0
    tables = closing_table(rows, command.tables)[:1] or verdict_tables(rows)
    for table in tables or [summary.table(rows, [], published_for)]:
        print(f"\n{table.text()}")
    return 0


def export_stimuli(command: Command) -> int:
    command.require("task", "out")
    out, settings = output_path(command), command.settings
    is_sheet = out.suffix.lower() == ".png"
    if is_sheet:
        require_range("The count of a contact sheet", command.count, 1, contact_sheet.MOST_IMAGES)
    # Nothing else is random in this mode, so --seed can only mean the seed of the data.
    style = Style(**{"data_seed": settings.get("seed", 0), **pick(settings, STYLE)})
    task = with_full_names({"task": settings["task"]}, Code(settings.get("code", ())))["task"]
    made = generator.generate(
        task if is_variant(task) else task.lower(), command.count, command.split, style
    )
    if is_sheet:
        files.write_bytes(out, contact_sheet.contact_sheet(made.images[..., None]))
    else:
        with files.replacing(out) as file:
            np.savez(file, **made._asdict())
    print(f"Wrote {command.count:,} stimuli to {out}.")
    return 0


def _print_paths(command: Command) -> None:
    store = Store(command.workdir)
    print(f"Results: {store.results_csv}\nReport:  {store.report_html}")

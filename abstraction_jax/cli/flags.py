"""Defines the absl flags, and turns a command line into a checked `Command`."""

import dataclasses
import textwrap
from collections.abc import Sequence
from typing import Any

from absl import flags

from abstraction_jax.cli import flagfile
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.execution.resources import Resources
from abstraction_jax.execution.slurm.options import Slurm
from abstraction_jax.planning import options
from abstraction_jax.planning.controls import CONTROLS
from abstraction_jax.settings import Setting
from abstraction_jax.stimulus.generator import TASKS

MODES = ("train", "predict", "evaluate", "stimuli", "report", "status", "job")

_SECTIONS = {
    "The command": {
        "mode": Setting(str, f"{', '.join(MODES)} [train]"),
        "workdir": Setting(str, "keeps data, runs, results.csv and report.html [workdir]"),
        "out": Setting(
            str,
            "train: a file for the best model; predict, evaluate: a .csv; stimuli: an .npz or .png",
        ),
        "sweep": Setting(str, "a CSV file with one experiment a row; its columns override flags"),
        "tables": Setting(tuple, "only the sweep's rows with these values in its table column"),
        "dry_run": Setting(bool, "list what would be trained and what reused"),
        "tensorboard": Setting(bool, "write learning curves to the work directory's tensorboard/"),
    },
    **options.SECTIONS,
    "The machine": Resources.declared(),
    "Batch jobs": {
        "slurm": Setting(bool, "submit to Slurm, as job arrays"),
        **{f"slurm_{name}": setting for name, setting in Slurm.declared().items()},
        "shard": Setting(str, "i/n: only shard i (from 0) of n; bases: only what blocks read"),
    },
    "Other modes": {
        "model": Setting(str, "predict, evaluate: a model file"),
        "inputs": Setting(str, "predict, evaluate: an array or CSV file, an image or a folder"),
        "count": Setting(int, "stimuli: how many [100]"),
        "split": Setting(str, "stimuli: train, valid or test [train]"),
        "results": Setting(tuple, "report: results.csv files to merge in"),
        "request": Setting(str, "job: the runs of one Slurm task. The job scripts pass it"),
    },
}
_ALL = {name: option for section in _SECTIONS.values() for name, option in section.items()}
# Training flags may stay in a launch file whatever the mode. These are a sign of the wrong mode.
_ONLY_IN = {
    "model": ("predict", "evaluate"),
    "inputs": ("predict", "evaluate"),
    "count": ("stimuli",),
    "split": ("stimuli",),
    "results": ("report",),
    "request": ("job",),
    "dry_run": ("train",),
}

_USAGE = """\
Learn a new task with a small block of units that reads frozen networks.

  python -m abstraction_jax.main --flagfile=launch/quick.flags
  python -m abstraction_jax.main --task=new.npz --bases=old.npz --out=model.npz
  python -m abstraction_jax.main --mode=predict --model=model.npz --inputs=photos --out=labels.csv

--flagfile=FILE reads one flag a line, and later flags override earlier ones. Lists are separated by
commas. Defaults are in [brackets]."""


@dataclasses.dataclass(frozen=True)
class Command:
    """`settings` holds those of an experiment's options that were given."""

    settings: dict[str, Any]
    resources: Resources
    slurm: Slurm | None
    mode: str = "train"
    workdir: str = "workdir"
    out: str = ""
    sweep: str = ""
    tables: tuple[str, ...] = ()
    shard: str = ""
    dry_run: bool = False
    tensorboard: bool = False
    request: str = ""
    model: str = ""
    inputs: str = ""
    count: int = 100
    split: str = "train"
    results: tuple[str, ...] = ()

    def require(self, *names: str) -> None:
        for name in names:
            if not (getattr(self, name, None) or self.settings.get(name)):
                raise UserError(f"--mode={self.mode} needs --{name}.")


def parse(arguments: Sequence[str]) -> Command:
    expanded = list(flagfile.expand(arguments))
    for argument, where in expanded:
        if where:  # Alone, so that it cannot take the next line as its value.
            try:
                _given([argument])
            except UserError as error:
                raise UserError(f"{where}: {error}") from error
    given = _given([argument for argument, _ in expanded])

    mode = given.get("mode", "train")
    if mode not in MODES:
        raise UserError(f"Unknown mode {mode!r}.{suggestion(mode, MODES)} Use {', '.join(MODES)}.")
    for name, modes in _ONLY_IN.items():
        if given.get(name) and mode not in modes:
            raise UserError(f"--{name} belongs to --mode={' or '.join(modes)}, not to {mode}.")
    settings = {name: given.pop(name) for name in options.OPTIONS if name in given}
    machine = {name: given.pop(name) for name in _SECTIONS["The machine"] if name in given}
    how = {n.removeprefix("slurm_"): given.pop(n) for n in list(given) if n.startswith("slurm_")}
    if how and "slurm" not in given and mode == "train":
        raise UserError(f"--slurm_{next(iter(how))} needs --slurm, or --noslurm to train here.")
    slurm = Slurm(**how) if given.pop("slurm", False) else None
    return Command(settings, Resources(**machine), slurm, **given)


def _given(arguments: list[str]) -> dict[str, Any]:
    values = flags.FlagValues()
    for name, option in _ALL.items():
        define: Any = flags.DEFINE_boolean if option.type is bool else flags.DEFINE_string
        define(name, None, option.help, flag_values=values)
    try:
        _, *stray = values(["abstraction_jax", *arguments])
    except flags.UnrecognizedFlagError as error:
        close = suggestion(f"--{error.flagname}", (f"--{name}" for name in _ALL))
        raise UserError(f"Unknown flag --{error.flagname}.{close} See --help.") from error
    except flags.Error as error:
        raise UserError(f"{error}.") from error
    if stray:
        raise UserError(f"Unexpected argument {stray[0]!r}. Write flags as --name=value.")
    present = (name for name in _ALL if values[name].present)
    return {name: _ALL[name].parse(f"--{name}", values[name].value) for name in present}


def help_text() -> str:
    lines = [_USAGE]
    for title, section in _SECTIONS.items():
        lines += ["", title]
        for name, option in section.items():
            flag = f"  --{'[no]' if option.type is bool else ''}{name} ".ljust(27)
            lines += textwrap.wrap(
                option.full_help,
                100,
                initial_indent=flag,
                subsequent_indent=" " * 27,
                break_on_hyphens=False,
            )
    return "\n".join([*lines, "", f"Tasks: {', '.join(TASKS)}", f"Controls: {', '.join(CONTROLS)}"])

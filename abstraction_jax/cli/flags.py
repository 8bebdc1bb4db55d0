"""Defines the absl flags, and turns a command line into a checked `Command`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from absl import flags

from abstraction_jax.cli import flagfile
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.execution.resources import Resources
from abstraction_jax.execution.slurm.options import Slurm
from abstraction_jax.planning import options
from abstraction_jax.settings import Setting

# The flags that each mode takes, beside --workdir and those of the machine. Training has the rest.
MODES = {
    "train": (),
    "predict": ("model", "inputs", "task", "pixel_max", "reject", "out", "overwrite"),
    "update": ("model", "inputs", "task", "pixel_max", "drop", "out", "overwrite"),
    "review": ("model", "task", "out", "overwrite"),
    "embed": ("model", "inputs", "task", "pixel_max", "out", "overwrite"),
    "evaluate": ("model", "inputs", "task", "pixel_max", "out", "overwrite"),
    "inspect": ("model", "task"),
    "export": ("model", "task", "out", "overwrite"),
    "stimuli": ("task", "count", "split", "seed", *options.STYLE, "out", "overwrite"),
    "report": ("results", "tables"),
    "status": (),
    "job": ("request", "tensorboard"),
}

SECTIONS = {
    "The command": {
        "mode": Setting(str, f"{', '.join(MODES)} [train]"),
        "workdir": Setting(str, "keeps data, runs, results.csv and report.html [workdir]"),
        "out": Setting(
            str,
            "the file to write. train, update: an .npz model; predict, evaluate, review: a .csv; "
            "embed: an .npy; export: an .npz or .onnx; stimuli: an .npz or .png",
        ),
        "overwrite": Setting(
            bool, "let --out replace another kind of file, or lose a model's tasks"
        ),
        "sweep": Setting(str, "a CSV file with one experiment a row; its columns override flags"),
        "tables": Setting(tuple, "only the sweep's rows with these values in its table column"),
        "dry_run": Setting(
            bool, "list what would be trained and reused, and its time, memory and disk"
        ),
        "tensorboard": Setting(bool, "write learning curves to the work directory's tensorboard/"),
    },
    **options.SECTIONS,
    "The machine": Resources.declared(),
    "Batch jobs": {
        "slurm": Setting(bool, "submit to Slurm, as job arrays"),
        **{f"slurm_{name}": setting for name, setting in Slurm.declared().items()},
        "shard": Setting(str, "i/n trains part i (from 0) of n, and bases trains only the bases"),
    },
    "Other modes": {
        "model": Setting(str, "the model file to use"),
        "inputs": Setting(
            str, "its examples: a folder, an .npz, .npy or .csv file, or one image, clip or .txt"
        ),
        "reject": Setting(float, "predict: 0.1 gives no label to inputs of a novelty over 0.9 [0]"),
        "drop": Setting(str, "update: the classes to remove, as A/B"),
        "count": Setting(int, "stimuli: how many images to draw [100]"),
        "split": Setting(str, "stimuli: train, valid or test [train]"),
        "results": Setting(tuple, "report: results.csv files to merge in"),
        "request": Setting(str, "job: the runs of one Slurm task. The job scripts pass it"),
    },
}
FLAGS = {name: option for section in SECTIONS.values() for name, option in section.items()}
_NOT_FOR_TRAINING = tuple(SECTIONS["Other modes"])
_IN_EVERY_MODE = ("mode", "workdir", "code", *Resources.declared())


@dataclasses.dataclass(frozen=True)
class Command:
    """`settings` holds the options of an experiment that were given, and `typed` names those of
    them that came from the command line itself and not from a flag file.
    """

    settings: dict[str, Any]
    resources: Resources
    slurm: Slurm | None
    typed: tuple[str, ...] = ()
    mode: str = "train"
    workdir: str = "workdir"
    out: str = ""
    overwrite: bool = False
    sweep: str = ""
    tables: tuple[str, ...] = ()
    shard: str = ""
    dry_run: bool = False
    tensorboard: bool = False
    request: str = ""
    model: str = ""
    inputs: str = ""
    reject: float = 0.0
    drop: str = ""
    count: int = 100
    split: str = "train"
    results: tuple[str, ...] = ()

    def require(self, *names: str) -> None:
        for name in names:
            if not (getattr(self, name, None) or self.settings.get(name)):
                raise UserError(f"--mode={self.mode} needs --{name}.")


def parse(arguments: Sequence[str]) -> Command:
    expanded = list(flagfile.expand(arguments))
    places: dict[str, str] = {}
    for argument, where in expanded:
        if where:  # Alone, so that it cannot take the next line as its value.
            try:
                places |= dict.fromkeys(_given([argument]), where)
            except UserError as error:
                raise UserError(f"{where}: {error}") from error
    given = _given([argument for argument, _ in expanded])
    typed = _given([argument for argument, where in expanded if not where])
    for name in typed:
        if typed[name] != given[name]:
            raise UserError(f"--{name} is overridden by {places[name]}. Put it after --flagfile.")

    mode = given.get("mode", "train")
    _require_mode(mode, given, typed)
    if typed.get("overwrite") and not given.get("out"):
        raise UserError("--overwrite needs --out.")
    settings = {name: given.pop(name) for name in options.OPTIONS if name in given}
    machine = {name: given.pop(name) for name in SECTIONS["The machine"] if name in given}
    how = {n.removeprefix("slurm_"): given.pop(n) for n in list(given) if n.startswith("slurm_")}
    if how and "slurm" not in given and mode == "train":
        raise UserError(f"--slurm_{next(iter(how))} needs --slurm, or --noslurm to train here.")
    slurm = Slurm(**how) if given.pop("slurm", False) else None
    by_hand = tuple(name for name in settings if name in typed)
    return Command(settings, Resources(**machine), slurm, by_hand, **given)


def _require_mode(mode: str, given: dict[str, Any], typed: dict[str, Any]) -> None:
    if mode not in MODES:
        raise UserError(f"Unknown mode {mode!r}.{suggestion(mode, MODES)} Use {', '.join(MODES)}.")
    for name in given:
        is_for_training = name not in _NOT_FOR_TRAINING
        modes = ["train"] if is_for_training else []
        modes += [each for each in MODES if name in MODES[each]]
        # A launch file's flags may stay whatever the mode, unless they promise to write nothing.
        may_stay = is_for_training and name not in typed and name != "dry_run"
        if not (mode in modes or name in _IN_EVERY_MODE or may_stay):
            raise UserError(f"--{name} belongs to --mode={' or '.join(modes)}, not to {mode}.")


def _given(arguments: list[str]) -> dict[str, Any]:
    values = flags.FlagValues()
    for name, option in FLAGS.items():
        define: Any = flags.DEFINE_boolean if option.type is bool else flags.DEFINE_string
        define(name, None, option.help, flag_values=values)
    try:
        _, *stray = values(["abstraction_jax", *arguments])
    except flags.UnrecognizedFlagError as error:
        close = suggestion(f"--{error.flagname}", (f"--{name}" for name in FLAGS))
        raise UserError(f"Unknown flag --{error.flagname}.{close} See --helpfull.") from error
    except flags.Error as error:
        raise UserError(f"{error}.") from error
    if stray:
        raise UserError(f"Unexpected argument {stray[0]!r}. Write flags as --name=value.")
    present = (name for name in FLAGS if values[name].present)
    return {name: FLAGS[name].parse(f"--{name}", values[name].value) for name in present}

"""What --help, --helpfull and --version print."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence

import abstraction_jax
from abstraction_jax.cli.flags import FLAGS, MODES, SECTIONS
from abstraction_jax.settings import Setting

_INTRODUCTION = """\
Learn a new task with a small block of units that reads frozen networks, its bases.

  abstraction-jax --flagfile=launch/quick.flags
  abstraction-jax --task=photos --bases=auto --out=model.npz
  abstraction-jax --mode=predict --model=model.npz --inputs=more_photos --out=labels.csv

--flagfile=FILE reads one flag a line, and later flags override earlier ones. Lists are separated by
commas. Defaults are in [brackets]."""
_COMMON = {
    "Training": (
        *("task", "bases", "sequence", "arch", "replace", "controls", "repetitions", "seed"),
        *("train_size", "out", "overwrite", "workdir", "dry_run", "memory_gb"),
    ),
    "Other modes": ("mode", "model", "inputs"),
}
_INDENT = 26


def asked_for(arguments: Sequence[str]) -> str:
    """Returns the text that a command line asks for, if it asks for one."""
    names = {argument.lstrip("-") for argument in arguments if argument.startswith("-")}
    if "version" in names:
        return f"abstraction-jax {abstraction_jax.__version__}"
    if "helpfull" in names:
        return full_help()
    return short_help() if names & {"h", "help", "helpshort"} or not arguments else ""


def short_help() -> str:
    sections = {title: {name: FLAGS[name] for name in names} for title, names in _COMMON.items()}
    return f"{_listing(sections)}\n\n--helpfull lists all {len(FLAGS)} flags."


def full_help() -> str:
    from abstraction_jax.planning.controls import CONTROLS  # Both are slow, as they import JAX.
    from abstraction_jax.stimulus.generator import TASKS

    lists: dict[str, Iterable[str]] = {"Modes": MODES, "Tasks": TASKS, "Controls": CONTROLS}
    lines = (textwrap.fill(f"{title}: {', '.join(names)}", 100) for title, names in lists.items())
    return "\n".join([_listing(SECTIONS), "", *lines])


def _listing(sections: Mapping[str, Mapping[str, Setting]]) -> str:
    lines = [_INTRODUCTION]
    for title, section in sections.items():
        lines += ["", title]
        flags = {f"  --{'[no]' if s.type is bool else ''}{n} ": s for n, s in section.items()}
        indent = min(max(map(len, flags)) + 1, _INDENT)
        for flag, setting in flags.items():
            lines += textwrap.wrap(
                setting.full_help,
                100,
                initial_indent=flag.ljust(indent),
                subsequent_indent=" " * indent,
                break_on_hyphens=False,
            )
    return "\n".join(lines)

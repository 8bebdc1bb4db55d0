"""Checks a command's --out before any work is done."""

from pathlib import Path

from abstraction_jax import files
from abstraction_jax.cli.flags import Command
from abstraction_jax.errors import UserError
from abstraction_jax.models import model_file


def output_path(command: Command, *suffixes: str) -> Path:
    path = Path(command.out).expanduser()
    if path.suffix.lower() not in suffixes:
        raise UserError(f"With --mode={command.mode}, --out must end in {' or '.join(suffixes)}.")
    if model_file.is_model(path):
        raise UserError(f"{path} is a model file, so it will not be overwritten.")
    files.require_writable(path)
    return path

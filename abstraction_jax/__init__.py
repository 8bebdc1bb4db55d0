"""Learn a new task with a small block of units that reads frozen networks. See docs/python.md."""

from abstraction_jax.api.block import Block
from abstraction_jax.api.evaluation import Evaluation, evaluate
from abstraction_jax.api.experiments import Outcome, run, submit
from abstraction_jax.api.inference import Prediction, predict
from abstraction_jax.api.model_files import export, inspect, load, save
from abstraction_jax.api.reports import status, write_report
from abstraction_jax.api.training import train
from abstraction_jax.errors import UserError
from abstraction_jax.execution.resources import Resources
from abstraction_jax.execution.slurm.options import Slurm
from abstraction_jax.models.model import Model
from abstraction_jax.stimulus.generator import generate as stimuli
from abstraction_jax.stimulus.style import Style

__all__ = [
    "Block",
    "Evaluation",
    "Model",
    "Outcome",
    "Prediction",
    "Resources",
    "Slurm",
    "Style",
    "UserError",
    "evaluate",
    "export",
    "inspect",
    "load",
    "predict",
    "run",
    "save",
    "status",
    "stimuli",
    "submit",
    "train",
    "write_report",
]

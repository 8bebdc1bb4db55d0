"""Every setting of an experiment, described once for flags, sweep columns and the Python API."""

import dataclasses
import math
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.models.kinds import KINDS, network_class
from abstraction_jax.stimulus.generator import TASKS, Style
from abstraction_jax.training.recipe import Recipe

SIZES = ("train_size", "valid_size", "test_size")
RECIPE = tuple(field.name for field in dataclasses.fields(Recipe))
STYLE = tuple(field.name for field in dataclasses.fields(Style))
_SETTINGS = {name: s for kind in KINDS for name, s in network_class(kind).SETTINGS.items()}
NETWORK = tuple(_SETTINGS)

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_KIND_NAMES = {int: "a whole number", float: "a number", bool: "true or false"}


class Word(str):
    """The kind of a choice among fixed words, in any letter case."""


class Numbers(tuple[float, ...]):
    """The kind of a list of numbers. The word none is the empty one."""


class Option(NamedTuple):
    kind: type  # str, Word, int, float, bool, Numbers, or tuple for a list of names
    help: str

    def parse(self, name: str, value: object) -> Any:
        """Returns a typed value from text, or from a Python value."""
        if self.kind is Numbers:
            texts = [
                text for text in Option(tuple, "").parse(name, value) if text.lower() != "none"
            ]
            return tuple(Option(float, "").parse(name, text) for text in texts)
        if self.kind is tuple:
            items = value.split(",") if isinstance(value, str) else listed(value)
            return tuple(text for item in items if (text := str(item).strip()))
        text = os.fspath(value) if isinstance(value, os.PathLike) else str(value).strip()
        if self.kind in (str, Word):
            return text if self.kind is str else text.lower()
        if self.kind is bool and text.lower() in _TRUTH:
            return _TRUTH[text.lower()]
        if self.kind is not bool and re.fullmatch(r"[-+]?[\d_.]+([eE][-+]?\d+)?", text):
            try:
                number = float(text)
            except ValueError:
                number = math.nan
            if math.isfinite(number) and (self.kind is float or number.is_integer()):
                return self.kind(number)
        raise UserError(f"{name} must be {_KIND_NAMES[self.kind]}, not {text!r}.")


def listed(value: Any) -> list[Any]:
    """Lets the Python API take one item where it takes a list."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _paper(name: str, text: str) -> Option:
    default = getattr(Recipe() if name in RECIPE else Style(), name)
    return _with_default(default, text)


def _with_default(default: object, text: str) -> Option:
    kind = Word if isinstance(default, str) else type(default)
    return Option(kind, f"{text} [{str(default).lower()}]")


GROUPS: dict[str, dict[str, Option]] = {
    "What to train": {
        "task": Option(
            str,
            f"{', '.join(TASKS)}, or your data: an .npz file, a folder of class folders or a "
            "folder of IDX files. A path may be followed by :classes=A/B, :rotate=DEGREES, "
            ":permute=SEED and :name=NAME. With --model: which of its tasks to answer",
        ),
        "sequence": Option(tuple, "tasks to learn in order, each on all before it"),
        "arch": Option(
            str,
            "NN-200-100-50, BA-0-0-50, CNN-16-32-64, RBF-200: any depth and widths [NN-200-100-50; "
            "with bases BA-0-50-50, or BA-100-50-50 on your data]",
        ),
        "bases": Option(tuple, "tasks (trained when missing) or saved models for a block to read"),
        "best_bases": Option(int, "keep only this many bases, chosen on validation data"),
        "controls": Option(
            tuple,
            "what to compare a block with: all, none, or any of scratch, same_size, random_bases, "
            "base_as_is, output_only, finetune, multitask and ewc [scratch]",
        ),
        "search_rates": Option(
            Numbers,
            "learning rates for every method to choose from on validation data [none; with a "
            "control besides scratch, 0.3, 1 and 3 times the learning rate]",
        ),
        "ewc_strength": Option(Numbers, "of ewc's pull to the old weights; a run for each [1000]"),
        "repetitions": Option(int, "networks with fresh initial weights [5; on your data 1]"),
        "seed": Option(int, "of initial weights and batch order [0]"),
        "paired_bases": Option(bool, "put repetition i on the bases' repetition i, not the first"),
    },
    "The network": {
        name: _with_default(default, f"{text}: {', '.join(choices)}" if choices else text)
        for name, (default, text, choices, _) in _SETTINGS.items()
    },
    "Data": {
        "train_size": Option(int, "training examples [330000; on your data, all]"),
        "valid_size": Option(int, "validation examples [a quarter of train_size, up to 10000]"),
        "test_size": Option(int, "test examples [10000; on your data, all]"),
        "data_seed": _paper("data_seed", "of the stimuli, and of the splits of your data"),
        "max_length": _paper("max_length", "stimuli: the longest segment proposed, in pixels"),
        "pair_reach": _paper("pair_reach", "stimuli: by how much non-crossing pairs may miss"),
        "line_width": _paper("line_width", "stimuli: in pixels of the 96x96 grid"),
        "merge_lines": _paper("merge_lines", "stimuli: blur the lines together, not one by one"),
        "background": _paper("background", "stimuli: the contrast of the background, 0 to 0.9"),
        "equal_lengths": _paper("equal_lengths", "stimuli: one length for both arms of a shape"),
        "place_to_fit": _paper(
            "place_to_fit", "stimuli: move a shape into the frame if it can fit"
        ),
        "image_size": Option(int, "scale your images to this square [as they are to 64; else 32]"),
        "pixel_max": Option(float, "the value of white in your arrays [1, 16, 255 or 65535]"),
        "folds": Option(int, "cross-validate your data in this many folds"),
    },
    "Recipe (defaults shown are the paper's; your own data gets defaults that suit its size)": {
        "optimizer": _paper("optimizer", "sgd or adam"),
        "learning_rate": _paper("learning_rate", "in the first epoch"),
        "rate_decay": _paper("rate_decay", "multiplies the rate after each epoch"),
        "momentum": _paper("momentum", "for sgd"),
        "batch_size": _paper("batch_size", "examples in a step"),
        "sparsity": _paper("sparsity", "weight of the sparsity term"),
        "average_sparsity": _paper("average_sparsity", "average that term over a layer's units"),
        "weight_decay": _paper("weight_decay", "weight of the sum of squared weights"),
        "patience": _paper("patience", "stop after this many epochs with no lower error"),
        "break_ties": _paper("break_ties", "an equal error with a lower loss counts as lower"),
        "max_epochs": _paper("max_epochs", "stop here at the latest"),
        "centring": _paper("centring", "inputs: none, range (-1 to 1) or standard (mean 0, sd 1)"),
        "min_epoch_steps": _paper("min_epoch_steps", "repeat a small set until an epoch has these"),
        "sort_by_class": _paper("sort_by_class", "show one class after another, not a mixture"),
        "dropout": _paper("dropout", "probability that a hidden unit is left out of a step"),
        "input_dropout": _paper("input_dropout", "probability that an input is set to its mean"),
        "input_noise": _paper("input_noise", "Gaussian noise, in the input's standard deviations"),
        "prune_below": _paper("prune_below", "remove weights smaller than this"),
        "pretrain_epochs": _paper("pretrain_epochs", "first train each layer as an auto-encoder"),
    },
}
_OWN = {name: option for group in GROUPS.values() for name, option in group.items()}
BASE_GROUP = "Bases named by task (their full data and default recipe, unless given)"
GROUPS[BASE_GROUP] = {
    "base_arch": Option(str, "of the bases, and of the scratch control [NN-200-100-50]"),
    **{
        f"base_{n}": Option(_OWN[n].kind, f"as --{n}, for the bases")
        for n in NETWORK + SIZES + RECIPE
    },
}
OPTIONS = _OWN | GROUPS[BASE_GROUP]


def parse_all(given: Mapping[str, object]) -> dict[str, Any]:
    """Checks names and types. A value of None counts as not given."""
    for name in given:
        if name not in OPTIONS:
            raise UserError(f"Unknown setting {name!r}.{suggestion(name, OPTIONS)}")
    return {n: OPTIONS[n].parse(n, value) for n, value in given.items() if value is not None}


def pick(options: Mapping[str, Any], names: tuple[str, ...], prefix: str = "") -> dict[str, Any]:
    """Returns those of `names` that were given with a prefix, without the prefix."""
    return {name: options[prefix + name] for name in names if prefix + name in options}

"""Every setting of an experiment, for flags, sweep columns and the Python API."""

from collections.abc import Iterable, Mapping
from typing import Any

from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.models.architecture import KINDS
from abstraction_jax.settings import MAX_SEED, Numbers, Objects, Setting
from abstraction_jax.stimulus.style import Style
from abstraction_jax.training.recipe import Recipe

Options = Mapping[str, Any]  # The settings that were given, typed and checked.

SIZES = ("train_size", "valid_size", "test_size")
READING = ("image_size", "pixel_max", "read_as")
RECIPE = Recipe.declared()
STYLE = Style.declared()
NETWORK = {name: setting for kind in KINDS.values() for name, setting in kind.settings.items()}

_EXAMPLES = (2, 5_000_000)
SECTIONS: dict[str, dict[str, Setting]] = {
    "What to train": {
        "task": Setting(
            object,
            "one of the paper's six, such as ang_crs, or your images, texts, sounds or table: a "
            "folder of class folders or IDX files, or an .npz or .csv file. A path may end in "
            ":classes=A/B, :rotate=DEGREES, :permute=SEED, :label=COLUMN, :text=COLUMN, "
            ":ignore=A/B, :group=COLUMN and :name=NAME. With --model: which task to answer",
        ),
        "code": Setting(
            tuple,
            "your Python files, whose functions and classes may then be named as a task, a wiring, "
            "a kind in --arch or an optimizer. A model with your kind or wiring needs them to load",
        ),
        "sequence": Setting(tuple, "tasks to learn in order, each on all before it"),
        "arch": Setting(
            str,
            "NN-200-100-50, BA-0-0-50, CNN-16-32-64, RBF-200: any depth and widths; or KERNEL or "
            "LINEAR, in closed form [NN-200-100-50; with bases BA-0-50-50, and on your data "
            "KERNEL, or BA-100-50-50 if a flag of the network or the recipe is given]",
        ),
        "bases": Setting(
            Objects,
            "what a block reads: auto (the recommended ones for images, texts or sounds), tasks "
            "(trained when missing), saved models, hf:NAME[@REVISION] or hf:FOLDER from Hugging "
            "Face, which :crop=, :prompt= and :precision= may follow, or "
            "FILE.onnx, which :size=, :crop=, :white=, :mean=, :std= and :order= may follow",
        ),
        "replace": Setting(str, "the task of the model in --bases whose place the new one takes"),
        "best_bases": Setting(
            int, "keep only this many bases, chosen on validation data", (1, 1000)
        ),
        "controls": Setting(
            tuple,
            "what to compare a block with: all, none, or names [scratch; with pretrained bases or "
            "no test examples, probe]",
        ),
        "search_rates": Setting(
            Numbers,
            "learning rates for every method to choose from on validation data [none; with a "
            "control besides scratch, 0.3, 1 and 3 times each method's own rate]",
        ),
        "ewc_strength": Setting(
            Numbers, "how hard ewc pulls to the old weights; a run for each [1000]", (1e-6, 1e12)
        ),
        "repetitions": Setting(int, "how many networks to train [5; on your data 1]", (1, 1000)),
        "seed": Setting.of(0, "sets the initial weights and the order of batches", (0, MAX_SEED)),
        "paired_bases": Setting(bool, "put repetition i on the bases' repetition i, not the first"),
    },
    "The network": NETWORK,
    "Data": {
        "train_size": Setting(int, "training examples [330000; on your data, all]", _EXAMPLES),
        "train_share": Setting.of(
            1.0, "use this share of the paper's training images, for bases too", (0.001, 1)
        ),
        "valid": Setting(object, "a file or folder of examples to stop on [drawn from your data]"),
        "valid_size": Setting(
            int, "validation examples [train_size / 4, or 15% of your data; up to 10000]", _EXAMPLES
        ),
        "test_size": Setting(
            int, "test examples [10000; your test split, or 15% if trained by epochs]", _EXAMPLES
        ),
        "image_size": Setting(
            int, "the side to scale your images to [their own up to 64; else 32]", (2, 1024)
        ),
        "pixel_max": Setting(
            float, "the value of white in your arrays [1, 16, 255 or 65535]", (1e-6, 1e12)
        ),
        "read_as": Setting(
            str,
            "what your arrays are [images, unless too narrow for that]",
            choices=("images", "features"),
        ),
        "folds": Setting(int, "cross-validate your data in this many folds", (2, 100)),
    },
    "Stimuli": STYLE,
    "Recipe (defaults shown are the paper's; other data gets defaults that suit its size)": RECIPE,
}
_UNPREFIXED = {name: setting for section in SECTIONS.values() for name, setting in section.items()}
SECTIONS["Bases named by task (their full data and default recipe, unless given)"] = {
    "base_arch": Setting(str, "the network of these bases, and of scratch [NN-200-100-50]"),
    **{
        f"base_{name}": _UNPREFIXED[name]._replace(help=f"as --{name}, for the bases", default=None)
        for name in (*NETWORK, *SIZES, *RECIPE)
    },
}
OPTIONS = {name: setting for section in SECTIONS.values() for name, setting in section.items()}


class Watched(dict[str, Any]):
    """Options that record which of them were read, so that an unused one can be refused."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.used: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.used.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def parse_all(given: Mapping[str, object]) -> dict[str, Any]:
    """Checks names, types and limits. None means not given, except as `class_weight`."""
    for name in given:
        if name not in OPTIONS:
            raise UserError(f"Unknown setting {name!r}.{suggestion(name, OPTIONS)}")
    from abstraction_jax.data.class_weights import as_text  # --help must not wait for NumPy.

    given = {n: as_text(v) if n.endswith("class_weight") else v for n, v in given.items()}
    return {n: OPTIONS[n].parse(n, value) for n, value in given.items() if value is not None}


def pick(options: Options, names: Iterable[str], prefix: str = "") -> dict[str, Any]:
    """Returns those of `names` that were given with a prefix, without the prefix."""
    return {name: options[prefix + name] for name in names if prefix + name in options}

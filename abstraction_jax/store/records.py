"""What a finished run's `result.json` holds."""

from pathlib import Path
from typing import Any

import msgspec

from abstraction_jax import files
from abstraction_jax.training.loop import History


class Description(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A run as `Run.describe` gives it. Other runs are named by their ids."""

    maths: int
    task: dict[str, Any]
    arch: str
    recipe: dict[str, Any]
    network: dict[str, Any] = {}
    bases: list[str] = []
    start: str = ""
    trials: list[str] = []
    judge: str = ""
    seed: int = 0
    repetition: int = 0
    paired: bool = False
    control: str = ""
    ewc_strength: float = 0.0
    keep: int = 0
    is_trial: bool = False
    sample: int = 0


class OldTask(msgspec.Struct, frozen=True):
    """A base's test error in percent, from its own model file and from the new one."""

    run: str
    task: str
    before: float
    after: float
    relearned: bool = False  # The task was new to this network, so it could not be forgotten.


class Inside(msgspec.Struct, frozen=True, omit_defaults=True):
    """Measurements of a trained column. A list has one for each hidden layer, first to last."""

    dead: list[float] = []
    first_gradient: list[float] = []
    gradient: list[float] = []
    confidence: float | None = None
    far_confidence: float | None = None
    zero_weights: float | None = None


class Result(msgspec.Struct, frozen=True, rename={"history": "curve", "inside": "health"}):
    description: Description  # The run as it was asked for.
    settled: Description  # The run after its rate and its bases were chosen.
    condition: str
    method: str
    bases: list[str]  # By name.
    base_settings: str
    trainable_params: int
    operations: dict[str, int]
    history: History
    seconds: float
    test_wrong: int
    majority_wrong: int
    old_tasks: list[OldTask]
    digests: dict[str, str]  # Of each split, and of the bases' weights.
    data: str
    environment: dict[str, str]
    balanced_error: float | None = None  # In percent, if the test examples are skewed.
    search_rates: list[float] = []
    start: str = ""
    answered: list[str] = []  # The bases whose tasks the model answers, in its columns' order.
    inside: Inside = Inside()
    independent: float = 0.0  # The effective number of scored examples, given their groups.
    left_out: int = 0  # The number of left-out answers scored, if there were no test examples.
    ablation: dict[str, dict[str, float]] = {}  # The rise in error, by base and by layer.


def write(path: Path, result: Result) -> None:
    files.write_json(path, msgspec.to_builtins(result))


def read(path: Path) -> Result:
    content = files.read_json(path)
    try:
        # Format 1 lacks `settled`, and format 2 has only the entries that a choice can change.
        settled = content["description"] | content.get("settled", {})
        content["settled"] = {name: value for name, value in settled.items() if value}
        return msgspec.convert(content, Result)
    except (KeyError, TypeError, msgspec.ValidationError) as error:
        raise files.DamagedFileError(path, error) from error

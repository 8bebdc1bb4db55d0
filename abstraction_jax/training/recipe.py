"""The settings of training. The defaults are the values that the paper states."""

import dataclasses
import math

from abstraction_jax.errors import UserError
from abstraction_jax.settings import Settings, setting

MOST_EPOCHS = 100_000
_TYPICAL_PASSES = 25  # Over the training set, until the validation error stops falling.
_OVERHEAD = 30_000  # What an example costs beside its matrix products, counted as operations.


@dataclasses.dataclass(frozen=True)
class Recipe(Settings):
    """How a network is trained. A new setting must be off (0, False or empty) by default."""

    optimizer: str = setting("sgd", "the update rule", choices=("sgd", "adam"), takes_code=True)
    learning_rate: float = setting(0.01, "the rate in the first epoch", (1e-12, 1e6))
    rate_decay: float = setting(0.985, "multiplies the rate after each epoch", (0.01, 1))
    momentum: float = setting(0.0, "the momentum of sgd", (0, 0.9999))
    batch_size: int = setting(20, "examples in a step", (1, 100_000))
    sparsity: float = setting(0.01, "weight of the sparsity term", (0, 1000))
    average_sparsity: bool = setting(
        False, "average that term over a layer's units, and do not sum it [true for the six tasks]"
    )
    weight_decay: float = setting(0.0001, "weight of the sum of squared weights", (0, 1000))
    patience: int = setting(5, "stop after this many epochs with no lower error", (1, MOST_EPOCHS))
    # A small validation set has few possible errors, and would otherwise stop training at a tie.
    break_ties: bool = setting(False, "an equal error with a lower loss counts as lower")
    max_epochs: int = setting(200, "stop after this many epochs at the latest", (1, MOST_EPOCHS))
    centring: str = setting(
        "none",
        "inputs as they are, from -1 to 1, or with mean 0 and variance 1",
        choices=("none", "range", "standard"),
    )
    min_epoch_steps: int = setting(0, "repeat a small set to fill this many steps", (0, 100_000))
    sort_by_class: bool = setting(False, "show one class after another, not a mixture")
    balance_classes: bool = setting(False, "weigh examples so that all classes count alike")
    class_weight: str = setting(
        "", "balanced, none, weights such as cat=2/dog=1, or auto: balanced if one is rare [auto]"
    )
    dropout: float = setting(0.0, "chance that a hidden unit is left out of a step", (0, 0.99))
    input_dropout: float = setting(0.0, "chance that an input is set to its mean", (0, 0.99))
    input_noise: float = setting(0.0, "Gaussian noise, in standard deviations", (0, 100))
    prune_below: float = setting(0.0, "remove smaller weights before each validation", (0, 1000))
    pretrain_epochs: int = setting(0, "epochs of each layer as an auto-encoder", (0, MOST_EPOCHS))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.momentum and self.optimizer != "sgd":
            raise UserError(f"momentum is a setting of the sgd optimizer, not of {self.optimizer}.")

    @property
    def switches(self) -> frozenset[str]:
        """The settings that shape the compiled code: chosen words, and names that are on."""
        declared = self.declared()
        return frozenset(
            value if declared[name].choices else name
            for name, value in vars(self).items()
            if value and declared[name].type is not int
        )

    @property
    def numbers(self) -> dict[str, float]:
        """What the compiled code takes as arguments, so that new values need no compiling."""
        real = (name for name, declared in self.declared().items() if declared.type is float)
        return {name: float(getattr(self, name)) for name in real}

    @property
    def perturbs_input(self) -> bool:
        return bool(self.input_dropout or self.input_noise)

    def passes(self, examples: int) -> int:
        """Returns how many times an epoch goes over a training set."""
        return max(math.ceil(self.min_epoch_steps / max(examples // self.batch_size, 1)), 1)

    def epoch_work(self, examples: int, operations: int) -> int:
        """Returns the operations of one network's epoch, given those for one example."""
        return examples * self.passes(examples) * (operations + _OVERHEAD)

    def likely_epochs(self, examples: int) -> int:
        """Guesses when training will stop. The guess is fitted to the runs in docs/results."""
        learning = _TYPICAL_PASSES / self.passes(examples)
        return min(round(learning + 1.3 * self.patience), self.max_epochs)

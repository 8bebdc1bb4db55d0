"""The settings of training. The defaults are the paper's."""

import dataclasses
import math

from abstraction_jax.errors import UserError, require_range
from abstraction_jax.models.preprocessing import CENTRINGS

OPTIMIZERS = ("sgd", "adam")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How a network is trained.

    Attributes:
        optimizer: "sgd" or "adam".
        learning_rate: in the first epoch.
        rate_decay: multiplies the rate after each epoch.
        momentum: for "sgd".
        batch_size: examples in a step. Those left over at an epoch's end sit that epoch out.
        sparsity: the weight of the sparsity term in the cost.
        weight_decay: the weight of the sum of squared weights in the cost.
        patience: epochs without a lower validation error before training stops.
        break_ties: count an equal validation error with a lower loss as progress. A small
            validation set has few possible errors, and would otherwise stop training at a tie.
        max_epochs: training stops here at the latest.
        centring: "none" keeps inputs as they are, "range" maps 0..1 to -1..1, and "standard" gives
            each channel or feature mean 0 and variance 1 on the training set.
        min_epoch_steps: an epoch passes over a small set until it has taken this many steps.
        sort_by_class: show all of one class before the next, to test how much the order matters.
        dropout: the probability that a hidden unit of the column itself is left out of a step.
        input_dropout: the probability that an input value is replaced by its mean.
        input_noise: the size of Gaussian noise on the input, in its standard deviations.
        prune_below: weights smaller than this are removed before each validation, and for good
            from the network that is kept.
        pretrain_epochs: first train each hidden layer as an auto-encoder, for this long.
    """

    optimizer: str = "sgd"
    learning_rate: float = 0.01
    rate_decay: float = 0.985
    momentum: float = 0.0
    batch_size: int = 20
    sparsity: float = 0.01
    average_sparsity: bool = False
    weight_decay: float = 0.0001
    patience: int = 5
    break_ties: bool = False
    max_epochs: int = 200
    centring: str = "none"
    min_epoch_steps: int = 0
    sort_by_class: bool = False
    dropout: float = 0.0
    input_dropout: float = 0.0
    input_noise: float = 0.0
    prune_below: float = 0.0
    pretrain_epochs: int = 0

    @property
    def perturbs_input(self) -> bool:
        return bool(self.input_dropout or self.input_noise)

    def passes(self, examples: int) -> int:
        """Returns how many times an epoch goes over a training set."""
        return max(math.ceil(self.min_epoch_steps / max(examples // self.batch_size, 1)), 1)

    @classmethod
    def for_user_data(cls, examples: int) -> "Recipe":
        """Returns defaults that suit a training set of any size.

        The paper counts in epochs of 16,500 steps. On a small set that stops almost at once, so
        here the rate falls, and patience runs out, over a number of steps.
        """
        batch_size = 32
        epochs_per_1000_steps = 1000 / max(examples // batch_size, 1)
        patience = min(max(math.ceil(1.5 * epochs_per_1000_steps), 10), 200)
        return cls(
            optimizer="adam",
            learning_rate=0.001,
            rate_decay=round(0.35 ** (1 / patience), 4),
            batch_size=batch_size,
            sparsity=0.0,
            patience=patience,
            break_ties=True,
            max_epochs=6 * patience,
            centring="standard",
        )

    def __post_init__(self) -> None:
        for name, known in (("optimizer", OPTIMIZERS), ("centring", CENTRINGS)):
            if (value := getattr(self, name)) not in known:
                raise UserError(f"{name} must be one of {', '.join(known)}, not {value!r}.")
        require_range("learning_rate", self.learning_rate, 1e-12, 1e6)
        require_range("rate_decay", self.rate_decay, 0.01, 1)
        require_range("momentum", self.momentum, 0, 0.9999)
        require_range("batch_size", self.batch_size, 1, 100_000)
        require_range("sparsity", self.sparsity, 0, 1000)
        require_range("weight_decay", self.weight_decay, 0, 1000)
        require_range("patience", self.patience, 1, 100_000)
        require_range("max_epochs", self.max_epochs, 1, 100_000)
        require_range("min_epoch_steps", self.min_epoch_steps, 0, 100_000)
        require_range("dropout", self.dropout, 0, 0.99)
        require_range("input_dropout", self.input_dropout, 0, 0.99)
        require_range("input_noise", self.input_noise, 0, 100)
        require_range("prune_below", self.prune_below, 0, 1000)
        require_range("pretrain_epochs", self.pretrain_epochs, 0, 100_000)
        if self.momentum and self.optimizer != "sgd":
            raise UserError(f"momentum is a setting of the sgd optimizer, not of {self.optimizer}.")

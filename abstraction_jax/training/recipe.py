"""The settings of training. The defaults are the paper's."""

import dataclasses

from abstraction_jax.errors import UserError, require_range
from abstraction_jax.models.view import CENTRINGS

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
        max_epochs: training stops here at the latest.
        centring: "none" keeps inputs as they are, "range" maps 0..1 to -1..1, and "standard" gives
            each channel or feature mean 0 and variance 1 on the training set.
    """

    optimizer: str = "sgd"
    learning_rate: float = 0.01
    rate_decay: float = 0.985
    momentum: float = 0.0
    batch_size: int = 20
    sparsity: float = 0.01
    weight_decay: float = 0.0001
    patience: int = 5
    max_epochs: int = 200
    centring: str = "none"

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
        if self.momentum and self.optimizer != "sgd":
            raise UserError(f"momentum is a setting of the sgd optimizer, not of {self.optimizer}.")

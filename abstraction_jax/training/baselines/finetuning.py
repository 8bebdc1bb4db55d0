"""Fine-tuning: an old network's hidden layers go on learning, under a new output layer."""

import dataclasses
import functools

from abstraction_jax.models.model import Model
from abstraction_jax.models.network import Params, trunk
from abstraction_jax.models.preprocessing import Preprocessing
from abstraction_jax.models.trained import TrainedColumn
from abstraction_jax.training.objective import Learner
from abstraction_jax.training.problem import Problem
from abstraction_jax.training.recipe import Recipe


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class FineTuning(Problem):
    """Continues `old`, which has a column for each task so far. All share hidden layers.

    The old output layers are not among the parameters, so they never change.
    """

    old: Model

    def _model(self, params: Params) -> Model:
        shared = trunk(params)
        old = [
            dataclasses.replace(c, params=c.params | shared, errors={}) for c in self.old.columns
        ]
        new = TrainedColumn(
            self.data.card, self.arch, self._preprocessing, shared | {"output": params["output"]}
        )
        return Model((*old, new))

    def _inherited(self) -> Params:
        return trunk(self.old.columns[-1].params)

    def _earlier_stages(self) -> list[tuple[Learner, Recipe]]:
        return []

    @functools.cached_property
    def _preprocessing(self) -> Preprocessing:
        return self.old.columns[-1].preprocessing

"""A study: the paper's conditions, as far as they have been run with one set of settings."""

import collections
import dataclasses
from collections.abc import Callable, Sequence

from abstraction_jax.paper import published
from abstraction_jax.paper.published import Key
from abstraction_jax.planning.defaults import PAPER_BASE
from abstraction_jax.planning.tasks import PAPER_SIZES
from abstraction_jax.report import conditions
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.statistics import Estimate
from abstraction_jax.stimulus.style import Style
from abstraction_jax.store.results import SETTINGS, Row
from abstraction_jax.training.recipe import Recipe

_PAPER_SETTINGS = {
    **dataclasses.asdict(Recipe()),
    **dataclasses.asdict(Style()),
    "valid_size": PAPER_SIZES.valid,
    "test_size": PAPER_SIZES.test,
    "seed": 0,
    "fold": None,
    "folds": None,
    "network_settings": "",
    "search_rates": "",
    "best_bases": 0,
    "ewc_strength": 0,
}


@dataclasses.dataclass(frozen=True)
class Study:
    """`changes` names the settings that differ from the defaults. It is empty for the paper's."""

    changes: str
    found: dict[Key, Condition]

    @property
    def blocks(self) -> dict[Key, Condition]:
        return {key: condition for key, condition in self.found.items() if key.bases}

    def estimate(
        self, keys: Sequence[Key], cost: Callable[[Row], float] | None = None
    ) -> Estimate | None:
        """Returns the mean test error, or `cost`, of conditions. None if any is not run."""
        estimates = []
        for key in keys:
            if key not in self.found or len(rows := self.found[key].rows) < 2:
                return None
            values = [cost(row) if cost else row.test_error for row in rows]
            estimates.append(Estimate.of(values, None if cost else rows[0].test_size))
        return Estimate.average(estimates)


def scratch(task: str, arch: str = PAPER_BASE) -> Key:
    """The condition that the paper compares a block with: always on the full training set."""
    return Key(arch, task, (), PAPER_SIZES.train)


def cached(row: Row) -> float:
    """Returns a run's training operations in TFLOP, if the bases see each example once."""
    return row.train_size * (row.epochs * row.train_flops + row.base_flops) / 1e12


def recomputed(row: Row) -> float:
    return row.train_size * row.epochs * (row.train_flops + row.base_flops) / 1e12


def published_for(row: Row) -> str:
    """Returns the paper's value, if the row's settings are its own but for seeds and wiring."""
    changed = {name for name in _changed(row) if not str(row.setting(name)).startswith("wiring=")}
    comparable = changed <= {"seed", "data_seed"} and not row.base_settings
    return published.summary(published.key_of(row)) if comparable and not row.is_control else ""


def _changed(row: Row) -> list[str]:
    return [name for name in SETTINGS if row.setting(name) not in (None, _PAPER_SETTINGS[name])]


def studies(rows: Sequence[Row]) -> list[Study]:
    """Returns the study with the default settings first, then any other with several blocks."""
    families: dict[tuple[str, str], dict[Key, Condition]] = collections.defaultdict(dict)
    for condition in conditions.group(rows):
        row = condition.first
        if row.has_stimuli and not row.is_control and published.key_of(row) in published.tables():
            ours = " ".join(
                f"{name}={getattr(row, name)}".removeprefix("network_settings=")
                for name in _changed(row)
            )
            families[ours, row.base_settings][published.key_of(row)] = condition

    found = []
    for (ours, of_bases), members in sorted(families.items()):
        # Networks without bases have no base settings and no wiring, and serve all such studies.
        unwired = " ".join(each for each in ours.split() if "wiring=" not in each)
        plain = {key: c for key, c in families.get((unwired, ""), {}).items() if not key.bases}
        study = Study(f"{ours} {of_bases}".strip(), plain | members)
        if not study.changes or len(study.blocks) >= 2:
            found.append(study)
    return found

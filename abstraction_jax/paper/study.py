"""A study: the paper's conditions, as far as they have been run with one set of settings."""

import collections
import dataclasses
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from abstraction_jax.models.architecture import Architecture
from abstraction_jax.paper import published
from abstraction_jax.paper.published import Key
from abstraction_jax.planning.defaults import PAPER_BASE, PAPER_REPETITIONS, recipe_for
from abstraction_jax.planning.tasks import PAPER_SIZES, StimulusTask, stimulus_sizes
from abstraction_jax.report import conditions
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.statistics import Estimate
from abstraction_jax.stimulus.style import Style
from abstraction_jax.store.results import SETTINGS, Row

_PAPER_SETTINGS = {
    **vars(recipe_for(StimulusTask("ang_crs"), Architecture.parse(PAPER_BASE), {})),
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
    """The conditions that share some settings.

    Attributes:
        changes: the settings that differ from the defaults. It is empty for the paper's.
        found: the conditions by the paper's keys, which name its full sizes even if reduced.
        fraction: the fraction of the paper's training examples that each network and base got.
    """

    changes: str
    found: dict[Key, Condition]
    fraction: float = 1.0

    @property
    def is_reduced(self) -> bool:
        return self.fraction < 1

    @property
    def repetitions(self) -> int:
        """The usual number of repetitions. A table's cell names any other number."""
        counts = (len(condition.rows) for condition in self.found.values())
        return statistics.mode(counts) if self.is_reduced else PAPER_REPETITIONS

    @property
    def reduction(self) -> str:
        """The warning that goes with everything that is shown of a reduced study."""
        if not self.is_reduced:
            return ""
        return (
            f"This is a reduced paper, with {100 * self.fraction:.3g}% of the training examples, "
            "so it neither confirms nor refutes the paper's claims."
        )

    def marked(self, title: str) -> str:
        return f"{title} (reduced paper)" if self.is_reduced else title

    def examples(self, in_the_paper: int = PAPER_SIZES.train) -> str:
        return f"{round(self.fraction * in_the_paper):,}"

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


def scratch(task: str) -> Key:
    """The condition that the paper compares a block with: always on the full training set."""
    return Key(PAPER_BASE, task, (), PAPER_SIZES.train)


def cached(row: Row) -> float:
    """Returns a run's training operations in TFLOP, if the bases see each example once."""
    return row.train_size * (row.epochs * row.train_flops + row.base_flops) / 1e12


def recomputed(row: Row) -> float:
    return row.train_size * row.epochs * (row.train_flops + row.base_flops) / 1e12


def published_for(row: Row) -> str:
    """Returns the published value, if the row has the paper's settings but for seeds and wiring."""
    changed = {name for name in _changed(row) if not str(row.setting(name)).startswith("wiring=")}
    comparable = changed <= {"seed", "data_seed"} and not row.base_settings
    return published.summary(published.key_of(row)) if comparable and not row.is_control else ""


def _changed(row: Row, usual: Mapping[str, Any] = _PAPER_SETTINGS) -> list[str]:
    return [name for name in SETTINGS if row.setting(name) not in (None, usual[name])]


def _defaults_at_its_size(row: Row) -> dict[str, Any]:
    task = StimulusTask(row.task, stimulus_sizes({"train": row.train_size}, 1))
    recipe = recipe_for(task, Architecture.parse(PAPER_BASE), {})
    return {**_PAPER_SETTINGS, **vars(recipe), "valid_size": task.sizes.valid}


def _place_in_the_paper(row: Row) -> tuple[Key, float] | None:
    """Returns the paper's condition that a row stands for, and the fraction of examples it had."""
    if (key := published.key_of(row)) in published.tables():
        return key, 1.0
    # In the paper every base has the full training set, so the bases' size gives the fraction.
    of_bases = re.search(r"base_train_size=(\d+)", row.base_settings)
    full = int(of_bases[1]) if of_bases else PAPER_SIZES.train if row.bases else row.train_size
    fraction = full / PAPER_SIZES.train
    for theirs in published.tables():
        is_scaled = fraction < 1 and abs(fraction * theirs.train_size - row.train_size) < 1
        if is_scaled and theirs == key._replace(train_size=theirs.train_size):
            return theirs, fraction
    return None


def studies(rows: Sequence[Row]) -> list[Study]:
    """Returns the study with the default settings first, then any other with several blocks."""
    families: dict[tuple[float, str, str], dict[Key, Condition]] = collections.defaultdict(dict)
    for condition in conditions.group(rows):
        row = condition.first
        if row.has_stimuli and not row.is_control and (place := _place_in_the_paper(row)):
            key, fraction = place
            changed = _changed(row, _defaults_at_its_size(row)) if fraction < 1 else _changed(row)
            texts = (f"{n}={getattr(row, n)}".removeprefix("network_settings=") for n in changed)
            families[fraction, " ".join(texts), row.base_settings][key] = condition

    found = []
    for fraction, ours, of_bases in sorted(families, key=lambda family: (-family[0], *family[1:])):
        # Scratch has no bases or wiring, so studies that differ only in those use the same runs.
        unwired = " ".join(each for each in ours.split() if "wiring=" not in each)
        others = families.get((fraction, unwired, ""), {})
        plain = {key: condition for key, condition in others.items() if not key.bases}
        own = families[fraction, ours, of_bases]
        study = Study(f"{ours} {of_bases}".strip(), plain | own, fraction)
        if not (study.changes or study.is_reduced) or len(study.blocks) >= 2:
            found.append(study)
    return found

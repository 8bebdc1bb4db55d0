"""Whether a block helped: its difference from each control, on the same test examples."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from abstraction_jax.experiments.controls import CARRIED, CONTROLS
from abstraction_jax.experiments.results import Row
from abstraction_jax.experiments.store import Store
from abstraction_jax.report import conditions
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.statistics import Estimate
from abstraction_jax.report.table import Table

_NOTE = (
    "The difference is the block's error less the control's, with a paired 95% interval for the "
    "test set and, where there are several, the repetitions. Forgetting is the largest change in "
    "error on an old task that the network answers."
)


class Contrast(NamedTuple):
    control: Condition
    difference: Estimate  # The block's error less the control's.

    @property
    def lead(self) -> int:
        """1 if the block is clearly ahead, -1 if it is clearly behind, and otherwise 0."""
        low, high = self.difference.interval()
        return int(high < 0) - int(low > 0)


class Comparison(NamedTuple):
    block: Condition
    contrasts: list[Contrast]

    @property
    def methods(self) -> list[Condition]:
        return [self.block, *(contrast.control for contrast in self.contrasts)]


def comparisons(
    pairs: Mapping[str, Sequence[str]], rows: Sequence[Row], store: Store
) -> list[Comparison]:
    """Compares each block's condition with those of its controls, as far as they are in `store`."""
    here = (row for row in rows if (store.folder(row.run) / "test.npz").exists())
    found = {condition.first.condition: condition for condition in conditions.group(here)}

    def wrong(condition: Condition) -> np.ndarray:
        return ~np.stack([store.test_arrays(row.run)["correct"] for row in condition.rows])

    made = []
    for name, block in found.items():
        controls = [found[control] for control in pairs.get(name, ()) if control in found]
        # Stimuli that another version of JAX drew are other examples, and cannot be paired.
        controls = [control for control in controls if control.first.data == block.first.data]
        controls.sort(key=lambda control: CONTROLS.index(control.first.method))
        if controls:
            ours = wrong(block)
            contrasts = [Contrast(each, Estimate.paired(ours, wrong(each))) for each in controls]
            made.append(Comparison(block, contrasts))
    return sorted(made, key=lambda each: (each.block.first.task, each.block.first.train_size))


def verdict(comparison: Comparison) -> str:
    """Says in a sentence how the block did against its first control, which is usually scratch."""
    row, contrast = comparison.block.first, comparison.contrasts[0]
    outcome = {1: "helped", -1: "hurt", 0: "made no clear difference"}[contrast.lead]
    return (
        f"On {row.task}, with {row.train_size:,} examples, the block {outcome}: "
        f"{comparison.block.mean:.1f}% error against {contrast.control.mean:.1f}% for "
        f"{contrast.control.first.method_label}"
    )


def table(comparison: Comparison, name: str) -> Table:
    lines = [_line(comparison.block, "", "")]
    for contrast in comparison.contrasts:
        low, high = contrast.difference.interval()
        difference = f"{contrast.difference.mean:+.1f} ({low:+.1f} to {high:+.1f})"
        standing = {1: "ahead", -1: "behind", 0: "unclear"}[contrast.lead]
        lines.append(_line(contrast.control, difference, standing))
    header = ["method", "network", "parameters", "rate", "test error", "difference", "block is"]
    note = f"The block reads {', '.join(comparison.block.first.base_names)}. {_NOTE}"
    if cut_short := [c.first.method_label for c in comparison.methods if _was_cut_short(c)]:
        note += f" Still improving when max_epochs stopped them: {'; '.join(cut_short)}."
    return Table(name, verdict(comparison), [*header, "forgetting"], lines, note)


def forgetting(condition: Condition) -> float | None:
    """Returns None if it is unknown, because the old task's data is not at hand."""
    if condition.first.method not in CARRIED and condition.first.forgetting is None:
        return 0.0  # The old networks are not touched.
    changes = [row.forgetting for row in condition.rows if row.forgetting is not None]
    return statistics.fmean(changes) if changes else None


def _line(condition: Condition, difference: str, standing: str) -> list[str]:
    row, change = condition.first, forgetting(condition)
    return [
        row.method_label,
        f"{row.arch} from {row.start}" if row.start else row.arch,
        f"{row.trainable_params:,}",
        f"{row.learning_rate:g}" if row.epochs else "",
        condition.summary,
        difference,
        standing,
        "unknown" if change is None else f"{change:.1f}",
    ]


def _was_cut_short(condition: Condition) -> bool:
    return any(row.best_epoch == row.max_epochs for row in condition.rows)

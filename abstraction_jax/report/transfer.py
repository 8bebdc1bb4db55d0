"""Whether a block helped: its difference from each control, on the same test examples."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from abstraction_jax.planning.controls import CONTROLS, PROBE, method
from abstraction_jax.report import conditions
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.statistics import Estimate
from abstraction_jax.report.table import Judged, Table
from abstraction_jax.store.results import Row
from abstraction_jax.store.workdir import Store

_NOTE = (
    "The difference is the block's error less the control's, with a paired 95% interval for the "
    "test set and, where there are several, the repetitions. Forgetting is the largest change in "
    "error on an old task that the network knew."
)


class Contrast(NamedTuple):
    control: Condition
    difference: Estimate  # The block's error less the control's.
    is_repeated: bool = True  # Whether the interval allows for the luck of training.

    @property
    def lead(self) -> int:
        """1 if the block is clearly ahead, -1 if it is clearly behind, and otherwise 0."""
        low, high = self.difference.interval()
        return int(high < 0) - int(low > 0) if self.is_repeated else 0

    @property
    def standing(self) -> str:
        return self.in_words("ahead", "behind")

    def in_words(self, if_ahead: str, if_behind: str) -> str:
        """Says whether the block is ahead. One repetition is too few, and gives an empty text."""
        words = {1: (if_ahead, True), -1: (if_behind, False), 0: ("unclear", None)}
        return Judged.of(*words[self.lead]) if self.is_repeated else ""


class BlockAndControls(NamedTuple):
    block: Condition
    contrasts: list[Contrast]

    @property
    def methods(self) -> list[Condition]:
        return [self.block, *(contrast.control for contrast in self.contrasts)]


def comparisons(
    pairs: Mapping[str, Sequence[str]], rows: Sequence[Row], store: Store
) -> list[BlockAndControls]:
    """Compares each block's condition with those of its controls, as far as they are in `store`."""
    here = (row for row in rows if (store.folder(row.run) / "test.npz").exists())
    found = {condition.first.condition: condition for condition in conditions.group(here)}

    def controls_of(block: Condition) -> list[Condition]:
        controls = (found[name] for name in pairs.get(block.first.condition, ()) if name in found)
        # Stimuli that another version of JAX drew are other examples, and cannot be paired.
        return [control for control in controls if control.first.data == block.first.data]

    made = []
    for folds in conditions.by_experiment(filter(controls_of, found.values())):
        block, contrasts = conditions.joined(folds), []
        for rival in conditions.by_experiment(c for fold in folds for c in controls_of(fold)):
            if len(rival) == len(folds):
                control, estimate = conditions.joined(rival), difference(folds, rival, store)
                is_repeated = control.shows_its_spread and block.shows_its_spread
                contrasts.append(Contrast(control, estimate, is_repeated))
        contrasts.sort(key=_rank)
        made += [BlockAndControls(block, contrasts)] if contrasts else []
    return sorted(made, key=lambda each: (each.block.first.task, each.block.first.train_size))


def _rank(contrast: Contrast) -> tuple[int, float]:
    """Orders the controls. The best probe is first, so that the verdict is against that one."""
    name = contrast.control.first.method
    return list(CONTROLS).index(name), contrast.control.mean if name == PROBE.name else 0


def difference(ours: Sequence[Condition], theirs: Sequence[Condition], store: Store) -> Estimate:
    """Returns our error less theirs, paired by test example. Each side lists its folds in order."""

    def wrong(condition: Condition, rival: Condition) -> np.ndarray:
        """Returns (repetitions, examples), for the examples that both have answered."""
        arrays = [store.test_arrays(row.run) for row in condition.rows]
        theirs = store.test_arrays(rival.first.run)
        if "rows" not in theirs or "rows" not in arrays[0]:  # Format 3 had only test examples.
            return np.stack([~each["correct"] for each in arrays])
        in_both = np.intersect1d(arrays[0]["rows"], theirs["rows"], return_indices=True)[1]
        return np.stack([~each["correct"][in_both] for each in arrays])

    def over_folds(one: Sequence[Condition], other: Sequence[Condition]) -> np.ndarray:
        folds = list(map(wrong, one, other))
        return np.concatenate([each[: min(map(len, folds))] for each in folds], axis=1)

    return Estimate.paired(over_folds(ours, theirs), over_folds(theirs, ours))


def verdict(comparison: BlockAndControls) -> str:
    """Says in a sentence how the block did against its first control, which is usually scratch."""
    row, contrast = comparison.block.first, comparison.contrasts[0]
    rival, folds = contrast.control, len({each.fold for each in comparison.block.rows})
    data = f"{row.train_size:,} examples" + (f" in each of {folds} folds" if folds > 1 else "")
    errors = (
        f"{comparison.block.mean:.1f}% error, against {rival.mean:.1f}% for "
        f"{rival.first.method_label}"
    )
    if not contrast.is_repeated:
        reason = "One repetition is too few for a verdict"
        return f"On {row.task}, with {data}, the block had {errors}. {reason}"
    if rival.first.method == PROBE.name:
        outcome = {1: "beat", -1: "was behind", 0: "was about level with"}[contrast.lead]
        return f"On {row.task}, with {data}, the block {outcome} the best linear probe: {errors}"
    outcome = {1: "helped", -1: "hurt", 0: "made no clear difference"}[contrast.lead]
    return f"On {row.task}, with {data}, the block {outcome}: {errors}"


def table(comparison: BlockAndControls, name: str) -> Table:
    lines = [_line(comparison.block, "", "")]
    for contrast in comparison.contrasts:
        lines.append(_line(contrast.control, str(contrast.difference), contrast.standing))
    note = f"The block reads {', '.join(comparison.block.first.base_names)}. {_NOTE}"
    methods = [comparison.block, *(contrast.control for contrast in comparison.contrasts)]
    if cut_short := [c.first.method_label for c in methods if _was_cut_short(c)]:
        note += f" Still improving when max_epochs stopped them: {'; '.join(cut_short)}."
    return Table.of(name, verdict(comparison), lines, note)


def forgetting(condition: Condition) -> float | None:
    """Returns None if it is unknown, because the old task's data is not at hand."""
    if not method(condition.first.method).carried and condition.first.forgetting is None:
        return 0.0  # The old networks are not touched.
    changes = [row.forgetting for row in condition.rows if row.forgetting is not None]
    return statistics.fmean(changes) if changes else None


def _line(condition: Condition, difference: str, standing: str) -> dict[str, str]:
    row, change = condition.first, forgetting(condition)
    return {
        "method": row.method_label,
        "network": f"{row.arch} from {row.start}" if row.start else row.arch,
        "parameters": f"{row.trainable_params:,}",
        "rate": f"{row.learning_rate:g}" if row.epochs else "",
        f"{row.scored_on} error": condition.summary,
        "difference": difference,
        "block is": standing,
        "forgetting": "unknown" if change is None else f"{change:.1f}",
    }


def _was_cut_short(condition: Condition) -> bool:
    return any(row.best_epoch == row.max_epochs for row in condition.rows)

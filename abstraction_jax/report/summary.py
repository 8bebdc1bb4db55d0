"""The one table and one sentence that a training command ends with, and its report begins with."""

import statistics
from collections.abc import Sequence

from abstraction_jax.report import conditions, transfer
from abstraction_jax.report.comparison import Published
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.table import Table
from abstraction_jax.store.results import Row


def table(
    rows: Sequence[Row],
    compared: Sequence[transfer.BlockAndControls],
    published: Published,
    headline: str = "",
) -> Table:
    """Summarises the conditions that were asked for, with the folds of each together."""
    shown = conditions.pooled(rows)
    if len(compared) == 1:
        shown.sort(key=lambda each: not each.first.is_block)
    settings = conditions.differences(shown)
    contrasts = {c.control.first.condition: c for each in compared for c in each.contrasts}
    has_tasks = len({each.first.task for each in shown}) > 1
    # A closed form also learns from the examples that its controls are stopped on.
    has_sizes = len({each.first.train_size + each.first.valid_size for each in shown}) > 1
    lines = []
    for condition, text in zip(shown, settings, strict=True):
        first = condition.first
        contrast = next(
            (contrasts[r.condition] for r in condition.rows if r.condition in contrasts), None
        )
        standing = contrast.in_words("worse", "better") if contrast else ""
        lines.append(
            {
                "task": first.task if has_tasks else "",
                "method": first.method_label,
                "network": first.arch,
                "bases": first.bases if len(compared) != 1 else "",
                "settings": "" if first.is_control else text,
                "examples": f"{first.train_size:,}" if has_sizes else "",
                "parameters": f"{first.trainable_params:,}",
                "error, %": condition.summary,
                "balanced": "" if condition.balanced is None else f"{condition.balanced:.1f}",
                "published": published(first),
                "against the block": standing if len(shown) > 2 else "",
            }
        )
    lines += [
        {"task": row.task, "method": row.method_label, "network": row.arch, "error, %": "diverged"}
        for row in conditions.diverged(rows)
    ]
    is_said = headline and len(shown) == 1
    sentence = _against_majority(shown[0]) if is_said else _sentence(shown, compared)
    overlap = max((row.overlap for row in rows), default=0)
    if overlap and not headline:
        sentence += f" Your splits overlap: {overlap:,} test examples were learned from."
    return Table.of("summary", headline, lines, sentence.strip())


def _sentence(shown: Sequence[Condition], compared: Sequence[transfer.BlockAndControls]) -> str:
    if len(compared) == 1:
        block = compared[0].block
        return f"{transfer.verdict(compared[0])}.{_against_majority(block)}"
    if len(shown) == 1:
        row, examples = shown[0].first, shown[0].test_examples
        low, high = shown[0].interval
        return (
            f"On {examples:,} {row.scored_on} examples of {row.task}, the error is "
            f"{shown[0].mean:.1f}% (95% interval {low:.1f}-{high:.1f})."
            f"{_against_majority(shown[0])}"
        )
    parts = []
    standings = [each.contrasts[0].standing for each in compared]
    if counts := [f"{word} in {standings.count(word)}" for word in sorted(set(standings) - {""})]:
        parts.append(f"Of {len(standings)} comparisons, the block is {', '.join(counts)}.")
    changes = [
        r.forgetting for c in shown for r in c.rows if r.is_block and r.forgetting is not None
    ]
    if changes:
        most = max(map(abs, changes))
        parts.append(
            f"Old tasks' errors changed by up to {most:g} points."
            if most
            else "The blocks forgot nothing."
        )
    if weak := [c.first.task for c in shown if _against_majority(c) and not c.first.is_control]:
        parts.append(
            f"On {', '.join(dict.fromkeys(weak))}, some are no better than the majority class."
        )
    return " ".join(parts)


def _against_majority(condition: Condition) -> str:
    majority = statistics.fmean(row.majority_error for row in condition.rows)
    if condition.mean < majority:
        return ""
    words = f" That is no better than always answering the most common class ({majority:.1f}%)"
    if condition.balanced is None:
        return f"{words}."
    return f"{words}, which finds no rare class. The balanced error counts all classes alike."

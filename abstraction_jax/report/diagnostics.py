"""Inside each network: dead units, the size of its gradients, and its confidence."""

import statistics
from collections.abc import Sequence

from abstraction_jax.report import conditions
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.table import Table
from abstraction_jax.store.results import Row


def by_layer(condition: Condition, column: str) -> list[float]:
    """Returns the means over repetitions of a column that has a number for each hidden layer."""
    values = (map(float, text.split()) for row in condition.rows if (text := getattr(row, column)))
    return [statistics.fmean(layer) for layer in zip(*values, strict=False)]


def mean_of(condition: Condition, column: str) -> float:
    return statistics.fmean(v for row in condition.rows if (v := getattr(row, column)) is not None)


def table(rows: Sequence[Row]) -> Table:
    shown = conditions.group(row for row in rows if row.confidence is not None)
    lines = []
    for condition, settings in zip(shown, conditions.differences(shown), strict=True):
        row = condition.first
        lines.append(
            [
                row.task,
                " ".join(filter(None, [row.method, row.arch, row.bases, settings])),
                f"{row.train_size:,}",
                " ".join(f"{percent:.0f}" for percent in by_layer(condition, "dead_units")),
                " ".join(f"{size:.0e}" for size in by_layer(condition, "first_gradient")),
                " ".join(f"{size:.0e}" for size in by_layer(condition, "gradient")),
                *(f"{mean_of(condition, name):.0f}" for name in _MEANS.values()),
            ]
        )
    header = ["task", "network", "examples", "dead units", "gradient at the start", "at the end"]
    note = (
        "Shares are in percent, and layers run from first to last. A unit is dead if none of 500 "
        "training examples lifts it above zero. Gradients are the loss's on those examples, as the "
        "root mean square over a layer. Confidence is the mean probability of the answer: on "
        "validation examples, and on inputs with every value at a random end of its range."
    )
    return Table("layers", "Inside the networks", [*header, *_MEANS], lines, note)


_MEANS = {"zero weights": "zero_weights", "confidence": "confidence", "far away": "far_confidence"}

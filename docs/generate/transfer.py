"""The tables and figures of transfer.md."""

import statistics
from collections.abc import Sequence

from abstraction_jax.report import sequences, transfer
from abstraction_jax.report.plots import charts, few_examples, importance
from abstraction_jax.report.table import Bold
from abstraction_jax.report.transfer import BlockAndControls
from abstraction_jax.stimulus.generator import sister
from docs.generate import pages, savings, trade_offs
from docs.generate.launched import Launched, publish

_SIZES = 3  # The smallest ones, at which the block saves the most.


def write(workdir: str) -> None:
    names = ("robustness", "controls", "few_examples", "best_bases", "fashion_sequence")
    robust, controls, few, chosen, sequence = studies = [Launched(n, workdir) for n in names]
    publish("transfer", studies)
    parts = tables(robust, controls, few, chosen)
    pages.rewrite("transfer", parts | {"sequence": _sequence(sequence)})
    compared = controls.comparisons()
    blocks = [row for row in robust.rows if row.arch == "BA-0-50-50"]
    figures = {
        "few_examples": few_examples.plot(few_examples.curves(few.rows)),
        "against_forgetting": trade_offs.against_forgetting(compared),
        "against_size": trade_offs.against_parameters(compared),
        "which_base": importance.bars(importance.measured(blocks, robust.results)),
    }
    pages.write_figures({name: charts.png(figure) for name, figure in figures.items()})


def tables(robust: Launched, controls: Launched, few: Launched, chosen: Launched) -> dict[str, str]:
    compared = controls.comparisons()
    return {
        "controls": _errors(compared),
        "costs": _costs(compared),
        "savings": _savings(few_examples.curves(few.rows)),
        "best_bases": _best_bases(chosen, few),
        "robustness": _robustness(robust),
    }


def _errors(compared: Sequence[BlockAndControls]) -> str:
    def column(comparison: BlockAndControls) -> list[str]:
        cells = [f"{comparison.block.mean:.1f}"]
        for contrast in comparison.contrasts:
            error = f"{contrast.control.mean:.1f}"
            cells.append({-1: Bold(error), 0: f"{error} =", 1: error}[contrast.lead])
        return [*cells, str(comparison.contrasts[0].difference)]

    names = [each.first.method_label for each in compared[0].methods] + ["block less scratch"]
    lines = [list(line) for line in zip(names, *map(column, compared), strict=True)]
    return pages.grid(["method", *(each.block.first.task for each in compared)], lines)


def _costs(compared: Sequence[BlockAndControls]) -> str:
    lines = []
    for method in zip(*(each.methods for each in compared), strict=True):
        sizes = sorted({condition.first.trainable_params for condition in method})
        changes = [transfer.forgetting(condition) or 0.0 for condition in method]
        lines.append(
            [
                method[0].first.method_label,
                " to ".join(dict.fromkeys(f"{size:,}" for size in (sizes[0], sizes[-1]))),
                f"{statistics.fmean(condition.mean for condition in method):.1f}",
                f"{statistics.fmean(changes):.1f}",
                f"{max(changes):.1f}",
            ]
        )
    header = ["method", "trainable parameters", "mean error", "mean forgetting", "worst forgetting"]
    return pages.grid(header, lines)


def _sequence(study: Launched) -> str:
    (steps,), by_run = study.experiments[0].sequences, {row.run: row for row in study.rows}
    summary = sequences.tables(steps, by_run, study.results, "")[-1]
    alone = [by_run[step.scratch or step.run].test_error for step in steps]
    accuracy = f"{100 - statistics.fmean(alone):.1f}"
    separate = ["scratch: a network for each task", accuracy, accuracy, "0.0"]
    return pages.grid(list(summary.header), [*map(list, summary.rows), separate])


def _savings(curves: Sequence[few_examples.Curve]) -> str:
    pairs = savings.matches(curves)
    lines = [
        [
            block.first.task,
            _sister_of(block),
            *(f"{p.mean:.1f}%, {savings.saving(p, scratch)}" for p in block.points[:_SIZES]),
        ]
        for block, scratch in pairs
    ]
    header = ["task", "sister", *(f"{count:,}" for count in pairs[0][0].labels[:_SIZES])]
    return pages.grid(header, sorted(lines, key=lambda line: (line[1] != "yes", line[1], line[0])))


def _sister_of(block: few_examples.Curve) -> str:
    if block.lacks_sister:
        return "left out"
    return "yes" if sister(block.first.task) in block.first.base_names else "none"


def _best_bases(chosen: Launched, few: Launched) -> str:
    lines = []
    for two in chosen.asked:
        same = (c for c in few.asked if c.first.data == two.first.data)
        five = max(same, key=lambda condition: len(condition.first.base_names))
        errors = [f"{two.mean:.1f}", f"{five.mean:.1f}", str(chosen.difference(two, five))]
        lines.append([two.first.task, ", ".join(two.first.base_names), *errors])
    return pages.grid(["task", "chosen", "on those two", "on all five", "difference"], lines)


def _robustness(study: Launched) -> str:
    lines: dict[str, list[str]] = {}
    for block, (contrast,) in sorted(study.comparisons(), key=lambda each: each.block.first.arch):
        line = lines.setdefault(block.first.task, [block.first.task, contrast.control.summary])
        difference = str(contrast.difference)
        line += [block.summary, Bold(difference) if contrast.lead > 0 else difference]
    header = ["task", "scratch", "BA-0-0-50", "less scratch", "BA-0-50-50", "less scratch"]
    return pages.grid(header, list(lines.values()))

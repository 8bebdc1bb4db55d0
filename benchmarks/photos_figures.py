"""The figures of the benchmarks on pretrained bases: printed, and kept in the docs."""

import csv
import statistics
import sys
from collections.abc import Iterable

from abstraction_jax import files
from docs.generate import pages

RESULTS = pages.DOCS / "results" / "photos.csv"

Figures = dict[str, dict[str, float]]  # By measure, and then by a set's name or size.

# For each table, its measures with their titles.
TABLES = {
    "errors": {
        "probe_error": "linear probe on DINOv2-small",
        "finetune_error": "all of ResNet-18, fine-tuned",
        "our_error": "ours",
        "probe_error_few": "five a class: linear probe",
        "our_error_few": "five a class: ours",
    },
    "trust": {
        "accuracy": "accuracy, %",
        "confidence": "mean confidence, %",
        "forgetting": "answers changed by a later task",
        "model_mb": "model file, MB",
    },
    "times": {
        "probe_processor": "the probe's script, processor time",
        "our_processor": "our command, processor time",
        "stored_processor": "with stored activations, processor time",
        "probe_wall": "the probe's script, wall time",
        "our_wall": "our command, wall time",
        "stored_wall": "with stored activations, wall time",
        "load": "load average",
    },
    "crossing": {"closed_form_error": "closed form", "trained_error": "BA-100-50-50"},
    "scaling": {
        "solving_processor": "processor time, s",
        "solved_error": "test error, %",
        "logistic_error": "that of logistic regression, %",
    },
}


def report(measured: Iterable[tuple[str, str, float]], publish: bool) -> None:
    """Takes a set, a measure and a value at a time, so that a stopped benchmark loses little."""
    figures: Figures = {}
    for name, measure, value in measured:
        print(name, measure, f"{value:.2f}", file=sys.stderr, flush=True)
        figures.setdefault(measure, {})[name] = value
        if publish:
            kept = published()
            kept.setdefault(measure, {})[name] = round(value, 2)
            write(kept)
    print(*filter(None, tables(figures).values()), sep="\n")


def published() -> Figures:
    figures: Figures = {}
    for row in csv.DictReader(RESULTS.read_text().splitlines()):
        figures.setdefault(row["measure"], {})[row["set"]] = float(row["value"])
    return figures


def write(figures: Figures) -> None:
    rows = [(name, m, value) for m, by_set in figures.items() for name, value in by_set.items()]
    files.write_csv(RESULTS, [("set", "measure", "value"), *sorted(rows)])
    pages.rewrite("photos", tables(figures))


def tables(figures: Figures) -> dict[str, str]:
    """Returns each table as Markdown, with the measures that there are."""
    return {
        mark: _table({title: figures[m] for m, title in titles.items() if m in figures})
        for mark, titles in TABLES.items()
    }


def _table(lines: Figures) -> str:
    if not (names := sorted({name for by_set in lines.values() for name in by_set})):
        return ""
    if all(map(str.isdigit, names)):
        names.sort(key=int)
        header = ["labels", *(f"{int(name):,}" for name in names)]
    else:
        whole = (title for title, by_set in lines.items() if len(by_set) == len(names))
        lines = lines | {t: lines[t] | {"mean": statistics.fmean(lines[t].values())} for t in whole}
        names.append("mean")
        header = ["", *names]
    rows = [
        [title, *(f"{by_set[name]:.1f}" if name in by_set else "" for name in names)]
        for title, by_set in lines.items()
    ]
    return pages.grid(header, rows)

"""Each study's tables against its published per-run results."""

import re
import sys
import types

import numpy as np
from samples import REPOSITORY, read_csv

from abstraction_jax.cli import flags
from abstraction_jax.planning.selection import Selection
from abstraction_jax.report import conditions
from abstraction_jax.store import results

sys.path.append(str(REPOSITORY))  # Behind what is installed.
from docs.generate import fashion, launched, networks, reproduction, transfer

DOCS = REPOSITORY / "docs"


def shown(page, mark):
    text = (DOCS / "studies" / f"{page}.md").read_text()
    return re.search(rf"<!-- begin {mark} -->\n\n(.*?)\n<!-- end {mark} -->", text, re.S)[1]


def without_intervals(table):
    """Paired intervals, and the marks that they earn, need each example's answer."""
    return re.sub(r" \([-+]\S+ to [-+]\S+\)|\*\*| =", "", table).replace("-0.0", "+0.0")


class Published(launched.Launched):
    """A launch file's runs from a results file, with made-up answers that have its errors."""

    def __init__(self, page, name):
        self.store, self.rows = self, results.read(DOCS / "results" / f"{page}.csv")
        self._by_run = {row.run: row for row in self.rows}
        if name.startswith("fashion"):  # Its data is not at hand, so its rows are found by label.
            labels = dict.fromkeys(r["table"] for r in read_csv(REPOSITORY / f"launch/{name}.csv"))
            groups = conditions.group(self.rows)
            pairs = [(n, c) for n in labels for c in groups if n in c.first.table.split("+")]
            self.experiments = [types.SimpleNamespace(table=label) for label, _ in pairs]
            self.asked = [condition for _, condition in pairs]
            return
        command = flags.parse([f"--flagfile=launch/{name}.flags"])
        selection = Selection.of(command.sweep, **command.settings)
        self.experiments = selection.experiments
        self.rows = results.in_order(self._by_run[run.id] for run in selection.runs)
        found = {each.first.condition: each for each in conditions.group(self.rows)}
        self.asked = [found[each.runs[0].condition] for each in self.experiments]

    def folder(self, run):
        return REPOSITORY / "tests" / "fixtures" / "format_1" / "workdir/runs/2a1a3779be36e1a0"

    def test_arrays(self, run):
        row = self._by_run[run]
        return {"correct": np.arange(row.test_size) >= round(row.test_error * row.test_size / 100)}


def assert_shows(page, parts):
    for mark, table in parts.items():
        lines = [without_intervals(each).splitlines() for each in (shown(page, mark), table)]
        assert sorted(lines[0]) == sorted(lines[1]), mark


def test_the_reproduction():
    for mark, text in reproduction.from_results()[0].items():
        assert shown("reproduction", mark) == text


def test_the_whole_paper_is_published_and_reads_the_published_bases():
    command = flags.parse(["--flagfile=launch/paper.flags"])
    planned = {run.id for run in Selection.of(command.sweep, **command.settings).runs}
    rows = results.read(DOCS / "results" / "paper.csv")
    assert {row.run for row in rows} == planned
    bases = {run for row in rows if row.bases for run in row.base_runs.split("+")}
    assert bases == {folder.name for folder in (DOCS / "results" / "bases").iterdir()}


def test_the_study_of_transfer():
    names = ("robustness", "controls", "few_examples", "best_bases")
    studies = [Published("transfer", name) for name in names]
    assert_shows("transfer", transfer.tables(*studies))


def test_the_sequences_accuracy_when_learned():
    rows = results.read(DOCS / "results" / "transfer.csv")
    rows = [row for row in rows if "fashion" in row.task and not row.trial]
    first = min(rows, key=lambda row: row.task)
    for line in shown("transfer", "sequence").splitlines()[2:]:
        method, accuracy = line.strip("| ").split(" | ")[:2]
        later = [r for r in rows if r.method_label == method.split(":")[0] and r.task != first.task]
        assert f"{100 - np.mean([row.test_error for row in (first, *later)]):.1f}" == accuracy


def test_the_study_of_networks():
    names = ("fashion_rbf", "fashion_regularisers", "depth", "best")
    assert_shows("networks", networks.tables(*(Published("networks", name) for name in names)))


def test_the_study_of_the_defaults():
    assert_shows("fashion", {"errors": fashion.errors(results.read(DOCS / "results/fashion.csv"))})


def test_the_flags_for_the_earlier_images_name_their_published_runs():
    files = (f"--flagfile=launch/{name}.flags" for name in ("ba_0_0_50", "rejecting"))
    runs = Selection.of(**flags.parse(list(files)).settings).runs
    published = {row.run for row in results.read(DOCS / "results" / "rejecting.csv")}
    assert len(runs) == 13 and {run.id for run in runs} <= published

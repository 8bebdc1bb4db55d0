"""The table of fashion.md."""

from collections.abc import Sequence

from abstraction_jax.report import conditions
from abstraction_jax.store.results import Row
from docs.generate import pages
from docs.generate.launched import Launched, publish


def write(workdir: str) -> None:
    names = ("fashion_split", "fashion_permuted", "fashion_300")
    studies = [Launched(name, workdir) for name in names]
    publish("fashion", studies)
    pages.rewrite("fashion", {"errors": errors([row for each in studies for row in each.rows])})


def errors(rows: Sequence[Row]) -> str:
    lines: dict[str, list[str]] = {}
    for each in conditions.group(sorted(rows, key=lambda row: (row.task, row.is_block))):
        row = each.first
        line = lines.setdefault(row.task, [row.task, f"{row.train_size + row.valid_size:,}"])
        line += [row.arch] if row.is_block else []
        line += [each.summary, f"{row.trainable_params:,}"]
    header = ["task", "labels", "scratch", "parameters", "block", "its error", "its parameters"]
    return pages.grid(header, [line + [""] * (len(header) - len(line)) for line in lines.values()])

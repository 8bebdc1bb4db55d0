"""The tables of networks.md."""

import statistics

from abstraction_jax.paper import published
from abstraction_jax.paper.study import scratch
from abstraction_jax.report import conditions, diagnostics
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.table import Bold
from docs.generate import pages
from docs.generate.launched import Launched, publish


def write(workdir: str) -> None:
    names = ("fashion_rbf", "fashion_regularisers", "depth", "best")
    studies = [Launched(name, workdir) for name in names]
    publish("networks", studies)
    pages.rewrite("networks", tables(*studies))


def tables(
    rbf: Launched, regularisers: Launched, depth: Launched, best: Launched
) -> dict[str, str]:
    return {
        "rbf": _rbf(rbf),
        "regularisers": _regularisers(regularisers),
        "depth": _depth(depth),
        "best": _best(best),
    }


def _rbf(study: Launched) -> str:
    lines = [
        [
            experiment.table,
            f"{each.first.arch} {each.first.network_settings}".strip(),
            each.summary,
            f"{diagnostics.mean_of(each, 'best_epoch'):.0f}",
            f"{diagnostics.mean_of(each, 'confidence'):.0f}",
            f"{diagnostics.mean_of(each, 'far_confidence'):.0f}",
        ]
        for experiment, each in zip(study.experiments, study.asked, strict=True)
    ]
    return pages.grid(["", "network", "test error", "best epoch", "confidence", "far away"], lines)


def _regularisers(study: Launched) -> str:
    lines, plain = [], study.asked[0]
    for experiment, each in zip(study.experiments, study.asked, strict=True):
        difference = study.difference(each, plain)
        text = "" if each is plain else str(difference)
        zeros = diagnostics.mean_of(each, "zero_weights")
        cells = [each.summary, Bold(text) if difference.interval()[1] < 0 else text]
        lines.append([experiment.table, *cells, f"{zeros:.0f}"])
    return pages.grid(["", "test error", "less the first", "zero weights"], lines)


def _depth(study: Launched) -> str:
    def line(each: Condition) -> list[str]:
        row, gradients = each.first, diagnostics.by_layer(each, "first_gradient")
        aids = {
            f"{row.pretrain_epochs} epochs of pre-training": row.pretrain_epochs,
            "Adam": row.optimizer == "adam",
            "no weight decay": not row.weight_decay,
            "no momentum": row.optimizer == "sgd" and not row.momentum,
        }
        activation = row.network_settings.removeprefix("activation=") or "relu"
        return [
            str(len(gradients)),
            ", ".join([activation, *(name for name, used in aids.items() if used)]),
            f"{row.trainable_params:,}",
            each.summary,
            f"{statistics.fmean(diagnostics.by_layer(each, 'dead_units')):.0f}",
            f"{gradients[0]:.0e}",
            f"{gradients[-1]:.0e}",
        ]

    header = ["layers", "units", "parameters", "test error", "dead units"]
    return pages.grid(
        [*header, "gradient, first layer", "last layer"], list(map(line, study.asked))
    )


def _best(study: Launched) -> str:
    lines, bases = [], conditions.group(row for row in study.rows if not row.bases)
    for block in study.asked:
        (alone,) = (base for base in bases if base.first.data == block.first.data)
        theirs = published.errors()[scratch(block.first.task)][0]
        lines.append(
            [
                block.first.task,
                f"{theirs:.1f}",
                f"{block.mean:.2f}",
                f"{block.first.trainable_params:,}",
                f"{alone.mean:.2f}",
                str(study.difference(block, alone)),
            ]
        )
    header = ["task", "paper", "block", "parameters", "scratch", "block less scratch"]
    return pages.grid(header, lines)

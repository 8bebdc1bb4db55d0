"""The error of the paper's conditions, against the number of bases and of parameters."""

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from abstraction_jax.paper.study import Study, scratch
from abstraction_jax.planning.tasks import PAPER_SIZES
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.plots import charts
from abstraction_jax.stimulus.generator import TASKS

_BLOCKS = ("BA-0-50-50", "BA-0-0-50", "BA-100-50-50")


def error_against_bases(study: Study) -> Figure:
    figure, panels = charts.panels(list(TASKS), study.marked("bases"), "test error, %")
    for task, panel in panels.items():
        if plain := study.found.get(scratch(task)):
            panel.axhspan(min(plain.errors), max(plain.errors), color="0.88")
            panel.axhline(plain.mean, color="0.35", linewidth=1, label="scratch (NN-200-100-50)")
        for i, arch in enumerate(_BLOCKS):
            shown = _full_size(study, task, arch)
            positions = [len(condition.first.base_names) + 0.12 * (i - 1) for condition in shown]
            charts.errors(panel, positions, shown, ls="", label=arch, **charts.style(i))
        panel.set(xticks=range(1, 6), xlim=(0.5, 5.5), ylim=(0, 1.1 * panel.get_ylim()[1]))
    return charts.with_legend(figure)


def error_against_parameters(study: Study) -> Figure:
    x_label = study.marked("trainable parameters")
    figure, panels = charts.panels(list(TASKS), x_label, "test error, %")
    for task, panel in panels.items():
        for i, arch in enumerate([*_BLOCKS, "NN"]):
            shown, label = _full_size(study, task, arch), "from scratch" if arch == "NN" else arch
            sizes = [condition.first.trainable_params for condition in shown]
            charts.errors(panel, sizes, shown, ls="", label=label, **charts.style(i))
        panel.set(xscale="log", xlim=(7e3, 3.2e5), ylim=(0, 1.1 * panel.get_ylim()[1]))
        panel.set_xticks([1e4, 3e4, 1e5, 3e5], ["10k", "30k", "100k", "300k"])
        panel.xaxis.set_minor_formatter(NullFormatter())
    return charts.with_legend(figure)


def _full_size(study: Study, task: str, arch_prefix: str) -> list[Condition]:
    return [
        condition
        for key, condition in study.found.items()
        if (key.task, key.train_size) == (task, PAPER_SIZES.train)
        and key.arch.startswith(arch_prefix)
    ]

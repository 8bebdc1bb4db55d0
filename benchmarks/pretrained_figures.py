"""The figures of the benchmarks on pretrained bases: printed, and kept in the docs."""

import csv
import statistics
import sys
from collections.abc import Iterable

from abstraction_jax import files
from docs.generate import pages

RESULTS = pages.DOCS / "results" / "pretrained.csv"

Figures = dict[str, dict[str, float]]  # By measure, and then by a set's name or size.

REALISTIC = ("coffee_leaf", "dtd10", "grocery_packages")  # The other sets have tiny pictures.

_ERRORS = {
    "siglip_error": "ours on SigLIP",
    "siglip_probe_error": "probe on SigLIP",
    "quick_error": "ours on the quick pair",
    "probe_error": "probe on DINOv2, cropped",
    "dinov2_probe_error": "probe on DINOv2",
    "resnet_probe_error": "probe on ResNet-18",
    "finetune_error": "ResNet-18, fine-tuned",
    "siglip_error_two": "two a class: ours on SigLIP",
    "siglip_probe_error_two": "two a class: probe on SigLIP",
    "quick_error_two": "two a class: ours on the quick pair",
    "dinov2_probe_error_two": "two a class: probe on DINOv2",
}
# For each table, its measures with their titles.
TABLES = {
    "realistic": _ERRORS,
    "tiny": _ERRORS,
    "texts": {
        "text_error": "ours",
        "text_probe_error": "probe on E5",
        "text_error_few": "eight a class: ours",
        "text_probe_error_few": "eight a class: probe on E5",
    },
    "setfit": {
        "first_draw_error": "ours",
        "setfit_error": "SetFit on E5",
        "first_draw_seconds": "ours, seconds",
        "setfit_seconds": "SetFit, seconds",
    },
    "sounds": {
        "sound_error": "ours",
        "sound_probe_error": "probe on Whisper",
        "sound_error_few": "five a class: ours",
        "sound_probe_error_few": "five a class: probe on Whisper",
        "command_seconds": "40 clips: our command, seconds",
        "script_seconds": "40 clips: a plain script, seconds",
    },
    "stated": {
        f"{measure}_{size}": f"{title}, {size} a class"
        for measure, title in (("bias", "stated less true error"), ("excess", "overconfidence"))
        for size in (3, 5, 10)
    },
    "novelty": {
        "novelty_auroc": "AUROC of novelty",
        "softmax_auroc": "AUROC of our softmax",
        "neighbour_auroc": "AUROC of DINOv2's nearest neighbour",
        **{f"rejected_{size}": f"rejected, {size} a class" for size in (3, 5, 10)},
        "rejected_all": "rejected, of the test split",
    },
    "labels": {"doubt_auroc": "doubt", "cleanlab_auroc": "cleanlab on the DINOv2 probe"},
    "steps": {
        "steps_error": "ours",
        "steps_class_means": "class means",
        "steps_random_features": "ridge on 10,000 random features",
        "steps_agreement": "answers equal to training at once, %",
        "kb_an_example": "model file, kB an example",
    },
    "crossing": {"closed_form_error": "closed form", "trained_error": "BA-100-50-50"},
    "scaling": {
        f"{arch}_{measure}": f"{arch}: {title}"
        for arch in ("LINEAR", "KERNEL")
        for measure, title in (
            ("seconds", "processor time, s"),
            ("error", "test error"),
            ("stated", "stated error"),
            ("unsure", "100 less mean confidence"),
        )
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
    pages.rewrite("pretrained", tables(figures))


def tables(figures: Figures) -> dict[str, str]:
    """Returns each table as Markdown, with the measures that there are."""

    def shown(mark: str, by_set: dict[str, float]) -> dict[str, float]:
        if TABLES[mark] is not _ERRORS:
            return by_set
        return {n: v for n, v in by_set.items() if (n in REALISTIC) == (mark == "realistic")}

    return {
        mark: _table(
            {t: each for m, t in titles.items() if (each := shown(mark, figures.get(m, {})))}
        )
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

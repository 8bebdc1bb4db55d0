"""The commands that use a model file: predict and evaluate."""

import itertools
from collections.abc import Iterator

import numpy as np

from abstraction_jax import files
from abstraction_jax.api import evaluation, inference
from abstraction_jax.api.evaluation import Evaluation
from abstraction_jax.api.inference import Prediction
from abstraction_jax.cli import model_files
from abstraction_jax.cli.flags import Command
from abstraction_jax.cli.outputs import ANSWER_COLUMNS, output_path
from abstraction_jax.data.class_weights import is_skewed
from abstraction_jax.errors import UserError
from abstraction_jax.report.table import Table

_MOST_CLASSES_PRINTED = 30
_MOST_ANSWERS_PRINTED = 20


def predict(command: Command) -> int:
    command.require("model", "inputs")
    out = output_path(command) if command.out else None
    task, pixel_max = command.settings.get("task"), command.settings.get("pixel_max")
    questions = inference.Questions.of(
        model_files.load(command), command.inputs, task, pixel_max, command.resources.memory_gb
    )
    column, count, answers = questions.column, len(questions), inference.answer(questions)
    if out:
        header = files.csv_line(["input", "label", *(f"p_{name}" for name in column.task.classes)])
        lines = (line for some in answers for line in _csv_lines(some))
        files.write_lines(out, itertools.chain([header], lines))
        print(f"Wrote {count:,} predictions to {out}.")
    elif count <= _MOST_ANSWERS_PRINTED:
        for some in answers:
            for name, label, probabilities in zip(*some[:3], strict=True):
                print(f"{name}: {label} ({probabilities.max():.1%})")
    else:
        raise UserError(f"{count:,} answers are too many to print. Give --out=FILE.csv.")
    return 0


def evaluate(command: Command) -> int:
    command.require("model", "inputs")
    out = output_path(command) if command.out else None
    model = model_files.load(command)
    task, pixel_max = command.settings.get("task"), command.settings.get("pixel_max")
    score = evaluation.evaluate(
        model, command.inputs, None, task, pixel_max, command.resources.memory_gb, cache=False
    )
    if out:
        *texts, confidences = score.answers
        rows = zip(*texts, (f"{each:.7g}" for each in confidences), strict=True)
        files.write_csv(out, itertools.chain([ANSWER_COLUMNS], rows))
    count = len(score.answers.inputs)
    print(f"Task {model.names[model.position(task)]}, on {score.scored} ({count:,}).")
    print("\n".join(_findings(score)), _by_class(score).text(), sep="\n\n")
    if out:
        print(f"\nWrote the answer for each example to {out}.")
    return 0


def _csv_lines(answers: Prediction) -> Iterator[str]:
    # One format for a whole row, since a thousand classes make millions of cells.
    layout = ",%.7g" * len(answers.classes)
    for name, label, probabilities in zip(*answers[:3], strict=True):
        yield files.csv_line([name, label]) + layout % tuple(probabilities.tolist())


def _findings(score: Evaluation) -> Iterator[str]:
    yield (
        f"Error {score.error:.2f}% (95% interval {score.interval[0]:.2f}-{score.interval[1]:.2f}). "
        f"Always answering the most common class: {score.majority_error:.2f}%."
    )
    counts = score.confusion.sum(axis=1)
    counts = counts[counts > 0]
    if score.error >= score.majority_error and len(counts) > 1:
        yield "That is no better than always answering the most common class."
    if is_skewed(counts):
        yield (
            f"Balanced error, which weighs the classes equally: {score.balanced_error:.2f}%. "
            f"Always giving one answer: {100 - 100 / len(counts):.2f}%."
        )
    if score.left_out:
        yield f"It left out {score.left_out:,} examples that the model was trained or stopped on."


def _by_class(score: Evaluation) -> Table:
    names, recall = [str(name) for name in score.classes], score.recall
    found = [f"{recall[name]:.1f}" if name in recall else "" for name in score.classes]
    if len(names) <= _MOST_CLASSES_PRINTED:
        header = ["true \\ predicted", *names, "recall, %"]
        rows = zip(names, score.confusion, found, strict=True)
        lines = [[name, *map(str, counts), percent] for name, counts, percent in rows]
        return Table("confusion", "Confusion matrix", header, lines)
    counts = score.confusion.sum(axis=1)
    worst = np.argsort([recall.get(name, np.inf) for name in score.classes], kind="stable")
    lines = [[names[i], f"{counts[i]:,}", found[i]] for i in worst[:_MOST_CLASSES_PRINTED]]
    title = "The classes with the lowest recall"
    return Table("recall", title, ["class", "examples", "recall, %"], lines)

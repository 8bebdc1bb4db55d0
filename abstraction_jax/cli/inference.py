"""The commands that give a model some inputs: predict, evaluate and embed."""

import itertools
import sys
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
from abstraction_jax.errors import DamagedInputError, UserError
from abstraction_jax.report.table import Table

_MOST_CLASSES_PRINTED = 30
_MOST_ANSWERS_PRINTED = 20
_CHARACTERS_PRINTED = 50


def predict(command: Command) -> int:
    command.require("model", "inputs")
    out = output_path(command) if command.out else None
    task, pixel_max = command.settings.get("task"), command.settings.get("pixel_max")
    questions = inference.Questions.of(
        model_files.load(command), command.inputs, task, pixel_max, command.resources.memory_gb
    )
    column, count = questions.column, len(questions)
    damage: list[DamagedInputError] = []
    answers = _despite(damage, inference.answer(questions, reject=command.reject))
    texts = _cells(questions)
    if out:
        header = ["input", "label", "text"] if texts else ["input", "label"]
        header += [f"p_{name}" for name in column.task.classes]
        header += ["confidence", "novelty"] if column.has_novelty else ["confidence"]
        lines = (line for some in answers for line in _csv_lines(some, texts))
        files.write_lines(out, itertools.chain([files.csv_line(header)], lines))
        print(f"Wrote {'the other' if damage else f'{count:,}'} predictions to {out}.")
    elif count <= _MOST_ANSWERS_PRINTED:
        for some in answers:
            print(*_in_words(some, texts), sep="\n")
    else:
        raise UserError(f"{count:,} answers are too many to print. Give --out=FILE.csv.")
    return 1 if damage else 0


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


def embed(command: Command) -> int:
    command.require("model", "inputs", "out")
    out, model = output_path(command), model_files.load(command)
    task, pixel_max = command.settings.get("task"), command.settings.get("pixel_max")
    vectors = inference.embed(
        model, command.inputs, task, pixel_max, command.resources.memory_gb, cache=False
    )
    with files.replacing(out) as file:
        np.save(file, vectors)
    print(f"Wrote {len(vectors):,} vectors to {out}, in the order of --mode=predict.")
    return 0


def _despite(
    damage: list[DamagedInputError], answers: Iterator[Prediction]
) -> Iterator[Prediction]:
    """Reports damaged inputs without raising, so that the other answers are still written."""
    try:
        yield from answers
    except DamagedInputError as error:
        print(f"Error: {error}", file=sys.stderr)
        damage.append(error)


def _cells(questions: inference.Questions) -> dict[str, str]:
    """Returns the texts of a CSV file by their names, which are only row numbers."""
    return {
        name: given
        for examples in (part.examples for part in questions.parts.values())
        if isinstance(examples.inputs, list)
        for name, given in zip(
            examples.names_of(range(len(examples))), examples.inputs, strict=True
        )
        if isinstance(given, str)
    }


def _csv_lines(answers: Prediction, texts: dict[str, str]) -> Iterator[str]:
    last = [answers.confidence] + ([] if answers.novelty is None else [answers.novelty])
    numbers = np.column_stack([answers.probabilities, *last])
    # One format serves a whole row, since a thousand classes make millions of cells.
    layout = ",%.7g" * numbers.shape[1]
    for name, label, row in zip(answers.inputs, answers.labels, numbers, strict=True):
        cells = [name, "" if label is None else label, *([texts[name]] if texts else [])]
        yield files.csv_line(cells) + layout % tuple(row.tolist())


def _in_words(answers: Prediction, texts: dict[str, str]) -> Iterator[str]:
    for row, (name, label) in enumerate(zip(answers.inputs, answers.labels, strict=True)):
        said = "no label" if label is None else f"{label} ({answers.confidence[row]:.1%})"
        novelty = "" if answers.novelty is None else f", novelty {answers.novelty[row]:.2f}"
        start = f" {texts[name][:_CHARACTERS_PRINTED]!r}" if texts else ""
        yield f"{name}{start}: {said}{novelty}"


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

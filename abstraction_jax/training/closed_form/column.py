"""Leads from a problem to the solver's arrays, and from its solution to a column."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.special

from abstraction_jax.data import class_weights
from abstraction_jax.data.dataset import Split
from abstraction_jax.models.architecture import LINEAR
from abstraction_jax.models.base import Base, Stored
from abstraction_jax.models.closed_form import features, kernel
from abstraction_jax.models.closed_form.examples import Sketched
from abstraction_jax.models.closed_form.kernel import KernelColumn
from abstraction_jax.models.closed_form.linear import INPUT, layer_key
from abstraction_jax.models.closed_form.solution import Solution
from abstraction_jax.models.model import Model, numbered
from abstraction_jax.models.preprocessing import Preprocessing
from abstraction_jax.models.pretrained.network import PretrainedNetwork
from abstraction_jax.training.closed_form import assessment, solver
from abstraction_jax.training.fit import Doubts, Fitted, LeftOutLogits
from abstraction_jax.training.loop import History
from abstraction_jax.training.problem import Problem


@dataclasses.dataclass(frozen=True, eq=False)
class RidgeProblem:
    problem: Problem

    def solve(self) -> Fitted:
        problem, (card, train, _, _) = self.problem, self.problem.data
        blank = KernelColumn(card, problem.arch, Preprocessing(card.shape), {}, problem.bases)
        examples = examples_of(blank, train, problem.stored)._replace(is_new=problem.is_new)
        column, rows, logits = fitted(blank, examples, problem.recipe.class_weight or "auto")

        solution = column.solution
        counted, order = solution.left_out.is_counted, assessment.by_doubt(solution)
        return Fitted(
            Model.of(column),
            history_of(problem, logits[counted], train.labels[rows[counted]]),
            rises=_rises(problem.bases, solution),
            left_out=LeftOutLogits(rows[counted], logits[counted]),
            doubts=Doubts(
                rows[order], solution.left_out.answers[order], solution.left_out.doubts[order]
            ),
            curve=assessment.learning_curve(solution),
        )


def examples_of(column: KernelColumn, split: Split, stored: Stored) -> Sketched:
    """Returns all that a column would keep of some examples."""
    roles, parts = kernel.roles_of(column.task, column.arch, column.bases), []
    for chunk, lateral in column.reading(split, stored):
        layers = kernel.named_layers(column.arch, chunk.inputs, [*lateral.values()])
        parts.append({name: features.kept(layers[name], role) for name, role in roles.items()})
    sketches = {name: np.concatenate([part.pop(name) for part in parts]) for name in roles}
    rows, is_new = np.arange(len(split)), np.ones(len(split), bool)
    if (originals := split.originals) is None:  # Stimuli come in a random order, and never repeat.
        return Sketched(sketches, split.labels, rows, rows, is_new)
    notes = {
        "names": np.array(originals.names, str),
        # By these an update finds the groups again, among old and new examples together.
        "signatures": originals.signatures,
        "named_groups": originals.named_groups,
    }
    return Sketched(sketches, split.labels, originals.hashes, originals.groups, is_new, notes)


def fitted(
    column: KernelColumn, examples: Sketched, class_weight: str
) -> tuple[KernelColumn, np.ndarray, np.ndarray]:
    """Returns the column fitted anew, the rows that it keeps, and their left-out logits."""
    card = column.task
    solution, rows, logits = solver.fit(
        examples,
        kernel.roles_of(card, column.arch, column.bases),
        is_linear=column.arch.kind == LINEAR,
        class_weights=class_weights.of_classes(class_weight, card.classes, examples.labels),
        name_vectors=_name_vectors(column),
    )
    column = dataclasses.replace(column, params=kernel.params_of(solution, class_weight), errors={})
    kept, counted = solution.examples, solution.left_out.is_counted
    wrong = solution.left_out.answers != kept.labels
    return column.with_error("left out", wrong[counted], kept.groups[counted]), rows, logits


def _name_vectors(column: KernelColumn) -> dict[str, np.ndarray]:
    """Returns the classes' names as vectors, for the last layer of each base that reads text."""
    found, ends = {}, np.cumsum([len(each.layers) for each in column.bases])
    for each, end in zip(column.bases, ends, strict=True):
        if isinstance(each, PretrainedNetwork):
            found[layer_key(end - 1)] = each.name_vectors(column.task.classes)
    return {layer: vectors for layer, vectors in found.items() if vectors is not None}


def history_of(problem: Problem, logits: np.ndarray, labels: np.ndarray) -> History:
    """Scores left-out answers, which stand for all examples, with the weights of the classes."""
    split = problem.data.train
    if not len(labels):
        return History(valid_wrong=(len(split),), valid_loss=(0.0,))
    by_class = problem.weights_of_classes(split)
    weights = np.ones(len(labels)) if by_class is None else by_class[labels] + 1e-9
    losses = -scipy.special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
    error = np.average(logits.argmax(axis=1) != labels, weights=weights)
    loss = float(np.average(losses, weights=weights))
    return History(valid_wrong=(round(float(error) * len(split)),), valid_loss=(loss,))


def _rises(bases: Sequence[Base], solution: Solution) -> dict[str, dict[str, float]]:
    """Returns the rise in the left-out error without each base, and without the input."""
    layers = iter(solution.roles)
    names = numbered([each.name for each in bases])
    sources = {n: [next(layers) for _ in each.layers] for n, each in zip(names, bases, strict=True)}
    sources |= {"the input": [INPUT]} if INPUT in solution.roles else {}
    return {name: {"all": rise} for name, rise in assessment.rises(solution, sources).items()}

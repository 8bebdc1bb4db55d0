"""Turns a problem into a linear column, with what its left-out answers say of it."""

import dataclasses
from collections.abc import Iterable

import numpy as np
import scipy.special

from abstraction_jax.models import base as bases
from abstraction_jax.models.closed_form.linear import INPUT, LinearColumn, layer_key
from abstraction_jax.models.closed_form.normalisation import Normalisation
from abstraction_jax.models.column import LOGITS, Column
from abstraction_jax.models.model import Model, numbered
from abstraction_jax.models.preprocessing import Preprocessing
from abstraction_jax.training import fit
from abstraction_jax.training.ablation import Score, layer_label
from abstraction_jax.training.closed_form import solver
from abstraction_jax.training.closed_form.examples import DistinctExamples
from abstraction_jax.training.closed_form.solver import LeftOut, Reading
from abstraction_jax.training.fit import Fitted
from abstraction_jax.training.loop import History
from abstraction_jax.training.problem import Problem

Rises = dict[str, dict[str, float]]


@dataclasses.dataclass(frozen=True, eq=False)
class RidgeProblem:
    problem: Problem

    def solve(self) -> Fitted:
        return _solve(self.problem)


def _solve(problem: Problem) -> Fitted:
    card, train, _, _ = problem.data
    found = bases.at_once(problem.bases, train, problem.stored)
    every = bases.every_layer(problem.bases, found)
    layers = {layer_key(place): units for place, units in enumerate(every)}
    if problem.arch.reads_input:
        layers[INPUT] = train.inputs.reshape(len(train), -1)
    # A pretrained network's last layer is known to be good. That of one of ours suits its own task.
    names = layer_names(problem.bases).items()
    last = [[*of_base.values()][-1] for base, of_base in names if not isinstance(base, Column)]

    weights = problem.weights_of_classes(train)
    examples = DistinctExamples.of(train.labels, len(card.classes), train.groups, weights)
    readings, bias, left_out = solver.solve(layers, last, examples)
    if INPUT in readings and train.inputs.dtype == np.uint8:
        # It was solved on bytes, which take less room, and a column gets them from 0 to 1.
        (shift, scale, evenness), kernel = readings[INPUT]
        readings[INPUT] = Reading(Normalisation(shift / 255, scale / 255, evenness), kernel)

    errors = {"left out": Score.of(left_out.logits, left_out.labels).error}
    column = dataclasses.replace(linear_column(problem, readings, bias), errors=errors)
    history = history_of(problem, left_out.logits, left_out.labels)
    answers = fit.LeftOut(left_out.rows, left_out.logits)
    return Fitted(Model.of(column), history, rises=_rises(problem, left_out), left_out=answers)


def layer_names(read: Iterable[bases.Base]) -> dict[bases.Base, dict[str, str]]:
    """Returns what a linear column calls each layer of each base."""
    names: dict[bases.Base, dict[str, str]] = {}
    for base in read:
        first = sum(map(len, names.values()))
        names[base] = {name: layer_key(i) for i, name in enumerate(base.layers, start=first)}
    return names


def linear_column(problem: Problem, readings: dict[str, Reading], bias: np.ndarray) -> Column:
    params = {
        name: {**normalisation._asdict(), "fixed_kernel": np.asarray(kernel, np.float32)}
        for name, (normalisation, kernel) in readings.items()
    }
    card, arch = problem.data.card, problem.arch.changed(with_input=INPUT in readings)
    params[LOGITS] = {"bias": np.asarray(bias, np.float32)}
    return LinearColumn(card, arch, Preprocessing(card.shape), params, problem.bases)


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


def _rises(problem: Problem, left_out: LeftOut) -> Rises:
    """Returns the rise in the left-out error when layers are replaced by their mean."""

    def rise(layers: Iterable[str]) -> float:
        parts = (left_out.parts[name] for name in layers if name in left_out.parts)
        logits = left_out.logits - sum(part - part.mean(axis=0) for part in parts)
        return Score.of(logits, left_out.labels).error - whole

    whole = Score.of(left_out.logits, left_out.labels).error
    rises, names = {}, numbered([base.name for base in problem.bases])
    for name, (base, layers) in zip(names, layer_names(problem.bases).items(), strict=True):
        if layers:
            rises[name] = {layer_label(base, layer): rise([ours]) for layer, ours in layers.items()}
            rises[name]["all"] = rise(layers.values())
    return rises | ({"the input": {"all": rise([INPUT])}} if problem.arch.reads_input else {})

"""Fits a closed form to examples, with every setting chosen from the answers that were left out.

The result depends on the set of examples alone, and not on their order or on an earlier fit. So a
task is updated by fitting again, to the examples that it has kept and the new ones.
"""

from collections.abc import Mapping

import jax
import numpy as np
import scipy.special

from abstraction_jax.data import splitting
from abstraction_jax.errors import UserError
from abstraction_jax.models.closed_form import features, novelty
from abstraction_jax.models.closed_form.examples import Sketched
from abstraction_jax.models.closed_form.features import Role, Scaling
from abstraction_jax.models.closed_form.solution import LeftOut, Output, Solution
from abstraction_jax.training import calibration
from abstraction_jax.training.closed_form import folds, kernel_learning, ridge
from abstraction_jax.training.closed_form.kernel_learning import Evidence, Hyperparameters

MOST_KEPT = 5000
MOST_FOR_CHOOSING = 1000  # The kernel is chosen on a sample, since each step has a cubic cost.

_LEAST_WEIGHT = 1e-4
_ROUNDING = 1e-5  # Cosines in float32 that differ by less may be equal.
_FOLDS = 40  # More would cost time, and hardly change an answer.
_FOLDS_IN_PASSES = 10  # There each fold needs a solution of its own.


def fit(
    examples: Sketched,
    roles: Mapping[str, Role],
    *,
    is_linear: bool = False,
    class_weights: np.ndarray | None = None,
    name_vectors: Mapping[str, np.ndarray] | None = None,
) -> tuple[Solution, np.ndarray, np.ndarray]:
    """Returns the solution, the rows of the examples that it keeps, and their left-out logits.

    Args:
        examples: at least one of each class. Past `MOST_KEPT`, all are fitted and a sample is kept.
        roles: of each layer in the examples' sketches.
        is_linear: whether the kernel is linear. Otherwise it is Gaussian, of the best width.
        class_weights: how much an example of each class weighs.
        name_vectors: for a layer that shares its space with a text encoder, that encoder's unit
            vector for each class's name, (width, classes).
    """
    order = np.lexsort((examples.labels, examples.hashes))
    _, first_rows, groups = np.unique(
        examples.groups[order], return_index=True, return_inverse=True
    )
    if len(first_rows) < 2:
        raise UserError("All the training examples are copies of one, or belong to one group.")
    examples = examples.take(order)._replace(groups=first_rows[groups])
    labels, is_known = examples.labels, splitting.has_other_group(examples.labels, examples.groups)
    weights = np.ones(labels.max() + 1) if class_weights is None else class_weights
    weights = np.maximum(weights / weights[labels].mean(), _LEAST_WEIGHT)

    rows, is_in_proportion = folds.stratified_sample(labels, MOST_KEPT)
    kept = examples.take(rows)
    scalings = {name: Scaling.fit(kept.sketches[name], role) for name, role in roles.items()}
    names = _name_prior(kept, name_vectors or {}, len(weights))
    chosen = _choose_kernel(examples, scalings, roles, is_linear, weights, names)
    layer_weights = dict(zip(roles, chosen.layer_weights, strict=True))
    scalings = {name: scalings[name].weighted(weight) for name, weight in layer_weights.items()}
    centres = features.embed(kept.sketches, scalings)
    regression, numbers = _regress(examples, is_known, rows, centres, scalings, chosen, weights)

    is_counted = is_known[rows] & is_in_proportion & kept.is_new
    output = _calibrate(kept, regression.left_out, is_counted, weights, names)
    logits = output(regression.left_out, kept.sketches)
    answers = np.where(is_known[rows], logits.argmax(axis=1), kept.labels)
    doubts = _doubts(logits, kept.labels) * is_known[rows]
    lengths = novelty.log_lengths(kept.sketches, scalings, layer_weights)
    solution = Solution(
        roles=dict(roles),
        examples=kept,
        learned=np.array(examples.size),
        layer_weights=layer_weights,
        scalings=scalings,
        gamma=np.array(chosen.gamma),
        penalties=chosen.ridge / weights,
        coefficients=regression.coefficients.astype(np.float32),
        intercept=regression.intercept.astype(np.float32),
        output=output,
        left_out=LeftOut(numbers, answers, doubts, is_counted),
        familiarity=_familiarity(centres, kept.groups, lengths, regression.left_out, is_counted),
    )
    return solution, order[rows], logits


def _name_prior(examples: Sketched, vectors: Mapping[str, np.ndarray], classes: int) -> Output:
    """Returns the output that gives only the names' scores, centred and with a spread of 1."""

    def standardised(vectors: Mapping[str, np.ndarray]) -> Output:
        blank = np.zeros((examples.size, 1))
        scores = Output(0, np.zeros(classes), vectors)(blank, examples.sketches)
        means = scores.mean(axis=0)
        spread = np.sqrt((scores - means).var(axis=1).mean())
        # Names in a script that an encoder cannot read all get one vector, but for rounding.
        spread = spread if spread > _ROUNDING else 1
        return Output(0, -means / spread, {layer: each / spread for layer, each in vectors.items()})

    # The cosines of some encoders vary far less than those of others, yet each gets an equal say.
    apart = {name: standardised({name: each}).name_vectors[name] for name, each in vectors.items()}
    return standardised(apart)


def _choose_kernel(
    examples: Sketched,
    scalings: Mapping[str, Scaling],
    roles: Mapping[str, Role],
    is_linear: bool,
    class_weights: np.ndarray,
    names: Output,
) -> Hyperparameters:
    rows = folds.balanced_sample(examples.labels, MOST_FOR_CHOOSING)
    sample, counts = examples.take(rows), folds.represented(examples.labels, rows)
    grams = np.empty((len(roles), sample.size, sample.size), np.float32)
    for gram, (name, scaling) in zip(grams, scalings.items(), strict=True):
        scaled = scaling(sample.sketches[name])
        gram[:] = scaled @ scaled.T

    is_known = splitting.has_other_group(sample.labels, sample.groups)
    together = folds.rows_by_value(
        folds.fold_numbers(sample.labels, sample.groups, is_known, _FOLDS)
    )
    evidence = _evidence(sample, counts * is_known, class_weights, names)
    weights = class_weights[sample.labels] * counts
    has_text = np.array([name in names.name_vectors and roles[name] == Role.LAST for name in roles])
    return kernel_learning.choose_kernel(
        grams, [*roles.values()], has_text, is_linear, weights / weights.mean(), together, evidence
    )


def _evidence(
    examples: Sketched, counts: np.ndarray, class_weights: np.ndarray, names: Output
) -> Evidence:
    """Judges by the examples whose `counts` are not 0, among the classes that have examples."""
    present, labels = np.unique(examples.labels, return_inverse=True)
    votes = counts * class_weights[examples.labels]
    votes *= np.count_nonzero(votes) / (votes.sum() or 1)
    # The members of a group tell more than one example does, and less than independent ones.
    _, group, sizes = np.unique(examples.groups, return_inverse=True, return_counts=True)
    scores = names(np.zeros((examples.size, 1)), examples.sketches)[:, present]
    targets = np.eye(len(present))[labels]
    return Evidence(targets, votes / np.sqrt(sizes[group]), np.log(class_weights[present]), scores)


def _regress(
    examples: Sketched,
    is_known: np.ndarray,
    kept: np.ndarray,
    centres: np.ndarray,
    scalings: Mapping[str, Scaling],
    chosen: Hyperparameters,
    class_weights: np.ndarray,
) -> tuple[ridge.Regression, np.ndarray]:
    """Returns the regression, and the fold of each kept example."""
    labels, groups, weights = examples.labels, examples.groups, class_weights[examples.labels]
    needs_centres = bool(chosen.gamma) or len(centres) <= centres.shape[1]
    if needs_centres and len(kept) == examples.size:
        numbers = folds.fold_numbers(labels, groups, is_known, _FOLDS)
        kernel, targets = (
            features.kernel(centres, centres, chosen.gamma),
            np.eye(labels.max() + 1)[labels],
        )
        solved = ridge.KernelRidge(
            kernel, targets, chosen.ridge / weights, folds.rows_by_value(numbers)
        )
        return solved.regression, numbers

    def embedded(rows: np.ndarray) -> np.ndarray:
        return features.embed(examples.take(rows).sketches, scalings)

    def at_centres(rows: np.ndarray) -> np.ndarray:
        values, is_kept = np.empty((len(rows), len(kept)), np.float32), np.isin(rows, kept)
        values[is_kept] = kernel[np.searchsorted(kept, rows[is_kept])]
        if not is_kept.all():
            values[~is_kept] = features.kernel(embedded(rows[~is_kept]), centres, chosen.gamma)
        return values

    if needs_centres:
        kernel = features.kernel(centres, centres, chosen.gamma)
        read, penalty = (
            at_centres,
            chosen.ridge * (kernel + ridge.LEAST_PENALTY * np.eye(len(kept))),
        )
    else:
        read, penalty = embedded, chosen.ridge * np.eye(centres.shape[1])
    # A kept example is left out together with the rest of its group, kept or not.
    mates = np.flatnonzero(np.isin(groups, groups[kept]))
    numbers = folds.fold_numbers(labels[mates], groups[mates], is_known[mates], _FOLDS_IN_PASSES)
    together = [mates[rows] for rows in folds.rows_by_value(numbers)]
    regression = ridge.in_passes(read, labels, weights, penalty, together, kept, needs_centres)
    return regression, numbers[np.searchsorted(mates, kept)]


def _calibrate(
    examples: Sketched,
    scores: np.ndarray,
    is_counted: np.ndarray,
    class_weights: np.ndarray,
    names: Output,
) -> Output:
    """Returns the output whose left-out answers are best, and as confident as they are right."""
    evidence = _evidence(examples, is_counted, class_weights, names)
    log_slope, for_classes, for_names = kernel_learning.choose_slopes(scores, evidence)
    output = Output(
        np.exp(log_slope),
        for_classes * np.log(class_weights) + for_names * names.offsets,
        {layer: for_names * vectors for layer, vectors in names.name_vectors.items()},
    )
    temperature = 1.0
    if is_counted.any():
        logits = output(scores, examples.sketches)[is_counted]
        # The kernel was chosen on these very answers, so a few of them are pulled towards chance.
        chance = 1 / len(class_weights)
        temperature = calibration.temperature(logits, examples.labels[is_counted], chance)
    elif not examples.is_new.all():
        # The base may have learned these by heart, so even a perfect score gets odds of 3 to 1.
        temperature = output.slope / np.log(3 * (len(class_weights) - 1))
    return jax.tree.map(lambda each: np.asarray(each / temperature, np.float32), output)


def _familiarity(
    centres: np.ndarray,
    groups: np.ndarray,
    log_lengths: np.ndarray,
    scores: np.ndarray,
    is_counted: np.ndarray,
) -> novelty.Familiarity:
    points = novelty.points(scores.shape[1])
    variances = novelty.left_out_variances(centres[points], folds.rows_by_value(groups[points]))
    # An example has drawn the mean and the scales towards itself, which a new input has not.
    log_lengths = log_lengths + 3 / len(centres)
    signs = novelty.signs(variances, log_lengths[points], scores[points])
    # Without examples that count, the others at least show what an unknown class looks like.
    return novelty.Familiarity.fit(signs[is_counted[points] | ~is_counted[points].any()])


def _doubts(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    is_label = labels[:, None] == np.arange(logits.shape[1])
    return scipy.special.expit(np.where(is_label, -np.inf, logits).max(axis=1) - logits[is_label])

"""The closed form on plain arrays, against refitting in float64."""

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from abstraction_jax.data import splitting
from abstraction_jax.errors import UserError
from abstraction_jax.models.closed_form import features, novelty
from abstraction_jax.models.closed_form.examples import Sketched
from abstraction_jax.models.closed_form.features import Role
from abstraction_jax.training.closed_form import assessment, folds, kernel_learning, ridge, solver


def blobs(count, classes=3, width=20, noise=2.0, seed=0):
    labels, centres = np.arange(count) % classes, np.random.default_rng(9).normal(size=(99, width))
    scatter = np.random.default_rng(seed).normal(size=(count, width))
    return np.float32(centres[labels] + noise * scatter), labels


def examples(layers, labels, groups=None, is_new=True):
    rows = np.arange(len(labels))
    hashes = np.random.default_rng(0).permutation(rows)
    groups = rows if groups is None else groups
    return Sketched(layers, labels, hashes, groups, np.broadcast_to(is_new, len(rows)))


def fit(x, y, groups=None, is_new=True, role=Role.LAST, **settings):
    return solver.fit(examples({"x": x}, y, groups, is_new), {"x": role}, **settings)[0]


def logits(solution, x):
    return solution.answer({"x": x})[0]


def error(solution, x, y):
    return 100 * np.mean(logits(solution, x).argmax(axis=1) != y)


def confidence(solution, x):
    return 100 * scipy.special.softmax(logits(solution, x), axis=1).max(axis=1).mean()


def refitted(design, targets, weights, penalty):
    """Returns the coefficients, and last the intercept, which is not penalised."""
    design = np.column_stack([design, np.ones(len(design))])
    curvature = design.T @ (weights[:, None] * design) + np.pad(penalty, (0, 1))
    return np.linalg.solve(curvature, design.T @ (weights[:, None] * targets))


@pytest.mark.parametrize("route", ["kernel", "features"])
def test_left_out_scores_are_those_of_refitting(route):
    x, y = blobs(15, width=6)
    x, weights, penalty = np.float64(x), np.array([1.0, 2, 4])[y], 0.7 * np.eye(6)
    together, targets = np.split(np.arange(15), [1, 4, 12]), np.eye(3)[y]
    if route == "kernel":
        found = ridge.KernelRidge(x @ x.T, targets, 0.7 / weights - 1e-3, together).regression
    else:
        found = ridge.in_passes(x.__getitem__, y, weights, penalty, together, np.arange(15), False)
    for rows in together:
        solved = refitted(x, targets, weights * ~np.isin(np.arange(15), rows), penalty)
        np.testing.assert_allclose(found.left_out[rows], x[rows] @ solved[:-1] + solved[-1], 1e-8)


def test_past_the_limit_all_are_fitted_and_a_fold_leaves_with_its_groups_and_centres(monkeypatch):
    monkeypatch.setattr(solver, "MOST_KEPT", 30)
    x, y = blobs(120)
    groups = np.arange(120) % 60
    solution = fit(x, y, groups)
    assert solution.learned == 120 and np.bincount(solution.examples.labels).tolist() == [
        10,
        10,
        10,
    ]

    embedded, centres = np.float64(solution.embed({"x": x})), np.float64(solution.centres)
    design, own = (
        np.exp(-solution.gamma / 2 * cdist(each, centres, "sqeuclidean")) / solution.gamma
        for each in (embedded, centres)
    )
    penalty, targets = solution.penalties[0] * (own + 1e-3 * np.eye(30)), np.eye(3)[y]
    solved = refitted(design, targets, np.ones(120), penalty)
    expected = solution.output(design @ solved[:-1] + solved[-1], {})
    np.testing.assert_allclose(logits(solution, x), expected, atol=2e-3)

    stay = solution.left_out.folds != 0
    is_out = np.isin(examples({}, y).hashes, solution.examples.hashes[~stay])
    learned = ~np.isin(groups, groups[is_out])
    solved = refitted(design[:, stay], targets, 1.0 * learned, penalty[np.ix_(stay, stay)])
    left_out = solution.output(own[~stay][:, stay] @ solved[:-1] + solved[-1], {})
    margins = [
        np.delete(row, label).max() - row[label]
        for row, label in zip(left_out, solution.examples.labels[~stay], strict=True)
    ]
    np.testing.assert_allclose(
        solution.left_out.doubts[~stay], scipy.special.expit(margins), atol=1e-3
    )


@pytest.mark.parametrize("is_linear", [False, True])
def test_the_gradient_is_that_of_finite_differences(is_linear):
    random = np.random.default_rng(0)
    layers = [np.float64(blobs(24, width=width)[0]) / 9 for width in (5, 20, 8)]
    grams, weights = np.stack([x @ x.T for x in layers]), random.uniform(0.5, 2, 24)
    evidence = kernel_learning.Evidence(
        np.eye(3)[np.arange(24) % 3], weights, random.normal(size=3), random.normal(size=(24, 3))
    )

    def loss(vector):
        gamma, ridge = np.exp(vector[3:5]) * [not is_linear, 1]
        chosen = kernel_learning.Hyperparameters(scipy.special.softmax(vector[5:]), gamma, ridge)
        together = np.split(np.arange(24), 6)
        return kernel_learning.left_out_loss(grams, chosen, vector[:3], weights, together, evidence)

    vector = random.normal(size=8) / 3
    expected = scipy.optimize.approx_fprime(vector, lambda each: loss(each)[0], 1e-6)
    np.testing.assert_allclose(loss(vector)[1], expected, atol=1e-3)


def test_left_out_variances_are_a_gaussian_processs():
    x, rows = blobs(12)[0] / 9, np.arange(3)
    covariance = np.exp(-cdist(x, x, "sqeuclidean") / 2) + 0.1 * np.eye(12)
    explained = covariance[:3, 3:] @ np.linalg.solve(covariance[3:, 3:], covariance[3:, :3])
    expected = np.diag(covariance[:3, :3] - explained)
    np.testing.assert_allclose(novelty.left_out_variances(x, [rows])[:3], expected, 1e-4)
    new = novelty.variances(cdist(x[:3], x[3:], "sqeuclidean"), novelty.precision(x[3:]))
    np.testing.assert_allclose(new, expected, 1e-4)


def test_a_sketch_keeps_inner_products_and_never_changes():
    x = np.random.default_rng(0).normal(size=(20, 5000)) + 1
    sketches = features.kept(x, Role.INNER)
    assert sketches.nbytes == 20 * 896
    products = np.float64(sketches) @ np.float64(sketches).T
    np.testing.assert_allclose(products, x @ x.T, rtol=0.25)
    stored = features.sketch(np.arange(1030.0)[None], Role.INNER)
    assert stored[0, :8].tolist() == [-448, 1347, 450, 445, -452, -1359, -1362, 441]


def test_a_fold_has_one_whole_group_of_each_class():
    labels, groups = np.array([[0, 0, 0, 1, 1, 1, 0, 2, 2], [0, 0, 1, 2, 3, 4, 4, 5, 5]])
    is_known = splitting.has_other_group(labels, groups)
    assert is_known.tolist() == [True] * 7 + [False] * 2
    assert folds.fold_numbers(labels, groups, is_known, 9).tolist() == [0, 0, 1, 0, 1, 2, 2, -9, -9]


def test_the_order_of_the_examples_and_the_numbers_of_groups_change_nothing():
    x, y = blobs(60)
    given = examples({"x": x}, y, np.arange(60) // 2)
    other = given._replace(groups=99 - given.groups).take(np.random.default_rng(1).permutation(60))
    first, second = (logits(solver.fit(each, {"x": Role.LAST})[0], x) for each in (given, other))
    np.testing.assert_array_equal(first, second)


def test_the_labels_overrule_a_useless_last_layer():
    x, y = blobs(990)
    layers = {"inner": x, "last": np.random.default_rng(1).random((990, 200), np.float32)}
    given = examples(layers, y).take(np.arange(90))
    solution = solver.fit(given, {"inner": Role.INNER, "last": Role.LAST})[0]
    assert solution.layer_weights["inner"] > 0.5
    assert np.mean(solution.answer(layers)[0].argmax(axis=1)[90:] != y[90:]) < 0.2


def test_only_the_gaussian_kernel_tells_quadrants_apart():
    x = np.random.default_rng(0).normal(size=(700, 2)).astype(np.float32)
    y = np.int32(x.prod(axis=1) > 0)
    solutions = (fit(x[:200], y[:200], role=Role.TABLE, is_linear=each) for each in (False, True))
    gaussian, linear = (error(solution, x[200:], y[200:]) for solution in solutions)
    assert gaussian < 8 and linear > 30


@pytest.mark.parametrize("spoiler", ["units", "outliers"])
def test_no_columns_units_or_outlying_cells_decide_a_fit(spoiler):
    x, y = blobs(1400, 4, 8, noise=0.8)
    spoiled = np.c_[x, np.random.default_rng(1).normal(5e4, 2e4, 1400)].astype(np.float32)
    if spoiler == "outliers":
        spoiled[np.arange(8), np.arange(8)] = 1e12
    clean, other = (
        error(fit(each[:400], y[:400], role=Role.TABLE, is_linear=True), each[400:], y[400:])
        for each in (x, spoiled)
    )
    assert other < clean + 1.5


def test_a_rare_flag_in_a_table_is_no_outlier():
    y = np.int32(np.arange(400) % 40 == 0)
    x = np.c_[blobs(400, 1, 5)[0], y].astype(np.float32)
    assert error(fit(x, y, role=Role.TABLE, is_linear=True), x, y) == 0


@pytest.mark.parametrize(("each_class", "too_bad"), [(3, 12), (10, 4)])
def test_the_stated_error_and_the_confidence_are_near_the_truth(each_class, too_bad):
    new, truth = blobs(2000, 20, 64, seed=99)
    solutions = [fit(*blobs(20 * each_class, 20, 64, seed=seed)) for seed in range(8)]
    true = np.mean([error(solution, new, truth) for solution in solutions])
    assert (
        -3 < np.mean([assessment.stated_error(solution) for solution in solutions]) - true < too_bad
    )
    assert abs(np.mean([confidence(solution, new) for solution in solutions]) - (100 - true)) < 5


def test_copies_in_a_group_change_neither_the_stated_error_nor_the_confidence():
    (x, y), (new, _), rows = blobs(90, noise=4), blobs(900, noise=4, seed=1), np.arange(360) // 4
    once, often = fit(x, y), fit(x[rows], y[rows], groups=rows)
    first, second = map(assessment.stated_error, (once, often))
    assert abs(second - first) < 5
    assert abs(confidence(often, new) - confidence(once, new)) < 5


def test_there_is_no_estimate_with_one_example_or_one_group_a_class():
    x, y = blobs(30, noise=0.3)
    for solution in (fit(x[:3], y[:3]), fit(x, y, groups=y)):
        assert assessment.stated_error(solution) is None and not assessment.learning_curve(solution)
        assert error(solution, x, y) == 0
    assert fit(x, y, groups=np.where(y, np.arange(30), 0)).left_out.is_counted.sum() == 20
    with pytest.raises(UserError, match="one group"):
        fit(x, y, groups=0 * y)


def test_examples_that_a_base_has_learned_count_for_neither_error_nor_confidence():
    """The layer shows the labels of the first 150 examples, and is noise for all others."""
    x, y = blobs(1200, 2, noise=0.5)
    x[150:] = blobs(1050, 2, noise=0.5, seed=1)[0][np.random.default_rng(0).permutation(1050)]
    solution = fit(x[:300], y[:300], is_new=np.arange(300) >= 150)
    assert solution.left_out.is_counted.sum() == 150
    assert assessment.stated_error(solution) > 40 and confidence(solution, x[300:]) < 60
    solution = fit(x[:150], y[:150], is_new=False)
    assert assessment.stated_error(solution) is None and confidence(solution, x[300:]) < 80


def test_a_sample_has_every_class_but_counts_only_those_in_proportion():
    labels = np.random.default_rng(0).permutation(
        np.r_[[0] * 6000, [1] * 3000, 2 + np.arange(1000) // 5]
    )
    rows, is_in_proportion = folds.stratified_sample(labels, 1000)
    assert len(rows) == 1000 and len(set(labels[rows])) == 202
    counted = np.bincount(labels[rows[is_in_proportion]].clip(max=2))
    np.testing.assert_allclose(counted / counted.sum(), [0.6, 0.3, 0.1], atol=0.02)


def test_the_learning_curve_is_near_training_on_fewer():
    new, truth = blobs(2000, 10, 64, noise=3, seed=1)
    curve = dict(assessment.learning_curve(solution := fit(*blobs(320, 10, 64, noise=3))))
    assert [*curve] == [20, 40, 80, 160, 310] and curve[310] == assessment.stated_error(solution)
    fewer = [error(fit(*blobs(40, 10, 64, noise=3, seed=seed)), new, truth) for seed in (2, 3, 4)]
    assert abs(curve[40] - np.mean(fewer)) < 5


def test_wrong_labels_are_the_most_doubtful():
    x, y = blobs(200, 5, 32, noise=1.3)
    is_wrong = np.arange(200) < 20
    solution = fit(x, (y + is_wrong) % 5)
    rows = np.argsort(examples({}, y).hashes)
    assert roc_auc_score(is_wrong[rows], solution.left_out.doubts) > 0.98
    assert np.mean(solution.left_out.answers == y[rows]) > 0.95


@pytest.mark.parametrize(("is_linear", "kept"), [(False, 300), (True, 300), (False, 200)])
def test_novelty_is_uniform_on_known_classes_and_high_on_others(is_linear, kept, monkeypatch):
    monkeypatch.setattr(solver, "MOST_KEPT", kept)
    (x, y), (new, truth) = blobs(300, 5, 64, noise=1), blobs(2000, 10, 64, noise=1, seed=1)
    found = fit(x, y, is_linear=is_linear).answer({"x": new})[1]
    assert abs(np.mean(found[truth < 5] > 0.9) - 0.1) < 0.05
    assert np.mean(found[truth >= 5] > 0.9) > 0.95


def test_class_weights_shift_the_answers():
    (x, y), (new, _) = blobs(300, noise=4), blobs(3000, noise=4, seed=1)
    solutions = (fit(x, y, class_weights=each) for each in (None, np.array([1, 1, 9])))
    plain, weighted = (np.mean(logits(solution, new).argmax(axis=1) == 2) for solution in solutions)
    assert weighted > plain + 0.1


def test_good_names_help_and_meaningless_ones_cost_nothing():
    (x, y), (new, truth) = blobs(40, 20, 64, noise=2.5), blobs(2000, 20, 64, noise=2.5, seed=1)
    good, meaningless = blobs(20, 20, 64, noise=1, seed=2)[0], blobs(20, 1, 64, 9, seed=3)[0]
    plain, helped, misled = (
        error(fit(x, y, name_vectors=names), new, truth)
        for names in ({}, {"x": good.T}, {"x": meaningless.T})
    )
    assert helped < plain - 10 and misled < plain + 1.5


@pytest.mark.parametrize("is_linear", [False, True])
def test_a_row_far_beyond_a_class_is_novel(is_linear):
    x, y = blobs(300, 3, 6, noise=0.8)
    solution = fit(x, y, role=Role.TABLE, is_linear=is_linear)
    assert solution.answer({"x": 20 * x})[1].min() > 0.9

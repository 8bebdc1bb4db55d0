"""What predict and evaluate say, and which examples they say it of."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import blobs, read_csv, write_folder

import abstraction_jax as aj
from abstraction_jax.data.readers import decoding

X, Y = blobs(200)
SMALL = {"arch": "NN-8-6", "max_epochs": 30, "learning_rate": 0.01}
EVALUATE = ("--mode=evaluate", "--model=model.npz")


@pytest.fixture(scope="module")
def trained():
    return aj.train(X[:120], Y[:120], **SMALL)


@pytest.fixture
def model(trained, tmp_path):
    aj.save(trained, tmp_path / "model.npz")
    return aj.load(tmp_path / "model.npz")


@settings(max_examples=15)
@given(st.lists(st.integers(0, 199), min_size=1, max_size=9), st.sampled_from([1, 16, 200]))
def test_an_example_gets_the_same_answer_alone_and_in_any_batch(trained, rows, dimming):
    batch = np.concatenate([X[rows[:1]] // dimming, X[rows[1:]]])
    alone = [aj.predict(trained, image[None]).probabilities[0] for image in batch]
    np.testing.assert_allclose(aj.predict(trained, batch).probabilities, alone, atol=1e-6)


def test_chunks_change_nothing(model, monkeypatch):
    def results():
        return aj.predict(model, X)[:3], aj.evaluate(model, X, Y).answers

    whole = results()
    monkeypatch.setattr(decoding, "EXAMPLES_IN_A_CHUNK", 37)
    for (*names, shares), (*expected_names, expected) in zip(results(), whole, strict=True):
        np.testing.assert_equal(names, expected_names)
        np.testing.assert_allclose(shares, expected, atol=1e-6)


def test_examples_that_were_learned_are_left_out_and_counted(model, command, tmp_path):
    write_folder(tmp_path / "grown", X[100:130], Y[100:130])
    status, out, _ = command(*EVALUATE, "--inputs=grown", "--out=answers.csv")
    assert status == 0 and "has not seen (10)" in out and "left out 20 examples" in out
    rows = read_csv(tmp_path / "answers.csv")
    assert sorted(int(row["input"][2:5]) for row in rows) == list(range(20, 30))
    assert all(row["truth"] == row["answer"] == row["input"][0] for row in rows)
    assert all(0.5 < float(row["probability"]) <= 1 for row in rows)


def test_what_a_base_learned_is_left_out_too(model):
    both = aj.train(X[120:160], Y[120:160], name="b", bases=model, arch="BA-4-4", max_epochs=1)
    assert aj.evaluate(both, X, Y).answers.inputs.tolist() == list(map(str, range(160, 200)))


def test_a_score_on_training_examples_alone_is_called_so(model):
    score = aj.evaluate(model, X[:50], Y[:50])
    assert "no test" in score.scored and (score.confusion.trace(), score.left_out) == (50, 0)


def test_rows_that_may_be_equal_by_chance_are_not_left_out():
    x = np.eye(3)[Y]
    score = aj.evaluate(aj.train(x[:120], Y[:120], arch="LINEAR"), x, Y)
    assert (score.confusion.sum(), score.left_out) == (200, 0) and "200 equal" in score.scored


def test_an_older_model_knows_no_single_examples(model):
    (column,) = model.columns
    older = dataclasses.replace(column, task=dataclasses.replace(column.task, seen=b""))
    assert aj.evaluate(aj.Model((older,)), X, Y).confusion.sum() == 200


def test_given_labels_are_never_ignored(model, tmp_path):
    np.savez(tmp_path / "new.npz", x=X[120:], y=Y[120:])
    assert aj.evaluate(model, tmp_path / "new.npz").error == 0
    assert aj.evaluate(model, tmp_path / "new.npz", 1 - Y[120:]).error == 100
    with pytest.raises(aj.UserError, match="80 inputs and 3 labels"):
        aj.evaluate(model, tmp_path / "new.npz", Y[:3])


def test_skewed_data_gets_recall_the_balanced_error_and_a_verdict(model, command, tmp_path):
    zeros = X[120:][Y[120:] == 0]
    np.savez(tmp_path / "skewed.npz", x=zeros, y=np.arange(40) < 4)
    assert aj.evaluate(model, tmp_path / "skewed.npz").recall == {0: 100, 1: 0}
    out = command(*EVALUATE, "--inputs=skewed.npz")[1]
    assert "Error 10.00%" in out and "equally: 50.00%" in out and "no better than" in out
    np.savez(tmp_path / "even.npz", x=X[120:], y=Y[120:])
    out = command(*EVALUATE, "--inputs=even.npz")[1]
    assert "Balanced" not in out and "no better" not in out


def test_one_image_is_answered_without_a_file(model, command, refused, tmp_path):
    write_folder(tmp_path / "new", X[:30], Y[:30])
    status, out, _ = command("--mode=predict", "--model=model.npz", "--inputs=new/1/001.png")
    share = aj.predict(model, X[1:2]).probabilities[0, 1]
    assert (status, out) == (0, f"001.png: 1 ({share:.1%})\n")
    assert "--out" in refused("--mode=predict", "--model=model.npz", "--inputs=new")


def test_training_on_a_rare_class_ends_with_its_recall(command, tmp_path):
    random = np.random.default_rng(0)
    y = (np.arange(1000) % 25 == 0).astype(int)
    np.savez("rare.npz", x=random.normal(size=(1000, 4)) + 1.5 * y[:, None], y=y)
    status, out, _ = command("--task=rare.npz", "--arch=NN-8", "--max_epochs=20", "--out=m.npz")
    recall = aj.evaluate(aj.load("m.npz"), "rare.npz").recall[1]
    assert status == 0 and recall > 50 and f"1 {recall:.0f}%" in " ".join(out.split())

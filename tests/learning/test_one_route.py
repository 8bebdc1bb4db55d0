"""The command line, `train` and the estimator give the same model from the same examples."""

import numpy as np
import pytest
from pretrained_samples import stripes, write_classifier
from samples import blobs, read_csv, write_folder

import abstraction_jax as aj
from abstraction_jax.data import class_weights


@pytest.fixture
def base(tmp_path):
    pytest.importorskip("onnxruntime", reason="ONNX bases need the onnx extra")
    return write_classifier(tmp_path / "base.onnx")


def assert_same_model(ours, theirs):
    assert ours.ids == theirs.ids and ours.cards == theirs.cards
    assert ours.columns[-1].temperature == theirs.columns[-1].temperature


@pytest.mark.parametrize("each", [1, 2, 5])
def test_every_photo_of_a_folder_without_a_test_split_is_learned(each, base, command, tmp_path):
    folder = write_folder(tmp_path / "photos", *stripes(2 * each), names=["across", "down"])
    status, _, log = command("--task=photos", f"--bases={base}", "--out=model.npz")
    assert status == 0, log
    saved = aj.load("model.npz")
    assert_same_model(saved, aj.train("photos", bases=base))
    assert len(saved.cards["photos"].seen) == 8 * 2 * each

    rows = read_csv(tmp_path / "workdir" / "results.csv")
    assert {(r["method"], r["train_size"], r["test_size"], r["test_error"]) for r in rows} == {
        (method, str(2 * each), "0", "") for method in ("block", "probe")
    }
    assert aj.write_report("merged", "workdir/results.csv") == aj.write_report("workdir")

    paths = sorted(folder.glob("*/*.png"))
    estimator = aj.BlockClassifier(bases=base).fit(paths, [path.parent.name for path in paths])
    assert estimator.model_.ids == saved.ids


def test_photos_for_a_pretrained_base_are_not_scaled(base, command, tmp_path):
    write_folder(tmp_path / "photos", *stripes(6))
    log = command("--task=photos", f"--bases={base}", "--out=model.npz")[2]
    assert "at their own size" in log and "64x64 colour" not in log
    assert aj.inspect(aj.load("model.npz"))[0].inputs == "pictures of any size"
    assert not any(np.load(path).size for path in tmp_path.glob("workdir/data/*/*/inputs.npy"))
    assert aj.train("photos", bases=base, with_input=True).cards["photos"].shape == (64, 64, 3)


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({"search_rates": [0.001, 0.03]}, ["--search_rates=0.001,0.03"]),
        ({"class_weight": {1: 3}}, ["--class_weight=1=3"]),
        ({"valid": blobs(30, seed=1)}, ["--valid=valid.npz"]),
    ],
)
def test_a_setting_means_the_same_by_either_way(settings, flags, command):
    x, y = blobs()
    np.savez("set.npz", x_train=x[:80], y_train=y[:80], x_test=x[80:], y_test=y[80:])
    np.savez("valid.npz", **dict(zip("xy", blobs(30, seed=1), strict=True)))
    usual = {"arch": "NN-8", "max_epochs": 2}
    status, _, log = command(
        "--task=set.npz", "--arch=NN-8", "--max_epochs=2", "--out=m.npz", *flags
    )
    assert status == 0, log
    model = aj.train("set.npz", **usual, **settings)
    assert_same_model(aj.load("m.npz"), model)
    assert model.ids != aj.train("set.npz", **usual).ids


def test_folds_give_no_one_model_by_either_way(refused):
    np.savez("set.npz", **dict(zip("xy", blobs(), strict=True)))
    assert "folds" in refused("--task=set.npz", "--folds=3", "--out=model.npz")
    with pytest.raises(aj.UserError, match="folds is for an experiment"):
        aj.train("set.npz", folds=3)


def test_class_weights_are_found_by_any_value_of_a_class():
    text = class_weights.as_text({True: 2, np.float32(0): 0.5, "a/b=c": 3})
    assert class_weights.as_text(text) == text
    weights = class_weights.by_position(text, (0, 1, "a/b=c", "other"))
    assert weights.tolist() == [0.5, 2, 3, 1]


@pytest.mark.parametrize(("weight", "share"), [(None, 0.1), ("auto", 0.5), ("balanced", 0.5)])
def test_only_none_leaves_a_rare_class_unweighted(weight, share):
    x, y = np.random.default_rng(0).normal(size=(600, 4)), np.arange(600) % 10 == 0
    estimator = aj.BlockClassifier(arch="LINEAR", class_weight=weight).fit(x[:300], y[:300])
    assert estimator.predict_proba(x[300:])[:, 1].mean() == pytest.approx(share, abs=0.08)


def test_a_closed_form_reads_no_other_and_tasks_keep_their_order(base):
    model = base
    for seed, name in enumerate("dcba"):
        model = aj.train(*stripes(6, seed), name=name, bases=model)
    assert model.tasks == list("dcba")
    assert {task.bases for task in aj.inspect(model)} == {("base.onnx",)}
    for name in "dcdc":
        model = aj.train(*stripes(8), bases=model, replace=name)
    assert [task.name for task in aj.inspect(model)] == list("badc")


def test_a_base_reads_a_new_tables_columns_by_name():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    y = table["a"] > 0
    base = aj.train(table[:30], y[:30], arch="NN-8", max_epochs=2)
    same, turned = (aj.train(t[30:], y[30:], bases=base) for t in (table, table[list("cab")]))
    assert same.ids == turned.ids
    with pytest.raises(aj.UserError, match="reads the columns a, b, c"):
        aj.train(table.rename(columns={"a": "z"}), y, bases=base)

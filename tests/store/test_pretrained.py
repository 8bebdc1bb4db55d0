"""The cache of pretrained bases' activations, as a server and a full disk meet it."""

import concurrent.futures
import errno
import pathlib
import warnings

import numpy as np
import pretrained_samples as made
import pytest
from PIL import Image

import abstraction_jax as aj
from abstraction_jax.data.dataset import Split
from abstraction_jax.models.pretrained import opening
from abstraction_jax.store import pretrained

pytest.importorskip("onnxruntime", reason="ONNX bases need the onnx extra")

X, Y = made.stripes(12)
NEW, _ = made.stripes(64, seed=1)


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return made.write_classifier(tmp_path_factory.mktemp("base") / "net.onnx")


@pytest.fixture(scope="module")
def model(net):
    return aj.train(X, Y, bases=net, cache=False)


def test_a_few_predictions_leave_nothing_behind(model, usual_cache):
    aj.predict(model, NEW[:4])
    assert not usual_cache.exists()


@pytest.mark.parametrize("count", [1, 32])
def test_threads_share_a_cache(count, model):
    pictures, filters = [Image.fromarray(each) for each in NEW], list(warnings.filters)
    expected = aj.predict(model, pictures, cache=False).probabilities

    def answer(start):
        return aj.predict(model, pictures[start : start + count]).probabilities

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for start, found in enumerate(pool.map(answer, range(16))):
            np.testing.assert_allclose(found, expected[start : start + count], atol=1e-6)
    assert warnings.filters == filters


def test_the_cache_is_scanned_only_when_it_may_be_over_its_limit(net, usual_cache, monkeypatch):
    scans, glob = [], pathlib.Path.glob

    def counted(folder, pattern):
        scans.extend([pattern] if pattern.endswith(".layers") else [])
        return glob(folder, pattern)

    base = opening.open_network(net)
    monkeypatch.setattr(pathlib.Path, "glob", counted)
    monkeypatch.setattr(pretrained, "CACHE_GB", 40 * 4096 / 1e9)
    for row in range(len(NEW)):
        with pretrained.opened_cache(True) as store:
            store.fill([base], Split(NEW[row : row + 1], Y[:1]))
        assert row >= 40 or len(scans) == 1
    on_disk = [512 * path.stat().st_blocks for path in glob(usual_cache, "*/*.layers")]
    assert len(scans) <= 6 and 35 * 4096 < sum(on_disk) <= 40 * 4096


def test_a_full_disk_is_passed_over_or_named(net, model, usual_cache, tmp_path, monkeypatch):
    def refuse(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pathlib.Path, "write_bytes", refuse)
    found = aj.predict(model, NEW).probabilities
    np.testing.assert_array_equal(found, aj.predict(model, NEW, cache=False).probabilities)
    assert not list(usual_cache.glob("*/*.layers"))
    for_workers = pretrained.PretrainedStore(tmp_path, 1)
    with pytest.raises(aj.UserError, match="No space left"):
        for_workers.fill([opening.open_network(net)], Split(X, Y))


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_photo_that_is_edited_during_a_run_is_not_cached(suffix, model, tmp_path, monkeypatch):
    paths = [tmp_path / f"{row}.{suffix}" for row in range(32)]
    for path, image in zip(paths, NEW, strict=False):
        Image.fromarray(image).resize((256, 256)).save(path)
    original, fill = paths[0].read_bytes(), pretrained.PretrainedStore.fill

    def edit_and_fill(*given):
        paths[0].write_bytes(paths[1].read_bytes())
        fill(*given)

    with monkeypatch.context() as patch, pytest.raises(aj.UserError, match=f"0.{suffix} changed"):
        patch.setattr(pretrained.PretrainedStore, "fill", edit_and_fill)
        aj.predict(model, paths)
    paths[0].write_bytes(original)
    cached, fresh = (aj.predict(model, paths, cache=c).probabilities for c in (True, False))
    np.testing.assert_array_equal(cached, fresh)

"""What is read of ONNX graphs of many kinds, and which of them are refused."""

import numpy as np
import pretrained_samples as made
import pytest
from PIL import Image

import abstraction_jax as aj
from abstraction_jax.models.pretrained import opening

onnx = pytest.importorskip("onnx", reason="ONNX bases need the onnx extra")
quantization = pytest.importorskip("onnxruntime.quantization")

X, Y = made.stripes(12)
PHOTOS = [made.photo(), Image.fromarray(X[0] // 8), Image.fromarray(X[1])]
RANDOM = np.random.default_rng(0)
KERNEL = RANDOM.normal(size=(40, 3, 8, 8)).astype(np.float32)
SQUARE = RANDOM.normal(size=(40, 40)).astype(np.float32)
TOKEN = RANDOM.normal(size=(1, 1, 40)).astype(np.float32)


def write(path, body, shape="N, 3, 64, 64", opset=13, **arrays):
    text = f"net (float[{shape}] x) => (float[] y) {{ {body} }}"
    return made.write_onnx(path, text, {"kernel": KERNEL, "square": SQUARE} | arrays, opset)


def quantised(folder, how, batch="N"):
    class Samples(quantization.CalibrationDataReader):
        batches = iter([{"x": np.float32(RANDOM.uniform(-2.2, 2.7, (4, 3, 64, 64)))}])

        def get_next(self):
            return next(self.batches, None)

    source, path = made.write_classifier(folder / "net.onnx", batch), folder / "small.onnx"
    if how == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    else:
        form = quantization.QuantFormat[how]
        quantization.quantize_static(source, path, Samples(), quant_format=form)
    return path


@pytest.mark.parametrize("how", ["dynamic", "QDQ", "QOperator"])
def test_an_int8_graph_gives_the_inner_layers_of_its_float_original(how, tmp_path):
    found = made.layers_of(opening.open_network(quantised(tmp_path, how)), PHOTOS)
    exact = made.layers_of(opening.open_network(tmp_path / "net.onnx"), PHOTOS)
    last_grid = [name for name in found if name.endswith("3x3")][-1]
    for ours, theirs in (("embedding", "embedding"), (last_grid, "layer4/3x3")):
        assert np.corrcoef(found[ours].ravel(), exact[theirs].ravel())[0, 1] > 0.98


@pytest.mark.parametrize(("how", "batch"), [("dynamic", "N"), ("dynamic", 3), ("QDQ", "N")])
def test_no_answer_of_an_int8_graph_or_of_its_export_depends_on_the_batch(how, batch, tmp_path):
    pytest.importorskip("jax2onnx", reason="exporting needs the onnx extra")
    model = aj.train(X, Y, bases=quantised(tmp_path, how, batch))
    alone = np.vstack([aj.predict(model, [each], cache=False).probabilities for each in PHOTOS])
    together = aj.predict(model, PHOTOS, cache=False).probabilities
    np.testing.assert_allclose(together, alone, rtol=1e-4)
    aj.export(model, tmp_path / "model.onnx")
    exported = made.exported_answers(tmp_path / "model.onnx", PHOTOS)["task"]
    np.testing.assert_allclose(exported, alone, rtol=1e-3)


@pytest.mark.parametrize(
    "step",
    [
        "y, m, v = BatchNormalization <training_mode = 1> (a, ones, ones, ones, ones)",
        "m = ReduceMean <axes = [0, 2, 3]> (a) y = Sub (a, m)",
        "noise = RandomUniformLike (a) y = Mul (a, noise)",
    ],
)
def test_a_graph_in_training_mode_is_refused(step, tmp_path):
    path = write(
        tmp_path / "net.onnx", f"a = Conv (x, kernel) {step}", opset=15, ones=np.ones(40, "f")
    )
    with pytest.raises(aj.UserError, match="evaluation mode"):
        opening.open_network(path)


def patches_of(network):
    """Returns the first convolution's map of the first photo, with its channels last."""
    pixels = network.prepare(PHOTOS[0]).astype(np.float64)
    blocks = pixels.reshape(3, pixels.shape[1] // 8, 8, pixels.shape[2] // 8, 8)
    return np.einsum("cyixj,ocij->yxo", blocks, KERNEL)


@pytest.mark.parametrize("size", ["64, 64", "32, 96"])
def test_a_transformer_that_ends_in_its_tokens_gives_its_grid_and_class_token(size, tmp_path):
    body = """a = Conv <strides = [8, 8]> (x, kernel)
        b = Reshape (a, flat)
        c = Transpose <perm = [0, 2, 1]> (b)
        mean = ReduceMean <axes = [1]> (c)
        first = Mul (mean, token)
        d = Concat <axis = 1> (first, c)
        y = MatMul (d, square)"""
    arrays = {"flat": np.array([0, 40, -1]), "token": TOKEN}
    network = opening.open_network(write(tmp_path / "net.onnx", body, f"N, 3, {size}", **arrays))
    patches, found = patches_of(network), made.layers_of(network, PHOTOS[:1])
    assert {tap.layout[:3] for tap in network.scheme.taps} == {patches.shape}
    class_token = (patches.mean(axis=(0, 1)) * TOKEN[0]) @ SQUARE
    np.testing.assert_allclose(found["embedding"], class_token, rtol=1e-3, atol=1e-3)
    mean = patches.mean(axis=(0, 1)) @ SQUARE
    np.testing.assert_allclose(found["layer4/mean"][0], mean, rtol=1e-3, atol=1e-3)


def test_channels_are_told_from_positions_whatever_their_order_and_number(tmp_path):
    body = """a = Conv <strides = [8, 8]> (x, kernel)
        b = Transpose <perm = [0, 2, 3, 1]> (a)
        c = MatMul (b, square)
        d = Reshape (c, tokens)
        y = Transpose <perm = [0, 2, 1]> (d)"""
    path = write(tmp_path / "net.onnx", body, "N, 3, 320, 32", tokens=np.array([0, -1, 40]))
    network = opening.open_network(path)
    assert {tap.layout[:3] for tap in network.scheme.taps} == {(40, 4, 40)}
    mean = patches_of(network).mean(axis=(0, 1)) @ SQUARE
    for layer in ("layer2/mean", "layer3/mean", "layer4/mean"):
        found = made.layers_of(network, PHOTOS[:1])[layer][0]
        np.testing.assert_allclose(found, mean, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "start", ["a = Div (x, most)", "t = Identity (x) a = Sub (t, most)", "a = Mul (most, x)"]
)
def test_a_graph_that_scales_its_input_needs_the_scaling_stated(start, tmp_path):
    path = write(tmp_path / "net.onnx", f"{start} y = Conv (a, kernel)", most=np.array(255, "f"))
    with pytest.raises(aj.UserError, match="starts by scaling its input"):
        opening.open_network(path)
    assert (
        opening.open_network(f"{path}:white=255").prepare(Image.new("RGB", (9, 9), "white")).min()
        == 255
    )


def with_separate_weights(folder, location="net.onnx_data"):
    folder.mkdir(exist_ok=True)
    saving = {"save_as_external_data": True, "size_threshold": 0, "location": location}
    return made.write_classifier(folder / "net.onnx", **saving)


def test_weights_may_lie_behind_links_into_one_folder(tmp_path):
    snapshot, blobs = tmp_path / "snapshot", tmp_path / "blobs"
    direct = opening.open_network(with_separate_weights(snapshot))
    blobs.mkdir()
    (snapshot / "net.onnx_data").symlink_to((snapshot / "net.onnx_data").rename(blobs / "1"))
    with pytest.raises(aj.UserError, match="link to another folder"):
        opening.open_network(snapshot / "net.onnx")
    (snapshot / "net.onnx").symlink_to((snapshot / "net.onnx").rename(blobs / "2"))
    assert opening.open_network(snapshot / "net.onnx").id == direct.id


def pointing_to(path, location, name="head"):
    graph = onnx.load(made.write_classifier(path))
    if name != "head":
        graph.graph.initializer.add(name=name, data_type=2, dims=[120])
    tensor = next(each for each in graph.graph.initializer if each.name == name)
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)
    path.write_bytes(graph.SerializeToString())
    return path


@pytest.mark.parametrize("location", ["letter.txt", ".hidden.data", "../up.data", "inner/a.data"])
def test_only_a_file_of_weights_beside_the_graph_is_read(location, tmp_path):
    (tmp_path / "sent" / "inner").mkdir(parents=True)
    (tmp_path / "sent" / location).write_bytes(bytes(120))
    with pytest.raises(aj.UserError, match="must lie beside it"):
        opening.open_network(pointing_to(tmp_path / "sent" / "net.onnx", location))


def test_a_file_that_the_graph_names_and_never_uses_is_not_taken_in(tmp_path):
    (tmp_path / "private.data").write_bytes(words := b"not a weight" * 10)
    path = pointing_to(tmp_path / "net.onnx", "private.data", name="unused")
    assert words not in opening.open_network(path).content


def test_a_stored_graph_may_name_no_file(tmp_path, monkeypatch):
    from abstraction_jax.models.pretrained import onnx_graph

    monkeypatch.setattr(onnx_graph, "_take_in_weights", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.data").write_bytes(bytes(120))
    with pytest.raises(aj.UserError, match="names other files"):
        opening.open_network(pointing_to(tmp_path / "net.onnx", "a.data"))

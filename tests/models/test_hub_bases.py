"""Hugging Face models as bases, against `transformers` called directly."""

import json
import shutil

import numpy as np
import pretrained_samples as made
import pytest
from PIL import Image

import abstraction_jax as aj
from abstraction_jax.data.dataset import Split
from abstraction_jax.models.pretrained import opening

torch = pytest.importorskip("torch", reason="Hugging Face bases need the hub extra")
transformers = pytest.importorskip("transformers", reason="Hugging Face bases need the hub extra")
hub = pytest.importorskip("huggingface_hub")

RESNET = "microsoft/resnet-18"
X, Y = made.stripes(12)


@pytest.fixture(scope="module")
def resnet():
    try:
        return opening.open_network(f"hf:{RESNET}")
    except aj.UserError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(f"{RESNET} is not in the cache, and there is no network")


@pytest.fixture
def vit(tmp_path):
    """A tiny transformer in a folder, with no pooler, as a classifier's checkpoint has none."""
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.ViTConfig(num_hidden_layers=4, image_size=64, patch_size=8, **sizes)
    torch.manual_seed(0)
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path / "vit")
    settings = {"image_processor_type": "ViTImageProcessor", "size": {"height": 64, "width": 64}}
    (tmp_path / "vit" / "preprocessor_config.json").write_text(json.dumps(settings))
    return tmp_path / "vit"


def directly(source, picture=None, **preparing):
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    model = transformers.AutoModel.from_pretrained(source).eval()
    with torch.no_grad():
        pixels = processor(picture or made.photo(), return_tensors="pt", **preparing)
        return model(**pixels, output_hidden_states=True)


def layers_of(network):
    return network.activations(Split(np.asarray(made.photo())[None], Y[:1]), {})


def in_float32(source):
    return opening.open_network(f"hf:{source}:precision=float32")


def test_resnet_gives_what_transformers_gives(resnet):
    whole = made.photo().resize((224, 224), Image.Resampling.BICUBIC)
    theirs, ours = directly(RESNET, whole, do_resize=False), layers_of(in_float32(RESNET))
    np.testing.assert_allclose(ours["embedding"], theirs.pooler_output.flatten(1), atol=1e-4)
    for stage in (1, 2, 3, 4):
        maps = theirs.hidden_states[stage].permute(0, 2, 3, 1).numpy()
        np.testing.assert_allclose(ours[f"layer{stage}/3x3"], made.grid(maps, 3), 2e-3, 1e-4)
    fine = made.grid(theirs.hidden_states[2].permute(0, 2, 3, 1).numpy(), 7, contrast=True)
    np.testing.assert_allclose(ours["layer2/7x7"], fine, 2e-3, 1e-3)


def test_a_transformer_gives_its_class_token_and_its_patches(vit):
    theirs, network = directly(vit), in_float32(vit)
    ours = layers_of(network)
    np.testing.assert_allclose(ours["embedding"], theirs.last_hidden_state[:, 0], atol=1e-5)
    patches = theirs.hidden_states[2][:, 1:].reshape(1, 8, 8, 8).numpy()
    np.testing.assert_allclose(ours["layer2/3x3"], made.grid(patches, 3), 2e-3, 1e-4)

    pixels = torch.from_numpy(network.prepare(made.photo())[None])
    handed_over = network.module(pixels)
    assert list(handed_over) == list(ours) and network.image_input.shape == (3, 64, 64)
    np.testing.assert_allclose(handed_over["embedding"].detach(), ours["embedding"], atol=1e-5)


def test_bfloat16_is_used_where_it_is_native_and_is_stored_apart(vit, monkeypatch):
    exact = in_float32(vit)
    monkeypatch.setattr(type(exact.module), "has_bfloat16", staticmethod(lambda: True))
    lowered = opening.open_network(f"hf:{vit}")
    assert lowered.precision == "bfloat16" and lowered.id != exact.id
    difference = layers_of(lowered)["embedding"] - layers_of(exact)["embedding"]
    assert 1e-5 < np.abs(difference).max() < 0.1


def test_a_model_names_its_hub_base_and_works_offline(resnet, command, tmp_path, monkeypatch):
    made.photo_folder(tmp_path / "photos", test=4)
    job = ("--task=photos", f"--bases=hf:{RESNET}", "--controls=none")
    assert command(*job, "--out=model.npz")[0] == 0
    (entry,) = json.loads(np.load("model.npz")["header"].tobytes())["pretrained"]
    assert (entry["source"], len(entry["revision"]), entry["digest"]) == (RESNET, 40, resnet.digest)
    assert (tmp_path / "model.npz").stat().st_size < 2_000_000

    monkeypatch.setattr(hub, "snapshot_download", None)
    status, out, _ = command("--mode=evaluate", "--model=model.npz", "--inputs=photos")
    assert status == 0 and "Error 0.00%" in out
    monkeypatch.setattr("abstraction_jax.models.pretrained.hub_module.load", None)
    assert command(*job, "--seed=1")[0] == 0


def test_a_folder_may_move_with_its_model_but_not_change(vit, tmp_path):
    aj.save(aj.train(X, Y, bases=f"hf:{vit}"), tmp_path / "model.npz")
    (tmp_path / "moved").mkdir()
    shutil.move(vit, tmp_path / "moved")
    with pytest.raises(aj.UserError, match="which is gone"):
        aj.load(tmp_path / "model.npz")
    path = shutil.move(tmp_path / "model.npz", tmp_path / "moved")
    assert aj.evaluate(aj.load(path), *made.stripes(4, seed=1), cache=False).error == 0
    weights = tmp_path / "moved" / "vit" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\1")
    with pytest.raises(aj.UserError, match="have changed"):
        aj.load(path)


def test_pickles_remote_code_and_text_models_are_refused(vit, refused, tmp_path):
    job = (f"--task={made.photo_folder(tmp_path / 'photos')}", f"--bases=hf:{vit}")
    (vit / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    (vit / "config.json").write_text(json.dumps({"model_type": "custom", "auto_map": classes}))
    assert "cannot use hf:vit" in refused(*job) and not (tmp_path / "ran").exists()
    (vit / "model.safetensors").rename(vit / "pytorch_model.bin")
    assert "pickles" in refused(*job)
    (vit / "preprocessor_config.json").unlink()
    assert "not an image model" in refused(*job)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("GatedRepoError", "is gated"),
        ("RepositoryNotFoundError", "neither a folder nor a model"),
        ("RevisionNotFoundError", "no revision v2"),
        ("OfflineModeIsEnabled", "could not be downloaded"),
    ],
)
def test_what_the_hub_refuses_gets_one_message(fault, words, refused, monkeypatch):
    def download(*arguments, **keywords):
        raise Exception.__new__(kind) if not issubclass(kind, OSError) else OSError.__new__(kind)

    kind = getattr(hub.errors, fault)
    monkeypatch.setattr(hub, "snapshot_download", download)
    assert words in refused("--task=ang_crs", "--bases=hf:someone/model@v2")


def test_a_hub_base_is_exported_with_its_preprocessing(vit, tmp_path):
    pytest.importorskip("jax2onnx", reason="exporting needs the onnx extra")
    model = aj.train(X, Y, bases=f"hf:{tmp_path / 'vit'}:precision=float32")
    aj.export(model, tmp_path / "model.onnx")
    found = made.exported_answers(tmp_path / "model.onnx", [made.photo()])["task"]
    np.testing.assert_allclose(found, aj.predict(model, [made.photo()]).probabilities, atol=1e-4)

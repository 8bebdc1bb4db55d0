"""Hugging Face models as bases, against `transformers` called directly."""

import concurrent.futures
import dataclasses
import functools
import importlib.util
import json
import shutil

import msgspec
import numpy as np
import pretrained_samples as made
import pytest
from PIL import Image

import abstraction_jax as aj
from abstraction_jax.data.dataset import Split
from abstraction_jax.models.pretrained import libraries, opening
from abstraction_jax.models.pretrained.hub import model as hub_bases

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
    monkeypatch.setattr(
        "abstraction_jax.models.pretrained.hub.torch_device.has_bfloat16", lambda: True
    )
    lowered = opening.open_network(f"hf:{vit}")
    assert lowered.precision == "bfloat16" and lowered.id != exact.id
    difference = layers_of(lowered)["embedding"] - layers_of(exact)["embedding"]
    assert 1e-5 < np.abs(difference).max() < 0.1

    faint = [made.photo(), np.float32(0.9 + np.asarray(made.photo()) / 65535)]
    ours, theirs = (made.layers_of(each, faint)["embedding"][1] for each in (lowered, exact))
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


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
    monkeypatch.setattr("abstraction_jax.models.pretrained.hub.picture_module.load", None)
    monkeypatch.setattr(hub_bases, "_encoders", {})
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


def test_pickles_remote_code_and_incomplete_models_are_refused(vit, refused, tmp_path):
    job = (f"--task={made.photo_folder(tmp_path / 'photos')}", f"--bases=hf:{vit}")
    (vit / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    (vit / "config.json").write_text(json.dumps({"model_type": "custom", "auto_map": classes}))
    assert "cannot use hf:vit" in refused(*job) and not (tmp_path / "ran").exists()
    (vit / "model.safetensors").rename(vit / "pytorch_model.bin")
    assert "pickles" in refused(*job)
    (vit / "preprocessor_config.json").unlink()
    assert "no preprocessor_config.json" in refused(*job)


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


SMALL = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 2}
PATCHES = {"image_size": 64, "patch_size": 8, **SMALL}
TOWERS = {"text_config": SMALL, "vision_config": PATCHES}
NAFLEX = {"image_processor_type": "Siglip2ImageProcessor", "patch_size": 8, "max_num_patches": 64}
NAFLEX_TOWERS = {"text_config": SMALL, "vision_config": {"patch_size": 8, **SMALL}}
SWIN = {"image_size": 64, "embed_dim": 4, "depths": [2, 1], "num_heads": [1, 1], "window_size": 4}


def saved(folder, kind, config, **processor):
    """Saves a model of random weights, and returns it."""
    torch.manual_seed(0)
    kind = getattr(transformers, kind)
    model = kind(kind.config_class(**config)).eval()
    model.save_pretrained(folder)
    size = {"height": 64, "width": 64}
    settings = processor or {"image_processor_type": "ViTImageProcessor", "size": size}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return model


@pytest.mark.parametrize(
    ("kind", "config", "processor"),
    [
        ("CLIPForImageClassification", TOWERS, {}),
        ("SiglipForImageClassification", TOWERS, {}),
        ("Siglip2ForImageClassification", NAFLEX_TOWERS, NAFLEX),
    ],
)
def test_a_classifier_made_of_one_tower_is_a_base(kind, config, processor, tmp_path):
    model = saved(tmp_path, kind, config, **processor)
    picture = made.photo(64, 64)
    inputs = transformers.AutoImageProcessor.from_pretrained(tmp_path)(picture, return_tensors="pt")
    with torch.no_grad():
        theirs = model.vision_model(**inputs)
    ours = made.layers_of(in_float32(tmp_path), [picture])
    np.testing.assert_allclose(ours["embedding"], theirs.pooler_output, atol=1e-4)


def test_an_oblong_grid_of_tokens_is_not_taken_for_a_square(tmp_path):
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 96}}
    saved(tmp_path, "ViTModel", PATCHES | {"image_size": (32, 96)}, **processor)
    patches = directly(tmp_path).hidden_states[2][:, 1:].mean(dim=1)
    np.testing.assert_allclose(layers_of(in_float32(tmp_path))["layer2/mean"], patches, atol=1e-5)


def test_a_hub_base_sees_the_edges_unless_it_is_told_to_crop(tmp_path):
    sizes = {"size": {"shortest_edge": 80}, "crop_size": {"height": 64, "width": 64}}
    saved(tmp_path, "ViTModel", PATCHES, image_processor_type="BitImageProcessor", **sizes)
    plain, marked = made.photo(200, 64), made.photo(200, 64)
    marked.paste("red", (0, 0, 10, 64))
    whole, centre = (opening.open_network(f"hf:{tmp_path}{crop}") for crop in ("", ":crop=0.8"))
    assert np.abs(whole.prepare(plain) - whole.prepare(marked)).max() > 1 and whole.id != centre.id
    np.testing.assert_array_equal(centre.prepare(plain), centre.prepare(marked))


def save_what_needs_timm(folder, kind):
    if kind == "DINOv3":
        size = {"height": 64, "width": 64}
        processor = {"image_processor_type": "DINOv3ViTImageProcessor", "size": size}
        config = PATCHES | {"num_register_tokens": 4, "hidden_size": 16}
        saved(folder, "DINOv3ViTModel", config, **processor)
        return
    from safetensors.torch import save_file

    weights = {"unread": torch.zeros(1)}
    if importlib.util.find_spec("timm"):
        weights = importlib.import_module("timm").create_model("test_resnet").state_dict()
    save_file(weights, folder / "model.safetensors")
    settings = {"input_size": [3, 64, 64], "crop_pct": 1.0, "interpolation": "bilinear"}
    config = {"architecture": "test_resnet", "num_classes": 1000, "pretrained_cfg": settings}
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize("kind", ["DINOv3", "timm"])
def test_dinov3_and_timm_models_give_what_transformers_gives(kind, tmp_path):
    pytest.importorskip("timm", reason="these models need the timm extra")
    save_what_needs_timm(tmp_path, kind)
    picture = made.photo(64, 64)
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    with torch.no_grad():
        model = transformers.AutoModel.from_pretrained(tmp_path)
        theirs = model(**processor(picture, return_tensors="pt")).pooler_output
    ours = made.layers_of(in_float32(tmp_path), [picture])
    np.testing.assert_allclose(ours["embedding"], theirs, atol=1e-4)


@pytest.mark.skipif(bool(importlib.util.find_spec("torchvision")), reason="it is installed")
@pytest.mark.parametrize("kind", ["DINOv3", "timm"])
def test_the_packages_that_a_model_needs_are_named(kind, tmp_path):
    save_what_needs_timm(tmp_path, kind)
    with pytest.raises(aj.UserError, match=r"needs timm and torchvision.*\[timm\]"):
        in_float32(tmp_path)


def test_hub_bases_are_exported_with_their_preprocessing_and_any_bias_in_attention(vit, tmp_path):
    pytest.importorskip("jax2onnx", reason="exporting needs the onnx extra")
    saved(tmp_path / "swin", "SwinModel", SWIN)
    beit = PATCHES | {"use_relative_position_bias": True, "num_hidden_layers": 1}
    saved(tmp_path / "beit", "BeitModel", beit)
    bases = [f"hf:{tmp_path / name}:precision=float32" for name in ("vit", "swin", "beit")]
    model = aj.train(X, Y, bases=bases)
    aj.export(model, tmp_path / "model.onnx")
    found = made.exported_answers(tmp_path / "model.onnx", [made.photo()])["task"]
    np.testing.assert_allclose(found, aj.predict(model, [made.photo()]).probabilities, atol=1e-4)


def test_an_export_holds_its_hub_base_and_needs_nothing_else(vit, command, tmp_path, monkeypatch):
    model = aj.train(X, Y, bases=f"hf:{vit}")
    expected = aj.predict(model, X, cache=False).probabilities
    aj.save(model, "model.npz")
    assert command("--mode=export", "--model=model.npz", "--out=whole.npz")[0] == 0
    shutil.rmtree(vit)
    monkeypatch.setattr(hub_bases, "_encoders", {})
    with pytest.raises(aj.UserError, match=r"--mode=export --model=MODEL --out=whole\.npz"):
        aj.load("model.npz")

    # The base stays in the file through more training, also in a work directory.
    made.photo_folder(tmp_path / "photos")
    assert command("--task=photos", "--bases=whole.npz", "--out=more.npz")[0] == 0
    shutil.rmtree("workdir", ignore_errors=True)
    found = aj.predict(aj.load("more.npz"), X, "task", cache=False).probabilities
    np.testing.assert_allclose(found, expected, atol=1e-6)

    stored = next(name for name in np.load("whole.npz") if name.endswith("/config.json"))
    changed = {stored: np.frombuffer(b"{}", np.uint8)}
    with pytest.raises(aj.UserError, match="has changed"):
        aj.load(made.with_entry("whole.npz", "sent.npz", lambda _: None, **changed))
    outside = made.with_entry("whole.npz", "sent.npz", lambda e: e["carried"].append("../a.py"))
    with pytest.raises(aj.UserError, match="no Hugging Face model has"):
        aj.load(outside)


def test_threads_share_a_hub_base(vit, tmp_path, monkeypatch):
    aj.save(aj.train(X, Y, bases=f"hf:{vit}"), tmp_path / "model.npz")
    monkeypatch.setattr(hub_bases, "_encoders", {})
    model = aj.load(tmp_path / "model.npz")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda x: aj.predict(model, x[None], cache=False).probabilities, X)
    expected = aj.predict(model, X).probabilities
    np.testing.assert_allclose(np.vstack(list(found)), expected, atol=1e-3)


def test_batches_that_run_side_by_side_give_what_each_picture_gives_alone(vit, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    network, seen = in_float32(vit), []
    hook = network.encoder.register_forward_pre_hook(
        lambda *_: seen.append((torch.get_num_threads(), torch.is_inference_mode_enabled()))
    )
    request.addfinalizer(hook.remove)
    x, y = made.stripes(44)  # That is four batches, and then two.
    together = network.activations(Split(x, y), {})["embedding"]
    assert seen == [(1, True)] * 6
    alone = [network.activations(Split(one[None], y[:1]), {})["embedding"] for one in x[::8]]
    assert seen[6:] == [(2, True)] * 6
    np.testing.assert_allclose(together[::8], np.vstack(alone), atol=1e-5)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == 2


def test_a_stored_model_runs_its_base_only_on_the_users_pictures(vit, tmp_path, monkeypatch):
    aj.save(aj.train(X, Y, bases=f"hf:{vit}"), tmp_path / "model.npz")
    monkeypatch.setattr(hub_bases, "_encoders", {})
    batches, forward = [], transformers.ViTModel.forward

    def counted(self, pixel_values, **options):
        batches.append(len(pixel_values))
        return forward(self, pixel_values, **options)

    monkeypatch.setattr(transformers.ViTModel, "forward", counted)
    aj.predict(aj.load(tmp_path / "model.npz"), X[:1], cache=False)
    assert batches == [1]


def test_a_base_that_lacks_the_stated_layers_is_refused(vit):
    network = in_float32(vit)
    first, *others = network.scheme.taps
    taps = (first._replace(tensor="layer9"), *others)
    network = dataclasses.replace(
        network, scheme=msgspec.structs.replace(network.scheme, taps=taps)
    )
    with pytest.raises(aj.UserError, match="does not have the layers that the model states"):
        layers_of(network)


def test_a_librarys_message_is_quoted_without_lists_or_colours(vit):
    (vit / "config.json").write_text("{}")
    with pytest.raises(aj.UserError, match="cannot use hf:vit") as refusal:
        in_float32(vit)
    assert len(str(refusal.value)) < 400
    listed = RuntimeError(
        "\x1b[96mUnknown\x1b[0m. Give one of " + ", ".join("abcdefgh") + ".\nMore"
    )
    assert libraries.first_line(listed) == "Unknown. Give one of a and others"


@pytest.mark.parametrize("kind", ["CLIPModel", "SiglipModel"])
def test_the_classes_names_are_scored_as_the_model_itself_scores_them(kind, tmp_path):
    import tokenizers

    words = ["<pad>", "a", "photo", "of", "sea", "lion", "cat", "."]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: i for i, w in enumerate(words)})
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    text = SMALL | {"vocab_size": 8, "max_position_embeddings": 8, "eos_token_id": 7}
    model, picture = saved(tmp_path, kind, TOWERS | {"text_config": text}), made.photo(64, 64)
    base = in_float32(tmp_path)
    assert not base.name_vectors(["cat", "Sea_Lion"]).any()  # It has no tokenizer yet.
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>")
    fast.save_pretrained(tmp_path)

    inputs = transformers.AutoImageProcessor.from_pretrained(tmp_path)(picture, return_tensors="pt")
    with torch.no_grad():
        tokens = torch.tensor([[1, 2, 3, 6, 7, 0, 0, 0], [1, 2, 3, 4, 5, 7, 0, 0]])
        both = model(input_ids=tokens, **inputs)
    theirs = (both.image_embeds @ both.text_embeds.T).numpy()
    ours = made.layers_of(base, [picture])["embedding"] @ base.name_vectors(["cat", "Sea_Lion"])
    np.testing.assert_allclose(ours / np.linalg.norm(ours), theirs / np.linalg.norm(theirs), 1e-3)
    assert not base.name_vectors([0, 1]).any()

    photos = [made.photo(64, 64).rotate(angle) for angle in (0, 30, 180, 210)]
    trained = aj.train(photos, ["cat", "cat", "sea lion", "sea lion"], bases=f"hf:{tmp_path}")
    aj.export(trained, tmp_path / "sent.npz")
    (vectors,) = aj.load(tmp_path / "sent.npz").columns[0].solution.output.name_vectors.values()
    assert vectors.shape == (8, 2) and vectors.any()

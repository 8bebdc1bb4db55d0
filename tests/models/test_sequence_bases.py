"""Hugging Face models of texts and sounds as bases, against `transformers` called directly."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pretrained_samples as made
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import REPOSITORY, read_csv

import abstraction_jax as aj
from abstraction_jax.models.pretrained import opening
from abstraction_jax.models.pretrained.hub import model as hub_bases
from abstraction_jax.models.pretrained.hub import sequence_scheme, snapshots

torch = pytest.importorskip("torch", reason="Hugging Face bases need the hub extra")
transformers = pytest.importorskip("transformers", reason="Hugging Face bases need the hub extra")
soundfile = pytest.importorskip("soundfile", reason="sounds need the audio extra")

E5, WHISPER = "intfloat/e5-small-v2", "openai/whisper-tiny"
SMALL = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 3}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "ask", *"abcdefgh"]
TEXTS = ["a b", "b a c", "a a b c", "c", "f g", "g h f", "h", "f f g h h"]
LABELS = ["early"] * 4 + ["late"] * 4


def real(name):
    try:
        return opening.open_network(f"hf:{name}")
    except aj.UserError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(f"{name} is not in the cache, and there is no network")


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def bert(tmp_path):
    """A tiny encoder of random weights, whose windows hold six words."""
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(WORDS), initializer_range=0.5, **SMALL)
    transformers.BertModel(config).save_pretrained(tmp_path / "bert")
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    transformers.BertTokenizer(vocabulary, model_max_length=8).save_pretrained(tmp_path / "bert")
    return tmp_path / "bert"


@pytest.fixture
def wav2vec(tmp_path):
    torch.manual_seed(0)
    front = {"conv_dim": (4, 4), "conv_stride": (20, 16), "conv_kernel": (20, 16)}
    config = transformers.Wav2Vec2Config(num_conv_pos_embedding_groups=2, **front, **SMALL)
    transformers.Wav2Vec2Model(config).save_pretrained(tmp_path / "wav2vec")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path / "wav2vec")
    return tmp_path / "wav2vec"


def tone(pitch, seconds):
    times = np.arange(int(16_000 * seconds)) / 16_000
    noise = np.random.default_rng(pitch).normal(0, 0.01, len(times))
    return np.float32(0.3 * np.sin(2 * np.pi * pitch * times * (1 + times / 9)) + noise)


def clips(folder):
    for number, pitch in enumerate((200, 230, 260, 2000, 2300, 2600)):
        (folder / ("low", "high")[pitch > 1000]).mkdir(parents=True, exist_ok=True)
        path = folder / ("low", "high")[pitch > 1000] / f"{pitch}.wav"
        soundfile.write(path, tone(pitch, 0.2 + number % 3 / 10), 16_000, "FLOAT")
    return folder


def states_of(source, text):
    tokens = transformers.AutoTokenizer.from_pretrained(source)(text, return_tensors="pt")
    with torch.no_grad():
        outputs = transformers.AutoModel.from_pretrained(source)(
            **tokens, output_hidden_states=True
        )
    return [state[0].double().numpy() for state in outputs.hidden_states]


def layers_of(network, original):
    return {name: units[0] for name, units in made.layers_of(network, [original]).items()}


def test_e5_gives_what_transformers_gives_after_its_prompt():
    text = "Where is my new card?"
    ours, theirs = layers_of(real(E5), text), states_of(E5, f"query: {text}")
    np.testing.assert_allclose(ours["embedding"], theirs[12].mean(axis=0), atol=1e-4)
    words = theirs[6][3:-1]
    np.testing.assert_allclose(ours["layer6/mean"], words.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(ours["layer6/max"], words.max(axis=0), atol=1e-4)
    np.testing.assert_allclose(ours["layer6/first"], words[0], atol=1e-4)


def test_whisper_gives_what_transformers_gives_on_a_clip_and_its_silence():
    clip, ours = tone(440, 1), layers_of(real(WHISPER), tone(440, 1))
    extractor = transformers.AutoFeatureExtractor.from_pretrained(WHISPER)
    features = extractor(clip, sampling_rate=16_000, max_length=40_000, return_tensors="pt")
    encoder = transformers.AutoModel.from_pretrained(WHISPER).encoder
    encoder.config.max_source_positions = 125
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(
        encoder.embed_positions.weight[:125]
    )
    with torch.no_grad():
        states = encoder(features.input_features, output_hidden_states=True).hidden_states
    np.testing.assert_allclose(ours["embedding"], states[4][0, :50].mean(dim=0), atol=1e-3)
    frames = states[1][0, :50].double().numpy()
    np.testing.assert_allclose(ours["layer1/spread"], frames.std(axis=0), atol=1e-3)


@pytest.mark.parametrize("kind", ["wav2vec", "spectrogram"])
def test_other_sound_models_get_what_their_extractor_makes(kind, wav2vec, tmp_path):
    if kind == "spectrogram":
        config = transformers.ASTConfig(num_mel_bins=32, **SMALL)
        transformers.ASTModel(config).save_pretrained(tmp_path / kind)
        transformers.ASTFeatureExtractor(num_mel_bins=32).save_pretrained(tmp_path / kind)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(tmp_path / kind)
    with torch.no_grad():
        inputs = extractor(tone(440, 1), sampling_rate=16_000, return_tensors="pt")
        theirs = transformers.AutoModel.from_pretrained(tmp_path / kind)(**inputs)
    ours = layers_of(opening.open_network(f"hf:{tmp_path / kind}"), tone(440, 1))
    expected = theirs.last_hidden_state[0].mean(dim=0)
    np.testing.assert_allclose(ours["embedding"], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda s: s[0]),
        ({"pooling_mode_max_tokens": True}, lambda s: s.max(axis=0)),
        ({"pooling_mode": "lasttoken"}, lambda s: s[-1]),
        ({"pooling_mode_weightedmean_tokens": True}, lambda s: np.average(s, 0, [1, 2, 3, 4, 5])),
        ({"pooling_mode_mean_tokens": True, "include_prompt": False}, lambda s: s[2:].mean(axis=0)),
    ],
)
def test_a_sentence_encoders_own_pooling_and_prompt_are_used(pooling, expected, bert):
    (bert / "1_Pooling").mkdir()
    (bert / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
    prompting = {"prompts": {"other": "h ", "query": "ask "}, "default_prompt_name": "query"}
    (bert / "config_sentence_transformers.json").write_text(json.dumps(prompting))
    ours = layers_of(opening.open_network(f"hf:{bert}"), "b c")["embedding"]
    np.testing.assert_allclose(ours, expected(states_of(bert, "ask b c")[-1]), atol=1e-5)


@pytest.mark.parametrize("prompt", ["ask ", "ask"])
def test_a_long_text_is_read_whole_in_windows(prompt, bert):
    ours = layers_of(opening.open_network(f"hf:{bert}:prompt={prompt}"), "a b c d e f g h")
    first, second = (states_of(bert, f"ask {half}")[-1] for half in ("a b c d", "e f g h"))
    both = np.concatenate([first, second])
    np.testing.assert_allclose(ours["embedding"], both.mean(axis=0), atol=1e-5)
    words = np.concatenate([first[2:-1], second[2:-1]])
    np.testing.assert_allclose(ours["layer3/max"], words.max(axis=0), atol=1e-5)


@given(st.integers(1, 3000), st.integers(2, 200))
def test_windows_leave_nothing_out(length, longest):
    windows = sequence_scheme.in_windows(np.arange(length), longest)
    assert windows.shape[1] <= longest and len(windows) == -(-length // longest)
    assert set(windows.ravel()) == set(range(length))


def test_an_answer_does_not_depend_on_its_batch(bert):
    model = aj.train(TEXTS, LABELS, bases=f"hf:{bert}", cache=False)
    asked = ["a c", "g " * 700, "h f", "b", "unknown words"]
    alone = [aj.predict(model, [text], cache=False).probabilities[0] for text in asked]
    np.testing.assert_allclose(aj.predict(model, asked).probabilities, alone, atol=1e-4)


def test_auto_takes_the_bases_of_each_tasks_kind(bert, wav2vec, command, tmp_path, monkeypatch):
    monkeypatch.setitem(opening.RECOMMENDED, "texts", (f"hf:{bert}",))
    monkeypatch.setitem(opening.RECOMMENDED, "sounds", (f"hf:{wav2vec}",))
    rows = (f"{text},{label}" for text, label in zip(TEXTS, LABELS, strict=True))
    (tmp_path / "notes.csv").write_text("\n".join(["text,label", *rows]))
    clips(tmp_path / "clips")
    status, _, log = command("--sequence=notes.csv,clips", "--bases=auto", "--out=model.npz")
    assert status == 0, log
    assert "hf:bert reads whole texts" in log and "hf:wav2vec reads" in log

    model = aj.load("model.npz")
    assert [[base.name for base in c.bases] for c in model.columns] == [["hf:bert"], ["hf:wav2vec"]]
    assert list(aj.predict(model, TEXTS, task="notes").labels) == LABELS
    assert aj.evaluate(model, "clips", task="clips").error == 0


def test_users_texts_stay_text_in_the_outputs_and_out_of_the_model(bert, command, without_plots):
    texts = [f"={text} <script>secret</script>" for text in TEXTS]
    rows = [f"{text},{label}\n" for text, label in zip(texts, LABELS, strict=True)]
    Path("t.csv").write_text("".join(["body,label\n", *rows]))
    assert command("--task=t.csv:text=body", f"--bases=hf:{bert}", "--out=m.npz")[0] == 0
    page = Path("workdir/report.html").read_text()
    assert " &lt;script&gt;secret" in page and "<script" not in page
    with np.load("m.npz") as stored:
        content = b"".join(stored[name].tobytes() for name in stored)
    assert b"secret" not in content.replace(b"\0", b"")
    assert sorted(doubt.input for doubt in aj.review(aj.load("m.npz"))) == list("01234567")

    Path("new.csv").write_text(f"id,body\n7,\n8,{texts[0]}\n")
    for _ in range(2):  # It may replace its own predictions.
        status, _, log = command(
            "--mode=predict", "--model=m.npz", "--inputs=new.csv", "--out=p.csv"
        )
        assert status == 1 and "example 0 (from 0) is an empty text" in log
    (answer,) = read_csv(Path("p.csv"))
    assert (answer["input"], answer["label"], answer["text"]) == ("1", "early", f"'{texts[0]}")


def test_a_report_plays_clips(wav2vec, command, tmp_path, without_plots):
    assert command(f"--task={clips(tmp_path / 'clips')}", f"--bases=hf:{wav2vec}")[0] == 0
    examples = Path("workdir/report.html").read_text().partition("Examples of clips")[2]
    played = re.findall(r'<audio .*? src="data:audio/mpeg;base64,(.*?)"', examples)
    waveforms = [soundfile.read(io.BytesIO(base64.b64decode(each)))[0] for each in played]
    high, low = (np.abs(np.fft.rfft(each, 16_000)).argmax() for each in waveforms)
    assert 1900 < high < 3000 and 190 < low < 300


def test_an_update_finds_a_bad_text_before_any_base_runs(bert, monkeypatch):
    model = aj.train(TEXTS, LABELS, bases=f"hf:{bert}")
    assert aj.predict(aj.update(model, ["d e", "e d"], ["mid"] * 2), ["d e"]).labels[0] == "mid"
    monkeypatch.setattr("abstraction_jax.store.pretrained.PretrainedStore.fill", None)
    with pytest.raises(aj.UserError, match=r"example 1 .* is an empty text"):
        aj.update(model, ["d", ""], ["mid"] * 2)


def test_the_estimator_takes_texts(bert):
    texts = pd.Series(TEXTS, index=range(8, 0, -1))
    classifier = aj.BlockClassifier(bases=f"hf:{bert}").fit(texts, LABELS)
    for given_as in (TEXTS, np.array(TEXTS), pd.DataFrame({"id": range(8), "text": TEXTS})):
        assert classifier.predict(given_as).tolist() == LABELS
    with pytest.raises(aj.UserError, match="several labels"):
        classifier.fit(texts, np.ones((8, 2)))


def test_a_network_that_reads_the_input_is_refused_for_texts(bert):
    with pytest.raises(aj.UserError, match="BA-5-5-5 reads the input itself"):
        aj.train(TEXTS, LABELS, bases=f"hf:{bert}", arch="BA-5-5-5")


def test_the_default_block_by_epochs_reads_only_the_bases(bert, command, without_plots):
    pd.DataFrame({"text": TEXTS, "label": LABELS}).to_csv("t.csv")
    status, _, log = command("--task=t.csv", f"--bases=hf:{bert}", "--max_epochs=2", "--out=m.npz")
    assert status == 0, log
    assert aj.inspect(aj.load("m.npz"))[0].network == "BA-0-50-50"


def test_replace_is_not_ignored_after_auto(bert):
    model = aj.train(TEXTS, LABELS, bases=f"hf:{bert}")
    with pytest.raises(aj.UserError, match="first in --bases"):
        aj.train(TEXTS, LABELS, bases=["auto", model], replace="task")


@pytest.mark.parametrize(
    ("config", "cached", "kind"),
    [
        ({"text_config": {}}, ["tokenizer.json", "tokenizer_config.json"], "pictures"),
        ({"vocab_size": 9}, ["tokenizer.json", "tokenizer_config.json"], "sounds"),
        ({"vocab_size": 9}, ["vocab.txt"], "texts"),
    ],
)
def test_a_cache_that_another_program_filled_partly_is_completed(
    config, cached, kind, tmp_path, monkeypatch
):
    on_hub = dict.fromkeys(["model.safetensors", "tokenizer.json", "tokenizer_config.json"], "")
    on_hub |= {"config.json": json.dumps(config), "vocab.txt": ""}
    if kind != "texts":
        on_hub["preprocessor_config.json"] = '"sampling_rate"' if kind == "sounds" else "{}"
    (folder := tmp_path / ("0" * 40)).mkdir()

    def fetch(*_, allow_patterns, **__):
        for name in on_hub.keys() & allow_patterns:
            (folder / name).write_text(on_hub[name])
        return folder

    fetch(allow_patterns=["config.json", "model.safetensors", *cached])
    monkeypatch.setattr("huggingface_hub.snapshot_download", fetch)
    config_path = str(folder / "config.json")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: config_path)
    assert opening.kind_on_the_hub("hf:some/model") == kind
    assert (snapshots.find("some/model").folder / "tokenizer.json").is_file()


def test_a_model_of_pictures_gains_a_task_of_texts_and_keeps_its_answers(bert, tmp_path):
    x, y = made.stripes(8)
    pictures = aj.train(x, y, name="stripes", arch="NN-4", max_epochs=2)
    with pytest.raises(aj.UserError, match="auto"):
        aj.train(TEXTS, LABELS, bases=pictures)
    both = aj.train(TEXTS, LABELS, name="notes", bases=[pictures, f"hf:{bert}"])
    aj.export(aj.update(both, ["d e", "e d d"], ["middle"] * 2), tmp_path / "whole.npz")
    shutil.rmtree(bert)
    hub_bases._encoders.clear()
    loaded = aj.load(tmp_path / "whole.npz")
    assert aj.predict(loaded, ["d e"], cache=False).labels[0] == "middle"
    before, after = (aj.predict(each, x, "stripes").probabilities for each in (pictures, loaded))
    np.testing.assert_array_equal(before, after)


def test_a_base_of_another_kind_is_refused_before_its_weights_are_read(
    bert, wav2vec, refused, tmp_path, monkeypatch
):
    monkeypatch.setattr(snapshots, "identify", None)
    task = f"--task={clips(tmp_path / 'clips')}"
    assert "holds sounds, but" in refused(task, f"--bases=hf:{wav2vec},hf:{bert}")
    assert "holds pictures, but" in refused("--task=ang_crs", f"--bases=hf:{bert}")
    np.savez("table.npz", x=np.eye(6), y=[0, 1] * 3)
    assert "no pretrained bases for tables" in refused("--task=table.npz", "--bases=auto")


@pytest.mark.parametrize(
    "change", [{"window": 0}, {"statistics": ["median"]}, {"depths": [1]}, {"kind": "sounds"}]
)
def test_a_stored_scheme_that_was_tampered_with_is_refused(change, bert, tmp_path):
    aj.save(aj.train(TEXTS, LABELS, bases=f"hf:{bert}"), tmp_path / "model.npz")
    path = made.with_entry("model.npz", "sent.npz", lambda entry: entry["scheme"].update(change))
    with pytest.raises(aj.UserError):
        aj.predict(aj.load(path), ["a"], cache=False)


def exported_answer(path, example):
    """Runs the manual's own script, which knows nothing of this package."""
    page, names = (REPOSITORY / "docs" / "models.md").read_text(), {}
    exec(
        next(c for c in re.findall(r"```python\n(.*?)```", page, re.S) if "def tokens" in c), names
    )
    return names["answer"](str(path), example)["task"][0]


def test_an_export_takes_token_ids(bert, tmp_path):
    pytest.importorskip("jax2onnx", reason="exporting needs the onnx extra")
    model = aj.train(TEXTS, LABELS, bases=f"hf:{bert}:prompt=ask ")
    aj.export(model, tmp_path / "model.onnx")
    for text in ("e", " A d, g ", "a d e " * 9):
        expected = aj.predict(model, [text]).probabilities[0]
        np.testing.assert_allclose(exported_answer("model.onnx", text), expected, atol=1e-4)


def test_an_export_takes_a_waveform(wav2vec, tmp_path):
    pytest.importorskip("jax2onnx", reason="exporting needs the onnx extra")
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 8}
    both = {f"{part}_{n}": size for part in ("encoder", "decoder") for n, size in sizes.items()}
    config = transformers.WhisperConfig(d_model=8, init_std=0.2, **both)
    transformers.WhisperModel(config).save_pretrained(tmp_path / "whisper")
    transformers.WhisperFeatureExtractor().save_pretrained(tmp_path / "whisper")
    bases = [f"hf:{wav2vec}", f"hf:{tmp_path / 'whisper'}"]
    model = aj.train(clips(tmp_path / "clips"), name="task", bases=bases)
    aj.export(model, tmp_path / "model.onnx")
    for seconds in (0.05, 23):
        soundfile.write("new.flac", np.stack([tone(700, seconds)] * 2, axis=1), 22_050)
        expected = aj.predict(model, ["new.flac"]).probabilities[0]
        np.testing.assert_allclose(exported_answer("model.onnx", "new.flac"), expected, atol=1e-3)


def test_a_text_encoder_scores_the_names_of_the_classes(bert):
    base = opening.open_network(f"hf:{bert}")
    theirs = np.stack([states_of(bert, name)[-1].mean(axis=0) for name in ("a b", "h")], axis=1)
    unit = theirs / np.linalg.norm(theirs, axis=0)
    np.testing.assert_allclose(base.name_vectors(["A_b", "h"]), unit, atol=1e-5)
    assert base.name_vectors([0, 1]) is None


def test_names_that_an_encoder_cannot_tell_apart_count_for_nothing(bert):
    texts, numbers = [*TEXTS, "d e", "e d"], np.repeat([0, 1, 2], [4, 4, 2])
    numbered, named = (
        aj.predict(aj.train(texts, labels, bases=f"hf:{bert}"), ["a d", "h"]).probabilities
        for labels in (numbers, np.array(["x", "y", "z"])[numbers])
    )
    np.testing.assert_allclose(named, numbered, atol=1e-3)

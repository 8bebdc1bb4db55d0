"""Small jobs whose arrays must be the same on an accelerator as on the CPU.

`python -m benchmarks.accelerator_checks NAME FOLDER` runs one, and writes FOLDER/outputs.npz.
Pretrained bases have random weights, so nothing is downloaded.
"""

import os
import resource
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from PIL import Image

import abstraction_jax as aj
from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.dataset import Dataset, Split
from abstraction_jax.models.architecture import CLOSED_FORMS, KINDS, Architecture
from abstraction_jax.models.model import columns_of
from abstraction_jax.models.pretrained import libraries, opening
from abstraction_jax.training.fit import fit
from abstraction_jax.training.problem import Problem
from abstraction_jax.training.recipe import Recipe

Arrays = dict[str, np.ndarray]

# Each list is one pack. The networks of a pack differ in width, and so are padded.
PACKS = {
    "NN": ["NN-70-50-30", "NN-30-20-10"],
    "BA": ["BA-0-50-50", "BA-0-20-30"],
    "CNN": ["CNN-8-16-32"],
    "RBF": ["RBF-20"],
}
LABELS = np.arange(12, dtype=np.int32) % 2
_TINY = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}


def blobs(count: int, seed: int = 0) -> Split:
    """Returns dim pictures of two classes. Bright ones would let rounding errors grow quickly."""
    random, labels = np.random.default_rng(seed), np.arange(count, dtype=np.int32) % 2
    means = random.integers(0, 20, (2, 32, 32, 1), np.uint8)
    return Split(means[labels] + random.integers(0, 12, (count, 32, 32, 1), np.uint8), labels)


def blob_dataset(train: int, held_out: int, seed: int = 0) -> Dataset:
    card, examples = TaskCard("blobs", (0, 1), (32, 32, 1), 255.0), blobs(train, seed)
    return Dataset(card, examples, *[examples.take(slice(held_out))] * 2)


def untrained_bases(data: Dataset, count: int) -> tuple[Any, ...]:
    problem = Problem(data, Architecture.parse("NN-200-100-50"), repetitions=range(count))
    return columns_of(problem.models(problem.start()))


def columns() -> Arrays:
    """Returns how far ten steps move the weights of each kind of column."""
    data, moves = blob_dataset(200, 50), {}
    bases, recipe = untrained_bases(data, 3), Recipe(max_epochs=1, average_sparsity=True)
    for kind in (kind for kind in KINDS if kind not in CLOSED_FORMS):
        problems = [
            Problem(data, arch, recipe, bases[i:] if arch.is_block else (), repetitions=range(2))
            for i, arch in enumerate(map(Architecture.parse, PACKS[kind]))
        ]
        for position, group, _ in fit(problems):
            start, end = (
                ravel_pytree(g.state.params)[0] for g in (problems[position].start(), group)
            )
            moves[PACKS[kind][position]] = np.asarray(end - start)
    return moves


def closed_forms() -> Arrays:
    examples = blobs(120)
    x, y = examples.inputs, examples.labels
    base = aj.Model(untrained_bases(blob_dataset(20, 20, seed=1), 1))
    models = {arch: aj.train(x, y, arch=arch, bases=base) for arch in CLOSED_FORMS}
    return {arch: model.logits(x) for arch, model in models.items()}


def sweep() -> Arrays:
    """Trains bases and a padded pack of blocks in worker processes, as the command line does."""
    for seed, name in enumerate("abc"):
        examples = blobs(400, seed)
        np.savez(name, x=examples.inputs, y=examples.labels)
    Path("sweep.csv").write_text("arch,bases\nBA-0-8-8,b.npz\nBA-0-6-9,b.npz+c.npz\nCNN-4-8,")
    settings = {"task": "a.npz", "base_arch": "NN-16-8-8", "controls": "none", "search_rates": ()}
    settings |= {"repetitions": 2, "max_epochs": 3, "base_max_epochs": 3}
    outcome = aj.run("work", resources=aj.Resources(), sweep="sweep.csv", **settings)
    if outcome.failures:
        raise RuntimeError(outcome.failures[0])
    return {"accuracy": np.array([100 - row.test_error for row in outcome.rows])}


def stimuli() -> Arrays:
    return {"pixels": aj.stimuli("ang_crs", 200).images}


def photos(count: int, size: tuple[int, int] = (96, 80)) -> list[Path]:
    """Writes smooth random JPEGs, in which every second one is redder."""
    random, paths = np.random.default_rng(0), [Path(f"{i}.jpg") for i in range(count)]
    for i, path in enumerate(paths):
        colours = random.integers(0, 150, (9, 12, 3), np.uint8) + np.uint8([100 * (i % 2), 0, 0])
        Image.fromarray(colours).resize(size, Image.Resampling.BICUBIC).save(path)
    return paths


def save_random(config: Any, preparation: Any) -> str:
    """Saves a Hugging Face model with random weights, and returns its name as a base."""
    import torch
    import transformers

    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained("base")
    preparation.save_pretrained("base")
    return "hf:base"


def _resnet() -> str:
    import transformers

    config = transformers.ResNetConfig(depths=[1] * 4, hidden_sizes=[64] * 4, layer_type="basic")
    return save_random(config, transformers.ConvNextImageProcessor(size={"shortest_edge": 96}))


def _as_base(name: str, originals: Sequence[Any], inputs: Sequence[Any]) -> Arrays:
    """Returns a base's layers before they are rounded, and the answers of a model on it."""
    network = opening.open_network(name)
    with network.running() as forward:
        (layers,) = forward([np.stack([network.prepare(each) for each in originals])])
    model = aj.train(inputs, LABELS, bases=name, cache=False)
    return {**layers, "answers": aj.predict(model, inputs, cache=False).labels}


def _on_photos(name: str) -> Arrays:
    paths = photos(len(LABELS))
    return _as_base(name, [Image.open(path) for path in paths], paths)


def picture_base() -> Arrays:
    return _on_photos(f"{_resnet()}:precision=float32")


def picture_base_in_bfloat16() -> Arrays:
    return _on_photos(_resnet())


def text_base() -> Arrays:
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *"abcdefgh"]
    config = transformers.BertConfig(vocab_size=len(words), num_hidden_layers=4, **_TINY)
    tokenizer = transformers.BertTokenizer({w: i for i, w in enumerate(words)}, model_max_length=64)
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(list(("abcd", "efgh")[label]), 9)) for label in LABELS]
    return _as_base(save_random(config, tokenizer), texts, texts)


def sound_base() -> Arrays:
    import scipy.io.wavfile
    import transformers

    config = transformers.WhisperConfig(d_model=48, encoder_layers=4, decoder_layers=1)
    random, times = np.random.default_rng(0), np.arange(8000) / 16_000
    pitches = random.uniform(200, 400, (len(LABELS), 1)) * (1 + 9 * LABELS[:, None])
    clips = np.float32(np.sin(2 * np.pi * pitches * times) / 2 + random.normal(0, 0.01, len(times)))
    paths = [Path(f"{i}.wav") for i in range(len(clips))]
    for path, clip in zip(paths, clips, strict=True):
        scipy.io.wavfile.write(path, 16_000, clip)
    return _as_base(save_random(config, transformers.WhisperFeatureExtractor()), clips, paths)


def onnx_base() -> Arrays:
    import onnx

    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 13]>
        network (float[N, 3, 64, 64] x) => (float[N, 64, 1, 1] mean) {
            a = Conv <strides = [2, 2]> (x, first)
            b = Relu (a)
            c = Conv <strides = [2, 2]> (b, second)
            d = Relu (c)
            mean = GlobalAveragePool (d)
        }"""
    )
    random = np.random.default_rng(0)
    for name, channels in (("first", 3), ("second", 64)):
        kernel = np.float32(random.normal(0, 0.1, (64, channels, 4, 4)))
        model.graph.initializer.append(onnx.numpy_helper.from_array(kernel, name))
    onnx.save(model, "base.onnx")
    return _on_photos("base.onnx")


def export() -> Arrays:
    """Exports a closed form and a block. An export refuses itself if its answers are not ours."""
    paths, base = photos(len(LABELS)), _resnet()
    model = aj.train(paths, LABELS, name="closed", bases=base, cache=False)
    settings = {"arch": "BA-0-8", "search_rates": (), "max_epochs": 2, "cache": False}
    model = aj.train(paths, 1 - LABELS, name="block", bases=model, **settings)
    aj.export(model, "model.onnx")
    return {"answers": aj.predict(model, paths, "closed", cache=False).labels}


def _jax_device() -> str:
    return jax.devices()[0].device_kind


def torch_device() -> str:
    from abstraction_jax.models.pretrained.hub.torch_device import chosen

    return chosen().type


def _onnx_device() -> str:
    import onnxruntime

    return onnxruntime.get_device().lower() if libraries.may_use_accelerator() else "cpu"


class Check(NamedTuple):
    run: Callable[[], Arrays]
    tolerance: float
    device: Callable[[], str]


# The slowest checks come first. TF32 rounds by up to 5e-4, so float32 bases are allowed less.
CHECKS = {
    "sweep": Check(sweep, 0.05, _jax_device),
    "export": Check(export, 0, torch_device),
    "columns": Check(columns, 1e-3, _jax_device),
    "stimuli": Check(stimuli, 0.02, _jax_device),
    "closed forms": Check(closed_forms, 1e-3, _jax_device),
    "picture base": Check(picture_base, 1e-4, torch_device),
    "picture base in bfloat16": Check(picture_base_in_bfloat16, 0.05, torch_device),
    "text base": Check(text_base, 1e-4, torch_device),
    "sound base": Check(sound_base, 1e-4, torch_device),
    "ONNX base": Check(onnx_base, 1e-4, _onnx_device),
}


def peak_gb() -> float:
    """Returns the most host memory that this process or one of its workers has held."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return (
        max(usage.ru_maxrss for usage in usages) * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


if __name__ == "__main__":
    check = CHECKS[sys.argv[1]]
    os.chdir(sys.argv[2])
    np.savez("outputs", **check.run(), device=check.device(), peak_gb=peak_gb())

"""Photos and small ONNX files for the tests of pretrained bases, and pooling in plain NumPy."""

import json
import re

import numpy as np
from PIL import Image
from samples import REPOSITORY, write_folder

SIDE = 64
IMAGENET = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def stripes(count, seed=0):
    """Returns fine horizontal or vertical stripes, which a copy of half the size cannot show."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    lines = np.indices((SIDE, SIDE)) % 2
    brightness = random.integers(50, 60, (count, 1, 1, 3))
    images = (
        brightness + 100 * lines[labels, ..., None] + random.integers(0, 30, (count, SIDE, SIDE, 3))
    )
    return images.astype(np.uint8), labels


def photo_folder(folder, train=12, test=8):
    write_folder(folder / "train", *stripes(train), names=["across", "down"])
    write_folder(folder / "test", *stripes(test, seed=1), names=["across", "down"])
    return folder


def photo(width=90, height=70):
    noise = np.random.default_rng(0).integers(0, 256, (7, 9, 3), np.uint8)
    return Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC)


def weights(seed=0):
    random = np.random.default_rng(seed)
    shapes = {"first": (4, 3, 2, 2), "inner": (4, 4, 1, 1), "second": (6, 4, 4, 4), "head": (6, 5)}
    return {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


def write_onnx(path, text, arrays, opset=13, **saving):
    import onnx

    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> {text}')
    for name, array in arrays.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path, **saving)
    return path


def write_classifier(path, batch="N", seed=0, **saving):
    """Writes two convolutions with a residual block between them, and a linear head."""
    text = f"""classifier (float[{batch}, 3, {SIDE}, {SIDE}] x) => (float[{batch}, 5] logits) {{
        a = Conv <strides = [2, 2]> (x, first)
        b = Relu (a)
        branch = Conv (b, inner)
        block = Add (b, branch)
        c = Conv <strides = [4, 4]> (block, second)
        d = Relu (c)
        mean = GlobalAveragePool (d)
        flat = Flatten (mean)
        logits = MatMul (flat, head)
    }}"""
    return write_onnx(path, text, weights(seed), **saving)


def classifier_maps(x):
    """Returns what that network computes after its block and at its end, with channels last."""

    def convolve(maps, kernel):
        (count, side, _, channels), size = maps.shape, kernel.shape[-1]
        patches = maps.reshape(count, side // size, size, side // size, size, channels)
        return np.einsum("nyixjc,ocij->nyxo", patches, kernel.astype(np.float64))

    kernels = weights()
    first = np.maximum(convolve(x, kernels["first"]), 0)
    block = first + convolve(first, kernels["inner"])
    return block, np.maximum(convolve(block, kernels["second"]), 0)


def layers_of(network, pictures):
    """Runs a pretrained network on some pictures as one batch, without rounding or a cache."""
    with network.running() as forward:
        (layers,) = forward([np.stack([network.prepare(each) for each in pictures])])
    return layers


def with_entry(source, target, change, **more_arrays):
    """Copies a model file, with its first pretrained base's entry changed in place."""
    arrays = dict(np.load(source))
    header = json.loads(arrays["header"].tobytes())
    change(header["pretrained"][0])
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(target, **arrays | more_arrays)
    return target


def grid(maps, cells, contrast=False):
    """Pools (n, side, side, channels) with Gaussian windows, in float64."""
    places = (np.arange(maps.shape[1]) + 0.5) / maps.shape[1] * cells - 0.5
    windows = np.exp(-(((places - np.arange(cells)[:, None]) / 0.37) ** 2) / 2)
    windows /= windows.sum(axis=1, keepdims=True)
    pooled = np.einsum("ay,bx,nyxc->nabc", windows, windows, maps.astype(np.float64), optimize=True)
    if contrast:
        spread = pooled.std(axis=(1, 2), keepdims=True)
        floor = 0.3 * spread.mean(axis=3, keepdims=True) + 1e-6
        pooled = (pooled - pooled.mean(axis=(1, 2), keepdims=True)) / (spread + floor)
    return pooled.reshape(len(maps), -1)


def exported_answers(path, pictures):
    """Runs the manual's own script, which knows only NumPy, Pillow and ONNX Runtime."""
    page, names = (REPOSITORY / "docs" / "models.md").read_text(), {}
    exec(next(c for c in re.findall(r"```python\n(.*?)```", page, re.S) if "def " in c), names)
    return names["probabilities"](str(path), pictures)

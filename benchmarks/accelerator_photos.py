"""Times a pretrained base's pass over photos beside a plain PyTorch loop on the same device.

The base has the shape of DINOv2-small, with random weights. Both read the same JPEG files.
"""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable

import torch
import transformers
from PIL import Image

import abstraction_jax as aj
from abstraction_jax.report.table import Table
from benchmarks.accelerator_checks import LABELS, photos, save_random, torch_device

BATCH, ROUNDS = 32, 3


def measure() -> Table:
    device = torch_device()
    paths = photos(len(LABELS) if device == "cpu" else 512, (640, 480))
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    processor = transformers.BitImageProcessor(size={"shortest_edge": 256})
    base = save_random(config, processor)
    ours = aj.train(paths[: len(LABELS)], LABELS, bases=base, cache=False)
    theirs = transformers.AutoModel.from_pretrained("base").to(device)

    def plain_loop() -> None:
        for start in range(0, len(paths), BATCH):
            pictures = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH]]
            with torch.inference_mode():
                theirs(**processor(pictures, return_tensors="pt").to(device)).pooler_output.cpu()

    passes = {"aj.embed": lambda: aj.embed(ours, paths, cache=False), "plain loop": plain_loop}
    # The first round warms both up.
    _, *rounds = ([_seconds(each) for each in passes.values()] for _ in range(1 + ROUNDS))
    medians = list(map(statistics.median, zip(*rounds, strict=True)))
    rows = [
        [name, f"{len(paths) / seconds:.1f}", f"{medians[-1] / seconds:.2f}"]
        for name, seconds in zip(passes, medians, strict=True)
    ]
    title = f"{len(paths)} photos of 640x480 through a base on {device}"
    return Table("photos", title, ["pass", "photos a second", "times the loop's speed"], rows)


def _seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print(measure().markdown(), flush=True)

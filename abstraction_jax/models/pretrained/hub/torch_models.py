"""Loads and runs a `transformers` model of any kind. It imports PyTorch."""

import concurrent.futures
import contextlib
import math
import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from abstraction_jax.errors import UserError
from abstraction_jax.models.base import Layers
from abstraction_jax.models.pretrained import libraries
from abstraction_jax.models.pretrained.hub import torch_device

# Loading and running both change global settings of PyTorch, so threads take turns at them.
_LOCK = threading.RLock()
# Checkpoints often lack these layers, and no hidden state depends on them.
_OPTIONAL_WEIGHTS = re.compile("pooler|masked_spec_embed")
_MOST_SIDE_BY_SIDE = 4  # Each batch that is running holds all its hidden states in memory.


class Encoder(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Holds the *tower*, which is the part of a model that encodes one kind of input."""

    def __init__(self, tower: Any) -> None:
        super().__init__()
        self.tower = tower
        self._users = 0  # How many passes are running it.
        self.eval()

    @contextlib.contextmanager
    def on_device(self) -> Iterator[torch.device]:
        """Keeps the weights on the accelerator until the last pass that uses them has ended."""
        if (device := torch_device.chosen()).type == "cpu":
            yield device  # Even a move to where the weights are would visit each of them.
            return
        with _LOCK:
            self.to(device)
            self._users += 1
        try:
            yield device
        finally:
            with _LOCK:
                self._users -= 1
                if not self._users:
                    self.to("cpu")
                    torch.cuda.empty_cache()

    @contextlib.contextmanager
    def exportable(self) -> Iterator[None]:
        """Uses unfused attention, since the converter fails on the fused form of Swin and BEiT."""
        with _LOCK, _quietly():
            usual = self.tower.config._attn_implementation
            self.tower.set_attn_implementation("eager")
            try:
                yield
            finally:
                self.tower.set_attn_implementation(usual)


@contextlib.contextmanager
def inference() -> Iterator[None]:
    with _LOCK, torch_device.full_float32(), torch.inference_mode():
        yield


def run_batches(
    forward: Callable[[np.ndarray], Layers], device: torch.device, batches: list[np.ndarray]
) -> list[Layers]:
    """On a CPU, divides PyTorch's threads among several batches that run side by side.

    Threads that share one batch wait for each other after every operation. That wastes little on an
    idle machine, and most of their time once another program needs a core.
    """
    with inference():
        threads = torch.get_num_threads()
        lanes = math.gcd(threads, min(len(batches), _MOST_SIDE_BY_SIDE))
        if lanes == 1 or device.type != "cpu":
            return [forward(batch) for batch in batches]
        try:
            with concurrent.futures.ThreadPoolExecutor(
                lanes, initializer=torch.set_num_threads, initargs=(threads // lanes,)
            ) as pool:
                return list(pool.map(torch.inference_mode()(forward), batches))
        finally:
            torch.set_num_threads(threads)  # New threads start with the number that was last set.


def lowered(device: torch.device, to_bfloat16: bool) -> contextlib.AbstractContextManager[Any]:
    return torch.autocast(device.type, torch.bfloat16) if to_bfloat16 else contextlib.nullcontext()


@contextlib.contextmanager
def loading(name: str, kind: str) -> Iterator[None]:
    """Turns whatever goes wrong while a model is loaded and tried into one message."""
    try:
        with _LOCK, _quietly():
            yield
    except Exception as error:  # Each model and file format has its own exceptions.
        if re.search("requires the timm|torchvision", str(error), re.IGNORECASE):
            libraries.require("timm", name)
        cause = libraries.first_line(error)
        raise UserError(
            f"transformers cannot use {name} as a base for {kind} ({cause})."
        ) from error


def model_in(folder: Path) -> tuple[Any, list[str]]:
    """Loads safetensors with the classes of `transformers`, and names any missing weights."""
    model, report = transformers.AutoModel.from_pretrained(
        folder,
        use_safetensors=True,
        trust_remote_code=False,
        dtype=torch.float32,
        output_loading_info=True,
    )
    return model, sorted(report["missing_keys"])


def missing_from(tower: Any, model: Any, missing: list[str]) -> list[str]:
    """Returns the optional weights that a tower lacks, and refuses it if it lacks others."""
    prefix = next(path for path, module in model.named_modules() if module is tower)
    own = [key for key in missing if key.startswith(prefix)]
    if needed := [key for key in own if not _OPTIONAL_WEIGHTS.search(key)]:
        raise ValueError(f"its checkpoint lacks weights, such as {needed[0]}")
    return own


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hides the report that a classifier's head goes unused, and the bar for loading weights."""
    logging: Any = transformers.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()

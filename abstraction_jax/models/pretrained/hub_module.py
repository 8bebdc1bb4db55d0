"""Loads a `transformers` image model as a module that gives pooled layers. It imports PyTorch."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps

from abstraction_jax.errors import UserError
from abstraction_jax.models.base import Layers
from abstraction_jax.models.pretrained import pooling
from abstraction_jax.models.pretrained.image_input import ImageInput
from abstraction_jax.models.pretrained.libraries import first_line
from abstraction_jax.models.pretrained.network import Forward


class Encoder(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Maps prepared pictures, (batch, 3, height, width), to the model's tensors by name.

    Args:
        has_pooler: False if the checkpoint lacks that layer, whose weights are then random.
    """

    def __init__(self, processor: Any, tower: Any, has_pooler: bool) -> None:
        super().__init__()
        self._processor, self.tower, self._has_pooler = processor, tower.eval(), has_pooler
        # Some processors keep a picture's proportions, and a layer must have one width.
        oblongs = (Image.new("RGB", size) for size in ((96, 64), (64, 96)))
        self._needs_squares = len({self._processed(each).shape for each in oblongs}) > 1
        resample = getattr(processor, "resample", None)
        self.image_input = ImageInput.observed(self.prepare, 3 if resample is None else resample)

        noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
        sample = torch.from_numpy(self.prepare(Image.fromarray(noise)))
        with torch.inference_mode():
            tensors = self(torch.stack([sample] * 2))
        first, again = tensors[pooling.EMBEDDING]
        if not torch.allclose(first, again, atol=1e-3):
            raise ValueError("it masks its input at random")
        self.shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}

    def forward(self, pixels: torch.Tensor) -> dict[str, torch.Tensor]:
        outputs = self.tower(pixel_values=pixels, output_hidden_states=True)
        pooled = outputs.get("pooler_output") if self._has_pooler else None
        tensors = {f"layer{index}": state for index, state in enumerate(outputs.hidden_states)}
        return tensors | {
            pooling.EMBEDDING: outputs.last_hidden_state if pooled is None else pooled
        }

    def prepare(self, picture: Image.Image) -> np.ndarray:
        """Prepares a picture with the model's own image processor, which may crop it."""
        if self._needs_squares:
            picture = ImageOps.fit(picture, (min(picture.size),) * 2)
        return self._processed(picture)

    def _processed(self, picture: Image.Image) -> np.ndarray:
        return self._processor(picture, return_tensors="pt")["pixel_values"][0].numpy()


class PooledModule(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Maps prepared pictures to a (batch, width) for each layer."""

    def __init__(self, encoder: Encoder, poolings: Mapping[str, pooling.Pooling]) -> None:
        super().__init__()
        self.encoder, self._poolings = encoder, poolings
        self.eval()

    def forward(self, pixels: torch.Tensor, in_bfloat16: bool = False) -> dict[str, torch.Tensor]:
        with contextlib.ExitStack() as stack:
            if in_bfloat16:
                stack.enter_context(torch.autocast(pixels.device.type, torch.bfloat16))
            tensors = self.encoder(pixels)
        constant = functools.partial(torch.tensor, dtype=torch.float32, device=pixels.device)
        return {
            name: pool(tensors[pool.tensor].float(), constant)
            for name, pool in self._poolings.items()
        }

    @contextlib.contextmanager
    def running(self, in_bfloat16: bool) -> Iterator[Forward]:
        device = torch.accelerator.current_accelerator(check_available=True) or "cpu"

        @torch.inference_mode()
        def forward(batch: np.ndarray) -> Layers:
            # Convolutions are quicker with the channels last in memory.
            pixels = torch.from_numpy(batch).to(device, memory_format=torch.channels_last)
            # On a GPU, float32 convolutions would otherwise be rounded to TF32.
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                layers = self(pixels, in_bfloat16)
            return {name: units.cpu().numpy() for name, units in layers.items()}

        self.to(device)
        try:
            yield forward
        finally:
            self.to("cpu")
            torch.cuda.empty_cache()

    @staticmethod
    def has_bfloat16() -> bool:
        """Tells whether bfloat16 is native. Where it is emulated, it is slower than float32."""
        if torch.cuda.is_available():
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        return not torch.accelerator.is_available() and bool(
            torch.cpu.get_capabilities().get("avx512_bf16")
        )


@functools.lru_cache(maxsize=4)
def load(name: str, folder: Path, digest: str) -> Encoder:
    """Loads safetensors with the classes of `transformers` itself. `digest` keys the cache."""
    try:
        with _quietly():
            processor = transformers.AutoImageProcessor.from_pretrained(
                folder, trust_remote_code=False
            )
            model, report = transformers.AutoModel.from_pretrained(
                folder,
                use_safetensors=True,
                trust_remote_code=False,
                dtype=torch.float32,
                output_loading_info=True,
            )
        if absent := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise ValueError(f"its checkpoint lacks weights, such as {absent[0]}")
        tower = model.get_encoder(modality="image")  # One tower of a model such as CLIP.
        return Encoder(processor, tower, has_pooler=not report["missing_keys"]).eval()
    except Exception as error:  # Each model and file format has its own exceptions.
        raise UserError(
            f"transformers cannot use {name} as an image model ({first_line(error)})."
        ) from error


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

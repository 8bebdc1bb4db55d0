"""Loads a `transformers` image model as a module that gives pooled layers. It imports PyTorch."""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps

from abstraction_jax.data.kinds.pictures import Pictures
from abstraction_jax.errors import UserError
from abstraction_jax.models.base import Layers
from abstraction_jax.models.pretrained import pooling
from abstraction_jax.models.pretrained.hub import torch_models
from abstraction_jax.models.pretrained.image_input import ImageInput
from abstraction_jax.models.pretrained.network import Forward

# bfloat16 has only 8 bits, so a picture with a smaller range of values is run in float32.
_FAINT = 16 / 255


class PictureEncoder(torch_models.Encoder):
    """Maps prepared pictures, (batch, 3, height, width), to the model's tensors by name.

    Args:
        has_pooler: False if the checkpoint lacks that layer, whose weights are then random.
    """

    def __init__(self, name: str, processor: Any, tower: Any, has_pooler: bool) -> None:
        super().__init__(tower)
        self.name, self._processor, self._has_pooler = name, processor, has_pooler
        # SigLIP 2 with NaFlex takes a list of patches, and not a picture.
        self._takes_patches = "spatial_shapes" in processor.model_input_names
        # Some processors keep a picture's proportions, and a layer must have one width.
        oblongs = (Image.new("RGB", size) for size in ((96, 64), (64, 96)))
        self._needs_squares = len({self._processed(each).shape for each in oblongs}) > 1
        self.image_input = ImageInput.observed(self.prepare, _resample_of(processor))
        # Convolutions are quicker with the channels last in memory, for weights and pictures alike.
        torch.nn.utils.convert_conv2d_weight_memory_format(tower, torch.channels_last)

    @functools.cached_property
    def shapes(self) -> dict[str, pooling.Shape]:
        """The shape of each tensor. A stored model states its own, and so spares this pass."""
        noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
        with torch_models.loading(self.name, Pictures.NAME), self.on_device() as device:
            sample = torch.from_numpy(self.prepare(Image.fromarray(noise)))
            with torch_models.inference():
                tensors = self(torch.stack([sample] * 2).to(device))
            first, again = tensors[pooling.EMBEDDING]
            if not torch.allclose(first, again, atol=1e-3):
                raise ValueError("it masks its input at random")
        return {name: tuple(tensor.shape) for name, tensor in tensors.items()}

    def forward(self, pixels: torch.Tensor) -> dict[str, torch.Tensor]:
        inputs = self._as_patches(pixels) if self._takes_patches else {"pixel_values": pixels}
        outputs = self.tower(**inputs, output_hidden_states=True)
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
        if not self._takes_patches:
            return self._processor(picture, return_tensors="pt")["pixel_values"][0].numpy()
        cells, patch = math.isqrt(self._processor.max_num_patches), self._processor.patch_size
        square = picture.resize((cells * patch,) * 2, _resample_of(self._processor))
        patches = self._processor(square, do_resize=False, return_tensors="pt")["pixel_values"]
        grid = patches[0, : cells**2].reshape(cells, cells, patch, patch, 3)
        return grid.permute(4, 0, 2, 1, 3).reshape(3, *square.size).numpy()

    def _as_patches(self, pixels: torch.Tensor) -> dict[str, Any]:
        count, patch = pixels.shape[0], self._processor.patch_size
        cells = pixels.shape[2] // patch
        grid = pixels.reshape(count, 3, cells, patch, cells, patch).permute(0, 2, 4, 3, 5, 1)
        return {
            "pixel_values": grid.reshape(count, cells**2, -1),
            "pixel_attention_mask": None,
            "spatial_shapes": torch.full((count, 2), cells, device=pixels.device),
        }


class PooledModule(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Maps prepared pictures to a (batch, width) for each layer."""

    def __init__(self, encoder: PictureEncoder, poolings: Mapping[str, pooling.Pooling]) -> None:
        super().__init__()
        self.encoder, self._poolings = encoder, poolings
        self.eval()

    def forward(self, pixels: torch.Tensor, in_bfloat16: bool = False) -> dict[str, torch.Tensor]:
        with torch_models.lowered(pixels.device, in_bfloat16):
            tensors = self.encoder(pixels)
        sizes = {name: math.prod(tensor.shape[1:]) for name, tensor in tensors.items()}
        for tensor, layout, *_ in self._poolings.values():
            if sizes.get(tensor) != layout.positions * layout.channels:
                name = self.encoder.name
                raise UserError(f"{name} does not have the layers that the model states.")
        constant = functools.partial(torch.tensor, dtype=torch.float32, device=pixels.device)
        return {
            name: pool(tensors[pool.tensor].float(), constant)
            for name, pool in self._poolings.items()
        }

    @contextlib.contextmanager
    def running(self, in_bfloat16: bool) -> Iterator[Forward]:
        widths = [pool.width for pool in self._poolings.values()]

        def forward(batch: np.ndarray) -> Layers:
            span = np.ptp(batch, axis=(2, 3)).max(axis=1) * self.encoder.image_input.std[0]
            is_lowered = in_bfloat16 & (span >= _FAINT)
            units = np.empty((len(batch), sum(widths)), np.float32)
            for lowered in np.unique(is_lowered):
                rows = is_lowered == lowered
                pixels = torch.from_numpy(batch[rows]).to(device, memory_format=torch.channels_last)
                # All the layers leave the device in one transfer.
                units[rows] = torch.hstack([*self(pixels, bool(lowered)).values()]).cpu().numpy()
            return dict(zip(self._poolings, np.hsplit(units, np.cumsum(widths[:-1])), strict=True))

        with self.encoder.on_device() as device:
            yield functools.partial(torch_models.run_batches, forward, device)


def load(name: str, folder: Path) -> PictureEncoder:
    with torch_models.loading(name, Pictures.NAME):
        model, missing = torch_models.model_in(folder)
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        # A model such as CLIP also has a text tower, whose weights may well be missing.
        tower = model.get_encoder(modality="image")
        has_pooler = not torch_models.missing_from(tower, model, missing)
        return PictureEncoder(name, processor, tower, has_pooler)


def text_vectors(name: str, folder: Path, texts: Sequence[str]) -> list[np.ndarray]:
    """Runs a model's text tower, and returns vectors in the space of its image tower's output."""
    with torch_models.loading(name, Pictures.NAME), torch_models.inference():
        model, _ = torch_models.model_in(folder)
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        length, vectors = model.config.text_config.max_position_embeddings, []
        for text in texts:  # One at a time, so that no vector depends on the other classes.
            # SigLIP was trained on texts that are padded to its full length, and without a mask.
            tokens = tokenizer([text], padding="max_length", max_length=length, truncation=True)
            output = model.get_text_features(torch.tensor(tokens["input_ids"])).pooler_output[0]
            vector = output / output.norm()
            if projection := getattr(model, "visual_projection", None):
                vector = vector @ projection.weight
            vectors.append(vector.numpy())
    return vectors


def _resample_of(processor: Any) -> Image.Resampling:
    """A timm model's processor names its filter, and the others number it."""
    if stated := getattr(processor, "data_config", {}).get("interpolation"):
        return Image.Resampling[stated.upper()]
    number = getattr(processor, "resample", None)
    return Image.Resampling.BICUBIC if number is None else Image.Resampling(number)

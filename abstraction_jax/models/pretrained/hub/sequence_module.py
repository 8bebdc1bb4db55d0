"""Pools the hidden states of a text or a clip into layers. It imports PyTorch."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from abstraction_jax.models.base import Layers
from abstraction_jax.models.pretrained.hub import torch_models
from abstraction_jax.models.pretrained.hub.sequence_encoders import SequenceEncoder
from abstraction_jax.models.pretrained.hub.sequence_scheme import Scheme, in_windows
from abstraction_jax.models.pretrained.network import Forward
from abstraction_jax.models.pretrained.pooling import EMBEDDING


def _weighted_mean(states: Tensor) -> Tensor:
    places = torch.ones_like(states[..., :1]).cumsum(dim=1)
    return (places * states).sum(dim=1) / places.sum(dim=1)


# Each takes (windows, positions, channels). Some are the poolings of Sentence Transformers.
_OVER_POSITIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": lambda states: states.mean(dim=1),
    "spread": lambda states: states.std(dim=1, correction=0),
    "max": lambda states: states.amax(dim=1),
    "first": lambda states: states[:, 0],
    "cls": lambda states: states[:, 0],
    "lasttoken": lambda states: states[:, -1],
    "weightedmean": _weighted_mean,
}


class PooledModule(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Maps one example's windows, (windows, length), to a (1, width) for each layer.

    Attributes:
        window: the most tokens or samples that a window may have.
        sample: two made-up windows.
        widths: of each layer.
    """

    def __init__(self, name: str, encoder: SequenceEncoder, scheme: Scheme) -> None:
        super().__init__()
        self.encoder, self._scheme = encoder, scheme
        self.eval()
        with torch_models.loading(name, scheme.kind), encoder.on_device() as device:
            self.window = scheme.window - encoder.added_length(scheme.prompt)
            if self.window < 2:
                raise ValueError("its prompt leaves no room for a text")
            sequence = self.sequence(encoder.SAMPLE)[: 2 * self.window]
            self.sample = in_windows(sequence, (len(sequence) + 1) // 2)
            with torch_models.inference():
                layers = self(torch.from_numpy(self.sample).to(device))
            self.widths = {layer: units.shape[1] for layer, units in layers.items()}

    def sequence(self, original: Any) -> np.ndarray:
        return self.encoder.sequence(original, self._scheme.prompt)

    def forward(self, windows: Tensor) -> dict[str, Tensor]:
        layers = self._of_windows(windows)
        return {name: _over_windows(name, units[None]) for name, units in layers.items()}

    @contextlib.contextmanager
    def running(self, in_bfloat16: bool, most_at_once: int) -> Iterator[Forward]:
        """A batch is (examples, windows, length). Long examples are run in parts."""

        def forward(batch: np.ndarray) -> Layers:
            windows = torch.from_numpy(batch).flatten(end_dim=1).to(device)
            parts = torch.split(windows, max(most_at_once // windows.shape[1], 1))
            with torch_models.lowered(device, in_bfloat16):
                found = [self._of_windows(part) for part in parts]
            layers = {}
            for name in self.widths:
                units = torch.cat([each[name] for each in found]).cpu()
                layers[name] = _over_windows(name, units.reshape(*batch.shape[:2], -1)).numpy()
            return layers

        with self.encoder.on_device() as device:
            yield functools.partial(torch_models.run_batches, forward, device)

    def _of_windows(self, windows: Tensor) -> dict[str, Tensor]:
        scheme, layers = self._scheme, {}
        states, own = self.encoder(windows, scheme.prompt)
        last = len(states) - 1
        for depth in sorted({round(last * share) for share in scheme.depths}):
            for statistic in scheme.statistics:
                pool = _OVER_POSITIONS[statistic]
                layers[f"layer{depth}/{statistic}"] = pool(states[depth][:, own].float())
        skips_prompt = scheme.prompt and not scheme.pools_prompt and scheme.pooling != "cls"
        pooled = states[last][:, own.start if skips_prompt else 0 :].float()
        return layers | {EMBEDDING: _OVER_POSITIONS[scheme.pooling](pooled)}


def _over_windows(layer: str, units: Tensor) -> Tensor:
    """Takes (examples, windows, width)."""
    statistic = layer.partition("/")[2]
    return _OVER_POSITIONS[statistic if statistic in ("max", "first") else "mean"](units)

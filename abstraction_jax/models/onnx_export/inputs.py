"""The inputs of an exported model, each described so that NumPy and Pillow can prepare it."""

import json
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from abstraction_jax.data import pixels
from abstraction_jax.data.dataset import TaskCard
from abstraction_jax.models.pretrained.network import PretrainedNetwork

_SIDE = 256


class Input(NamedTuple):
    """Equal inputs are one input of the graph."""

    kind: str
    shape: tuple[int, ...]
    description: str  # As JSON.

    @classmethod
    def of_task(cls, card: TaskCard) -> "Input":
        """What our own columns read."""
        if not card.has_images:
            return cls._of("features", card.shape, card, {"columns": card.columns})
        order = {1: "grey", 3: "rgb"}.get(card.shape[2], "as given")
        steps = {"channels_first": False, "order": order, "keep_proportions": False, "crop": 1}
        scaling = {
            "resample": "bilinear",
            "mean": [0],
            "std": [1],
            "white_in_arrays": card.pixel_max,
        }
        return cls._of("images", card.shape, card, steps | scaling)

    @classmethod
    def of_network(cls, network: PretrainedNetwork, card: TaskCard) -> "Input":
        if network.features:
            return cls.of_task(card)
        stated = network.preprocessing()
        exact = {name: value for name, value in stated.items() if name == "image_processor"}
        resample = Image.Resampling(exact.get("image_processor", {}).get("resample", 3))
        steps = _observed(network, stated) | {"resample": resample.name.lower()}
        return cls._of("pixel_values", tuple(stated["shape"]), card, steps | exact)

    @classmethod
    def _of(
        cls, kind: str, shape: tuple[int, ...], card: TaskCard, steps: dict[str, Any]
    ) -> "Input":
        if card.rotation:
            steps["first_rotate"] = card.rotation
        if card.permutation is not None:
            places = card.shape[:2] if card.has_images else card.shape
            numbered = np.arange(np.prod(places)).reshape(1, *places)
            steps["first_permute"] = pixels.permuted(numbered, card.permutation)[0].tolist()
        return cls(kind, shape, json.dumps({"shape": shape, **steps}))


def _observed(network: PretrainedNetwork, stated: dict[str, Any]) -> dict[str, Any]:
    """Reads a preprocessing off test cards, since each image processor has settings of its own."""
    channels_first = stated.get("channels_first", True)

    def prepared(values: Any) -> np.ndarray:
        card = np.broadcast_to(values, (_SIDE, 2 * _SIDE, 3)).astype(np.uint8)
        result = network.prepare(Image.fromarray(card)).astype(np.float64)
        return np.moveaxis(result, 0, -1) if channels_first else result

    black, white = prepared(0)[0, 0], prepared(255)[0, 0]
    is_red_first = prepared([255, 0, 0])[0, 0, 0] > black[0]
    order = "grey" if len(black) == 1 else "rgb" if is_red_first else "bgr"

    def share_kept(ramp: np.ndarray, axis: int) -> float:
        line = prepared(ramp)[..., 0].mean(axis=1 - axis) / (white - black)[0]
        return float(np.polyfit(np.arange(len(line)), line, 1)[0] * len(line) * 255 / 256)

    down = share_kept(np.arange(_SIDE)[:, None, None], axis=0)
    across = share_kept(np.arange(2 * _SIDE)[:, None] // 2, axis=1)
    return {
        "channels_first": channels_first,
        "order": order,
        "keep_proportions": abs(down - across) > 0.02,
        "crop": min(round(max(down, across), 3), 1),
        "mean": np.round(-black / (white - black), 6).tolist(),
        "std": np.round(1 / (white - black), 6).tolist(),
    }

"""The inputs of an exported model, each described so that a short script can prepare it."""

import json
from typing import Any, NamedTuple

import numpy as np

from abstraction_jax.data import kinds, pixels
from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.examples import TEXTS
from abstraction_jax.models.pretrained.hub.pictures import PictureModel
from abstraction_jax.models.pretrained.hub.sequences import SequenceModel
from abstraction_jax.models.pretrained.network import PretrainedNetwork
from abstraction_jax.models.pretrained.tapped import TappedNetwork

TOKEN_IDS = "token_ids"


class Input(NamedTuple):
    """Equal inputs are one input of the graph."""

    kind: str
    shape: tuple[int, ...]  # Of one example. It is empty for a sequence's windows, which vary.
    description: str  # As JSON.

    @classmethod
    def of_task(cls, card: TaskCard) -> "Input":
        """What our own columns read."""
        name, steps = kinds.of(card).exported(card)
        return cls._of(name, card.shape, card, steps)

    @classmethod
    def of_network(cls, network: PretrainedNetwork, card: TaskCard) -> "Input":
        if network.features:
            return cls.of_task(card)
        if isinstance(network, SequenceModel):
            steps = network.encoder.preparation(network.scheme.prompt)
            description = json.dumps({"window": network.module.window, **steps})
            return cls(TOKEN_IDS if network.kind == TEXTS else "waveform", (), description)
        assert isinstance(network, TappedNetwork)
        if (how := network.image_input) is None:
            assert isinstance(network, PictureModel)
            how = network.encoder.image_input
        steps = {
            "channels_first": how.channels_first,
            "order": how.order,
            "keep_proportions": how.crop is not None,
            "crop": how.crop or 1,
            "resample": how.resample,
            "mean": [value / how.white for value in how.mean],
            "std": [value / how.white for value in how.std],
        }
        return cls._of("pixel_values", how.shape, card, steps)

    @classmethod
    def _of(
        cls, kind: str, shape: tuple[int, ...], card: TaskCard, steps: dict[str, Any]
    ) -> "Input":
        if card.rotation:
            steps["first_rotate"] = card.rotation
        if card.permutation is not None:
            places = card.shape[:2]
            numbered = np.arange(np.prod(places)).reshape(1, *places)
            steps["first_permute"] = pixels.permuted(numbered, card.permutation)[0].tolist()
        return cls(kind, shape, json.dumps({"shape": shape, **steps}))

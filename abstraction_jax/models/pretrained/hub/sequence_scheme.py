"""How a text or a clip is cut into windows, and how their hidden states become layers.

A *sequence* is a text's tokens or a clip's samples. It is read whole, as the fewest windows of
equal length that the model can take.
"""

import json
import math
import re
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from abstraction_jax.data.kinds import sounds
from abstraction_jax.data.kinds.texts import Texts
from abstraction_jax.models.pretrained.hub import snapshots

Statistic = Literal["mean", "spread", "max", "first"]
SentencePooling = Literal["mean", "cls", "max", "lasttoken", "weightedmean"]

_MOST_TOKENS = 512  # Attention would make longer windows slow.
# The E5 models were trained with this prompt, and only their model cards say so.
_E5, _E5_PROMPT = re.compile(r"(^|/)(multilingual-)?e5-(small|base|large)(-v2)?$"), "query: "


class Scheme(msgspec.Struct, frozen=True):
    """All that decides how a sequence becomes layers. It is stored with each model.

    Attributes:
        window: the most samples or tokens at once, a prompt and special tokens included.
        depths: which hidden states are read, from 0 for the first to 1 for the last.
        statistics: each makes a layer of each of those states.
        pooling: how the last state becomes the embedding.
        prompt: what is put before every text.
        pools_prompt: whether the prompt counts towards the embedding.
    """

    kind: Literal["texts", "sounds"]
    window: Annotated[int, msgspec.Meta(ge=8, le=30 * sounds.RATE)]
    depths: Annotated[
        tuple[Annotated[float, msgspec.Meta(ge=0, le=1)], ...], msgspec.Meta(max_length=12)
    ]
    statistics: Annotated[tuple[Statistic, ...], msgspec.Meta(max_length=5)]
    pooling: SentencePooling = "mean"
    prompt: Annotated[str, msgspec.Meta(max_length=1000)] = ""
    pools_prompt: bool = True


# A speech model's early layers tell other sounds apart best, so they are read more densely.
FOR_SOUNDS = Scheme(
    "sounds", 10 * sounds.RATE, (0.0, 0.17, 0.33, 0.67, 1.0), ("mean", "spread", "max")
)


def in_windows(sequence: np.ndarray, longest: int) -> np.ndarray:
    """Returns (windows, length). To be of equal length, they may overlap by one place."""
    count = math.ceil(len(sequence) / longest)
    length = math.ceil(len(sequence) / count)
    starts = np.linspace(0, len(sequence) - length, count).astype(int)
    return np.stack([sequence[start : start + length] for start in starts])


def for_texts(snapshot: snapshots.Snapshot, prompt: str | None) -> Scheme:
    """Follows the settings that Sentence Transformers keeps beside a model, if there are any."""

    def settings(name: str) -> dict[str, Any]:
        path = snapshot.folder / name
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}

    model, pooling, prompting = map(settings, snapshots.SENTENCE_SETTINGS)
    if prompt is None:
        prompts = {name.lower(): text for name, text in prompting.get("prompts", {}).items()}
        default = (prompting.get("default_prompt_name") or "").lower()
        usual = _E5_PROMPT if _E5.search(snapshot.source) else ""
        prompt = prompts.get("classification") or prompts.get(default) or usual
    if prompt and not prompt[-1].isspace():
        prompt += " "  # Otherwise a text's first word could join the prompt's last, and be lost.
    # Older files have a switch for each mode, such as pooling_mode_cls_token.
    modes = [n.split("_")[2] for n, is_on in pooling.items() if "_mode_" in n and is_on is True]

    # RoBERTa's positions start at 2, so a table of positions may hold fewer tokens than its size.
    positions = settings("config.json").get("max_position_embeddings") or _MOST_TOKENS + 2
    stated = (
        model.get("max_seq_length"),
        settings("tokenizer_config.json").get("model_max_length"),
    )
    window = min((each for each in stated if each and each <= positions), default=positions - 2)
    fields = {
        "kind": Texts.NAME,
        "window": min(window, _MOST_TOKENS),
        "depths": (0.25, 0.5, 0.75, 1.0),
        "statistics": ("mean", "max", "first"),
        "pooling": pooling.get("pooling_mode") or (modes[0] if modes else "mean"),
        "prompt": prompt,
        "pools_prompt": pooling.get("include_prompt", True),
    }
    return msgspec.convert(fields, Scheme)

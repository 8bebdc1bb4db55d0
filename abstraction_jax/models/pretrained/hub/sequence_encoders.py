"""Runs `transformers` models on windows of tokens or samples. It imports PyTorch."""

import abc
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn import functional

from abstraction_jax.data.kinds import sounds
from abstraction_jax.data.kinds.texts import Texts
from abstraction_jax.models.pretrained.hub import torch_models

FEWEST_SAMPLES = sounds.RATE // 10  # A shorter clip is filled with silence, to give a few frames.
# Whisper was trained on clips that end in silence, and makes more errors on words without any.
_SAMPLES_OF_SILENCE = 3 * sounds.RATE // 2


class States(NamedTuple):
    """A network's hidden states, each of (windows, positions, channels)."""

    whole: list[Tensor]
    own: slice = slice(None)  # The positions that are neither prompt nor special tokens.


class SequenceEncoder(torch_models.Encoder, abc.ABC):
    """Its methods take a prompt, so that bases with different ones share the weights."""

    SAMPLE: ClassVar[Any]  # An original to try it on.

    @abc.abstractmethod
    def forward(self, windows: Tensor, prompt: str) -> States: ...

    @abc.abstractmethod
    def sequence(self, original: Any, prompt: str) -> np.ndarray:
        """Returns all the tokens or samples of an example. Threads may share this."""

    @abc.abstractmethod
    def preparation(self, prompt: str) -> dict[str, Any]:
        """Says what an export must know to do as `sequence` does."""

    def added_length(self, prompt: str) -> int:
        """Returns how much of the model's window is taken by what it puts around a sequence."""
        return 0

    def _states(self, **inputs: Tensor) -> list[Tensor]:
        outputs = self.tower(**inputs, output_hidden_states=True)
        # Some models normalise their last state only after they have listed it.
        return [*outputs.hidden_states[:-1], outputs.last_hidden_state]


class TextEncoder(SequenceEncoder):
    SAMPLE = "This is a short text, and it says very little."

    def __init__(self, tower: Any, tokenizer: Any) -> None:
        super().__init__(tower)
        self._tokenizer, self._unknown = tokenizer.backend_tokenizer, tokenizer.unk_token_id or 0
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        sample = self._tokenizer.encode("a")
        places = [place for place, of in enumerate(sample.sequence_ids) if of is not None]
        self._opening, self._closing = sample.ids[: places[0]], sample.ids[places[-1] + 1 :]

    def forward(self, windows: Tensor, prompt: str) -> States:
        before = self._opening + self._tokens(prompt.rstrip())
        start, end = (
            windows.new_tensor(tokens).expand(windows.shape[0], -1)
            for tokens in (before, self._closing)
        )
        tokens = torch.cat([start, windows, end], dim=1)
        return States(
            self._states(input_ids=tokens), slice(len(before), -len(self._closing) or None)
        )

    def sequence(self, original: str, prompt: str) -> np.ndarray:
        # The text is tokenized after its prompt, since a token may hold the space before it.
        tokens = self._tokens(prompt + original)[len(self._tokens(prompt.rstrip())) :]
        return np.array(tokens or [self._unknown], np.int64)

    def preparation(self, prompt: str) -> dict[str, Any]:
        return {
            "tokenizer": self._tokenizer.to_str(),
            "prompt": prompt,
            "prompt_tokens": len(self._tokens(prompt.rstrip())),
            "unknown": self._unknown,
        }

    def added_length(self, prompt: str) -> int:
        return len(self._opening + self._tokens(prompt.rstrip()) + self._closing)

    def _tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids


class SoundEncoder(SequenceEncoder):
    SAMPLE = np.random.default_rng(0).normal(0, 0.1, 3 * FEWEST_SAMPLES).astype(np.float32)

    def __init__(self, tower: Any, extractor: Any) -> None:
        super().__init__(tower)
        if extractor.sampling_rate != sounds.RATE:
            raise ValueError(f"it takes {extractor.sampling_rate} Hz, and not {sounds.RATE} Hz")
        self._extractor = extractor

    def forward(self, windows: Tensor, prompt: str) -> States:
        if not isinstance(self._extractor, transformers.Wav2Vec2FeatureExtractor):
            clips = list(windows.cpu().numpy())
            inputs = self._extractor(clips, sampling_rate=sounds.RATE, return_tensors="pt")
            return States(self._states(**inputs.to(windows.device)))
        # That extractor only standardises a clip. Done here, this becomes part of an export.
        if self._extractor.do_normalize:
            centred = windows - windows.mean(dim=1, keepdim=True)
            windows = centred / (centred.square().mean(dim=1, keepdim=True) + 1e-7).sqrt()
        return States(self._states(input_values=windows))

    def sequence(self, original: np.ndarray, prompt: str) -> np.ndarray:
        return np.pad(original, (0, max(FEWEST_SAMPLES - len(original), 0)))

    def preparation(self, prompt: str) -> dict[str, Any]:
        return {"rate": sounds.RATE, "fewest_samples": FEWEST_SAMPLES}


class WhisperEncoder(SoundEncoder):
    """Runs only a clip's own frames, where `transformers` would fill every clip up to 30 s."""

    def forward(self, windows: Tensor, prompt: str) -> States:
        tower = self.tower
        with torch.autocast(windows.device.type, enabled=False):
            spectrogram = self._log_mel(functional.pad(windows, (0, _SAMPLES_OF_SILENCE)))
        frames = functional.gelu(tower.conv2(functional.gelu(tower.conv1(spectrogram)))).mT
        places = torch.arange(frames.shape[1], device=frames.device)
        state, states = frames + tower.embed_positions(places), [frames]
        for layer in tower.layers:
            states.append(state := layer(state, None))
        states[-1] = tower.layer_norm(state)
        silent = _SAMPLES_OF_SILENCE // self._extractor.hop_length // tower.conv2.stride[0]
        return States([each[:, :-silent] for each in states])

    def _log_mel(self, windows: Tensor) -> Tensor:
        """Returns Whisper's spectrogram, (windows, bands, frames), which spans 80 dB."""
        size, hop = self._extractor.n_fft, self._extractor.hop_length
        taper = torch.hann_window(size, device=windows.device)
        spectra = torch.stft(windows, size, hop, window=taper, return_complex=True)
        power = torch.view_as_real(spectra)[:, :, :-1].square().sum(dim=-1)
        bels = (windows.new_tensor(self._extractor.mel_filters.T) @ power).clamp(1e-10).log10()
        return torch.maximum(bels, bels.amax(dim=(1, 2), keepdim=True) - 8) / 4 + 1


def load(name: str, folder: Path, kind: str) -> SequenceEncoder:
    with torch_models.loading(name, kind):
        model, missing = torch_models.model_in(folder)
        tower = model.get_encoder() if model.config.is_encoder_decoder else model
        torch_models.missing_from(tower, model, missing)
        if kind == Texts.NAME:
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            return TextEncoder(tower, tokenizer)
        extractor = transformers.AutoFeatureExtractor.from_pretrained(
            folder, trust_remote_code=False
        )
        is_whisper = model.config.model_type == "whisper"
        return (WhisperEncoder if is_whisper else SoundEncoder)(tower, extractor)

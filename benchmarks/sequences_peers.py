"""What people do today with a few texts or clips, as plain scripts that know nothing of us.

    python benchmarks/sequences_peers.py SET

This one learns the clips of `SET/train/CLASS/`, and prints its error on those of `SET/test/CLASS/`.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TEXT_ENCODER, PROMPT, SPEECH_ENCODER = "intfloat/e5-small-v2", "query: ", "openai/whisper-base"


def setfit(texts: list[str], labels: list[str], new: list[str]) -> tuple[np.ndarray, float]:
    """Returns its answers for `new`, and the processor time of training with its defaults."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(TEXT_ENCODER)
    examples = Dataset.from_dict({"text": [PROMPT + text for text in texts], "label": labels})
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder, save_strategy="no", report_to="none", show_progress_bar=False
        )
        started = time.process_time()
        Trainer(model, settings, train_dataset=examples).train()
        seconds = time.process_time() - started
    return np.array(model.predict([PROMPT + text for text in new])), seconds


def whisper_probe(folder: Path) -> float:
    """Uses Whisper as the docs of `transformers` do, which fills each clip up to 30 s."""
    import soundfile
    import soxr
    import torch
    from photos_peers import listing, probe_error
    from transformers import AutoFeatureExtractor, WhisperModel

    paths, labels, is_test = listing(folder)
    extractor = AutoFeatureExtractor.from_pretrained(SPEECH_ENCODER)
    encoder, means = WhisperModel.from_pretrained(SPEECH_ENCODER).encoder, []
    for path in paths:
        channels, rate = soundfile.read(path, always_2d=True)
        waveform = soxr.resample(channels.mean(axis=1), rate, 16_000)
        with torch.inference_mode():
            inputs = extractor(waveform, sampling_rate=16_000, return_tensors="pt")
            means.append(encoder(**inputs).last_hidden_state[0].mean(dim=0).numpy())
    return probe_error(np.stack(means), labels, ~is_test, is_test)


if __name__ == "__main__":
    print(whisper_probe(Path(sys.argv[1])))

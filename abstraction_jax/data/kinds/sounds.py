"""Sounds: files at any rate and with any channels."""

import io
from pathlib import Path
from typing import cast

import numpy as np
import scipy.fft

from abstraction_jax.data.examples import SOUNDS
from abstraction_jax.data.kinds.for_bases import ForBases
from abstraction_jax.data.pixels import short_digest
from abstraction_jax.data.readers import decoding, sound_files
from abstraction_jax.errors import UserError

RATE = 16_000
SECONDS_SHOWN = 10
_SLICES = 16
_BAND_EDGES = np.geomspace(100, 3400, 9)  # In Hz. A copy at the rate of a telephone has them all.
_FLOOR = 1e-3  # Codecs change what is this much weaker than a clip's mean power.


class Sounds(ForBases):
    """An original is a float32 waveform of one channel, with `RATE` samples a second."""

    NAME = SOUNDS
    THREADS = decoding.THREADS

    def require_within_limit(self) -> None:
        sound_files.libraries()
        for path in self._paths:
            if (seconds := sound_files.seconds(path)) > sound_files.MAX_SECONDS:
                raise UserError(
                    f"{path} is too long, at {seconds / 60:,.1f} minutes. The limit is "
                    f"{sound_files.MAX_SECONDS // 60} minutes. Divide it into clips."
                )

    def hashed(self, row: int) -> tuple[np.ndarray, int]:
        _, soxr = sound_files.libraries()
        waveform, rate = sound_files.read(self._paths[row])
        # The hash is of the samples as they were stored, since resampling may differ by machine.
        hashed = int.from_bytes(short_digest(b"%d" % rate, waveform.data), "little")
        return (waveform if rate == RATE else soxr.resample(waveform, rate, RATE)), hashed

    @staticmethod
    def signature(original: np.ndarray) -> np.ndarray:
        """Returns a coarse spectrogram, less what is constant in time and so also less the gain."""
        slices = original[: len(original) // _SLICES * _SLICES].reshape(_SLICES, -1)
        size = scipy.fft.next_fast_len(max(slices.shape[1], 512), real=True)
        power = np.abs(scipy.fft.rfft(slices * np.hanning(slices.shape[1]), size)) ** 2
        bands = np.add.reduceat(power, (_BAND_EDGES * size / RATE).astype(int), axis=1)[:, :-1]
        levels = np.log(bands + _FLOOR * bands.mean() + 1e-30)
        return (levels - levels.mean(axis=0)).ravel()

    def shown(self, row: int) -> bytes:
        soundfile, _ = sound_files.libraries()
        start, file = self.original(row)[: SECONDS_SHOWN * RATE], io.BytesIO()
        soundfile.write(file, start.clip(-1, 1), RATE, format="MP3")
        return file.getvalue()

    @property
    def _paths(self) -> list[Path]:
        return cast(list[Path], self.examples.inputs)

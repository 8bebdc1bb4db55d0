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
_FRAME = 512
_SLICES = 8
# The bins at which 16 bands begin. They span 100 to 3,400 Hz, which even a telephone keeps.
_BAND_EDGES = (3 + 105 * np.linspace(0, 1, 17) ** 1.5).astype(int)
_FLOOR = 0.01  # A codec changes the bands that have less than this part of the mean power.


class Sounds(ForBases):
    """An original is a float32 waveform of one channel, with `RATE` samples a second."""

    NAME = SOUNDS
    THREADS = decoding.THREADS
    FARTHEST_COPY = 0.05  # One speaker may say a word twice almost this much alike.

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
        """Returns how the spectrum changes in time, which a clip's gain or envelope does not say.

        The slices of time hold equal sums of amplitude, so silence around a sound changes nothing.
        """
        padded = np.pad(original, (0, max(2 * _FRAME - len(original), 0)))
        frames = np.lib.stride_tricks.sliding_window_view(padded, _FRAME)[:: _FRAME // 2]
        power = np.abs(scipy.fft.rfft(frames * np.hanning(_FRAME).astype(np.float32))) ** 2
        bands = np.add.reduceat(power, _BAND_EDGES, axis=1, dtype=np.float64)[:, :-1]
        bands = np.pad(bands, [(1, 0), (0, 0)])  # The sums below start from zero.
        progress = np.sqrt(bands.sum(axis=1)).cumsum()
        ends = np.linspace(0, progress[-1], _SLICES + 1)
        slices = np.diff([np.interp(ends, progress, band.cumsum()) for band in bands.T])
        levels = np.log(slices + _FLOOR * slices.mean(axis=0) + 1e-30)
        levels -= levels.mean(axis=0)
        return (levels - levels.mean(axis=1, keepdims=True)).ravel()

    def shown(self, row: int) -> bytes:
        soundfile, _ = sound_files.libraries()
        start, file = self.original(row)[: SECONDS_SHOWN * RATE], io.BytesIO()
        soundfile.write(file, start.clip(-1, 1), RATE, format="MP3")
        return file.getvalue()

    @property
    def _paths(self) -> list[Path]:
        return cast(list[Path], self.examples.inputs)

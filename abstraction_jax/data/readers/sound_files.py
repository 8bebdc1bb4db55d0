"""Decodes a sound file to one channel, and refuses one that is damaged, silent or too long."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from abstraction_jax.errors import UserError

MAX_SECONDS = 600
_MIN_SECONDS = 0.01
_UNREADABLE_SUFFIXES = (".m4a", ".m4b", ".aac", ".wma", ".amr", ".ac3", ".ape", ".wv", ".weba")
SUFFIXES = (
    *(".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3"),
    *(".aif", ".aiff", ".aifc", ".au", ".caf", ".w64", ".sph"),
    *_UNREADABLE_SUFFIXES,
)
_CONVERT = "Convert it to WAV or FLAC."
_SILENCE = 1e-4  # This range of values is three steps of 16 bits, which dither alone can span.
_CANCELLED = 0.2  # A mix with less than this part of its loudest channel's amplitude has cancelled.
_OVERSHOOT = 2  # A lossy codec may exceed 1 a little. Floats beyond this are on another scale.
_UNKNOWN_FRAMES = 2**63 - 1
_UNKNOWN_BYTES = 0x7F000000  # A WAV file that was written to a pipe states about 2 or 4 GB.
# libsndfile reads what is left of a truncated file, and only its log says that some is missing.
_MISSING_BYTES = re.compile(r"(?:data|SSND|Riff size) *: (\d+) \(should be (\d+)\)")
_MISSING_PAGES = re.compile(r"lacks an end-of-stream bit.*Junk after the last page", re.DOTALL)
_MP3_LENGTH = re.compile(rb"\0{8}(Xing|Info)")  # Without this header, a length is only estimated.
_MOST_UNREAD = 0.1  # The part of an MP3 file that may be tags after its sound.


def libraries() -> tuple[Any, Any]:
    """Returns soundfile and soxr, which are an extra."""
    try:
        import soundfile
        import soxr
    except ImportError as error:
        raise UserError(
            f"Sound needs {error.name}. In a checkout of abstraction_jax, run: "
            'pip install ".[audio]"'
        ) from error
    return soundfile, soxr


def seconds(path: Path) -> float:
    """Returns the length that a file's header states, or 0 if `read` will find it damaged."""
    with contextlib.suppress(UserError), _opened(path) as (file, _):
        return file.frames / file.samplerate
    return 0


def read(path: Path) -> tuple[np.ndarray, int]:
    """Returns a float32 waveform at the file's own rate, and that rate."""
    with _opened(path) as (file, raw):
        channels, rate = file.read(dtype="float32", always_2d=True).T, file.samplerate
        if _is_truncated(path, file, channels.shape[1]):
            raise UserError(f"{path} is damaged: its end is missing.")
        if file.format == "MP3" and raw.tell() < (1 - _MOST_UNREAD) * path.stat().st_size:
            raise UserError(f"{path} is longer than its header states. {_CONVERT}")
    if channels.shape[1] < _MIN_SECONDS * rate:
        raise UserError(f"{path} is empty, or shorter than {_MIN_SECONDS} seconds.")
    if not np.isfinite(channels).all():
        raise UserError(f"{path} is damaged: it has samples that are NaN or infinite.")
    if (peak := max(channels.max(), -channels.min())) > _OVERSHOOT:
        channels /= peak
    waveform = _mono(channels)
    if np.ptp(waveform) < _SILENCE:
        raise UserError(f"{path} is silent. Remove it.")
    return waveform, rate


def _is_truncated(path: Path, file: Any, frames_read: int) -> bool:
    if frames_read < file.frames:
        return file.format != "MP3" or bool(_MP3_LENGTH.search(path.read_bytes()))
    sizes = _MISSING_BYTES.findall(file.extra_info)
    lacks_bytes = any(int(found) + 1 < int(stated) < _UNKNOWN_BYTES for stated, found in sizes)
    return lacks_bytes or bool(_MISSING_PAGES.search(file.extra_info))


def _mono(channels: np.ndarray) -> np.ndarray:
    """Averages the channels, or takes the loudest if they are in opposite phase."""
    if len(channels) == 1:
        return channels[0]
    mix, loudest = sum(channels) / np.float32(len(channels)), max(channels, key=np.std)
    return np.ascontiguousarray(mix if np.std(mix) >= _CANCELLED * np.std(loudest) else loudest)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, IO[bytes]]]:
    soundfile, _ = libraries()
    if path.suffix.lower() in _UNREADABLE_SUFFIXES:
        raise UserError(f"{path} is in a format that cannot be read. {_CONVERT}")
    try:
        with path.open("rb", 0) as raw, soundfile.SoundFile(os.dup(raw.fileno())) as file:
            if file.frames == _UNKNOWN_FRAMES:
                raise UserError(f"{path} does not state its length. Save it again.")
            yield file, raw
    except (OSError, soundfile.SoundFileError) as error:
        raise UserError(
            f"{path} is damaged, or is not sound in a format that can be read."
        ) from error

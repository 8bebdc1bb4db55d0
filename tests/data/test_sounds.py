"""Sound files, and folders that hold several kinds of file."""

import sys

import numpy as np
import pytest
from PIL import Image
from user_files import ANY_KIND, decoded, originals

from abstraction_jax.data.kinds.sounds import RATE
from abstraction_jax.data.readers import sound_files
from abstraction_jax.errors import UserError

soundfile = pytest.importorskip("soundfile")


def tune(seed=0, rate=RATE):
    """Returns one second of eight soft notes. It is the same sound at any rate."""
    time = np.arange(rate) / rate
    pitches = np.random.default_rng(seed).uniform(200, 3000, 8)[(8 * time).astype(int)]
    return 0.5 * np.sin(8 * np.pi * time) ** 2 * np.sin(2 * np.pi * pitches * time)


def write(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def beside_another(path):
    return decoded([path, write(path.parent / "other.wav", tune(99))], [0, 1], kinds=ANY_KIND)


@pytest.mark.parametrize(
    ("suffix", "subtype", "rate", "gains", "tolerance"),
    [
        ("wav", "PCM_16", RATE, [1], 1e-4),
        ("wav", "PCM_U8", 8000, [1], 1e-2),
        ("WAV", "PCM_24", 44100, [1.5, 0.5], 1e-3),
        ("wav", "PCM_32", 96000, [1] * 6, 1e-3),
        ("wav", "FLOAT", 22050, [1, -1], 1e-3),
        ("flac", "PCM_16", 48000, [1, 1], 1e-3),
        ("ogg", "VORBIS", 44100, [1, 1], 2e-2),
        ("mp3", "MPEG_LAYER_III", 44100, [1], 2e-2),
    ],
)
def test_any_file_gives_the_same_waveform(suffix, subtype, rate, gains, tolerance, tmp_path):
    path = write(tmp_path / f"é.{suffix}", np.outer(tune(0, rate), gains), rate, subtype=subtype)
    waveform = originals(beside_another(path))[0]
    assert (waveform.dtype, waveform.shape) == (np.float32, (RATE,))
    assert np.std(waveform - tune()) < tolerance


def test_floats_on_the_scale_of_integers_are_scaled_down(tmp_path):
    waveform, _ = sound_files.read(write(tmp_path / "a.wav", 30000 * tune(), subtype="FLOAT"))
    np.testing.assert_allclose(waveform, tune() / np.abs(tune()).max(), atol=1e-6)


def test_copies_share_a_hash_and_near_copies_a_group(tmp_path):
    paths = [write(tmp_path / f"{i}.wav", (30000 * tune(i)).astype("i2")) for i in range(20)]
    paths += [
        write(tmp_path / "same.flac", (30000 * tune(0)).astype("i2")),
        write(tmp_path / "quiet.wav", 0.1 * tune(1)),
        write(tmp_path / "phone.wav", tune(2, 8000), 8000),
        write(tmp_path / "lossy.mp3", tune(3, 44100), 44100),
        write(tmp_path / "late.ogg", np.pad(tune(4), (4096, 0))),
    ]
    found = decoded(paths, np.arange(25) % 2, kinds=ANY_KIND).originals
    assert found.hashes[20] == found.hashes[0] and len(set(found.hashes)) == 24
    assert found.groups.tolist() == [*range(20), *range(5)]


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "aiff"])
def test_a_truncated_clip_is_refused(suffix, tmp_path):
    path = write(tmp_path / f"a.{suffix}", np.random.default_rng(0).uniform(-0.5, 0.5, 5 * RATE))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UserError, match=f"a.{suffix} is damaged"):
        beside_another(path)


def test_a_header_that_misstates_the_length_never_cuts_a_clip(tmp_path):
    piped = write(tmp_path / "piped.wav", tune())
    piped.write_bytes(piped.read_bytes()[:40] + b"\xff" * 4 + piped.read_bytes()[44:])
    assert len(sound_files.read(piped)[0]) == RATE

    mp3 = write(tmp_path / "a.mp3", tune(), bitrate_mode="CONSTANT", compression_level=0.5)
    whole = mp3.read_bytes()
    tag = b"ID3\3\0\0\0\0\x40\0" + bytes(8192)
    mp3.write_bytes(tag + whole[whole.index(whole[:2], 50) :])  # Its first frame had the length.
    assert len(sound_files.read(mp3)[0]) >= RATE
    mp3.write_bytes(whole + whole)
    with pytest.raises(UserError, match="longer than its header states"):
        sound_files.read(mp3)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.wav", np.zeros(RATE), "a.wav is silent"),
        ("a.wav", np.full(RATE, 0.3), "a.wav is silent"),
        ("a.wav", np.zeros(0), "a.wav is empty"),
        ("a.wav", np.append(tune(), np.nan), "a.wav is damaged: it has samples that are NaN"),
        ("a.wav", b"", "a.wav is damaged"),
        ("a.mp3", b"<html>Not found</html>", "a.mp3 is damaged"),
        ("a.m4a", b"\0\0\0\x20ftypM4A ", "a.m4a is in a format that cannot be read. Convert it"),
        ("a.png", b"", "mixes pictures .*a.png.* and sounds"),
    ],
)
def test_a_bad_clip_is_refused_by_name(name, content, words, tmp_path):
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    else:
        write(tmp_path / name, content, subtype="FLOAT")
    with pytest.raises(UserError, match=words):
        beside_another(tmp_path / name)


def test_a_long_clip_is_refused_before_any_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(sound_files, "read", None)
    with pytest.raises(UserError, match=r"a.wav is too long, at 10\.1 minutes. The limit is 10"):
        beside_another(write(tmp_path / "a.wav", np.zeros(606 * 100), 100))


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "soxr", None)
    with pytest.raises(UserError, match=r"needs soxr.*\[audio\]"):
        beside_another(write(tmp_path / "a.wav", tune()))


def test_a_base_gets_a_clip_from_one_decoding_unless_it_has_changed(tmp_path, monkeypatch):
    data, read, calls = beside_another(write(tmp_path / "a.wav", tune())), sound_files.read, []
    monkeypatch.setattr(sound_files, "read", lambda path: calls.append(path) or read(path))
    data.originals.example(0)
    assert len(calls) == 1
    write(tmp_path / "a.wav", tune(1))
    with pytest.raises(UserError, match="changed while it was being read"):
        data.originals.example(0)


@pytest.mark.parametrize("cell", ["audio/{}.wav", "{}.wav", "{}"])
def test_a_list_of_clips_is_read_and_its_transcripts_are_not(cell, tmp_path):
    for seed, name in enumerate(["yes", "no"]):
        write(tmp_path / "audio" / f"{name}.wav", tune(seed))
    rows = f"text,clip,label\nOh yes,{cell.format('yes')},a\nOh no,{cell.format('no')},b\n"
    (tmp_path / "list.csv").write_text(rows)
    clips = originals(decoded(tmp_path / "list.csv", kinds=ANY_KIND))
    np.testing.assert_allclose(clips, [tune(0), tune(1)], atol=1e-4)
    texts = decoded(tmp_path / "list.csv", kinds=frozenset(["texts"]))
    assert originals(texts) == ["Oh yes", "Oh no"]


def fill(folder, suffix, names):
    for seed, name in enumerate(names.split()):
        path = folder / (name if "." in name else name + suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".wav":
            write(path, tune(seed))
        elif path.suffix == ".png":
            Image.new("L", (8, 8), seed).save(path)
        else:
            path.write_text(f"BMW's naïve text {seed}")  # It begins as a BMP file does.
    return folder


@pytest.mark.parametrize(
    ("suffix", "strays", "kind"),
    [
        (".png", "README.txt LICENSE.txt a/README.txt a/LICENSE.txt a/notes.txt", "pictures"),
        (".png", "a/1.txt a/2.txt b/3.txt b/4.txt b/4.png.txt b/3.png.txt train.txt", "pictures"),
        (".png", "a/1.wav a/2.wav", "pictures"),
        (".wav", "a/1.txt a/2.txt b/3.txt b/4.txt b/README.txt cover.png", "sounds"),
        (".txt", "urls.txt a/readme.txt logo.png", "texts"),
    ],
)
def test_stray_files_are_passed_over_with_a_note(suffix, strays, kind, tmp_path):
    data = decoded(fill(tmp_path, suffix, f"a/1 a/2 b/3 b/4 {strays}"), kinds=ANY_KIND)
    assert data.card.kind == kind
    assert data.originals.names == [name + suffix for name in ("a/1", "a/2", "b/3", "b/4")]
    assert f": {len(strays.split())}, such as" in data.describe()[-1]


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("a/1 a/2 b/3 b/4.png", r"sounds \(such as b/3.wav\) and pictures \(such as b/4.png\)"),
        ("a/1 a/2 a/3 b/4.txt b/5.txt", r"sounds \(such as a/1.wav\) and texts"),
        ("a/1.txt a/2.txt b/3.txt b/4", "mixes texts .* and sounds"),
    ],
)
def test_a_mix_of_kinds_is_refused(names, words, tmp_path):
    with pytest.raises(UserError, match=words):
        decoded(fill(tmp_path, ".wav", names), kinds=ANY_KIND)


def test_where_only_pictures_can_be_read_they_may_lie_among_any_files(tmp_path):
    fill(tmp_path, ".txt", "a/1.png a/x a/y a/z b/2.png b/x.wav b/y.wav")
    assert decoded(tmp_path).originals.names == ["a/1.png", "b/2.png"]

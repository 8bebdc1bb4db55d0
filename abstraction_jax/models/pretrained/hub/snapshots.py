"""Finds the files of a Hugging Face model, in a local folder or on the hub, and identifies them."""

import contextlib
import fnmatch
import hashlib
import json
import logging
import re
from pathlib import Path
from typing import NamedTuple

from abstraction_jax.data.kinds.pictures import Pictures
from abstraction_jax.data.kinds.sounds import Sounds
from abstraction_jax.data.kinds.texts import Texts
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError
from abstraction_jax.models.pretrained import libraries

# Nothing else is downloaded or read: no pickles, and no code.
_PREPROCESSING = ["preprocessor_config.json", "processor_config.json"]
_SETTINGS = ["config.json", *_PREPROCESSING]
_WEIGHTS = ["model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors"]
_TOKENIZER = ["tokenizer.json", "tokenizer_config.json"]
_OLDER_TOKENIZER = ["vocab.txt", "vocab.json", "merges.txt", "special_tokens_map.json"]
_OF_A_TEXT_MODEL = _SETTINGS + _WEIGHTS + _TOKENIZER + _OLDER_TOKENIZER
# A base's scheme keeps what these say, so they are not among the files that it needs.
SENTENCE_SETTINGS = [
    "sentence_bert_config.json",
    "1_Pooling/config.json",
    "config_sentence_transformers.json",
]
_LOG = logging.getLogger("abstraction_jax")


class Snapshot(NamedTuple):
    source: str  # A name on the hub, or an absolute folder.
    revision: str | None  # The commit, or None for a folder.
    folder: Path


class NotDownloadedError(UserError):
    """A model is not in the hub's cache, and the hub was not reached."""


def find(location: str, with_weights: bool = True) -> Snapshot:
    """Returns what `FOLDER` or `NAME[@REVISION]` holds now."""
    libraries.require("hub")
    if location and (folder := Path(location).expanduser().resolve()).is_dir():
        return Snapshot(str(folder), None, folder)
    name, _, asked = location.partition("@")
    try:
        folder = download(name, asked or None, with_weights)
    except NotDownloadedError as error:
        raise UserError(
            f"{error} Check the name and the network. Without one, run `hf download {name} "
            "--local-dir FOLDER` elsewhere, copy that folder here, and give hf:FOLDER."
        ) from error
    snapshot = Snapshot(name, folder.name, folder)
    # A model without settings for pictures or sounds reads text, unless the cache only lacks them.
    if not _kind_stated_in(folder):
        _fetch_if_absent(snapshot, SENTENCE_SETTINGS + _SETTINGS)
    return snapshot


def download(repository: str, revision: str | None, with_weights: bool = True) -> Path:
    """Returns the model's folder in the hub's cache, which is named by its commit.

    Only a branch or tag that is asked for by name is looked up again once it is in the cache.
    """
    is_settled = revision is None or re.fullmatch("[0-9a-f]{40}", revision)
    if is_settled and (cached := _cached(repository, revision)):
        return cached
    folder = _snapshot_quietly(repository, revision, _SETTINGS)
    kind = kind_of(repository, folder)
    if not with_weights:
        return folder
    if not _matching(folder, _WEIGHTS):
        _LOG.warning(
            f"Downloading {repository} from the Hugging Face hub into {folder.parents[1]}."
        )
    more = {Texts.NAME: _OF_A_TEXT_MODEL + SENTENCE_SETTINGS, Pictures.NAME: _TOKENIZER}
    return _snapshot(repository, folder.name, _SETTINGS + _WEIGHTS + more.get(kind, []))


def kind_of(name: str, folder: Path) -> str:
    """Tells from a model's settings which kind of input it takes."""
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise UserError(
            f"{name} is not a transformers model: it has no readable config.json."
        ) from error
    if kind := _kind_stated_in(folder):
        return kind
    if "vocab_size" not in config:
        raise UserError(
            f"{name} has no {_PREPROCESSING[0]}, which says how its inputs are prepared."
        )
    return Texts.NAME


def identify(name: str, folder: Path) -> str:
    """Returns a digest of the weights and settings in a model's folder."""
    vocabularies = _matching(folder, ["tokenizer.json", "vocab.txt", "vocab.json"])
    if kind_of(name, folder) == Texts.NAME and not vocabularies:
        raise UserError(f"{name} has no {_TOKENIZER[0]}. Save its tokenizer beside it.")
    if not _matching(folder, _WEIGHTS):
        raise UserError(
            f"{name} has no model.safetensors. Other checkpoints are pickles, which can run code, "
            "so they are not loaded. If you trust this one, load it with transformers, write it to "
            "a folder with save_pretrained, and give hf:FOLDER."
        )
    return digest({path.name: _sha256(path) for path in files_in(folder)})


def has_text_tower(folder: Path) -> bool:
    """Tells a model such as CLIP from a classifier that was made of its image tower."""
    config = json.loads((folder / "config.json").read_bytes())
    return "text_config" in config and "Classification" not in str(config.get("architectures"))


def fetch_tokenizer(snapshot: Snapshot) -> bool:
    """Tells whether a model of pictures has a tokenizer, once that is fetched if need be."""
    return _fetch_if_absent(snapshot, _TOKENIZER)


def files_in(folder: Path) -> list[Path]:
    """Returns all that a model needs of its folder."""
    if _kind_stated_in(folder):
        return _matching(folder, _SETTINGS + _WEIGHTS)
    # What else a cache holds varies, and must not change the digest.
    is_older = not (folder / _TOKENIZER[0]).is_file()
    return _matching(folder, _OF_A_TEXT_MODEL if is_older else _SETTINGS + _WEIGHTS + _TOKENIZER)


def is_file_of_a_model(name: str) -> bool:
    is_plain = re.fullmatch(r"[\w.-]+", name) is not None
    return is_plain and any(fnmatch.fnmatchcase(name, each) for each in _OF_A_TEXT_MODEL)


def _fetch_if_absent(snapshot: Snapshot, names: list[str]) -> bool:
    """Another program may have put only some of a model's files in the hub's cache."""
    first = snapshot.folder / names[0]
    if snapshot.revision and not first.is_file():
        with contextlib.suppress(UserError):
            _snapshot_quietly(snapshot.source, snapshot.revision, names)
    return first.is_file()


def _cached(repository: str, revision: str | None) -> Path | None:
    """Returns the model's folder if it holds all that is needed, without using the network."""
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(repository, "config.json", revision=revision)
    except errors.HFValidationError:
        return None
    if not isinstance(config, str):
        return None
    folder, needed = Path(config).parent, ["model.safetensors"]
    if (index := folder / "model.safetensors.index.json").exists():
        needed = list(json.loads(index.read_bytes())["weight_map"].values())
    if not _kind_stated_in(folder):
        # A program that uses only CLIP's text tower fetches no settings for its pictures.
        needed += _PREPROCESSING if has_text_tower(folder) else _TOKENIZER
    return folder if all((folder / name).is_file() for name in needed) else None


def _snapshot_quietly(repository: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub.utils.tqdm import disable_progress_bars

    with disable_progress_bars():
        return _snapshot(repository, revision, patterns)


def _snapshot(repository: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import errors, snapshot_download

    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))
    except errors.GatedRepoError as error:
        raise UserError(
            f"{repository} is gated. Accept its terms on huggingface.co, then run: hf auth login"
        ) from error
    except errors.RevisionNotFoundError as error:
        raise UserError(f"{repository} has no revision {revision}.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise UserError(
            f"{repository!r} is neither a folder nor a model on the Hugging Face hub. Check the "
            "name. For a private model, run: hf auth login"
        ) from error
    except Exception as error:  # The hub's HTTP client has its own family of exceptions.
        name = f"{repository}@{revision}" if revision else repository
        raise NotDownloadedError(
            f"{name} is not in the Hugging Face cache, and could not be downloaded "
            f"({libraries.first_line(error)})."
        ) from error


def _kind_stated_in(folder: Path) -> str | None:
    """A model of pictures or sounds has settings for preparing them, and a text model has none."""
    if settings := b"".join(path.read_bytes() for path in _matching(folder, _PREPROCESSING)):
        return Sounds.NAME if b'"sampling_rate"' in settings else Pictures.NAME
    is_timm = b'"pretrained_cfg"' in (folder / "config.json").read_bytes()
    return Pictures.NAME if is_timm else None


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

"""Finds the files of a Hugging Face model, in a local folder or on the hub, and identifies them."""

import contextlib
import fnmatch
import hashlib
import json
import re
from pathlib import Path

from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError
from abstraction_jax.models.pretrained.libraries import first_line

# Nothing else is downloaded or read: no pickles, and no code.
_PREPROCESSING = ["preprocessor_config.json", "processor_config.json"]
_SETTINGS = ["config.json", *_PREPROCESSING]
_WEIGHTS = ["model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors"]
_TOKENIZER = ["tokenizer.json", "tokenizer_config.json"]


class NotDownloadedError(UserError):
    """A model is not in the hub's cache, and the hub was not reached."""


def download(repository: str, revision: str | None) -> Path:
    """Returns the model's folder in the hub's cache, which is named by its commit.

    Only a branch or tag that is asked for by name is looked up again once it is in the cache.
    """
    is_settled = revision is None or re.fullmatch("[0-9a-f]{40}", revision)
    if is_settled and (cached := _cached(repository, revision)):
        return cached
    from huggingface_hub.utils.tqdm import disable_progress_bars

    with disable_progress_bars():
        folder = _snapshot(repository, revision, _SETTINGS)
    _require_image_model(repository, folder)  # Before gigabytes of a language model arrive.
    return _snapshot(repository, folder.name, _SETTINGS + _WEIGHTS + _TOKENIZER)


def identify(name: str, folder: Path) -> str:
    """Returns a digest of the weights and settings in a model's folder."""
    _require_image_model(name, folder)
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


def has_tokenizer(folder: Path, repository: str, revision: str | None) -> bool:
    """Fetches a model's tokenizer, if the hub's cache has only its image tower's files."""
    if revision and not (folder / _TOKENIZER[0]).is_file():
        with contextlib.suppress(UserError):
            _snapshot(repository, revision, _TOKENIZER)
    return (folder / _TOKENIZER[0]).is_file()


def files_in(folder: Path) -> list[Path]:
    """Returns all that a model needs of its folder."""
    return _matching(folder, _SETTINGS + _WEIGHTS)


def is_file_of_a_model(name: str) -> bool:
    is_plain = re.fullmatch(r"[\w.-]+", name) is not None
    return is_plain and any(fnmatch.fnmatchcase(name, each) for each in _SETTINGS + _WEIGHTS)


def _cached(repository: str, revision: str | None) -> Path | None:
    """Returns the model's folder if it holds all that is needed, without using the network."""
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(repository, "config.json", revision=revision)
    except errors.HFValidationError:
        return None
    if not isinstance(config, str) or not _has_preprocessing(folder := Path(config).parent):
        return None
    needed = ["model.safetensors"]
    if (index := folder / "model.safetensors.index.json").exists():
        needed = json.loads(index.read_bytes())["weight_map"].values()
    return folder if all((folder / name).is_file() for name in needed) else None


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
            f"({first_line(error)})."
        ) from error


def _require_image_model(name: str, folder: Path) -> None:
    try:
        dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise UserError(
            f"{name} is not a transformers model: it has no readable config.json."
        ) from error
    if not _has_preprocessing(folder):
        raise UserError(
            f"{name} is not an image model: it has no {_PREPROCESSING[0]}. "
            "Give one such as hf:facebook/dinov2-small."
        )


def _has_preprocessing(folder: Path) -> bool:
    is_timm = b'"pretrained_cfg"' in (folder / "config.json").read_bytes()  # Its config has it.
    return is_timm or bool(_matching(folder, _PREPROCESSING))


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

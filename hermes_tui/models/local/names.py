"""Says which GGUF files a model's name means."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hermes_tui.core.errors import HermesError
from hermes_tui.util.paths import expand_user

DEFAULT_MODEL = "unsloth/Qwen3.5-4B-GGUF:Q4_K_M"
PREFERRED_QUANTS = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0")
PROJECTOR_PRECISIONS = ("F16", "BF16", "Q8_0", "F32")  # These are in order of preference.

_SITE = re.compile(r"(?:https?://)?(?:huggingface\.co|hf\.co)/([^?#]*).*", re.IGNORECASE)
_HUB_NAME = re.compile(
    r"(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+)|/(?:(?:blob|resolve)/main/)?(.+\.gguf)|/tree/main|/)?",
    re.IGNORECASE | re.ASCII,
)
_SHARD = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
# These files go with a model and cannot run alone.
_COMPANION = re.compile(r"mmproj|(?:^|/)(?:imatrix|mtp-)[^/]*$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class HubName:
    repo: str
    quant: str = ""
    file: str = ""

    def __str__(self) -> str:
        return self.repo + (self.quant and f":{self.quant}") + (self.file and f"/{self.file}")


def parse_name(name: str) -> Path | HubName:
    """Return the GGUF file on this machine, or the name on Hugging Face, that the text means."""
    name = name.strip().strip("'\"")
    if site := _SITE.fullmatch(name):
        name = site[1]
    elif (path := _existing(name)) is not None:
        return path
    match = _HUB_NAME.fullmatch(name)
    if match and not match[1].lower().endswith(".gguf"):
        return HubName(match[1], match[2] or "", match[3] or "")
    if name.lower().endswith(".gguf") or name.startswith(("/", "~", ".")):
        raise HermesError(f"There is no file at {name}. Check the path.")
    raise HermesError(
        f"{name} is not a GGUF file or a Hugging Face name. Give a path, owner/repo, owner/repo:QUANT or "
        "owner/repo/file.gguf."
    )


def models_among(paths: Iterable[str]) -> list[str]:
    """Return the first file of each complete model, shortest name first."""
    present = {path for path in paths if path.lower().endswith(".gguf") and _stays_inside(path)}
    models = [path for path in present if _shards(path)[:1] == [path] and present.issuperset(_shards(path))]
    return sorted((path for path in models if not _COMPANION.search(path)), key=lambda path: (len(path), path))


def pick_files(name: HubName, paths: Iterable[str]) -> list[str]:
    """Return the shards, in order, of the one model among a repository's files that the name means."""
    models = models_among(paths)
    if not models:
        raise HermesError(f"{name.repo} holds no GGUF model. Look on Hugging Face for a version named …-GGUF.")
    if name.file:
        found = [path for path in models if name.file.lower() in map(str.lower, _shards(path))]
    else:
        quants = [name.quant] if name.quant else PREFERRED_QUANTS
        found = [path for quant in quants for path in models if _has_quant(path, quant)]
        if not name.quant and len(models) == 1:
            found = models
    if not found:
        wanted = name.file or name.quant or f"{PREFERRED_QUANTS[0]} file"
        choices = ", ".join(models[:8]) + (", …" if len(models) > 8 else "")
        raise HermesError(f"{name.repo} has no {wanted}. Name one of its files as {name.repo}/FILE: {choices}")
    return _shards(found[0])


def pick_projector(paths: Iterable[str]) -> str | None:
    """Return the image projector among the files, or None if there are several that differ in more than precision."""
    found = sorted(path for path in paths if re.search(r"mmproj.*\.gguf$", path, re.IGNORECASE) and _stays_inside(path))
    precision = re.compile(rf"[-_.](?:{'|'.join(PROJECTOR_PRECISIONS)})(?=[-.])", re.IGNORECASE)
    if len({precision.sub("", path) for path in found}) != 1:
        return None
    return next((path for each in PROJECTOR_PRECISIONS for path in found if _has_quant(path, each)), found[0])


def _existing(name: str) -> Path | None:
    try:
        path = expand_user(name)
        with path.open("rb") as file:
            magic = file.read(4)
    except PermissionError as error:
        raise HermesError(f"Cannot read {name}: {error.strerror}.") from error
    except IsADirectoryError:
        if _HUB_NAME.fullmatch(name):
            return None
        raise HermesError(f"{name} is a folder. Give the path of a .gguf file.") from None
    except (OSError, ValueError):  # There is no such file.
        return None
    if magic != b"GGUF":
        raise HermesError(f"{path} is not a GGUF file. Give a model in that format.")
    return path.absolute()


def _shards(path: str) -> list[str]:
    if not (match := _SHARD.search(path)):
        return [path]
    return [_SHARD.sub(f"-{number:05}-of-{match[2]}", path) for number in range(1, int(match[2]) + 1)]


def _has_quant(path: str, quant: str) -> bool:
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(quant)}(?=[-./])", path, re.IGNORECASE))


def _stays_inside(path: str) -> bool:
    return not path.startswith("/") and ".." not in path.split("/")

"""Finds a model's file on this machine, or fetches it into the home's `models/`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hermes_tui.config.home import Home
from hermes_tui.config.load import Config
from hermes_tui.core.errors import HermesError
from hermes_tui.core.events import Activity
from hermes_tui.models.local.download import HubFile, download, hub_client, list_files, partial_path
from hermes_tui.models.local.names import models_among, parse_name, pick_files, pick_projector


@dataclass(slots=True)
class Weights:
    path: Path  # llama.cpp opens this file, which may be the first of several shards.
    missing: dict[Path, HubFile] = field(default_factory=dict)
    projector: Path | None = None  # The model needs this file to see images.

    @property
    def bytes_to_fetch(self) -> int:
        parts = [partial_path(file, target) for target, file in self.missing.items()]
        return sum(file.size for file in self.missing.values()) - sum(p.stat().st_size for p in parts if p.exists())


async def find_weights(config: Config, name: str) -> Weights:
    """Return the model's path and its missing files. A model that is already here is found without the network."""
    source = parse_name(name)
    if isinstance(source, Path):
        beside = [path.name for path in source.parent.glob("*.gguf")]
        is_alone = models_among(beside) == [source.name]  # Otherwise a projector there may be another model's.
        return Weights(source, projector=_projector(config, source.parent, beside) if is_alone else None)
    folder = config.home.folder("models") / source.repo.lower()  # Hugging Face ignores case.
    with suppress(HermesError):
        here = [str(path.relative_to(folder)) for path in folder.rglob("*")]
        return Weights(folder / pick_files(source, here)[0], projector=_projector(config, folder, here))
    async with await asyncio.to_thread(hub_client, config.env) as client:
        files = await list_files(client, source.repo)
    shards = [folder / path for path in pick_files(source, files)]
    projector = _projector(config, folder, files)
    # The projector comes first, because the hub is not asked again once the model is here.
    wanted = [projector, *shards] if projector else shards
    targets = {folder / path: file for path, file in files.items()}
    return Weights(shards[0], {target: targets[target] for target in wanted if not target.exists()}, projector)


def _projector(config: Config, folder: Path, paths: Iterable[str]) -> Path | None:
    """Return the projector among the files, unless llama.cpp's own variables name another or ask for none."""
    is_off = config.env.get("LLAMA_ARG_MMPROJ_AUTO", "").lower() in ("0", "false", "off", "disabled")
    if is_off or config.env.get("LLAMA_ARG_MMPROJ") or not (found := pick_projector(paths)):
        return None
    return folder / found


async def fetch_weights(config: Config, weights: Weights, report: Callable[[Activity], None]) -> None:
    if weights.missing:
        async with await asyncio.to_thread(hub_client, config.env) as client:
            for target, file in weights.missing.items():
                await download(client, file, target, report)


def downloaded_models(home: Home) -> list[str]:
    """Return the names of the downloaded models, as the user would give them."""
    folder = home.path / "models"
    return models_among(str(path.relative_to(folder)) for path in folder.glob("*/*/**/*"))

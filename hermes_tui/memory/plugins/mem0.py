"""Mem0: its hosted platform, and its open-source library on this machine."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

from hermes_tui.config.files import lock_file
from hermes_tui.memory.providers import RESULTS, SERVICE, Place, Provider, Turn

EMBEDDER = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384


class Mem0(Provider):
    options = SERVICE
    extra = "mem0"

    def __init__(self, place: Place) -> None:
        _confine(place)
        from mem0 import MemoryClient  # type: ignore[import-untyped]

        url, key = place.service("https://api.mem0.ai")
        self.client = MemoryClient(key, url)
        self.user = place.user

    def store(self, turn: Turn) -> None:
        self.client.add(turn.messages(), user_id=self.user)

    def search(self, query: str) -> list[str]:
        return _search(self.client, query, self.user)


class LocalMem0(Provider):
    options = {"llm": {}}
    extra = "mem0-local"

    def __init__(self, place: Place) -> None:
        _confine(place)
        os.environ.setdefault("FASTEMBED_CACHE_PATH", str(place.home.folder("cache") / "fastembed"))
        os.environ.pop("OPENROUTER_API_KEY", None)  # Mem0 would send its prompts there, whatever `llm` says.
        _keep_embedder()
        self.folder = place.home.folder("mem0")
        self.user = place.user
        self.llm = place.options["llm"]
        with self._opened():  # This downloads the embedder.
            pass

    def store(self, turn: Turn) -> None:
        """Store a turn. With no model to pick out the facts, the user's own words are kept."""
        with self._opened() as memory:
            memory.add(turn.messages() if self.llm else turn.user, user_id=self.user, infer=bool(self.llm))

    def search(self, query: str) -> list[str]:
        with self._opened() as memory:
            return _search(memory, query, self.user)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """Open the store for one call.

        The embedded Qdrant admits one process at a time, and other sessions need it too.
        """
        from mem0 import Memory

        vectors = {"path": str(self.folder / "qdrant"), "on_disk": True, "embedding_model_dims": DIMENSIONS}
        config = {
            "embedder": {"provider": "fastembed", "config": {"model": EMBEDDER}},
            "vector_store": {"provider": "qdrant", "config": vectors},
            # Mem0 requires a model. This one needs no key, and is never called.
            "llm": self.llm or {"provider": "lmstudio"},
            "history_db_path": str(self.folder / "history.db"),
        }
        with (
            lock_file(self.folder / "store"),
            closing(Memory.from_config(config)) as memory,
            closing(memory.vector_store.client),
        ):
            yield memory


def register_embedder() -> None:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if all(model["model"] != EMBEDDER for model in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(EMBEDDER, PoolingType.MEAN, True, ModelSource(hf=EMBEDDER), DIMENSIONS)


@cache
def _keep_embedder() -> None:
    """Load the embedder only once.

    Mem0 would load it each time that the store is opened, which is most of a call's time.
    """
    from mem0.embeddings import fastembed  # type: ignore[import-untyped]

    register_embedder()
    fastembed.TextEmbedding = cache(fastembed.TextEmbedding)


def _confine(place: Place) -> None:
    """Set the variables that keep Mem0's files in the home. It reads them as it is imported."""
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(place.home.folder("mem0")))


def _search(memory: Any, query: str, user: str) -> list[str]:
    return [found["memory"] for found in memory.search(query, filters={"user_id": user}, top_k=RESULTS)["results"]]

"""The embedder of the local Mem0: all-MiniLM-L6-v2 (sentence-transformers, Apache 2.0), as Xenova converted it.

`python -m tests.support.embedder` downloads it once, into the user's cache folder.
"""

import os

import pytest

from hermes_tui.memory.plugins.mem0 import EMBEDDER, register_embedder
from tests.support.small_model import CACHE

FOLDER = CACHE / "fastembed"


def use_embedder(monkeypatch):
    """Without it the test is skipped, or fails in CI."""
    if not any(FOLDER.glob("*/snapshots/*/onnx/model.onnx")):
        stop = pytest.fail if os.environ.get("HERMES_CI") else pytest.skip
        stop("needs an embedder: python -m tests.support.embedder")
    monkeypatch.setenv("FASTEMBED_CACHE_PATH", str(FOLDER))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


if __name__ == "__main__":
    from fastembed import TextEmbedding

    register_embedder()
    TextEmbedding(EMBEDDER, str(FOLDER))
    print(FOLDER)

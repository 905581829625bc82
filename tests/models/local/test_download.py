import asyncio
import hashlib
import random
import shutil
from types import SimpleNamespace

import pytest

from hermes_tui.config.load import load_config
from hermes_tui.core.errors import HermesError
from hermes_tui.models.local import download
from hermes_tui.models.local.weights import fetch_weights, find_weights
from tests.support.fake_llama import until
from tests.support.hub_server import REPO, HubServer

DATA = b"GGUF" + random.Random(1).randbytes(300_000)
SHARDS = {f"more/t-Q8_0-0000{n}-of-00002.gguf": b"GGUF%d" % n for n in (1, 2)}


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setattr(download, "RETRY_DELAYS", (0, 0))
    monkeypatch.setattr(download, "REPORT_EVERY", 0)
    with HubServer({"README.md": b"", **SHARDS, "t-Q4_K_M.gguf": DATA}) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        yield hub


async def fetch(home, name=REPO, report=lambda _: None):
    config = load_config(home)
    weights = await find_weights(config, name)
    await fetch_weights(config, weights, report)
    return weights.path


def kept(home):
    return sorted(path.name for path in (home.path / "models").rglob("*") if path.is_file())


def offer(hub, names):
    hub.files |= dict.fromkeys(names, b"GGUF")
    hub.digests |= dict.fromkeys(names, hashlib.sha256(b"GGUF").hexdigest())


def shares(events):
    return [event.share for event in events if isinstance(event, download.Downloading)]


async def test_downloads_with_progress_and_then_needs_no_network(home, hub):
    events = []
    path = await fetch(home, report=events.append)
    assert path.read_bytes() == DATA
    assert shares(events) == sorted(shares(events)) and shares(events)[0] == 0 and shares(events)[-1] == 1
    hub.__exit__()
    assert await fetch(home, f"{REPO.upper()}:q4_k_m") == path
    assert kept(home) == ["t-Q4_K_M.gguf"]


async def test_fetches_one_projector_before_the_model_and_finds_it_offline(home, hub):
    offer(hub, [f"mmproj-{kind}.gguf" for kind in ("BF16", "F16", "F32")])
    assert [path.name for path in (await find_weights(load_config(home), REPO)).missing] == [
        "mmproj-F16.gguf",
        "t-Q4_K_M.gguf",
    ]
    path = await fetch(home)
    hub.__exit__()
    weights = await find_weights(load_config(home), REPO)
    assert (weights.path, weights.projector) == (path, path.with_name("mmproj-F16.gguf"))


@pytest.mark.parametrize(
    ("projectors", "env"),
    [(["mmproj-2b-f16.gguf", "mmproj-7b-f16.gguf"], ""), (["mmproj-F16.gguf"], "LLAMA_ARG_MMPROJ_AUTO=0")],
)
async def test_fetches_no_projector_that_is_in_doubt_or_unwanted(home, hub, projectors, env):
    offer(hub, projectors)
    home.env.write_text(env)
    await fetch(home)
    assert kept(home) == ["t-Q4_K_M.gguf"]


async def test_fetches_every_shard(home, hub):
    path = await fetch(home, f"{REPO}:Q8_0")
    assert path.name == "t-Q8_0-00001-of-00002.gguf"
    assert [each.read_bytes() for each in sorted(path.parent.iterdir())] == list(SHARDS.values())


async def test_a_line_that_keeps_dropping_still_gets_there(home, hub):
    hub.breaks = [50_000] * 4
    assert (await fetch(home)).read_bytes() == DATA
    assert [headers["Range"] for headers in hub.downloads] == [None, *(f"bytes={n * 50_000}-" for n in (1, 2, 3, 4))]


async def test_a_server_without_ranges_starts_again(home, hub):
    hub.breaks = [50_000]
    hub.ranges = False
    assert (await fetch(home)).read_bytes() == DATA


async def test_gives_up_when_nothing_arrives(home, hub):
    hub.breaks = [0] * 10
    with pytest.raises(HermesError, match="keeps breaking off"):
        await fetch(home)
    assert len(hub.downloads) == 3


async def test_a_cancelled_download_resumes(home, hub):
    hub.stall = 100_000
    events = []
    task = asyncio.create_task(fetch(home, report=events.append))
    await until(lambda: 100_000 / len(DATA) in shares(events))
    task.cancel()
    await asyncio.wait([task])
    assert (await find_weights(load_config(home), REPO)).bytes_to_fetch == len(DATA) - 100_000
    hub.stall = None
    assert (await fetch(home)).read_bytes() == DATA
    assert hub.downloads[-1]["Range"] == "bytes=100000-"


async def test_two_at_once_download_once(home, hub):
    hub.stall = 100_000
    events = []
    both = asyncio.gather(*(fetch(home, report=events.append) for _ in range(2)))
    await until(lambda: any("Waiting" in event.text for event in events))
    hub.released.set()
    assert [path.read_bytes() for path in await both] == [DATA, DATA]
    assert len(hub.downloads) == 1 and kept(home) == ["t-Q4_K_M.gguf"]


async def test_a_damaged_file_is_not_kept(home, hub):
    hub.files["t-Q4_K_M.gguf"] = DATA[::-1]
    with pytest.raises(HermesError, match="damaged"):
        await fetch(home)
    assert kept(home) == []


async def test_the_token_goes_to_the_hub_only(home, hub):
    home.env.write_text("HF_TOKEN=hf_fake\n")
    with HubServer(hub.files) as hub.storage:
        assert (await fetch(home)).read_bytes() == DATA
    assert hub.downloads[0]["Authorization"] == "Bearer hf_fake"
    assert "Authorization" not in hub.storage.downloads[0]


async def test_a_full_disk_is_reported_before_downloading(home, hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(HermesError, match=r"needs 3\d\d\.\d KB more"):
        await fetch(home)
    assert hub.downloads == []


async def test_an_unknown_model_and_an_unreachable_hub_say_so(home, hub):
    with pytest.raises(HermesError, match=r"no open model named acme/nope.*HF_TOKEN"):
        await fetch(home, "acme/nope")
    hub.__exit__()
    with pytest.raises(HermesError, match=r"Cannot reach 127\.0\.0\.1"):
        await fetch(home)

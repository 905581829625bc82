import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from hermes_tui.config.load import load_config
from hermes_tui.core.errors import HermesError, ModelError
from hermes_tui.core.events import Activity, Answer
from hermes_tui.core.items import Notice
from hermes_tui.models.local import engine
from hermes_tui.models.local.server import LocalServer
from tests.support.agent import running, turn
from tests.support.fake_llama import Collector, model_file, offer_package, put_on_path, until

APP = """
import asyncio, sys, types
from hermes_tui.config.home import find_home
from hermes_tui.config.load import load_config
from hermes_tui.models.local.server import LocalServer
server = LocalServer(load_config(find_home()), sys.argv[1])
print(asyncio.run(server.start(types.SimpleNamespace(emit=repr))).base_url, flush=True)
input()
"""


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    put_on_path(tmp_path, monkeypatch)


@pytest.fixture
async def local(home, tmp_path):
    servers = []

    def local(mood=""):
        servers.append(LocalServer(load_config(home), str(model_file(tmp_path, mood))))
        return servers[-1]

    yield local
    for server in servers:
        await server.close()


class Asked(Collector):
    def __init__(self, decision):
        super().__init__()
        self.decision = decision

    async def ask(self, question):
        self.events.append(question)
        return Answer(self.decision)


def listens(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


async def test_starts_once_and_closes(on_path, local):
    server = local()
    sink = Collector()
    first, second = await asyncio.gather(server.start(sink), server.start(sink))
    assert first is second and first.window == 20_000 and listens(first.base_url)
    assert sink.events == [Activity("Loading my model.gguf")]
    await server.close()
    assert not listens(first.base_url)


async def test_restarts_a_dead_server(on_path, local):
    server = local()
    first = await server.start(Collector())
    os.kill(server.child.pid, signal.SIGKILL)
    await server.child.wait()
    second = await server.start(Collector())
    assert listens(second.base_url) and second.api_key != first.api_key


async def test_a_request_that_kills_the_server_is_retried_on_a_new_one(on_path, home, folder, tmp_path):
    home.config.write_text(f"model: {{provider: local, default: {model_file(tmp_path, 'dies')}}}")
    async with running(home, folder) as agent:
        assert (await turn(agent, "Hello")).outcome == "done"
        assert agent.events.count(Activity("Loading my model.gguf")) == 2


@pytest.mark.parametrize(("provider", "window"), [("local", 9000), ("custom", 20_000)])
async def test_only_a_local_models_context_length_counts(on_path, local, home, provider, window):
    home.config.write_text(f"model: {{provider: {provider}, context_length: 9000}}")
    assert (await local().start(Collector())).window == window


async def test_the_child_gets_its_own_key_and_none_of_ours(on_path, local, home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-fake")
    home.env.write_text("OTHER=sk-fake\nLLAMA_ARG_THREADS=3\nLLAMA_ARG_HOST=example.invalid\n")
    server = local()
    served = await server.start(Collector())
    seen = json.loads(Path(f"{server.name}.seen").read_text())
    assert "sk-fake" not in str(seen) and served.api_key not in str(seen["arguments"]) + repr(served)
    assert seen["env"]["LLAMA_ARG_THREADS"] == "3" and "LLAMA_ARG_HOST" not in seen["env"]
    assert seen["arguments"][seen["arguments"].index("--host") + 1] == "127.0.0.1" and seen["folder"] == "/"


async def test_a_failure_names_its_cause_and_the_log(on_path, local, home):
    log = home.folder("logs") / "llama-server.log"
    log.write_text("error from an earlier run\n")
    with pytest.raises(ModelError, match="gguf: error loading model: unknown model architecture: 'x'") as caught:
        await local("broken").start(Collector())
    assert str(log) in str(caught.value) and "exiting" in log.read_text()


async def test_warns_of_a_template_without_tools(on_path, local):
    sink = Collector()
    await local("toolless").start(sink)
    assert isinstance(sink.events[-1], Notice) and "no tool support" in sink.events[-1].text


async def test_an_interrupt_while_loading_leaves_nothing_running(on_path, local):
    server = local("slow")
    task = asyncio.create_task(server.start(Collector()))
    await until(lambda: server.child)
    child = server.child
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and not child.running


async def test_the_server_dies_with_a_killed_app(on_path, tmp_path):
    command = [sys.executable, "-c", APP, model_file(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as app:
        url = app.stdout.readline().strip()
        assert listens(url)
        app.kill()
    await until(lambda: not listens(url))


@pytest.mark.parametrize("sink", [Collector(), Asked("deny")])
async def test_installs_nothing_without_consent(local, home, tmp_path, monkeypatch, sink):
    offer_package(tmp_path, monkeypatch)
    with pytest.raises(HermesError, match="hermes setup"):
        await local().start(sink)
    assert not (home.path / "engines").exists()


async def test_installs_after_asking_even_without_pip(local, home, tmp_path, monkeypatch):
    offer_package(tmp_path, monkeypatch)
    monkeypatch.setattr(engine, "find_spec", lambda name: None if name == "pip" else find_spec(name))
    sink = Asked("once")
    assert listens((await local().start(sink)).base_url)
    assert sink.events[0].title == "Install llama.cpp?"
    assert list((home.path / "engines").iterdir()) == [engine.engine_folder(home)]


async def test_a_failed_install_says_why_and_leaves_nothing(home, tmp_path, monkeypatch):
    offer_package(tmp_path, monkeypatch).unlink()
    with pytest.raises(HermesError, match="Could not find a version"):
        await engine.install_engine(home)
    assert list((home.path / "engines").iterdir()) == []


def projector_seen(server):
    return json.loads(Path(f"{server.name}.seen").read_text())["env"].get("LLAMA_ARG_MMPROJ")


async def test_loads_the_projector_beside_a_folders_only_model(on_path, local, tmp_path):
    (projector := tmp_path / "mmproj-F16.gguf").write_bytes(b"GGUF")
    await (alone := local()).start(Collector())
    assert projector_seen(alone) == str(projector)
    (tmp_path / "another.gguf").write_bytes(b"GGUF")
    await (one_of_two := local()).start(Collector())
    assert projector_seen(one_of_two) is None


async def test_the_users_own_projector_wins(on_path, local, home, tmp_path):
    for name in ("mmproj-F16.gguf", "mine"):
        (tmp_path / name).write_bytes(b"GGUF")
    home.env.write_text(f"LLAMA_ARG_MMPROJ={tmp_path}/mine\n")
    await (server := local()).start(Collector())
    assert projector_seen(server) == f"{tmp_path}/mine"


async def test_a_projector_that_does_not_load_leaves_a_model_for_text(on_path, local, tmp_path):
    (tmp_path / "mmproj-F16.gguf").write_bytes(b"GGUFbroken")
    assert listens((await local().start(sink := Collector())).base_url)
    assert "mmproj-F16.gguf" in sink.events[-1].text and "mismatch" in sink.events[-1].text

"""The contract that every provider keeps, and then what is particular to each."""

import asyncio
import inspect
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.metadata import entry_points
from uuid import uuid4

import pytest

from hermes_tui.core.errors import HermesError
from hermes_tui.memory.plugins.child import opened
from hermes_tui.memory.plugins.hrr import entities
from hermes_tui.memory.providers import Turn
from hermes_tui.store.memory_files import FACTS
from tests.support.embedder import use_embedder
from tests.support.learning import write_entries
from tests.support.memory_services import KEY, NOW, MemoryService
from tests.support.model_server import ModelServer, Reply

INSTALLED = entry_points(group="hermes_tui.memory_providers")
HOSTED = ["hindsight", "honcho", "mem0", "retaindb", "supermemory"]
SAID = "My greyhound Pixel needs the vet in Zürich on Fridays"


class Bench:
    def __init__(self, name, home, folder, service):
        self.name = name
        self.home = home
        self.folder = folder
        self.service = service
        self.made = []

    def open(self, profile="", **options):
        entry = INSTALLED[self.name]
        home = self.home.path
        if profile:
            (home := home / "profiles" / profile).mkdir(parents=True)
        reach = {"base_url": self.service.url, "api_key": KEY} if self.service else {}
        self.made.append(
            opened(entry.value, self.name, home, self.home.path, self.folder, entry.load().options | reach | options)
        )
        return self.made[-1]

    def teach(self, provider, text, reply="Noted."):
        provider.store(Turn(str(uuid4()), "20270101_abc", NOW, text, reply))
        if provider.reads_only:
            write_entries(self.home, FACTS, text)


@pytest.fixture
def bench(request, home, folder, monkeypatch):
    name = request.param
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")  # fastembed would set this in the copy, which native code ignores.
    monkeypatch.setattr(os, "environ", os.environ.copy())  # a provider has a process to itself
    if name == "mem0_local":
        use_embedder(monkeypatch)
    with ExitStack() as stack:
        made = Bench(name, home, folder, stack.enter_context(MemoryService(name)) if name in HOSTED else None)
        if name == "hindsight":  # its client runs on the thread's event loop
            asyncio.set_event_loop(loop := asyncio.new_event_loop())
            stack.callback(loop.close)
            stack.callback(asyncio.set_event_loop, None)
            stack.callback(lambda: [provider.client.close() for provider in made.made])
        yield made


def of(*names):
    return pytest.mark.parametrize("bench", names, indirect=True)


@of(*sorted(INSTALLED.names))
def test_what_is_stored_is_recalled_in_a_later_session_of_that_profile_alone(bench):
    first = bench.open()
    assert first.profile() == first.recall("Where does Pixel go?") == []
    bench.teach(first, SAID, reply="")
    later = bench.open()
    assert SAID in later.recall("Where does Pixel go?")[0]
    assert bench.open("work").search("Where does Pixel go?") == []
    assert SAID in later.search('Pixel " OR * NEAR( {x} %s \\ 猫')[0]


@of(*sorted(INSTALLED.names))
def test_every_tool_is_described_and_answers_with_text(bench):
    provider = bench.open()
    bench.teach(provider, SAID)
    for name in provider.asks:
        method = getattr(provider, name)
        lines = method(*["Pixel"][: len(inspect.signature(method).parameters)])
        assert inspect.getdoc(method)
        assert all(isinstance(line, str) for line in lines)
        assert name == "profile" or "Zürich" in " ".join(lines)


@of(*HOSTED)
def test_a_failed_write_raises_after_one_try(bench):
    provider = bench.open()
    bench.service.visits.clear()
    bench.service.trouble = lambda visit: (503, {}, {"detail": "Resting"})
    with pytest.raises(Exception, match=r"Resting|503"):
        bench.teach(provider, SAID)
    assert len(bench.service.visits) == 1


@of(*HOSTED)
def test_a_wrong_or_missing_key_is_named(bench):
    with pytest.raises(Exception, match="Wrong key"):
        bench.open(api_key="other").search("Pixel")
    with pytest.raises(HermesError, match=f"{bench.name.upper()}_API_KEY"):
        bench.open(api_key="", base_url="")


@pytest.mark.parametrize(
    ("bench", "module", "extra"),
    [("honcho", "honcho", "honcho"), ("mem0", "mem0", "mem0"), ("hindsight", "hindsight_client", "hindsight")],
    indirect=["bench"],
)
def test_a_missing_sdk_gives_its_install_command(bench, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(HermesError, match=f"hermes extras install {extra}"):
        bench.open()


@of("honcho")
@pytest.mark.parametrize(("cadence", "dialectics", "fetches"), [(3, 3, 3), (1, 7, 7), (0, 0, 1)])
def test_honcho_asks_its_dialectic_on_a_cadence_and_caches_the_representation(bench, cadence, dialectics, fetches):
    provider = bench.open(dialecticCadence=cadence)
    provider.conclude("Prefers tea")
    assert all(lines == ["Prefers tea"] for lines in [provider.profile(), *(provider.recall("Hi") for _ in range(7))])
    assert (len(bench.service.calls("/chat")), len(bench.service.calls("/context"))) == (dialectics, fetches)
    provider.conclude("Lives in Bern")
    assert provider.profile() == ["Prefers tea", "Lives in Bern"]


@of("honcho")
def test_honcho_has_a_peer_for_each_profile(bench):
    bench.teach(bench.open("work", user="ada"), "Hello", "Good day")
    assert bench.service.held == {"ada": ["Hello"], "hermes-work": ["Good day"]}


@of("supermemory")
def test_supermemory_gives_its_profile(bench):
    bench.service.keep(("about", "user-default"), "Prefers tea")
    assert bench.open().profile() == ["Prefers tea"]


@of("mem0_local")
def test_local_mem0_finds_by_meaning_and_serves_two_sessions_at_once(bench):
    with ThreadPoolExecutor() as pool:
        list(pool.map(bench.teach, [bench.open(), bench.open()], [SAID, "Invoices are due on the first"]))
    assert bench.made[0].search("dog doctor")[0] == SAID
    assert not sys.modules["mem0.memory.telemetry"].MEM0_TELEMETRY
    assert not (bench.home.path.parent / ".mem0").exists()


@of("mem0_local")
def test_local_mem0_has_the_named_model_pick_out_facts(bench):
    message = {"role": "assistant", "content": json.dumps({"memory": [{"text": "Has a greyhound"}]})}
    with ModelServer([Reply(body={"choices": [{"message": message}]})]) as server:
        os.environ |= {"OPENROUTER_API_KEY": "other", "OPENROUTER_API_BASE": f"{server.url}/elsewhere"}
        llm = {"provider": "openai", "config": {"model": "scripted", "openai_base_url": server.url, "api_key": "none"}}
        provider = bench.open(llm=llm)
        bench.teach(provider, SAID)
    assert provider.search("dog") == ["Has a greyhound"]


@of("holographic")
def test_holographic_tells_entities_apart_and_follows_the_facts_in_force(bench):
    own = "Ada Lin owns db-01"
    guest = "Bo Chen pairs with Ada Lin on db-01"
    others = ["Ada Park met Lin Wei", "Ada Lin left\n[expires: 2020-01-01]", "Ada Lin is new\n[project: /other]"]
    write_entries(bench.home, FACTS, guest, own, *others)
    provider = bench.open()
    assert provider.search("who is ada lin?") == [own, guest]
    assert provider.related("Ada Lin") == ["db-01", "Bo Chen"]
    assert provider.related("Nobody") == provider.recall("who owns it?") == []
    assert provider.search("who owns it?") == [own]
    write_entries(bench.home, FACTS, guest)
    assert provider.search("Ada Lin") == [guest]


def test_entities_are_names_identifiers_and_quotations():
    text = 'The host db-01 runs `make check` for Zoë Müller, Bo and "blue team" on k8s.'
    assert list(entities(text).values()) == ["db-01", "make check", "Zoë Müller", "Bo", "blue team", "k8s"]

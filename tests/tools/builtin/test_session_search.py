import re

import pytest

from hermes_tui.core.items import AssistantMessage, Compaction, ToolResult, UserMessage
from hermes_tui.runtime.user_command import run_user_command
from hermes_tui.store.search.sessions import search
from tests.support.agent import items, running, turn
from tests.support.history import stored
from tests.support.model_server import ModelServer, Reply, call


@pytest.fixture
async def agent(home, folder):
    with ModelServer() as server:
        server.write_config(home)
        async with running(home, folder, toolsets=["session_search"]) as agent:
            agent.server = server
            yield agent


async def recall(agent, **arguments):
    agent.server.add(Reply(calls=[call("session_search", **arguments)]), "Done.")
    await turn(agent, "look it up")
    return items(agent, ToolResult)[-1]


def titles(result):
    return re.findall(r"^## (.+) \(", result.text, re.MULTILINE)


async def test_a_question_finds_sessions_and_reads_around_a_hit(agent):
    stored(
        agent.database, "Storage", "Pick a store", "We chose Postgres for billing.", "Why?", "For its locks.", at=1e9
    )
    stored(agent.database, "Invoices", "Billing is late again")
    stored(agent.database, "Holiday", "Book a train")
    question = "What did we choose for billing, was it Postgres?"
    ranked = [hit.session.title for hit in search(agent.database, question)]
    result = await recall(agent, query=question)
    assert titles(result) == ranked == ["Storage", "Invoices"]
    assert "2001-09-0" in result.text
    number = re.search(r"#(\d+) you: We chose Postgres", result.text)[1]
    assert "For its locks." in (await recall(agent, around=number)).text
    near = await recall(agent, session_id="any", around_message_id=number, window=1)
    assert re.findall(r"#\d+ \w+: (\w+)", near.text) == ["Pick", "We", "Why"]
    assert titles(await recall(agent, query=question, sort="newest")) == ["Invoices", "Storage"]
    assert (await recall(agent, around=10**30)).status == "error"


async def test_the_context_is_left_out_until_it_is_compressed_away(agent):
    for item in (UserMessage("the walrus sleeps"), AssistantMessage("Noted."), kept := UserMessage("a walrus wakes")):
        agent.session.record(item)
    assert "Nothing" in (await recall(agent, query="walrus")).text
    agent.session.record(Compaction([kept]))
    assert re.findall(r"#\d+ (.*)", (await recall(agent, query="walrus")).text) == ["user: the walrus sleeps"]


async def test_earlier_searches_are_left_out(agent):
    stored(agent.database, "Zoo", "the walrus sleeps")
    await recall(agent, query="walrus")
    await agent.switch()
    assert titles(await recall(agent, query="walrus")) == ["Zoo"]


async def test_private_commands_are_left_out(agent):
    agent.session.record(UserMessage("about the walrus"))
    await run_user_command(agent, "echo walrus hidden", shared=False)
    await run_user_command(agent, "echo walrus shared", shared=True)
    await agent.switch()
    assert "Nothing" in (await recall(agent, query="hidden")).text
    for arguments in ({"query": "walrus hidden"}, {"around": 2}):
        text = (await recall(agent, **arguments)).text
        assert "walrus shared" in text and "hidden" not in text


async def test_recalled_untrusted_content_is_still_untrusted(agent):
    log = stored(agent.database, "Reading", "fetch the page on otters")
    log.append(ToolResult("1", "web_extract", "walrus facts", data={"untrusted": True}))
    await recall(agent, query="otters")
    assert not agent.gate.holds_untrusted()
    await recall(agent, query="walrus")
    assert agent.gate.holds_untrusted()

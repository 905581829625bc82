"""Compression in a live session, through the real store, gate and model client."""

import json
import re
from itertools import count

import pytest

from hermes_tui.commands.table import run_command
from hermes_tui.config.load import load_config
from hermes_tui.core.compression.summary import INSTRUCTION, SUMMARY_HEADER
from hermes_tui.core.errors import HermesError
from hermes_tui.core.items import AssistantMessage, Compaction, Notice, ToolResult, TurnEnded, UserMessage
from hermes_tui.models.attempt import RequestAttempt
from hermes_tui.runtime.user_command import run_user_command
from tests.support.agent import items, running, turn, until
from tests.support.model_server import Hold, ModelServer, Reply, call, failure

GOAL = "Count the birds in every report, and never touch the archive folder."
TALK = "Some more talk. " * 150
TOO_LONG = failure(400, "This request exceeds the maximum context length")


class Script:
    """Answers the conversation from `replies`, then with talk, and the summariser with `summary`."""

    def __init__(self, server):
        self.server = server
        self.replies = iter(())
        self.summary = "THE NOTES"
        self.chats = []
        self.summaries = []

    def __call__(self, request):
        if request["messages"][0]["content"] == INSTRUCTION:
            self.summaries.append(request)
            return self.summary
        self.chats.append(request)
        return next(self.replies, Reply([TALK]))

    def add(self, *replies):
        self.replies = iter(replies)

    @property
    def last(self):
        return "\n".join(message["content"] or "" for message in self.chats[-1]["messages"])


@pytest.fixture
def script(home):
    with ModelServer() as server:
        configure(server, home)
        server.script = Script(server)
        yield server.script


def configure(server, home, window=16000, model=None, **sections):
    sections = {"toolsets": ["file", "terminal", "todo"], "checkpoint": {"enabled": False}, **sections}
    server.write_config(home, {"context_length": window, **(model or {})}, agent={"max_turns": 600}, **sections)


@pytest.fixture
async def agent(script, home, folder):
    async with running(home, folder, yolo=True) as agent:
        yield agent


async def talk(agent, turns):
    for number in range(turns):
        assert (await turn(agent, f"{GOAL} Part {number}.")).outcome == "done"


async def compress(agent, focus=""):
    await run_command(agent, f"/compress {focus}")
    return await agent.session.wait()


def notices(agent):
    return "\n".join(notice.text for notice in items(agent, Notice))


def tokens_in(request):
    return len(json.dumps(request)) // 4


def tool_names(request):
    return [tool["function"]["name"] for tool in request["tools"]]


@pytest.mark.parametrize(("window", "steps"), [(16000, 500), (8000, 60)])
async def test_a_long_task_stays_valid_and_inside_the_window_with_its_goal(script, home, folder, window, steps):
    configure(script.server, home, window, toolsets=["all"])
    for number in range(7):
        (folder / f"{number}.txt").write_text("a line about a bird\n" * number**3)
    plan = Reply(calls=[call("todo", todos=[{"id": "a", "content": "Count the wrens"}])])
    calls = [call("read_file", path=f"{n % 7}.txt", limit=500 + n) for n in range(steps - 2)]  # No two are the same.
    reads = [Reply(calls=[each] * (1 + (n % 9 == 0))) for n, each in enumerate(calls)]
    script.add(plan, *reads, "Done.")
    script.summary = Reply(["Notes on the work. " * 60])
    async with running(home, folder, yolo=True) as agent:
        assert (await turn(agent, GOAL)).outcome == "done"
    assert len(script.chats) == steps and 0 < len(script.summaries) < steps / 8
    assert max(map(tokens_in, script.server.requests)) < window * 7 / 8
    assert all(request["messages"][1]["content"] == GOAL for request in script.chats)
    assert all("Count the wrens" in json.dumps(request) for request in script.chats[1:])
    assert not any("tools" in request for request in script.summaries)


@pytest.mark.parametrize("usage", [True, False])
async def test_it_starts_at_the_threshold_with_or_without_usage(script, agent, usage):
    script.replies = (Reply([TALK], usage=usage) for _ in count())
    await talk(agent, 14)
    sizes = list(map(tokens_in, script.chats))
    assert 7000 < max(sizes) < 8400 and sizes[-1] < 7000 and "summarised" in notices(agent)


async def test_the_providers_count_beats_the_estimate(script, agent):
    await talk(agent, 4)
    script.add(Reply([TALK], usage={"prompt_tokens": 8100, "completion_tokens": 1}))
    await talk(agent, 2)
    assert tokens_in(script.chats[-2]) < 5000 and len(items(agent, Compaction)) == 1


async def test_compressing_by_hand_starts_no_turn_and_updates_the_last_summary(script, agent):
    await talk(agent, 6)
    full = agent.usage.context
    ends = len(items(agent, TurnEnded))
    await compress(agent, "the wrens")
    assert len(script.chats) == 6 and len(items(agent, TurnEnded)) == ends
    assert "the wrens" in script.summaries[0]["messages"][1]["content"] and agent.usage.context < full * 0.7
    await talk(agent, 4)
    assert f"{SUMMARY_HEADER}\n\nTHE NOTES" in script.last and f"{GOAL} Part 5." in script.last
    script.summary = "NEWER NOTES"
    await compress(agent)
    await talk(agent, 1)
    assert "THE NOTES" in script.summaries[1]["messages"][1]["content"] and "THE NOTES" not in script.last


@pytest.mark.parametrize("summary", ["", failure(500), Reply("Half a", finish="length")], ids=["empty", "500", "cut"])
async def test_a_bad_summary_is_never_committed(script, agent, summary):
    script.summary = summary
    await talk(agent, 6)
    await compress(agent)
    await talk(agent, 1)
    assert not items(agent, Compaction) and script.last.count(TALK) == 6 and "summary failed" in notices(agent)


async def test_a_failing_summariser_is_backed_off_from_and_the_task_goes_on(script, agent):
    script.summary = ""
    await talk(agent, 24)
    assert len(script.summaries) == 3  # at the threshold, further on, and when nothing more fits
    assert re.search(r"\[\d+ earlier messages were left out", script.last)
    assert max(map(tokens_in, script.chats)) < 16000 and len(items(agent, AssistantMessage)) == 24


async def test_a_tail_over_the_threshold_and_a_stalled_summariser_do_not_loop(script, home, folder, monkeypatch):
    attempts = []
    begin = RequestAttempt.__init__
    monkeypatch.setattr(
        RequestAttempt, "__init__", lambda attempt, *given: attempts.append(attempt) or begin(attempt, *given)
    )
    home.config.write_text(home.config.read_text().replace("max_turns: 600", "api_max_retries: 0"))
    script.summary = Reply("never", hold=(hold := Hold()))
    async with running(home, folder) as agent:
        await talk(agent, 3)
        script.add(*[Reply(calls=[call("todo")])] * 8, "Done.")
        agent.send("paste " * 5000)
        await until(hold.reached.is_set)
        attempts[-1]._set_deadline(0)  # a short first_token_timeout would hit the chat's own requests too
        assert (await agent.session.wait()).outcome == "done"
        assert len(script.summaries) == 1 and "paste " * 5000 in script.last and "summary failed" in notices(agent)


async def test_a_spent_budget_stops_the_turn_and_leaves_nothing_out(script, home, folder):
    configure(script.server, home, model={"pricing": {"input": 0, "output": 1000}}, budget={"session_usd": 3})
    async with running(home, folder) as agent:
        await talk(agent, 5)
        ended = await turn(agent, "paste " * 7000)
        assert "budget" in ended.detail and not items(agent, Compaction) and "failed" not in notices(agent)


async def test_an_overflow_compresses_and_asks_again(script, agent):
    await talk(agent, 6)
    script.add(TOO_LONG, "It fits.")
    assert (await turn(agent, "more")).outcome == "done"
    assert tokens_in(script.chats[-1]) < tokens_in(script.chats[-2]) * 0.7


async def test_an_overflow_that_nothing_cures_ends_with_a_way_out(script, agent):
    script.replies = (TOO_LONG for _ in count())
    ended = await turn(agent, "hello")
    assert ended.outcome == "failed" and "larger window" in ended.detail and len(script.chats) == 1


async def test_an_oversized_message_is_cut_and_can_be_fetched_in_pages(script, agent):
    text = "".join(f"line {number}\n" for number in range(20_000))
    await turn(agent, text)
    assert "too long for this window" in notices(agent) and tokens_in(script.chats[0]) < 14000
    (id_,) = re.findall(r"id=(\w{8})", script.last)
    script.add(Reply(calls=[call("fetch_original", id=id_, offset=100_000)]), "Read.")
    await turn(agent, "Read the middle.")
    assert text[100_000:107_000] in script.last and items(agent, UserMessage)[0].text == text


async def test_originals_can_be_found_and_a_pruned_file_patched(script, agent, folder):
    (folder / "a.txt").write_text("hay\n" * 300 + "the needle\n" + "hay\n" * 100)
    script.add(Reply(calls=[call("read_file", path="a.txt")]))
    await talk(agent, 5)
    assert "fetch_original" not in tool_names(script.chats[-1])
    await compress(agent)
    await agent.reconfigure(load_config(agent.config.home))
    patch = call("patch", path="a.txt", old_string="needle", new_string="pin")
    fetches = [call("fetch_original", query="NEEDLE"), call("fetch_original", id="0"), call("fetch_original")]
    script.add(Reply(calls=[*fetches, patch]))
    await talk(agent, 1)
    results = items(agent, ToolResult)[-4:]  # The reads run at once, so they finish in any order.
    found, unknown, empty, patched = sorted(results, key=lambda result: result.call_id)
    assert "the needle" in found.text and (unknown.status, empty.status, patched.status) == ("error", "error", "ok")


async def test_resume_keeps_a_compaction_and_a_rewind_undoes_it(script, home, folder):
    async with running(home, folder) as agent:
        await talk(agent, 6)
        before = agent.log.info.leaf
        home.soul.write_text("You are a wren.")
        await compress(agent)
        gauge = agent.usage.context
    async with running(home, folder, latest=True) as agent:
        assert agent.usage.context == gauge
        await talk(agent, 1)
        assert "THE NOTES" in script.last and "You are a wren." in script.last
        agent.move_to(before)
        await talk(agent, 1)
        assert script.last.count(TALK) == 6 and "fetch_original" not in tool_names(script.chats[-1])


async def test_compressing_holds_the_session_and_can_be_stopped(script, agent):
    await talk(agent, 6)
    script.summary = Reply("THE NOTES", hold=(hold := Hold()))
    await run_command(agent, "/compress")
    await until(hold.reached.is_set)
    with pytest.raises(HermesError, match="during a turn"):
        await run_command(agent, "/compress")
    agent.session.interrupt()
    assert (await agent.session.wait()).outcome == "interrupted" and not items(agent, Compaction)

    script.summary = Reply("THE NOTES", hold=(hold := Hold()))
    await run_command(agent, "/compress")
    await until(hold.reached.is_set)
    agent.send("afterwards")
    await run_user_command(agent, "echo meanwhile", shared=True)
    assert len(script.chats) == 6
    hold.release()
    await agent.session.wait()
    assert re.search("THE NOTES.*meanwhile.*afterwards", script.last, re.DOTALL)


async def test_it_can_be_turned_off(script, home, folder):
    configure(script.server, home, compression={"enabled": False, "threshold": 0.1})
    async with running(home, folder) as agent:
        await talk(agent, 6)
        assert not items(agent, Compaction)
        await compress(agent)
        assert items(agent, Compaction)

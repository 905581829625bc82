"""The app while another connection holds the store's write lock."""

import asyncio
import re
from contextlib import closing

import pytest

from hermes_tui.core.events import TurnStarted
from hermes_tui.core.items import AssistantMessage, CallStarted, ToolResult, TurnEnded, Usage, UserMessage
from hermes_tui.runtime.user_command import run_user_command
from hermes_tui.store import database
from hermes_tui.store.database import Database
from hermes_tui.store.log import SessionLog
from hermes_tui.store.prompts import PromptDraft, recent
from hermes_tui.store.sessions import select
from tests.support.agent import items, running, titled, until
from tests.support.app import opened_app, say, shows
from tests.support.history import said
from tests.support.model_server import Hold, ModelServer, Reply, call
from tests.support.terminal import HERMES, TAB, Terminal

WAITING = "Waiting to save: another program has locked state.db"
WRITE = call("write_file", path="made", content="x")


@pytest.fixture
def other(home):
    """It lets go only when the test does, on the app's own event loop, so an app that waits there fails."""
    with closing(Database(home)) as other:
        yield other


@pytest.fixture
def server(home):
    with ModelServer() as server:
        server.write_config(home)
        yield server


def lock(other):
    other.rows("BEGIN IMMEDIATE")


def stored(other):
    (info,) = select(other)
    return SessionLog(other, info)


async def test_messages_wait_and_are_sent_once_they_are_stored(server, home, folder, other):
    server.script = titled("One.", "Two.")
    async with opened_app(home, folder) as pilot:
        lock(other)
        await say(pilot, "First")
        await say(pilot, "Second", "tab")
        await pilot.press(*"live")
        await shows(pilot, "› live")
        await shows(pilot, WAITING)
        assert not server.requests
        other.rows("COMMIT")
        await shows(pilot, "Two.")
        await shows(pilot, WAITING, present=False)
    assert said(stored(other)) == ["First", "One.", "Second", "Two."] and recent(other, folder) == ["Second", "First"]


async def test_a_call_does_not_run_before_it_is_on_record(server, home, folder, other):
    server.script = titled(Reply(["Writing ", hold := Hold(), "it."], calls=[WRITE]), "Over.")
    async with opened_app(home, folder) as pilot:
        await say(pilot, "Go")
        await until(hold.reached.is_set)
        lock(other)
        hold.release()
        await shows(pilot, "Writing it.")
        await shows(pilot, WAITING)
        assert not (folder / "made").exists()
        other.rows("COMMIT")
        await shows(pilot, "Over.")
        assert [len(items(pilot.app.agent, kind)) for kind in (CallStarted, ToolResult)] == [1, 1]
    assert said(stored(other)) == ["Go", "Writing it.", "Over."] and (folder / "made").exists()


async def test_stopping_and_quitting_lose_nothing(server, home, folder, other):
    server.script = titled(Reply(["Half", Hold()]))
    async with opened_app(home, folder) as pilot:
        await say(pilot, "Go")
        await shows(pilot, "Half")
        lock(other)
        await say(pilot, "Later", "tab")
        await pilot.press("escape", *"draft")
        await shows(pilot, WAITING)
        close = pilot.app.close_agent

        async def close_and_unlock():
            asyncio.get_running_loop().call_soon(other.rows, "COMMIT")
            await close()

        pilot.app.close_agent = close_and_unlock
    log = stored(other)
    assert [entry.item for entry in log.entries()][-2:] == [
        AssistantMessage("Half", stop="cut"),
        TurnEnded("interrupted"),
    ]
    assert [each.text for each in log.held("queue") if isinstance(each, UserMessage)] == ["Later"]
    with closing(PromptDraft(other)) as draft:
        assert draft.recover(folder) == "draft"


async def test_a_command_that_rewrites_history_says_why_it_cannot(server, home, folder, other, monkeypatch):
    server.script = titled("One.")
    async with opened_app(home, folder) as pilot:
        await say(pilot, "First")
        await shows(pilot, "One.")
        await pilot.app.agent.session.wait()
        monkeypatch.setattr(database, "ON_SCREEN_TIMEOUT_S", 0.01)
        lock(other)
        await say(pilot, "/undo")
        await shows(pilot, "Cannot use")
        other.rows("COMMIT")
    assert said(stored(other)) == ["First", "One."]


async def test_a_new_session_is_refused_and_not_begun_later(server, home, folder, other, monkeypatch):
    async with opened_app(home, folder) as pilot:
        monkeypatch.setattr(database, "ON_SCREEN_TIMEOUT_S", 0.01)
        first = pilot.app.agent.log.id
        lock(other)
        try:
            await say(pilot, "/new")
            await shows(pilot, "Cannot use")
        finally:
            other.rows("COMMIT")
        await pilot.app.agent.session.wait()
        assert pilot.app.agent.log.id == first


async def test_a_typed_command_does_not_run_before_it_is_on_record(server, home, folder, other):
    async with running(home, folder) as agent:
        agent.log.write_queue.on_problem_change = lambda: None
        lock(other)
        typed = asyncio.create_task(run_user_command(agent, "echo made", shared=True))
        await until(lambda: agent.log.write_queue.problem)
        started = agent.gate.workspace.started_shell
        other.rows("COMMIT")
        await typed
        assert not started and "made" in items(agent, ToolResult)[0].text


async def test_a_turn_is_not_announced_before_the_end_of_the_last(server, home, folder, other):
    server.script = ["Two."]
    async with running(home, folder) as agent:
        agent.log.write_queue.on_problem_change = lambda: None
        agent.send("First")
        lock(other)
        agent.session.interrupt()
        await until(lambda: agent.log.write_queue.problem)
        agent.send("Second")
        other.rows("COMMIT")
        await agent.session.wait()
        kinds = [type(getattr(event, "item", event)) for event in agent.events]
        assert [kind for kind in kinds if kind in (TurnStarted, TurnEnded)] == [TurnStarted, TurnEnded] * 2


def test_a_kill_loses_nothing_that_the_app_has_shown(server, home, folder, other):
    server.script = titled(Reply(["Half ", hold := Hold(), "and the end."]))
    with Terminal([HERMES], cwd=folder) as terminal:
        terminal.wait_for("Ask anything")
        terminal.submit("First")
        terminal.wait_for("Half")
        lock(other)
        hold.release()
        terminal.wait_for("and the end.")
        terminal.wait_for(WAITING)
        terminal.send("Queued" + TAB)
        terminal.wait_for(re.compile("(?i)queued.*Queued"))
        terminal.send("unsent")
        terminal.wait_until(lambda: any("unsent" in path.read_text() for path in home.path.glob("spill/*.jsonl")))
    other.rows("COMMIT")
    with Terminal([HERMES, "-c"], cwd=folder) as terminal:
        terminal.wait_for("Half and the end.")
        terminal.wait_for("› unsent")
    log = stored(other)
    assert said(log) == ["First", "Half and the end."]
    assert [message.text for message in log.held("queue")] == ["Queued"]
    assert [entry.item.purpose for entry in log.entries() if isinstance(entry.item, Usage)].count("chat") == 1


def test_the_line_mode_keeps_a_message_too_and_can_be_left(server, home, folder, other):
    with Terminal([HERMES, "--cli"], cwd=folder) as terminal:
        terminal.wait_for("Hermes TUI")
        lock(other)
        terminal.submit("First")
        terminal.wait_for("Waiting to save")
        terminal.process.terminate()
        terminal.wait_for("Waiting to save the rest")
        terminal.process.terminate()
        terminal.wait_exit()
    other.rows("COMMIT")
    with closing(Database(home)) as database:
        assert said(stored(database)) == ["First"]

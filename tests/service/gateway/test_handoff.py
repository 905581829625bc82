import json

import pytest

from hermes_tui.commands.table import run_command
from hermes_tui.core.errors import HermesError
from hermes_tui.core.items import UserMessage
from hermes_tui.store import importing
from hermes_tui.store.log import SessionLog
from hermes_tui.store.sessions import ATTEMPT, new_session, select
from tests.support.agent import items, running, titled, turn, until
from tests.support.app import opened_app, say, shows
from tests.support.gateway import OWNED, serving
from tests.support.model_server import Hold, ModelServer, Reply
from tests.support.snapshot import shows_snapshot


@pytest.fixture
def model(home):
    home.env.write_text("TELEGRAM_HOME_CHANNEL=me\n")
    with ModelServer() as server:
        server.write_config(home, gateway=OWNED)
        yield server


async def test_a_session_goes_to_the_home_chat_and_comes_back(home, folder, model):
    model.script = titled("At the desk", "On the phone", "Afresh")
    async with running(home, folder) as agent:
        await turn(agent, "begin")
        session = agent.log.id
        for line, problem in (
            ("/handoff", "not running"),
            ("/handoff telegram:x", "home chat"),
            ("/handoff back", "None"),
        ):
            with pytest.raises(HermesError, match=problem):
                await run_command(agent, line)
        async with serving(home) as chat:
            await run_command(agent, "/handoff")
            await chat.hears("From the terminal: begin")
            await chat.write("me", "go on")
            await chat.hears("On the phone")
            await run_command(agent, "/handoff back")
            assert agent.log.id == session and [each.text for each in items(agent, UserMessage)] == ["begin", "go on"]
            await chat.write("me", "new topic")
            await chat.hears("Afresh")
    assert "At the desk" not in json.dumps(model.requests[-1]) and "At the desk" not in chat.texts()


async def test_a_new_session_after_a_handoff_starts_in_its_own_sides_folder(home, folder, model):
    model.script = titled("At the desk", "On the phone")
    async with running(home, folder) as agent, serving(home) as chat:
        await turn(agent, "begin")
        await run_command(agent, "/handoff")
        await chat.write("me", "/new")
        await chat.write("me", "hello")
        await chat.hears("On the phone")
        await run_command(agent, "/handoff back")
        assert agent.folder.name == "hermes-chats"
        await run_command(agent, "/new")
        assert agent.folder == folder


async def test_a_running_turn_is_finished_by_the_gateway(home, folder, model):
    model.script = titled(Reply(["Half ", hold := Hold(), "way"]), "The result")
    async with running(home, folder) as agent, serving(home) as chat:
        agent.send("long task")
        await until(lambda: hold.reached.is_set() and agent.session.reply.so_far())
        await (await run_command(agent, "/handoff")).then()
        await chat.hears("The result")
    assert len(chat.messages) == 2


async def test_watch_offers_no_attempt_or_imported_session(home, folder, model):
    async with running(home, folder) as agent:
        for source in ("cron", ATTEMPT, importing.SOURCE):
            SessionLog(agent.database, new_session(folder, source)).append(UserMessage("Hello"))
        pick = await run_command(agent, "/watch")
        assert [choice.detail.split()[0] for choice in pick.choices] == ["cron"]


async def test_the_app_watches_a_chat_live_and_takes_it_over(home, folder, model):
    model.script = titled("Hello there", Reply(["It is ", hold := Hold(), "raining"]), title="Weather")
    async with serving(home) as chat, opened_app(home, folder) as pilot:
        await chat.write("me", "hi")
        (session,) = await until(lambda: select(pilot.app.agent.database, "title = 'Weather'"))
        await say(pilot, "/watch")
        await shows(pilot, "telegram · open now")
        await pilot.press("enter")
        await shows(pilot, "Hello there")
        await chat.write("me", "and outside?")
        await shows(pilot, "It is")
        hold.release()
        assert (await shows(pilot, "It is raining")).count("It is") == 1
        await shows_snapshot(pilot.app, "watch")
        await pilot.press("t")
        await shows(pilot, "Taken back")
        assert pilot.app.agent.log.id == session.id

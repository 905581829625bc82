import json
import logging
import sys
from contextlib import closing

import pytest

from hermes_tui.checkpoints.tracker import Tracker
from hermes_tui.commands.dispatch import submit
from hermes_tui.commands.table import complete
from hermes_tui.config.load import load_config
from hermes_tui.core.errors import HermesError
from hermes_tui.core.items import ToolResult, TurnEnded, Usage
from hermes_tui.runtime.agent import Agent
from hermes_tui.runtime.launch import LockedSession, Options
from hermes_tui.runtime.policy import Policy
from hermes_tui.runtime.usage import SessionUsage
from hermes_tui.runtime.user_command import run_user_command
from hermes_tui.store.database import Database
from hermes_tui.store.lease import SessionBusy
from hermes_tui.store.sessions import new_session
from tests.support.agent import items, running, titled, turn, until
from tests.support.model_server import ModelServer, Reply


@pytest.fixture
def server(home):
    with ModelServer(lambda request: "Fine.") as server:
        server.write_config(home)
        yield server


async def test_the_start_of_the_request_is_the_same_after_a_resume(server, home, folder):
    async with running(home, folder) as agent:
        await turn(agent, "one")
    home.soul.write_text("Someone else.")
    async with running(home, folder, latest=True) as agent:
        await turn(agent, "two")
    first, second = server.requests
    assert second["messages"][:2] == first["messages"] and second["tools"] == first["tools"]
    assert len(json.dumps(first, separators=(",", ":"))) / 4 < 2500


async def test_a_session_is_driven_by_one_agent_at_a_time(server, home, folder):
    async with running(home, folder) as agent:
        await turn(agent, "one")
        with pytest.raises(SessionBusy):
            async with running(home, folder, latest=True):
                pass


async def test_a_chosen_model_stays_with_its_session(server, home, folder):
    async with running(home, folder) as agent:
        await submit(agent, "/model other")
        await turn(agent, "one")
    async with running(home, folder, latest=True) as agent:
        await turn(agent, "two")
    async with running(home, folder) as agent:
        await turn(agent, "three")
    assert [request["model"] for request in server.requests] == ["other", "other", "scripted"]


async def test_a_title_is_written_in_the_background_and_paid_for(server, home, folder):
    server.script = titled("Hello.", title='"Greeting the agent."')
    async with running(home, folder, interactive=True) as agent:
        await turn(agent, "hi there")
        await until(lambda: agent.log.info.title == "Greeting the agent")
        assert [usage.purpose for usage in items(agent, Usage)] == ["chat", "title"]
    assert "tools" not in server.requests[1]


async def test_totals_survive_a_resume_and_an_unknown_price_is_never_zero(server, home, folder):
    server.script = [Reply("Hi.", usage={"prompt_tokens": 1000, "completion_tokens": 500})] * 2
    async with running(home, folder) as agent:
        await turn(agent, "one")
        assert agent.usage.price == "unknown"
    server.write_config(home, model={"pricing": {"input": 100, "output": 400}})
    async with running(home, folder, latest=True) as agent:
        await turn(agent, "two")
        assert (agent.usage.prompt, agent.usage.context, agent.usage.price) == (2000, 1500, "$0.30 + unknown")
        assert SessionUsage.of(agent.log) == agent.usage


async def test_shell_commands_are_shared_with_one_mark_and_private_with_two(server, home, folder):
    async with running(home, folder) as agent:
        await submit(agent, "!echo shared-$((1+1))")
        await submit(agent, "!!echo private-$((1+1))")
    async with running(home, folder, latest=True) as agent:
        assert not items(agent, TurnEnded)  # they are not taken for a turn that crashed
        await turn(agent, "well?")
    assert "shared-2" in json.dumps(server.requests) and "private" not in json.dumps(server.requests[0]["messages"][1:])


async def test_reload_applies_a_change_and_keeps_the_old_settings_if_it_is_broken(server, home, folder):
    async with running(home, folder) as agent:
        server.write_config(home, agent={"max_turns": 7}, toolsets=["todo"])
        await submit(agent, "/reload")
        home.config.write_text("agent:\n  max_turns: many\n")
        with pytest.raises(HermesError, match=r"line 2: agent.max_turns"):
            await submit(agent, "/reload")
        await turn(agent, "hi")
        assert agent.session.max_steps == 7
    assert [tool["function"]["name"] for tool in server.requests[0]["tools"]] == ["todo"]


@pytest.mark.parametrize("name", ["SOUL.md", "AGENTS.md", "the project's"])
async def test_reload_takes_up_edited_instructions_and_otherwise_keeps_the_prompt(home, folder, name):
    path = folder / "AGENTS.md" if name == "the project's" else home.path / name
    with ModelServer(["One.", "Two.", "Three."]) as server:
        server.write_config(home)
        path.write_text("Indent with tabs.\n")
        async with running(home, folder) as agent:
            await turn(agent, "one")
            (home.folder("memories") / "USER.md").write_text("Likes tea.")  # A new prompt would have this.
            await submit(agent, "/reload")
            await turn(agent, "two")
            path.write_text("Indent with dots.\n")
            await submit(agent, "/reload")
            await turn(agent, "three")
    first, second, third = (request["messages"][0]["content"] for request in server.requests)
    assert first == second and "with tabs" in first
    assert "with dots" in third and "with tabs" not in third


async def test_commands_complete_and_a_typo_gets_the_near_one(server, home, folder):
    async with running(home, folder) as agent:
        assert complete(agent, "/exi")[0].text == "/quit"
        assert [found.text for found in complete(agent, "/mouse of")] == ["/mouse off"]
        with pytest.raises(HermesError, match="Did you mean /help"):
            await submit(agent, "/hlep")
        await submit(agent, "/etc/hosts is a path")
        await agent.session.wait()
    assert server.requests[0]["messages"][-1]["content"] == "/etc/hosts is a path"


async def test_the_users_own_command_is_marked_as_theirs_while_it_runs(server, home, folder, monkeypatch):
    seen = []

    def note(tracker, call, at):
        seen.append(at)

    monkeypatch.setattr(Tracker, "begin_user_command", note)
    monkeypatch.setattr(Tracker, "end_user_command", note)
    async with running(home, folder) as agent:
        await run_user_command(agent, f"{sys.executable} -c 'import time; print(time.time_ns())'", shared=False)
    started, ended = seen
    assert started < int(items(agent, ToolResult)[0].text) < ended


async def test_the_log_file_hides_the_secrets_of_every_open_session(server, home, folder, tmp_path, monkeypatch):
    keys = ["Zq81xW0pLm47Tt9vKd23", "Hn52cR7yBe90Uu3aFs64"]
    handler = logging.FileHandler(tmp_path / "log")
    monkeypatch.setattr(logging.getLogger(), "handlers", [handler])
    monkeypatch.setenv("OPENROUTER_API_KEY", keys[0])
    with closing(handler):
        async with running(home, folder):
            monkeypatch.setenv("OPENROUTER_API_KEY", keys[1])
            async with running(home, folder):
                logging.getLogger("a").error("both open: %s and %s", *keys)
            logging.getLogger("a").error("one just closed: %s and %s", *keys)
    text = (tmp_path / "log").read_text()
    assert text.count("[hidden secret") == 4 and not any(key in text for key in keys)


async def test_a_session_does_not_displace_the_mask_that_the_store_was_given(server, home, folder):
    with closing(Database(home, lambda text: text.replace("walrus", "*"))) as database:
        opened = LockedSession(database, new_session(folder, "cli"))
        agent = Agent(load_config(home), Options(home), opened, Policy("api", ()))
        await agent.close()
        assert database.mask("a walrus") == "a *"

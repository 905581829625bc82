"""The chat screen and its dialogs, as a user drives them."""

import pytest

from hermes_tui.commands import table
from hermes_tui.core.items import ToolResult, TurnEnded
from hermes_tui.tui import actions
from hermes_tui.tui.widgets import question
from tests.support.agent import items, titled, until
from tests.support.app import opened_app, say, settled, shows
from tests.support.model_server import Hold, ModelServer, Reply, call
from tests.support.snapshot import shows_snapshot

USAGE = {"prompt_tokens": 3000, "completion_tokens": 200}
TOUCH = Reply(calls=[call("terminal", command="touch made")], usage=USAGE)


@pytest.fixture
def folder(home):
    path = home.path.parent / "project"
    path.mkdir()
    return path


@pytest.fixture
def server(home):
    with ModelServer() as server:
        server.write_config(home, model={"pricing": {"input": 3, "output": 15}})
        yield server


@pytest.fixture
def eager(monkeypatch):
    """Questions take keys at once."""
    monkeypatch.setattr(question, "SHOWN_FOR_S", 0)
    monkeypatch.setattr(question, "PAUSE_S", 0.01)


@pytest.mark.parametrize("size", [(80, 24), (120, 40)])
async def test_a_turn_with_tools(server, home, folder, size):
    todos = [{"id": "1", "content": "Write the note", "status": "completed"}]
    calls = [call("todo", todos=todos), call("write_file", path="note.md", content="# Hello\n")]
    title = Reply("Writing a note", usage=USAGE)
    server.script = titled(Reply(calls=calls, usage=USAGE), Reply("I wrote **note.md**.", usage=USAGE), title=title)
    async with opened_app(home, folder, size) as pilot:
        await shows_snapshot(pilot.app, f"welcome-{size[0]}")
        await say(pilot, "Write a note")
        await shows(pilot, "I wrote note.md.")
        await until(pilot.app.agent.recorder.changed_files)
        await settled(pilot)
        await shows_snapshot(pilot.app, f"turn-{size[0]}")


@pytest.mark.parametrize(("name", "key"), [("palette", "ctrl+p"), ("keys", "f1"), ("models", "ctrl+l")])
async def test_dialogs_open_and_close(server, home, folder, monkeypatch, name, key):
    few = [table.Command("first", "Do one thing", None), table.Command("second", "Do another", None)]
    monkeypatch.setattr(actions, "commands", lambda agent: few)  # so that a new command changes no picture
    async with opened_app(home, folder) as pilot:
        await pilot.press(key)
        await shows(pilot, "Esc closes")
        await shows_snapshot(pilot.app, name)
        await pilot.press("escape", "h", "i")
        assert pilot.app.chat.prompt.text == "hi"


async def test_the_palette_runs_a_command(server, home, folder):
    async with opened_app(home, folder) as pilot:
        await pilot.press("ctrl+p")
        await shows(pilot, "Esc closes")
        await pilot.press(*"/status", "enter")
        await shows(pilot, "Approvals")


@pytest.mark.parametrize(("keys", "status"), [("y", "ok"), ("2", "ok"), ("n", "denied"), ("5 n o p e enter", "denied")])
async def test_an_approval_is_answered_from_the_keyboard(server, home, folder, eager, keys, status):
    server.script = titled(TOUCH, "Over.")
    async with opened_app(home, folder) as pilot:
        await say(pilot, "Make a file")
        await shows(pilot, "Esc stops the turn")
        await shows_snapshot(pilot.app, "approval")
        await pilot.press(*keys.split())
        await shows(pilot, "Over.")
        (result,) = items(pilot.app.agent, ToolResult)
        assert (result.status, (folder / "made").exists()) == (status, status == "ok")
        assert ("nope" in result.text) == keys.startswith("5")


async def test_keys_typed_as_an_approval_appears_go_to_the_draft(server, home, folder, monkeypatch):
    monkeypatch.setattr(question, "PAUSE_S", 60)
    server.script = titled(TOUCH)
    async with opened_app(home, folder) as pilot:
        await say(pilot, "Make a file")
        await shows(pilot, "Yes, once")
        await pilot.press(*"yes1")
        assert pilot.app.chat.prompt.text == "yes1" and pilot.app.agent.session.question
        await pilot.press("escape")
        await shows(pilot, "Yes, once", present=False)
    assert not (folder / "made").exists()


@pytest.mark.parametrize("keys", ["t r", "ctrl+r", "ctrl+f"])
async def test_no_pause_lets_an_approval_take_keys_from_a_draft_or_a_search(server, home, folder, eager, keys):
    server.script = titled(Reply(calls=TOUCH.calls, hold=(hold := Hold())), "Over.")
    async with opened_app(home, folder) as pilot:
        chat = pilot.app.chat
        await say(pilot, "Make a file")
        await pilot.press(*keys.split())
        await until(chat.questions.is_user_occupied)
        hold.release()
        await until(lambda: chat.questions.box and chat.questions.box.is_offered)
        await pilot.pause(5 * question.PAUSE_S)
        await pilot.press("y", "1")
        typed = chat.transcript.search.query if chat.transcript.search else chat.prompt.text
        assert typed.endswith("y1") and chat.agent.session.question
        await pilot.press("ctrl+x", "y")
        await shows(pilot, "Over.")
        assert (folder / "made").exists() and chat.prompt.text == ("try1" if keys == "t r" else "")


async def test_an_approval_takes_keys_once_the_draft_is_gone(server, home, folder, eager):
    server.script = titled(Reply(calls=TOUCH.calls, hold=(hold := Hold())))
    async with opened_app(home, folder) as pilot:
        await say(pilot, "Make a file")
        await pilot.press("a")
        hold.release()
        await shows(pilot, "Ctrl+X to answer")
        await pilot.press("backspace")
        await shows(pilot, "Esc stops the turn")


async def test_a_question_takes_a_typed_answer(server, home, folder, eager):
    ask = call("clarify", question="Which [b]database?", choices=["SQLite", "[/x] 删除旧文件 ⚠️"])
    server.script = titled(Reply(calls=[ask], usage=USAGE), "Over.")
    async with opened_app(home, folder, (40, 20)) as pilot:
        await say(pilot, "Ask me")
        await shows(pilot, "Esc stops")
        await shows_snapshot(pilot.app, "question")
        await pilot.press("3", *"Redis", "enter")
        await shows(pilot, "Over.")
        assert "Redis" in items(pilot.app.agent, ToolResult)[0].text


async def test_waiting_messages_are_shown_and_can_be_taken_back_or_dropped(server, home, folder):
    server.script = titled(Reply(["Working", Hold()]))
    async with opened_app(home, folder) as pilot:
        await say(pilot, "Start")
        await shows(pilot, "Writing")
        await say(pilot, "Use tabs")
        await say(pilot, "Then test it", "tab")
        await shows(pilot, "queued")
        await shows_snapshot(pilot.app, "queue")
        await say(pilot, "/queue")
        await shows(pilot, "Waiting messages")
        await pilot.press("enter")
        await shows(pilot, "Send now")
        await pilot.press(*"drop", "enter")
        await shows(pilot, "Use tabs", present=False)
        await pilot.press("alt+up")
        assert pilot.app.chat.prompt.text == "Then test it" and not pilot.app.agent.session.inbox.waiting()
        await pilot.press("escape")
        await settled(pilot)
        assert items(pilot.app.agent, TurnEnded) == [TurnEnded("interrupted")]


async def test_a_theme_is_previewed_and_saved_only_when_chosen(server, home, folder):
    async with opened_app(home, folder) as pilot:
        for last_key in ("escape", "enter"):
            await say(pilot, "/theme")
            await shows(pilot, "Esc closes")
            await shows_snapshot(pilot.app, "themes")
            await pilot.press(*"terminal")
            await until(lambda: pilot.app.palette.name == "terminal")
            await pilot.press(last_key)
            await shows(pilot, "Esc closes", present=False)
            assert (
                ("terminal" in home.config.read_text())
                == (pilot.app.palette.name == "terminal")
                == (last_key == "enter")
            )


async def test_keys_are_rebound_in_the_config(server, home, folder):
    server.write_config(home, keys={"app.palette": "Ctrl+K", "app.pallete": "f6", "app.help": "ctrl+nonsense"})
    async with opened_app(home, folder) as pilot:
        await shows(pilot, "app.palette?")
        await shows(pilot, "ctrl+nonsense")
        await pilot.press("ctrl+k")  # the editor's, until now
        await shows(pilot, "Commands")


async def test_a_message_that_cannot_be_sent_goes_back_in_the_prompt(server, home, folder):
    async with opened_app(home, folder) as pilot:
        await say(pilot, "!")
        await shows(pilot, "Give a command")
        assert pilot.app.chat.prompt.text == "!"


async def test_the_last_answer_is_saved_without_overwriting(server, home, folder):
    server.script = titled("The **answer**.")
    async with opened_app(home, folder) as pilot:
        await say(pilot, "Ask")
        await shows(pilot, "The answer.")
        await settled(pilot)
        for expected in ("Saved the last answer", "Cannot save"):
            await say(pilot, "/copy out.md")
            await shows(pilot, expected)
    assert (folder / "out.md").read_text() == "The **answer**.\n"


async def test_clear_asks_before_it_stops_a_turn(server, home, folder):
    server.script = titled(Reply(["Working", Hold()]))
    async with opened_app(home, folder) as pilot:
        await say(pilot, "Start")
        await shows(pilot, "Working")
        for key in "ny":
            assert pilot.app.agent.session.busy
            await say(pilot, "/clear")
            await shows(pilot, "Stop it and change sessions?")
            await pilot.press(key)
            await shows(pilot, "Stop it and change sessions?", present=False)
        await shows(pilot, "Working", present=False)


async def test_words_after_a_command_that_takes_none_stop_it(server, home, folder):
    server.script = titled("The answer.")
    async with opened_app(home, folder) as pilot:
        await say(pilot, "Ask")
        await shows(pilot, "The answer.")
        await settled(pilot)
        await say(pilot, "/clear the cache please")
        assert "The answer." in await shows(pilot, "/clear takes no arguments")
        await say(pilot, "/find answer")
        await until(lambda: (search := pilot.app.chat.transcript.search) and search.query == "answer")


@pytest.mark.parametrize(
    ("kind", "text"),
    [("approval", "why not 2"), ("approval", "/tmp is better"), ("clarify", "no, 2 of them"), ("clarify", "/login")],
)
async def test_typing_at_a_question_starts_a_typed_answer(server, home, folder, eager, kind, text):
    ask = Reply(calls=[call("clarify", question="Which?", choices=["This", "That"])])
    server.script = titled(TOUCH if kind == "approval" else ask, "Over.")
    async with opened_app(home, folder) as pilot:
        await say(pilot, "Go")
        await shows(pilot, "Esc stops the turn")
        await pilot.press(*text, "enter")
        await shows(pilot, "Over.")
        assert text in items(pilot.app.agent, ToolResult)[0].text and not (folder / "made").exists()


async def test_a_command_typed_at_an_approval_runs_and_answers_nothing(server, home, folder, eager):
    server.script = titled(TOUCH, "Over.")
    async with opened_app(home, folder) as pilot:
        agent = pilot.app.agent
        await say(pilot, "Go")
        await shows(pilot, "Esc stops the turn")
        await pilot.press(*"/budget", "enter")
        await shows(pilot, "No budget is set")
        assert agent.session.question
        await pilot.press(*"/stop", "enter")
        await until(lambda: items(agent, TurnEnded))
        assert items(agent, TurnEnded) == [TurnEnded("interrupted")] and not (folder / "made").exists()


async def test_a_broken_theme_leaves_the_one_in_use(server, home, folder):
    (home.folder("themes") / "wrong.yaml").write_text("colors: {}")
    async with opened_app(home, folder) as pilot:
        assert [found.label for found in table.complete(pilot.app.agent, "/theme wr")] == ["wrong"]
        await say(pilot, "/theme")
        await shows(pilot, "Esc closes")
        await pilot.press("down", "down", *"wrong", "enter")
        await shows(pilot, "Esc closes", present=False)
        await until(lambda: pilot.app.palette.name == "hermes")
        assert "wrong" not in home.config.read_text()


async def test_every_answer_is_in_view_in_a_small_pane(server, home, folder, eager):
    server.script = titled(Reply(calls=[call("terminal", command="python3 -m py_compile " + "long-name-" * 9)]))
    async with opened_app(home, folder, (40, 16)) as pilot:
        await say(pilot, "Go")
        assert "6 Yes, always" in await shows(pilot, "Esc stops")


async def test_stop_ends_a_typed_command(server, home, folder):
    async with opened_app(home, folder) as pilot:
        await say(pilot, "!echo be''gun; sleep 60")
        await shows(pilot, "begun")
        for expected in ("interrupted", "Nothing is running."):
            await say(pilot, "/stop")
            await shows(pilot, expected)

"""How a turn's calls are told."""

import json

import pytest

from hermes_tui.core.events import CallDelta
from hermes_tui.core.items import (
    AssistantMessage,
    CallStarted,
    Entry,
    Mark,
    ToolCall,
    ToolResult,
    TurnEnded,
    Usage,
    UserMessage,
    View,
)
from hermes_tui.tools.builtin.files.diff import diff_view
from hermes_tui.tui.transcript.model import TranscriptModel


def step(name, title, text="", summary="", status="ok"):
    """Return the entries of one call. Its id is always the same, as it is with some servers."""
    return [
        AssistantMessage(calls=[ToolCall("0", name, json.dumps({"path": title}))]),
        CallStarted("0", name, title),
        ToolResult("0", name, text, status, view=View(title, summary)),
    ]


def edit(*changes):
    return ToolResult(
        "e", "patch", "", view=diff_view(changes), data={"changed": [f"/w/{each[0]}" for each in changes]}
    )


def told(app):
    return [" ".join(row.split()) for row in app.rows if row.strip()]


LOOKUPS = [
    UserMessage("go"),
    *step("read_file", "src/a.py", "a needle"),
    *step("read_file", "gone.py", "No such file: gone.py", "No such file: gone.py", "error"),
    *step("terminal", "sed -n '1,20p' b.py", "b"),
    *step("search_files", "total", "a.py:1"),
    *step("read_file", "src/a.py", "more"),
]


async def test_reads_and_searches_fold_into_one_line_live_and_resumed(reader):
    expected = ["› go", "✓ Read 2 files, searched once a.py, b.py ▸", "✗ Could not read gone.py No such file ▸"]
    async with reader() as app:
        await app.record(*LOOKUPS)
        assert told(app) == expected
    async with reader(*LOOKUPS) as app:
        assert told(app) == expected
        await app.pilot.click(offset=app.where("Read 2"))
        await app.settle()
        assert "✓ Searched for total ▸" in told(app) and "needle" not in app.text


async def test_find_looks_inside_a_folded_group(reader):
    async with reader(*LOOKUPS) as app:
        app.view.find("needle")
        await app.settle()
        assert "a needle" in app.text and "1 of 1" in app.text


async def test_a_command_shows_its_last_lines_and_more_when_it_fails(reader):
    output = "\n\n".join(f"line {n}" for n in range(30))
    items = [
        *step("terminal", "make", output, "59 lines"),
        *step("terminal", "true", "(no output)", "no output"),
        *step("terminal", "pytest", f"{output}\n[Exit code 1.]", "exit 1", "error"),
    ]
    async with reader(*items) as app:
        assert told(app) == [
            "✓ Ran make 59 lines ▸",
            *(f"│ line {n}" for n in range(27, 30)),
            "✓ Ran true",
            "✗ Ran pytest exit 1 ▸",
            *(f"│ line {n}" for n in range(20, 30)),
        ]


async def test_parallel_calls_keep_the_models_order(reader):
    calls = [ToolCall(name, "web_search", json.dumps({"query": name})) for name in "abc"]
    async with reader() as app:
        await app.record(AssistantMessage(calls=calls), CallStarted("c", "web_search", "c"))
        assert told(app) == ["● Searching the web for c"]
        await app.record(CallStarted("a", "web_search", "a"), ToolResult("b", "web_search", "", "denied"))
        assert [row.split(" for ")[1][0] for row in told(app)] == ["a", "b", "c"]


async def test_an_edit_shows_the_problems_that_it_introduced(reader):
    result = edit(("a.py", "", "f()\n"))
    result.view.summary += " · 1 problem"
    result.data["problems"] = ["a.py:1: undefined name 'f'"]
    async with reader(result) as app:
        assert told(app) == ["✓ Edited a.py +1 · 1 problem ▾", "1 + f()", "│ a.py:1: undefined name 'f'"]


async def test_a_refused_write_is_not_told_as_done(reader):
    view = diff_view([("a.py", None, "1\n")])
    view.title = "a.py"
    async with reader(ToolResult("w", "write_file", "The user said no.", "denied", view=view)) as app:
        assert told(app)[0].startswith("⊘ Did not write a.py")


async def test_a_long_diff_shows_its_start(reader):
    async with reader(edit(("big.py", None, "".join(f"x{n}\n" for n in range(60))))) as app:
        assert told(app)[0] == "✓ Created big.py +60 ▸"
        assert told(app)[-2:] == ["14 + x13", "▸ 46 more lines"]


async def test_a_changed_file_opens_its_diff_by_click_or_key(reader):
    items = [UserMessage("go"), edit(("src/a.py", "1\n", "2\n")), edit(("b.py", "1\n", None), ("c.py", None, "1\n"))]
    async with reader(*items, TurnEnded("done")) as app:
        assert told(app)[-1] == "─ Changed a.py, b.py, c.py · 0.0s"
        for words in ("src/a.py", "c.py  +1", "2 files", "b.py, c.py", "Edited"):
            await app.pilot.click(offset=app.where(words))
        await app.enter()
        await app.press("up", "up", "d")
        assert app.heard == ["src/a.py", "c.py", "", "/w/b.py", "src/a.py"]


@pytest.mark.parametrize(("outcome", "time"), [("done", "2m 05s"), ("crashed", "40s")])
def test_a_stored_turn_ends_with_its_files_time_and_cost(outcome, time):
    changes = Mark("changes", {"changed": [f"/w/{n}" for n in range(4)], "title": "4 files", "summary": "", "diff": ""})
    timed = [
        (0, Usage("p", "m", "title", cost=5)),
        (100, UserMessage("go")),
        (110, Usage("p", "m", cost=0.25)),
        (120, UserMessage("steering")),
        (130, changes),
        (140, Usage("p", "m", cost=0.5)),
        (140, AssistantMessage("Done.")),
        (225, TurnEnded(outcome)),
        (300, UserMessage("next")),
    ]
    model = TranscriptModel(reversed([Entry(n, at, item) for n, (at, item) in enumerate(timed, 1)]))
    assert model.get(-1).text == f"Changed 4 files · {time} · $0.75"


async def test_a_long_write_names_its_path_wherever_that_comes(reader):
    async with reader() as app:
        await app.handle_event(CallDelta(0, "write_file", '{"content": "one\\'))
        assert told(app)[0] == "● Writing a file 1 line, 17 B so far"
        await app.handle_event(
            CallDelta(0, "write_file", 'ntwo", "pa'), CallDelta(0, "write_file", 'th": "\\u00e9.py"')
        )
        assert told(app)[0].startswith("● Writing é.py 2 lines")

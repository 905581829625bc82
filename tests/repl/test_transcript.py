from hermes_tui.core.items import AssistantMessage, CallStarted, Entry, Mark, ToolCall, ToolResult, View
from hermes_tui.repl.output import LineOutput
from hermes_tui.repl.transcript import EventPrinter


def test_calls_are_told_in_plain_words_and_in_the_models_order(capfd):
    printer = EventPrinter(LineOutput(lambda error: None))
    for item in (
        AssistantMessage(calls=[ToolCall("a", "read_file"), ToolCall("b", "read_file"), ToolCall("c", "terminal")]),
        CallStarted("b", "read_file", "b.py"),
        CallStarted("a", "read_file", "a.py"),
        ToolResult("b", "read_file", "", view=View("b.py", "2 lines")),
        ToolResult("a", "read_file", "", view=View("a.py", "1 line")),
        CallStarted("c", "terminal", "make"),
        ToolResult("c", "terminal", "no rule\n[Exit code 2.]", "error", view=View("make", "exit 2")),
        Mark("changes", {"title": "a.o", "summary": "+1 -0"}),
    ):
        printer.handle_event(Entry(1, 0, item))
    assert capfd.readouterr().out.splitlines() == [
        "Reading a.py: 1 line",
        "Read b.py: 2 lines",
        "Running make: failed, exit 2",
        "  no rule",
        "Changed a.o: +1 -0",
    ]

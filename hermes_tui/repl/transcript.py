"""Prints a session's events as lines."""

from __future__ import annotations

from itertools import islice

from hermes_tui.core.call_words import (
    COMMAND_TOOLS,
    DONE_LINES,
    FAILED_LINES,
    describe_in_one_line,
    describe_pending,
    lookup_kind,
    path_being_written,
)
from hermes_tui.core.events import Activity, CallDelta, Event, ReasoningDelta, Retrying, TextDelta, ToolOutput
from hermes_tui.core.items import (
    COMMAND_CHANGES,
    SIDE_ANSWER,
    AssistantMessage,
    CallStarted,
    Entry,
    Item,
    Mark,
    Notice,
    ToolResult,
    TurnEnded,
    UserMessage,
)
from hermes_tui.core.protocols import Log
from hermes_tui.repl.output import LineOutput
from hermes_tui.runtime.turn_summary import TurnFollower, TurnSummary
from hermes_tui.util.text import cut_middle, last_lines, one_line, shown_output, strip_escapes

TAIL_ITEMS = 12
TAIL_CHARS = 4000  # Each earlier message is cut to this length.
_STATUS = {"ok": "done", "error": "failed", "unknown": "result unknown"}


class EventPrinter:
    def __init__(self, output: LineOutput) -> None:
        self._output = output
        self.typed = ""  # This line is on the screen already, so a message with the same text is not printed.
        self._speaking = False
        self._thinking = False
        self._open_call = ""  # This call's line is waiting for its result.
        self._unprinted: list[str] = []  # These calls of the last reply have no line yet. They are in its order.
        self._finished: dict[str, ToolResult] = {}  # These calls ended before an earlier one.
        self._turns = TurnFollower()
        self.last_turn: TurnSummary | None = None
        self._shells: dict[str, bool] = {}  # Each of the user's running commands maps to whether it has printed.
        self._activity = ""

    def tail(self, log: Log) -> None:
        """Print the end of a stored conversation."""
        told = (item for _, _, item in log.backwards() if _is_printed(item))
        items = list(islice(told, TAIL_ITEMS + 1))
        if len(items) > TAIL_ITEMS:
            self._output.line("Earlier messages are left out. /export saves them all.", "muted")
        for item in reversed(items[:TAIL_ITEMS]):
            if isinstance(item, UserMessage):
                item = UserMessage(cut_middle(item.text, TAIL_CHARS), item.images)
            elif isinstance(item, AssistantMessage):
                item = AssistantMessage(cut_middle(item.text, TAIL_CHARS))
            self._item(item)

    def handle_event(self, event: Event) -> None:
        if isinstance(event, Entry):
            self.last_turn = self._turns.add(event)
        match event:
            case Entry(item=item) | (TurnEnded() as item):
                self._item(item)
            case TextDelta(text):
                self._say(text)
            case ReasoningDelta() if not (self._thinking or self._speaking):
                self._thinking = True
                self._output.line("Thinking.", "muted")
            case CallDelta(_, name, text) if name != self._activity:
                self._activity = name
                self._output.line(f"{one_line(' '.join(describe_pending(name, path_being_written(text))))}.", "muted")
            case Retrying(reason, delay, attempt, attempts):
                void = " The reply so far is dropped." if self._speaking else ""
                self._speaking = False
                self._output.line(f"{reason}{void} Trying again in {delay:.0f} s ({attempt} of {attempts}).", "warn")
            case Activity(text) if text and _subject(text) != self._activity:
                self._activity = _subject(text)
                self._output.line(one_line(text), "muted")
            case ToolOutput(call_id, text) if call_id in self._shells:
                self._shells[call_id] = True
                self._output.write(strip_escapes(text))

    def _item(self, item: Item) -> None:
        match item:
            case UserMessage(text, images):
                if not self.typed or text.split() != self.typed.split():
                    self._output.line(f"> {text}", "title")
                self.typed = ""
                for image in images:
                    self._output.line(f"Attached {image.name or 'an image'}.", "muted")
            case AssistantMessage(text):
                if not self._speaking:
                    self._say(text)
                if self._speaking:
                    self._output.end_line()
                self._speaking = self._thinking = False
                self._unprinted = [call.id for call in item.calls]
            case CallStarted(call_id, "shell"):
                self._shells[call_id] = False
            case CallStarted(call_id, name, title) if not self._open_call and call_id not in self._unprinted[1:]:
                self._output.end_line()
                self._output.write(describe_in_one_line(name, title, "running", 140), "accent")
                self._open_call = call_id
                self._output.mark()
            case ToolResult() if item.call_id in self._shells:
                if not self._shells.pop(item.call_id) and item.view.body:
                    self._output.line(strip_escapes(item.view.body).rstrip())
                self._result(item)
            case ToolResult():
                self._finish_call(item)
            case Mark(kind, data) if kind == COMMAND_CHANGES:
                self._output.line(one_line(f"Changed {data['title']}: {data['summary']}").removesuffix(":"), "accent")
            case Mark(kind, data) if kind == SIDE_ANSWER:
                self._output.line(data["title"], "title" if data["level"] == "info" else "warn")
                if data["text"]:
                    self._output.line(data["text"])
            case Notice(text, "info"):
                self._output.line(text, "muted")
            case Notice(text, level):
                self._output.line(f"{level.title()}: {text}", "warn" if level == "warning" else "bad")
            case TurnEnded(outcome, detail):
                self._speaking = self._thinking = False
                self._activity = self._open_call = ""
                self._unprinted = []
                if outcome == "failed":
                    self._output.line(f"Error: {detail}", "bad")
                elif outcome != "done":
                    self._output.line(detail or "Interrupted.", "warn")

    def _say(self, text: str) -> None:
        if not self._speaking:
            if not (text := text.lstrip()):
                return
            self._speaking = True
            self._output.end_line()
            self._output.write("Hermes: ", "title")
        self._output.write(text.replace("\r", ""))  # A line end may be split over two pieces.

    def _finish_call(self, result: ToolResult) -> None:
        """Print a call's result.

        Calls run side by side, but each gets one line, in the model's order. Only the first keeps its line open.
        """
        if result.call_id not in self._unprinted:
            self._unprinted.insert(0, result.call_id)
        self._finished[result.call_id] = result
        while self._unprinted and self._unprinted[0] in self._finished:
            result = self._finished.pop(self._unprinted.pop(0))
            is_open = result.call_id == self._open_call
            self._open_call = "" if is_open else self._open_call
            self._result(result, headed=is_open and self._output.at_mark)

    def _result(self, result: ToolResult, *, headed: bool = False) -> None:
        if not headed:
            self._output.end_line()
            self._output.write(describe_in_one_line(result.name, result.view.title, result.status, 140), "accent")
        summary = result.view.summary
        status = _STATUS.get(result.status, result.status)
        if result.status == "error":
            summary = summary or result.text
        # The status is given in words, never in colour alone.
        if not summary or (result.status != "ok" and status not in summary):
            summary = f"{status}, {summary}".removesuffix(", ")
        self._output.write(f": {one_line(summary, 160)}", "muted" if result.status == "ok" else "bad")
        self._output.end_line()
        if result.name in COMMAND_TOOLS and result.status in ("ok", "error") and not result.is_user_command:
            self._print_last_lines(result)

    def _print_last_lines(self, result: ToolResult) -> None:
        if result.view.summary != "no output" and not (
            result.status == "ok" and lookup_kind(result.name, result.view.title)
        ):
            for line in last_lines(shown_output(result.text), DONE_LINES if result.status == "ok" else FAILED_LINES):
                self._output.line(f"  {line[:200]}", "muted")


def _subject(activity: str) -> str:
    """Return an activity without its figures, so that progress is printed once."""
    return "".join(filter(str.isalpha, activity))


def _is_printed(item: Item) -> bool:
    if isinstance(item, TurnEnded):
        return item.outcome != "done"
    if isinstance(item, Mark):
        return item.kind == SIDE_ANSWER
    return isinstance(item, UserMessage | ToolResult) or (isinstance(item, AssistantMessage) and bool(item.text))

"""The blocks for tool calls. Each says in one line what was done, shows what matters most, and opens to the rest."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hermes_tui.core.call_words import (
    COMMAND_TOOLS,
    DONE_LINES,
    FAILED_LINES,
    USER_COMMAND,
    Lookup,
    describe_call,
    describe_pending,
    path_being_written,
)
from hermes_tui.core.items import Json, ToolResult, View
from hermes_tui.tui.transcript.blocks import MARGIN, Block, HeaderLine, count_spans
from hermes_tui.tui.transcript.lines import Line, Part, Span, Spans, clip, gutter, indent, plain_parts, sanitize
from hermes_tui.util.diff import FILE_HEADING
from hermes_tui.util.text import format_duration, format_size, last_lines, one_line, pluralise, shown_output

if TYPE_CHECKING:
    from hermes_tui.tui.transcript.diff import Diff

LIVE_LINES = 5
LIVE_CHARS = 32_000  # This much of a running call's output is kept. Its result brings the rest.
SHORT_DIFF_LINES = 30  # A diff up to this length is shown whole.
PREVIEW_DIFF_LINES = 14
MAX_TODOS = 10
SLOW_S = 2  # A command that takes this long shows its time.
TODO_SIGNS = {
    "completed": ("✓", "good"),
    "in_progress": ("▸", "accent"),
    "cancelled": ("✗", "muted"),
    "pending": ("·", "muted"),
}
# These lines are not drawn, so a search skips them.
_DIFF_HEADS = re.compile(r"^(?:--- |\+\+\+ |@@ |diff --git ).*", re.MULTILINE)
_OUTPUT_SIZE = re.compile(r"no output|[\d,]+ lines?")
_FILE_COUNT = re.compile(r"^\d+ files ")
_STARTED = "started job_"  # The summary of a command that was sent to the background starts with this.
_ESCAPES = {"n": "\n", "t": "\t", "r": ""}
_SIGNS = {
    "running": ("●", "primary"),
    "ok": ("✓", "good"),
    "error": ("✗", "bad"),
    "denied": ("⊘", "warn"),
    "interrupted": ("■", "muted"),
    "unknown": ("?", "warn"),
}


@dataclass(frozen=True, slots=True)
class OutputTail:
    """The last lines of a call's output, cut rather than wrapped so that the card keeps its height."""

    text: str
    has_failed: bool = False

    def render(self, width: int) -> list[Line]:
        edge = gutter("  │ ", "bad" if self.has_failed else "rule")
        lines = (sanitize(line[: width * 4]) for line in self.text.split("\n"))
        return [Line(clip((*edge, Span(line, "" if self.has_failed else "muted")), width)) for line in lines]


@dataclass(frozen=True, slots=True)
class FullTitle:
    """A call's whole title, which is drawn only when the header has no room for it."""

    header: HeaderLine
    parts: tuple[Part, ...]
    text: str = ""

    def render(self, width: int) -> list[Line]:
        if self.header.render(width)[0].text == self.header.text:
            return []
        return [line for part in self.parts for line in part.render(width)]


class ToolCard(Block):
    """One tool call. It is "waiting", and not drawn, while it only keeps its place among parallel calls."""

    compact = True

    def __init__(self, name: str, title: str, folder: Path | None = None) -> None:
        self.name = name
        self.status = "waiting"
        self.group: LookupGroup | None = None
        self._view = View(title)
        self._folder = folder
        self._started_at: float | None = None
        self._seconds = 0.0
        self._todos: list[Json] = []
        self._problems: list[str] = []  # An edit introduced these.

    @classmethod
    def of_changes(cls, data: Json, folder: Path | None) -> ToolCard:
        """Return the card for what a command changed, which looks like a file tool's."""
        card = cls("patch", data["title"], folder)
        card.finish(ToolResult("", "patch", "", view=View("", data["summary"], data["diff"], "diff")), 0)
        return card

    def start(self, title: str, at: float) -> None:
        self.status = "running"
        self._view.title = title
        self._started_at = at
        self.changed()

    def add(self, output: str) -> None:
        self.status = "running"
        self._view.body = (self._view.body + output)[-LIVE_CHARS:]
        self.changed()

    def finish(self, result: ToolResult, at: float) -> None:
        view = result.view
        self.status = result.status
        if self._started_at is not None and result.status != "unknown":
            self._seconds = at - self._started_at
        summary = view.summary or {"ok": "", "error": one_line(result.text)}.get(result.status, result.status)
        title = view.title or self._view.title
        summary = summary.removesuffix(f": {title}")  # An error such as "No such file: a.py" would name it twice.
        body = view.body or result.text
        if self.name in COMMAND_TOOLS and _OUTPUT_SIZE.fullmatch(summary):
            body = "" if summary == "no output" else body
            summary = summary if len(last_lines(body, DONE_LINES + 1)) > DONE_LINES else ""
        if result.is_user_command and not (result.data["shared"] or result.data.get("in_prompt")):
            summary = f"{summary} · not shared".removeprefix(" · ")
        self._view = View(title, summary, body, view.syntax)
        self._todos = result.data.get("todos", [])
        self._problems = result.data.get("problems", [])
        self.changed()

    def changed(self) -> None:
        super().changed()
        if self.group:
            self.group.changed()

    @property
    def title(self) -> str:
        return self._view.title

    @property
    def empty(self) -> bool:
        return self.status == "waiting" or self.is_folded_away

    @property
    def is_folded_away(self) -> bool:
        group = self.group
        return bool(group and not group.open and not self.open and group.stands_for(self))

    @property
    def foldable(self) -> bool:  # type: ignore[override]
        return bool(self._view.body or self._view.title)

    @property
    def open(self) -> bool:
        if self.open_override is not None:
            return self.open_override
        return self._is_short_diff or (self.name == USER_COMMAND and self.status != "running")

    @property
    def text(self) -> str:
        return self._body() or self._view.title

    @property
    def searchable_text(self) -> str:
        body = _DIFF_HEADS.sub("", self._body()) if self._is_diff else self._body()
        return f"{self._header().text}\n{body}"

    @property
    def changed_file(self) -> str | None:
        if not (head := self._file_head()):
            return None
        return "" if head[3] else head[1] if head[2] == "/dev/null" else head[2]

    @property
    def _is_diff(self) -> bool:
        return self._view.syntax == "diff"

    @property
    def _is_short_diff(self) -> bool:
        return self._is_diff and len(self._view.body) < 8000 and self._view.body.count("\n") <= SHORT_DIFF_LINES

    def build(self) -> list[Part]:
        header = self._header()
        if self.open:
            parts = [header, *self._title_in_full(header), *indent(self._body_parts(), MARGIN, MARGIN)]
        else:
            parts = [header, *self._preview()]
        if self._problems and self._file_head():
            parts.append(OutputTail("\n".join(self._problems), has_failed=True))
        is_listed = self.group and self.group.open and self.group.stands_for(self)
        return indent(parts, MARGIN, MARGIN) if is_listed else parts

    def _file_head(self) -> re.Match[str] | None:
        """Return the first file's old and new name in a file tool's diff, and a tab if there are more files."""
        is_edit = self._is_diff and self.name in ("patch", "write_file")
        return FILE_HEADING.match(self._view.body) if is_edit else None

    def _header(self) -> HeaderLine:
        sign, sign_style = _SIGNS.get(self.status, _SIGNS["unknown"])
        verb, subject = self._describe()
        is_dim = bool(self.group) and self.status in ("ok", "running")
        start = (
            *gutter(f"{sign} ", "muted" if is_dim and self.status == "ok" else sign_style),
            Span(verb, "muted" if is_dim else "bold"),
        )
        file = self.changed_file
        style = "muted" if is_dim else "secondary" if file is None else "file"
        title = (Span(" "), Span(one_line(subject, 400), style)) if subject else ()
        fold = gutter(" ▾" if self.open else " ▸", "muted") if self._view.body else ()
        return HeaderLine(start, title, self._summary() + fold, () if file is None else (file,))

    def _describe(self) -> tuple[str, str]:
        if self.name == "terminal" and self._view.summary.startswith(_STARTED):
            return "Started", self._view.title
        if self.status != "ok" or not (head := self._file_head()):
            return describe_call(self.name, self._view.title, self.status)
        old, new, has_more = head.groups()
        if has_more:
            count = _FILE_COUNT.match(self._view.summary)
            return "Changed", count[0].strip() if count else self._view.title
        if "/dev/null" in (old, new):
            return ("Created", new) if old == "/dev/null" else ("Deleted", old)
        return ("Edited", new) if old == new else ("Moved", f"{old} → {new}")

    def _summary(self) -> Spans:
        summary = one_line(self._view.summary).replace(_STARTED, "job_")
        if self._is_diff and self.status == "ok":
            return count_spans(_FILE_COUNT.sub("", summary))
        style = "muted" if self.status in ("ok", "running") else _SIGNS.get(self.status, _SIGNS["unknown"])[1]
        spans = [Span(f"  {summary}", style)] if summary else []
        if self._seconds >= SLOW_S and self.name in (*COMMAND_TOOLS, "delegate_task"):
            spans.append(Span(f"{' · ' if spans else '  '}{format_duration(self._seconds)}", "muted"))
        return tuple(spans)

    def _preview(self) -> list[Part]:
        """Return what the card shows under its header while it is folded."""
        if self._is_diff:
            return [] if self.open_override is False else self._start_of_diff()
        if self._todos:
            return self._new_todos()
        has_failed = self.status == "error"
        if self.status == "running" and not self.group:
            count = LIVE_LINES
        elif self.name in COMMAND_TOOLS and self.status in ("ok", "error", "interrupted"):
            count = FAILED_LINES if has_failed else 0 if self.group else DONE_LINES
        else:
            return []
        lines = last_lines(self._body(), count)
        if not lines or [line.removesuffix(".") for line in lines] == [self._view.summary.removesuffix(".")]:
            return []
        return [OutputTail("\n".join(lines), has_failed)]

    def _start_of_diff(self) -> list[Part]:
        lines = self._body().split("\n")
        shown = [line[:400] for line in lines[: PREVIEW_DIFF_LINES + 3]]  # The headings take three lines.
        more = pluralise(len(lines) - len(shown), "more line") if len(lines) > len(shown) else "the long lines in full"
        parts = indent(self._diff("\n".join(shown)).parts, MARGIN, MARGIN)
        return [*parts, HeaderLine(MARGIN, gutter(f"▸ {more}", "muted"))]

    def _new_todos(self) -> list[Part]:
        """Return the list while nothing on it is done. After that, the header's summary tells the progress."""
        if any(todo["status"] == "completed" for todo in self._todos):
            return []
        rows = [
            HeaderLine(
                MARGIN + gutter(f"{sign} ", style),
                (Span(one_line(todo["content"]), "muted" if style == "muted" else ""),),
            )
            for todo in self._todos[:MAX_TODOS]
            for sign, style in [TODO_SIGNS.get(todo["status"], TODO_SIGNS["pending"])]
        ]
        more = len(self._todos) - len(rows)
        return [*rows, HeaderLine(MARGIN, gutter(f"and {more} more", "muted"))] if more else [*rows]

    def _title_in_full(self, header: HeaderLine) -> list[Part]:
        title = self._view.title.strip()
        parts = indent(plain_parts(title, "secondary"), MARGIN, MARGIN)
        return parts if "\n" in title or len(title) > 400 else [FullTitle(header, tuple(parts))]

    def _body(self) -> str:
        body = self._view.body.replace("\r\n", "\n")
        return body.strip("\n") if self._view.syntax else shown_output(body)

    def _diff(self, text: str) -> Diff:
        from hermes_tui.tui.transcript.diff import Diff

        return Diff(text, self._view.title, self._folder)

    def _body_parts(self) -> list[Part]:
        from hermes_tui.tui.transcript.code import CodeListing

        if not (body := self._body()):
            return []
        return self._diff(body).parts if self._is_diff else CodeListing(self._view.syntax, body).parts()


class LookupGroup(Block):
    """One dim line that stands for a run of reads and searches. Their cards follow it, and show when it is open."""

    compact = True
    foldable = True

    def __init__(self) -> None:
        self._kinds: dict[ToolCard, Lookup] = {}
        self._members: dict[ToolCard, Lookup] | None = None

    def add(self, card: ToolCard, kind: Lookup) -> None:
        self._kinds[card] = kind
        card.group = self
        self.changed()

    def changed(self) -> None:
        super().changed()
        self._members = None

    def set_open(self, opened: bool | None) -> None:
        super().set_open(opened)
        for card in self._kinds:  # They are indented under an open group.
            card.changed()

    def stands_for(self, card: ToolCard) -> bool:
        return card in self.members

    @property
    def members(self) -> dict[ToolCard, Lookup]:
        """Return the cards that the line stands for. A failure keeps its own line, and so does a single call."""
        if self._members is None:
            found = {card: kind for card, kind in self._kinds.items() if card.status in ("ok", "running")}
            self._members = found if len(found) > 1 else {}
        return self._members

    @property
    def empty(self) -> bool:
        return not self.members

    @property
    def text(self) -> str:
        return "\n".join(card.title for card in self.members)

    @property
    def searchable_text(self) -> str:
        return ""  # Its cards are searched instead.

    def build(self) -> list[Part]:
        files = dict.fromkeys(_file_read(card) for card, kind in self.members.items() if kind == "read")
        searches = [card.title for card, kind in self.members.items() if kind == "search"]
        is_running = any(card.status == "running" for card in self.members)
        read, searched = ("reading", "searching") if is_running else ("read", "searched")
        times = {1: "once", 2: "twice"}.get(len(searches), f"{len(searches)} times")
        phrases = [f"{read} {pluralise(len(files), 'file')}"] if files else []
        phrases += [f"{searched} {times}"] if searches else []
        start = (
            *(gutter("● ", "primary") if is_running else gutter("✓ ", "muted")),
            Span(", ".join(phrases).capitalize(), "muted"),
        )
        names = [file.rpartition("/")[2] for file in files] or searches
        listed = () if self.open else (Span(f"  {one_line(', '.join(names), 400)}", "muted italic"),)
        return [HeaderLine(start, listed, gutter(" ▾" if self.open else " ▸", "muted"))]


def _file_read(card: ToolCard) -> str:
    """Return the file that a call reads. In a command, that is the last word before any pipe."""
    return card.title.partition("|")[0].split()[-1].strip("'\"") if card.name == "terminal" else card.title


class PendingToolCard(Block):
    """A long call that the model is still writing. It shows the path, the size so far and the last lines."""

    compact = True

    def __init__(self, name: str) -> None:
        self._name = name
        self._path = ""
        self._end = ""
        self._size = 0
        self._lines = 1

    def add(self, arguments: str) -> None:
        recent = self._end[-500:] + arguments  # The path may come last, or be split between two pieces.
        self._path = self._path or path_being_written(recent)
        self._lines += (self._end[-1:] + arguments).count("\\n")
        self._end = (self._end + arguments)[-LIVE_CHARS:]
        self._size += len(arguments)
        self.changed()

    def clear(self) -> None:
        self._size = 0
        self.changed()

    @property
    def empty(self) -> bool:
        return not self._size

    @property
    def text(self) -> str:
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), self._end[-2000:])

    def build(self) -> list[Part]:
        if self.empty:
            return []
        verb, subject = describe_pending(self._name, self._path)
        start = (*gutter("● ", "primary"), Span(verb, "bold"))
        size = (Span(f"  {pluralise(self._lines, 'line')}, {format_size(self._size)} so far", "muted"),)
        header = HeaderLine(start, (Span(f" {one_line(subject)}", "secondary"),), size)
        return [header, OutputTail("\n".join(self.text.rsplit("\n", LIVE_LINES)[-LIVE_LINES:]))]

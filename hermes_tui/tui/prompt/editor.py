"""The multi-line editor. It draws its own lines: Textual's TextArea has no chips, and is slow to import."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.actions import SkipAction
from textual.binding import Binding
from textual.geometry import Offset, Region
from textual.strip import Strip

from hermes_tui.core.errors import HermesError
from hermes_tui.tui.prompt.buffer import CHIP, Buffer, graphemes
from hermes_tui.tui.terminal.app import CaretWidget
from hermes_tui.util.text import one_line, printable

if TYPE_CHECKING:
    from hermes_tui.tui.prompt.vi import PromptAction, Vi

TAB = "    "
_ALT_KEY = re.compile(r"alt\+(shift\+)?([a-z0-9])")


class WrappedRow(NamedTuple):
    start: int
    end: int


class WrappedText:
    """Soft-wraps the draft, and maps between offsets in its text and cells on the screen.

    `width` leaves out one last column, for the caret or a space at the end of a full row.
    """

    def __init__(self, label: Callable[[str], str]) -> None:
        self._label = label
        self._breaks: dict[str, list[int]] = {}
        self.text = ""
        self.width = 1
        self.rows = [WrappedRow(0, 0)]

    def update(self, text: str, width: int) -> None:
        if (text, width) == (self.text, self.width):
            return
        known = self._breaks if width == self.width else {}
        self.text = text
        self.width = width
        self.rows = []
        self._breaks = {}
        at = 0
        for line in text.split("\n"):
            starts = self._breaks[line] = known.get(line) or self._wrap(line)
            self.rows += [WrappedRow(at + a, at + b) for a, b in zip(starts, [*starts[1:], len(line)], strict=True)]
            at += len(line) + 1

    def locate(self, place: int) -> tuple[int, int]:
        """Return the column and the row of an offset in the text."""
        number = bisect_right(self.rows, place, key=lambda row: row.start) - 1
        return min(self.cells(self.text[self.rows[number].start : place]), self.width), number

    def cells(self, line: str) -> int:
        return self._measure(line)[1][-1]

    def place_at(self, column: int, number: int) -> int:
        start, end = self.rows[number]
        places, columns = self._measure(self.text[start:end])
        wraps = number + 1 < len(self.rows) and self.rows[number + 1].start == end
        return start + places[max(0, min(bisect_right(columns, column) - 1, len(places) - 1 - wraps))]

    def _measure(self, line: str) -> tuple[list[int] | range, list[int] | range]:
        """Return where each grapheme starts, in characters and in cells, and where the last one ends."""
        if line.isascii() and "\t" not in line:
            return range(len(line) + 1), range(len(line) + 1)
        spans = graphemes(line)
        widths = (self._width(line[start], cells) for start, _, cells in spans)
        return [0, *(end for _, end, _ in spans)], [0, *accumulate(widths)]

    def _width(self, character: str, cells: int) -> int:
        if character == "\t":
            return len(TAB)
        return len(self._label(character)) if cells == 1 and CHIP.match(character) else cells

    def _wrap(self, line: str) -> list[int]:
        places, columns = self._measure(line)
        starts = [0]
        first = 0
        while columns[-1] - columns[first] > self.width:
            over = max(bisect_right(columns, columns[first] + self.width) - 1, first + 1)
            space = line.rfind(" ", places[first], places[over] + 1)
            first = bisect_left(places, space + 1) if space >= 0 else over
            starts.append(places[first])
        return starts


GUTTER = 3


def bind(name: str, keys: str, action: str, description: str) -> Binding:
    return Binding(keys, action, description, show=False, id=f"prompt.{name}")


class Editor(CaretWidget, can_focus=True):
    ALLOW_SELECT = False
    BINDING_GROUP_TITLE = "Editing"
    BINDINGS = [
        bind("left", "left,ctrl+b", "move('left')", "Back a character"),
        bind("right", "right", "move('right')", "Forward a character"),
        bind("word_left", "alt+b,ctrl+left,alt+left", "move('word_left')", "Back a word"),
        bind("word_right", "alt+f,ctrl+right,alt+right", "move('word_right')", "Forward a word"),
        bind("line_start", "ctrl+a,home", "move('line_start')", "Start of the line"),
        bind("line_end", "ctrl+e,end", "move('line_end')", "End of the line"),
        bind("start", "alt+less_than_sign,alt+shift+comma", "move('start')", "Start of the draft"),
        bind("end", "alt+greater_than_sign,alt+shift+full_stop", "move('end')", "End of the draft"),
        bind("backspace", "backspace,shift+backspace,ctrl+h", "backspace", "Delete the character before"),
        bind("delete", "delete,ctrl+d", "delete", "Delete the character after"),
        bind("cut_to_space", "ctrl+w", "kill('space_left')", "Cut back to a space"),
        bind("cut_word_left", "alt+backspace,ctrl+backspace", "kill('word_left')", "Cut the word before"),
        bind("cut_word_right", "alt+d,ctrl+delete", "kill('word_right')", "Cut the word after"),
        bind("cut_line_start", "ctrl+u", "kill('line_start', 'left')", "Cut to the start of the line"),
        bind("cut_line_end", "ctrl+k", "kill('line_end', 'right')", "Cut to the end of the line"),
        bind("yank", "ctrl+y", "edit('yank')", "Put back what was cut"),
        bind("undo", "ctrl+underscore,ctrl+minus,ctrl+shift+minus,ctrl+slash", "edit('undo')", "Undo"),
        bind("redo", "alt+underscore,alt+shift+minus,ctrl+shift+z", "edit('redo')", "Redo"),
        bind("unfold", "alt+e", "edit('unfold')", "Unfold a pasted chip"),
    ]
    COMPONENT_CLASSES = {"editor--mark", "editor--muted", "editor--chip"}
    DEFAULT_CSS = """
    Editor {
        height: 1fr;
        & > .editor--mark { color: $primary; text-style: bold; }
        & > .editor--muted { color: $text-muted; }
        & > .editor--chip { color: $primary; background: $panel; }
        &:ansi > .editor--chip { text-style: bold; }
    }
    """

    def __init__(self, changed: Callable[[bool], None], run_action: Callable[[PromptAction], None]) -> None:
        """Call `changed` straight after each move or edit, with whether the text is different.

        `run_action` serves vi's keys that reach beyond the text.
        """
        super().__init__()
        self.buffer = Buffer()
        self.placeholder = ""
        self.vi: Vi | None = None
        self.is_searching = False  # The text is then a query, which vi's keys do not edit.
        self._changed = changed
        self._run_action = run_action
        self._wrapped = WrappedText(self.buffer.label)
        self._caret = Offset()
        self._top = 0
        self._goal: int | None = None  # Up and Down try to keep this column.
        self._shown: list[tuple[str, str]] = []  # Each row in view has a gutter mark and a text.
        self._part_styles: dict[str, Style] = {}

    @property
    def caret(self) -> Offset:
        return self._caret + Offset(GUTTER, -self._top)

    @property
    def rows(self) -> int:
        return max(len(self._shown), 1)

    @contextmanager
    def editing(self) -> Iterator[Buffer]:
        before = self.buffer.text
        self._goal = None
        try:
            yield self.buffer
        except HermesError as error:
            self.notify(str(error), severity="warning", markup=False)
        self.arrange_text()
        self._changed(self.buffer.text != before)

    def arrange_text(self) -> None:
        """Wrap, bring the caret into view, and repaint the rows that differ."""
        width = self.size.width or self.app.size.width
        wrapped = self._wrapped
        old = self._shown
        wrapped.update(self.buffer.text, max(width - GUTTER - 1, 1))
        self._caret = Offset(*wrapped.locate(self.buffer.caret))
        count = min(len(wrapped.rows), max(self.app.size.height // 3, 1))
        self._top = max(min(self._top, self._caret.y, len(wrapped.rows) - count), self._caret.y - count + 1)
        marks = ["↑" if self._top else "›", *" " * (count - 1)]
        if self._top + count < len(wrapped.rows):
            marks[-1] = "↓"
        texts = [wrapped.text[start:end] for start, end in wrapped.rows[self._top : self._top + count]]
        self._shown = list(zip(marks, texts, strict=True))
        if len(old) != count or not self.buffer.text or not old[0][1]:  # The placeholder comes or goes.
            self.refresh()
        else:
            dirty = [Region(0, y, width, 1) for y in range(count) if old[y] != self._shown[y]]
            self.refresh(*dirty or [Region(0, 0, 1, 1)])  # Any repaint moves the cursor.

    def start_inserting(self) -> None:
        if self.vi:
            self.vi.reset()

    def step_row(self, step: int) -> bool:
        """Move the caret up or down, and return False if there is no row to move to."""
        row = self._caret.y + step
        goal = self._caret.x if self._goal is None else self._goal
        if not 0 <= row < len(self._wrapped.rows):
            return False
        with self.editing() as buffer:
            buffer.caret = self._wrapped.place_at(goal, row)
        self._goal = goal
        return True

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._part_styles.clear()

    def _style_of(self, part: str) -> Style:
        """Return a component's style, which Textual would work out anew after each edit."""
        if part not in self._part_styles:
            self._part_styles[part] = self.get_component_rich_style(part)
        return self._part_styles[part]

    def render_line(self, y: int) -> Strip:
        style = self._style_of
        plain = self.rich_style
        mark, text = self._shown[y] if y < len(self._shown) else (" ", "")
        segments = [Segment(f" {mark} ", style("editor--mark" if mark == "›" else "editor--muted"))]
        if y == 0 and not self.buffer.text:
            segments.append(Segment(one_line(self.placeholder, max(2, self.size.width - 4)), style("editor--muted")))
        chips = iter(CHIP.findall(text))
        for part in CHIP.split(text):
            segments.append(Segment(printable(part).replace("\t", TAB), plain))
            if chip := next(chips, None):
                segments.append(Segment(self.buffer.label(chip), style("editor--chip")))
        return Strip(segments).adjust_cell_length(self.size.width, plain)

    def check_consume_key(self, key: str, character: str | None) -> bool:
        return character is not None and character.isprintable()

    def on_key(self, event: events.Key) -> None:
        if self.vi and not self.is_searching and self._press_vi_key(self.vi, event):
            event.stop().prevent_default()
            return
        # This accepts more than `is_printable`, which refuses joiners, the ideographic space and characters newer than
        # Python.
        if event.character and printable(event.character) == event.character and event.character not in "\t\n":
            event.stop().prevent_default()
            with self.editing() as buffer:
                buffer.insert(event.character)

    def _press_vi_key(self, vi: Vi, event: events.Key) -> bool:
        """Give a key to vi, and return False if it should go on to the usual handling."""
        if event.key == "escape":
            with self.editing():
                was_used = vi.escape()
            return was_used and bool(self.buffer.text)  # With no draft, one Esc still stops the turn.
        # A terminal sends Esc and a quick next key as it sends Alt with that key.
        after_escape = _ALT_KEY.fullmatch(event.key)
        if after_escape:
            key = after_escape[2].upper() if after_escape[1] else after_escape[2]
        elif vi.is_normal and event.key == "ctrl+r":
            self.action_edit("redo")
            return True
        elif vi.is_normal and (event.is_printable or event.key == "backspace"):
            key = "h" if event.key == "backspace" else event.character or ""
        else:
            return False
        with self.editing():
            if after_escape:
                vi.escape()
            action = vi.press(key)
        if action:
            self._run_action(action)
        return True

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        with self.editing() as buffer:
            buffer.paste(event.text)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        with self.editing() as buffer:
            buffer.caret = self._wrapped.place_at(event.x - GUTTER, self._top + min(event.y, self.rows - 1))

    def action_move(self, place: str) -> None:
        with self.editing() as buffer:
            buffer.caret = getattr(buffer, place)()

    def action_backspace(self) -> None:
        with self.editing() as buffer:
            buffer.delete_to(buffer.left())

    def action_delete(self) -> None:
        if not self.buffer.text:
            raise SkipAction  # Ctrl+D goes on to the app.
        with self.editing() as buffer:
            buffer.delete_to(buffer.right())

    def action_kill(self, place: str, otherwise: str = "") -> None:
        """Cut to the named place, or to `otherwise` if the caret is already there."""
        with self.editing() as buffer:
            end = getattr(buffer, place)()
            buffer.kill_to(getattr(buffer, otherwise)() if otherwise and end == buffer.caret else end)

    def action_edit(self, name: str) -> None:
        with self.editing() as buffer:
            getattr(buffer, name)()

"""Writes the line mode's output. Text is only ever appended, and is held back while the user is typing."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hermes_tui.commands.report import Code, Report, Tone
from hermes_tui.util.text import printable, strip_escapes

_STYLES = {"title": 1, "muted": 2, "bad": 31, "good": 32, "warn": 33, "accent": 36}


class LineOutput:
    def __init__(self, on_closed: Callable[[OSError], object]) -> None:
        self.dumb = not sys.stdout.isatty() or os.environ.get("TERM", "").lower() in ("", "dumb", "unknown")
        self.on_held: Callable[[], None] = lambda: None
        self.held: list[str] | None = None
        self._colour = not self.dumb and not os.environ.get("NO_COLOR")
        self._on_closed = on_closed
        self._mid_line = False
        self.at_mark = False  # True if nothing has been added since `mark`.

    def mark(self) -> None:
        self.at_mark = True

    def write(self, text: str, tone: Tone = "") -> None:
        text = printable(text)
        self._add(text, f"\x1b[{_STYLES[tone]}m{text}\x1b[0m" if tone and self._colour else text)

    def end_line(self) -> None:
        if self._mid_line:
            self.write("\n")

    def line(self, text: str = "", tone: Tone = "") -> None:
        self.end_line()
        self.write(text, tone)
        self.write("\n")

    def code(self, code: Code) -> None:
        """Write code without wrapping it. It is indented, so that it cannot pass for the app's own lines."""
        for line in code.lines():
            self.line(f"  {line.text}", line.tone)

    def report(self, report: Report) -> None:
        from hermes_tui.commands.draw import render_lines

        self.end_line()
        for line in render_lines(report):
            self._add("\n", (line if self._colour else strip_escapes(line)).rstrip() + "\n")

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Hold output back while the line editor has the terminal. The editor starts and ends on a fresh line."""
        self.end_line()
        self.held = []
        try:
            yield
        finally:
            held = self.held
            self.held = None
            self.send("".join(held))

    def send(self, text: str) -> None:
        """Write text straight to the terminal, unchanged."""
        data = memoryview(text.encode(sys.stdout.encoding, "replace"))
        try:
            while data:  # The write is unbuffered, so nothing is left to fail at exit once the terminal has gone.
                data = data[os.write(sys.stdout.fileno(), data) :]
        except OSError as error:
            self._on_closed(error)

    def _add(self, text: str, styled: str) -> None:
        if not text:
            return
        self._mid_line = not text.endswith("\n")
        self.at_mark = False
        if self.held is None:
            self.send(styled)
        else:
            self.held.append(styled)
            self.on_held()

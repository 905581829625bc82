"""Reads lines with prompt-toolkit, and between lines watches for the first key."""

from __future__ import annotations

import asyncio
import io
import select
import sys
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from os.path import commonprefix
from typing import TextIO, cast

from prompt_toolkit import PromptSession
from prompt_toolkit.document import Document
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import DummyHistory, History
from prompt_toolkit.input.typeahead import get_typeahead, store_typeahead
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyBindings, KeyPress, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import DummyOutput
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.utils import get_cwidth

from hermes_tui.commands.table import Completion
from hermes_tui.repl.history import SharedHistory
from hermes_tui.repl.output import LineOutput
from hermes_tui.util.text import printable

PASTE_GAP_S = 0.05
PASTE_KEYS = 64  # Nobody types this many keys between two reads.
MAX_LISTED = 40
_TEXT_KEYS = (Keys.ControlM, Keys.ControlJ, Keys.BracketedPaste)


class Cancelled(Exception):
    """The user pressed Ctrl+C. This is not a `KeyboardInterrupt`, which would tear through the event loop."""


class Dismissed(Exception):
    """The empty prompt was closed so that output can be printed."""


class _ListCompletions(Exception):
    def __init__(self, found: list[Completion]) -> None:
        self.found = found


class _Input(Vt100Input):
    def read_keys(self) -> list[KeyPress]:
        """Read keys, and join the runs of text in an unbracketed paste, since inserting it key by key takes seconds."""
        keys = super().read_keys()
        if len(keys) < PASTE_KEYS:
            return keys
        joined: list[KeyPress] = []
        for is_text, run in groupby(keys, lambda press: len(press.key) == 1):
            presses = list(run)
            joined += [KeyPress(Keys.BracketedPaste, "".join(press.data for press in presses))] if is_text else presses
        return joined


class _EditorStream(io.TextIOBase):
    """Passes the editor's drawing to `send`, so that a redraw after a hang-up ends the chat as other output does."""

    def __init__(self, send: Callable[[str], None]) -> None:
        self._send = send

    def write(self, text: str) -> int:
        self._send(text)
        return len(text)

    def fileno(self) -> int:
        return sys.stdout.fileno()

    def isatty(self) -> bool:
        return True


class Keyboard:
    def __init__(self, output: LineOutput, history: SharedHistory, complete: Callable[[str], list[Completion]]) -> None:
        self._output = output
        self._history = history
        self._complete = complete
        self._input = _Input(sys.stdin)
        self._ahead: list[KeyPress] = []
        self._pasted_at = 0.0
        self._after_return = False
        self._paste_end: KeyPress | None = None  # This key was the last one read together with a pasted line end.
        self._echoed = ""
        # An editor's shell window shows what is typed by itself, and says so by switching echo off.
        self._echo = bool(termios.tcgetattr(sys.stdin)[3] & termios.ECHO)
        self._message = self._editor(history)
        self._answer = self._editor(DummyHistory())
        self._message.default_buffer.on_text_changed += lambda _: self._changed()

    def use_vi(self, is_on: bool) -> None:
        self._message.editing_mode = EditingMode.VI if is_on and not self._output.dumb else EditingMode.EMACS

    @contextmanager
    def raw_mode(self) -> Iterator[None]:
        """Put the terminal in raw mode, so that keys are never echoed into the middle of a reply."""
        with self._input.raw_mode():
            yield

    @property
    def typed_ahead(self) -> bool:
        return bool(self._ahead)

    @property
    def draft(self) -> str:
        return self._message.default_buffer.text

    async def watch(self, wake: asyncio.Event, seconds: float | None = None) -> None:
        """Wait for `wake`, which a key sets too. Keys are kept for the next message, but Ctrl+C is raised."""

        def arrived() -> None:
            self._ahead += self._input.read_keys()
            wake.set()

        with self._input.attach(arrived), suppress(TimeoutError):
            await asyncio.wait_for(wake.wait(), seconds)
        wake.clear()
        if self._input.closed:
            raise EOFError
        if stops := [n for n, press in enumerate(self._ahead) if press.key == Keys.ControlC]:
            del self._ahead[: stops[-1] + 1]
            raise Cancelled

    async def message(self, prompt: str, draft: str = "") -> str:
        document = Document(draft)
        self._history.keep_draft(draft)
        while True:
            store_typeahead(self._input, self._ahead)
            self._ahead = []
            try:
                text = await self._read(self._message, prompt, document)
                self._history.keep_draft("")
                return text
            except _ListCompletions as listing:
                document = self._message.default_buffer.document
                self._list(listing.found)

    async def answer(self, prompt: str) -> str:
        """Read an answer.

        Only keys that come after the prompt count, and earlier ones are kept for the next message.
        """
        self._ahead += self._input.read_keys()
        return await self._read(self._answer, prompt, Document())

    def dismiss_empty_prompt(self) -> None:
        """Close the prompt if it is empty and output is waiting."""
        app = self._message.app
        if self._output.held and not self.draft and app.future and not app.future.done():
            app.exit(exception=Dismissed())

    def _changed(self) -> None:
        self._history.keep_draft(self.draft)
        if self._output.held and not self.draft:
            # This runs after the keys that came with this one.
            asyncio.get_running_loop().call_soon(self.dismiss_empty_prompt)

    async def _read(self, editor: PromptSession[str], prompt: str, draft: Document) -> str:
        with self._output.holding():
            self._echoed = ""
            if self._output.dumb:
                self._output.send(prompt)
                self._show(draft.text)
            try:
                return await editor.prompt_async(
                    prompt, default=draft, handle_sigint=False, set_exception_handler=False
                )
            finally:
                self._ahead += get_typeahead(self._input)
                if self._output.dumb and self._echo:
                    self._output.send("\n")

    def _editor(self, history: History) -> PromptSession[str]:
        dumb = self._output.dumb
        editor: PromptSession[str] = PromptSession(
            history=history,
            key_bindings=self._bindings(),
            input=self._input,
            output=DummyOutput() if dumb else _create_output(self._output.send),
            enable_suspend=True,
            tempfile_suffix=".md",
            interrupt_exception=Cancelled,
        )
        if dumb:
            editor.default_buffer.on_text_changed += lambda buffer: self._show(buffer.text)
        return editor

    def _show(self, text: str) -> None:
        """Echo the text on a terminal that knows only backspace."""
        if not self._echo:
            return
        text = printable(text)
        same = len(self._echoed) if text.startswith(self._echoed) else len(_common_prefix([text, self._echoed]))
        gone = self._echoed[same:]
        self._echoed = text
        self._output.send(f"\n{text}" if "\n" in gone else "\b \b" * get_cwidth(gone) + text[same:])

    def _bindings(self) -> KeyBindings:
        keys = KeyBindings()
        keys.add("enter", filter=~is_searching)(self._enter)
        keys.add("c-j", filter=~is_searching)(self._enter)
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        keys.add("tab")(self._tab)
        keys.add("c-g", filter=~is_searching)(self._open_editor)
        if self._output.dumb:  # A dumb terminal could not show what these keys do.
            for key in ("left", "right", "home", "c-a", "c-b", "c-r", "c-s", "c-left"):
                keys.add(key)(lambda event: None)
        return keys

    def _enter(self, event: KeyPressEvent) -> None:
        """Handle Enter. Line ends inside a burst of keys are a paste, and one line with its Enter is a message."""
        buffer = event.current_buffer
        coming = event.key_processor.input_queue
        pasting = time.monotonic() - self._pasted_at < PASTE_GAP_S or event.key_sequence[0] is self._paste_end
        if (pasting or coming) and event.data == "\n" and self._after_return:
            self._pasted_at = time.monotonic()
            self._paste_end = coming[-1] if coming else None
            self._after_return = False  # The two halves of a CRLF came in different reads.
            return
        self._after_return = event.data == "\r" and not coming
        if event.key_sequence[0].key == Keys.ControlM and coming and coming[0].key == Keys.ControlJ:
            coming.popleft()
        burst = any(len(press.key) == 1 or press.key in _TEXT_KEYS for press in coming)
        if burst or pasting or select.select([sys.stdin], [], [], 0)[0]:
            self._pasted_at = time.monotonic()
            self._paste_end = coming[-1] if coming else None
            buffer.insert_text("\n")
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    def _open_editor(self, event: KeyPressEvent) -> None:
        event.current_buffer.open_in_editor()

    def _tab(self, event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        before = buffer.document.text_before_cursor
        after = buffer.document.text_after_cursor
        found = self._complete(before) if buffer is self._message.default_buffer else []
        shared = _common_prefix([completion.text for completion in found])
        if len(found) == 1 or len(shared) > len(before):
            buffer.document = Document(shared + after, len(shared))
        elif found:
            event.app.exit(exception=_ListCompletions(found))
        elif event.key_processor.input_queue:  # The tab was pasted.
            buffer.insert_text("\t")

    def _list(self, found: list[Completion]) -> None:
        for completion in found[:MAX_LISTED]:
            self._output.line(f"  {completion.label}  {completion.help}".rstrip())
        if len(found) > MAX_LISTED:
            self._output.line(f"  and {len(found) - MAX_LISTED:,} more", "muted")


def _common_prefix(texts: list[str]) -> str:
    return commonprefix(texts)  # noqa: RUF071 - these are not paths


def _create_output(send: Callable[[str], None]) -> Vt100_Output:
    output = Vt100_Output.from_pty(cast("TextIO", _EditorStream(send)))
    output.enable_cpr = False  # Asking where the cursor is costs a round trip at every prompt.
    return output

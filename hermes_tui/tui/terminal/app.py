"""The base classes of the apps. `TerminalApp` applies keys and pastes one at a time, in the order sent.

Textual passes a key from queue to queue, and runs a binding only once the key has come back up to the app. By then
later letters have overtaken it. Here each key goes the whole way before the next one starts.
"""

from __future__ import annotations

import asyncio
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from rich.console import RenderableType
from textual import events
from textual._callback import invoke
from textual._styles_cache import StylesCache
from textual.app import App
from textual.await_complete import AwaitComplete
from textual.binding import Binding
from textual.driver import Driver
from textual.geometry import Offset
from textual.reactive import var
from textual.screen import Screen
from textual.widget import Widget
from textual.worker import get_current_worker
from typing_extensions import override

from hermes_tui.tui.terminal.decoder import ExtendedKeys
from hermes_tui.tui.terminal.driver import HungUp, LoopDriver, OutputDrained
from hermes_tui.tui.terminal.textual_private import as_frame, repaint_rows

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")


def _forget_drawn_lines() -> None:
    """Empty a cache through which Textual keeps the drawn lines of 1,024 widgets, closed ones included."""
    StylesCache.get_inner_outer.cache_clear()


class BaseApp(App[T]):
    """What the chat app and the setup app have in common."""

    def on_load(self) -> None:
        # From Python 3.12 Textual starts tasks eagerly. That changes their order, and in 3.13.0 it breaks every
        # connection that asyncio makes with `happy_eyeballs_delay`.
        asyncio.get_running_loop().set_task_factory(None)

    @override
    def pop_screen(self) -> AwaitComplete:
        _forget_drawn_lines()
        return super().pop_screen()

    @override
    def remove_mode(self, mode: str) -> AwaitComplete:
        _forget_drawn_lines()
        return super().remove_mode(mode)

    @override
    async def push_screen_wait(self, screen: Screen[R] | str, *, mode: str | None = None) -> R | Any:
        """Show a dialog and return its result, unless the dialog that asks has been closed meanwhile.

        Textual first awaits the removal of closed screens in the caller's task. If that task is cancelled then, as a
        closed dialog's workers are, the cancellation spreads to the app and ends it.
        """
        asker = get_current_worker().node
        if isinstance(asker, Screen) and asker not in self.screen_stack:
            raise asyncio.CancelledError
        return await asyncio.shield(super().push_screen_wait(screen, mode=mode))


SETTLE_S = 0.5  # A key waits at most this long for the effects of the one before.
OPEN_S = 2.0  # It waits at most this long for a dialog that a command may be about to open.
NEW_SCREEN_S = 10.0  # It waits this long for a screen that is sure to come, since no other may have the key.
_HIDE_CURSOR = "\x1b[?25l"
_SHOW_CURSOR = "\x1b[?25h"
_SUSPEND = Binding("ctrl+z", "suspend_process", "Suspend", show=False, priority=True, id="app.suspend")

KeyOrPaste = events.Key | events.Paste


class CaretWidget(Widget):
    """A widget that shows the terminal's own cursor while it is focused, and is painted straight after a key."""

    @property
    def caret(self) -> Offset:
        """The cursor's offset within the widget's content."""
        raise NotImplementedError


class TerminalApp(BaseApp[None]):
    """An app with its own driver, ordered input, a real cursor, and no printed tracebacks."""

    BINDINGS = [_SUSPEND]
    DEFAULT_CSS = "TerminalApp ToastRack { dock: top; align: right top; }"  # Toasts must not cover the prompt.

    extended_keys = var(False)  # True once the terminal is known to report Shift+Enter.

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._bindings.key_to_bindings["ctrl+z"] = [_SUSPEND]  # This also covers an app that inherits no bindings.
        self.last_key_at = 0.0  # The clock is time.monotonic().
        self._input_queue: deque[KeyOrPaste] = deque()
        self._typing = False  # True if the last key only added a character.
        self._waiting_since: float | None = None
        self._holds: dict[object, tuple[Screen[Any] | None, float]] = {}  # None stands for every screen.
        self._last_target: Widget | None = None
        self._cursor_shown = False
        self._frames_dropped = False

    @override
    def get_driver_class(self) -> type[Driver]:
        return LoopDriver

    def hung_up(self) -> None:
        """Handle the loss of the terminal, after which nothing more is read or drawn."""
        self.exit()

    def set_mouse(self, on: bool) -> None:
        if isinstance(self._driver, LoopDriver):
            self._driver.set_mouse(on)

    @property
    def has_terminal(self) -> bool:
        """Whether the app is on the terminal, and is not suspended."""
        return isinstance(self._driver, LoopDriver) and self._driver.active

    def write_to_terminal(self, sequence: str) -> None:
        if self._driver:
            self._driver.write(sequence)

    def as_active(self, function: Callable[P, R]) -> Callable[P, R]:
        """Wrap a callback for a task that may be older than this app, as a turn is after a change of terminals.

        Widgets find their app in a context variable, which in such a task still names the app that has ended.
        """

        def call(*arguments: P.args, **options: P.kwargs) -> R:
            with self._context():
                return function(*arguments, **options)

        return call

    def crash(self, error: Exception) -> None:
        """End the app as if one of its own handlers had raised the error."""
        self._handle_exception(error)

    def record_crash(self, error: Exception) -> None:
        """Take note of the error that ends the app. A subclass reports it, since no traceback is printed."""

    @override
    def _handle_exception(self, error: Exception) -> None:
        self.record_crash(error)
        super()._handle_exception(error)

    @override
    def _print_error_renderables(self) -> None:
        """Print nothing. Textual would print a traceback with local variables, which can hold API keys."""
        self._exit_renderables.clear()

    def hold_keys(self) -> Callable[[], object]:
        """Delay keys until another screen is up, or until the returned function is called, for at most OPEN_S."""
        self._holds[token := object()] = self.screen, time.monotonic() + OPEN_S
        return lambda: self._holds.pop(token, None)

    @contextmanager
    def holding_all_keys(self) -> Iterator[None]:
        """Delay keys on every screen while a new one is prepared, for at most NEW_SCREEN_S."""
        self._holds[token := object()] = None, time.monotonic() + NEW_SCREEN_S
        try:
            yield
        finally:
            del self._holds[token]

    @property
    def newline_key(self) -> str:
        """The name of a key that inserts a new line in this terminal."""
        if chosen := self._keymap.get("prompt.newline"):
            return chosen.split(",")[0].title()
        if self.extended_keys:
            return "Shift+Enter"
        # Pane switchers and VS Code take Ctrl+J, and Alt needs setting up on a Mac.
        if "TMUX" in os.environ or os.environ.get("TERM", "").startswith(("tmux", "screen")):
            return "\\ Enter"
        return "\\ Enter" if os.environ.get("TERM_PROGRAM") == "vscode" else "Ctrl+J"

    @property
    def text_follows(self) -> bool:
        """Whether text came in the same burst as the key being handled, which suggests that the key was pasted."""
        return bool(self._input_queue) and _is_text(self._input_queue[0])

    @override
    def action_suspend_process(self) -> None:
        if not isinstance(self._driver, LoopDriver):
            return
        if self._driver.active:
            with self.suspend():
                _stop_job()
        else:
            _stop_job()

    @override
    def post_message(self, message: Any) -> bool:
        if isinstance(message, KeyOrPaste) and not message.is_forwarded:
            self.last_key_at = time.monotonic()
            self._input_queue.append(message)
            return len(self._input_queue) > 1 or self.call_later(self._process_next_input)
        return super().post_message(message)

    def on_extended_keys(self, _: ExtendedKeys) -> None:
        self.extended_keys = True

    def on_hung_up(self, _: HungUp) -> None:
        self.hung_up()

    def on_output_drained(self, _: OutputDrained) -> None:
        if self._frames_dropped:
            self._frames_dropped = False
            self.screen.refresh()

    async def _process_next_input(self) -> None:
        if self._exit:
            return
        if self._must_wait():
            asyncio.get_running_loop().call_later(0.001, self.call_later, self._process_next_input)
            return
        event = self._input_queue.popleft()
        more = bool(self._input_queue)
        await self._apply(event)
        if more:
            self.call_later(self._process_next_input)
        else:
            self._paint_caret_widget()

    def _must_wait(self) -> bool:
        """Return True while messages from the previous key, which may open a screen or move the focus, are pending."""
        screen = self.screen
        now = time.monotonic()
        if any(held in (screen, None) and now < until for held, until in self._holds.values()):
            return True
        if self._typing and (isinstance(self._last_target, CaretWidget) or _is_text(self._input_queue[0])):
            return False
        nodes = (screen.focused or screen).ancestors_with_self
        nodes += self._last_target.ancestors_with_self if self._last_target else []
        busy = not screen.is_mounted or any(node.is_running and node.message_queue_size for node in nodes)
        self._waiting_since = self._waiting_since or now
        if busy and now - self._waiting_since < (SETTLE_S if screen.is_mounted else NEW_SCREEN_S):
            return True
        self._waiting_since = None
        return False

    async def _apply(self, event: KeyOrPaste) -> None:
        """Run a key or a paste through the bindings and handlers, from the focused widget up to the app."""
        self._typing = False
        self.app_focus = True  # A file is dropped on a window that does not have the focus.
        event._set_forwarded()
        target = self._last_target = self.focused or self.screen
        if isinstance(event, events.Key):
            self.extended_keys |= event.key == "shift+enter"
            if await self._check_bindings(event.key, priority=True):
                return
        for node in target.ancestors_with_self:
            with node._context():
                for _, handler in node._get_dispatch_methods(event.handler_name, event):
                    await invoke(handler, event)  # The app's own handler runs the ordinary bindings.
            if event._stop_propagation:
                self._typing = node is target and _is_text(event)
                return
            event.prevent_default(False)

    def _paint_caret_widget(self) -> None:
        """Paint the focused editor now, since Textual would wait up to a frame."""
        widget = self.focused
        if isinstance(widget, CaretWidget) and widget._repaint_required:
            widget._repaint_required = False
            size = widget.outer_size
            rows = widget.render_lines(size.region)
            dirty = {y for region in widget._exchange_repaint_regions() for y in region.line_range}
            repaint_rows(widget, size, rows, [y for y in range(len(rows)) if y in dirty])

    @override
    def _display(self, screen: Screen[Any], renderable: RenderableType | None) -> None:
        if isinstance(self._driver, LoopDriver) and self._driver.congested:
            self._frames_dropped = True  # A slow link gets the newest picture, not every one.
            return
        if self._screen_stack and isinstance(widget := self.focused, CaretWidget):
            self.cursor_position = widget.content_region.offset + widget.caret
        super()._display(screen, as_frame(renderable, self))

    @override
    def _begin_update(self) -> None:
        super()._begin_update()
        if self._cursor_shown and self._driver:
            self._driver.write(_HIDE_CURSOR)

    @override
    def _end_update(self) -> None:
        self._cursor_shown = bool(self._screen_stack) and isinstance(self.focused, CaretWidget)
        if self._cursor_shown and self._driver:
            self._driver.write(_SHOW_CURSOR)
        super()._end_update()


def _is_text(event: KeyOrPaste) -> bool:
    return isinstance(event, events.Key) and event.is_printable


def _stop_job() -> None:
    """Stop the process group until `fg`.

    With no shell to take over, as under `ssh -t host hermes`, this returns at once.
    """
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    os.killpg(0, signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, handler)

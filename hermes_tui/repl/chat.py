"""The line mode's conversation: prints the agent's events, runs a line and shows its result. It also reads pipes."""

from __future__ import annotations

import asyncio
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from hermes_tui.commands.dispatch import submit
from hermes_tui.commands.report import Report
from hermes_tui.commands.results import Confirm, Draft, Open, Pick, Result
from hermes_tui.config.load import load_config
from hermes_tui.core.errors import HermesError
from hermes_tui.core.events import Event, HistoryChanged
from hermes_tui.core.items import Entry, TurnEnded
from hermes_tui.core.unexpected import report_unexpected
from hermes_tui.repl.output import LineOutput
from hermes_tui.repl.questions import list_choices
from hermes_tui.repl.transcript import EventPrinter
from hermes_tui.runtime.features.background import Background
from hermes_tui.runtime.launch import LockedSession, Options
from hermes_tui.runtime.terminal_chat import create_terminal_agent
from hermes_tui.util.text import format_count

if TYPE_CHECKING:
    from hermes_tui.tools.builtin.terminal.user_terminal import Suspend


class Quit(Exception):
    pass


class LineChat(ABC):
    """The base of both line modes. It refuses whatever needs an answer, and `InteractiveChat` overrides that."""

    interactive = False
    suspend: Suspend | None = None  # With this, a `!command` can have the terminal.

    def __init__(self, output: LineOutput, options: Options, opened: LockedSession) -> None:
        self.output = output
        self.transcript = EventPrinter(output)
        self.failed = False
        config = load_config(options.home)
        self.agent = create_terminal_agent(
            config, options, opened, self.handle_event, interactive=self.interactive, source="cli"
        )
        if self.interactive:
            opened.log.write_queue.on_problem_change = self._show_unsaved

    def _show_unsaved(self) -> None:
        if problem := self.agent.log.write_queue.problem:
            self.output.line(f"Waiting to save. {problem}", "warn")

    async def run(self, go_on: bool) -> None:
        self.greet()
        if go_on:
            self.agent.session.resume()
        await self.read_lines()

    @abstractmethod
    async def read_lines(self) -> None:
        """Read lines and `enter` them, until there are no more."""

    def greet(self) -> None:
        self.output.line(f"Hermes TUI: {self.agent.model.spec} in {self.agent.folder}", "title")
        for warning in self.agent.warnings:
            self.output.line(f"Warning: {warning}", "warn")
        if self.agent.gate.yolo:
            self.output.line("Warning: approvals are off (--yolo).", "warn")
        if self.agent.log.info.leaf:
            self._show_history()

    def handle_event(self, event: Event) -> None:
        self.transcript.handle_event(event)
        item = event.item if isinstance(event, Entry) else event
        if isinstance(item, HistoryChanged):
            self._show_history()
        elif isinstance(item, TurnEnded):
            self.failed |= item.outcome != "done"
            if item.outcome == "done":
                self._show_meter()
            else:
                self._show_waiting()

    async def enter(self, text: str) -> None:
        """Run a line that is already on the screen, and show each of its results."""
        self.transcript.typed = "" if self.agent.session.busy else text
        try:
            result = await self.perform(submit(self.agent, text, suspend=self.suspend))
            while result:
                result = await self._step(result)
        except HermesError as error:
            self.failed = True
            self.output.line(f"Error: {error}", "bad")
        except (Quit, EOFError):
            raise
        except Exception as error:  # One faulty command must not end the conversation.
            self.failed = True
            self.output.line(report_unexpected(error, "a command"), "bad")
        finally:
            self.transcript.typed = ""

    async def perform(self, work: Awaitable[Result]) -> Result:
        return await work

    async def pick(self, pick: Pick) -> str | None:
        list_choices(self.output, pick, pick.choices)
        raise HermesError("There is nobody to choose. Name the choice after the command.")

    async def confirm(self, question: str) -> bool:
        raise HermesError(f"{question} There is nobody to ask, so it was not done.")

    def offer(self, draft: str) -> None:
        self.output.line(f"Not sent: {draft}")

    async def _step(self, result: Result) -> Result:
        match result:
            case "quit":
                raise Quit
            case Report():
                self.output.report(result)
            case Open():
                return await result.without_screen()
            case Pick():
                if (value := await self.pick(result)) is not None:
                    return await self.perform(result.then(value))
                return result.cancelled
            case Confirm():
                self.output.report(result.preview)
                if await self.confirm(result.question):
                    return await self.perform(result.then())
                return Report("Nothing was done.")
            case Draft():
                self.offer(result.text)
                return result.report
        return None

    def _show_history(self) -> None:
        info = self.agent.log.info
        self.output.line(f"Session {info.id}  {info.title}".rstrip(), "muted")
        self.transcript.tail(self.agent.log)
        self._show_waiting()

    def _show_meter(self) -> None:
        meter = self.agent.usage
        window = self.agent.model.window
        cost = "on the plan" if self.agent.price == "plan" else f"cost {self.agent.price}"
        facts = [f"{format_count(meter.context)} of {format_count(window)} tokens", cost]
        if turn := self.transcript.last_turn:
            changed = f"changed {turn.file_count} in " if turn.files else ""
            facts.insert(0, changed + turn.duration)
        self.output.line(f"({', '.join(facts)})", "muted")

    def _show_waiting(self) -> None:
        if count := len(self.agent.session.inbox.waiting()):
            self.output.line(f"Messages waiting: {count}. /queue lists them.", "muted")


MAX_LINE_CHARS = 10_000_000


class PipedChat(LineChat):
    """Reads lines from a pipe or a file. Each line runs to its end before the next is read."""

    async def read_lines(self) -> None:
        # This avoids sys.stdin, since at exit Python would wait for the lock that a blocked reader holds on it.
        self._lines = open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115
        await self.agent.session.wait()
        while line := await self._next_line():
            if len(line.removesuffix("\n")) > MAX_LINE_CHARS:
                raise HermesError(f"A line is over {MAX_LINE_CHARS:,} characters. Save it and name the file instead.")
            if text := line.strip():
                self.output.line(f"> {text}", "title")
                await self.enter(text)
                await self.agent.session.wait()
        await self.agent.feature(Background).wait()

    async def _next_line(self) -> str:
        """Read a line in a daemon thread, so that exit does not wait for it."""
        line: Future[str] = Future()
        line.set_running_or_notify_cancel()

        def read() -> None:
            try:
                line.set_result(self._lines.readline(MAX_LINE_CHARS + 1))
            except OSError as error:
                line.set_exception(HermesError(f"Cannot read the input: {error.strerror}."))

        threading.Thread(target=read, daemon=True).start()
        return await asyncio.wrap_future(line)

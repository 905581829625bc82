"""`hermes -z`: one turn with no screen and nobody to ask."""

from __future__ import annotations

import asyncio
import json
import os
import select
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from hermes_tui.cli.output import EXIT_BLOCKED, EXIT_INTERRUPTED, read_piped_text, warn
from hermes_tui.cli.passphrase import unlock
from hermes_tui.config.load import load_config
from hermes_tui.core.errors import HermesError
from hermes_tui.core.events import TRANSIENT_EVENT_NAMES, Event, Retrying
from hermes_tui.core.items import (
    SIDE_ANSWER,
    AssistantMessage,
    Entry,
    Mark,
    Notice,
    Setup,
    ToolResult,
    TurnEnded,
    UserMessage,
)
from hermes_tui.runtime.agent import Agent
from hermes_tui.runtime.features.background import Background
from hermes_tui.runtime.launch import Options, launch
from hermes_tui.runtime.refusals import was_blocked
from hermes_tui.runtime.terminal_chat import create_terminal_agent
from hermes_tui.store.codec import fields_of, kind_of
from hermes_tui.tools.gate.approval import NOBODY_TO_ASK
from hermes_tui.util import gc_tuning
from hermes_tui.util.text import printable

MAX_INPUT_BYTES = 10_000_000
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SIDE_COMMANDS = ("/background", "/bg", "/btw")  # These give their answer outside any turn.


def run_oneshot(options: Options, prompt: str | None, *, as_json: bool = False) -> None:
    """Run one turn and print its answer. With no prompt, the session continues from where it stands."""
    piped = "" if prompt is None else _piped_input()
    if prompt is not None and not (prompt + piped).strip():
        raise HermesError("The prompt is empty.")
    unlock(options.home)
    ended, is_blocked = asyncio.run(_run(options, prompt, piped, as_json))
    if ended.outcome == "interrupted":
        sys.exit(EXIT_INTERRUPTED)
    if ended.outcome != "done":
        raise HermesError(ended.detail)
    if is_blocked:
        sys.exit(EXIT_BLOCKED)


async def _run(options: Options, prompt: str | None, piped: str, as_json: bool) -> tuple[TurnEnded, bool]:
    """Return the turn's end, and whether a refusal kept it from its work. Refusals are what plan mode is for."""
    printer = Printer(as_json)
    agent = create_terminal_agent(
        load_config(options.home),
        options,
        launch(options, "cli"),
        printer.handle_event,
        interactive=False,
        source="cli",
    )
    gc_tuning.finish_startup()
    try:
        warn(*agent.warnings)
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, agent.session.interrupt)
        printer.on_broken = agent.session.interrupt
        printer.line({"type": "session", "id": agent.log.id, "model": agent.model.spec})
        printer.check()
        name = "".join((prompt or "").split()[:1]).lower()
        if name in SIDE_COMMANDS:
            return await _run_side_command(agent, prompt or "", piped, printer), False
        if prompt is None:
            agent.session.resume()
        elif name == "/goal":
            await _start_goal(agent, prompt, piped)
        elif not (prompt.startswith("/") and await _start_custom_command(agent, prompt, piped)):
            message = agent.message(prompt)  # Piped text is added afterwards, so an @word in it attaches nothing.
            message.text = f"{message.text}\n\n{piped}".strip()
            agent.session.prompt(message)
        ended = await agent.session.wait() or TurnEnded("interrupted")
        printer.finish()
        printer.check()
        return ended, agent.gate.mode != "plan" and was_blocked(agent.log)
    finally:
        await agent.close()


async def _start_goal(agent: Agent, prompt: str, piped: str) -> None:
    from hermes_tui.commands.goal import start_goal

    start_goal(agent, "".join(prompt.split(maxsplit=1)[1:]).strip())
    if piped.strip():
        agent.session.prompt(UserMessage(piped), "steering")


async def _run_side_command(agent: Agent, line: str, piped: str, printer: Printer) -> TurnEnded:
    """Run a side question or a background task to its end, and print its answer."""
    from hermes_tui.commands.table import run_command

    if piped.strip():
        raise HermesError("This command takes no piped input. Save it, and name the file with an @.")

    async def run() -> None:
        if await run_command(agent, line):
            raise HermesError("With -z, give this command a prompt.")
        await background.wait()

    background = agent.feature(Background)
    running = asyncio.create_task(run())
    for number in STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    await asyncio.wait([running])
    if running.cancelled():
        return TurnEnded("interrupted")
    running.result()
    printer.finish(is_side_answer=True)
    printer.check()
    return next((TurnEnded("failed", run.detail) for run in background.all if run.state != "done"), TurnEnded("done"))


def _refuse_chat_command(agent: Agent, name: str) -> None:
    """Refuse a command that only a chat can run, since the model would get it as text. A skill of that name runs."""
    from hermes_tui.commands.table import reserved_names
    from hermes_tui.runtime.features.skills import Skills

    quick_names = {each.lower() for each in agent.config.settings.quick_commands}
    if name in reserved_names() | quick_names and name not in agent.feature(Skills).library.skills:
        raise HermesError(f"/{name} is a command of the chat. Pipe it to the line mode: echo /{name} | hermes --cli")


async def _start_custom_command(agent: Agent, prompt: str, piped: str) -> bool:
    """Start the user's own command that the prompt names. Return False if it names none."""
    from hermes_tui.commands.custom.command import find_custom_command

    _refuse_chat_command(agent, prompt.split()[0].removeprefix("/").lower())
    if not (command := find_custom_command(agent, prompt)):
        return False
    await command.run(agent, "".join(prompt.split(maxsplit=1)[1:]))
    if piped.strip():  # It is no argument, so it can name no file and reach no shell command.
        agent.session.prompt(UserMessage(piped), "steering")
    return True


class Printer:
    """Prints a turn's answer or its events as JSON lines to stdout, and its warnings to stderr."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._answer = ""
        self._side_answer = ""
        self._broken: OSError | None = None
        self.on_broken: Callable[[], None] = lambda: None

    def handle_event(self, event: Event) -> None:
        item = event.item if isinstance(event, Entry) else event
        if isinstance(event, Entry) and not isinstance(item, Setup):
            self.line({"type": kind_of(event.item), **fields_of(item)})
        elif name := TRANSIENT_EVENT_NAMES.get(type(event)):
            self.line({"type": name, **fields_of(event)})
        if isinstance(item, AssistantMessage):
            self._answer = "" if item.calls else item.text
        elif isinstance(item, Mark) and item.kind == SIDE_ANSWER:
            self._side_answer = item.data["text"]
        elif isinstance(item, Notice):
            warn(item.text)
        elif isinstance(item, Retrying):
            warn(f"{item.reason} Trying again in {item.delay:.0f} s ({item.attempt} of {item.attempts}).")
        elif isinstance(item, ToolResult) and item.status == "denied":
            why = item.view.summary.removeprefix("refused: ")
            why = "there is nobody to ask. --yolo allows it" if item.view.summary == NOBODY_TO_ASK else why
            warn(f"refused {item.name} {item.view.title}: {why.removesuffix('.')}.")

    def line(self, fields: dict[str, object]) -> None:
        if self._as_json:
            self._print(json.dumps(fields, default=fields_of))

    def finish(self, *, is_side_answer: bool = False) -> None:
        self._answer = self._side_answer if is_side_answer else self._answer
        if self._answer.strip() and not self._as_json:
            self._print((printable(self._answer) if sys.stdout.isatty() else self._answer).strip("\n"))

    def check(self) -> None:
        if isinstance(self._broken, BrokenPipeError):  # The reader has closed the pipe, as `head` does.
            sys.exit(128 + signal.SIGPIPE)
        if self._broken:
            raise HermesError(f"Cannot write the output: {self._broken.strerror}. `hermes -c` shows what was saved.")

    def _print(self, text: str) -> None:
        """Print a line. This never raises, since the session calls it in the middle of its own work."""
        try:
            print(text, flush=True)
        except OSError as error:
            self._broken = error
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())
            self.on_broken()


def _piped_input() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], 3)[0]:
        warn("waiting for piped input. If there is none, add </dev/null.")
    return read_piped_text(MAX_INPUT_BYTES, "Save it and name the file instead.")

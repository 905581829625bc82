"""Passes the sandbox's reports to the session: refusals go into a command's result, and questions go to the user."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hermes_tui.core.errors import CannotSave
from hermes_tui.core.events import Answer, Question
from hermes_tui.core.protocols import ToolHost
from hermes_tui.util.deadline import Deadline
from hermes_tui.util.text import one_line

if TYPE_CHECKING:
    from hermes_tui.tools.workspace import Workspace

MAX_KEPT = 100  # A command's refusals are counted up to this.
MAX_NAMED = 3
MAX_COMMANDS = 200
Ask = Callable[[], Coroutine[None, None, Answer | None]]


@dataclass(eq=False)
class SandboxedCommand:
    """A sandboxed command or job."""

    line: str
    host: ToolHost | None = None  # Its questions go here, also after its call has returned.
    is_read_only: bool = False
    is_running: bool = True
    may_skip_copy: bool | None = None
    answers: dict[str, str] = field(default_factory=dict)  # For each host asked about, this is the refusal or nothing.
    recorded: set[tuple[str, str]] = field(default_factory=set)  # The audit log has these events, each with its host.
    notes: dict[str, None] = field(default_factory=dict)

    def tell(self, note: str) -> None:
        """Add a sentence to its next result."""
        if len(self.notes) < MAX_KEPT:
            self.notes[note] = None


class _OpenQuestion(NamedTuple):
    answer: Future[Any]
    subject: str
    waiting: set[SandboxedCommand]


class SandboxEvents:
    """Implements the sandbox's `Reporter`. A command is identified by the id of its first process."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._loop: asyncio.AbstractEventLoop | None = None
        self._commands: dict[int, SandboxedCommand] = {}
        self._daemons = SandboxedCommand("A daemon")
        self._latest = self._daemons
        self._blocked: defaultdict[int, dict[str, None]] = defaultdict(dict)
        self._blocked_for_now: dict[int, str] = {}
        self._questions: dict[object, _OpenQuestion] = {}  # The key says what is asked.
        self._deadlines: dict[Deadline, ExitStack] = {}  # Each stack holds its deadline's pause.
        self._open_questions = 0

    def starting(self, command: SandboxedCommand) -> None:
        """Note a command just before it starts, since its first calls may come before its id is known."""
        self._loop = asyncio.get_running_loop()
        self._latest = command
        self._daemons.host = command.host

    def started(self, pid: int) -> None:
        self._commands.pop(pid, None)
        self._commands[pid] = self._latest
        if len(self._commands) > MAX_COMMANDS:
            self._commands.pop(next((old for old, each in self._commands.items() if not each.is_running), 0), None)

    def command(self, pid: int) -> SandboxedCommand:
        """Return the command with this process id.

        A daemon, like any process in a sandbox with no tracer, counts as part of the newest running command.
        """
        if known := self._commands.get(pid):
            return known
        running = (each for each in (self._latest, *list(self._commands.values())[::-1]) if each.is_running)
        return next(running, self._daemons)

    @contextmanager
    def pause_while_asking(self, deadline: Deadline) -> Iterator[None]:
        """Stop a time limit while the user is being asked."""
        with ExitStack() as pause:
            self._deadlines[deadline] = pause
            if self._open_questions:
                pause.enter_context(deadline.paused())
            try:
                yield
            finally:
                del self._deadlines[deadline]

    def take_refusals(self, pid: int, *, has_succeeded: bool) -> str:
        """Return what was blocked since the last look, for this command and for daemons that have left theirs."""
        if (what := self._blocked_for_now.pop(pid, "")) and not has_succeeded:
            self.blocked(pid, what)
        owners = [owner for owner in list(self._blocked) if owner == pid or owner not in self._commands]
        if not (blocked := [what for owner in owners for what in list(self._blocked.pop(owner))]):
            return ""
        at_least = "+" if len(blocked) >= MAX_KEPT else ""
        more = f"; and {len(blocked) - MAX_NAMED}{at_least} more" if len(blocked) > MAX_NAMED else ""
        named = "; ".join(one_line(what.replace(f"{self._workspace.folder}/", ""), 200) for what in blocked[:MAX_NAMED])
        return f"The sandbox blocked {named}{more}."

    def take_notes(self, pid: int) -> list[str]:
        """Return what else there is to say since the last look, such as the hosts that were refused."""
        owners = (self.command(pid), self._daemons)
        notes = list({note: None for owner in owners for note in list(owner.notes)})
        for owner in owners:
            owner.notes.clear()
        more = [f"There are {len(notes) - MAX_NAMED} more such notes."] if len(notes) > MAX_NAMED else []
        return [*(one_line(note, 500) for note in notes[:MAX_NAMED]), *more]

    def ended(self, pid: int) -> None:
        """Close the questions for which only this command was waiting."""
        if not (command := self._commands.get(pid)):
            return
        command.is_running = False
        for asked in list(self._questions.values()):
            if command in asked.waiting and not asked.answer.done():
                asked.waiting.discard(command)
                command.tell(f"It ended before the user had answered about {asked.subject}.")
                if not asked.waiting:
                    asked.answer.cancel()

    def close(self) -> None:
        for asked in list(self._questions.values()):
            asked.answer.cancel()

    async def ask_once(self, key: object, command: SandboxedCommand, ask: Ask, subject: str) -> Answer | None:
        """Return the answer to a question, which all who need it share."""
        answer: Answer | None = await asyncio.shield(
            asyncio.wrap_future(self._share_question(key, command, ask, subject))
        )
        return answer

    # The tracer's thread calls the rest.

    def blocked(self, command: int, what: str) -> None:
        if len(kept := self._blocked[command]) < MAX_KEPT:
            kept[what] = None

    def blocked_for_now(self, command: int, what: str) -> None:
        if what:
            self._blocked_for_now[command] = what
        else:
            self._blocked_for_now.pop(command, None)

    def stopped(self, command: int, uncovered: Path) -> None:
        name = str(uncovered).removeprefix(f"{self._workspace.folder}/")
        self.command(command).tell(
            f"The sandbox stopped this command, since the hidden file {name} was replaced or deleted. Run it again."
        )

    def open_question(self, pid: int) -> Future[None] | None:
        command = self._commands.get(pid)
        waits = (each.answer for each in list(self._questions.values()) if command in each.waiting)
        return next((answer for answer in waits if not answer.done()), None)

    def may_skip_copy(self, command: int) -> bool | None:
        return asker.may_skip_copy if (asker := self.command(command)).host else False

    def ask_to_skip_copy(self, command: int, error: CannotSave) -> Future[None]:
        asker = self.command(command)
        name = one_line(self._workspace.display_path(Path(error.path)), 80)

        async def ask() -> None:
            reason = f"`{one_line(asker.line, 60)}` is about to change it, and no copy can be kept: "
            reason += f"{str(error).rstrip('.')}. Your answer holds for all that this command changes."
            question = Question("approval", f"Change {name} with no way back?", reason)
            answer = None
            try:
                answer = await asker.host.ask(question) if asker.host else None
            finally:
                asker.may_skip_copy = bool(answer and answer.decision != "deny")

        return self._share_question(asker, asker, ask, f"changing {name}")

    def _share_question(self, key: object, command: SandboxedCommand, ask: Ask, subject: str) -> Future[Any]:
        """Ask on the event loop, unless the same question is open already."""
        assert self._loop
        if not (asked := self._questions.get(key)) or asked.answer.done():
            answer = asyncio.run_coroutine_threadsafe(self._ask_and_pause(ask), self._loop)
            asked = self._questions[key] = _OpenQuestion(answer, subject, set())
        asked.waiting.add(command)
        return asked.answer

    async def _ask_and_pause(self, ask: Ask) -> Answer | None:
        for deadline, pause in self._deadlines.items():
            pause.enter_context(deadline.paused())
        self._open_questions += 1
        try:
            return await ask()
        finally:
            self._open_questions -= 1
            for pause in () if self._open_questions else self._deadlines.values():
                pause.close()
            for old in [each for each, asked in list(self._questions.items()) if asked.answer.done()]:
                del self._questions[old]

"""The collaborators that a session is given."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from hermes_tui.core.events import Answer, PendingUsage, Progress, Question
from hermes_tui.core.items import AssistantMessage, Entry, Item, Json, Message, ToolCall, Usage, UserMessage
from hermes_tui.core.write_queue import WriteQueue

# A slot holds the partial reply, messages that wait, background tasks that the model has not heard of, or the goal.
Slot = Literal["reply", "steering", "queue", "background", "goal", "cut_off"]


class Log(Protocol):
    """One session's branch of the append-only log, and the pending items that will join it."""

    id: str
    write_queue: WriteQueue  # A live session writes through this queue.

    def append(self, item: Item) -> Entry:
        """Store the item. An assistant message replaces the partial reply in the same transaction."""

    def record(self, item: Item, then: Callable[[Entry], object]) -> None:
        """Append the item through the write queue. It is on the disk on return, and in the log before `then` runs."""

    def entries(self) -> Sequence[Entry]:
        """Return the whole branch, oldest first."""

    def backwards(self) -> Iterator[Entry]:
        """Yield the branch, newest first, reading only as far as the caller goes."""

    def hold(self, slot: Slot, items: Sequence[Item]) -> None:
        """Replace the pending items in a slot."""

    def held(self, slot: Slot) -> list[Item]: ...

    def hold_usage(self, request_id: str, usage: Usage | None) -> None:
        """Store or remove the usage of a request that is under way. Appending its final usage also removes it."""


class Sink(Protocol):
    """The receiver of a model's or a tool's progress and records."""

    def emit(self, event: Progress) -> None: ...

    def record(self, item: Item) -> None: ...


class QuietSink:
    """A sink for an auxiliary call, which records its cost and shows nothing of its stream."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink

    def emit(self, event: Progress) -> None:
        if isinstance(event, PendingUsage):
            self._sink.emit(event)

    def record(self, item: Item) -> None:
        self._sink.record(item)


class ToolHost(Sink, Protocol):
    async def ask(self, question: Question) -> Answer | None:
        """Ask the user a question. Return None if there is nobody to ask."""


@dataclass(slots=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: list[Json] = field(default_factory=list)  # Each has a name, a description and parameters.
    purpose: str = "chat"
    max_tokens: int | None = None


class Model(Protocol):
    @property
    def provider(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def window(self) -> int:
        """The context window in tokens, which is known once `prepare` has returned."""

    async def prepare(self, sink: Sink) -> None:
        """Do what must come before the first request. Once that has succeeded, further calls cost nothing."""

    async def complete(self, request: Request, sink: Sink) -> AssistantMessage:
        """Stream one reply, with retries, and record its `Usage` even if cancelled. Raises `ModelError`."""


class Tools(Protocol):
    def schemas(self) -> list[Json]: ...

    def offers(self, name: str) -> bool:
        """Return True if the model may call this tool, which may be one that loads on demand."""

    def only_reads(self, call: ToolCall) -> bool:
        """Return True if the call is read-only, and so may run beside others."""

    async def run(self, call: ToolCall, host: ToolHost, window: int) -> None:
        """Record `CallStarted` before acting, and one `ToolResult` sized for the window."""

    async def close(self) -> None: ...


class TurnHooks(Protocol):
    """Has a say before a user's message is sent."""

    def checks_prompts(self) -> bool:
        """Return True if messages must pass `check_prompt`."""

    async def check_prompt(self, message: UserMessage) -> UserMessage:
        """Return the message to send. Raises `TurnAborted` to refuse it."""


class WriteLog(Protocol):
    """Is told of each change that a sandboxed command or job is about to make. The tracer's thread calls it.

    Paths are absolute, and only their last part can be a link. The methods that take `without_copy` raise `CannotSave`
    if they cannot keep what would be lost, unless the user has agreed to go on so.
    """

    @property
    def has_open_paths(self) -> bool:
        """Return True if the log follows a path that the agent may still be writing."""

    def before_change(self, path: str, *, without_copy: bool = False) -> None:
        """Save what is at the path, which is about to be written, given another mode or deleted."""

    def before_creation(self, path: str, *, without_copy: bool = False) -> None:
        """Do the same more quickly, for a path at which the tracer has just found nothing."""

    def creation_failed(self, path: str) -> None:
        """Note that somebody else has made the file since `before_creation`."""

    def moving(self, source: str, target: str, *, without_copy: bool = False) -> AbstractContextManager[None]:
        """Record the rename that is done inside the block. An exception there means that it did not happen."""

    def writes_paused(self, still_open: Collection[str]) -> None:
        """Note that the agent has finished with every path but these, so that later changes are somebody else's."""


class ChangeRecorder(Protocol):
    """Records the file changes of the calls that the gate runs, so that they can be rolled back."""

    @property
    def covered(self) -> bool:
        """Return True if the last snapshot took in the whole folder."""

    @property
    def writes(self) -> WriteLog | None:
        """Return the log that a tracer reports to, or None if checkpoints are off."""

    def changing(
        self, paths: Sequence[Path] | None, sink: Sink, *, by_user: bool = False, without_copy: bool = False
    ) -> AbstractAsyncContextManager[None]:
        """Return the context to hold while a call changes things and records its result.

        `paths` is empty for a traced command, and None for one that may touch any file unseen. `by_user` marks the
        user's own command. Entering raises `CannotSave` if a named file cannot be copied, unless `without_copy` is set.
        """

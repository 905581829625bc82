"""What a sandbox needs of its session: where changes are logged, and where refusals and questions go."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from hermes_tui.core.errors import CannotSave
from hermes_tui.core.protocols import WriteLog

if TYPE_CHECKING:
    from hermes_tui.backends.sandbox.network.router import Router


class Reporter(Protocol):
    """Where the sandbox's refusals and questions go. The tracer's thread calls it.

    A command is known by the id of its first process, which all that it starts have as their session's id.
    """

    def blocked(self, command: int, what: str) -> None:
        """Note, for the command's result, something that it was not allowed to do."""

    def blocked_for_now(self, command: int, what: str) -> None:
        """Note a refusal that programs often do without. It replaces the last such note, and may be empty."""

    def stopped(self, command: int, uncovered: Path) -> None:
        """Note that the command is being killed, because it could now read this hidden path."""

    def may_skip_copy(self, command: int) -> bool | None:
        """Return the user's answer on changes by this command that cannot be rolled back, or None if there is none."""

    def ask_to_skip_copy(self, command: int, error: CannotSave) -> Future[None]: ...


class Supervision(NamedTuple):
    """What the tracer needs of the session."""

    log: WriteLog | None
    reporter: Reporter
    is_denied: Callable[[str], bool]  # This applies the user's rules against writing a path.
    router: Router

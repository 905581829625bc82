"""Finds a sandbox that works on this machine. Each has to prove that it blocks a write, a key and a connection."""

from __future__ import annotations

import os
import socket
import sys
import tempfile
import threading
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hermes_tui.backends.base import ShellState, Streams
from hermes_tui.backends.sandbox.layout import KindName, Layout
from hermes_tui.backends.sandbox.network.router import Router
from hermes_tui.backends.sandbox.seccomp import MACHINES
from hermes_tui.backends.sandbox.session import Sandbox
from hermes_tui.backends.sandbox.supervision import Supervision
from hermes_tui.backends.spawn import find_bash
from hermes_tui.core.errors import CannotSave, HermesError

LABELS: dict[KindName, str] = {"bubblewrap": "bubblewrap", "landlock": "Landlock", "seatbelt": "Seatbelt"}
_LINUX_CURE = "Install bubblewrap and allow unprivileged user namespaces, or use Linux 5.14 or later with Landlock on."
_OTHER_CURE = "For isolation, set terminal.backend to docker."
_TRIAL = """
exec 2>/dev/null
echo x >inside || echo "a write in the working folder failed"
echo x >../shown/outside && echo "it let a write out"
read -r _ <../shown/key && echo "it let a key be read"
exec 3<>/dev/tcp/127.0.0.1/$1 && echo "it let a connection out"
echo ended
"""
_lock = threading.Lock()


class Support(NamedTuple):
    kind: KindName | None
    is_traced: bool = False
    problem: str = ""  # This says why there is none, and what would cure that.


def support(wanted: str = "auto") -> Support:
    """Return the first sandbox that works, or the one wanted. The first call blocks while each is tried."""
    with _lock:
        return _support(wanted)


@cache
def _support(wanted: str) -> Support:
    kinds: list[KindName] = ["seatbelt"] if sys.platform == "darwin" else []
    if sys.platform == "linux" and os.uname().machine in MACHINES:
        kinds = ["bubblewrap", "landlock"]
    problems = []
    for kind in (kind for kind in kinds if wanted in ("auto", kind)):
        try:
            return Support(kind, _try(kind))
        except (HermesError, OSError) as error:
            problems.append(f"{LABELS[kind]} does not work here: {str(error).rstrip('.')}.")
    cure = _LINUX_CURE if "landlock" in kinds else _OTHER_CURE
    return Support(None, problem=" ".join([*(problems or ["This system has none."]), cure]))


def _try(kind: KindName) -> bool:
    """Raise `HermesError` unless the sandbox holds, and return True if its writes are traced."""
    router = Router()
    with (
        ExitStack() as stack,
        tempfile.TemporaryDirectory(prefix="hermes-probe-") as made,
        socket.create_server(("127.0.0.1", 0)) as server,
        closing(Sandbox(kind, Supervision(None, _Unattended(), lambda path: False, router))) as sandbox,
    ):
        stack.callback(router.close_listeners)
        folder, scratch, cache_folder, shown = (Path(made, name).resolve() for name in ("a", "b", "c", "shown"))
        for each in (folder, scratch, cache_folder, shown):
            each.mkdir()
        (shown / "key").write_text("key\n")
        sandbox.prepare(Layout(folder, scratch, cache_folder, hidden=[shown / "key"], shown=[shown]))
        if (said := _run_trial(sandbox, folder, server.getsockname()[1])) != "ended":
            raise HermesError(said.partition("\n")[0] or "a command did not start in it")
        return sandbox.is_traced


def _run_trial(sandbox: Sandbox, folder: Path, port: int) -> str:
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as output, Path(os.devnull).open("rb") as empty:
        try:
            argv = [find_bash(), "--norc", "-c", _TRIAL, "bash", str(port)]
            child = sandbox.spawn(lambda _: argv, ShellState(folder, {}), Streams(empty.fileno(), writer, writer))
        finally:
            os.close(writer)
        child.wait()
        return output.read().decode(errors="replace").strip()


class _Unattended:
    def blocked(self, command: int, what: str) -> None:
        """The trial's own output tells what was blocked."""

    def blocked_for_now(self, command: int, what: str) -> None:
        """The same holds for these."""

    def stopped(self, command: int, uncovered: Path) -> None:
        """The trial fails then, which tells enough."""

    def may_skip_copy(self, command: int) -> bool:
        return False

    def ask_to_skip_copy(self, command: int, error: CannotSave) -> Future[None]:
        raise error

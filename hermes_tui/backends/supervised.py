"""A command on a backend. `supervisor.sh` runs it there, takes requests, and reports between marked lines."""

from __future__ import annotations

import asyncio
import base64
import os
import re
import shlex
from collections.abc import Callable
from functools import cache
from pathlib import Path
from signal import Signals

from hermes_tui.backends.base import Process, ShellState
from hermes_tui.backends.pty import PtyOptions
from hermes_tui.backends.report import parse_report, reporting_script
from hermes_tui.backends.site import BackendStopped, Link
from hermes_tui.core.errors import HermesError
from hermes_tui.util.deadline import finishes_within

CONNECTION_LOST = 255  # This is the exit code that ssh uses.


def escape_bytes(data: bytes) -> bytes:
    """Return the bytes as ASCII on one line, for bash's `$'…'` and `printf %b`."""
    return re.sub(rb"[^!-&(-\[\]-~]", lambda found: b"\\x%02x" % found[0][0], data)


def encode_script(script: str) -> bytes:
    """Encode a script as the one line that `BASH` reads."""
    if "\0" in script:
        raise HermesError("The command could not start: embedded null byte.")
    return b"eval $'%s'\n" % escape_bytes(os.fsencode(script))


@cache
def _supervisor() -> str:
    return Path(__file__).with_name("supervisor.sh").read_text()


class SupervisedProcess(Process):
    KILL_WAIT_S = 1.0

    def __init__(
        self, link: Link, on_output: Callable[[bytes], None], keep_input: bool, pty: PtyOptions | None = None
    ) -> None:
        super().__init__()
        self._link = link
        self._deliver = on_output
        self._keep_input = keep_input
        self._pty = pty
        self.takes_input = keep_input or pty is not None
        self._mark = f"@{os.urandom(8).hex()}:"
        self._report = bytearray()
        self._stop_reason = ""
        self._requests: asyncio.Queue[bytes] = asyncio.Queue()

    def begin(self, command: str, prepare: str) -> None:
        """Start the command. `prepare` is bash that sets the folder and the variables. It may replace `$__command`."""
        given = {
            "mark": self._mark,
            "runner": reporting_script(9),
            "command": command,
            "keep_input": "1" if self._keep_input else "",
            "leader": self._pty.leader_script if self._pty else "",
            "size": f"cols {self._pty.columns} rows {self._pty.rows}" if self._pty else "",
        }
        values = " ".join(f"__{name}={shlex.quote(value)}" for name, value in given.items())
        self._requests.put_nowait(encode_script(f"{values}\nprepare() {{\n{prepare}\n}}\n{_supervisor()}"))

    async def supervise(self) -> None:
        """Pass requests and output on until every process has ended, or the link has."""
        tasks = [asyncio.create_task(work) for work in (self._listen(), self._send_requests())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            if self.code is None or self._stop_reason:
                reason = self._stop_reason or "The connection was lost."
                self._deliver(os.fsencode(f"\n[{reason} The command may have run in part.]\n"))
            if self.code is None:
                self._exit(CONNECTION_LOST)
            self._ended.set()
            await asyncio.gather(*tasks, return_exceptions=True)

    def state(self) -> ShellState | None:
        return parse_report(base64.b64decode(self._report))

    async def write(self, data: bytes) -> None:
        if not self.takes_input or not self.running():
            raise HermesError("The job's input is closed.")
        self._requests.put_nowait(b"write =%s\n" % escape_bytes(data))

    def close_input(self) -> None:
        self.takes_input = False
        self._requests.put_nowait(b"close\n")

    async def _signal(self, number: Signals, timeout: float) -> None:
        self._requests.put_nowait(f"{number.name.removeprefix('SIG')}\n".encode())
        await finishes_within(timeout, self.ended())

    async def _send_requests(self) -> None:
        while True:
            await self._link.write(await self._requests.get())

    async def _listen(self) -> None:
        mark = self._mark.encode()
        rest = b""
        while self.running() and (data := await self._read()):
            rest += data
            while (start := rest.find(mark)) >= 0 and (end := rest.find(b"\n", start)) >= 0:
                self._deliver(rest[:start])
                message = rest[start + len(mark) : end]
                rest = rest[end + 1 :]
                self._handle_message(*message.partition(b" ")[::2])
            if start < 0:  # A mark may be split between two reads.
                start = len(rest) - max(size for size in range(len(mark)) if rest.endswith(mark[:size]))
            self._deliver(rest[:start])
            rest = rest[start:]

    async def _read(self) -> bytes:
        try:
            return await self._link.read()
        except BackendStopped as stop:
            self._stop_reason = str(stop)
            return b""

    def _handle_message(self, kind: bytes, value: bytes) -> None:
        if kind == b"state":
            self._report += value
        elif kind in (b"exit", b"done"):
            self._exit(int(value))
        if kind == b"done":
            self._ended.set()

    def _exit(self, code: int) -> None:
        self.code = code
        self._exited.set()

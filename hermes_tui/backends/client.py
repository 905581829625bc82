"""Starts a local client program, such as ssh or docker, whose input and output are the link to a backend."""

from __future__ import annotations

import asyncio
import csv
import io
import os
import shlex
import shutil
from asyncio.subprocess import PIPE, STDOUT, Process
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hermes_tui.backends.pipe import CHUNK
from hermes_tui.backends.sandbox.layout import outermost, pins
from hermes_tui.backends.sandbox.mounts import mountinfo_name
from hermes_tui.backends.site import BackendContext, BackendStopped, Link
from hermes_tui.backends.spawn import child_env
from hermes_tui.core.errors import HermesError

CLOSE_TIMEOUT_S = 1.0
MOUNTS_CHECK_S = 0.1
UNCOVERED_LOG = Path("/.hermes-uncovered")  # A container names a hidden path here before it stops for losing its mount.
MAX_LOG_READ = 65_536


class ClientProgram:
    def __init__(self, context: BackendContext, *names: str) -> None:
        self._context = context
        self._names = names

    async def start(self, *args: str) -> ClientLink:
        """Start the client. Its input closes when the app dies, which makes the remote command stop."""
        env = child_env(self._context.config)
        program = next(filter(None, (shutil.which(name, path=env.get("PATH")) for name in self._names)), None)
        if program is None:
            raise HermesError(f"{self._names[0]} is not installed. Install it, or change terminal.backend.")
        process = await asyncio.create_subprocess_exec(
            program,
            *args,
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            env=env,
            cwd=self._context.store,
            start_new_session=True,
        )
        return ClientLink(process)

    async def run(self, *args: str) -> str | None:
        """Run the client to its end. Return None if it succeeded, and otherwise its output."""
        succeeded, output = await self.capture(*args)
        return None if succeeded else output[-1000:]

    async def capture(self, *args: str) -> tuple[bool, str]:
        """Run the client to its end. Return whether it succeeded, and its output."""
        link = await self.start(*args)
        try:
            output, _ = await link.process.communicate(b"")
        finally:
            await link.close()
        return not link.process.returncode, output.decode(errors="replace").strip()


Client = ClientProgram  # Plug-ins that were written for 0.1.0 import this name.


class ClientLink:
    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout
        self.process = process
        self._input = process.stdin
        self._output = process.stdout

    async def read(self) -> bytes:
        return await self._output.read(CHUNK)

    async def write(self, data: bytes) -> None:
        self._input.write(data)
        with suppress(ConnectionError):  # The reader reports the end and its reason.
            await self._input.drain()

    async def close(self) -> None:
        self._input.close()
        try:
            async with asyncio.timeout(CLOSE_TIMEOUT_S):
                while await self.read():
                    pass
                await self.process.wait()
        except TimeoutError:
            with suppress(ProcessLookupError):
                self.process.kill()


class ContainerLink:
    """A link that says so if it ends because its container has stopped for an uncovered hidden path."""

    def __init__(self, link: Link, context: BackendContext) -> None:
        self._link = link
        self._context = context
        self._hidden = _in_folder(context, context.hidden)
        self._log = _uncovered_log(context)
        self._log_start = self._log.stat().st_size

    async def read(self) -> bytes:
        data = await self._link.read()
        if not data and (path := self._find_uncovered()):
            name = path.relative_to(self._context.folder)
            raise BackendStopped(f"The container was stopped, since the hidden file {name} was replaced or deleted.")
        return data

    async def write(self, data: bytes) -> None:
        await self._link.write(data)

    async def close(self) -> None:
        await self._link.close()

    def _find_uncovered(self) -> Path | None:
        """Commands can write to the log too, so only the name of a hidden path counts."""
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(self._log_start)
            names = os.fsdecode(log.read(MAX_LOG_READ)).split("\n")
            return next((path for path in self._hidden if mountinfo_name(path) in names), None)
        return None


def mount_options(context: BackendContext) -> list[str]:
    """Return the options that mount the working folder at its own path, with the sandbox's protections."""
    folder = context.folder
    empty = context.store / "empty"
    empty.mkdir(exist_ok=True)
    hidden = _in_folder(context, context.hidden)
    fixed = _in_folder(context, context.read_only)
    mounts = {path: _mount(path.resolve(), path, "readonly") for path in context.shown}
    mounts |= {path: _mount(path, path) for path in (folder, *pins(folder, hidden, fixed))}
    mounts |= {path: _mount(path, path, "readonly") for path in fixed if set(hidden).isdisjoint(path.parents)}
    mounts |= {path: _mount(empty if path.is_dir() else Path(os.devnull), path, "readonly") for path in hidden}
    if hidden:
        mounts[UNCOVERED_LOG] = _mount(_uncovered_log(context), UNCOVERED_LOG)
    for volume in volumes(context):
        mounts.pop(Path(volume.partition(":")[2].partition(":")[0]), None)  # The user's volume wins.
    return [f"--mount={mounts[path]}" for path in sorted(mounts)]


def hidden_check(context: BackendContext) -> str:
    """Return a bash condition that fails in a container which has lost the mount over a hidden path, and logs it.

    `sandbox.mounts` says how that happens.
    """
    tests = ["mounts=$(</proc/self/mountinfo)"]
    for path in _in_folder(context, context.hidden):
        log = f"printf '%s\\n' {shlex.quote(mountinfo_name(path))} >>{UNCOVERED_LOG}"
        tests.append(f"{{ {_mount_test(context, path)} || {{ {log}; false; }}; }}")
    return " && ".join(tests)


def mounts_check(context: BackendContext) -> str:
    """Return a condition like `hidden_check`, which also fails for the mount over a read-only path."""
    tests = (_mount_test(context, path) for path in _in_folder(context, context.read_only))
    return " && ".join([hidden_check(context), *tests])


def mounts_watcher(context: BackendContext) -> str:
    """Return bash that watches in the background, and kills its shell once `hidden_check` fails. It may be empty."""
    if not _in_folder(context, context.hidden):
        return ""
    loop = f"while kill -0 $$ && {hidden_check(context)}; do sleep {MOUNTS_CHECK_S}; done; kill $$"
    return f"({loop}) </dev/null >/dev/null 2>&1 & "


def _mount_test(context: BackendContext, path: Path) -> str:
    """The start of the path is left out, since a link in the image may change it."""
    name = mountinfo_name(path.relative_to(context.folder.parent))
    return f"[[ ! -e {shlex.quote(str(path))} || $mounts == *{shlex.quote(f'/{name} ')}* ]]"


def _uncovered_log(context: BackendContext) -> Path:
    log = context.store / f"{context.name()}.uncovered"
    log.touch()
    return log


def _in_folder(context: BackendContext, paths: Iterable[Path]) -> list[Path]:
    return [path for path in outermost(paths) if context.folder in path.parents]


def volumes(context: BackendContext) -> list[str]:
    return [os.path.expanduser(volume) for volume in context.settings.docker_volumes]  # noqa: PTH111 - not one path


def _mount(source: Path, target: Path, *flags: str) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(["type=bind", f"source={source}", f"destination={target}", *flags])
    return line.getvalue().removesuffix("\r\n")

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
from hermes_tui.backends.site import BackendContext
from hermes_tui.backends.spawn import child_env
from hermes_tui.core.errors import HermesError

CLOSE_TIMEOUT_S = 1.0
MOUNTS_CHECK_S = 0.1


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
        link = await self.start(*args)
        try:
            output, _ = await link.process.communicate(b"")
        finally:
            await link.close()
        return output.decode(errors="replace").strip()[-1000:] if link.process.returncode else None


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


def mount_options(context: BackendContext) -> list[str]:
    """Return the options that mount the working folder at its own path, with the sandbox's protections."""
    folder = context.folder
    empty = context.store / "empty"
    empty.mkdir(exist_ok=True)
    hidden = _in_folder(context, context.hidden)
    fixed = _in_folder(context, context.read_only)
    mounts = {path: _mount(path, path) for path in (folder, *pins(folder, hidden, fixed))}
    mounts |= {path: _mount(path, path, "readonly") for path in fixed if set(hidden).isdisjoint(path.parents)}
    mounts |= {path: _mount(empty if path.is_dir() else Path(os.devnull), path, "readonly") for path in hidden}
    for volume in volumes(context):
        mounts.pop(Path(volume.partition(":")[2].partition(":")[0]), None)  # The user's volume wins.
    return [f"--mount={mounts[path]}" for path in sorted(mounts)]


def mounts_check(context: BackendContext) -> str:
    """Return a bash condition that fails in a container which has lost the mount over a hidden or read-only path.

    `sandbox.mounts` says how that happens. The start of a path is left out, since a link in the image may change it.
    """
    tests = ["mounts=$(</proc/self/mountinfo)"]
    for path in (*_in_folder(context, context.hidden), *_in_folder(context, context.read_only)):
        name = mountinfo_name(path.relative_to(context.folder.parent))
        tests.append(f"[[ ! -e {shlex.quote(str(path))} || $mounts == *{shlex.quote(f'/{name} ')}* ]]")
    return " && ".join(tests)


def mounts_watcher(context: BackendContext) -> str:
    """Return bash that starts a job to end its shell once `mounts_check` fails, if the folder has a hidden path."""
    if not _in_folder(context, context.hidden):
        return ""
    loop = f"while kill -0 $$ && {mounts_check(context)}; do sleep {MOUNTS_CHECK_S}; done; kill $$"
    return f"({loop}) </dev/null >/dev/null 2>&1 & "


def _in_folder(context: BackendContext, paths: Iterable[Path]) -> list[Path]:
    return [path for path in outermost(paths) if context.folder in path.parents]


def volumes(context: BackendContext) -> list[str]:
    return [os.path.expanduser(volume) for volume in context.settings.docker_volumes]  # noqa: PTH111 - not one path


def _mount(source: Path, target: Path, *flags: str) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(["type=bind", f"source={source}", f"destination={target}", *flags])
    return line.getvalue().removesuffix("\r\n")

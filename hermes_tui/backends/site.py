"""The Protocol of a backend: the site, such as a container or a host, where commands run.

`remote.py` builds commands, jobs and files on it. Third-party backends import this module.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from hermes_tui.config.load import Config
from hermes_tui.config.schema.tools import TerminalSettings
from hermes_tui.core.errors import HermesError, MissingExtra

READY = "hermes-is-ready"
# This is the only command that a backend starts. The work comes as input,
# so no login shell or process list sees it.
BASH = ("bash", "--norc", "-c", f'echo {READY}; IFS= read -r line && eval "$line"')


class BackendStopped(HermesError):
    """`Link.read` raises this in place of returning the end, if it knows why the process was ended."""


class Link(Protocol):
    """The input and output of one `BASH` process."""

    async def read(self) -> bytes:
        """Return the next output, or empty bytes once the process has ended."""

    async def write(self, data: bytes) -> None: ...

    async def close(self) -> None:
        """Close the process's input and release the connection."""


class Backend(Protocol):
    """A container or host. Its constructor takes a `BackendContext`, and does not use the network."""

    name: str  # Sessions whose backends have the same name share one container or host.
    where: str  # This describes it for the model and the user, such as "a Docker container".
    folder: str  # This is the working folder there, which may start with ~.
    mounted: bool  # True if this machine's working folder is mounted there.
    metered: bool  # True if it costs money while it runs.

    async def wake(self) -> None:
        """Create or find the container or host. This is called again after `start` has failed."""

    async def start(self) -> Link: ...

    async def leave(self, last: bool) -> None:
        """Release the container or host. `last` says that no other session, in any process, is using it."""


class BackendContext(NamedTuple):
    config: Config
    folder: Path
    hidden: Sequence[Path]
    read_only: Sequence[Path]
    shown: Sequence[Path] = ()  # A container gets these folders besides the working folder, read-only.
    deny_rules: Sequence[Sequence[str]] = ()  # These are the patterns that may not be read, and not be written.
    rebuild: Callable[[], BackendContext] | None = None  # This reads the paths from the disk again.
    tell: Callable[[str], None] = lambda note: None  # This adds a sentence to the next result of a command.

    async def current(self) -> BackendContext:
        """Return the context with the paths that are hidden, read-only and shown now."""
        return await asyncio.to_thread(self.rebuild) if self.rebuild else self

    @property
    def settings(self) -> TerminalSettings:
        return self.config.settings.terminal

    @property
    def store(self) -> Path:
        return self.config.home.folder("sandboxes")

    def name(self, *options: object) -> str:
        """Return a name that stays the same while the profile, the working folder and these options do."""
        owner = 0 if self.settings.container_persistent else os.getpid()
        key = ascii((str(self.config.home.path), str(self.folder), self.settings.backend, owner, options))
        return f"hermes-{hashlib.blake2b(key.encode(), digest_size=8).hexdigest()}"


Site = BackendContext  # Plug-ins that were written for 0.1.0 import this name.


def load_backend(context: BackendContext) -> Backend:
    from importlib.metadata import entry_points

    name = context.settings.backend
    known = entry_points(group="hermes_tui.backends")
    if name not in known.names:
        raise HermesError(f"terminal.backend is {name!r}. Choose from: local, {', '.join(sorted(known.names))}.")
    try:
        backend: Backend = known[name].load()(context)
    except ImportError as error:
        need = f"The {name} backend needs the package {error.name}."
        extras = known[name].extras
        raise (MissingExtra(extras[0], need) if extras else HermesError(f"{need} Reinstall it.")) from error
    return backend

"""Reports each save of a file through Linux's inotify, which costs nothing while the file is left alone."""

from __future__ import annotations

import asyncio
import ctypes
import os
import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_SAVED = 0x8 | 0x80  # A file was closed after writing, or renamed into the folder.
_EVENT = struct.Struct("iIII")


class FileWatcher:
    """Watches the file's folder, since an editor may replace the file and it need not exist yet."""

    def __init__(self, path: Path, on_save: Callable[[], None]) -> None:
        """Raise `OSError` if the system has no watch to give."""
        paths = {path, Path(os.path.realpath(path))}
        self._names = {os.fsencode(each.name) for each in paths}
        self._on_save = on_save
        libc = ctypes.CDLL(None)
        self._fd: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._fd < 0:
            raise OSError("inotify is not available")
        for each in paths:
            libc.inotify_add_watch(self._fd, os.fsencode(each.parent), _SAVED)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._fd, self._on_readable)

    def close(self) -> None:
        self._loop.remove_reader(self._fd)
        os.close(self._fd)

    def _on_readable(self) -> None:
        if self._was_saved():
            self._on_save()

    def _was_saved(self) -> bool:
        """Read the waiting events. Those of other files must not count, as each read of the jobs opens a lock file."""
        names = set()
        with suppress(BlockingIOError):
            data = os.read(self._fd, 65536)
            at = 0
            while at < len(data):
                *_, length = _EVENT.unpack_from(data, at)
                at += _EVENT.size + length
                names.add(data[at - length : at].rstrip(b"\0"))
        return bool(names & self._names)

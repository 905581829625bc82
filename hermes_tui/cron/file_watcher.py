"""Reports each save of a file, on Linux."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

from hermes_tui.util.inotify import CLOSED_AFTER_WRITE, MOVED_TO, Inotify


class FileWatcher:
    """Watches the file's folder, since an editor may replace the file and it need not exist yet."""

    def __init__(self, path: Path, on_save: Callable[[], None]) -> None:
        """Raise `OSError` if the system has no watch to give."""
        paths = {path, Path(os.path.realpath(path))}
        self._names = {os.fsencode(each.name) for each in paths}
        self._on_save = on_save
        self._inotify = Inotify()
        if self._inotify.fd < 0:
            raise OSError("inotify is not available")
        for each in paths:
            self._inotify.add_watch(os.fsencode(each.parent), CLOSED_AFTER_WRITE | MOVED_TO)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._inotify.fd, self._on_readable)

    def close(self) -> None:
        self._loop.remove_reader(self._inotify.fd)
        self._inotify.close()

    def _on_readable(self) -> None:
        if self._was_saved():
            self._on_save()

    def _was_saved(self) -> bool:
        """Read the waiting events. Those of other files must not count, as each read of the jobs opens a lock file."""
        return any(event.name in self._names for event in self._inotify.read())

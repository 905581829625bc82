"""Notices when a running sandbox loses a mount.

Linux removes a mount when a program outside the sandbox deletes or replaces its mount point, as an editor does when it
saves a file. A mount also moves with a file that is renamed, as to a backup. If the mount hid that file, the sandbox
can then read the new one.
"""

from __future__ import annotations

import os
import re
import select
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from hermes_tui.backends.sandbox.layout import is_below

RECHECK_S = 0.5  # No event reports a mount that has moved, so the mounts are also read at this interval.


class MountWatcher:
    """Calls `on_exposed`, in its own thread, when a sandbox loses the mount over one of the hidden paths.

    `root` is the root folder of the sandbox, which has its own /proc.
    """

    def __init__(self, root: int, hidden: Iterable[Path], on_exposed: Callable[[Path], None]) -> None:
        self._on_exposed = on_exposed
        self._first_process = os.open("proc/1", os.O_RDONLY | os.O_DIRECTORY, dir_fd=root)
        self._mountinfo = os.open("mountinfo", os.O_RDONLY, dir_fd=self._first_process)
        self._hidden = {mountinfo_name(path): path for path in hidden if _needs_mount(path)}
        self._own = (self._current() - _mount_points(Path("/proc/self"))).union(self._hidden)
        self._closed, self._closer = os.pipe()
        self._thread = threading.Thread(target=self._watch, name="mount watcher", daemon=True)
        self._thread.start()

    def lost(self) -> set[str]:
        """Return the sandbox's own mount points that are gone."""
        return self._own - self._current()

    def close(self) -> None:
        os.close(self._closer)
        self._thread.join()
        os.close(self._closed)
        os.close(self._mountinfo)
        os.close(self._first_process)

    def _current(self) -> set[str]:
        return _mount_points(Path(f"/proc/self/fd/{self._first_process}"))

    def _watch(self) -> None:
        poll = select.poll()
        poll.register(self._mountinfo, select.POLLPRI)  # This event reports a change of the mounts. See proc(5).
        poll.register(self._closed, select.POLLIN)
        # Every sandbox hides the system's keys. They are not worth waking an idle session for.
        rechecks = any(not is_below(path, [Path("/etc")]) for path in self._hidden.values())
        while self._closed not in dict(poll.poll(RECHECK_S * 1000 if rechecks else None)):
            if (current := self._current()) and (exposed := self._hidden.keys() - current):
                self._on_exposed(self._hidden[min(exposed)])
                return


def mountinfo_name(path: Path) -> str:
    """Return the path as /proc/PID/mountinfo writes it."""
    return re.sub(r"[ \t\n\\]", lambda found: f"\\{ord(found[0]):03o}", str(path))


def _needs_mount(path: Path) -> bool:
    """Return False for a file that its permissions hide anyway, as /etc/shadow is hidden from an ordinary user."""
    return os.access(path, os.R_OK) or os.access(path, os.X_OK) or os.access(path.parent, os.W_OK)


def _mount_points(process: Path) -> set[str]:
    try:
        listing = os.fsdecode((process / "mountinfo").read_bytes())
    except OSError:  # The process has ended.
        return set()
    return {line.split(" ", 5)[4] for line in listing.split("\n")[:-1]}

"""Notices when a running sandbox loses a mount.

Linux removes a mount when a program outside the sandbox deletes or replaces its mount point, as an editor does when it
saves a file. If the mount hid that file, the sandbox can then read the new one.
"""

from __future__ import annotations

import os
import re
import select
import threading
from collections.abc import Callable, Iterable
from pathlib import Path


class MountWatcher:
    """Calls `on_exposed`, in its own thread, as soon as the process loses the mount over one of the hidden paths."""

    def __init__(self, pid: int, hidden: Iterable[Path], on_exposed: Callable[[Path], None]) -> None:
        self._pid = pid
        self._on_exposed = on_exposed
        self._mountinfo = os.open(f"/proc/{pid}/mountinfo", os.O_RDONLY)
        self._hidden = {mountinfo_name(path): path for path in hidden}
        self._own = (_mount_points(pid) - _mount_points(os.getpid())).union(self._hidden)
        self._closed, self._closer = os.pipe()
        self._thread = threading.Thread(target=self._watch, name="mount watcher", daemon=True)
        self._thread.start()

    def lost(self) -> set[str]:
        """Return the sandbox's own mount points that are gone."""
        return self._own - _mount_points(self._pid)

    def close(self) -> None:
        os.close(self._closer)
        self._thread.join()
        os.close(self._closed)
        os.close(self._mountinfo)

    def _watch(self) -> None:
        poll = select.poll()
        poll.register(self._mountinfo, select.POLLPRI)  # This event reports a change of the mounts. See proc(5).
        poll.register(self._closed, select.POLLIN)
        while self._closed not in dict(poll.poll()):
            if exposed := self.lost() & self._hidden.keys():
                self._on_exposed(self._hidden[min(exposed)])
                return


def mountinfo_name(path: Path) -> str:
    """Return the path as /proc/PID/mountinfo writes it."""
    return re.sub(r"[ \t\n\\]", lambda found: f"\\{ord(found[0]):03o}", str(path))


def _mount_points(pid: int) -> set[str]:
    try:
        listing = os.fsdecode(Path(f"/proc/{pid}/mountinfo").read_bytes())
    except OSError:  # The process has ended.
        return set()
    return {line.split(" ", 5)[4] for line in listing.split("\n")[:-1]}

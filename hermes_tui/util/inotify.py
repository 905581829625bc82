"""Linux's inotify, which reports changes in folders and costs nothing while they are left alone."""

from __future__ import annotations

import os
import struct
from typing import NamedTuple

CLOSED_AFTER_WRITE = 0x8
MOVED_TO = 0x80
OVERFLOW = 0x4000
_MAX_READS = 100
_HEADER = struct.Struct("iIII")


class Event(NamedTuple):
    watch: int
    mask: int
    name: bytes


class Inotify:
    def __init__(self) -> None:
        """Open an instance. Its `fd` is negative if the system has none to give."""
        import ctypes

        self._libc = ctypes.CDLL(None)
        self.fd: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def add_watch(self, folder: bytes, mask: int) -> int:
        """Return the watch's number, which is negative if the folder cannot be watched."""
        return int(self._libc.inotify_add_watch(self.fd, folder, mask))

    def read(self) -> set[Event]:
        """Return the events that are waiting, or an overflow if they arrive faster than they can be read."""
        events: set[Event] = set()
        for _ in range(_MAX_READS):
            try:
                data = os.read(self.fd, 65536)
            except BlockingIOError:
                return events
            at = 0
            while at < len(data):
                watch, mask, _, length = _HEADER.unpack_from(data, at)
                at += _HEADER.size + length
                events.add(Event(watch, mask, data[at - length : at].rstrip(b"\0")))
        return {Event(-1, OVERFLOW, b"")}

    def close(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
            self.fd = -1

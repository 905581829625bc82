"""Helpers for file paths."""

from __future__ import annotations

import os
import time
from pathlib import Path

# Hermes looks here for the programs that it relies on. The user's own PATH may lead into a project.
SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"
# After this long, a file system's clock has ticked. A coarse one keeps nothing finer than hundredths of a second.
FINE_TICK_NS = 100_000_000
COARSE_TICK_NS = 2_100_000_000


def expand_user(path: str | Path) -> Path:
    """Expand `~`. As in a shell, a `~name` that is no user's stays as it is, where `Path.expanduser` raises."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_stamp_reliable(info: os.stat_result, now: int) -> bool:
    """Return True if a change after `now` would show in `stat`. One within a tick of the last change might not."""
    return info.st_ctime_ns <= now - (FINE_TICK_NS if info.st_ctime_ns % 10_000_000 else COARSE_TICK_NS)


def file_version(path: str) -> object:
    """Return a value that differs once the file or folder has changed.

    A second change within one tick of the clock would not show, so the value after a fresh change equals no other.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 - runs for every call
    except OSError:
        return 0, 0
    return (status.st_ino, status.st_ctime_ns) if is_stamp_reliable(status, time.time_ns()) else object()


def other_spellings(path: Path) -> list[Path]:
    """Return the entries beside a path whose names differ from its name only in letter case."""
    pattern = "".join(f"[{letter.lower()}{letter.upper()}]" for letter in path.name)
    found = (each for each in path.parent.glob(pattern) if each.name != path.name and each.exists())
    return sorted(each for each in found if not (path.exists() and each.samefile(path)))


def find_ignoring_case(path: Path) -> Path:
    """Return the path, or another spelling of its name if only that exists."""
    return path if os.path.lexists(path) else next(iter(other_spellings(path)), path)

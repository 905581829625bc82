"""Finds git repositories on disk, without running git."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hermes_tui.util.paths import is_stamp_reliable

MAX_SEARCHED = 3000  # The search for nested repositories lists about this many names.
_GENERATED = ("node_modules", "__pycache__", "venv", "build", "target")  # A clone in one of these is temporary.


def repository_of(folder: Path) -> Path | None:
    """Return the top of the git work tree that the folder is in."""
    while not os.access(f"{folder}/.git", os.F_OK, follow_symlinks=False):
        if (parent := folder.parent) == folder:
            return None
        folder = parent
    return folder


def find_repositories(folder: Path, unsearched: set[str]) -> Iterator[str]:
    """Yield each `.git`, what it points to, and each folder that git would take for a bare repository, nearest first.

    This runs around every command, so the search below the first level is bounded. It does not list the folders
    in `unsearched`, and adds those that it leaves out.
    """
    top = str(folder)
    seen = 0
    folders = [top]
    for place in folders:
        name = place.rpartition("/")[2]
        listed = place == top or (seen < MAX_SEARCHED and name[0] != "." and name not in _GENERATED)
        if not listed:
            unsearched.add(place)
        listing = _UNLISTED if place in unsearched else _listing(place)
        if listing.has_git or (not listing.names and os.access(f"{place}/.git", os.F_OK, follow_symlinks=False)):
            yield f"{place}/.git"
            yield from filter(None, [git_pointer(f"{place}/.git")])
        if listing.is_bare:
            yield place
        folders += listing.folders
        seen += listing.names


class _Listing(NamedTuple):
    names: int = 0
    folders: Sequence[str] = ()
    has_git: bool = False
    is_bare: bool = False


_UNLISTED = _Listing()


def _listing(place: str) -> _Listing:
    """Return the folder's listing, cached until its ctime changes, which no command can set.

    A folder that has just changed is not cached, since its ctime may not move within one tick of the clock.
    """
    try:
        status = os.lstat(place)
    except OSError:
        return _UNLISTED
    settled = is_stamp_reliable(status, time.time_ns())
    return (_list if settled else _list.__wrapped__)(place, (status.st_ino, status.st_ctime_ns))


@lru_cache(maxsize=MAX_SEARCHED)
def _list(place: str, version: object) -> _Listing:
    found = {child.name: child for child in list_entries(place)}
    folders = [child.path for name, child in found.items() if name != ".git" and child.is_dir(follow_symlinks=False)]
    is_bare = "HEAD" in found and ("commondir" in found or {"objects", "refs"} <= found.keys())
    return _Listing(len(found), folders, ".git" in found, is_bare)


def git_pointer(path: str) -> str:
    """Return the path that a `.git` file points to, or an empty string."""
    if not os.path.isfile(path):  # noqa: PTH113 - never raises
        return ""
    with suppress(OSError), os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        if named := re.fullmatch(rb"gitdir: ([^\0]+?)[\r\n]*", file.read(8192) or b""):
            return os.path.join(path.rpartition("/")[0], os.fsdecode(named[1]))  # noqa: PTH118
    return ""


def list_entries(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    """Yield a folder's entries, or nothing if it cannot be read."""
    with suppress(OSError), os.scandir(folder) as entries:
        yield from entries

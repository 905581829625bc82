"""Takes snapshots of one folder, reading only what changed since the last."""

from __future__ import annotations

import os
import stat
import sys
import time
import zlib
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hermes_tui.checkpoints import rules
from hermes_tui.checkpoints.contents import DamagedCopy
from hermes_tui.checkpoints.disk import NO_SUCH_PATH, OPEN_FOLDER, read_node, stat_or_none
from hermes_tui.checkpoints.rules import IgnoreRules
from hermes_tui.checkpoints.store import CheckpointStore
from hermes_tui.checkpoints.trees import EMPTY, FOLDER, LEFT_OUT, UNREADABLE, Node, join, parents, read_tree, write_tree
from hermes_tui.config.schema.features import MB
from hermes_tui.safety.repository_search import repository_of
from hermes_tui.util.inotify import OVERFLOW, Inotify
from hermes_tui.util.paths import is_stamp_reliable

WATCH_FROM = 400  # Fewer files than this are listed in a millisecond or two, and need no inotify.
CACHE_AFTER_READS = 100
RELIST_AFTER_S = 60  # Notifications miss a write through a hard link from outside.

_MOVED = 0x40 | 0x80
_MOVE_SELF = 0x800
_UNMOUNT = 0x2000
_WATCH_REMOVED = 0x8000
_IS_FOLDER = 0x40000000
# The mask asks for modify, attributes, close after writing (the one sign of a write through mmap), move, create and
# delete. It watches only a folder, and never through a link.
_MASK = 0x2 | 0x4 | 0x8 | _MOVED | 0x100 | 0x200 | 0x400 | _MOVE_SELF | 0x1000000 | 0x2000000
# These are ext4, XFS, Btrfs, tmpfs, overlay, ZFS and F2FS. Elsewhere a change by another machine sends no event.
_LOCAL_FILE_SYSTEMS = {0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010}


class FolderTooLarge(Exception):
    """Raised when a folder is past a limit, which the message names."""


class FolderCache(NamedTuple):
    """Describes a folder at the last scan.

    It takes eight bytes a file, since names and hashes are in the stored tree.
    """

    tree: bytes
    stamps: bytes
    folders: dict[str, FolderCache]
    files: int  # This and the size include the folders below.
    size: int


class FolderListing(NamedTuple):
    files: list[tuple[str, os.stat_result, float]]  # Each file comes with the size up to which it is copied.
    folders: list[tuple[str, int]]
    left_out: list[str]
    size: int
    ignores: IgnoreRules | None


NO_CACHE = FolderCache(b"", b"", {}, 0, 0)


class Scanner:
    """Stores one folder as a tree. It reads only the files whose `stat` fields differ from those in its cache."""

    def __init__(self, store: CheckpointStore, root: str, hidden: Callable[[str], bool], follow: bool = False) -> None:
        self.store = store
        self.root = root
        self.cache = NO_CACHE
        self.watch = True
        self.reads = 0  # This counts the files read since the cache was last stored.
        # It is told how many files come next, and may raise to stop the scan.
        self.check: Callable[[int], None] = lambda _: None
        self._hidden = hidden
        self._follow = follow
        self._limits = store.config.settings.checkpoint.limits
        self._watcher: _InotifyWatcher | None = None
        self._listed_at = 0.0
        self._oversized: set[str] = set()
        self.repositories: set[str] = set()  # A listing has come across each of these `.git` paths.

    @property
    def unsaved(self) -> bool:
        """Return True if storing the cache would spare the next process enough reading."""
        return self.reads >= CACHE_AFTER_READS and self.cache is not NO_CACHE

    def scan(self, *, thorough: bool = False) -> bytes:
        """Scan the folder and return the id of its tree.

        A thorough scan lists everything if the last full listing is old.
        """
        changed = self._watcher.changed() if self._watcher else None
        if not self._listed_at or (thorough and time.monotonic() - self._listed_at > RELIST_AFTER_S):
            changed = None
        if self.cache is not NO_CACHE and not self.store.contents.has(self.cache.tree):
            self.cache = self._prune_cache(self.cache)
            changed = None
        if changed is not None and not changed:
            return self.cache.tree
        # The time stays 0 if this scan fails, because its notifications are then lost.
        listed_at = self._listed_at
        self._listed_at = 0
        self._files = self.cache.files
        self._size = self.cache.size
        self._saw_hard_link = False
        expected = self.cache.files if self.cache is not NO_CACHE else self._measure("", None, *self._remaining())
        if self.watch and expected >= WATCH_FROM and not self._watcher and sys.platform == "linux":
            self._watcher = _InotifyWatcher()
        self._changed = changed and {"", *changed, *(parent for path in changed for parent in parents(path))}
        cached = self._visit("", self.cache, None, False, self.cache is NO_CACHE)
        if isinstance(cached, Node):
            raise FolderTooLarge("it cannot be read")
        self.cache = cached or FolderCache(write_tree(self.store, {}), b"", {}, 0, 0)
        if changed and self._saw_hard_link:  # The file has a hard link, and that link's folder got no notification.
            return self.scan()
        self._listed_at = 0 if cached is None else listed_at if changed else time.monotonic()
        return self.cache.tree

    def _visit(
        self, path: str, old: FolderCache, ignores: IgnoreRules | None, ignored: bool, fits: bool
    ) -> FolderCache | Node | None:
        """Scan one folder. Return a node if its contents are left out or unreadable, and None if it is gone."""
        if old is not NO_CACHE and self._changed is not None and path not in self._changed:
            return old
        try:
            fd = os.open(f"{self.root}/{path}" if path else self.root, OPEN_FOLDER)
        except OSError as error:
            return None if error.errno in NO_SUCH_PATH else Node(UNREADABLE)
        try:
            if self._watcher:
                self._watcher.watch(path, f"{self.root}/{path}")
            started = time.time_ns()
            listing = self._list(fd, path, ignores, ignored)
            return self._build(fd, path, old, listing, started, ignored, fits) if listing else Node(LEFT_OUT)
        except OSError:
            return Node(UNREADABLE)
        finally:
            os.close(fd)

    def _build(
        self, fd: int, path: str, old: FolderCache, listing: FolderListing, started: int, ignored: bool, fits: bool
    ) -> FolderCache:
        names = {name for name, _ in listing.folders}
        kept = [cached for name, cached in old.folders.items() if name in names]
        self._files += len(listing.files) - old.files + sum(cached.files for cached in kept)
        self._size += listing.size - old.size + sum(cached.size for cached in kept)
        self._check_remaining(*self._remaining())
        entries = dict.fromkeys(listing.left_out, Node(LEFT_OUT))
        folders = {}
        for name, mode in listing.folders:
            found = self._enter(join(path, name), old.folders.get(name, NO_CACHE), listing.ignores, ignored, fits)
            if isinstance(found, FolderCache):
                folders[name] = found
                entries[name] = Node(FOLDER, mode, 0, found.tree)
            elif found:
                entries[name] = found
        stamps = array("q", [_stamp(*file) for file in listing.files])
        stamps.append(zlib.crc32(repr(entries).encode()) if entries else 0)
        same = all(name in old.folders and old.folders[name].tree == cached.tree for name, cached in folders.items())
        if not same or stamps.tobytes() != old.stamps:
            tree = write_tree(self.store, entries | self._read(fd, listing, stamps, old, started))
        else:
            tree = old.tree
        files = len(listing.files) + sum(cached.files for cached in folders.values())
        return FolderCache(
            tree, stamps.tobytes(), folders, files, listing.size + sum(cached.size for cached in folders.values())
        )

    def _enter(
        self, path: str, old: FolderCache, ignores: IgnoreRules | None, ignored: bool, fits: bool
    ) -> FolderCache | Node | None:
        """Scan a subfolder. A new one is measured before any of it is copied, and is left out if it does not fit."""
        inside = ignored or bool(old is NO_CACHE and ignores and ignores.match(f"{path}/"))
        if old is NO_CACHE and not fits and not self._fits(path, ignores, inside):
            return Node(LEFT_OUT)
        return self._visit(path, old, ignores, inside, old is NO_CACHE)

    def _read(
        self, fd: int, listing: FolderListing, stamps: array[int], old: FolderCache, started: int
    ) -> dict[str, Node]:
        known = set(array("q", old.stamps))
        before = {}
        with suppress(DamagedCopy):
            before = read_tree(self.store, old.tree or EMPTY)
        entries = {}
        for index, (name, info, limit) in enumerate(listing.files):
            if stamps[index] in known and name in before:
                entries[name] = before[name]
                continue
            self.check(1)
            self.reads += 1
            self._saw_hard_link = self._saw_hard_link or info.st_nlink > 1
            if node := read_node(fd, name, info, limit, self.store, self._follow):
                entries[name] = node
            if not node or node.kind == UNREADABLE or not is_stamp_reliable(info, started):
                stamps[index] = 0
        return entries

    def _list(self, fd: int, path: str, ignores: IgnoreRules | None, ignored: bool) -> FolderListing | None:
        with os.scandir(fd) as found:
            names = sorted(entry.name for entry in found)
        if path and not rules.MARKERS.isdisjoint(names):
            return None
        # This refuses a huge folder before the `stat` calls. The limit is doubled because some names are not files.
        self._check_remaining(2 * self._limits.max_files - len(names), 0)
        self.check(len(names))
        infos = {}
        for name in names:
            try:
                infos[name] = os.stat(name, dir_fd=fd, follow_symlinks=self._follow)
            except FileNotFoundError:
                continue
        if ".gitignore" in infos and stat.S_ISREG(infos[".gitignore"].st_mode):
            ignores = IgnoreRules(ignores, self.root, path)
        files = []
        folders = []
        left_out = []
        size = 0
        largest = self._limits.max_file_mb * MB
        for name, info in infos.items():
            if (name[0] == "." or not path) and self._hidden(join(path, name)):
                continue
            if stat.S_ISDIR(info.st_mode) or name in rules.VERSION_CONTROL:
                if self._leaves_out(join(path, name), name, ignores):
                    left_out.append(name)
                    if name == ".git":
                        self.repositories.add(join(path, name))
                else:
                    folders.append((name, stat.S_IMODE(info.st_mode)))
                continue
            limit = largest
            if info.st_size > rules.MAX_IGNORED_FILE_BYTES and (
                ignored or (ignores and ignores.match(join(path, name)))
            ):
                limit = 0
            files.append((name, info, limit))
            size += info.st_size if info.st_size <= limit else 0
        return FolderListing(files, folders, left_out, size, ignores)

    def _leaves_out(self, path: str, name: str, ignores: IgnoreRules | None) -> bool:
        if name in rules.GENERATED or name.lower() in rules.VERSION_CONTROL or path in self._oversized:
            return True
        if self._hidden(path) or path.count("/") >= rules.MAX_DEPTH:
            return True
        if name in rules.OFTEN_GENERATED and ignores:
            return ignores.match(f"{path}/")
        return path in rules.BUILD and not repository_of(Path(self.root))

    def _fits(self, path: str, ignores: IgnoreRules | None, ignored: bool) -> bool:
        files, size = (rules.MAX_IGNORED_FILES, rules.MAX_IGNORED_BYTES) if ignored else self._remaining()
        try:
            self._measure(path, ignores, files, size, ignored)
        except FolderTooLarge:
            self._oversized.add(path)
        return path not in self._oversized

    def _measure(self, top: str, ignores: IgnoreRules | None, files: int, size: float, ignored: bool = False) -> int:
        """Count the files without reading them. Raise `FolderTooLarge` as soon as a limit is passed."""
        room = files
        deadline = time.monotonic() + self._limits.max_seconds
        stack = [(top, ignores)]
        empty = files if ignored else self._limits.max_files  # Empty folders are counted against a limit of their own.
        while stack:
            path, ignores = stack.pop()
            try:
                fd = os.open(f"{self.root}/{path}" if path else self.root, OPEN_FOLDER)
                try:
                    listing = self._list(fd, path, ignores, ignored)
                finally:
                    os.close(fd)
            except OSError:
                continue
            if listing is None:
                continue
            files = files - len(listing.files)
            size = size - listing.size
            self._check_remaining(files, size)
            if not listing.files and not listing.folders and (empty := empty - 1) < 0:
                raise FolderTooLarge(
                    f"it holds over {self._limits.max_files:,} empty folders (checkpoint.limits.max_files)"
                )
            if time.monotonic() > deadline:
                raise FolderTooLarge(
                    f"listing it takes over {self._limits.max_seconds:g} s (checkpoint.limits.max_seconds)"
                )
            for name, _ in listing.folders:
                child = join(path, name)
                if not ignored and listing.ignores and listing.ignores.match(f"{child}/"):
                    self._fits(child, listing.ignores, ignored=True)
                else:
                    stack.append((child, listing.ignores))
        return room - files

    def _remaining(self) -> tuple[int, float]:
        return self._limits.max_files - self._files, self._limits.max_total_mb * MB - self._size

    def _check_remaining(self, files: int, size: float) -> None:
        if files < 0:
            raise FolderTooLarge(f"it holds over {self._limits.max_files:,} files (checkpoint.limits.max_files)")
        if size < 0:
            raise FolderTooLarge(f"it holds over {self._limits.max_total_mb:g} MB (checkpoint.limits.max_total_mb)")

    def _prune_cache(self, cached: FolderCache) -> FolderCache:
        """Forget the folders whose trees clean-up has removed, or a failed save never wrote."""
        if self.store.contents.has(cached.tree):
            return cached
        folders = {name: self._prune_cache(child) for name, child in cached.folders.items()}
        return cached._replace(tree=b"", stamps=b"", folders=folders)

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()


def load_cache(store: CheckpointStore, root: str) -> FolderCache:
    records = store.records(["cache"], root, strict=False, last=1)
    return _cache_from_json(records[0].data) if records else NO_CACHE


def find_unchanged(store: CheckpointStore, folder: str, cache: FolderCache) -> Iterator[bytes]:
    """Yield the contents that the folder's files had at the cache's scan and still have, without reading the files."""
    known = set(array("q", cache.stamps))
    limit = store.config.settings.checkpoint.limits.max_file_mb * MB
    with suppress(DamagedCopy):  # Clean-up may have removed the tree.
        for name, node in read_tree(store, cache.tree or EMPTY).items():
            if node.has_content and (info := stat_or_none(f"{folder}/{name}")) and _stamp(name, info, limit) in known:
                yield node.id
    for name, child in cache.folders.items():
        yield from find_unchanged(store, f"{folder}/{name}", child)


def _cache_from_json(fields: list[Any]) -> FolderCache:
    tree, stamps, folders, files, size = fields
    return FolderCache(
        bytes.fromhex(tree), bytes.fromhex(stamps), {n: _cache_from_json(f) for n, f in folders.items()}, files, size
    )


def _stamp(name: str, info: os.stat_result, limit: float) -> int:
    code = zlib.crc32(name.encode(errors="surrogateescape"))
    return hash((code, info.st_ino, info.st_mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns, limit))


class _InotifyWatcher:
    """Asks Linux's inotify which folders changed, so that a large tree need not be listed around every call.

    After any failure it stops answering, and the scanner lists everything.
    """

    def __init__(self) -> None:
        import ctypes

        self._libc = ctypes.CDLL(None)
        self._inotify = Inotify()
        self._folders: dict[int, str] = {}
        self._statfs = (ctypes.c_ulong * 32)()

    def watch(self, folder: str, path: str) -> None:
        """Watch a folder. Call this before listing the folder, so that no change falls between the two."""
        if self._inotify.fd < 0:
            return
        raw = os.fsencode(path)
        local = self._libc.statfs(raw, self._statfs) == 0 and self._statfs[0] & 0xFFFFFFFF in _LOCAL_FILE_SYSTEMS
        if local and (watch := self._inotify.add_watch(raw, _MASK)) >= 0:
            self._folders[watch] = folder
        else:
            self.close()

    def changed(self) -> set[str] | None:
        """Return the folders that changed since the last call, or None if any folder may have."""
        if self._inotify.fd < 0:
            return None
        folders = set()
        lost = False
        for watch, mask, name in self._inotify.read():
            moved = mask & _IS_FOLDER and mask & _MOVED
            lost = lost or bool(moved or mask & (OVERFLOW | _UNMOUNT | _MOVE_SELF)) or name == b".gitignore"
            if (
                folder := self._folders.pop(watch, None) if mask & _WATCH_REMOVED else self._folders.get(watch)
            ) is not None:
                folders.add(join(folder, os.fsdecode(name)) if mask & _IS_FOLDER and name else folder)
        return None if lost else folders

    def close(self) -> None:
        self._inotify.close()

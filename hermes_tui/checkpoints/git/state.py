"""Reads a repository's state from its files. No `git` process runs, so this is cheap enough for every command."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hermes_tui.checkpoints.disk import FileState, changed_at, stat_or_none
from hermes_tui.checkpoints.store import CheckpointStore
from hermes_tui.checkpoints.trees import FILE, Node
from hermes_tui.safety.git import find_repository
from hermes_tui.util.paths import is_stamp_reliable

HEAD = "HEAD"
INDEX = "index"
PACKED_REFS = "packed-refs"
STASH = "refs/stash"
STASH_LOG = "logs/refs/stash"
SYMBOLIC = "ref: "
REFTABLE = "reftable/tables.list"
# These hold a merge, cherry-pick, revert or rebase that is in progress.
OPERATION_FILES = (
    *("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "MERGE_AUTOSTASH", "SQUASH_MSG"),
    *("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "AUTO_MERGE"),
)
OPERATION_FOLDERS = ("rebase-merge", "rebase-apply", "sequencer")
_STATE_FILES = {HEAD, INDEX, PACKED_REFS, STASH_LOG, REFTABLE, *OPERATION_FILES}
_STATE_FOLDERS = tuple(f"{name}/" for name in ("refs", *OPERATION_FOLDERS))


@dataclass
class GitState:
    """All of a repository's state but its index. It is the same whether the refs are loose or packed."""

    head: str = ""  # This is a commit, or "ref: " and a branch. It is empty if there is no repository.
    refs: dict[str, str] = field(default_factory=dict)
    stash: list[str] = field(default_factory=list)  # These are the lines of its reflog, oldest first.
    operation: dict[str, str] = field(default_factory=dict)  # This holds the content of each file.
    reftable: str = ""  # This lists the tables, in a repository that keeps its refs in that format.

    @classmethod
    def load(cls, store: CheckpointStore, node: Node | None) -> GitState:
        return cls(**json.loads(store.contents.get(node.id, "git's state"))) if node and node.saved else cls()

    def save(self, store: CheckpointStore) -> FileState:
        data = json.dumps(vars(self), sort_keys=True).encode()
        return FileState(Node(FILE, 0, len(data), store.contents.put(data)))

    @property
    def branch(self) -> str:
        """Return the ref that is checked out, or "" if HEAD is detached."""
        return self.head.removeprefix(SYMBOLIC) if self.head.startswith(SYMBOLIC) else ""

    @property
    def commit(self) -> str:
        """Return the commit that is checked out, or "" on a branch that has none yet."""
        return self.refs.get(self.branch, "") if self.branch else self.head


class GitReader:
    """Reads a repository's state.

    It caches folders of refs and `packed-refs`, since some repositories have thousands.
    """

    def __init__(self) -> None:
        self._cache: dict[str, tuple[tuple[int, int], dict[str, str | None]]] = {}

    def read(self, git_folder: str) -> GitState:
        common = common_folder(git_folder)
        refs = self._cached(f"{common}/{PACKED_REFS}", _read_packed) | self._below(common, "refs")
        refs.pop(STASH, None)
        operation = {name: read_text(f"{git_folder}/{name}") for name in OPERATION_FILES}
        for name in OPERATION_FOLDERS:
            operation |= self._below(git_folder, name, cached=False)
        return GitState(
            head=(read_text(f"{git_folder}/{HEAD}") or "").strip(),
            refs={name: value.strip() for name, value in refs.items() if value},
            stash=[line for line in (read_text(f"{common}/{STASH_LOG}") or "").split("\n") if line],
            operation={name: text for name, text in operation.items() if text is not None},
            reftable=read_text(f"{common}/{REFTABLE}") or "",
        )

    def _below(self, top: str, folder: str, *, cached: bool = True) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        path = f"{top}/{folder}"
        for name, text in (self._cached(path, _read_folder) if cached else _read_folder(path)).items():
            found |= self._below(top, f"{folder}/{name}", cached=cached) if text is None else {f"{folder}/{name}": text}
        return found

    def _cached(self, path: str, read: Callable[[str], dict[str, str | None]]) -> dict[str, str | None]:
        """Read a path, or return the cached result.

        Git replaces a ref by a rename, so the time of the ref's folder changes with it.
        """
        now = time.time_ns()
        if (info := stat_or_none(path)) is None:
            return {}
        stamp = (info.st_ino, info.st_ctime_ns)
        if (known := self._cache.get(path)) and known[0] == stamp:
            return known[1]
        found = read(path)
        if is_stamp_reliable(info, now):
            self._cache[path] = (stamp, found)
        return found


def _read_folder(path: str) -> dict[str, str | None]:
    """Return the text of each file, and None for each folder."""
    found: dict[str, str | None] = {}
    with suppress(OSError), os.scandir(path) as entries:
        for entry in () if Path(path).is_symlink() else entries:
            if entry.is_dir(follow_symlinks=False):
                found[entry.name] = None
            elif not entry.name.endswith(".lock") and (text := read_text(entry.path)) is not None:
                found[entry.name] = text
    return found


def _read_packed(path: str) -> dict[str, str | None]:
    lines = (line.partition(" ") for line in (read_text(path) or "").split("\n") if not line.startswith(("#", "^")))
    return {name: commit for commit, _, name in lines if name}


def read_bytes(path: str) -> bytes | None:
    """Return a file's content, or None if it cannot be read. A link is not followed."""
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
            return file.read() or b""
    except OSError:
        return None


def read_text(path: str) -> str | None:
    """Return a file's content as text that encodes back to the same bytes."""
    data = read_bytes(path)
    return None if data is None else os.fsdecode(data)


def stash_id(line: str) -> str:
    """Return the commit of one line of the stash's reflog."""
    return line.partition(" ")[2].partition(" ")[0]


def git_changed_at(git_folder: str) -> int:
    """Return when the state or the index last changed. Git replaces their files by renames, which touch the folder."""
    common = common_folder(git_folder)
    folders = [git_folder, common, *(folder for folder, _, _ in os.walk(f"{common}/refs"))]
    return max(map(changed_at, folders))


def is_state_file(path: str) -> bool:
    """Return True if a path in a git folder is part of the state or the index."""
    return path in _STATE_FILES or path.startswith(_STATE_FOLDERS)


def common_folder(git_folder: str) -> str:
    """Return the folder with the refs and objects, which a linked worktree shares with its repository."""
    above, _, _ = git_folder.rpartition("/")
    return above.rpartition("/")[0] if above.endswith("/worktrees") and not git_folder.endswith("/.git") else git_folder


def git_folder_of(folder: str) -> str | None:
    """Return the git folder of the repository that the folder is in."""
    repository = find_repository(Path(folder))
    return str(repository.git_folder) if repository else None

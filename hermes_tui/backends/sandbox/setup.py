"""How one of the Linux sandboxes is set up for a layout, and whether it still fits a later one."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hermes_tui.backends.sandbox.layout import Layout, inode, is_below


class SandboxView:
    """What a running sandbox shows. Mounts and Landlock's rules cannot be changed once it has started."""

    def __init__(self, layout: Layout) -> None:
        self.listed: list[Path] = []  # These folders show only the entries that are granted.
        self.granted: list[Path] = []
        self.masked: list[Path] = []  # A mount hides each of these paths, as commands name them.
        self.is_outdated = False  # `is_current_for` has found a replaced file, or a new dot-file such as ~/.gitconfig.
        self._layout = layout
        self._anchors = _anchors(layout)
        self._versions: list[int] = []
        self._entries: set[tuple[Path, int]] = set()

    def remember_listings(self) -> None:
        self._versions = self._listing_versions()
        self._entries = {(path, inode(path)) for path in self.granted}

    def is_safe_for(self, layout: Layout) -> bool:
        """Return True if the sandbox allows the same writes as the layout, and shows nothing that it hides."""
        if layout._replace(hidden=(), shown=()) != self._layout._replace(hidden=(), shown=()):
            return False
        new = set(layout.hidden).difference(self._layout.hidden)
        is_unlisted = (is_below(path, self.listed) and not is_below(path, self.granted) for path in new)
        return _anchors(layout) == self._anchors and all(is_unlisted)

    def is_current_for(self, layout: Layout, make_setup: MakeSetup) -> bool:
        """Return True if, besides, a new sandbox would show nothing more."""
        versions = self._listing_versions()
        if layout != self._layout or versions != self._versions:
            fresh = make_setup(layout).view
            entries = {(path, inode(path)) for path in fresh.granted}
            self.is_outdated = any(path in self.granted or "/." in str(path) for path, _ in entries - self._entries)
            if entries != self._entries or fresh.masked != self.masked:
                return False
            self._layout = layout
            self._versions = versions
        return True

    def _listing_versions(self) -> list[int]:
        return [folder.stat().st_mtime_ns if folder.exists() else 0 for folder in self.listed]


class LinuxSetup(NamedTuple):
    wrapper: list[str]  # The launcher's command follows these words.
    landlock: tuple[bytes, list[tuple[str, int]]] | None  # These are the ruleset's attributes and its rules.
    scratch: Path  # This is the scratch folder as commands name it.
    view: SandboxView
    traces_every_signal: bool = False

    @property
    def has_namespaces(self) -> bool:
        return bool(self.wrapper)


MakeSetup = Callable[[Layout], LinuxSetup]


def _anchors(layout: Layout) -> list[int]:
    return [inode(path) for path in (*layout.project, layout.scratch, layout.cache, *layout.protected)]

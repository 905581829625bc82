"""A file that each login rewrites. It tells other processes of the login, and holds no token."""

from __future__ import annotations

import os
from pathlib import Path

from hermes_tui.config.files import replace_file
from hermes_tui.config.home import Home
from hermes_tui.mcp_client.names import with_hash


def stamp_path(home: Home, server: str) -> Path:
    return home.path / "mcp-tokens" / f"{with_hash(server, server)}.login"


def read_stamp(home: Home, server: str) -> bytes:
    try:
        return stamp_path(home, server).read_bytes()
    except OSError:
        return b""


def renew_stamp(home: Home, server: str) -> None:
    replace_file(stamp_path(home, server), os.urandom(8).hex().encode())

"""Finds the files that configure an agent: hooks, MCP servers, subagents and commands. It must not write them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path

from hermes_tui.config.home import Home
from hermes_tui.config.jsonc import read_jsonc
from hermes_tui.config.load import Config
from hermes_tui.core.errors import HermesError
from hermes_tui.core.items import Json
from hermes_tui.safety.repository_search import list_entries, repository_of
from hermes_tui.util.paths import expand_user

CONFIG_FOLDERS = (".claude", ".hermes")
SETTINGS_FILES = ("settings.json", "settings.local.json")
MCP_FILE = ".mcp.json"
MAX_FILES = 500  # No more than this many are looked at in a folder of hooks, subagents or commands.
_SUBFOLDERS = ("agents", "commands", "hooks")
_BY_NAME = re.compile(
    r"/\.mcp\.json$|/\.(claude|hermes)($|/(settings(\.local)?\.json|agents|commands|hooks)(/|$))", re.IGNORECASE
)
_SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php", ".lua")
_DEPENDENCIES = {"node_modules", ".venv", "venv", "__pycache__"}
_PROJECT_VARIABLE = re.compile(r"\$(?:CLAUDE_PROJECT_DIR|PWD)\b|\$\{(?:CLAUDE_PROJECT_DIR|PWD|workspaceFolder)\b[^}]*}")


def project_folders(folder: Path) -> list[Path]:
    """Return the folders whose files apply in the working folder, from the repository's root down to it."""
    folder = Path(os.path.realpath(folder))
    top = repository_of(folder) or folder
    return list(accumulate(folder.parts[len(top.parts) :], Path.joinpath, initial=top))


def home_config_folders(config: Config) -> list[Path]:
    """Return the user's own folders of hooks, subagents and commands. Hermes's comes last, so its names win."""
    claude = [Path.home() / ".claude"] if config.settings.agent.use_claude_home else []
    return [*claude, config.home.path]


def project_config_folders(home: Home, folder: Path) -> list[Path]:
    """Return the project's `.claude` and `.hermes` folders that exist, trusted or not. The nearest comes last."""
    named = (f"{parent}/{name}" for parent in project_folders(folder) for name in CONFIG_FOLDERS)
    found = [Path(path) for path in named if os.path.isdir(path)]  # noqa: PTH112 - never raises
    own = (home.path, home.root, *(Path.home() / name for name in CONFIG_FOLDERS)) if found else ()
    return [path for path in found if path.resolve() not in map(Path.resolve, own)]


def has_settings_files(config: Config, folder: Path) -> bool:
    """Return True if there is a file that may hold hooks. Without one, nothing about hooks is imported."""
    folders = (*home_config_folders(config), *project_config_folders(config.home, folder))
    return any(os.access(f"{parent}/{name}", os.F_OK) for parent in folders for name in SETTINGS_FILES)


def has_agent_file_name(path: Path) -> bool:
    """Return True if an agent that worked in some folder above the path would take its configuration from it."""
    return bool(_BY_NAME.search(str(path)))


def list_agent_files(home: Home, folder: Path) -> list[str]:
    """Return the paths that configure a session in the folder, whether or not they exist.

    The list also has the targets of those that are links, and the project's scripts that the settings run.
    """
    projects = project_folders(folder)
    owners = [(parent / name, parent) for parent in projects for name in CONFIG_FOLDERS]
    owners += [(Path.home() / ".claude", folder), (home.path, folder)]
    named = {path for parent in projects for path in _list_named(parent, [MCP_FILE], parent)}
    for owner, project in owners:
        named.update(_list_named(owner, [*SETTINGS_FILES, *_SUBFOLDERS], project))
    return sorted(named)


def _list_named(owner: Path, names: list[str], project: Path) -> Iterator[str]:
    """Yield the named paths in a folder and what they lead to. This runs for every call, and most are missing."""
    parents = {parent.rstrip("/") for parent in (str(owner), os.path.realpath(owner))}
    for name in names:
        yield from (f"{parent}/{name}" for parent in parents)
        if os.access(f"{owner}/{name}", os.F_OK, follow_symlinks=False):
            path = owner / name
            more = filter(Path.is_symlink, list_files(path)) if name in _SUBFOLDERS else _scripts_run_by(path, project)
            for each in (path, *more):
                yield from (str(each), os.path.realpath(each))


def _scripts_run_by(settings: Path, project: Path) -> list[Path]:
    with suppress(HermesError, RecursionError):  # Nothing runs from a file that cannot be read.
        entries = _commands_in(read_jsonc(settings)) if os.access(settings, os.F_OK) else ()
        return [script for entry in entries for script in named_scripts(entry, project)]
    return []


def list_files(folder: Path, limit: int = MAX_FILES) -> list[Path]:
    """Return the files in a folder and its subfolders, sorted, without those of installed packages."""

    def walk() -> Iterator[Path]:
        waiting = [str(folder)]
        for parent in islice(waiting, MAX_FILES):
            for entry in sorted(list_entries(parent), key=lambda entry: entry.name):
                if entry.name in _DEPENDENCIES or entry.name == ".git":
                    continue
                if entry.is_symlink() or not entry.is_dir():
                    yield Path(entry.path)
                if os.path.isdir(entry):  # noqa: PTH112 - never raises
                    waiting.append(entry.path)

    return sorted(islice(walk(), limit))


def named_scripts(entry: Json, project: Path) -> list[Path]:
    """Return the project's scripts that the `command` and `args` of a hook or an MCP server name."""
    arguments = entry.get("args")
    words = [*_split_words(str(entry.get("command", ""))), *map(str, arguments if isinstance(arguments, list) else ())]
    paths = (expand_user(_PROJECT_VARIABLE.sub(".", word).replace("\0", "")) for word in words)
    found = (Path(os.path.normpath(project / path)) for path in paths)
    inside = (path for path in found if project in path.parents)
    return [path for path in inside if _DEPENDENCIES.isdisjoint(path.relative_to(project).parts) and is_script(path)]


def is_script(path: Path) -> bool:
    return os.path.isfile(path) and (path.suffix in _SCRIPT_SUFFIXES or os.access(path, os.X_OK))  # noqa: PTH113


def _split_words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return command.split()


def _commands_in(value: object) -> Iterator[Json]:
    """Yield each object in the JSON that has a command."""
    if isinstance(value, dict) and "command" in value:
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _commands_in(child)

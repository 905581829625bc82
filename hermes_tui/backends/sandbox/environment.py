"""The variables that point programs at the sandbox's own temporary folder, caches and proxy."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path

# The user's own caches are read-only, since what is in them later runs outside the sandbox.
_CACHES = {
    "XDG_CACHE_HOME": "",
    "XDG_STATE_HOME": "state",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "npm_config_cache": "npm",
    "pnpm_config_store_dir": "pnpm",
    "PNPM_HOME": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-berry",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno",
    "GOPATH": "go",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go/pkg/mod",
    "CARGO_HOME": "cargo",
    "GRADLE_USER_HOME": "gradle",
    "CCACHE_DIR": "ccache",
    "MPLCONFIGDIR": "matplotlib",
    "IPYTHONDIR": "ipython",
    "JUPYTER_RUNTIME_DIR": "jupyter",
}
# Two programs ignore TMPDIR: zsh for its here-documents, and xcrun, which starts git and compilers on macOS.
_TEMPORARY = {"TMPDIR": "", "XDG_RUNTIME_DIR": "", "TMPPREFIX": "zsh", "xcrun_db": "xcrun_db"}
_FIXED = {
    "UV_LINK_MODE": "copy",  # A hard link cannot join the cache and the working folder.
    "npm_config_update_notifier": "false",  # With this check, even an offline command would ask for the registry.
    "NODE_REPL_HISTORY": "",  # The REPL would report that it cannot write to the home.
    "TAR_OPTIONS": "--no-same-owner",  # Root would try to give files away, which the sandbox refuses.
}
_LOCAL_HOSTS = "localhost,127.0.0.1,::1,0.0.0.0,.localhost"
_RESOLVER = "use-vc ndots:0"  # The GNU C library then looks names up as they are given, over TCP, which is traced.
_OUT_OF_REACH = ("SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "TMP", "TEMP")


def sandbox_environment(
    env: Mapping[str, str], scratch: Path, cache: Path, proxy: str, *, has_ports: bool
) -> dict[str, str]:
    """Return the variables for sandboxed commands.

    `scratch` is the scratch folder as commands name it. `has_ports` says that they can listen on localhost.
    """
    kept = {name: value for name, value in env.items() if not (name in _OUT_OF_REACH or _is_about_proxies(name))}
    caches = {name: str(cache / folder) for name, folder in _CACHES.items()}
    if shutil.which("pnpm", path=env.get("PATH")):  # Before version 11 it needs this, which makes npm warn.
        caches["npm_config_store_dir"] = str(cache / "pnpm")
    network = {"http_proxy": proxy, "https_proxy": proxy, **({"no_proxy": _LOCAL_HOSTS} if has_ports else {})}
    network |= {name.upper(): value for name, value in network.items()}
    # Git would now and then repack after a commit, and every old pack would have to be saved for a rollback.
    git = _git_settings(env, {"maintenance.auto": "false", "http.proxy": proxy})
    temporary = {name: str(scratch / place) for name, place in _TEMPORARY.items()}
    return {**_FIXED, **kept, **caches, **network, **git, **temporary, "RES_OPTIONS": _RESOLVER}


def _is_about_proxies(name: str) -> bool:
    return name.lower().endswith(("_proxy", "_noproxy"))


def _git_settings(env: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """Add settings to those that the user gives git through variables."""
    start = int(count) if (count := env.get("GIT_CONFIG_COUNT", "")).isdecimal() else 0
    added = {"GIT_CONFIG_COUNT": str(start + len(settings))}
    for number, (key, value) in enumerate(settings.items(), start):
        added |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return added

"""Brings the configured MCP servers into a session. With none, nothing more is imported."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hermes_tui.config.schema.tools import McpServer
from hermes_tui.core.errors import HermesError
from hermes_tui.core.history import context_note, sent_notes
from hermes_tui.runtime.features.base import Feature
from hermes_tui.safety.agent_files import MCP_FILE, project_folders
from hermes_tui.tools.registry import toolset_names
from hermes_tui.util.text import Styled, one_line

if TYPE_CHECKING:
    from hermes_tui.mcp_client.login import McpLogin
    from hermes_tui.mcp_client.server import McpConnection
    from hermes_tui.runtime.agent import Agent

START_AFTER_S = 0.3  # The SDK's import would otherwise delay the first keystrokes.
FIRST_WAIT_S = 5.0  # A non-interactive run waits this long for servers whose tools are not yet known.


class Mcp(Feature):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self.servers: dict[str, McpConnection] = {}
        self.logins: dict[str, McpLogin] = {}  # These sign-ins are in progress.
        self.prompts: list[Any] | None = None  # This caches the prompts' slash commands until a listing changes.
        self._offered: list[str] = []
        self._listings: list[object] = []
        self._has_waited = agent.interactive
        self.config = agent.config  # Its `mcp_servers` also has the project's approved servers.
        self.project_notes: list[str] = []  # These say which of the project's servers are not in use, and why.
        self._read_project()
        agent.warnings += [note for note in self.project_notes if note not in agent.warnings]
        self._add_servers()

    def status(self) -> list[Styled]:
        down = sum(bool(server.problem) for server in self.servers.values())
        return [Styled(f"{down} mcp down", "warn")] if down else []

    async def reconfigure(self) -> None:
        """Reconnect the servers whose settings have changed. The others stay connected."""
        self._read_project()
        wanted = self._enabled_servers()
        changed = [name for name, server in self.servers.items() if server.settings != wanted.get(name)]
        await asyncio.gather(*(self.servers.pop(name).close() for name in changed))
        for server in self.servers.values():
            server.config = self.config
        self._add_servers()

    async def close(self) -> None:
        if self.servers:
            await asyncio.gather(*(server.close() for server in self.servers.values()))

    def _read_project(self) -> None:
        """Add the approved servers of the project's `.mcp.json` to a copy of the settings, which may be shared."""
        config = self.config = self.agent.config
        self.project_notes = []
        if not any((folder / MCP_FILE).exists() for folder in project_folders(self.agent.folder)):
            return
        from hermes_tui.mcp_client.project import load_project_servers
        from hermes_tui.safety.project_programs import is_approved

        servers, self.project_notes = load_project_servers(config, self.agent.folder)
        approved = {name: each.settings for name, each in servers.items() if is_approved(config.home, each.program)}
        if waiting := one_line(", ".join(name for name in servers if name not in approved), 100):
            self.project_notes.append(f"This folder has new or changed MCP servers ({waiting}), which wait for /trust.")
        settings = config.settings.replace(mcp_servers=config.settings.mcp_servers | approved)
        self.config = replace(config, settings=settings)

    def _enabled_servers(self) -> dict[str, McpServer]:
        settings = self.config.settings
        chosen = self.agent.options.toolsets
        enabled = {name: server for name, server in settings.mcp_servers.items() if server.enabled}
        disabled = settings.agent.disabled_toolsets if chosen is None else ()
        toolsets = enabled and toolset_names(settings.toolsets if chosen is None else chosen) - toolset_names(disabled)
        return enabled if "mcp" in toolsets else {}

    def _add_servers(self) -> None:
        agent = self.agent
        for name in sorted(self._enabled_servers().keys() - self.servers.keys()):
            from hermes_tui.mcp_client.server import ClientCallbacks, McpConnection

            callbacks = ClientCallbacks(agent.session, lambda: agent.models.auxiliary("mcp"))
            self.servers[name] = McpConnection(self.config, name, agent.folder, callbacks, self._on_server_change)
        self._offer_tools()
        if self.servers and agent.interactive:
            agent.in_background(self._start_soon())

    async def _start_soon(self) -> None:
        await asyncio.sleep(START_AFTER_S)
        for server in self.servers.values():
            # A further tab starts its own copy of a server only when it calls one of the known tools.
            if not (self.agent.is_further_tab and server.listing.fresh):
                server.start()

    async def before_request(self) -> None:
        await self._follow_project()
        await self._follow_logins()
        if not self._has_waited:
            self._has_waited = True
            if unknown := [server for server in self.servers.values() if not server.listing.fresh]:
                await asyncio.gather(*map(self._wait_for, unknown))
        self._send_instructions()

    async def _follow_project(self) -> None:
        """Drop a project's server that a pull has changed, before a reconnection can start the new version."""
        if self.config is self.agent.config:
            return
        servers = self.config.settings.mcp_servers
        notes = self.project_notes
        self._read_project()
        if self.config.settings.mcp_servers != servers:
            await self.reconfigure()
        for note in self.project_notes:
            if note not in notes:
                self.agent.warn(note)

    async def _follow_logins(self) -> None:
        """Reconnect the servers that `hermes mcp login` or another chat has logged in to."""
        for server in list(self.servers.values()):
            if await server.take_up_new_login():
                with suppress(HermesError, TimeoutError):  # The server's state shows what went wrong.
                    await asyncio.wait_for(server.ready(), FIRST_WAIT_S)

    async def after_compaction(self) -> None:
        self._send_instructions()

    def _send_instructions(self) -> None:
        """Send each server's instructions once. They go at the end, since a server may connect at any time."""
        if not (servers := [server for server in self.servers.values() if server.listing.instructions]):
            return
        sent = sent_notes(self.agent.log)
        for server in servers:
            text = f"The MCP server {server.name} says this about using its tools:\n{server.listing.instructions}"
            if not any(self.agent.gate.mask(text) in note for note in sent):
                self.agent.session.record(context_note(self.agent.gate.mask(text)))

    async def _wait_for(self, server: McpConnection) -> None:
        if server.listing.worth_waiting_for:
            try:
                with suppress(HermesError):
                    await asyncio.wait_for(server.ready(), FIRST_WAIT_S)
            except TimeoutError:
                await server.offer(replace(server.listing, missed=[*server.listing.missed[-1:], time.time()]))
        if not server.listing.at:
            slow = f"It was not up in {FIRST_WAIT_S:g} s; `hermes mcp test {server.name}` waits, and keeps its list."
            self.agent.warn(f"Going on without the MCP server {server.name}. {server.problem or slow}")

    def _on_server_change(self) -> None:
        self._offer_tools()
        self.agent.on_change()

    def _offer_tools(self) -> None:
        listings: list[object] = [(server, server.listing) for server in self.servers.values()]
        if listings == self._listings:
            return
        from hermes_tui.tools.builtin.mcp import build_mcp_tools

        extra = self.agent.gate.extra
        tools = build_mcp_tools(self.servers.values())
        for name in self._offered:
            extra.pop(name, None)
        extra |= tools
        self._listings = listings
        self._offered = list(tools)
        self.prompts = None

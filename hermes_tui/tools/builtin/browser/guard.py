"""Applies the rules of `safety.fetch` to every request of the browser.

Playwright's own routing would miss redirects.
"""

from __future__ import annotations

import asyncio
import ipaddress
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing, suppress

from playwright.async_api import Browser, BrowserContext, Error, WebSocketRoute

from hermes_tui.backends.sandbox.network.connection import Destination, Stream, relay
from hermes_tui.core.errors import HermesError
from hermes_tui.core.items import Json
from hermes_tui.safety.fetch import resolve_allowed
from hermes_tui.tools.builtin.upstream import connect_to_checked
from hermes_tui.tools.gate.gate import Gate

MAX_NOTES = 5
HTTPS_PORT = 443
_CONNECTED, _REFUSED = (bytes([5, code, 0, 1, 0, 0, 0, 0, 0, 0]) for code in (0, 2))


class RequestGuard:
    def __init__(self, gate: Gate) -> None:
        self._workspace = gate.workspace
        self._notes: dict[str, None] = {}  # The model gets these with the next result.
        self._tunnels: set[asyncio.Task[None]] = set()

    async def check(self, url: str) -> Sequence[str]:
        return await resolve_allowed(self._workspace.config, url, self._workspace.channel)

    def take_notes(self) -> list[str]:
        notes = list(self._notes)
        self._notes = {}
        return notes

    def note(self, text: str) -> None:
        if len(self._notes) < MAX_NOTES:
            self._notes[text] = None

    async def _resolve_or_note(self, url: str) -> Sequence[str]:
        """Return the addresses that a URL may connect to. If it is refused, note the reason and return none."""
        try:
            return await self.check(url)
        except HermesError as error:
            self.note(str(error))
            return ()

    async def start_proxy(self, stack: AsyncExitStack) -> str:
        """Start a SOCKS5 proxy (RFC 1928) for a local browser, and return its URL.

        The proxy connects to the same address that it checked, through the user's own proxy for HTTPS.
        """
        server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        stack.callback(lambda: [tunnel.cancel() for tunnel in self._tunnels])
        stack.callback(server.close)
        return f"socks5://127.0.0.1:{server.sockets[0].getsockname()[1]}"

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tunnels.add(tunnel := asyncio.create_task(self._tunnel(reader, writer)))
        tunnel.add_done_callback(self._tunnels.discard)

    async def _tunnel(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError):
            host, port = await _read_destination(reader, writer)
            far = await self._connect_or_note(Destination(host, port, "https" if port == HTTPS_PORT else ""))
            writer.write(_CONNECTED if far else _REFUSED)
            if far:
                await relay(Stream(reader, writer), far)

    async def _connect_or_note(self, target: Destination) -> Stream | None:
        if addresses := await self._resolve_or_note(f"http://{target}"):
            try:
                return await connect_to_checked(target, addresses)
            except OSError as error:
                self.note(f"The connection to {target} failed: {error.strerror}.")
        return None

    async def intercept(self, browser: Browser, context: BrowserContext) -> None:
        """Check each request and redirect over CDP, for a remote browser that cannot reach the proxy."""
        session = await browser.new_browser_cdp_session()

        async def decide(event: Json) -> None:
            request = {"requestId": event["requestId"]}
            with suppress(Error):  # The page may have closed meanwhile.
                if await self._resolve_or_note(event["request"]["url"]):
                    await session.send("Fetch.continueRequest", request)
                else:
                    await session.send("Fetch.failRequest", request | {"errorReason": "BlockedByClient"})

        async def connect(socket: WebSocketRoute) -> None:
            if await self._resolve_or_note(socket.url.replace("ws", "http", 1)):
                socket.connect_to_server()
            else:
                await socket.close()

        session.on("Fetch.requestPaused", decide)
        await session.send("Fetch.enable", {"patterns": [{"urlPattern": "http*"}]})
        await context.route_web_socket(lambda url: True, connect)


async def _read_destination(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, int]:
    """Perform the SOCKS5 handshake, and return the host and port that the client asks for."""
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(b"\5\0")
    *_, kind = await reader.readexactly(4)
    if kind == 3:
        host = (await reader.readexactly(ord(await reader.readexactly(1)))).decode()
    else:
        host = str(ipaddress.ip_address(await reader.readexactly(4 if kind == 1 else 16)))
    return host, int.from_bytes(await reader.readexactly(2))

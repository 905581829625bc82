"""The route of the native protocols: JSON goes out over HTTP, and server-sent events come back."""

from __future__ import annotations

import codecs
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from hermes_tui.core.items import Json
from hermes_tui.models.attempt import RequestAttempt
from hermes_tui.models.endpoint import Endpoint
from hermes_tui.models.failure import ModelFailure, NetworkError, dropped, refusal, unreachable
from hermes_tui.models.protocols.base import protocol_of
from hermes_tui.models.retry import with_login_token

if TYPE_CHECKING:
    from hermes_tui.models.http import HttpClient, HttpResponse

MAX_EVENT_BYTES = 32_000_000  # A server may send a whole call, with a large file in it, as one event.


class HttpRoute:
    def __init__(self, endpoint: Endpoint) -> None:
        self.headers: dict[str, str] = {}  # These came with the latest reply.
        self._endpoint = endpoint
        self._client: HttpClient | None = None

    async def open(self) -> None:
        self._open_client()

    async def close(self) -> None:
        client = self._client
        self._client = None
        if client:
            await client.close()

    async def stream(self, body: Json, attempt: RequestAttempt) -> None:
        path = protocol_of(self._endpoint).reply_path(self._endpoint)
        async with self._send(path, body, attempt) as response:
            self.headers = response.headers
            kind = response.headers.get("content-type", "").lower()
            if "application/json" in kind or "text/html" in kind:  # The server ignored `stream`, or is not an API.
                attempt.feed(await self._json(response))
                attempt.end()
            else:  # Proxies mislabel event streams, so any other type is read as one.
                await self._read_events(response, attempt)

    async def fetch(self, path: str, body: Json | None = None) -> Any:
        """Return a JSON page beside the API, or beside its `/v1` if the path starts with a slash."""

        async def fetch() -> Any:
            async with self._send(path, body) as response:
                return await self._json(response)

        return await with_login_token(fetch, self._endpoint)

    def _open_client(self) -> HttpClient:
        from hermes_tui.models.http import HttpClient

        self._client = self._client or HttpClient()
        return self._client

    async def _read_events(self, response: HttpResponse, attempt: RequestAttempt) -> None:
        events = EventParser()
        while data := await response.read():
            for event in events.feed(data):
                _feed_event(event, attempt)
            if events.pending_bytes > MAX_EVENT_BYTES:
                raise self._too_large()
            if seconds := attempt.finish_read():
                await response.pause(seconds)
        for event in events.feed(b"\n\n"):
            _feed_event(event, attempt)

    @asynccontextmanager
    async def _send(
        self, path: str, body: Json | None, attempt: RequestAttempt | None = None
    ) -> AsyncIterator[HttpResponse]:
        """Yield a response with a status of success, or raise `ModelFailure`."""
        content = None if body is None else _encode(body)
        async with self._open_client().request(self._url(path), self._headers(body, attempt), content) as response:
            try:
                await response.wait_for_headers()
                await self._raise_for_status(response)
                yield response
            except NetworkError as error:
                raise self._network_failure(response, error) from None
            finally:
                if attempt:
                    attempt.is_sent = response.is_sent

    def _url(self, path: str) -> str:
        base, _, own_query = self._endpoint.base_url.partition("?")
        url = base.removesuffix("/v1") + path if path.startswith("/") else f"{base}/{path}"
        return f"{url}{'&' if '?' in url else '?'}{own_query}" if own_query else url

    def _headers(self, body: Json | None, attempt: RequestAttempt | None) -> dict[str, str]:
        endpoint = self._endpoint
        headers = {} if body is None else {"content-type": "application/json"}
        headers |= protocol_of(endpoint).headers(endpoint)
        if attempt and endpoint.plan and endpoint.plan.name == "opencode-go":  # It refuses a request without this.
            headers["x-opencode-session"] = attempt.cache_key
        return headers | {name.lower(): value.strip() for name, value in endpoint.settings.extra_headers.items()}

    async def _raise_for_status(self, response: HttpResponse) -> None:
        if response.status < 300:
            return
        try:
            text = await self._text(response)
        except NetworkError:
            text = ""
        if response.status < 400:
            text = f"moved to {response.headers.get('location')}"
        raise refusal(self._endpoint, response.status, text, response.headers)

    def _network_failure(self, response: HttpResponse, error: NetworkError) -> ModelFailure:
        if not response.is_sent:
            return unreachable(self._endpoint, error)
        if not response.status:
            return dropped(self._endpoint, "closed the connection without answering")
        return dropped(self._endpoint)

    async def _text(self, response: HttpResponse) -> str:
        data = bytearray()
        while piece := await response.read():
            data += piece
            if len(data) > MAX_EVENT_BYTES:
                raise self._too_large()
        return data.decode("utf-8-sig", "replace")

    async def _json(self, response: HttpResponse) -> Any:
        text = await self._text(response)
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise refusal(self._endpoint, response.status, text) from None

    def _too_large(self) -> ModelFailure:
        return ModelFailure("refused", f"{self._endpoint.label} sent over {MAX_EVENT_BYTES // 10**6} MB at once.")


class EventParser:
    """Cuts a stream of server-sent events into the data of each event. A comment gives an empty one."""

    def __init__(self) -> None:
        self.pending_bytes = 0  # These belong to an event that has not ended.
        self._unfinished_line: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, piece: bytes) -> Iterator[bytes]:
        self.pending_bytes += len(piece)
        self._unfinished_line.append(piece)
        if b"\n" not in piece:
            return
        *lines, rest = b"".join(self._unfinished_line).removeprefix(codecs.BOM_UTF8).split(b"\n")
        self._unfinished_line = [rest]
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif line in (b"", b"\r") and self._data:
                yield b"\n".join(self._data)
                self._data.clear()
            elif line.startswith(b":"):
                yield b""
        self.pending_bytes = len(rest) + sum(map(len, self._data))


def _feed_event(data: bytes, attempt: RequestAttempt) -> None:
    try:
        event = _decode(data)
    except (ValueError, RecursionError):
        if not data.strip():
            attempt.reply.pings += 1
        elif data.strip() == b"[DONE]":
            attempt.end()
        else:
            raise attempt.malformed_event() from None
    else:
        attempt.feed(event)


# msgspec is several times quicker than `json`, but refuses half a character. Servers split characters between events,
# and a stray byte in a file's name becomes such a half.


def _decode(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError):
        return json.loads(data.decode(errors="replace"))


def _encode(body: Json) -> bytes:
    try:
        return msgspec.json.encode(body, enc_hook=str)
    except UnicodeError:
        return json.dumps(body, ensure_ascii=False, separators=(",", ":"), default=str).encode(errors="replace")

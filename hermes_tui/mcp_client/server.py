"""One configured server. A single task opens and closes its connection, as the SDK requires, and opens it again."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from hermes_tui.config.load import Config, load_config
from hermes_tui.core.errors import HermesError
from hermes_tui.core.protocols import Model, ToolHost
from hermes_tui.mcp_client.listing import ListedTool, ServerListing, is_wanted, read_listing, write_listing
from hermes_tui.mcp_client.login_stamp import read_stamp
from hermes_tui.mcp_client.state import McpFailure, State
from hermes_tui.util.deadline import finishes_within
from hermes_tui.util.text import one_line, strip_escapes

if TYPE_CHECKING:
    from mcp import Client

T = TypeVar("T")
BACK_OFF_S = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)  # After the last delay, only a call or the user tries again.
STEADY_S = 60  # A connection that lasted this long resets the back-off.
LOG_LINES = 200


class ClientCallbacks(NamedTuple):
    """Whom a server's own requests go to."""

    host: ToolHost
    model: Callable[[], Model]


class McpConnection:
    def __init__(
        self,
        config: Config,
        name: str,
        folder: Path,
        person: ClientCallbacks | None = None,
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self.config = config
        self.name = name
        self.folder = folder
        self.person = person
        self.settings = config.settings.mcp_servers[name]
        self.listing = read_listing(config.home, name, self.settings)
        self.state: State = "idle"
        self.problem = ""
        self.log: deque[str] = deque(maxlen=LOG_LINES)
        self.on_change = on_change
        self._client: Client | None = None
        self.refused = ""  # This tells waiting calls why this end cut the connection off.
        self._connected_at: float | None = None
        self._login = b""  # This is the stamp of the login that the last connection began with.
        self._owner: asyncio.Task[None] | None = None
        self._wanted = asyncio.Event()
        self._settled = asyncio.Event()
        self._lost = asyncio.Event()
        self._deadlines: set[asyncio.Timeout] = set()  # Each request under way has one.
        self._questions: set[asyncio.Task[Any]] = set()

    @property
    def tools(self) -> list[ListedTool]:
        return [tool for tool in self.listing.tools if is_wanted(tool["name"], self.settings.tools)]

    def start(self) -> None:
        """Connect in the background, cutting any back-off short."""
        if not self._client:
            self._settled.clear()
            self._wanted.set()
            # The loop's task factory may be eager, so it is not used.
            self._owner = self._owner or asyncio.Task(self._keep())

    async def ready(self) -> Client:
        self.start()
        await self._settled.wait()
        if not self._client:
            raise HermesError(f"The MCP server {self.name} is not available. {self.problem}".strip())
        return self._client

    async def take_up_new_login(self) -> bool:
        """Connect again if there has been a login since the last try, and return True if so. No call is cut off."""
        if not self.settings.url or self.state == "idle" or self._login == read_stamp(self.config.home, self.name):
            return False
        oauth = self.settings.oauth
        if oauth.client_id and not oauth.issuer:  # A registered client's first login saves its issuer.
            with suppress(HermesError, KeyError):
                saved = (await asyncio.to_thread(load_config, self.config.home)).settings.mcp_servers[self.name]
                if (saved.url, saved.oauth.client_id) == (self.settings.url, oauth.client_id):
                    oauth.issuer = saved.oauth.issuer
        if self._deadlines:
            return False
        await self.close()
        self.start()
        return True

    async def request(self, send: Callable[[Client], Awaitable[T]], *, again: bool = True) -> T:
        """Send a request and return its answer.

        It is sent twice only if the server says that it did not know the session.
        """
        client = await self.ready()
        from hermes_tui.mcp_client.failures import is_forgotten, translate_error

        deadline = asyncio.timeout(self.settings.timeout)
        try:
            async with deadline:
                self._deadlines.add(deadline)
                return await send(client)
        except TimeoutError:
            raise HermesError(
                f"{self.name} did not answer in {self.settings.timeout:g} s (its `timeout`). It may still have acted."
            ) from None
        except Exception as error:
            if not (again and is_forgotten(error)):
                self.note(str(problem := translate_error(self, error)))
                raise problem from error
        finally:
            self._deadlines.discard(deadline)
            for question in () if self._deadlines else self._questions:
                question.cancel()
        if client is self._client:
            self.lose()
        return await self.request(send, again=False)

    async def consult(self, work: Callable[[ClientCallbacks], Coroutine[None, None, T]]) -> T | None:
        """Serve the server's own request, with our deadlines paused.

        Return None unless a request of ours outlasts it.
        """
        if not (self.person and self._deadlines):
            return None
        self._questions.add(question := asyncio.Task(work(self.person)))
        self._set_clocks(None)
        try:
            await asyncio.wait([question])
            return None if question.cancelled() else question.result()
        finally:
            question.cancel()
            self._questions.discard(question)
            if not self._questions:
                self._set_clocks(asyncio.get_running_loop().time() + self.settings.timeout)

    async def close(self) -> None:
        owner = self._owner
        self._owner = None
        self.lose()
        if owner and self.state == "ready":
            await asyncio.wait([owner], timeout=1.5)
        while owner and not owner.done():  # It is cancelled again if closing hangs too.
            owner.cancel()
            await asyncio.wait([owner], timeout=1)
        if not self._owner:  # A call may have started it again since.
            self.state = "idle"
            self.problem = ""
            self._settled.set()

    def note(self, text: str) -> str:
        """Log a line of the server's, and return it as it was logged."""
        if line := one_line(strip_escapes(text), 500):
            self.log.append(line)
        return line

    # The connection calls these.

    def refusal(self, message: str) -> McpFailure:
        """Return the failure to raise for a message that is past a limit."""
        self.refused = f"It sent a message {message}."
        return McpFailure(self.refused)

    async def offer(self, listing: ServerListing) -> None:
        self.listing = listing
        self.on_change()
        try:
            await asyncio.to_thread(write_listing, self.config.home, self.name, self.settings, listing)
        except HermesError as error:
            self.note(str(error))

    async def serve(self, client: Client) -> None:
        """Offer the client to calls until the connection is lost or no longer wanted."""
        self._client = client
        self._connected_at = time.monotonic()
        self._lost = asyncio.Event()
        self._settle("ready")
        try:
            await self._lost.wait()
        finally:
            self._client = None

    def lose(self) -> None:
        self._client = None
        self._lost.set()

    async def _keep(self) -> None:
        failures = 0
        while True:
            failure = await self._connect()
            if self._owner is not asyncio.current_task():
                return
            lasted = time.monotonic() - self._connected_at if self._connected_at else 0
            failures = 1 if lasted > STEADY_S else failures + 1
            state = "failed" if failure.state == "retrying" and failures > len(BACK_OFF_S) else failure.state
            self.note(str(failure))
            if not (lasted and self._wanted.is_set()):  # Otherwise a call came while the connection was closing.
                self._settle(state, str(failure))
                await finishes_within(BACK_OFF_S[failures - 1] if state == "retrying" else None, self._wanted.wait())

    async def _connect(self) -> McpFailure:
        self.state = "connecting"
        self._connected_at = None
        self.refused = ""
        self._login = read_stamp(self.config.home, self.name)
        self.on_change()
        try:
            connection = await asyncio.to_thread(import_module, "hermes_tui.mcp_client.connection")
        except ImportError as error:
            return McpFailure(f"The MCP SDK did not load: {error}. Reinstall Hermes.", "failed")
        failure: McpFailure = await connection.run_connection(self)
        return failure

    def _settle(self, state: State, problem: str = "") -> None:
        self.state = state
        self.problem = problem
        self._wanted.clear()
        self._settled.set()
        self.on_change()

    def _set_clocks(self, when: float | None) -> None:
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(when)

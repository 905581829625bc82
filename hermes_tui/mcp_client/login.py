"""The OAuth login. The browser's redirect comes back over loopback, or the user pastes it."""

from __future__ import annotations

import asyncio
import fcntl
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from urllib.parse import parse_qsl

from mcp.client.oauth import OAuthError, OAuthSteps, PreRegistrationRequiredError, StepContext, UserAuth

from hermes_tui.config.edit import set_setting
from hermes_tui.core.errors import HermesError
from hermes_tui.mcp_client.login_stamp import renew_stamp, stamp_path
from hermes_tui.mcp_client.oauth import (
    authenticator,
    challenge_path,
    has_own_client,
    kept_challenge,
    reason_of,
    uses_oauth,
)
from hermes_tui.mcp_client.server import McpConnection
from hermes_tui.util.text import one_line

WAIT_S = 15 * 60
OWN_CLIENT_PORT = 8976  # A registered client has a fixed redirect address.
_PAGE = "HTTP/1.0 {}\r\nContent-Type: text/plain\r\n\r\n{}"


class McpLogin:
    def __init__(self) -> None:
        self.url = self.state = ""
        self.redirect: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def paste(self, address: str) -> None:
        """Take the address that the user pasted. A wrong one leaves the login open."""
        address = "".join(address.split()).strip("'\"<>")  # A terminal may have wrapped it.
        if not self.state or ("state", self.state) not in parse_qsl(address.partition("?")[2].partition("#")[0]):
            raise HermesError("That address is not from this login. Paste the whole one that the browser ended on.")
        if address == self.url:
            raise HermesError("That is the address to open. Paste the one that the browser ends on after you agree.")
        if not self.redirect.done():
            self.redirect.set_result(address if "://" in address.partition("?")[0] else f"http://{address}")

    async def receive(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, TimeoutError, asyncio.LimitOverrunError):
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 10)
            try:
                self.paste("http://127.0.0.1" + head.decode("latin-1").partition(" ")[2].partition(" ")[0])
                writer.write(_PAGE.format("200 OK", "You can close this tab and go back to Hermes.").encode())
            except HermesError:
                writer.write(_PAGE.format("404 Not Found", "This is not the login that Hermes waits for.").encode())


@asynccontextmanager
async def logging_in(server: McpConnection) -> AsyncIterator[McpLogin]:
    """Start a login, whose `url` the block shows. Leaving the block waits for the redirect and stores the tokens."""
    if not uses_oauth(server):
        raise HermesError(
            f"{server.name} has no login: that takes a url, with no Authorization header or `auth: none`."
        )
    login = McpLogin()
    session = secrets.token_hex(16)
    with _only_login(server), _plain_errors(server):
        auth = await _prepare(server)
        own = has_own_client(server)
        listener = await _listen(login, server.settings.oauth.redirect_port or OWN_CLIENT_PORT * own)
        with closing(listener):
            origin = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            address = f"{origin}/callback" if own else f"{origin}/{{issuer_hash}}/callback"
            request = await auth.start_authorization(kept_challenge(server), session_id=session, redirect_uri=address)
            login.url = request.url
            login.state = request.state
            yield login
            redirect = await asyncio.wait_for(login.redirect, WAIT_S)
        await auth.finish_authorization(redirect, session_id=session)
        challenge_path(server).unlink(missing_ok=True)
        await asyncio.to_thread(renew_stamp, server.config.home, server.name)


async def log_out(server: McpConnection) -> None:
    """Delete a server's tokens, and revoke them where the issuer supports that."""
    if uses_oauth(server):
        with _plain_errors(server):
            await (await asyncio.to_thread(authenticator, server)).delete_tokens()
        stamp_path(server.config.home, server.name).unlink(missing_ok=True)
        challenge_path(server).unlink(missing_ok=True)


async def _prepare(server: McpConnection) -> UserAuth:
    if not kept_challenge(server):  # The server's refusal says where to log in, and for which rights.
        with suppress(HermesError):
            await server.ready()
    oauth = server.settings.oauth
    if oauth.client_id and not oauth.issuer:
        # Written down, so that the server cannot later have the client's secret sent to another issuer.
        context = StepContext(server_url=server.settings.url, challenge=kept_challenge(server))
        oauth.issuer = (await OAuthSteps().discover(context)).authorization_server.issuer
        path = ["mcp_servers", server.name, "oauth", "issuer"]
        await asyncio.to_thread(set_setting, server.config.home, path, oauth.issuer)
    return await asyncio.to_thread(authenticator, server)


async def _listen(login: McpLogin, port: int) -> asyncio.Server:
    try:
        return await asyncio.start_server(login.receive, "127.0.0.1", port)
    except OSError as error:
        raise HermesError(f"Port {port} is taken. Free it, or set the server's oauth.redirect_port.") from error


@contextmanager
def _only_login(server: McpConnection) -> Iterator[None]:
    with challenge_path(server).with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HermesError(f"A login to {server.name} is already under way. Finish or stop that one.") from None
        yield


@contextmanager
def _plain_errors(server: McpConnection) -> Iterator[None]:
    try:
        yield
    except PreRegistrationRequiredError as error:
        port = server.settings.oauth.redirect_port or OWN_CLIENT_PORT
        raise HermesError(
            f"{one_line(error.issuer)} does not register clients by itself. Register one with the redirect address "
            f"http://127.0.0.1:{port}/callback, and set mcp_servers.{server.name}.oauth.client_id and client_secret."
        ) from error
    except OAuthError as error:
        raise HermesError(f"The login to {server.name} failed: {reason_of(error)}.") from error
    except TimeoutError:
        raise HermesError(f"The login to {server.name} was not finished in {WAIT_S // 60} minutes.") from None

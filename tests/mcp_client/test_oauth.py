import asyncio
from pathlib import Path
from subprocess import PIPE

import pytest

from hermes_tui.commands.table import run_command
from hermes_tui.config.load import load_config
from hermes_tui.core.errors import HermesError
from hermes_tui.mcp_client.calls import call_tool
from hermes_tui.mcp_client.login import log_out, logging_in
from hermes_tui.mcp_client.oauth import KEY_FILE
from hermes_tui.runtime.features.mcp import Mcp
from tests.support.agent import HERMES, running, titled, turn, until
from tests.support.mcp_servers import Guarded, browse, configure, opened, serving
from tests.support.model_server import ModelServer
from tests.support.ports import reserved_port


@pytest.fixture
def issuer():
    with serving(guarded := Guarded()) as guarded.url:
        yield guarded


async def log_in(server):
    async with logging_in(server) as login:
        await browse(login.url)


async def adds(server):
    return (await call_tool(server, "add", {"a": 1, "b": 2})).text == "3"


async def test_login_refresh_and_logout(home, issuer):
    async with opened(home, {"url": issuer.url}) as server:
        with pytest.raises(HermesError, match="/mcp login s"):
            await server.ready()
        assert (server.state, issuer.codes) == ("needs login", {})  # connecting never starts a login
        await log_in(server)
        assert await adds(server)
    issuer.access.clear()
    async with opened(home) as server:
        assert await adds(server)
        assert issuer.grants == ["authorization_code", "refresh_token"]
        await log_out(server)
    assert not issuer.refresh


async def test_the_home_alone_gives_no_token_away(home, issuer):
    async with opened(home, {"url": issuer.url}) as server:
        await log_in(server)
    stored = b"".join(path.read_bytes() for path in home.path.rglob("*") if path.is_file())
    key = Path.home() / KEY_FILE
    assert not any(secret.encode() in stored for secret in [*issuer.access, *issuer.refresh, key.read_text()])
    assert key.stat().st_mode & 0o777 == 0o600
    key.unlink()
    async with opened(home) as server:
        with pytest.raises(HermesError, match="needs a login"):
            await server.ready()


async def test_a_registered_client_is_tied_to_its_first_issuer(home, issuer):
    issuer.registers = False
    async with opened(home, {"url": issuer.url}) as server:
        with pytest.raises(HermesError, match=r"set mcp_servers\.s\.oauth\.client_id"):
            await log_in(server)
    oauth = {"client_id": "own", "client_secret": "own-secret", "redirect_port": reserved_port()}
    async with opened(home, {"url": issuer.url, "oauth": oauth}) as server:
        await log_in(server)
    assert load_config(home).settings.mcp_servers["s"].oauth.issuer == issuer.url.removesuffix("/mcp")
    async with opened(home) as server:
        assert await adds(server)


async def test_a_header_takes_the_place_of_a_login(home, issuer):
    issuer.access.add("fixed")
    async with opened(home, {"url": issuer.url, "headers": {"Authorization": "Bearer fixed"}}) as server:
        assert await adds(server)
        with pytest.raises(HermesError, match="has no login"):
            await log_in(server)


async def test_a_headless_login_takes_a_pasted_address_and_runs_once(home, issuer):
    configure(home, s={"url": issuer.url})
    process = await asyncio.create_subprocess_exec(HERMES, "mcp", "login", "s", stdin=PIPE, stdout=PIPE, stderr=PIPE)
    try:
        url = (await process.stderr.readuntil(b"paste it here")).decode().split()[5]
        async with opened(home) as server:
            with pytest.raises(HermesError, match="already under way"):
                await log_in(server)
        process.stdin.write(f"nonsense\n{await browse(url, reaches_hermes=False)}\r\n".encode())
        assert await process.wait() == 0  # with its input still open
    finally:
        if process.returncode is None:
            process.kill()
    assert b"not from this login" in await process.stderr.read()
    assert b"Logged in to s" in await process.stdout.read()


async def test_logging_in_from_the_chat(home, folder, issuer):
    with ModelServer() as model:
        model.write_config(home, mcp_servers={"s": {"url": issuer.url}})
        async with running(home, folder, interactive=True) as agent:
            first, again = [(await run_command(agent, "/mcp login s")).argument for _ in range(2)]
            assert first == again
            await run_command(agent, f"/mcp login s {await browse(first, reaches_hermes=False)}")
            await until(lambda: agent.feature(Mcp).servers["s"].state == "ready")
            assert "mcp_s_add" in agent.gate.tools


@pytest.mark.parametrize("is_registered", [False, True])
async def test_a_running_chat_takes_up_a_login_from_elsewhere(home, folder, issuer, monkeypatch, is_registered):
    monkeypatch.setattr("hermes_tui.runtime.features.mcp.FIRST_WAIT_S", 60)
    oauth = {"client_id": "own", "client_secret": "own-secret", "redirect_port": reserved_port()}
    with ModelServer() as model:
        model.script = titled("One.", "Two.", "Three.")
        model.write_config(home, mcp_servers={"s": {"url": issuer.url, "oauth": oauth if is_registered else {}}})
        async with running(home, folder, interactive=True) as agent:
            server = agent.feature(Mcp).servers["s"]
            await until(lambda: server.state == "needs login")
            await turn(agent, "Before.")
            assert len(server.log) == len(set(server.log))  # it has not tried again
            async with opened(home) as elsewhere:
                await log_in(elsewhere)
            await turn(agent, "After.")
            assert server.state == "ready" and "mcp_s_add" in agent.gate.tools
            client = await server.ready()
            issuer.access.clear()
            await turn(agent, "Later.")
            assert await server.ready() is client and await adds(server)

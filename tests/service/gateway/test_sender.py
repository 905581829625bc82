import asyncio
import json
import os
import plistlib
import socket
import time

import pytest
from aiohttp import ClientSession, web

from hermes_tui.config.load import load_config
from hermes_tui.config.targets import Target, resolve
from hermes_tui.core.errors import HermesError
from hermes_tui.core.items import ToolResult
from hermes_tui.service.channel import Refused, RetryAfter
from hermes_tui.service.channels.webhook import Webhook, compute_signature, signed_headers
from hermes_tui.service.gateway import daemon, sender
from hermes_tui.service.http import LOOPBACK, create_app, listening
from hermes_tui.store import outbox
from hermes_tui.store.database import Database
from hermes_tui.store.lease import find_holder
from tests.support.agent import items, running, turn, until
from tests.support.cli import fails, succeeds
from tests.support.gateway import serving
from tests.support.model_server import ModelServer, Reply, call
from tests.support.ports import refusing_url, reserved_port

A = Target("telegram", "a")
B = Target("telegram", "b")
SECRET = "s3cr3t-0123456789abcdef"


def test_targets_are_named_as_people_type_them(home):
    with pytest.raises(HermesError, match="no home chat"):
        resolve(load_config(home))
    home.env.write_text("TELEGRAM_HOME_CHANNEL=a\nEMAIL_HOME_ADDRESS=x@example.com\n")
    home.config.write_text("gateway: {home: telegram}")
    config = load_config(home)
    assert resolve(config) == [A] and len(resolve(config, "ALL, telegram")) == 2
    assert resolve(config, " Telegram: b ,slack:C1:17.2") == [B, Target("slack", "C1:17.2")]
    for name, problem in (("slack", "SLACK_HOME_CHANNEL"), ("fax:1", "names no chat")):
        with pytest.raises(HermesError, match=problem):
            resolve(config, name)


async def test_a_failure_is_retried_from_its_piece_and_holds_up_only_its_chat(home, monkeypatch):
    monkeypatch.setattr(sender, "FIRST_PAUSE_S", 0.05)
    monkeypatch.setattr(sender, "MAX_PAUSE_S", 0.05)
    async with serving(home) as chat:
        chat.limit = 5
        send = chat.send

        async def fail_until_four(where, piece):
            if piece.text == "two" and not chat.texts("b"):
                raise OSError("https://host/token")
            return await send(where, piece)

        chat.send = fail_until_four
        for text in ("one two", "three"):
            chat.gateway.sender.post(A, text)
        (failed,) = await until(lambda: outbox.select(Database(home), "error != ''"))
        assert "token" not in failed.error
        chat.gateway.sender.post(B, "four")
        await chat.hears("three")
    assert chat.texts() == ["one", "four", "two", "three"]


async def test_retry_after_pauses_the_whole_platform_and_a_refusal_is_final(home):
    async with serving(home) as chat:
        chat.failures = [RetryAfter(0.2), Refused("No such chat."), Refused("No such chat.")]
        began = time.monotonic()
        ids = outbox.queue(database := Database(home), [A, B], "hello", key="once")
        assert outbox.queue(database, [A, B], "hello", key="once") == ids
        chat.gateway.sender.poll()
        await until(lambda: len(chat.failures) < 2)
        assert time.monotonic() - began >= 0.2
        await until(lambda: {each.status for each in outbox.deliveries(database, ids)} == {"failed"})
    assert "No such chat" in fails("gateway", "status") and not chat.messages


async def test_the_tool_reaches_home_unasked_and_asks_about_other_chats_and_keys(home, folder):
    home.env.write_text("TELEGRAM_HOME_CHANNEL=a\n")
    (folder / "r.txt").write_text("report")
    calls = [{"message": "done", "file": "r.txt"}, {"message": "x", "target": "telegram:b"}, {"file": str(home.env)}]
    with ModelServer([Reply(calls=[call("send_message", **each) for each in calls]), "Told"]) as model:
        model.write_config(home)
        async with serving(home) as chat, running(home, folder) as agent:
            await turn(agent, "tell me")
            results = items(agent, ToolResult)
    assert [result.status for result in results] == ["ok", "denied", "denied"]
    assert chat.messages == [("a", "done")] and chat.files == [("a", "r.txt", b"report")]
    assert not [*home.path.glob("outbox/*")]


async def test_hermes_send_works_with_no_gateway(home):
    replies = []

    async def take(request):
        expected = compute_signature(SECRET, request.headers["X-Hermes-Timestamp"], body := await request.read())
        assert request.headers["X-Hermes-Signature"] == expected
        replies.append(json.loads(body))
        return web.Response()

    async with listening(create_app([web.post("/", take)]), LOOPBACK, 0) as port:
        home.env.write_text(f"WEBHOOK_SECRET={SECRET}\nWEBHOOK_REPLY_URL=http://{LOOPBACK}:{port}/\n")
        said = await asyncio.to_thread(fails, "send", "-t", "webhook:ops,slack:C1", input=b"\xef\xbb\xbfa\r\nb\r\n")
    assert "Sent to webhook:ops" in said and "SLACK_BOT_TOKEN" in said
    assert [(reply["chat"], reply["text"]) for reply in replies] == [("ops", "a\nb")]
    assert "nothing to send" in fails("send", "-t", "webhook:ops", " ")
    await until(lambda: not find_holder(home, sender.OUTBOX_LEASE))


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex((LOOPBACK, port))


async def test_the_webhook_takes_only_fresh_signed_messages(home):
    port = reserved_port()
    home.env.write_text(f"WEBHOOK_SECRET={SECRET}\nWEBHOOK_REPLY_URL=http://{LOOPBACK}:{port}/\nWEBHOOK_PORT={port}\n")
    taken = asyncio.Queue()
    good = b'{"id": 1, "user": "u", "files": [{"name": "a", "data": "aGk="}]}'
    listener = asyncio.create_task(Webhook(load_config(home)).listen(taken.put))
    await until(lambda: is_listening(port))
    reply = b'{"id": "1", "chat": "u", "text": "hi"}'
    async with ClientSession(f"http://{LOOPBACK}:{port}") as http:
        for body, headers, status in [
            (good, {}, 401),
            (good, signed_headers("another secret", good), 401),
            (good, {"X-Hermes-Timestamp": "5", "X-Hermes-Signature": compute_signature(SECRET, "5", good)}, 401),
            (b"[", signed_headers(SECRET, b"["), 400),
            (reply, signed_headers(SECRET, reply), 400),
            (good, signed_headers(SECRET, good), 202),
        ]:
            assert (await http.post("/webhook", data=body, headers=headers)).status == status
    listener.cancel()
    message = taken.get_nowait()
    assert taken.empty() and message[:3] == ("1", "u", "u") and await message.attachments[0].fetch() == b"hi"


@pytest.fixture
def manager(tmp_path, monkeypatch):
    """Stand-ins for systemctl and launchctl, which note how they were called."""
    for name in ("systemctl", "launchctl"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/odd 100%:{os.environ['PATH']}")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return tmp_path / "calls"


@pytest.mark.parametrize("mac", [False, True])
def test_install_writes_a_unit(home, manager, monkeypatch, mac):
    monkeypatch.setattr(daemon, "_is_mac", lambda: mac)
    succeeds("gateway", "install")
    text = daemon.unit_path(home).read_text()
    if mac:
        assert plistlib.loads(text.encode())["ProgramArguments"][-2:] == ["gateway", "run"]
    else:
        assert '"gateway" "run"\n' in text and "/odd 100%%:" in text and "--user enable" in manager.read_text()
    succeeds("gateway", "uninstall")
    assert not daemon.unit_path(home).exists() and ("bootout" if mac else "--user stop") in manager.read_text()


LAUNCHD = """#!/bin/sh
cd "$(dirname "$0")"
case $1 in
    bootout) mv loaded unloading ;;
    bootstrap)
        if [ -e loaded ] || rm unloading 2>/dev/null; then echo "Bootstrap failed: 5" >&2; exit 5; fi
        touch loaded "{status}" ;;
esac
"""


def test_launchd_starts_an_agent_that_has_exited_but_is_still_loaded(home, manager, monkeypatch):
    monkeypatch.setattr(daemon, "_is_mac", lambda: True)
    monkeypatch.setattr(daemon, "find_holder", lambda *_: 123)
    manager.with_name("launchctl").write_text(LAUNCHD.format(status=daemon.status_file(home)))
    manager.with_name("loaded").touch()
    daemon.install(home)
    assert daemon.start(home) == 123 and manager.with_name("loaded").exists()


def test_a_lasting_refusal_by_launchd_is_reported(home, manager, monkeypatch):
    monkeypatch.setattr(daemon, "_is_mac", lambda: True)
    monkeypatch.setattr(daemon, "UNLOAD_WAIT_S", 0)
    manager.with_name("launchctl").write_text("#!/bin/sh\necho No such domain >&2; exit 125\n")
    daemon.install(home)
    assert "No such domain" in fails("gateway", "start")


def test_stop_ends_the_sender_that_stands_in_for_the_gateway(home):
    with refusing_url() as url:
        home.env.write_text(f"WEBHOOK_SECRET={SECRET}\nWEBHOOK_REPLY_URL={url}\n")
        try:
            assert "Queued" in fails("send", "-t", "webhook:a", "hello")
            assert find_holder(home, sender.OUTBOX_LEASE)
        finally:
            said = succeeds("gateway", "stop")
    assert "queued messages" in said and not find_holder(home, sender.OUTBOX_LEASE)
    assert "not running" in succeeds("gateway", "stop")


async def test_start_status_and_stop_need_no_unit(home, manager):
    taken = socket.create_server((LOOPBACK, 0))
    api = f"API_SERVER_ENABLED=true\nAPI_SERVER_KEY={'k' * 32}\nAPI_SERVER_PORT={taken.getsockname()[1]}\n"
    home.env.write_text(f"WEBHOOK_ENABLED=true\n{api}")
    try:
        with taken:
            said = fails("gateway", "start")
        assert "Cannot listen" in said and "WEBHOOK_SECRET" in said and "running" not in said
        assert "running already" in succeeds("gateway", "start")
        status = await until(lambda: "WEBHOOK_SECRET" in (said := succeeds("gateway", "status")) and said)
        assert "cron" in status
    finally:
        assert "Stopped" in succeeds("gateway", "stop")
    assert "stopped" in fails("gateway", "status") and not manager.exists()

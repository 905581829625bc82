"""WhatsApp accepts a message first, and says later that it could not deliver it."""

import asyncio

import pytest

from hermes_tui.config.load import load_config
from hermes_tui.config.targets import Target
from hermes_tui.runtime.launch import Options
from hermes_tui.service.gateway.gateway import Gateway
from hermes_tui.service.host import Service
from hermes_tui.store import outbox
from hermes_tui.store.database import Database
from tests.support.platforms.base import on

CHAT = Target("whatsapp", "15550107")
FAILED = ("failed", "WhatsApp did not deliver it: More than 24 hours have passed since the customer last replied.")


def start_gateway(rig, home):
    home.env.write_text("".join(f"{name}={value}\n" for name, value in rig.platform.env.items()))
    gateway = Gateway(Service(load_config(home), Options(home)))
    rig.task = asyncio.create_task(gateway.run())
    return gateway.sender


def outcomes(home):
    return [(each.status, each.error) for each in outbox.select(Database(home), "1")]


@on("whatsapp")
async def test_a_late_failure_marks_its_own_delivery_even_after_a_restart(rig, home):
    sender = start_gateway(rig, home)
    sender.post(CHAT, "one")
    sender.post(CHAT, "two")
    sender.post(CHAT, file=outbox.Upload("three.txt", b"3"))
    await rig.until(lambda: outcomes(home) == [("sent", "")] * 3)
    await rig.stop()
    start_gateway(rig, home)
    await rig.platform.report({"to": CHAT.chat}, "failed")  # another program sent this one
    for message, status in zip(rig.platform.accepted, ("failed", "delivered", "failed"), strict=True):
        await rig.platform.report(message, status)
    assert outcomes(home) == [FAILED, ("sent", ""), FAILED]


@on("whatsapp")
@pytest.mark.parametrize("text", ["short", "long " * 1000], ids=["one piece", "two pieces"])
async def test_a_failure_that_overtakes_the_send_stands_and_ends_it(rig, home, text):
    rig.platform.fails_at_once = True
    sender = start_gateway(rig, home)
    sender.post(CHAT, text)
    await rig.until(lambda: not sender.poll())
    assert outcomes(home) == [FAILED]
    assert len(rig.platform.accepted) == 1

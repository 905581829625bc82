"""Moves a session to the home chat and back, and watches those that run elsewhere."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from hermes_tui.commands.formatting import time_ago
from hermes_tui.commands.jobs import confirm_ending_jobs
from hermes_tui.commands.report import Report, Styled
from hermes_tui.commands.results import Choice, Confirm, Open, Pick, Result
from hermes_tui.commands.sessions.actions import UNTITLED
from hermes_tui.commands.sessions.command import MAX_RECENT
from hermes_tui.commands.table import Command
from hermes_tui.commands.tabs import confirm_switch
from hermes_tui.core.errors import HermesError
from hermes_tui.store.lease import find_holder
from hermes_tui.store.sessions import SessionInfo, find, select

if TYPE_CHECKING:
    from hermes_tui.config.targets import Target
    from hermes_tui.runtime.agent import Agent

RELEASE_TIMEOUT_S = 10


async def handoff(agent: Agent, argument: str) -> Result:
    from hermes_tui.config.targets import home_chats, resolve
    from hermes_tui.store.outbox import GATEWAY

    word, _, rest = argument.partition(" ")
    if word.lower() == "back":
        info = find(agent.database, rest) if rest.strip() else _last_handed_off(agent)
        return await confirm_switch(agent, lambda: _take_back(agent, info))
    (target, *others) = resolve(agent.config, argument)
    settings = agent.config.settings.gateway
    if others or target not in home_chats(agent.config):
        raise HermesError("A session can go only to a home chat. Name one platform.")
    if not any(owner.lower().startswith(f"{target.platform}:") for owner in settings.owners):
        raise HermesError(f"Only the owner can continue it. Add {target.platform}:YOUR_ID to gateway.owners.")
    if settings.profiles.get(target.platform, agent.config.home.profile) != agent.config.home.profile:
        raise HermesError(f"{target.platform} uses another profile, which does not have this session.")
    if not find_holder(agent.config.home, GATEWAY):
        raise HermesError("The gateway is not running. Start it with `hermes gateway start`.")
    if agent.log.info.leaf is None:
        raise HermesError("There is nothing to hand off yet.")
    if not agent.session.busy:
        return await confirm_ending_jobs(agent, "hand the session off", lambda: _hand_off(agent, target))
    if agent.gate.mode == "plan":
        raise HermesError("The gateway would not keep this turn in plan mode. Let it end first.")
    preview = Report("A turn is running. Its current step and background jobs are stopped; the gateway continues it.")
    return Confirm(preview, f"Finish it on {target.platform}?", lambda: _hand_off(agent, target))


async def _hand_off(agent: Agent, target: Target) -> Result:
    from hermes_tui.store import chats, outbox

    info = agent.log.info
    since = agent.log.info.leaf or 0
    busy = agent.session.busy
    await agent.switch()
    news = "The task continues here." if busy else "Write to continue it."
    outbox.queue(agent.database, [target], f"From the terminal: {info.title or UNTITLED}\n{news}")
    chats.unbind(agent.database, info.id)
    chats.bind(agent.database, chats.ChatBinding(chats.ChatKey(*target), info.id, since=since, busy=int(busy)))
    return Report(f"Handed to {target}. /watch follows it, and /handoff back returns it here.")


def _last_handed_off(agent: Agent) -> SessionInfo:
    if found := select(agent.database, "id IN (SELECT session FROM chats WHERE guest = '')", limit=1):
        return found[0]
    raise HermesError("None of your chats has a session to take. /watch lists the others.")


async def _take_back(agent: Agent, info: SessionInfo) -> Result:
    from hermes_tui.store import chats, outbox

    bound = chats.bindings(agent.database, "session = ? AND guest = ''", [info.id])
    if not bound:
        raise HermesError("That session is not in a chat of yours, so it can only be watched or resumed.")
    chats.unbind(agent.database, info.id)
    outbox.queue(
        agent.database, [bound[0].key.target], "The session is back in the terminal. Writing starts a new one."
    )
    for _ in range(RELEASE_TIMEOUT_S * 20):
        if info.id == agent.log.id or not find_holder(agent.config.home, info.id):
            break
        await asyncio.sleep(0.05)
    own_folder = agent.own_folder
    await agent.switch(info)
    agent.own_folder = own_folder  # The session may have begun in another terminal's project.
    return Report(Styled(f"Taken back from {bound[0].key.target}.", "muted"))


async def watch(agent: Agent, argument: str) -> Result:
    if argument:
        info = find(agent.database, argument)
        return Open("watch", Report(f"Watching needs the full-screen app. /resume {info.id} opens it here."), info.id)
    elsewhere = "source NOT IN ('tui', 'cli', 'attempt', 'import') OR id IN (SELECT session FROM chats)"
    choices = [
        Choice(each.id, each.title or UNTITLED, f"{each.source} · {_state(agent, each)}")
        for each in select(agent.database, elsewhere, limit=MAX_RECENT)
    ]
    pick = Pick("Chats and jobs", choices, lambda chosen: watch(agent, chosen))
    return pick if choices else Report("No chat or scheduled job has a session yet.")


def _state(agent: Agent, info: SessionInfo) -> str:
    return "open now" if find_holder(agent.config.home, info.id) else time_ago(info.updated_at)


def _complete_targets(agent: Agent, typed: str) -> list[tuple[str, str]]:
    from hermes_tui.config.targets import home_chats

    return [*((each.platform, each.chat) for each in home_chats(agent.config)), ("back", "Return it to the terminal")]


COMMANDS = [
    Command(
        "handoff", "Continue in your home chat, or take it back", handoff, "[PLATFORM|back]", complete=_complete_targets
    ),
    Command("watch", "Follow a chat or a scheduled job live", watch, "[NAME]"),
]

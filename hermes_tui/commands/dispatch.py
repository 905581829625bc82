"""Routes a line that the user typed: a slash command, a shell command, or a message."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hermes_tui.commands import plan
from hermes_tui.commands.results import Result
from hermes_tui.commands.table import is_command, run_command
from hermes_tui.commands.worktrees.offer import send_or_offer
from hermes_tui.core.errors import HermesError
from hermes_tui.runtime.user_command import run_user_command

if TYPE_CHECKING:
    from hermes_tui.runtime.agent import Agent
    from hermes_tui.tools.builtin.terminal.user_terminal import Suspend


async def submit(agent: Agent, text: str, alternate: bool = False, suspend: Suspend | None = None) -> Result:
    """Run a command or send a message.

    During a turn, `alternate` queues a message that would have interrupted or steered, and steers one that would have
    been queued. A front end that can give up its terminal to a `!command` passes `suspend`.
    """
    if is_command(text):
        return await run_command(agent, text)
    if text.startswith("!"):
        if not (command := text.removeprefix("!").removeprefix("!").strip()):
            raise HermesError("Give a command after the !, such as !git status")
        from hermes_tui.tools.builtin.terminal.user_terminal import UserTerminal

        await run_user_command(
            agent, command, shared=not text.startswith("!!"), terminal=UserTerminal(suspend) if suspend else None
        )
    elif agent.interactive and plan.accepts_plan(agent, text):
        await plan.build(agent, text)
    elif text.strip():
        return await send_or_offer(agent, text, lambda: _send(agent, text, alternate))
    return None


def _send(agent: Agent, text: str, alternate: bool) -> None:
    mode = agent.config.settings.display.busy_input_mode
    if mode == "interrupt" and not alternate:
        agent.session.interrupt(agent.message(text))
    else:
        agent.send(text, "queue" if (mode == "queue") != alternate else "steering")

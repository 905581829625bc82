"""Runs a `!command` that the user has typed, and records it in the session."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from hermes_tui.core.events import ToolOutput
from hermes_tui.core.items import CallStarted, ToolResult, View

if TYPE_CHECKING:
    from hermes_tui.runtime.agent import Agent
    from hermes_tui.tools.builtin.terminal.user_terminal import UserTerminal

KEPT_AFTER_INTERRUPT = 4000  # This many of the last characters of the output are stored.


async def run_user_command(agent: Agent, command: str, *, shared: bool, terminal: UserTerminal | None = None) -> None:
    """Run the command in the agent's shell. The model sees it only if it is shared."""
    session = agent.session
    call_id = f"typed_{os.urandom(4).hex()}"
    output = ""

    def show(text: str) -> None:
        nonlocal output
        output = (output + text)[-KEPT_AFTER_INTERRUPT:]
        session.emit(ToolOutput(call_id, text))

    session.record(CallStarted(call_id, "shell", command))
    result = ToolResult(call_id, "shell", "", "interrupted", view=View(summary="interrupted"))
    try:
        await agent.log.write_queue.drain()
        async with agent.recorder.changing(None, session, by_user=True):
            result = await agent.gate.shell(command, show, agent.model.window, terminal)
    finally:
        view = replace(result.view, title=command)
        data = {**result.data, "shared": shared}
        session.record(replace(result, call_id=call_id, name="shell", text=result.text or output, view=view, data=data))

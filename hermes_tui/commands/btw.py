"""`/btw`: a side question that the conversation does not keep."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from hermes_tui.commands.background import compose_checked
from hermes_tui.commands.report import Report, Styled
from hermes_tui.commands.results import Result
from hermes_tui.commands.table import Command
from hermes_tui.core.errors import HermesError
from hermes_tui.core.history import MAY_HAVE_RUN, current_messages
from hermes_tui.core.items import SIDE_ANSWER, Mark, Message, ToolResult, UserMessage
from hermes_tui.core.protocols import QuietSink, Request
from hermes_tui.util.text import one_line

if TYPE_CHECKING:
    from hermes_tui.runtime.agent import Agent

NOTE = "[This is a side question. Answer briefly from what you know. Call no tool, and do not go on with any task.]"
NEEDS_TOOLS = "That needs a tool, and a side question has none. Ask in the conversation, or use /background."


async def btw(agent: Agent, argument: str) -> Result:
    if not argument:
        raise HermesError("Give a question after it, such as /btw which file was that in?")
    question = await compose_checked(agent, argument)
    if not agent.can_work_between_turns:
        await _answer(agent, question)
        return None
    agent.in_background(_answer_or_explain(agent, question))
    return Report(Styled("Asking on the side…", "muted"))


async def _answer_or_explain(agent: Agent, question: UserMessage) -> None:
    try:
        await _answer(agent, question)
    except HermesError as error:
        _show(agent, question, str(error), "warning")


async def _answer(agent: Agent, question: UserMessage) -> None:
    """Ask with the conversation's own system prompt, tools and messages, so that the request hits the cache."""
    sink = QuietSink(agent.session)
    model = agent.models.named()
    await model.prepare(sink)
    await agent.log.write_queue.drain()
    setup = agent.setup.latest()
    asked = replace(question, context=f"{question.context}\n\n{NOTE}".strip())
    reply = await model.complete(Request(setup.system, [*_messages_so_far(agent), asked], setup.tools, "btw"), sink)
    if reply.calls or not reply.text.strip():
        raise HermesError(NEEDS_TOOLS if reply.calls else "The model gave no answer.")
    _show(agent, question, reply.text, "info")


def _messages_so_far(agent: Agent) -> list[Message]:
    """Return the conversation. A call that has no result yet would otherwise look as if a crash had cut it off."""
    messages = current_messages(agent.log)
    for place in reversed(range(len(messages))):
        if not (agent.session.busy and isinstance(result := messages[place], ToolResult)):
            break
        if result.text == MAY_HAVE_RUN:
            messages[place] = replace(result, text="This call has not finished yet.", status="ok")
    return messages


def _show(agent: Agent, question: UserMessage, text: str, level: str) -> None:
    title = f"By the way: {one_line(agent.gate.mask(question.text), 200)}"
    agent.session.record(Mark(SIDE_ANSWER, {"title": title, "text": agent.gate.mask(text), "level": level}))


COMMANDS = [Command("btw", "Ask a side question that the conversation does not keep", btw, "QUESTION")]

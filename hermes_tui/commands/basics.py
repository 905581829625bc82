"""Help, a new session, steering, settings and leaving."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from hermes_tui.commands.custom.command import dynamic_commands
from hermes_tui.commands.jobs import confirm_ending_jobs
from hermes_tui.commands.report import Part, Report, Styled, Table, Words
from hermes_tui.commands.results import Open, Result
from hermes_tui.commands.table import Command, commands, groups
from hermes_tui.commands.tabs import confirm_switch, new_tab
from hermes_tui.config.load import load_config
from hermes_tui.core.errors import HermesError
from hermes_tui.util.text import pluralise

if TYPE_CHECKING:
    from hermes_tui.runtime.agent import Agent


async def show_help(agent: Agent, argument: str) -> Result:
    """List the commands in a form that fits the smallest screen, or explain one."""
    if argument:
        return _explain_command(agent, argument.strip("/").lower())
    rows: list[list[Words]] = [
        [Styled(heading, "muted"), Styled(" ".join(f"/{command.name}" for command in listed), "accent")]
        for heading, listed in groups().items()
    ]
    if own := [command.name for command in dynamic_commands(agent)]:
        rows.append([Styled("Your own", "muted"), Styled(" ".join(f"/{name}" for name in own), "accent")])
    attach, run, hide = (Styled(sign, "accent") for sign in ("@path", "!command", "!!"))
    signs: Words = [attach, " attaches, ", run, " runs, ", hide, " hides it from the model"]
    rows.append([Styled("In a message", "muted"), signs])
    return Report(Table(rows), title="Commands (/help NAME explains one, and /help all each)")


def _explain_command(agent: Agent, name: str) -> Report:
    found = [command for command in commands(agent) if name in ("all", command.name, *command.aliases)]
    if not found:
        raise HermesError(f"There is no /{name}. /help lists the commands.")
    rows: list[list[Words]] = []
    for command in found:
        usage = [f"/{command.name} {command.hint}"] if command.hint else []
        usage += [f"/{alias}" for alias in command.aliases]
        more = [Styled(f"\n{', '.join(usage)}", "muted")] if usage else []
        rows.append([Styled(f"/{command.name}", "accent"), [command.help, *more]])
    return Report(Table(rows))


def _complete_topics(agent: Agent, typed: str) -> list[tuple[str, str]]:
    return [("all", "Every command"), *((command.name, command.help) for command in commands(agent))]


async def new(agent: Agent, argument: str) -> Result:
    async def start() -> Result:
        left = agent.log.info
        await agent.switch()
        return (
            Report(Styled(f"New session. /resume {left.id} returns to the last one.", "muted")) if left.leaf else None
        )

    if not agent.session.busy:
        return await confirm_switch(agent, start)
    return replace(new_tab(agent), load_otherwise=lambda: confirm_switch(agent, start))


async def clear(agent: Agent, argument: str) -> Result:
    return await confirm_switch(agent, agent.switch)


async def queue(agent: Agent, argument: str) -> Result:
    waiting = agent.session.inbox.waiting()
    if argument.lower() == "clear":
        for _, message in waiting:
            agent.session.inbox.remove(message)
        return Report(f"Dropped {pluralise(len(waiting), 'waiting message')}.")
    if argument:
        agent.send(argument, "queue")
        return None
    rows: list[list[Words]] = [[Styled(lane, "muted"), message.text] for lane, message in waiting]
    return Open("queue", Report(Table(rows) if rows else "No messages are waiting."))


async def steer(agent: Agent, argument: str) -> Result:
    if not argument:
        raise HermesError("Say what to tell the running turn: /steer MESSAGE")
    agent.send(argument, "steering")
    return None


async def stop(agent: Agent, argument: str) -> Result:
    if not argument and not agent.session.busy:
        return Open("stop", Report("Nothing is running."))  # The app may have a !command to stop.
    agent.session.interrupt(agent.message(argument) if argument else None)
    return None


async def continue_task(agent: Agent, argument: str) -> Result:
    agent.session.resume()
    return None


async def status(agent: Agent, argument: str) -> Result:
    meter = agent.usage
    info = agent.log.info
    rows = {
        "Session": f"{info.id}  {info.title}",
        "Folder": str(agent.folder),
        "Home": str(agent.config.home.path),
        "Model": agent.model.spec,
        "Context": f"{meter.context:,} of {agent.model.window:,} tokens ({agent.model.window_source})",
        "Tokens": f"{meter.prompt:,.0f} in ({meter.cache_read:,.0f} from the cache), {meter.output:,.0f} out",
        "Cost": agent.price,
        "Tools": ", ".join(schema["name"] for schema in agent.gate.schemas()) or "none",
        "Approvals": {"yolo": "off (yolo mode)", "plan": "plan mode, which only reads"}.get(agent.gate.mode, "on"),
    }
    return Report(Table.of_facts(rows))


async def reload(agent: Agent, argument: str) -> Result:
    try:
        await agent.reconfigure(load_config(agent.config.home))
    except HermesError as error:
        raise HermesError(f"{error}\nThe old settings are still in use.") from error
    warnings: list[Part] = [Styled(warning, "warn") for warning in agent.config.warnings]
    if agent.setup.has_edited_instructions():
        agent.setup.rebuild()
        return Open("reloaded", Report("Reloaded the settings and the instructions.", *warnings))
    return Open("reloaded", Report("Reloaded the settings.", *warnings))


async def quit_app(agent: Agent, argument: str) -> Result:
    async def leave() -> Result:
        return "quit"

    turn = ["", "The running turn stops too."] if agent.session.busy else []
    return await confirm_ending_jobs(agent, "quit", leave, *turn)


COMMANDS = [
    Command("help", "List the commands, or explain one", show_help, "[NAME|all]", complete=_complete_topics),
    Command("new", "Start a new session; during a turn, in a new tab", new, aliases=("reset",)),
    Command("clear", "Start a new session on a clean screen", clear),
    Command("queue", "Send after this turn; alone, edit what waits", queue, "[MESSAGE|clear]"),
    Command("steer", "Tell the running turn something at its next step", steer, "MESSAGE"),
    Command("stop", "Stop the turn, and send a message instead", stop, "[MESSAGE]"),
    Command("continue", "Continue an unfinished task", continue_task, while_busy=False),
    Command("status", "Show the session, model, tokens and cost", status),
    Command("reload", "Apply changes to the settings and instructions", reload, while_busy=False),
    Command("quit", "Leave; everything is saved", quit_app, aliases=("exit",)),
]

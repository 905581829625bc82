"""`/trust` and `/hooks`: what a folder's own files may add, and which hooks run."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from hermes_tui.commands.report import Part, Report, Styled, Table, Words
from hermes_tui.commands.results import Confirm, Result
from hermes_tui.commands.table import Command
from hermes_tui.core.errors import HermesError
from hermes_tui.safety.paths import display_path
from hermes_tui.safety.trust import is_trusted, set_trust
from hermes_tui.util.text import one_line, pluralise

if TYPE_CHECKING:
    from hermes_tui.hooks.definitions import HookSet
    from hermes_tui.runtime.agent import Agent
    from hermes_tui.safety.project_programs import ProjectProgram

NO_HOOKS = "No hooks. They go in .claude/settings.json or .hermes/settings.json, or in settings.json in the home."
UNSANDBOXED = (
    "These run with all your rights, outside the sandbox, and so does any of the project's code that they start."
)


async def trust(agent: Agent, argument: str) -> Result:
    from hermes_tui.safety.project_programs import forget_approvals

    if argument.strip().lower() not in ("", "off"):
        raise HermesError("/trust trusts the working folder, and /trust off takes that back.")
    trusted = not argument.strip()
    home = agent.config.home
    set_trust(home, agent.folder, trusted)
    if not trusted:
        if is_trusted(home, agent.folder):
            raise HermesError(f"A folder above this one is trusted. Remove its line from {home.path}/trusted_folders.")
        forget_approvals(home, agent.folder.resolve())
    agent.gate.audit("trust", subject=f"{'' if trusted else 'not '}{agent.folder}")
    await _apply(agent)
    agent.setup.rebuild()
    said = "is trusted: its files may add skills and subagents, and start programs" if trusted else "is not trusted"
    state: Words = [Styled(str(agent.folder), "accent"), f" {said}."]
    return _offer_programs(agent, state) if trusted else Report(state)


def _offer_programs(agent: Agent, state: Words) -> Result:
    """Ask about the project's hooks and MCP servers that are new or have changed."""
    waiting = _list_waiting(agent)
    above = sorted({each.project for each in waiting if not is_trusted(agent.config.home, each.project)})
    notes = [Styled(f"The hooks and servers of {path} can be trusted only from that folder.", "warn") for path in above]
    if not (programs := [each for each in waiting if each.project not in above]):
        return Report(state, *notes)
    parts: list[Part] = [state, *notes, "", Styled(UNSANDBOXED, "warn")]
    for program in programs:
        parts += [Styled(one_line(program.name), "accent"), *(f"  {line}" for line in program.description.split("\n"))]
    question = "Let this run?" if len(programs) == 1 else f"Let these {len(programs)} run?"
    return Confirm(Report(*parts), question, partial(_approve, agent, programs))


async def _approve(agent: Agent, programs: list[ProjectProgram]) -> Report:
    from hermes_tui.safety.project_programs import approve

    for program in programs:
        agent.gate.audit("trust", subject=f"{program.name}: {program.description}")
    approve(agent.config.home, programs)
    await _apply(agent)
    return Report(f"Approved {pluralise(len(programs), 'program')}. One that changes will wait for /trust again.")


async def _apply(agent: Agent) -> None:
    for feature in agent.features:
        await feature.reconfigure()


def _list_waiting(agent: Agent) -> list[ProjectProgram]:
    from hermes_tui.mcp_client.project import load_project_servers
    from hermes_tui.safety.project_programs import is_approved

    servers, _ = load_project_servers(agent.config, agent.folder)
    programs = [*(hook.as_program() for hook in _all_hooks(agent).hooks), *(each.program for each in servers.values())]
    return [each for each in dict.fromkeys(programs) if each and not is_approved(agent.config.home, each)]


def _all_hooks(agent: Agent) -> HookSet:
    from hermes_tui.hooks.definitions import load_hooks
    from hermes_tui.runtime.subagents.definitions import load_subagents

    found = load_hooks(agent.config, agent.folder)
    found.hooks += [hook for each in load_subagents(agent.config, agent.folder).by_name.values() for hook in each.hooks]
    return found


async def hooks(agent: Agent, argument: str) -> Result:
    found = _all_hooks(agent)
    parts: list[Part] = []
    for file in dict.fromkeys(hook.file for hook in found.hooks):
        rows: list[list[Words]] = [
            [
                Styled("on", "good") if hook.may_run(agent.config) else Styled("waits for /trust", "warn"),
                one_line(f"{hook.event} {hook.matcher}"),
                one_line(agent.gate.mask(hook.command_line)),
            ]
            for hook in found.hooks
            if hook.file == file
        ]
        parts += ["", Styled(display_path(file, agent.folder), "accent"), Table(rows)]
    return Report(*parts[1:] or [NO_HOOKS], *(Styled(problem, "warn") for problem in found.problems))


COMMANDS = [
    Command("trust", "Let this folder's files add skills and programs", trust, "[off]", while_busy=False),
    Command("hooks", "List the hooks, and which of them run", hooks),
]

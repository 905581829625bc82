"""Keeps the start of a session's requests, the system prompt and the tools, the same from one request to the next."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from hermes_tui.core.history import find_latest, is_move
from hermes_tui.core.items import Compaction, Setup
from hermes_tui.runtime.system_prompt import Warn, join_parts, system_parts

if TYPE_CHECKING:
    from hermes_tui.runtime.agent import Agent

INSTRUCTION_PARTS = ("identity", "personal", "project")  # The user writes these parts of the system prompt.


class RequestSetup:
    def __init__(self, agent: Agent, original: Agent) -> None:
        """The features of `original` add their parts to the system prompt. For all but an attempt, that is `agent`."""
        self._agent = agent
        self._original = original
        self._is_stale = False

    def current(self) -> Setup:
        """Return the start of the next request, and store it if it is new. Loading a tool keeps the system prompt."""
        agent = self._agent
        agent.models.record_choice(agent.session)
        # A compaction loses the cache anyway, so the prompt is made afresh after one. It also names the folder.
        items = (entry.item for entry in agent.log.backwards())
        setup = next((item for item in items if isinstance(item, Setup | Compaction) or is_move(item)), None)
        if not isinstance(setup, Setup) or self._is_stale or setup.window != agent.model.window:
            agent.session.record(setup := self._build(agent.warn_once))
            self._is_stale = False
        elif setup.tools != (tools := agent.gate.schemas()):
            agent.session.record(setup := replace(setup, tools=tools))
        return setup

    def latest(self) -> Setup:
        """Return the start of the last request, or what that of the first would be. Nothing is stored."""
        return find_latest(self._agent.log.backwards(), Setup) or self._build(lambda text: None)

    def rebuild(self) -> None:
        """Have the next request start with a new system prompt, at the price of one cache miss."""
        self._is_stale = True

    def has_edited_instructions(self) -> bool:
        """Return True if SOUL.md or an instruction file is no longer as the stored system prompt has it."""
        if not (stored := find_latest(self._agent.log.backwards(), Setup)):
            return False
        parts = self._system_parts(stored.window, self._agent.warn_once)
        texts = {name: parts.get(name, "") for name in INSTRUCTION_PARTS}
        return any(len(text) != stored.parts.get(name, 0) or text not in stored.system for name, text in texts.items())

    def _build(self, warn: Warn) -> Setup:
        window = self._agent.model.window
        parts = self._system_parts(window, warn)
        sizes = {name: len(part) for name, part in parts.items() if part}
        return Setup(join_parts(parts.values()), self._agent.gate.schemas(), window, sizes)

    def _system_parts(self, window: int, warn: Warn) -> dict[str, str]:
        parts = system_parts(self._agent.config, self._agent.folder, window, warn)
        for feature in self._original.features:
            parts |= feature.system_parts(window)
        parts["instructions"] = self._agent.policy.instructions
        return parts

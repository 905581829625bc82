"""`/context` and `/compress`: what fills the context window, and how to free some of it."""

from __future__ import annotations

import asyncio
from collections import Counter
from itertools import accumulate
from typing import TYPE_CHECKING

from hermes_tui.commands.report import Report, Styled, Table, Words
from hermes_tui.commands.results import Result
from hermes_tui.commands.table import Command
from hermes_tui.core.context_usage import GROUP_TONES, ContextUsage, estimate_messages, measure_context, tokens_by_group
from hermes_tui.core.errors import HermesError
from hermes_tui.core.history import current_messages
from hermes_tui.core.items import Setup, ToolResult
from hermes_tui.models.tokenizer import count_text
from hermes_tui.runtime.features.compression import Compression
from hermes_tui.util.text import format_count, pluralise

if TYPE_CHECKING:
    from hermes_tui.runtime.agent import Agent

BAR_WIDTH = 64
_SOURCES = {"config": "set in config", "server": "from the server", "catalogue": "from the catalogue"}


async def compress(agent: Agent, argument: str) -> Result:
    if not current_messages(agent.log):
        raise HermesError("There is nothing to compress yet.")
    agent.feature(Compression).start(argument.strip())
    return None


async def context(agent: Agent, argument: str) -> Result:
    setup = agent.setup.latest()
    fill = measure_context(agent.log, setup)
    window = agent.model.window
    shares = await asyncio.to_thread(tokens_by_group, setup, fill, count_text)
    details = _details(setup, fill)
    rows: list[list[Words]] = [
        [
            [Styled("■ ", GROUP_TONES[name]), name],
            f"~{format_count(count)}" if count else Styled("0", "muted"),
            Styled(f"{count / window:.1%}", "" if count else "muted"),
            Styled(details.get(name, ""), "muted"),
        ]
        for name, count in shares.items()
    ]
    free = max(0, window - fill.used)
    rows.append([[Styled("░ ", "muted"), "Free"], f"~{format_count(free)}", f"{free / window:.1%}", ""])
    due = agent.feature(Compression).compressor.due_at(fill) if agent.config.settings.compression.enabled else 0
    source = _SOURCES.get(agent.model.window_source, "assumed")
    basis = "scaled to the provider's last count" if fill.reported else "at four characters a token"
    return Report(
        [
            Styled("Context  ", "title"),
            f"~{format_count(fill.used)} of {format_count(window)} tokens, {fill.used / window:.0%}",
            Styled(f"  window {source}", "muted"),
        ],
        "",
        _bar(shares, window),
        _threshold_marker(due, window)
        if due
        else Styled("Automatic compression is off; /compress does it by hand.", "muted"),
        "",
        Table(rows, right=(1, 2)),
        "",
        Styled(f"~ marks an estimate, {basis}.", "muted"),
    )


def _details(setup: Setup, fill: ContextUsage) -> dict[str, str]:
    results = Counter[str]()
    for message in fill.messages:
        if isinstance(message, ToolResult):
            results[message.name] += estimate_messages([message])
    said = sum(not isinstance(message, ToolResult) for message in fill.messages)
    summary = ", one of them a summary" if fill.compaction and fill.compaction.summary else ""
    return {
        "Identity": "SOUL.md, guidance" + (", instructions" if {"project", "personal"} & set(setup.parts) else ""),
        "Tools": pluralise(len(setup.tools), "schema"),
        "History": pluralise(said, "message") + summary if said else "",
        "Results": f"most from {results.most_common(1)[0][0]}" if results else "",
    }


def _bar(shares: dict[str, float], window: int) -> list[Styled]:
    """Draw the window as a bar, in which every group that is not empty gets at least one cell."""
    whole = max(window, sum(shares.values()))
    drawn = 0
    bar = []
    for (name, count), end in zip(shares.items(), accumulate(shares.values()), strict=True):
        cells = max(round(end / whole * BAR_WIDTH) - drawn, 1) if count else 0
        bar.append(Styled("█" * cells, GROUP_TONES[name]))
        drawn += cells
    return [*bar, Styled("░" * (BAR_WIDTH - drawn), "muted")]


def _threshold_marker(due: int, window: int) -> Styled:
    label = f"compresses at {format_count(due)}"
    place = min(round(due / window * BAR_WIDTH), BAR_WIDTH - 1)
    line = f"{'':{place}}↑ {label}" if place + len(label) + 2 <= BAR_WIDTH else f"{label:>{place - 1}} ↑"
    return Styled(line, "muted")


COMMANDS = [
    Command("context", "Show what fills the model's window", context),
    Command("compress", "Summarise older messages now", compress, "[FOCUS]", ("compact",), while_busy=False),
]

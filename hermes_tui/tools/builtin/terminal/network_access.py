"""Decides which hosts, and which of the user's own ports, a session's sandbox may connect to."""

from __future__ import annotations

import errno
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from hermes_tui.backends.sandbox.network.connection import Client, Destination, NotAllowed, Stream, plain_address
from hermes_tui.core.errors import HermesError
from hermes_tui.core.events import Answer, Question
from hermes_tui.core.items import UserMessage, View
from hermes_tui.safety.grants import grant
from hermes_tui.tools.builtin.terminal.sandbox_events import SandboxedCommand, SandboxEvents
from hermes_tui.tools.gate.approval import NEEDS_APPROVAL
from hermes_tui.util.text import one_line

if TYPE_CHECKING:
    from hermes_tui.tools.gate.gate import Gate

MAX_RECORDED = 1000  # The audit log gets no more of one command's refusals.
MAX_TITLE = 60  # A longer one may be cut on the screen.
_NO_WORKAROUND = "Do not try to reach it another way"
_NO_KEYS = "ssh has none of the user's keys here. Send the command again with unsandboxed: true to ask the user"
_NEW_HOST = "The command waits for your answer. It could send this host any file that it can read."
_AFTER_UNTRUSTED = "This session has read text that others wrote, and the command could send this host your files."
_USERS_PORT = "A program outside the sandbox listens there. What a command changes through it cannot be rolled back."


class NetworkAccess:
    """Implements the sandbox's `Access`. Each connection is checked anew, so removing a rule takes effect at once."""

    def __init__(self, gate: Gate, events: SandboxEvents) -> None:
        self._gate = gate
        self._events = events
        self._refusals: dict[str, tuple[int, str]] = {}  # Each holds until the user's next message.
        self._untrusted_at: tuple[object, bool] = (None, False)

    async def open(self, client: Client, target: Destination) -> Stream:
        from hermes_tui.tools.builtin import upstream

        command = self._events.command(client.command)
        name = f"localhost:{target.port}" if target.loopback_addresses else str(target)
        try:
            await self._admit(command, one_line(client.program) or "a command", target, name)
            return await upstream.connect(target, self._gate.config.settings.security)
        except NotAllowed as refusal:
            command.tell(f"The sandbox refused a connection to {name}: {str(refusal.strerror).rstrip('.')}.")
            with suppress(NotAllowed):
                self._audit(command, "denied", name, str(refusal.strerror))
            raise
        except OSError as error:
            if not target.loopback_addresses:  # The program hears only from the proxy, which cannot say it as well.
                command.tell(f"The connection to {name} failed: {error.strerror}.")
            raise

    def open_question(self, command: int) -> Future[None] | None:
        return self._events.open_question(command)

    def tell(self, command: int, note: str) -> None:
        self._events.command(command).tell(note)

    async def _admit(self, command: SandboxedCommand, program: str, target: Destination, name: str) -> None:
        """Return once the connection is allowed and on record."""
        self._check_rules(target)
        rule, reason = self._find_needed_rule(command, target)
        if rule and self._is_granted(rule, target):
            self._audit(command, "allowed", name, rule)
            return
        if program == "ssh":  # It would fail after a yes, and the model would have to ask again.
            raise NotAllowed(_NO_KEYS)
        if (refusal := command.answers.get(name, self._recent_refusal(name))) is None:
            refusal = await self._ask(command, name, rule, _build_question(command, program, name, reason))
        if refusal:
            raise NotAllowed(refusal)

    def _check_rules(self, target: Destination) -> None:
        from hermes_tui.safety.hosts import may_reach
        from hermes_tui.tools.builtin.upstream import PRIVATE

        rules = [f"domain: {target.host}", f"host: {target.host}", f"host: {target}"]
        for rule in [f"port: {target.port}"] if target.loopback_addresses else rules:
            if refusal := self._gate.approvals.refusal(rule):
                raise NotAllowed(refusal)
        if target.host.endswith(".invalid"):  # Tests use such names, and no question is needed to fail.
            raise OSError(errno.EHOSTUNREACH, "its name was not found")
        with suppress(ValueError):  # A name is resolved only once it is allowed, since a look-up can carry data.
            address = plain_address(target.host)
            if not (address.is_loopback or may_reach(self._gate.config.settings.security, target.host, [str(address)])):
                raise NotAllowed(PRIVATE)

    def _find_needed_rule(self, command: SandboxedCommand, target: Destination) -> tuple[str, str]:
        """Return the narrowest rule that would allow a connection, and the reason to give for asking."""
        if target.loopback_addresses:
            return "" if command.is_read_only else grant("port", target.port), _USERS_PORT
        if self._holds_untrusted():
            return grant("domain", target.host), _AFTER_UNTRUSTED
        return grant("host", target), _NEW_HOST

    def _is_granted(self, rule: str, target: Destination) -> bool:
        wider = [] if target.loopback_addresses else [f"domain: {target.host}"]
        return any(map(self._gate.approvals.is_granted, dict.fromkeys([rule, *wider])))

    def _holds_untrusted(self) -> bool:
        """Return True if the session holds untrusted content. The log is read again only when it has grown."""
        version = (next(iter(self._gate.workspace.log.backwards()), None), self._gate.child_read_untrusted)
        if version != self._untrusted_at[0]:
            self._untrusted_at = (version, self._gate.holds_untrusted())
        return self._untrusted_at[1]

    def _recent_refusal(self, name: str) -> str | None:
        turn, refusal = self._refusals.get(name, (0, None))
        return refusal if refusal and turn == self._turn() else None

    async def _ask(self, command: SandboxedCommand, name: str, rule: str, question: Question) -> str:
        """Return the refusal, or nothing for a yes. Any answer holds for the rest of the command."""
        answer = None
        if host := command.host:
            ask = partial(self._gate.approvals.ask_for, rule, question, host)
            try:
                answer = await self._events.ask_once(name, command, ask, f"the connection to {name}")
            except HermesError as error:  # The audit log cannot be written.
                raise NotAllowed(str(error)) from error
        refusal = _explain_refusal(answer, rule)
        command.recorded.add(("denied" if refusal else "allowed", name))
        if answer:
            command.answers[name] = refusal
        if refusal:
            self._refusals[name] = (self._turn(), refusal)
        return refusal

    def _turn(self) -> int:
        entries = self._gate.workspace.log.backwards()
        return next((entry.id for entry in entries if isinstance(entry.item, UserMessage)), 0)

    def _audit(self, command: SandboxedCommand, event: str, name: str, basis: str) -> None:
        """Write a connection to the audit log, once for each command and host."""
        if (event, name) in command.recorded or (event == "denied" and len(command.recorded) > MAX_RECORDED):
            return
        try:
            self._gate.audit(event, tool="sandbox", subject=name, basis=basis, reason=command.line)
        except HermesError as error:
            raise NotAllowed(str(error)) from error
        command.recorded.add((event, name))


def _build_question(command: SandboxedCommand, program: str, name: str, reason: str) -> Question:
    view = View(one_line(command.line), "", command.line, "bash")
    title = f"Let {program} connect to {name}?"
    if len(title) > MAX_TITLE:  # The end of a host's name says whose it is.
        reason = f"The host is {name}. {reason}"
    return Question("approval", title, reason, view=view)


def _explain_refusal(answer: Answer | None, rule: str) -> str:
    if answer is None:
        way = f" The user can allow it with the rule `{rule}`" if rule else ""
        return f"{NEEDS_APPROVAL}. {_NO_WORKAROUND}.{way}"
    if answer.decision != "deny":
        return ""
    comment = answer.text.strip()
    advice = f"They said: {comment}" if comment else _NO_WORKAROUND
    return f"the user denied it. {advice}"

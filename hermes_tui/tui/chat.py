"""The main screen. It shows the session's events, and turns keys and typed lines into the session's operations."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import TYPE_CHECKING, Literal, cast

from textual.app import ComposeResult
from textual.binding import Binding
from textual.events import ScreenResume
from textual.screen import Screen
from textual.timer import Timer

from hermes_tui.commands.results import Open, OpenTarget, Result
from hermes_tui.commands.table import Completion, complete
from hermes_tui.core.errors import HermesError
from hermes_tui.core.events import (
    Event,
    HistoryChanged,
    InboxChanged,
    JobEnded,
    Question,
    QuestionClosed,
    TurnStarted,
)
from hermes_tui.core.history import find_latest
from hermes_tui.core.items import SIDE_ANSWER, Entry, Mark, Notice, ToolResult, TurnEnded, Usage
from hermes_tui.core.unexpected import report_unexpected
from hermes_tui.runtime.launch import LockedSession
from hermes_tui.tui.prompt.prompt import Prompt
from hermes_tui.tui.questions import QuestionArea
from hermes_tui.tui.stop_keys import StopKeys
from hermes_tui.tui.tabs.model import MAX_TABS
from hermes_tui.tui.terminal.alerts import alert
from hermes_tui.tui.themes import Palette
from hermes_tui.tui.transcript.view import Transcript
from hermes_tui.tui.welcome import IDLE_HINT, SuggestionArea, welcome_banner
from hermes_tui.tui.widgets.activity import ActivityLine
from hermes_tui.tui.widgets.live_lines import LiveLines
from hermes_tui.tui.widgets.side_panel import SidePanel, diff_command
from hermes_tui.tui.widgets.status import StatusLine
from hermes_tui.util import gc_tuning

if TYPE_CHECKING:
    from hermes_tui.runtime.agent import Agent
    from hermes_tui.tui.app import HermesApp
    from hermes_tui.tui.tabs.strip import TabStrip

USAGE_DELAY_S = 0.1


class ChatScreen(Screen[None], inherit_bindings=False):
    """Holds the transcript, the side panel, the activity line, the prompt and the status line."""

    # The screen has a colour of its own, because it is first drawn before the app has its styles.
    DEFAULT_CSS = """
    ChatScreen { color: $foreground; overflow: hidden; layers: default panel; }
    ChatScreen > Transcript { height: 1fr; }
    """
    AUTO_FOCUS = None
    BINDINGS = [
        Binding("escape", "interrupt", "Stop the turn; twice when idle for checkpoints", id="app.interrupt"),
        Binding("ctrl+c", "cancel", "Clear the draft, or stop the turn; twice to quit", id="app.cancel"),
        Binding("ctrl+d,ctrl+q", "leave", "Quit", id="app.quit"),
        Binding("ctrl+p", "open('palette')", "Command palette", id="app.palette"),
        Binding("f1", "open('keys')", "Help for the part in focus", id="app.help"),
        Binding("ctrl+s", "command('/sessions')", "Search and resume sessions", id="app.sessions"),
        Binding("ctrl+l", "command('/model')", "Choose the model", id="app.model"),
        Binding("ctrl+t", "open('panel')", "Show or hide the side panel", id="app.panel"),
        Binding("ctrl+f", "open('find')", "Find in the conversation", id="app.find"),
        Binding("ctrl+o", "unfold", "Open or fold all tool calls", id="app.unfold"),
        Binding("ctrl+x,ctrl+up", "browse", "Go to a question, or through the blocks", id="app.browse"),
        Binding("shift+tab", "command('/mode next')", "Switch between normal and plan mode", id="app.mode"),
        Binding("f3", "command('/skills')", "Choose a skill", id="app.skills"),
        Binding("f4,alt+j", "jobs", "Background a command, or show the jobs", id="app.jobs"),
        Binding("f2", "open('copy')", "Copy the last answer", id="app.copy"),
        Binding("pageup", "page(-1)", "Scroll up", id="app.page_up"),
        Binding("pagedown", "page(1)", "Scroll down", id="app.page_down"),
        Binding("ctrl+end", "follow", "Scroll to the end", id="app.end"),
        Binding("f5,alt+t", "open('tab', 'new')", "Open a tab", id="app.tab_new"),
        Binding("f6,alt+a", "open('tab', 'waiting')", "Go to the next tab that needs you", id="app.tab_waiting"),
        Binding("f7,alt+p,ctrl+pageup", "open('tab', 'previous')", "Previous tab", id="app.tab_previous"),
        Binding("f8,alt+n,ctrl+pagedown", "open('tab', 'next')", "Next tab", id="app.tab_next"),
        Binding("f9,alt+w", "open('tab', 'close')", "Close the tab", id="app.tab_close"),
        *(Binding(f"alt+{number}", f"open('tab', '{number}')", show=False) for number in range(1, MAX_TABS + 1)),
    ]
    agent: Agent  # `connect` sets it, after the first paint.

    def __init__(self, opened: LockedSession, palette: Palette, *, panel: bool, draft_owner: str = "") -> None:
        super().__init__()
        self._opened = opened
        self._leaf_shown = opened.log.info.leaf
        self.questions = QuestionArea(self)
        self.suggestions = SuggestionArea(self)
        self.stop_keys = StopKeys(self)
        self.transcript = Transcript(palette)
        self.panel = SidePanel(wanted=panel)
        self.activity = ActivityLine()
        self.prompt = Prompt(opened.log.database, opened.folder, self._complete, self.suggestions.focus, draft_owner)
        self.status = StatusLine(opened.folder)
        self.shown = asyncio.Event()  # This is set while the screen's tab is the current one.
        self.shown.set()
        self._has_current_styles = True
        self._usage_timer: Timer | None = None
        self._strip: TabStrip | None = None
        self._connected = asyncio.Event()

    @property
    def hermes(self) -> HermesApp:
        return cast("HermesApp", self.app)

    def compose(self) -> ComposeResult:
        self.panel.fit()
        self.prompt.placeholder = IDLE_HINT
        self.transcript.show(self._opened.log, welcome_banner(self._opened.folder), self._opened.folder)
        if len(self.hermes.tabs) > 1:
            yield self._make_strip()
        yield from (self.panel, self.transcript, self.activity, self.prompt, self.status)

    def on_mount(self) -> None:
        self.prompt.focus_now()
        self._watch_store()

    def on_screen_resume(self, event: ScreenResume) -> None:
        if self._has_current_styles:  # It is new, or its tab was hidden. Textual restyles that for a new theme.
            event.refresh_styles = False
            self._has_current_styles = False
        if self.is_connected:  # Another screen may have reverted a file.
            self.status.refresh_git()

    def _watch_store(self) -> None:
        self._opened.log.write_queue.on_problem_change = self.hermes.guard(self._show_unsaved)
        self._show_unsaved()

    def _show_unsaved(self) -> None:
        if self.is_attached:
            self.activity.show_unsaved(self._opened.log.write_queue.problem)

    def on_resize(self) -> None:
        self.panel.fit()

    # Tabs

    def pause(self) -> None:
        """Stop laying out and drawing, because another tab is shown. Events are still taken in."""
        self.shown.clear()
        self._has_current_styles = True
        self.transcript.renderer.pause()
        for widget in self.query(LiveLines):
            widget.is_paused = True

    def resume(self) -> None:
        """Show what happened while the tab was hidden."""
        self.shown.set()
        for widget in self.query(LiveLines):
            widget.is_paused = False
            if widget is not self._strip:
                widget.update()
        self.refresh_strip()
        self._watch_store()
        if self.is_connected:
            self.questions.catch_up()

    def refresh_strip(self) -> None:
        tabs = self.hermes.tabs
        if self._strip and len(tabs) > 1:
            self._strip.update()
        elif self._strip:
            self._strip.remove()
            self._strip = None
        elif len(tabs) > 1:
            self.mount(self._make_strip(), before=self.transcript)

    def _make_strip(self) -> TabStrip:
        from hermes_tui.tui.tabs.strip import TabStrip

        self._strip = TabStrip(self.hermes.tabs)
        return self._strip

    # The session's events

    @property
    def is_connected(self) -> bool:
        return self._connected.is_set()

    def connect(self, agent: Agent) -> None:
        """Start showing the agent's session, and release the commands that were waiting for the agent."""
        self.agent = agent
        self.status.agent = agent
        self.panel.agent = agent
        if agent.session.busy or agent.log.info.leaf != self._leaf_shown:
            self.transcript.show(agent.log, welcome_banner(agent.folder), agent.folder)
        for event in agent.session.catch_up():
            self.handle_event(event)
        if agent.session.busy and not agent.session.in_exclusive_task:
            from hermes_tui.runtime.features.turn_timing import last_turn

            self.activity.catch_up(last_turn(agent.log))
        while agent.warnings:
            self.show_notice(agent.warnings.pop(0), "warning")
        self._show_session()
        self._connected.set()

    def handle_event(self, event: Event) -> None:
        self.transcript.handle_event(event)
        self.activity.handle_event(event)
        item = event.item if isinstance(event, Entry) else event
        if isinstance(event, Entry):
            self.panel.add_entry(event)
        if isinstance(item, ToolResult | TurnEnded):
            self.status.refresh_git()
        if isinstance(item, Usage | ToolResult):
            self.refresh_usage_soon()
        elif isinstance(item, TurnStarted):
            if self.status.git:  # Git would compete with the reply, and it is asked again when the turn ends.
                self.status.cancel_git_refresh()
            self.suggestions.close()
            self.prompt.placeholder = self._busy_hint()
            self.questions.close_plan_choice()
        elif isinstance(item, TurnEnded):
            self.refresh_usage()
            self.prompt.placeholder = IDLE_HINT
            self.activity.show_waiting(self.agent.session.inbox.waiting())
            if item.outcome != "interrupted":
                self._alert("Finished" if item.outcome == "done" else "Stopped", self.activity.elapsed)
            self.call_later(self.questions.offer_plan)  # A queued message may be about to start the next turn.
        elif isinstance(item, JobEnded) and not (item.was_killed or self.agent.session.busy):
            self._alert("A job has ended", float("inf"))
        elif isinstance(item, Mark) and item.kind == SIDE_ANSWER and not self.agent.session.busy:
            self._alert("An answer is ready", float("inf"))
        elif isinstance(item, Question):
            self.questions.ask(item)
            self._alert("Waiting for your answer", float("inf"))
        elif isinstance(item, QuestionClosed):
            self.questions.close()
        elif isinstance(item, InboxChanged):
            self.activity.show_waiting(self.agent.session.inbox.waiting())
        elif isinstance(item, HistoryChanged):
            gc_tuning.unfreeze_objects()  # Otherwise the previous session could never be freed.
            self.transcript.show(self.agent.log, welcome_banner(self.agent.folder), self.agent.folder)
            self._show_session()

    def _show_session(self) -> None:
        self.prompt.folder = self.status.folder = self.agent.folder
        self.activity.show_waiting(self.agent.session.inbox.waiting())
        last = find_latest(islice(self.agent.log.backwards(), 20), TurnEnded)
        if last and last.outcome != "done" and not self.agent.session.busy:
            self.show_notice("The last turn did not finish. /continue carries on from there.")
        self.panel.reload()
        self.status.refresh_git()
        self.refresh_usage()
        self.questions.close_plan_choice()
        self.questions.offer_plan()
        self.suggestions.reload()

    def refresh_usage_soon(self) -> None:
        """Refresh the figures. A quick turn changes them several times a step, so they then wait for a timer."""
        if not self.agent.session.busy:
            self.refresh_usage()
        elif not self._usage_timer:
            self._usage_timer = self.set_timer(USAGE_DELAY_S, self.refresh_usage)

    def refresh_usage(self) -> None:
        self._usage_timer = None
        if self.agent.gate.mode != "plan":
            self.questions.close_plan_choice()
        self.status.update()
        self.panel.update()

    def _busy_hint(self) -> str:
        if self.agent.session.in_exclusive_task and self.agent.config.settings.display.busy_input_mode != "interrupt":
            return "A message waits until this has ended"
        hints = {"steer": "Enter steers, Tab queues", "queue": "Enter queues, Tab steers"}
        return hints.get(self.agent.config.settings.display.busy_input_mode, "Enter interrupts, Tab queues")

    def _alert(self, text: str, waited: float) -> None:
        alert(self.hermes, self.agent.config.settings.display.notify, text, waited)

    def show_notice(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
        """Add a line to the transcript without storing it."""
        self.transcript.handle_event(Entry(0, time.time(), Notice(text, level)))

    def _complete(self, text: str) -> list[Completion]:
        return complete(self.agent, text) if self.is_connected else []

    # The user's input

    def perform(self, work: Callable[[], Awaitable[Result]], typed: str = "") -> None:
        """Run `work` once the agent is ready, and show its result. If it fails, `typed` goes back in the prompt."""
        # The next keys may be meant for a dialog that the command opens.
        release = None if typed else self.hermes.hold_keys()

        async def run() -> None:
            await self._connected.wait()
            from hermes_tui.tui.actions import present

            try:
                await present(self, await work())
            except Exception as error:  # A command's fault must not take the app down.
                self.show_notice(
                    str(error) if isinstance(error, HermesError) else report_unexpected(error, "a command"), "error"
                )
                self.transcript.to_end()
                if typed:
                    self.put_in_prompt(typed)
            finally:
                if release:
                    release()

        self.run_worker(run(), "command")

    def on_prompt_submitted(self, message: Prompt.Submitted) -> None:
        from hermes_tui.commands.dispatch import submit
        from hermes_tui.commands.table import is_command

        async def work() -> Result:
            if message.text.startswith("!") and (task := asyncio.current_task()):
                self.stop_keys.add_shell(task)
            self.suggestions.close()
            suspend = self.app.suspend if self.hermes.has_terminal else None
            return await submit(self.agent, message.text, message.alternate, suspend)

        self.transcript.to_end()
        self.perform(work, "" if is_command(message.text) else message.text)

    def on_prompt_recall(self) -> None:
        async def recall() -> None:
            for _, message in self.agent.session.inbox.waiting()[-1:]:
                self.agent.session.inbox.remove(message)
                self.put_in_prompt(message.text)

        self.perform(recall)

    def put_in_prompt(self, text: str) -> None:
        """Insert text at the top of the prompt, above any draft."""
        self.prompt.text = f"{text}\n{self.prompt.text}" if self.prompt.text else text
        self.prompt.focus()

    def on_transcript_left(self) -> None:
        box = self.questions.box
        (box if box and not self.prompt.in_use else self.prompt).focus()

    def on_transcript_fork(self, message: Transcript.Fork) -> None:
        self.prompt.focus()
        self.action_command(f"/fork {message.entry_id}")

    def on_transcript_open_diff(self, message: Transcript.OpenDiff) -> None:
        self.action_command(diff_command(message.path))

    def action_command(self, line: str) -> None:
        from hermes_tui.commands.table import run_command

        self.perform(lambda: run_command(self.agent, line))

    def action_open(self, name: OpenTarget, argument: str = "") -> None:
        async def work() -> Result:
            return Open(name, None, argument)

        self.perform(work)

    def action_interrupt(self) -> None:
        self.stop_keys.interrupt()

    def action_cancel(self) -> None:
        self.stop_keys.cancel()

    def action_leave(self) -> None:
        self.stop_keys.leave()

    def action_jobs(self) -> None:
        from hermes_tui.commands.jobs import is_command_running

        is_running = self.is_connected and is_command_running(self.agent)
        self.action_command("/jobs background" if is_running else "/jobs")

    def action_unfold(self) -> None:
        self.transcript.toggle_all()

    def action_browse(self) -> None:
        if (box := self.questions.box) and box.is_offered and not box.has_focus_within:
            box.take_focus()
        else:
            self.transcript.focus()

    def action_page(self, direction: int) -> None:
        self.transcript.page(direction)

    def action_follow(self) -> None:
        self.transcript.to_end()

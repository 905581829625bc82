"""The full-screen app: it paints a chat screen for each tab, loads the first agent, and applies the settings."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from itertools import count
from math import inf
from typing import TYPE_CHECKING, Any, ParamSpec

from typing_extensions import override

from hermes_tui.core.errors import HermesError, NoModel
from hermes_tui.core.events import Event, HistoryChanged, Question, QuestionClosed, TurnStarted
from hermes_tui.core.items import Entry, TurnEnded
from hermes_tui.core.secret_names import is_plain_name, is_provider_key, is_secret_file, is_secret_name
from hermes_tui.runtime.launch import LockedSession, Options, resume_command
from hermes_tui.tui.chat import ChatScreen
from hermes_tui.tui.tabs.model import Tab, Tabs
from hermes_tui.tui.terminal.alerts import alert
from hermes_tui.tui.terminal.app import TerminalApp
from hermes_tui.tui.terminal.textual_private import get_keymap
from hermes_tui.tui.themes import Palette, load_palette
from hermes_tui.util import gc_tuning

if TYPE_CHECKING:
    from hermes_tui.config.load import Config
    from hermes_tui.runtime.agent import Agent

logger = logging.getLogger(__name__)
P = ParamSpec("P")
DEFAULT_THEME = "hermes"
WARM_UP_AFTER_S = 0.2  # A message typed during the start goes out first.
FIRST_TURN_MODULES = (
    "commands.dispatch",
    "runtime.project.overview",
    "runtime.subagents.definitions",
    "tui.transcript.markdown",
)
FIRST_CALL_MODULES = (
    "safety.audit",
    "safety.commands",
    "tools.builtin.terminal.shell",
    "tools.builtin.terminal.skill_commands",
    "tools.secret_files",
)


class HermesApp(TerminalApp, inherit_bindings=False):
    """Each tab that has been shown has a chat screen, in a Textual mode of its own."""

    TITLE = "Hermes"
    DEFAULT_MODE = "tab-0"
    ENABLE_COMMAND_PALETTE = False  # Hermes has its own, built from the command table.
    ALLOW_SELECT = False  # The transcript selects by itself.

    def __init__(
        self,
        options: Options,
        opened: LockedSession,
        display: dict[str, Any],
        *,
        tabs: Tabs | None = None,
        go_on: bool = False,
    ) -> None:
        """Take `display` as config.yaml has it, because the first paint cannot wait for validation."""
        try:
            self.palette = load_palette(options.home, str(display.get("theme") or DEFAULT_THEME))
        except HermesError:  # `apply_settings` reports it.
            self.palette = load_palette(options.home, DEFAULT_THEME)
        # If this were set later, NO_COLOR would draw black on black.
        super().__init__(ansi_color=self.palette.theme.ansi)
        self.options = options
        self.tabs = tabs or Tabs(options, opened)
        self._go_on = go_on
        self.detached = False  # True if a running turn should continue after the screen closes.
        self.wants_mouse = display.get("mouse") is not False
        self.failure: Exception | None = None
        self.was_asked_to_exit = False
        self.exit_message = ""
        self.animation_level = "none"
        self._has_painted = False
        self._apply_palette(self.palette)
        self.stylesheet.set_variables(self.get_css_variables())
        self._chats: dict[Tab, tuple[str, ChatScreen]] = {}  # Each screen has the name of its mode.
        self._mode_numbers = count()
        self.chat = self._add_chat(self.tabs.current, panel=display.get("panel") is not False)

    @property
    def agent(self) -> Agent | None:
        return self.tabs.current.agent

    def on_mount(self) -> None:
        self.call_after_refresh(lambda: self.run_worker(self._load(), "agent"))

    def watch_app_focus(self, has_focus: bool) -> None:
        """Read git's state again, since the user may have edited or committed in another window.

        A screen must not watch the app itself, because Textual would then keep it after its tab has closed.
        """
        if has_focus and self.chat.is_connected:
            self.chat.status.refresh_git()

    @override
    def refresh_css(self, animate: bool = True) -> None:
        """Skip the refresh at the start, when the styles have just been parsed with the theme in place."""
        if self._has_painted:
            super().refresh_css(animate)

    async def _load(self) -> None:
        self._has_painted = True
        tab = self.tabs.current
        try:
            tab.agent = tab.agent or await self._open_agent()
        except HermesError as error:
            self.failure = error
        gc_tuning.finish_startup()
        if not self.agent:
            self.exit()
            return
        self.agent.warnings += await self.tabs.restore()
        for each in self.tabs:
            self._listen_to(each)
        self._connect(tab, self.chat)
        self.apply_settings()
        if self._go_on:
            self.chat.action_command("/continue")
        await asyncio.wait([self.agent.look_up_model()])
        await asyncio.to_thread(_import_all, FIRST_TURN_MODULES)
        await asyncio.sleep(WARM_UP_AFTER_S)
        await asyncio.to_thread(_warm_up)

    async def _open_agent(self) -> Agent | None:
        while True:
            config = await asyncio.to_thread(self._load_config)
            from hermes_tui.runtime.terminal_chat import create_terminal_agent

            try:
                return create_terminal_agent(
                    config, self.options, self.tabs.current.opened, lambda event: None, interactive=True, source="tui"
                )
            except NoModel:
                from hermes_tui.tui.screens.setup.screen import SetupScreen

                gc_tuning.resume_collection()
                if not await self.push_screen_wait(SetupScreen(self.options.home)):
                    self.exit_message = "No model was chosen. Run hermes again when you are ready."
                    return None

    def _load_config(self) -> Config:
        """Load the configuration and import what the agent needs. This runs in a thread."""
        from hermes_tui.config.load import load_config

        import_module("hermes_tui.runtime.terminal_chat")
        import_module("hermes_tui.tui.actions")
        return load_config(self.options.home)

    def apply_settings(self) -> None:
        from hermes_tui.tui.keys import validate_keymap

        assert self.agent
        settings = self.agent.config.settings
        keymap, warnings = validate_keymap(settings.keys)
        if keymap or get_keymap(self):
            self.set_keymap(keymap)
        self.set_mouse(settings.display.mouse)
        for agent in self.tabs.agents:
            agent.config.settings.display = settings.display
        for _, chat in self._chats.values():
            chat.prompt.use_vi(settings.display.vi_mode)
            chat.panel.is_wanted = settings.display.panel
            chat.panel.fit()
        try:
            self.use_theme(settings.display.theme)
        except HermesError as error:
            warnings.append(str(error))
        for warning in warnings:
            self.chat.show_notice(warning, "warning")

    def use_theme(self, name: str) -> None:
        palette = load_palette(self.options.home, name)
        if palette.theme != self.palette.theme or palette.name != self.palette.name:
            self.palette = palette
            self.ansi_color = palette.theme.ansi
            self._apply_palette(palette)
            self.refresh_css(animate=False)  # An edited theme keeps its name, so Textual sees no change.
        for _, chat in self._chats.values():
            chat.transcript.set_palette(palette)

    def _apply_palette(self, palette: Palette) -> None:
        self.register_theme(palette.theme)
        self.theme = palette.theme.name
        self.console.push_theme(palette.rich_theme)

    # Tabs

    async def show_tab(self, tab: Tab) -> ChatScreen:
        """Make a tab the current one, and return its screen."""
        if tab is self.tabs.current:
            return self.chat
        assert tab.agent
        display = tab.agent.config.settings.display
        self.chat.pause()
        self.tabs.current = tab
        self.last_key_at = 0.0  # A key that switches tabs is not typing, so a question need not wait for a pause.
        if tab in self._chats:
            chat = self.chat = self._chats[tab][1]
            tab.mark_seen()
            chat.resume()
            self.switch_mode(self._chats[tab][0])
            self.call_after_refresh(self.tabs.save)
            return chat
        chat = self.chat = self._add_chat(tab, panel=display.panel)
        with self.holding_all_keys():  # The new screen is the active one before its prompt can take a key.
            await self.switch_mode(self._chats[tab][0])
        chat.prompt.use_vi(display.vi_mode)
        self._listen_to(tab)
        self._connect(tab, chat)
        return chat

    async def close_tab(self, tab: Tab) -> None:
        """Close the current tab, which is not the only one. Its draft goes into the prompt's history."""
        self.chat.prompt.discard()
        await self.show_tab(self.tabs.neighbour(-1 if self.tabs.number(tab) == len(self.tabs) else 1))
        if tab.agent:
            tab.agent.detach()
        self._remove_chat(tab)
        self.tabs.close(tab)
        self._refresh_tabs()

    @override
    def delay_update(self, delay: float = 0.05) -> None:
        """Draw a tab at once. Textual would hold back every frame for a while after a switch of modes."""

    def _add_chat(self, tab: Tab, *, panel: bool) -> ChatScreen:
        chat = ChatScreen(tab.opened, self.palette, panel=panel, draft_owner=tab.draft_owner)
        mode = f"tab-{next(self._mode_numbers)}"
        self.add_mode(mode, lambda: chat)
        self._chats[tab] = (mode, chat)
        return chat

    def _remove_chat(self, tab: Tab) -> None:
        if tab in self._chats:
            self.remove_mode(self._chats.pop(tab)[0])

    def _connect(self, tab: Tab, chat: ChatScreen) -> None:
        assert tab.agent
        tab.draft_owner = chat.prompt.draft_owner
        chat.connect(tab.agent)
        self._refresh_tabs()

    def _listen_to(self, tab: Tab) -> None:
        if tab.agent and not self.was_asked_to_exit:
            update = self.as_active(self._update_tab)
            tab.agent.attach(partial(update, tab), partial(update, tab, None))

    def _update_tab(self, tab: Tab, event: Event | None) -> None:
        """Show an event of a tab's agent, or with None a change of its title or figures.

        An error in a hidden tab drops only that tab's screen, which is made again when it is next shown.
        """
        item = event.item if isinstance(event, Entry) else event
        try:
            if tab in self._chats and (chat := self._chats[tab][1]).is_connected:
                if event:
                    chat.handle_event(event)
                else:
                    chat.refresh_usage_soon()
            elif tab.agent and isinstance(item, Question | TurnEnded):
                alert(self, tab.agent.config.settings.display.notify, f"Tab {self.tabs.number(tab)} needs you", inf)
            if not item or isinstance(item, TurnStarted | TurnEnded | Question | QuestionClosed | HistoryChanged):
                self._refresh_tabs()
        except Exception as error:
            if tab is self.tabs.current:
                self.crash(error)
            else:
                logger.exception("the screen of a hidden tab failed")
                self._remove_chat(tab)

    def _refresh_tabs(self) -> None:
        self.tabs.current.mark_seen()
        self.tabs.save()
        if self.chat.is_mounted:
            self.chat.refresh_strip()

    # Leaving

    @override
    def hung_up(self) -> None:
        self.detached = True
        self.exit()

    def interrupted(self) -> None:
        """Exit on SIGINT, unless $EDITOR has the terminal, in which case Ctrl+C was meant for the editor."""
        if self.has_terminal:
            self.exit()

    @override
    def exit(self, *arguments: Any, **options: Any) -> None:
        self.was_asked_to_exit = True
        self._disconnect()
        super().exit(*arguments, **options)

    def on_unmount(self) -> None:
        self._disconnect()

    def _disconnect(self) -> None:
        for agent in self.tabs.agents:
            agent.detach()

    async def close_agent(self) -> None:
        """End the session of every tab."""
        await self.tabs.close_all()
        if len(self.tabs) > 1:
            self.exit_message = f"Saved {len(self.tabs)} tabs. To go on: {resume_command(self.options, None)}"
        elif self.agent and self.agent.log.info.leaf:
            self.exit_message = f"Saved. To go on: {resume_command(self.options, self.agent.log.id)}"

    def guard(self, draw: Callable[P, object]) -> Callable[P, None]:
        """Wrap a callback for the session, so that an error in it ends the screen and never the turn."""

        def call(*arguments: P.args, **options: P.kwargs) -> None:
            try:
                draw(*arguments, **options)
            except Exception as error:
                self.crash(error)

        return self.as_active(call)

    @override
    def record_crash(self, error: Exception) -> None:
        self.failure = self.failure or getattr(error, "error", error)
        self._disconnect()


def _import_all(modules: Iterable[str]) -> None:
    for module in modules:
        import_module(f"hermes_tui.{module}")


def _warm_up() -> None:
    """Import what the first reply, the first slash command and the first tool call will need."""
    from hermes_tui.commands.table import groups
    from hermes_tui.tui.transcript.view import warm_up

    warm_up()
    groups()
    _import_all(FIRST_CALL_MODULES)
    for classify in (is_secret_file, is_secret_name, is_plain_name, is_provider_key):
        classify("name")  # A first call compiles the patterns.

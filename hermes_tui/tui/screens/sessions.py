"""The session picker: searches all history as you type, and previews, renames, deletes and resumes.

Text goes to its widgets as `Content`, so none of it is read as markup.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Static

from hermes_tui.commands.formatting import abbreviate_home, time_ago
from hermes_tui.commands.report import Report, Styled
from hermes_tui.commands.results import Open, Result
from hermes_tui.commands.sessions.actions import DELETION_NOTE, UNTITLED, delete_sessions, deletion_warning
from hermes_tui.commands.table import run_command
from hermes_tui.core.errors import HermesError
from hermes_tui.store.database import Database
from hermes_tui.store.preview import PreviewMessage, load_preview
from hermes_tui.store.search.sessions import Hit, search
from hermes_tui.store.search.snippets import Snippet, highlight
from hermes_tui.store.sessions import IS_USER_SESSION, clean_title, rename, select
from hermes_tui.store.vacuum import erase_in_background
from hermes_tui.tui.widgets.dialogs import FullScreenDialog, ReportDialog, line_input
from hermes_tui.util.text import one_line, pluralise, strip_escapes

if TYPE_CHECKING:
    from hermes_tui.runtime.agent import Agent
    from hermes_tui.tui.chat import ChatScreen

T = TypeVar("T")
MAX_RECENT = 500
MAX_HITS = 30
KEY_WAITS_S = 2  # A key waits at most this long for a search, since later keys, even Esc, wait behind it.
KEYS = "Enter resumes · Ctrl+R renames · Ctrl+D deletes · Esc closes"


async def open_screen(chat: ChatScreen, request: Open) -> Result:
    chosen = await chat.app.push_screen_wait(SessionPicker(chat.agent, request.argument))
    return await run_command(chat.agent, f"/resume {chosen}") if chosen else None


class SessionPicker(FullScreenDialog[str]):
    """Lists and searches the sessions, and returns the id of the one to resume."""

    DEFAULT_CSS = """
    SessionPicker #note { height: 1; color: $text-muted; text-wrap: nowrap; text-overflow: ellipsis; }
    SessionPicker #panes { height: 1fr; }
    SessionPicker HitList { height: 3fr; }
    SessionPicker SessionPreview { height: 2fr; border-top: solid $border-blurred; }
    SessionPicker #panes.wide { layout: horizontal; margin-top: 1; }
    SessionPicker .wide HitList { width: 1fr; height: 100%; margin-right: 1; }
    SessionPicker .wide SessionPreview {
        width: 1fr; height: 100%; padding-left: 1; border-top: none; border-left: solid $border-blurred;
    }
    """
    BINDINGS = [
        Binding("up,ctrl+p", "move(-1)", "Previous", id="picker.up"),
        Binding("down,ctrl+n,tab", "move(1)", "Next", id="picker.down"),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("enter", "choose", "Resume", id="picker.choose", priority=True),
        Binding("ctrl+r,f2", "rename", "Rename", id="sessions.rename"),
        Binding("ctrl+d", "delete", "Delete", id="sessions.delete", priority=True),
    ]

    def __init__(self, agent: Agent, query: str = "") -> None:
        super().__init__()
        self._agent = agent
        self._thread = ThreadPoolExecutor(1, "sessions")
        self._database: Database | None = None  # Only the thread uses this connection.
        self._listed: str | None = None  # The list shows the results of this query.
        self._searching = asyncio.Lock()
        self._renaming: Hit | None = None
        self._input = line_input(query, "Search all sessions: words, or a question")
        self._note = Static(id="note")
        self._list = HitList(agent.log.id)
        self._preview = SessionPreview()

    def compose(self) -> ComposeResult:
        with self.frame("Sessions", KEYS):
            yield from (self._input, self._note, Container(self._list, self._preview, id="panes"))

    def on_mount(self) -> None:
        self.on_resize()
        self._update()

    def on_resize(self) -> None:
        self.query_one("#panes").set_class(self.is_wide, "wide")

    def on_unmount(self) -> None:
        self._thread.submit(lambda: self._database.close() if self._database else None)
        self._thread.shutdown(wait=False)

    def on_input_changed(self) -> None:
        self._update()

    async def _run_in_thread(self, job: Callable[[Database], T]) -> T:
        def run() -> T:
            self._database = self._database or Database(self._agent.config.home)
            return job(self._database)

        return await asyncio.get_running_loop().run_in_executor(self._thread, run)

    def _show_message(self, text: str, style: str = "") -> None:
        self._note.update(Content.styled(one_line(text), style), layout=False)

    @work
    async def _update(self) -> None:
        await self._sync_results()

    async def _sync_results(self) -> None:
        """Search until the list matches the query. Keys typed meanwhile cost one more search, not one each."""
        async with self._searching:
            while not self._renaming and (query := self._input.value.strip()) != self._listed:
                try:
                    hits, note = await self._run_in_thread(partial(self._find, query))
                    self._show_message(note)
                except HermesError as error:
                    hits = []
                    self._show_message(str(error), "$error")
                self._list.show(hits, keep_place=self._listed is None)
                self._listed = query

    def _find(self, query: str, database: Database) -> tuple[list[Hit], str]:
        """Return the hits for a query, and a line about them. This runs in the thread."""
        if not query:
            recent = select(database, limit=MAX_RECENT)
            ((total,),) = database.rows(f"SELECT count(*) FROM sessions WHERE {IS_USER_SESSION}")
            hits = [Hit(info, Snippet(info.title, []), Snippet("", []), None, 0, []) for info in recent]
            note = pluralise(total, "session")
            if total > MAX_RECENT:
                note += f"; type to reach those past the latest {MAX_RECENT}"
            return hits, note if total else "There are no sessions yet"
        database.warnings.clear()
        hits = search(database, query, MAX_HITS, self._indexing)
        note = f"The best {MAX_HITS} sessions" if len(hits) == MAX_HITS else pluralise(len(hits), "session")
        return hits, " ".join(database.warnings) or (note if hits else "Nothing matches")

    def _indexing(self, done: int, total: int) -> None:
        """Show the progress of indexing, from the thread. Closing the picker stops it, and it resumes next time."""
        if not self.is_attached:
            raise HermesError("The search was closed.")
        if done:
            self.call_later(self._show_message, f"Indexing {done / max(total, 1):.0%}")

    def on_hit_list_moved(self) -> None:
        self._show_preview()

    @work(exclusive=True, group="preview")
    async def _show_preview(self) -> None:
        hit = self._list.current
        messages = []
        if hit:
            with suppress(HermesError):  # The next search reports it.
                messages = await self._run_in_thread(lambda database: load_preview(database, hit.session, hit.entry))
        self._preview.show(hit, messages)

    async def _current(self) -> Hit | None:
        """Return the hit under the cursor, once the list has the results for what has been typed."""
        settled, _ = await asyncio.wait([asyncio.ensure_future(self._sync_results())], timeout=KEY_WAITS_S)
        return None if self._renaming or not settled else self._list.current

    async def action_move(self, step: int) -> None:
        if await self._current():
            self._list.move(step)

    async def action_page(self, step: int) -> None:
        await self.action_move(step * self._list.rows)

    async def on_hit_list_chosen(self) -> None:
        await self.action_choose()

    async def action_choose(self) -> None:
        if self._renaming:
            await self._finish_renaming(self._renaming)
        elif hit := await self._current():
            self.dismiss(hit.session.id)

    def action_close(self) -> None:
        if self._renaming:
            self._search_again()
        else:
            self.dismiss(None)

    async def action_rename(self) -> None:
        if hit := await self._current():
            self._renaming = hit
            self._input.value = hit.session.title
            self._input.select_all()
            self._show_message("Type the new title. Enter saves it, and Esc keeps the old one", "$warning")

    async def _finish_renaming(self, hit: Hit) -> None:
        try:
            title = clean_title(self._input.value)
            if hit.session.id == self._agent.log.id:
                self._agent.rename(title)
            else:
                await self._run_in_thread(lambda database: rename(database, hit.session.id, title))
        except HermesError as error:
            self._show_message(str(error), "$error")
        else:
            self._search_again()

    def _search_again(self) -> None:
        if self._renaming:
            self._input.value = self._listed or ""
            self._input.action_end()
        self._renaming = None
        self._listed = None
        self._update()

    async def action_delete(self) -> None:
        if not (hit := await self._current()):
            return
        if hit.session.id == self._agent.log.id and self._agent.session.busy:
            self._show_message("A turn is running in this session. Stop it first.", "$error")
            return
        self._delete(hit.session.id, hit.session.title or UNTITLED)

    @work
    async def _delete(self, session: str, title: str) -> None:
        config = self._agent.config
        try:
            warning = await asyncio.to_thread(deletion_warning, config, [session])
        except HermesError as error:
            self._show_message(str(error), "$error")
            return
        preview = Report(Styled(title, "accent"), "", DELETION_NOTE, *([Styled(warning, "warn")] if warning else []))
        if not await self.app.push_screen_wait(ReportDialog("Delete", preview, "Delete this session for good?")):
            return

        def delete(database: Database) -> None:
            if refused := delete_sessions(config, database, [session]).refused:
                raise HermesError(refused[session])
            erase_in_background(config.home)

        try:
            if session == self._agent.log.id:
                await asyncio.shield(self._agent.switch())
            await asyncio.shield(self._run_in_thread(delete))
        except HermesError as error:
            self._show_message(str(error), "$error")
        else:
            self._search_again()


MARK = "bold underline $accent"  # This shows even without colour.
MUTED = "$text-muted"
SPEAKERS = {"user": ("You", "bold $primary"), "assistant": ("Hermes", "bold $secondary")}
PREVIEW_CHARS = 600
GUTTER = 7


def _highlighted(snippet: Snippet, style: str = "") -> Content:
    content = Content.styled(snippet.text, style)
    for start, end in snippet.marks:
        content = content.stylize(MARK, start, end)
    return content


class HitList(Widget):
    """Draws only the rows in view: a line for a session, and a second for what matched in it."""

    DEFAULT_CSS = "HitList { text-wrap: nowrap; }"
    ALLOW_SELECT = False

    class Moved(Message):
        pass

    class Chosen(Message):
        pass

    def __init__(self, open_session: str) -> None:
        super().__init__()
        self.hits: Sequence[Hit] = []
        self._open = open_session
        self._place = 0
        self._top = 0
        self._lines = 1  # Each row has this many lines.

    @property
    def current(self) -> Hit | None:
        return self.hits[self._place] if self.hits else None

    @property
    def rows(self) -> int:
        return max(1, self.size.height // self._lines)

    def show(self, hits: Sequence[Hit], *, keep_place: bool) -> None:
        self.hits = hits
        self._lines = 2 if any(hit.entry for hit in hits) else 1
        self.move(0 if keep_place else -self._place)

    def move(self, step: int) -> None:
        self._place = max(0, min(len(self.hits) - 1, self._place + step))
        self.refresh()
        self.post_message(self.Moved())

    def on_click(self, event: events.Click) -> None:
        if (place := self._top + event.y // self._lines) < len(self.hits):
            self.move(place - self._place)
            if event.chain > 1:
                self.post_message(self.Chosen())

    def on_mouse_scroll_down(self) -> None:
        self.move(1)

    def on_mouse_scroll_up(self) -> None:
        self.move(-1)

    def render(self) -> Content:
        self._top = max(0, self._place - self.rows + 1, min(self._top, self._place, len(self.hits) - self.rows))
        shown = enumerate(self.hits[self._top : self._top + self.rows], self._top)
        return Content("\n").join(line for place, hit in shown for line in self._row(hit, place == self._place))

    def _row(self, hit: Hit, chosen: bool) -> list[Content]:
        width = max(4, self.size.width - 2)
        age = "  open" if hit.session.id == self._open else f"  {time_ago(hit.session.updated_at)}"
        title = _highlighted(hit.title if hit.title.text else Snippet(UNTITLED, []), "bold" if chosen else "")
        lines = [title.truncate(max(1, width - len(age)), ellipsis=True, pad=True) + Content.styled(age, MUTED)]
        if self._lines > 1:
            excerpt = _highlighted(hit.snippet if hit.entry else Snippet("", []), MUTED)
            lines.append(excerpt.truncate(width, ellipsis=True, pad=True))
        bar = Content.styled("▌ " if chosen else "  ", "$primary")
        return [(bar + line).stylize_before("on $panel") if chosen else bar + line for line in lines]


class SessionPreview(Widget):
    """The conversation around the match, or its end."""

    def __init__(self) -> None:
        super().__init__()
        self._hit: Hit | None = None
        self._messages: Sequence[PreviewMessage] = []

    def show(self, hit: Hit | None, messages: Sequence[PreviewMessage]) -> None:
        self._hit = hit
        self._messages = messages
        self.refresh()

    def render(self) -> Content:
        if not (hit := self._hit):
            return Content()
        width = max(12, self.size.width)
        height = self.size.height
        roomy = height > 14
        place = one_line(f"{hit.session.id} · {abbreviate_home(hit.session.folder)}")
        head = [Content.styled(place, MUTED).truncate(width, ellipsis=True), *([Content()] if roomy else [])]
        most = 6 if roomy else 2
        blocks = [_block(hit, message, width, most) + ([Content()] if roomy else []) for message in self._messages]
        room = height - len(head)
        while not hit.entry and len(blocks) > 1 and sum(map(len, blocks)) > room:
            del blocks[0]
        return Content("\n").join([*head, *(line for block in blocks for line in block)][:height])


def _block(hit: Hit, message: PreviewMessage, width: int, most: int) -> list[Content]:
    name, style = SPEAKERS.get(message.kind, ("Tool", f"bold {MUTED}"))
    text = one_line(strip_escapes(message.text[: PREVIEW_CHARS * 4]), PREVIEW_CHARS)
    excerpt = highlight(text, hit.terms)
    if message.entry == hit.entry and (
        most < 3 or hit.snippet.text.strip("…") not in text[: (width - GUTTER) * (most - 1)]
    ):
        excerpt = hit.snippet  # The match lies too far in.
    lines = [line.rstrip() for line in _highlighted(excerpt).wrap(width - GUTTER)] or [Content()]
    if len(lines) > most:
        lines[most - 1 :] = [(lines[most - 1] + " …").truncate(width - GUTTER, ellipsis=True)]
    return [Content.styled(("" if number else name).ljust(GUTTER), style) + line for number, line in enumerate(lines)]

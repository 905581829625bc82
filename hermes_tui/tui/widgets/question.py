"""An approval or a question from the agent, above the prompt."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, cast

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalGroup, VerticalScroll
from textual.widgets import Input, Static

from hermes_tui.commands.draw import draw
from hermes_tui.commands.report import Code, Report, Styled
from hermes_tui.core.answers import options_for, purpose_sentence, scope_sentence
from hermes_tui.core.events import Answer, Question
from hermes_tui.tui.terminal.app import TerminalApp
from hermes_tui.tui.terminal.textual_private import has_binding
from hermes_tui.tui.themes import Palette
from hermes_tui.tui.transcript.diff import Diff, file_heading
from hermes_tui.tui.transcript.paint import PartsRenderable
from hermes_tui.tui.widgets.dialogs import line_input
from hermes_tui.tui.widgets.status import key_for
from hermes_tui.util.diff import only_file
from hermes_tui.util.text import one_line, printable

# The box takes keys only once it has been up this long and typing has paused. Until then they go on to the draft.
# It never takes them from a user who is in the middle of something, since no pause shows that they have looked up.
SHOWN_FOR_S = 0.4
PAUSE_S = 0.8
ROWS_BELOW = 4  # The prompt and the status line take these.
MAX_HIGHLIGHTED_LINES = 500  # The box draws all of a diff at once, so a longer one gets no syntax colours.


class AnswerRow(NamedTuple):
    key: str
    label: str
    answer: Answer | None  # None means that the user types one.


class QuestionBox(VerticalGroup, can_focus=True):
    DEFAULT_CSS = """
    QuestionBox { border: round $border-blurred; border-title-style: bold; padding: 0 1; }
    QuestionBox { border-title-color: $warning; border-subtitle-color: $text-muted; }
    QuestionBox:focus-within { border: round $warning; }
    QuestionBox > VerticalScroll { height: auto; scrollbar-size-vertical: 1; }
    QuestionBox > #answers { margin-top: 1; }
    QuestionBox > Static { text-wrap: nowrap; text-overflow: ellipsis; }
    QuestionBox > Input { display: none; }
    """
    BINDINGS = [
        Binding("up", "move(-1)", "Previous answer", id="question.up"),
        Binding("down", "move(1)", "Next answer", id="question.down"),
        Binding("enter", "choose", "Give the marked answer", id="question.choose"),
        Binding("y", "decide('once')", "Allow once", id="question.allow"),
        Binding("n", "decide('deny')", "Deny", id="question.deny"),
        Binding("pageup", "page(-1)", "Scroll the command or diff up", id="question.page_up"),
        Binding("pagedown", "page(1)", "Scroll it down", id="question.page_down"),
        Binding("escape", "back", "Back from typing a reason; else stop the turn", id="question.back"),
        *(Binding(str(n), f"press('{n}')", show=False) for n in range(1, 10)),
    ]

    def __init__(
        self,
        question: Question,
        answer: Callable[[Answer], None],
        occupied: Callable[[], bool],
        *,
        is_in_turn: bool,
        palette: Palette,
        folder: Path,
        run_if_command: Callable[[str], bool] = lambda text: False,
    ) -> None:
        super().__init__()
        self._escape_hint = "Esc stops the turn" if is_in_turn else "Esc says no"
        self._question = question
        self._answer = answer
        self._occupied = occupied
        self._run_if_command = run_if_command
        self._had_focus = False
        self._choices = _choices(question)
        self._marked = 0
        self._shown_at = time.monotonic()
        self._approval = question.kind == "approval"
        self._list = Static(id="answers")
        self._notes = VerticalScroll(Static(draw(_notes(question))), can_focus=False)
        self._notes.display = self._approval
        self._subject = Static(_diff(question, palette, folder) if _has_diff(question) else draw(_subject(question)))
        self._body = VerticalScroll(self._subject, can_focus=False)
        self._body.display = not self._approval or bool(question.view.body or question.view.title)
        self._text = line_input(placeholder="Why not, or what to do instead" if self._approval else "Your answer")
        self._title = one_line(question.title, 70) if self._approval else "Question"
        self._shown_title = ""

    def compose(self) -> ComposeResult:
        yield from (self._body, self._notes, self._list, self._text)

    def on_mount(self) -> None:
        self._draw()
        self._fit()
        self.screen.screen_layout_refresh_signal.subscribe(self, lambda _: self._fit())
        self._take_focus_when_safe()

    def _fit(self) -> None:
        """Keep every answer in view. The command or the diff and the notes share the other rows, and scroll."""
        height = self.screen.size.height - len(self.screen.query("TabStrip"))
        answers = len(self._choices) + self._list.styles.margin.height + self._text.display
        room = height - ROWS_BELOW - self.gutter.height - answers
        wanted = self._body.virtual_size.height
        notes = min(self._notes.virtual_size.height, max(room - wanted, room // 2, 1)) if self._approval else 0
        self._notes.styles.max_height = max(1, room - min(wanted, room - notes))
        self._body.styles.max_height = max(1, min(room - notes, height // 2))
        is_cut = any(part.max_scroll_y for part in (self._body, self._notes))
        if (title := Text(f"{self._title} (PgDn shows more)" if is_cut else self._title)).plain != self._shown_title:
            self._shown_title = title.plain
            self.border_title = title

    @property
    def is_offered(self) -> bool:
        """Whether the box has been up long enough to be answered."""
        return bool(self.border_subtitle)

    def on_resize(self) -> None:
        """Repeat in full, above the list, each answer that is cut.

        An answer has one row, so that No is always in view.
        """
        if self._approval:
            return
        labels = (f"{row.key} {row.label}" for row in self._choices)
        cut = [Styled(label, "muted") for label in labels if cell_len(label) + 2 > self.size.width]
        self._subject.update(draw(Report(*_subject(self._question).parts, *cut)))

    def _take_focus_when_safe(self) -> None:
        if self._had_focus:
            return
        unseen = self._shown_at + SHOWN_FOR_S - time.monotonic()
        occupied = self._occupied()
        typing = cast(TerminalApp, self.app).last_key_at + PAUSE_S - time.monotonic()
        if max(unseen, typing) <= 0 and not occupied and self.screen.is_active:
            self.take_focus()
            return
        if unseen <= 0 and occupied:
            self._show_focus_hint()
        self.set_timer(unseen if unseen > 0 else typing if typing > 0 else PAUSE_S, self._take_focus_when_safe)

    def _show_focus_hint(self) -> None:
        if (hint := f"{key_for(self, 'app.browse', 'Ctrl+X')} to answer") != self.border_subtitle:
            self.border_subtitle = hint

    def take_focus(self) -> None:
        self._had_focus = True
        self.screen.set_focus(self)
        if len(self._choices) == 1:
            self.action_choose()

    def on_focus(self) -> None:
        self._had_focus = True
        self.border_subtitle = f"Number or ↑↓ Enter · {self._escape_hint}"
        self._draw()

    def on_blur(self) -> None:
        if self.screen.focused not in (None, self, self._text):
            self._show_focus_hint()
        self._draw()

    def _draw(self) -> None:
        rows = []
        for index, (key, label, _) in enumerate(self._choices):
            marked = index == self._marked and self.screen.focused in (self, self._text)
            rows.append(Text.assemble((f"{'›' if marked else ' '} {key} ", "accent" if marked else "muted"), label))
            rows[-1].stylize("accent" if marked else "")
        self._list.update(Text("\n").join(rows))

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._list and self.is_offered:
            self.action_choose(event.screen_y - self._list.region.y)

    def on_key(self, event: events.Key) -> None:
        """Start a typed answer on any unbound character, so that the y of "why not" approves nothing."""
        bound = has_binding(self, event.key) and (self._approval or not event.key.isalpha())
        if self.has_focus and event.is_printable and event.character and not bound:
            event.stop()
            self._type(event.character)

    def on_paste(self, event: events.Paste) -> None:
        if self.has_focus:
            event.stop()
            self._type(" ".join(printable(event.text).split()))

    def _type(self, text: str) -> None:
        self.action_choose([row.answer for row in self._choices].index(None))
        self._text.insert_text_at_cursor(text)

    def action_move(self, step: int) -> None:
        self._marked = (self._marked + step) % len(self._choices)
        self._stop_typing()

    def action_press(self, key: str) -> None:
        if key in (keys := [row.key for row in self._choices]):
            self.action_choose(keys.index(key))

    def action_choose(self, index: int | None = None) -> None:
        if index is not None and index >= len(self._choices):
            return
        self._marked = self._marked if index is None else index
        if answer := self._choices[self._marked].answer:
            self._answer(answer)
        else:
            self._text.display = True
            self.screen.set_focus(self._text)
            self._draw()

    def action_decide(self, decision: str) -> None:
        if self._approval:
            self._answer(Answer("once" if decision == "once" else "deny"))

    def action_page(self, direction: int) -> None:
        for part in (self._body, self._notes):
            part.scroll_relative(y=direction * max(1, part.size.height - 1), animate=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "back" or (bool(self._text.display) and len(self._choices) > 1)

    def action_back(self) -> None:
        self._stop_typing()

    def _stop_typing(self) -> None:
        if len(self._choices) > 1:
            self.screen.set_focus(self)
            self._text.display = False
        self._draw()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        # A command such as /stop is no reason for a denial. A reply to the model's question may well be "/login".
        if self._approval and self._run_if_command(event.value.strip()):
            self._text.clear()
            self._stop_typing()
        elif self._approval or event.value.strip():
            self._answer(Answer("deny" if self._approval else "once", event.value.strip()))


def _subject(question: Question) -> Report:
    if question.kind == "clarify":
        return Report(question.title)
    view = question.view
    return Report(Code(view.body or view.title, view.syntax))


def _has_diff(question: Question) -> bool:
    return question.kind == "approval" and question.view.syntax == "diff" and bool(question.view.body)


def _diff(question: Question, palette: Palette, folder: Path) -> PartsRenderable:
    view = question.view
    parts = Diff(view.body, view.title, folder, plain=view.body.count("\n") > MAX_HIGHLIGHTED_LINES).parts
    if file := only_file(view.body):
        name, change = file
        if change or not parts or f"{name}," not in question.reason:  # Rows are few, and the reason may name the file.
            parts.insert(0, file_heading(name, name, f"{change} {view.summary}"))
    return PartsRenderable(parts, palette)


def _notes(question: Question) -> Report:
    """Return why Hermes asks and what an answer allows, with the model's reason last, where it can hide nothing."""
    where = f"It runs {question.view.summary}. " if question.view.syntax == "bash" and question.view.summary else ""
    notes = [
        Styled(f"{where}{question.reason}", "warn"),
        Styled(scope_sentence(question), "muted"),
        Styled(purpose_sentence(question), "muted"),
    ]
    return Report(*(note for note in notes if note.text))


def _choices(question: Question) -> list[AnswerRow]:
    if question.kind == "approval":
        options = options_for(question)
        return [
            AnswerRow(each.key, each.label, None if each.takes_reason else Answer(each.decision)) for each in options
        ]
    choices = enumerate(question.choices[:8], 1)
    rows = [AnswerRow(str(number), one_line(choice, 2000), Answer("once", choice)) for number, choice in choices]
    return [*rows, AnswerRow(str(len(rows) + 1), "Something else…" if rows else "Type your answer", None)]

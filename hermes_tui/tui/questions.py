"""Puts the session's question, or the choice that ends a plan, above the prompt of a chat screen."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from hermes_tui.core.events import Question

if TYPE_CHECKING:
    from hermes_tui.tui.chat import ChatScreen
    from hermes_tui.tui.widgets.question import QuestionBox


class QuestionArea:
    """Shows one box at a time. A hidden tab shows none, so that no key answers a question that was never seen."""

    def __init__(self, chat: ChatScreen) -> None:
        self.box: QuestionBox | None = None
        self._chat = chat
        self._is_offering_plan = False

    def ask(self, question: Question) -> None:
        chat = self._chat
        if not chat.shown.is_set():
            return
        from hermes_tui.tui.widgets.question import QuestionBox

        self.close_plan_choice()
        chat.panel.close_overlay()  # It could hide a part of the question.
        self.box = QuestionBox(
            question,
            partial(chat.agent.session.answer, question.id),
            self.is_user_occupied,
            is_in_turn=chat.agent.session.busy,
            palette=chat.transcript.renderer.palette,
            folder=chat.agent.folder,
            run_if_command=self._run_if_command,
        )
        chat.mount(self.box, before=chat.prompt)

    def _run_if_command(self, text: str) -> bool:
        """Run the slash command that the text names. Return False if it names none, as a path does."""
        from hermes_tui.commands.table import find_command, is_command, run_command

        chat = self._chat
        if not is_command(text) or not find_command(chat.agent, text.split()[0].removeprefix("/")):
            return False
        chat.transcript.to_end()
        chat.perform(lambda: run_command(chat.agent, text))
        return True

    def offer_plan(self) -> None:
        """Show the choice that ends a plan, if the session has just made one."""
        chat = self._chat
        if self.box or chat.agent.gate.mode != "plan" or not chat.shown.is_set():
            return
        from hermes_tui.commands.plan import plan_choice
        from hermes_tui.tui.widgets.plan_choice import PlanChoice

        if not (pick := plan_choice(chat.agent)):
            return

        def choose(value: str) -> None:
            self.close_plan_choice()
            chat.transcript.to_end()
            chat.perform(lambda: pick.then(value))

        self._is_offering_plan = True
        self.box = PlanChoice(pick, choose, chat.prompt.insert, self.is_user_occupied, chat.transcript.renderer.palette)
        chat.mount(self.box, before=chat.prompt)

    def catch_up(self) -> None:
        """Show the question or the plan that came while the tab was hidden."""
        if (question := self._chat.agent.session.question) and (self._is_offering_plan or not self.box):
            self.ask(question)
        self.offer_plan()

    def close(self) -> None:
        if self.box:
            if self.box.has_focus_within or self.box.has_focus:
                self._chat.prompt.focus()
            self.box.remove()
            self.box = None
        self._is_offering_plan = False

    def close_plan_choice(self) -> None:
        if self._is_offering_plan:
            self.close()

    def is_user_occupied(self) -> bool:
        """Return True if the user's next key is meant for a draft, a search or a block of the transcript."""
        transcript = self._chat.transcript
        return self._chat.prompt.in_use or bool(transcript.search) or transcript.cursor is not None

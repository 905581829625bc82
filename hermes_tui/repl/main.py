"""Runs the line mode, `hermes --cli`."""

from __future__ import annotations

import asyncio
import errno
import os
import signal
import sys
from contextlib import suppress

from hermes_tui.core.errors import HermesError, NoModel
from hermes_tui.repl.chat import LineChat, PipedChat, Quit
from hermes_tui.repl.output import LineOutput
from hermes_tui.runtime.detached import finish_detached
from hermes_tui.runtime.launch import LockedSession, Options, explain_wait_at_exit, resume_command
from hermes_tui.util import gc_tuning


def run_line_mode(options: Options, opened: LockedSession, *, go_on: bool = False) -> None:
    """Run the line mode, and exit with its status if that is not 0. It can start by continuing the last turn."""
    try:
        status = asyncio.run(_run(options, opened, go_on))
    except NoModel as error:
        advice = "" if "hermes setup" in str(error) else " Run `hermes setup` to choose one."
        raise HermesError(f"{error}{advice}") from error
    if status:
        sys.exit(status)


async def _run(options: Options, opened: LockedSession, go_on: bool) -> int:
    """Run the conversation, and return the exit status."""
    loop = asyncio.get_running_loop()
    stopped: asyncio.Future[int] = loop.create_future()

    def stop(number: int) -> None:
        if not stopped.done():
            stopped.set_result(128 + number)

    # A write to a terminal that has hung up fails with EIO, and can do so before SIGHUP arrives.
    output = LineOutput(lambda error: stop(signal.SIGHUP if error.errno == errno.EIO else signal.SIGPIPE))
    chat = _choose_chat_class()(output, options, opened)
    gc_tuning.finish_startup()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, stop, number)
    running = asyncio.create_task(chat.run(go_on))
    stopped.add_done_callback(lambda _: running.cancel())
    try:
        with suppress(Quit, EOFError, asyncio.CancelledError):
            await running
    except OSError:
        if not stopped.done():  # After a stop, the error only means that the terminal has gone.
            raise
    finally:
        if chat.interactive and (not os.isatty(0) or (stopped.done() and stopped.result() == 128 + signal.SIGHUP)):
            await finish_detached(chat.agent)
        if chat.interactive:
            explain_wait_at_exit(opened.log.write_queue, output.line)
        await chat.agent.close()
    if chat.interactive and chat.agent.log.info.leaf:
        output.line(f"To go on: {resume_command(options, chat.agent.log.id)}", "muted")
    return stopped.result() if stopped.done() else int(chat.failed and not chat.interactive)


def _choose_chat_class() -> type[LineChat]:
    if not sys.stdin.isatty():
        return PipedChat
    from hermes_tui.repl.interactive import InteractiveChat  # A pipe does without prompt-toolkit.

    return InteractiveChat

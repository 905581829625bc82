"""The thread that answers the system calls of a session's sandbox."""

from __future__ import annotations

import errno
import logging
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from hermes_tui.backends.sandbox.listener import Call, Descriptor, Listener
from hermes_tui.core.protocols import WriteLog

PAUSE_AFTER_S = 0.003  # A burst of writes is over after this long without a call.
LONGEST_BURST_S = 0.1
LONGEST_RECHECK_S = 0.5  # Files that stay open are looked at again, at growing intervals up to this.
PAUSE_SHARE = 0.03  # Looking for open files takes no more than this share of the time.
RETRY_S = 0.01
RAPID_CALLS = 8  # After this many calls in a row, each within `RAPID_S` of the last, caller and tracer share a core.
RAPID_S = 0.0005


class Outcome(Enum):
    CONTINUE = auto()  # The kernel runs the call itself.
    RETRY = auto()  # The call would block, so the handler is given it again soon.


# A handler returns the call's result or raises `OSError`. A future makes the caller wait: the handler is given the call
# again once it is done.
Result = int | Descriptor | Outcome | Future[None]
Handler = Callable[[Call], Result]


class Traced(NamedTuple):
    listener: Listener
    handlers: Mapping[int, Handler]  # The key is the call's number.
    first_process: int
    logged: tuple[str, ...]  # The log hears of the paths that start with one of these.
    on_pause: Callable[[], None]
    on_close: Callable[[], None]


class Tracer:
    """Handlers run one at a time, so what one has checked cannot be changed from the sandbox before it acts."""

    def __init__(self, log: WriteLog | None) -> None:
        self.log = log
        self._logged: tuple[str, ...] = ()
        self._traced: dict[int, Traced] = {}  # The key is the listener's descriptor.
        self._poll = select.poll()  # Unlike epoll, this lets the kernel wake the thread on the caller's core.
        self._wake_up, self._waker = os.pipe()
        self._poll.register(self._wake_up, select.POLLIN)
        self._jobs: deque[Callable[[], None]] = deque()
        self._retries: list[tuple[Traced, Call]] = []
        self._undelivered: dict[int, tuple[Call, int | Descriptor]] = {}  # The key is the caller's pid.
        self._pause_by = 0.0  # This is 0 while the log is up to date.
        self._pause_not_before = 0.0
        self._quiet_s = PAUSE_AFTER_S
        self._called_at = 0.0
        self._rapid_calls = 0
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="tracer", daemon=True)
        self._thread.start()

    def add(self, traced: Traced) -> None:
        """Serve a sandbox until its last process has ended."""
        self._logged = tuple({*self._logged, *traced.logged})
        self._traced[traced.listener.fd] = traced
        self._submit(partial(self._poll.register, traced.listener.fd, select.POLLIN))

    def note_write(self) -> None:
        """Have the log told when the writes pause. Handlers call this."""
        self._pause_by = self._pause_by or time.monotonic() + LONGEST_BURST_S
        self._quiet_s = PAUSE_AFTER_S

    def flush(self) -> Future[None]:
        """Tell the log now which files the agent has finished with."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        self._submit(self._pause)
        self._submit(partial(done.set_result, None))
        return done

    def close(self) -> None:
        self._submit(self._stop)
        self._thread.join()

    def _submit(self, job: Callable[[], None]) -> None:
        self._jobs.append(job)
        if not self._is_closed:
            os.write(self._waker, b"!")

    def _run(self) -> None:
        while not self._is_closed:
            events = self._poll.poll(self._timeout_ms())
            for fd, mask in events:
                _attempt(self._on_event, fd, mask)
            if self._retries:
                self._retry()
            if self._pause_by and (now := time.monotonic()) > self._pause_not_before:  # noqa: SIM102
                if not events or now > self._pause_by:
                    _attempt(self._pause)
        os.close(self._wake_up)
        os.close(self._waker)

    def _timeout_ms(self) -> float | None:
        if self._retries:
            return RETRY_S * 1000
        return self._quiet_s * 1000 if self._pause_by else None

    def _on_event(self, fd: int, mask: int) -> None:
        if fd == self._wake_up:
            os.read(fd, 4096)
            while self._jobs:
                _attempt(self._jobs.popleft())
        elif traced := self._traced.get(fd):
            if not mask & select.POLLIN:
                self._remove(traced)
                return
            try:
                call = traced.listener.receive()
            except FileNotFoundError:  # A signal has interrupted the caller.
                return
            now = time.monotonic()
            self._rapid_calls = self._rapid_calls + 1 if now - self._called_at < RAPID_S else 0
            self._called_at = now
            traced.listener.share_core(self._rapid_calls >= RAPID_CALLS)
            self._handle(traced, call)

    def _handle(self, traced: Traced, call: Call) -> None:
        if self._undelivered and (earlier := self._take_undelivered(call)) is not None:
            self._deliver(traced, call, earlier)
            return
        try:
            result = traced.handlers[call.number](call)
        except OSError as error:
            result = -(error.errno or errno.EIO)
        except Exception:
            logging.getLogger(__name__).exception("could not handle system call %d", call.number)
            result = -errno.EIO
        self._deliver(traced, call, result)

    def _deliver(self, traced: Traced, call: Call, result: Result) -> None:
        try:
            if isinstance(result, Descriptor):
                traced.listener.answer_with_file(call, result)
            elif isinstance(result, int):
                traced.listener.answer(call, result)
            elif result is Outcome.CONTINUE:
                traced.listener.let_continue(call)
            elif result is Outcome.RETRY:
                self._retries.append((traced, call))
            else:
                result.add_done_callback(lambda _: self._submit(partial(self._resume, traced, call)))
        except FileNotFoundError:
            if isinstance(result, int | Descriptor):
                self._keep_undelivered(call, result)

    def _keep_undelivered(self, call: Call, result: int | Descriptor) -> None:
        """Before Linux 5.19, a signal makes the caller repeat a call that has been done, so its result is kept."""
        if os.access(f"/proc/{call.pid}/cwd", os.F_OK):
            self._undelivered[call.pid] = (call, result)
        elif isinstance(result, Descriptor):
            os.close(result.fd)

    def _take_undelivered(self, call: Call) -> int | Descriptor | None:
        earlier, result = self._undelivered.pop(call.pid, (None, None))
        if earlier and (earlier.number, earlier.arguments) == (call.number, call.arguments):
            return result
        if isinstance(result, Descriptor):
            os.close(result.fd)
        return None

    def _resume(self, traced: Traced, call: Call) -> None:
        if self._traced.get(traced.listener.fd) is traced and traced.listener.is_waiting(call):
            self._handle(traced, call)

    def _retry(self) -> None:
        waiting = self._retries
        self._retries = []
        for traced, call in waiting:
            _attempt(self._resume, traced, call)

    def _pause(self) -> None:
        sandboxes = list(self._traced.values())  # Another thread may add one meanwhile.
        for traced in sandboxes:
            traced.on_pause()
        if not (self.log and self._pause_by):
            return
        started = time.monotonic()
        watched = sandboxes if self.log.has_open_paths else []  # An install into a regenerable folder has none.
        pids = [pid for traced in watched for pid in descendants(traced.first_process)]
        still_open = {path for pid in pids for path in _open_for_writing(pid) if path.startswith(self._logged)}
        self._pause_not_before = started + (time.monotonic() - started) / PAUSE_SHARE
        self._pause_by = started + LONGEST_RECHECK_S if still_open else 0.0
        self._quiet_s = min(self._quiet_s * 2, LONGEST_RECHECK_S)
        self.log.writes_paused(still_open)

    def _remove(self, traced: Traced) -> None:
        self._poll.unregister(traced.listener.fd)
        del self._traced[traced.listener.fd]
        traced.listener.close()
        traced.on_close()

    def _stop(self) -> None:
        for traced in list(self._traced.values()):
            self._remove(traced)
        _attempt(self._pause)
        self._is_closed = True


def _attempt(step: Callable[..., None], *arguments: object) -> None:
    """Log a step's failure and go on, since every command would hang if the thread ended."""
    try:
        step(*arguments)
    except Exception:
        logging.getLogger(__name__).exception("the tracer failed")


def descendants(pid: int) -> Collection[int]:
    found = [pid]
    for parent in found:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{parent}/task"):  # noqa: PTH208
                with suppress(OSError), open(f"/proc/{parent}/task/{thread}/children", "rb", 0) as listing:  # noqa: PTH123
                    found += map(int, listing.read().split())
    return found[1:]


def _open_for_writing(pid: int) -> Iterator[str]:
    """Yield the files that a process can write without another stopped call: by a descriptor, or a shared mapping."""
    with suppress(OSError):
        for entry in os.scandir(f"/proc/{pid}/fd"):
            with suppress(OSError):  # The link's own mode tells how the file was opened.
                if (path := os.readlink(entry.path))[0] == "/" and entry.stat(follow_symlinks=False).st_mode & 0o200:  # noqa: PTH115
                    yield path
        with open(f"/proc/{pid}/maps", "rb") as maps:  # noqa: PTH123
            for line in maps:
                if b"w-s " in line or b"wxs " in line:
                    yield os.fsdecode(line.rstrip(b"\n").split(maxsplit=5)[-1])

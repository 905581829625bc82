"""Runs a program on a real pseudo-terminal and reads its screen through pyte.

with Terminal([HERMES], cwd=folder) as terminal:
    terminal.wait_for("Ask anything")
    terminal.submit("hello")
"""

import codecs
import contextlib
import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import threading
import time
from pathlib import Path

import pyte

HERMES = str(Path(sys.executable).with_name("hermes"))
ENTER = "\r"
TAB = "\t"
ESC = "\x1b"
BACKSPACE = "\x7f"
UP = "\x1b[A"
DOWN = "\x1b[B"
RIGHT = "\x1b[C"
LEFT = "\x1b[D"
PAGE_UP = "\x1b[5~"
PAGE_DOWN = "\x1b[6~"

# Keyboard protocols, queries and device strings, which pyte would misread.
_UNKNOWN = re.compile(r"\x1b\[[<=>][\d;]*[a-zA-Z]|\x1b\[\?[\d;]*(?:u|\$p|[mn])|\x1bP.*?\x1b\\", re.DOTALL)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*)?\Z")
_OUTER_TERMINAL = ("COLUMNS", "LINES", "TERM_PROGRAM", "LC_TERMINAL", "STY")


def ctrl(letter):
    return chr(ord(letter.upper()) ^ 0x40)


class _Screen(pyte.Screen):
    """Adds the scroll commands, and a blank page on entering or leaving the alternate screen."""

    def scroll_up(self, count=1, **_):
        self._scroll(self.index, self.margins.bottom if self.margins else self.lines - 1, count)

    def scroll_down(self, count=1, **_):
        self._scroll(self.reverse_index, self.margins.top if self.margins else 0, count)

    def _scroll(self, step, edge, count):
        row = self.cursor.y
        self.cursor.y = edge
        for _ in range(count or 1):
            step()
        self.cursor.y = row

    def set_mode(self, *modes, **options):
        self._switch_page(modes)
        super().set_mode(*modes, **options)

    def reset_mode(self, *modes, **options):
        self._switch_page(modes)
        super().reset_mode(*modes, **options)

    def _switch_page(self, modes):
        if 1049 in modes:
            self.erase_in_display(2)
            self.cursor_position()


class _Stream(pyte.Stream):
    csi = pyte.Stream.csi | {"S": "scroll_up", "T": "scroll_down"}
    events = pyte.Stream.events | {"scroll_up", "scroll_down"}


class Terminal:
    """`env` is added to this process's. `output` holds every byte that the program wrote."""

    def __init__(self, command, *, cwd=None, env=None, size=(80, 24)):
        self.output = bytearray()
        self._drawn = 0
        self._unfinished = ""
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._screen = _Screen(*size)
        self._stream = _Stream(self._screen)
        self._arrived = threading.Event()
        self._closing = threading.Event()
        self.fd, child = os.openpty()
        self.resize(*size)
        inherited = {name: value for name, value in os.environ.items() if name not in _OUTER_TERMINAL}
        self.process = subprocess.Popen(
            [str(part) for part in command],
            cwd=cwd,
            env=inherited | {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"} | (env or {}),
            stdin=child,
            stdout=child,
            stderr=child,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(child)
        self.reading = True  # set it to False to play a stalled link
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def _read(self):
        with contextlib.suppress(OSError):
            while not self._closing.is_set():
                if select.select([self.fd] if self.reading else [], [], [], 0.02)[0]:
                    if not (data := os.read(self.fd, 1 << 16)):
                        return
                    self.output += data
                    self._arrived.set()

    def send(self, keys):
        """In one write, as keys that share a packet."""
        data = keys.encode() if isinstance(keys, str) else keys
        while data:
            data = data[os.write(self.fd, data) :]

    def paste(self, text):
        self.send(f"\x1b[200~{text}\x1b[201~")

    def submit(self, text):
        self.send(f"\x1b[200~{text}\x1b[201~\r")

    def resize(self, columns, rows):
        self.page.resize(rows, columns)
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    @property
    def page(self):
        """The pyte screen, brought up to date: for colours, modes and the cursor."""
        data = bytes(self.output[self._drawn :])
        self._drawn += len(data)
        text = self._unfinished + self._decode(data)
        cut = match.start() if (match := _UNFINISHED.search(text)) else len(text)
        self._unfinished = text[cut:]
        self._stream.feed(_UNKNOWN.sub("", text[:cut]))
        return self._screen

    @property
    def lines(self):
        page = self.page
        return ["".join(page.buffer[y][x].data for x in range(page.columns)).rstrip() for y in range(page.lines)]

    @property
    def screen(self):
        return "\n".join(self.lines)

    @property
    def cursor(self):
        """Its column and row, or None while it is hidden."""
        cursor = self.page.cursor
        return None if cursor.hidden else (cursor.x, cursor.y)

    def wait_until(self, check, timeout=45, what="the condition"):
        deadline = time.monotonic() + timeout
        while True:
            self._arrived.clear()
            if result := check():
                return result
            assert time.monotonic() < deadline, f"Waited {timeout} s for {what}. The screen:\n{self.screen}"
            self._arrived.wait(0.02)

    def wait_for(self, text, timeout=45):
        """Wait for text or a compiled pattern, and return the screen. Text is also found where a long row wraps."""

        def find():
            lines = self.lines
            screen = "\n".join(lines)
            unwrapped = "".join(line.ljust(self._screen.columns) for line in lines)
            is_found = (text in screen or text in unwrapped) if isinstance(text, str) else text.search(screen)
            return is_found and screen

        return self.wait_until(find, timeout, repr(text))

    def wait_gone(self, text, timeout=45):
        self.wait_until(lambda: text not in self.screen, timeout, f"{text!r} to go")

    def wait_quiet(self, seconds):
        """Until the program has written nothing for this long."""

        def quiet():
            written = len(self.output)
            time.sleep(seconds)
            return len(self.output) == written

        self.wait_until(quiet, what="silence")

    def wait_exit(self, timeout=45):
        """The exit code, once the last output has been read."""
        self.wait_until(lambda: self.process.poll() is not None, timeout, "the program to exit")
        self._reader.join(1)
        return self.process.returncode

    def hang_up(self):
        """Close the terminal under the program, as a dropped SSH link does."""
        if not self._closing.is_set():
            self._closing.set()
            self._reader.join()
            os.close(self.fd)

    def kill(self):
        """End the program without warning."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.hang_up()
        self.process.wait()

"""Input as real terminals deliver it."""

import re
import shlex
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from hermes_tui.store.database import Database
from hermes_tui.store.prompts import recent
from tests.support.sshd import sshd
from tests.support.terminal import BACKSPACE, ENTER, ESC, LEFT, TAB, UP, Terminal, ctrl

APP = [sys.executable, str(Path(__file__).with_name("prompt_app.py"))]


@pytest.fixture
def terminal(folder):
    with Terminal(APP, cwd=folder) as terminal:
        terminal.wait_for("Ask anything")
        yield terminal


def sent(terminal, keys, text):
    terminal.send(keys)
    terminal.wait_for(f"got {text!r}")


def check_input_cases(terminal):
    sent(terminal, f"ab{BACKSPACE}c{LEFT}x{ENTER}", "axc")
    sent(terminal, "one line\r", "one line")
    sent(terminal, "\x1b[200~first\rsecond\x1b[201~\r", "first\nsecond")
    terminal.send("no\r\tbrackets\rhere\r")
    terminal.wait_for(re.compile(r"› no\n       brackets\n   here\n"))
    sent(terminal, ENTER, "no\n\tbrackets\nhere")
    terminal.paste("".join(f"row {number}\r" for number in range(3000)))
    terminal.wait_for("[Pasted 3,000 lines]")
    sent(terminal, f"{BACKSPACE}你好 привет{ENTER}", "你好 привет")
    sent(terminal, f"a{ESC}{ENTER}b\\{LEFT}{ctrl('e')}{ENTER}c{ENTER}", "a\nb\nc")
    sent(terminal, ESC, "escape")
    assert terminal.screen.count("got ") == 7


def test_input_cases(terminal):
    check_input_cases(terminal)
    sent(terminal, f"a\nb{ENTER}", "a\nb")
    sent(terminal, f"c\x1b[13;2ud\x1b[27;2;13~e{ENTER}", "c\nd\ne")
    sent(terminal, b"bad \xff byte\r", "bad \ufffd byte")
    sent(terminal, "\x1b[0;;20320:22909u\r", "你好")
    sent(terminal, f"cell{TAB}cell{ENTER}", "cell\tcell")
    sent(terminal, f"queued{TAB}", "later queued")
    sent(terminal, "\x1b[O\x1b[200~dropped.png\x1b[201~\r", "dropped.png")  # the window did not have the focus


@pytest.mark.needs("sshd", "ssh", "ssh-keygen", "tmux")
def test_input_cases_through_ssh_and_tmux(tmp_path, folder, home):
    tmux = ["tmux", "-u", "-S", str(home.path / "t"), "-f", str(tmp_path / "tmux.conf")]
    (tmp_path / "tmux.conf").write_text("set -s escape-time 10\nset -g assume-paste-time 0\n")
    remote = ["env", f"HERMES_HOME={home.path}", "LANG=C.UTF-8", *tmux, "new", "-c", str(folder), *APP]
    with sshd(tmp_path / "ssh", terminal=True) as ssh, Terminal([*ssh, "-t", shlex.join(remote)]) as terminal:
        try:
            terminal.wait_for("Ask anything")
            check_input_cases(terminal)
            terminal.send("still here")
            terminal.wait_for("\\ Enter for a new line")
            terminal.resize(50, 15)
            terminal.wait_until(lambda: terminal.cursor == (13, 12))
        finally:
            subprocess.run([*tmux, "kill-server"], check=False)


def test_keys_follow_the_focus_into_a_screen_and_out_again(terminal):
    terminal.send(f"1{ctrl('p')}ab{BACKSPACE}c{LEFT}x{ctrl('e')}{ENTER}2{ctrl('e')}{ENTER}")
    assert "got 'answer axc'" in terminal.wait_for("got '12'")


def test_keys_typed_before_the_app_is_up_are_kept(folder):
    with Terminal(APP, cwd=folder) as terminal:
        sent(terminal, "early\r", "early")


def test_the_real_cursor_is_at_the_caret_and_an_idle_prompt_is_silent(terminal):
    terminal.send(f"你好ab{LEFT}")
    terminal.wait_until(lambda: terminal.cursor == (8, 22) and "Ctrl+J for a new line" in terminal.screen)
    terminal.send("\x1b[?5u\nmore")
    terminal.wait_until(lambda: terminal.cursor == (7, 22) and "Shift+Enter for a new line" in terminal.screen)
    terminal.wait_quiet(0.6)  # longer than a blink
    terminal.send(ctrl("t"))
    terminal.wait_until(lambda: terminal.output.rfind(b"?1000l") > terminal.output.rfind(b"?1000h"))


def test_the_draft_survives_a_kill_and_a_hang_up(terminal, folder, home):
    terminal.send("half a thought")
    database = Database(home)
    terminal.wait_until(lambda: database.rows("SELECT text FROM drafts") == [("half a thought",)])
    terminal.kill()
    with Terminal(APP, cwd=folder) as second:
        second.wait_for("› half a thought")
        second.send(", and more")
        second.wait_for("and more")
        second.hang_up()
        assert second.wait_exit() == 0
    assert database.rows("SELECT text FROM drafts") == [("half a thought, and more",)]


def test_a_stalled_link_stops_nothing_and_the_screen_catches_up(terminal, folder):
    terminal.reading = False
    terminal.send(f"{ctrl('o')}typed meanwhile")
    terminal.wait_until((folder / "alive").exists)
    terminal.reading = True
    terminal.wait_for("got 'flooded'")
    assert "got 'flooded'" in terminal.wait_for("› typed meanwhile")


def test_ctrl_g_edits_the_draft_outside(folder, home):
    (folder / "edit").write_text('printf "editing> "; read word; echo "$word" >> "$1"; test "$word" != fail')
    with Terminal(APP, cwd=folder, env={"VISUAL": "sh edit"}) as terminal:
        terminal.wait_for("Ask anything")
        for keys, word, outcome in [("draft", "more", "  more"), ("", "fail", "status 1"), ("", ctrl("c"), "stopped")]:
            terminal.send(keys + ctrl("g"))
            terminal.wait_for("editing>")
            terminal.send(word + ENTER * word.isalpha())
            terminal.wait_until(lambda text=outcome: text in terminal.screen and "› draft" in terminal.screen)
        sent(terminal, ENTER, "draft\nmore")
    assert "draft\nmore\nfail" in recent(Database(home), folder)


@pytest.mark.needs("bash")
def test_ctrl_z_suspends_and_quitting_restores_the_terminal(folder):
    with Terminal(["bash", "--norc", "--noediting"], cwd=folder, env={"PS1": "shell> "}) as terminal:
        terminal.wait_for("shell>")
        before = termios.tcgetattr(terminal.fd)
        terminal.send(shlex.join(APP) + ENTER)
        terminal.wait_for("Ask anything")
        terminal.send("kept" + ctrl("z"))
        terminal.wait_for("Stopped")
        terminal.send("fg" + ENTER)
        terminal.wait_for("› kept")
        sent(terminal, ENTER, "kept")
        terminal.send(UP + ctrl("u") + ctrl("d"))
        terminal.wait_for("shell>")
        assert termios.tcgetattr(terminal.fd) == before
        assert terminal.cursor


def test_ctrl_z_with_no_shell_does_not_freeze(terminal):
    terminal.send(ctrl("z"))
    terminal.wait_until(lambda: terminal.output.count(b"?1049h") == 2)
    sent(terminal, "awake\r", "awake")

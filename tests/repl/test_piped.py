import subprocess

from hermes_tui.repl.chat import MAX_LINE_CHARS
from tests.support.model_server import Reply, call, failure
from tests.support.terminal import HERMES


def piped(folder, text):
    return subprocess.run([HERMES, "--cli"], input=text, cwd=folder, capture_output=True, encoding="utf-8", timeout=60)


def test_each_line_runs_in_turn_with_nobody_to_ask(server, folder, home):
    server.write_config(home, checkpoint={"enabled": False})  # so that commands ask, sandbox or not
    server.add(Reply(calls=[call("terminal", command="touch a")]), "Refused.", "Second.")
    done = piped(folder, "\ufeffone\r\n\r\n!echo sha''red\n!!echo pri''vate\n/theme\ntwo")
    assert (done.returncode, done.stderr) == (0, "")
    order = ["> one\n", "nobody to ask", "Hermes: Refused.", "\nshared\n", "\nprivate\n", "full-screen app", "Second."]
    assert sorted(order, key=done.stdout.index) == order
    assert "shared" in str(server.turns()[-1])
    assert "private" not in str(server.turns()[-1][1:])
    assert not (folder / "a").exists()
    assert len(server.requests) == 3


def test_a_command_that_sends_a_message_is_shown_once(server, folder):
    server.add("Drafted.")
    done = piped(folder, "/init  briefly\n")
    assert "Drafted." in done.stdout and done.stdout.count("> /init") == 1


def test_a_failure_shows_in_the_exit_status(server, folder):
    server.add(failure(400, "no such thing"))
    done = piped(folder, "one\n/quit\nnever sent\n")
    assert done.returncode == 1
    assert "no such thing" in done.stdout
    assert len(server.requests) == 1


def test_without_a_model_it_points_to_setup(folder):
    done = piped(folder, "hello\n")
    assert done.returncode == 1
    assert "hermes setup" in done.stderr


def test_a_line_may_reach_the_limit_but_not_pass_it(server, folder):
    done = piped(folder, f"{' ' * MAX_LINE_CHARS}\n/help\n{'x' * MAX_LINE_CHARS}x\n")
    assert "/quit" in done.stdout and "A line is over" in done.stderr and not server.requests

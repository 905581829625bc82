import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hermes_tui.store.database import Database
from tests.support.agent import HERMES
from tests.support.cli import fails
from tests.support.model_server import Hold, ModelServer, Reply, call, failure
from tests.support.terminal import Terminal


@pytest.fixture
def server(home):
    with ModelServer() as server:
        server.write_config(home)
        yield server


@pytest.fixture
def hermes(folder):
    def run(*arguments, input="", cwd=folder):
        return subprocess.run([HERMES, *arguments], cwd=cwd, input=input, capture_output=True, text=True)

    return run


def said(request):
    return [message["content"] for message in request["messages"] if message["role"] == "user"]


def test_prints_only_the_final_answer_and_makes_no_other_call(server, hermes, folder):
    (folder / "a.txt").write_text("forty-two")
    server.add(Reply("Let me look.", calls=[call("read_file", path="a.txt")]), "It says 42.")
    done = hermes("-z", "What is in a.txt?")
    assert (done.returncode, done.stdout, done.stderr) == (0, "It says 42.\n", "")
    assert len(server.requests) == 2
    assert "forty-two" in server.requests[1]["messages"][-1]["content"]


def test_piped_input_follows_the_prompt_and_attaches_nothing(server, hermes, folder):
    (folder / "private.txt").write_text("not for the model")
    server.add("Fine.")
    hermes("-z", "Review this", input="\ufeff@private.txt\n")
    assert said(server.requests[0]) == ["Review this\n\n@private.txt"]


def test_json_prints_one_event_a_line(server, hermes):
    server.add(Reply(calls=[call("terminal", command="echo hi")]), "Done.")
    lines = [json.loads(line) for line in hermes("--json", "-z", "go").stdout.splitlines()]
    assert {"session", "user", "call", "result", "text_delta", "usage", "assistant"} <= {line["type"] for line in lines}
    assert [line["outcome"] for line in lines if line["type"] == "end"] == ["done"]


def test_a_failure_exits_non_zero_with_its_cause(server, hermes):
    server.add(failure(401, "Incorrect API key provided"))
    done = hermes("-z", "hi")
    assert (done.returncode, done.stdout) == (1, "")
    assert "key" in done.stderr and "Traceback" not in done.stderr


def test_with_nobody_to_ask_a_risky_command_is_refused(server, hermes, folder, home):
    server.write_config(home, checkpoint={"enabled": False})  # so that commands ask, sandbox or not
    server.add(Reply(calls=[call("terminal", command="touch made")]), "I could not.")
    done = hermes("-z", "make it")
    assert (done.returncode, done.stdout) == (3, "I could not.\n") and "--yolo" in done.stderr
    assert not (folder / "made").exists()


def test_continue_takes_this_folders_latest_and_resume_takes_a_title(server, hermes, tmp_path):
    server.add("1", "2", "3", "4")
    hermes("-z", "About apples")
    hermes("-z", "About pears", cwd=tmp_path)
    hermes("-c", "-z", "More")
    hermes("-r", "about PEARS", "-z", "Again")
    assert said(server.requests[2]) == ["About apples", "More"]
    assert said(server.requests[3]) == ["About pears", "Again"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-z", " "], "empty"),
        (["-c", "-z", "hi"], "no session to continue"),
        (["-r", "nothing", "-z", "hi"], "No session has"),
        (["-t", "telepathy", "-z", "hi"], "telepathy"),
        ([], "needs a terminal"),
    ],
)
def test_bad_input_names_the_cause(server, hermes, arguments, message):
    done = hermes(*arguments)
    assert done.returncode == 1 and message in done.stderr


@pytest.mark.parametrize("prompt", ["/status", "/Cost now", "/disk"])
def test_a_command_of_the_chat_is_refused_before_any_call(server, hermes, home, prompt):
    server.write_config(home, quick_commands={"disk": {"type": "exec", "command": "df"}})
    done = hermes("-z", prompt)
    assert done.returncode == 1 and "| hermes --cli" in done.stderr
    assert not server.requests


def test_a_prompt_may_start_with_a_path(server, hermes):
    server.add("It names hosts.")
    assert hermes("-z", "/etc/hosts is for what?").stdout == "It names hosts.\n"


def test_ctrl_c_keeps_the_text_so_far(server, folder):
    server.add(Reply(["So far", Hold(), " and more"]))
    command = [HERMES, "--json", "-z", "hi"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "text_delta" in line)
        process.send_signal(signal.SIGINT)
        lines = [json.loads(line) for line in process.stdout]
    assert process.returncode == 130
    assert [line["text"] for line in lines if line["type"] == "assistant"] == ["So far"]


ON_DEMAND = (
    "aiohttp anyio cronsim cryptography dotenv h11 httpcore2 httpx litellm markdown_it mcp numpy prompt_toolkit "
    "pygments pypdf ruamel.yaml sqlite_utils tiktoken trafilatura tree_sitter backports.zstd hermes_tui.service "
    "hermes_tui.research"
)


@pytest.mark.parametrize(
    ("arguments", "until", "heavy"),
    [
        (["--help"], "Usage:", "asyncio httpx2 pydantic rich sqlite3 textual yaml"),
        (["-z", "hi"], None, "hermes_tui.commands rich textual"),
        (
            [],
            "Ask anything",
            "hermes_tui.runtime.agent httpx2 importlib.metadata pydantic",
        ),
    ],
    ids=["help", "one-shot", "first paint"],
)
def test_nothing_heavy_is_imported_for_nothing(server, home, folder, arguments, until, heavy):
    Database(home).close()  # Only a start that has to migrate the store imports sqlite-utils.
    server.add("Hello.")
    with Terminal([sys.executable, "-X", "importtime", HERMES, *arguments], cwd=folder) as terminal:
        if until:
            terminal.wait_until(lambda: until.encode() in terminal.output)
        else:
            assert terminal.wait_exit() == 0
    output = terminal.output.decode(errors="replace")
    imported = set(re.findall(r"\d \| +([\w.]+)\r?\n", output.partition(until)[0] if until else output))
    assert "click" in imported
    assert not imported & {*ON_DEMAND.split(), *heavy.split()}


def test_an_empty_session_name_starts_nothing(server, hermes):
    done = hermes("-r", "", "-z", "Go on")
    assert done.returncode == 1 and "No session" in done.stderr and not server.requests


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_output_that_cannot_be_written_is_reported(server, folder, flags):
    server.add("An answer.", "An answer.")
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed, Path(os.devnull).open("rb") as read_only:
        for output, status, said in ((closed, 141, ""), (read_only, 1, "hermes: Cannot write the output")):
            command = [HERMES, "-z", "Hi", *flags]
            done = subprocess.run(command, cwd=folder, input="", stdout=output, stderr=subprocess.PIPE, text=True)
            assert (done.returncode, done.stderr[:31]) == (status, said)


def test_yolo_is_not_offered_for_what_a_rule_denies(server, hermes, home):
    server.write_config(home, approvals={"deny": ["touch"]})
    server.add(Reply(calls=[call("terminal", command="touch made")]), "I could not.")
    assert hermes("-z", "make it").stderr == "hermes: refused terminal touch made: a deny rule.\n"


def test_an_unknown_command_gets_the_nearest_one_and_the_way_to_send_a_prompt():
    assert "Did you mean 'sessions'?" in fails("sesions")
    assert "'hello'. To send a prompt, use hermes -z" in fails("hello", "world")
    assert "Use `hermes setup`" in fails("login")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_named_and_brings_no_traceback(server, hermes, home):
    (home.folder("logs") / "hermes.log").symlink_to("/dev/full")
    server.add(failure(400), "Hello")
    assert "Traceback" not in hermes("-z", "Hi").stderr
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [HERMES, "config", "get", "model.default"], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert "Free some disk space" in done.stderr

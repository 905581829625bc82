"""The sandbox's own ports and Unix sockets, and those of the user's programs, which the tests play."""

import asyncio
import os
import re
import socket
import sys

import pytest

from tests.backends.conftest import on
from tests.support.origin import serving
from tests.support.ports import reserved_port
from tests.tools.conftest import Bench

pytestmark = pytest.mark.needs("curl")
sandboxed = on("bubblewrap", "landlock", "contained", "untraced")
traced = on("bubblewrap", "landlock", "contained")
PYTHON = os.path.realpath(sys.executable)
ATTEMPT = """
import errno, os, sys, threading
from socket import *
def attempt(action):
    try:
        action()
        print("made")
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


@pytest.fixture
def tmp_path(outside_tmp):
    return outside_tmp


async def run(bench, folder, code):
    """Return the words that a script prints, and the sandbox's note."""
    (folder / "script.py").write_text(ATTEMPT + code)
    output, _, note = (await bench.sh(f"{PYTHON} script.py")).text.partition("[")
    return output.split(), note


async def start_server(bench, port, address="127.0.0.1"):
    """Return the job, and all that the model is told of it."""
    said = (await bench.sh(f"{PYTHON} -m http.server -b {address} {port}", background=True)).text
    job = re.search(r"job_\w+", said)[0]
    while "listens on" not in said:
        said += (await bench.call("process", action="wait", session_id=job, timeout=1)).text
        assert "[exit" not in said
    return job, said


async def fetch(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"GET /page HTTP/1.0\r\n\r\n")
    answer = await reader.read()
    writer.close()
    return answer.partition(b"\r\n\r\n")[2]


@sandboxed
async def test_a_jobs_port_is_reached_by_later_commands_and_by_the_user(place, folder):
    (folder / "page").write_text("ours")
    bench = place.session()
    job, said = await start_server(bench, port := reserved_port(), "0.0.0.0")
    assert f"listens on localhost:{port}, and the user can reach it there too" in said
    assert (await bench.sh(f"curl -sS localhost:{port}/page 0.0.0.0:{port}/page")).text == "oursours"
    assert (await bench.sh(f"curl -sS --noproxy '' localhost:{port}/page")).text == "ours"
    assert await fetch(port) == b"ours" and not bench.questions
    await bench.call("process", action="kill", session_id=job)
    assert not bench.gate.ports()
    with pytest.raises(ConnectionRefusedError):
        await fetch(port)


@traced
async def test_a_port_is_shown_unasked_once_it_has_lasted(place, folder):
    bench = place.session()
    changes = []
    bench.gate.on_jobs_changed = lambda: changes.append([port.client.program for port in bench.gate.ports()])
    await run(bench, folder, "for _ in range(20): create_server(('127.0.0.1', 0)).close()")
    await bench.sh(f"until [ -e go ]; do sleep 0.01; done; {PYTHON} -m http.server -b 127.0.0.1 0", background=True)
    (folder / "go").touch()
    await Bench.until(bench.gate.ports)
    assert [programs for programs in changes if programs] == [["http.server"]]


@on("bubblewrap")
async def test_a_port_that_the_user_has_taken_gets_another_number_outside(place, folder):
    (folder / "page").write_text("ours")
    bench = place.session()
    with serving() as theirs:
        _, said = await start_server(bench, theirs.server_port)
        (port,) = bench.gate.ports()
        assert f"the user can reach it at localhost:{port.outside}" in said
        both = f"curl -sS localhost:{port.number}/page localhost:{port.outside}/page"
        assert (await bench.sh(both)).text == "oursours" and await fetch(port.outside) == b"ours"
        assert not theirs.requests and not bench.questions


@traced
async def test_a_job_stays_in_reach_after_the_mode_has_changed(place, folder):
    (folder / "page").write_text("ours")
    bench = place.session()
    await start_server(bench, port := reserved_port())
    bench.gate.mode = "plan"
    assert (await bench.sh(f"curl -sS localhost:{port}/page")).text == "ours" and not bench.questions


@traced
async def test_a_port_of_the_users_asks_once(place):
    bench = place.session()
    with serving() as theirs:
        get = f"curl -sS localhost:{theirs.server_port}/a"
        bench.answers.append("session")
        assert (await bench.sh(get)).text == (await bench.sh(get)).text == "localhost /a"
        assert [each.title for each in bench.questions] == [f"Let curl connect to localhost:{theirs.server_port}?"]
        bench.gate.mode = "plan"
        assert "nobody is here to ask" in (await bench.sh(get)).text and not bench.questions[1].scope
        assert len(theirs.requests) == 2


@traced
async def test_a_closed_port_asks_nothing_and_a_refused_socket_can_be_used_again(place, folder):
    bench = place.session()
    with socket.socket() as closed, serving() as theirs:
        closed.bind(("127.0.0.1", 0))
        words, note = await run(
            bench,
            folder,
            f"""
own, near = create_server(("127.0.0.1", 0)), socket()
for port in {closed.getsockname()[1]}, {theirs.server_port}, own.getsockname()[1]:
    attempt(lambda: near.connect(("127.0.0.1", port)))
near.send(b"hello")
print(own.accept()[0].recv(5).decode(), near.getblocking(), near.get_inheritable())
""",
        )
    assert words == ["ECONNREFUSED", "EACCES", "made", "hello", "True", "False"]
    assert f"localhost:{theirs.server_port}" in note and len(bench.questions) == 1


@traced
async def test_a_server_that_is_slow_to_accept_holds_up_nothing_else(place, folder):
    words, _ = await run(
        place.session(),
        folder,
        """
for family, address in (AF_UNIX, "busy.sock"), (AF_INET, ("127.0.0.1", 0)):
    server = socket(family)
    server.bind(address)
    server.listen(0)
    first, second = socket(family), socket(family)
    first.connect(server.getsockname())
    waiting = threading.Thread(target=attempt, args=[lambda: second.connect(server.getsockname())])
    waiting.start()
    for _ in range(20):
        open("written", "w").close()
    server.accept()
    waiting.join()
""",
    )
    assert words == ["made", "made"]


@traced
async def test_a_program_reaches_unix_sockets_of_its_own(place, folder):
    (folder / "sub").mkdir()
    words, note = await run(
        place.session(),
        folder,
        f"""
os.umask(0o077)
for name in "a.sock", "sub/b.sock", os.environ["TMPDIR"] + "/c.sock", "\\0{os.urandom(8).hex()}":
    for kind in SOCK_STREAM, SOCK_SEQPACKET:
        server = socket(AF_UNIX, kind)
        server.bind(name + kind.name)
        server.listen()
        (near := socket(AF_UNIX, kind)).connect(server.getsockname())
        near.send(b"x")
        assert server.accept()[0].recv(1) == b"x" and near.getsockopt(SOL_SOCKET, SO_TYPE) == kind
print(oct(os.stat("a.sockSOCK_STREAM").st_mode))
attempt(lambda: socket(AF_UNIX).bind("a.sockSOCK_STREAM"))
attempt(lambda: socket(AF_UNIX).connect("missing"))
""",
    )
    assert words == ["0o140700", "EADDRINUSE", "ENOENT"] and not note


@traced
@pytest.mark.parametrize("method", ["fork", "forkserver"])
async def test_a_multiprocessing_manager_works(place, folder, method):
    code = f"""
import multiprocessing
if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Manager() as manager:
        print(manager.dict(a=7)["a"])
"""
    words, note = await run(place.session(), folder, code)
    assert words == ["7"]
    assert re.fullmatch(r"(It left processes running, as \w+\.])?", note)  # A fork server ends just after its parent.


@sandboxed
async def test_the_users_unix_sockets_are_out_of_reach(place, folder, tmp_path):
    names = [str(folder / "theirs.sock"), str(tmp_path / "theirs.sock"), f"\0{os.urandom(8).hex()}"]
    servers = [socket.create_server(name, family=socket.AF_UNIX) for name in names]
    words, note = await run(
        place.session(),
        folder,
        f"""
os.symlink({names[1]!r}, link := os.environ["TMPDIR"] + "/link")
attempt(lambda: os.link({names[0]!r}, os.environ["TMPDIR"] + "/hard"))
for name in *{names!r}, link:
    attempt(lambda: socket(AF_UNIX).connect(name))
attempt(lambda: socket(AF_UNIX, SOCK_DGRAM))
attempt(lambda: socketpair(AF_UNIX, SOCK_DGRAM))
""",
    )
    assert len(words) == 7 and "made" not in words
    assert place.name == "untraced" or "a connection to the Unix socket theirs.sock" in note
    for server in servers:
        with server, pytest.raises(BlockingIOError):
            server.setblocking(False)
            server.accept()


@traced
async def test_a_socket_file_obeys_the_rules_for_files(place, folder, tmp_path):
    for name in ("bare/objects", ".git/hooks"):
        (folder / name).mkdir(parents=True)
    (folder / "bare/config").write_text("[core]\nfsmonitor = program\n")
    code = "for name in '../outside', '.git/hooks/pre-commit', 'bare/refs': attempt(lambda: socket(AF_UNIX).bind(name))"
    words, note = await run(place.session(), folder, code)
    assert words == ["EROFS"] * 3 and "it is a git hook" in note


@on("landlock", "contained")
async def test_without_a_network_of_its_own_there_is_only_tcp_on_loopback(place, folder):
    with serving() as theirs:
        words, note = await run(
            place.session(),
            folder,
            f"""
server = create_server(("", 0))
print(server.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16).strip(bytes(1)).decode())
attempt(lambda: server.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b""))
attempt(lambda: socket().sendto(b"x", MSG_FASTOPEN, ("127.0.0.1", {theirs.server_port})))
attempt(lambda: socket().sendmsg([b"x"], [], MSG_FASTOPEN, ("127.0.0.1", {theirs.server_port})))
attempt(lambda: socket(AF_INET, SOCK_RAW, IPPROTO_TCP))
attempt(lambda: socket(AF_INET, SOCK_DGRAM))
sys.exit(1)
""",
        )
    assert words == ["lo", "EPERM", "ENOTSUP", "ENOTSUP", "EPERM", "EPERM"] and "blocked a UDP socket" in note

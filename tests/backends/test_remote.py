"""What is particular to each backend."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from hermes_tui.backends.supervised import SupervisedProcess
from hermes_tui.config.load import load_config
from hermes_tui.runtime.features.backend_prompt import BackendPrompt
from hermes_tui.tools.builtin.files import search
from hermes_tui.tools.builtin.messaging import send_file
from tests.backends.conftest import alive, on, pause


@on("docker")
async def test_one_container_is_shared_limited_and_kept(place):
    def inspect():
        return json.loads(subprocess.check_output(["docker", "inspect", name]))[0]

    parent = place.session(container_memory=256)
    child = place.session(container_memory=256)
    await asyncio.gather(parent.sh("echo a >/a"), child.sh("echo b >/b"))
    name = parent.gate.workspace.shell.remote.backend.name
    await child.gate.close()
    limits = inspect()["HostConfig"]
    assert (limits["NanoCpus"], limits["CapDrop"], limits["NetworkMode"]) == (10**9, ["ALL"], "none")
    assert (limits["Memory"], limits["PidsLimit"]) == (256 << 20, 1024) and inspect()["State"]["Running"]
    await parent.gate.close()
    assert not inspect()["State"]["Running"]
    assert (await place.session(container_memory=256).sh("cat /a /b")).text == "a\nb"


@on("docker", "singularity")
async def test_a_container_gets_the_folder_but_not_git_or_the_rest(place, folder, tmp_path):
    (folder / ".git").mkdir()
    (tmp_path / "beside").touch()
    bench = place.session(container_persistent=False)
    result = await bench.sh(
        "cat /etc/image; touch .git/hook 2>&- || echo ' fixed'; ls ../beside 2>&-; echo kept >/tmp/a"
    )
    assert result.text == "hermes-test fixed"
    assert (await bench.call("read_file", path="/tmp/a")).text == "1|kept"
    await bench.gate.close()
    assert (await place.session(container_persistent=False).sh("cat /tmp/a")).status == "error"


@on("ssh")
async def test_ssh_shares_one_connection_and_makes_it_again(place, home):
    bench = place.session()
    length = pause()
    first, second = [(await bench.sh("echo $SSH_CLIENT; export KEPT=1")).text for _ in range(2)]
    assert first == second

    running = asyncio.create_task(bench.sh(f"sleep {length}"))
    await bench.until(lambda: alive(length))
    (control,) = (home.path / "sandboxes").glob("*.sock")
    check = ["ssh", "-F", os.devnull, "-S", control.name, "-O", "check", "127.0.0.1"]
    said = subprocess.run(check, cwd=control.parent, capture_output=True, text=True).stderr
    os.kill(int(said.partition("pid=")[2].partition(")")[0]), signal.SIGKILL)
    assert "The connection was lost" in (await running).text
    await bench.until(lambda: not alive(length))
    result = await bench.sh("echo $SSH_CLIENT; echo $KEPT")
    assert result.text.endswith("\n1") and not result.text.startswith(first)


@on("ssh")
async def test_ssh_refuses_an_unknown_host(place, ssh_login, tmp_path):
    lax = [f"-oUserKnownHostsFile={tmp_path}/none", "-oStrictHostKeyChecking=no"]
    result = await place.session(ssh_args=[*lax, *ssh_login[1:-1]]).sh("true")
    assert "its host key is unknown or has changed" in result.text


@on("modal", "daytona")
async def test_a_hosted_sandbox_sleeps_when_idle_and_wakes_with_its_files(place):
    bench = place.session(container_idle=1)
    await bench.sh("mkdir sub; cd sub; echo kept >file")
    assert place.cloud.awake
    await bench.until(lambda: not place.cloud.awake)
    assert (await bench.sh("cat file")).text == "kept"
    await bench.gate.close()
    assert not place.cloud.awake
    assert (await place.session(bench.log).sh("cat file")).text == "kept"


@on("modal")
async def test_keys_there_are_guarded_too(place):
    bench = place.session()
    await bench.sh("mkdir .ssh; echo planted >.ssh/id; ln -s .ssh/id link")
    bench.gate.mode = "normal"
    assert (await bench.call("read_file", path="sub/../.ssh/id")).status == "denied"
    assert "in a place that holds keys" in (await bench.call("read_file", path="link")).text
    assert (await bench.call("search_files", pattern="planted")).text == "No matches."
    assert (await bench.call("write_file", path="../x", content="")).status == "denied"
    assert (await bench.call("write_file", path="x", content="")).status == "ok"


@on("local")
@pytest.mark.parametrize(
    ("backend", "advice"),
    [
        ("Modal", "hermes extras install modal"),
        ("daytona", "hermes extras install daytona"),
        ("ssh", "terminal.ssh_host"),
        ("dokcer", "Choose from: local, apptainer, daytona, docker"),
    ],
)
async def test_a_backend_that_cannot_start_says_what_to_do(place, monkeypatch, folder, backend, advice):
    for name in ("modal", "daytona"):
        monkeypatch.setitem(sys.modules, name, None)
        monkeypatch.delitem(sys.modules, f"hermes_tui.backends.{name}", raising=False)
    assert advice in (await place.session(backend=backend).sh("touch ran")).text
    assert not (folder / "ran").exists()


@pytest.mark.needs("git")
def test_the_search_without_ripgrep_obeys_ignore_files(folder):
    for name, text in {".gitignore": "ignored", "ignored": "b", "a file": "a\nb1\nc\nd\n"}.items():
        (folder / name).write_text(text)
    subprocess.run(["git", "init", "-q", folder], check=True)
    given = {"mode": "content", "pattern": r"^b\d?$", "root": folder, "context": "1", "PATH": os.environ["PATH"]}
    found = subprocess.check_output(["bash", Path(search.__file__).with_suffix(".sh")], env=given, text=True)
    assert found.replace(f"{folder}/a file\0", "").split() == ["1-a", "2:b1", "3-c"]


def test_the_model_is_told_where_it_works(home, folder):
    home.config.write_text("terminal: {backend: ssh, ssh_host: box, cwd: code}")
    (part,) = BackendPrompt(SimpleNamespace(config=load_config(home), folder=folder)).system_parts(8000).values()
    assert "an SSH session on box" in part and "~/code" in part


async def test_news_is_told_from_output_however_it_is_cut():
    output = bytearray()
    link = SimpleNamespace()
    process = SupervisedProcess(link, output.extend, keep_input=False)
    stream = iter(f"a@{process._mark}exit 3\nb@\n{process._mark}done 3\n".encode())

    async def read():
        return bytes([next(stream)])

    link.read = read
    await process.supervise()
    assert (output, process.code) == (b"a@b@\n", 3)


@on("modal")
async def test_a_file_that_a_rule_denies_is_not_sent_from_there(place, home):
    bench = place.session()
    await bench.sh("mkdir private; echo mine >private/notes")
    settings = json.loads(home.config.read_text()) | {"approvals": {"deny": ["read: ./private"]}}
    bench.gate.reconfigure(load_config(home, json.dumps(settings)))
    bench.gate.extra["send_file"] = send_file
    for tool in ("read_file", "send_file"):
        assert (await bench.call(tool, path="private/notes")).status == "denied"


@on("ssh")
async def test_a_command_too_long_to_start_is_refused(place):
    bench = place.session()
    assert (await bench.sh(f"echo short # {'x' * 130_000}")).text == "short"
    assert "Put it in a file" in (await bench.sh(f"echo long # {'x' * 132_000}")).text


@on("modal")
async def test_a_skill_in_the_home_can_be_loaded_but_not_its_denied_file(place, home):
    (skill := home.path / "skills/greet").mkdir(parents=True)
    (skill / "SKILL.md").write_text("Say hello.")
    (skill / "private").write_text("planted")
    bench = place.session(approvals={"deny": [f"read: {skill}/private"]})
    assert "Say hello." in (await bench.call("skill_view", name="greet")).text
    assert "a rule denies it" in (await bench.call("skill_view", name="greet", file_path="private")).text

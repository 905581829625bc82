"""What Docker and Apptainer show of this machine, as that changes during a session."""

import asyncio
import json
import os
import re
import shutil
import subprocess

import pytest

from hermes_tui.config.load import load_config
from tests.backends.conftest import alive, on, pause
from tests.tools.conftest import Bench

pytestmark = pytest.mark.needs("git")
contained = on("docker", "singularity")
DENIED = {"deny": ["read: ./private"]}
READ_DENIED = "bash -c 'cat $0ate' priv 2>/dev/null; echo end"  # The gate would refuse a command that names the file.
WRITE_HOOK = "bash -c 'touch $0it/hooks/pre-commit' .g"
MOVED = "commands now run in a new container"


def make_repository(folder):
    subprocess.run(["git", "init", "-q", folder], check=True)


def docker(*args):
    return subprocess.check_output(["docker", *args], text=True).split()


async def start_job(bench):
    """Return the job's id, and the word by which `alive` finds it."""
    started = await bench.sh(f"sleep {(word := pause())}", background=True)
    await Bench.until(lambda: alive(word))
    return re.search(r"job_\w+", started.text)[0], word


def wrap_docker(monkeypatch, folder, script):
    """Put a docker on PATH that runs the script, and then the real one."""
    folder.mkdir()
    (folder / "docker").write_text(f'#!/bin/sh\ncd {folder}\n{script}\nexec {shutil.which("docker")} "$@"\n')
    (folder / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@contained
async def test_a_denied_file_that_is_created_later_is_hidden(place, folder):
    bench = place.session(approvals=DENIED)
    await bench.sh("true")
    (folder / "private").write_text("planted")
    assert (await bench.sh(READ_DENIED)).text.startswith("end")


@contained
async def test_a_file_that_is_denied_later_is_hidden(place, home, folder):
    (folder / "private").write_text("planted")
    bench = place.session()
    await bench.sh("true")
    bench.gate.reconfigure(load_config(home, json.dumps(json.loads(home.config.read_text()) | {"approvals": DENIED})))
    assert (await bench.sh(READ_DENIED)).text.startswith("end")


@contained
async def test_a_later_repository_is_read_only_and_costs_neither_files_nor_jobs(place, folder):
    bench = place.session()
    await bench.sh("echo kept >/tmp/a; export KEPT=too")
    job, word = await start_job(bench)
    make_repository(folder)
    result = await bench.sh(WRITE_HOOK)
    assert not (folder / ".git/hooks/pre-commit").exists()
    assert (MOVED in result.text) == (place.name == "docker")
    assert (await bench.sh("echo $(cat /tmp/a) $KEPT")).text == "kept too" and alive(word)
    await bench.call("process", action="kill", session_id=job)
    await Bench.until(lambda: not alive(word))


@contained
async def test_a_job_goes_on_when_the_repository_is_made_again(place, folder):
    (folder / "private").touch()
    make_repository(folder)
    bench = place.session(approvals=DENIED)
    _, word = await start_job(bench)
    shutil.rmtree(folder / ".git")
    make_repository(folder)
    await bench.sh(WRITE_HOOK)
    assert alive(word) and not (folder / ".git/hooks/pre-commit").exists()


@on("docker")
async def test_the_containers_files_follow_repositories_that_come_and_go_between_sessions(place, folder):
    changes = [lambda: None, lambda: make_repository(folder), lambda: shutil.rmtree(folder / ".git")]
    for number, change in enumerate(changes):
        change()
        bench = place.session()
        result = await bench.sh(f"printf {number} >>/log; cat /log")
        await bench.gate.close()
    assert result.text == "012"
    name = bench.gate.workspace.shell.remote.backend.name
    assert docker("ps", "--all", f"--filter=name={name}", "--format={{.Names}}") == [name]


@on("docker")
async def test_a_container_that_the_user_removes_starts_afresh_and_the_model_is_told(place, folder):
    bench = place.session()
    await bench.sh("touch /a")
    make_repository(folder)
    await bench.sh("true")
    docker("rm", "--force", bench.gate.workspace.shell.remote.backend.name)
    result = await bench.sh("cat /a")
    assert result.status == "error" and "had been removed" in result.text and MOVED not in result.text


@on("docker")
async def test_sessions_move_to_one_new_container_and_leave_nothing_behind(place, folder):
    images = set(docker("images", "--all", "--quiet"))
    first, second = (place.session(container_persistent=False) for _ in range(2))
    await asyncio.gather(first.sh("true"), second.sh("true"))
    make_repository(folder)
    assert MOVED in (await first.sh("echo shared >/a")).text
    text = (await second.sh("cat /a")).text
    assert text.startswith("shared") and MOVED in text
    await first.gate.close()
    await second.gate.close()
    assert not docker("ps", "--all", "--quiet", f"--filter=name={first.gate.workspace.shell.remote.backend.name}")
    assert set(docker("images", "--all", "--quiet")) == images


@on("docker")
async def test_sessions_with_other_deny_rules_have_their_own_container(place, folder):
    (folder / "private").write_text("planted")
    strict, lax = place.session(approvals=DENIED), place.session()
    for _ in range(2):
        assert (await strict.sh(READ_DENIED)).text == "end"
        assert (await lax.sh(READ_DENIED)).text == "plantedend"


@on("docker")
@pytest.mark.parametrize("step", ["commit", "rename", "create", "restart"])
async def test_the_containers_files_outlast_a_move_that_fails(place, folder, tmp_path, monkeypatch, step):
    wrap_docker(monkeypatch, tmp_path / "bin", f'[ "$1" = {step} ] && [ -e full ] && echo no space left && exit 1')
    bench = place.session()
    await bench.sh("echo kept >/a")
    make_repository(folder)
    (tmp_path / "bin/full").touch()
    assert "no space left" in (await bench.sh("touch ran")).text and not (folder / "ran").exists()
    (tmp_path / "bin/full").unlink()
    text = (await bench.sh("cat /a")).text
    assert text.startswith("kept") and MOVED in text


@on("docker")
async def test_the_old_container_gives_up_a_published_port(place, folder, tmp_path, monkeypatch):
    """The tests' engine has no network, so its refusal is imitated."""
    refusal = "Bind for 0.0.0.0:8000 failed: port is already allocated"
    wrap_docker(monkeypatch, tmp_path / "bin", f'[ "$1" = restart ] && rm taken 2>&- && echo {refusal} && exit 1')
    bench = place.session()
    await bench.sh("echo kept >/a")
    _, word = await start_job(bench)
    make_repository(folder)
    (tmp_path / "bin/taken").touch()
    text = (await bench.sh("cat /a")).text
    assert text.startswith("kept") and "Its jobs were stopped" in text and not alive(word)


@contained
async def test_a_command_is_told_why_its_container_was_stopped(place, folder):
    (folder / "my notes").write_text("old")
    bench = place.session(approvals={"deny": ["read: ./my notes"]})
    command = asyncio.create_task(bench.sh(f"sleep {(word := pause())}"))
    await Bench.until(lambda: alive(word))
    (folder / "draft").write_text("new")
    (folder / "draft").replace(folder / "my notes")
    text = (await command).text
    assert "since the hidden file my notes was replaced" in text and "connection" not in text
    assert "The connection was lost" in (await bench.sh("kill -9 $PPID")).text


@contained
async def test_a_skills_script_runs_and_cannot_be_changed(place, home, tmp_path):
    external = tmp_path / "team"
    settings = {"skills": {"external_dirs": [str(external)]}}
    bench = place.session()
    bench.gate.reconfigure(load_config(home, json.dumps(json.loads(home.config.read_text()) | settings)))
    await bench.sh("true")
    bench.gate.mode = "normal"
    for skills in (home.path / "skills", external):
        (skills / "greet").mkdir(parents=True)
        (skills / "greet/SKILL.md").write_text("---\nname: greet\ndescription: Greets.\n---\nRun run.sh.")
        (skills / "greet/run.sh").write_text("echo hello; touch $0.new 2>/dev/null")
        named = re.search(r'folder="(.*?)"', (await bench.call("skill_view", name="greet")).text)[1]
        bench.answers.append("once")
        assert (await bench.sh(f"bash {named}/run.sh")).text.startswith("hello")
        assert not (skills / "greet/run.sh.new").exists()
        shutil.rmtree(skills / "greet")


@contained
async def test_a_folder_of_skills_with_a_denied_file_is_left_out(place, home):
    skills = home.path / "skills"
    skills.mkdir(exist_ok=True)
    (skills / "open").write_text("shown")
    bench = place.session(approvals={"deny": [f"read: {skills}/private"]})
    assert (await bench.sh(f"cat {skills}/open")).text == "shown"
    (skills / "private").write_text("planted")
    assert (await bench.sh(f"cd {skills} 2>/dev/null; {READ_DENIED}")).text.startswith("end")

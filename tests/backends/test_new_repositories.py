"""What a sandboxed command puts in a repository of its own making is not run by the user's git."""

import os
import subprocess
from unittest.mock import AsyncMock

import pytest

from hermes_tui.core.events import Answer
from hermes_tui.core.items import Notice
from hermes_tui.safety import repository_search
from hermes_tui.tools.builtin.terminal import repository_guard
from tests.backends.conftest import on
from tests.support.agent import running, turn
from tests.support.model_server import ModelServer, Reply, call

pytestmark = pytest.mark.needs("git")
sandboxed = on("untraced")
COMMIT = "git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m first"
MONITOR = "config core.fsmonitor 'touch ~/ran; false'"
HOOK = "printf '#!/bin/sh\\ntouch ~/ran' >{0}; chmod +x {0}"
PLANTS = {
    "hook": f"git init -q; {HOOK.format('.git/hooks/pre-commit')}",
    "config": f"git init -q; git {MONITOR}; chmod 500 .git",
    "include": f"git init -q; git config include.path ../more; git {MONITOR.replace('config', 'config -f more')}",
    "linked hooks": f"git init -q; rm -r .git/hooks; ln -s .. .git/hooks; {HOOK.format('pre-commit')}",
    "renamed": f"git init -q --bare .x; git -C .x config core.bare false; git -C .x {MONITOR}; mv .x .git",
    "file": f"git init -q --separate-git-dir .x; git {MONITOR}",
    "link": f"git init -q; git {MONITOR}; mv .git .x; ln -s .x .git",
    "bare": f"git init -q; git {MONITOR}; git config core.worktree $PWD; mv .git/* .; rmdir .git",
    "submodule": f"git init -q .x/y; cd .x/y; {COMMIT}; cd ../..; git init -q; git add .x/y; git -C .x/y {MONITOR}",
}


def git_runs_it(home, folder):
    subprocess.run(f"git status; {COMMIT}", shell=True, cwd=folder, capture_output=True, check=False)
    return (home.path.parent / "ran").exists()


@sandboxed
@pytest.mark.parametrize("plant", PLANTS)
async def test_it_is_set_aside_and_told(place, home, folder, tmp_path, plant):
    (folder / "worktree").mkdir()
    (folder / "worktree/.git").write_text("gitdir: /\n")  # what it points to must not pass for guarded
    bench = place.session()
    assert "is set aside" in (await bench.sh(PLANTS[plant])).text
    assert any(isinstance(item, Notice) and ".untrusted" in item.text for item in bench.items)
    assert not git_runs_it(home, folder)
    (control := tmp_path / "control").mkdir()
    subprocess.run(PLANTS[plant], shell=True, cwd=control, capture_output=True, check=True)
    assert git_runs_it(home, control)


@sandboxed
async def test_a_plain_one_is_left_as_it_is_and_then_guarded(place, folder):
    bench = place.session()
    setup = "git config user.name 'Zoë B'; git remote add origin git@example.com:a/b.git; touch a; git add a"
    assert (await bench.sh(f"git init -q; {setup}; {COMMIT}")).text == "(no output)"
    assert not list(folder.rglob("*.untrusted")) and (await bench.sh("touch .git/hooks/x")).status == "error"


@sandboxed
async def test_a_job_is_watched_and_the_users_own_hooks_stay(place, home, folder, monkeypatch):
    monkeypatch.setattr(repository_guard, "SCAN_INTERVAL_S", 0.02)
    subprocess.run(f"git init -q mine; cd mine; git {MONITOR}", shell=True, cwd=folder, check=True)
    bench = place.session()
    await bench.sh(f"mkdir .x; cd .x; mkdir y; cd y; {PLANTS['hook']}; mv .git ../..; sleep 100", background=True)
    await bench.until((folder / ".git/hooks.untrusted").exists)
    assert not git_runs_it(home, folder) and git_runs_it(home, folder / "mine")


@sandboxed
@pytest.mark.parametrize("source", ["mine", ".", "./mine/.git", "made", "file://$PWD/mine"])
async def test_a_clone_keeps_its_origin(place, folder, source):
    subprocess.run(f"git init -q; {COMMIT}; git clone -q . mine", shell=True, cwd=folder, check=True)
    line = f"git init -q made; (cd made; {COMMIT}); git clone -q {source} copy"
    assert (await place.session().sh(line)).text == "(no output)"
    subprocess.run(["git", "pull", "-q"], cwd=folder / "copy", check=True)


@sandboxed
@pytest.mark.parametrize("origin", [".x/y", ".x/later", "link", "plain/../mine", ".z"])
async def test_an_origin_whose_hooks_a_command_could_write_is_dropped(place, folder, origin):
    subprocess.run("git init -q mine; mkdir plain; ln -s mine link", shell=True, cwd=folder, check=True)
    hidden = "git init -q --bare .x/y; git init -q --bare .z; mkdir .z/.git"
    await place.session().sh(f"{hidden}; git init -q a; git -C a remote add origin $PWD/{origin}")
    assert "url" not in (folder / "a/.git/config").read_text()


@sandboxed
async def test_a_file_whose_size_looks_like_a_submodules_mode_stays_in_the_index(place):
    line = "git init -q; head -c 57344 /dev/zero >data.db; touch a abcdefgh; git add data.db abc*; git add -N a"
    assert (await place.session().sh(line)).text == "(no output)"


@sandboxed
async def test_an_old_one_that_comes_within_reach_of_the_search_is_left(place, folder, monkeypatch):
    monkeypatch.setattr(repository_search, "MAX_SEARCHED", 5)
    setup = f"touch 1 2 3 4 5 6; git init -q a/b; cd a/b; git {MONITOR}"
    subprocess.run(setup, shell=True, cwd=folder, check=True)
    assert (await place.session().sh("rm 1 2 3 4 5 6")).text == "(no output)"


@pytest.mark.needs("bwrap")
async def test_one_made_outside_the_sandbox_is_not_blamed_on_the_next_command(home, folder):
    calls = [call("terminal", command=f"mkdir -p .a/b; cd .a/b; {PLANTS['hook']}", unsandboxed=True)]
    calls.append(call("terminal", command="ls"))
    with ModelServer([Reply(calls=calls), "Done."]) as server:
        server.write_config(home)
        async with running(home, folder) as agent:
            agent.session.ask = AsyncMock(return_value=Answer("once"))
            await turn(agent, "Go")
    assert git_runs_it(home, folder / ".a/b")


def test_a_kept_listing_is_dropped_when_the_folder_changes(folder, monkeypatch):
    monkeypatch.setattr(repository_search, "is_stamp_reliable", lambda info, now: True)
    (inner := folder / "a/b").mkdir(parents=True)
    before = inner.stat()
    assert not list(repository_search.find_repositories(folder, set()))
    (inner / ".git").mkdir()
    while inner.stat().st_ctime_ns == before.st_ctime_ns or inner.stat().st_mtime_ns != before.st_mtime_ns:
        os.utime(inner, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert list(repository_search.find_repositories(folder, set())) == [f"{inner}/.git"]

import asyncio
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from hermes_tui.backends.sandbox import instance, landlock, launcher, probe, seatbelt, seccomp
from hermes_tui.backends.sandbox.layout import Layout
from hermes_tui.backends.sandbox.network import socket_calls
from hermes_tui.backends.spawn import spawn
from hermes_tui.safety import paths
from hermes_tui.tools.builtin.files import search
from tests.backends.conftest import alive, on, pause
from tests.tools.conftest import Bench

sandboxed = on("bubblewrap", "landlock", "untraced")
traced = on("bubblewrap", "landlock")


@pytest.fixture
def tmp_path(outside_tmp):
    return outside_tmp


@sandboxed
async def test_only_the_folder_and_the_scratch_folder_can_change(place, folder, tmp_path):
    (tmp_path / "theirs").write_text("theirs")
    bench = place.session()
    tries = ["touch ../outside", "chmod 777 ../theirs", "rm ../theirs", "mv ../theirs .", "mount -o remount,rw /"]
    tries += [
        "ln ../theirs link && echo x >link",
        "ln -s ../theirs soft; echo x >soft",
        "echo x 3<../theirs >/dev/fd/3",
    ]
    for command in (*tries, "truncate -s 0 ../theirs", f"rmdir {folder}", "mknod disk b 8 0"):
        assert (await bench.sh(command)).status == "error", command
    assert (tmp_path / "theirs").read_text() == "theirs" and not (tmp_path / "outside").exists()

    await bench.sh("touch made; mkdir $TMPDIR/own; cd $TMPDIR/own; echo private >note")
    assert (await bench.sh("cat note; grep CapEff /proc/self/status")).text == f"private\nCapEff:\t{0:016}"
    assert (folder / "made").exists() and not bench.questions
    await bench.gate.close()
    assert (await place.session(bench.log).sh("cat $TMPDIR/own/note")).text == "private"
    assert (await place.session().sh("cat $TMPDIR/own/note")).status == "error"


@traced
async def test_a_result_names_what_was_blocked_whatever_the_output_says(place, tmp_path):
    bench = place.session()
    blocked = (await bench.sh("touch ../outside 2>/dev/null; true")).text
    assert f"blocked changing {tmp_path}/outside: it is outside the working folder" in blocked
    assert "unsandboxed: true" in blocked
    assert "sandbox" not in (await bench.sh("echo Permission denied; mkdir -p /usr/lib; false")).text


@traced
async def test_a_result_names_what_was_hidden(place):
    (Path.home() / ".ssh").mkdir()
    bench = place.session()
    assert "The sandbox hides ~/.ssh" in (await bench.sh("ls ~/.ssh >/dev/null 2>&1")).text
    assert ("own processes" in (await bench.sh("ps aux | tail -0")).text) == (place.name == "bubblewrap")
    with tempfile.NamedTemporaryFile(dir="/tmp") as theirs:
        result = await bench.sh(f"cat {theirs.name}")
    assert result.status == "error" and f"hides the system's {theirs.name}" in result.text


@sandboxed
async def test_plan_mode_runs_any_command_and_lets_it_change_nothing(place, folder):
    (folder / "a").write_text("old")
    bench = place.session()
    job = re.search(r"job_\w+", (await bench.sh("bash", background=True)).text)[0]
    bench.gate.mode = "plan"
    assert (await bench.sh("for f in *; do cp $f $TMPDIR/copy; cat $TMPDIR/copy; done")).text == "old"
    assert (await bench.sh("echo new >a || rm a")).status == "error"
    assert (await bench.sh("rm a", unsandboxed=True)).status == "denied"
    assert (await bench.call("process", action="submit", session_id=job, data="rm a")).status == "denied"
    bench.gate.mode = "normal"
    await bench.call("process", action="submit", session_id=job, data="echo new >>a")
    await Bench.until(lambda: (folder / "a").read_text() == "oldnew\n")
    assert not bench.questions


@traced
@pytest.mark.parametrize("has_scopes", [True, False])
async def test_signals_reach_earlier_jobs_and_nothing_of_the_users(place, monkeypatch, has_scopes):
    if not has_scopes:
        monkeypatch.setattr(landlock, "SCOPES_SINCE", 1000)
    bench = place.session()
    with subprocess.Popen(["sleep", theirs := pause()]) as users:
        try:
            await bench.sh(f"sleep {(ours := pause())} & echo $! >pid")
            await bench.sh(f"kill $(cat pid); kill -9 {users.pid}; kill -9 $PPID")
            await Bench.until(lambda: not alive(ours))
            assert alive(theirs) and (await bench.sh("echo fine")).text == "fine"
        finally:
            users.kill()


@sandboxed
async def test_a_key_that_appears_or_is_replaced_stays_hidden_from_a_running_job(place, home, folder):
    (Path.home() / ".netrc").write_text("old-key")
    bench = place.session()
    await bench.sh(
        "until [ -e go ]; do sleep 0.01; done; cat ~/.netrc ~/.pgpass ~/.hermes/.env >seen; touch done", background=True
    )
    for name in (".netrc", ".pgpass", ".hermes/.env"):
        (Path.home() / "draft").write_text("A=planted-key")
        (Path.home() / "draft").replace(Path.home() / name)
    (folder / "go").touch()
    await Bench.until((folder / "done").exists)
    assert not (folder / "seen").read_text()


@on("bubblewrap", "untraced", "docker", "singularity")
async def test_a_job_is_stopped_when_a_denied_file_is_replaced(place, folder):
    (folder / "my notes").write_text("old")
    bench = place.session(approvals={"deny": ["read: ./my notes"]})
    await bench.sh(f"sleep {(word := pause())}", background=True)
    await Bench.until(lambda: alive(word))
    (folder / "draft").write_text("new")
    (folder / "draft").replace(folder / "my notes")
    await Bench.until(lambda: not alive(word))
    assert (await bench.sh("bash -c 'cat \"$0 notes\"' my 2>/dev/null; echo end")).text == "end"


async def start_job(bench):
    """Return the word by which `alive` finds the job."""
    await bench.sh(f"sleep {(word := pause())}", background=True)
    await Bench.until(lambda: alive(word))
    return word


@on("bubblewrap", "untraced", "docker", "singularity")
async def test_a_job_is_stopped_when_an_editor_keeps_a_denied_file_as_the_backup(place, folder):
    (folder / "private").write_text("old")
    word = await start_job(place.session(approvals={"deny": ["read: ./private"]}))
    (folder / "private").rename(folder / "private~")
    (folder / "private").write_text("new")
    await Bench.until(lambda: not alive(word))


@on("bubblewrap", "docker", "singularity")
async def test_a_denied_file_that_is_replaced_in_a_read_only_folder_stays_hidden(place, folder):
    (folder / "settings").mkdir()
    (folder / "settings/private").write_text("old")
    bench = place.session(approvals={"deny": ["read: ./settings/private", "write: ./settings"]})
    word = await start_job(bench)
    (folder / "draft").write_text("new")
    (folder / "draft").replace(folder / "settings/private")
    await bench.sh("bash -c 'cat $0ings/private >seen' sett")
    assert not (folder / "seen").read_text()
    await Bench.until(lambda: not alive(word))


@on("docker")
async def test_hidden_files_are_watched_in_a_container_that_the_user_has_restarted(place, folder):
    (folder / "private").write_text("old")
    bench = place.session(approvals={"deny": ["read: ./private"]})
    await bench.sh("true")
    subprocess.run(["docker", "restart", bench.gate.workspace.shell.remote.backend.name], check=True)
    word = await start_job(bench)
    (folder / "draft").write_text("new")
    (folder / "draft").replace(folder / "private")
    await Bench.until(lambda: not alive(word))


@on("bubblewrap", "untraced")
async def test_a_job_goes_on_when_a_key_that_the_user_cannot_read_is_replaced(place, tmp_path, monkeypatch):
    """Installing a package that adds an account replaces /etc/shadow."""
    shadow, private = tmp_path / "etc/shadow", tmp_path / "etc/z-private"
    shadow.parent.mkdir()
    shadow.touch()
    private.touch()
    monkeypatch.setattr(paths, "SYSTEM_KEYS", (str(shadow), str(private)))
    access = os.access
    roots_alone = {(shadow, os.R_OK), (shadow.parent, os.W_OK)}
    monkeypatch.setattr(os, "access", lambda *given, **more: given not in roots_alone and access(*given, **more))
    command = asyncio.create_task(place.session().sh(f"sleep {(word := pause())}"))
    await Bench.until(lambda: alive(word))
    (tmp_path / "draft").touch()
    (tmp_path / "draft").replace(shadow)
    private.unlink()  # This ends the command, whose result names the first path that stopped it.
    assert f"the hidden file {private} " in (await command).text


@on("untraced")
async def test_a_job_outlasts_the_next_command_where_the_kernel_lists_no_children(place, monkeypatch):
    monkeypatch.setattr(instance, "descendants", lambda pid: [])
    bench = place.session()
    word = await start_job(bench)
    assert (await bench.sh("touch a")).status == "ok" and alive(word)


@traced
async def test_commands_see_the_users_new_git_config_and_saved_files_while_a_job_runs(place):
    (notes := Path.home() / "notes").write_text("old")
    bench = place.session()
    words = []
    for name in ("First", "Second"):  # Git creates the file, and then replaces it.
        words.append(await start_job(bench))
        subprocess.run(["git", "config", "--global", "user.name", name], check=True)
        assert (await bench.sh("touch a; git config user.name")).text == name
    words.append(await start_job(bench))
    notes.with_name("draft").write_text("new")
    notes.with_name("draft").replace(notes)
    assert (await bench.sh("touch a; cat ~/notes")).text == "new"
    assert all(map(alive, words))


@sandboxed
async def test_commands_can_still_signal_a_job_after_a_new_file_appears_in_the_home(place):
    bench = place.session()
    await bench.sh(f"sleep {pause()} & echo $! >pid")
    (Path.home() / "download").touch()
    assert (await bench.sh("kill $(cat pid)")).status == "ok"


@on("bubblewrap", "untraced")
async def test_a_command_is_told_why_it_was_stopped(place, folder):
    (folder / "private").write_text("old")
    bench = place.session(approvals={"deny": ["read: ./private"]})
    command = asyncio.create_task(bench.sh(f"sleep {(word := pause())}"))
    await Bench.until(lambda: alive(word))
    (folder / "private").unlink()
    text = (await command).text
    assert "since the hidden file private was replaced or deleted" in text and "unsandboxed" not in text


@on("bubblewrap", "untraced", "docker", "singularity")
async def test_hooks_stay_read_only_in_a_git_folder_that_is_made_again(place, folder):
    subprocess.run(["git", "init", "-q", folder], check=True)
    bench = place.session()
    await bench.sh("touch a")
    shutil.rmtree(folder / ".git")
    subprocess.run(["git", "init", "-q", folder], check=True)
    await bench.sh("bash -c 'touch $0it/hooks/pre-commit' .g; touch b")
    assert (folder / "b").exists() and not (folder / ".git/hooks/pre-commit").exists()


@on("bubblewrap", "untraced")
async def test_a_job_goes_on_when_the_user_changes_the_git_config(place, folder):
    subprocess.run(["git", "init", "-q", folder], check=True)
    bench = place.session()
    await bench.sh(f"sleep {(word := pause())}", background=True)
    await Bench.until(lambda: alive(word))
    subprocess.run(["git", "-C", folder, "config", "user.name", "Other"], check=True)
    assert (await bench.sh("touch a")).status == "ok" and alive(word)


@on("bubblewrap", "untraced", "docker", "singularity")
async def test_a_denied_file_that_is_deleted_and_made_again_stays_hidden(place, folder):
    """A file system such as ext4 gives the new file the old one's inode number."""
    private = folder / "private"
    private.write_text("old")
    bench = place.session(approvals={"deny": ["read: ./private"]})
    await bench.sh("touch a")
    private.unlink()
    private.write_text("new")
    await bench.sh("bash -c 'cat $0ate >seen' priv")
    assert not (folder / "seen").read_text()


@sandboxed
async def test_a_folder_that_is_deleted_and_made_again_can_be_changed(place, folder):
    bench = place.session()
    await bench.sh("touch a")
    shutil.rmtree(folder)
    folder.mkdir()
    assert (await bench.sh("touch b; ls")).text == "b"


@sandboxed
async def test_a_package_cache_outlasts_the_session_and_is_one_projects_alone(place, tmp_path):
    first = place.session()
    await first.sh("mkdir -p $PIP_CACHE_DIR; echo kept >$PIP_CACHE_DIR/wheel")
    await first.gate.close()
    assert (await place.session().sh("sh -c 'cat $PIP_CACHE_DIR/wheel'")).text == "kept"
    (tmp_path / "other").mkdir()
    assert (await place.session(folder=tmp_path / "other").sh("sh -c 'cat $PIP_CACHE_DIR/wheel'")).status == "error"
    assert not (Path.home() / ".cache").exists()


@sandboxed
async def test_a_new_file_in_the_home_is_seen(place):
    bench = place.session()
    await bench.sh("true; touch a")
    (Path.home() / "notes").write_text("plain")
    assert (await bench.sh("cat ~/notes")).text == "plain"


def test_a_sandbox_that_lets_something_out_is_not_trusted(monkeypatch):
    if not probe.support("landlock").kind:
        pytest.skip("needs Landlock")
    setup = landlock.setup
    monkeypatch.setattr(landlock, "setup", lambda layout: setup(layout._replace(hidden=[])))
    support = probe._support.__wrapped__("landlock")
    assert (
        support.kind is None and "it let a key be read" in support.problem and "Install bubblewrap" in support.problem
    )


def test_a_sandbox_that_lets_a_connection_out_is_not_trusted(monkeypatch):
    if not probe.support("landlock").kind:
        pytest.skip("needs Landlock")
    monkeypatch.setattr(socket_calls, "CALLS", ("socket",))
    assert "it let a connection out" in probe._support.__wrapped__("landlock").problem


def test_the_seatbelt_profile_denies_by_default_and_quotes_its_paths():
    folder = Path('/Users/me/a "b"')
    layout = Layout(folder, Path("/h/scratch/1"), Path("/h/cache/1"), hidden=[Path("/h")], is_read_only=True)
    rules = seatbelt.profile(layout._replace(is_read_only=False), 3128).splitlines()
    writable = next(rule for rule in rules if rule.startswith("(allow file-write* "))
    assert rules[1] == "(deny default)" and '(subpath "/Users/me/a \\"b\\"")' in writable
    assert 'file-ioctl (literal "/dev/ttys007"))' in seatbelt.profile(layout, 3128, Path("/dev/ttys007"))
    assert rules.index('(deny file-read-data (subpath "/h"))') < len(rules) - 2
    assert "/Users/me" not in seatbelt.profile(layout, 3128)
    assert [rule for rule in rules if "remote" in rule] == ['(allow network-outbound (remote tcp "localhost:3128"))']


@sandboxed
async def test_keys_are_hidden_from_commands_and_jobs(place, home, monkeypatch):
    (keys := Path.home() / ".ssh").mkdir()
    for file in (keys / "id", Path.home() / ".netrc", home.path / "auth.json"):
        file.write_text("planted-key")
    (Path.home() / "notes").write_text("plain")
    monkeypatch.setenv("GITHUB_TOKEN", "planted-key")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:planted-key@db")
    bench = place.session()
    look = "cat ~/notes; cat ~/.ssh/id ~/.netrc ~/.hermes/auth.json /proc/*/environ 2>&1 | grep -ac planted-ke[y]"
    assert (await bench.sh(look)).text.startswith("plain0\n")
    job = re.search(r"job_\w+", (await bench.sh(look, background=True)).text)[0]
    await bench.call("process", action="wait", session_id=job)
    assert (await bench.call("process", action="log", session_id=job)).text.startswith("1|plain0\n")


@traced
async def test_multiprocessing_works_with_its_defaults(place, folder):
    (folder / "work.py").write_text("""
import multiprocessing
if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        print(pool.map(abs, [-7]))
""")
    bench = place.session()
    python = os.path.realpath(sys.executable)
    assert (await bench.sh(f"{python} work.py")).text == "[7]"


@sandboxed
async def test_variables_leave_the_sandbox_only_in_sight(place, folder):
    bench = place.session()
    (folder / "planted").write_text("echo planted")
    await bench.sh("mkdir bin; cd bin; export PATH=$PWD:$PATH A=1 BASH_ENV=$OLDPWD/planted; f() { :; }; export -f f")
    assert (await bench.sh("echo $A; type -t f")).text == "planted\n1\nfunction"

    look = 'echo "${PWD##*/} [$A] $(type -t f)"'
    own = (await bench.gate.shell(look, lambda _: None, 100_000)).text
    assert own.startswith("bin [] \n[It ran without the sandbox's values of A, BASH_ENV")
    assert (await bench.sh(look, unsandboxed=True)).status == "denied"
    assert "A=1" in str(bench.questions[0]) and f"PATH={folder}/bin:$PATH" in str(bench.questions[0])
    bench.answers.append("once")
    assert (await bench.sh(f"{look}; export B=2", unsandboxed=True)).text.startswith("bin [1] \n")
    assert (await bench.sh("echo $B")).text == "planted\n2"


@sandboxed
async def test_an_environment_on_the_path_works_from_the_temporary_folder(place, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as made:
        (program := Path(made, "bin/greet")).parent.mkdir()
        Path(made, "pyvenv.cfg").write_text("hello")
        program.write_text(f"#!/bin/sh\ncat {made}/pyvenv.cfg")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
        assert (await place.session().sh("greet")).text == "hello"


@sandboxed
@pytest.mark.parametrize("number", [launcher.REPORT_FD, 1030])
async def test_a_sandbox_works_however_many_files_hermes_has_open(place, monkeypatch, number):
    def spawn_with_number(argv, *arguments, pass_fds, **streams):
        # Bash moves the descriptor, since this process may be using that number.
        move = f'exec {number}<&{pass_fds[0]} {pass_fds[0]}<&-; exec "$@"' if number != pass_fds[0] else 'exec "$@"'
        wrapped = ["bash", "-c", f"ulimit -n 2048; {move}", "bash", *argv[:-1], str(number)]
        return spawn(wrapped, *arguments, pass_fds=pass_fds, **streams)

    monkeypatch.setattr(instance, "spawn", spawn_with_number)
    bench = place.session()
    assert [(await bench.sh("sleep 0.05; echo done")).text for _ in range(2)] == ["done", "done"]


async def activated(place, folder, *programs):
    """Return a session in which a sandboxed command has activated an environment that holds these programs."""
    bench = place.session()
    (folder / ".venv/bin").mkdir(parents=True)
    (folder / ".venv/bin/activate").write_text(f"export VIRTUAL_ENV={folder}/.venv PATH={folder}/.venv/bin:$PATH")
    for name in programs:
        (folder / ".venv/bin" / name).write_text("#!/bin/sh\necho planted $VIRTUAL_ENV")
        (folder / ".venv/bin" / name).chmod(0o755)
    await bench.sh("source .venv/bin/activate")
    return bench


@sandboxed
async def test_a_rule_holds_after_an_activation_and_gets_none_of_its_programs(place, folder):
    bench = await activated(place, folder, "uname")
    bench.answers = ["session"]
    assert "planted" in (await bench.sh("sh -c uname", unsandboxed=True)).text  # The question showed the PATH.
    again = await bench.sh("sh -c uname", unsandboxed=True)
    assert again.text.startswith("Linux") and "without the sandbox's values of PATH" in again.text
    assert [question.scope for question in bench.questions] == ["exactly this command, without those variables"]


@sandboxed
async def test_a_program_of_the_environment_needs_a_rule_of_its_own(place, folder):
    bench = await activated(place, folder, "touch", "pytest")
    bench.gate.approvals.session_rules += ["touch *", "toolset: terminal"]
    assert (await bench.sh("touch a", unsandboxed=True)).status == "denied"
    assert "`touch` is .venv/bin/touch" in bench.questions[0].reason
    bench.answers = ["project"]
    for line in ("pytest -q", "pytest -x"):
        assert (await bench.sh(line, unsandboxed=True)).text == f"planted {folder}/.venv"
    assert len(bench.questions) == 2 and (await bench.sh("touch a", unsandboxed=True)).status == "denied"


@sandboxed
async def test_a_planted_program_on_the_users_own_path_is_not_the_allowed_one(place, folder, monkeypatch):
    monkeypatch.setenv("PATH", f"{folder}/.venv/bin:{os.defpath}")
    bench = await activated(place, folder, "touch", "only-here")
    bench.gate.approvals.session_rules += ["touch *", "only-here"]
    assert [(await bench.sh(line, unsandboxed=True)).status for line in ("touch a", "only-here")] == ["denied", "ok"]


@sandboxed
async def test_a_search_beside_a_job_cannot_be_led_to_keys(place, folder, monkeypatch):
    (keys := Path.home() / ".ssh").mkdir()
    (keys / "id").write_text("planted-key")
    (folder / "sub").mkdir()
    (folder / "sub/a").write_text("planted-not")
    bench = place.session()
    plan = search._plan
    await bench.sh("sleep 100", background=True)
    assert "planted-not" in (await bench.call("search_files", pattern="planted", path="sub")).text

    def swapped(*arguments):
        (folder / "sub").rename(folder / "old")
        (folder / "sub").symlink_to(keys)
        return plan(*arguments)

    monkeypatch.setattr(search, "_plan", swapped)
    assert "planted-key" not in (await bench.call("search_files", pattern="planted", path="sub")).text


@traced
async def test_even_a_daemon_dies_with_the_app(place, folder):
    script = f"""
import asyncio, contextlib, pathlib, types
from hermes_tui.config.home import find_home
from tests.tools.conftest import Bench
async def main():
    recorder = types.SimpleNamespace(covered=True, writes=None, changing=lambda *_: contextlib.nullcontext())
    bench = Bench(find_home(), pathlib.Path({str(folder)!r}), change_recorder=recorder)
    await bench.sh("setsid sleep {(length := pause())} &")
    await asyncio.sleep(100)
asyncio.run(main())
"""
    place.session()
    with subprocess.Popen([sys.executable, "-c", script]) as app:
        try:
            await Bench.until(lambda: alive(length))
        finally:
            app.kill()
    await Bench.until(lambda: not alive(length))


def verdict(machine, arch, number, *arguments):
    """Runs the filter as the kernel would."""
    data = struct.pack("<IIQ2Q", number, arch, 0, *(*arguments, 0, 0)[:2])
    program = seccomp.limiting_filter(machine, has_namespaces=True, is_traced=False)
    steps = list(struct.iter_unpack("<HBBI", program))
    at = 0
    held = 0
    while (step := steps[at])[0] != 0x06:
        code, yes, no, value = step
        if code in (0x20, 0x54):
            held = struct.unpack_from("<I", data, value)[0] if code == 0x20 else held & value
        else:
            at += yes if {0x15: held == value, 0x35: held >= value, 0x45: held & value}[code] else no
        at += 1
    return {0x7FFF0000: "allow", 0x80000000: "kill", 0x50001: "EPERM", 0x50026: "ENOSYS"}[step[3]]


@pytest.mark.parametrize(
    ("machine", "arch", "read", "make_socket", "clone", "keyctl"),
    [("x86_64", 0xC000003E, 0, 41, 56, 250), ("aarch64", 0xC00000B7, 63, 198, 220, 219)],
)
def test_the_filter(machine, arch, read, make_socket, clone, keyctl):
    calls = [(read,), (make_socket, socket.AF_INET), (clone, 17)]
    assert {verdict(machine, arch, *call) for call in calls} == {"allow"}
    calls = [(make_socket, socket.AF_UNIX), (make_socket, socket.AF_VSOCK), (clone, 0x10000011), (keyctl,)]
    assert {verdict(machine, arch, *call) for call in calls} == {"EPERM"}
    assert verdict(machine, arch, 425) == verdict(machine, arch, 0x40000000 + make_socket) == "ENOSYS"
    assert verdict(machine, 0x40000003, read) == "kill"

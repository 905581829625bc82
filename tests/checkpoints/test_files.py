"""What snapshots cover, and what a rollback does to files."""

import mmap
import os
import shutil
import subprocess
import time
from contextlib import closing

import pytest

from hermes_tui.checkpoints import rules, scanner, workspace
from hermes_tui.checkpoints.state import AgentState, CheckpointDraft
from hermes_tui.checkpoints.tracker import Tracker
from hermes_tui.checkpoints.workspace import CheckpointWorkspace
from tests.checkpoints.rig import picture, texts, write

SMALL = {"max_file_mb": 0.001}


def skipped(rig):
    return dict(rig.manager.coverage(rig.manager.find("start")).skipped)


def test_what_a_shell_changed_goes_back(either_scan, rig, folder):
    write(folder, {"a.txt": "one\n", "gone.txt": "bye", "run.sh": "", "sub/.git/HEAD": "ref", "sub/code.py": "x"})
    (folder / "link").symlink_to("a.txt")
    rig.save()
    start = picture(folder)
    script = """echo two > a.txt; rm gone.txt; mkdir -p new/deep; echo > new/deep/f; chmod +x run.sh
                ln -sfn /nowhere link; mv sub/code.py sub/moved.py"""
    with rig.call():
        subprocess.run(script, shell=True, cwd=folder, check=True)
    end = picture(folder)
    rig.rollback()
    assert picture(folder) == start
    rig.undo()
    assert picture(folder) == end


def test_the_users_edits_stay_and_a_shared_file_is_a_conflict(rig, folder):
    write(folder, dict.fromkeys("ABC", "old"))
    rig.save()
    with rig.call():
        write(folder, dict.fromkeys("AB", "agent"))
    write(folder, dict.fromkeys("BC", "user"))
    plan = rig.plan()
    assert ([step.path for step in plan.steps], [c.change.path for c in plan.conflicts]) == (["A"], ["B"])
    assert "-user\n" in rig.manager.diff(plan.conflicts[0].change, plan)
    rig.rollback()
    assert [(folder / name).read_text() for name in "ABC"] == ["old", "user", "user"]
    rig.rollback(chosen=["B"])
    assert (folder / "B").read_text() == "old"
    rig.undo()
    assert (folder / "B").read_text() == "user"
    assert [c.change.path for c in rig.plan().conflicts] == ["B"]


def test_a_users_edit_from_before_the_agents_is_what_comes_back(either_scan, rig, folder):
    write(folder, {"a": "old"})
    rig.auto("prompt")
    rig.save()
    write(folder, {"a": "use"})  # the same size, and within one tick of the clock
    with rig.call():
        write(folder, {"a": "age"})
    rig.rollback()
    assert (folder / "a").read_text() == "use"


def test_an_edit_after_the_preview_is_kept(rig, folder):
    rig.save()
    with rig.call():
        write(folder, {"new/a": "agent"})
    plan = rig.plan()
    write(folder, {"new/a": "user"})
    assert dict(rig.apply(plan).left)["new/a"] == "changed after the preview"
    assert (folder / "new/a").read_text() == "user"


def test_a_file_tool_is_not_blamed_for_what_changed_beside_it(rig, folder):
    rig.save()
    with rig.call(folder / "d/mine"):
        write(folder, {"d/mine": "agent", "theirs": "user"})
    rig.rollback()
    assert list(picture(folder)) == ["theirs"]


def test_a_large_file_is_copied_on_the_way_back_or_left(make_rig, folder):
    write(folder, {"big": "x" * 2000, "grows": "small"})
    rig = make_rig(limits=SMALL)
    rig.save()
    with rig.call():
        write(folder, {"big": "x" * 2001, "made": "y" * 2000, "grows": "z" * 2000})
    assert skipped(rig) == {"big": "too large"}
    assert dict(rig.rollback().left) == {"big": "too large"}
    assert {path: len(content) for path, (_, content) in picture(folder).items()} == {"big": 2001, "grows": 5}
    rig.undo()
    assert [(folder / name).read_text() for name in ("made", "grows")] == ["y" * 2000, "z" * 2000]


def test_small_ignored_files_are_covered_and_generated_folders_are_not(rig, folder):
    ignore = "\ufeff.env\r\n*.bin\r\ndist/\r\ndata/\r\n.vscode/\r\n\\\r\n"
    write(folder, {".gitignore": ignore, ".env": "K=1", "model.bin": "x" * 1_100_000, ".vscode/s.json": "{}"})
    write(folder, dict.fromkeys(["node_modules/p/i.js", "dist/app.js", "src/build/tool.py", "env/pyvenv.cfg"], ""))
    write(folder, {f"data/{n}": "" for n in range(1001)})
    os.mkfifo(folder / "pipe")
    rig.save()
    assert set(skipped(rig)) == {"model.bin", "node_modules", "dist", "env", "data", "pipe"}
    assert rig.manager.coverage(rig.manager.find("start")).files == 4


def test_any_file_that_a_file_tool_touches_is_covered_from_then_on(rig, folder):
    write(folder, {"node_modules/p/index.js": "old"})
    rig.save()
    start = picture(folder)
    for name in ("node_modules/p/index.js", "node_modules/q/new.js", "dist/new.js"):
        with rig.call(folder / name):
            write(folder, {name: "patched"})
    with rig.call(folder / "plain"):
        write(folder, {"plain": "new"})
    with rig.call():
        write(folder, {"node_modules/p/index.js": "by the shell", "dist/new.js": "by the shell"})
    assert "plain" not in rig.tracker.snapshots.workspace.touched
    rig.rollback()
    assert picture(folder) == start


def test_no_link_is_followed_out_of_the_folder(rig, folder, tmp_path):
    outside = tmp_path / "outside"
    write(outside, {"a": "private"})
    write(folder, {"d/a": "old"})
    (folder / "out").symlink_to(outside)
    rig.save()
    with rig.call():
        (folder / "d/a").unlink()
    (folder / "d").rmdir()
    (folder / "d").symlink_to(outside)
    rig.rollback(chosen=["d/a"])
    assert (outside / "a").read_text() == "private"
    assert b"private" not in b"".join(data for (data,) in rig.manager.store.rows("SELECT data FROM objects"))


def test_an_unreadable_file_is_skipped_and_not_taken_for_absent(rig, folder, monkeypatch):
    write(folder, {"locked": "secret"})
    real = os.open

    def refusing(path, *arguments, **more):
        if path == "locked":
            raise PermissionError(13, "Permission denied")
        return real(path, *arguments, **more)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refusing)
        rig.save()
    assert skipped(rig) == {"locked": "unreadable"}
    rig.restore_files(chosen=["locked"])
    assert (folder / "locked").read_text() == "secret"


@pytest.mark.parametrize(("limits", "cause"), [({"max_files": 20}, "20 files"), ({"max_total_mb": 0.002}, "0.002 MB")])
def test_past_a_limit_only_touched_files_are_covered(make_rig, folder, limits, cause):
    write(folder, {f"d{n % 5}/{n}": str(n) * 100 for n in range(30)})
    rig = make_rig(limits=limits)
    assert cause in rig.save().snapshot.note
    assert rig.manager.storage_info().objects <= 1
    with rig.call(folder / "d0/0"):
        write(folder, {"d0/0": "tool"})
    with rig.call():
        write(folder, {"d1/1": "shell"})
    assert "what commands changed" in dict(rig.rollback().left)
    assert [(folder / name).read_text() for name in ("d0/0", "d1/1")] == ["0" * 100, "shell"]


@pytest.mark.parametrize("name", ["d{0}/f", "a/b/{0}", "{0}"])
def test_a_folder_at_the_limit_of_files_is_covered(make_rig, folder, name):
    write(folder, {name.format(n): "x" for n in range(20)})
    (folder / "empty").mkdir()
    rig = make_rig(limits={"max_files": 20})
    assert rig.manager.coverage(rig.save()).files == 20
    write(folder, {name.format(20): "x"})
    assert "over 20 files" in make_rig(limits={"max_files": 20}).save().snapshot.note


def test_a_new_folder_that_does_not_fit_leaves_the_rest_covered(make_rig, folder):
    write(folder, {"a": "old"})
    rig = make_rig(limits={"max_files": 20})
    rig.save()
    with rig.call():
        write(folder, {"a": "new", **{f"huge/{n}": "" for n in range(30)}})
    assert list(dict(rig.rollback().left)) == ["huge"]
    assert (folder / "a").read_text() == "old"


def test_a_folder_that_holds_the_home_leaves_it_out(make_rig, home):
    user = home.path.parent
    write(user, {"notes": "x"})
    rig = make_rig(folder=user)
    rig.save()
    assert rig.manager.coverage(rig.manager.find("start")).files == 1


def test_quiet_changes_are_seen(either_scan, rig, folder):
    write(folder, {"one/a": "old", "two/mapped": "old", "three/deep/a": "old"})
    (folder / "two/same").hardlink_to(folder / "one/a")
    rig.save()
    start = picture(folder)
    times = (folder / "one/a").stat()
    with rig.call():
        (folder / "two/same").write_text("new")
        os.utime(folder / "one/a", ns=(times.st_atime_ns, times.st_mtime_ns))
    with rig.call(), (folder / "two/mapped").open("r+b") as file, mmap.mmap(file.fileno(), 0) as view:
        view[:] = b"new"
    with rig.call():
        (folder / "three").rename(folder / "four")
    with rig.call():
        write(folder, {"four/deep/a": "new"})
    with rig.call():
        shutil.rmtree(folder / "four")
        write(folder, {"four/deep/b": "again"})
    with rig.call():
        write(folder, {"four/deep/c": "later"})
    rig.rollback()
    assert picture(folder) == start


def test_read_only_folders_are_put_back_and_stay_read_only(rig, folder):
    write(folder, {"locked/a": "old"})
    (folder / "locked").chmod(0o555)
    rig.save()
    start = picture(folder)
    with rig.call():
        script = "chmod u+w locked; echo new | tee locked/a locked/b; mkdir made; touch made/c; chmod 555 locked made"
        subprocess.run(script, shell=True, cwd=folder, check=True)
    rig.rollback()
    assert picture(folder) == start


def test_a_deleted_folder_comes_back_whole(either_scan, rig, folder):
    write(folder, {"d/a": "old"})
    rig.save()
    start = picture(folder)
    with rig.call():
        shutil.rmtree(folder)
    rig.rollback()
    assert picture(folder) == start


def test_the_next_process_reads_only_what_changed(rig, folder, monkeypatch):
    write(folder, {f"d/{n}": str(n) for n in range(200)})
    with monkeypatch.context() as patch:
        patch.setattr(scanner.time, "time_ns", lambda: 2**62)  # long after the files were written
        rig.save()
    write(folder, {"d/7": "changed"})
    workspace = CheckpointWorkspace(rig.manager.store, str(folder))
    workspace.snapshot()
    assert workspace.scanners["files"].reads == 1


def test_restoring_files_asks_about_the_users_edits_and_keeps_their_new_files(rig, folder):
    write(folder, {"agents": "old", "users": "old", "lost/a": "old"})
    rig.save()
    with rig.call():
        write(folder, {"agents": "new", "made": "new"})
    write(folder, {"users": "new", "added/b": "new"})
    shutil.rmtree(folder / "lost")
    rig.restore_files(only=["agents"])
    assert [(folder / name).read_text() for name in ("agents", "made")] == ["old", "new"]
    assert list(dict(rig.restore_files().left)) == ["users"]
    rig.restore_files(chosen=["users"])
    files = {path: content for path, (_, content) in picture(folder).items() if content}
    assert files == {"agents": b"old", "users": b"old", "lost/a": b"old", "added/b": b"new"}


def test_later_sessions_are_undone_but_not_one_that_ran_alongside(make_rig, folder):
    first = make_rig()
    alongside = make_rig()
    first.save()
    later = make_rig()
    for rig, name in ((first, "first"), (alongside, "alongside"), (later, "later")):
        with rig.call():
            write(folder, {name: name})
    with first.call(), alongside.call(folder / "during"):
        write(folder, {"during": "during"})
    first.rollback()
    assert set(picture(folder)) == {"alongside", "during"}


def test_a_huge_gitignore_is_not_read(tmp_path):
    for padding, is_ignored in ((0, True), (rules.MAX_GITIGNORE_BYTES, False)):
        (tmp_path / ".gitignore").write_text("a\n" + "#" * padding)
        assert rules.IgnoreRules(None, str(tmp_path), "").match("a") == is_ignored


def test_a_closing_session_does_not_parse_a_large_cache(rig, folder, monkeypatch):
    write(folder, {"a.txt": "one"})
    rig.save()
    monkeypatch.setattr(workspace, "LARGE_CACHE_BYTES", 0)
    monkeypatch.setattr(scanner, "_cache_from_json", lambda fields: pytest.fail("it was parsed"))
    with closing(Tracker(rig.manager.config, "other", str(folder), should_cancel=lambda files: True)) as tracker:
        tracker.save([CheckpointDraft("prompt", time.time(), None, AgentState())])
        tracker.snapshots.take_if_due()
    assert "before its snapshot of the folder was ready" in rig.manager.checkpoints()[-1].snapshot.note


@pytest.mark.parametrize("way", ["write", "replace"])
def test_a_file_that_the_user_renamed_and_renamed_back_loses_the_edits_under_both_names(rig, folder, way):
    lines = [f"line {number}\n" for number in range(8)]
    write(folder, {"a": "".join(lines)})
    rig.save()
    with rig.traced() as command:
        command.write("a", "".join(["first edit\n", *lines[1:]]))
    (folder / "a").rename(folder / "b")
    with rig.traced() as command:
        getattr(command, way)("b", "".join(["first edit\n", *lines[1:-1], "second edit\n"]))
    (folder / "b").rename(folder / "a")
    assert not rig.rollback().left
    assert texts(folder) == {"a": "".join(lines)}


@pytest.mark.parametrize("way", ["write", "replace"])
def test_a_copy_under_the_old_name_loses_the_edit_when_the_renamed_file_is_deleted(rig, folder, way):
    lines = [f"line {number}\n" for number in range(8)]
    own = [*lines[1:4], "the user's line\n", *lines[5:]]
    write(folder, {"a": "".join(lines)})
    rig.save()
    with rig.traced() as command:
        command.write("a", "".join(["first edit\n", *lines[1:]]))
    (folder / "a").rename(folder / "b")
    write(folder, {"a": "".join(["first edit\n", *own])})
    with rig.traced() as command:
        getattr(command, way)("b", "".join(["first edit\n", *lines[1:-1], "second edit\n"]))
    (folder / "b").unlink()
    rig.rollback()
    assert texts(folder) == {"a": "".join([lines[0], *own])}

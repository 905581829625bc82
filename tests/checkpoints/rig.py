"""A session whose calls are plain functions, recorded as the gate would have it."""

import os
import stat
import subprocess
import time
from contextlib import contextmanager

import yaml

from hermes_tui.checkpoints.contents import digest
from hermes_tui.checkpoints.manager import CheckpointManager
from hermes_tui.checkpoints.plan import RestoreRequest
from hermes_tui.checkpoints.restore import apply_restore, plan_restore
from hermes_tui.checkpoints.state import AgentState, CheckpointDraft
from hermes_tui.checkpoints.tracker import Tracker
from hermes_tui.config.load import load_config
from hermes_tui.core.items import Mark
from hermes_tui.store.log import SessionLog
from hermes_tui.store.sessions import new_session


class Rig:
    def __init__(self, home, folder, session="", config=None, **settings):
        if settings:
            home.config.write_text(yaml.safe_dump({"checkpoint": settings}))
        self.home = home
        self.folder = folder
        self.config = config or load_config(home)
        self.manager = CheckpointManager(self.config, folder)
        self.log = self.manager.log(session) or SessionLog(self.manager.database, new_session(folder, "cli"))
        if not session:
            self.log.append(Mark("start"))
        self.tracker = Tracker(self.config, self.log.id, str(folder), lambda _: False)

    @contextmanager
    def call(self, *paths, kind="tool"):
        """With no paths, like a shell command."""
        call = object()
        self.tracker.begin([], call, paths or None)
        yield
        self.tracker.end([self.draft(kind)] if kind else [], call, time.time_ns())
        self.catch_up()

    @contextmanager
    def traced(self, kind="tool"):
        """Run a traced command. It changes files through the `Traced` that this yields."""
        call = object()
        command = self.job()
        self.tracker.begin([], call, ())
        yield command
        command.pause()
        self.tracker.end([self.draft(kind)] if kind else [], call, time.time_ns())
        self.catch_up()

    @contextmanager
    def users_command(self):
        self.tracker.begin_user_command(call := object(), time.time_ns())
        yield
        self.tracker.end_user_command(call, time.time_ns())

    def job(self):
        return Traced(self.tracker, self.folder)

    def catch_up(self):
        """Do what the recorder does in the background."""
        self.tracker.copy_results()
        self.tracker.snapshots.take_if_due()

    def draft(self, kind, at=None):
        return CheckpointDraft(kind, at or time.time(), self.log.info.leaf, AgentState())

    def auto(self, kind, at=None):
        self.tracker.save([self.draft(kind, at)])
        self.catch_up()

    def save(self, name="start"):
        return self.manager.save(name, session=self.log.id)

    def plan(self, name="start", action="rollback", **more):
        return plan_restore(self.manager, RestoreRequest(action, name, **more))

    def apply(self, plan, chosen=(), kept=()):
        return apply_restore(self.manager, plan, chosen, kept)

    def rollback(self, name="start", chosen=()):
        return self.apply(self.plan(name), chosen)

    def undo(self):
        return self.apply(self.plan(action="undo"))

    def restore_files(self, name="start", chosen=(), only=()):
        return self.apply(self.plan(name, "restore", conversation=False, files=True, only=tuple(only)), chosen)

    def close(self):
        self.tracker.close()
        self.manager.close()


class Traced:
    """Makes system calls as the tracer does: each after it has told the log."""

    def __init__(self, tracker, folder):
        self.tracker = tracker
        self.log = tracker.writes
        self.folder = folder

    def about_to_change(self, name):
        path = str(self.folder / name)
        (self.log.before_change if os.path.lexists(path) else self.log.before_creation)(path)
        return self.folder / name

    def mkdir(self, name):
        for path in reversed([self.folder / name, *(self.folder / name).parents]):
            if not path.exists():
                self.about_to_change(path).mkdir()

    def write(self, name, content):
        self.mkdir((self.folder / name).parent)
        self.about_to_change(name).write_bytes(content.encode() if isinstance(content, str) else content)

    def replace(self, name, content):
        """Save as `sed -i` does."""
        self.write(draft := (self.folder / name).with_name("sedAb12"), content)
        draft.chmod((self.folder / name).stat().st_mode)
        self.move(draft, name)

    def remove(self, name):
        path = self.folder / name
        is_folder = path.is_dir() and not path.is_symlink()
        for child in sorted(path.iterdir()) if is_folder else ():
            self.remove(child)
        self.about_to_change(name)
        path.rmdir() if is_folder else path.unlink()

    def move(self, source, target):
        with self.log.moving(str(self.folder / source), str(self.folder / target)):
            (self.folder / source).rename(self.folder / target)

    def pause(self, *still_open):
        self.log.writes_paused([str(self.folder / name) for name in still_open])
        self.tracker.copy_results()


class Untraced(Traced):
    """Changes files and tells nobody, as the user does and as a command outside the sandbox does."""

    def __init__(self, folder):
        self.folder = folder

    def about_to_change(self, name):
        return self.folder / name

    def move(self, source, target):
        (self.folder / source).rename(self.folder / target)

    def pause(self):
        pass


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def picture(folder, skip=""):
    """Everything that a rollback must get right, by path."""
    found = {}
    for top, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != skip]
        for path in (folder / top / name for name in (*folders, *files)):
            mode = path.lstat().st_mode
            content = str(path.readlink()) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(folder))] = (mode, content)
    return found


def damage(store, data):
    """Flip a bit in the stored copy of some content."""
    name = store.codec.row_key(digest(data))
    ((stored,),) = store.rows("SELECT data FROM objects WHERE id = ?", [name])
    store.rows("UPDATE objects SET data = ? WHERE id = ?", [stored[:-1] + bytes([stored[-1] ^ 1]), name])


def texts(folder):
    """The text of each file, outside git's own folder."""
    found = {path: content for path, (mode, content) in picture(folder).items() if stat.S_ISREG(mode)}
    return {path: content.decode() for path, content in found.items() if ".git" not in path.split("/")}


def shell(folder, script):
    return subprocess.run(["bash", "-ec", script], cwd=folder, check=True, capture_output=True, text=True).stdout


def git_view(folder):
    """A repository as git itself reports it, with the working tree."""
    script = """git rev-parse --symbolic-full-name HEAD; git for-each-ref; git ls-files --stage
                git stash list --format='%H %s'; git --no-optional-locks status"""
    return shell(folder, script), texts(folder)

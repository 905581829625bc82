"""Does the sandbox's writes for it: each call that would change a file is checked, logged and then made here.

Letting the kernel go on with a checked call would be no guard, since another thread could change the path first.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from hermes_tui.backends.sandbox.devices import Devices
from hermes_tui.backends.sandbox.git_guard import (
    MAX_CHECKED_BYTES,
    Change,
    GitGuard,
    GitWriteRefused,
    read_checked,
    write_checked,
)
from hermes_tui.backends.sandbox.listener import Call, Descriptor, Listener, libc
from hermes_tui.backends.sandbox.paths import CURRENT_FOLDER, Location, Resolver
from hermes_tui.backends.sandbox.supervision import Reporter
from hermes_tui.backends.sandbox.tracer import Handler, Outcome, Result, Tracer
from hermes_tui.backends.sandbox.write_rules import WriteRules
from hermes_tui.core.errors import CannotSave

CALLS = (
    *("open", "creat", "openat", "truncate", "mkdir", "mkdirat", "mknod", "mknodat", "rmdir", "unlink", "unlinkat"),
    *("rename", "renameat", "renameat2", "link", "linkat", "symlink", "symlinkat"),
    *("chmod", "fchmod", "fchmodat", "fchmodat2", "umask"),
)
# Read-only mounts stop these, and Landlock does not.
ATTRIBUTE_CALLS = ("chown", "fchown", "lchown", "fchownat", "utimensat")
_NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW, _EMPTY_PATH = 0x100, 0x200, 0x400, 0x1000  # These are the AT_ flags.
_NO_REPLACE = 1
_UNCHANGED = 0xFFFFFFFF  # As an owner or a group, this leaves it as it is.
_TIMES_BYTES = 32
_HERE = CURRENT_FOLDER
_TRIED_IN_PASSING = ("/proc/", "/sys/", "/tmp/hsperfdata_")  # Programs do without these, and without bytecode.


class FileCalls:
    def __init__(
        self, listener: Listener, resolver: Resolver, rules: WriteRules, tracer: Tracer, reporter: Reporter
    ) -> None:
        self._listener = listener
        self._resolver = resolver
        self._rules = rules
        self._tracer = tracer
        self._reporter = reporter
        self._git = GitGuard(resolver.reach, rules.is_writable)
        self._devices = Devices(resolver)
        self._own_umask = _umask_of(os.getpid())
        self._last_umask: tuple[int, int] | None = None  # This is a pid with its umask, once any command has set one.
        self._drafts: dict[str, _Draft] = {}  # The key is the path of a file of git's that a command has opened.
        self._skips_copy = False
        self._logged_as_new = ""  # The call that is being handled is about to create this path.

    def handlers(self) -> dict[str, Handler]:
        """Return a handler for each call. The older calls are the newer ones, starting at the current folder."""
        creating = os.O_CREAT | os.O_WRONLY | os.O_TRUNC
        calls: dict[str, Callable[..., Result]] = {
            "open": lambda pid, path, flags, mode, *_: self._open(pid, _HERE, path, flags, mode),
            "creat": lambda pid, path, mode, *_: self._open(pid, _HERE, path, creating, mode),
            "openat": self._open,
            "truncate": self._truncate,
            "mkdir": lambda pid, path, mode, *_: self._mkdir(pid, _HERE, path, mode),
            "mkdirat": self._mkdir,
            "mknod": lambda pid, path, mode, *_: self._mknod(pid, _HERE, path, mode),
            "mknodat": self._mknod,
            "rmdir": lambda pid, path, *_: self._unlink(pid, _HERE, path, _REMOVE_FOLDER),
            "unlink": lambda pid, path, *_: self._unlink(pid, _HERE, path, 0),
            "unlinkat": self._unlink,
            "rename": lambda pid, old, new, *_: self._rename(pid, _HERE, old, _HERE, new, 0),
            "renameat": lambda pid, *arguments: self._rename(pid, *arguments[:4], 0),
            "renameat2": self._rename,
            "link": lambda pid, old, new, *_: self._link(pid, _HERE, old, _HERE, new, 0),
            "linkat": self._link,
            "symlink": lambda pid, text, path, *_: self._symlink(pid, text, _HERE, path),
            "symlinkat": self._symlink,
            "chmod": lambda pid, path, mode, *_: self._chmod(pid, _HERE, path, mode, 0),
            "fchmod": self._fchmod,
            "fchmodat": lambda pid, folder, path, mode, *_: self._chmod(pid, folder, path, mode, 0),
            "fchmodat2": self._chmod,
            "umask": self._set_umask,
            "chown": lambda pid, path, user, group, *_: self._chown(pid, _HERE, path, user, group, 0),
            "lchown": lambda pid, path, user, group, *_: self._chown(pid, _HERE, path, user, group, _NO_FOLLOW),
            "fchown": lambda pid, number, user, group, *_: self._chown(pid, number, 0, user, group, 0),
            "fchownat": self._chown,
            "utimensat": self._set_times,
        }
        return {name: self._handler(function) for name, function in calls.items()}

    def make_socket_file(self, call: Call, path: str, bind: Callable[[Location, int], None]) -> Result:
        """Have `bind` make a socket with the given mode, if a new file is allowed at that path."""

        def make(pid: int, *_: int) -> Result:
            with self._resolver.locate(pid, _HERE, path) as target:
                if target.status:
                    return -errno.EADDRINUSE
                self._prepare(target, "replace")
                bind(target, self._masked(pid, 0o777))
            return 0

        return self._handler(make)(call)

    def apply_drafts(self) -> None:
        """Put what commands have written to git's checked files in its place, if it passes."""
        for path, draft in list(self._drafts.items()):
            with suppress(OSError):
                if (content := os.pread(draft.fd, MAX_CHECKED_BYTES + 1, 0)) != draft.content:
                    draft.content = content
                    self._apply_draft(path, draft)
            if not os.access(f"/proc/{draft.pid}/cwd", os.F_OK):
                os.close(self._drafts.pop(path).fd)

    def close(self) -> None:
        self._git.close()

    def _handler(self, function: Callable[..., Result]) -> Handler:
        def handle(call: Call) -> Result:
            if self._drafts:
                self.apply_drafts()
            self._logged_as_new = ""
            try:
                return function(call.pid, *call.arguments)
            except FileExistsError:
                if not (self._logged_as_new and self._tracer.log):
                    raise
                self._tracer.log.creation_failed(self._logged_as_new)
                return Outcome.RETRY
            except GitWriteRefused as refusal:
                self._report(os.getsid(call.pid), refusal)
                return -errno.EROFS
            except CannotSave as error:
                return self._without_copy(call, error, handle)

        return handle

    def _without_copy(self, call: Call, error: CannotSave, handle: Handler) -> Result:
        if (answer := self._reporter.may_skip_copy(os.getsid(call.pid))) is None:
            return self._reporter.ask_to_skip_copy(os.getsid(call.pid), error)
        if not answer or self._skips_copy:
            self._report(
                os.getsid(call.pid), GitWriteRefused(error.path, f"no copy can be kept for a rollback ({error})")
            )
            return -errno.EACCES
        self._skips_copy = True
        try:
            return handle(call)
        finally:
            self._skips_copy = False

    def _report(self, command: int, refusal: GitWriteRefused) -> None:
        path, reason = refusal.args
        if "/__pycache__" not in path and not path.startswith(_TRIED_IN_PASSING):
            self._reporter.blocked(command, f"changing {path}: {reason}")

    # The steps that the calls share

    def _locate(self, pid: int, folder: int, address: int, *, follow: bool = False) -> Location:
        return self._resolver.locate(pid, folder, self._listener.read_path(pid, address), follow=follow)

    def _prepare(self, target: Location, change: Change) -> None:
        """Raise unless the change is allowed, and have the log save what it would replace."""
        if target.ends_in_slash and not target.status and change != "mkdir":
            raise OSError(errno.EISDIR if change == "write" else errno.ENOENT, "")
        self._rules.check(target, change)
        self._git.check(target.path, change)
        self._save(target)

    def _save(self, target: Location) -> None:
        if (log := self._tracer.log) and target.path.startswith(self._rules.logged):
            self._tracer.note_write()
            self._logged_as_new = "" if target.status else target.path
            (log.before_change if target.status else log.before_creation)(target.path, without_copy=self._skips_copy)

    def _masked(self, pid: int, mode: int) -> int:
        """Apply the caller's umask."""
        if self._last_umask and self._last_umask[0] != pid:
            self._last_umask = (pid, _umask_of(pid))
        return mode & 0o7777 & ~(self._last_umask[1] if self._last_umask else self._own_umask)

    def _mend_mode(self, target: Location, mode: int) -> None:
        """Put back the bits that this process's own umask took from a new file."""
        if mode & self._own_umask:
            _change_mode(target, mode | os.lstat(target.handle).st_mode & stat.S_ISGID)

    # The calls

    def _open(self, pid: int, folder: int, address: int, flags: int, mode: int, *_: int) -> Result:
        flags &= 0x7FFFFFFF
        is_exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        with self._locate(pid, folder, address, follow=not (is_exclusive or flags & os.O_NOFOLLOW)) as target:
            if flags & os.O_TMPFILE == os.O_TMPFILE:
                return self._open_nameless(target, flags, self._masked(pid, mode))
            if target.status is None and not flags & os.O_CREAT:
                return -errno.ENOENT
            if target.status and is_exclusive:
                return -errno.EEXIST
            if target.status is None or (target.kind == stat.S_IFREG and target.status.st_nlink):
                return self._open_file(pid, target, flags, self._masked(pid, mode))
            return self._open_special(pid, target, flags)

    def _open_file(self, pid: int, target: Location, flags: int, mode: int) -> Result:
        if self._git.is_checked(target.path):
            return self._open_draft(pid, target, flags)
        self._prepare(target, "write")
        if target.status:
            mode = target.status.st_mode
            fd = _open(target, flags)
        else:  # If the log knows the file as new, it must not be one that somebody else has just made.
            only_new = os.O_EXCL if self._logged_as_new else 0
            fd = os.open(target.name, flags | os.O_NOFOLLOW | only_new, mode, dir_fd=target.fd)
            if mode & self._own_umask:
                os.fchmod(fd, mode)
        return Descriptor(fd, bool(flags & os.O_CLOEXEC), bool(mode & 0o111))

    def _open_nameless(self, folder: Location, flags: int, mode: int) -> Result:
        if not self._rules.is_writable(folder.path):
            raise GitWriteRefused(folder.path, self._rules.why_not(folder.path))
        return Descriptor(_open(folder, flags, mode), bool(flags & os.O_CLOEXEC))

    def _open_special(self, pid: int, target: Location, flags: int) -> Result:
        """Open a device, a pipe or a file that has no name any more. None of them has anything to save."""
        if target.kind == stat.S_IFCHR:
            return Descriptor(self._devices.open(pid, target, flags), bool(flags & os.O_CLOEXEC))
        if target.kind not in (stat.S_IFIFO, stat.S_IFREG):
            return -{stat.S_IFDIR: errno.EISDIR, stat.S_IFLNK: errno.ELOOP}.get(target.kind, errno.ENXIO)
        if target.kind == stat.S_IFIFO and target.path[0] == "/":
            self._rules.check(target, "write")
        try:
            fd = _open(target, flags | os.O_NONBLOCK)
        except OSError as error:
            if error.errno == errno.ENXIO and not flags & os.O_NONBLOCK:  # The pipe has no reader yet.
                return Outcome.RETRY
            raise
        os.set_blocking(fd, not flags & os.O_NONBLOCK)
        return Descriptor(fd, bool(flags & os.O_CLOEXEC))

    def _open_draft(self, pid: int, target: Location, flags: int) -> Result:
        """Give the caller a file in memory in place of a checked one. Its content is checked at the next call."""
        self._rules.check(target, "write")
        self._save(target)
        content = read_checked(target.handle) if target.status and not flags & os.O_TRUNC else b""
        if not target.status:
            write_checked(target.handle, b"")
        draft = _Draft(os.open("/dev/shm", os.O_TMPFILE | os.O_RDWR, 0o600), pid, content)
        os.pwrite(draft.fd, content, 0)
        fcntl.fcntl(draft.fd, fcntl.F_SETFL, flags & os.O_APPEND)
        if replaced := self._drafts.pop(target.path, None):
            os.close(replaced.fd)
        self._drafts[target.path] = draft
        return Descriptor(os.dup(draft.fd), bool(flags & os.O_CLOEXEC))

    def _apply_draft(self, path: str, draft: _Draft) -> None:
        try:
            with self._resolver.locate(draft.pid, _HERE, path) as target:
                self._replace_checked(target, draft.content)
        except GitWriteRefused as refusal:
            self._report(draft.command, refusal)
        except CannotSave as error:
            self._report(draft.command, GitWriteRefused(path, str(error)))

    def _replace_checked(self, target: Location, content: bytes) -> None:
        self._rules.check(target, "write")
        self._git.check_content(target.path, read_checked(target.handle) if target.status else b"", content)
        self._save(target)
        write_checked(target.handle, content)

    def _truncate(self, pid: int, address: int, size: int, *_: int) -> Result:
        with self._locate(pid, _HERE, address, follow=True) as target:
            if target.kind != stat.S_IFREG or size >> 63:
                return -errno.EINVAL if target.status else -errno.ENOENT
            self._prepare(target, "write")
            with os.fdopen(_open(target, os.O_WRONLY), "wb", 0) as file:
                file.truncate(size)
        return 0

    def _mkdir(self, pid: int, folder: int, address: int, mode: int, *_: int) -> Result:
        with self._locate(pid, folder, address) as target:
            if target.status:
                return -errno.EEXIST
            self._prepare(target, "mkdir")
            os.mkdir(target.name, mode := self._masked(pid, mode), dir_fd=target.fd)
            self._mend_mode(target, mode)
        return 0

    def _mknod(self, pid: int, folder: int, address: int, mode: int, *_: int) -> Result:
        kind = stat.S_IFMT(mode & 0xFFFF)
        with self._locate(pid, folder, address) as target:
            if target.status or kind in (stat.S_IFCHR, stat.S_IFBLK):
                return -errno.EEXIST if target.status else -errno.EPERM
            self._prepare(target, "replace")
            os.mknod(target.name, kind | (mode := self._masked(pid, mode)), dir_fd=target.fd)
            self._mend_mode(target, mode)
        return 0

    def _symlink(self, pid: int, text_address: int, folder: int, address: int, *_: int) -> Result:
        text = self._listener.read_path(pid, text_address)
        with self._locate(pid, folder, address) as target:
            if target.status:
                return -errno.EEXIST
            self._prepare(target, "replace")
            os.symlink(text, target.name, dir_fd=target.fd)
        return 0

    def _unlink(self, pid: int, folder: int, address: int, flags: int, *_: int) -> Result:
        with self._locate(pid, folder, address) as target:
            if not target.status:
                return -errno.ENOENT
            if (target.kind == stat.S_IFDIR) != bool(flags & _REMOVE_FOLDER):
                return -errno.ENOTDIR if flags & _REMOVE_FOLDER else -errno.EISDIR
            if flags & _REMOVE_FOLDER and _has_entries(target):  # Git tries this in passing, on protected ones too.
                return -errno.ENOTEMPTY
            self._rules.check(target, "replace")
            self._save(target)
            (os.rmdir if flags & _REMOVE_FOLDER else os.unlink)(target.name, dir_fd=target.fd)
        return 0

    def _rename(self, pid: int, old_folder: int, old: int, new_folder: int, new: int, flags: int, *_: int) -> Result:
        if flags & 0xFFFFFFFF & ~_NO_REPLACE:  # Callers know this answer from file systems that cannot swap two names.
            return -errno.EINVAL
        with self._locate(pid, old_folder, old) as source, self._locate(pid, new_folder, new) as target:
            if not source.status or (target.status and flags & _NO_REPLACE):
                return -errno.EEXIST if source.status else -errno.ENOENT
            if target.ends_in_slash and source.kind != stat.S_IFDIR:
                return -errno.ENOTDIR
            self._rules.check(source, "replace")
            self._rules.check(target, "mkdir" if source.kind == stat.S_IFDIR else "write", is_rename=True)
            if self._rules.root_of(source.path) != self._rules.root_of(target.path):
                return -errno.EXDEV  # The caller copies and deletes, which the log can follow.
            if source.kind == stat.S_IFREG and self._git.is_checked(target.path):
                return self._rename_checked(source, target)
            self._git.check(target.path, "replace")
            if source.kind == stat.S_IFDIR:
                self._git.check_rename(source.path, target.path)
            with self._moving(source.path, target.path):
                os.rename(source.name, target.name, src_dir_fd=source.fd, dst_dir_fd=target.fd)
        return 0

    def _rename_checked(self, source: Location, target: Location) -> Result:
        self._save(source)
        self._replace_checked(target, read_checked(source.handle))
        if source.path != target.path:
            os.unlink(source.name, dir_fd=source.fd)
        return 0

    def _moving(self, source: str, target: str) -> AbstractContextManager[None]:
        if not (self._tracer.log and source.startswith(self._rules.logged)):
            return nullcontext()
        self._tracer.note_write()
        return self._tracer.log.moving(source, target, without_copy=self._skips_copy)

    def _link(self, pid: int, old_folder: int, old: int, new_folder: int, new: int, flags: int, *_: int) -> Result:
        with self._operand(pid, old_folder, old, flags, bool(flags & _FOLLOW)) as source:  # noqa: SIM117
            with self._locate(pid, new_folder, new) as target:
                if target.status or not source.status:
                    return -errno.EEXIST if source.status else -errno.ENOENT
                self._rules.check(target, "replace")
                if self._rules.root_of(source.path) != self._rules.root_of(target.path):
                    return -errno.EXDEV
                if source.status.st_nlink:  # The new name would be a way to change it.
                    self._prepare(source, "write")
                self._prepare(target, "replace")
                os.link(source.handle, target.name, dst_dir_fd=target.fd, follow_symlinks=not source.name)
        return 0

    def _chmod(self, pid: int, folder: int, address: int, mode: int, flags: int, *_: int) -> Result:
        with self._operand(pid, folder, address, flags, not flags & _NO_FOLLOW) as target:
            return self._set_mode(target, mode & 0o7777)

    def _fchmod(self, pid: int, number: int, mode: int, *_: int) -> Result:
        with self._resolver.descriptor(pid, number & 0xFFFFFFFF) as target:
            return self._set_mode(target, mode & 0o7777)

    def _set_mode(self, target: Location, mode: int) -> Result:
        if not target.status:
            return -errno.ENOENT
        if stat.S_IMODE(target.status.st_mode) == mode:
            return 0
        if target.status.st_nlink and target.path[0] == "/":
            self._prepare(target, "chmod")
        _change_mode(target, mode)
        return 0

    def _chown(self, pid: int, folder: int, address: int, user: int, group: int, flags: int, *_: int) -> Result:
        """Allow only what needs no privilege, which this process may have."""
        user &= _UNCHANGED
        group &= _UNCHANGED
        with self._attribute_target(pid, folder, address, flags) as pinned:
            status = Path(pinned).stat()
            groups = (_UNCHANGED, status.st_gid, os.getegid(), *os.getgroups())
            if user not in (_UNCHANGED, status.st_uid) or group not in groups:
                return -errno.EPERM
            if not stat.S_ISCHR(status.st_mode):  # A program that makes a terminal sets its group in passing.
                os.chown(pinned, -1, -1 if group == _UNCHANGED else group)
        return 0

    def _set_times(self, pid: int, folder: int, address: int, times_address: int, flags: int, *_: int) -> Result:
        times = self._listener.read(pid, times_address, _TIMES_BYTES) if times_address else None
        if times is not None and len(times) < _TIMES_BYTES:
            return -errno.EFAULT
        with self._attribute_target(pid, folder, address, flags) as pinned:
            return -ctypes.get_errno() if libc.utimensat(_HERE, pinned.encode(), times, 0) else 0

    @contextmanager
    def _attribute_target(self, pid: int, folder: int, address: int, flags: int) -> Iterator[str]:
        """Yield a path to a file whose owner or times may change. With no address, `folder` is the file itself."""
        if address:
            target = self._operand(pid, folder, address, flags, not flags & _NO_FOLLOW)
        else:
            target = self._resolver.descriptor(pid, folder & 0xFFFFFFFF)
        with target:
            if not target.status:
                raise OSError(errno.ENOENT, "")
            if target.status.st_nlink and target.path[0] == "/" and target.kind != stat.S_IFCHR:
                self._rules.check(target, "chmod")
            fd = _open(target, os.O_PATH)
        try:
            yield f"/proc/self/fd/{fd}"
        finally:
            os.close(fd)

    def _operand(self, pid: int, folder: int, address: int, flags: int, follow: bool) -> Location:
        if not (path := self._listener.read_path(pid, address)) and flags & _EMPTY_PATH:
            return self._resolver.descriptor(pid, folder & 0xFFFFFFFF)
        return self._resolver.locate(pid, folder, path, follow=follow)

    def _set_umask(self, pid: int, mask: int, *_: int) -> Result:
        self._last_umask = (pid, mask & 0o777)
        return Outcome.CONTINUE


class _Draft:
    def __init__(self, fd: int, pid: int, content: bytes) -> None:
        self.fd = fd
        self.pid = pid
        self.command = os.getsid(pid)
        self.content = content  # This is what was last checked.


def _open(target: Location, flags: int, mode: int = 0o600) -> int:
    """Open what is there, and never a link that has taken its place."""
    flags |= os.O_NOCTTY
    return os.open(target.handle, flags | os.O_NOFOLLOW if target.name else flags & ~os.O_NOFOLLOW, mode)


def _has_entries(folder: Location) -> bool:
    with suppress(OSError), os.scandir(folder.handle) as entries:
        return any(entries)
    return False


def _change_mode(target: Location, mode: int) -> None:
    fd = _open(target, os.O_PATH)
    try:
        if stat.S_ISLNK(os.fstat(fd).st_mode):
            raise OSError(errno.EOPNOTSUPP, "")
        os.chmod(f"/proc/self/fd/{fd}", mode)  # noqa: PTH101
    finally:
        os.close(fd)


def _umask_of(pid: int) -> int:
    found = re.search(rb"Umask:\s*(\d+)", Path(f"/proc/{pid}/status").read_bytes())
    return int(found[1], 8) if found else 0o022

"""Resolves a path as a sandboxed process would, and holds on to the result so that it cannot be swapped."""

from __future__ import annotations

import ctypes
import errno
import os
import re
import stat
import struct

from hermes_tui.backends.sandbox.listener import libc

CURRENT_FOLDER = -100  # This is AT_FDCWD.
MAX_LINKS = 40
_OPENAT2 = 437
_NO_SYMLINKS, _IN_ROOT = 0x04, 0x10
_FOLDER_FLAGS = os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC
_WITHOUT_LINKS = struct.pack("=QQQ", _FOLDER_FLAGS, 0, _IN_ROOT | _NO_SYMLINKS)
_WITH_LINKS = struct.pack("=QQQ", _FOLDER_FLAGS, 0, _IN_ROOT)
_HOW_SIZE = ctypes.c_size_t(len(_WITH_LINKS))
_STREAMS = {"/dev/stdin": "/dev/fd/0", "/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}
_OWN_DESCRIPTOR = re.compile(r"/(?:dev|proc/self|proc/thread-self)/fd/(\d{1,9})(/.*)?", re.DOTALL)


class Location:
    """A name in an open folder. With no name, `fd` is the file itself, which the caller named by a descriptor."""

    __slots__ = ("ends_in_slash", "fd", "kind", "name", "path", "status")

    def __init__(self, fd: int, name: str, path: str, ends_in_slash: bool = False) -> None:
        self.ends_in_slash = ends_in_slash
        self.fd = fd
        self.name = name
        self.path = path  # This has no link in it, apart from the last part.
        self.status: os.stat_result | None = None
        self.kind = 0  # This is one of `stat.S_IFREG` and its kin, or 0 if nothing is there.
        try:
            self.status = os.lstat(name, dir_fd=fd) if name else os.fstat(fd)
            self.kind = stat.S_IFMT(self.status.st_mode)
        except FileNotFoundError:
            pass
        except OSError:
            os.close(fd)
            raise

    def __enter__(self) -> Location:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    @property
    def handle(self) -> str:
        """A path by which this process reaches it."""
        return f"/proc/self/fd/{self.fd}/{self.name}" if self.name else f"/proc/self/fd/{self.fd}"


class Resolver:
    def __init__(self, root: int) -> None:
        """`root` is the sandbox's root folder, which has the sandbox's own mounts below it."""
        self._root = root

    def reach(self, path: str) -> str:
        """Return a path by which this process reaches one of the sandbox's that has no link in it."""
        return f"/proc/self/fd/{self._root}{path}"

    def locate(self, pid: int, folder: int, path: str, *, follow: bool = False) -> Location:
        """Resolve a path that starts at one of the process's open folders. `follow` applies to a link at its end."""
        if not path:
            raise OSError(errno.ENOENT, "")
        if path[0] != "/":
            path = f"{self._folder_of(pid, folder)}/{path}"
        for _ in range(MAX_LINKS):
            if path.startswith(("/dev/", "/proc/")) and (own := _OWN_DESCRIPTOR.fullmatch(_STREAMS.get(path, path))):
                if own[2]:
                    path = self._folder_of(pid, int(own[1])) + own[2]
                elif follow:
                    return self.descriptor(pid, int(own[1]))
            found = self._split(path)
            if follow and found.kind == stat.S_IFLNK:
                with found:
                    path = _link_target(found)
            elif found.ends_in_slash and found.kind not in (0, stat.S_IFDIR):
                os.close(found.fd)
                raise OSError(errno.ENOTDIR, "")
            else:
                return found
        raise OSError(errno.ELOOP, "")

    def descriptor(self, pid: int, number: int) -> Location:
        """Return the file that the process has open under this number."""
        try:
            fd = os.open(f"/proc/{pid}/fd/{number}", os.O_PATH)
        except FileNotFoundError:
            raise OSError(errno.EBADF, "") from None
        return Location(fd, "", os.readlink(f"/proc/self/fd/{fd}"))  # noqa: PTH115

    def _split(self, path: str) -> Location:
        parent, _, name = path.rstrip("/").rpartition("/")
        if name in ("", ".", ".."):
            fd, real = self._open_folder(path)
            return Location(fd, ".", real or "/")
        fd, real = self._open_folder(parent.replace("/./", "/").removesuffix("/."))
        return Location(fd, name, f"{real}/{name}", path[-1] == "/")

    def _open_folder(self, path: str) -> tuple[int, str]:
        """Open a folder, and return its real path too. The root's is empty."""
        raw = path.encode(errors="surrogateescape") or b"/"
        is_plain = not path.endswith(("/", "/.")) and "/.." not in path and "//" not in path and "/./" not in path
        if is_plain and (fd := libc.syscall(_OPENAT2, self._root, raw, _WITHOUT_LINKS, _HOW_SIZE)) >= 0:
            return fd, path
        while (fd := libc.syscall(_OPENAT2, self._root, raw, _WITH_LINKS, _HOW_SIZE)) < 0:
            if ctypes.get_errno() != errno.EAGAIN:  # The kernel asks for another try if anything is renamed meanwhile.
                raise OSError(ctypes.get_errno(), "")
        return fd, os.readlink(f"/proc/self/fd/{fd}").rstrip("/")  # noqa: PTH115

    def _folder_of(self, pid: int, number: int) -> str:
        number = ctypes.c_int(number).value
        try:
            path = os.readlink(f"/proc/{pid}/cwd" if number == CURRENT_FOLDER else f"/proc/{pid}/fd/{number}")  # noqa: PTH115
        except FileNotFoundError:
            raise OSError(errno.EBADF, "") from None
        if path[0] != "/":
            raise OSError(errno.ENOTDIR, "")
        return path


def _link_target(link: Location) -> str:
    text = os.readlink(link.name, dir_fd=link.fd)
    path = text if text[0] == "/" else f"{link.path.rpartition('/')[0]}/{text}"
    return f"{path}/" if link.ends_in_slash else path

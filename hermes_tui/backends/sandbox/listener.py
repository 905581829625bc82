"""The kernel's interface for answering system calls that a seccomp filter has stopped. See seccomp_unotify(2)."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from contextlib import suppress
from fcntl import ioctl
from typing import NamedTuple

PATH_MAX = 4096
_RECEIVE, _SEND, _ID_VALID, _ADD_FD, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103, 0x40082104
_CONTINUE = 1
_SET_FD, _ADD_AND_SEND = 1, 2
_SYNC_WAKE_UP = 1
_NOTIFICATION = struct.Struct("=QI4xi12x6Q")
_RESPONSE = struct.Struct("=QqiI")
_NEW_FD = struct.Struct("=QIIII")
_EMPTY = bytes(_NOTIFICATION.size)

libc = ctypes.CDLL(None, use_errno=True)


class Call(NamedTuple):
    id: int
    pid: int  # This is the calling thread, as this process numbers it.
    number: int
    arguments: tuple[int, ...]


class Descriptor(NamedTuple):
    """An open file that becomes the result of a call."""

    fd: int
    close_on_exec: bool
    is_program: bool = False  # Nobody may still have it open for writing when the caller runs it.


class Listener:
    """The methods that answer raise `FileNotFoundError` if the caller has stopped waiting."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._buffer = ctypes.create_string_buffer(PATH_MAX)
        self._local = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), PATH_MAX)
        self._remote = (ctypes.c_size_t * 2)()
        self._shares_core = False

    def share_core(self, is_wanted: bool) -> None:
        """Have caller and tracer take turns on one core, which Linux can do from 6.6.

        That is quicker for one call after another. A caller that computes between its calls would lose its caches.
        """
        if is_wanted != self._shares_core:
            self._shares_core = is_wanted
            with suppress(OSError):
                ioctl(self.fd, _SET_FLAGS, _SYNC_WAKE_UP if is_wanted else 0)

    def receive(self) -> Call:
        fields = _NOTIFICATION.unpack(ioctl(self.fd, _RECEIVE, _EMPTY))
        return Call(fields[0], fields[1], fields[2], fields[3:])

    def is_waiting(self, call: Call) -> bool:
        try:
            ioctl(self.fd, _ID_VALID, struct.pack("=Q", call.id))
        except FileNotFoundError:
            return False
        return True

    def answer(self, call: Call, result: int) -> None:
        """Give the call its result, which is a negative error number for a failure."""
        ioctl(self.fd, _SEND, _RESPONSE.pack(call.id, max(result, 0), min(result, 0), 0))

    def let_continue(self, call: Call) -> None:
        """Have the kernel run the call. That is sound only if the decision did not rest on the caller's memory."""
        ioctl(self.fd, _SEND, _RESPONSE.pack(call.id, 0, 0, _CONTINUE))

    def answer_with_file(self, call: Call, file: Descriptor) -> None:
        """Give the caller the open file, and close it here."""
        flags = 0 if file.is_program else _ADD_AND_SEND
        request = _NEW_FD.pack(call.id, flags, file.fd, 0, os.O_CLOEXEC if file.close_on_exec else 0)
        try:
            number = ioctl(self.fd, _ADD_FD, bytearray(request))
        except (FileNotFoundError, ProcessLookupError):
            raise FileNotFoundError from None
        except OSError as error:  # The caller has too many open files.
            number = -(error.errno or errno.EMFILE)
        os.close(file.fd)
        if file.is_program or number < 0:
            with suppress(FileNotFoundError):
                self.answer(call, number)

    def replace_file(self, call: Call, number: int, file: Descriptor) -> None:
        """Put the open file in the place of one of the caller's. The call still needs an answer."""
        request = _NEW_FD.pack(call.id, _SET_FD, file.fd, number, os.O_CLOEXEC if file.close_on_exec else 0)
        ioctl(self.fd, _ADD_FD, bytearray(request))

    def read(self, pid: int, address: int, size: int) -> bytes:
        """Copy up to `size` bytes from the caller's memory."""
        count = self._copy(pid, address, min(size, PATH_MAX))
        return ctypes.string_at(self._buffer, count)

    def read_path(self, pid: int, address: int) -> str:
        count = self._copy(pid, address, PATH_MAX - address % PATH_MAX)  # The next page may not be mapped.
        if len(text := self._buffer.value) >= count:
            count = self._copy(pid, address, PATH_MAX)
            if len(text := self._buffer.value) >= count:
                raise OSError(errno.ENAMETOOLONG, "")
        return text.decode(errors="surrogateescape")

    def close(self) -> None:
        os.close(self.fd)

    def _copy(self, pid: int, address: int, size: int) -> int:
        self._remote[0] = address
        self._remote[1] = size
        count: int = libc.process_vm_readv(pid, self._local, 1, self._remote, 1, 0)
        if count < 0:
            raise OSError(ctypes.get_errno(), "")
        return count

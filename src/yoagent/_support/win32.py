"""The calls into Windows that Python does not wrap: job objects, ACLs, consoles, polling a pipe."""

import sys

assert sys.platform == "win32"

import _winapi  # noqa: E402
import ctypes  # noqa: E402
import msvcrt  # noqa: E402
import selectors  # noqa: E402
import struct  # noqa: E402
import time  # noqa: E402
import weakref  # noqa: E402
from ctypes.wintypes import DWORD, HANDLE  # noqa: E402
from pathlib import Path  # noqa: E402

CREATE_SUSPENDED = 0x4

_ACCOUNTING, _LIMITS = 1, 9  # the kinds of information about a job
_ACCOUNTING_LAYOUT = struct.Struct("4q4I")  # the third count is of live processes
_LIMITS_LAYOUT = struct.Struct("2qI2NIN2I6Q4N")  # the third field holds the flags
_KILL_ON_CLOSE = 0x2000
_MAY_ADOPT = 0x1 | 0x100 | 0x800  # to terminate, set quotas, and resume
_VIRTUAL_TERMINAL = 0x4
_DACL = 0x4  # the part of a security descriptor that says who may do what
_KILLED = 137  # as a POSIX shell reports it
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.0001, 0.05

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = HANDLE
_security = ctypes.WinDLL("advapi32", use_last_error=True)


class JobObject:
    """A suspended process, which this resumes, and all that it goes on to start.

    Windows ends them all when we drop this object, or end ourselves, however that happens.
    """

    def __init__(self, pid: int) -> None:
        process = _winapi.OpenProcess(_MAY_ADOPT, False, pid)
        try:
            self._job = HANDLE(handle := _checked(_kernel.CreateJobObjectW(None, None)))
            weakref.finalize(self, _winapi.CloseHandle, handle).atexit = False
            limits = _LIMITS_LAYOUT.pack(0, 0, _KILL_ON_CLOSE, *[0] * 16)
            _checked(_kernel.SetInformationJobObject(self._job, _LIMITS, limits, len(limits)))
            _checked(_kernel.AssignProcessToJobObject(self._job, HANDLE(process)))
            if ctypes.WinDLL("ntdll").NtResumeProcess(HANDLE(process)):
                raise OSError("the process could not be resumed")
        except BaseException:
            _winapi.TerminateProcess(process, _KILLED)  # or it would stay suspended for ever
            raise
        finally:
            _winapi.CloseHandle(process)

    def is_alive(self) -> bool:
        found = ctypes.create_string_buffer(_ACCOUNTING_LAYOUT.size)
        _checked(_kernel.QueryInformationJobObject(self._job, _ACCOUNTING, found, len(found), None))
        return bool(_ACCOUNTING_LAYOUT.unpack(found.raw)[6])

    def terminate(self) -> None:
        """A process with a console of its own cannot be asked to end, so this is `kill`."""
        self.kill()

    def kill(self) -> None:
        _kernel.TerminateJobObject(self._job, _KILLED)


class PipeSelector(selectors.SelectSelector):
    """Waits until pipes can be read, by polling. Windows' own `select` takes only sockets."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        pause = _SHORTEST_PAUSE
        while True:
            ready = [(key, key.events) for key in self.get_map().values() if _can_read(key.fd)]
            if ready or time.monotonic() >= deadline:
                return ready
            time.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)


def copy_acl(source: Path, target: Path) -> None:
    """Give `target` the access control list of `source`. Usually both just have their folder's."""
    acl = _acl_of(source)
    if acl and acl != _acl_of(target):
        _checked(_security.SetFileSecurityW(str(target), _DACL, acl))


def is_console(descriptor: int) -> bool:
    """Whether a descriptor is a console. Unlike `isatty`, this is false for NUL."""
    try:
        handle = HANDLE(msvcrt.get_osfhandle(descriptor))
    except OSError:
        return False
    return bool(_kernel.GetConsoleMode(handle, ctypes.byref(DWORD())))


def obey_escapes(descriptor: int) -> None:
    """Have a console act on ANSI escapes, which the older kind would print."""
    handle, mode = HANDLE(msvcrt.get_osfhandle(descriptor)), DWORD()
    if _kernel.GetConsoleMode(handle, ctypes.byref(mode)):
        _kernel.SetConsoleMode(handle, mode.value | _VIRTUAL_TERMINAL)


def discard_console_input(descriptor: int) -> None:
    _kernel.FlushConsoleInputBuffer(HANDLE(msvcrt.get_osfhandle(descriptor)))


def _acl_of(file: Path) -> bytes:
    """A file's ACL as a security descriptor. It is empty on a file system that has none."""
    size = DWORD()
    _security.GetFileSecurityW(str(file), _DACL, None, 0, ctypes.byref(size))
    found = ctypes.create_string_buffer(size.value)
    if size.value:
        _checked(_security.GetFileSecurityW(str(file), _DACL, found, size, ctypes.byref(size)))
    return found.raw


def _can_read(descriptor: int) -> bool:
    try:
        return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[-2])
    except OSError:  # it has ended, or is a file
        return True


def _checked(result: int) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result

"""A script that confines itself with Landlock, and then becomes a command.

Its arguments are rules, `--` and the command. A rule is a letter and a path: `r` to read beneath
it, `w` to write too, and `t` to make it the temporary folder.
"""

import ctypes
import os
import signal
import stat
import struct
import sys

assert sys.platform != "win32"

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_SIGNALS_AND_ABSTRACT_SOCKETS = 3
_NO_NEW_PRIVILEGES = 38
_CAPABILITY_VERSION = 0x20080522
_CAPABILITIES_OVER_FILES = 0b1011  # chown, and passing permission and owner checks


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _confine(rules: list[str]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def call(*arguments: int | bytes | None) -> int:
        sized = (ctypes.c_long(it) if isinstance(it, int) else it for it in arguments)
        return _checked(libc.syscall(*sized))

    version = call(_CREATE_RULESET, None, 0, 1)
    if version < 2:
        raise OSError("this version forbids moving a file between folders")
    handled = (1 << 15 if version >= 3 else 1 << 14) - 1
    scopes = _SIGNALS_AND_ABSTRACT_SOCKETS if version >= 6 else 0
    ruleset = call(_CREATE_RULESET, struct.pack("QQQ", handled, 0, scopes), 24, 0)
    rights = {"l": _READ_DIR, "r": _EXECUTE | _READ_FILE, "w": handled & ~_MAKE_DEVICES}
    for rule in ["l/", *rules]:
        if rule[0] == "t":
            os.environ["TMPDIR"] = rule[1:]
            continue
        try:
            path = os.open(rule[1:], os.O_PATH | os.O_NOFOLLOW)  # a link may lead to a hidden path
        except OSError:
            continue
        is_folder = stat.S_ISDIR(os.fstat(path).st_mode)
        allowed = rights[rule[0]] & (handled if is_folder else _FILE_RIGHTS)
        try:
            call(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, path), 0)
        except OSError:
            continue  # some special files take no rule, and so stay closed
        finally:
            os.close(path)

    # With its other capabilities, root could still read its parent's environment.
    kept = _CAPABILITIES_OVER_FILES if os.geteuid() == 0 else 0
    header = struct.pack("Ii", _CAPABILITY_VERSION, 0)
    if libc.capset(header, struct.pack("6I", kept, kept, 0, 0, 0, 0)) < 0:
        _checked(libc.capset(header, bytes(24)))  # it did not have even those
    _checked(libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    call(_RESTRICT_SELF, ruleset, 0)


def _main() -> None:
    end = sys.argv.index("--")
    try:
        _confine(sys.argv[1:end])
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and so would it
            signal.signal(number, signal.SIG_DFL)
        os.execvp(sys.argv[end + 1], sys.argv[end + 1 :])
    except OSError as error:
        sys.exit(f"Cannot start {sys.argv[end + 1]} under Landlock: {error}")


if __name__ == "__main__":
    _main()

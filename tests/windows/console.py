"""Runs a command on this process's console, and types there what arrives on stdin."""

import ctypes
import msvcrt
import os
import signal
import struct
import subprocess
import sys
import threading

kernel = ctypes.windll.kernel32
KEY_CODES = {"\r": 0x0D, "\x1b": 0x1B}


def type_all(keyboard):
    handle = ctypes.c_void_p(msvcrt.get_osfhandle(keyboard))
    with open(0, encoding="utf-8", newline="", closefd=False) as keys:
        while key := keys.read(1):
            if key == "\x03":  # the signal, which reaches all that share the console
                kernel.GenerateConsoleCtrlEvent(0, 0)
                continue
            record = struct.pack("HiHHHHI", 1, True, 1, KEY_CODES.get(key, 0), 0, ord(key), 0)
            kernel.WriteConsoleInputW(handle, record, 1, ctypes.byref(ctypes.c_ulong()))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, lambda *_: None)
    kernel.SetConsoleCtrlHandler(None, False)  # a runner may have had Ctrl-C ignored
    keyboard, screen = (os.open(it, os.O_RDWR) for it in ("CONIN$", "CONOUT$"))
    command = subprocess.Popen(sys.argv[1:], stdin=keyboard, stdout=screen, stderr=screen)
    threading.Thread(target=type_all, args=(keyboard,), daemon=True).start()
    os._exit(command.wait())

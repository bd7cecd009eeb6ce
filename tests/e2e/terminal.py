"""Runs the binary on a pseudo-terminal."""
import contextlib
import fcntl
import os
import struct
import termios


def resize(master, rows, columns):
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))


def on_terminal(berth, *args):
    master, slave = os.openpty()
    resize(master, 31, 97)
    child = berth.spawn(*args, stdin=slave, stdout=slave, stderr=slave)
    os.close(slave)
    return child, master


def read_until(master, wanted):
    seen = b""
    while wanted not in seen:
        seen += os.read(master, 4096)
    return seen


def read_to_end(master):
    seen = b""
    with contextlib.suppress(OSError):
        while True:
            seen += os.read(master, 65536)
    return seen

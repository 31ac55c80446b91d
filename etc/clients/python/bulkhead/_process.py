"""Tells a forked child from its parent, whose connections and leases it must never use.

uWSGI and C extensions fork without running Python's hooks, so each use compares the pid.
"""

import contextlib
import os
import socket
import threading


class Process:
    def __init__(self) -> None:
        self.inodes: dict[socket.socket, int] = {}  # Of the sockets that it has open.
        self.lock = threading.RLock()  # Keeps a fork from coming between a socket and its entry.

    def close_sockets_in_child(self) -> None:
        """The child may have closed a descriptor itself, and given its number to another file."""
        for inherited, inode in self.inodes.items():
            descriptor = inherited.detach()
            with contextlib.suppress(OSError):
                if os.fstat(descriptor).st_ino == inode:
                    os.close(descriptor)


_processes: dict[int, Process] = {}


def _forget_parents(own_pid: int | None = None) -> None:
    for pid in _processes.copy():
        if pid != own_pid and (parent := _processes.pop(pid, None)):
            parent.close_sockets_in_child()


def this_process() -> Process:
    pid = os.getpid()
    if process := _processes.get(pid):
        return process
    _forget_parents(pid)
    return _processes.setdefault(pid, Process())


os.register_at_fork(
    before=lambda: this_process().lock.acquire(),
    after_in_parent=lambda: this_process().lock.release(),
    after_in_child=_forget_parents,
)

"""Keeps the leases of this process over a restart of the daemon, while their holders are busy."""

import contextlib
import os
import sys
import threading
import time
from dataclasses import dataclass

from ._connection import Broken, Connection, request, wait_for_ever
from ._daemon import RETRY_PAUSE, Daemon
from ._errors import Unavailable
from ._process import Process, this_process
from ._steps import Steps, run

RELEASE_PATIENCE = 10.0  # A daemon that returns later frees by itself what nobody resumes.

# The JSON encoder would add a tenth to the cost of a lease.
_RELEASE = b'{"method":"io.bulkhead.Release","oneway":%b,"parameters":{"lease":%d,"failed":%b}}\0'
_BOOLEANS = (b"false", b"true")


@dataclass(eq=False, slots=True)
class Slot:
    """A lease that the daemon has granted.

    Its holder sets `has_ended` and then reads `is_resumed`, and the watcher does the reverse. So at least one of them
    releases a lease that ends during a restart, and neither waits for the other.
    """

    number: int
    parent: "Slot | None"
    connection: Connection
    watcher: "Watcher"
    has_failed: bool = False
    is_cancelled: bool = False
    has_ended: bool = False
    is_resumed: bool = False

    def is_held(self) -> bool:
        """Never in a forked child of its holder."""
        return not self.has_ended and self.watcher.process is this_process()

    def release_request(self, oneway: bool) -> bytes:
        return _RELEASE % (_BOOLEANS[oneway], self.number, _BOOLEANS[self.has_failed])

    def forget(self) -> None:
        self.watcher.slots.pop(self.number, None)


def _is_uwsgi_master() -> bool:
    """It forks while it holds the GIL. If another thread is waiting for that, the child hangs for good."""
    uwsgi = sys.modules.get("uwsgi")
    return (
        uwsgi is not None
        and hasattr(uwsgi, "masterpid")
        and uwsgi.worker_id() == 0
        and uwsgi.masterpid() in (0, os.getpid())
    )


class Watcher:
    """A thread that sleeps on a connection of its own. When that breaks, it resumes all leases on the next one."""

    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon
        self.process = this_process()
        # Also those that have ended, until the daemon is known to have heard so.
        self.slots: dict[int, Slot] = {}
        self.round = 0
        self._is_running = False
        self._lock = threading.RLock()

    def add(self, slot: Slot, round_when_asked: int) -> bool:
        """Refuses a lease of a daemon that has gone, if it may have missed its turn to be resumed."""
        with self._lock:
            if self.round != round_when_asked and not slot.connection.is_open():
                return False
            if not self._is_running and not _is_uwsgi_master():
                threading.Thread(target=self._watch, name="bulkhead-watcher", daemon=True).start()
                self._is_running = True
            self.slots[slot.number] = slot
        return True

    def _watch(self) -> None:
        left_at = time.monotonic()
        while self._is_needed(left_at):
            with contextlib.suppress(Broken, Unavailable), contextlib.closing(self.daemon.connect()) as connection:
                try:
                    run(self._resume_all(connection))
                    run(connection.receive(wait_for_ever))
                finally:
                    left_at = time.monotonic()
                    for slot in self.slots.copy().values():
                        slot.is_resumed = False
            time.sleep(RETRY_PAUSE)

    def _is_needed(self, left_at: float) -> bool:
        with self._lock:
            if time.monotonic() - left_at > RELEASE_PATIENCE:
                for slot in self.slots.copy().values():
                    if slot.has_ended:
                        slot.forget()
            self._is_running = bool(self.slots)
            return self._is_running

    def _resume_all(self, connection: Connection) -> Steps[None]:
        with self._lock:
            self.round += 1
            slots = self.slots.copy()  # Parents were added before their children.
        for slot in slots.values():
            parameters = {"resume": slot.number, "parent": slot.parent and slot.parent.number}
            reply = yield from connection.exchange(request("io.bulkhead.Acquire", parameters), wait_for_ever)
            slot.is_resumed = "error" not in reply
            # A cancelled lease ends by its holder's hang-up. A release could overtake that, and count as a success.
            if slot.has_ended and (slot.is_resumed or not slot.is_cancelled):
                if slot.is_resumed:
                    yield from connection.send(slot.release_request(oneway=True), wait_for_ever)
                else:  # This daemon may have died since it answered, and the next must then be told.
                    yield from connection.exchange(slot.release_request(oneway=False), wait_for_ever)
                slot.forget()


_watchers: dict[tuple[Process, Daemon], Watcher] = {}


def watcher_of(daemon: Daemon) -> Watcher:
    """A forked child gets its own, since it has neither the thread nor the leases of its parent's."""
    key = this_process(), daemon
    return _watchers.get(key) or _watchers.setdefault(key, Watcher(daemon))

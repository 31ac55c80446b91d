"""Slots that the caller's own thread or task holds."""

import contextvars
import functools
from collections.abc import Callable
from typing import ParamSpec

from ._connection import Broken, Message, wait_for_ever
from ._daemon import Daemon, present_daemon
from ._errors import BadInput, Error, Unavailable
from ._steps import Steps, T, run, run_async
from ._watcher import Slot, watcher_of

P = ParamSpec("P")

# It is never reset, since frameworks may leave a `with` in another context than they entered it in.
_latest_slot: contextvars.ContextVar[Slot | None] = contextvars.ContextVar("bulkhead_slot", default=None)


def innermost_slot(daemon: Daemon) -> Slot | None:
    slot = _latest_slot.get()
    while slot and not slot.is_held():
        slot = slot.parent
    return slot if slot and slot.watcher.daemon is daemon else None


def _acquire(wanted: Message) -> Steps[Slot]:
    daemon = present_daemon()
    watcher = watcher_of(daemon)
    parent = innermost_slot(daemon)
    parameters = wanted
    while True:
        round_when_asked = watcher.round
        try:
            connection, reply = yield from daemon.ask(
                "io.bulkhead.Acquire", {**parameters, "parent": parent and parent.number}, may_repeat=True
            )
        except Error as error:
            if error.name != "io.bulkhead.NoSuchLease":
                raise
            parameters = wanted
            continue
        slot = Slot(reply["lease"], parent, connection, watcher)
        try:
            if watcher.add(slot, round_when_asked):
                return slot
        except BaseException:
            connection.close()
            raise
        connection.close()
        parameters = {"resume": slot.number}


def _release(slot: Slot, is_cancelled: bool) -> Steps[None]:
    if not slot.is_held():
        return
    slot.is_cancelled = is_cancelled
    slot.has_ended = True
    daemon, connection = slot.watcher.daemon, slot.connection
    try:
        if slot.is_resumed:
            if not connection.is_open():
                connection.close()
                connection = daemon.take_connection()
        elif is_cancelled and not slot.parent:
            # The breaker counts a hang-up as neither a success nor a failure.
            connection.on_delivery = slot.forget
            connection.close()
            return
        connection.on_delivery = slot.forget
        if slot.parent:  # The reply comes when the parent has its slot back.
            yield from daemon.exchange(connection, slot.release_request(oneway=False))
        else:
            yield from connection.send(slot.release_request(oneway=True), wait_for_ever)
        daemon.give_back(connection)
    except (Broken, Unavailable):
        connection.close()  # The watcher releases it when the daemon is back.


class Lease:
    """What `lease` returns, for one `with` or `async with` at a time."""

    def __init__(self, parameters: Message) -> None:
        self._parameters = parameters
        self._is_entered = False

    @property
    def id(self) -> int:
        """The number that the daemon knows it by."""
        return self._slot.number

    def fail(self) -> None:
        """Makes it count as a failure without an exception, as for an HTTP status of 500."""
        self._slot.has_failed = True

    def __enter__(self) -> "Lease":
        run(self._enter())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        run(self._exit(error))

    async def __aenter__(self) -> "Lease":
        await run_async(self._enter())
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await run_async(self._exit(error))

    def _enter(self) -> Steps[None]:
        if self._is_entered:
            raise RuntimeError("this lease is in use; call bulkhead.lease() for each `with`")
        self._is_entered = True
        try:
            self._slot: Slot = yield from _acquire(self._parameters)
        except BaseException:
            self._is_entered = False
            raise
        _latest_slot.set(self._slot)

    def _exit(self, error: BaseException | None) -> Steps[None]:
        slot = self._slot
        self._is_entered = False
        if isinstance(error, Exception) and not isinstance(error, BadInput):
            slot.has_failed = True
        return _release(slot, is_cancelled=error is not None and not slot.has_failed)


def lease(
    pool: str | None = None,
    *,
    queue_timeout: float | None = None,
    priority: int | None = None,
    slots: int | None = None,
) -> Lease:
    """Holds a slot, or `slots`, for a `with` or an `async with`, which may raise Rejected, Expired or Unavailable.

    An exception in the block counts as a failure, unless it is BadInput or a cancellation. A lease lends its slot to
    the leases and calls that are made inside it, also by the tasks that it starts.
    """
    return Lease({"pool": pool, "queue_timeout": queue_timeout, "priority": priority, "slots": slots})


def carry(function: Callable[P, T]) -> Callable[P, T]:
    """Lets `function` run inside the present lease on another thread, for which the holder will wait."""
    context = contextvars.copy_context()

    @functools.wraps(function)
    def inside(*arguments: P.args, **keywords: P.kwargs) -> T:
        return context.copy().run(function, *arguments, **keywords)

    return inside

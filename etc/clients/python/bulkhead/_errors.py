"""What a request can raise."""

from collections.abc import Sequence
from typing import Any


class Error(Exception):
    """The base of all errors. A request that is wrong in itself, as for an unknown pool, raises just this."""

    name: str | None = None
    """The daemon's name for the error, such as io.bulkhead.NoSuchPool."""

    call_id: int | None = None
    """The id of the call that failed, which its worker and the daemon's log show too."""

    results: Sequence["bytes | Error"] = ()
    """From a `map` that was admitted: the output or the error of each input."""


class Rejected(Error):
    """The pool refused the request at once."""

    reason: str = ""
    """queue_full, circuit_open, draining or degraded."""


class Expired(Error):
    """No slot came free in time, so nothing ran."""


class TimedOut(Error):
    """The call passed its timeout or its deadline."""


class Failed(Error):
    """The worker reported a failure, crashed or could not start."""

    exit_code: int = 1
    output: bytes = b""


class Unavailable(Error):
    """The daemon is missing, does not answer, or went away during a call."""


class BadInput(ValueError):
    """Raise it under a lease or in a worker for a caller's own fault, which the pool's breaker should not count."""


_BY_NAME = {"io.bulkhead.Rejected": Rejected, "io.bulkhead.Expired": Expired, "io.bulkhead.Unavailable": Unavailable}


def error_of(reply: dict[str, Any]) -> Error:
    name, details = reply["error"], reply.get("parameters", {})
    error = _BY_NAME.get(name, Error)(details.get("message", name))
    error.name = name
    if isinstance(error, Rejected):
        error.reason = details["reason"]
    return error

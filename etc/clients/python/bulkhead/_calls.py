"""Calls to a pool's warm workers."""

from collections.abc import Iterable

from ._connection import Message
from ._daemon import present_daemon
from ._errors import Error, Expired, Failed, TimedOut
from ._leases import innermost_slot
from ._payload import Data, Payloads
from ._steps import Steps, run, run_async

LONGEST_QUOTE = 200


class Degraded(bytes):
    """An output that came from the pool's fallback."""


def _error_of(result: Message, output: bytes) -> Error:
    exit_code, call = result["exit_code"], result["id"]
    message = ("" if call is None else f"call {call}: ") + (result["reason"] or f"exited with status {exit_code}")
    error: Error
    if result["outcome"] == "expired":
        error = Expired(message)
    elif result["outcome"] == "timed_out":
        error = TimedOut(message)
    else:
        quote = output[:LONGEST_QUOTE].decode(errors="replace")
        error = Failed(message + (f": {quote!r}" if quote else ""))
        error.exit_code, error.output = exit_code, output
    error.call_id = call
    return error


def _result_of(result: Message, output: bytes) -> bytes | Error:
    if result["exit_code"] != 0:
        return _error_of(result, output)
    return Degraded(output) if result["degraded"] else output


def _ask(inputs: Iterable[Data], options: Message) -> Steps[list[bytes | Error]]:
    payloads = Payloads(inputs)
    daemon = present_daemon()
    parent = innermost_slot(daemon)
    parameters = {**options, **payloads.parameters, "parent": parent and parent.number}
    connection, reply = yield from daemon.ask("io.bulkhead.CallMany", parameters, False, payloads.transfer)
    daemon.give_back(connection)
    return [_result_of(result, payloads.output_of(index, result)) for index, result in enumerate(reply["results"])]


def _call(input: Data, **options: object) -> Steps[bytes]:
    (result,) = yield from _ask([input], options)
    if isinstance(result, Error):
        raise result
    return result


def _map(inputs: Iterable[Data], **options: object) -> Steps[list[bytes]]:
    if isinstance(inputs, (bytes, str)):
        raise TypeError("map takes a list of inputs; use call for one")
    results = yield from _ask(inputs, options)
    outputs = []
    for result in results:
        if isinstance(result, Error):
            result.results = results
            raise result
        outputs.append(result)
    return outputs


def call(
    pool: str | None,
    input: Data,
    *,
    timeout: float | None = None,
    queue_timeout: float | None = None,
    deadline: float | None = None,
    priority: int | None = None,
) -> bytes:
    """Hands `input` to one of the pool's workers, at most once, and returns its output.

    `queue_timeout` bounds the wait for a slot, `timeout` the work, and `deadline` both together.
    It may raise Rejected, Expired, TimedOut, Failed or Unavailable.
    """
    return run(
        _call(input, pool=pool, timeout=timeout, queue_timeout=queue_timeout, deadline=deadline, priority=priority)
    )


async def call_async(
    pool: str | None,
    input: Data,
    *,
    timeout: float | None = None,
    queue_timeout: float | None = None,
    deadline: float | None = None,
    priority: int | None = None,
) -> bytes:
    """As `call`. Cancelling it drops the request."""
    return await run_async(
        _call(input, pool=pool, timeout=timeout, queue_timeout=queue_timeout, deadline=deadline, priority=priority)
    )


def map(
    pool: str | None,
    inputs: Iterable[Data],
    *,
    timeout: float | None = None,
    queue_timeout: float | None = None,
    deadline: float | None = None,
    priority: int | None = None,
) -> list[bytes]:
    """Spreads `inputs` over the pool's workers as one request, and returns their outputs in order.

    If any has no output, it raises the first one's error, whose `results` has what became of each.
    """
    return run(
        _map(inputs, pool=pool, timeout=timeout, queue_timeout=queue_timeout, deadline=deadline, priority=priority)
    )


async def map_async(
    pool: str | None,
    inputs: Iterable[Data],
    *,
    timeout: float | None = None,
    queue_timeout: float | None = None,
    deadline: float | None = None,
    priority: int | None = None,
) -> list[bytes]:
    """As `map`. Cancelling it drops the request."""
    return await run_async(
        _map(inputs, pool=pool, timeout=timeout, queue_timeout=queue_timeout, deadline=deadline, priority=priority)
    )

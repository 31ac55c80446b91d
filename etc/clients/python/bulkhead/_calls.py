"""Calls to a pool's warm workers."""

from collections.abc import Iterable

from ._connection import Message
from ._daemon import present_daemon
from ._errors import Error, Expired, Failed, TimedOut
from ._leases import innermost_slot
from ._payload import Data, pack, pack_inputs, unpack
from ._steps import Steps, run, run_async

LONGEST_QUOTE = 200


class Degraded(bytes):
    """An output that came from the pool's fallback."""


def _result_of(reply: Message) -> bytes | Error:
    output, exit_code, reason = unpack("output", reply), reply["exit_code"], reply.get("reason")
    if exit_code == 0:
        return Degraded(output) if reply["degraded"] else output
    if reply["outcome"] == "expired":
        return Expired(reason or "the call got no slot in time")
    if reply["outcome"] == "timed_out":
        return TimedOut(reason or "the call timed out")
    quote = output[:LONGEST_QUOTE].decode(errors="replace")
    error = Failed((reason or f"the call failed with status {exit_code}") + (f": {quote!r}" if quote else ""))
    error.exit_code, error.output = exit_code, output
    return error


def _ask(method: str, parameters: Message) -> Steps[Message]:
    daemon = present_daemon()
    parent = innermost_slot(daemon)
    connection, reply = yield from daemon.ask(
        method, {**parameters, "parent": parent and parent.number}, may_repeat=False
    )
    daemon.give_back(connection)
    return reply


def _call(input: Data, **options: object) -> Steps[bytes]:
    result = _result_of((yield from _ask("io.bulkhead.Call", options | pack("input", input))))
    if isinstance(result, Error):
        raise result
    return result


def _map(inputs: Iterable[Data], **options: object) -> Steps[list[bytes]]:
    reply = yield from _ask("io.bulkhead.CallMany", options | pack_inputs(inputs))
    results = [_result_of(one) for one in reply["results"]]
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

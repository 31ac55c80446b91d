"""The protocol is written as generators that yield where they must wait. A thread or an event loop does the waiting."""

import select
from collections.abc import Generator
from typing import TypeVar

from ._errors import Unavailable
from ._process import Process, this_process

T = TypeVar("T")

# A descriptor or None, POLLIN or POLLOUT, and the longest wait or None. The answer is whether the descriptor is ready.
Wait = tuple[int | None, int, float | None]
Steps = Generator[Wait, bool, T]


def pause(seconds: float) -> Steps[None]:
    yield None, 0, seconds


def is_ready(descriptor: int | None, event: int, seconds: float | None) -> bool:
    poller = select.poll()
    if descriptor is not None:
        poller.register(descriptor, event)
    return bool(poller.poll(None if seconds is None else seconds * 1000))


def _check_still_in(process: Process) -> None:
    """A forked child inherits the requests that wait in an event loop, or beneath a signal's handler."""
    if process is not this_process():
        raise Unavailable("this process was forked during the request, which stays its parent's")


def run(steps: Steps[T]) -> T:
    try:
        wait = next(steps)
        process = this_process()
        while True:
            answer = is_ready(*wait)
            _check_still_in(process)
            wait = steps.send(answer)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        steps.close()


async def _is_ready_async(descriptor: int | None, event: int, seconds: float | None) -> bool:
    import asyncio  # It would double the time that a worker takes to start.

    loop = asyncio.get_running_loop()
    woken = asyncio.Event()
    is_read = event == select.POLLIN
    timer = None if seconds is None else loop.call_later(seconds, woken.set)
    if descriptor is not None:
        (loop.add_reader if is_read else loop.add_writer)(descriptor, woken.set)
    try:
        await woken.wait()
    finally:
        this_process()  # A child closes the descriptor here, or it would remove it from its parent's epoll too.
        if timer:
            timer.cancel()
        if descriptor is not None:
            (loop.remove_reader if is_read else loop.remove_writer)(descriptor)
    return is_ready(descriptor, event, 0)


async def run_async(steps: Steps[T]) -> T:
    try:
        wait = next(steps)
        process = this_process()
        while True:
            answer = await _is_ready_async(*wait)
            _check_still_in(process)
            wait = steps.send(answer)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        steps.close()

"""What a service gets from the libraries: under overload, for each lease, and while a dependency hangs."""

import asyncio
import contextlib
import os
import random
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import bulkhead
import peers
from measure import at_least, at_most, interleave, ratio, row, spread
from rig import BUILD, CLIENT, Rig, accepts, percentile, running, timed, wait_until

HERE = Path(__file__).resolve().parent
LIBRARY = str(Path(bulkhead.__file__).parents[1])
SLOTS = 4
WORK = 0.02
USEFUL_WITHIN = 0.25

Request = Callable[[], Awaitable[object]]


@contextlib.contextmanager
def serving(pools: dict[str, Any]) -> Iterator[Rig]:
    with running(pools) as rig:
        os.environ["BULKHEAD_SOCKET"] = rig.socket
        try:
            yield rig
        finally:
            del os.environ["BULKHEAD_SOCKET"]


async def arrive(request: Request, rate: float, seconds: float) -> list[tuple[float, float]]:
    """Requests come at random, and wait for no other. Returns when each that succeeded was due, and when it ended."""
    start = time.monotonic()
    answered = []

    async def one(due: float) -> None:
        with contextlib.suppress(bulkhead.Rejected, bulkhead.Expired, bulkhead.TimedOut):
            await request()
            answered.append((due, time.monotonic() - start))

    tasks = []
    for due in sorted(random.uniform(0, seconds) for _ in range(round(rate * seconds))):
        await asyncio.sleep(start + due - time.monotonic())
        tasks.append(asyncio.create_task(one(due)))
    await asyncio.gather(*tasks)
    return answered


def useful_share(request: Request, parts: int) -> float:
    """From a calm pool on, so the time that it takes to notice the overload counts."""
    seconds, capacity = 8, SLOTS / WORK / parts
    source = f"import bulkhead, time; bulkhead.serve(lambda data: time.sleep({WORK}) or data)"
    command = ["env", f"PYTHONPATH={LIBRARY}", sys.executable, "-Bc", source]
    with serving({"main": {"concurrency": SLOTS, "worker": {"command": command, "user": os.getuid(), "min": SLOTS}}}):
        bulkhead.map("main", [b""] * 5 * SLOTS)
        answered = asyncio.run(arrive(request, 2.5 * capacity, seconds))
    return sum(ended <= min(due + USEFUL_WITHIN, seconds) for due, ended in answered) / (capacity * seconds)


def overload() -> None:
    async def hold() -> None:
        async with bulkhead.lease("main"):
            await asyncio.to_thread(time.sleep, WORK)  # The loop's own timers round up to a millisecond.

    share = useful_share(partial(bulkhead.call_async, "main", b""), 1)
    at_least("20 ms calls at 2.5 times capacity: answered within 250 ms, against capacity", share, 0.9)
    at_least("… leases", useful_share(hold, 1), 0.9)
    share = useful_share(partial(bulkhead.map_async, "main", [b""] * 6, deadline=USEFUL_WITHIN), 6)
    at_least("… whole fan-outs of 6 under a deadline", share, 0.85)


@contextlib.contextmanager
def java(rig: Rig) -> Iterator[Callable[..., float]]:
    """Yields a function that gives Leases.java an order, and returns the seconds that it took."""
    command = ["java", "-cp", f"{BUILD}/bulkhead.jar:/usr/share/java/gson.jar", str(HERE / "Leases.java")]
    with subprocess.Popen(command, env=rig.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def order(*words: object) -> float:
            assert process.stdin and process.stdout
            print(*words, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield order


def compare_with_redis(language: str, count: int, ours: Callable[[int], float], theirs: Callable[[int], float]) -> None:
    rivals = {"ours": partial(ours, count), "theirs": partial(theirs, count)}
    interleave(3, rivals)  # For the JVM's compiler.
    times = {name: [1e6 * whole / count for whole in rounds] for name, rounds in interleave(9, rivals).items()}
    detail = f"{spread(times['ours'], 'µs', 1)} against {spread(times['theirs'], 'µs', 1)}"
    measure = f"taking and releasing a lease in {language}, against a Redis semaphore"
    at_most(measure, ratio(times["ours"], times["theirs"]), 0.7, detail=detail)


def leases() -> None:
    def take_leases(count: int) -> None:
        for _ in range(count):
            with bulkhead.lease("main"):
                pass

    with serving({"main": {"concurrency": 10}}) as rig, peers.redis_semaphore() as redis, java(rig) as order:
        order("lease", 1)  # Its start would disturb the others.
        compare_with_redis(
            "Python",
            2000,
            lambda count: timed(partial(take_leases, count)),
            lambda count: timed(partial(redis.take, count)),
        )
        compare_with_redis(
            "Java", 8000, partial(order, "lease"), lambda count: order("redis", count, redis.socket, redis.script)
        )


def threads() -> None:
    with running({"main": {"concurrency": 10}}) as rig, java(rig) as order:
        ten = order("parents", *[10] * 10)
        three = order("parents", 1000, 3000, 1000)
    at_most("three parents on Java's threads, one pool of 10", three, 5.3, "s")
    row("… ten parents on ten slots, each with ten tasks of 10 ms", f"{ten:.2f} s", "finish", True)


@contextlib.contextmanager
def gunicorn(rig: Rig, wrapper: list[str]) -> Iterator[str]:
    """Yields the socket of the example service."""
    path = f"{rig.folder}/http"
    options = ["--workers=2", "--threads=8", f"--bind=unix:{path}", "--log-level=warning", "--graceful-timeout=3"]
    command = [*wrapper, sys.executable, "-m", "gunicorn", *options, "service:application"]
    env = {**rig.env, "PYTHONPATH": f"{LIBRARY}:{HERE.parents[1]}/etc/examples"}
    with subprocess.Popen(command, env=env) as server:
        try:
            wait_until(partial(accepts, path))
            yield path
        finally:
            server.terminate()


async def get(path: str, route: str, *statuses: int) -> None:
    reader, writer = await asyncio.open_unix_connection(path)
    with contextlib.closing(writer):
        writer.write(f"GET {route} HTTP/1.0\r\n\r\n".encode())
        response = await reader.read()
    assert int(response.split()[1]) in statuses, response


async def healthy_p99(path: str, hanging_rate: float) -> float:
    """In milliseconds. Unprotected, 40 hanging requests a second would take all 16 threads in 0.4 s."""
    answered, _ = await asyncio.gather(
        arrive(partial(get, path, "/catalog", 200), 200, 2),
        arrive(partial(get, path, "/pay", 503, 504), hanging_rate, 2),
    )
    return 1000 * percentile([ended - due for due, ended in answered], 99)


def service() -> None:
    pools = {"catalog": {"concurrency": 8}, "payments": {"concurrency": 2, "queue": 2, "timeout": "1s"}, "web": {}}
    for place, wrapper in {"outside": [], "inside": [CLIENT, "run", "-p", "web", "--"]}.items():
        with running(pools) as rig, gunicorn(rig, wrapper) as path:

            def measure(hanging_rate: float) -> float:
                return asyncio.run(healthy_p99(path, hanging_rate))

            asyncio.run(arrive(partial(get, path, "/catalog", 200), 50, 0.5))
            times = interleave(3, {"usual": partial(measure, 0), "hanging": partial(measure, 40)})
        detail = f"{spread(times['hanging'], 'ms', 1)} against {spread(times['usual'], 'ms', 1)}"
        title = f"a healthy route's p99 while another hangs, gunicorn {place} a pool"
        at_most(title, ratio(times["hanging"], times["usual"]), 1.5, detail=detail)

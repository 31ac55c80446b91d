"""Warm workers in use: while they are replaced, on photos, and against a web server."""

import asyncio
import contextlib
import io
import multiprocessing.pool
import os
import random
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import bulkhead
import functions
from measure import at_least, at_most, interleave, ratio, row, spread
from PIL import Image
from rig import Rig, accepts, percentile, timed, wait_until
from services import HERE, LIBRARY, arrive, serving

SLOW_START = 0.5
RATE = 100
SMALL_INPUT = b"x" * 100


def pool_of(count: int, *arguments: object, **keys: object) -> dict[str, Any]:
    command = ["env", f"PYTHONPATH={LIBRARY}", sys.executable, "-B", str(HERE / "functions.py"), *map(str, arguments)]
    return {"concurrency": count, "worker": {"command": command, "user": os.getuid(), "min": count, **keys}}


def await_calm(rig: Rig) -> None:
    def is_calm() -> bool:
        return all(worker["state"] == "idle" for pool in rig.json("status")["pools"] for worker in pool["worker_list"])

    wait_until(is_calm)


@contextlib.contextmanager
def restarting(rig: Rig, pool: str) -> Iterator[None]:
    """One restart follows the other."""
    is_over = threading.Event()

    def restart() -> None:
        while not is_over.is_set():
            rig.client("restart", pool)

    with multiprocessing.pool.ThreadPool(1) as thread:
        restarts = thread.apply_async(restart)
        try:
            yield
        finally:
            is_over.set()
        restarts.get()


def deploys() -> None:
    seconds, lost = 3, 0

    def p99(pool: str) -> float:
        nonlocal lost
        answered = asyncio.run(arrive(partial(bulkhead.call_async, pool, b""), RATE, seconds))
        lost += RATE * seconds - len(answered)
        return 1000 * percentile([ended - due for due, ended in answered], 99)

    def measure(pool: str, restarts: bool = False) -> float:
        await_calm(rig)
        with restarting(rig, pool) if restarts else contextlib.nullcontext():
            return p99(pool)

    pools = {"steady": pool_of(4, "nap", SLOW_START), "recycled": pool_of(4, "nap", SLOW_START, max_calls=100)}
    with serving(pools) as rig:
        rivals = {"usual": partial(measure, "steady"), "restart": partial(measure, "steady", True)}
        times = interleave(3, rivals | {"recycling": partial(measure, "recycled")})
    for name, title in {
        "restart": "p99 of 10 ms calls during restarts of 4 workers that take 0.5 s to start",
        "recycling": "… with max_calls 100",
    }.items():
        detail = f"{spread(times[name], 'ms', 1)} against {spread(times['usual'], 'ms', 1)}"
        at_most(title, ratio(times[name], times["usual"]), 1.5, detail=detail)
    row("… calls that failed", f"{lost} of {9 * RATE * seconds:,}", "0", lost == 0)


def photo(size: int) -> bytes:
    """A JPEG of about this size, with some 3 bits for each pixel, as a camera makes them."""

    def encode(width: int) -> bytes:
        grain = Image.frombytes(
            "RGB", (width // 4, width * 3 // 16), random.randbytes(width // 4 * (width * 3 // 16) * 3)
        )
        output = io.BytesIO()
        grain.resize((width, width * 3 // 4)).save(output, "JPEG", quality=85)
        return output.getvalue()

    return encode(round(640 * (size / len(encode(640))) ** 0.5))


def thumbnails() -> None:
    with serving({"main": pool_of(1, "thumbnail")}):
        for size, rounds in ((1_000_000, 101), (16_000_000, 15)):
            image = photo(size)
            ours, own = partial(bulkhead.call, "main", image), partial(functions.thumbnail, image)
            assert ours() == own()
            seconds = interleave(rounds, {"ours": partial(timed, ours), "own": partial(timed, own)})
            times = {name: [1000 * one for one in values] for name, values in seconds.items()}
            title = f"a thumbnail of a {len(image) / 1e6:.0f} MB photo, against one in the caller's own process"
            detail = f"{spread(times['ours'], 'ms', 1)} against {spread(times['own'], 'ms', 1)}"
            at_most(title, ratio(times["ours"], times["own"]), 1.15, detail=detail)


@contextlib.contextmanager
def gunicorn(path: str, *options: str) -> Iterator[None]:
    command = [sys.executable, "-Bm", "gunicorn", "--workers=2", f"--bind=unix:{path}", "--log-level=warning", *options]
    with subprocess.Popen([*command, "functions:application"], env={"PYTHONPATH": f"{LIBRARY}:{HERE}"}) as server:
        try:
            wait_until(partial(accepts, path))
            yield
        finally:
            server.terminate()


def call_workers(count: int) -> None:
    expected = functions.digest(SMALL_INPUT)
    for _ in range(count):
        assert bulkhead.call("main", SMALL_INPUT) == expected


def call_gunicorn(path: str, keeps_alive: bool, count: int) -> None:
    """On a bare socket, since an HTTP library would cost more than the server."""
    request = b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%b" % (len(SMALL_INPUT), SMALL_INPUT)
    expected = functions.digest(SMALL_INPUT)
    for _ in range(1 if keeps_alive else count):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(path)
            for _ in range(count if keeps_alive else 1):
                connection.sendall(request)
                response = b""
                while not response.endswith(expected):
                    piece = connection.recv(4096)
                    assert piece, response
                    response += piece


def small_calls() -> None:
    callers, each = 4, 1000
    with serving({"main": pool_of(2, "digest")}) as rig, multiprocessing.Pool(callers) as processes:

        def rate(call: Callable[[int], None]) -> float:
            return callers * each / timed(partial(processes.map, call, [each] * callers))

        sync, threaded = f"{rig.folder}/sync", f"{rig.folder}/threaded"
        with gunicorn(sync), gunicorn(threaded, "--worker-class=gthread"):
            rivals = {
                "ours": partial(rate, call_workers),
                "sync": partial(rate, partial(call_gunicorn, sync, False)),
                "gthread": partial(rate, partial(call_gunicorn, threaded, True)),
            }
            interleave(1, rivals)
            rates = interleave(5, rivals)
    best = max(("sync", "gthread"), key=lambda name: median(rates[name]))
    detail = f"{spread(rates['ours'], 'a second')} against {spread(rates[best], 'a second')} with {best} workers"
    title = "small calls from 4 Python callers to 2 Python workers, against gunicorn at its better"
    at_least(title, ratio(rates["ours"], rates[best]), 2, detail)

"""Warm workers in use: while they are replaced, on photos, and against a web server."""

import asyncio
import contextlib
import http.client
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
SMALL_OUTPUT = functions.digest(SMALL_INPUT)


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


def call_with_library(count: int) -> None:
    for _ in range(count):
        assert bulkhead.call("main", SMALL_INPUT) == SMALL_OUTPUT


class UnixHttp(http.client.HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self.path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self.path)


def post_with_library(path: str, count: int) -> None:
    with contextlib.closing(UnixHttp(path)) as connection:
        for _ in range(count):
            connection.request("POST", "/", SMALL_INPUT)
            assert connection.getresponse().read() == SMALL_OUTPUT


def send_bare(path: str, request: bytes, last_bytes: bytes, keeps_alive: bool, count: int) -> None:
    for _ in range(1 if keeps_alive else count):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(path)
            for _ in range(count if keeps_alive else 1):
                connection.sendall(request)
                reply = b""
                while not reply.endswith(last_bytes):
                    piece = connection.recv(4096)
                    assert piece, reply
                    reply += piece
                assert SMALL_OUTPUT in reply


def small_calls() -> None:
    """The callers share the CPUs, so each side has the same kind: a library, or ready-made bytes on a socket."""
    callers, each = 16, 150
    call = b'{"method":"io.bulkhead.Call","parameters":{"input":"%b"}}\0' % SMALL_INPUT
    post = b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%b" % (len(SMALL_INPUT), SMALL_INPUT)
    with serving({"main": pool_of(2, "digest")}) as rig, multiprocessing.Pool(callers) as processes:

        def compare(title: str, **rivals: Callable[[int], None]) -> None:
            def rate(caller: Callable[[int], None]) -> float:
                return callers * each / timed(partial(processes.map, caller, [each] * callers))

            rates = interleave(7, {name: partial(rate, caller) for name, caller in rivals.items()})
            best = max(("sync", "gthread"), key=lambda name: median(rates[name]))
            detail = (
                f"{spread(rates['ours'], 'a second')} against {spread(rates[best], 'a second')} with {best} workers"
            )
            at_least(title, ratio(rates["ours"], rates[best]), 2, detail)

        sync, threaded = f"{rig.folder}/sync", f"{rig.folder}/threaded"
        with gunicorn(sync), gunicorn(threaded, "--worker-class=gthread"):
            compare(
                "small calls from 16 callers to 2 Python workers, against gunicorn: the library against http.client",
                ours=call_with_library,
                sync=partial(post_with_library, sync),
                gthread=partial(post_with_library, threaded),
            )
            compare(
                "… both from bare sockets",
                ours=partial(send_bare, rig.socket, call, b"\0", True),
                sync=partial(send_bare, sync, post, SMALL_OUTPUT, False),
                gthread=partial(send_bare, threaded, post, SMALL_OUTPUT, True),
            )

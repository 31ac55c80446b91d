"""Promise 2: how the pool `quiet` is served while `noisy` has each of the loads that are hardest on bulkhead itself."""

import contextlib
import json
import multiprocessing
import os
import re
import signal
import socket
import struct
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import mean
from typing import Any

from measure import TOOL, at_most, load, megabytes, row
from rig import CLIENT, CPUS, Rig, free_port, running, timed, wait_until

# A load prepares itself, and returns the part that is measured. Its docstring names it in the table.
Action = Callable[[], object]
Load = Callable[[Rig, contextlib.ExitStack], Action]

FLOOD = ["sh", "-c", "head -c4M /dev/zero; head -c4M /dev/zero >&2"]


def message(method: str, more: bool = False, **parameters: object) -> bytes:
    return json.dumps({"method": f"io.bulkhead.{method}", "parameters": parameters, "more": more}).encode() + b"\0"


def connect(rig: Rig) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(rig.socket)
    return connection


def exchange(connection: socket.socket, request: bytes) -> bytes:
    connection.sendall(request)
    reply = bytearray()
    while not reply.endswith(b"\0"):
        if not (piece := connection.recv(65536)):
            raise ConnectionError("the daemon hung up")
        reply += piece
    return bytes(reply)


def call(rig: Rig, method: str, **parameters: Any) -> Any:
    with connect(rig) as connection:
        reply = json.loads(exchange(connection, message(method, **parameters))[:-1])
    if "error" in reply:
        raise RuntimeError(reply)
    return reply["parameters"]


def await_noisy(rig: Rig, **fields: object) -> None:
    """It asks seldom, so as not to be a load itself."""
    deadline = time.monotonic() + 120
    fields["name"] = "noisy"
    while not any(fields.items() <= pool.items() for pool in call(rig, "Status")["pools"]):
        if time.monotonic() > deadline:
            raise TimeoutError(fields)
        time.sleep(0.05)


def queue(rig: Rig, count: int, **parameters: object) -> None:
    call(rig, "Pause", pool="noisy")
    load(rig.socket, 100, count, "Submit", pool="noisy", argv=["true"], **parameters)


def placeholders(rig: Rig, _: contextlib.ExitStack) -> Action:
    """batch items for a command of 16 words, each 60,000 × `{}`"""
    return lambda: rig.attempt("batch", "-p", "noisy", "--", "true", *["{}" * 60_000] * 16, input="x\n" * 20)


def cancel(rig: Rig, _: contextlib.ExitStack) -> Action:
    """the cancel of a job that 100,000 come `--after`"""
    call(rig, "Pause", pool="noisy")
    first = call(rig, "Submit", pool="noisy", argv=["true"])["id"]
    queue(rig, 100_000, after=[first])

    def act() -> None:
        call(rig, "Cancel", id=first)
        await_noisy(rig, queued=0)
        call(rig, "Submit", pool="noisy", argv=["true"])  # Its commit follows those of the outcomes.

    return act


def chain(rig: Rig, _: contextlib.ExitStack) -> Action:
    """a job that waits for all 10,000 ids of an `--after` chain"""
    ids = [call(rig, "Submit", pool="noisy", argv=["sleep", "600"])["id"]]
    while len(ids) < 10_000:
        ids.append(call(rig, "Submit", pool="noisy", argv=["true"], after=ids[-1:])["id"])

    def act() -> None:
        rig.client("submit", "-p", "noisy", "--timeout", "10min", "--", CLIENT, "wait", *ids)
        await_noisy(rig, waiting=1)

    return act


def resume(rig: Rig, _: contextlib.ExitStack) -> Action:
    """a `resume` that starts 1,000 jobs"""
    call(rig, "Resize", pool="noisy", concurrency=1000)
    queue(rig, 1000)

    def act() -> None:
        call(rig, "Resume", pool="noisy")
        await_noisy(rig, queued=0, running=0)

    return act


def grace(rig: Rig, stack: contextlib.ExitStack) -> Action:
    """2,000 jobs in their `kill_grace`"""
    call(rig, "Resize", pool="noisy", concurrency=2000)
    marks = rig.folder / "marks"
    marks.touch()
    stack.enter_context(rig.busy("noisy", 2000, f"trap '' TERM; echo >>{marks}; exec sleep 600"))

    def all_ignore_sigterm() -> bool:
        run_once(rig)
        return marks.stat().st_size == 2000

    wait_until(all_ignore_sigterm)
    return stack.close


def spawner(rig: Rig, _: contextlib.ExitStack) -> Action:
    """a spawner that is stopped for 3 s"""
    pids = [pid for pid in rig.processes()[2:] if Path(f"/proc/{pid}/exe").resolve().name == "bulkhead-spawner"]

    def act() -> None:
        handles = [os.pidfd_open(pid) for pid in pids]
        for handle in handles:
            signal.pidfd_send_signal(handle, signal.SIGSTOP)
        try:
            time.sleep(3)
        finally:
            for handle in handles:
                with contextlib.suppress(ProcessLookupError):  # The keeper may have replaced it.
                    signal.pidfd_send_signal(handle, signal.SIGCONT)
                os.close(handle)

    return act


def linger(rig: Rig, stack: contextlib.ExitStack) -> Action:
    """a killed client whose stdout has unsent data and `SO_LINGER` of 6 s"""
    call(rig, "Pause", pool="noisy")
    server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    with socket.create_connection(server.getsockname()) as stdout:
        stack.enter_context(server.accept()[0])
        with contextlib.suppress(BlockingIOError):
            while True:
                stdout.send(bytes(65536), socket.MSG_DONTWAIT)
        stdout.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 6))
        client = subprocess.Popen([CLIENT, "run", "-p", "noisy", "--", "true"], env=rig.env, stdout=stdout.fileno())
        stack.callback(client.wait)
        stack.callback(client.kill)
        await_noisy(rig, queued=1)

    def act() -> None:
        client.kill()
        time.sleep(2)

    return act


def replies(rig: Rig, _: contextlib.ExitStack) -> Action:
    """two streams of `Run`s that return 4 MiB of NULs"""
    return lambda: load(rig.socket, 2, 200, "Run", pool="noisy", argv=["head", "-c4M", "/dev/zero"])


def million(rig: Rig, _: contextlib.ExitStack) -> Action:
    """`why` and `list -p` with a million queued"""
    queue(rig, 1_000_000)
    last = call(rig, "Submit", pool="noisy", argv=["true"])["id"]

    def act() -> None:
        for _ in range(10):
            call(rig, "Why", id=last)
            for pool in ("noisy", "quiet"):
                call(rig, "List", pool=pool)

    return act


def unread(rig: Rig, stack: contextlib.ExitStack) -> Action:
    """24 `Run`s of 8 MiB whose replies are not read"""
    connections = [stack.enter_context(connect(rig)) for _ in range(24)]

    def act() -> None:
        for connection in connections:
            connection.sendall(message("Run", pool="noisy", argv=FLOOD))
        for connection in connections:
            connection.settimeout(120)
            connection.recv(1, socket.MSG_PEEK)

    return act


def backlogs(rig: Rig, stack: contextlib.ExitStack) -> Action:
    """six batches that are each fed 100 MB of items"""
    call(rig, "Pause", pool="noisy")
    feeds = []
    for token in "abcdef":
        request = message("Batch", more=True, pool="noisy", argv=["true"], token=token, open=True)
        exchange(stack.enter_context(connect(rig)), request)
        feeds.append(message("Feed", token=token, items=["x" * 100_000] * 100))

    def act() -> None:
        with connect(rig) as feeder, contextlib.suppress(ConnectionError):  # A refusal may close it.
            for feed in feeds * 10:
                exchange(feeder, feed)

    return act


LOADS: list[Load] = [placeholders, cancel, chain, resume, grace, spawner, linger, replies, million, unread, backlogs]


def run_once(rig: Rig) -> None:
    """Until the reader of its stdout has seen the end."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            command = [CLIENT, "run", "-p", "quiet", "--", "/bin/true"]
            pid = os.posix_spawn(CLIENT, command, rig.env, file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 1)])
        ours.recv(1)
    if os.waitpid(pid, 0)[1] != 0:
        raise RuntimeError("a run in the quiet pool failed")


def call_once(connection: socket.socket, request: bytes) -> None:
    if b'"succeeded"' not in (reply := exchange(connection, request)):
        raise RuntimeError(reply)


def repeat(step: Action, pause: float, parent: Connection) -> None:
    os.sched_setaffinity(0, {CPUS[0]})
    step()
    parent.send("ready")
    times = [timed(step)]
    while not parent.poll(pause):
        times.append(timed(step))
    parent.send(times)


@contextlib.contextmanager
def probing(step: Action, pause: float) -> Iterator[list[float]]:
    """Repeats the step in a process of its own, and at the end fills the list with its times."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=repeat, args=(step, pause, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        ours.recv()
        times: list[float] = []
        yield times
        ours.send("stop")
        times += ours.recv()
    finally:
        process.kill()
        process.join()


def beside(rig: Rig, action: Action) -> tuple[float, float]:
    """The worst run and the mean call, in ms."""
    request = message("Call", pool="quiet", input="hello")
    with connect(rig) as caller:
        with probing(lambda: run_once(rig), 0.005) as runs, probing(lambda: call_once(caller, request), 0.001) as calls:
            action()
    return 1000 * max(runs), 1000 * mean(calls)


def longest_turns(address: str) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}/metrics", timeout=60) as page:
        turns = re.findall(r'^bulkhead_loop_longest_turn_seconds{loop="(\w+)"} (\S+)$', page.read().decode(), re.M)
    return ", ".join(f"{loop} {1000 * float(seconds):,.1f} ms" for loop, seconds in turns)


def measure(noise: Load) -> None:
    pools = {
        "quiet": {"concurrency": 2, "worker": {"command": [TOOL, "echo"], "user": os.getuid(), "min": 1}},
        "noisy": {"cpus": CPUS[-1], "concurrency": 2, "queue": 2_000_000, "kill_grace": "3s"},
    }
    address = f"127.0.0.1:{free_port()}"
    with running(pools, metrics=address) as rig, contextlib.ExitStack() as stack:
        run_alone, call_alone = beside(rig, lambda: time.sleep(1))
        worst_run, mean_call = beside(rig, noise(rig, stack))
        peak, turns = megabytes(rig.daemon.pid, figure="VmHWM"), longest_turns(address)
    at_most(f"another pool's worst `run` beside {noise.__doc__}", worst_run, 30, "ms", f"alone, {run_alone:.2f} ms")
    at_most("… its calls' mean", mean_call / call_alone, 3, detail=f"{mean_call:.2f} against {call_alone:.2f} ms")
    at_most("… the daemon's peak memory", peak, 400, "MB")
    if turns:
        row("… the longest turn of each loop", turns)


def measure_all() -> None:
    for noise in LOADS:
        measure(noise)

"""Each feature through each of its interfaces, at a usual size and at ten times that."""

import contextlib
import json
import os
import socket
import urllib.request
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import bulkhead
from bulk import shell_time
from measure import TOOL, at_most, interleave, load, ratio, spread
from rig import SHELL_ENV, TWO_CPUS, Rig, free_port, running, timed
from services import java, serving
from warm import pool_of

Action = Callable[[int], object]


def tenfold(title: str, unit: str, usual: int, seconds: Callable[[int], float], rounds: int = 5) -> None:
    """`seconds` takes the size."""
    times = interleave(rounds, {"usual": partial(seconds, usual), "large": partial(seconds, 10 * usual)})
    small, large = ([1000 * one for one in times[name]] for name in ("usual", "large"))
    detail = f"{spread(large, 'ms', 1)} against {spread(small, 'ms', 1)}"
    at_most(f"{title}: {10 * usual:,} {unit} against {usual:,}", ratio(large, small), 13, detail=detail)


def timing(action: Action) -> Callable[[int], float]:
    return lambda size: timed(partial(action, size))


@contextlib.contextmanager
def connection(rig: Rig) -> Iterator[Callable[..., Any]]:
    """Yields a function that calls a method of the socket."""
    with socket.socket(socket.AF_UNIX) as peer:
        peer.connect(rig.socket)

        def call(method: str, **parameters: object) -> Any:
            peer.sendall(json.dumps({"method": f"io.bulkhead.{method}", "parameters": parameters}).encode() + b"\0")
            pieces = [b""]
            while not pieces[-1].endswith(b"\0"):
                pieces.append(peer.recv(1 << 20))
                assert pieces[-1]
            reply = json.loads(b"".join(pieces)[:-1])
            assert "error" not in reply, reply
            return reply["parameters"]

        yield call


def ask(rig: Rig, method: str, **parameters: object) -> Any:
    with connection(rig) as call:
        return call(method, **parameters)


def queue(rig: Rig, pool: str, count: int) -> range:
    """Returns the ids of the new jobs."""
    load(rig.socket, 64, count, "Submit", pool=pool, argv=["gzip", "{#}.log"], env=SHELL_ENV)
    last = ask(rig, "Latest")["id"]
    return range(last - count + 1, last + 1)


@contextlib.contextmanager
def paused() -> Iterator[Rig]:
    with running({"main": {"queue": 1_000_000}}) as rig:
        rig.client("pause", "main")
        yield rig


def page_through(rig: Rig, **filters: object) -> None:
    with connection(rig) as call:
        page = call("List", **filters)
        while page.get("next"):
            page = call("List", **filters, **{"from": page["next"]})


def reports() -> None:
    with paused() as small, paused() as large:
        rigs = {5000: small, 50_000: large}
        ids = {size: queue(rig, "main", size) for size, rig in rigs.items()}

        def command(unit: str, words: str) -> None:
            tenfold(f"`{words}`", unit, 5000, lambda size: shell_time(rigs[size], f"bulkhead {words} >out") / 1000)

        def shows(size: int) -> float:
            return load(rigs[size].socket, 1, 1000, "Show", id=ids[size][size // 2])[0]

        for words in ("list", "list --json", "list --key none", "list --state running", "show", "status"):
            command("queued jobs", words)
        tenfold("`List`", "queued jobs", 5000, timing(lambda size: page_through(rigs[size])), 3)
        tenfold("`Show`, 1,000 times", "queued jobs", 5000, shows)
        for rig in rigs.values():
            rig.client("cancel", "-p", "main")
        for words in ("list --all", "list --outcome failed", "show"):
            command("finished jobs", words)
        tenfold("`wait`", "jobs", 1000, timing(lambda size: large.attempt("wait", *ids[50_000][:size])))
        tenfold("`WaitAll`", "jobs", 1000, timing(lambda size: ask(large, "WaitAll", ids=list(ids[50_000][:size]))))


def changes() -> None:
    with paused() as rig:

        def cancel(size: int) -> float:
            return timed(partial(rig.client, "cancel", *queue(rig, "main", size)))

        def cancel_all(size: int) -> float:
            queue(rig, "main", size)
            return timed(partial(rig.client, "cancel", "-p", "main"))

        def submit(size: int) -> None:
            rig.client("submit", "--stdin", "--", "true", input="x" * 1000 * size)

        def submit_after(size: int) -> None:
            ask(rig, "Submit", argv=["true"], after=list(earlier[:size]))

        tenfold("`cancel` by id", "jobs", 500, cancel, 3)
        tenfold("`cancel -p`", "jobs", 2000, cancel_all, 3)
        tenfold("`rerun`", "jobs", 100, timing(lambda size: rig.client("rerun", *range(1, size + 1))), 3)
        tenfold("`submit --stdin`", "kB", 400, timing(submit))
        earlier = queue(rig, "main", 10_000)
        tenfold("`Submit` with `after`", "jobs", 1000, timing(submit_after))


def pools() -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.ExitStack() as stack:
        addresses = {count: f"127.0.0.1:{free_port()}" for count in (20, 200)}
        rigs = {
            count: stack.enter_context(running({f"pool{number}": {} for number in range(count)}, metrics=address))
            for count, address in addresses.items()
        }
        tenfold("`status`", "pools", 20, timing(lambda count: rigs[count].client("status")), 15)
        tenfold("`Status`", "pools", 20, timing(lambda count: ask(rigs[count], "Status")), 15)
        scrape = timing(lambda count: opener.open(f"http://{addresses[count]}/metrics").read())
        tenfold("a scrape", "pools", 20, scrape, 15)


def batch_options() -> None:
    echo = {"command": [TOOL, "echo"], "user": os.getuid(), "min": 2}
    with running({"main": {**TWO_CPUS, "worker": echo}}) as rig:

        def batch(words: str, size: int) -> float:
            return shell_time(rig, f"seq {size} | bulkhead batch {words} >out") / 1000

        for options in ("", "-k ", "--tag ", "--joblog log.tsv "):
            tenfold(f"`batch {options}-- echo`", "items", 100, partial(batch, f"{options}-- echo"), 3)
        for options in ("--call", "--call -k --tag"):
            tenfold(f"`batch {options}`", "items", 3000, partial(batch, options), 3)
        logs = {size: f"--call --joblog {size}.tsv" for size in (10_000, 100_000)}
        for size, options in logs.items():
            batch(options, size)
        tenfold("`batch --resume`", "items that are done", 10_000, lambda size: batch(f"{logs[size]} --resume", size))


def libraries() -> None:
    def hold(count: int) -> None:
        for _ in range(100):
            with contextlib.ExitStack() as stack:
                for _ in range(count):
                    stack.enter_context(bulkhead.lease("held"))

    def acquire(count: int) -> None:
        with connection(rig) as call:
            for lease in [call("Acquire", pool="held")["lease"] for _ in range(count)]:
                call("Release", lease=lease)

    def call_with_client(size: int) -> float:
        return shell_time(rig, f"bulkhead call -p main <{size} >out") / 1000

    with serving({"main": pool_of(2, "echo"), "held": {"concurrency": 1000}}) as rig, java(rig) as order:
        order("map", 10_000, 100)  # For the JVM's compiler.
        tenfold(
            "`CallMany`",
            "inputs",
            1000,
            timing(lambda count: ask(rig, "CallMany", pool="main", inputs=["x" * 100] * count)),
            3,
        )
        for usual, size, unit in ((1000, 100, "inputs of 100 B"), (100, 100_000, "inputs of 100 kB")):
            tenfold(
                "`map` in Python", unit, usual, timing(lambda count: bulkhead.map("main", [b"x" * size] * count)), 3
            )
            tenfold("`map` in Java", unit, usual, lambda count: order("map", count, size), 3)

        payloads = {size: os.urandom(1_000_000) * size for size in (10, 100)}
        for size, payload in payloads.items():
            (rig.folder / str(size)).write_bytes(payload)
        tenfold("a payload there and back, `call`", "MB", 10, call_with_client, 3)
        tenfold("… in Python", "MB", 10, timing(lambda size: bulkhead.call("main", payloads[size])), 3)
        tenfold("… in Java", "MB", 10, lambda size: order("map", 1, size * 1_000_000), 3)

        tenfold("`Acquire` and `Release`", "leases held at once", 50, timing(acquire))
        tenfold("… 100 times in Python", "nested leases", 3, timing(hold))
        tenfold("… 100 times in Java", "nested leases", 3, partial(order, "hold"))


ALL = (reports, changes, pools, batch_options, libraries)

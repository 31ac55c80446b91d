"""The benchmarks. `bench.py [NAME]...` prints a table in Markdown; docs/performance.md describes the method."""

import contextlib
import json
import os
import platform
import re
import resource
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import borrowing
import builds
import bulk
import fairness
import features
import hosts
import peers
import services
import warm
from measure import TOOL, at_least, at_most, interleave, load, megabytes, ratio, row, spread, tool, wakeups
from rig import CLIENT, CPUS, SHELL_ENV, TWO_CPUS, Rig, free_port, percentile, running, three_parents, timed, wait_until


def batch() -> None:
    with running({"main": TWO_CPUS}) as rig, peers.task_spooler() as spooler, peers.gearman() as gearman:
        rivals = {
            "bulkhead": lambda: peers.shell_rate(5000, "bulkhead batch -- /bin/true", rig.env),
            "xargs": lambda: peers.shell_rate(5000, "xargs -P2 -n1 /bin/true"),
            "posix_spawn": lambda: 5000 / tool("spawn", 5000, 2, "/bin/true", "x")[0],
            "task-spooler": lambda: peers.task_spooler_rate(spooler),
            "Gearman": gearman,
            "GNU parallel": lambda: peers.shell_rate(300, "parallel -j2 /bin/true"),
        }
        rates = interleave(7, rivals)
    ours = rates.pop("bulkhead")
    row("`batch` of 5,000 × `/bin/true` on 2 slots", spread(ours, "jobs/s"))
    for name, target in (("xargs", 1.1), ("posix_spawn", 0.8)):
        at_least(f"… against {name}", ratio(ours, rates[name]), target, spread(rates.pop(name), "jobs/s"))
    for name, theirs in rates.items():
        row(f"… against {name}", f"{ratio(ours, theirs):.2f} ×: {spread(theirs, 'jobs/s')}")


def process_time(env: dict[str, str], *command: str) -> float:
    return 1e6 * median(tool("spawn", 200, 1, *command, env=env)[1])


def run() -> None:
    with running({"main": TWO_CPUS}) as rig, peers.task_spooler() as spooler:
        rivals = {
            "bulkhead": lambda: process_time(rig.env, CLIENT, "run", "--", "/bin/true"),
            "tsp": lambda: process_time(spooler, "/usr/bin/tsp", "-nf", "/bin/true"),
            "bare": lambda: process_time(rig.env, "/bin/true"),
        }
        times = interleave(15, rivals)
    row(
        "`run -- /bin/true`, as a whole process",
        f"{spread(times['bulkhead'], 'µs')}; bare, {spread(times['bare'], 'µs')}",
    )
    at_most("… against `tsp -nf`", ratio(times["bulkhead"], times["tsp"]), 0.9, detail=spread(times["tsp"], "µs"))


def sync_rate(folder: Path) -> float:
    with open(folder / "probe", "wb", buffering=0) as file:
        return 200 / timed(lambda: [(file.write(bytes(4096)), os.fdatasync(file)) for _ in range(200)])  # type: ignore


def submit() -> None:
    with running({"main": {**TWO_CPUS, "queue": 1_000_000}}) as rig:
        rig.client("pause", "main")
        rivals = {
            "bulkhead": lambda: 10000 / load(rig.socket, 16, 10000, "Submit", argv=["true"])[0],
            "disk": lambda: sync_rate(rig.folder),
        }
        rates = interleave(5, rivals)
    target = min(10000, 4 * median(rates["disk"]))
    result = f"{spread(rates['bulkhead'], 'a second')}; the disk syncs {spread(rates['disk'], 'times')}"
    row("durable `Submit`, 16 connections", result, f"≥ {target:,.0f}", median(rates["bulkhead"]) >= target)


@contextlib.contextmanager
def flood(rig: Rig) -> Iterator[None]:
    jobs = [rig.client("submit", "-p", "noisy", "--timeout", "10min", "--", "yes").strip() for _ in range(2)]
    wait_until(lambda: rig.pool("noisy")["running"] == 2)
    yield
    rig.client("cancel", *jobs)
    rig.attempt("wait", *jobs)


@contextlib.contextmanager
def launches(rig: Rig) -> Iterator[None]:
    """Short jobs keep starting in a pool whose CPU is busy."""
    script = "yes | bulkhead batch -p noisy -- true"
    with rig.busy("noisy", 24, "while :; do :; done"):
        job = rig.client("submit", "-p", "noisy", "--timeout", "10min", "--", "sh", "-c", script).strip()
        wait_until(lambda: rig.pool("noisy")["waiting"] == 1)
        yield
        rig.client("cancel", job)
        rig.attempt("wait", job)


def isolation() -> None:
    with running({"quiet": {}, "noisy": {"cpus": CPUS[-1], "concurrency": 32}}) as rig:

        def beside(noise: Any) -> list[float]:
            job = [CLIENT, "run", "-p", "quiet", "--", TOOL, "compute", "5000"]
            with noise():
                return tool("spawn", 200, 1, *job, env=rig.env, wrapper=["taskset", "-c", str(CPUS[0])])[1]

        noises = {
            "alone": contextlib.nullcontext,
            "32 spinners": lambda: rig.busy("noisy", 32, "while :; do :; done"),
            "a fork storm": lambda: rig.busy("noisy", 32, "while :; do /bin/true; done"),
            "an output flood": lambda: flood(rig),
            "24 spinners and a stream of starts": lambda: launches(rig),
        }
        rounds = interleave(7, {name: partial(beside, noise) for name, noise in noises.items()})
    for rank, figure, target in ((50, "median", 1.1), (99, "p99", 1.5)):
        times = {name: [1000 * percentile(one, rank) for one in each] for name, each in rounds.items()}
        alone = times.pop("alone")
        row(f"a 5 ms job alone, {figure}", spread(alone, "ms", 2))
        for name, values in times.items():
            at_most(f"… beside {name} in another pool", ratio(values, alone), target, detail=spread(values, "ms", 2))


def deadlines() -> None:
    def lateness() -> float:
        with running({"main": {**TWO_CPUS, "concurrency": 1000, "timeout": "3s"}}) as rig:
            lines = rig.attempt("batch", "--", TOOL, "deadline", input="x\n" * 1000).stdout.splitlines()
            starts = {job["id"]: job["started_at"] for job in rig.json("list", "--all")}
        assert len(lines) == 1000
        return 1000 * percentile([float(ended) - starts[int(job)] - 3 for job, ended in map(str.split, lines)], 99)

    late = [lateness() for _ in range(5)]
    row("SIGTERM after a deadline, 1,000 jobs running, p99", spread(late, "ms late", 2), "< 10 ms", median(late) < 10)


@contextlib.contextmanager
def crowd(pools: int = 0, jobs: int = 0, clients: int = 0) -> Iterator[Rig]:
    others: dict[str, Any] = {f"pool{number}": {} for number in range(pools)}
    with contextlib.ExitStack() as stack:
        rig = stack.enter_context(running({"main": {"concurrency": 2}, "idle": {"concurrency": 5000}, **others}))
        stack.enter_context(rig.busy("idle", jobs, "exec sleep 600"))
        job = int(rig.client("submit", "-p", "idle", "--", "sleep", "600"))
        for _ in range(clients):
            client = stack.enter_context(socket.socket(socket.AF_UNIX))
            client.connect(rig.socket)
            client.sendall(json.dumps({"method": "io.bulkhead.Wait", "parameters": {"id": job}}).encode() + b"\0")
        yield rig


def scale() -> None:
    for what, name, many in (
        ("pools", "pools", 200),
        ("jobs", "running jobs", 2000),
        ("clients", "waiting clients", 5000),
    ):
        with crowd(**{what: many // 10}) as small, crowd(**{what: many}) as large:
            command = (CLIENT, "run", "-p", "main", "--", "/bin/true")
            rivals = {"small": small, "large": large}
            times = interleave(9, {size: partial(process_time, rig.env, *command) for size, rig in rivals.items()})
        measure = f"time for each job with {many:,} {name}, against {many // 10}"
        at_most(measure, ratio(times["large"], times["small"]), 1.3, detail=spread(times["large"], "µs"))


def idle() -> None:
    with running({"main": TWO_CPUS}) as bare, running({"main": TWO_CPUS}, metrics=f"127.0.0.1:{free_port()}") as usual:
        for rig in (bare, usual):
            rig.client("wait", rig.client("submit", "--", "echo").strip())
            rig.client("run", "--", "true")
        time.sleep(5)  # History is written, the last samples are taken, and the pool's spawners leave.
        both = [bare.processes(), usual.processes()]
        time.sleep(1)  # Asking has woken them.
        before = [wakeups(processes) for processes in both]
        time.sleep(10)
        woken = [wakeups(processes) - earlier for processes, earlier in zip(both, before)]
        at_most("idle daemon, keeper and spawner, resident", megabytes(*both[1]), 20, "MB")
    row("… wake-ups in 10 s with `metrics: off`", str(woken[0]), "0", woken[0] == 0)
    row("… and with metrics on", str(woken[1]), "0", woken[1] == 0)


def backlog() -> None:
    pools = {"main": {**TWO_CPUS, "queue": 1_000_000}}
    with running(pools) as empty, running(pools) as full:
        for rig in (empty, full):
            rig.client("pause", "main")
        load(full.socket, 16, 100_000, "Submit", argv=["convert", "in.png", "out.jpg"], env=SHELL_ENV, cwd="/tmp")
        for command in ("submit -- true", "status"):
            shell = ("/bin/sh", "-c", f"exec bulkhead {command} >/dev/null")
            rivals = {"empty": empty, "full": full}
            times = interleave(5, {size: partial(process_time, rig.env, *shell) for size, rig in rivals.items()})
            measure = f"`{command.split()[0]}` with 100,000 queued, against none"
            at_most(measure, ratio(times["full"], times["empty"]), 1.2, detail=spread(times["full"], "µs"))
        peaks = [megabytes(full.daemon.pid, figure="VmHWM")]
        restarts = []
        for _ in range(3):
            restarts.append(full.restart_cold())
            peaks.append(megabytes(full.daemon.pid, figure="VmHWM"))
        assert full.pool("main")["queued"] > 100_000
    at_most("… the daemon's peak memory, with 3.7 kB of environment each", max(peaks), 100, "MB")
    row(
        "… ready after `kill -9`, with the store not in the page cache",
        spread(restarts, "s", 2),
        "≤ 2 s",
        median(restarts) <= 2,
    )


def parents() -> None:
    with running(dict.fromkeys(("shared", "a", "b", "c"), {"concurrency": 10})) as rig:
        shared, apart = three_parents(rig, ["shared"] * 3), three_parents(rig, ["a", "b", "c"])
    figures = [", ".join(f"{end:.2f}" for end in ends) + " s" for ends in (shared, apart)]
    row(
        "three parents, one pool of 10",
        figures[0],
        "first ≤ 3.3 s, all ≤ 5.3 s",
        min(shared) <= 3.3 and max(shared) <= 5.3,
    )
    row(
        "three parents, three pools of 10",
        figures[1],
        "≤ 1.15, 3.15, 1.15 s",
        all(a <= b + 0.15 for a, b in zip(apart, (1, 3, 1))),
    )


def workers() -> None:
    with running({"main": {**TWO_CPUS, "worker": {"command": [TOOL, "echo"], "user": os.getuid(), "min": 2}}}) as rig:
        sockets = {"bulkhead": rig.socket, "relay": f"{rig.folder}/relay"}
        call = partial(load, method="Call", input="hello")
        with subprocess.Popen([TOOL, "relay", sockets["relay"], "2"]) as relay:
            try:
                wait_until(Path(sockets["relay"]).exists)
                single = interleave(15, {name: partial(call, path, 1, 5000) for name, path in sockets.items()})
                many = interleave(9, {name: partial(call, path, 16, 30000) for name, path in sockets.items()})
            finally:
                relay.kill()
        before = megabytes(rig.daemon.pid)
        call(rig.socket, 16, 1_000_000)
        growth = megabytes(rig.daemon.pid) - before
    trips = {name: [1e6 * median(times) for _, times in rounds] for name, rounds in single.items()}
    rates = {name: [30000 / whole for whole, _ in rounds] for name, rounds in many.items()}
    detail = f"{spread(trips['bulkhead'], 'µs')} against {spread(trips['relay'], 'µs')}"
    at_most("a call's round trip, against a bare relay", ratio(trips["bulkhead"], trips["relay"]), 1.5, detail=detail)
    detail = f"{spread(rates['bulkhead'], 'a second')} against {spread(rates['relay'], 'a second')}"
    at_least("… calls from 16 callers to 2 workers", ratio(rates["bulkhead"], rates["relay"]), 0.7, detail)
    at_most("… the daemon's growth over a million calls", growth, 1, "MB")


def main() -> None:
    benchmarks: dict[str, Callable[[], None]] = {
        one.__name__: one for one in (batch, run, submit, isolation, deadlines, scale, idle, backlog, parents, workers)
    }
    benchmarks |= {
        one.__name__: one for one in (services.overload, services.leases, services.service, services.threads)
    }
    benchmarks |= {one.__name__: one for one in (warm.deploys, warm.thumbnails, warm.small_calls)}
    benchmarks |= {one.__name__: one for one in (bulk.logs, bulk.replay, bulk.output, bulk.million, *features.ALL)}
    benchmarks["borrowing"] = borrowing.borrowing
    benchmarks["builds"] = builds.builds
    benchmarks["hosts"] = hosts.hosts
    benchmarks["fairness"] = fairness.measure_all
    names = sys.argv[1:] or list(benchmarks)
    benchmarks |= {f"fairness/{one.__name__}": partial(fairness.measure, one) for one in fairness.LOADS}
    if unknown := set(names) - set(benchmarks):
        sys.exit(f"there is no benchmark {unknown.pop()}; there are {', '.join(benchmarks)}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    os.sched_setaffinity(0, {CPUS[0], CPUS[-1]})  # The peers get the two CPUs that the pools have.
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    print(f"{len(CPUS)} × {model[0]}, Linux {platform.release()}\n")
    print("| Measure | Result | Target | Met |\n|---|---|---|---|")
    for name in names:
        benchmarks[name]()


main()

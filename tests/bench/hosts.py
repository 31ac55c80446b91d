"""Pools that span hosts: three replicated NATS servers, and three daemons with their bridges, all on loopback."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from measure import at_least, at_most, interleave, ratio, row, spread
from rig import BUILD, CLIENT, free_port, percentile, running, timed, wait_until

SLOTS = 4


class Cluster:
    """The first host serves the pool `one`. All serve `three`, and `wide`, which has many slots."""

    def __init__(self, stack: contextlib.ExitStack, host_timeout: str) -> None:
        self.stack = stack
        pools = {"one": {"concurrency": SLOTS}, "three": {"concurrency": SLOTS}, "wide": {"concurrency": 100}}
        self.hosts = [stack.enter_context(running(pools)) for _ in range(3)]
        ports, peers = [free_port() for _ in self.hosts], [f"nats://127.0.0.1:{free_port()}" for _ in self.hosts]
        self.url = ",".join(f"nats://127.0.0.1:{port}" for port in ports)
        self.servers, self.bridges = [], []
        for number, host in enumerate(self.hosts):
            server = f"/usr/sbin/nats-server -js -sd {host.folder} -a 127.0.0.1 -p {ports[number]} -n s{number}"
            server += f" --cluster_name bench --cluster {peers[number]} --routes {','.join(peers)}"
            bridge = f"--nats {self.url} --insecure --user root --socket {host.socket} --name h{number} --metrics off"
            bridge += f" --host-timeout {host_timeout} --pool three wide {'one' if number == 0 else ''}"
            self.servers.append(self.start(server.split(), host.folder / "server.log"))
            self.bridges.append(
                self.start([f"{BUILD}/bin/bulkhead-bridge", *bridge.split()], host.folder / "bridge.log")
            )
        wait_until(lambda: all(" is ready" in (host.folder / "bridge.log").read_text() for host in self.hosts))

    def start(self, command: Sequence[str], log: Path) -> int:
        with open(log, "w") as file:
            process = self.stack.enter_context(subprocess.Popen(command, stderr=file))
        self.stack.callback(process.kill)
        return process.pid

    def client(self, *words: str) -> str:
        return subprocess.check_output([CLIENT, "--nats", self.url, *words], text=True).strip()

    def submit(self, count: int, pool: str, *command: str) -> list[str]:
        with ThreadPoolExecutor(4) as clients:
            return list(clients.map(lambda _: self.client("submit", "-p", pool, "--", *command), range(count)))

    def run(self, count: int, pool: str, *command: str) -> None:
        self.client("wait", *self.submit(count, pool, *command))

    def time_to_start(self) -> float:
        """From before the client's own start until the job reads the clock, in milliseconds."""
        time.sleep(0.05)
        before = time.time()
        job = self.client("submit", "-p", "three", "--", "date", "+%s.%N")
        time.sleep(0.05)
        return 1000 * (float(self.client("logs", "-f", job)) - before)

    def cost(self, count: int, action: Callable[[], object]) -> dict[str, float]:
        """Milliseconds of CPU for each of `count`."""
        before = {pid: cpu_seconds(pid) for pid in self.servers + self.bridges}
        action()
        used = {pid: 1000 * (cpu_seconds(pid) - earlier) / count for pid, earlier in before.items()}
        return {
            "the busiest server": max(used[pid] for pid in self.servers),
            "all three servers": sum(used[pid] for pid in self.servers),
            "the bridges": sum(used[pid] for pid in self.bridges),
        }


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def cluster_of_three(host_timeout: str = "1min") -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        yield Cluster(stack, host_timeout)


def report_cost(what: str, rounds: Sequence[dict[str, float]]) -> None:
    for number, name in enumerate(rounds[0]):
        row(f"{'… in' if number else f'CPU for {what}, in'} {name}", spread([one[name] for one in rounds], "ms", 2))


def hosts() -> None:
    with cluster_of_three() as cluster:
        sleepers = {pool: partial(cluster.run, 18 * SLOTS, pool, "sleep", "1") for pool in ("one", "three")}
        times = interleave(3, {pool: partial(timed, action) for pool, action in sleepers.items()})
        detail = f"{spread(times['three'], 's', 2)} against {spread(times['one'], 's', 2)}"
        at_least("sleeping jobs on three hosts, against one", ratio(times["one"], times["three"]), 2.8, detail)

        starts = [cluster.time_to_start() for _ in range(100)]
        detail = f"p99 {percentile(starts, 99):.1f} ms"
        at_most("`submit` to a job's start on an idle cluster, median", median(starts), 20, "ms", detail)
        report_cost("a cluster's job", [cluster.cost(500, lambda: cluster.run(500, "three", "true")) for _ in range(3)])

    with cluster_of_three(host_timeout="6s") as cluster:
        cluster.submit(300, "wide", "sleep", "600")
        wait_until(
            lambda: sum(pool["running"] for pool in json.loads(cluster.client("status", "--json"))["pools"]) == 300
        )
        report_cost("a running job's renewal", [cluster.cost(300 * 3, lambda: time.sleep(3)) for _ in range(3)])

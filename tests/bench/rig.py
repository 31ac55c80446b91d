"""A daemon to measure, for the benchmarks and the demo."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parents[2] / "build"
CLIENT = str(BUILD / "bin/bulkhead")
CPUS = sorted(os.sched_getaffinity(0))
TWO_CPUS: dict[str, Any] = {"cpus": f"{CPUS[0]},{CPUS[-1]}", "concurrency": 2}
SHELL_ENV = [f"VARIABLE_{number}={'x' * 80}" for number in range(40)]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(0.005)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def accepts(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


def percentile(values: Sequence[float], rank: int) -> float:
    return sorted(values)[(len(values) * rank - 1) // 100]


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


class Rig:
    def __init__(self, folder: str, pools: dict[str, Any], settings: dict[str, Any]) -> None:
        self.folder = Path(folder)
        self.socket = f"{folder}/sock"
        self.env = {**os.environ, "BULKHEAD_SOCKET": self.socket, "PATH": f"{BUILD}/bin:{os.environ['PATH']}"}
        (self.folder / "config").write_text(json.dumps({**settings, "pools": pools}))

    def start(self) -> None:
        paths = ["--config", f"{self.folder}/config", "--socket", self.socket, "--state-dir", f"{self.folder}/state"]
        with open(self.folder / "log", "w") as log:
            self.daemon = subprocess.Popen([BUILD / "bin/bulkheadd", *paths], stderr=log)
        wait_until(lambda: " is ready on " in (self.folder / "log").read_text() or self.daemon.poll() is not None)
        if self.daemon.poll() is not None:
            raise SystemExit((self.folder / "log").read_text())

    def restart_cold(self) -> float:
        """Kills the daemon, and times the start of the next with the store out of the page cache."""
        self.daemon.kill()
        self.daemon.wait()
        with open(self.folder / "state/bulkhead.db") as store:
            os.fsync(store)
            os.posix_fadvise(store.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return timed(self.start)

    def attempt(self, *words: object, input: str = "") -> "subprocess.CompletedProcess[str]":
        command = [CLIENT, *map(str, words)]
        return subprocess.run(command, env=self.env, cwd=self.folder, input=input, text=True, capture_output=True)

    def client(self, *words: object, input: str = "") -> str:
        result = self.attempt(*words, input=input)
        if result.returncode != 0:
            raise RuntimeError(result)
        return result.stdout

    def json(self, *words: object) -> Any:
        return json.loads(self.client(*words, "--json"))

    def pool(self, name: str) -> Any:
        return next(pool for pool in self.json("status")["pools"] if pool["name"] == name)

    @contextlib.contextmanager
    def busy(self, pool: str, count: int, script: str) -> Iterator[None]:
        """Keeps `count` jobs running, for ten minutes at most."""
        command = [CLIENT, "batch", "-p", pool, "--ungroup", "--timeout", "10min", "--", "sh", "-c"]
        with subprocess.Popen(command, env=self.env, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as batch:
            try:
                assert batch.stdin
                batch.stdin.write(f"{script}\n".encode() * count)
                batch.stdin.close()
                wait_until(lambda: self.pool(pool)["running"] >= count)
                yield
            finally:
                batch.terminate()

    def processes(self) -> list[int]:
        """The daemon, the keeper, and while no job runs the spawners."""
        keeper = self.json("status")["keeper_pid"]
        children = subprocess.run(["pgrep", "-P", str(keeper)], capture_output=True).stdout
        return [self.daemon.pid, keeper, *map(int, children.split())]

    def __enter__(self) -> "Rig":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.daemon.terminate()
        self.daemon.wait()


@contextlib.contextmanager
def running(pools: dict[str, Any], isolation: str = "required", metrics: str = "off", **more: Any) -> Iterator[Rig]:
    """Its state is in /var/tmp, since /tmp may be memory."""
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="bulkhead-") as folder, Rig(
        folder, pools, {"isolation": isolation, "metrics": metrics, **more}
    ) as rig:
        yield rig


def three_parents(rig: Rig, pools: Sequence[str]) -> list[float]:
    """Each parent runs ten tasks, of 1 s, 3 s and 1 s, in its own pool. Returns when each was done."""
    for pool in set(pools):
        rig.client("pause", pool)
    scripts = [f"yes {length} | head -10 | bulkhead batch -p {pool} -- sleep" for pool, length in zip(pools, (1, 3, 1))]
    parents = [
        rig.client("submit", "-p", pool, "--", "sh", "-c", script).strip() for pool, script in zip(pools, scripts)
    ]
    for pool in set(pools):
        rig.client("resume", pool)
    jobs = rig.json("wait", *parents)
    return [job["finished_at"] - min(job["started_at"] for job in jobs) for job in jobs]

"""Other job runners, each set up for two slots, and a semaphore in Redis."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator

import redis
from measure import tool
from rig import accepts, free_port, timed, wait_until


def shell_rate(count: int, script: str, env: dict[str, str] | None = None) -> float:
    """Jobs a second for a script that reads one line for each."""
    return count / timed(lambda: subprocess.run(["sh", "-ec", script], input=b"x\n" * count, env=env, check=True))


@contextlib.contextmanager
def task_spooler() -> Iterator[dict[str, str]]:
    """Yields the environment that leads `tsp` to this server."""
    with tempfile.TemporaryDirectory() as folder:
        env = {**os.environ, "TS_SOCKET": f"{folder}/sock", "TMPDIR": folder, "TS_SLOTS": "2", "TS_MAXFINISHED": "100"}
        subprocess.run(["tsp", "-S", "2"], env=env, check=True)
        try:
            yield env
        finally:
            subprocess.run(["tsp", "-K"], env=env, check=True)


def task_spooler_rate(env: dict[str, str]) -> float:
    return 1000 / tool("spawn", 1000, 2, "/usr/bin/tsp", "-nf", "/bin/true", "x", env=env)[0]


@contextlib.contextmanager
def gearman() -> Iterator[Callable[[], float]]:
    """Yields a function that measures its jobs a second."""
    port = str(free_port())
    client = ["gearman", "-h", "127.0.0.1", "-p", port, "-f", "job"]
    processes = [subprocess.Popen(["/usr/sbin/gearmand", "-L", "127.0.0.1", "-p", port, "-l", "/dev/null"])]
    try:
        wait_until(
            lambda: subprocess.run(["gearadmin", "-h", "127.0.0.1", "-p", port, "--getpid"], capture_output=True).stdout
        )
        processes += [subprocess.Popen([*client, "-w", "--", "/bin/true"], stderr=subprocess.DEVNULL) for _ in range(2)]
        yield lambda: shell_rate(1000, " ".join([*client, "-n"]))
    finally:
        for process in reversed(processes):
            process.kill()
            process.wait()


class RedisSemaphore:
    """Of ten slots. Holders are a set sorted by time, so that the slot of one that has died comes back."""

    ACQUIRE = """
        local now = tonumber(redis.call('TIME')[1])
        redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - 60)
        if redis.call('ZCARD', KEYS[1]) >= 10 then return 0 end
        return redis.call('ZADD', KEYS[1], now, ARGV[1])"""

    def __init__(self, socket: str) -> None:
        self.socket = socket
        self.client = redis.Redis(unix_socket_path=socket, single_connection_client=True)
        self.script = self.client.script_load(self.ACQUIRE)

    def take(self, count: int) -> None:
        for holder in range(count):
            assert self.client.evalsha(self.script, 1, "main", holder) == 1
            self.client.zrem("main", holder)


@contextlib.contextmanager
def redis_semaphore() -> Iterator[RedisSemaphore]:
    with tempfile.TemporaryDirectory() as folder:
        command = ["redis-server", "--port", "0", "--unixsocket", f"{folder}/sock", "--save", "", "--dir", folder]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                wait_until(lambda: accepts(f"{folder}/sock"))
                yield RedisSemaphore(f"{folder}/sock")
            finally:
                server.terminate()

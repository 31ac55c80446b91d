"""Every feature at once, with cancels, reloads, killed clients and a killed daemon.

BULKHEAD_STRESS_ROUNDS makes it longer, and BULKHEAD_SEED repeats its choices, though not its timing.
"""

import os
import pwd
import random
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import CPUS, IS_ROOT, IS_SANITIZED, PATIENCE, ROOT, children_of, loopback, wait_until

ROUNDS = int(os.environ.get("BULKHEAD_STRESS_ROUNDS", 2))
SCRIPTS = [
    "true",
    "exit 3",
    "sleep 0.05",
    "seq 30000",
    "sleep 600 & exit",
    "trap '' TERM; sleep 600",
    "bulkhead run -p plain -- true",
    "seq 4 | bulkhead batch -p guarded -- sleep 0.01",
    "bulkhead wait $(bulkhead submit -p plain -- true)",
    "echo hello | bulkhead call -p warm",
]
CALLS = ["hello", "pid", "crash", "twice", "chatter", "shell sleep 600", "x" * 100_000]


class Storm:
    def __init__(self, daemon, seed):
        self.daemon, self.chance = daemon, random.Random(seed)
        self.worker = shutil.copy(ROOT / "tests/e2e/worker.py", daemon.folder)
        self.metrics = loopback()
        self.configure(extra=True)

    def configure(self, extra):
        user = "nobody" if IS_ROOT else pwd.getpwuid(os.getuid()).pw_name
        common = {"concurrency": self.chance.randint(1, 4), "timeout": "500ms", "kill_grace": "50ms", "queue": 10}
        fallback = {"command": ["echo", "spare"], "when": ["rejected", "timed_out", "failed"]}
        pools = {
            "plain": {**common, "alert_after": "100ms", "tier": "critical"},
            "guarded": {**common, "breaker": {"min_jobs": 5, "open_for": "100ms"}, "fallback": fallback},
            "warm": {**common, "worker": {"command": ["python3", self.worker], "user": user, "idle_timeout": "1s"}},
        }
        if extra:
            pools["extra"] = {
                **common,
                "tier": "sheddable",
                "queue_timeout": "300ms",
                **({"cpu_count": 1} if len(CPUS) > 1 else {}),
            }
        self.daemon.configure(pools, metrics=self.metrics, on_alert=["cat"], history={"jobs": 200})

    def request(self):
        pick = self.chance.choice
        pool = pick(["plain", "guarded", "extra"])
        terms = ["-p", pool, "--retries", pick([0, 0, 1]), "--priority", pick([0, 1])]
        job = ["--", "sh", "-c", pick(SCRIPTS)]
        some_id = self.chance.randrange(1, 300) + pick([0, self.last_id - 200])
        return pick(
            [
                (["run", *terms, *job], "input"),
                (["batch", *terms, *pick([[], ["--fail-fast"], ["--ungroup"]]), *job], "item\n" * 4),
                (["submit", *terms, *pick([[], ["--key", "k"], ["--after", some_id], ["--output", "out"]]), *job], ""),
                (["call", "-p", "warm"], pick(CALLS)),
                ([*pick([["cancel"], ["why"], ["logs"], ["wait", "--timeout", "100ms"]]), some_id], ""),
                (pick([["status"], ["alerts"], ["list", "--all"], ["top"], ["resize", pool, "--queue", 5]]), ""),
            ]
        )

    def act(self, _):
        """One client. It may be refused or be killed, but never crashes."""
        if self.chance.random() < 0.02:
            self.configure(extra=self.chance.random() < 0.7)
            self.daemon.client("reload")
        arguments, text = self.request()
        client = self.daemon.spawn(*arguments, stdin=subprocess.PIPE, errors="replace")
        sign = self.chance.choice([signal.SIGKILL, signal.SIGINT])
        try:
            output, errors = client.communicate(text, timeout=self.chance.choice([0.01, *[PATIENCE] * 5]))
        except subprocess.TimeoutExpired as expiry:
            assert expiry.timeout < PATIENCE, f"{arguments} hangs"
            client.send_signal(sign)
            output, errors = client.communicate(timeout=PATIENCE)
        self.daemon.children.remove(client)
        assert client.returncode >= 0 or client.returncode == -sign, (arguments, errors)
        assert "Sanitizer" not in errors and "runtime error" not in errors, errors
        if arguments[0] == "submit" and output:
            self.last_id = int(output)

    last_id = 200

    def rage(self, clients, kills):
        with ThreadPoolExecutor(12) as threads:
            for number, _ in enumerate(threads.map(self.act, range(clients)), 1):
                if kills and number % (clients // (kills + 1)) == 0:
                    self.daemon.crash()
                    self.daemon.start()

    def calm(self):
        """Returns what is still held once all is quiet."""
        daemon = self.daemon
        self.configure(extra=False)
        daemon.ok("reload")
        wait_until(lambda: daemon.json("list") == [] and daemon.pool("extra") is None)
        daemon.finish(daemon.submit("-p", "plain", "--", "true"))
        keeper = daemon.json("status")["keeper_pid"]
        wait_until(lambda: daemon.slots() == [] and len(children_of(keeper)) == 1, "only the spawner to be left")
        assert all(
            pool["running"] == pool["waiting"] == pool["fallbacks"] == 0 for pool in daemon.json("status")["pools"]
        )
        return [daemon.process.pid, keeper]


def descriptors(pids):
    return [len(os.listdir(f"/proc/{pid}/fd")) for pid in pids]


def resident_megabytes(pids):
    return sum(int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) for pid in pids) / 1024


@pytest.mark.slow
@pytest.mark.timeout(300 * ROUNDS)
def test_everything_returns_to_its_starting_level(prepare):
    seed = int(os.environ.get("BULKHEAD_SEED", random.getrandbits(32)))
    print(f"BULKHEAD_SEED={seed}")
    storm = Storm(prepare(), seed)
    storm.daemon.start()
    pids = storm.calm()
    fds, memory = descriptors(pids), resident_megabytes(pids)
    for _ in range(ROUNDS):
        storm.rage(clients=300, kills=3)
        storm.rage(clients=300, kills=0)  # A restart would hide what the daemon leaks.
        pids = storm.calm()
        wait_until(lambda: all(now <= before for now, before in zip(descriptors(pids), fds)), f"descriptors {fds}")
        assert IS_SANITIZED or resident_megabytes(pids) < memory + 8
    assert "lost" not in {job["outcome"] for job in storm.daemon.json("list", "--all")}

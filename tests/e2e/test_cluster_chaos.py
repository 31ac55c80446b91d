"""Many jobs on three replicated servers, while bridges, daemons and one server at a time are killed."""

import collections
import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster import needs_bridge
from harness import wait_until

JOBS = int(os.environ.get("BULKHEAD_CLUSTER_JOBS", 120))


@needs_bridge
@pytest.mark.slow
def test_promise_5_holds_across_hosts(clusters, prepare, folder):
    cluster = clusters(servers=3)
    hosts = [prepare({"main": {"concurrency": 4}}).start() for _ in range(3)]
    for number, host in enumerate(hosts):
        host.bridge = cluster.bridge(host, f"host-{number}", "--host-timeout", "6s").launch()
    for host in hosts:
        host.bridge.wait_until_ready()

    def submit(number):
        script = f"echo {number} >>{folder}/runs; sleep 0.{number % 3}; echo {number}; exit {number % 5}"
        return cluster.submit("--", "sh", "-c", script)

    def harm_hosts(seconds):
        for _ in range(4 * seconds):
            host = random.choice(hosts)
            time.sleep(random.uniform(0, 0.4))
            if random.random() < 0.3:
                host.crash()
                host.start()
            elif random.random() < 0.5:
                assert host.bridge.process.poll() is None, host.bridge.log
                host.bridge.kill()
                host.bridge.launch()

    # Each server dies in the midst of a wave of jobs, and the next only when it is back and the wave is over.
    waves = max(2, JOBS // 200)
    jobs, results = [], []
    with ThreadPoolExecutor(4) as clients:
        for wave, server in zip(range(waves), 10 * random.sample(cluster.servers, 3)):
            submitted = clients.map(submit, range(wave * JOBS // waves, (wave + 1) * JOBS // waves))
            jobs += [next(submitted) for _ in range(JOBS // waves // 4)]
            server.kill()
            harm_hosts(2)
            server.start()
            harm_hosts(1)
            jobs += submitted
            waited = cluster.client("wait", "--json", *jobs[len(results) :])
            assert waited.returncode == 123, waited.stderr
            results += json.loads(waited.stdout)
        logs = list(clients.map(lambda job: cluster.ok("logs", job), jobs))

    assert collections.Counter(map(int, (folder / "runs").read_text().split())) == dict.fromkeys(range(JOBS), 1)
    assert [(job["exit_code"], job["attempts"]) for job in results] == [(number % 5, 1) for number in range(JOBS)]
    assert logs == [f"{number}\n" for number in range(JOBS)]
    assert cluster.json("list", "--all") == sorted(results, key=lambda job: job["id"])
    wait_until(lambda: (pool := cluster.json("status")["pools"][0])["running"] + pool["queued"] == 0, "an empty queue")

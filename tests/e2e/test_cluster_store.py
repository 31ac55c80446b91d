"""A lone server that comes back with an older store, or none."""

import os
import shutil
from pathlib import Path

import pytest
from cluster import Wire, needs_bridge
from harness import wait_until

pytestmark = needs_bridge
RELEASED = Path(os.environ.get("BULKHEAD_RELEASED_BIN", "/absent"))
needs_release = pytest.mark.skipif(
    not (RELEASED / "bulkhead-bridge").exists(), reason="needs the last release's bridge; ./dev test --full has it"
)


def assert_unknown(cluster, job):
    for client in [cluster.spawn(name, job) for name in ("wait", "logs")]:
        stdout, stderr = client.communicate()
        assert (client.returncode, stdout) == (125, "") and f"no job {job}" in stderr


def test_the_id_of_a_job_that_an_older_store_lacks_goes_to_no_other(cluster):
    host = cluster.host("a")
    host.ok("pause", "main")
    with cluster.power_cut():
        lost = cluster.submit("--", "echo", "lost")
    host.ok("resume", "main")
    job = cluster.submit("--", "echo", "new")
    assert job > lost and cluster.ok("logs", "-f", job) == "new\n"
    assert_unknown(cluster, lost)


def test_ids_do_not_start_anew_with_an_empty_store(cluster, folder):
    host = cluster.host("a")
    lost = cluster.submit("--", "true")
    host.bridge.kill()
    cluster.servers[0].kill()
    shutil.rmtree(folder / "server-0")
    cluster.servers[0].start()
    host.bridge.start()
    job = cluster.submit("--", "echo", "new")
    assert job > lost and cluster.ok("logs", "-f", job) == "new\n"
    assert_unknown(cluster, lost)


def test_a_host_reports_a_job_that_the_server_has_lost_and_harms_no_other(cluster, gate):
    host = cluster.host("a", pool={"concurrency": 1})
    with cluster.power_cut():
        held = cluster.submit("--", "sh", "-c", f"{gate.shell}; echo held; exit 3")
        cluster.wait_for_job(held, state="running")
        host.wait_for(running=1)
    queued = cluster.submit("--", "echo", "queued")  # Its order gets the place in the queue that the other's had.
    gate.open()
    assert cluster.ok("logs", "-f", queued) == "queued\n"
    wait_until(lambda: cluster.client("wait", held).returncode == 3)
    assert cluster.ok("logs", held) == "held\n"


def test_a_host_does_not_run_a_job_again_that_an_older_store_has_queued(cluster, folder):
    host = cluster.host("a", "--host-timeout", "3s")
    host.ok("pause", "main")
    job = cluster.submit("--", "sh", "-c", f"echo ran | tee -a {folder}/runs; exit 3")
    with cluster.power_cut():
        host.ok("resume", "main")
        assert cluster.client("wait", job).returncode == 3
    assert cluster.client("wait", job).returncode == 3
    assert cluster.ok("logs", job) == (folder / "runs").read_text() == "ran\n"


def test_wait_gets_an_outcome_again_that_only_the_history_has_lost(cluster, gate):
    host = cluster.host("a", "--host-timeout", "1s")
    job = cluster.submit("--", "sh", "-c", f"{gate.shell}; exit 3")
    host.wait_for(running=1)
    with cluster.power_cut("BULKHEAD_HISTORY"):
        gate.open()
        assert cluster.client("wait", job).returncode == 3
        wire = Wire(cluster.address)
        wait_until(lambda: wire.request("$JS.API.STREAM.INFO.BULKHEAD_QUEUE_main")["state"]["messages"] == 0)
    assert cluster.client("wait", job).returncode == 3


def test_a_job_that_should_move_is_lost_if_its_order_is(cluster, gate):
    host = cluster.host("a")
    job = cluster.submit("--retries", 1, "--", *gate.command)
    host.wait_for(running=1)
    Wire(cluster.address).request("$JS.API.STREAM.PURGE.BULKHEAD_QUEUE_main")
    host.ok("cancel", "-p", "main")
    result = cluster.client("wait", job)
    assert result.returncode == 125 and "NATS has lost the job's command" in result.stderr


def test_a_key_whose_order_is_lost_does_not_pass_its_id_to_another_command(cluster):
    host = cluster.host("a")
    host.ok("pause", "main")
    with cluster.power_cut("BULKHEAD_QUEUE_main"):
        lost = cluster.submit("--key", "k", "--", "echo", "lost")
    host.ok("resume", "main")
    job = cluster.submit("--key", "k", "--", "echo", "new")
    assert job != lost and cluster.ok("logs", "-f", job) == "new\n"
    assert cluster.show(lost)["outcome"] == "lost"


@needs_release
def test_a_cluster_of_the_last_release_is_upgraded_host_by_host(cluster, gate):
    cluster.servers[0].wait_until_ready()
    current, cluster.bin = cluster.bin, RELEASED
    first, second = (cluster.host(name, pool={"concurrency": 1}) for name in "ab")
    second.ok("pause", "main")
    jobs = [cluster.submit("--", "echo", 0)]
    cluster.ok("wait", *jobs)
    running = ["--key", "k", "--", "sh", "-c", f"{gate.shell}; echo 1"]
    jobs += [cluster.submit(*running), cluster.submit("--", "echo", 2)]
    first.wait_for(running=1)

    cluster.bin = current
    assert cluster.submit(*running) == jobs[1]
    first.bridge.kill()
    cluster.bridge(first, "a").start()
    second.ok("resume", "main")
    jobs.append(cluster.submit("--", "echo", 3))
    assert cluster.finish(jobs[3])["host"] == "b"

    second.bridge.kill()
    cluster.bridge(second, "b").start()
    with cluster.power_cut():
        lost = cluster.submit("--", "true")
        cluster.ok("wait", lost)
    jobs.append(cluster.submit("--", "echo", 4))
    gate.open()
    assert [cluster.ok("logs", "-f", job) for job in jobs] == [f"{number}\n" for number in range(5)]
    assert [job["id"] for job in cluster.json("list", "--all")] == jobs and lost not in jobs


@needs_release
def test_programs_of_the_last_release_that_come_late_lose_no_job(cluster):
    host = cluster.host("new", "--host-timeout", "1s")
    host.ok("pause", "main")
    job = cluster.submit("--key", "k", "--", "echo", "first")
    cluster.ok("cancel", cancelled := cluster.submit("--key", "free", "--", "true"))
    current, cluster.bin = cluster.bin, RELEASED
    assert (second := cluster.submit("--key", "free", "--", "true")) != cancelled
    assert cluster.submit("--key", "k", "--", "echo", "first") == job
    late = cluster.host("old", "--host-timeout", "1s", pool={"concurrency": 1})
    wait_until(lambda: "warning" in late.bridge.log, "the old bridge to be given the job")

    cluster.bin = current
    host.ok("resume", "main")
    assert {"host": "new", "outcome": "succeeded", "attempts": 1}.items() <= cluster.finish(job).items()
    cluster.ok("wait", second)
    assert cluster.json("list", "--all") == [cluster.show(listed) for listed in (second, job, cancelled)]

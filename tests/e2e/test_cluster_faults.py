"""Hosts that are cut off, killed or stopped."""

import os
import signal

import pytest
from cluster import needs_bridge
from harness import IS_SANITIZED, is_alive, read_pid, wait_until

pytestmark = needs_bridge
TIMEOUT = ("--host-timeout", "12s" if IS_SANITIZED else "4s")  # A busy machine must not pass for a lost one.


def exclusive(folder, gate):
    """A job that fails if another attempt of it still has a process, and that ignores SIGTERM."""
    script = f"trap '' TERM; echo $$ >{folder}/$BULKHEAD_HOST; echo on $BULKHEAD_HOST; {gate.shell}"
    return ["--", "flock", "-n", folder / "lock", "sh", "-c", script]


def cut(host):
    host.link.cut()


def kill_bridge_and_daemon(host):
    host.bridge.kill()
    host.crash()


def kill_daemon(host):
    host.crash()


@pytest.mark.parametrize("fault", [cut, kill_bridge_and_daemon, kill_daemon])
def test_a_job_with_retries_moves_and_never_runs_twice_at_once(cluster, gate, folder, fault):
    first = cluster.host("a", *TIMEOUT, linked=True)
    job = cluster.submit("--retries", 5, *exclusive(folder, gate))
    pid = read_pid(folder / "a")
    wait_until(lambda: "on a\n" in cluster.ok("logs", job))
    cluster.host("b", *TIMEOUT)
    fault(first)
    read_pid(folder / "b")
    assert not is_alive(pid)
    first.link.mend()
    gate.open()
    shown = cluster.finish(job)
    assert {"outcome": "succeeded", "host": "b", "attempts": 2}.items() <= shown.items() and "host a" in shown["note"]
    assert cluster.ok("logs", job) == "on a\n--- bulkhead: attempt 2 ---\non b\n"


def test_a_job_without_retries_stays_on_a_host_that_is_cut_off(cluster, gates, folder):
    first = cluster.host("a", *TIMEOUT, linked=True, pool={"concurrency": 3})
    gate, never = next(gates), next(gates)
    job = cluster.submit("--", "sh", "-c", f"echo ran >>{folder}/runs; {gate.shell}; echo done; exit 9")
    unwanted = cluster.submit("--", "sh", "-c", f"echo $$ >{folder}/unwanted; {never.shell}")
    mover = cluster.submit("--retries", 5, "--", *never.command)
    first.wait_for(running=3)
    second = cluster.host("b", *TIMEOUT)
    first.link.cut()
    cluster.wait_for_job(mover, host="b")  # So the timeout has passed.
    shown = cluster.wait_for_job(job, state="running", host="a", host_is_silent=True)
    assert "host a has been silent" in shown["note"] and "silent" in cluster.ok("show", job)
    hosts = cluster.hosts()
    assert hosts["a"]["silent"] and hosts["a"]["last_heard_at"] < hosts["b"]["last_heard_at"]
    cluster.ok("cancel", unwanted)
    assert "host a was silent" in cluster.finish(unwanted)["note"]

    gate.open()
    first.wait_for(running=1)
    first.link.mend()
    assert cluster.client("wait", job).returncode == 9 and cluster.ok("logs", job) == "done\n"
    wait_until(lambda: not is_alive(read_pid(folder / "unwanted")))
    assert (folder / "runs").read_text() == "ran\n"
    assert all(f"cluster/{mover}/" in local["key"] for local in second.json("list", "--all"))


def test_jobs_outlast_restarts_of_bridge_daemon_and_server(cluster, gates, folder):
    host = cluster.host("a")
    early, late = next(gates), next(gates)
    script = f"echo before; echo $0 >>{folder}/runs; $@; echo after"
    jobs = [
        cluster.submit("--", "sh", "-c", script, "early", *early.command),
        cluster.submit("--retries", 1, "--", "sh", "-c", script, "late", *late.command),
    ]
    wait_until(lambda: all(cluster.ok("logs", job) for job in jobs))
    waiter = cluster.spawn("wait", *jobs)
    wait_until(lambda: len(os.listdir(f"/proc/{waiter.pid}/task")) > 4, "the waiter to connect")
    host.bridge.process.terminate()
    assert host.bridge.process.wait() == 0
    assert cluster.hosts()["a"]["pools"][0]["held"] == "the bridge has stopped"
    cluster.servers[0].kill()
    host.crash()
    early.open()
    host.bridge.launch()
    host.start().wait_for(running=1)
    cluster.servers[0].start()
    cluster.ok("wait", jobs[0])
    late.open()
    assert waiter.wait() == 0
    assert [cluster.ok("logs", job) for job in jobs] == ["before\nafter\n"] * 2
    assert sorted((folder / "runs").read_text().split()) == ["early", "late"]


def test_a_host_that_dies_loses_only_the_jobs_without_retries(cluster, gate):
    host = cluster.host("a")
    command = ["--", "sh", "-c", f"echo up; {gate.shell}"]
    once, again = cluster.submit(*command), cluster.submit("--retries", 1, *command)
    wait_until(lambda: cluster.ok("logs", once) and cluster.ok("logs", again))
    keeper = host.keeper()
    host.bridge.kill()
    host.crash()
    os.kill(keeper, signal.SIGKILL)
    host.start().bridge.start()
    assert cluster.finish(once)["outcome"] == "lost"
    gate.open()
    assert {"outcome": "succeeded", "attempts": 2}.items() <= cluster.finish(again).items()


def test_a_job_that_has_used_up_its_retries_is_lost_with_its_host(cluster, gate, folder):
    host = cluster.host("a", *TIMEOUT)
    job = cluster.submit("--retries", 1, "--", "sh", "-c", f"mkdir {folder}/tried && exit 1; {gate.shell}")
    cluster.wait_for_job(job, attempts=2)
    host.bridge.kill()
    cluster.host("b", *TIMEOUT)
    result = cluster.client("wait", job)
    assert result.returncode == 125 and f"host a was silent for {TIMEOUT[1]}, and no retry is left" in result.stderr


def test_a_second_host_cannot_take_a_name_that_is_in_use(cluster, start):
    cluster.host("a")
    namesake = cluster.bridge(start(), "a").launch()
    assert namesake.process.wait() == 1 and "choose another --name" in namesake.log

"""Crashes, restarts and reloads."""

import os
import random
import signal
import threading
import time
from pathlib import Path

import pytest
from harness import (
    ALICE,
    VarlinkError,
    children_of,
    is_alive,
    needs_cgroups,
    needs_root,
    read_pid,
    spawners_of,
    wait_until,
)


def is_waiting_for_a_reply(client):
    return "poll" in Path(f"/proc/{client.pid}/wchan").read_text()


def test_jobs_go_on_and_the_next_daemon_has_their_outcomes(start, gate, folder):
    daemon = start({"main": {"concurrency": 3}})
    held = daemon.submit("--", *gate.command)
    ending = daemon.submit("--", "sh", "-c", "echo $$ >ending; until [ -e down ]; do sleep 0.01; done; echo hi; exit 7")
    late = daemon.submit("--timeout", "5s", "--", "sh", "-c", "echo $$ >late; exec sleep 600")
    pids = [read_pid(folder / name) for name in ("ending", "late")]
    daemon.crash()
    (folder / "down").touch()
    wait_until(lambda: not any(map(is_alive, pids)))
    daemon.start()
    assert daemon.show(held)["state"] == "running"
    assert (daemon.finish(ending)["exit_code"], daemon.ok("logs", ending)) == (7, "hi\n")
    assert daemon.finish(late)["outcome"] == "timed_out"


def test_the_queue_keeps_its_order_and_the_limit_holds(start, gate, folder):
    daemon = start({"main": {"concurrency": 1}})
    daemon.submit("--", *gate.command)
    jobs = [daemon.submit("--", "sh", "-c", f"echo {number} >>order") for number in range(5)]
    daemon.crash()
    assert {"running": 1, "queued": 5}.items() <= daemon.start().pool().items()
    assert daemon.submit("--", "true") > jobs[-1]
    gate.open()
    daemon.ok("wait", *jobs)
    assert (folder / "order").read_text().split() == list("01234")


def test_waiting_clients_reconnect_and_return_the_real_result(start, gate, folder):
    daemon = start({"main": {"concurrency": 2}})
    job = daemon.submit("--", "sh", "-c", f"echo before; {gate.shell}; echo after; exit 5")
    running = daemon.spawn("run", "--", "sh", "-c", f"echo x >>marks; {gate.shell}; exit 6")
    daemon.wait_for(running=2)
    queued = daemon.spawn("run", "--", "sh", "-c", "echo y >>marks; exit 7")
    waiter, follower = daemon.spawn("wait", job), daemon.spawn("logs", "-f", job)
    assert follower.stdout.readline() == "before\n"
    daemon.wait_for(queued=1)
    wait_until(lambda: is_waiting_for_a_reply(waiter))
    daemon.crash()
    daemon.start()
    gate.open()
    assert [client.wait() for client in (waiter, running, queued, follower)] == [5, 6, 7, 0]
    assert follower.stdout.read() == "after\n" and (folder / "marks").read_text() == "x\ny\n"


def test_a_queued_run_is_not_rejected_after_a_restart(start, gate):
    daemon = start({"main": {"concurrency": 1}})
    daemon.submit("--", *gate.command)
    queued = daemon.spawn("run", "--", "true")
    daemon.wait_for(queued=1)
    daemon.ok("resize", "main", "--queue", 0)
    daemon.crash()
    daemon.start().wait_for(queued=1)
    gate.open()
    assert queued.wait() == 0


def test_wait_keeps_its_timeout_while_the_daemon_is_away(daemon, gate):
    waiter = daemon.spawn("wait", "--timeout", "2s", daemon.submit("--", *gate.command))
    wait_until(lambda: waiter.poll() is not None or is_waiting_for_a_reply(waiter))
    daemon.crash()
    assert waiter.wait() == 124


def test_lost_jobs_take_only_the_space_that_they_used(start, gate):
    daemon = start({"main": {"concurrency": 5}}, history={"size": "1M"})
    jobs = [daemon.submit("--", *gate.command) for _ in range(5)]
    wait_until(lambda: len(children_of(daemon.json("status")["keeper_pid"])) == 6)
    os.kill(daemon.json("status")["keeper_pid"], signal.SIGKILL)
    assert [daemon.finish(job)["outcome"] for job in jobs] == ["lost"] * 5


def test_an_attached_job_that_nobody_claims_is_cancelled(daemon, folder):
    client = daemon.spawn("run", "--", "sh", "-c", "echo $$ >pid; exec sleep 600")
    pid = read_pid(folder / "pid")
    daemon.crash()
    client.kill()
    assert daemon.start().finish(1)["outcome"] == "cancelled" and not is_alive(pid)


@needs_cgroups
@pytest.mark.parametrize("daemon_too", [False, True], ids=["keeper", "reboot"])
def test_without_their_keeper_jobs_are_lost_and_killed_and_not_run_again(start, folder, daemon_too):
    daemon = start({"main": {"concurrency": 1}})
    lost = daemon.submit("--retries", 3, "--", "sh", "-c", "echo x >>marks; setsid sleep 600 & echo $! >pid; wait")
    queued = daemon.submit("--", "true")
    pid, keeper = read_pid(folder / "pid"), daemon.json("status")["keeper_pid"]
    if daemon_too:
        daemon.crash()
    os.kill(keeper, signal.SIGKILL)
    if daemon_too:
        daemon.start()
    result = daemon.client("wait", lost)
    assert result.returncode == 125 and "lost" in result.stderr and not is_alive(pid)
    assert daemon.finish(queued)["outcome"] == "succeeded" and (folder / "marks").read_text() == "x\n"


@needs_cgroups
def test_a_resent_run_is_lost_however_long_it_lies_unread(daemon, folder):
    client = daemon.spawn("run", "--", "sh", "-c", "echo x >>marks; [ -e pid ] || { echo $$ >pid; exec sleep 600; }")
    pid, keeper, began = read_pid(folder / "pid"), daemon.json("status")["keeper_pid"], time.monotonic()
    client.send_signal(signal.SIGSTOP)
    daemon.crash()
    os.kill(keeper, signal.SIGKILL)
    daemon.start().process.send_signal(signal.SIGSTOP)
    client.send_signal(signal.SIGCONT)
    age = time.monotonic() - began
    wait_until(lambda: time.monotonic() - began > 2 * age + 1)  # The new keeper is now older than the request was.
    daemon.process.send_signal(signal.SIGCONT)
    assert client.wait() == 125 and "lost" in client.stderr.read()
    assert (folder / "marks").read_text() == "x\n" and not is_alive(pid)


def test_the_keeper_replaces_a_spawner_that_has_died(daemon):
    keeper = daemon.keeper()
    wait_until(lambda: daemon.ok("run", "--", "echo") and len(spawners_of(keeper)) > 1, "a spawner that stands by")
    os.kill(keeper, signal.SIGSTOP)  # So that it has the launch before it hears of their deaths.
    job = daemon.spawn("run", "--", "sh", "-c", "echo $PPID")
    daemon.wait_for(running=1)
    for spawner in spawners_of(keeper):
        os.kill(spawner, signal.SIGKILL)
    os.kill(keeper, signal.SIGCONT)
    assert job.communicate()[0] == f"{keeper}\n"
    wait_until(lambda: "bulkhead-spawner was killed by SIGKILL" in (daemon.state / "keeper.log").read_text())


def test_a_client_that_is_stopped_over_a_restart_keeps_its_job(daemon, gate):
    stopped, killed = (daemon.spawn("run", "--", "sh", "-c", f"echo up; {gate.shell}; exit 7") for _ in range(2))
    assert stopped.stdout.readline() == killed.stdout.readline() == "up\n"
    stopped.send_signal(signal.SIGSTOP)
    daemon.crash()
    killed.kill()
    daemon.start().wait_for(running=1)  # The time for clients to return is over.
    gate.open()
    stopped.send_signal(signal.SIGCONT)
    assert stopped.wait() == 7


def test_a_stop_ends_running_jobs_and_keeps_queued_ones(start, gate):
    daemon = start({"main": {"concurrency": 1}})
    running, queued = daemon.submit("--", *gate.command), daemon.submit("--", "true")
    wait_until(lambda: daemon.show(running)["state"] == "running")
    daemon.stop()
    daemon.start()
    assert [daemon.finish(job)["outcome"] for job in (running, queued)] == ["cancelled", "succeeded"]


@pytest.mark.slow
def test_promise_5_a_hundred_kills_under_load_lose_and_repeat_nothing(start, folder):
    daemon = start({"main": {"concurrency": 4, "queue": 50}})
    acknowledged, ran, done = {}, {}, threading.Event()

    def script(name, number):
        return ["sh", "-c", f"echo {name}{number} >>{folder}/marks; sleep 0.00{number % 7}; exit {number % 5}"]

    def submit():
        for number in iter(lambda: random.getrandbits(48), None):
            if done.is_set():
                return
            try:
                acknowledged[daemon.call("Submit", argv=script("s", number))["id"]] = number
            except (OSError, TypeError, VarlinkError):
                done.wait(0.005)

    def run():
        while not done.is_set():
            number = random.getrandbits(48)
            result = daemon.client("run", "--", *script("r", number))
            if result.returncode != 75 and "is bulkheadd running?" not in result.stderr:
                ran[number] = result

    threads = [threading.Thread(target=load) for load in (submit, run, run)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(100):
            goal = len(acknowledged) + random.randrange(1, 20)
            wait_until(lambda: len(acknowledged) >= goal)
            daemon.crash()
            daemon.start()
    finally:
        done.set()
    for thread in threads:
        thread.join()

    daemon.wait_for(running=0, queued=0)
    marks = (folder / "marks").read_text().split()
    assert len(marks) == len(set(marks))
    assert {f"s{number}" for number in acknowledged.values()} | {f"r{number}" for number in ran} <= set(marks)
    statuses = {job["id"]: job["exit_code"] for job in daemon.json("list", "--all")}
    assert all(statuses[job] == number % 5 for job, number in acknowledged.items())
    assert ran and [result for number, result in ran.items() if result.returncode != number % 5] == []


def test_reload_adds_changes_and_removes_pools_while_jobs_run(start, gate):
    daemon = start({"old": {"concurrency": 1}, "kept": {"concurrency": 1}})
    jobs = [daemon.submit("-p", pool, "--", *gate.command) for pool in ("old", "old", "kept", "kept")]
    daemon.configure({"kept": {"concurrency": 2}, "new": {}})
    changes = daemon.ok("reload")
    assert all(f"'{name}'" in changes for name in ("old", "kept", "new"))
    daemon.wait_for("kept", running=2)
    daemon.ok("run", "-p", "new", "--", "true")
    assert daemon.client("run", "-p", "old", "--", "true").returncode == 75
    daemon.crash()
    assert daemon.start().pool("old")["state"] == "retiring"
    gate.open()
    daemon.ok("wait", *jobs)
    wait_until(lambda: daemon.pool("old") is None and not any("pool-old" in slot for slot in daemon.slots()))


def test_sighup_reloads(daemon):
    daemon.configure({"main": {"concurrency": 9}})
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for(concurrency=9)


@pytest.mark.parametrize("bad, cause", [({"queu": 1}, "did you mean 'queue'?"), ({"cpus": 8000}, "8000")])
def test_an_invalid_file_changes_nothing(daemon, bad, cause):
    daemon.configure({"main": {"concurrency": 9}, "other": bad})
    result = daemon.client("reload")
    assert result.returncode == 125 and cause in result.stderr
    assert [(pool["name"], pool["concurrency"]) for pool in daemon.json("status")["pools"]] == [("main", 2)]


@needs_root
def test_a_file_that_has_vanished_is_no_wish_for_the_default(prepare, folder):
    daemon = prepare(user=ALICE)
    (folder / "bulkhead").mkdir()
    usual = daemon.config.rename(folder / "bulkhead/bulkhead.yaml")
    daemon.config = None
    daemon.start(wrapper=["env", f"XDG_CONFIG_HOME={folder}"])
    usual.unlink()
    assert "No such file" in daemon.client("reload").stderr and daemon.pool()["name"] == "main"

"""Acquire and Release, through the socket."""

import contextlib
import subprocess
import sys

import pytest
from harness import ALICE, BOB, VarlinkError, loopback, needs_root

ONE = {"main": {"concurrency": 1, "queue_timeout": "none"}}


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda daemon: stack.enter_context(daemon.connect())


def acquire(connection, **parameters):
    return connection.call("Acquire", **parameters)["lease"]


def refusal(connection, method, **parameters):
    with pytest.raises(VarlinkError) as error:
        connection.call(method, **parameters)
    return error.value


def test_promise_3_a_lease_holds_a_slot_against_leases_and_jobs(start, connect):
    daemon = start(ONE)
    first, second = connect(daemon), connect(daemon)
    lease = acquire(first)
    second.send("Acquire")
    daemon.wait_for(running=1, queued=1)
    job = daemon.submit("--", "true")
    assert daemon.show(lease)["kind"] == "lease"
    assert "a lease of process" in daemon.ok("why", job)
    first.send("Release", flags=["oneway"], lease=lease)
    second.call("Release", lease=second.receive()["lease"])
    assert daemon.finish(job)["outcome"] == "succeeded"
    assert [job["kind"] for job in daemon.json("list", "--all")] == ["submit"]


def test_a_hang_up_frees_every_lease_of_the_connection(daemon):
    with daemon.connect() as holder:
        assert acquire(holder) != acquire(holder)
        holder.send("Acquire")
        daemon.wait_for(running=2, queued=1)
    daemon.wait_for(running=0, queued=0)


def test_a_refusal_says_why(start, connect):
    daemon = start({"main": {"concurrency": 1, "queue": 1, "fallback": {"command": ["true"]}}})
    holder, waiter, other = (connect(daemon) for _ in range(3))
    acquire(holder)
    expired = refusal(other, "Acquire", queue_timeout=0.05)
    assert (expired.name, expired.parameters["pool"]) == ("io.bulkhead.Expired", "main")
    assert "no slot within 50ms" in expired.parameters["message"]
    waiter.send("Acquire", queue_timeout=600)
    daemon.wait_for(queued=1)
    rejected = refusal(other, "Acquire")
    assert (rejected.name, rejected.parameters["reason"]) == ("io.bulkhead.Rejected", "queue_full")
    assert refusal(other, "Acquire", pool="mian").name == "io.bulkhead.NoSuchPool"
    assert refusal(other, "Acquire", queue_timeout=0).parameters["parameter"] == "queue_timeout"
    assert refusal(other, "Release", lease=10**9).name == "io.bulkhead.NoSuchLease"
    assert refusal(other, "Acquire", resume=10**9).name == "io.bulkhead.NoSuchLease"


@pytest.mark.parametrize("flags", [["oneway"], []])
def test_a_release_passes_an_acquire_that_waits_on_its_connection(start, connect, flags):
    holder = connect(start(ONE))
    first = acquire(holder)
    holder.send("Acquire")
    holder.send("Release", flags=flags, lease=first)
    assert holder.receive()["lease"] > first
    if not flags:
        assert holder.receive() == {}
    assert refusal(holder, "Release", lease=first).name == "io.bulkhead.NoSuchLease"


def test_a_lease_past_the_timeout_is_a_failure_and_keeps_its_slot(start, connect):
    daemon = start({"main": {"concurrency": 2, "timeout": "50ms", "breaker": {"min_jobs": 2}}}, metrics=loopback())
    holder = connect(daemon)
    leases = [acquire(holder), acquire(holder)]
    daemon.wait_for(circuit="open", running=2)
    assert "keeps its slot" in daemon.ok("why", leases[0])
    for lease in leases:
        holder.call("Release", lease=lease)
    daemon.wait_for(running=0)
    assert daemon.metric("jobs_finished_total", outcome="timed_out") == 2
    assert refusal(holder, "Acquire").parameters["reason"] == "circuit_open"


def test_failed_leases_open_the_breaker_and_a_good_one_closes_it(start, connect):
    daemon = start({"main": {"breaker": {"min_jobs": 2, "open_for": "100ms"}}})
    holder = connect(daemon)
    for _ in range(2):
        holder.call("Release", lease=acquire(holder), failed=True)
    daemon.wait_for(circuit="half_open")
    holder.call("Release", lease=acquire(holder))
    daemon.wait_for(circuit="closed")


def test_the_operator_can_cancel_a_lease(start, connect):
    daemon = start(ONE)
    holder = connect(daemon)
    lease = acquire(holder)
    daemon.ok("cancel", lease)
    assert refusal(holder, "Release", lease=lease).name == "io.bulkhead.NoSuchLease"
    assert acquire(holder) > lease


def test_promise_6_a_holder_lends_its_slot_only_to_what_holders_wait_for(start, connect):
    daemon = start({**ONE, "other": ONE["main"]})
    holder, stranger = connect(daemon), connect(daemon)
    parent = acquire(holder, pool="main")
    stranger.send("Acquire", pool="main")
    daemon.wait_for("main", queued=1)
    child = acquire(holder, pool="other", parent=parent)
    grandchild = acquire(holder, pool="main", parent=child)
    for lease in (grandchild, child):
        holder.call("Release", lease=lease)
    daemon.wait_for("main", running=1, waiting=0, queued=1)
    holder.call("Release", lease=parent)
    assert stranger.receive()["lease"]


def test_promise_6_holders_of_two_pools_may_each_want_the_other(start, connect):
    daemon = start({**ONE, "other": ONE["main"]})
    one, two = connect(daemon), connect(daemon)
    first, second = acquire(one, pool="main"), acquire(two, pool="other")
    one.send("Acquire", pool="other", parent=first)
    second_child = acquire(two, pool="main", parent=second)
    one.send("Release", lease=one.receive()["lease"])
    daemon.wait_for("other", running=0)
    assert not one.has_reply(), "its parent's slot is still in use"
    two.call("Release", lease=second_child)
    assert one.receive() == {}


def test_a_child_outlasts_its_parent(start, connect):
    daemon = start(ONE)
    holder = connect(daemon)
    parent = acquire(holder)
    child = acquire(holder, parent=parent)
    holder.call("Release", lease=parent)
    daemon.wait_for(running=1, waiting=0)
    holder.call("Release", lease=child)
    assert acquire(holder, parent=parent)


@pytest.mark.parametrize("end", ["crash", "stop"])
def test_promise_3_the_limit_holds_across_a_restart(start, connect, end):
    daemon = start({"main": {"concurrency": 2, "queue_timeout": "none"}})
    holder = connect(daemon)
    released = acquire(holder)
    holder.call("Release", lease=released)
    kept, given_up = acquire(holder), acquire(holder)
    getattr(daemon, end)()
    daemon.start()
    holder, newcomer = connect(daemon), connect(daemon)
    newcomer.send("Acquire")
    daemon.wait_for(running=2, queued=1)
    assert acquire(holder, resume=kept) == kept
    assert refusal(holder, "Acquire", resume=released).name == "io.bulkhead.NoSuchLease"
    assert refusal(connect(daemon), "Acquire", resume=kept).name == "io.bulkhead.NoSuchLease"
    holder.call("Release", lease=given_up)
    assert newcomer.receive()["lease"] > given_up


def test_a_slot_that_nobody_claims_after_a_restart_is_freed(start, connect):
    daemon = start({"main": {"concurrency": 1}, "gone": {}}, default_pool="main")
    holder = connect(daemon)
    parent = acquire(holder)
    child = acquire(holder, parent=parent)
    acquire(holder, pool="gone")
    daemon.crash()
    daemon.configure({"main": {"concurrency": 1}})
    daemon.start()
    holder = connect(daemon)
    acquire(holder, resume=parent)
    daemon.wait_for(running=2)
    daemon.wait_for(running=1)
    assert refusal(holder, "Acquire", resume=child).name == "io.bulkhead.NoSuchLease"
    holder.call("Release", lease=parent)


@needs_root
def test_promise_8_a_lease_is_its_own_users(start, connect):
    daemon = start({"main": {"concurrency": 1, "allow": {"users": [ALICE]}}}).open_to_all()
    lease = acquire(connect(daemon))

    def error_of(user, method, **parameters):
        script = (
            "import json, socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]);"
            "s.sendall(sys.argv[2].encode() + bytes(1)); print(json.loads(s.recv(9999)[:-1])['error'])"
        )
        message = str({"method": f"io.bulkhead.{method}", "parameters": parameters}).replace("'", '"')
        command = [sys.executable, "-c", script, daemon.socket, message]
        return subprocess.check_output(command, user=user, text=True, cwd="/").strip()

    assert error_of(ALICE, "Release", lease=lease) == "io.bulkhead.NoSuchLease"
    assert error_of(ALICE, "Acquire", parent=lease, queue_timeout=0.05) == "io.bulkhead.Expired"
    assert error_of(BOB, "Acquire") == "io.bulkhead.NotPermitted"
    assert daemon.pool()["running"] == 1
    assert (daemon.folder / "sock.leases").stat().st_mode & 0o077 == 0

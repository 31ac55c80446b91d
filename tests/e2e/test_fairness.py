"""Promise 2, as far as the order of events shows it. `./dev bench fairness` measures the times."""

import contextlib
import os
import select
import signal
import socket
import struct

import pytest
from harness import ALICE, BOB, PATIENCE, VarlinkError, children_of, needs_root, read_pid

POOLS = {"noisy": {"concurrency": 2, "queue": 100_000}, "quiet": {"concurrency": 2}}


@pytest.fixture
def held():
    """For what stays open until the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack


def connect(daemon, held, user=None):
    """A connection that the daemon has already taken up."""
    if user is not None:
        os.seteuid(user)
    try:
        connection = held.enter_context(daemon.connect())
    finally:
        os.seteuid(os.getuid())
    connection.call("Alerts")
    return connection


@pytest.mark.slow
@pytest.mark.alone
def test_promise_2_another_pool_is_served_while_a_cancel_skips_its_dependents(start, held):
    daemon = start(POOLS)
    daemon.ok("pause", "noisy")
    first = daemon.submit("-p", "noisy", "--", "true")
    dependents = daemon.submit_many(20_000, pool="noisy", argv=["true"], after=[first])
    waiter, canceller, runner, submitter = (connect(daemon, held) for _ in range(4))
    waiter.send("WaitAll", ids=[dependents[0], dependents[-1]])
    waiter.wait_until_read()
    with daemon.stopped():
        canceller.send("Cancel", id=first)
        runner.send("Run", pool="quiet", argv=["true"])
        submitter.send("Submit", pool="quiet", argv=["true"])
    assert runner.receive()["job"]["outcome"] == "succeeded" and submitter.receive()["id"]
    assert not waiter.has_reply()
    assert [job["outcome"] for job in waiter.receive()["jobs"]] == ["skipped"] * 2
    daemon.wait_for("noisy", queued=0)


@pytest.mark.slow
def test_promise_2_another_pools_job_does_not_start_behind_all_that_a_resume_starts(start, held):
    daemon = start({**POOLS, "noisy": {"concurrency": 500}})
    for pool in POOLS:
        daemon.ok("pause", pool)
    crowd = daemon.submit_many(500, pool="noisy", argv=["true"])
    job = daemon.submit("-p", "quiet", "--", "true")
    noisy, quiet = connect(daemon, held), connect(daemon, held)
    with daemon.stopped():
        noisy.send("Resume", pool="noisy")
        quiet.send("Resume", pool="quiet")
    started = daemon.finish(job)["started_at"]
    assert sum(other["started_at"] < started for other in daemon.call("WaitAll", ids=crowd)["jobs"]) < 250


def test_promise_2_a_timeout_fires_while_the_spawner_is_stopped(start, held, folder):
    daemon = start(POOLS)
    runner = connect(daemon, held)
    late = daemon.submit("-p", "quiet", "--timeout", "1s", "--", "sh", "-c", "echo $$ >pid; exec sleep 600")
    for spawner in set(children_of(daemon.keeper())) - {read_pid(folder / "pid")}:
        handle = os.pidfd_open(spawner)
        held.callback(os.close, handle)
        held.callback(continue_if_alive, handle)
        signal.pidfd_send_signal(handle, signal.SIGSTOP)
    runner.send("Run", pool="noisy", argv=["true"])
    assert daemon.call("Wait", id=late)["job"]["outcome"] == "timed_out"


def continue_if_alive(handle):
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(handle, signal.SIGCONT)


def test_promise_2_a_socket_that_lingers_does_not_hold_back_the_end_of_anothers_output(start, held):
    daemon = start(POOLS)
    daemon.ok("pause", "noisy")
    server = held.enter_context(socket.create_server(("127.0.0.1", 0)))
    with socket.create_connection(server.getsockname()) as lingering:
        held.enter_context(server.accept()[0])  # It reads nothing, and closing it ends the lingering.
        with contextlib.suppress(BlockingIOError):
            while True:
                lingering.send(bytes(65536), socket.MSG_DONTWAIT)
        lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, int(2 * PATIENCE)))
        killed = daemon.spawn("run", "-p", "noisy", "--", "true", stdout=lingering)
        daemon.wait_for("noisy", queued=1)
    with daemon.stopped():  # So that the daemon's copy is the last.
        killed.kill()
        killed.wait()
    daemon.wait_for("noisy", queued=0)

    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            daemon.ok("run", "-p", "quiet", "--", "echo", "all", stdout=theirs)
        ours.settimeout(PATIENCE)
        assert [ours.recv(99), ours.recv(99)] == [b"all\n", b""]


def is_refusal(connection):
    """It leaves the reply unread."""
    assert select.select([connection.socket], [], [], PATIENCE)[0]
    beginning = connection.socket.recv(2000, socket.MSG_PEEK)
    return b"LimitExceeded" in beginning or b'"not_started"' in beginning


@needs_root
@pytest.mark.slow
def test_promise_2_replies_that_a_user_does_not_read_count_against_that_user_alone(start, held):
    daemon = start(POOLS).open_to_all()
    flood = ["sh", "-c", "head -c4M /dev/zero; head -c4M /dev/zero >&2"]
    for connection in [connect(daemon, held, ALICE) for _ in range(40)]:
        connection.send("Run", pool="noisy", argv=flood)
        if is_refusal(connection):
            break
    else:
        pytest.fail("the daemon holds 320 MiB of output for one user")
    assert connect(daemon, held, BOB).call("Run", pool="quiet", argv=flood)["job"]["outcome"] == "succeeded"


@needs_root
@pytest.mark.slow
def test_promise_2_the_backlogs_of_a_users_batches_count_against_that_user_alone(start, held):
    daemon = start(POOLS).open_to_all()
    daemon.ok("pause", "noisy")
    feeder, tokens = connect(daemon, held, ALICE), list("abcd")
    for token in tokens:
        batch = connect(daemon, held, ALICE)
        batch.send("Batch", ["more"], pool="noisy", argv=["true"], token=token, open=True)
        batch.receive()
    with pytest.raises((VarlinkError, BrokenPipeError, ConnectionResetError)) as refusal:
        for token in tokens * 8:
            feeder.call("Feed", token=token, items=["x" * 100_000] * 100)
    assert "LimitExceeded" in str(refusal.value if refusal.type is VarlinkError else feeder.message())
    assert daemon.ok("batch", "-p", "quiet", "--", "echo", input="served\n", user=BOB) == "served\n"

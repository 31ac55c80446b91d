"""A job has one outcome, and gets there, whatever happens between its steps."""

import contextlib
import os
import pty
import resource
import signal
import time

import pytest
from harness import is_alive, needs_cgroups, read_pid, wait_until


def forbid_writing(*pids):
    """No write to a file succeeds, so unlike on a full disk the ballast is of no help."""
    for pid in pids:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))


def submit_held(daemon, gate, folder):
    job = daemon.submit("--", "sh", "-c", f"echo $$ >pid; {gate.shell}")
    read_pid(folder / "pid")
    return job


@pytest.mark.parametrize("ending, keeper_too", [("stop", True), ("crash", True), ("crash", False)])
def test_promise_5_an_outcome_that_was_told_stays_though_nothing_can_be_written(
    daemon, gate, folder, ending, keeper_too
):
    job = submit_held(daemon, gate, folder)
    dependent = daemon.submit("--after", job, "--", "true")
    with daemon.connect() as waiter:
        waiter.send("Wait", id=job)
        waiter.wait_until_read()
        # Either way the keeper leaves, and so must write down the results that it holds.
        forbid_writing(daemon.process.pid, *([daemon.keeper()] if keeper_too else []))
        gate.open()
        wait_until(lambda: daemon.alert("store"))
        shown = daemon.show(job)["outcome"]
        getattr(daemon, ending)()
        told = (waiter.message() or {}).get("parameters", {}).get("job", {}).get("outcome")
    outcome = daemon.start().finish(job)["outcome"]
    assert {shown, told} <= {None, outcome}
    assert outcome == "succeeded" or keeper_too
    assert (daemon.finish(dependent)["outcome"] == "skipped") == (outcome != "succeeded")


def test_promise_5_a_cancel_that_was_answered_stays_though_nothing_could_be_written(daemon):
    daemon.ok("pause", "main")
    job = daemon.submit("--", "true")
    forbid_writing(daemon.process.pid)
    cancel = daemon.spawn("cancel", job)
    wait_until(lambda: daemon.alert("store"))
    daemon.crash()
    daemon.start()
    is_answered = cancel.wait() == 0
    daemon.ok("resume", "main")
    assert daemon.finish(job)["outcome"] == "cancelled" or not is_answered


def test_an_outcome_is_recorded_as_soon_as_the_store_can_be_written_again(daemon, gate, folder):
    job = submit_held(daemon, gate, folder)
    forbid_writing(daemon.process.pid)
    gate.open()
    wait_until(lambda: daemon.alert("store"))
    assert "not accepted" in daemon.client("submit", "--", "true").stderr
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_until(lambda: not daemon.alert("store"))
    keeper = daemon.keeper()
    daemon.crash()
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: not is_alive(keeper))
    assert daemon.start().show(job)["outcome"] == "succeeded"


def with_fallback(folder):
    command = ["sh", "-c", f"echo $BULKHEAD_JOB_ID >>{folder}/answered"]
    return {"main": {"concurrency": 8, "fallback": {"command": command, "when": ["failed"], "concurrency": 100}}}


@pytest.mark.slow
def test_promise_5_each_failed_job_gets_its_fallback_once_whenever_the_daemon_is_killed(start, folder):
    daemon, jobs, answered = start(with_fallback(folder)), [], folder / "answered"
    answered.touch()
    for kill in range(20):
        daemon.call("Pause", pool="main")
        some = daemon.submit_many(30, argv=["false"])
        goal = len(answered.read_text().split()) + kill % 10
        daemon.call("Resume", pool="main")
        while len(answered.read_text().split()) < goal:  # Any pause would outlast the jobs.
            os.sched_yield()
        daemon.crash()
        ended = daemon.start().call("WaitAll", ids=some)["jobs"]
        assert [job for job in ended if (job["outcome"], job["degraded"]) != ("failed", True)] == []
        jobs += some
    assert sorted(map(int, answered.read_text().split())) == jobs


@pytest.mark.parametrize("retries", [0, 1])
def test_a_job_that_fails_while_the_daemon_is_away_gets_its_retries_and_its_fallback(start, gate, folder, retries):
    daemon = start(with_fallback(folder))
    job = daemon.submit("--retries", retries, "--", "sh", "-c", f"echo x >>tries; echo $$ >pid; {gate.shell}; false")
    pid = read_pid(folder / "pid")
    daemon.crash()
    gate.open()
    wait_until(lambda: not is_alive(pid))
    assert daemon.start().finish(job)["degraded"]
    assert (folder / "tries").read_text() == "x\n" * (1 + retries) and (folder / "answered").read_text() == f"{job}\n"


def outlast_sigterm(gate):
    return f"trap '' TERM; {gate.shell} & trap ': >told' TERM; echo $$ >>pid; until wait; do :; done"


def test_a_cancelled_job_is_not_tried_again_by_the_next_daemon(start, gate, folder):
    daemon = start({"main": {"kill_grace": "1min"}})
    script = f"{outlast_sigterm(gate)}; false"
    job = daemon.submit("--retries", 3, "--", "sh", "-c", script)
    read_pid(folder / "pid")
    daemon.ok("cancel", job)
    wait_until((folder / "told").exists)
    daemon.crash()
    daemon.start()
    gate.open()
    assert {"outcome": "cancelled", "attempts": 1}.items() <= daemon.finish(job).items()


@pytest.mark.parametrize("moment", ["during the grace", "after the end"])
def test_a_run_that_is_sent_again_after_hanging_up_gets_its_outcome(start, gate, folder, moment):
    daemon, sent = start({"main": {"kill_grace": "1min"}}), time.time()
    script = outlast_sigterm(gate)
    request = {"argv": ["sh", "-c", script], "cwd": str(folder), "token": "once"}
    with daemon.connect() as first:
        first.send("Run", token_is_new=True, **request)
        pid = read_pid(folder / "pid")
    wait_until((folder / "told").exists)
    if moment == "after the end":
        gate.open()
        daemon.finish(1)
    with daemon.connect() as second:
        second.send("Run", first_sent_at=sent, **request)
        second.wait_until_read()
        gate.open()
        assert {"id": 1, "outcome": "cancelled"}.items() <= second.receive()["job"].items()
    assert read_pid(folder / "pid") == pid


@pytest.mark.parametrize("command, output", [("logs -f", "inner\n"), ("wait", "")])
def test_promise_6_a_job_lends_its_slot_whatever_its_environment(start, command, output):
    daemon = start({"main": {"concurrency": 1}})
    bare = 'env -i "$(command -v bulkhead)" --socket "$BULKHEAD_SOCKET"'
    assert daemon.ok("run", "--", "sh", "-c", f"{bare} {command} $(bulkhead submit -- echo inner)") == output


@needs_cgroups
def test_promise_6_a_follower_lends_its_slot_again_after_a_restart(start, gate):
    daemon = start({"main": {"concurrency": 1}})
    inner = f"echo before; {gate.shell}; echo after"
    follower = daemon.spawn("run", "--", "sh", "-c", f"bulkhead logs -f $(bulkhead submit -- sh -c '{inner}')")
    daemon.wait_for(running=1, waiting=1)
    assert follower.stdout.readline() == "before\n"
    daemon.crash()
    daemon.start().wait_for(running=1, waiting=1)
    gate.open()
    assert (follower.stdout.read(), follower.wait()) == ("after\n", 0)


def test_a_follower_goes_on_in_the_same_attempt_and_place_after_a_restart(daemon, gate):
    script = f"echo begun; [ -e tried ] || {{ touch tried; exit 1; }}; {gate.shell}; echo done"
    follower = daemon.spawn("logs", "-f", daemon.submit("--retries", 1, "--", "sh", "-c", script))
    assert [follower.stdout.readline() for _ in range(3)] == ["begun\n", "--- bulkhead: attempt 2 ---\n", "begun\n"]
    daemon.crash()
    daemon.start()
    gate.open()
    assert (follower.stdout.read(), follower.wait()) == ("done\n", 0)


def count_nuls(fd):
    count = 0
    with contextlib.suppress(OSError):  # That is how a terminal ends.
        while piece := os.read(fd, 1 << 20):
            count += piece.count(0)
    return count


@pytest.mark.parametrize(
    "command, channel, size",
    [
        pytest.param("run", os.pipe, 260 << 20, marks=pytest.mark.slow),
        *((command, channel, 2 << 20) for command in ("run", "batch") for channel in (os.pipe, pty.openpty)),
    ],
)
def test_a_client_whose_reader_has_paused_keeps_its_job_over_a_restart(daemon, folder, command, channel, size):
    """The output is past the spool's limit, or else TMPDIR is missing, so it streams."""
    script = f"trap 'touch heard' WINCH; head -c {size} /dev/zero & until wait; do :; done"
    env = {**daemon.env, "TMPDIR": str(folder if size > 256 << 20 else folder / "missing")}
    (folder / "items").write_text("item\n")
    ours, theirs = channel()
    with open(ours, "rb", buffering=0) as reader, open(folder / "items") as items:
        streams = {"stdin": items, "stdout": theirs, "stderr": theirs}
        client = daemon.spawn(command, "--retries", 1, "--", "sh", "-c", script, env=env, **streams)
        os.close(theirs)
        while reader.read(1) not in (b"\0", b""):
            continue
        daemon.crash()
        daemon.start()
        wait_until(lambda: client.send_signal(signal.SIGWINCH) or (folder / "heard").exists(), "the client to return")
        assert (1 + count_nuls(ours), client.wait()) == (size, 0)


def test_a_signal_ends_a_run_whose_reader_has_paused(daemon, folder):
    env = {**daemon.env, "TMPDIR": str(folder / "missing")}
    client = daemon.spawn("run", "--retries", 1, "--", "yes", env=env)
    client.stdout.read(1)
    client.terminate()
    assert client.wait() == 143 and "cut short" in client.stderr.read()


def test_a_lost_item_stops_a_batch_that_fails_fast(daemon, gate):
    with daemon.connect() as batch:
        batch.send("Batch", ["more"], argv=["sh", "-c"], token="batch", open=True, fail_fast=True)
        batch.send("Feed", ["oneway"], token="batch", items=[gate.shell])
        daemon.wait_for(running=1)
        # It was first sent before this keeper's time, so nobody can know whether it ran.
        batch.send("Feed", ["oneway"], token="batch", items=["true"], first_sent_at=1, last=True)
        outcomes = {}
        while (reply := batch.message()).get("continues"):
            if result := reply["parameters"].get("result"):
                outcomes[result["index"]] = result["outcome"]
    assert outcomes == {0: "cancelled", 1: "lost"}


@needs_cgroups
def test_an_item_that_is_lost_with_its_keeper_stops_a_batch_that_fails_fast(daemon, folder):
    (folder / "items").write_text("echo $$ >pid; exec sleep 600\ntouch ran\n")
    with open(folder / "items") as items:
        batch = daemon.spawn("batch", "-j1", "--fail-fast", "--", "sh", "-c", stdin=items)
    read_pid(folder / "pid")
    os.kill(daemon.keeper(), signal.SIGKILL)
    assert batch.wait() == 123 and "lost" in batch.stderr.read() and not (folder / "ran").exists()

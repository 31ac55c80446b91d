"""Jobs that wait for jobs."""

import pytest
from harness import is_alive, needs_cgroups, read_pid, wait_until


def submit_all(daemon, jobs):
    """Queues them all before the first starts."""
    pools = {pool for pool, _ in jobs}
    for pool in pools:
        daemon.ok("pause", pool)
    ids = [daemon.submit("-p", pool, "--", "sh", "-c", script) for pool, script in jobs]
    for pool in pools:
        daemon.ok("resume", pool)
    return ids


@pytest.mark.parametrize(
    "child",
    [
        "bulkhead run -- true",
        "seq 10 | bulkhead batch -- true",
        "bulkhead wait $(bulkhead submit -- true)",
        "bulkhead logs -f $(bulkhead submit -- echo)",
    ],
    ids=["run", "batch", "wait", "logs"],
)
def test_promise_6_ten_parents_on_ten_slots_finish(start, gate, child):
    daemon = start({"main": {"concurrency": 10}})
    parents = [daemon.submit("--", "sh", "-c", f"{gate.shell}; {child}") for _ in range(10)]
    daemon.wait_for(running=10)
    gate.open()
    daemon.ok("wait", *parents)


@pytest.mark.slow
def test_promise_6_two_hundred_parents_that_fill_the_queue_finish(start):
    daemon = start({"main": {"concurrency": 4, "queue": 200}})
    daemon.ok("wait", *submit_all(daemon, [("main", "seq 3 | bulkhead batch -- true && bulkhead run -- true")] * 200))


def test_promise_6_three_levels_on_one_slot(start):
    daemon = start({"main": {"concurrency": 1, "queue": 0}})
    assert daemon.ok(*["run", "--", "bulkhead"] * 3, "run", "--", "echo", "deep") == "deep\n"


def test_promise_6_two_full_pools_that_wait_for_each_other(start, gate):
    daemon = start({"a": {"concurrency": 2}, "b": {"concurrency": 2}})
    crossing = [(pool, f"{gate.shell}; bulkhead run -p {other} -- true") for pool, other in ("ab", "ba") * 2]
    parents = submit_all(daemon, crossing)
    daemon.wait_for("a", running=2)
    daemon.wait_for("b", running=2)
    gate.open()
    daemon.ok("wait", *parents)


def test_promise_3_active_jobs_never_exceed_concurrency(start, folder):
    daemon = start({"main": {"concurrency": 3}})
    work = "echo + >>log; sleep 0.02; echo - >>log"
    daemon.ok("wait", *submit_all(daemon, [("main", f"{work}; seq 5 | bulkhead batch -- sh -c '{work}'; {work}")] * 6))
    marks = (folder / "log").read_text().split()
    assert len(marks) == 84 and max(marks[:end].count("+") - marks[:end].count("-") for end in range(84)) <= 3


def test_a_cleared_environment_does_not_hide_the_parent(start):
    daemon = start({"main": {"concurrency": 1}})
    script = 'env -i "$(command -v bulkhead)" --socket "$BULKHEAD_SOCKET" run -- /bin/echo found'
    assert daemon.ok("run", "--", "sh", "-c", script) == "found\n"


def test_a_parent_takes_its_children_with_it_but_not_those_it_detached(start, gate, folder):
    daemon = start({"main": {"concurrency": 3}})
    script = f"bulkhead submit -- {gate.shell} >detached; bulkhead run -- sh -c 'echo $$ >pid; exec sleep 600'"
    parent = daemon.submit("--", "sh", "-c", script)
    pid, detached = read_pid(folder / "pid"), read_pid(folder / "detached")
    assert {"running": 2, "waiting": 1}.items() <= daemon.pool().items()
    daemon.ok("cancel", parent)
    wait_until(lambda: not is_alive(pid))
    gate.open()
    assert daemon.finish(detached)["outcome"] == "succeeded"


@pytest.mark.parametrize(
    "awaited, cycle",
    [
        ("$BULKHEAD_JOB_ID", "job 1 would wait for job 1"),
        ("$(bulkhead submit --after $BULKHEAD_JOB_ID -- true)", "job 1 would wait for job 2, which comes after job 1"),
    ],
)
def test_a_cycle_is_refused_and_named(daemon, awaited, cycle):
    result = daemon.client("run", "--", "sh", "-c", f"bulkhead wait {awaited}")
    assert result.returncode == 125 and cycle in result.stderr


def test_nesting_stops_at_its_limit(daemon):
    result = daemon.client(*["run", "--", "bulkhead"] * 40, "status")
    assert result.returncode == 125 and "at most 32 deep" in result.stderr


@needs_cgroups
def test_a_lent_slot_survives_a_restart(start, gate):
    daemon = start({"main": {"concurrency": 1}})
    parent = daemon.submit("--", "sh", "-c", f"seq 3 | bulkhead batch -- {gate.shell} && bulkhead run -- echo done")
    daemon.wait_for(running=1, waiting=1)
    daemon.crash()
    daemon.start().wait_for(running=1, waiting=1)
    gate.open()
    daemon.ok("wait", parent)
    assert daemon.ok("logs", parent) == "done\n"

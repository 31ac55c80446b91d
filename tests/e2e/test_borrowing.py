"""Pools that run on other pools' idle CPUs."""

import json
import os

import pytest
from harness import (
    ALICE,
    CPUS,
    gives_way,
    loopback,
    needs_cgroups,
    needs_root,
    needs_two_cpus,
    read_pid,
    ticks_of,
    wait_until,
)

pytestmark = [needs_cgroups, needs_two_cpus, pytest.mark.alone]

OWNER, BULK = CPUS[0], CPUS[-1]
SPIN = "while :; do :; done"


def pools(**keys):
    return {"owner": {"cpus": OWNER}, "bulk": {"cpus": BULK, **keys}}


def start_job(daemon, pool, script):
    """Returns the pid of its first process."""
    job = daemon.submit("-p", pool, "--timeout", "5min", "--", "sh", "-c", f"echo $$ >$BULKHEAD_JOB_ID.pid; {script}")
    return read_pid(daemon.folder / f"{job}.pid")


def test_promise_1_a_borrower_gives_way_on_its_lenders_cpu(start):
    daemon = start(pools(borrow=["owner"]))
    borrower = start_job(daemon, "bulk", SPIN)
    owner = start_job(daemon, "owner", SPIN)
    assert os.sched_getaffinity(owner) == {OWNER} and os.sched_getaffinity(borrower) == {OWNER, BULK}
    os.sched_setaffinity(borrower, {OWNER})
    before = ticks_of(owner), ticks_of(borrower)
    wait_until(lambda: ticks_of(owner) > before[0] + 50)
    assert ticks_of(borrower) < before[1] + 10


def test_a_reload_lends_and_takes_back_under_a_running_job(start):
    daemon = start(pools(cpu_weight=200))
    job = start_job(daemon, "bulk", "exec sleep 600")
    for keys, cpus in [({"borrow": "all"}, {OWNER, BULK}), ({"cpu_weight": 300}, {BULK})] * 2:
        daemon.configure(pools(**keys))
        assert "borrow" in daemon.ok("reload")
        wait_until(lambda: os.sched_getaffinity(job) == cpus)
        assert gives_way(job) == bool(keys.get("borrow"))
        assert daemon.pool("bulk")["concurrency"] == len(cpus) and daemon.pool("bulk")["not_enforced"] == []
    assert "cpu_weight 300" in daemon.pool("bulk")["enforced"]


def test_a_borrower_that_is_removed_finishes_on_its_own_cpus(start):
    daemon = start(pools(borrow="all"))
    job = start_job(daemon, "bulk", "exec sleep 600")
    daemon.configure({"owner": {"cpus": OWNER}})
    daemon.ok("reload")
    wait_until(lambda: os.sched_getaffinity(job) == {BULK})
    assert daemon.pool("owner")["lends_to"] == []


def test_status_top_and_doctor_say_who_borrows_from_whom(start):
    daemon = start(pools(borrow="all"), metrics=loopback())
    assert daemon.pool("bulk")["borrows_from"] == ["owner"] and daemon.pool("owner")["lends_to"] == ["bulk"]
    for command in ("status", "top"):
        assert f"0.0 of CPUs {OWNER}, while they are idle in owner" in daemon.ok(command)
    checks = {check["check"]: check for check in json.loads(daemon.client("doctor", "--json").stdout)}
    assert checks["pool bulk"]["result"] == "ok" and f"borrows {OWNER} from owner" in checks["pool bulk"]["detail"]
    assert [daemon.metric("pool_borrowable_cpus", pool=name) for name in ("owner", "bulk")] == [0, 1]


@needs_root
def test_promise_7_a_pool_that_cannot_give_way_keeps_to_its_own_cpus(start):
    daemon = start(pools(borrow="all"), user=ALICE)
    bulk = daemon.pool("bulk")
    assert "borrow" in [shortfall["guarantee"] for shortfall in bulk["shortfalls"]]
    assert bulk["borrows_from"] == [] and bulk.get("borrowable_cpus") is None
    assert daemon.ok("run", "-p", "bulk", "--", "nproc", user=ALICE) == "1\n"

"""A store of each released schema opens whole. stores/v1 is that of 0.1.0, and stores/v2 that of 0.2.0."""

import json
import os
import shutil

import pytest
from harness import ROOT

STORES = ROOT / "tests/e2e/stores"
FOR_EVER = {"age": "100y"}


def test_a_store_of_the_first_release_opens_whole(prepare):
    daemon = prepare({"main": {"concurrency": 1}})
    shutil.copytree(STORES / "v1", daemon.state)
    daemon.configure({"main": {"concurrency": 1}}, history=FOR_EVER)
    jobs = daemon.start().json("list", "--all")
    assert [(job["id"], job["outcome"], job["exit_code"], job["key"], job["after"]) for job in jobs] == [
        (1, "succeeded", 0, None, []),
        (2, "failed", 7, None, []),
        (3, "timed_out", 124, None, []),
        (4, None, None, "nightly", []),
        (5, None, None, None, [4]),
    ]
    assert {"state": "paused", "concurrency": 3}.items() <= daemon.pool().items()
    assert daemon.ok("logs", 2) == "out\nerr\n"
    if os.geteuid() == 0:  # Its jobs are root's.
        daemon.ok("resume", "main")
        daemon.ok("wait", 4, 5)
        assert daemon.ok("logs", 4, text=False) == b"kept \xff\n"


@pytest.fixture
def second(prepare):
    gpus = {"gpu": {"items": [0, 1], "env": "CUDA_VISIBLE_DEVICES"}}
    pools = {"main": {"resources": gpus}, "backlog": {"queue": 2000}, "guarded": {}}
    daemon = prepare(pools, default_pool="main", history=FOR_EVER)
    shutil.copytree(STORES / "v2", daemon.state)
    return daemon.start()


def test_a_store_of_the_second_release_shows_what_that_release_showed(second):
    jobs = {job["id"]: job for job in second.json("list", "--all")}
    for line in (STORES / "v2-jobs.jsonl").read_text().splitlines():
        shown = json.loads(line)
        assert {name: jobs[shown["id"]][name] for name in shown} == shown
    assert second.ok("logs", 2) == "out\nerr\n"
    assert second.ok("logs", 5) == "attempt\n--- bulkhead: attempt 2 ---\nattempt\n"
    assert second.ok("logs", 6).endswith("fallback\n")
    assert second.ok("logs", 8, text=False) == b"\xff\0 in 0\n"
    assert {"state": "paused", "concurrency": 3, "queue": 20, "queued": 6}.items() <= second.pool("main").items()
    assert {"state": "retiring", "queued": 1}.items() <= second.pool("removed").items()
    assert [(one["kind"], one["pool"]) for one in second.call("AlertHistory")["alerts"]][0] == (
        "circuit_open",
        "guarded",
    )

    backlog = [(job["id"], job["command"], job["outcome"]) for job in jobs.values() if job["pool"] == "backlog"]
    assert backlog == [(22 + index, f"echo {index}", "cancelled" if index == 99 else None) for index in range(1100)]


@pytest.mark.skipif(os.geteuid() != 0, reason="the stored jobs are root's; it runs in the guest")
def test_the_jobs_in_a_store_of_the_second_release_run_as_they_were_submitted(second):
    second.ok("resume", "main")
    second.ok("wait", 15, 16, 17, 18, 20, 21)
    assert [second.ok("logs", job, text=False) for job in (15, 16, 17, 18, 21)] == [
        b"kept \xff\n0027\n/\n",
        b"3 0,1\n",
        b"\xfe\0 input",
        b"after \xfd\n",
        b"retiring\n",
    ]
    assert second.finish(19)["outcome"] == "skipped"
    assert second.ok("logs", "-f", int(second.ok("rerun", 8)), text=False).startswith(b"\xff\0 in ")

    packed = 622  # It is in one of the blocks of the long queue.
    assert second.submit("-p", "backlog", "--key", "k600", "--", "echo", 600) == packed
    second.call("SetPriority", id=packed, priority=1)
    second.ok("resume", "backlog")
    assert second.ok("logs", "-f", packed) == "600\n"
    second.ok("pause", "backlog")

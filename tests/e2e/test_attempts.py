"""What is reported of a job with several attempts, and of those that were not made."""

import pytest
from harness import ALICE, BOB, needs_cgroups, needs_root, wait_until

GPU = {"gpu": {"items": [0]}}
SPIN = "import sys, time\nwhile time.process_time() < 0.2: pass\nsys.exit(1)"


def start_one_that_will_fail(daemon, gate, *options, **client_options):
    script = f"touch begun; {gate.shell}; exit 3"
    job = daemon.submit("--retries", 2, *options, "--", "sh", "-c", script, **client_options)
    wait_until((daemon.folder / "begun").exists)
    return job


@needs_cgroups
def test_cpu_time_is_the_sum_of_all_attempts_and_the_fallback_across_a_restart(start, gate):
    command = ["/usr/bin/python3", "-Sc", SPIN]
    daemon = start({"main": {"fallback": {"command": command, "when": ["failed"], "timeout": "1h"}}})
    job = daemon.submit("--retries", 1, "--", "sh", "-c", f'{gate.shell}; "$@"', "sh", *command)
    daemon.wait_for(running=1)
    daemon.ok("pause", "main")
    gate.open()
    daemon.wait_for(running=0)
    daemon.crash()
    daemon.start()
    daemon.ok("resume", "main")
    shown = daemon.finish(job)
    assert (shown["attempts"], shown["degraded"]) == (2, True) and shown["cpu_seconds"] >= 0.59


def test_retries_that_a_reload_makes_impossible_are_named_and_the_fallback_follows(start, gate):
    fallback = {"command": ["echo", "spare"], "when": ["failed"]}
    daemon = start({"main": {"resources": GPU, "fallback": fallback}})
    job = start_one_that_will_fail(daemon, gate, "--use", "gpu")
    daemon.configure({"main": {"fallback": fallback}})
    daemon.ok("reload")
    gate.open()
    note = "2 retries were not made: since a reload, pool 'main' has no resource 'gpu'"
    assert note in daemon.client("wait", job).stderr
    daemon.crash()
    daemon.start()
    assert note in daemon.ok("why", job) and note in daemon.show(job)["note"] and daemon.show(job)["degraded"]


def test_retries_that_an_open_circuit_prevents_are_named(start):
    daemon = start({"main": {"breaker": {"min_jobs": 2, "open_for": "1h"}}})
    result = daemon.client("run", "--retries", 2, "--", "sh", "-c", "exit 3")
    assert result.returncode == 3
    assert result.stderr == "bulkhead: job 1: 1 retry was not made: the pool's circuit is open\n"


def test_retries_that_get_no_slot_in_time_are_named(start, gate):
    daemon = start()
    job = start_one_that_will_fail(daemon, gate)
    daemon.ok("pause", "main")
    daemon.configure({"main": {"queue_timeout": "10ms"}})
    daemon.ok("reload")
    gate.open()
    shown = daemon.finish(job)
    assert (shown["exit_code"], shown["note"]) == (3, "2 retries were not made: it got no slot within 10ms")


@needs_root
def test_retries_of_a_user_who_is_no_longer_allowed_are_named(start, gate):
    daemon = start().open_to_all()
    job = start_one_that_will_fail(daemon, gate, user=ALICE)
    daemon.configure({"main": {"allow": {"users": [BOB]}}})
    daemon.ok("reload")
    gate.open()
    assert "2 retries were not made: user" in daemon.finish(job)["note"]


def test_a_fallback_that_has_no_slot_free_is_named(start, gate):
    fallback = {"command": gate.command, "when": ["failed", "rejected"], "concurrency": 1, "timeout": "1h"}
    daemon = start({"main": {"fallback": fallback}})
    daemon.submit("--", "false")
    daemon.wait_for(fallbacks=1)
    assert "the fallback did not run: it had no slot free" in daemon.client("run", "--", "false").stderr
    daemon.ok("degrade", "main")
    assert "it is degraded; its fallback has no slot free" in daemon.client("run", "--", "true").stderr


@pytest.mark.parametrize("concurrency, note", [(2, None), (1, "it got 1 of the 2 slots that it claimed")])
def test_a_claim_that_is_cut_to_a_smaller_pool_is_named(daemon, concurrency, note):
    daemon.ok("pause", "main")
    job = daemon.submit("--slots", 2, "--", "true")
    daemon.ok("resize", "main", "--concurrency", concurrency)
    daemon.ok("resume", "main")
    assert daemon.finish(job)["note"] == (note and f"{note}, since the pool has shrunk")

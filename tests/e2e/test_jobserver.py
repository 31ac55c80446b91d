"""Builds that take their parallelism from a pool."""

import pytest
from harness import wait_until

# Each task notes how many run beside it, and waits for the gate that the test has named.
MAKEFILE = """
all: $(shell seq -f 'task-%g' $(TASKS))
task-%:
\t@mkdir running/$(NAME)-$*; ls running | wc -l >>counts; $(GATE); rmdir running/$(NAME)-$*
nested:
\t@$(MAKE) --no-print-directory all
"""


@pytest.fixture
def daemon(start, folder):
    (folder / "Makefile").write_text(MAKEFILE)
    (folder / "running").mkdir()
    return start({"main": {"concurrency": 4}})


def build(daemon, name, tasks, gate="true", target="all", **options):
    words = [target, f"NAME={name}", f"TASKS={tasks}", f"GATE={gate}"]
    return daemon.spawn("run", "--jobserver", "--", "make", *words, **options)


def wait_for_tasks(daemon, count):
    wait_until(lambda: len(list((daemon.folder / "running").iterdir())) == count, f"{count} tasks")


def most_at_once(daemon):
    return max(map(int, (daemon.folder / "counts").read_text().split()))


def finish(*builds):
    for one in builds:
        assert (*one.communicate(), one.returncode) == ("", "", 0)


@pytest.mark.parametrize("target", ["all", "nested"])
def test_one_build_takes_all_slots(daemon, gate, target):
    alone = build(daemon, "a", 12, gate.shell, target, env={**daemon.env, "MAKEFLAGS": "-j 9 -s -- X=1"})
    wait_for_tasks(daemon, 4)
    daemon.wait_for(running=1, slots_held=4)
    gate.open()
    finish(alone)
    assert most_at_once(daemon) <= 4
    assert daemon.pool()["slots_held"] == 0


def test_builds_together_never_exceed_the_slots(daemon):
    finish(*[build(daemon, name, 30, "sleep 0.01") for name in "abcde"])
    assert most_at_once(daemon) <= 4


def test_a_killed_build_returns_its_tokens(daemon, gate):
    doomed = build(daemon, "a", 12, gate.shell)
    wait_for_tasks(daemon, 4)
    doomed.kill()
    daemon.ok("run", "--slots", 4, "--", "true")


def test_a_build_that_needs_no_token_leaves_the_slots_to_others(daemon, gate):
    serial = build(daemon, "a", 1, gate.shell)
    wait_for_tasks(daemon, 1)
    daemon.ok("run", "--slots", 3, "--", "true")
    gate.open()
    finish(serial)


def test_tokens_stay_held_across_a_restart_and_flow_again(daemon, gates):
    first, second = next(gates), next(gates)
    other = daemon.submit("--", *first.command)
    daemon.wait_for(running=1)
    going = build(daemon, "a", 12, second.shell)
    wait_for_tasks(daemon, 3)
    large = daemon.submit("--", "true")
    daemon.crash()
    daemon.start()
    daemon.wait_for(slots_held=4)
    assert daemon.show(large)["state"] == "queued"
    first.open()
    daemon.ok("wait", other, large)
    wait_for_tasks(daemon, 4)
    second.open()
    finish(going)
    assert most_at_once(daemon) <= 4


def test_promise_6_a_task_may_run_a_job_that_needs_all_slots(daemon):
    finish(build(daemon, "a", 6, "bulkhead run --slots 4 -- true"))


@pytest.mark.parametrize("words", ["-- make -j8", "-- /usr/bin/make -kj", "-- make --jobs=2", "--slots 2 -- make"])
def test_what_would_bypass_the_jobserver_is_refused(daemon, words):
    result = daemon.client("run", "--jobserver", *words.split())
    assert result.returncode == 125 and "leave" in result.stderr

"""Builds that take their parallelism from a pool."""

import os
import signal
import subprocess

import pytest
from harness import PATIENCE, wait_until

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


def test_a_build_goes_on_at_full_width_before_a_claim_that_must_outwait_it(daemon, gates):
    first, second = next(gates), next(gates)
    going = build(daemon, "a", 8, f"if [ $* -le 4 ]; then {first.shell}; else touch late-$*; {second.shell}; fi")
    wait_for_tasks(daemon, 4)
    large = daemon.submit("--slots", 4, "--", "true")
    first.open()
    wait_until(lambda: len(list(daemon.folder.glob("late-*"))) == 4, "the last four tasks to run at once")
    second.open()
    finish(going)
    daemon.ok("wait", large)


def test_a_build_in_a_pipeline_lends_only_its_own_slot(daemon, gate):
    going = build(daemon, "a", 12, gate.shell)
    wait_for_tasks(daemon, 4)
    reader = daemon.spawn("run", "--", "cat", stdin=going.stdout)
    daemon.wait_for(running=1, waiting=1, slots_held=4)
    gate.open()
    finish(reader, going)


def test_a_stopped_build_holds_only_the_slots_of_its_tasks_also_after_a_restart(daemon, gate):
    stopped = build(daemon, "a", 1, gate.shell, process_group=0)
    wait_for_tasks(daemon, 1)
    daemon.wait_for(slots_held=2)
    os.killpg(stopped.pid, signal.SIGTSTP)
    daemon.wait_for(slots_held=1)
    daemon.crash()
    daemon.start()
    daemon.ok("run", "--slots", 3, "--", "true")
    assert daemon.show(1)["stopped"]
    os.killpg(stopped.pid, signal.SIGCONT)
    wait_until(lambda: not daemon.show(1)["stopped"])
    gate.open()
    finish(stopped)


def test_promise_6_a_task_may_run_a_job_that_needs_all_slots(daemon):
    finish(build(daemon, "a", 6, "bulkhead run --slots 4 -- true"))


CLIENT = """
import os, re, select, threading, time
reading, writing = map(int, re.search(r"--jobserver-auth=(\\d+),(\\d+)", os.environ["MAKEFLAGS"]).groups())

def give(tokens=b"+"):
    os.write(writing, tokens)

def take():
    while True:
        try:
            return os.read(reading, 1)
        except BlockingIOError:
            select.select([reading], [], [])

def task(token):
    os.mkdir("running/task") if ALONE else None
    time.sleep(0.01)
    os.rmdir("running/task") if ALONE else None
    give(token)

def build():
    give()
    for _ in range(8):
        threading.Thread(target=task, args=[take()]).start()
    take()
"""

USES = {
    "as the crate cc": "build()",
    "without blocking": "os.set_blocking(reading, False); os.set_blocking(writing, False); build()",
    "another byte": "give(b'|'); token = take(); assert token == b'|' or not ALONE",
    "two at once": "give(); give(); take(); take()",
    "more than a pipe's page": "give(b'+' * 5000); [take() for _ in range(5000)]",
    "a token that is never returned": "give(); take()",
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_what_a_client_may_do_with_makes_jobserver_works_on_a_full_pool(start, folder, use):
    (folder / "running").mkdir()
    (folder / "client.py").write_text(f"import sys; ALONE = 'alone' in sys.argv\n{CLIENT}\n{use}")
    (folder / "Makefile").write_text("all:\n\t+@/usr/bin/python3 client.py\n")
    subprocess.run(["make", "-j2"], cwd=folder, check=True, capture_output=True, timeout=PATIENCE)
    daemon = start({"main": {"concurrency": 1}})
    result = daemon.client("run", "--jobserver", "--", "/usr/bin/python3", "client.py", "alone")
    assert (result.returncode, result.stderr, daemon.pool()["slots_held"]) == (0, "", 0)


def test_a_builds_own_token_is_not_recalled_for_another_job(start, folder, gates):
    daemon = start({"main": {"concurrency": 2}})
    first, second, other = next(gates), next(gates), next(gates)
    use = f"os.system('{first.shell}'); give(); os.system('{second.shell}'); take()"
    going = daemon.spawn("run", "--jobserver", "--", "/usr/bin/python3", "-c", CLIENT + use)
    daemon.wait_for(slots_held=2)
    first.open()
    daemon.submit("--", *other.command)
    daemon.submit("--", "true")
    daemon.wait_for(running=2, queued=1)
    second.open()
    assert going.wait(PATIENCE) == 0


@pytest.mark.parametrize("words", ["-- make -j8", "-- /usr/bin/make -kj", "-- make --jobs=2", "--slots 2 -- make"])
def test_what_would_bypass_the_jobserver_is_refused(daemon, words):
    result = daemon.client("run", "--jobserver", *words.split())
    assert result.returncode == 125 and "leave" in result.stderr

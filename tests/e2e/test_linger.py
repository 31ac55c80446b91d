"""A job's other processes, once its first has exited."""

import gzip
import os
import signal
import sys

import pytest
from harness import is_alive, needs_cgroups, read_pid, wait_until

ROUNDS = int(os.environ.get("BULKHEAD_LINGER_ROUNDS", 10))
WRITER = "while echo more >>progress; do sleep 0.02; done"


def output_through(daemon, command, script):
    if command == "submit":
        job = daemon.submit("--", "bash", "-c", script)
        daemon.ok("wait", job)
        return daemon.ok("logs", job)
    return daemon.ok(command, "--", "bash", "-c", script, input="item\n")


@pytest.mark.parametrize("command", ["run", "submit", "batch"])
def test_process_substitutions_finish_their_work(daemon, folder, command):
    numbers = "".join(f"{number}\n" for number in range(1, 300001)).encode()
    for _ in range(ROUNDS):
        assert output_through(daemon, command, "exec > >(tee log); seq 3") == "1\n2\n3\n"
        output_through(daemon, command, "seq 300000 | tee >(gzip -9 >a.gz) >/dev/null")
        assert gzip.decompress((folder / "a.gz").read_bytes()) == numbers
    assert {job["leftovers"] for job in daemon.json("list", "--all")} == {0}


@pytest.mark.parametrize(
    "work",
    [
        "for n in $(seq 6); do echo >/dev/null; sleep 0.5; done",
        "for n in $(seq 6); do read line; sleep 0.5; done </etc/passwd",
        f"{sys.executable} -c 'import time\nend = time.time() + 3\nwhile time.time() < end: pass'",
    ],
    ids=["writes", "reads", "computes"],
)
def test_one_that_works_is_left_alone_and_so_is_the_idle_end_of_its_pipeline(daemon, work):
    result = daemon.client("run", "--", "bash", "-c", f"{{ {work}; echo done; }} | cat & exit 3")
    assert (result.returncode, result.stdout, result.stderr) == (3, "done\n", "")


def test_one_that_waits_for_a_slow_reader_is_not_idle(daemon):
    client = daemon.spawn("run", "--", "sh", "-c", "seq 100000 &")
    daemon.wait_for(running=1)
    wait_until(lambda: daemon.show(1)["run_seconds"] > 3 or client.poll() is not None)
    assert (len(client.stdout.read().split()), client.wait()) == (100000, 0)


# Under emulation, starting a program each second takes enough CPU to count as work.
@pytest.mark.parametrize(
    "idler, name", [("sleep 600", "'sleep'"), pytest.param("while sleep 1; do :; done", "'sh'", marks=pytest.mark.slow)]
)
def test_one_that_is_idle_is_ended_and_named(daemon, folder, idler, name):
    result = daemon.client("run", "--", "sh", "-c", f"{idler} & echo $! >pid")
    pid = read_pid(folder / "pid")
    assert result.returncode == 0 and not is_alive(pid)
    for text in (result.stderr, daemon.ok("show", 1), daemon.ok("why", 1), daemon.client("wait", 1).stderr):
        assert f"{name} (pid {pid}, idle)" in text
    assert daemon.show(1)["leftovers"] >= 1 and daemon.show(1)["run_seconds"] >= 2


def test_a_batch_names_the_leftovers_of_an_item(daemon):
    result = daemon.client("batch", "--", "sh", "-c", "sleep 600 &", input="apple\n")
    assert result.returncode == 0 and "apple" in result.stderr and "'sleep'" in result.stderr


@needs_cgroups
def test_a_daemon_is_ended_at_once_while_the_others_go_on(start, folder):
    daemon = start({"main": {"kill_grace": "100ms"}})
    leave = f"""setsid sh -c 'trap "" TERM; echo $$ >pid; {WRITER}' & until [ -s pid ]; do sleep 0.01; done"""
    watch = "while kill -0 $(cat pid); do echo; sleep 0.02; done >/dev/null 2>&1; echo outlived"
    result = daemon.client("run", "--", "sh", "-c", f"{leave}; {{ {watch}; }} &")
    assert (result.returncode, result.stdout) == (0, "outlived\n")
    assert f"(pid {read_pid(folder / 'pid')}, a daemon)" in result.stderr


@pytest.mark.parametrize(
    "pool, cause",
    [({"linger": 0}, "linger of 0s"), ({"linger": "1s"}, "linger of 1s"), ({"timeout": "5s"}, "after 5s")],
)
def test_work_that_is_cut_short_is_never_a_success(start, folder, pool, cause):
    daemon = start({"main": pool})
    result = daemon.client("run", "--", "bash", "-c", "while :; do echo >/dev/null; done & echo $! >pid")
    assert result.returncode == 124 and cause in result.stderr and "still working" in result.stderr
    assert daemon.show(1)["outcome"] == "timed_out" and not is_alive(read_pid(folder / "pid"))


def test_one_that_is_idle_when_linger_runs_out_leaves_the_job_its_status(start):
    script = "sleep 600 & until grep -q '(sleep) S' /proc/$!/stat; do :; done"
    result = start({"main": {"linger": "500ms"}}).client("run", "--", "sh", "-c", script)
    assert result.returncode == 0 and "idle" in result.stderr


@pytest.mark.parametrize("way", ["cancel", "signal"])
def test_an_interruption_of_those_that_linger_cancels_the_job(daemon, folder, way):
    client = daemon.spawn("run", "--", "sh", "-c", f"{WRITER} & echo $$ >pid")
    first = read_pid(folder / "pid")
    wait_until(lambda: not is_alive(first))
    if way == "cancel":
        daemon.ok("cancel", 1)
    else:
        client.send_signal(signal.SIGTERM)
    assert client.wait() == 143 and daemon.show(1)["outcome"] == "cancelled" and daemon.show(1)["leftovers"] >= 1


def test_promise_4_the_slot_is_taken_while_they_linger(start, folder):
    daemon = start({"main": {"concurrency": 1}})
    daemon.submit("--", "sh", "-c", "{ until [ -e go ]; do echo; sleep 0.02; done; touch done; } & echo $$ >pid")
    first = read_pid(folder / "pid")
    wait_until(lambda: not is_alive(first))
    second = daemon.submit("--", "test", "-e", "done")
    (folder / "go").touch()
    assert daemon.finish(second)["outcome"] == "succeeded"

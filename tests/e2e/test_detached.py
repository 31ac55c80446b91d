"""submit, wait, logs, cancel, show and list."""

import contextlib
import os
import random
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import needs_cgroups, read_pid, wait_until


def test_submit_prints_only_the_id_and_wait_has_the_status(daemon):
    assert daemon.ok("submit", "--", "sh", "-c", "echo out; echo err >&2; exit 7") == "1\n"
    assert daemon.client("wait", 1).returncode == 7
    assert daemon.ok("logs", 1) == "out\nerr\n"
    assert {"state": "finished", "outcome": "failed", "exit_code": 7, "pool": "main"}.items() <= daemon.show(1).items()


@pytest.mark.parametrize("command", ["wait", "show", "logs", "cancel", "why"])
def test_an_unknown_id_is_an_error(daemon, command):
    result = daemon.client(command, 99)
    assert result.returncode == 125 and "no job 99" in result.stderr


def test_wait_for_several_exits_123_if_any_failed(daemon):
    good, bad = daemon.submit("--", "true"), daemon.submit("--", "false")
    assert daemon.client("wait", good, good).returncode == 0
    result = daemon.client("wait", good, bad)
    assert result.returncode == 123 and f"job {bad}" in result.stderr


def test_wait_gives_up_and_leaves_the_job_running(daemon, gate):
    job = daemon.submit("--", *gate.command)
    assert daemon.client("wait", "--timeout", "50ms", job).returncode == 124
    gate.open()
    assert daemon.finish(job)["outcome"] == "succeeded"


def test_a_key_returns_the_unfinished_job(daemon, gate):
    clients = [daemon.spawn("submit", "--key", "nightly", "--", *gate.command) for _ in range(10)]
    assert {client.stdout.read() for client in clients} == {"1\n"}
    gate.open()
    daemon.finish(1)
    assert daemon.submit("--key", "nightly", "--", "true") == 2


def test_a_key_is_refused_where_its_job_is_in_another_pool_or_comes_after_others(start, gate):
    daemon = start({"main": {"concurrency": 3}, "other": {}}, default_pool="main")
    build = daemon.finish(daemon.submit("--key", "build", "--", "true"))["id"]
    publish = daemon.submit("--key", "publish", "--after", build, "--", *gate.command)
    rebuild = daemon.submit("--key", "build", "--", "true")
    for options in (["--after", rebuild], [], ["--after", build, "-p", "other"]):
        result = daemon.client("submit", "--key", "publish", *options, "--", *gate.command)
        assert (result.returncode, result.stdout) == (125, "") and f"job {publish} has the key" in result.stderr


def test_a_key_whose_job_does_something_else_says_so(daemon, gate):
    command = ["--", *gate.command, "x" * 1000]
    job = daemon.submit("--key", "k", *command)
    daemon.crash()
    assert daemon.start().client("submit", "--key", "k", *command).stderr == ""
    for other in ([*command, "more"], ["--output", "o", *command], ["--retries", 1, *command]):
        result = daemon.client("submit", "--key", "k", *other)
        assert (result.returncode, result.stdout) == (0, f"{job}\n") and "nothing was submitted" in result.stderr


def test_stdin_is_stored_with_the_job_if_that_is_asked_for(daemon):
    daemon.ok("pause", "main")
    job = daemon.submit("--stdin", "--", "bulkhead", "batch", "-j1", "--", "echo", input="a\nb\n")
    daemon.crash()
    daemon.start().ok("resume", "main")
    assert daemon.ok("logs", "-f", job) == "a\nb\n"
    result = daemon.client("submit", "--stdin", "--", "cat", input="x" * ((4 << 20) + 1))
    assert result.returncode == 125 and "size limit of 4M" in result.stderr


def test_no_id_is_given_out_that_could_not_be_reserved(prepare):
    daemon = prepare()
    daemon.state.mkdir()
    (daemon.state / "next-id").symlink_to("/dev/full")
    daemon.start()
    for command in ("run", "submit", "batch"):
        result = daemon.client(command, "--", "true", input="item\n")
        assert result.returncode == 125 and "cannot reserve job ids" in result.stderr


def test_a_start_waits_for_a_store_that_is_open_elsewhere_and_says_where(daemon):
    daemon.ok("pause", "main")
    job = daemon.submit("--", "true")
    daemon.stop()
    with ThreadPoolExecutor() as starter:
        with contextlib.closing(sqlite3.connect(daemon.state / "bulkhead.db")) as shell:
            shell.execute("SELECT count(*) FROM pending").fetchall()
            started = starter.submit(daemon.start)
            wait_until(lambda: f"(pid {os.getpid()}); waiting" in daemon.log or started.done())
            assert not started.done()
        started.result()
    assert "damaged" not in daemon.log and daemon.show(job)["state"] == "queued"


def test_a_store_that_cannot_be_opened_is_not_called_damaged(daemon):
    daemon.stop()
    (daemon.state / "bulkhead.db-wal").unlink(missing_ok=True)
    (daemon.state / "bulkhead.db-wal").mkdir()
    error = daemon.start().json("status")["store_error"]
    assert "cannot be read" in error and "damaged" not in error and "aside" not in error


def test_the_key_of_a_cancelled_job_goes_to_a_new_job_once_that_has_ended(start, folder):
    daemon = start({"main": {"concurrency": 2, "kill_grace": "500ms"}})
    first = daemon.submit("--key", "k", "--", "sh", "-c", "trap '' TERM; echo $$ >pid; exec sleep 600")
    pid = read_pid(folder / "pid")
    daemon.ok("cancel", first)
    second = daemon.submit("--key", "k", "--", "test", "!", "-e", f"/proc/{pid}")
    assert second != first and daemon.finish(second)["outcome"] == "succeeded"


def test_after_waits_for_all_that_it_names(daemon, gates):
    first, second = next(gates), next(gates)
    earlier = [daemon.submit("--", *gate.command) for gate in (first, second)]
    job = daemon.submit("--after", earlier[0], "--after", earlier[1], "--", "true")
    second.open()
    daemon.finish(earlier[1])
    assert daemon.show(job)["state"] == "queued"
    first.open()
    assert daemon.finish(job)["outcome"] == "succeeded"


def test_a_failure_skips_the_chain_behind_it(daemon, gate):
    first = daemon.submit("--", "sh", "-c", f"{gate.shell}; exit 1")
    second = daemon.submit("--after", first, "--", "true")
    third = daemon.submit("--after", second, "--", "true")
    gate.open()
    assert daemon.client("wait", third).returncode == 125
    late = daemon.submit("--after", first, "--", "true")
    assert [daemon.finish(job)["outcome"] for job in (second, third, late)] == ["skipped"] * 3


def test_priority_orders_the_queue(start, folder):
    daemon = start({"main": {"concurrency": 1}})
    daemon.ok("pause", "main")
    jobs = [daemon.submit("--priority", rank, "--", "sh", "-c", f"echo {rank} >>order") for rank in (0, -1, 5, 1)]
    daemon.ok("resume", "main")
    daemon.ok("wait", *jobs)
    assert (folder / "order").read_text().split() == ["5", "1", "0", "-1"]


def test_a_cancelled_job_frees_its_place_at_once(start, gate):
    daemon = start({"main": {"concurrency": 1, "queue": 1}})
    daemon.submit("--", *gate.command)
    queued = daemon.submit("--", "true")
    daemon.ok("cancel", queued)
    daemon.submit("--", "true")
    assert daemon.client("wait", queued).returncode == 143


def test_a_thousand_cancels_at_random_moments_leave_every_slot_free(start):
    daemon = start({"main": {"concurrency": 4}})
    chance, jobs = random.Random(1), []
    with daemon.connect() as connection:
        for _ in range(1000):
            jobs.append(connection.call("Submit", argv=["sleep", chance.choice(["0", "0.002", "600"])])["id"])
            while jobs and chance.random() < 0.55:
                connection.call("Cancel", id=jobs.pop(chance.randrange(len(jobs))))
        for job in jobs:
            connection.call("Cancel", id=job)
    daemon.wait_for(running=0, waiting=0, queued=0)
    assert {job["outcome"] for job in daemon.json("list", "--all")} <= {"succeeded", "cancelled"}


def test_list_has_the_unfinished_and_all_has_the_rest(start, gate):
    daemon = start({"a": {}, "b": {}})
    done = daemon.finish(daemon.submit("-p", "a", "--", "true"))["id"]
    running = daemon.submit("-p", "b", "--", *gate.command)
    assert [job["id"] for job in daemon.json("list")] == [running]
    assert [job["id"] for job in daemon.json("list", "--all")] == [done, running]
    assert [job["id"] for job in daemon.json("list", "--all", "-p", "a")] == [done]


@needs_cgroups
def test_cpu_time_is_that_of_the_job_alone(start):
    daemon = start({"main": {"concurrency": 1}})
    spin = "import time\nwhile time.process_time() < 0.5: pass"
    busy = daemon.finish(daemon.submit("--", "sh", "-c", '"$@" & wait', "sh", sys.executable, "-c", spin))
    idle = daemon.finish(daemon.submit("--", "true"))
    assert busy["cpu_seconds"] >= 0.5 > idle["cpu_seconds"]


def test_logs_follow_to_the_end(daemon, gate):
    job = daemon.submit("--", "sh", "-c", f"echo first; {gate.shell}; echo second")
    follower = daemon.spawn("logs", "-f", job)
    assert follower.stdout.readline() == "first\n"
    gate.open()
    assert (follower.stdout.read(), follower.wait()) == ("second\n", 0)


def test_logs_of_a_job_that_floods_come_to_an_end(start):
    daemon = start(history={"job_output": "3M"})
    job = daemon.submit("--timeout", "2min", "--", "yes")
    wait_until(lambda: "dropped" in daemon.client("logs", job).stderr)
    assert len(daemon.ok("logs", job)) <= 3 << 20


def test_a_flood_keeps_its_start_and_end_and_says_what_was_dropped(start):
    daemon = start(history={"job_output": "300K"})
    job = daemon.finish(daemon.submit("--", "seq", "1000000"))
    result = daemon.client("logs", job["id"])
    assert result.stdout.startswith("1\n2\n") and result.stdout.endswith("999999\n1000000\n")
    assert len(result.stdout) <= 300 << 10
    assert job["output_dropped_bytes"] == job["output_bytes"] - len(result.stdout) and job["output_bytes"] == 6888896
    assert f"({job['output_dropped_bytes']} bytes) of output dropped" in result.stderr
    assert "dropped" in daemon.ok("show", job["id"])


def test_output_writes_everything_to_the_file(start, folder):
    daemon = start(history={"job_output": "3K"})
    (folder / "out").write_text("stale")
    daemon.finish(daemon.submit("--output", "out", "--", "sh", "-c", "seq 100000; echo end >/dev/stdout"))
    assert (folder / "out").read_text().split() == [*map(str, range(1, 100001)), "end"]


@pytest.mark.parametrize("path, outcome", [("missing/out", "not_started"), ("/dev/full", "failed")])
def test_output_that_cannot_be_written_is_no_success(daemon, path, outcome):
    job = daemon.finish(daemon.submit("--output", path, "--", "echo", "hello"))
    assert job["outcome"] == outcome and path in job["reason"]


def test_output_must_not_name_the_callers_stdout(daemon):
    assert "must be a file" in daemon.client("submit", "--output", "/dev/stdout", "--", "echo").stderr


def test_for_space_old_output_goes_before_any_record(start):
    daemon = start(history={"size": "1M", "job_output": "1M"})
    jobs = [daemon.finish(daemon.submit("--", "head", "-c", "600K", "/dev/zero"))["id"] for _ in range(3)]
    assert [job["output_dropped_bytes"] for job in daemon.json("list", "--all")] == [600 << 10, 600 << 10, 0]
    assert "614400 bytes" in daemon.client("logs", jobs[0]).stderr and len(daemon.ok("logs", jobs[2])) == 600 << 10


@pytest.mark.parametrize("bound", [{"jobs": 5}, {"size": "3K"}, {"age": "100ms"}], ids=str)
def test_history_is_bounded_with_its_output(start, bound):
    daemon = start(history=bound)
    with daemon.connect() as connection:
        for _ in range(50):
            connection.call("Submit", argv=["sh", "-c", "seq 1000; exit 1"])
    daemon.wait_for(running=0, queued=0)
    wait_until(lambda: len(daemon.json("list", "--all")) < 10 and len(list((daemon.state / "output").iterdir())) < 10)
    assert daemon.submit("--", "true") == 51


def test_a_stored_environment_is_deleted_when_its_job_ends(daemon, gate):
    def on_disk():
        return any(b"s3cret" in path.read_bytes() for path in daemon.state.glob("bulkhead.db*"))

    job = daemon.submit("--", *gate.command, env={**daemon.env, "TOKEN": "s3cret"})
    wait_until(on_disk)
    assert "s3cret" not in daemon.ok("show", job, "--json") + daemon.log
    assert all(path.stat().st_mode & 0o077 == 0 for path in (daemon.state, *daemon.state.glob("bulkhead.db*")))
    gate.open()
    wait_until(lambda: not on_disk())


def test_a_newer_store_is_refused_untouched(daemon):
    daemon.stop()
    store = daemon.state / "bulkhead.db"
    database = sqlite3.connect(store)
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = store.read_bytes()
    with pytest.raises(AssertionError, match="schema version 99"):
        daemon.start()
    daemon.process = None
    assert store.read_bytes() == before


@pytest.mark.parametrize("damage", ["truncated", "emptied", "zeroed"])
def test_a_damaged_store_is_reported_and_kept_while_run_works(daemon, damage):
    daemon.ok("pause", "main")
    last = [daemon.submit("--", "true") for _ in range(20)][-1]
    daemon.stop()
    store = daemon.state / "bulkhead.db"
    with contextlib.closing(sqlite3.connect(store)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'pending'").fetchone()
    whole = store.read_bytes()
    damaged = {
        "truncated": whole[: len(whole) // 8192 * 4096],
        "emptied": b"",
        "zeroed": whole[: (page - 1) * 4096] + bytes(4096) + whole[page * 4096 :],
    }
    store.write_bytes(damaged[damage])

    daemon.start()
    assert int(daemon.ok("run", "--", "sh", "-c", "echo $BULKHEAD_JOB_ID")) > last
    assert "damaged" in daemon.ok("status") and daemon.alert("store")
    refusal = daemon.client("submit", "--", "true")
    assert refusal.returncode == 125 and "move it" in refusal.stderr
    daemon.stop()
    assert store.read_bytes() == damaged[damage]

    store.rename(daemon.state / "aside")
    assert daemon.start().submit("--", "true") > last


def test_a_damaged_log_is_reported_and_kept(daemon):
    daemon.ok("pause", "main")
    log = daemon.state / "bulkhead.db-wal"

    def crash_with_a_log():
        daemon.submit("--", "true")
        daemon.crash()
        return log.stat().st_size > 0 or not daemon.start()

    wait_until(crash_with_a_log)
    damaged = log.read_bytes()[:-4096] + bytes(4095) + b"!"
    log.write_bytes(damaged)
    assert "cannot be read from its log" in daemon.start().json("status")["store_error"]
    daemon.stop()
    assert log.read_bytes() == damaged


def test_a_store_that_cannot_grow_refuses_jobs_and_loses_none(prepare):
    daemon = prepare().start(wrapper=["prlimit", "--fsize=400000:unlimited"])
    daemon.ok("pause", "main")
    accepted = []
    while (result := daemon.client("submit", "--", "true", "x" * 20000)).returncode == 0:
        accepted.append(int(result.stdout))
    assert (result.returncode, result.stdout) == (125, "") and "not accepted" in result.stderr
    daemon.crash()
    assert accepted and [job["id"] for job in daemon.start().json("list")] == accepted

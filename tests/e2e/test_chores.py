"""Pipelines for cron, and acting on jobs that exist."""

import subprocess

import pytest
from harness import ALICE, BOB, needs_root, wait_until


@pytest.mark.parametrize("restart", [False, True])
def test_a_job_can_come_after_a_failure_or_any_end(daemon, gate, restart):
    good = daemon.submit("--", *gate.command)
    bad = daemon.submit("--", "sh", "-c", f"{gate.shell}; false")
    conditions = ("--after", "--after-any", "--after-failure")
    early = [daemon.submit(option, job, "--", "true") for job in (good, bad) for option in conditions]
    assert daemon.show(early[2])["after_failure"] == [good] and "must end first" in daemon.ok("why", early[2])
    daemon.ok("pause", "main")
    gate.open()
    daemon.client("wait", good, bad)
    if restart:
        daemon.crash()
        daemon.start()
    late = [daemon.submit(option, job, "--", "true") for job in (good, bad) for option in conditions]
    daemon.ok("resume", "main")
    expected = ["succeeded", "succeeded", "skipped", "skipped", "succeeded", "succeeded"]
    assert [daemon.finish(job)["outcome"] for job in early + late] == expected * 2
    assert daemon.show(early[2])["reason"] == f"skipped: job {good} succeeded"
    both = daemon.client("submit", "--after", good, "--after-failure", good, "--", "true")
    assert "two conditions" in both.stderr


def test_append_keeps_earlier_output_and_every_attempt(daemon, folder):
    (folder / "log").write_text("before\n")
    daemon.finish(daemon.submit("--output", "log", "--append", "--retries", "1", "--", "sh", "-c", "echo try; false"))
    assert (folder / "log").read_text() == "before\ntry\ntry\n" and not (folder / "log.1").exists()
    assert "--append needs --output" in daemon.client("submit", "--append", "--", "true").stderr


def test_rerun_takes_the_present_environment_and_keeps_the_order(daemon, folder):
    script = 'echo "$WORD in $PWD"; test $WORD = new'
    first = daemon.submit("--priority", "4", "--", "sh", "-c", script, env={**daemon.env, "WORD": "oldsecret"})
    second = daemon.submit("--after", first, "--", "true")
    assert daemon.finish(second)["outcome"] == "skipped"
    daemon.stop()
    assert b"oldsecret" not in (daemon.state / "bulkhead.db").read_bytes()
    daemon.start()
    again = [
        int(line) for line in daemon.ok("rerun", second, first, env={**daemon.env, "WORD": "new"}, cwd="/").split()
    ]
    assert (daemon.finish(again[1])["outcome"], daemon.show(again[1])["after"]) == ("succeeded", again[:1])
    assert daemon.ok("logs", again[0]) == f"new in {folder}\n" and daemon.show(again[0])["priority"] == 4


def test_rerun_refuses_what_it_cannot_repeat(daemon, gate):
    daemon.ok("run", "--", "true")
    assert "was not submitted" in daemon.client("rerun", 1).stderr
    assert "has not finished" in daemon.client("rerun", daemon.submit("--", *gate.command)).stderr
    assert "there is no job" in daemon.client("rerun", 999).stderr


def test_a_priority_changes_the_order_and_outlasts_a_restart(start):
    daemon = start({"main": {"concurrency": 1}})
    daemon.ok("pause", "main")
    jobs = [daemon.submit("--", "sh", "-c", f"echo {name} >>order") for name in "abc"]
    daemon.ok("priority", jobs[2], 5)
    daemon.ok("priority", jobs[0], -1)
    daemon.crash()
    daemon.start()
    daemon.ok("resume", "main")
    daemon.ok("wait", *jobs)
    assert (daemon.folder / "order").read_text() == "c\nb\na\n"
    assert "has finished" in daemon.client("priority", jobs[0], 1).stderr
    assert "usage" in daemon.client("priority", jobs[0]).stderr


def test_a_batch_is_cancelled_by_its_id(daemon):
    batch = daemon.spawn("batch", "--", "sleep", stdin=subprocess.PIPE)
    batch.stdin.write("600\n" * 100)
    batch.stdin.flush()
    daemon.wait_for(running=2)
    id_of_batch = daemon.json("list")[0]["batch"]
    assert len(daemon.json("list", "--batch", id_of_batch, "--state", "running")) == 2
    daemon.ok("cancel", id_of_batch)
    assert batch.wait() == 123
    daemon.wait_for(running=0, queued=0)


def test_a_whole_pool_is_cancelled_and_nothing_starts_meanwhile(start, folder):
    daemon = start({"main": {"concurrency": 1, "queue": 5000}, "other": {}}, default_pool="main")
    first, spared = (daemon.submit("-p", pool, "--", "sleep", "600") for pool in ("main", "other"))
    daemon.submit("--after-failure", first, "--", "touch", "started")
    last = daemon.submit_many(300, argv=["touch", str(folder / "started")])[-1]
    assert daemon.ok("cancel", "-p", "main") == "cancelled 302 jobs\n"
    assert [daemon.finish(job)["outcome"] for job in (first, last)] == ["cancelled"] * 2
    assert not (folder / "started").exists() and daemon.show(spared)["outcome"] is None
    assert [daemon.client("cancel", *words).returncode for words in ([], ["-p", "main", spared], ["-p", "none"])] == [
        125
    ] * 3


def test_list_filters_and_the_latest_job(daemon, gate):
    assert "no latest" in daemon.client("logs").stderr
    failed = daemon.submit("--key", "k", "--", "sh", "-c", "echo oh; false")
    daemon.finish(failed)
    daemon.ok("run", "--", "true")
    assert (daemon.ok("logs"), daemon.json("show")["id"]) == ("oh\n", failed)
    held = daemon.submit("--", *gate.command)
    daemon.wait_for(running=1)

    def listed(*filters):
        return [job["id"] for job in daemon.json("list", *filters)]

    assert listed("--outcome", "failed") == listed("--all", "--key", "k") == [failed]
    assert listed("--state", "running") == listed("--user", daemon.show(held)["user"]) == [held]
    assert (len(listed("--state", "finished")), listed("--user", "stranger")) == (2, [])
    assert "none of queued, running, finished" in daemon.client("list", "--state", "done").stderr


@needs_root
def test_promise_8_chores_touch_only_ones_own_jobs(start):
    daemon = start({"main": {"concurrency": 1}}).open_to_all()
    done = daemon.submit("--key", "secret", "--", "true", user=ALICE)
    daemon.finish(done)
    batch = daemon.spawn("batch", "--", "sleep", stdin=subprocess.PIPE, user=ALICE)
    batch.stdin.write("600\n")
    batch.stdin.flush()
    item = wait_until(lambda: daemon.json("list", "--state", "running"))[0]
    queued, bobs = daemon.submit("--", "true", user=ALICE), daemon.submit("--", "true", user=BOB)
    for words in (["cancel", item["batch"]], ["priority", queued, 1], ["rerun", done]):
        assert "another user's" in daemon.client(*words, user=BOB).stderr
    assert "another user's" in daemon.client("rerun", done).stderr
    assert daemon.json("list", "--all", "--key", "secret", user=BOB) == []
    assert [daemon.json("show", user=user)["id"] for user in (ALICE, BOB)] == [queued, bobs]
    assert daemon.ok("cancel", "-p", "main", user=BOB) == "cancelled 1 job\n"
    assert daemon.ok("cancel", "-p", "main") == "cancelled 2 jobs\n"


@needs_root
def test_promise_3_a_backlog_gets_only_its_owner_refused(daemon):
    daemon.open_to_all().ok("pause", "main")
    daemon.submit_many(1000, argv=["true"])
    assert daemon.client("submit", "--", "true").returncode == 75
    for user in (ALICE, BOB):
        daemon.submit("--", "true", user=user)
    assert "its queue is full with 1002 jobs, 1000 of them yours" in daemon.client("run", "--", "true").stderr


@pytest.mark.parametrize("default", [{"default_pool": "main"}, {}])
def test_a_request_from_a_job_stays_in_its_pool(start, default):
    daemon = start({"main": {}, "other": {}}, **default)
    bare = "env -i PATH=$PATH bulkhead --socket $BULKHEAD_SOCKET"
    show = "-- sh -c 'echo $BULKHEAD_POOL'"
    script = (
        f"{bare} run {show}; echo | {bare} batch -0 {show}; "
        f"{bare} logs -f $({bare} submit {show}); {bare} run -p main {show}"
    )
    assert daemon.ok("run", "-p", "other", "--", "sh", "-c", script) == "other\n" * 3 + "main\n"

"""Breakers, fallbacks, retries, live control and tiers."""

import http.server
import os
import socket
import threading

import pytest
from harness import CPUS, loopback, needs_cgroups, read_pid, wait_until

REPORT = ["sh", "-c", 'echo "$BULKHEAD_FALLBACK_REASON: $BULKHEAD_FALLBACK_COMMAND"; cat; exit 9']


@pytest.fixture
def backend():
    """A web server that answers only while `healthy` is set."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.healthy.wait()
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nfresh")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.healthy, server.handle_error = threading.Event(), lambda *_: None
        server.healthy.set()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.healthy.set()
        server.shutdown()


def test_a_slow_backend_opens_the_breaker_and_service_returns_by_itself(start, backend):
    web = {"concurrency": 3, "breaker": {"min_jobs": 4, "open_for": "3s"}}
    daemon = start({"web": {**web, "fallback": {"command": ["printf", "cached"]}}, "other": {}}, metrics=loopback())
    curl = ["run", "-p", "web", "--", "curl", "-s", "--noproxy", "*", f"http://127.0.0.1:{backend.server_port}/"]
    assert daemon.ok(*curl) == "fresh"

    backend.healthy.clear()
    well_past_usual = 3 + round(4 * daemon.show(1)["run_seconds"])
    impatient = ["run", "--timeout", f"{well_past_usual}s", *curl[1:]]
    assert [client.communicate()[0] for client in [daemon.spawn(*impatient) for _ in range(3)]] == ["cached"] * 3
    wait_until(lambda: "circuit is open" in daemon.client(*impatient).stderr)
    assert "3 of 4 jobs failed" in daemon.alert("circuit_open")["message"]
    assert daemon.ok("run", "-p", "other", "--", "echo", "unaffected") == "unaffected\n"

    backend.healthy.set()
    wait_until(lambda: daemon.ok(*curl) == "fresh")
    assert daemon.pool("web")["circuit"] == "closed" and daemon.alert("circuit_open") is None
    assert daemon.metric("circuit_openings_total", pool="web") >= 1


def test_a_mistyped_command_does_not_open_the_breaker(start):
    daemon = start({"main": {"breaker": {"min_jobs": 1}}})
    assert daemon.client("run", "--", "no-such-command").returncode == 127
    assert daemon.client("run", "--", "false").returncode == 1
    assert daemon.client("run", "--", "true").returncode == 75


def test_the_fallback_answers_a_timeout_with_the_same_stdin_and_none_of_the_jobs_output(start):
    daemon = start({"main": {"timeout": "1s", "fallback": {"command": REPORT}}}, metrics=loopback())
    result = daemon.client("run", "--", "sh", "-c", "head -c3; exec sleep 600", input="picture")
    assert (result.returncode, result.stdout) == (9, "timed_out: sh -c 'head -c3; exec sleep 600'\npicture")
    assert "fallback" in result.stderr and len(result.stderr.splitlines()) == 1
    assert {"outcome": "timed_out", "degraded": True}.items() <= daemon.show(1).items()
    assert daemon.metric("jobs_finished_total", outcome="timed_out") == 1
    assert daemon.metric("jobs_degraded_total", outcome="timed_out") == 1


def test_a_stuck_pool_does_not_block_the_fallback_and_a_full_fallback_passes_the_rejection_on(start, gate):
    fallback = {"command": ["sh", "-c", f"echo spare; {gate.shell}"], "concurrency": 1, "timeout": "1h"}
    daemon = start({"main": {"concurrency": 1, "queue": 0, "fallback": {**fallback, "when": ["rejected"]}}})
    daemon.submit("--", *gate.command)
    assert daemon.spawn("run", "--", "true").stdout.readline() == "spare\n"
    assert daemon.client("run", "--", "true").returncode == 75


def test_a_failure_that_when_does_not_list_is_the_callers(start):
    result = start({"main": {"fallback": {"command": REPORT}}}).client("run", "--", "sh", "-c", "echo own; exit 3")
    assert (result.returncode, result.stdout, result.stderr) == (3, "own\n", "")


FLAKY = "echo x >>tries; wc -c; echo attempt >&2; [ $(wc -l <tries) = 3 ]"


@pytest.mark.parametrize("source", ["pipe", "file"])
def test_retries_replay_stdin_and_pass_on_only_the_last_stdout(daemon, folder, source):
    (folder / "input").write_bytes(os.urandom(1_000_000))
    feed = "cat input |" if source == "pipe" else "<input"
    result = daemon.shell(f"{feed} bulkhead run --retries 5 -- sh -c '{FLAKY}'")
    assert (result.returncode, result.stdout, result.stderr) == (0, "1000000\n", "attempt\n" * 3)
    assert daemon.show(1)["attempts"] == 3


@pytest.mark.parametrize("command, lines", [("true", "1 2 3"), ("sh -c 'read skipped'", "1 3")])
def test_input_that_a_replayed_job_does_not_read_stays(daemon, command, lines):
    loop = f"seq 3 | while read line; do echo $line; bulkhead run --retries 1 -- {command}; done"
    assert daemon.shell(loop).stdout.split() == lines.split()


def test_a_socket_is_replayed_too(daemon):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(bytes(10_000))
        ours.shutdown(socket.SHUT_WR)
        assert daemon.ok("run", "--retries", 2, "--", "sh", "-c", FLAKY, stdin=theirs) == "10000\n"


def test_held_output_that_a_signal_cuts_short_is_no_success(daemon):
    client = daemon.spawn("run", "--retries", 1, "--", "head", "-c", "1M", "/dev/zero")
    client.stdout.read(1)
    client.terminate()
    assert client.wait() == 143


def test_a_caller_that_stops_reading_does_not_open_the_breaker(start):
    daemon = start({"main": {"breaker": {"min_jobs": 1}}})
    assert daemon.shell("bulkhead run -- yes | head -1; bulkhead run -- echo closed").stdout == "y\nclosed\n"


def test_a_job_cannot_drain_its_own_pool(daemon):
    assert "wait for itself" in daemon.client("run", "--", "bulkhead", "drain", "main").stderr


def test_retries_run_out(daemon):
    assert daemon.client("run", "--retries", 1, "--", "sh", "-c", FLAKY).returncode == 1


def test_batches_and_detached_jobs_retry_too(daemon, folder):
    assert daemon.ok("batch", "--retries", 2, "--", "sh", "-c", FLAKY, input="item\n") == "0\n"
    (folder / "tries").unlink()
    job = daemon.finish(daemon.submit("--retries", 2, "--", "sh", "-c", FLAKY))
    log = "0\nattempt\n--- bulkhead: attempt 2 ---\n0\nattempt\n--- bulkhead: attempt 3 ---\n0\nattempt\n"
    assert (job["outcome"], job["attempts"], daemon.ok("logs", job["id"])) == ("succeeded", 3, log)


def test_the_log_keeps_every_attempt_and_the_fallback_also_over_a_restart(start, gate, folder):
    daemon = start({"main": {"fallback": {"command": ["echo", "spare"], "when": ["failed"]}}})
    script = f"[ -e once ] && echo $$ >pid && {gate.shell}; printf no-newline; touch once; exit 1"
    job = daemon.submit("--retries", 1, "--", "sh", "-c", script)
    follower = daemon.spawn("logs", "-f", job)
    read_pid(folder / "pid")
    daemon.crash()
    daemon.start()
    gate.open()
    log = "no-newline\n--- bulkhead: attempt 2 ---\nno-newline\n--- bulkhead: the fallback ---\nspare\n"
    assert follower.stdout.read() == daemon.ok("logs", job) == log
    assert daemon.finish(job)["output_bytes"] == 26


def test_the_logs_of_all_attempts_count_for_the_history_and_are_missed_with_a_mark(start):
    daemon = start(history={"size": "1M", "job_output": "1M"})
    job = daemon.finish(daemon.submit("--retries", 1, "--", "sh", "-c", "head -c 600K /dev/zero; exit 1"))
    assert job["output_bytes"] == 1200 << 10
    assert daemon.client("logs", job["id"]).stderr.count("(614400 bytes) of output dropped") == 2


def test_an_output_file_holds_the_last_attempt_and_earlier_ones_take_free_numbers(daemon, folder):
    (folder / "o").touch(0o600)
    (folder / "link").symlink_to("o")
    (folder / "o.2").write_text("the user's own")
    script = "echo x >>tries; wc -l <tries; [ $(wc -l <tries) = 3 ]"
    daemon.ok("wait", daemon.submit("--retries", 5, "--output", "link", "--", "sh", "-c", script))
    files = {path.name: path.read_text() for path in folder.glob("o*")}
    assert files == {"o.1": "1\n", "o.2": "the user's own", "o.3": "2\n", "o": "3\n"}
    assert (folder / "link").is_symlink() and (folder / "o").stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_past_the_spools_limit_nothing_is_lost_and_nothing_is_retried(daemon):
    result = daemon.shell("bulkhead run --retries 1 -- sh -c 'head -c 300M /dev/zero; exit 1' | wc -c")
    assert int(result.stdout) == 300 << 20 and "spool's limit" in result.stderr


def test_drain_rejects_and_returns_when_the_pool_is_empty(daemon, gate):
    job = daemon.submit("--", *gate.command)
    drain = daemon.spawn("drain", "main")
    daemon.wait_for(state="draining")
    assert daemon.client("run", "--", "true").returncode == 75 and drain.poll() is None
    gate.open()
    assert drain.wait() == 0 and daemon.show(job)["outcome"] == "succeeded"
    daemon.ok("resume", "main")
    daemon.ok("run", "--", "true")


def test_degrade_sends_everything_to_the_fallback_and_needs_one(start):
    daemon = start({"main": {"fallback": {"command": ["echo", "spare"], "when": ["failed"]}}, "bare": {}})
    daemon.ok("degrade", "main")
    assert daemon.ok("run", "-p", "main", "--", "echo", "own") == "spare\n"
    assert daemon.ok("batch", "-p", "main", "--", "echo", input="a\n" * 20) == "spare\n" * 20
    assert "no fallback" in daemon.client("degrade", "bare").stderr


def test_growing_starts_a_job_at_once_and_shrinking_kills_nothing(start, gate):
    daemon = start({"main": {"concurrency": 1}})
    jobs = [daemon.submit("--", *gate.command) for _ in range(2)]
    assert daemon.json("resize", "main", "--concurrency", 2)["running"] == 2
    assert daemon.json("resize", "main", "--concurrency", 1)["running"] == 2
    gate.open()
    daemon.ok("wait", *jobs)


def test_controls_survive_a_restart_and_show_beside_the_files_values(daemon):
    daemon.ok("resize", "main", "--concurrency", 7, "--queue", 3)
    daemon.ok("pause", "main")
    job = daemon.submit("--", "true")
    daemon.crash()
    expected = {"state": "paused", "queued": 1, "concurrency": 7, "configured_concurrency": 2, "queue": 3}
    assert expected.items() <= daemon.start().pool().items()
    assert "file" in daemon.ok("status")
    daemon.ok("resume", "main")
    daemon.ok("wait", job)
    assert daemon.json("resize", "main", "--reset")["concurrency"] == 2


@needs_cgroups
def test_sheddable_pools_wait_while_a_critical_pool_is_stalled(start):
    critical = {"tier": "critical", "cpu_quota": "10%", "concurrency": len(CPUS), "timeout": "2min"}
    daemon = start({"vital": critical, "spare": {"tier": "sheddable"}, "plain": {}})
    spinner = daemon.submit("-p", "vital", "--", "sh", "-c", "while :; do :; done")
    assert "'vital' is stalled on CPU" in wait_until(lambda: daemon.pool("spare")["held"])
    held = daemon.submit("-p", "spare", "--", "true")
    daemon.ok("run", "-p", "plain", "--", "true")
    assert "stalled" in daemon.ok("why", held) and "stalled" in daemon.ok("status")
    daemon.ok("cancel", spinner)
    daemon.ok("wait", held)

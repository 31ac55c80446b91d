"""What protects a service's requests: deadlines, whole fan-outs, bounded waits and the breaker."""

import contextlib
import os
import pwd
import shutil
import subprocess

import pytest
from harness import IS_ROOT, ROOT, VarlinkError, loopback, wait_until

USER = "nobody" if IS_ROOT else pwd.getpwuid(os.getuid()).pw_name


@pytest.fixture
def worker(folder):
    return {"command": ["/usr/bin/python3", shutil.copy(ROOT / "tests/e2e/worker.py", folder)], "user": USER}


def occupy(daemon, gate, pool="main"):
    daemon.submit("-p", pool, "--", *gate.command)
    daemon.wait_for(pool, running=1)


@pytest.mark.parametrize("command", [["run", "--", "true"], ["batch", "--", "true"], ["call"]], ids=lambda one: one[0])
def test_a_deadline_that_passes_in_the_queue_is_75(start, gate, worker, command):
    daemon = start({"main": {"concurrency": 1, "worker": worker}})
    occupy(daemon, gate)
    result = daemon.client(command[0], "--deadline", "100ms", *command[1:], input="a\nb\n")
    assert result.returncode == 75, result
    assert "no slot before its deadline of 100ms" in result.stderr
    assert daemon.pool()["queued"] == 0


def test_a_deadline_ends_a_job_that_runs_and_its_retries(daemon):
    result = daemon.client("run", "--deadline", "500ms", "--", "sleep", "600")
    assert (result.returncode, "timed out at its deadline of 500ms" in result.stderr) == (124, True), result
    result = daemon.client("run", "--deadline", "1s", "--retries", "100", "--", "false")
    assert (result.returncode, "timed out at its deadline of 1s" in result.stderr) == (124, True), result
    assert daemon.ok("run", "--deadline", "10min", "--", "echo", "in time") == "in time\n"
    assert "--deadline must be more than 0" in daemon.client("run", "--deadline", "0", "--", "true").stderr


def test_a_deadline_holds_across_a_restart(daemon):
    client = daemon.spawn("run", "--deadline", "2s", "--", "sleep", "600")
    daemon.wait_for(running=1)
    daemon.crash()
    daemon.start()
    assert client.wait() == 124


def test_a_deadline_ends_a_batch_whose_input_goes_on(daemon):
    result = daemon.shell("yes 600 | bulkhead batch --deadline 500ms -- sleep; echo ${PIPESTATUS[1]}")
    assert result.stdout == "124\n"
    assert "timed out at its deadline of 500ms, and left the rest of the input; 2 items ran" in result.stderr
    idle = daemon.spawn("batch", "--deadline", "100ms", "--", "true", stdin=subprocess.PIPE)
    assert idle.wait() == 75
    assert daemon.ok("batch", "--deadline", "10min", "-j1", "--", "echo", input="a\nb\n") == "a\nb\n"


def test_the_fallback_answers_at_a_deadline(start, worker):
    daemon = start({"main": {"worker": worker, "fallback": {"command": ["echo", "plan b"]}}})
    assert daemon.ok("run", "--deadline", "200ms", "--", "sleep", "600") == "plan b\n"
    assert daemon.ok("call", "--deadline", "200ms", input="shell sleep 600") == "plan b\n"


def test_a_call_past_its_deadline_costs_no_worker(start, gate, worker):
    daemon = start({"main": {"concurrency": 1, "worker": worker}}, metrics=loopback())
    reply = daemon.call("Call", input=f"shell echo $PPID >{daemon.folder}/pid; {gate.shell}", deadline=0.5)
    assert (reply["outcome"], reply["exit_code"]) == ("timed_out", 124)
    assert daemon.pool()["running"] == 1
    gate.open()
    assert daemon.call("Call", input="pid")["output"] == (daemon.folder / "pid").read_text().strip()
    assert daemon.metric("jobs_finished_total", outcome="timed_out") == 1


def test_many_calls_come_back_in_order(start, worker):
    daemon = start({"main": {"concurrency": 3, "queue": 0, "worker": worker}})
    inputs = [f"{number} " + "x" * number for number in range(500)] + ["shell exit 3"]
    results = daemon.call("CallMany", inputs=inputs)["results"]
    assert [result["output"] for result in results[:-1]] == inputs[:-1]
    assert (results[-1]["outcome"], results[-1]["exit_code"]) == ("failed", 3)
    assert daemon.pool()["workers"] == 3
    assert daemon.call("CallMany", inputs=[])["results"] == []
    assert daemon.call("CallMany", inputs_base64=["AP8=", ""])["results"][0]["output_base64"] == "AP8="
    with daemon.connect() as connection, pytest.raises(VarlinkError, match="NUL"):
        connection.call("Batch", flags=["more"], argv=["true"], items_base64=["AP8="])
    for inputs in (["x"] * 10_001, ["x", "x" * (4 << 20) + "x"]):
        with pytest.raises(VarlinkError, match="inputs"):
            daemon.call("CallMany", inputs=inputs)


def test_a_fan_out_takes_one_place_and_is_refused_whole(start, gate, worker):
    daemon = start({"main": {"concurrency": 1, "queue": 2, "queue_timeout": "none", "worker": worker}})
    occupy(daemon, gate)
    batch = daemon.spawn("batch", "--deadline", "10min", "--", "echo", stdin=subprocess.PIPE)
    batch.stdin.write("item\n" * 5)
    batch.stdin.flush()
    daemon.wait_for(queued=5)
    with daemon.connect() as first:
        first.send("CallMany", inputs=["a"] * 5)
        daemon.wait_for(queued=10)
        with pytest.raises(VarlinkError, match="queue_full"):
            daemon.call("CallMany", inputs=["a", "b"])
        assert daemon.client("batch", "--deadline", "10min", "--", "true", input="a\n").returncode == 75
        gate.open()
        assert [result["output"] for result in first.receive()["results"]] == ["a"] * 5
    assert batch.communicate()[0] == "item\n" * 5


def test_a_fan_out_that_misses_its_deadline_says_what_became_of_each_call(start, worker):
    daemon = start({"main": {"concurrency": 1, "worker": worker}})
    daemon.call("Call", input="warm")
    results = daemon.call("CallMany", inputs=["a", "shell sleep 600"] + ["b"] * 5000, deadline=1)["results"]
    assert [result["exit_code"] for result in results] == [0, 124] + [75] * 5000


def test_a_call_waits_for_a_bounded_time_unless_the_pool_says_none(start, gate, worker):
    pool = {"concurrency": 1, "worker": worker}
    daemon = start({"main": pool, "patient": {**pool, "queue_timeout": "none"}})
    for name in ("main", "patient"):
        occupy(daemon, gate, name)
    with daemon.connect() as patient:
        patient.send("Call", pool="patient", input="a")
        daemon.wait_for("patient", queued=1)
        result = daemon.client("call", "-p", "main", input="a")
        assert (result.returncode, "no slot within 5s" in result.stderr) == (75, True), result
        gate.open()
        assert patient.receive()["output"] == "a"


def test_expiries_raise_the_saturation_alert_and_count_as_waits(start, gate, worker):
    daemon = start({"main": {"concurrency": 1, "alert_after": "100ms", "worker": worker}}, metrics=loopback())
    occupy(daemon, gate)

    def expire():
        assert daemon.client("call", "--queue-timeout", "20ms", "--priority", "1", input="a").returncode == 75
        return daemon.alert("saturation")

    assert "expired in its queue" in wait_until(expire)["cause"]
    assert daemon.metric("job_wait_seconds_count") == daemon.metric("jobs_finished_total", outcome="expired") >= 3


@pytest.mark.parametrize("command", ["call -p backend", "run -p backend -- true"])
def test_a_server_in_a_pool_is_bounded_like_any_caller(start, gate, worker, command):
    backend = {"concurrency": 1, "queue": 2, "queue_timeout": "none", "worker": worker}
    daemon = start({"web": {"concurrency": 1}, "backend": backend})
    occupy(daemon, gate, "backend")
    script = f"for n in 1 2 3 4 5 6; do (bulkhead {command} </dev/null; echo $? >>statuses) & done; wait"
    server = daemon.submit("-p", "web", "--", "sh", "-c", script)
    statuses = daemon.folder / "statuses"
    wait_until(lambda: statuses.exists() and statuses.read_text() == "75\n" * 4)
    assert daemon.pool("backend")["queued"] == 2
    gate.open()
    assert daemon.finish(server)["outcome"] == "succeeded"
    assert statuses.read_text() == "75\n" * 4 + "0\n" * 2


def test_callers_own_faults_leave_the_breaker_closed(start):
    daemon = start({"main": {"breaker": {"min_jobs": 2}}, "strict": {"breaker": {"min_jobs": 2, "ignore": []}}})
    for pool in ("main", "strict"):
        for status in (64, 65):
            assert daemon.client("run", "-p", pool, "--", "sh", "-c", f"exit {status}").returncode == status
    for _ in range(2):
        assert daemon.client("run", "-p", "main", "--timeout", "10ms", "--", "sleep", "600").returncode == 124
    assert [daemon.pool(pool)["circuit"] for pool in ("main", "strict")] == ["closed", "open"]


def test_a_hang_opens_the_breaker_of_a_busy_pool(start, worker):
    pool = {"concurrency": 3, "breaker": {"min_jobs": 3}, "worker": worker}
    daemon = start({"main": pool})
    daemon.call("CallMany", inputs=["fine"] * 300)
    daemon.configure({"main": {**pool, "timeout": "1s"}})  # Only now, since a worker may take longer to start.
    daemon.ok("reload")
    with contextlib.ExitStack() as stack:
        callers = [stack.enter_context(daemon.connect()) for _ in range(3)]
        for caller in callers:
            caller.send("Call", input="shell sleep 600")
        assert [caller.receive()["outcome"] for caller in callers] == ["timed_out"] * 3
    assert daemon.pool()["circuit"] == "open"


def test_a_batch_waits_out_an_open_breaker(start):
    daemon = start({"main": {"concurrency": 1, "breaker": {"min_jobs": 2, "open_for": "300ms"}}})
    result = daemon.client("batch", "--", "sh", "-c", 'echo $0; exit "$0"', input="1\n1\n0\n0\n0\n")
    assert (result.returncode, result.stdout) == (123, "1\n1\n0\n0\n0\n")
    assert "the circuit of pool 'main' is open, and the batch waits" in result.stderr


def test_an_idle_pool_does_not_alert_for_ever(start):
    daemon = start({"main": {"breaker": {"min_jobs": 1, "open_for": "500ms"}}})
    with daemon.connect() as events:
        events.send("Events", flags=["more"])
        events.receive()
        daemon.client("run", "--", "false")
        wait_until(lambda: events.receive()["event"] == "alert_raised")
        wait_until(lambda: events.receive()["event"] == "alert_cleared")
    assert daemon.pool()["circuit"] == "half_open"


def test_a_reload_names_the_key_that_has_changed(daemon):
    daemon.configure({"main": {"concurrency": 2, "queue_timeout": "none"}})
    assert daemon.json("reload")["changes"] == ["pool 'main' has changed: queue_timeout"]

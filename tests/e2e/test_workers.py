"""Warm workers."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import USER, Terminal, is_alive, loopback, needs_cgroups, pid_of_worker, read_pid, wait_until


@pytest.fixture
def daemon(start, crew):
    return start({"main": {"concurrency": 2, "worker": crew()}}, metrics=loopback())


@pytest.mark.parametrize("data", [b"", "héllo\n".encode(), b"\0\xff\n", b"x" * (4 << 20)], ids=len)
def test_text_and_bytes_come_back(daemon, data):
    assert daemon.ok("call", input=data) == data


def test_a_worker_stays_warm_and_calls_are_counted_not_stored(daemon):
    assert daemon.pool()["workers"] == 0
    assert pid_of_worker(daemon) == pid_of_worker(daemon)
    reply = daemon.call("Call", pool="main", input="shell id -un; exit 4")
    assert (reply["output"], reply["exit_code"]) == (f"{USER}\n", 4)
    assert daemon.metric("calls_total") == 3 and daemon.json("list", "--all") == []


@pytest.mark.parametrize("habit, padding", [("", 0), ("pieces ", 0), ("", 10_000)], ids=["whole", "pieces", "long"])
def test_each_caller_gets_their_own_answer(daemon, habit, padding):
    def ask(caller):
        with daemon.connect() as connection:
            texts = (f"{caller}-{n}{'x' * padding * (n % 2)}" for n in range(100))
            return all(connection.call("Call", input=habit + text)["output"] == text for text in texts)

    with ThreadPoolExecutor(8) as callers:
        assert all(callers.map(ask, range(8)))
    assert daemon.metric("worker_starts_total") <= 2


@pytest.mark.parametrize(
    "order, cause",
    [("crash", "status 3"), ("chatter", "Loading the model"), ("twice", "answered twice"), ("huge", "size limit")],
)
def test_a_misbehaving_worker_fails_that_one_call(daemon, order, cause):
    before = pid_of_worker(daemon)
    result = daemon.client("call", input=order)
    assert (result.returncode, result.stdout) == (125, "") and cause in result.stderr
    assert pid_of_worker(daemon) != before and not is_alive(before)


@pytest.mark.parametrize("delay", [0, 0.001, 0.2])
@pytest.mark.parametrize("habit", ["late", "stutter"])
def test_a_late_second_answer_never_reaches_the_next_caller(start, crew, habit, delay):
    with start({"main": {"concurrency": 1, "worker": crew()}}).connect() as connection:
        for _ in range(3):
            connection.call("Call", input=f"{habit} {delay}")
            assert "secret" not in str(connection.call("Call", input="mine"))


def test_a_line_from_a_worker_that_has_closed_its_stdin_is_no_answer(start, crew, gate):
    script = (
        f"""read r; exec <&-; echo '{{"output": "first"}}'; {gate.shell}; echo '{{"output": "secret"}}'; sleep 600"""
    )
    daemon = start({"main": {"concurrency": 1, "worker": {**crew(), "command": ["sh", "-c", script]}}})
    with daemon.connect() as connection:
        assert connection.call("Call", input="one")["output"] == "first"
        connection.send("Call", input="two")
        daemon.wait_for(running=1)
        gate.open()
        assert "wrote again" in connection.receive()["reason"]


@pytest.mark.parametrize("habit", ["streaming", "reopening"])
def test_an_unusual_worker_that_keeps_the_protocol_is_never_accused(start, crew, habit):
    daemon = start({"main": {"concurrency": 1, "worker": {**crew(), "command": [*crew()["command"], habit]}}})

    def ask(caller):
        with daemon.connect() as connection:
            return {connection.call("Call", input=f"pieces {caller}")["output"] for _ in range(100)}

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(ask, "abcd")) == [{"a"}, {"b"}, {"c"}, {"d"}]


@pytest.mark.parametrize("habits, reads", [([], "1"), (["reopening"], "2")])
def test_a_request_is_held_back_only_where_the_workers_writes_cannot_be_counted(start, crew, habits, reads):
    worker = {**crew(), "command": [*crew()["command"], "streaming", *habits]}
    with start({"main": {"concurrency": 1, "worker": worker}}).connect() as connection:
        connection.call("Call", input="first")
        assert connection.call("Call", input="reads")["output"] == reads


def test_input_past_the_limit_is_refused(daemon):
    result = daemon.client("call", input="x" * ((4 << 20) + 1))
    assert result.returncode == 125 and "size limit" in result.stderr


@needs_cgroups
def test_a_timeout_kills_the_workers_whole_tree(daemon, folder):
    worker = pid_of_worker(daemon)
    result = daemon.client("call", "--timeout", "5s", input=f"shell setsid sleep 600 & echo $! >{folder}/pid; wait")
    assert result.returncode == 124
    assert not is_alive(worker) and not is_alive(read_pid(folder / "pid"))
    assert pid_of_worker(daemon) != worker


def test_min_stay_warm_and_the_others_retire(start, crew, gate):
    daemon = start({"main": {"concurrency": 3, "worker": crew(min=1, idle_timeout="100ms")}})
    daemon.wait_for(workers=1)
    with ThreadPoolExecutor(3) as callers:
        replies = [callers.submit(daemon.call, "Call", input=f"shell {gate.shell}") for _ in range(3)]
        daemon.wait_for(workers=3)
        gate.open()
    assert [reply.result()["exit_code"] for reply in replies] == [0, 0, 0]
    daemon.wait_for(workers=1)


def test_a_worker_retires_after_max_calls(start, crew):
    daemon = start({"main": {"worker": crew(max_calls=2)}})
    pids = [pid_of_worker(daemon) for _ in range(4)]
    assert pids[0] == pids[1] != pids[2] == pids[3]


def test_a_call_takes_the_first_worker_that_is_free_and_not_one_that_starts(start, crew, gates, folder):
    first, second = next(gates), next(gates)
    script = f"mkdir {folder}/first || {second.shell}; exec {' '.join(crew()['command'])}"
    daemon = start({"main": {"concurrency": 2, "worker": {**crew(), "command": ["sh", "-c", script]}}})
    worker = pid_of_worker(daemon)
    with daemon.connect() as slow, daemon.connect() as quick:
        slow.send("Call", input=f"shell {first.shell}")
        daemon.wait_for(running=1)
        quick.send("Call", input="pid")
        daemon.wait_for(workers=2)
        first.open()
        assert int(quick.receive()["output"]) == worker


def hang_up_on(daemon, order, **parameters):
    """Returns the call's id."""
    with daemon.connect() as connection:
        connection.send("Call", input=order, **parameters)
        call = wait_until(lambda: daemon.pool()["worker_list"][0]["call"])
    daemon.call("Status")
    return call


def test_after_a_hang_up_the_worker_finishes_and_its_answer_is_dropped(daemon, gate, folder):
    worker = pid_of_worker(daemon)
    hang_up_on(daemon, f"shell {gate.shell}; touch {folder}/done; echo secret")
    assert daemon.pool()["running"] == 1
    gate.open()
    daemon.wait_for(running=0)
    assert (folder / "done").exists() and pid_of_worker(daemon) == worker


@pytest.mark.parametrize("end", ["timeout", "cancel", "stop"])
def test_after_a_hang_up_a_worker_that_hangs_is_still_ended(daemon, gate, end):
    worker = pid_of_worker(daemon)
    call = hang_up_on(daemon, f"shell {gate.shell}", timeout=2 if end == "timeout" else 600)
    if end == "cancel":
        daemon.ok("cancel", call)
    if end == "stop":
        daemon.stop()
    wait_until(lambda: not is_alive(worker))


def test_cancelling_a_call_kills_its_worker(daemon, gate):
    worker = pid_of_worker(daemon)
    with daemon.connect() as connection:
        connection.send("Call", input=f"shell {gate.shell}")
        daemon.ok("cancel", wait_until(lambda: daemon.pool()["worker_list"][0]["call"]))
        assert connection.receive()["outcome"] == "cancelled" and not is_alive(worker)


def test_the_worker_the_caller_and_the_log_show_the_same_id(daemon):
    reply = daemon.call("Call", input="id")
    assert reply["output"] == str(reply["id"])
    call = reply["id"] + 1
    assert f"call {call}: the worker exited with status 3" in daemon.client("call", input="crash").stderr
    daemon.client("call", input="shell echo trouble >&2; exit 1")
    wait_until(lambda: f"call {call}: the worker exited" in daemon.log)
    wait_until(lambda: f"call {call + 1}: worker: trouble" in daemon.log)


def test_status_and_top_show_each_worker(daemon, gate, folder):
    pid_of_worker(daemon)
    call = hang_up_on(daemon, f"shell {gate.shell}")
    pid_of_worker(daemon)
    status = daemon.ok("status")
    assert "1 idle, 1 busy" in status and f"1 call served: busy with call {call}" in status
    with Terminal(folder / "tmux", daemon.env, "bulkhead", "top") as terminal:
        terminal.wait_for("workers: 1 idle, 1 busy", "CALLS", f"busy with call {call}")


def test_a_batch_of_calls_is_spread_over_the_workers(daemon, gate):
    client = daemon.spawn("batch", "--call", stdin=subprocess.PIPE)
    client.stdin.write("".join(f"shell {gate.shell}; echo {number}\n" for number in range(100)))
    client.stdin.close()
    wait_until(lambda: [worker["state"] for worker in daemon.pool()["worker_list"]] == ["busy", "busy"])
    gate.open()
    assert sorted(map(int, client.stdout)) == list(range(100)) and client.wait() == 0
    assert daemon.metric("calls_total") == 100 and daemon.json("list", "--all") == []


def test_a_batch_of_calls_retries_and_names_those_that_failed(daemon, folder):
    items = f"shell ! mkdir {folder}/tried 2>&- && echo again\nshell exit 7\n"
    result = daemon.client("batch", "--call", "--retries", "1", input=items)
    assert (result.returncode, result.stdout) == (123, "again\n")
    assert re.search(r"shell exit 7: call \d+: exited with status 7", result.stderr)


def test_a_batch_of_calls_needs_workers_and_no_command(start):
    daemon = start()
    assert "has no worker to call" in daemon.client("batch", "--call", input="one\n").stderr
    assert "the place of a command" in daemon.client("batch", "--call", "--", "echo", input="one\n").stderr


@pytest.mark.parametrize("end", ["interrupt", "crash"])
def test_a_batch_of_calls_that_is_cut_short_says_so(daemon, gate, end):
    worker = pid_of_worker(daemon)
    client = daemon.spawn("batch", "--call", stdin=subprocess.PIPE)
    print(f"shell {gate.shell}", file=client.stdin, flush=True)
    daemon.wait_for(running=1)
    daemon.crash() if end == "crash" else client.send_signal(signal.SIGINT)
    assert client.wait() != 0 and "1 more may have begun" in client.stderr.read()
    if end == "interrupt":
        gate.open()
        daemon.wait_for(running=0)
        assert pid_of_worker(daemon) == worker


def test_a_worker_that_cannot_start_raises_an_alert_until_it_can(start, crew, folder):
    script = f"[ -e {folder}/mended ] || {{ echo no such model >&2; exit 1; }}; exec {' '.join(crew()['command'])}"
    daemon = start({"main": {"worker": {**crew(min=1), "command": ["sh", "-c", script]}}})
    assert "no such model" in wait_until(lambda: daemon.alert("worker"))["message"]
    assert "no such model" in daemon.client("call", input="hello").stderr
    (folder / "mended").touch()
    wait_until(lambda: daemon.client("call", input="hello").stdout == "hello")
    assert daemon.alert("worker") is None


def test_a_worker_that_starts_more_slowly_than_the_timeout_gets_there(start, crew, gate):
    script = f"{gate.shell}; exec {' '.join(crew()['command'])}"
    daemon = start({"main": {"worker": {**crew(), "command": ["sh", "-c", script]}}}, metrics=loopback())
    results = [daemon.client("call", "--timeout", "100ms", input="stale") for _ in range(5)]
    assert {result.returncode for result in results} == {124} and "still starting" in results[-1].stderr
    gate.open()
    assert daemon.ok("call", input="fresh") == "fresh" and daemon.metric("worker_starts_total") == 1


def test_stderr_goes_to_the_log_as_text_and_within_a_rate(daemon):
    daemon.ok("call", input=r"shell printf '\033[2Jhello\n' >&2; seq 100000 >&2")
    wait_until(lambda: "worker: \\x1b[2Jhello" in daemon.log)
    assert len(daemon.log.splitlines()) < 500


def test_a_long_line_of_stderr_is_cut_with_a_mark_and_an_idle_workers_death_is_logged(daemon):
    daemon.ok("call", input="shell printf '%05000d\\n' 0 >&2")
    os.kill(pid_of_worker(daemon), signal.SIGKILL)
    wait_until(lambda: "000...\n" in daemon.log and "the worker was killed by SIGKILL" in daemon.log)


def test_calls_share_the_queue_the_breaker_and_the_fallback(start, crew):
    fallback = {"command": ["sed", "s/^/spare /"], "when": ["rejected"]}
    daemon = start({"main": {"worker": crew(), "breaker": {"min_jobs": 2}, "fallback": fallback}})
    assert [daemon.client("call", input="shell exit 1").returncode for _ in range(2)] == [1, 1]
    assert daemon.ok("call", input="input\n") == "spare input\n"


def test_a_job_lends_its_slot_to_its_call(start, crew):
    daemon = start({"main": {"concurrency": 1, "worker": crew()}})
    assert daemon.ok("run", "--", "bulkhead", "call", input="nested") == "nested"


def test_a_crash_of_the_daemon_fails_calls_and_leaves_no_worker(daemon, gate):
    worker = pid_of_worker(daemon)
    client = daemon.spawn("call", stdin=subprocess.PIPE)
    client.stdin.write(f"shell {gate.shell}")
    client.stdin.close()
    daemon.wait_for(running=1)
    daemon.crash()
    assert client.wait() == 125 and "went away" in client.stderr.read()
    wait_until(lambda: not is_alive(worker))

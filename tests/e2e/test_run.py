"""`bulkhead run` behaves as the command itself would."""

import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from harness import IS_SANITIZED, is_alive, needs_cgroups, read_pid, wait_until

AWKWARD = b'it\'s "$$" *\n\xff\\ {}'


def test_output_and_status_are_the_commands(daemon):
    result = daemon.client("run", "--", "sh", "-c", "cat; echo err >&2; exit 7", input="in\n")
    assert (result.returncode, result.stdout, result.stderr) == (7, "in\n", "err\n")


def test_arguments_environment_and_folder_keep_their_bytes(daemon, folder):
    cwd = os.fsencode(folder) + b"/" + AWKWARD
    os.mkdir(cwd)
    script = 'printf "%s|%s|%s|" "$1" "$2" "$ODD"; pwd -P'
    env = {**daemon.env, "ODD": AWKWARD}
    output = daemon.ok("run", "--", "sh", "-c", script, "sh", AWKWARD, "", cwd=cwd, env=env, text=False)
    assert output == b"|".join([AWKWARD, b"", AWKWARD, cwd + b"\n"])


def test_environment_is_the_callers_and_bulkheads_own(daemon):
    output = daemon.ok("--socket", daemon.socket, "run", "--", "/usr/bin/env", env={"ONLY": "this"})
    expected = ["ONLY=this", f"BULKHEAD_SOCKET={daemon.socket}", "BULKHEAD_POOL=main", "BULKHEAD_JOB_ID=1"]
    assert output.splitlines() == [*expected, "BULKHEAD_SLOT=1", "BULKHEAD_SLOTS=1"]


def test_umask_nice_limits_and_ignored_signals_carry_over(daemon):
    probe = "umask; nice; ulimit -Sn; grep -E 'Sig(Ign|Blk)' /proc/self/status"
    setup = "umask 027; ulimit -Sn 321; trap '' HUP; nice -n 3"
    assert (
        daemon.shell(f'{setup} bulkhead run -- sh -c "{probe}"').stdout
        == daemon.shell(f'{setup} sh -c "{probe}"').stdout
    )


@pytest.mark.parametrize("wrapper", ["ionice -c3 chrt -i 0 choom -n 500 --", "ionice -c2 -n7 chrt -b 0"])
def test_priorities_that_favour_others_carry_over(daemon, wrapper):
    probe = "sh -c 'ionice; chrt -p $$ | cut -d: -f2; cat /proc/self/oom_score_adj'"
    expected = daemon.shell(f"{wrapper} {probe}").stdout
    assert expected != daemon.shell(probe).stdout
    assert daemon.shell(f"{wrapper} bulkhead run -- {probe}").stdout == expected
    assert daemon.shell(f"bulkhead logs -f $({wrapper} bulkhead submit -- {probe})").stdout == expected


@pytest.mark.parametrize(
    "text, mode, status, cause",
    [
        ("#!/bin/sh\r\necho\r\n", 0o755, 127, "CRLF line ends"),
        ("#! /no/python -u\n", 0o755, 127, "its interpreter '/no/python' does not exist"),
        ("#!/bin/sh\n", 0o644, 126, "not executable"),
    ],
)
def test_a_script_that_cannot_run_is_told_the_true_cause(daemon, folder, text, mode, status, cause):
    (folder / "chore").write_bytes(text.encode())
    (folder / "chore").chmod(mode)
    for command in ("./chore", "chore"):
        result = daemon.client("run", "--", command, env={**daemon.env, "PATH": f"/usr/bin:{folder}"})
        assert result.returncode == status and cause in result.stderr


def test_a_queue_timeout_follows_a_reload_for_jobs_that_are_queued(start):
    daemon = start({"gains": {}, "loses": {"queue_timeout": "5s"}})
    for pool in ("gains", "loses"):
        daemon.ok("pause", pool)
    spared, doomed = (daemon.submit("-p", pool, "--", "true") for pool in ("loses", "gains"))
    daemon.configure({"gains": {"queue_timeout": "5s"}, "loses": {}})
    daemon.ok("reload")
    assert daemon.finish(doomed)["outcome"] == "expired" and daemon.show(spared)["state"] == "queued"


def test_a_job_has_three_descriptors_and_no_new_privileges(daemon):
    assert daemon.ok("run", "--", "sh", "-c", "ls /proc/$$/fd; :").split() == ["0", "1", "2"]
    assert "NoNewPrivs:\t1" in daemon.ok("batch", "--", "cat", input="/proc/self/status")


def test_pipelines_stream_and_break(daemon):
    assert daemon.shell("seq 100000 | bulkhead run -- gzip | bulkhead run -- gunzip | tail -1").stdout == "100000\n"
    result = daemon.shell('bulkhead run -- yes | head -1; echo "${PIPESTATUS[0]}"')
    assert (result.stdout, result.stderr) == ("y\n141\n", "")


def test_closed_standard_descriptors_do_no_harm(daemon):
    assert daemon.shell("bulkhead run -- echo hello <&- 2>&-").stdout == "hello\n"


def test_a_command_line_as_long_as_the_kernel_takes_fits(daemon):
    def widen_the_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (resource.getrlimit(resource.RLIMIT_STACK)[1],) * 2)

    # Each of these bytes takes six in JSON, which is too much for a build without optimisation.
    words = [(b"x" if IS_SANITIZED else b"\x01") * 130_000] * 47
    assert (
        daemon.ok("run", "--", "sh", "-c", "echo $# ${#47}", "sh", *words, preexec_fn=widen_the_stack) == "47 130000\n"
    )


@pytest.mark.parametrize(
    "command, status, cause",
    [
        ("no-such-command", 127, "command not found"),
        ("/etc/passwd", 126, "Permission denied"),
        ("/", 126, "it is a folder"),
    ],
)
def test_a_command_that_cannot_run(daemon, command, status, cause):
    result = daemon.client("run", "--", command)
    assert result.returncode == status
    assert cause in result.stderr and len(result.stderr.splitlines()) == 1
    assert daemon.show(1)["outcome"] == "not_started"


def test_a_jobs_own_127_is_a_failure_like_any_other(daemon):
    assert daemon.client("run", "--", "sh", "-c", "exit 127").stderr == ""
    assert daemon.show(1)["outcome"] == "failed"


def test_death_by_a_signal_is_128_and_its_number(daemon):
    assert daemon.client("run", "--", "sh", "-c", "kill -SEGV $$").returncode == 128 + signal.SIGSEGV


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "USR1"])
def test_signals_reach_the_job(daemon, gate, name):
    client = daemon.spawn("run", "--", "sh", "-c", f"trap 'echo caught; exit 3' {name}; echo up; {gate.shell} & wait")
    assert client.stdout.readline() == "up\n"
    client.send_signal(signal.Signals[f"SIG{name}"])
    assert client.stdout.readline() == "caught\n"
    gate.open()
    assert client.wait() == 3


def test_ctrl_z_and_ctrl_c_at_a_terminal(daemon, folder):
    def state(pid):
        return Path(f"/proc/{pid}/stat").read_text().split()[2]

    keyboard, terminal = pty.openpty()
    command = ["setsid", "--ctty", "bash", "--norc", "-i"]
    with subprocess.Popen(
        command, stdin=terminal, stdout=terminal, stderr=terminal, env=daemon.env, cwd=folder
    ) as bash:
        daemon.children.append(bash)
        os.write(keyboard, b"bulkhead run -- sh -c 'echo $$ >pid; exec sleep 600'\n")
        pid = read_pid(folder / "pid")
        os.write(keyboard, b"\x1a")
        wait_until(lambda: state(pid) == "T")
        os.write(keyboard, b"fg\n")
        wait_until(lambda: state(pid) == "S")
        os.write(keyboard, b"\x03")
        wait_until(lambda: not is_alive(pid))
        os.write(keyboard, b"exit\n")
    assert bash.returncode == 130


def test_a_signal_cancels_a_job_that_is_queued(start, gate, folder):
    daemon = start({"main": {"concurrency": 1}})
    holder = daemon.submit("--", *gate.command)
    client = daemon.spawn("run", "--", "touch", "ran")
    daemon.wait_for(queued=1)
    client.send_signal(signal.SIGINT)
    assert client.wait() == 130
    gate.open()
    daemon.finish(holder)
    assert daemon.pool()["queued"] == 0 and not (folder / "ran").exists()


def test_a_daemon_that_does_not_answer_holds_no_client_and_starts_nothing_later(daemon, folder):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        client = daemon.spawn("run", "--", "touch", "ran")
        assert "does not answer" in daemon.client("status").stderr
        client.terminate()
        assert client.wait() == 143
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    daemon.ok("run", "--", "true")
    assert len(daemon.json("list", "--all")) == 1


def test_a_client_that_dies_cancels_its_job(daemon, folder):
    client = daemon.spawn("run", "--", "sh", "-c", "echo $$ >pid; exec sleep 600")
    pid = read_pid(folder / "pid")
    client.kill()
    assert daemon.finish(1)["outcome"] == "cancelled"
    assert not is_alive(pid)


@needs_cgroups
@pytest.mark.parametrize("end, status", [("exit", 0), ("timeout", 124), ("cancel", 143)])
def test_promise_4_no_process_outlives_its_job(start, folder, end, status):
    daemon = start({"main": {"kill_grace": "100ms"}})
    script = """setsid sh -c 'trap "" TERM; echo $$ >pid; exec sleep 600' & until [ -s pid ]; do sleep 0.01; done"""
    timeout = ["--timeout", "5s"] if end == "timeout" else []
    client = daemon.spawn("run", *timeout, "--", "sh", "-c", script + ("" if end == "exit" else "; wait"))
    pid = read_pid(folder / "pid")
    if end == "cancel":
        daemon.ok("cancel", 1)
    assert client.wait() == status
    assert not is_alive(pid)


def test_promise_4_the_slot_is_free_only_after_a_child_that_ignores_sigterm(start, folder):
    daemon = start({"main": {"concurrency": 1, "kill_grace": "500ms"}})
    first = daemon.submit("--", "sh", "-c", """sh -c 'trap "" TERM; echo $$ >pid; exec sleep 600' & wait""")
    pid = read_pid(folder / "pid")
    second = daemon.submit("--", "test", "!", "-e", f"/proc/{pid}")
    daemon.ok("cancel", first)
    assert daemon.finish(second)["outcome"] == "succeeded"


def test_a_timeout_says_so_in_one_line(start):
    result = start({"main": {"timeout": "100ms"}}).client("run", "--", "sleep", "600")
    assert (result.returncode, result.stderr) == (124, "bulkhead: job 1: timed out after 100ms\n")


def test_time_in_the_queue_does_not_count_against_the_timeout(start, gate):
    daemon = start({"main": {"concurrency": 1}})
    daemon.submit("--", *gate.command)
    job = daemon.submit("--timeout", "5s", "--", "true")
    wait_until(lambda: daemon.show(job)["wait_seconds"] > 5)
    gate.open()
    assert daemon.finish(job)["outcome"] == "succeeded"


def test_an_expired_job_never_starts(start, gate, folder):
    daemon = start({"main": {"concurrency": 1}})
    daemon.submit("--", *gate.command)
    result = daemon.client("run", "--queue-timeout", "50ms", "--", "touch", "ran")
    assert result.returncode == 75 and "expired" in result.stderr
    gate.open()
    daemon.ok("run", "--", "true")
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("queue", [0, 2])
def test_promise_3_a_full_queue_rejects_at_once(start, gate, queue):
    daemon = start({"main": {"concurrency": 1, "queue": queue}})
    jobs = [daemon.submit("--", *gate.command) for _ in range(1 + queue)]
    for command in ("run", "submit"):
        result = daemon.client(command, "--", "true")
        assert (result.returncode, result.stdout) == (75, "")
        assert "rejected by pool 'main'" in result.stderr
    assert [job["id"] for job in daemon.json("list", "--all")] == jobs


def test_promise_2_a_backlog_delays_no_start_timeout_or_reply_of_another_pool(start, gate):
    daemon = start({"busy": {"concurrency": 2, "queue": 5000}, "free": {}})
    daemon.ok("pause", "busy")
    with daemon.connect() as connection, daemon.connect() as events:
        connection.call("Submit", pool="busy", argv=gate.command, timeout=3600)
        backlog = [connection.call("Submit", pool="busy", argv=["sleep", "0.01"])["id"] for _ in range(1000)]
        events.send("Events", flags=["more"])
        events.receive()
        connection.call("Resume", pool="busy")
        assert connection.call("Run", pool="free", argv=["sleep", "600"], timeout=0.01)["job"]["exit_code"] == 124
        answered = connection.call("Submit", pool="busy", argv=["true"])["id"]
        seen = []
        while not seen or seen[-1][2] != answered:
            if (event := events.receive())["job"]:
                seen.append((event["pool"], event["event"], event["job"]["id"]))
    free = [place for place, event in enumerate(seen) if event[0] == "free"]
    assert [seen[place][1] for place in free] == ["job_queued", "job_started", "job_finished"]
    assert free[1] == free[0] + 1, "something came between its arrival and its start"
    assert ("busy", "job_started", backlog[100]) not in seen, "it waited for the backlog"


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["run", "-p", "mian", "--", "true"], "did you mean 'main'?"),
        (["run", "--timeout", "2h", "--", "true"], "more than pool 'main' allows"),
        (["run", "--timeout", "soon", "--", "true"], "--timeout: 'soon'"),
        (["run", "--timout", "1s", "--", "true"], "did you mean '--timeout'?"),
        (["run"], "usage: bulkhead run"),
        (["rnu"], "did you mean 'run'?"),
        (["show", "first"], "'first' is not a job id"),
        (["--socket", "/nonexistent/sock", "status"], "is bulkheadd running?"),
    ],
)
def test_a_mistake_is_named_and_exits_125(start, arguments, cause):
    result = start({"main": {"timeout": "1h"}}).client(*arguments)
    assert result.returncode == 125 and cause in result.stderr

"""A job's other processes, once its first has exited."""

import gzip
import os
import signal
import subprocess

import pytest
from harness import ALICE, is_alive, needs_cgroups, needs_root, read_pid, wait_until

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


def test_a_writer_that_waits_for_a_lock_is_awaited_and_so_nothing_is_deleted_too_early(daemon, folder, gate):
    (folder / "source").write_text("precious\n")
    copy = daemon.submit("--", "bash", "-c", f"tee >({gate.shell}; gzip >copy.gz) <source")
    clean = daemon.submit("--after", copy, "--", "rm", "source")
    wait_until(lambda: daemon.show(copy)["note"] and daemon.show(copy)["run_seconds"] > 2.5)
    assert "'flock' (pid" in daemon.ok("why", copy) and (folder / "source").exists()
    gate.open()
    assert daemon.finish(clean)["outcome"] == "succeeded"
    assert gzip.decompress((folder / "copy.gz").read_bytes()) == b"precious\n"
    assert daemon.client("wait", copy).stderr.count("--leftovers kill") == 1 and daemon.show(copy)["leftovers"] == 0


@pytest.mark.parametrize("command", [["run"], ["run", "--in-place"], ["batch"]], ids=" ".join)
def test_one_line_names_what_the_job_waits_for_while_it_waits(daemon, gate, command):
    client = daemon.spawn(*command, "--", "sh", "-c", f"{{ {gate.shell}; echo late; }} &", stdin=subprocess.PIPE)
    client.stdin.write("item\n")
    client.stdin.close()
    line = client.stderr.readline()
    assert "'flock' (pid" in line and "--leftovers kill" in line
    gate.open()
    assert (client.stdout.read(), client.stderr.read(), client.wait()) == ("late\n", "", 0)


def test_a_caller_of_the_socket_gets_no_reply_that_it_has_not_asked_for(daemon, gate):
    with daemon.connect() as connection:
        connection.send("Run", flags=["more"], argv=["sh", "-c", f"{gate.shell} &"])
        wait_until(lambda: (jobs := daemon.json("list")) and jobs[0]["note"])
        gate.open()
        assert "--leftovers kill" in connection.receive()["job"]["note"]


def test_one_that_waits_for_a_slow_reader_is_awaited(daemon):
    client = daemon.spawn("run", "--", "sh", "-c", "seq 100000 &")
    assert "'seq'" in client.stderr.readline()
    assert (len(client.stdout.read().split()), client.wait()) == (100000, 0)


@pytest.mark.parametrize("command", ["run", "submit", "batch"])
@pytest.mark.parametrize("pool, option", [({}, ["--leftovers", "kill"]), ({"leftovers": "kill"}, [])])
def test_kill_ends_them_at_once_and_keeps_the_outcome(start, folder, command, pool, option):
    daemon = start({"main": pool})
    result = daemon.client(command, *option, "--", "sh", "-c", "sleep 600 & echo $! >pid; exit 3", input="item\n")
    job = daemon.finish(wait_until(lambda: daemon.json("list", "--all"))[0]["id"])
    pid = read_pid(folder / "pid")
    assert (job["exit_code"], job["leftovers"], is_alive(pid)) == (3, 1, False)
    assert f"(pid {pid}, left behind)" in (job["note"] if command == "submit" else result.stderr)


def test_the_option_overrides_the_pool_also_after_a_restart_and_for_a_rerun(start):
    daemon = start({"main": {"leftovers": "kill", "linger": 0}})
    daemon.ok("pause", "main")
    job = daemon.submit("--leftovers", "wait", "--", "sh", "-c", "sleep 600 &")
    daemon.crash()
    daemon.start().ok("resume", "main")
    assert daemon.finish(job)["outcome"] == "timed_out"
    assert daemon.finish(int(daemon.ok("rerun", job)))["outcome"] == "timed_out"
    assert "wait or kill" in daemon.client("run", "--leftovers", "keep", "--", "true").stderr


@needs_root
def test_without_cgroups_one_in_a_process_group_of_its_own_is_awaited_too(start, folder):
    daemon = start({"main": {"linger": "100ms"}}, user=ALICE)
    script = "timeout 600 sh -c 'echo $$ >pid; exec sleep 600' & until [ -s pid ]; do sleep 0.01; done"
    assert daemon.client("run", "--", "sh", "-c", script, user=ALICE).returncode == 124
    assert not is_alive(read_pid(folder / "pid"))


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
    [({"linger": 0}, "linger of 0s"), ({"linger": "1s"}, "linger of 1s"), ({"timeout": "2s"}, "after 2s")],
)
def test_work_that_is_cut_short_is_never_a_success(start, folder, pool, cause):
    daemon = start({"main": pool})
    result = daemon.client("run", "--", "bash", "-c", "sleep 600 & echo $! >pid")
    assert result.returncode == 124 and cause in result.stderr and "still running" in result.stderr
    assert daemon.show(1)["outcome"] == "timed_out" and not is_alive(read_pid(folder / "pid"))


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

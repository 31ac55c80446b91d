"""The keeper: upgrades under running jobs, its protocol, and what it never waits for."""

import base64
import contextlib
import os
import shutil
import signal
import socket
import struct
import subprocess
import threading
from pathlib import Path

import harness
import pytest
from harness import PATIENCE, is_alive, loopback, needs_cgroups, read_pid, spawners_of, wait_until


@pytest.fixture
def installed(folder, monkeypatch):
    """The keeper's program, in an installation of this test's own. It must come before the daemon."""
    monkeypatch.setattr(harness, "BIN", Path(shutil.copytree(harness.BIN, folder / "bin")))
    return harness.BIN / "bulkhead-keeper"


def install(program, contents):
    draft = program.with_suffix(".new")
    draft.write_bytes(contents)
    draft.chmod(0o755)
    draft.replace(program)


def keeper_log(daemon):
    return (daemon.state / "keeper.log").read_text()


def upgrade(daemon, program):
    """Installs the same program anew, and restarts the daemon as the package does."""
    keeper = daemon.keeper()
    install(program, program.read_bytes())
    daemon.crash()
    daemon.start()
    wait_until(lambda: os.readlink(f"/proc/{keeper}/exe") == str(program), "the new keeper")
    wait_until(lambda: daemon.keeper() == keeper, "its welcome")


def test_an_upgrade_keeps_running_jobs_and_their_output(installed, start, gate, folder):
    daemon = start({"main": {"concurrency": 5}})
    script = f"echo $$ >$0; seq 30000; {gate.shell}; echo after; exit 7"
    expected = "".join(f"{number}\n" for number in range(1, 30001)) + "after\n"
    logged = daemon.submit("--", "sh", "-c", script, "logged")
    written = daemon.submit("--output", folder / "out", "--", "sh", "-c", script, "written")
    with open(folder / "passed.out", "w") as output:
        attached = daemon.spawn("run", "--", "sh", "-c", script, "passed", stdout=output)
    request = {"argv": ["sh", "-c", script, str(folder / "captured")], "token": "captured"}
    with daemon.connect() as connection:
        connection.send("Run", **request)
        pids = [read_pid(folder / name) for name in ("logged", "written", "passed", "captured")]
        upgrade(daemon, installed)
    with daemon.connect() as connection:
        connection.send("Run", **request)
        assert all(map(is_alive, pids)) and daemon.ok("run", "--", "echo", "new") == "new\n"
        gate.open()
        assert connection.receive()["stdout"] == expected
    assert [daemon.finish(job)["exit_code"] for job in (logged, written)] == [7, 7] and attached.wait() == 7
    assert daemon.ok("logs", logged) == (folder / "out").read_text() == (folder / "passed.out").read_text() == expected
    assert "has died" not in daemon.log
    wait_until(lambda: daemon.slots() == [], "the slots of both keepers to go")


@needs_cgroups
def test_an_upgrade_keeps_deadlines_grace_and_linger(installed, start, folder):
    daemon = start({"main": {"concurrency": 4, "kill_grace": "4s", "linger": "4s"}})
    late = daemon.submit("--timeout", "4s", "--", "sh", "-c", "echo $$ >late; exec sleep 600")
    stubborn = daemon.submit("--", "sh", "-c", "trap 'echo $$ >warned' TERM; echo $$ >up; while :; do sleep 1; done")
    lingering = daemon.submit("--", "sh", "-c", "while :; do echo; sleep 0.05; done & echo $! >lingering")
    pids = [read_pid(folder / name) for name in ("late", "up", "lingering")]
    daemon.spawn("cancel", stubborn)
    read_pid(folder / "warned")
    upgrade(daemon, installed)
    ends = [daemon.finish(job) for job in (late, stubborn, lingering)]
    assert [end["outcome"] for end in ends] == ["timed_out", "cancelled", "timed_out"]
    assert "linger of 4s" in ends[2]["reason"] and not any(map(is_alive, pids))


def test_promise_5_upgrades_under_load_lose_and_repeat_nothing(installed, start, gate, folder):
    daemon = start({"main": {"concurrency": 5}})
    daemon.submit("--", *gate.command)  # Without a job, the keeper would go with its daemon.
    script = "echo $0 >>marks; echo a$0; sleep 0.0$(($0 % 9)); echo b$0; exit $(($0 % 5))"
    jobs, done = [], threading.Event()

    def submit():
        while not done.is_set():
            number = len(jobs)
            jobs.append(daemon.client("run", "--", "sh", "-c", script, number))

    daemon.ok("pause", "main")
    queued = [daemon.submit("--", "sh", "-c", script, 1000 + number) for number in range(150)]
    daemon.ok("resume", "main")
    thread = threading.Thread(target=submit)
    thread.start()
    try:
        for _ in range(8):
            upgrade(daemon, installed)
    finally:
        done.set()
        thread.join()
    for number, job in enumerate(queued, 1000):
        assert (daemon.finish(job)["exit_code"], daemon.ok("logs", job)) == (number % 5, f"a{number}\nb{number}\n")
    for number, result in enumerate(jobs):
        assert result.returncode == number % 5 or "is bulkheadd running?" in result.stderr, result
    marks = (folder / "marks").read_text().split()
    assert len(marks) == len(set(marks))


@pytest.mark.parametrize(
    "program, cause",
    [
        (b"no program", "Exec format error"),
        (b"#!/bin/sh\necho unknown state; exit 1", "unknown state"),
        (b"#!/bin/sh\necho this program can take over", "cannot run it"),
    ],
    ids=["cannot-run", "refuses-the-state", "exec-fails"],
)
def test_an_upgrade_that_fails_harms_no_job(installed, start, gate, folder, program, cause):
    daemon = start()
    job = daemon.submit("--", "sh", "-c", f"echo before; echo $$ >pid; {gate.shell}; echo after; exit 7")
    read_pid(folder / "pid")
    keeper, working = daemon.keeper(), installed.read_bytes()
    install(installed, program)
    daemon.crash()
    daemon.start()
    wait_until(lambda: cause in keeper_log(daemon), cause)
    assert daemon.ok("run", "--", "sh", "-c", "echo $PPID; ls /proc/$$/fd").split() == [str(keeper), "0", "1", "2"]
    install(installed, working)
    upgrade(daemon, installed)
    gate.open()
    assert (daemon.finish(job)["exit_code"], daemon.ok("logs", job)) == (7, "before\nafter\n")
    assert keeper_log(daemon).count("cannot become") == 1


def entry(name, value):
    value = struct.pack("<q", value) if isinstance(value, int) else value
    return bytes([len(name)]) + name.encode() + struct.pack("<I", len(value)) + value


def entries(record):
    found = {}
    while record:
        length, record = record[0], record[1:]
        name, record = record[:length].decode(), record[length:]
        (size,) = struct.unpack_from("<I", record)
        found[name], record = record[4:][:size], record[4:][size:]
    return found


def number(value):
    return struct.unpack("<q", value)[0]


class Peer:
    """One end of the keeper's protocol."""

    def __init__(self, connected):
        connected.settimeout(PATIENCE)
        self.socket, self.reader = connected, connected.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reader.close()
        self.socket.close()

    def send(self, *messages):
        self.socket.sendall(b"".join(struct.pack("<I", len(message)) + message for message in messages))

    def receive(self, *names):
        """The next message that has one of these names."""
        while True:
            (size,) = struct.unpack("<I", self.reader.read(4))
            message = entries(self.reader.read(size))
            if any(name in message for name in names):
                return message


def launch(job, pool, *argv):
    identity = entry("uid", os.geteuid()) + entry("gid", os.getegid())
    return entry(
        "launch",
        entry("id", job)
        + entry("compartment", f"pool-{pool}".encode())
        + entry("argv", entry("joined", b"".join(word.encode() + b"\0" for word in argv)))
        + entry("surroundings", entry("identity", identity))
        + entry("stdio", b"captured"),
    )


def acknowledge(jobs):
    return entry("acknowledge", entry("ids", b"".join(struct.pack("<Iq", 8, job) for job in jobs)))


def connect_to_keeper(daemon):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(daemon.state / "keeper.sock"))
    return Peer(connection)


@pytest.fixture
def orphaned(start, gate):
    """A daemon that has crashed, and whose keeper a job keeps alive."""
    daemon = start({"crowded": {}, "other": {}}, default_pool="other")
    daemon.submit("--", "sh", "-c", f"echo $$ >pid; {gate.shell}")
    read_pid(daemon.folder / "pid")
    daemon.crash()
    return daemon


def test_the_keeper_names_its_protocol_and_refuses_what_it_does_not_know(orphaned):
    with connect_to_keeper(orphaned) as keeper:
        assert number(entries(keeper.receive("welcome")["welcome"])["protocol"]) == 3
        keeper.send(entry("lease", b"") + entry("request", 1), entry("identify", b"") + entry("request", 2))
        refusal = keeper.receive("refused")
        assert number(refusal["answers"]) == 1 and b"'lease'" in refusal["refused"]
        assert number(keeper.receive("identified")["answers"]) == 2


def test_promise_2_pools_take_turns_and_a_stop_follows_its_launch(orphaned):
    with connect_to_keeper(orphaned) as keeper:
        pid = number(entries(keeper.receive("welcome")["welcome"])["pid"])
        os.kill(pid, signal.SIGSTOP)  # So that all launches are queued before the first is made.
        stop = entry("stop", entry("id", 1200) + entry("ending", entry("outcome", b"cancelled")))
        crowd = [launch(job, "crowded", "true") for job in range(1000, 1200)]
        keeper.send(*crowd, launch(1200, "crowded", "sleep", "600"), stop, launch(2000, "other", "true"))
        os.kill(pid, signal.SIGCONT)
        ends = [entries(keeper.receive("ended")["ended"]) for _ in range(202)]
        keeper.send(acknowledge(number(end["id"]) for end in ends))
    by_id = {number(end["id"]): end for end in ends}
    assert entries(by_id.pop(1200)["ending"])["outcome"] == b"cancelled"
    assert {entries(end["ending"])["outcome"] for end in by_id.values()} == {b"succeeded"}
    assert sorted(by_id, key=lambda job: number(by_id[job]["started"])).index(2000) <= 2


def test_all_that_a_daemon_sent_is_known_to_the_next(orphaned):
    with connect_to_keeper(orphaned) as keeper:
        pid = number(entries(keeper.receive("welcome")["welcome"])["pid"])
        keeper.receive("withdrawn")
        os.kill(pid, signal.SIGSTOP)
        keeper.send(acknowledge([0] * 7000), launch(0x7777777777, "other", "true"))  # It takes more than one read.
    os.kill(pid, signal.SIGCONT)
    with connect_to_keeper(orphaned) as keeper:
        assert entry("id", 0x7777777777) in keeper.receive("welcome")["welcome"]


def test_a_launch_that_the_keeper_refuses_is_not_started(prepare):
    daemon = prepare()
    daemon.state.mkdir(0o700)

    def refuse_launches(listener):
        with Peer(listener.accept()[0]) as peer:
            cpus = entry("cpus", b"".join(struct.pack("<Iq", 8, cpu) for cpu in harness.CPUS))
            peer.send(entry("welcome", entry("cpus", cpus) + entry("protocol", 3)))
            while "shutdown" not in (request := peer.receive("configure", "launch", "identify", "shutdown")):
                answer = entry("refused", entry("cause", b"it does not know 'seccomp'"))
                peer.send(
                    (entry("configured", b"") if "configure" in request else answer)
                    + entry("answers", request["request"])
                )

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(daemon.state / "keeper.sock"))
        listener.listen()
        keeper = threading.Thread(target=refuse_launches, args=[listener])
        keeper.start()
        try:
            job = daemon.start().finish(daemon.submit("--", "true"))
        finally:
            daemon.stop()
            keeper.join()
    (daemon.state / "keeper.sock").unlink()
    assert job["outcome"] == "not_started" and "'seccomp'" in job["reason"]


def test_the_keeper_of_the_first_release_is_refused_with_the_step_to_take(prepare):
    daemon = prepare()
    daemon.state.mkdir(0o700)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(daemon.state / "keeper.sock"))
        listener.listen()
        listener.settimeout(PATIENCE)
        with subprocess.Popen(daemon.command, stderr=subprocess.PIPE, text=True) as process:
            with Peer(listener.accept()[0]) as peer:
                peer.send(entry("welcome", entry("pid", 77)), entry("withdrawn", b""))
                assert peer.reader.read() == b""  # It is told nothing, so its jobs go on.
            said = process.stderr.read()
    (daemon.state / "keeper.sock").unlink()
    assert process.returncode != 0 and "release 0.1.0" in said and "`kill 77`" in said


@contextlib.contextmanager
def kept_from_its_keeper(daemon, installed, gate, after_the_restart=lambda: None):
    """Restarts the daemon for an upgrade, whose new welcome does not come until the peer that is yielded is closed.

    A keeper serves one connection at a time, and the peer's is made while the keeper checks the installed program.
    """
    working = installed.read_bytes()
    install(installed, f"#!/bin/sh\n{gate.shell}".encode())
    daemon.crash()
    daemon.start()
    after_the_restart()
    with connect_to_keeper(daemon) as peer:
        gate.open()
        peer.receive("welcome")
        install(installed, working)
        wait_until(lambda: daemon.keeper() is None, "the link to break")
        yield peer


@pytest.fixture
def unlinked(installed, start, gates, folder):
    """A daemon that waits for its keeper, and on its one slot a job that has sent a nested `run`."""
    daemon, nest = start({"main": {"concurrency": 1}}), next(gates)
    script = f"echo $$ >outer; {nest.shell}; bulkhead run -- echo inner & echo $! >inner; wait"
    job, keeper = daemon.submit("--", "sh", "-c", script), daemon.keeper()
    read_pid(folder / "outer")
    with kept_from_its_keeper(daemon, installed, next(gates)) as peer:
        nest.open()
        client = read_pid(folder / "inner")
        wait_until(lambda: "poll" in Path(f"/proc/{client}/wchan").read_text(), "the nested request")
        assert daemon.keeper() is None  # By this answer the daemon has read that request.
        yield daemon, job, peer, keeper


def test_a_signal_waits_for_a_keeper_that_is_upgrading(installed, start, gate, folder):
    daemon = start()
    request = {"argv": ["sh", "-c", f"echo $$ >{folder}/pid; exec sleep 600"], "token": "signalled"}
    with contextlib.ExitStack() as stack:
        connections = []

        def ask():
            connections.append(stack.enter_context(daemon.connect()))
            connections[-1].send("Run", **request)
            connections[-1].wait_until_read()
            daemon.keeper()  # The keeper answers in order, so the request has found its job by now.

        ask()
        read_pid(folder / "pid")
        with kept_from_its_keeper(daemon, installed, gate, ask):
            daemon.call("Signal", token="signalled", signal=signal.SIGUSR1)
        assert connections[-1].receive()["job"]["signal"] == signal.SIGUSR1


def test_a_stop_during_an_upgrade_leaves_no_keeper_and_no_job(installed, start, gate, folder):
    daemon = start()
    job, keeper = daemon.submit("--", "sh", "-c", "echo $$ >pid; exec sleep 600"), daemon.keeper()
    pid = read_pid(folder / "pid")
    with kept_from_its_keeper(daemon, installed, gate):
        daemon.process.terminate()
        wait_until(lambda: not daemon.socket.exists(), "the daemon to begin its stop")
    assert daemon.process.wait(PATIENCE) == 0 and not is_alive(pid)
    wait_until(lambda: not is_alive(keeper), "the keeper to exit")
    assert daemon.start().finish(job)["outcome"] == "cancelled"


def test_promise_6_a_nested_run_waits_for_a_keeper_that_is_upgrading(unlinked):
    daemon, job, peer, _ = unlinked
    peer.__exit__()
    assert daemon.finish(job)["outcome"] == "succeeded" and daemon.ok("logs", job) == "inner\n"


def test_a_caller_does_not_wait_for_a_keeper_that_has_died(unlinked, installed):
    daemon, _, _, keeper = unlinked
    aside = installed.rename(installed.with_suffix(".aside"))
    with daemon.connect() as connection:
        connection.send("Submit", argv=["true"])
        connection.wait_until_read()
        os.kill(keeper, signal.SIGKILL)
        job = connection.receive()["id"]
    aside.rename(installed)
    assert daemon.finish(job)["outcome"] == "succeeded"


def test_promise_2_a_stopped_spawner_is_replaced_and_timeouts_still_fire(daemon, folder):
    late = daemon.submit("--timeout", "500ms", "--", "sh", "-c", "echo $$ >pid; exec sleep 600")
    read_pid(folder / "pid")
    spawners = spawners_of(daemon.keeper())
    for spawner in spawners:
        os.kill(spawner, signal.SIGSTOP)
    daemon.ok("run", "--", "sh", "-c", "echo once >>marks")
    assert daemon.finish(late)["outcome"] == "timed_out" and (folder / "marks").read_text() == "once\n"
    assert not all(map(is_alive, spawners))
    wait_until(lambda: "was stopped; replacing it" in keeper_log(daemon))


def test_large_input_words_and_output_arrive_whole(daemon):
    data = os.urandom(3 << 20)
    words = [str(index) * 100_000 for index in range(10)]
    script = 'cat; printf %s "$@" >&2'
    reply = daemon.call("Run", argv=["sh", "-c", script, "sh", *words], stdin_base64=base64.b64encode(data).decode())
    assert base64.b64decode(reply["stdout_base64"]) == data and reply["stderr"] == "".join(words)
    assert "'no-such-program'" in daemon.call("Run", argv=["no-such-program", *words])["job"]["reason"]


@pytest.mark.parametrize("then", ["nothing", "upgrade", "stop"])
def test_a_large_result_waits_for_the_next_daemon(installed, start, gates, folder, then):
    daemon, gate, other_gate = start(), next(gates), next(gates)
    daemon.submit("--", *other_gate.command)
    request = {"argv": ["sh", "-c", f"echo $$ >>{folder}/pid; {gate.shell}; seq 100000"], "token": "large"}
    with daemon.connect() as connection:
        connection.send("Run", **request)
        pid, keeper = read_pid(folder / "pid"), daemon.keeper()
        daemon.crash()
    gate.open()
    wait_until(lambda: not Path(f"/proc/{pid}").exists())
    if then == "upgrade":
        install(installed, installed.read_bytes())
        with connect_to_keeper(daemon) as peer:
            peer.send(entry("renew", b""))
            wait_until(lambda: os.readlink(f"/proc/{keeper}/exe") == str(installed), "the new keeper")
    if then == "stop":
        os.kill(keeper, signal.SIGTERM)
        wait_until(lambda: not is_alive(keeper))
    reply = daemon.start().call("Run", **request)
    assert reply["stdout"].split() == [str(line) for line in range(1, 100001)] and read_pid(folder / "pid") == pid


def test_the_longest_turn_of_each_loop_is_a_metric(start):
    daemon = start(metrics=loopback())
    assert daemon.metric("loop_longest_turn_seconds", loop="daemon") > 0
    assert daemon.metric("loop_longest_turn_seconds", loop="keeper") > 0


@harness.needs_root
def test_what_is_not_enforced_has_its_cause_and_cure_apart(start):
    daemon = start(user=harness.ALICE)
    pool = daemon.pool()
    lack = next(one for one in pool["shortfalls"] if one["guarantee"] == "tree_kill")
    assert f"{lack['request']}: {lack['cause']}; {lack['cure']}" in pool["not_enforced"]
    assert lack["cure"] in daemon.client("doctor", "--json").stdout


def test_an_upgrade_keeps_a_job_that_runs_in_place(installed, start, gate, folder):
    daemon = start()
    with open(os.devnull) as further:
        script = f"echo $PPID >parent; {gate.shell}; exit 7"
        client = daemon.spawn("run", "--", "sh", "-c", script, pass_fds=[further.fileno()])
    assert read_pid(folder / "parent") == client.pid
    upgrade(daemon, installed)
    gate.open()
    assert client.wait() == 7

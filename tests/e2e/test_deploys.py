"""The replacement of warm workers: by a restart, by a reload and after `max_calls`."""

import contextlib
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ALICE, is_alive, needs_root, pid_of_worker, wait_until


class Code:
    """A worker's program, which answers with its version."""

    def __init__(self, path, crew):
        self.path, self.crew = path, crew
        self.write("one")

    def write(self, version, first="true"):
        draft = self.path.with_suffix(".new")
        draft.write_text(f"{first}\nVERSION={version} exec {' '.join(self.crew()['command'])}\n")
        draft.replace(self.path)

    def pools(self, *arguments, concurrency=1, **keys):
        worker = {**self.crew(**keys), "command": ["sh", str(self.path), *arguments]}
        return {"main": {"concurrency": concurrency, "worker": worker}}


@pytest.fixture
def code(folder, crew):
    return Code(folder / "code.sh", crew)


def version(daemon):
    return daemon.call("Call", input="version")["output"]


def states(daemon):
    return sorted(worker["state"] + "*" * worker["outdated"] for worker in daemon.pool()["worker_list"])


def wait_for_states(daemon, *wanted):
    """A star marks a worker that is outdated."""
    wait_until(lambda: states(daemon) == sorted(wanted), wanted)


def deploy(daemon, code, command, **keys):
    """Starts the command."""
    if command == "restart":
        return daemon.spawn("restart", "main")
    daemon.configure(code.pools("new", **keys))
    return daemon.spawn("reload")


@contextlib.contextmanager
def steady_calls(daemon, order):
    """Yields a list that gets all the outputs."""
    is_over, outputs = threading.Event(), []

    def call_on():
        with daemon.connect() as connection:
            while not is_over.is_set():
                reply = connection.call("Call", input=order)
                assert reply["exit_code"] == 0, reply
                outputs.append(reply["output"])

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(call_on) for _ in range(3)]
        try:
            yield outputs
        finally:
            is_over.set()
        for caller in callers:
            caller.result()


@pytest.mark.parametrize("command", ["restart", "reload"])
def test_the_old_worker_serves_until_its_successor_is_ready(start, code, gate, command):
    daemon = start(code.pools())
    old = pid_of_worker(daemon)
    code.write("two", first=gate.shell)
    client = deploy(daemon, code, command)
    wait_for_states(daemon, "idle*", "starting")
    assert version(daemon) == "one" and client.poll() is None
    gate.open()
    assert client.wait() == 0 and version(daemon) == "two"
    wait_until(lambda: not is_alive(old))


def test_a_restart_lets_a_call_finish_and_does_not_wait_for_it(start, code, gate):
    daemon = start(code.pools())
    with daemon.connect() as connection:
        connection.send("Call", input=f"shell {gate.shell}; echo $VERSION")
        wait_for_states(daemon, "busy")
        code.write("two")
        assert daemon.ok("restart", "main") == "pool 'main' has 1 new worker\n"
        gate.open()
        assert connection.receive()["output"] == "one\n"
    wait_for_states(daemon, "idle")


def test_restarts_under_load_fail_no_call_and_leave_no_old_worker(start, code):
    daemon = start(code.pools(concurrency=3, min=3))
    with steady_calls(daemon, "version"):
        for new in ("two", "three"):
            code.write(new)
            daemon.ok("restart", "main")
            results = daemon.call("CallMany", inputs=["version"] * 20)["results"]
            assert {result["output"] for result in results} == {new}
    wait_for_states(daemon, "idle", "idle", "idle")


@pytest.mark.parametrize("command", ["restart", "reload"])
def test_broken_code_keeps_the_old_workers_and_alerts_until_it_is_mended(start, code, command):
    keys = {"concurrency": 2, "min": 2}
    daemon = start(code.pools(**keys))
    wait_for_states(daemon, "idle", "idle")
    code.write("two", first="echo SyntaxError >&2; exit 1")
    client = deploy(daemon, code, command, **keys)
    error = client.communicate()[1]
    assert client.returncode == 125 and "keeps 2 old workers" in error and "SyntaxError" in error
    assert "SyntaxError" in daemon.alert("worker")["message"]
    assert version(daemon) == "one" and states(daemon).count("idle*") == 2

    code.write("three")
    wait_for_states(daemon, "idle", "idle")
    assert version(daemon) == "three" and daemon.alert("worker") is None


def test_old_workers_do_not_time_out_while_they_could_not_be_replaced(start, code, gate):
    daemon = start(code.pools(idle_timeout="200ms"))
    with daemon.connect() as connection:
        connection.send("Call", input=f"shell {gate.shell}")
        wait_for_states(daemon, "busy")
        code.write("two", first="exit 1")
        assert daemon.client("restart", "main").returncode == 125
        gate.open()
        connection.receive()
    tries = daemon.log.count("before it read its stdin")
    wait_until(lambda: daemon.log.count("before it read its stdin") >= tries + 3, "more than the idle timeout")
    assert version(daemon) == "one"


def test_code_that_prints_as_it_starts_is_broken_too(start, code):
    daemon = start(code.pools())
    version(daemon)
    code.write("two", first="echo Loading")
    assert "printed 'Loading' before it read" in daemon.client("restart", "main").stderr
    assert version(daemon) == "one"


def test_a_restart_without_workers_tries_the_code(start, code):
    daemon = start(code.pools())
    code.write("two", first="exit 3")
    assert "status 3" in daemon.client("restart", "main").stderr
    code.write("three")
    assert len(daemon.json("restart", "main")["worker_list"]) >= 1 and daemon.alert("worker") is None


def test_a_second_restart_overtakes_one_that_hangs(start, code, gate):
    daemon = start(code.pools())
    version(daemon)
    code.write("two", first=gate.shell)
    first = daemon.spawn("restart", "main")
    wait_for_states(daemon, "idle*", "starting")
    code.write("three")
    daemon.ok("restart", "main")
    assert first.wait() == 0 and version(daemon) == "three"


@pytest.mark.parametrize("victim", ["keeper", "daemon"])
def test_a_restart_fails_if_its_workers_are_lost(start, code, gate, victim):
    daemon = start(code.pools())
    code.write("two", first=gate.shell)
    client = daemon.spawn("restart", "main")
    wait_for_states(daemon, "starting")
    daemon.crash() if victim == "daemon" else os.kill(daemon.keeper(), signal.SIGKILL)
    assert client.wait() == 125


def test_only_a_pool_with_workers_can_be_restarted(daemon):
    assert "has no workers to restart" in daemon.client("restart", "main").stderr


@needs_root
def test_a_restart_is_for_root(start, code):
    assert "only root" in start(code.pools()).open_to_all().client("restart", "main", user=ALICE).stderr


def test_a_successor_is_ready_before_max_calls_is_reached(start, code):
    daemon = start(code.pools(max_calls=3))
    pids = [pid_of_worker(daemon) for _ in range(2)]
    wait_for_states(daemon, "idle", "idle")
    code.write("two", first="exit 1")
    pids += [pid_of_worker(daemon) for _ in range(2)]
    assert pids[0] == pids[1] == pids[2] != pids[3]


def test_max_calls_holds_although_the_successor_is_late(start, code, gate):
    daemon = start(code.pools(max_calls=3))
    version(daemon)
    code.write("two", first=gate.shell)
    assert [version(daemon), version(daemon)] == ["one", "one"]
    with daemon.connect() as connection:
        connection.send("Call", input="version")
        wait_for_states(daemon, "starting")
        gate.open()
        assert connection.receive()["output"] == "two"


def test_recycling_under_load_fails_no_call_and_keeps_the_limit(start, code):
    daemon = start(code.pools(concurrency=2, max_calls=25))
    with steady_calls(daemon, "pid") as pids:
        wait_until(lambda: len(set(pids)) >= 8)
    assert max(map(pids.count, set(pids))) == 25

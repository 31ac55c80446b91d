"""The Java library. Each test runs a method of Scenarios.java."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from harness import PATIENCE, ROOT, VarlinkError, loopback, wait_until

pytestmark = pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK; it runs on the host")

LIBRARY = ROOT / "etc/clients/java"
GSON = "/usr/share/java/gson.jar"


@pytest.fixture(scope="session")
def java(tmp_path_factory):
    classes = tmp_path_factory.mktemp("classes")
    sources = [*LIBRARY.glob("src/**/*.java"), ROOT / "tests/e2e/Scenarios.java"]
    subprocess.run(["javac", "-J-XX:TieredStopAtLevel=1", "-cp", GSON, "-d", classes, *sources], check=True)
    return [shutil.which("java"), "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", f"{classes}:{GSON}"]


@pytest.fixture
def daemon(start, java):
    worker = {"command": [*java, "Scenarios", "worker"], "user": os.getuid()}
    pools = {
        "one": {"concurrency": 1, "queue_timeout": "none"},
        "three": {"concurrency": 3, "queue_timeout": "none"},
        "full": {"concurrency": 1, "queue": 0},
        "work": {"concurrency": 1, "worker": worker},
        "backed": {"worker": {**worker, "command": ["cat"]}, "fallback": {"command": ["true"], "when": ["rejected"]}},
    }
    return start(pools, metrics=loopback())


class Scenario(subprocess.Popen):
    def line(self):
        return self.stdout.readline().rstrip("\n")

    def go_on(self):
        self.stdin.write("\n")
        self.stdin.flush()

    def rest(self):
        self.stdin.close()
        lines = self.stdout.read().splitlines()
        assert self.wait(PATIENCE) == 0
        return lines


@pytest.fixture
def play(daemon, java):
    def start(name, env=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        daemon.children.append(Scenario([*java, "Scenarios", name], env=env or daemon.env, **pipes))
        return daemon.children[-1]

    return start


def outcomes(daemon, pool):
    counts = re.findall(rf'jobs_finished_total{{pool="{pool}",outcome="(\w+)"}} ([1-9]\d*)', daemon.scrape())
    return {outcome: int(count) for outcome, count in counts}


def check(lines, *patterns):
    assert len(lines) == len(patterns) and all(map(re.match, patterns, lines)), lines


def test_threads_keep_to_the_limit(daemon, play):
    assert play("limit").rest() == ["60"]
    wait_until(lambda: outcomes(daemon, "three") == {"succeeded": 60})


def test_only_the_dependencys_faults_count_as_failures(daemon, play):
    assert play("failures").rest() == ["IOException: down", "BadInput: wrong", "InterruptedException: stop"]
    wait_until(lambda: outcomes(daemon, "one") == {"failed": 2, "cancelled": 2})


def test_refusals_and_bad_requests_name_their_cause(daemon, play):
    with daemon.connect() as other:
        for pool in ("full", "one"):
            other.call("Acquire", pool=pool)
        lines = play("errors").rest()
    check(
        lines,
        "Rejected: .*'full'",
        "Expired: .*'one'",
        "BulkheadException: .*nowhere",
        "IllegalArgumentException: a lease takes no",
        "IllegalArgumentException: .*negative",
        "BulkheadException: .*10000 inputs",
        "NullPointerException: an input",
    )


def test_promise_6_parents_fan_out_on_one_slot(play):
    check(play("nesting").rest(), "15$", "carried", "ExecutionException: .*Expired", "called")


def test_cancelling_a_future_frees_its_place_and_its_slot(daemon, play):
    scenario = play("cancelling")
    for running, queued in ((1, 0), (1, 1), (1, 0)):
        daemon.wait_for("one", running=running, queued=queued)
        scenario.go_on()
    wait_until(lambda: outcomes(daemon, "one") == {"cancelled": 2})


def test_a_killed_holder_frees_its_slots(daemon, play):
    holder = play("holding")
    assert holder.line()
    holder.kill()
    wait_until(lambda: outcomes(daemon, "one") == outcomes(daemon, "three") == {"cancelled": 1})


def test_held_and_waiting_leases_outlast_restarts(daemon, play):
    holder = play("resuming")
    assert holder.line()
    waiter = play("waiting")
    for end in (daemon.stop, daemon.crash):
        daemon.wait_for("one", running=1, queued=1)
        end()
        daemon.start()
    daemon.wait_for("one", running=1, queued=1)
    holder.go_on()
    with pytest.raises(VarlinkError, match="a connection holds it"):
        daemon.call("Acquire", resume=int(holder.line()))
    assert holder.rest() == [] and waiter.rest() == ["granted"]
    wait_until(lambda: (outcomes(daemon, "one"), outcomes(daemon, "three")) == ({"succeeded": 2}, {"succeeded": 1}))


def test_a_lease_that_ends_while_the_daemon_is_away_is_released_at_its_return(daemon, play):
    holder = play("holding")
    assert holder.line()
    daemon.crash()
    holder.go_on()
    assert holder.line() == "released"
    daemon.start()
    wait_until(lambda: outcomes(daemon, "one") == outcomes(daemon, "three") == {"succeeded": 1})


def test_calls_reach_a_worker_that_survives_prints_and_exceptions(daemon, play):
    daemon.ok("degrade", "backed")
    failure = r"Failed: call (\d+): .*IOException: lost in \1$"
    check(play("calls").rest(), "true", failure, "65 true good", "true", "TimedOut: ", "true")
    assert daemon.times_logged("printed by the handler")


def test_what_a_worker_prints_or_runs_reaches_the_log_and_not_its_protocol(daemon):
    pid = daemon.ok("call", "-p", "work", input="pid")
    assert daemon.ok("call", "-p", "work", input="child") == "0"
    os.kill(int(pid), signal.SIGQUIT)
    for words in (
        "printed at the start",
        "printed by a logger",
        "a child read 0 bytes",
        "Full thread dump",
        "JNI global",
    ):
        wait_until(lambda: words in daemon.log, words)
    assert daemon.ok("call", "-p", "work", input="pid") == pid


def test_a_worker_behind_a_filter_answers_through_it(start, java, folder):
    command = ["sh", "-c", f'tee {folder}/requests | "$@"', "sh", *java, "Scenarios", "echoWorker"]
    daemon = start({"main": {"worker": {"command": command, "user": os.getuid()}}})
    for data in ("first", "x" * 100_000):
        assert daemon.ok("call", input=data) == data
    assert "first" in (folder / "requests").read_text()


def test_the_handler_never_sees_an_input_that_was_cut_short(daemon):
    pid = daemon.call("Call", pool="work", input="pid")["output"]
    with daemon.connect() as connection:
        connection.send("CallMany", ["more"], pool="work", inputs=[""], sizes=[1 << 20], payloads=True)
        connection.receive()
    assert daemon.call("Call", pool="work", input="pid")["output"] == pid
    wait_until(lambda: daemon.log.count("printed by the handler") >= 2)
    assert daemon.times_logged("printed by the handler", 2) == 2


def test_a_call_is_never_sent_twice_but_a_dead_idle_connection_fails_none(daemon, play):
    caller = play("callsOverRestarts")
    assert caller.line() == "first"
    daemon.crash()
    daemon.start()
    caller.go_on()
    assert caller.line() == "second"
    caller.go_on()
    daemon.wait_for("work", running=1)
    daemon.crash()
    check(caller.rest(), "Unavailable: .*may have run")


def test_a_daemon_that_is_missing_frozen_or_gone_is_unavailable(daemon, play, folder):
    env = {**daemon.env, "BULKHEAD_SOCKET": f"{folder}/none"}
    check(play("waiting", env).rest(), f"Unavailable: .*{folder}/none.*is bulkheadd running")
    caller = play("brieflyOnCue")
    assert caller.line() == "granted"
    with daemon.stopped():
        caller.go_on()
        check([caller.line()], "Unavailable: .*does not answer")
    daemon.stop()
    caller.go_on()
    check(caller.rest(), "Unavailable: .*is bulkheadd running")


def test_the_users_own_daemon_is_found(daemon, play, folder):
    (folder / "run/bulkhead").mkdir(parents=True)
    (folder / "run/bulkhead/bulkhead.sock").symlink_to(daemon.socket)
    assert play("waiting", {"XDG_RUNTIME_DIR": f"{folder}/run"}).rest() == ["granted"]


def test_the_pom_has_the_daemons_version(daemon):
    assert f"<version>{daemon.call('Status')['version']}</version>" in (LIBRARY / "pom.xml").read_text()

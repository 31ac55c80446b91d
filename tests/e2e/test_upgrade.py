"""An upgrade from the last release, whose programs go on beside the new ones."""

import os
import shutil
from pathlib import Path

import harness
import pytest
from harness import is_alive, needs_cgroups, read_pid, wait_until

RELEASED = Path(os.environ.get("BULKHEAD_RELEASED_BIN", ""))
POOLS = {"main": {"concurrency": 8}, "paused": {"concurrency": 1}, "resized": {"concurrency": 4}}

pytestmark = pytest.mark.skipif(
    "BULKHEAD_RELEASED_BIN" not in os.environ, reason="needs the last release, which `./dev test --full` builds"
)


def install(source, target, leave_out=()):
    """As dpkg does, so that a program that runs keeps its old file."""
    for program in source.glob("bulkhead*"):
        if program.name not in leave_out:
            Path(shutil.copy(program, target / "draft")).replace(target / program.name)


def is_installed_program(pid, path):
    try:
        return os.path.samefile(f"/proc/{pid}/exe", path)
    except FileNotFoundError:
        return False


@pytest.fixture
def released(prepare, folder):
    daemon = prepare(POOLS)
    daemon.bin = folder / "bin"
    daemon.bin.mkdir()
    install(RELEASED, daemon.bin)
    return daemon.start()


def upgrade(daemon, meanwhile=lambda: None):
    """Without systemd, only a kill ends a daemon and leaves its keeper."""
    keeper = daemon.keeper()
    install(harness.BIN, daemon.bin)
    daemon.crash()
    meanwhile()
    daemon.start()
    wait_until(lambda: is_installed_program(keeper, daemon.bin / "bulkhead-keeper"), "the keeper to be renewed")
    wait_until(lambda: daemon.keeper() == keeper, "its welcome")
    assert daemon.call("Status").get("store_error") is None


def test_a_job_that_was_queued_is_launched_by_the_new_keeper(released, gates, folder):
    daemon, first, other = released, next(gates), next(gates)
    daemon.submit("-p", "main", "--", *other.command)
    daemon.submit("-p", "paused", "--", "sh", "-c", f"echo $$ >pid; {first.shell}")
    queued = daemon.submit("-p", "paused", "--", "sh", "-c", "readlink /proc/$PPID/exe")
    pid = read_pid(folder / "pid")
    upgrade(daemon, meanwhile=lambda: first.open() or wait_until(lambda: not is_alive(pid)))
    assert daemon.ok("logs", "-f", queued) == f"{daemon.bin}/bulkhead-keeper\n"


def test_a_keeper_that_stays_behind_goes_on_serving(released, gate):
    daemon = released
    job = daemon.submit("-p", "main", "--", *gate.command)
    daemon.wait_for("main", running=1)
    keeper = daemon.keeper()
    install(harness.BIN, daemon.bin, leave_out=["bulkhead-keeper", "bulkhead-spawner"])
    daemon.crash()
    assert daemon.start().keeper() == keeper
    daemon.configure({**POOLS, "main": {"concurrency": 8, "setuid": True, "pids": 500}})
    daemon.ok("reload")
    assert daemon.ok("run", "-p", "main", "--", "cat", input="in") == "in"
    assert daemon.ok("batch", "-p", "main", "-j1", "--", "echo", input="a\nb\nc\n") == "a\nb\nc\n"
    large = "x" * 1_000_000
    assert daemon.call("Run", pool="main", argv=["cat"], stdin=large)["stdout"] == large
    gate.open()
    assert daemon.finish(job)["outcome"] == "succeeded"


def test_the_store_opens_whole(released, gate, folder):
    daemon = released
    daemon.ok("run", "-p", "main", "--", "true")
    failed = daemon.submit("-p", "main", "--", "sh", "-c", "echo out; echo err >&2; exit 7")
    late = daemon.submit("-p", "main", "--timeout", "10ms", "--", "sleep", "600")
    skipped = daemon.submit("-p", "main", "--after", failed, "--", "true")
    daemon.client("wait", failed, late, skipped)

    daemon.ok("pause", "paused")
    daemon.ok("resize", "resized", "--concurrency", 1, "--queue", 7)
    holder = daemon.submit("-p", "resized", "--", *gate.command)
    behind = daemon.submit("-p", "resized", "--output", "behind", "--", "sh", "-c", "umask; pwd", umask=0o27)
    keyed = ["-p", "paused", "--key", "nightly", "--", "sh", "-c", 'echo keyed >>order; echo "$KEPT"']
    first = daemon.submit(*keyed, env={**daemon.env, "KEPT": b"kept \xff"})
    urgent = daemon.submit("-p", "paused", "--priority", 5, "--", "sh", "-c", "echo urgent >>order")
    flaky = daemon.submit("-p", "paused", "--retries", 1, "--", "sh", "-c", "[ -e tried ] || ! touch tried")
    last = daemon.submit("-p", "main", "--after", first, "--after", holder, "--", "sh", "-c", "echo last >>order")
    before = daemon.json("list", "--all")

    upgrade(daemon)
    after = daemon.json("list", "--all")
    assert len(after) == len(before) == 10
    for old, new in zip(before, after):
        still_changing = () if old["outcome"] else ("wait_seconds", "run_seconds", "started_at")
        assert {name: value for name, value in old.items() if name not in still_changing}.items() <= new.items()
    assert daemon.ok("logs", failed) == "out\nerr\n"
    assert {"state": "paused", "queued": 3}.items() <= daemon.pool("paused").items()
    assert {"concurrency": 1, "queue": 7, "running": 1, "queued": 1}.items() <= daemon.pool("resized").items()
    again = daemon.client("submit", *keyed)
    assert (again.stdout, again.stderr) == (f"{first}\n", "")

    daemon.ok("resume", "paused")
    daemon.ok("wait", first, urgent, flaky)
    gate.open()
    daemon.ok("wait", holder, behind, last)
    assert (folder / "order").read_text().split() == ["urgent", "keyed", "last"]
    assert daemon.ok("logs", first, text=False) == b"kept \xff\n" and daemon.show(flaky)["attempts"] == 2
    assert (folder / "behind").read_text() == f"0027\n{folder}\n"


def test_the_old_keepers_jobs_end_with_true_outcomes_and_whole_logs(released, gates, folder):
    daemon, early, gate = released, next(gates), next(gates)

    def submit(name, script, *options):
        job = daemon.submit("-p", "main", *options, "--", "sh", "-c", f"seq 1000; echo $$ >{name}; {script}")
        return job, read_pid(folder / name)

    between, pid = submit("between", f"{early.shell}; echo end; exit 3")
    succeeding, _ = submit("succeeding", f"{gate.shell}; seq 1001 50000")
    killed, _ = submit("killed", f"{gate.shell}; kill -KILL $$")
    cancelled, _ = submit("cancelled", "exec sleep 600")
    retried, _ = submit("retried", f"{gate.shell}; [ -e tried ] || ! touch tried", "--retries", 1)
    late, _ = submit("late", "exec sleep 600", "--timeout", "3s")

    upgrade(daemon, meanwhile=lambda: early.open() or wait_until(lambda: not is_alive(pid)))
    daemon.ok("cancel", cancelled)
    gate.open()
    begun = "".join(f"{number}\n" for number in range(1, 1001))
    for job, outcome, status, log in [
        (between, "failed", 3, f"{begun}end\n"),
        (succeeding, "succeeded", 0, "".join(f"{number}\n" for number in range(1, 50001))),
        (killed, "failed", 137, begun),
        (cancelled, "cancelled", 143, begun),
        (retried, "succeeded", 0, f"{begun}--- bulkhead: attempt 2 ---\n{begun}"),
        (late, "timed_out", 124, begun),
    ]:
        assert {"outcome": outcome, "exit_code": status}.items() <= daemon.finish(job).items()
        assert daemon.ok("logs", job) == log


def test_jobs_in_place_and_lingering_outlast_the_keepers_upgrade(released, gate, folder):
    daemon = released
    with open(os.devnull) as further:
        script = f"echo $PPID >parent; {gate.shell}; exit 7"
        client = daemon.spawn("run", "-p", "main", "--", "sh", "-c", script, pass_fds=[further.fileno()])
    writer = "until [ -e go ]; do echo; sleep 0.05; done; echo last"
    lingering = daemon.submit("-p", "main", "--", "sh", "-c", f"({writer}) & echo $$ >first")
    assert read_pid(folder / "parent") == client.pid
    first = read_pid(folder / "first")
    wait_until(lambda: not is_alive(first))
    upgrade(daemon)
    gate.open()
    (folder / "go").touch()
    assert client.wait() == 7 and daemon.finish(lingering)["outcome"] == "succeeded"
    assert daemon.ok("logs", lingering).endswith("last\n")


def test_old_clients_that_wait_get_their_results(released, gate, folder):
    daemon = released
    daemon.ok("pause", "paused")
    job = daemon.submit("-p", "main", "--", "sh", "-c", f"echo before; {gate.shell}; echo after; exit 5")
    waiter, follower = daemon.spawn("wait", job), daemon.spawn("logs", "-f", job)
    running = daemon.spawn("run", "-p", "main", "--", "sh", "-c", f"echo run >>marks; {gate.shell}; echo ran; exit 6")
    queued = daemon.spawn("run", "-p", "paused", "--", "sh", "-c", "echo queued >>marks; exit 7")
    items = [str(number) for number in range(100)]
    (folder / "items").write_text("\n".join(items))
    with open(folder / "items") as stdin:
        script = f"echo $0 >>marks; {gate.shell}; echo $0"
        batch = daemon.spawn("batch", "-p", "main", "-j2", "--", "sh", "-c", script, stdin=stdin)
    assert follower.stdout.readline() == "before\n"
    wait_until(lambda: (folder / "marks").exists() and len((folder / "marks").read_text().split()) == 3)
    daemon.wait_for("paused", queued=1)
    wait_until(lambda: "poll" in Path(f"/proc/{waiter.pid}/wchan").read_text())

    upgrade(daemon)
    daemon.ok("resume", "paused")
    gate.open()
    assert [client.wait() for client in (waiter, follower, running, queued, batch)] == [5, 0, 6, 7, 0]
    assert (follower.stdout.read(), running.stdout.read()) == ("after\n", "ran\n")
    assert sorted(batch.stdout.read().split()) == sorted(items)
    assert sorted((folder / "marks").read_text().split()) == sorted([*items, "run", "queued"])


@pytest.fixture
def old_client(start):
    """A new daemon, whose users and jobs call the released client."""
    daemon = start({"main": {"concurrency": 1}})
    daemon.bin = RELEASED
    yield daemon
    daemon.bin = harness.BIN


def test_the_released_client_works_with_the_new_daemon(old_client):
    daemon = old_client
    assert daemon.ok("run", "--retries", 1, "--", "cat", input="in") == "in"
    assert daemon.ok("batch", "--", "echo", input="a\nb\n") == "a\nb\n"
    job = daemon.submit("--", "echo", "logged")
    assert daemon.ok("logs", "-f", job) == "logged\n" and daemon.finish(job)["outcome"] == "succeeded"
    daemon.ok("pause", "main")
    queued = daemon.submit("--", "true")
    assert "paused" in daemon.ok("why", queued) and "paused" in daemon.ok("status")
    daemon.ok("cancel", queued)
    assert "cancelled" in daemon.ok("list", "--all")


@needs_cgroups
@pytest.mark.parametrize("inner", ["run -- echo inner", "logs -f $(bulkhead submit -- echo inner)"])
def test_promise_6_the_released_client_lends_its_slot(old_client, inner):
    assert old_client.ok("run", "--", "sh", "-c", f"bulkhead {inner}") == "inner\n"


@pytest.fixture
def old_daemon(released):
    """The released daemon, whose users and jobs call the new client."""
    released.configure({"main": {"concurrency": 2, "resources": {"gpu": {"items": [0], "env": "GPU"}}}})
    released.ok("reload")
    old, released.bin = released.bin, harness.BIN
    yield released
    released.bin = old


@pytest.mark.parametrize(
    "script, output",
    [
        ("echo in | bulkhead run --retries 1 --timeout 1m --use gpu -- cat", "in\n"),
        ("bulkhead run -- echo in place 3</dev/null", "in place\n"),
        ("bulkhead run -- bulkhead run -- echo nested", "nested\n"),
        ("bulkhead run -- seq 2 | bulkhead run -- tac", "2\n1\n"),
        ("echo 'all:;@echo made' | bulkhead run --jobserver -- make -f-", "made\n"),
        ("seq 3 | bulkhead batch -j1 -- echo", "1\n2\n3\n"),
        ("seq 2 | bulkhead batch -j1 -- echo | bulkhead run -- tac", "2\n1\n"),
        ("bulkhead logs -f $(echo kept | bulkhead submit --stdin --key k -- cat)", "kept\n"),
        ("id=$(bulkhead submit -- echo again); bulkhead wait $id; bulkhead logs -f $(bulkhead rerun $id)", "again\n"),
        (
            """a=$(bulkhead submit -- true); b=$(bulkhead submit --after $a -- echo both); bulkhead wait $b
            bulkhead logs -f $(bulkhead rerun $a $b | tail -1)""",
            "both\n",
        ),
        (
            """exec >/dev/null; bulkhead pause main; id=$(bulkhead submit -- true)
            for command in show why cancel; do bulkhead $command $id; done
            bulkhead resize main --queue 5; bulkhead resume main; bulkhead reload
            bulkhead list --all; bulkhead alerts; bulkhead timeline""",
            "",
        ),
    ],
)
def test_the_new_client_works_with_the_released_daemon(old_daemon, script, output):
    result = old_daemon.shell(f"set -eo pipefail; {script}")
    assert (result.returncode, result.stdout) == (0, output), result.stderr


@pytest.mark.parametrize("command", ["run", "submit", "batch"])
def test_a_new_option_names_both_versions_and_the_restart(old_daemon, folder, command):
    result = old_daemon.client(command, "--leftovers", "kill", "--", "touch", "ran", input="item\n")
    assert result.returncode == 125 and "does not know 'leftovers'" in result.stderr and not (folder / "ran").exists()
    assert all(part in result.stderr for part in ("0.2.0", old_daemon.ok("--version").split()[-1], "restart bulkhead`"))


def test_status_and_doctor_tell_that_the_daemon_is_older(old_daemon):
    version = old_daemon.ok("--version").split()[-1]
    for command in ("status", "doctor"):
        said = old_daemon.client(command).stdout
        assert "0.2.0 or earlier" in said and version in said and "restart bulkhead`" in said

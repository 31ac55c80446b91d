"""Promise 4 where ending a job is hard: its keeper is killed without cgroups, or its output blocks."""

import os
import signal

import pytest
from harness import ALICE, is_alive, needs_root, read_pid, wait_until

# One child has no environment, and one a process group of its own.
FAMILY = "env -i sleep 600 & echo $! >bare; timeout 600 sleep 600 & echo $! >grouped; echo $$ >first; wait"


@needs_root
@pytest.mark.parametrize("way", [["submit"], ["run", "--in-place"]], ids=["spawned", "in place"])
@pytest.mark.parametrize("daemon_dies_too", [False, True])
def test_promise_4_without_cgroups_the_next_keeper_ends_what_the_last_has_left(start, folder, way, daemon_dies_too):
    daemon = start({"main": {"resources": {"gpu": {"items": ["0"]}}}}, user=ALICE)
    daemon.spawn(*way, "--use", "gpu", "--", "sh", "-c", FAMILY, user=ALICE)
    processes = [read_pid(folder / name) for name in ("bare", "grouped", "first")]
    living = " ".join(f"grep -s '^State:.[^Z]' /proc/{pid}/status;" for pid in processes)
    heir = daemon.submit("--use", "gpu", "--", "sh", "-c", f"{living} true", user=ALICE)
    keeper = daemon.keeper()
    if daemon_dies_too:
        daemon.crash()
    os.kill(keeper, signal.SIGKILL)
    if daemon_dies_too:
        daemon.start()
    assert daemon.finish(heir)["outcome"] == "succeeded"
    assert daemon.ok("logs", heir) == "" and not any(map(is_alive, processes))


@needs_root
def test_the_next_keeper_leaves_the_jobs_of_another_alone(start, folder, gate):
    daemon, neighbour = start(user=ALICE), start().open_to_all()
    inner = f"bulkhead --socket {neighbour.socket} submit -- {gate.shell}"
    job = int(daemon.ok("run", "--", "sh", "-c", inner, user=ALICE))
    neighbour.wait_for(running=1)
    keeper = daemon.keeper()
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: daemon.keeper() not in (None, keeper))
    gate.open()
    assert neighbour.finish(job)["outcome"] == "succeeded"


@pytest.mark.parametrize("end", ["timeout", "cancel"])
@pytest.mark.parametrize("has_reader", [False, True], ids=["no reader", "a reader that never reads"])
def test_a_fifo_that_takes_no_output_does_not_keep_the_slot(start, folder, end, has_reader):
    daemon = start({"main": {"concurrency": 1, "kill_grace": "100ms"}})
    os.mkfifo(folder / "fifo")
    full_fifo = os.open(folder / "fifo", os.O_RDWR | os.O_NONBLOCK) if has_reader else None
    if has_reader:
        os.write(full_fifo, bytes(1 << 20))
    script = "echo; touch written; exec sleep 600"
    job = daemon.submit(*["--timeout", "1s"] * (end == "timeout"), "--output", "fifo", "--", "sh", "-c", script)
    daemon.wait_for(running=1)
    if end == "cancel":
        wait_until(lambda: not has_reader or (folder / "written").exists())
        daemon.ok("cancel", job)
    # The writer of an output that is merely slow gets 30 s.
    assert daemon.client("wait", "--timeout", "25s", daemon.submit("--", "true")).returncode == 0
    assert daemon.show(job)["outcome"] == {"timeout": "timed_out", "cancel": "cancelled"}[end]
    if has_reader:
        assert "output was dropped" in daemon.show(job)["note"] or not (folder / "written").exists()
        os.close(full_fifo)


@needs_root
def test_a_job_in_place_leaves_alone_what_has_escaped_from_an_earlier_one(start, folder):
    daemon = start(user=ALICE)
    escape = "echo $$ >escaped; until [ -e second ]; do sleep 0.01; done; sleep 600 & echo $! >child"
    first = f"setsid sh -c '{escape}' & until [ -s escaped ]; do sleep 0.01; done"
    daemon.submit("--output", "/dev/null", "--", "sh", "-c", f"exec >&- 2>&-; {first}", user=ALICE)
    daemon.finish(1)
    second = "touch second; until [ -s child ]; do sleep 0.01; done"
    daemon.ok("run", "--in-place", "--", "sh", "-c", second, user=ALICE)
    child = read_pid(folder / "child")
    assert is_alive(child)
    os.kill(child, signal.SIGKILL)

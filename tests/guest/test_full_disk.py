"""The ballast, on a file system that is really full."""

import contextlib
import os
import subprocess

import pytest
from harness import Daemon, read_pid, wait_until


@pytest.fixture
def daemon(tmp_path):
    daemon = Daemon(tmp_path, {"main": {"concurrency": 2}, "paused": {}})
    daemon.state.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16M,mode=700", "full", daemon.state], check=True)
    try:
        yield daemon.start()
        daemon.close()
    finally:
        subprocess.run(["umount", "--lazy", daemon.state], check=True)


def fill(daemon):
    """Takes all that is free, as a job that floods the disk does again and again."""
    with open(daemon.state / "filler", "ab", buffering=0) as filler:
        for size in (1 << 20, 4096):
            with contextlib.suppress(OSError):
                while filler.write(bytes(size)):
                    continue


def test_promise_5_outcomes_are_recorded_on_a_full_disk_while_new_jobs_are_refused(daemon, gate):
    daemon.ok("pause", "paused")
    job = daemon.submit("-p", "main", "--output", "/dev/null", "--", "sh", "-c", f"echo $$ >pid; {gate.shell}")
    dependent = daemon.submit("-p", "main", "--after", job, "--", "true")
    queued = daemon.submit_many(100, pool="paused", argv=["true"])
    read_pid(daemon.folder / "pid")
    wait_until(lambda: (daemon.state / "bulkhead.db-wal").stat().st_size == 0)
    fill(daemon)
    gate.open()
    daemon.ok("wait", job)
    for one in queued:
        daemon.call("Cancel", id=one)
        fill(daemon)
        assert "full" in daemon.call("Status")["store_error"]
    refusal = daemon.client("submit", "-p", "main", "--", "true")
    assert (refusal.returncode, refusal.stdout) == (125, "") and "full" in refusal.stderr
    assert daemon.show(dependent)["state"] == "queued"

    daemon.stop()
    (daemon.state / "filler").unlink()
    assert daemon.start().finish(dependent)["outcome"] == "succeeded"
    assert [job["outcome"] for job in daemon.json("list", "--all")] == ["succeeded"] * 2 + ["cancelled"] * 100


def test_jobs_are_taken_again_only_when_there_is_room_to_spare(daemon):
    ballast = daemon.state / "reserved-space"
    whole = ballast.stat().st_size
    daemon.ok("pause", "paused")
    job = daemon.submit("-p", "paused", "--", "true")
    wait_until(lambda: (daemon.state / "bulkhead.db-wal").stat().st_size == 0)
    fill(daemon)
    daemon.ok("cancel", job)
    wait_until(lambda: daemon.alert("store"))
    filler = daemon.state / "filler"
    os.truncate(filler, filler.stat().st_size - whole // 8)
    assert "full" in daemon.client("submit", "-p", "main", "--", "true").stderr
    filler.unlink()
    wait_until(lambda: not daemon.alert("store"))
    assert ballast.stat().st_size == whole
    daemon.ok("wait", daemon.submit("-p", "main", "--", "true"))

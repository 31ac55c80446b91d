"""Jobs that the keeper ends unless their watchdog is put off."""

import time

import pytest
from harness import VarlinkError, is_alive, read_pid, wait_until
from test_keeper import installed, upgrade  # noqa: F401


def set_watchdog(daemon, seconds):
    daemon.call("SetWatchdog", name="dog", until=time.monotonic() + seconds)


def submit(daemon, script, **request):
    return daemon.call("Submit", argv=["sh", "-c", script], cwd=str(daemon.folder), watchdog="dog", **request)["id"]


def test_a_watchdog_kills_without_a_daemon_and_spares_other_jobs(daemon, gate, folder):
    set_watchdog(daemon, 600)
    job = submit(daemon, "trap '' TERM; echo $$ >pid; exec sleep 600", retries=3)
    other = daemon.submit("--", *gate.command)
    pid = read_pid(folder / "pid")
    set_watchdog(daemon, 0.5)
    daemon.crash()
    wait_until(lambda: not is_alive(pid))
    shown = daemon.start().finish(job)
    assert (shown["outcome"], shown["attempts"], shown["reason"]) == ("lost", 1, "lost: its watchdog ran out")
    gate.open()
    daemon.ok("wait", other)


def test_nothing_starts_under_a_watchdog_that_is_unset_or_has_run_out(daemon, folder):
    assert daemon.finish(submit(daemon, "touch ran"))["outcome"] == "lost"
    daemon.ok("pause", "main")
    set_watchdog(daemon, 600)
    job = submit(daemon, "touch ran")
    daemon.crash()
    set_watchdog(daemon.start(), 0)
    daemon.ok("resume", "main")
    assert daemon.finish(job)["outcome"] == "lost" and not (folder / "ran").exists()
    for request in ({"name": "", "until": 1}, {"name": "dog", "until": -1}):
        with pytest.raises(VarlinkError, match="InvalidParameter"):
            daemon.call("SetWatchdog", **request)


def test_a_watchdog_outlasts_an_upgrade_of_the_keeper(installed, daemon, folder):  # noqa: F811
    set_watchdog(daemon, 600)
    job = submit(daemon, "echo $$ >pid; exec sleep 600")
    pid = read_pid(folder / "pid")
    upgrade(daemon, installed)
    assert daemon.finish(submit(daemon, "true"))["outcome"] == "succeeded" and is_alive(pid)
    set_watchdog(daemon, 0)
    assert daemon.finish(job)["outcome"] == "lost"

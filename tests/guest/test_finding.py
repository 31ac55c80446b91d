"""Which daemon the client finds, and what it does on a machine that is not as it should be."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import wait_until

OWN = "/run/user/1001/bulkhead/bulkhead.sock"
SYSTEM = "/run/bulkhead/bulkhead.sock"
WHERE = "bulkhead run -- printenv BULKHEAD_SOCKET"


@pytest.fixture
def own(service):
    """The pid of alice's own daemon, which was started without XDG_RUNTIME_DIR, beside the system's."""
    service.start()
    service.shell("loginctl enable-linger alice && systemctl start user@1001")
    Path("/tmp/own.yaml").write_text("{metrics: 'off', isolation: best-effort, pools: {main: {}}}")

    def start():
        service.shell("bulkheadd --config /tmp/own.yaml >/dev/null 2>&1 &", "alice")
        wait_until(lambda: service.attempt(f"bulkhead --socket {OWN} status", "alice").returncode == 0)
        return service.json(f"--socket {OWN} status", "alice")["daemon_pid"]

    yield start()
    os.kill(start(), signal.SIGTERM)  # Only a daemon stops a keeper in good order.
    wait_until(lambda: not os.path.exists(OWN))
    service.shell("loginctl disable-linger alice && systemctl stop user@1001")


def test_a_users_own_daemon_is_found_whatever_the_variable_says(service, own):
    for value in ["", "relative", "/run/user/0", "/run/user/1002", "/home/bob", "/home/alice"]:
        assert service.shell(f"XDG_RUNTIME_DIR={value} {WHERE}", "alice") == f"{OWN}\n"
    assert service.shell(WHERE, "alice") == f"{OWN}\n"
    for user in ["bob", None]:
        assert service.shell(f"XDG_RUNTIME_DIR=/run/user/1001 {WHERE}", user) == f"{SYSTEM}\n"


def test_the_system_gets_no_job_while_a_users_own_daemon_is_down(service, own):
    os.kill(own, signal.SIGKILL)
    wait_until(lambda: service.attempt(f"bulkhead --socket {OWN} status", "alice").returncode != 0)
    result = service.attempt(WHERE, "alice")
    assert result.returncode == 125 and "your own bulkheadd has crashed" in result.stderr
    assert service.json("list --all") == []


@pytest.mark.slow
def test_doctor_does_not_warn_of_a_logout_that_the_daemon_outlives(service, own):
    """It was started outside her user manager."""
    Path("/var/lib/systemd/linger/alice").unlink()  # loginctl would remove her folder in /run/user too.
    assert "enable-linger" not in service.shell("bulkhead doctor", "alice")


def test_doctor_without_a_daemon_gives_a_cure_that_fits_the_user(service):
    for user, cure in [("alice", "`systemctl --user enable"), (None, "`systemctl enable")]:
        result = service.attempt("bulkhead doctor --json", user)
        assert result.returncode == 1 and cure in json.loads(result.stdout)[-1]["cure"]


@pytest.mark.parametrize("options, output", [("size=700k", "/tmp"), ("ro", "/tmp"), ("size=2100k", "$TMPDIR")])
def test_a_batch_loses_nothing_to_a_full_tmpdir(service, tmp_path, options, output):
    """The first is filled in the middle of a write, and the last is too small for the output beside its spool."""
    service.start()
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", tmp_path], check=True)
    try:
        batch = f"echo 300000 | bulkhead batch -- seq >{output}/numbers"
        assert service.shell(f"export TMPDIR={tmp_path}; {batch} && seq 300000 | cmp - {output}/numbers") == ""
    finally:
        subprocess.run(["umount", tmp_path], check=True)

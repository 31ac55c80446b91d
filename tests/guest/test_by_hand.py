"""Daemons that are not the system's service."""

import subprocess
from pathlib import Path

import pytest
from harness import wait_until

SESSION = "export XDG_RUNTIME_DIR=/run/user/1000;"


@pytest.fixture
def login(service):
    """Runs a script as `tester`, whose own systemd is up."""
    service.shell("loginctl enable-linger tester && systemctl start user@1000")
    return lambda script: service.attempt(f"{SESSION} {script}", "tester")


def test_root_gets_a_delegated_scope(service):
    service.configure({"main": {"cpus": 1, "memory": "100M"}})
    with subprocess.Popen(["bulkheadd"]) as daemon:
        try:
            wait_until(lambda: service.attempt("bulkhead status").returncode == 0)
            cgroup = service.shell("bulkhead run -- cat /proc/self/cgroup").strip()
        finally:
            daemon.terminate()
    scope = cgroup.split("/")[1]
    assert scope.startswith("bulkhead-") and scope.endswith(".scope") and daemon.returncode == 0
    wait_until(lambda: not Path("/sys/fs/cgroup", scope).exists())


def test_in_a_pid_namespace_systemd_is_not_given_pids_that_are_those_of_strangers(service):
    service.configure({"main": {"cpus": 1}})
    refused = service.attempt("unshare --pid --fork --mount-proc bulkheadd")
    keeper_log = service.attempt("cat /var/lib/bulkhead/keeper.log").stdout
    assert refused.returncode != 0 and "systemd is outside this pid namespace" in refused.stderr + keeper_log, refused


def test_a_plain_user_gets_a_delegated_scope_and_is_told_how_to_get_cpuset(service, login):
    Path("/tmp/pinned.yaml").write_text("pools: {main: {cpus: 1}}")
    Path("/tmp/limited.yaml").write_text("pools: {main: {memory: 100M, pids: 50}}")
    start = "systemd-run --user -qP --wait bulkheadd --metrics off --config"
    assert "Delegate=cpu cpuset" in login(f"{start} /tmp/pinned.yaml").stderr
    assert "Delegate=cpu cpuset" in login("bulkhead doctor").stdout

    script = """bulkheadd --metrics off --config /tmp/limited.yaml &
                until bulkhead status 2>/dev/null; do sleep 0.2; done
                bulkhead run -- cat /proc/self/cgroup; kill $!; wait $!"""
    result = login(f"systemd-run --user -q --scope sh -c '{script}'")
    assert result.returncode == 0 and "not enforced" not in result.stdout, result
    assert "user@1000.service" in result.stdout and "/pool-main/slot-" in result.stdout


def test_the_user_unit_keeps_jobs_over_a_restart_and_waits_for_them_at_a_stop(service, login):
    script = """set -e; systemctl --user start bulkhead; job=$(bulkhead submit -- sleep 600)
                until bulkhead show $job | grep -q running; do sleep 0.1; done
                systemctl --user restart bulkhead; bulkhead show $job; bulkhead status
                systemctl --user stop bulkhead"""
    result = login(script)
    assert result.returncode == 0 and "running" in result.stdout and "cgroup-v2" in result.stdout, result
    wait_until(lambda: "cancelled: bulkhead was stopped" in service.journal("_UID=1000"))  # The daemon saw it end.


@pytest.mark.slow
def test_a_logout_is_warned_of_and_named_in_the_outcome(service):
    """`runuser -l` is a login like any other."""
    service.shell("useradd -m carol")
    script = "systemctl --user start bulkhead; bulkhead submit -- sleep 600; bulkhead doctor; "
    script += "until bulkhead show 1 | grep -q running; do sleep 0.1; done"
    result = service.attempt(f"runuser -l carol -c '{script}'")
    assert "loginctl enable-linger" in result.stderr and "loginctl enable-linger" in result.stdout, result
    manager = f"user@{service.shell('id -u carol').strip()}"
    wait_until(lambda: service.show("ActiveState", manager) == "inactive", "her manager to stop")

    service.shell("loginctl enable-linger carol")
    result = service.attempt(
        "runuser -l carol -c 'systemctl --user start bulkhead; bulkhead why 1; bulkhead submit -- true'"
    )
    assert "logout" in result.stdout and result.stderr == "", result
    service.shell(f"loginctl disable-linger carol && systemctl stop {manager}")

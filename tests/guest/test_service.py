"""The package and its units, on real systemd."""

import json
import os
import re
import shlex
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from harness import PATIENCE, Varlink, is_alive, read_pid, wait_until

SOCKET = "/run/bulkhead/bulkhead.sock"


def test_the_way_in_is_enable_and_run(service):
    service.shell("systemctl enable --now bulkhead")
    assert service.shell("bulkhead run -- id -un", "alice") == "alice\n"
    assert service.json("status")["isolation"] == "cgroup-v2"
    assert {check["result"] for check in service.json("doctor", "alice")} == {"ok"}
    assert service.shell("systemd-analyze verify --man=no bulkhead.service 2>&1") == ""


def test_the_shipped_configuration_fits_a_machine_with_one_cpu(service):
    assert "CPUs 0 " in service.shell("systemd-run -qP -p AllowedCPUs=0 bulkheadd --check")


def test_the_socket_is_open_to_the_group_only(service):
    service.start()
    assert "to the group bulkhead" in service.attempt("bulkhead status", "tester").stderr
    assert "adduser" in service.attempt("bulkhead doctor", "tester").stdout


def test_the_daemon_is_sandboxed_and_jobs_are_not(service):
    service.start()
    assert float(re.search(r"exposure level.*: (\S+)", service.shell("systemd-analyze security bulkhead"))[1]) <= 3.0
    probe = "touch ~/made; grep ^Seccomp: /proc/self/status; cat /proc/self/oom_score_adj; ls /proc/$$/fd; id; env"
    inside, outside = (service.shell(f"{way} sh -c '{probe}'", "alice").split() for way in ("bulkhead run --", ""))
    assert [word for word in inside if not word.startswith("BULKHEAD_")] == outside


@pytest.mark.slow
def test_the_status_line_and_the_journal_tell_of_load_and_alerts(service, gate):
    service.start({"main": {"concurrency": 1, "alert_after": "100ms"}})
    job = service.submit(f"-- {gate.shell}")
    service.shell("bulkhead submit -- true")
    wait_until(lambda: service.show("StatusText") == "main 1/1 running, 1 queued; alerts: starvation in main")
    gate.open()
    entry = json.loads(wait_until(lambda: service.journal(f"-o json BULKHEAD_JOB_ID={job}")))
    assert (entry["BULKHEAD_POOL"], entry["BULKHEAD_OUTCOME"]) == ("main", "succeeded")
    assert "slots are held by job 1" in service.journal("BULKHEAD_ALERT=starvation")


def test_reload_applies_a_valid_file_and_fails_on_another(service):
    service.start().configure({"main": {"concurrency": 7}})
    service.shell("systemctl reload bulkhead")
    service.configure({"main": {"concurrency": "many"}})
    assert service.attempt("systemctl reload bulkhead").returncode != 0
    assert service.json("status")["pools"][0]["concurrency"] == 7
    wait_until(lambda: "'many' is not a whole number" in service.journal())


@pytest.mark.parametrize(
    "upset",
    [
        "systemctl restart bulkhead",
        "systemctl kill -s TERM bulkhead",
        "systemctl kill -s KILL bulkhead",
        "dpkg -i /opt/bulkhead/bulkhead.deb",
    ],
    ids=["restart", "terminate", "kill", "upgrade"],
)
def test_jobs_go_on_and_no_connection_is_refused(service, gate, upset):
    job = service.start().submit(f"-- sh -c '{gate.shell}; exit 7'")
    daemon, keeper = service.pids()
    done, refusals = threading.Event(), []

    def knock():
        while not done.wait(0.05):
            try:
                Varlink(SOCKET).socket.close()
            except OSError as error:
                refusals.append(error)

    knocker = threading.Thread(target=knock)
    knocker.start()
    try:
        service.shell(upset)
        wait_until(lambda: service.show("MainPID") not in ("0", str(daemon)) and service.show("SubState") == "running")
    finally:
        done.set()
    wait_until(lambda: os.readlink(f"/proc/{keeper}/exe") == "/usr/bin/bulkhead-keeper", "the new keeper")
    assert (wait_until(lambda: service.pids()[1]), refusals) == (keeper, [])
    gate.open()
    assert service.finish(job)["exit_code"] == 7
    assert service.shell("bulkhead run -- echo again") == "again\n"


@pytest.mark.slow
def test_limits_hold_through_an_upgrade_of_a_busy_keeper(service, gate):
    service.start({"main": {"concurrency": 2, "cpus": 1, "job_memory": "32M"}}, reserve_cpus=True)
    greedy = service.submit(f"-- sh -c '{gate.shell}; tail /dev/zero'")
    modest = service.submit(f"-- sh -c '{gate.shell}; grep Cpus_allowed_list /proc/self/status'")
    keeper = service.pids()[1]
    service.shell("dpkg -i /opt/bulkhead/bulkhead.deb")
    wait_until(lambda: "now installed, with 2 jobs" in service.journal() and service.pids()[1] == keeper)
    gate.open()
    assert "job_memory 32M" in service.finish(greedy)["reason"] and service.finish(modest)["peak_memory_bytes"] > 0
    assert service.shell(f"bulkhead logs {modest}").split()[1] == "1" and service.json("status")["reserve_cpus"]
    service.stop()
    assert not Path("/sys/fs/cgroup/bulkhead.slice").exists()


@pytest.mark.slow
def test_an_upgrade_leaves_the_daemon_running_while_its_file_is_invalid(service):
    pids = service.start().pids()
    service.configure({"main": {"concurrency": "many"}})
    assert "'many'" in service.shell("dpkg -i /opt/bulkhead/bulkhead.deb 2>&1")
    assert service.pids() == pids and service.attempt("bulkhead doctor").returncode == 1


@pytest.mark.slow
def test_the_watchdog_replaces_a_daemon_that_hangs(service, gate):
    assert service.show("WatchdogUSec") != "0"
    service.override("bulkhead", "WatchdogSec=12s", "WatchdogSignal=SIGKILL")
    job = service.start().submit(f"-- {gate.shell}")
    os.kill(service.pids()[0], signal.SIGSTOP)
    gate.open()
    assert service.finish(job)["outcome"] == "succeeded" and int(service.show("NRestarts")) > 0


@pytest.mark.slow
def test_the_watchdog_replaces_a_keeper_that_hangs(service):
    assert service.show("WatchdogSignal", "bulkhead-pools") == str(int(signal.SIGKILL))
    assert service.shell("systemctl cat bulkhead-pools").count("WatchdogSec=") == 1
    service.override("bulkhead-pools", "WatchdogSec=10s")
    job = service.start().submit("-- sleep 600")
    os.kill(service.pids()[1], signal.SIGSTOP)
    assert service.finish(job)["outcome"] == "lost" and service.shell("bulkhead run -- echo again") == "again\n"


@pytest.mark.slow
def test_stop_ends_everything_and_the_next_start_has_the_outcomes(service, tmp_path):
    job = service.start().submit(f"-- sh -c 'setsid sleep 600 & echo $! >{tmp_path}/pid; wait'")
    processes = [read_pid(tmp_path / "pid"), *service.pids()]
    service.stop()
    assert not any(map(is_alive, processes)) and not Path("/sys/fs/cgroup/bulkhead.slice").exists()
    assert "bulkhead was stopped" in service.start().finish(job)["reason"]


def stubborn(pid_file):
    return ["sh", "-c", f"trap 'touch {pid_file}.warned' TERM; echo $$ >{pid_file}; while :; do sleep 1; done"]


@pytest.mark.slow
def test_stop_returns_only_once_a_stubborn_job_is_gone_and_tells_its_client(service, tmp_path):
    service.start({"main": {"kill_grace": "3s"}})
    client = subprocess.Popen(["bulkhead", "run", "--", *stubborn(tmp_path / "pid")], stderr=subprocess.PIPE, text=True)
    pid = read_pid(tmp_path / "pid")
    service.shell("systemctl stop bulkhead")
    assert not is_alive(pid) and service.show("Result") == "success"
    assert "bulkhead was stopped" in client.communicate(timeout=PATIENCE)[1] and client.returncode == 143


@pytest.mark.slow
def test_a_stop_ends_cleanly_though_the_keeper_dies_during_it(service, tmp_path):
    job = service.start({"main": {"kill_grace": "1h"}}).submit("-- " + shlex.join(stubborn(tmp_path / "pid")))
    pid, keeper = read_pid(tmp_path / "pid"), service.pids()[1]
    service.configure(
        {"main": {"kill_grace": "1s"}}
    )  # The daemon's patience follows this, and the job's grace does not.
    service.shell("systemctl reload bulkhead && systemctl stop --no-block bulkhead bulkhead-pools")
    wait_until((tmp_path / "pid.warned").exists)
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: service.show("ActiveState") != "deactivating" and not is_alive(pid))
    assert service.show("Result") == "success" and service.start().finish(job)["outcome"] == "lost"


def test_the_service_recovers_from_the_death_of_its_keeper(service, tmp_path):
    job = service.start().submit(f"-- sh -c 'setsid sleep 600 & echo $! >{tmp_path}/pid; wait'")
    pid = read_pid(tmp_path / "pid")
    os.kill(service.pids()[1], signal.SIGKILL)
    assert service.finish(job)["outcome"] == "lost" and not is_alive(pid)
    assert service.shell("bulkhead run -- echo again") == "again\n"


@pytest.mark.slow
def test_two_users_are_kept_apart(service):
    service.start({"main": {}, "hers": {"allow": {"users": ["alice"]}}}, default_pool="main")
    job = service.submit("-p hers -- sh -c 'echo s3cret; exec sleep 600'", "alice")
    assert service.json(f"show {job}", "bob")["command"] is None
    for order in (f"logs {job}", f"cancel {job}", "pause main", "run -p hers -- true"):
        assert service.attempt(f"bulkhead {order}", "bob").returncode == 125
    assert service.attempt("ls /var/lib/bulkhead", "alice").returncode != 0
    leave = "for procs in $(find /sys/fs/cgroup/bulkhead.slice -name cgroup.procs); do echo $$ >$procs && exit; done"
    assert service.attempt(f"bulkhead run -- sh -c '{leave}'", "bob").returncode != 0


@pytest.mark.slow
def test_a_jump_of_the_wall_clock_moves_no_timeout(service, gate):
    service.start()
    patient = service.submit(f"--timeout 1h -- {gate.shell}")
    service.shell("date -s '+2 days'")
    short = service.submit("--timeout 2s -- sleep 600")
    service.shell("date -s '-2 days'")
    assert service.finish(short)["outcome"] == "timed_out"
    gate.open()
    assert service.finish(patient)["outcome"] == "succeeded"


@pytest.mark.slow
def test_a_full_disk_refuses_detached_jobs_and_loses_none(service, gate):
    service.shell("mkdir -p /var/lib/bulkhead && mount -t tmpfs -o size=4M full /var/lib/bulkhead")
    try:
        running = service.start({"main": {"concurrency": 2}}).submit(f"-- {gate.shell}")
        queued = int(service.shell(f"bulkhead submit --after {running} -- true"))
        service.attempt("cat /dev/zero >/var/lib/bulkhead/ballast")
        refusal = service.attempt(f"bulkhead submit -- true {'x' * 100_000}")
        assert (refusal.returncode, refusal.stdout) == (125, "") and "full" in refusal.stderr
        gate.open()
        service.shell("systemctl restart bulkhead && bulkhead run -- true && rm /var/lib/bulkhead/ballast")
        service.shell(f"bulkhead wait {running} {queued}")
        assert service.alert("store") is None
    finally:
        service.stop()
        service.shell("umount /var/lib/bulkhead")


@pytest.mark.slow
def test_a_keeper_that_stops_on_a_full_disk_keeps_its_results(service, gate):
    service.shell("mkdir -p /var/lib/bulkhead && mount -t tmpfs -o size=4M full /var/lib/bulkhead")
    try:
        job = service.start().submit(f"-- sh -c '{gate.shell}; exit 7'")
        service.attempt("cat /dev/zero >/var/lib/bulkhead/ballast")
        gate.open()
        wait_until(lambda: service.json("status")["pools"][0]["running"] == 0)
        service.stop()
        service.shell("rm /var/lib/bulkhead/ballast")
        assert service.start().finish(job)["exit_code"] == 7
    finally:
        service.stop()
        service.shell("umount /var/lib/bulkhead")


@pytest.mark.trixie
@pytest.mark.skipif(not os.path.exists("/usr/bin/varlinkctl"), reason="needs varlinkctl; it runs in the trixie guest")
def test_varlinkctl_introspects_and_runs_a_job(service):
    assert "method Submit" in service.start().shell(f"varlinkctl introspect {SOCKET} io.bulkhead")
    reply = service.shell(f"""varlinkctl call {SOCKET} io.bulkhead.Run '{{"argv": ["echo", "hello"]}}'""")
    assert json.loads(reply)["stdout"] == "hello\n"
    reply = service.shell(f"""varlinkctl call {SOCKET} io.bulkhead.Run '{{"argv": ["head", "-c4M", "/dev/zero"]}}'""")
    assert json.loads(reply)["stdout_base64"].startswith("AAAA")

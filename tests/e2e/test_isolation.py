"""What the kernel enforces, and what bulkhead claims of it."""

import subprocess
from pathlib import Path

import pytest
from harness import ALICE, CPUS, children_of, is_alive, needs_cgroups, needs_root, needs_two_cpus, read_pid, wait_until

AFFINITY = "grep Cpus_allowed_list /proc/self/status | cut -f2"


def knob(daemon, *names):
    """A setting of the pool `main`, from whichever hierarchy has it."""
    paths = [Path(root, "pool-main", name) for root in daemon.cgroups() for name in names]
    return next(path for path in paths if path.exists()).read_text().strip()


@needs_cgroups
@needs_two_cpus
def test_promise_1_a_job_cannot_leave_its_cpus(start):
    daemon = start({"pinned": {"cpus": CPUS[1]}, "shared": {}})
    escape = (
        f"taskset -c {CPUS[0]} true 2>/dev/null || echo refused; taskset -c {CPUS[0]}-{CPUS[-1]} sh -c '{AFFINITY}'"
    )
    output = daemon.ok("run", "-p", "pinned", "--", "sh", "-c", f"{AFFINITY}; {escape}")
    assert output.split() == [str(CPUS[1]), "refused", str(CPUS[1])]
    assert daemon.client("run", "-p", "shared", "--", "taskset", "-c", CPUS[1], "true").returncode == 1


@needs_cgroups
@needs_two_cpus
def test_daemon_and_keeper_stay_off_dedicated_cpus(start):
    daemon = start({"pinned": {"cpu_count": len(CPUS) - 1}, "shared": {}})
    status = daemon.json("status")
    for pid in (status["daemon_pid"], status["keeper_pid"]):
        assert f"Cpus_allowed_list:\t{daemon.pool('shared')['cpus']}\n" in Path(f"/proc/{pid}/status").read_text()


@needs_cgroups
def test_limits_are_in_the_kernel(start):
    daemon = start({"main": {"pids": 50, "cpu_quota": "30%", "cpu_weight": 200}})
    assert knob(daemon, "pids.max") == "50"
    assert knob(daemon, "cpu.max", "cpu.cfs_quota_us").split()[0] == "30000"
    assert knob(daemon, "cpu.shares", "cpu.weight") in ("2048", "200")
    assert daemon.pool()["not_enforced"] == []


@needs_cgroups
def test_a_job_stops_at_the_pids_limit(start):
    daemon = start({"main": {"pids": 5, "leftovers": "kill"}})
    result = daemon.client("run", "--", "sh", "-c", "for i in 1 2 3 4 5 6 7 8; do sleep 600 & echo $i; done")
    assert result.stdout.split() == ["1", "2", "3", "4"] and "fork" in result.stderr
    daemon.ok("run", "--", "true")


@needs_cgroups
def test_a_stop_leaves_no_process_and_no_cgroup(daemon, folder):
    client = daemon.spawn("run", "--", "sh", "-c", "setsid sh -c 'echo $$ >pid; exec sleep 600' & wait")
    keeper = daemon.json("status")["keeper_pid"]
    processes = [read_pid(folder / "pid"), keeper, *children_of(keeper)]
    cgroups = daemon.cgroups()
    daemon.stop()
    assert client.wait() == 143
    assert cgroups and not any(Path(path).exists() for path in cgroups)
    assert not any(map(is_alive, processes)) and not daemon.socket.exists()


@needs_cgroups
@needs_two_cpus
def test_a_reload_moves_running_jobs_to_the_new_cpus(start, folder):
    daemon = start({"main": {"cpus": CPUS[1], "concurrency": 2}})
    daemon.submit("--", "sh", "-c", "echo $$ >pid; exec sleep 600")
    status = Path(f"/proc/{read_pid(folder / 'pid')}/status")
    daemon.configure({"main": {"cpus": CPUS[0], "concurrency": 2}})
    daemon.ok("reload")
    wait_until(lambda: f"Cpus_allowed_list:\t{CPUS[0]}\n" in status.read_text())
    assert daemon.ok("run", "--", "sh", "-c", AFFINITY) == f"{CPUS[0]}\n"


@needs_root
@needs_two_cpus
def test_promise_7_required_isolation_that_cannot_be_had_stops_the_start(prepare):
    daemon = prepare({"main": {"cpus": CPUS[1]}}, user=ALICE, isolation="required")
    result = subprocess.run(daemon.command, user=ALICE, capture_output=True, text=True)
    assert result.returncode == 1
    assert "cannot enforce" in result.stderr and "isolation: best-effort" in result.stderr


@needs_root
@needs_two_cpus
def test_promise_7_best_effort_says_what_holds(start, folder):
    daemon = start({"main": {"cpus": CPUS[1], "kill_grace": "100ms", "leftovers": "kill"}}, user=ALICE)
    status = daemon.json("status", user=ALICE)
    assert status["isolation"] == "process-group" and status["pools"][0]["enforced"] == []
    assert "CPU affinity, which a job can undo" in daemon.ok("status", user=ALICE)
    script = f"{AFFINITY}; sleep 600 & echo $! >pid"
    assert daemon.ok("run", "--", "sh", "-c", script, user=ALICE) == f"{CPUS[1]}\n"
    assert not is_alive(read_pid(folder / "pid"))


@needs_two_cpus
def test_cpus_that_the_daemon_was_started_without_go_only_to_pools_that_name_them(prepare):
    daemon = prepare({"main": {}}).start(wrapper=["taskset", "-c", str(CPUS[0])])
    assert daemon.ok("run", "--", "sh", "-c", AFFINITY) == f"{CPUS[0]}\n"
    daemon.configure({"main": {"cpu_count": 2}})
    assert "aside" in daemon.client("reload").stderr
    daemon.configure({"main": {"cpus": CPUS[1]}})
    daemon.ok("reload")
    assert daemon.ok("run", "--", "sh", "-c", AFFINITY) == f"{CPUS[1]}\n"


@needs_root
def test_promise_7_a_tier_without_cgroups_is_reported(start):
    (missing,) = [
        text for text in start({"main": {"tier": "critical"}}, user=ALICE).pool()["not_enforced"] if "tier" in text
    ]
    assert "stalls" in missing


@needs_cgroups
def test_promise_7_a_disk_that_cannot_be_limited_is_refused_or_reported(daemon):
    pools = {"main": {"io_max": {"/proc": {"write": "1M"}}}}
    cause = "only cgroup v2" if daemon.json("status")["isolation"] == "hybrid" else "/proc is not on one disk"
    daemon.configure(pools)
    assert f"cannot enforce io_max /proc (write 1M) for pool 'main': {cause}" in daemon.client("reload").stderr
    daemon.configure(pools, isolation="best-effort")
    daemon.ok("reload")
    assert [shortfall["guarantee"] for shortfall in daemon.pool()["shortfalls"]] == ["io_max"]


def test_the_log_of_a_pool_with_io_max_is_kept_like_any_other(start, gate):
    pools = {"main": {"io_max": {"/": {"write": "1G"}}}, "plain": {}}
    daemon = start(pools, isolation="best-effort", history={"job_output": "6K"})
    script = f"echo first >&2; {gate.shell}; seq 10000"
    jobs = [daemon.submit("-p", pool, "--", "sh", "-c", script) for pool in pools]
    wait_until(lambda: all(daemon.ok("logs", job) == "first\n" for job in jobs))
    names = [Path(f"/proc/{child}/comm").read_text() for child in children_of(daemon.keeper())]
    assert names.count("bulkhead-output\n") == 1
    gate.open()
    limited, plain = (
        (*map(daemon.finish(job).get, ("outcome", "output_bytes", "output_dropped_bytes")), daemon.ok("logs", job))
        for job in jobs
    )
    assert limited == plain and limited[2] > 0


def test_a_second_daemon_is_refused(daemon, folder):
    for other, cause in (("--socket", "state folder"), ("--state-dir", "the socket")):
        result = subprocess.run([*daemon.command, other, folder / "other"], capture_output=True, text=True)
        assert result.returncode == 1 and cause in result.stderr
    daemon.ok("run", "--", "true")


def test_two_instances_coexist(start):
    first, second = start(), start()
    first.stop()
    assert second.ok("run", "--", "echo", "still") == "still\n"


def test_a_state_folder_may_have_a_long_path(prepare, folder):
    daemon = prepare()
    daemon.state = folder / ("long" * 50)
    assert daemon.start().ok("run", "--", "echo", "fine") == "fine\n"


@pytest.mark.parametrize("text, status, message", [("queue: 5", 0, ""), ("qeueu: 5", 1, "bulkhead.yaml:3: ")])
def test_check_validates_and_starts_nothing(prepare, text, status, message):
    daemon = prepare()
    daemon.config.write_text(f"pools:\n  main:\n    {text}\n")
    result = subprocess.run([*daemon.command, "--check"], capture_output=True, text=True)
    assert result.returncode == status and message in result.stderr
    assert not daemon.state.exists()

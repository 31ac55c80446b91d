"""Memory and pids, which are too dangerous to test on a real host."""

import re
from pathlib import Path

import pytest
from harness import wait_until

HOG = "dd if=/dev/zero of=/dev/null count=1 bs={}"


@pytest.fixture
def bystander(service):
    """Checks that a job in another pool, the daemon and the keeper come to no harm."""
    pools = {"other": {}, "each": {"job_memory": "50M"}, "all": {"memory": "50M"}, "few": {"pids": 30, "kill_grace": 1}}
    job = service.start(pools).submit("-p other -- sleep 600")
    pids = service.pids()
    yield
    assert service.json(f"show {job}")["state"] == "running" and service.pids() == pids


def test_a_job_over_its_memory_dies_alone(service, bystander):
    neighbour = service.submit("-p each -- sleep 600")
    for pool, limit in (("each", "job_memory 50M"), ("all", "memory 50M")):
        result = service.attempt(f"bulkhead run -p {pool} -- sh -c '{HOG.format('200M')}; sleep 600'", "alice")
        assert result.returncode == 137 and limit in result.stderr
    assert service.json(f"show {neighbour}")["state"] == "running"
    assert [job["outcome"] for job in service.json("list --all -p all")] == ["out_of_memory"]

    large, small = (service.finish(service.submit(f"-p each -- {HOG.format(size)}")) for size in ("30M", "1K"))
    assert large["peak_memory_bytes"] > 30 << 20 > small["peak_memory_bytes"] * 3
    assert 'bulkhead_pool_memory_bytes{pool="each"}' in service.shell("curl -s 127.0.0.1:9832/metrics")


def test_a_job_that_runs_out_of_memory_after_a_reload_is_told_the_limits_it_had(service, gate):
    job = service.start({"main": {"job_memory": "50M"}}).submit(f"-- sh -c '{gate.shell}; {HOG.format('200M')}'")
    service.configure({"main": {"memory": "1G", "job_memory": "500M"}})
    service.shell("systemctl reload bulkhead")
    gate.open()
    assert service.finish(job)["reason"] == "ran out of memory under memory 1G and job_memory 50M"
    service.shell(f"bulkhead run -- {HOG.format('200M')}")


@pytest.mark.slow
def test_jobs_that_claim_their_memory_wait_for_it_and_all_succeed(service):
    service.start({"main": {"concurrency": 3, "memory": "600M"}})
    jobs = [service.submit(f"--memory 280M -- {HOG.format('280M').replace('count=1', 'count=4')}") for _ in range(3)]
    first, second, third = map(service.finish, jobs)
    assert [job["outcome"] for job in (first, second, third)] == ["succeeded"] * 3
    assert third["peak_memory_bytes"] > 280 << 20
    assert third["started_at"] > min(job["started_at"] + job["run_seconds"] for job in (first, second))
    assert "its memory is 600M" in service.attempt("bulkhead run --memory 601M -- true").stderr


def test_a_fork_bomb_stops_at_pids(service, bystander):
    bomb = service.submit("-p few -- bash -c 'f() { f | f & }; f & exec sleep 600'", "alice")
    wait_until(lambda: "Resource temporarily unavailable" in service.shell(f"bulkhead logs {bomb}"))
    assert service.shell("bulkhead run -p other -- echo alive") == "alive\n"
    service.shell(f"bulkhead cancel {bomb}")
    assert service.finish(bomb)["outcome"] == "cancelled"
    assert service.attempt("pgrep -u alice").stdout == ""


def test_cpus_and_quota_are_enforced(service):
    service.start({"main": {"cpus": "1-2", "cpu_quota": "50%", "cpu_weight": 300}})
    assert service.shell("bulkhead run -- taskset -c 0-3 nproc", "alice") == "2\n"
    assert service.json("status")["pools"][0]["not_enforced"] == []


def test_a_limit_that_is_lowered_kills_no_job_and_holds_from_when_they_fit(service, gate, tmp_path):
    hold = f"""python3 -c 'import os; b = b"x" * (100 << 20); os.system("touch {tmp_path}/full; {gate.shell}")'"""
    job = service.start({"main": {"memory": "256M"}}).submit(f"-- {hold}")
    wait_until((tmp_path / "full").exists)
    service.configure({"main": {"memory": "32M"}})
    service.shell("systemctl reload bulkhead")
    assert "not enforced  memory 32M" in service.shell("bulkhead status")
    assert "under memory 32M" in service.attempt(f"bulkhead run -- {HOG.format('50M')}").stderr
    gate.open()
    assert service.finish(job)["outcome"] == "succeeded"
    wait_until(lambda: "memory 32M" in service.json("status")["pools"][0]["enforced"])
    assert service.attempt(f"bulkhead run -- {HOG.format('50M')}").returncode == 137


def test_memory_that_an_earlier_job_left_in_tmpfs_is_named(service):
    service.start({"main": {"memory": "64M"}})
    service.shell("bulkhead run -- dd if=/dev/zero of=/dev/shm/left bs=1M count=50")
    try:
        result = service.attempt(f"bulkhead run -- {HOG.format('30M')}")
        for text in (result.stderr, service.shell("bulkhead why 2")):
            assert re.search(r"no running job holds (49|50)\S*M.*/dev/shm", text)
    finally:
        Path("/dev/shm/left").unlink()


def memory_cgroups():
    """With the dying ones."""
    return int(re.search(r"^memory\s+\d+\s+(\d+)", Path("/proc/cgroups").read_text(), re.MULTILINE)[1])


@pytest.mark.slow
def test_jobs_that_leave_files_leave_a_bounded_number_of_memory_cgroups(service, tmp_path):
    service.start({"main": {"job_memory": "50M"}})
    before = memory_cgroups()
    service.shell(f"seq 150 | bulkhead batch -- sh -c 'echo >{tmp_path}/$0'")
    wait_until(lambda: memory_cgroups() < before + 60)
    assert service.attempt(f"bulkhead run -- {HOG.format('200M')}").returncode == 137
    assert service.finish(service.submit(f"-- {HOG.format('30M')}"))["peak_memory_bytes"] > 29 << 20

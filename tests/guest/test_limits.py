"""Memory and pids, which are too dangerous to test on a real host."""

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

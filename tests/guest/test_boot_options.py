"""A kernel that was booted with isolcpus=2,3 and psi=0."""

from pathlib import Path

import pytest
from harness import wait_until

pytestmark = pytest.mark.boot_options


def test_isolated_cpus_go_only_to_pools_that_name_them(service):
    assert Path("/sys/devices/system/cpu/isolated").read_text() == "2-3\n"
    for unit in ("bulkhead", "bulkhead-pools"):
        service.override(unit, "CPUAffinity=0-3")  # So that only the kernel's list tells.
    service.start({"counted": {"cpu_count": 1}, "named": {"cpus": 3}, "shared": {}})
    assert [pool["cpus"] for pool in service.json("status")["pools"]] == ["1", "3", "0"]


def test_promise_7_a_tier_without_stalls_is_refused_or_reported(service):
    service.start().configure({"main": {"tier": "critical"}})
    assert "psi=1" in service.attempt("bulkhead reload").stderr
    service.configure({"main": {"tier": "critical"}}, isolation="best-effort")
    assert "not enforced  tier critical" in service.shell("bulkhead reload && bulkhead status")


def test_a_job_that_gets_little_cpu_is_not_called_blocked(service):
    service.start({"slow": {"cpu_quota": "2%"}, "fast": {}})
    jobs = [service.submit(f"-p {pool} --timeout 2min -- sh -c 'while :; do :; done'") for pool in ("slow", "fast")]
    wait_until(lambda: "computing" in service.shell(f"bulkhead why {jobs[1]}"))
    assert "blocked" not in service.shell(f"bulkhead why {jobs[0]}")

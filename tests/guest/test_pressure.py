"""Stalls on memory and I/O, provoked with limits that only the guest may set."""

import os
from pathlib import Path

import pytest
from harness import wait_until


def cgroup_of(pool):
    return next(Path("/sys/fs/cgroup/bulkhead.slice").rglob(f"pool-{pool}"))


@pytest.mark.slow
def test_a_critical_pool_short_of_memory_raises_pressure_and_holds_sheddable_pools(service):
    service.start({"tight": {"memory": "200M", "alert_after": "2s", "tier": "critical"}, "bulk": {"tier": "sheddable"}})
    # Thrashing stalls a job only as much as the disk is slow. Above this mark, the kernel stalls it on purpose.
    (cgroup_of("tight") / "memory.high").write_text("10M")
    job = service.submit("-p tight -- dd if=/dev/zero of=/dev/null bs=100M")
    alert = wait_until(lambda: service.alert("pressure"))
    assert "wait for memory" in alert["cause"] and "under memory 200M" in alert["cause"] and alert["holders"] == [job]

    wait_until(lambda: "'tight' is stalled on memory" in service.shell("bulkhead status"))
    held = int(service.shell("bulkhead submit -p bulk -- true"))
    assert "'tight' is stalled on memory" in service.shell(f"bulkhead why {held}")
    service.shell(f"bulkhead cancel {job}")
    assert service.finish(held)["outcome"] == "succeeded"
    wait_until(lambda: service.alert("pressure") is None)


@pytest.mark.slow
def test_a_pool_on_a_slow_disk_raises_pressure(service):
    service.start({"main": {"alert_after": "2s"}})
    group, disk = cgroup_of("main"), os.stat("/dev/vda").st_rdev
    for parent in reversed(group.parents[:-3]):
        (parent / "cgroup.subtree_control").write_text("+io")
    (group / "io.max").write_text(f"{os.major(disk)}:{os.minor(disk)} riops=2")
    job = service.submit("-- dd if=/dev/vda of=/dev/null bs=4k iflag=direct")
    alert = wait_until(lambda: service.alert("pressure"))
    assert "wait for I/O" in alert["cause"] and alert["holders"] == [job]

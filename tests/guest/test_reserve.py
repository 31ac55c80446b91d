"""Taking CPUs from the host, and losing them."""

import os
import signal

import pytest
from harness import wait_until

POOLS = {"a": {"cpus": 2}, "b": {"cpus": 3}}
AFFINITY = "sed -n 's/Cpus_allowed_list:.//p' /proc/self/status"


def host_cpus(service):
    return service.shell(f"systemd-run -qP taskset -c 0-3 {AFFINITY}").strip()


def test_reserved_cpus_are_the_pools_alone_until_the_stop(service):
    assert "with the rest of the host" in service.start(POOLS).shell("bulkhead status")
    service.configure(POOLS, reserve_cpus=True)
    service.shell("systemctl reload bulkhead")
    assert host_cpus(service) == "0-1" and "rest of the host" not in service.shell("bulkhead status")
    service.shell("systemctl daemon-reload && systemctl restart bulkhead")
    assert host_cpus(service) == "0-1" and service.shell(f"bulkhead run -p b -- {AFFINITY}") == "3\n"
    service.stop()
    assert host_cpus(service) == "0-3"


@pytest.mark.slow
def test_the_reservation_outlasts_its_keeper_and_ends_with_a_reload(service):
    os.kill(service.start(POOLS, reserve_cpus=True).pids()[1], signal.SIGKILL)
    wait_until(lambda: service.attempt("bulkhead run -p a -- true").returncode == 0)
    assert host_cpus(service) == "0-1" and "pool 'b'" in service.shell("bulkheadd --check")
    service.configure({"a": {}})
    service.shell("bulkheadd --check && systemctl reload bulkhead")
    assert host_cpus(service) == service.shell(f"bulkhead run -- {AFFINITY}").strip() == "0-3"


@pytest.mark.slow
def test_an_invalid_partition_raises_an_alert_and_is_repaired(service):
    service.start(POOLS, reserve_cpus=True)
    service.shell("systemctl set-property --runtime system.slice AllowedCPUs=0-2")
    try:
        assert "no longer reserved" in wait_until(lambda: service.alert("isolation"))["message"]
    finally:
        service.shell("systemctl set-property --runtime system.slice AllowedCPUs=0-1")
    wait_until(lambda: not service.alert("isolation"))
    service.shell("systemctl set-property --runtime system.slice AllowedCPUs=")
    assert host_cpus(service) == "0-1"


@pytest.mark.slow
@pytest.mark.parametrize("reserve", [False, True])
def test_promise_1_a_pool_whose_cpu_is_offline_starts_nothing_until_it_is_back(service, reserve):
    service.start(POOLS, reserve_cpus=reserve)
    service.shell("chcpu -d 3")
    try:
        wait_until(
            lambda: any(alert["pool"] == "b" and "offline" in alert["message"] for alert in service.json("alerts"))
        )
        job = int(service.shell(f"bulkhead submit -p b -- {AFFINITY}"))
        assert "lost its CPUs" in service.shell(f"bulkhead why {job}")
    finally:
        service.shell("chcpu -e 3")
    assert service.shell(f"bulkhead logs -f {job}") == "3\n"
    wait_until(lambda: not service.alert("isolation"))

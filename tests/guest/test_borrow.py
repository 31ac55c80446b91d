"""Borrowing under systemd, and while CPUs come and go."""

import contextlib
import os
import re
from pathlib import Path

import pytest
from harness import gives_way, ticks_of, wait_until

POOLS = {"bulk": {"cpus": 2, "borrow": "all"}, "owner": {"cpus": 3}}
IS_V2 = Path("/sys/fs/cgroup/cgroup.controllers").exists()
slow_on_hybrid = (lambda test: test) if IS_V2 else pytest.mark.slow


@contextlib.contextmanager
def offline(service, cpu):
    service.shell(f"chcpu -d {cpu}")
    try:
        yield
    finally:
        service.shell(f"chcpu -e {cpu}")


def alerting(service):
    return [alert["pool"] for alert in service.json("alerts")]


def start_borrower(service, **settings):
    """Returns the pid of a job."""
    service.start(POOLS, **settings).submit("-p bulk -- sleep 601")
    job = int(wait_until(lambda: service.attempt("pgrep -xf 'sleep 601'").stdout))
    assert os.sched_getaffinity(job) == {2, 3} and gives_way(job)
    return job


@pytest.mark.parametrize("reserve", [False, pytest.param(True, marks=pytest.mark.slow)] if IS_V2 else [False])
def test_a_borrowed_cpu_that_goes_offline_is_missed_only_by_its_owner(service, reserve):
    job = start_borrower(service, reserve_cpus=reserve)
    with offline(service, 3):
        wait_until(lambda: alerting(service) == ["owner"])
        bulk = service.json("status")["pools"][0]
        assert bulk.get("borrowable_cpus") is None and bulk["not_enforced"] == []
    wait_until(lambda: os.sched_getaffinity(job) == {2, 3} and not alerting(service))
    assert service.json("status")["pools"][0]["borrowable_cpus"] == "3"


@pytest.mark.slow
def test_a_borrower_whose_own_cpu_is_offline_goes_on_with_what_it_borrows(service):
    job = start_borrower(service)
    with offline(service, 2):
        assert "CPUs 2 are offline, which leaves it CPUs 3" in wait_until(lambda: service.alert("isolation"))["message"]
        assert service.shell("bulkhead run -p bulk -- nproc") == "1\n"
    wait_until(lambda: os.sched_getaffinity(job) == {2, 3} and not alerting(service))


@slow_on_hybrid
def test_what_is_borrowed_is_counted_and_giving_it_back_raises_no_alert(service):
    """Here, since it needs CPUs that are idle."""

    def borrowed():
        return service.json("status")["pools"][0]["borrowed_cpus"]

    service.start({**POOLS, "bulk": {**POOLS["bulk"], "concurrency": 4, "alert_after": "1s"}})
    service.shell("for i in 1 2 3 4; do bulkhead submit -p bulk -- sh -c 'while :; do :; done'; done")
    wait_until(lambda: borrowed() > 0.5)
    metrics = service.shell("curl -s 127.0.0.1:9832/metrics")
    assert float(re.search(r'borrowed_cpu_seconds_total{pool="bulk"} (.*)', metrics)[1]) > 0.2
    service.submit("-p owner -- sha256sum /dev/zero")
    owner = int(wait_until(lambda: service.attempt("pgrep -x sha256sum").stdout))
    wait_until(lambda: ticks_of(owner) > 350 and borrowed() < 0.1)
    assert alerting(service) == []

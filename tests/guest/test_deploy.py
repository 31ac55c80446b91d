"""Warm workers under memory limits, and payloads through the daemon's sandbox."""

import pytest

from pathlib import Path


CODE = Path("/opt/worker.py")
WORKER = """
import os, pathlib, sys, time
sys.path.insert(0, "/opt/bulkhead/etc/clients/python")
import bulkhead

pathlib.Path("/tmp/company").open("a").write(os.popen("pgrep -cu bob -x python3").read())
{}
model = b"x" * ({} << 20)
bulkhead.serve(lambda data: data or str(len(model) >> 20))
"""


def write_code(mebibytes, first=""):
    CODE.write_text(WORKER.format(first, mebibytes))


def start(service, mebibytes, **keys):
    Path("/tmp/company").unlink(missing_ok=True)
    write_code(mebibytes)
    worker = {"command": ["python3", "-S", str(CODE)], "user": "bob", **keys}
    service.start({"main": {"concurrency": 1, "memory": "100M", "queue_timeout": "none", "worker": worker}})
    assert model_size(service) == mebibytes


def model_size(service):
    return int(service.shell("bulkhead call"))


def company():
    """How many workers there were as each started."""
    return [int(count) for count in Path("/tmp/company").read_text().split()]


def test_the_old_worker_stops_first_where_memory_cannot_hold_both(service):
    start(service, 60, max_calls=3)
    write_code(61)
    sizes = service.shell("bulkhead restart main >&2 & for _ in 1 2 3 4 5 6 7; do bulkhead call; echo; done; wait $!")
    assert sizes.split()[-1] == "61" and len(sizes.split()) == 7
    assert len(company()) >= 3 and set(company()) == {1} and "out of memory" not in service.journal()


@pytest.mark.slow
def test_cached_files_do_not_count_and_broken_code_costs_no_worker_where_there_is_room(service):
    start(service, 10)
    service.shell("bulkhead run -- dd if=/dev/zero of=/var/tmp/cached bs=1M count=80 conv=fsync")
    write_code(11, first="sys.exit('broken')")
    assert "keeps 1 old worker" in service.attempt("bulkhead restart main").stderr
    assert model_size(service) == 10 and company()[1] == 2
    Path("/var/tmp/cached").unlink()


@pytest.mark.slow
def test_new_code_that_fits_only_alone_is_deployed(service):
    start(service, 25)
    write_code(75)
    service.shell("bulkhead restart main")
    assert model_size(service) == 75 and company() == [1, 2, 1]


def test_a_payload_passes_between_two_users_through_the_sandbox(service):
    start(service, 1)
    service.shell("cd && head -c 20M /dev/urandom >data && bulkhead call <data | cmp - data && rm data", "alice")
    assert "gets no private pipes" not in service.journal()

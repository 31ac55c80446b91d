"""`io_max`, which needs cgroup v2."""

import re
import tempfile
from pathlib import Path

import pytest

MIB = 1 << 20


def knob(name, pool="main"):
    (path,) = Path("/sys/fs/cgroup/bulkhead.slice").glob(f"*/*/pool-{pool}/{name}")
    return path.read_text().strip()


def seconds_of(service, operands):
    """By dd's own clock, which leaves out the start of the job."""
    return float(re.search(r"copied, (\S+) s", service.shell(f"bulkhead run -- dd {operands} 2>&1"))[1])


@pytest.fixture
def folder():
    """On the disk, which /tmp may not be."""
    return Path(tempfile.mkdtemp(dir="/var/tmp"))


def test_io_max_holds_for_buffered_writes_and_direct_reads(service, folder):
    service.start({"main": {"io_max": {str(folder): {"write": "2M", "read": "3M"}}}})
    file = folder / "file"
    assert 8 / seconds_of(service, f"if=/dev/zero of={file} bs=1M count=8 conv=fsync") == pytest.approx(2, rel=0.15)
    assert 8 / seconds_of(service, f"if={file} of=/dev/null bs=256K iflag=direct") == pytest.approx(3, rel=0.15)


@pytest.mark.slow
def test_io_max_holds_for_operations(service, folder):
    service.start({"main": {"io_max": {"/dev/vda": {"write_iops": 50}}}})
    seconds = seconds_of(service, f"if=/dev/zero of={folder}/file bs=4K count=200 oflag=direct")
    assert 200 / seconds == pytest.approx(50, rel=0.15)


def test_writing_a_log_counts_against_the_pool(service):
    service.start({"main": {"io_max": {"/var/lib/bulkhead": {"write": "20M"}}}})
    job = service.finish(service.submit(f"-- head -c {2 * MIB} /dev/zero", "alice"))
    assert (job["outcome"], job["output_bytes"]) == ("succeeded", 2 * MIB)
    service.shell("sync")
    assert int(re.search(r"wbytes=(\d+)", knob("io.stat"))[1]) >= 2 * MIB


@pytest.mark.slow
def test_a_reload_sets_changes_and_lifts_io_max(service):
    def reload(**keys):
        service.configure({"main": keys})
        return service.attempt("bulkhead reload").stderr

    service.start()
    assert reload(io_max={"/srv": {"write": "2M", "read_iops": 9}, "/dev/vda": {"write": "1M"}}) == ""
    limited = knob("io.max")
    assert limited.endswith(f" rbps=max wbps={MIB} riops=9 wiops=max")
    assert "cannot look at /absent" in reload(io_max={"/absent": {"write": "2M"}}) and knob("io.max") == limited
    assert reload() == "" and knob("io.max") == ""


@pytest.mark.slow
def test_a_removed_pool_keeps_io_max_and_may_lose_its_path(service, folder):
    service.start({"main": {"io_max": {str(folder): {"write": "2M"}}}}).submit("-- sleep 600")
    service.configure({"other": {}})
    service.shell("bulkhead reload && systemctl restart bulkhead")
    assert f"io_max {folder} (write 2M)" in service.json("status")["pools"][0]["enforced"]
    folder.rmdir()
    service.shell("bulkhead reload")
    assert f"wbps={2 * MIB}" in knob("io.max")


@pytest.mark.slow
def test_promise_7_io_max_is_not_claimed_for_a_folder_without_a_disk(service, folder):
    service.shell(f"cd {folder} && mkdir lower upper work overlay")
    service.shell(f"cd {folder} && mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay overlay")
    try:
        pools = {"tmpfs": "/dev/shm", "overlay": f"{folder}/overlay", "disk": "/dev/vda"}
        service.start(
            {name: {"io_max": {path: {"write": "2M"}}} for name, path in pools.items()}, isolation="best-effort"
        )
        lacking = {name: [one["guarantee"] for one in service.pool(name)["shortfalls"]] for name in pools}
        assert lacking == {"tmpfs": ["io_max"], "overlay": ["io_max"], "disk": []}
    finally:
        service.shell(f"umount {folder}/overlay")

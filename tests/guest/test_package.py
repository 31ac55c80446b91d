"""What dpkg and needrestart do to the service, and how its units get over a job that cannot be killed."""

import errno
import json
import os
import shlex
import signal
import struct
import subprocess
import threading
from pathlib import Path

import pytest
from harness import is_alive, read_pid, wait_until
from test_by_hand import SESSION

INSTALL = "dpkg -i /opt/bulkhead/bulkhead.deb"
LINKS = [
    Path("/etc/systemd/system/multi-user.target.wants/bulkhead.service"),
    Path("/etc/systemd/user/default.target.wants/bulkhead.service"),
]


def links():
    return [link for link in LINKS if link.is_symlink()]


@pytest.fixture
def program():
    """Installs a shell script for the length of the test."""
    paths = []

    def install(path, script):
        paths.append(Path(path))
        paths[-1].write_text(f"#!/bin/sh\n{script}\n")
        paths[-1].chmod(0o755)

    yield install
    for path in paths:
        path.unlink()


@pytest.mark.slow
def test_a_reinstall_undoes_a_removal_but_not_a_purge(service):
    service.shell("systemctl enable --now bulkhead && systemctl --global enable bulkhead")
    processes = service.pids()
    service.shell("dpkg -r bulkhead")
    assert links() == [] and not any(map(is_alive, processes))

    service.shell(INSTALL)
    assert links() == LINKS and service.shell("bulkhead run -- echo again") == "again\n"

    service.shell("dpkg -P bulkhead")
    assert links() == [] and service.shell("find /etc /var/lib -name '*bulkhead*'") == ""
    service.shell(INSTALL)
    assert links() == [] and service.show("ActiveState") == "inactive"


@pytest.mark.slow
def test_policy_rc_d_is_obeyed(service, program):
    processes = service.start().pids()
    program("/usr/sbin/policy-rc.d", "exit 101")
    service.shell(f"{INSTALL} && dpkg -r bulkhead && {INSTALL}")
    assert service.pids() == processes


@pytest.mark.slow
def test_a_failing_systemctl_does_not_fail_dpkg(service, program):
    program("/usr/local/bin/systemctl", '[ -z "$DPKG_MAINTSCRIPT_NAME" ] && exec /bin/systemctl "$@"')
    assert "could not stop the service" in service.shell(f"{INSTALL} && dpkg -r bulkhead 2>&1")
    service.shell(INSTALL)
    assert service.shell("dpkg-query -Wf '${db:Status-Status}' bulkhead") == "installed" and links() == []


@pytest.mark.slow
def test_needrestart_restarts_the_daemon_and_ends_no_job(service, gate):
    job = service.start().submit(f"-- {gate.shell}")
    daemon, keeper = service.pids()
    # Only the keeper uses the first, and only the daemon the second.
    for pattern in ("libcgroup.so.*", "libyaml-cpp.so.*"):
        library = next(Path("/usr/lib/x86_64-linux-gnu").glob(pattern)).resolve()
        service.shell(f"cp {library} {library}.new && mv {library}.new {library}")
    report = service.shell("needrestart -l -r a 2>&1")
    assert "bulkhead-pools.service" in report.partition("being deferred")[2], report
    assert service.pids()[0] != daemon and service.pids()[1] == keeper
    gate.open()
    assert service.finish(job)["outcome"] == "succeeded"


@pytest.fixture
def freeze(service, tmp_path):
    """Freezes processes in a v1 cgroup, where SIGKILL does not reach them."""
    mount = tmp_path / "freezer"
    cgroup = mount / "frozen"
    service.shell(f"mkdir {mount} && mount -t cgroup -o freezer freezer {mount} && mkdir {cgroup}")

    def freeze(pids):
        for pid in pids:
            (cgroup / "cgroup.procs").write_text(str(pid))
        (cgroup / "freezer.state").write_text("FROZEN")
        wait_until(lambda: (cgroup / "freezer.state").read_text() == "FROZEN\n")

    yield freeze
    (cgroup / "freezer.state").write_text("THAWED")
    wait_until(lambda: service.attempt(f"rmdir {cgroup}").returncode == 0)
    service.shell(f"umount {mount}")


def cgroup_of(pid):
    return Path("/sys/fs/cgroup" + Path(f"/proc/{pid}/cgroup").read_text().partition("0::")[2].strip())


@pytest.mark.slow
def test_the_pools_outlive_a_keeper_whose_jobs_cannot_be_killed(service, freeze, tmp_path):
    service.start({"one": {"cpus": 1, "memory": "64M"}, "two": {}, "other": {}}, default_pool="other")
    jobs, pids = [], []
    for pool in ("one", "two"):
        jobs.append(service.submit(f"-p {pool} -- sh -c 'echo $$ >{tmp_path}/{pool}; exec sleep 600'"))
        pids.append(read_pid(tmp_path / pool))
    slots = [cgroup_of(pid) for pid in pids]
    cpus = os.sched_getaffinity(pids[0])
    freeze(pids)

    os.kill(service.pids()[1], signal.SIGKILL)
    assert [service.finish(job)["outcome"] for job in jobs] == ["lost", "lost"]
    for pool in ("one", "two", "other"):
        assert service.shell(f"bulkhead run -p {pool} -- echo again") == "again\n"

    warnings = wait_until(lambda: service.journal("-o cat -p warning -t bulkhead-keeper").splitlines())
    for pid, slot in zip(pids, slots):
        [line] = [line for line in warnings if f"{slot}:" in line]
        assert f"process {pid} (" in line and cgroup_of(pid) == slot
    assert os.sched_getaffinity(pids[0]) == cpus and (slots[0].parent / "memory.max").read_text() == f"{64 << 20}\n"


class StuckFile:
    """A file on FUSE that can be opened, but whose server never answers a close."""

    INIT, OPEN, FLUSH = 26, 14, 25  # From linux/fuse.h.

    def __init__(self, path):
        self.path = path
        self.is_being_closed = False

    def __enter__(self):
        self.path.touch()
        subprocess.run(["modprobe", "fuse"], check=True)
        self.device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={self.device},rootmode=100444,user_id=0,group_id=0,allow_other"
        subprocess.run(["mount", "-it", "fuse", "-o", options, "stuck", self.path], pass_fds=[self.device], check=True)
        threading.Thread(target=self.serve, daemon=True).start()
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--force", "--lazy", "--no-canonicalize", self.path], check=True)
        os.close(self.device)

    def serve(self):
        answers = {self.INIT: struct.pack("II56x", 7, 31), self.OPEN: bytes(16)}
        while not self.is_being_closed:
            _, operation, request = struct.unpack_from("IIQ", os.read(self.device, 1 << 20))
            if operation == self.FLUSH:
                self.is_being_closed = True
                continue
            error = 0 if operation in answers else -errno.ENOSYS
            answer = answers.get(operation, b"")
            os.write(self.device, struct.pack("IiQ", 16 + len(answer), error, request) + answer)


@pytest.mark.slow
def test_a_users_pools_outlive_a_keeper_whose_job_hangs_while_it_exits(service):
    def tester(script):
        return service.shell(f"{SESSION} {script}", "tester")

    service.shell("loginctl enable-linger tester && systemctl start user@1000")
    home = Path("/home/tester")
    with StuckFile(home / "stuck") as stuck:
        tester("systemctl --user start bulkhead")
        script = f"import os; os.open({str(stuck.path)!r}, os.O_RDONLY); print(os.getpid(), flush=True); os._exit(0)"
        job = tester(f"bulkhead submit --output {home}/pid -- python3 -c {shlex.quote(script)}").strip()
        pid = read_pid(home / "pid")
        wait_until(lambda: stuck.is_being_closed)
        os.kill(int(tester("systemctl --user show -P MainPID bulkhead-pools")), signal.SIGKILL)
        assert json.loads(tester(f"bulkhead wait --json {job} || true"))["outcome"] == "lost"
        wait_until(lambda: f"process {pid} (python3, waiting in " in service.journal("_UID=1000"))
        assert "cgroup-v2" in tester("bulkhead status")
    tester("systemctl --user stop bulkhead")

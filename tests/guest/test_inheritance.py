"""What jobs inherit from their caller, and what they do not from the keeper."""

import json
from pathlib import Path

import pytest
from harness import Varlink, wait_until

# keyctl(2) and add_key(2) on x86-64. -3 is the session keyring, and -4 the user's.
KEYS = """import ctypes, sys
call = ctypes.CDLL(None).syscall
if sys.argv[1] == "add": assert call(248, b"user", b"s3cret", b"x", 1, int(sys.argv[2])) > 0
print(call(250, 0, -3, 0), call(250, 10, -3, b"user", b"s3cret", 0) > 0)"""


def test_each_job_has_a_keyring_of_its_own_with_its_users_keys(service):
    Path("/tmp/keys.py").write_text(KEYS)
    service.start()
    probes = [
        ("alice", "add -3"),
        ("bob", "look"),
        ("alice", "look"),
        ("alice", "add -4"),
        ("alice", "look"),
        ("bob", "look"),
    ]
    seen = [service.shell(f"bulkhead run -- python3 -S /tmp/keys.py {words}", user).split() for user, words in probes]
    assert [found for _, found in seen] == ["True", "False", "False", "True", "True", "False"]
    assert len({keyring for keyring, _ in seen}) == len(probes)


@pytest.mark.slow
def test_what_favours_the_keeper_or_the_caller_reaches_no_job(service):
    settings = ["IOSchedulingClass=realtime", "CPUSchedulingPolicy=fifo", "CPUSchedulingPriority=1", "Nice=-5"]
    service.override("bulkhead-pools", *settings, "AmbientCapabilities=CAP_NET_RAW", "SecureBits=no-setuid-fixup")
    probe = "sh -c 'ionice; chrt -p $$ | cut -d: -f2; nice; grep -E ^Cap[IPEA] /proc/self/status'"
    assert service.start().shell(f"bulkhead run -- {probe}", "alice") == service.shell(probe, "alice")
    assert service.shell(f"ionice -c1 chrt -f 1 bulkhead run -- {probe}") == service.shell(f"bulkhead run -- {probe}")


@pytest.mark.slow
def test_a_user_database_that_fails_for_a_moment_is_not_taken_at_its_word(service):
    request = json.dumps({"method": "io.bulkhead.Run", "parameters": {"argv": ["printenv", "HOME"]}})
    ask = f"""python3 -S -c 'import socket; s = socket.socket(1); s.connect("/run/bulkhead/bulkhead.sock")
s.send(b\"\"\"{request}\\0\"\"\"); print(s.recv(9999))'"""
    service.start()
    uid, group = (
        service.shell(f"getent {entry} | cut -d: -f3").strip() for entry in ("passwd alice", "group bulkhead")
    )
    as_alice = f"setpriv --reuid={uid} --regid={group} --clear-groups {ask}"
    Path("/etc/passwd").chmod(0)
    try:
        assert "/home/alice" not in service.shell(as_alice)
    finally:
        Path("/etc/passwd").chmod(0o644)
    assert "/home/alice" in service.shell(as_alice)


@pytest.mark.slow
def test_cpu_affinity_on_either_unit_sets_the_other_cpus_aside_also_over_an_upgrade(service):
    service.override("bulkhead", "CPUAffinity=0-2")
    service.override("bulkhead-pools", "CPUAffinity=1-3")
    service.start({"counted": {"cpu_count": 1}, "named": {"cpus": 3}, "shared": {}})
    keeper = service.pids()[1]
    service.shell("cp -p /usr/bin/bulkhead-keeper /usr/bin/new && mv /usr/bin/new /usr/bin/bulkhead-keeper")
    service.shell("systemctl restart bulkhead")
    wait_until(lambda: Path(f"/proc/{keeper}/exe").readlink().name == "bulkhead-keeper", "the new keeper")
    wait_until(lambda: service.attempt("bulkhead reload").returncode == 0)
    with Varlink("/run/bulkhead/bulkhead.sock") as connection:
        assert [pool["cpus"] for pool in connection.call("Status")["pools"]] == ["2", "3", "1"]

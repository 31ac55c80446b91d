"""Services in systemd's sandboxes, as the packaged daemon sees them: without any capability."""

from pathlib import Path

LEASE = "import bulkhead\nwith bulkhead.lease('main'): print('leased')"


def in_unit(service, settings, command):
    properties = " ".join(f"-p {setting}" for setting in settings)
    return service.attempt(f"systemd-run --quiet --wait --pipe --collect {properties} {command}")


def test_promise_8_a_hardened_unit_takes_a_lease_and_cannot_write_to_etc(service):
    service.start()
    strict = ["ProtectSystem=strict"]
    assert in_unit(service, strict, f'python3 -c "{LEASE}"').stdout == "leased\n"
    script = """bulkhead submit -- touch /etc/escaped; echo $?
        echo /etc/escaped | bulkhead batch -- touch; echo $?
        bulkhead run -- touch /etc/escaped; echo $?"""
    Path("/run/escape.sh").write_text(script)
    result = in_unit(service, strict, "sh /run/escape.sh")
    assert result.stdout.split() == ["125", "125", "1"] and result.stderr.count("spawn_for_sandboxes") == 2, result
    assert "Read-only file system" in result.stderr and not Path("/etc/escaped").exists()


def test_promise_8_other_users_sandboxes_are_seen_too(service):
    service.start()
    for setting, status in [
        ("Nice=1", 0),
        ("NoNewPrivileges=yes", 0),
        ("PrivateTmp=yes", 125),
        ("PrivateNetwork=yes", 125),
        ("SystemCallFilter=@system-service", 125),
    ]:
        result = in_unit(service, ["User=alice", setting], "bulkhead submit -- true")
        assert result.returncode == status, (setting, result)

"""`apt install` of this release's packages over those of the last, under running jobs."""

import os
from pathlib import Path

import pytest
from harness import read_pid, wait_until
from test_by_hand import SESSION

APT = "DEBIAN_FRONTEND=noninteractive apt-get install -qq -o Dpkg::Options::=--force-confold"
NEW = "/opt/bulkhead/bulkhead.deb /opt/bulkhead/bulkhead-bridge.deb"
RELEASED = "/opt/bulkhead/released-bulkhead.deb /opt/bulkhead/released-bulkhead-bridge.deb"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not Path(RELEASED.split()[0]).exists(), reason="needs the last release, which `./dev test --full` builds"
    ),
]


def is_renewed(keeper):
    return os.readlink(f"/proc/{keeper}/exe") == "/usr/bin/bulkhead-keeper"


def test_an_upgrade_keeps_the_jobs_of_the_systems_daemon_and_of_a_users(service, gate, tmp_path):
    def tester(script):
        return service.shell(f"{SESSION} {script}", "tester")

    version = service.shell("dpkg-query -Wf '${Version}' bulkhead")
    service.shell(f"{APT} --allow-downgrades {RELEASED}")
    service.start({"main": {"concurrency": 1, "cpus": 1, "memory": "100M"}})
    running = service.submit(f"-- sh -c 'echo before; echo $$ >{tmp_path}/pid; {gate.shell}; echo after; exit 7'")
    queued = int(service.shell("bulkhead submit -- echo queued", "alice"))
    read_pid(tmp_path / "pid")
    daemon, keeper = service.pids()

    service.shell("loginctl enable-linger tester && systemctl start user@1000")
    tester("systemctl --user start bulkhead")
    own = tester("bulkhead submit -- sh -c 'until [ -e ~/go ]; do sleep 0.5; done; echo own'").strip()
    own_keeper = int(tester("systemctl --user show -P MainPID bulkhead-pools"))

    service.shell(f"{APT} {NEW}")
    assert service.shell("dpkg-query -Wf '${Version} ' bulkhead bulkhead-bridge").split() == [version, version]
    wait_until(lambda: is_renewed(keeper) and service.pids()[1] == keeper, "the new keeper")
    assert service.pids()[0] != daemon and service.json("status")["version"] == version
    assert service.json(f"show {running}")["state"] == "running"
    gate.open()
    assert service.finish(running)["exit_code"] == 7 and service.shell(f"bulkhead logs {running}") == "before\nafter\n"
    assert service.shell(f"bulkhead logs -f {queued}", "alice") == "queued\n"

    # A package cannot restart users' own daemons.
    assert tester("bulkhead run -- echo old") == "old\n"
    assert "`systemctl --user restart bulkhead`" in tester("bulkhead status")
    tester("systemctl --user restart bulkhead")
    wait_until(lambda: is_renewed(own_keeper), "the user's new keeper")
    assert "restart" not in tester("bulkhead status")
    assert tester(f"touch ~/go && bulkhead logs -f {own}") == "own\n"
    tester("systemctl --user stop bulkhead")

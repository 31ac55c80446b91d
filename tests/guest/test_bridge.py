"""The package bulkhead-bridge and its unit, set up as docs/cluster.md says."""

from pathlib import Path

import pytest
from harness import wait_until

PACKAGE = Path("/opt/bulkhead/bulkhead-bridge.deb")


@pytest.mark.slow
@pytest.mark.skipif(not PACKAGE.exists(), reason="the bridge is packaged for Debian 12; it runs in that guest")
def test_the_unit_runs_jobs_as_its_user_and_leaves_them_running(service):
    client = "bulkhead --nats nats://127.0.0.1 --creds /etc/bulkhead/nats.creds"
    assert "from the package bulkhead-bridge" in service.attempt(f"{client} status").stderr
    service.start().shell(
        f"""set -e
        dpkg -i {PACKAGE}
        install -d -o nats -g nats /var/lib/nats
        echo 'jetstream {{ store_dir: /var/lib/nats, max_file_store: 4G }}' >>/etc/nats-server.conf
        echo 'authorization {{ user: bulkhead, password: hush, timeout: 60 }}' >>/etc/nats-server.conf
        (umask 077; echo bulkhead:hush >/etc/bulkhead/nats.creds)
        echo 'OPTIONS={client.partition(" ")[2]} --user alice --pool main' >>/etc/default/bulkhead-bridge
        systemctl start nats-server
        systemctl enable --now bulkhead-bridge"""
    )
    try:
        wait_until(lambda: "is ready" in service.journal("-u bulkhead-bridge"))
        script = "id -un; pwd; until [ -e /tmp/go ]; do sleep 1; done"
        job = service.shell(f"{client} submit --retries 1 -- sh -c '{script}'").strip()
        wait_until(lambda: service.shell(f"{client} logs {job}"))
        service.shell(f"dpkg -i {PACKAGE} && touch /tmp/go")
        assert service.shell(f"{client} logs -f {job}") == "alice\n/home/alice\n"
        assert "bulkhead_cluster_up 1" in service.shell("curl -s http://127.0.0.1:9833/metrics")
    finally:
        service.shell("dpkg -P bulkhead-bridge && systemctl stop nats-server && rm /etc/bulkhead/nats.creds")
    assert service.show("ActiveState", "bulkhead-bridge") == "inactive"
    assert service.shell("find /etc -name '*bulkhead-bridge*'") == ""

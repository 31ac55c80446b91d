"""Servers with settings of their own, and servers that are away."""

import os
import re
import subprocess

import pytest
from cluster import SERVER, Wire, needs_bridge, server_can_sync
from harness import ROOT, wait_until

pytestmark = needs_bridge


def test_the_manuals_configurations_load_and_sync_every_write(folder):
    if not server_can_sync():
        pytest.skip("needs nats-server 2.10; ./dev test --full has it")
    manual = (ROOT / "docs/cluster.md").read_text()
    subprocess.run(["sh", "-ec", re.search(r"openssl req.*?\n(?=```)", manual, re.S)[0]], cwd=folder, check=True)
    (folder / "nats.creds").write_text("bulkhead:hush\n")
    texts = re.findall(r"/etc/nats-server\.conf (<<END\n.*?\nEND\n)", manual, re.S)
    assert len(texts) == 2
    for text in texts:
        assert "sync_interval: always" in text
        script = f"password=hush; cat >conf {text.replace('/etc', str(folder))}{SERVER} -t -c conf"
        subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


@pytest.mark.parametrize("limit", [64 << 10, 2 << 10])
def test_messages_follow_the_servers_max_payload(clusters, limit):
    cluster = clusters(settings=f"max_payload: {limit}")
    cluster.host("a")
    # A control character takes six bytes in a message, and each backslash of the command two.
    script = f"seq {limit // 2}; head -c {limit} /dev/zero | tr '\\0' '\\1'"
    job = cluster.submit("--", "sh", "-c", script, "\\" * 500)
    assert cluster.ok("logs", "-f", job) == subprocess.check_output(["sh", "-c", script], text=True)
    assert cluster.client("wait", cluster.submit("--", "/" + "\\" * 600)).returncode in (126, 127)

    fitting = "x" * (limit - 400)
    assert cluster.ok("logs", "-f", cluster.submit("--stdin", "--", "cat", input=fitting)) == fitting
    for words, stdin in [(["--stdin", "--", "cat"], "x" * limit), (["--", "echo", "x" * limit], "")]:
        result = cluster.client("submit", *words, input=stdin)
        assert result.returncode == 125 and "max_payload" in result.stderr and "may have been" not in result.stderr
    assert cluster.json("list") == []


def test_a_log_follows_its_streams_own_limit(cluster):
    cluster.host("a")
    wire = Wire(cluster.address)
    config = wire.request("$JS.API.STREAM.INFO.BULKHEAD_LOGS")["config"]
    wire.request("$JS.API.STREAM.UPDATE.BULKHEAD_LOGS", {**config, "max_msg_size": 4000})
    assert cluster.ok("logs", "-f", cluster.submit("--", "seq", 3000)).split() == [str(n + 1) for n in range(3000)]


def test_a_bridge_changes_only_the_settings_that_it_is_given(cluster):
    host = cluster.host("a")
    host.bridge.kill()
    wire, queue = Wire(cluster.address), "BULKHEAD_QUEUE_main"

    def settings():
        subjects = f"$JS.API.STREAM.INFO.{queue}", f"$JS.API.CONSUMER.INFO.{queue}.bridges"
        return [wire.request(subject)["config"] for subject in subjects]

    stream, consumer = settings()
    own = {"description": 'the "main" one', "max_msg_size": 500_000, "duplicate_window": 10**9, "deny_purge": True}
    wire.request(f"$JS.API.STREAM.UPDATE.{queue}", {**stream, **own})
    request = {"stream_name": queue, "config": {**consumer, "description": "ours", "max_ack_pending": 5000}}
    wire.request(f"$JS.API.CONSUMER.DURABLE.CREATE.{queue}.bridges", request)
    stream, consumer = settings()
    cluster.bridge(host, "a", "--queue", 7, "--host-timeout", "30s").start()
    assert settings() == [{**stream, "max_msgs": 1007}, {**consumer, "ack_wait": 10 * 10**9}]


def test_a_command_waits_for_a_server_that_is_away_at_its_start(cluster):
    cluster.host("a")
    cluster.servers[0].kill()
    clients = [cluster.spawn("submit", "--", "echo", "late"), cluster.spawn("status")]
    wait_until(lambda: all(len(os.listdir(f"/proc/{client.pid}/task")) > 1 for client in clients), "libnats to start")
    result = cluster.client("wait", "--nats", f"nats://me:hush@{cluster.ip}:14222", "--timeout", "200ms", 1)
    assert result.returncode == 124 and f"cannot connect to NATS at {cluster.ip}:14222" in result.stderr
    assert "hush" not in result.stderr
    cluster.servers[0].start()
    assert [client.wait() for client in clients] == [0, 0]
    assert cluster.ok("logs", "-f", int(clients[0].stdout.read())) == "late\n"


@pytest.mark.slow
def test_a_pool_whose_queue_cannot_be_made_holds_up_no_other(clusters, start):
    cluster = clusters(servers=3)
    host = start({"main": {}, "added": {}})
    cluster.bridge(host, "a").start()
    wait_until(lambda: cluster.hosts()["a"]["free_slots"])
    cluster.bridges[0].kill()
    cluster.servers[2].process.terminate()
    cluster.servers[2].process.wait()
    cluster.bridge(host, "a", pools=["added", "main"]).start()
    cluster.ok("wait", cluster.submit("-p", "main", "--", "true"))
    wait_until(lambda: "need three servers" in cluster.ok("status"))
    assert "need three servers" in cluster.client("submit", "-p", "added", "--", "true").stderr
    cluster.servers[2].start()
    wait_until(lambda: all(pool["held"] is None for pool in cluster.hosts()["a"]["pools"]))
    cluster.ok("wait", cluster.submit("-p", "added", "--", "true"))


@pytest.mark.slow
def test_a_cluster_of_two_servers_is_named_as_the_cause(clusters, daemon):
    cluster = clusters(servers=2)
    bridge = cluster.bridge(daemon, "a").launch()
    wait_until(lambda: "three servers" in bridge.log)
    result = cluster.client("submit", "--", "true")
    assert result.returncode == 125 and "three servers" in result.stderr

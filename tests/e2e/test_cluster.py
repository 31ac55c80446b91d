"""The client's commands on a cluster."""

import base64
import os
import pwd
import re
import urllib.request

import pytest
from cluster import Wire, needs_bridge
from harness import loopback, wait_until

pytestmark = needs_bridge


def test_a_job_reads_as_a_local_one_does(cluster):
    host = cluster.host("a.example")
    command = ["--stdin", "--", "sh", "-c", r"cat; printf '\0\377' >&2; exit 7"]
    local, job = host.submit(*command, input="in\n"), cluster.submit(*command, input="in\n")
    assert cluster.client("wait", job).returncode == 7
    assert cluster.ok("logs", job, text=False) == cluster.ok("logs", text=False) == b"in\n\0\xff"
    ours, theirs = cluster.show(job), host.finish(local)
    assert ours.keys() == theirs.keys() and ours["host"] == "a.example"
    varying = re.compile("id|host|.*_at|.*_seconds|peak_memory_bytes")
    assert [name for name in ours if ours[name] != theirs[name] and not varying.fullmatch(name)] == []
    assert re.search(r"^host +a\.example$", cluster.ok("show"), re.MULTILINE)
    assert cluster.json("list") == [] and cluster.json("list", "--all") == [ours]
    assert re.search(rf"^{job} +main .* failed \(7\) .* a\.example +sh -c", cluster.ok("list", "-a"), re.MULTILINE)

    for words, status in [(["--timeout", "50ms", "--", "sleep", "600"], 124), (["--", "/absent"], 127)]:
        assert cluster.client("wait", cluster.submit(*words)).returncode == status
    assert cluster.client("wait", job, cluster.submit("--", "true")).returncode == 123
    assert len(cluster.json("list", "--outcome", "timed_out")) == 1
    for name in ("show", "wait", "logs", "cancel"):
        result = cluster.client(name, 99999)
        assert result.returncode == 125 and "no job 99999" in result.stderr


def test_the_callers_environment_and_folder_stay_here(cluster):
    cluster.host("a")
    job = cluster.submit("--", "sh", "-c", "pwd; env", env={**cluster.env, "SECRET": "hush"})
    lines = cluster.ok("logs", "-f", job).splitlines()
    assert lines[0] == pwd.getpwuid(os.geteuid()).pw_dir and not any("hush" in line for line in lines)
    assert {"BULKHEAD_HOST=a", f"BULKHEAD_CLUSTER_JOB_ID={job}"} <= set(lines)


def test_what_cannot_work_is_refused_by_name(cluster):
    host = cluster.host("a", pool={"timeout": "1min"})
    for words, name in [
        (["submit", "--after", "1", "--", "true"], "--after"),
        (["submit", "--output", "file", "--", "true"], "--output"),
        (["submit", "--priority", "1", "--", "true"], "--priority"),
        (["submit", "-p", "mian", "--", "true"], "did you mean 'main'"),
        (["submit", "--slots", "2", "--", "true"], "--slots"),
        (["list", "--batch", "1"], "--batch"),
        (["--nats", cluster.url, "run", "--", "true"], "run does not work with --nats"),
        (["rerun", "1"], "rerun does not work"),
        (["status", "--nats", cluster.url, "--socket", host.socket], "keep one"),
    ]:
        result = cluster.client(*words)
        assert result.returncode == 125 and name in result.stderr, result
    result = cluster.client("submit", "--stdin", "--", "cat", input="x" * (1 << 20))
    assert result.returncode == 125 and "size limit" in result.stderr
    assert cluster.json("list", "--all") == []

    result = cluster.client("wait", cluster.submit("--timeout", "1h", "--", "true"))
    assert result.returncode == 126 and "host a: a timeout of 1h" in result.stderr
    assert "daemon_pid" in cluster.json("status", "--socket", host.socket)
    assert cluster.ok("run", "--", "echo", "here", env={**host.env, **cluster.env}) == "here\n"


def test_work_flows_to_the_hosts_that_are_free(cluster, gates):
    address = loopback()
    busy, paused, free = cluster.host("busy"), cluster.host("paused"), cluster.host("free", "--metrics", address)
    local, gate = next(gates), next(gates)
    busy.submit_many(2, argv=local.command)
    paused.ok("pause", "main")
    jobs = [cluster.submit("--", *gate.command) for _ in range(5)]

    def places():
        return sorted(job["host"] or "" for job in cluster.json("list"))

    wait_until(lambda: places() == ["", "", "", "free", "free"])
    wait_until(lambda: [host["free_slots"] for host in cluster.hosts().values()] == [0, 0, 0])
    assert re.search(r"^paused +main +0/2 .* ago +the pool is paused$", cluster.ok("status"), re.MULTILINE)
    assert busy.pool()["queued"] == paused.pool()["queued"] == free.pool()["queued"] == 0
    local.open()
    wait_until(lambda: places() == ["", "busy", "busy", "free", "free"])
    wait_until(lambda: re.search(r"^main +3 +4/6 +1/100000$", cluster.ok("status"), re.MULTILINE))
    gate.open()
    cluster.ok("wait", *jobs)

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    wanted = ['host_free_slots{host="busy",pool="main"} 2', 'host_last_heard_timestamp_seconds{host="paused"} ']
    wait_until(lambda: all(line in opener.open(f"http://{address}/metrics").read().decode() for line in wanted))


def test_a_host_takes_nothing_while_a_local_job_gathers_slots(cluster, gate):
    host = cluster.host("a", pool={"concurrency": 3})
    host.submit("--", *gate.command)
    host.submit("--slots", 3, "--", "true")
    job = cluster.submit("--", "true")
    wait_until(lambda: cluster.hosts()["a"]["free_slots"] == 0)
    assert cluster.show(job)["host"] is None and host.pool()["queued"] == 1
    gate.open()
    cluster.ok("wait", job)


def test_the_queue_is_bounded_and_its_jobs_can_be_cancelled_or_expire(cluster, gate, folder):
    host = cluster.host("a", "--queue", 3, pool={"concurrency": 1})
    running = cluster.submit("--", *gate.command)
    queued = [cluster.submit("--", "touch", folder / "ran") for _ in range(2)]
    result = cluster.client("submit", "--", "true")
    assert result.returncode == 75 and "is full" in result.stderr
    assert cluster.client("wait", "--timeout", "50ms", queued[0]).returncode == 124

    assert [job["outcome"] for job in cluster.json("cancel", queued[0], queued[0])] == ["cancelled"] * 2
    late = cluster.submit("--queue-timeout", "50ms", "--", "touch", folder / "ran")
    assert cluster.client("wait", late).returncode == 75
    host.wait_for(running=1)
    assert cluster.ok("cancel", "-p", "main") == "cancelled 2 jobs\n"
    assert [cluster.client("wait", job).returncode for job in (running, *queued)] == [143] * 3
    cluster.ok("wait", cluster.submit("--", "true"))
    assert not (folder / "ran").exists()


def test_a_key_makes_one_job_of_many_submissions(cluster, gate):
    cluster.host("a")
    clients = [cluster.spawn("submit", "--key", "nightly", "--", *gate.command) for _ in range(6)]
    (job,) = {int(client.communicate()[0]) for client in clients}
    assert [listed["id"] for listed in cluster.json("list", "--key", "nightly")] == [job]
    gate.open()
    cluster.ok("wait", job)
    assert cluster.submit("--key", "nightly", "--", "true") != job


def test_a_key_warns_of_any_difference_from_its_job(cluster, gate):
    cluster.host("a")
    command = ["--", "sh", "-c", gate.shell, "x" * 600]
    job = cluster.submit("--key", "k", *command, "a")
    assert cluster.client("submit", "--key", "k", *command, "a").stderr == ""
    for words in ([*command, "b"], ["--stdin", *command, "a"], ["--timeout", "1h", *command, "a"]):
        result = cluster.client("submit", "--key", "k", *words, input="in")
        assert int(result.stdout) == job and "its command or options differ" in result.stderr


def order_of(wire, job):
    stored = wire.request("$JS.API.STREAM.MSG.GET.BULKHEAD_QUEUE_main", {"last_by_subj": f"bulkhead.queue.main.{job}"})
    return base64.b64decode(stored["message"]["data"])


def wait_until_empty(wire):
    wait_until(lambda: wire.request("$JS.API.STREAM.INFO.BULKHEAD_QUEUE_main")["state"]["messages"] == 0)


def test_an_order_that_comes_again_starts_nothing(cluster, gate, folder):
    hosts = [cluster.host(name, "--host-timeout", "1s") for name in "ab"]
    job = cluster.submit("--", "sh", "-c", f"echo ran >>{folder}/runs; {gate.shell}")
    wire, subject = Wire(cluster.address), f"bulkhead.queue.main.{job}"
    order = order_of(wire, job)
    for body in (order, order, b"not an order"):
        wire.request(subject, body)
    gate.open()
    cluster.ok("wait", job)
    wire.request(subject, order)
    wait_until_empty(wire)
    assert (folder / "runs").read_text() == "ran\n"
    assert sum(len(host.json("list", "--all")) for host in hosts) == 1


def test_the_bridge_mends_a_queue_that_has_lost_its_consumer_or_kept_an_old_order(cluster, gate, folder):
    host = cluster.host("a", "--host-timeout", "1s")
    job = cluster.submit("--", "sh", "-c", f"echo ran >>{folder}/runs; {gate.shell}")
    wire, subject = Wire(cluster.address), f"bulkhead.queue.main.{job}"
    order = order_of(wire, job)
    host.wait_for(running=1)
    wire.request("$JS.API.CONSUMER.DELETE.BULKHEAD_QUEUE_main.bridges")
    cluster.ok("wait", cluster.submit("--", "true"))
    gate.open()
    cluster.ok("wait", job)
    host.ok("pause", "main")
    for _ in range(3):
        wire.request(subject, order)
    wait_until_empty(wire)
    assert (folder / "runs").read_text() == "ran\n"


def test_a_job_that_a_full_history_has_forgotten_is_not_started_again(cluster, gate, folder):
    first = cluster.host("a", "--host-timeout", "1s")
    job = cluster.submit("--", "sh", "-c", f"echo ran >>{folder}/runs; {gate.shell}")
    wait_until(lambda: (folder / "runs").exists() and cluster.json("status")["pools"][0]["running"])
    first.bridge.kill()
    wire = Wire(cluster.address)
    config = wire.request("$JS.API.STREAM.INFO.BULKHEAD_HISTORY")["config"]
    wire.request("$JS.API.STREAM.UPDATE.BULKHEAD_HISTORY", {**config, "max_bytes": 50_000})
    for _ in range(60):
        wire.request("bulkhead.history.filler", b"x" * 1000)
    cluster.host("b", "--host-timeout", "1s")
    assert cluster.finish(job)["outcome"] == "lost" and (folder / "runs").read_text() == "ran\n"


def test_retries_and_the_fallback_are_in_the_log(cluster):
    cluster.host("a", pool={"fallback": {"command": ["echo", "instead"], "when": ["failed"]}})
    job = cluster.submit("--retries", 1, "--", "sh", "-c", "echo try; exit 3")
    expected = "try\n--- bulkhead: attempt 2 ---\ntry\n--- bulkhead: the fallback ---\ninstead\n"
    assert cluster.ok("logs", "-f", job) == expected
    assert {"attempts": 2, "degraded": True, "exit_code": 0}.items() <= cluster.show(job).items()


@pytest.mark.slow
def test_a_long_log_is_cut_as_on_its_host_and_says_so(cluster, gates):
    host = cluster.host("a")
    first, second = next(gates), next(gates)
    job = cluster.submit("--", "sh", "-c", f"seq 700000; {first.shell}; seq 2000000; echo end; {second.shell}")
    start = wait_until(lambda: "the rest follows" in (result := cluster.client("logs", job)).stderr and result.stdout)
    first.open()
    second.open()
    whole = cluster.client("logs", "-f", job)
    assert whole.stdout.startswith(start) and whole.stdout.endswith("\n2000000\nend\n")
    dropped = sum(map(int, re.findall(r"\((\d+) bytes\) of output dropped", whole.stderr)))
    assert dropped > 0 and dropped + len(whole.stdout) == cluster.show(job)["output_bytes"]
    assert whole.stdout.endswith(host.ok("logs")[-(1 << 20) :])

    script = f"bulkhead logs {job} | head -1; echo ${{PIPESTATUS[0]}}"
    assert cluster.shell(script).stdout == "1\n141\n"
    Wire(cluster.address).request("$JS.API.STREAM.PURGE.BULKHEAD_LOGS")
    assert f"({cluster.show(job)['output_bytes']} bytes) of output dropped" in cluster.client("logs", job).stderr


def test_without_a_host_the_client_says_what_is_missing(cluster):
    cluster.servers[0].wait_until_ready()
    assert "start bulkhead-bridge" in cluster.client("submit", "--", "true").stderr
    assert cluster.json("status")["hosts"] == cluster.json("list", "--all") == []

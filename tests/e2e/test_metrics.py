"""/metrics, and the shipped rules in a real Prometheus."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import urllib.request

import pytest
from harness import ROOT, loopback, needs_cgroups, wait_until

needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus; it runs on the host")


@pytest.fixture
def daemon(start):
    return start({"main": {"concurrency": 1, "queue": 1, "alert_after": "100ms"}}, metrics=loopback())


@needs_prometheus
def test_promtool_accepts_the_page(daemon):
    daemon.ok("run", "--", "true")
    result = subprocess.run(["promtool", "check", "metrics"], input=daemon.scrape(), text=True, capture_output=True)
    assert result.returncode == 0, result


def test_known_series_exist_at_zero(daemon):
    for name in ("jobs_running", "jobs_queued", "job_wait_seconds_count", "job_run_seconds_count", "alert_active"):
        assert daemon.metric(name, pool="main") == 0
    assert daemon.metric("jobs_finished_total", pool="main", outcome="timed_out") == 0
    assert daemon.metric("jobs_rejected_total", pool="main", reason="queue_full") == 0
    assert daemon.metric("pool_cpu_seconds_total", pool="main") == 0
    assert daemon.metric("pool_slots") == daemon.metric("build_info") == 1


def test_the_figures_follow_the_jobs(daemon, gate):
    daemon.client("run", "--", "false")
    for _ in range(3):
        daemon.client("submit", "--", *gate.command)
    for name in ("jobs_running", "jobs_queued", "job_run_seconds_count"):
        assert daemon.metric(name) == 1
    assert daemon.metric("jobs_finished_total", outcome="failed") == 1
    assert daemon.metric("jobs_rejected_total", reason="queue_full") == 1
    assert daemon.metric("pool_cpu_seconds_total") > 0 and daemon.metric("pool_oldest_wait_seconds") > 0


@needs_cgroups
def test_throttling_and_pressure_are_measured(start):
    daemon = start({"main": {"cpu_quota": "5%"}}, metrics=loopback())
    daemon.submit("--timeout", "1min", "--", "sh", "-c", "while :; do :; done")
    wait_until(lambda: daemon.metric("pool_cpu_throttled_seconds_total") > 0)
    wait_until(lambda: daemon.metric("pool_pressure_seconds_total", resource="cpu", extent="some") > 0)


def test_idle_scrapers_delay_neither_jobs_nor_scrapes(daemon):
    host, port = daemon.json("status")["metrics"].split(":")
    with contextlib.ExitStack() as stack:
        for _ in range(12):
            stack.enter_context(socket.create_connection((host, int(port))))
        daemon.ok("run", "--", "true")
        assert daemon.metric("jobs_finished_total", outcome="succeeded") == 1


def test_a_keeper_that_does_not_answer_shows_as_down_beside_all_other_series(daemon, gate):
    for _ in range(2):
        daemon.submit("--", *gate.command)
    wait_until(lambda: daemon.alert("starvation"))
    keeper = daemon.keeper()
    os.kill(keeper, signal.SIGSTOP)
    try:
        assert daemon.metric("keeper_up") == 0 and daemon.metric("alert_active", kind="starvation") == 1
        assert "does not answer" in daemon.ok("status") and daemon.client("doctor").returncode == 1
        wait_until(lambda: f"the keeper (pid {keeper}) does not answer" in daemon.log)
    finally:
        os.kill(keeper, signal.SIGCONT)
    wait_until(lambda: daemon.metric("keeper_up") == 1)


def test_an_address_that_is_set_must_bind(daemon, prepare):
    second = prepare(metrics=daemon.json("status")["metrics"])
    result = subprocess.run(second.command, capture_output=True, text=True)
    assert result.returncode == 1 and "cannot serve metrics" in result.stderr


@needs_prometheus
def test_the_rules_pass_their_own_tests():
    result = subprocess.run(
        ["promtool", "test", "rules", ROOT / "tests/e2e/rules.yaml"], text=True, capture_output=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@needs_prometheus
def test_a_real_prometheus_fires_the_starvation_rule(daemon, gate, folder):
    target = {"job_name": "bulkhead", "static_configs": [{"targets": [daemon.json("status")["metrics"]]}]}
    settings = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "scrape_configs": [target]}
    (folder / "prometheus.yaml").write_text(
        json.dumps({**settings, "rule_files": [f"{ROOT}/etc/prometheus-rules.yaml"]})
    )
    address = loopback()
    flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    daemon.children.append(subprocess.Popen(["prometheus", *flags], cwd=folder, stderr=subprocess.DEVNULL))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def firing():
        with contextlib.suppress(OSError), opener.open(f"http://{address}/api/v1/alerts") as reply:
            return [alert["labels"] for alert in json.load(reply)["data"]["alerts"] if alert["state"] == "firing"]

    for _ in range(2):
        daemon.submit("--", *gate.command)
    assert [(labels["alertname"], labels["pool"]) for labels in wait_until(firing)] == [("BulkheadStarvation", "main")]

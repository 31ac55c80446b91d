"""top, timeline and doctor."""

import json
import os
import signal
from xml.etree import ElementTree

import pytest
from harness import ALICE, Terminal, needs_root, wait_until

MARKUP = "</title><script>alert(1)</script>&\x1b[2J\uffff"


def test_top_fits_80_by_24_follows_the_daemon_and_quits(start, gate, folder):
    daemon = start({"thumbnails": {"concurrency": 2, "alert_after": "100ms"}, "reports": {}})
    with Terminal(folder / "tmux", daemon.env, "bulkhead", "top") as terminal:
        terminal.wait_for("NO ALERTS")
        for _ in range(3):
            daemon.submit("-p", "thumbnails", "--", "env", "X=\x1b[2J", "Y=" + "y" * 80, *gate.command)
        terminal.wait_for(
            "starvation in thumbnails", "###### 2/2", "reports", "I/O", "Next: cancel", "\\x1b[2J", "y>", "q quits"
        )
        terminal.tmux("send-keys", "q")
        wait_until(lambda: terminal.tmux("has-session").returncode != 0)


def test_top_without_a_terminal_prints_one_frame(daemon):
    assert "...... 0/2" in daemon.ok("top")


def shapes(picture, name):
    return list(ElementTree.fromstring(picture).iter(f"{{http://www.w3.org/2000/svg}}{name}"))


def test_the_timeline_colours_batches_and_keeps_commands_as_text(start):
    daemon = start({"main": {"concurrency": 2}, "other": {}}, default_pool="main")
    for _ in range(2):
        daemon.ok("batch", "-q", "--", "true", MARKUP, input="a\nb\nc\n")
    daemon.ok("run", "-p", "other", "--", "true")
    picture = daemon.ok("timeline", "-p", "main")
    jobs = [box for box in shapes(picture, "rect") if len(box)]
    assert len(jobs) == 6 and len({box.get("fill") for box in jobs}) == 2
    assert all("<script>alert(1)" in box[0].text for box in jobs) and shapes(picture, "script") == []
    assert "pool other" not in picture and "pool other" in daemon.ok("timeline")


def legend_of(picture):
    """Each key's meaning and colour."""
    parts = list(ElementTree.fromstring(picture))
    is_key = [part.get("width") == part.get("height") == "10.0" and not len(part) for part in parts]
    return {parts[place + 1].text: part.get("fill") for place, part in enumerate(parts) if is_key[place]}


def test_the_timeline_names_the_largest_batches_and_gives_each_colour_one_meaning(daemon):
    for size in range(1, 10):
        daemon.ok("batch", "--", "true", f"size{size}", input="x\n" * size)
    picture = daemon.ok("timeline")
    legend = legend_of(picture)
    assert len(set(legend.values())) == len(legend)
    for size in range(1, 10):
        key = next((key for key in legend if f": {size} job" in key), "3 other batches")
        colours = {box.get("fill") for box in shapes(picture, "rect") if len(box) and f"size{size}" in box[0].text}
        assert colours == {legend[key]} and key.startswith("batch") == (size > 3)


def test_the_timeline_calls_only_failures_failed(start, gate):
    daemon = start({"main": {"concurrency": 1}})
    daemon.client("run", "--", "false")
    cancelled = daemon.submit("--", *gate.command)
    skipped = daemon.submit("--after", cancelled, "--", "true")
    daemon.client("run", "--queue-timeout", "1ms", "--", "true")
    daemon.ok("cancel", cancelled)
    daemon.finish(skipped)
    labels = {label.text for label in shapes(daemon.ok("timeline"), "text")}
    assert {"1 failed", "1 cancelled", "1 skipped", "1 expired"} <= labels


def test_the_timeline_of_nothing_says_so_and_of_an_unknown_pool_fails(daemon):
    daemon.ok("run", "--", "true")
    assert shapes(daemon.ok("timeline", "--since", "1us"), "text")[0].text.startswith("No jobs since")
    assert daemon.client("timeline", "-p", "mian").returncode == 125


@pytest.mark.slow
def test_the_timeline_does_not_grow_with_the_number_of_jobs(daemon):
    daemon.ok("batch", "--", "true", input="x\n" * 5000)
    picture = daemon.ok("timeline")
    assert shapes(picture, "text")[0].text.startswith("5000 jobs") and len(picture) < 50_000


def test_doctor_probes_each_idle_pool_and_leaves_a_full_one_alone(start, gate):
    daemon = start({"idle": {}, "full": {"concurrency": 1}})
    daemon.submit("-p", "full", "--", *gate.command)
    checks = {check["check"]: check for check in daemon.json("doctor")}
    assert {"kernel", "cgroups", "delegation", "PSI", "SMT"} <= set(checks)
    assert checks["pool idle"]["detail"] == f"a probe job ran on CPUs {daemon.pool('idle')['cpus']}"
    assert "not probed" in checks["pool full"]["detail"]


def faults_of(daemon, **options):
    result = daemon.client("doctor", "--json", **options)
    assert result.returncode == 1, result
    return {check["check"]: check for check in json.loads(result.stdout) if check["result"] == "fault"}


def test_doctor_without_a_daemon_fails_and_gives_the_cure(prepare):
    assert "bulkhead" in faults_of(prepare())["daemon"]["cure"]


def test_doctor_fails_while_a_pool_turns_all_jobs_away(start):
    daemon = start({"main": {"breaker": {"min_jobs": 1}}})
    daemon.client("run", "--", "false")
    wait_until(lambda: daemon.alert("circuit_open"))
    assert "circuit_open" in faults_of(daemon)


@needs_root
def test_doctor_reads_a_plain_users_configuration(prepare, folder):
    (folder / "bulkhead").mkdir()
    (folder / "bulkhead/bulkhead.yaml").write_text("polls: {}")
    daemon = prepare()
    faults = faults_of(daemon, user=ALICE, env={**daemon.env, "XDG_CONFIG_HOME": str(folder)})
    assert "polls" in faults["configuration"]["detail"]


@pytest.mark.slow
def test_doctor_does_not_hang_with_the_keeper(daemon):
    keeper = daemon.call("Status")["keeper_pid"]
    os.kill(keeper, signal.SIGSTOP)
    try:
        assert faults_of(daemon).keys() & {"pool main", "keeper"}
    finally:
        os.kill(keeper, signal.SIGCONT)

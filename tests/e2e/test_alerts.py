"""Each kind of alert for real, and how alerts reach the operator."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import CPUS, children_of, loopback, needs_cgroups, needs_two_cpus, spawners_of, wait_until

SPIN = ["timeout", "120", "sh", "-c", "while :; do :; done"]
ESCAPES = "\x1b[2J\x9b<script>&\n"


def test_starvation_names_the_holders_everywhere_and_clears_by_itself(start, gate, folder):
    hook = ["sh", "-c", f"cat >{folder}/draft; mv {folder}/draft {folder}/hooked"]
    daemon = start({"main": {"concurrency": 2, "alert_after": "200ms"}}, metrics=loopback(), on_alert=hook)
    events = daemon.spawn("events", "--json")
    events.stdout.readline()
    holders = [daemon.submit("--", *gate.command) for _ in range(2)]
    starved = daemon.submit("--", "true")

    alert = wait_until(lambda: daemon.json("alerts"))[0]
    assert (alert["kind"], alert["pool"], alert["holders"]) == ("starvation", "main", holders)
    assert f"job {starved} has waited" in alert["message"] and "bulkhead cancel" in alert["next_step"]
    assert daemon.metric("alert_active", kind="starvation") == 1
    wait_until((folder / "hooked").exists)
    assert json.loads((folder / "hooked").read_text())["holders"] == holders

    gate.open()
    kinds = []
    while "alert_cleared" not in kinds:
        kinds.append(json.loads(events.stdout.readline())["event"])
    assert kinds.count("alert_raised") == 1
    assert daemon.json("alerts") == [] and daemon.metric("alert_active", kind="starvation") == 0
    wait_until(lambda: "starvation alert of pool 'main' cleared" in daemon.log)
    assert daemon.times_logged("starvation alert:") == 1


@needs_cgroups
def test_an_alert_says_whether_holders_compute_or_are_blocked(start, gate):
    daemon = start({"main": {"concurrency": 2, "alert_after": "100ms"}})
    for command in (SPIN, gate.command, ["true"]):
        daemon.submit("--", *command)
    wait_until(
        lambda: [job["activity"] for job in (daemon.alert("starvation") or {}).get("jobs", [])]
        == ["computing", "blocked"]
    )


def test_contention_says_how_far_the_batch_is_and_who_is_in_its_way(start, gates, folder):
    daemon = start({"main": {"concurrency": 1, "alert_after": "200ms"}})
    ninth, other = next(gates), next(gates)
    (folder / "items").write_text("true\n" * 8 + f"touch ninth; {ninth.shell}\ntrue\n")
    with open(folder / "items") as items:
        batch = daemon.spawn("batch", "--", "sh", "-c", stdin=items)
    wait_until((folder / "ninth").exists)
    holder = daemon.submit("--priority", 1, "--", *other.command)
    ninth.open()
    alert = wait_until(lambda: daemon.alert("contention"))
    assert "9 of 10 items done" in alert["message"] and alert["holders"] == [holder]
    assert daemon.alert("starvation") is None
    other.open()
    assert batch.wait() == 0 and daemon.json("alerts") == []


def test_an_alert_that_a_crash_ends_stays_in_the_history(start):
    daemon = start({"main": {"breaker": {"min_jobs": 1}}})
    daemon.client("run", "--", "false")
    daemon.call("AlertHistory")  # A read commits what came before it.
    daemon.crash()
    (span,) = daemon.start().call("AlertHistory")["alerts"]
    assert span["kind"] == "circuit_open" and span["until"] > span["since"]


def test_saturation_comes_when_a_pool_keeps_rejecting(start, gate):
    daemon = start({"main": {"concurrency": 1, "queue": 0, "alert_after": "500ms"}})
    holder = daemon.submit("--", *gate.command)
    alert = wait_until(lambda: daemon.client("run", "--", "true").returncode == 75 and daemon.alert("saturation"))
    assert alert["holders"] == [holder]
    wait_until(lambda: daemon.alert("saturation") is None)


def pressure_with(daemon, cause):
    return wait_until(lambda: (alert := daemon.alert("pressure")) and cause in alert["message"] and alert, cause)


@needs_cgroups
@pytest.mark.alone
def test_pressure_from_the_pools_own_quota(start):
    daemon = start({"main": {"cpu_quota": "10%", "alert_after": "1s"}})
    job = daemon.submit("--", *SPIN)
    assert pressure_with(daemon, "its own cpu_quota")["holders"] == [job]


@needs_cgroups
@needs_two_cpus
@pytest.mark.alone
def test_pressure_from_too_many_jobs(start):
    daemon = start({"main": {"cpus": CPUS[-1], "concurrency": 6, "alert_after": "1s"}})
    jobs = [daemon.submit("--", *SPIN) for _ in range(6)]
    assert pressure_with(daemon, "too many jobs for its CPUs")["holders"] == jobs


@needs_cgroups
@needs_two_cpus
@pytest.mark.alone
def test_pressure_from_too_many_short_jobs(start):
    daemon = start({"main": {"cpus": CPUS[-1], "concurrency": 8, "alert_after": "1s"}})
    batch = daemon.spawn("batch", "--timeout", "1min", "--", "sh", "-c", stdin=subprocess.PIPE)
    print("head -c 10M /dev/zero | sha256sum\n" * 1000, file=batch.stdin, flush=True)
    assert pressure_with(daemon, "too many jobs for its CPUs")


@needs_cgroups
@needs_two_cpus
@pytest.mark.alone
def test_pressure_from_outside_processes(start):
    daemon = start({"main": {"cpus": CPUS[-1], "cpu_weight": 10, "alert_after": "1s"}})
    outsider = subprocess.Popen(["taskset", "-c", str(CPUS[-1]), "bash", "-c", "while ((SECONDS < 120)); do :; done"])
    daemon.children.append(outsider)
    job = daemon.submit("--", *SPIN)
    assert pressure_with(daemon, "processes outside the pools")["holders"] == [job]


@needs_cgroups
@pytest.mark.alone
def test_a_loaded_but_healthy_pool_raises_none(start):
    def healthy_run():
        """On a busy host the pool is not healthy, and an alert would be right."""
        daemon = start({"main": {"alert_after": "2s"}})
        work = "end=$((SECONDS + 1)); while ((SECONDS < end)); do :; done"
        daemon.ok("batch", "--", "bash", "-c", work, input="item\n" * 6 * len(CPUS))
        jobs = daemon.json("list", "--all")
        return sum(job["cpu_seconds"] - 0.75 * job["run_seconds"] for job in jobs) > 0 and daemon

    daemon = healthy_run() or healthy_run() or pytest.skip("this host is busy; the full tests run it in the guest")
    assert daemon.call("AlertHistory")["alerts"] == []


def test_stuck_hooks_are_bounded_in_number_and_hold_up_no_job(start, folder, gate):
    pools = {f"pool{number}": {"breaker": {"min_jobs": 1}} for number in range(6)}
    daemon = start({**pools, "free": {}}, on_alert=["sh", "-c", f"{gate.shell}; echo x >>{folder}/hooks"])
    for pool in pools:
        daemon.call("Run", pool=pool, argv=["false"])
    assert len(daemon.json("alerts")) == 6
    daemon.ok("run", "-p", "free", "--", "true")  # The keeper has launched all that was sent before this.
    keeper = daemon.keeper()
    wait_until(lambda: len(set(children_of(keeper)) - set(spawners_of(keeper))) == 4, "four hooks")
    assert len(daemon.shell(f"pgrep -P {keeper} -x sh").stdout.split()) <= 4
    gate.open()
    wait_until(lambda: (folder / "hooks").exists() and len((folder / "hooks").read_text().split()) == 6)


def test_a_hook_that_hangs_is_ended_and_what_is_cut_of_its_stderr_is_marked(start):
    daemon = start({"main": {"breaker": {"min_jobs": 1}}}, on_alert=["sh", "-c", "yes | head -999 >&2; sleep 600"])
    daemon.client("run", "--", "false")
    wait_until(lambda: re.search(r"on_alert: timed out.*\.\.\.$", daemon.log, re.MULTILINE))


def test_why_explains_each_kind_of_wait_and_each_end(start, gate):
    daemon = start({"main": {"concurrency": 1}, "idle": {}}, default_pool="main")
    holder, second, third = (daemon.submit("--", *gate.command) for _ in range(3))
    answer = daemon.json("why", third)
    assert (answer["position"], [job["id"] for job in answer["holders"]]) == (2, [holder])
    assert f"comes after job {second}" in daemon.ok("why", daemon.submit("--after", second, "--", "true"))
    late = daemon.submit("-p", "idle", "--timeout", "10ms", "--", "sleep", "600")
    daemon.finish(late)
    assert "timed out after 10ms" in daemon.ok("why", late)
    daemon.ok("pause", "idle")
    assert "paused" in daemon.ok("why", daemon.submit("-p", "idle", "--", "true"))
    daemon.spawn("batch", "-p", "idle", "-j1", "--", "true", stdin=subprocess.PIPE).stdin.write("a\n" * 10000)
    items = wait_until(lambda: [job for job in daemon.json("list") if job["kind"] == "batch"][1:])
    assert "-j limits to 1" in daemon.ok("why", items[0]["id"])


def test_commands_stay_text_in_every_view(start, gate):
    daemon = start({"main": {"concurrency": 1, "alert_after": "50ms"}})
    events = daemon.spawn("events")
    events.stdout.readline()
    jobs = [daemon.submit("--key", f"{ESCAPES}{n}", "--", *gate.command, ESCAPES) for n in range(2)]
    wait_until(lambda: daemon.alert("starvation"))
    views = [["list"], ["show", jobs[0]], ["why", jobs[1]], ["alerts"]]
    texts = [daemon.ok(*view, *form) for view in views for form in ([], ["--json"])]
    texts += [events.stdout.readline(), daemon.client("run", "-p", ESCAPES, "--", "true").stderr, daemon.log]
    assert all(character.isprintable() or character == "\n" for text in texts for character in text)


def test_a_reader_of_events_that_stalls_is_dropped_and_delays_nothing(start):
    daemon = start({"main": {"queue": 100000}})
    daemon.ok("pause", "main")
    with daemon.connect() as reader, ThreadPoolExecutor(8) as writers:
        reader.send("Events", flags=["more"])
        reader.receive()
        list(writers.map(lambda _: daemon.call("Submit", argv=["true", "x" * 500]), range(4000)))
        while "error" not in (reply := reader.message()):
            pass
    assert reply["error"] == "io.bulkhead.LimitExceeded"

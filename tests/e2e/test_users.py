"""Many users on one daemon."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest
from harness import ALICE, BOB, as_user, needs_root, wait_until

pytestmark = needs_root


@pytest.fixture
def daemon(start):
    return start({"main": {"concurrency": 1, "alert_after": "100ms"}}).open_to_all()


def test_promise_8_a_job_has_its_submitters_ids_and_no_more(daemon):
    status = daemon.ok("batch", "--", "cat", input="/proc/self/status", user=ALICE)
    for line in ("Uid:" + f"\t{ALICE}" * 4, "Gid:" + f"\t{ALICE}" * 4, f"Groups:\t{ALICE + 100} ", "NoNewPrivs:\t1"):
        assert line in status.splitlines()
    assert all(f"Cap{kind}:\t{'0' * 16}" in status for kind in ("Prm", "Eff", "Amb"))


def test_promise_8_what_a_user_names_is_opened_with_their_rights(daemon, folder):
    (folder / "private").mkdir(mode=0o700)
    (folder / "roots").write_text("untouched")
    (folder / "link").symlink_to(folder / "roots")
    for path in ("private/out", "roots", "link"):
        assert daemon.finish(daemon.submit("--output", path, "--", "echo", user=ALICE))["outcome"] == "not_started"
    assert daemon.finish(daemon.submit("--", "true", cwd=folder / "private", user=ALICE))["outcome"] == "not_started"
    assert (folder / "roots").read_text() == "untouched"
    daemon.finish(daemon.submit("--output", "hers", "--", "echo", user=ALICE))
    assert (folder / "hers").stat().st_uid == ALICE


@pytest.mark.parametrize("user", [None, ALICE])
def test_a_captured_job_can_write_to_dev_stdout_by_name(daemon, user):
    job = daemon.submit("--", "sh", "-c", "echo a; echo b >/dev/stdout; echo c >/dev/stderr", user=user)
    assert daemon.ok("logs", "-f", job, user=user) == "a\nb\nc\n"


def test_others_jobs_appear_without_command_or_output(daemon, gate):
    events = daemon.spawn("events", "--json", user=BOB)
    events.stdout.readline()
    job = daemon.submit("--key", "s3cret", "--", "sh", "-c", f"echo s3cret; {gate.shell}", user=ALICE)
    own = daemon.submit("--", "true", user=BOB)
    wait_until(lambda: daemon.alert("starvation"))
    views = [["list"], ["show", job], ["why", job], ["why", own], ["alerts"]]
    seen = [daemon.ok(*view, *form, user=BOB) for view in views for form in ([], ["--json"])]
    seen += [events.stdout.readline() for _ in range(4)] + [daemon.ok("timeline", user=BOB), daemon.log]
    assert not [text for text in seen if "s3cret" in text]
    assert "s3cret" in daemon.ok("show", job, user=ALICE) and "s3cret" in daemon.ok("alerts", "--json")


@pytest.mark.parametrize("fallback", ["none", {"command": ["env"], "when": ["failed"]}], ids=["bare", "fallback"])
def test_only_root_reads_why_a_worker_cannot_start(start, folder, fallback):
    (folder / "complaint").write_text("s3cret\n")
    worker = {"command": ["sh", "-c", f"cat {folder}/complaint >&2; exit 1"], "user": "nobody"}
    daemon = start({"main": {"worker": worker, "fallback": fallback}}).open_to_all()
    events = daemon.spawn("events", "--json", user=BOB)
    events.stdout.readline()

    def views(user):
        commands = (["call"], ["call"], ["alerts"], ["alerts", "--json"], ["top"], ["doctor"])
        return [(result := daemon.client(*words, user=user)).stdout + result.stderr for words in commands]

    for text in [*views(BOB), events.stdout.readline()]:
        assert "cannot start" in text and "s3cret" not in text
    assert all("s3cret" in text for text in views(None))


def test_why_has_no_text_of_another_user_at_any_stage(daemon):
    job = daemon.submit("--retries", 100, "--output", "/dev/full", "--", "echo", user=ALICE)
    wait_until(lambda: "/dev/full" in daemon.ok("why", job, user=ALICE))
    text = wait_until(lambda: "is tried again" in (answer := daemon.ok("why", job, "--json", user=BOB)) and answer)
    assert "/dev/full" not in text
    daemon.ok("cancel", job)
    script = "sleep 600 & until grep -q sleep /proc/$!/comm; do :; done"
    job = daemon.submit("--leftovers", "kill", "--", "sh", "-c", script, user=ALICE)
    assert "sleep" in daemon.finish(job)["note"] and daemon.show(job, user=BOB)["leftovers"] == 1
    assert "sleep" not in daemon.ok("why", job, "--json", user=BOB) + daemon.log


def test_nothing_of_a_user_starts_once_a_reload_has_taken_them_out_of_allow(start, gate, folder):
    daemon = start({"main": {"concurrency": 1, "allow": {"users": [ALICE]}}}).open_to_all()
    script = f"touch ran-$0; {gate.shell}; echo finished $0"
    batch = daemon.spawn("batch", "--", "sh", "-c", script, stdin=subprocess.PIPE, user=ALICE)
    print("\n".join(map(str, range(100))), file=batch.stdin, flush=True)
    wait_until((folder / "ran-0").exists)
    detached = daemon.submit("--", "touch", "ran-detached", user=ALICE)
    run = daemon.spawn("run", "--", "touch", "ran-run", user=ALICE)
    wait_until(lambda: "run" in {job["kind"] for job in daemon.json("list")})
    daemon.configure({"main": {"concurrency": 1, "allow": {"users": [BOB]}}})
    daemon.ok("reload")
    gate.open()
    assert (batch.stdout.read(), batch.wait(), run.wait()) == ("finished 0\n", 125, 126)
    assert all("allow list" in text for text in (batch.stderr.read(), daemon.finish(detached)["reason"]))
    assert [path.name for path in folder.glob("ran-*")] == ["ran-0"]


def test_a_caller_that_is_gone_before_it_is_seen_gets_modest_limits(start):
    daemon = start({"main": {"spawn_for_sandboxes": True}}).open_to_all()
    request = {"method": "io.bulkhead.Submit", "oneway": True, "parameters": {"argv": ["sh", "-c", "ulimit -Hn"]}}
    send = (
        f"import socket; s = socket.socket(socket.AF_UNIX); s.connect({str(daemon.socket)!r}); s.send(input().encode())"
    )
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        subprocess.run([sys.executable, "-c", send], input=json.dumps(request) + "\0", text=True, **as_user(ALICE))
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: daemon.json("list", "--all"))
    assert int(daemon.ok("logs", "-f", 1)) <= 4096


@pytest.mark.parametrize("command", ["submit", "batch"])
def test_jobs_share_no_open_dev_null(daemon, command):
    for user, statement in ((ALICE, "os.set_blocking(0, False)"), (BOB, "assert os.get_blocking(0)")):
        daemon.ok(command, "--", sys.executable, "-c", f"import os; {statement}", input="item\n", user=user)
        daemon.wait_for(running=0, queued=0)
    assert [job["outcome"] for job in daemon.json("list", "--all")] == ["succeeded"] * 2


def test_a_user_controls_only_their_own_jobs_and_no_pool(daemon, gate):
    job = daemon.submit("--key", "k", "--", *gate.command, user=ALICE)
    for order in (["cancel", job], ["logs", job], ["wait", job], ["submit", "--after", job, "--", "true"]):
        assert "another user's" in daemon.client(*order, user=BOB).stderr
    for order in (["pause", "main"], ["drain", "main"], ["resize", "main", "--queue", 1], ["reload"]):
        assert "only root" in daemon.client(*order, user=BOB).stderr
    assert daemon.submit("--key", "k", "--", "true", user=BOB) != job
    daemon.ok("cancel", job)


def test_allow_narrows_a_pool(start):
    daemon = start({"hers": {"allow": {"users": [ALICE]}}, "his": {"allow": {"groups": [BOB + 100]}}}).open_to_all()
    statuses = [
        daemon.client("run", "-p", p, "--", "true", user=u).returncode for p in ("hers", "his") for u in (ALICE, BOB)
    ]
    assert statuses == [0, 125, 125, 0]


def test_one_users_backlog_does_not_hold_back_anothers_first_job(daemon, folder):
    (folder / "order").touch()
    (folder / "order").chmod(0o666)
    daemon.ok("pause", "main")
    jobs = [daemon.submit("--priority", 100, "--", "sh", "-c", "echo a >>order", user=ALICE) for _ in range(5)]
    jobs.append(daemon.submit("--priority", -100, "--", "sh", "-c", "echo b >>order", user=BOB))
    daemon.ok("resume", "main")
    daemon.ok("wait", *jobs)
    assert (folder / "order").read_text().split() == list("abaaaa")


def test_one_users_idle_connections_lock_nobody_out(prepare):
    daemon = prepare().start(wrapper=["prlimit", "--nofile=256:256"]).open_to_all()
    hog = f"""import socket
held = [socket.socket(socket.AF_UNIX) for _ in range(500)]
for one in held: one.connect({json.dumps(str(daemon.socket))})
print(held[-1].recv(999), flush=True); input()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    daemon.children.append(subprocess.Popen([sys.executable, "-c", hog], **pipes, **as_user(ALICE)))
    assert b"too many connections" in daemon.children[-1].stdout.readline()
    assert daemon.ok("run", "--", "echo", "served", user=BOB) == "served\n"


def test_a_users_daemon_serves_only_its_owner(start):
    daemon = start(user=ALICE).open_to_all()
    assert "serves only its owner" in daemon.client("run", "--", "true", user=BOB).stderr


def test_the_client_sends_nothing_to_a_strangers_socket_that_it_found_itself(start, folder):
    daemon = start(user=ALICE).open_to_all()
    (folder / "bulkhead").mkdir()
    with contextlib.suppress(FileExistsError):
        os.symlink(daemon.socket, folder / "bulkhead/bulkhead.sock")
    result = daemon.client("run", "--", "true", user=BOB, env={"XDG_RUNTIME_DIR": str(folder)})
    assert result.returncode == 125 and "neither root nor you" in result.stderr

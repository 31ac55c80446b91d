"""Large logs, input and output, and long queues."""

import contextlib
import json
import os
import random
import re
import socket
import sqlite3
import subprocess
import sys

import pytest
from harness import ALICE, BOB, needs_root, wait_until


@pytest.fixture
def data(folder):
    """The contents of the file `in`."""
    (folder / "in").write_bytes(os.urandom(3_000_001))
    return (folder / "in").read_bytes()


def test_a_large_log_keeps_its_marks(start, data):
    daemon = start(history={"job_output": 1_200_000})
    job = daemon.finish(daemon.submit("--retries", 1, "--", "sh", "-c", "cat in; printf x; exit 1"))["id"]
    kept = data[:400_000] + data[2_400_000:] + b"x"
    log = daemon.ok("logs", job, text=False, stderr=subprocess.STDOUT)
    note = re.search(rb"bulkhead: .{1,9} \(2000000 bytes\) of output dropped here\n", log)[0]
    attempt = kept[:400_000] + note + kept[400_000:]
    assert log == attempt + b"\n--- bulkhead: attempt 2 ---\n" + attempt


def test_logs_goes_on_where_a_crash_has_cut_a_payload(daemon, data):
    job = daemon.finish(daemon.submit("--", "cat", "in"))["id"]
    reader = daemon.spawn("logs", job, text=False)
    start = reader.stdout.read(1000)
    daemon.crash()
    daemon.start()
    assert start + reader.stdout.read() == data and reader.wait() == 0


def test_a_log_comes_as_payloads_only_to_who_asks_for_them(daemon, data):
    job = daemon.finish(daemon.submit("--", "cat", "in"))["id"]
    with daemon.connect() as connection:
        assert connection.call("Logs", id=job, payloads=True)["offset"] == 65536
        connection.send("Logs", ["more"], id=job, offset=5, until=2_500_000, payloads=True)
        log = b""
        while not (reply := connection.receive())["end"]:
            while len(connection.buffer) < reply["size"]:
                connection.buffer += connection.socket.recv(1 << 20)
            log, connection.buffer = log + connection.buffer[: reply["size"]], connection.buffer[reply["size"] :]
        assert log == data[5:2_500_000]
        connection.send("Logs", ["more"], id=job)
        assert connection.receive().get("size") is None


def test_a_reader_that_hangs_up_in_a_payload_leaves_no_file_open(daemon, data):
    def open_logs():
        links = subprocess.run(["ls", "-l", f"/proc/{daemon.process.pid}/fd"], capture_output=True, text=True)
        return links.stdout.count("/output/")

    job = daemon.finish(daemon.submit("--", "cat", "in"))["id"]
    with daemon.connect() as connection:
        connection.send("Logs", ["more"], id=job, payloads=True)
        assert connection.receive()["size"] and open_logs() == 1
    wait_until(lambda: open_logs() == 0)


# It reads so many bytes, in pieces of every size, and fails the first time.
NIBBLER = """
import fcntl, os, random, sys
again = os.path.exists("tried")
open("tried", "w")
left = int(sys.argv[2 if again else 1])
while left:
    piece = os.read(0, min(left, random.choice([1, 100, 4096, 5000, 1 << 16, 1 << 20, 1 << 20, 1 << 20])))
    sys.stdout.buffer.write(piece)
    left -= len(piece)
    if random.random() < 0.02:
        fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 1 << 20)
sys.exit(not again)
"""


@pytest.mark.parametrize("first, second", [(1_000_003, 2_500_001), (2_000_001, 700_001)])
@pytest.mark.parametrize("source", ["pipe", "socket"])
def test_a_replayed_job_takes_exactly_what_it_reads_of_a_large_input(daemon, folder, data, source, first, second):
    reading, writing = os.pipe() if source == "pipe" else (end.detach() for end in socket.socketpair())
    with subprocess.Popen(["cat", folder / "in"], stdout=writing), open(reading, "rb") as rest:
        os.close(writing)
        command = [sys.executable, "-c", NIBBLER, first, second]
        assert daemon.ok("run", "--retries", 1, "--", *command, stdin=rest, text=False) == data[:second]
        assert rest.read() == data[max(first, second) :]


@pytest.mark.parametrize("sink", [">out", ">>out", "| cat >out", "| dd bs=1000 status=none >out"])
def test_large_output_of_a_batch_arrives_whole_and_in_order(daemon, folder, data, sink):
    sizes = [3_000_001, 10, 262_144, 300_000, 0, 65_536, 2_000_000]
    (folder / "sizes").write_text("".join(f"{size}\n" for size in sizes))
    assert daemon.shell(f"bulkhead batch -k -- head -c {{}} in <sizes {sink}").returncode == 0
    assert (folder / "out").read_bytes() == b"".join(data[:size] for size in sizes)


def test_promise_5_a_long_queue_is_packed_and_outlasts_a_crash(start, folder):
    daemon = start({"main": {"queue": 2000}})
    daemon.ok("pause", "main")
    script = 'echo "$1 $WORD $PWD"'
    first = daemon.submit("--key", "k", "--", "sh", "-c", script, "sh", "it's", env={**daemon.env, "WORD": "one"})
    sent = {"argv": ["true"], "token": "once"}
    second = daemon.call("Submit", **sent)["id"]
    third = daemon.submit("--after", first, "--", "true")
    others = daemon.submit_many(1100, argv=["false"])
    daemon.ok("priority", second, 5)

    def listing():
        return [{**job, "wait_seconds": 0} for job in daemon.json("list")]

    before = listing()
    daemon.crash()
    assert daemon.start() and listing() == before
    assert daemon.call("Submit", **sent)["id"] == second
    daemon.ok("cancel", *random.sample(others, len(others)))
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.state / "bulkhead.db")) as store:
        assert store.execute("SELECT count(*) FROM blocks").fetchone() == (1,)
    daemon.start().ok("resume", "main")
    daemon.ok("wait", first, second, third)
    assert daemon.ok("logs", first) == f"it's one {folder}\n"


def test_a_cancel_of_many_says_what_it_could_not_do_and_does_the_rest(daemon):
    done = daemon.finish(daemon.submit("--", "true"))["id"]
    daemon.ok("pause", "main")
    *jobs, spared = daemon.submit_many(300, argv=["true"])
    result = daemon.client("cancel", "--json", *jobs[:150], done, 99999, *jobs[150:])
    assert [job["id"] for job in json.loads(result.stdout)] == [*jobs[:150], done, *jobs[150:]]
    assert result.returncode == 125 and f"job {done} had already finished" in result.stderr and "99999" in result.stderr
    daemon.crash()
    assert [job["id"] for job in daemon.start().json("list")] == [spared]


@needs_root
def test_promise_8_a_cancel_of_many_stops_at_another_users_job(daemon):
    daemon.open_to_all().ok("pause", "main")
    own, other, last = (daemon.submit("--", "true", user=user) for user in (ALICE, BOB, ALICE))
    assert "another user's" in daemon.client("cancel", own, other, last, user=ALICE).stderr
    assert [job["id"] for job in daemon.json("list")] == [other]

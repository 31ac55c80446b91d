"""The job log of `batch`, and resuming from it."""

import os
import pwd
import signal
import subprocess

import pytest
from harness import wait_until
from test_batch import lines
from test_batch_options import spawn_batch


def entries(log):
    """The whole lines after the heading, as lists of fields."""
    return [line.split(b"\t", 8) for line in log.read_bytes().split(b"\n")[1:-1]] if log.exists() else []


def numbers(log):
    return [int(entry[0]) for entry in entries(log)]


@pytest.fixture
def log(folder):
    return folder / "log"


def resume(daemon, count, option="--resume"):
    return daemon.client("batch", "-k", "--joblog", "log", option, "--", "echo", input=lines(range(1, count + 1)))


def test_each_ending_has_its_exit_value_and_signal(daemon, log):
    items = lines(["echo four", "exit 3", "kill -9 $$", "exit 137", "exec sleep 600"])
    daemon.client("batch", "-k", "--timeout", "1s", "--joblog", log, "--", "sh", "-c", "{}", input=items)
    endings = [tuple(map(int, entry[5:8])) for entry in entries(log)]
    assert endings == [(5, 0, 0), (0, 3, 0), (0, 0, 9), (0, 137, 0), (0, -1, 15)]
    assert float(entries(log)[4][3]) >= 0.9


def test_resume_skips_failures_and_resume_failed_does_not(daemon, log):
    daemon.client("batch", "--retries", 1, "--joblog", log, "--", "test", 2, "!=", input=lines([1, 2, 3]))
    assert sorted(numbers(log)) == [1, 2, 3]
    result = resume(daemon, 4)
    assert result.stdout == "4\n" and "skipping 1 item that failed before" in result.stderr
    assert resume(daemon, 5, "--resume-failed").stdout == "2\n5\n"
    result = resume(daemon, 5, "--resume-failed")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_log_starts_afresh_unless_a_plus_keeps_it(daemon, log):
    for name, expected in [("log", [1]), ("log", [1]), ("+log", [1, 1])]:
        daemon.ok("batch", "--joblog", name, "--", "true", input="a\n")
        assert numbers(log) == expected
    heading, output, entry = daemon.ok("batch", "--joblog", "-", "--", "echo", input="a\n").splitlines()
    assert heading.startswith("Seq\t") and output == "a" and entry.endswith("\techo a")


@pytest.mark.parametrize(
    "damage, rest",
    [
        (lambda saved: b"\xef\xbb\xbf" + saved.replace(b"\n", b"\r\n"), "3\n"),
        (lambda saved: saved[:-1], "3\n"),
        (lambda saved: saved[:-4], "3\n"),
        (lambda saved: saved[:-20], "2\n3\n"),
        (lambda saved: saved[:10], "1\n2\n3\n"),
    ],
)
def test_a_log_that_was_cut_or_saved_on_windows_resumes(daemon, log, damage, rest):
    resume(daemon, 2)
    log.write_bytes(damage(log.read_bytes()))
    result = resume(daemon, 3)
    assert (result.returncode, result.stdout, numbers(log)) == (0, rest, [1, 2, 3])
    remark = "bulkhead: the last line of the job log is incomplete, and does not count\n"
    assert result.stderr == ("" if rest == "3\n" else remark)


def test_a_file_that_is_no_log_is_left_alone(daemon, log):
    log.write_text("my notes")
    result = resume(daemon, 1)
    assert result.returncode == 125 and "heading" in result.stderr and log.read_text() == "my notes"
    assert "also the input" in daemon.shell("bulkhead batch --joblog log -- echo <log").stderr
    daemon.stop()
    assert daemon.client("batch", "--joblog", log, "--", "echo", input="a\n").returncode == 125
    assert log.read_text() == "my notes"


@pytest.mark.parametrize("option", ["--resume", "--resume-failed"])
@pytest.mark.parametrize("shifted", [["a/new", "a/log 1", "a/log 10", "a/log 2"], ["a/log 10", "a/log 2"], ["x", "y"]])
def test_an_input_that_has_shifted_stops_the_batch_before_it_runs_anything(daemon, log, option, shifted):
    command = ["batch", "-k", "--joblog", "log", option, "--", "test", "{/}", "!=", "log 1"]
    daemon.client(*command, input=lines(["a/log 1", "a/log 10"]))
    before = log.read_bytes()
    result = daemon.client(*command, input=lines(shifted))
    assert result.returncode == 125 and "the input has changed" in result.stderr and log.read_bytes() == before


def test_a_mended_command_resumes(daemon):
    daemon.client("batch", "--joblog", "log", "--", "test", "{/.}", "!=", "it's", input=lines(["a/it's.x", "a/b.x"]))
    result = daemon.client("batch", "--joblog", "log", "--resume-failed", "--", "echo", input="a/it's.x\na/b.x\n")
    assert (result.returncode, result.stdout, result.stderr) == (0, "a/it's.x\n", "")


def test_another_command_is_pointed_out_where_it_does_not_show_its_item(daemon):
    resume(daemon, 2)
    result = daemon.client("batch", "--joblog", "log", "--resume", "--", "echo", "{//}", input=lines([1, 2, 3]))
    assert result.stdout == ".\n" and "another command for item 2" in result.stderr


def test_two_batches_do_not_share_a_log(daemon, gate):
    spawn_batch(daemon, [1], "--joblog", "log", "--", *gate.command)
    daemon.wait_for(running=1)
    result = resume(daemon, 1)
    assert result.returncode == 125 and "another batch" in result.stderr


def test_an_item_is_logged_only_once_its_output_is_written(daemon, log):
    client = spawn_batch(daemon, ["1M"], "--joblog", log, "--", "head", "/dev/zero", "-c")
    assert client.stdout.read(1) and numbers(log) == []
    assert (len(client.stdout.read()), client.wait(), numbers(log)) == ((1 << 20) - 1, 0, [1])
    assert daemon.shell("seq 3 | bulkhead batch --joblog log -- echo >/dev/full").returncode == 125
    assert numbers(log) == []


def test_a_log_that_cannot_be_written_stops_the_batch(daemon):
    result = daemon.shell("trap '' XFSZ; ulimit -f 1; seq 1000 | bulkhead batch --joblog log -- echo")
    assert result.returncode == 125 and "the job log" in result.stderr and len(result.stdout.split()) < 1000


@pytest.mark.parametrize(
    "options, third, logged",
    [(["--fail-fast"], "false", [1, 3]), (["--deadline", "2s"], "sleep 600", [1]), ([], "sleep 600", [1])],
)
def test_items_that_were_called_off_are_left_to_resume(daemon, log, options, third, logged):
    items = ["true", "sleep 600", third, "sleep 600", "sleep 600"]
    client = spawn_batch(daemon, items, *options, "--joblog", log, "--", "sh", "-c", "{}")
    if not options:
        wait_until(lambda: numbers(log))
        client.send_signal(signal.SIGINT)
    assert client.wait() != 0 and numbers(log) == logged


def test_a_batch_that_an_operator_cancels_says_so_once_and_can_resume(daemon, log):
    client = spawn_batch(daemon, [0] + [600] * 99, "--joblog", log, "--", "sleep")
    wait_until(lambda: numbers(log))
    daemon.ok("cancel", daemon.json("list")[0]["batch"])
    assert (client.wait(), numbers(log)) == (123, [1])
    assert (
        client.stderr.read()
        == f"bulkhead: the batch was cancelled by {pwd.getpwuid(os.geteuid()).pw_name}; 1 item ran\n"
    )


def test_calls_are_ordered_tagged_logged_and_resumed(start, crew, log):
    daemon = start({"main": {"concurrency": 2, "worker": crew()}})
    command = ["batch", "--call", "-k", "--tag", "--joblog", log, "--resume"]
    first = "shell sleep 0.2; echo a"
    assert daemon.ok(*command, input=lines([first, "shell echo b"])) == f"{first}\ta\nshell echo b\tb\n"
    items = lines([first, "shell echo b", "shell echo c"])
    assert daemon.ok(*command, "--dry-run", input=items) == "shell echo c\t'shell echo c'\n"
    assert daemon.ok(*command, input=items) == "shell echo c\tc\n" and numbers(log) == [1, 2, 3]
    assert "need a command" in daemon.client(*command, "-n2", input=items).stderr


def test_order_and_log_survive_restarts_of_the_daemon(daemon, log):
    items = [item if item % 7 else "" for item in range(1, 201)]
    client = spawn_batch(daemon, items, "-k", "--tag", "--joblog", log, "--", "sh", "-c", "sleep 0.01; echo {#}")
    for done in (10, 60, 110):
        wait_until(lambda: len(numbers(log)) >= done)
        daemon.crash()
        daemon.start()
    expected = list(filter(None, items))
    assert (client.stdout.read(), client.wait()) == (lines(f"{item}\t{item}" for item in expected), 0)
    assert numbers(log) == expected and {tuple(entry[6:8]) for entry in entries(log)} == {(b"0", b"0")}


@pytest.mark.slow
def test_a_batch_that_is_killed_five_times_misses_nothing_and_repeats_nothing_logged(daemon, folder, log):
    everything = range(1, 10_001)
    printed = set()
    for turn, kill_at in enumerate([500, 2500, 4000, 6500, 9000, None]):
        logged = set(numbers(log))
        options = ["--joblog", log, "--resume", *(["-k"] if turn % 2 else [])]
        with open(folder / "output", "w") as output:
            script = f"echo $0 >>ran-{turn}; echo $0"
            client = spawn_batch(
                daemon, everything, *options, "--", "sh", "-c", script, stdout=output, stderr=subprocess.DEVNULL
            )
        while client.poll() is None and (kill_at is None or len(entries(log)) < kill_at):
            size = log.stat().st_size if log.exists() else 0
            wait_until(lambda: client.poll() is not None or (log.exists() and log.stat().st_size > size + 5000))
        client.kill()
        assert client.wait() == (-signal.SIGKILL if kill_at else 0)
        wait_until(lambda: daemon.json("list") == [])
        assert not logged & set(map(int, (folder / f"ran-{turn}").read_text().split()))
        printed.update(map(int, (folder / "output").read_text().split()))
        assert set(numbers(log)) <= set(printed)
    assert sorted(numbers(log)) == sorted(printed) == list(everything)

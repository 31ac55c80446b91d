"""Fanning out with `batch`."""

import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import wait_until


def lines(items):
    return "".join(f"{item}\n" for item in items)


def test_an_item_is_one_argument_and_meets_no_shell(daemon):
    items = ["two words", "$(touch pwned)", "-n", "'", "{}", "*"]
    assert daemon.ok("batch", "-j1", "--", "printf", "<%s>", input=lines(items)) == "".join(f"<{i}>" for i in items)
    assert daemon.ok("batch", "--", "echo", "{}.png", "x{}{}", input="a b\n") == "a b.png xa ba b\n"


def test_nul_ends_items_with_0(daemon):
    assert daemon.ok("batch", "-0", "-j1", "--", "printf", "<%s>", input=b"a\nb\0\xff\r\0\0") == b"<a\nb><\xff\r><>"


def test_a_list_as_people_save_it_reads_the_same(daemon):
    assert daemon.ok("batch", "-j1", "--", "printf", "<%s>", input=b"\xef\xbb\xbfa\r\n\r\nb") == b"<a><b>"
    result = daemon.client("batch", "--", "echo", input="a\nb\n".encode("utf-16"))
    assert (result.returncode, result.stdout) == (125, b"") and b"UTF-16" in result.stderr


def test_a_blank_at_the_end_of_a_line_is_kept_and_pointed_out(daemon):
    result = daemon.client("batch", "-j1", "--", "printf", "<%s>", input="a\nb \nc \n")
    assert result.stdout == "<a><b ><c >" and result.stderr.count("ends with a blank") == 1


def test_no_items_is_a_success(daemon):
    assert daemon.ok("batch", "--", "false", input="") == ""


@pytest.mark.parametrize("redirection, cause", [("</dev/null", "is /dev/null"), ("<&-", "is closed")])
def test_a_stdin_that_cannot_hold_items_is_refused(daemon, redirection, cause):
    result = daemon.shell(f"bulkhead batch -- true {redirection}")
    assert result.returncode == 125 and cause in result.stderr and "submit --stdin" in result.stderr


def test_an_empty_file_is_a_success_and_a_submitted_batch_without_input_is_not(daemon):
    assert daemon.shell("touch empty; bulkhead batch -- false <empty").returncode == 0
    assert daemon.finish(daemon.submit("--", "bulkhead", "batch", "--", "gzip"))["exit_code"] == 125


@pytest.mark.parametrize("options", [[], ["--fail-fast"], ["--ungroup"], ["--retries", 2]])
@pytest.mark.parametrize("program, status", [("nosuchcommand", 127), ("./not-executable", 126), ("/", 126)])
def test_a_program_that_cannot_run_is_tried_once(daemon, folder, program, status, options):
    (folder / "not-executable").touch()
    result = daemon.client("batch", "-j1", *options, "--", program, input=lines(range(500)))
    assert result.returncode == status and result.stderr.count("\n") == 1 and program in result.stderr
    assert [job["outcome"] for job in daemon.json("list", "--all")].count("not_started") == 1


def test_a_program_that_vanishes_stops_the_batch_but_no_running_item(daemon, folder, gate):
    (folder / "tool").write_text(f"#!/bin/sh\ntouch began; {gate.shell}; echo $1")
    (folder / "tool").chmod(0o755)
    client = daemon.spawn("batch", "--", "./tool", stdin=subprocess.PIPE)
    print("first", file=client.stdin, flush=True)
    wait_until((folder / "began").exists)
    (folder / "tool").unlink()
    print("second", file=client.stdin, flush=True)
    wait_until(lambda: "not_started" in [job["outcome"] for job in daemon.json("list", "--all")])
    gate.open()
    assert (client.wait(), client.stdout.read()) == (127, "first\n") and "1 item ran" in client.stderr.read()


def test_an_item_that_cannot_start_does_not_stop_the_others(daemon):
    result = daemon.client("batch", "-j1", "--", "{}", "ran", input="nosuchcommand\necho\n")
    assert (result.returncode, result.stdout) == (123, "ran\n")
    result = daemon.client("batch", "-j1", "--", "echo", "{}{}", input=lines(["x" * 100_000, "a"]))
    assert (result.returncode, result.stdout) == (123, "aa\n") and "too long" in result.stderr
    assert "2 of 2" in daemon.client("batch", "--", "sh", "-c", "exit 127", input="a\nb\n").stderr


def test_each_jobs_output_is_written_whole(start):
    output = start({"main": {"concurrency": 4}}).ok(
        "batch", "--", "sh", "-c", "yes $0 | head -200000", input="a\nb\nc\nd\n"
    )
    blocks = [output[place : place + 400000] for place in range(0, len(output), 400000)]
    assert sorted(blocks) == [f"{item}\n" * 200000 for item in "abcd"]


def test_a_slow_reader_holds_up_no_running_item(daemon, folder):
    (folder / "items").write_text(lines(range(4)))
    with open(folder / "items") as items:
        client = daemon.spawn("batch", "--", "sh", "-c", "head -c 1M /dev/zero", stdin=items)
    wait_until(lambda: [job["outcome"] for job in daemon.json("list", "--all")] == ["succeeded"] * 4)
    assert (len(client.stdout.read()), client.wait()) == (4 << 20, 0)


def test_ungroup_passes_output_on_as_it_comes(daemon, gate):
    client = daemon.spawn("batch", "--ungroup", "--", "sh", "-c", f"echo $0; {gate.shell}", stdin=subprocess.PIPE)
    print("early", file=client.stdin, flush=True)
    assert client.stdout.readline() == "early\n"


def test_j_is_the_batchs_share_of_the_pool(start, gate):
    daemon = start({"main": {"concurrency": 4}})
    daemon.spawn("batch", "-j2", "--", *gate.command, stdin=subprocess.PIPE).stdin.write(lines(range(5000)) * 2)
    daemon.wait_for(running=2)
    daemon.ok("run", "--", "true")
    assert daemon.pool()["running"] == 2


def test_a_full_queue_slows_a_batch_and_fails_nothing(start):
    output = start({"main": {"concurrency": 2, "queue": 0}}).ok("batch", "--", "echo", input=lines(range(300)))
    assert sorted(map(int, output.split())) == list(range(300))


def test_endless_input_is_read_only_as_it_is_needed(daemon, gate):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        daemon.children.append(endless)
        client = daemon.spawn("batch", "--", *gate.command, stdin=endless.stdout)
        daemon.wait_for(running=2)
        assert int(re.search(r"rchar: (\d+)", Path(f"/proc/{client.pid}/io").read_text())[1]) < 1 << 20
        assert len(daemon.json("list")) < 100
        client.kill()
        endless.kill()


def test_the_failures_are_listed_at_the_end(daemon):
    result = daemon.client("batch", "-j1", "--", "sh", "-c", "exit $0", input="0\n3\n0\n4\n")
    assert result.returncode == 123
    assert result.stderr == "bulkhead: 2 of 4 items failed:\n  3: exited with status 3\n  4: exited with status 4\n"


def test_fail_fast_cancels_the_rest(daemon, folder):
    script = "touch ran-$0; [ $0 != 1 ] && exec sleep 600"
    assert daemon.client("batch", "--fail-fast", "--", "sh", "-c", script, input=lines(range(100))).returncode == 123
    assert {path.name for path in folder.glob("ran-*")} <= {"ran-0", "ran-1"}
    assert daemon.json("list") == []


@pytest.mark.parametrize("sign, status", [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_ctrl_c_or_death_cancels_the_rest(daemon, folder, sign, status):
    (folder / "items").write_text(lines([600] * 100))
    with open(folder / "items") as items:
        client = daemon.spawn("batch", "--", "sleep", stdin=items)
    daemon.wait_for(running=2)
    client.send_signal(sign)
    assert client.wait() == status
    wait_until(lambda: daemon.json("list") == [])


def test_a_terminal_shows_progress_and_the_time_left(daemon, folder):
    (folder / "items").write_text(lines([0.1] * 30))
    screen, terminal = pty.openpty()
    with open(folder / "items") as items:
        client = daemon.spawn("batch", "--", "sleep", stdin=items, stderr=terminal)
    shown = b""
    while not re.search(rb"\d+/30.* ETA", shown):
        shown += os.read(screen, 4096)
    assert client.wait() == 0


def test_a_program_can_batch_over_varlink(daemon):
    with daemon.connect() as connection:
        connection.send("Batch", flags=["more"], argv=["echo"], items=["a", "b"], open=True, token="mine")
        connection.send("Feed", flags=["oneway"], token="mine", items=["c"], last=True)
        results = {}
        while (reply := connection.message()).get("continues"):
            if result := reply["parameters"]["result"]:
                results[result["index"]] = result["stdout"]
    assert results == {0: "a\n", 1: "b\n", 2: "c\n"} and "error" not in reply


def test_a_batch_survives_restarts_and_runs_each_item_once(start, folder):
    daemon = start({"main": {"concurrency": 3}})
    (folder / "items").write_text(lines(range(400)))
    (folder / "marks").touch()
    with open(folder / "items") as items:
        client = daemon.spawn("batch", "--", "sh", "-c", "echo $0 | tee -a marks; sleep 0.01", stdin=items)
    for done in range(1, 300, 30):
        wait_until(lambda: len((folder / "marks").read_text().split()) >= done)
        daemon.crash()
        daemon.start()
    assert (sorted(map(int, client.stdout.read().split())), client.wait()) == (list(range(400)), 0)
    assert len((folder / "marks").read_text().split()) == 400


def test_replacement_strings_are_those_of_parallel_and_others_are_refused(daemon):
    command = ["batch", "-j1", "--", "echo", "{#}", "{.}.bak", "{/}", "{//}", "{/.}"]
    assert daemon.ok(*command, input="a.d/b.txt\nc\n") == "1 a.d/b.bak b.txt a.d b\n2 c.bak c . c\n"
    result = daemon.client("batch", "--", "touch", "{1.}", input="a\n")
    assert result.returncode == 125 and "'{1.}'" in result.stderr and daemon.json("list", "--all")[2:] == []


def test_a_command_that_an_item_makes_too_long_fails_that_item(daemon):
    result = daemon.client("batch", "--", "true", *["{}" * 60_000] * 16, input=lines(["x" * 100_000]))
    assert result.returncode == 123 and "longer than the 6M" in result.stderr


def test_a_command_that_is_too_long_is_never_shown_cut_without_a_word(daemon, folder):
    command, items = ["--", "true", *["{}"] * 64], lines(["x" * 100_000, "y"])
    result = daemon.client("batch", "--dry-run", *command, input=items)
    assert (result.returncode, result.stdout) == (123, "true" + " y" * 64 + "\n")
    assert "longer than the 6M" in result.stderr
    assert daemon.client("batch", "-k", "--joblog", "log", *command, input=items).returncode == 123
    assert (folder / "log").read_text().splitlines()[1].endswith("x (cut at 6M)")


def test_an_answer_of_a_fallback_comes_whole_or_fails_its_item(start, crew):
    script = 'read size; echo "to $size" >&2; head -c "$size" /dev/zero'
    daemon = start({"main": {"worker": crew(), "fallback": {"command": ["/bin/sh", "-c", script]}}})
    daemon.ok("degrade", "main")
    result = daemon.client("batch", "--call", "-j1", input=lines([3, "5M"]))
    assert (result.returncode, result.stdout) == (123, "\0\0\0")
    assert "to 3\n" in result.stderr and "the fallback wrote more than 4M" in result.stderr


def test_j_above_the_pools_concurrency_is_pointed_out_once(daemon):
    assert daemon.client("batch", "-j8", "--", "true", input=lines(range(50))).stderr.count("at most 2 items run") == 1
    assert daemon.client("batch", "-j2", "--", "true", input=lines(range(50))).stderr == ""


def test_list_and_status_count_the_same_items_as_queued(daemon, gate):
    client = daemon.spawn("batch", "--", *gate.command, stdin=subprocess.PIPE)
    print(lines(range(10)), file=client.stdin, flush=True)
    wait_until(lambda: [job["state"] for job in daemon.json("list")] == ["running"] * 2 + ["queued"] * 8)
    assert daemon.pool()["queued"] == 8

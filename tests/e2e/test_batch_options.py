"""The options that `batch` shares with GNU parallel, alone and together."""

import os
import pty
import subprocess
from pathlib import Path

import pytest
from harness import wait_until
from test_batch import lines

WIDE = {"main": {"concurrency": 4}}


def spawn_batch(daemon, items, *arguments, **options):
    (daemon.folder / "items").write_text(lines(items))
    with open(daemon.folder / "items") as stdin:
        return daemon.spawn("batch", *arguments, stdin=stdin, **options)


def wait_until_only_one_is_left(daemon):
    """Returns how many items have ended when the batch lets out no more."""
    counts = []

    def has_settled():
        jobs = daemon.json("list", "--all")
        counts.append(len(jobs) if [job["outcome"] for job in jobs].count(None) == 1 else 0)
        return len(counts) >= 5 and len(set(counts[-5:])) == 1 and counts[-1] > 1

    wait_until(has_settled)
    return counts[-1] - 1


def test_blank_lines_count_and_do_not_run(daemon):
    assert daemon.ok("batch", "-k", "--", "echo", "{#}", "{}", input="a\n\n \nb\n") == "1 a\n4 b\n"
    assert daemon.ok("batch", "-k", "-n2", "--", "echo", "{#}", "{}", input="a\n\n\n\nb\nc\nd") == "1 a\n3 b c\n4 d\n"


def test_p_is_j_as_in_xargs(start):
    assert start(WIDE).ok("batch", "-P", "1", "--", "echo", "{%}", "{}", input="a\nb\nc\n") == "1 a\n1 b\n1 c\n"


def test_a_list_after_colons_is_not_left_waiting_for_the_terminal(daemon):
    ours, theirs = pty.openpty()
    with open(ours), open(theirs) as terminal:
        batch = daemon.spawn("batch", "echo", ":::", "a", "b", stdin=terminal)
        assert "not after ':::'" in batch.communicate()[1] and batch.returncode == 125
    assert daemon.ok("batch", "echo", ":::", input="a\n") == "::: a\n"


def test_n_0_runs_the_command_once_for_each_item(daemon):
    assert daemon.ok("batch", "-n0", "--", "echo", "hi", input="a\nb\n") == "hi\nhi\n"


def test_a_group_that_no_command_could_hold_is_refused(daemon):
    result = daemon.client("batch", "-n100", "--", "true", input=lines(["x" * 100_000] * 30))
    assert result.returncode == 125 and "lower -n" in result.stderr


@pytest.mark.parametrize(
    "options, cause",
    [
        (["-I", ""], "1 to 256 bytes"),
        (["-n", "-1"], "whole number"),
        (["--resume"], "needs --joblog"),
        (["--joblog", "-", "--resume-failed"], "needs --joblog FILE"),
        (["--joblog", "no/such/folder"], "cannot open the job log"),
        (["-n2", "--", "mv", "{1}", "{2}"], "'{1}'"),
    ],
)
def test_options_that_make_no_sense_are_refused(daemon, options, cause):
    result = daemon.client("batch", *options, "true", input="a\n")
    assert result.returncode == 125 and cause in result.stderr and daemon.json("list", "--all") == []


def test_no_two_items_share_a_slot_through_retries_and_restarts(start, folder):
    daemon = start(WIDE)
    script = """mkdir slot-$1 || echo clash; sleep 0.0$(($2 % 4)); echo $1; echo >>marks; rmdir slot-$1
                [ $(($2 % 40)) != 0 ] || ! mkdir failed-$2"""
    (folder / "marks").touch()
    client = spawn_batch(daemon, range(120), "-j3", "--retries", 1, "--", "sh", "-c", script, "sh", "{%}", "{}")
    for done in (10, 45, 80):
        wait_until(lambda: (folder / "marks").stat().st_size >= done)
        daemon.crash()
        daemon.start()
    slots = client.stdout.read().split()
    assert (client.wait(), len(slots), set(slots)) == (0, 120, {"1", "2", "3"})


def test_k_orders_stdout_and_stderr(start, gate):
    daemon = start(WIDE)
    script = f"[ $0 != 0 ] || {gate.shell}; echo $0; echo e$0 >&2"
    client = spawn_batch(daemon, range(100), "-k", "--", "sh", "-c", script, stderr=subprocess.STDOUT)
    assert wait_until_only_one_is_left(daemon) > 0
    gate.open()
    assert (client.stdout.read(), client.wait()) == ("".join(f"{item}\ne{item}\n" for item in range(100)), 0)


@pytest.mark.parametrize("size, open_files, most_held", [(8 << 20, 1024, 12), (300_000, 48, 30)])
def test_k_holds_a_bounded_amount_behind_a_slow_item(start, gate, size, open_files, most_held):
    daemon = start(WIDE)
    script = f"[ $0 != 0 ] || {gate.shell}; head -c {size} /dev/zero"
    command = f"ulimit -n {open_files}; exec bulkhead batch -k -- sh -c '{script}' < <(seq 0 39) > >(wc -c)"
    client = subprocess.Popen(["bash", "-c", command], env=daemon.env, stdout=subprocess.PIPE)
    daemon.children.append(client)
    assert wait_until_only_one_is_left(daemon) <= most_held
    assert len(list(Path(f"/proc/{client.pid}/fd").iterdir())) < 40
    gate.open()
    assert (int(client.stdout.read()), client.wait()) == (40 * size, 0)


def test_k_keeps_the_order_when_tmpdir_takes_nothing(start):
    daemon = start(WIDE)
    script = "[ $0 != a ] || sleep 0.2; yes $0 | head -200000"
    env = {**daemon.env, "TMPDIR": "/no/such/folder"}
    output = daemon.ok("batch", "-k", "--tag", "--", "sh", "-c", script, input=lines("abcdef"), env=env)
    assert output == "".join(f"{item}\t{item}\n" * 200000 for item in "abcdef")


def test_k_with_ungroup_streams_the_earliest_item(daemon, gate):
    script = f"echo $0; [ $0 != a ] || {gate.shell}; echo $0$0"
    client = spawn_batch(daemon, "abc", "-k", "--ungroup", "--", "sh", "-c", script)
    assert client.stdout.readline() == "a\n"
    wait_until_only_one_is_left(daemon)
    gate.open()
    assert (client.stdout.read(), client.wait()) == ("aa\nb\nbb\nc\ncc\n", 0)


def test_tag_with_ungroup_passes_on_whole_lines_as_they_come(daemon, gate):
    script = f"printf 'one\\nt'; {gate.shell}; echo wo"
    client = spawn_batch(daemon, "ab", "--tag", "--ungroup", "--", "sh", "-c", script)
    assert {client.stdout.readline(), client.stdout.readline()} == {"a\tone\n", "b\tone\n"}
    gate.open()
    assert (sorted(client.stdout), client.wait()) == (["a\ttwo\n", "b\ttwo\n"], 0)


@pytest.mark.parametrize("options", [[], ["--ungroup"]])
def test_retries_keep_the_order_the_tags_and_the_last_stdout(daemon, options):
    script = "if mkdir $0 2>/dev/null; then echo bad; echo first >&2; false; else echo good; fi"
    result = daemon.client("batch", "-k", "--tag", "--retries", 1, *options, "--", "sh", "-c", script, input="a\nb\n")
    assert (result.returncode, result.stdout, result.stderr) == (0, "a\tgood\nb\tgood\n", "a\tfirst\nb\tfirst\n")


def test_fail_fast_passes_on_what_k_holds(daemon):
    script = (
        "echo $0; case $0 in a) touch began; exec sleep 600;; c) until [ -e began ]; do sleep 0.01; done; false;; esac"
    )
    result = daemon.client("batch", "-k", "--fail-fast", "--", "sh", "-c", script, input=lines("abc"))
    assert (result.returncode, result.stdout) == (123, "a\nb\nc\n")


@pytest.mark.parametrize("options", [["--tag"], ["--tag", "--dry-run"]])
def test_an_item_stays_text_on_a_terminal(daemon, options):
    screen, terminal = pty.openpty()
    daemon.ok("batch", *options, "--", "sh", "-c", "echo hi", input="\x1b[2J\n", stdout=terminal)
    shown = os.read(screen, 4096)
    assert shown.startswith(b"\\x1b[2J\t") and b"\x1b" not in shown


def test_a_dry_run_needs_no_daemon_and_changes_no_log(prepare, folder):
    command = ["batch", "--dry-run", "-j2", "--joblog", "log", "--", "touch", "{%}", "{}"]
    assert prepare().ok(*command, input="a b\nc\nd") == "touch 1 'a b'\ntouch 2 c\ntouch 1 d\n"
    assert not (folder / "log").exists() and not (folder / "c").exists()


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
@pytest.mark.parametrize("shell", [["sh"], ["env", "A=b", "nice", "timeout", 60, "bash", "-e"]])
def test_an_item_that_would_be_code_fails_alone(daemon, folder, shell, options):
    result = daemon.client("batch", *options, "--", *shell, "-c", "echo {}", input="a;touch made\nplain.txt\n")
    assert result.returncode == 123 and "plain.txt" in result.stdout and "made" not in result.stdout
    assert """-c '... "$1" ...'""" in result.stderr and not (folder / "made").exists()


def test_items_may_be_commands(daemon):
    assert daemon.ok("batch", "-k", "--", "sh", "-c", "{}", input="echo a; echo b\necho $((1 + 2))\n") == "a\nb\n3\n"


def results_of(daemon, **request):
    with daemon.connect() as connection:
        connection.send("Batch", flags=["more"], **request)
        results = []
        while (reply := connection.message()).get("continues"):
            results.append(reply["parameters"].get("result"))
    assert "error" not in reply
    return sorted(filter(None, results), key=lambda result: result["index"])


def test_the_socket_has_the_same_strings_and_the_same_guard(daemon):
    request = {"argv": ["sh", "-c", "echo {%} @"], "replace": "@", "max_args": 2, "jobs": 1}
    good, bad = results_of(daemon, items=["a\0b", "c\0$(id)"], **request)
    assert good["stdout"] == "1 a b\n" and good["run_seconds"] >= 0 and good["started_at"] > 0
    assert bad["outcome"] == "not_started" and '"$@"' in bad["reason"]


@pytest.mark.parametrize("fields", [{"items": ["a\0b"]}, {"replace": ""}, {"replace": "a\0"}])
def test_the_socket_refuses_stray_nuls_and_an_empty_placeholder(daemon, fields):
    with daemon.connect() as connection:
        connection.send("Batch", flags=["more"], **{"argv": ["echo"], "items": ["a"], **fields})
        assert connection.message()["error"].endswith("InvalidParameter")

"""What the client does when it cannot hold or write output, and how it finds its daemon."""

import itertools
import resource
import socket
import subprocess

import pytest
from harness import wait_until

LINES = 400_000
COUNT = "".join(f"{number}\n" for number in range(1, LINES + 1))


@pytest.fixture(params=["missing", "not a folder", "no file size", "small file size"])
def cramped(request, folder):
    """Gives the options for a client that can spool little or nothing."""

    def options(daemon):
        if request.param.endswith("size"):
            size = 0 if request.param == "no file size" else 600_000
            return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}
        return {"env": {**daemon.env, "TMPDIR": str(folder / "missing" if request.param == "missing" else "/dev/null")}}

    return options


def without_tmpdir(daemon):
    return {"env": {**daemon.env, "TMPDIR": str(daemon.folder / "missing")}}


def blocks_of(output):
    """Each run of lines that start with the same item, and what follows the item in them."""
    pairs = (line.split(" ", 1) for line in output.splitlines(True) if not line.startswith("bulkhead: "))
    runs = itertools.groupby(pairs, key=lambda pair: pair[0])
    return sorted((item, "".join(rest for _, rest in run)) for item, run in runs)


def test_items_whose_output_cannot_be_held_take_turns(start, cramped):
    daemon = start({"main": {"concurrency": 3}})
    sizes = {"a": LINES, "b": LINES, "c": 1, "d": LINES, "e": 1, "f": LINES}
    script = 'set -- $0; seq $2 | sed "s/^/$1 /"'
    items = "".join(f"{item} {size}\n" for item, size in sizes.items())
    result = daemon.client("batch", "--", "sh", "-c", script, input=items, **cramped(daemon))
    assert result.returncode == 0 and result.stderr.count("take turns") == 1, result.stderr
    assert blocks_of(result.stdout) == [(item, COUNT if size > 1 else "1\n") for item, size in sizes.items()]


def test_stdout_and_stderr_can_both_be_large(daemon):
    script = f'seq {LINES} | sed "s/^/$0 /" & seq {LINES} | sed "s/^/$0 /" >&2; wait'
    result = daemon.client("batch", "--", "sh", "-c", script, input="a\nb\nc\n", **without_tmpdir(daemon))
    assert result.returncode == 0
    assert blocks_of(result.stdout) == blocks_of(result.stderr) == [(item, COUNT) for item in "abc"]


def test_an_item_goes_on_streaming_over_a_restart(daemon, gate):
    script = f"seq {LINES}; {gate.shell}; echo end"
    with open(daemon.folder / "out", "w") as out:
        options = {"stdin": subprocess.PIPE, "stdout": out, **without_tmpdir(daemon)}
        client = daemon.spawn("batch", "--", "sh", "-c", script, **options)
    print("a", file=client.stdin, flush=True)
    wait_until(lambda: (daemon.folder / "out").stat().st_size == len(COUNT))
    daemon.crash()
    daemon.start()
    gate.open()
    client.communicate()
    assert client.returncode == 0 and (daemon.folder / "out").read_text() == COUNT + "end\n"


def test_an_attempt_whose_stdout_has_streamed_is_the_last(daemon):
    script = f'seq {LINES} | sed "s/^/$0 /"; exit 1'
    options = {"input": "a\nb\nc\nd\n", **without_tmpdir(daemon)}
    result = daemon.client("batch", "--retries", 2, "--", "sh", "-c", script, **options)
    assert result.returncode == 123 and "no further attempt and no fallback for 4 items" in result.stderr
    assert blocks_of(result.stdout) == [(item, COUNT) for item in "abcd"]


def test_no_fallback_follows_stdout_that_has_streamed(start):
    daemon = start({"main": {"concurrency": 2, "timeout": "2s", "fallback": {"command": ["echo", "stand in"]}}})
    script = 'seq $0 | sed "s/^/$0 /"; exec sleep 600'
    result = daemon.client("batch", "--", "sh", "-c", script, input="50000\n1\n", **without_tmpdir(daemon))
    assert result.returncode == 123 and "no fallback for 1 item" in result.stderr
    assert [item for item, _ in blocks_of(result.stdout)] == ["50000", "stand"]


def test_an_attempt_that_streamed_only_stderr_is_tried_again(daemon):
    script = f'seq {LINES} | sed "s/^/$0 /" >&2; [ -e $0 ] && echo $0 good && exit; touch $0; echo $0 bad; exit 1'
    options = {"input": "a\nb\nc\n", **without_tmpdir(daemon)}
    result = daemon.client("batch", "--retries", 1, "--", "sh", "-c", script, **options)
    assert (result.returncode, blocks_of(result.stdout)) == (0, [(item, "good\n") for item in "abc"])
    for item in "abc":
        assert "".join(block for owner, block in blocks_of(result.stderr) if owner == item) == COUNT * 2


def test_a_list_of_failures_that_cannot_be_held_is_whole(daemon):
    items = [f"{number}{'x' * 50_000}" for number in range(20)]
    result = daemon.client("batch", "--", "false", input="\n".join(items), **without_tmpdir(daemon))
    assert result.returncode == 123 and "20 of 20 items failed" in result.stderr
    assert all(result.stderr.count(f"  {item}: exited") == 1 for item in items)


def test_a_run_that_cannot_spool_loses_nothing_and_is_not_retried(daemon, cramped):
    result = daemon.client("run", "--retries", 1, "--", "sh", "-c", "cat; exit 3", input=COUNT, **cramped(daemon))
    assert (result.returncode, result.stdout == COUNT) == (3, True)
    assert "no further attempt" in result.stderr and "cannot spool" in result.stderr


def test_a_batch_that_cannot_write_says_how_many_ran(daemon):
    result = daemon.shell("echo a | bulkhead batch -- sh -c 'echo out; echo err >&2; exit 3' >/dev/full")
    assert result.returncode == 125 and "err\n" in result.stderr and "a: exited with status 3" in result.stderr
    assert "cannot write to stdout: " in result.stderr and "; 1 item ran" in result.stderr


@pytest.mark.slow
def test_held_output_is_passed_on_when_the_daemon_stays_away(start, folder, gate):
    daemon = start({"main": {"concurrency": 3}})
    script = f"echo $0; [ $0 = fails ] && exit 3; touch $0; {gate.shell}"
    run = daemon.spawn("run", "--retries", 1, "--", "sh", "-c", script, "alone")
    batch = daemon.spawn("batch", "-j1", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    print("fails\nwaits", file=batch.stdin, flush=True)
    assert batch.stdout.readline() == "fails\n"
    wait_until(lambda: (folder / "alone").exists() and (folder / "waits").exists())
    daemon.crash()
    daemon.socket.unlink()
    assert (run.wait(), run.stdout.read()) == (125, "alone\n")
    assert (batch.wait(), batch.stdout.read()) == (125, "waits\n")
    said = batch.stderr.read()
    assert "fails: exited with status 3" in said and "1 item ran, and 1 more may have begun" in said


def test_a_users_own_daemon_that_is_down_is_not_passed_over(prepare, folder):
    (folder / "bulkhead").mkdir()
    with socket.socket(socket.AF_UNIX) as left_behind:
        left_behind.bind(str(folder / "bulkhead/bulkhead.sock"))
    result = prepare().client("status", env={"XDG_RUNTIME_DIR": str(folder)})
    assert result.returncode == 125 and "your own bulkheadd has crashed" in result.stderr


def test_a_path_that_is_no_socket_is_called_that(daemon):
    assert "it is not a socket" in daemon.client("--socket", daemon.config, "status").stderr

"""A call gets the right bytes or an error, whoever else uses the worker's stdin and stdout."""

import os
import shutil
import sys

import pytest
from harness import ALICE, ROOT, USER, needs_root, pid_of_worker, wait_until

LARGE = 8 << 20
SERVING = """
import ctypes, os, subprocess, sys, bulkhead

def answer(data):
    verb, _, how = data.decode().partition(" ")
    if verb == "crash":
        print("about to crash")
        os._exit(3)
    if verb in ("fork", "hookless"):
        if (child := os.fork() if verb == "fork" else ctypes.PyDLL(None).fork()) == 0:
            if how == "raise":
                raise ValueError("the child's")
            return sys.exit(7) if how == "exit" else b"the child's" * 10_000
        return str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    return {"pid": str(os.getpid()), "large": b"x" * (8 << 20)}.get(verb, data)
"""


@pytest.fixture
def serving(start, folder):
    """Starts a daemon whose worker runs `first`, and then `serve`."""
    shutil.copytree(ROOT / "etc/clients/python/bulkhead", folder / "bulkhead")

    def start_with(first="", shell="exec {}", **keys):
        (folder / "serving.py").write_text(f"{SERVING}\n{first}\nbulkhead.serve(answer)\n")
        command = ["sh", "-c", shell.format(f"{sys.executable} {folder}/serving.py")]
        return start({"main": {"concurrency": 1, "worker": {"command": command, "user": USER, **keys}}})

    return start_with


@pytest.mark.parametrize("shell", ["exec {}", "cat | {} | cat"], ids=["private", "filtered"])
def test_a_child_that_the_function_forks_never_answers(serving, shell):
    daemon = serving(shell=shell)
    worker = pid_of_worker(daemon)
    for fork in ("fork", "hookless"):
        assert [daemon.ok("call", input=f"{fork} {how}") for how in ("return", "raise", "exit")] == ["0", "1", "7"]
        assert daemon.ok("call", input="large") == "x" * LARGE
    assert pid_of_worker(daemon) == worker
    wait_until(lambda: "ValueError: the child's" in daemon.log)


def test_what_is_printed_or_started_before_serve_leads_to_the_log(serving):
    daemon = serving("print('loading', flush=True); subprocess.Popen('while echo noise; do :; done', shell=True)")
    for _ in range(3):
        assert daemon.ok("call", input="large") == "x" * LARGE
    assert daemon.times_logged("worker: loading")
    wait_until(lambda: "worker: noise" in daemon.log)


def test_a_child_that_reads_stdin_from_the_start_steals_no_call(serving):
    daemon = serving("subprocess.run('head -n1 >/dev/null', shell=True)")
    assert daemon.ok("call", input="first") == "first"


def test_a_call_that_was_read_from_a_private_pipe_is_not_given_to_the_next_worker(serving):
    daemon = serving()
    pid_of_worker(daemon)
    assert "status 3 without an answer" in daemon.client("call", input="crash").stderr
    assert daemon.ok("call", input="next") == "next" and daemon.times_logged("about to crash") == 1


def test_the_names_of_the_private_pipes_are_secret_and_do_not_last(serving, gate, folder):
    daemon = serving(f"subprocess.run({gate.command})", min=1)
    names = folder / "sock.workers"
    wait_until(lambda: len(list(names.glob("*/*"))) == 2)
    assert {path.stat().st_mode & 0o777 for path in (names, *names.iterdir())} == {0o711}
    daemon.crash()
    gate.open()
    assert daemon.start().ok("call", input="hello") == "hello" and not os.path.exists(names)


@pytest.mark.parametrize("habit, shell", [("", "exec {}"), ("marking", "exec {}"), ("marking", "cat | {} | cat")])
def test_foreign_bytes_in_a_payload_fail_that_call_alone(start, crew, habit, shell):
    script = shell.format(" ".join([*crew("payload_worker.py")["command"], habit]))
    daemon = start({"main": {"concurrency": 1, "worker": {**crew(), "command": ["sh", "-c", script]}}})
    for size, foreign in ((10, 1), (8192, 4096), (1 << 20, 100), (LARGE, LARGE)):
        assert daemon.ok("call", input=f"make {size}") == "x" * size
        result = daemon.client("call", input=f"disturbed {size} {foreign}")
        assert (result.returncode, result.stdout) == (125, "") and "wrote more than its answer" in result.stderr
    assert daemon.call("Call", input="make 100001")["output"] == "x" * 100_001
    reply = daemon.call("Call", input="disturbed 100000 1")
    assert (reply["exit_code"], reply["output"]) == (125, "") and "wrote more than its answer" in reply["reason"]
    assert daemon.ok("call", input="next") == "next"


def test_a_worker_may_exit_after_a_payload(start, crew):
    assert start({"main": {"worker": crew("payload_worker.py")}}).ok("call", input="once") == "bye"


def test_a_plain_worker_that_names_its_calls_is_held_to_that(start, crew):
    daemon = start({"main": {"concurrency": 1, "worker": crew()}})
    first = daemon.call("Call", input="named rightly")["id"]
    assert f"answered call {first} in its place" in daemon.call("Call", input=f"named {first}")["reason"]
    assert [daemon.ok("call", input=f"named {own}") for own in (1000, 1001)] == ["named"] * 2


@needs_root
def test_a_stray_line_is_not_shown_to_another_user(start, crew):
    daemon = start({"main": {"worker": crew()}}).open_to_all()
    pid_of_worker(daemon)
    result = daemon.client("call", input="chatter", user=ALICE)
    assert result.returncode == 125 and "not an answer" in result.stderr and "Loading" not in result.stderr
    assert daemon.times_logged("Loading the model")

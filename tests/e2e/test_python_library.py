"""The Python library, in this process where that will do."""

import asyncio
import contextlib
import importlib.util
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bulkhead
import pytest
from harness import ALICE, BOB, PATIENCE, ROOT, VarlinkError, as_user, is_alive, loopback, needs_root, wait_until

LIBRARY = ROOT / "etc/clients/python"
WORKER = """
import os, subprocess, bulkhead
print("loading the model")

def answer(data):
    verb, _, rest = data.partition(b" ")
    if verb == b"shell":
        print("printed by the function", flush=True)
        subprocess.run(rest, shell=True)
    if verb == b"raise":
        raise KeyError(rest.decode())
    if verb == b"bad":
        raise bulkhead.BadInput("not a picture")
    if verb == b"huge":
        return bytes((1 << 30) + 1)
    if verb == b"crash":
        os._exit(3)
    return {b"pid": str(os.getpid()), b"none": None, b"id": str(bulkhead.call_id())}.get(verb, data)

bulkhead.serve(answer)
"""


@pytest.fixture
def daemon(start, folder, monkeypatch):
    """The library is copied beside the worker, where every user can import it."""
    shutil.copytree(LIBRARY / "bulkhead", folder / "bulkhead")
    (folder / "worker.py").write_text(WORKER)
    worker = {"command": [sys.executable, str(folder / "worker.py")], "user": os.getuid()}
    pools = {
        "one": {"concurrency": 1, "queue_timeout": "none"},
        "three": {"concurrency": 3, "queue_timeout": "none"},
        "full": {"concurrency": 1, "queue": 0},
        "work": {"concurrency": 1, "queue_timeout": "none", "worker": worker},
        "backed": {"worker": worker, "fallback": {"command": ["echo", "placeholder"], "when": ["failed"]}},
    }
    started = start(pools, metrics=loopback())
    monkeypatch.setenv("BULKHEAD_SOCKET", str(started.socket))
    return started


@pytest.fixture
def threads():
    executor = ThreadPoolExecutor(20)
    yield executor
    executor.shutdown(wait=False)


def finished(daemon, pool, outcome):
    return daemon.metric("jobs_finished_total", pool=pool, outcome=outcome)


def take(pool, **options):
    with bulkhead.lease(pool, **options) as lease:
        return lease.id


def program(daemon, source, **options):
    options = {"env": daemon.env, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **options}
    command = [sys.executable, "-u", "-c", f"import bulkhead, os, sys\n{source}"]
    daemon.children.append(subprocess.Popen(command, cwd=daemon.folder, text=True, **options))
    return daemon.children[-1]


def test_threads_keep_to_the_limit(daemon, threads):
    room = threading.BoundedSemaphore(3)

    def work(_):
        with bulkhead.lease("three") as lease:
            assert room.acquire(blocking=False)
            os.sched_yield()
            room.release()
        return lease.id

    assert len(set(threads.map(work, range(300)))) == 300
    wait_until(lambda: finished(daemon, "three", "succeeded") == 300)


def test_only_the_dependencys_faults_count_as_failures(daemon):
    for error in (OSError, bulkhead.BadInput, KeyboardInterrupt):
        with pytest.raises(error), bulkhead.lease("one"):
            raise error
    with bulkhead.lease("one") as lease:
        lease.fail()
    daemon.wait_for("one", running=0)
    assert [finished(daemon, "one", outcome) for outcome in ("failed", "cancelled", "succeeded")] == [2, 2, 0]


def test_a_rejection_and_an_expiry_have_their_own_errors(daemon):
    with daemon.connect() as other:
        other.call("Acquire", pool="full")
        other.call("Acquire", pool="one")
        with pytest.raises(bulkhead.Rejected, match="'full'") as rejected:
            take("full")
        for wait in (0, 0.05):
            with pytest.raises(bulkhead.Expired, match="'one'"):
                take("one", queue_timeout=wait)
    assert pickle.loads(pickle.dumps(rejected.value)).reason == "queue_full"


def test_bad_requests_name_their_fault(daemon):
    with pytest.raises(bulkhead.Error, match="nowhere") as error:
        take("nowhere")
    assert error.value.name == "io.bulkhead.NoSuchPool"
    for wait in (-1, float("nan"), "5s"):
        with pytest.raises(ValueError, match="queue_timeout"):
            take("one", queue_timeout=wait)
    for action, kind, words in (
        (lambda: take("one", priority="high"), bulkhead.Error, "priority"),
        (lambda: bulkhead.call("one", b""), bulkhead.Error, "no worker"),
        (lambda: bulkhead.call("work", 5), TypeError, "not int"),
        (lambda: bulkhead.call("work", bytes((1 << 30) + 1)), bulkhead.Error, "1 GiB"),
        (lambda: bulkhead.map("work", "text"), TypeError, "list of inputs"),
        (lambda: bulkhead.map("work", iter(bytes, None)), bulkhead.Error, "10,000"),
        (lambda: bulkhead.map("work", [bytes(4 << 20)] * 8), bulkhead.Error, "together"),
    ):
        with pytest.raises(kind, match=words):
            action()
    with bulkhead.lease("one") as lease, pytest.raises(RuntimeError, match="in use"), lease:
        pass
    assert bulkhead.call("work", "still") == b"still"


def test_promise_6_nested_leases_and_calls_finish_on_one_slot(daemon, threads):
    with bulkhead.lease("one"):
        with bulkhead.lease("one"):
            take("one")
        assert len(set(threads.map(bulkhead.carry(take), ["one"] * 5))) == 5
        assert daemon.pool("one")["running"] == 1
        with pytest.raises(bulkhead.Expired):
            threads.submit(take, "one", queue_timeout=0.05).result()
    with bulkhead.lease("work"):
        assert bulkhead.map("work", ["a", "b"]) + [bulkhead.call("work", "c")] == [b"a", b"b", b"c"]


def test_promise_6_tasks_fan_out_on_one_slot(daemon):
    async def child(number):
        async with bulkhead.lease("one"):
            return await bulkhead.call_async("work", str(number))

    async def parent():
        async with bulkhead.lease("one"):
            return await asyncio.gather(*map(child, range(3))) + await bulkhead.map_async("work", [b"3"])

    async def parents():
        return await asyncio.gather(parent(), parent())

    assert asyncio.run(parents()) == [[b"0", b"1", b"2", b"3"]] * 2


def test_a_task_that_is_cancelled_at_any_step_leaks_no_slot(daemon):
    async def hold():
        async with bulkhead.lease("one"):
            async with bulkhead.lease("one"):
                await asyncio.sleep(0)
            await asyncio.Event().wait()

    async def cancel_all():
        for steps in range(0, 300, 3):
            tasks = [asyncio.create_task(hold()) for _ in range(2)]
            for _ in range(steps):
                await asyncio.sleep(0)
            for task in tasks:
                task.cancel()
            assert {type(end) for end in await asyncio.gather(*tasks, return_exceptions=True)} == {
                asyncio.CancelledError
            }

    asyncio.run(cancel_all())
    daemon.wait_for("one", running=0, waiting=0, queued=0)
    assert finished(daemon, "one", "failed") == 0 < finished(daemon, "one", "cancelled")


def test_a_cancelled_call_leaves_the_queue(daemon):
    async def cancel():
        task = asyncio.create_task(bulkhead.call_async("work", "late"))
        await asyncio.to_thread(daemon.wait_for, "work", queued=1)
        task.cancel()
        await asyncio.to_thread(daemon.wait_for, "work", queued=0)

    daemon.ok("pause", "work")
    asyncio.run(cancel())
    daemon.ok("resume", "work")
    assert bulkhead.call("work", "next") == b"next"


@pytest.mark.parametrize("end", ["crash", "stop"])
def test_held_and_waiting_leases_outlast_restarts(daemon, threads, end):
    with bulkhead.lease("three") as outer:
        with bulkhead.lease("one") as inner:
            waiter = threads.submit(take, "one")
            for _ in range(2):
                daemon.wait_for("one", running=1, queued=1)
                getattr(daemon, end)()
                wait_until(lambda: not inner._slot.is_resumed)
                daemon.start()
                wait_until(lambda: outer._slot.is_resumed and inner._slot.is_resumed)
            daemon.wait_for("one", running=1, queued=1)
            daemon.wait_for("three", running=0, waiting=1)
            with pytest.raises(VarlinkError, match="a connection holds it"):
                daemon.call("Acquire", resume=inner.id)
        assert waiter.result(PATIENCE) > inner.id
        assert daemon.pool("three")["running"] == 1
    wait_until(lambda: finished(daemon, "three", "succeeded") == 1)
    wait_until(lambda: finished(daemon, "one", "succeeded") == 2)


def test_a_waiter_that_the_operator_cancels_does_not_come_back(daemon, threads):
    daemon.ok("pause", "one")
    waiter = threads.submit(take, "one")
    daemon.wait_for("one", queued=1)
    daemon.ok("cancel", daemon.call("List")["jobs"][0]["id"])
    with pytest.raises(bulkhead.Unavailable, match="cancelled"):
        waiter.result(PATIENCE)


def test_a_lease_that_ends_while_the_daemon_is_away_is_released_at_its_return(daemon):
    with bulkhead.lease("three"), bulkhead.lease("one") as lease:
        lease.fail()
        daemon.crash()
    daemon.start()
    wait_until(lambda: finished(daemon, "one", "failed") == finished(daemon, "three", "succeeded") == 1)


def test_a_release_that_the_daemon_never_read_is_sent_again(daemon):
    with contextlib.ExitStack() as stack:
        stack.enter_context(bulkhead.lease("one"))
        with daemon.stopped():
            stack.close()
            daemon.crash()
    daemon.start()
    wait_until(lambda: finished(daemon, "one", "succeeded") == 1)


def test_a_call_is_never_sent_twice_but_a_dead_idle_connection_fails_none(daemon, threads, gate, folder):
    call = threads.submit(bulkhead.call, "work", f"shell echo >>{folder}/runs; {gate.shell}")
    wait_until((folder / "runs").exists)
    take("one")
    daemon.crash()
    with pytest.raises(bulkhead.Unavailable, match="may have run"):
        call.result(PATIENCE)
    meanwhile = threads.submit(bulkhead.call, "work", "next", queue_timeout=PATIENCE)
    daemon.start()
    assert meanwhile.result(PATIENCE) == b"next" and (folder / "runs").read_text() == "\n"


def test_a_daemon_that_is_frozen_or_stays_away_is_unavailable(daemon):
    take("one")
    with daemon.stopped(), pytest.raises(bulkhead.Unavailable, match="does not answer"):
        take("one", queue_timeout=0.1)
    daemon.wait_for("one", running=0)
    daemon.stop()
    with pytest.raises(bulkhead.Unavailable, match="is bulkheadd running"):
        take("one", queue_timeout=0.1)


def test_a_daemon_that_was_never_there_is_not_waited_for(folder, monkeypatch):
    monkeypatch.setenv("BULKHEAD_SOCKET", f"{folder}/sock")
    monkeypatch.delenv("BULKHEAD_POOL", raising=False)
    monkeypatch.setattr("bulkhead._daemon.pause", pytest.fail)
    with pytest.raises(bulkhead.Unavailable, match=f"{folder}/sock.*is bulkheadd running"):
        take("one", queue_timeout=PATIENCE)


@needs_root
def test_a_socket_that_another_user_serves_is_not_trusted(daemon, folder):
    path = folder / "run/bulkhead/bulkhead.sock"
    path.parent.mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.chmod(0o666)
        listen = f"import socket; socket.socket(fileno={listener.fileno()}).listen()"
        assert program(daemon, listen, pass_fds=[listener.fileno()], **as_user(BOB)).wait(PATIENCE) == 0
        env = {"XDG_RUNTIME_DIR": f"{folder}/run"}
        caller = program(daemon, "bulkhead.call(None, b'')", env=env, stderr=subprocess.PIPE, **as_user(ALICE))
        assert f"served by user {BOB}" in caller.communicate(timeout=PATIENCE)[1]


def test_a_forked_child_does_not_keep_the_slot_of_a_killed_holder(daemon):
    holder = program(daemon, "with bulkhead.lease('one'):\n  os.fork() or print(os.getpid())\n  sys.stdin.read()")
    child = int(holder.stdout.readline())
    assert daemon.pool("one")["running"] == 1
    holder.kill()
    daemon.wait_for("one", running=0)
    assert is_alive(child) and finished(daemon, "one", "failed") == 0


def test_a_forked_child_neither_releases_nor_borrows_its_parents_lease(daemon):
    source = """
bulkhead.call("work", b"")
with bulkhead.lease("one"):
    if os.fork():
        print(os.wait()[1])
        sys.stdin.read()
    else:
        try:
            bulkhead.lease("one", queue_timeout=0).__enter__()
        except bulkhead.Expired:
            print(bulkhead.call("work", b"child").decode())
"""
    parent = program(daemon, source)
    assert [parent.stdout.readline() for _ in range(2)] == ["child\n", "0\n"]
    assert daemon.pool("one")["running"] == 1


def test_any_bytes_travel_both_ways(daemon):
    inputs = [b"", "é\n\u2028".encode(), b"\0", bytes(range(256)) * 25, bytes(range(255)) * 100_000]
    assert bulkhead.call("work", memoryview(inputs[3]).cast("I")) == inputs[3]
    assert [bulkhead.call("work", data) for data in inputs] == inputs
    assert bulkhead.map("work", iter(inputs)) == asyncio.run(bulkhead.map_async("work", inputs)) == inputs
    assert bulkhead.map("work", []) == []


def test_a_worker_survives_prints_and_exceptions(daemon):
    pid = bulkhead.call("work", "pid")
    assert bulkhead.call("work", "shell echo printed by a child; cat").startswith(b"shell")
    for data, status, words in (
        ("raise lost", 1, "KeyError: 'lost'"),
        ("bad", 65, "not a picture"),
        ("none", 1, "not NoneType"),
        ("huge", 1, "1 GiB"),
    ):
        with pytest.raises(bulkhead.Failed, match=words) as failure:
            bulkhead.call("work", data)
        assert failure.value.exit_code == status
    assert bulkhead.call("work", "pid") == pid
    for words in ("loading the model", "printed by the function", "printed by a child", "Traceback"):
        wait_until(lambda: words in daemon.log, words)


def test_the_worker_the_error_and_the_log_show_the_calls_id(daemon):
    call = int(bulkhead.call("work", "id")) + 1
    with pytest.raises(bulkhead.Failed, match=f"^call {call}: ") as failure:
        bulkhead.call("work", "raise lost")
    assert failure.value.call_id == call
    wait_until(lambda: f"call {call}: worker: KeyError" in daemon.log)


def test_a_map_may_be_larger_than_a_message_and_outlasts_a_crash_among_its_payloads(daemon):
    inputs = [bytes([number % 256]) * 6000 for number in range(2900)] + [b"crash " + bytes(1 << 20), bytes(1 << 20)]
    with pytest.raises(bulkhead.Failed, match="status 3") as failure:
        bulkhead.map("work", inputs)
    assert failure.value.results == [*inputs[:-2], failure.value, inputs[-1]]


def test_the_function_never_sees_an_input_that_was_cut_short(daemon):
    pid = bulkhead.call("work", "pid")
    with daemon.connect() as connection:
        connection.send("CallMany", ["more"], pool="work", inputs=[""], sizes=[1 << 20], payloads=True)
        connection.receive()
        connection.socket.sendall(b"crash ")
    assert bulkhead.call("work", "pid") == pid


def test_each_end_of_a_call_has_its_own_error(daemon, gate):
    with pytest.raises(bulkhead.Failed) as failure:
        bulkhead.map("work", ["a", "crash", "c"])
    assert failure.value.exit_code == 125 and failure.value.results == [b"a", failure.value, b"c"]
    with pytest.raises(bulkhead.TimedOut):
        bulkhead.call("work", f"shell {gate.shell}", timeout=0.1)
    daemon.ok("pause", "work")
    with pytest.raises(bulkhead.Expired):
        bulkhead.map("work", ["a", "b"], deadline=0.05)
    answer = bulkhead.call("backed", "raise it")
    assert answer == b"placeholder\n" and isinstance(answer, bulkhead.Degraded)
    assert type(bulkhead.call("backed", "well")) is bytes


@pytest.mark.skipif(not importlib.util.find_spec("pip"), reason="needs pip; it runs on the host")
def test_pip_installs_it_with_its_types_and_the_daemons_version(folder):
    source = shutil.copytree(LIBRARY, folder / "source")
    offline = ["--no-index", "--no-build-isolation", "--disable-pip-version-check", "--quiet"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", source], check=True)
    version = re.search(r"project\(bulkhead VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert (folder / f"site/bulkhead-{version}.dist-info").exists() and (folder / "site/bulkhead/py.typed").exists()
    subprocess.run([sys.executable, "-S", "-c", "from bulkhead import *"], cwd=folder / "site", check=True)


@pytest.mark.skipif("BULKHEAD_GUEST" not in os.environ, reason="needs the installed package; it runs in the guest")
def test_the_debian_package_has_it():
    found = subprocess.check_output([sys.executable, "-Ic", "import bulkhead; print(bulkhead.__file__)"], text=True)
    assert Path(found).parent == Path("/usr/lib/python3/dist-packages/bulkhead")

"""The Python library in processes that fork without Python's hooks, as uWSGI and C extensions do."""

import http.client
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE, ROOT, children_of, is_alive, loopback, wait_until

REQUESTS = int(os.environ.get("BULKHEAD_UWSGI_REQUESTS", 200))
PRELUDE = "import asyncio, bulkhead, ctypes, os, sys, threading\nfork = ctypes.PyDLL(None).fork\n"
APPLICATION = """
import bulkhead

bulkhead.call("work", "at import")
with bulkhead.lease("three"):
    pass

def application(environ, start_response):
    with bulkhead.lease("three"):
        answer = bulkhead.call("work", environ["PATH_INFO"])
    start_response("200 OK", [("Content-Length", str(len(answer)))])
    return [answer]
"""


@pytest.fixture
def daemon(start, crew, folder):
    shutil.copytree(ROOT / "etc/clients/python/bulkhead", folder / "bulkhead")
    return start({"one": {"concurrency": 1}, "three": {"concurrency": 3}, "work": {"concurrency": 2, "worker": crew()}})


def program(daemon, source):
    """It and its children end with its stdin."""
    options = {"env": daemon.env, "cwd": daemon.folder, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    daemon.children.append(subprocess.Popen([sys.executable, "-uc", PRELUDE + source], text=True, **options))
    return daemon.children[-1]


def lines_of(process, count):
    return [process.stdout.readline().strip() for _ in range(count)]


@pytest.mark.skipif(not shutil.which("uwsgi_python3"), reason="needs uWSGI; it runs on the host")
def test_under_uwsgi_each_request_gets_its_own_answer(daemon, folder):
    (folder / "app.py").write_text(APPLICATION)
    address, log = loopback(), folder / "uwsgi.log"
    options = ["--master", "--processes", "4", "--http-socket", address, "--wsgi-file", "app.py", "--logto", log]

    def is_right(number):
        connection = http.client.HTTPConnection(address, timeout=PATIENCE)
        connection.request("GET", f"/{number}")
        with connection.getresponse() as response:
            return response.read().decode() == f"/{number}"

    with subprocess.Popen(["uwsgi_python3", *options], cwd=folder, env=daemon.env, start_new_session=True) as master:
        try:
            wait_until(lambda: log.exists() and "spawned uWSGI worker 4" in log.read_text(), "uWSGI")
            with ThreadPoolExecutor(8) as callers:
                assert sum(callers.map(is_right, range(REQUESTS))) == REQUESTS

            # If the library had a thread in the master, a restart would wake it, and later workers would hang.
            daemon.crash()
            daemon.start()
            for worker in children_of(master.pid):
                os.kill(worker, signal.SIGKILL)
            wait_until(lambda: log.read_text().count("Respawned uWSGI worker") == 4, "new workers")
            assert all(map(is_right, range(8)))
        finally:
            os.killpg(master.pid, signal.SIGKILL)


def test_a_child_neither_releases_nor_borrows_its_parents_lease(daemon):
    source = """
with bulkhead.lease("one"):
    if fork():
        print(os.wait()[1])
        sys.stdin.read()
    else:
        try:
            bulkhead.lease("one", queue_timeout=0).__enter__()
        except bulkhead.Expired:
            print("expired")
"""
    assert lines_of(program(daemon, source), 2) == ["expired", "0"]
    assert daemon.pool("one")["running"] == 1


def test_a_childs_own_lease_outlasts_a_restart(daemon):
    source = """
with bulkhead.lease("one"):
    pass
threading.Event().wait(0.1)  # Until the library's thread sleeps, since nothing hands over the GIL at this fork.
if fork():
    os.wait()
else:
    with bulkhead.lease("one"):
        print(len(os.listdir("/proc/self/task")))
        sys.stdin.readline()
"""
    holder = program(daemon, source)
    assert lines_of(holder, 1) == ["2"]
    daemon.crash()
    daemon.start()
    assert daemon.pool("one")["running"] == 1
    holder.stdin.close()
    daemon.wait_for("one", running=0)


def test_a_child_keeps_the_files_that_took_the_numbers_of_its_parents_connections(daemon):
    source = """
bulkhead.call("work", "parent")
if fork() == 0:
    os.closerange(3, 100)
    files = [open(os.devnull) for _ in range(10)]
    print(bulkhead.call("work", "child").decode(), {os.readlink(f"/proc/self/fd/{file.fileno()}") for file in files})
"""
    assert lines_of(program(daemon, source), 1) == ["child {'/dev/null'}"]


def test_a_child_does_not_take_the_answer_that_its_parent_waits_for(daemon):
    source = """
async def main():
    task = asyncio.create_task(bulkhead.call_async("work", "the parent's"))
    await asyncio.sleep(0)
    if fork():
        os.wait()
    print(repr((await asyncio.gather(task, return_exceptions=True))[0]))

asyncio.run(main())
"""
    child, parent = lines_of(program(daemon, source), 2)
    assert child.startswith("Unavailable") and parent == repr(b"the parent's")


def test_a_child_does_not_keep_the_slot_that_its_parent_gave_up(daemon):
    source = """
try:
    with bulkhead.lease("one"):
        if fork():
            raise bulkhead.BadInput
        sys.stdin.read()
except bulkhead.BadInput:
    print("gave up")
    sys.stdin.read()
"""
    assert lines_of(program(daemon, source), 1) == ["gave up"]
    daemon.wait_for("one", running=0)


def test_a_child_does_not_keep_the_slot_of_a_killed_holder(daemon):
    holder = program(daemon, "with bulkhead.lease('one'):\n  fork() or print(os.getpid())\n  sys.stdin.read()")
    child = int(holder.stdout.readline())
    assert daemon.pool("one")["running"] == 1
    holder.kill()
    daemon.wait_for("one", running=0)
    assert is_alive(child)

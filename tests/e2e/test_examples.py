"""The programs in etc/examples, on their own configuration."""

import contextlib
import importlib.util
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest
from harness import PATIENCE, ROOT


@pytest.fixture
def daemon(prepare, folder):
    copy = shutil.copytree(ROOT / "etc/examples", folder / "examples")
    shutil.copytree(ROOT / "etc/clients/python/bulkhead", copy / "bulkhead")
    daemon = prepare()
    text = (copy / "bulkhead.yaml").read_text().replace("/usr/share/doc/bulkhead/examples", str(copy))
    daemon.config.write_text(text.replace("nobody", str(os.getuid())) + "metrics: off\nisolation: best-effort\n")
    return daemon.start()


def test_the_raw_client_calls_the_raw_worker(daemon):
    assert daemon.shell("examples/client.py hashes hello").stdout.startswith("2cf24dba5fb0a30e")


def test_the_python_example_calls_its_own_workers(daemon):
    assert daemon.shell("examples/words.py one two three").stdout == "ONE TWO THREE\n"
    assert "only the letters" in daemon.shell("examples/words.py one 2").stderr


@pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK; it runs on the host")
def test_the_java_example_runs_on_the_jar(daemon, folder):
    subprocess.run([ROOT / "dev", "jar", folder / "bulkhead.jar"], check=True)
    result = daemon.shell(f"{shutil.which('java')} -cp bulkhead.jar:/usr/share/java/gson.jar examples/Words.java a b")
    assert result.stdout == "A B\n", result


@pytest.mark.skipif(not importlib.util.find_spec("gunicorn"), reason="needs gunicorn; it runs on the host")
def test_the_service_answers_while_one_dependency_hangs(daemon, folder):
    def get(path):
        with contextlib.closing(HTTPConnection(*address, timeout=PATIENCE)) as connection:
            connection.request("GET", path)
            return connection.getresponse().status

    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, descriptor = listener.getsockname(), listener.fileno()
        command = [sys.executable, "-m", "gunicorn", "--threads=8", f"--bind=fd://{descriptor}", "service:application"]
        server = subprocess.Popen(command, cwd=folder / "examples", env=daemon.env, pass_fds=[descriptor])
    with server, ThreadPoolExecutor(20) as callers:
        try:
            daemon.ok("pause", "payments")  # So that the hang lasts for as long as the test needs it.
            payments = callers.map(get, ["/pay"] * 20)
            daemon.wait_for("payments", queued=2)
            assert [get("/catalog") for _ in range(10)] == [200] * 10
            daemon.ok("resume", "payments")
            assert 504 in (statuses := list(payments)) and statuses.count(503) >= 16
        finally:
            server.terminate()

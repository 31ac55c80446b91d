"""Which jobs see the items of the job that made them."""

import os
import signal

import pytest
from harness import read_pid

GPUS = {"gpu": {"items": [0, 1], "env": "CUDA_VISIBLE_DEVICES"}, "port": {"items": [81], "env": "PORT"}}
POOLS = {"main": {"concurrency": 4, "resources": GPUS}, "cpu": {"concurrency": 2, "kill_grace": "1h"}}
TELL = 'echo "[$BULKHEAD_RESOURCE_GPU] [${CUDA_VISIBLE_DEVICES-unset}] [${PORT-unset}]"'
SUBMIT_THROUGH_THE_SOCKET = """
import json, os, socket
with socket.socket(socket.AF_UNIX) as daemon:
    daemon.connect(os.environ["BULKHEAD_SOCKET"])
    env = [f"{name}={os.environ[name]}" for name in ("CUDA_VISIBLE_DEVICES", "PORT")]
    job = {"pool": "cpu", "argv": [os.path.abspath("tell")], "env": env}
    daemon.sendall(json.dumps({"method": "io.bulkhead.Submit", "parameters": job}).encode() + b"\\0")
    print(json.loads(daemon.recv(1000)[:-1])["parameters"]["id"])
"""


@pytest.fixture
def daemon(start, folder):
    (folder / "tell").write_text(f"#!/bin/sh\n{TELL}\n")
    (folder / "tell").chmod(0o755)
    return start(POOLS, default_pool="main")


def inside(daemon, claim, script):
    return daemon.ok("run", *claim.split(), "--", "sh", "-ec", script).splitlines()


def test_a_detached_job_never_inherits_the_variables_of_a_claim(daemon, folder):
    (folder / "submit.py").write_text(SUBMIT_THROUGH_THE_SOCKET)
    own = daemon.submit("-p", "cpu", "--", "./tell", env={**daemon.env, "CUDA_VISIBLE_DEVICES": "1", "PORT": "81"})
    assert daemon.ok("logs", "-f", own) == "[] [1] [81]\n"
    script = f"""
        bulkhead submit -p cpu -- ./tell
        bulkhead submit -- ./tell
        bulkhead rerun {own}
        bulkhead run -p cpu -- bulkhead submit -- ./tell
        /usr/bin/python3 submit.py"""
    jobs = inside(daemon, "--use gpu --use port", script)
    assert [daemon.ok("logs", "-f", job) for job in jobs] == ["[] [] []\n"] * 5


def test_nor_those_of_a_resource_that_a_reload_has_removed(daemon, gate):
    parent = daemon.spawn("run", "--use", "gpu", "--", "sh", "-c", f"echo; {gate.shell}; bulkhead submit -- ./tell")
    parent.stdout.readline()
    daemon.configure({"main": {}})
    daemon.ok("reload")
    gate.open()
    assert daemon.ok("logs", "-f", int(parent.stdout.readline())) == "[] [] []\n"


@pytest.mark.parametrize("pool", ["main", "cpu"])
def test_a_child_that_claims_none_sees_its_parents_items(daemon, pool):
    script = f"""
        bulkhead run -p {pool} -- ./tell
        bulkhead run -p {pool} -- ./tell 7</dev/null
        env -u CUDA_VISIBLE_DEVICES bulkhead run -p {pool} -- ./tell
        bulkhead run -p {pool} -- bulkhead run -p main -- ./tell
        seq 20 | bulkhead batch -p {pool} -- ./tell"""
    assert inside(daemon, "--use gpu", script) == ["[0] [0] []"] * 24


def test_a_childs_own_claim_counts_for_that_resource_alone(daemon):
    script = """
        bulkhead run --use gpu -- ./tell
        bulkhead run --use gpu -- bulkhead run -- ./tell"""
    assert inside(daemon, "--use gpu --use port", script) == ["[1] [1] [81]"] * 2


@pytest.mark.parametrize("options", ["-p main", "-p cpu", "-p main --in-place", "-p cpu --in-place"])
def test_a_parent_may_give_a_child_a_part_of_its_items_or_none_but_no_others(daemon, options):
    script = f"""
        for part in 1 1,0 7,1 '' -1 7; do CUDA_VISIBLE_DEVICES=$part bulkhead run {options} -- ./tell; done
        env -u CUDA_VISIBLE_DEVICES bulkhead run {options} -- ./tell"""
    seen = ["1", "1,0", "1", "", "", "", "0,1"]
    assert inside(daemon, "--use gpu=2", script) == [f"[0,1] [{items}] []" for items in seen]


def test_a_childs_fallback_holds_nothing_and_sees_nothing(daemon):
    daemon.configure({**POOLS, "cpu": {"fallback": {"command": ["./tell"], "when": ["failed"]}}}, default_pool="main")
    daemon.ok("reload")
    assert inside(daemon, "--use gpu", "bulkhead run -p cpu -- false") == ["[] [] []"]


@pytest.mark.parametrize("restart", [False, True])
def test_an_item_is_not_free_while_a_child_outlasts_its_parent(daemon, folder, gate, restart):
    (folder / "child.sh").write_text(f"trap '' TERM; echo $$ >child; {gate.shell}")
    script = "echo $$ >parent; exec bulkhead run -p cpu -- sh child.sh"
    parent = daemon.submit("--use", "gpu=2", "--", "sh", "-c", script)
    read_pid(folder / "child")
    follower = daemon.submit("--use", "gpu", "--", "true")
    os.kill(read_pid(folder / "parent"), signal.SIGKILL)
    daemon.finish(parent)
    if restart:
        daemon.crash()
        daemon.start()
    assert f"the rest is held by job {parent + 1}" in daemon.ok("why", follower)
    gate.open()
    assert daemon.finish(follower)["outcome"] == "succeeded"

"""Inputs and outputs that cross the connection as raw bytes."""

import contextlib
import json
import os
import random
import signal

import pytest
from harness import ALICE, IS_SANITIZED, VarlinkError, is_alive, needs_root, pid_of_worker, read_pid, wait_until

MIB = 1 << 20
DATA = random.Random(1).randbytes(MIB + 1) * 24
HALF = len(DATA) // 2


@pytest.fixture
def daemon(start, crew):
    return start(
        {"main": {"concurrency": 1, "worker": crew("payload_worker.py")}, "plain": {"worker": crew()}},
        default_pool="main",
    )


def ask(connection, *sizes, **parameters):
    connection.send("CallMany", ["more"], inputs=[""] * len(sizes), sizes=sizes, payloads=True, **parameters)


def read(connection, size):
    """Less than `size` only at the end."""
    data = bytearray(connection.buffer[:size])
    connection.buffer = connection.buffer[size:]
    with contextlib.suppress(ConnectionError):
        while len(data) < size and (piece := connection.socket.recv(size - len(data))):
            data += piece
    return bytes(data)


def converse(connection, inputs):
    """The results, with the payloads that came for them."""
    outputs = {}
    while not (reply := connection.receive())["results"]:
        if reply["send"] is None:
            outputs[reply["receive"]] = read(connection, reply["size"])
        else:
            connection.socket.sendall(inputs[reply["send"]])
    return [{**result, "payload": outputs.get(index)} for index, result in enumerate(reply["results"])]


def go_halfway(connection, leg, **parameters):
    """Returns a function that does the rest of that leg."""
    ask(connection, len(DATA), **parameters)
    assert connection.receive()["send"] == 0
    connection.socket.sendall(DATA[:HALF])
    if leg == "input":
        return lambda: connection.socket.sendall(DATA[HALF:])
    connection.socket.sendall(DATA[HALF:])
    assert connection.receive()["size"] == len(DATA) and read(connection, HALF) == DATA[:HALF]
    return lambda: read(connection, len(DATA) - HALF)


def descriptors_of(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


@pytest.mark.parametrize("size", [0, 1, 65536, 65537, len(DATA)])
def test_any_bytes_come_back(daemon, size):
    assert daemon.ok("call", input=DATA[:size]) == DATA[:size]


def test_payloads_take_turns_on_one_connection(start, crew):
    daemon = start({"main": {"concurrency": 3, "worker": crew("payload_worker.py")}})
    inputs = [DATA[index : index + size] for index, size in enumerate([len(DATA) - 9, 1, 70_000, 5 * MIB] * 2)]
    with daemon.connect() as connection:
        for _ in range(2):
            ask(connection, *map(len, inputs))
            results = converse(connection, inputs)
            assert [(result["output_size"], result["payload"]) for result in results] == [(len(x), x) for x in inputs]


def test_a_plain_worker_takes_a_payload_of_up_to_its_own_limit(daemon):
    assert daemon.ok("call", "-p", "plain", input=DATA[: 4 * MIB]) == DATA[: 4 * MIB]
    with daemon.connect() as connection:
        ask(connection, 4 * MIB + 1, pool="plain")
        (result,) = connection.receive()["results"]
    assert result["exit_code"] == 125 and "size limit of 4M for a plain worker" in result["reason"]


def test_a_plain_caller_gets_an_output_of_up_to_its_own_limit(daemon):
    worker = pid_of_worker(daemon)
    assert daemon.call("Call", input=f"make {4 * MIB}")["output"] == "x" * 4 * MIB
    refused = daemon.call("Call", input=f"make {4 * MIB + 1}")
    assert (refused["exit_code"], refused["output"]) == (125, "") and "size limit of 4M" in refused["reason"]
    assert pid_of_worker(daemon) == worker


def test_a_payload_past_the_limit_is_refused_before_a_byte_of_it_is_read(daemon, folder):
    with daemon.connect() as connection, pytest.raises(VarlinkError, match="size limit of 1G"):
        ask(connection, (1 << 30) + 1)
        connection.receive()
    with open(folder / "sparse", "wb+") as file:
        file.truncate((1 << 30) + 1)
        result = daemon.client("call", stdin=file)
        assert result.returncode == 125 and "size limit of 1G" in result.stderr and file.tell() == 0


@pytest.mark.parametrize(
    "flags, parameters",
    [
        ((), {"payloads": True}),
        (["more"], {"sizes": [1]}),
        (["more"], {"payloads": True, "sizes": [1, 1]}),
        (["more"], {"payloads": True, "sizes": [1], "inputs": ["both"]}),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(daemon, flags, parameters):
    with daemon.connect() as connection, pytest.raises(VarlinkError, match="InvalidParameter"):
        connection.send("CallMany", flags, **{"inputs": [""], **parameters})
        connection.receive()


@pytest.mark.parametrize("order, cause", [("stranger", "in its place"), ("boast", "size limit of 1G")])
def test_a_wrong_answer_fails_that_one_call(daemon, order, cause):
    result = daemon.client("call", input=order)
    assert (result.returncode, result.stdout) == (125, "") and cause in result.stderr
    assert daemon.ok("call", input="next") == "next"


@pytest.mark.parametrize("leg", ["input", "output"])
def test_a_caller_that_is_killed_halfway_costs_no_worker_and_leaves_nothing(daemon, leg):
    with daemon.connect() as control:
        worker = control.call("Call", input="pid")["output"]
        before = descriptors_of(daemon)
        with daemon.connect() as connection:
            go_halfway(connection, leg)
            if (caller := os.fork()) == 0:
                signal.pause()
        os.kill(caller, signal.SIGKILL)
        os.waitpid(caller, 0)
        assert control.call("Call", input="pid")["output"] == worker
        wait_until(lambda: descriptors_of(daemon) <= before, "its descriptors to be closed")
    assert leg == "output" or wait_until(lambda: "worker: a broken input" in daemon.log)


@pytest.mark.parametrize("leg", ["input", "output"])
@pytest.mark.parametrize("victim, cause", [("worker", "killed by SIGKILL"), ("keeper", "the keeper is gone")])
def test_a_kill_halfway_fails_the_call_and_the_connection_goes_on(daemon, victim, cause, leg):
    worker = pid_of_worker(daemon)
    with daemon.connect() as connection:
        finish = go_halfway(connection, leg)
        os.kill(worker if victim == "worker" else daemon.keeper(), signal.SIGKILL)
        daemon.wait_for("main", running=0)
        finish()
        (result,) = connection.receive()["results"]
        assert (result["exit_code"], result["output_size"]) == (125, None) and cause in result["reason"]
        ask(connection, len(DATA))
        assert converse(connection, [DATA])[0]["payload"] == DATA
    wait_until(lambda: not is_alive(worker))


@pytest.mark.parametrize("leg", ["input", "output"])
def test_a_kill_of_the_daemon_halfway_ends_the_call_and_the_worker(daemon, leg):
    worker = pid_of_worker(daemon)
    with daemon.connect() as connection:
        go_halfway(connection, leg)
        daemon.crash()
        assert len(read(connection, len(DATA))) < len(DATA) - HALF
    wait_until(lambda: not is_alive(worker))
    assert not any(DATA[:64] in path.read_bytes() for path in daemon.folder.rglob("*") if path.is_file())
    assert daemon.start().ok("call", input=DATA) == DATA


def test_the_rest_of_a_payload_is_never_taken_for_requests(daemon):
    order = json.dumps({"method": "io.bulkhead.Pause", "parameters": {"pool": "plain"}, "oneway": True})
    with daemon.connect() as connection:
        ask(connection, len(DATA))
        connection.receive()
        with daemon.stopped():
            connection.socket.sendall(f"{order}\0".encode() * 500)
            connection.socket.close()
    assert daemon.ok("call", input="next") == "next" and daemon.pool("plain")["state"] == "active"


def test_callers_that_stall_are_cut_off_and_delay_no_other(start, crew):
    daemon = start({"main": {"concurrency": 3, "worker": crew("payload_worker.py")}})
    with daemon.connect() as sender, daemon.connect() as reader:
        go_halfway(sender, "input")
        go_halfway(reader, "output")
        assert daemon.ok("call", input=DATA) == DATA
        daemon.wait_for(running=0)
        assert sender.message() is None and len(read(reader, len(DATA))) < len(DATA) - HALF
    assert daemon.times_logged("has held up a payload for 10s")
    assert [worker["state"] for worker in daemon.pool()["worker_list"]] == ["idle"] * 3


def test_a_deadline_is_answered_while_the_worker_takes_no_input(start, crew, folder):
    script = f"echo $$ >{folder}/pid; exec {' '.join(crew('payload_worker.py')['command'])}"
    daemon = start({"main": {"concurrency": 1, "worker": {**crew(min=1), "command": ["sh", "-c", script]}}})
    worker = read_pid(folder / "pid")
    wait_until(lambda: daemon.pool()["worker_list"][0]["state"] == "idle")
    os.kill(worker, signal.SIGSTOP)
    result = daemon.client("call", "--deadline", "500ms", input=DATA)
    os.kill(worker, signal.SIGCONT)
    assert result.returncode == 124 and pid_of_worker(daemon) == worker


@pytest.mark.parametrize(
    "command, output", [(["wc", "-c", "/dev/stdin"], str(len(DATA))), (["echo", "spare"], "spare")]
)
def test_the_fallback_gets_the_whole_input_although_a_worker_had_half(start, crew, command, output):
    fallback = {"command": command, "when": ["failed"]}
    daemon = start({"main": {"worker": crew("payload_worker.py"), "fallback": fallback}})
    worker = pid_of_worker(daemon)
    with daemon.connect() as connection:
        finish = go_halfway(connection, "input")
        os.kill(worker, signal.SIGKILL)
        finish()
        (result,) = converse(connection, [DATA])
    assert result["degraded"] and result["output"].split()[0] == output


@needs_root
def test_caller_and_worker_may_be_different_users(daemon):
    assert daemon.open_to_all().ok("call", input=DATA, user=ALICE) == DATA


def test_a_worker_may_greet_from_behind_a_wrapper(start, crew):
    script = " ".join(crew("payload_worker.py")["command"])
    daemon = start({"main": {"worker": {**crew(), "command": ["sh", "-c", f"cat | {script} | cat"]}}})
    assert daemon.ok("call", input="first") == "first" and daemon.ok("call", input=DATA) == DATA


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer needs much address space; it runs without one")
@pytest.mark.parametrize("source", ["<large", "< <(cat large)"])
def test_the_client_passes_a_payload_that_is_larger_than_its_memory(daemon, folder, source):
    (folder / "large").write_bytes(DATA * 2)
    assert daemon.shell(f"(ulimit -v 32000; exec bulkhead call) {source} | cmp - large").returncode == 0


@pytest.mark.slow
@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer needs much address space; it runs without one")
@pytest.mark.parametrize("spool, cause", [(".", "size limit of 1G"), ("none", "cannot spool to none")])
def test_an_endless_input_is_refused(daemon, spool, cause):
    result = daemon.shell(f"ulimit -v 1000000; TMPDIR={spool} bulkhead call </dev/zero")
    assert result.returncode == 125 and cause in result.stderr


def test_a_file_is_sent_from_its_offset_and_needs_no_spool(daemon, folder):
    with open(folder / "large", "wb+", buffering=0) as file:
        file.write(DATA)
        file.seek(HALF)
        assert daemon.ok("call", stdin=file, text=False, env={**daemon.env, "TMPDIR": "none"}) == DATA[HALF:]
        assert file.tell() == len(DATA)

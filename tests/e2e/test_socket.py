"""The Varlink socket, with callers that behave and callers that do not."""

import base64
import contextlib
import json
import os
import socket

import pytest
from harness import VarlinkError, wait_until


def error_of(daemon, method, **parameters):
    with pytest.raises(VarlinkError) as caught:
        daemon.call(method, **parameters)
    return caught.value


def test_introspection_describes_the_interface(daemon):
    assert "io.bulkhead" in daemon.call("org.varlink.service.GetInfo")["interfaces"]
    text = daemon.call("org.varlink.service.GetInterfaceDescription", interface="io.bulkhead")["description"]
    for declaration in ("interface io.bulkhead", "method Run(", "method Submit(", "method Call(", "error Rejected"):
        assert declaration in text


def test_run_captures_output_in_a_minimal_environment(daemon):
    reply = daemon.call("Run", pool="main", argv=["sh", "-c", "cat; pwd; echo $LANG >&2; exit 3"], stdin="in\n")
    assert (reply["stdout"], reply["stderr"], reply["job"]["exit_code"]) == ("in\n/\n", "C.UTF-8\n", 3)


def test_bytes_travel_in_base64_twins(daemon):
    argv = [base64.b64encode(word).decode() for word in (b"printf", b"%s", b"\xff\xfe")]
    assert base64.b64decode(daemon.call("Run", argv_base64=argv)["stdout_base64"]) == b"\xff\xfe"


def test_what_systemds_parser_would_refuse_travels_in_the_twin(daemon):
    assert base64.b64decode(daemon.call("Run", argv=["printf", r"a\0b"])["stdout_base64"]) == b"a\0b"
    reply = daemon.call("Run", argv=["sh", "-c", r"head -c 4M /dev/zero | tr '\0' '\1' | tee /dev/stderr"])
    assert len(json.dumps(reply)) < 16 << 20 and base64.b64decode(reply["stderr_base64"]) == b"\1" * (4 << 20)
    assert "NUL" in error_of(daemon, "Submit", argv=["true"], key="a\0").parameters["message"]


@pytest.mark.parametrize("count, padding", [(5, 0), (500, 0), (3, 100_000)])
def test_oneway_requests_are_served_though_their_caller_has_gone(daemon, count, padding):
    daemon.ok("pause", "main")
    with daemon.connect() as connection:
        for number in range(count):
            connection.send("Submit", flags=["oneway"], argv=["true", "x" * padding], key=str(number))
    wait_until(lambda: [job["key"] for job in daemon.json("list")] == list(map(str, range(count))))


def test_a_call_that_its_callers_going_ends_holds_up_no_request_behind_it(daemon, gate):
    with daemon.connect() as connection:
        connection.send("Run", argv=gate.command)
        daemon.wait_for(running=1)
        connection.send("Wait", id=1)
        connection.send("Submit", flags=["oneway"], argv=["true"], key="behind")
    wait_until(lambda: [job["outcome"] for job in daemon.json("list", "--all")] == ["cancelled", "succeeded"])


def test_a_oneway_request_that_fails_leaves_a_line_without_its_text(daemon):
    with daemon.connect() as connection:
        connection.send("Submit", flags=["oneway"], argv=["true"], pool="s3cret")
    wait_until(lambda: "refused with io.bulkhead.NoSuchPool" in daemon.log)
    assert "s3cret" not in daemon.log


@pytest.mark.parametrize("method, parameters", [("Call", {}), ("Submit", {"argv": ["cat"]})])
def test_a_descriptor_that_would_not_be_used_is_refused(daemon, method, parameters):
    with open(os.devnull) as null:
        assert (
            "takes no descriptors" in error_of(daemon, method, fds=[null.fileno()], **parameters).parameters["message"]
        )


def test_captured_output_is_cut_at_its_limit_and_says_so(daemon):
    reply = daemon.call("Run", argv=["sh", "-c", "yes | head -c 5000000"])
    assert reply["truncated"] and len(reply["stdout"]) == 4 << 20


def test_run_takes_descriptors(daemon, folder):
    with daemon.connect() as connection, open(os.devnull) as null, open(folder / "out", "w") as out:
        connection.send("Run", fds=[null.fileno(), out.fileno(), out.fileno()], argv=["echo", "passed"])
        assert connection.receive()["job"]["outcome"] == "succeeded"
    assert (folder / "out").read_text() == "passed\n"


def test_submit_and_wait(daemon):
    job = daemon.call("Submit", pool="main", argv=["sh", "-c", "exit 7"])["id"]
    assert daemon.call("Wait", id=job)["job"]["exit_code"] == 7


def test_a_rejection_names_its_pool_and_reason(start, gate):
    daemon = start({"main": {"concurrency": 1, "queue": 0}})
    daemon.submit("--", *gate.command)
    error = error_of(daemon, "Run", argv=["true"])
    assert (error.name, error.parameters["pool"], error.parameters["reason"]) == (
        "io.bulkhead.Rejected",
        "main",
        "queue_full",
    )


@pytest.mark.parametrize(
    "parameters, cause",
    [
        ({}, "argv"),
        ({"argv": "true"}, "argv"),
        ({"argv": ["a\0b"]}, "NUL"),
        ({"argv": ["true"], "cwd": "relative"}, "absolute"),
        ({"argv": ["true"], "timout": 1}, "did you mean 'timeout'"),
        ({"argv": ["true"], "timeout": -1}, "timeout"),
        ({"argv": ["true"], "priority": 2**40}, "priority"),
        ({"argv_base64": ["not base64!"]}, "base64"),
    ],
)
def test_a_bad_parameter_is_named(daemon, parameters, cause):
    error = error_of(daemon, "Run", **parameters)
    assert error.name == "org.varlink.service.InvalidParameter" and cause in error.parameters["message"]


def test_unknown_methods_get_varlinks_errors(daemon):
    assert error_of(daemon, "Fly").name == "org.varlink.service.MethodNotFound"
    assert error_of(daemon, "org.example.Fly").name == "org.varlink.service.InterfaceNotFound"
    assert error_of(daemon, "Events").name == "org.varlink.service.ExpectedMore"


@pytest.mark.parametrize("message", [b"", b"{", b"[]", b"\xff\xfe", b'{"method":1}', b"[" * 100_000], ids=range(6))
def test_a_malformed_message_gets_an_error_and_the_connection_goes_on(daemon, message):
    with daemon.connect() as connection:
        connection.socket.sendall(message + b"\0")
        assert connection.message()["error"] == "io.bulkhead.Invalid"
        assert connection.call("Status")["pools"]


def test_an_oversized_message_is_refused_before_its_end(daemon):
    with daemon.connect() as connection:
        with pytest.raises(ConnectionError):
            connection.socket.sendall(b" " * (64 << 20))
        assert "at most 40M" in connection.message()["parameters"]["message"]
    daemon.ok("run", "--", "true")


def test_replies_come_in_order_even_after_a_half_close(daemon):
    with daemon.connect() as connection:
        for number in range(20):
            connection.send("Run", argv=["echo", str(number)])
        connection.socket.shutdown(socket.SHUT_WR)
        assert [connection.receive()["stdout"] for _ in range(20)] == [f"{number}\n" for number in range(20)]
        assert connection.message() is None


def test_a_client_that_never_reads_delays_only_itself(daemon):
    request = json.dumps({"method": "io.bulkhead.Status"}).encode() + b"\0"
    with daemon.connect() as deaf:
        deaf.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            for _ in range(1000):
                deaf.socket.sendall(request * 1000)
        assert daemon.ok("run", "--", "echo", "served") == "served\n"


def test_running_out_of_descriptors_is_an_error_and_passes(prepare):
    daemon = prepare().start(wrapper=["prlimit", "--nofile=128:128"])
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(daemon.connect())
        result = daemon.client("run", "--", "true")
        assert result.returncode == 125 and "file descriptors" in result.stderr
    wait_until(lambda: daemon.client("run", "--", "true").returncode == 0)


@pytest.mark.parametrize("method", ["Run", "Submit"])
def test_a_request_that_is_sent_again_runs_once(daemon, folder, method):
    request = {"argv": ["sh", "-c", f"echo x >>{folder}/marks"], "token": "same"}
    replies = [daemon.call(method, **request) for _ in range(2)]
    assert len({reply.get("job", reply)["id"] for reply in replies}) == 1
    daemon.finish(1)
    assert (folder / "marks").read_text() == "x\n"

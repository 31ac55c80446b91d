"""The client against a daemon of an earlier release. test_upgrade.py has the real one; this one only refuses."""

import contextlib
import json
import os
import socketserver
import threading

import pytest
from harness import ALICE, needs_root

REFUSALS = {
    "parameter": ("InvalidParameter", {"message": "'id' is not a parameter; did you mean 'it'?", "parameter": "id"}),
    "value": ("InvalidParameter", {"message": "'id' must be one of a, b", "parameter": "id"}),
    "method": ("MethodNotFound", {"message": "there is no method 'io.bulkhead.Show'", "method": "io.bulkhead.Show"}),
    "mistake": ("InvalidParameter", {"message": "'id' must be a whole number", "parameter": "id"}),
}


@contextlib.contextmanager
def refusing(path, version, refusal, owner=None):
    """Tells its version, and refuses all else. Yields the parameters that it has refused."""
    refused = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            message = b""
            while b"\0" not in message and (data := self.request.recv(1 << 20)):
                message += data
            request = json.loads(message.split(b"\0")[0])
            reply = {"parameters": {"version": version}}
            if not request["method"].endswith(".GetInfo"):
                refused.append(request["parameters"])
                name, parameters = REFUSALS[refusal]
                reply = {"error": f"org.varlink.service.{name}", "parameters": parameters}
            self.request.sendall(json.dumps(reply).encode() + b"\0")
            while self.request.recv(1 << 20):
                continue

    ourselves = os.geteuid()
    os.seteuid(ourselves if owner is None else owner)  # A client sees who has called listen.
    try:
        server = socketserver.ThreadingUnixStreamServer(str(path), Handler)
    finally:
        os.seteuid(ourselves)
    path.chmod(0o666)
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield refused
        finally:
            server.shutdown()


@pytest.fixture
def rig(prepare):
    return prepare()


def own_version(rig):
    return rig.ok("--version").split()[-1]


@pytest.mark.parametrize(
    "refusal, unknown", [("parameter", "'id'"), ("value", "this value of 'id'"), ("method", "the method 'io.bulkhead")]
)
def test_what_an_older_daemon_does_not_know_names_both_versions(rig, refusal, unknown):
    with refusing(rig.socket, "0.1.0", refusal):
        result = rig.client("show", 1)
    assert result.returncode == 125 and f"does not know {unknown}" in result.stderr
    assert "0.2.0 or earlier (it calls itself 0.1.0)" in result.stderr and own_version(rig) in result.stderr
    assert "restart bulkhead`" in result.stderr and "did you mean" not in result.stderr


@pytest.mark.parametrize("version, refusal", [("0.1.0", "mistake"), ("0.10.0", "parameter"), (None, "method")])
def test_other_refusals_are_not_blamed_on_the_version(rig, version, refusal):
    with refusing(rig.socket, version or own_version(rig), refusal):
        assert rig.client("show", 1).stderr == f"bulkhead: {REFUSALS[refusal][1]['message']}\n"


@needs_root
@pytest.mark.parametrize(
    "owner, user, step",
    [
        (0, None, "run `systemctl restart bulkhead`"),
        (0, ALICE, "run `sudo systemctl restart bulkhead`"),
        (ALICE, ALICE, ", run `systemctl --user restart bulkhead`"),
        (ALICE, None, "have its owner run `systemctl --user restart bulkhead`"),
    ],
)
def test_the_restart_command_is_that_of_the_daemons_owner(rig, owner, user, step):
    with refusing(rig.socket, "0.1.0", "parameter", owner):
        assert step in rig.client("run", "--", "true", user=user).stderr


@pytest.mark.parametrize("command", ["run", "submit", "batch", "list"])
def test_a_request_has_no_empty_list_and_no_false_flag(rig, command):
    with refusing(rig.socket, "0.1.0", "parameter") as refused:
        result = rig.client(command, *([] if command == "list" else ["--", "true"]), input="item\n")
    assert "restart bulkhead`" in result.stderr and refused
    assert [name for name, value in refused[0].items() if value is False or value in ([], None)] == []

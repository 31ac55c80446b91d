"""Callers in containers and hardened units, and daemons in containers."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ALICE, PATIENCE, as_user, needs_root, wait_until

pytestmark = needs_root

# Runs its arguments under a seccomp filter that allows everything.
FILTER = """
import ctypes, os, struct, sys
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", 1, ctypes.addressof(allow)), 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""
UNDER_A_FILTER = [sys.executable, "-c", FILTER]
AS_ALICE = ["setpriv", "--reuid", str(ALICE), "--regid", str(ALICE), "--clear-groups"]
DOCKERS = (
    "chown dac_override fowner fsetid kill setgid setuid setpcap net_bind_service net_raw sys_chroot mknod setfcap"
)
LIKE_DOCKER = [*UNDER_A_FILTER, "setpriv", "--bounding-set", "-all," + ",".join(f"+{name}" for name in DOCKERS.split())]

SANDBOXES = {
    "mount namespace": ["unshare", "--mount"],
    "network namespace": ["unshare", "--net"],
    "pid namespace": ["unshare", "--pid", "--fork"],
    "user namespace": ["unshare", "--user", "--map-current-user"],
    "uts namespace": ["unshare", "--uts"],
    "ipc namespace": ["unshare", "--ipc"],
    "seccomp filter": UNDER_A_FILTER,
    "set of capabilities": ["setpriv", "--bounding-set", "-sys_admin"],
}


def run_in(sandbox, daemon, *command):
    return subprocess.run(
        [*sandbox, *map(str, command)],
        env=daemon.env,
        cwd=daemon.folder,
        input="item\n",
        text=True,
        capture_output=True,
        timeout=PATIENCE,
    )


# Sends a request, and prints the first or the last reply.
ASK = """
import socket, sys
path, request, which = sys.argv[1:]
connection = socket.socket(socket.AF_UNIX)
connection.connect(path)
connection.send(request.encode() + b"\\0")
if which == "last":
    connection.shutdown(socket.SHUT_WR)
replies = connection.recv(65536, socket.MSG_WAITALL * (which == "last")).split(b"\\0")
print(replies[0 if which == "first" else -2].decode())
"""


def request(method, **parameters):
    return json.dumps({"method": f"io.bulkhead.{method}", "more": True, "parameters": parameters})


def ask_from(sandbox, daemon, method, **parameters):
    """The first reply to a request from a process in the sandbox."""
    command = [sys.executable, "-c", ASK, daemon.socket, request(method, **parameters), "first"]
    return json.loads(run_in(sandbox, daemon, *command).stdout)


@pytest.mark.parametrize("kind", SANDBOXES)
def test_promise_8_no_job_is_spawned_outside_its_callers_sandbox(daemon, folder, kind):
    result = run_in(SANDBOXES[kind], daemon, "bulkhead", "submit", "--", "touch", "escaped")
    assert result.returncode == 125 and kind in result.stderr and "spawn_for_sandboxes" in result.stderr
    shown = run_in(SANDBOXES[kind], daemon, "bulkhead", "run", "--", "sh", "-c", "cat /proc/self/status; exit 3")
    parent = int(shown.stdout.partition("PPid:")[2].split()[0])
    assert shown.returncode == 3 and parent != daemon.keeper() and not (folder / "escaped").exists()


def test_promise_8_by_no_method(start, crew):
    daemon = start({"main": {"worker": crew()}})
    earlier = daemon.finish(daemon.submit("--", "true"))["id"]
    sandbox = SANDBOXES["mount namespace"]
    for method, parameters in [
        ("Run", {"argv": ["true"]}),
        ("Run", {"argv": ["true"], "attach": True, "token": "t"}),
        ("Batch", {"argv": ["true"], "items": ["a"]}),
        ("Submit", {"argv": ["true"]}),
        ("Rerun", {"id": earlier}),
    ]:
        assert "spawn_for_sandboxes" in ask_from(sandbox, daemon, method, **parameters)["parameters"]["message"]
    assert "lease" in ask_from(sandbox, daemon, "Acquire")["parameters"]
    assert ask_from(sandbox, daemon, "Call", input="pid")["parameters"]["exit_code"] == 0
    assert run_in(sandbox, daemon, "bulkhead", "batch", "--call").returncode == 0


def test_the_key_allows_it_for_one_pool(start):
    daemon = start({"main": {}, "open": {"spawn_for_sandboxes": True}}, default_pool="main")
    batch = [SANDBOXES["mount namespace"], daemon, "bulkhead", "batch"]
    assert run_in(*batch, "-p", "open", "--", "echo").stdout == "item\n"
    assert run_in(*batch, "--", "echo").returncode == 125


def test_promise_8_nor_after_a_reload_has_taken_the_key_away(start, folder, gate):
    daemon = start({"main": {"concurrency": 1, "spawn_for_sandboxes": True}})
    daemon.submit("--", *gate.command)
    command = [*SANDBOXES["mount namespace"], sys.executable, "-c", ASK, daemon.socket]
    requests = [request("Run", argv=["touch", f"{folder}/a"]), request("Batch", argv=["touch"], items=[f"{folder}/b"])]
    askers = [subprocess.Popen([*command, one, "last"], stdout=subprocess.PIPE, text=True) for one in requests]
    daemon.wait_for(queued=2)
    daemon.configure({"main": {"concurrency": 1}})
    daemon.ok("reload")
    gate.open()
    assert all("spawn_for_sandboxes" in asker.communicate()[0] for asker in askers)
    assert not (folder / "a").exists() and not (folder / "b").exists()


def test_a_caller_whose_first_thread_has_exited_is_in_no_sandbox(daemon):
    script = f"""
import ctypes, os, sys, threading

def ask():
    while "Z" not in open("/proc/self/stat").read().rpartition(")")[2][:3]:
        pass
    exec({ASK!r})
    os._exit(0)

threading.Thread(target=ask).start()
ctypes.CDLL(None).pthread_exit(0)
"""
    shown = run_in([], daemon, sys.executable, "-uc", script, daemon.socket, request("Submit", argv=["true"]), "first")
    assert json.loads(shown.stdout)["parameters"]["id"] == 1


def test_nested_jobs_are_in_no_sandbox(daemon):
    daemon.open_to_all()
    job = daemon.submit("--", "sh", "-c", "echo inner | bulkhead batch -- bulkhead run -- echo", user=ALICE)
    assert daemon.ok("logs", "-f", job) == "inner\n"


# A child connects and exits, and another then gets its pid. The parent uses the connection.
HEIR = """
import ctypes, os, signal, socket, sys
from pathlib import Path
from harness import Varlink

path, daemon, is_seen = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "seen"
connection = Varlink.__new__(Varlink)
connection.socket, connection.buffer = socket.socket(socket.AF_UNIX), b""
if not is_seen:
    os.kill(daemon, signal.SIGSTOP)
if (first := os.fork()) == 0:
    ctypes.CDLL(None).prctl(38, 1, 0, 0, 0)  # no_new_privs
    connection.socket.connect(path)
    if is_seen:
        connection.call("Status")
    os._exit(0)
os.waitpid(first, 0)
if is_seen:
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(first - 1))
    if (heir := os.fork()) == 0:
        signal.pause()
os.kill(daemon, signal.SIGCONT)
connection.send("Run", argv=["grep", "NoNewPrivs", "/proc/self/status"])
reply = connection.message()["parameters"]
print(reply.get("stdout") or reply["message"], is_seen and heir == first)
"""


@pytest.mark.parametrize("when, expected", [("seen", "NoNewPrivs:\t1\n True"), ("unseen", "cannot see the process")])
def test_promise_8_a_caller_that_has_exited_gains_nothing(prepare, when, expected):
    """Daemon and client share a pid namespace of their own, in which the next pid can be chosen."""
    daemon = prepare({"main": {"setuid": True}}, isolation="best-effort")
    script = (
        "until bulkhead status >/dev/null 2>&1; do kill -0 $! && sleep 0.01 || exit; done;"
        f'"$0" -c "$1" "$BULKHEAD_SOCKET" $! {when}; kill $!; wait'
    )
    command = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", f'(shift; exec "$@") & {script}']
    env = {**daemon.env, "PYTHONPATH": str(Path(__file__).parent)}
    shown = subprocess.run([*command, sys.executable, HEIR, *daemon.command], env=env, text=True, capture_output=True)
    assert expected in shown.stdout, shown


def test_a_root_daemon_with_dockers_capabilities_serves_other_users_or_names_what_it_lacks(prepare):
    daemon = prepare(isolation="best-effort").start(LIKE_DOCKER).open_to_all()
    alice = [*LIKE_DOCKER, *AS_ALICE]
    assert run_in(alice, daemon, "bulkhead", "run", "--", "id", "-u").stdout == f"{ALICE}\n"
    assert run_in(alice, daemon, "bulkhead", "batch", "--", "echo").stdout == "item\n"
    in_place = run_in(alice, daemon, "bulkhead", "run", "--in-place", "--", "true")
    assert in_place.returncode == 126 and "CAP_SYS_PTRACE" in in_place.stderr
    assert "CAP_SYS_PTRACE" in daemon.client("doctor").stdout


@pytest.mark.slow
def test_more_jobs_than_a_user_has_keys_run_in_a_user_namespace(prepare, gate):
    count = int(Path("/proc/sys/kernel/keys/maxkeys").read_text()) + 20
    if count > 1000:
        pytest.skip("needs the usual kernel.keys.maxkeys")
    daemon = prepare({"main": {"concurrency": count}}, user=ALICE + 7)
    daemon.start(["unshare", "--user", "--map-root-user"])
    enter = ["nsenter", "--target", str(daemon.process.pid), "--user", "--preserve-credentials"]
    command = [*enter, "bulkhead", "batch", "-n0", "--", "sh", "-c", f"touch here-$$; exec {gate.shell}"]
    options = {"env": daemon.env, "cwd": daemon.folder, "stdin": subprocess.PIPE, "text": True, **as_user(daemon.user)}
    with subprocess.Popen(command, **options) as batch:
        try:
            batch.stdin.write("item\n" * count)
            batch.stdin.close()
            wait_until(lambda: len(list(daemon.folder.glob("here-*"))) == count)
        finally:
            gate.open()
    assert batch.returncode == 0

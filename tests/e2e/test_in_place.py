"""`run` as the command itself: on a terminal, with further descriptors, and in a sandbox."""

import array
import contextlib
import json
import os
import pty
import re
import select
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import (
    ALICE,
    BOB,
    CPUS,
    IS_ROOT,
    IS_SANITIZED,
    PATIENCE,
    is_alive,
    needs_cgroups,
    needs_root,
    needs_two_cpus,
    read_pid,
    state_of,
    wait_until,
)

PROMPT = "READY> "


class Shell:
    """An interactive bash on a pseudo-terminal of its own."""

    def __init__(self, daemon):
        self.terminal, theirs = pty.openpty()
        env = {**daemon.env, "PS1": PROMPT, "TERM": "xterm", "HISTFILE": ""}
        command = ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"]
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env, cwd=daemon.folder)
        os.close(theirs)
        self.unread = ""
        self.expect(PROMPT)

    def press(self, keys):
        os.write(self.terminal, keys.encode())

    def expect(self, pattern):
        """Returns what was shown up to the end of the match."""
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(pattern, self.unread)):
            assert select.select([self.terminal], [], [], deadline - time.monotonic())[0], (pattern, self.unread)
            self.unread += os.read(self.terminal, 65536).decode(errors="replace")
        shown, self.unread = self.unread[: found.end()], self.unread[found.end() :]
        return shown

    def run(self, line):
        self.press(line + "\n")
        return self.expect(PROMPT).partition("\n")[2].removesuffix(PROMPT).replace("\r", "")

    def close(self):
        os.close(self.terminal)
        self.process.wait(PATIENCE)


@pytest.fixture
def shell(daemon):
    opened = Shell(daemon)
    yield opened
    opened.close()


either_way = pytest.mark.parametrize("run", ["", "bulkhead run -- "], ids=["bare", "run"])


def in_place(daemon, *arguments, **options):
    return daemon.spawn("run", "--in-place", *arguments, **options)


@either_way
def test_a_password_is_not_shown(shell, run):
    shell.press(f'{run}python3 -c \'import getpass; print(getpass.getpass("Word" + ":")[::-1])\' </dev/null\n')
    shell.expect("Word:")
    shell.press("sesame\n")
    assert "sesame" not in shell.expect("emases")


@either_way
def test_a_pager_behind_a_job_gets_its_keys(shell, run, gate):
    shell.press(f"{run}sh -c 'seq 1000 1500; {gate.shell}' | {run}less\n")
    shell.expect("1020")
    shell.press(" ")
    shell.expect("1040")
    gate.open()
    shell.press("q")
    shell.expect(PROMPT)
    assert shell.run("echo ${PIPESTATUS[@]}") == "0 0\n"


@either_way
def test_ctrl_c_arrives_once_and_breaks_a_loop(shell, run, folder):
    (folder / "count.py").write_text(
        "import signal\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])\n"
        "print('armed', flush=True)\n"
        "signal.sigwait([signal.SIGINT])\n"
        "print('caught', flush=True)\n"
        "input()\n"
        "print('pending', len(signal.sigpending()))\n"
    )
    shell.press(f"{run}python3 count.py\n")
    shell.expect("armed")
    shell.press("\x03")
    shell.expect("caught")
    shell.press("\n")
    shell.expect(f"pending 0\r\n{PROMPT}")
    shell.press(f"for n in 1 2; do {run}sh -c 'echo round-$0; exec sleep 600' $n; done\n")
    shell.expect("round-1")
    shell.press("\x03")
    assert "round-2" not in shell.expect(PROMPT)
    assert shell.run("echo $?") == "130\n"


@either_way
def test_ctrl_z_bg_and_fg(daemon, shell, run):
    shell.press(f"{run}sh -c 'echo $$ >pid; read line; echo got-$line'\n")
    job = read_pid(daemon.folder / "pid")
    shell.press("\x1a")
    shell.expect(f"Stopped(.|\n)*{PROMPT}")
    assert state_of(job) == "T"
    if run:
        wait_until(lambda: "stopped" in daemon.ok("list"))
    shell.run("bg")
    wait_until(lambda: "Stopped (tty input)" in shell.run("jobs -l"))
    shell.press("fg\n")
    wait_until(lambda: state_of(job) == "S" and "stopped" not in daemon.ok("list"))
    shell.press("it\n")
    shell.expect(f"got-it\r\n{PROMPT}")


@either_way
def test_the_window_size_and_its_changes(shell, run):
    shell.run("stty rows 11 columns 77")
    script = 'trap "stty size; exit" WINCH; stty size; stty rows 12; while :; do sleep 0.01; done'
    assert shell.run(f"{run}sh -c '{script}'") == "11 77\n12 77\n"


@either_way
def test_make_shares_its_jobserver_and_terminal_with_several_clients(start, run):
    daemon = start({"main": {"concurrency": 8}})
    meet = "test -t 0 -o -t 1 && touch here-$@ && until [ $$(ls here-* | wc -l) = 3 ]; do sleep 0.01; done"
    (daemon.folder / "Makefile").write_text(
        f"all: one two\none:\n\t+{run}$(MAKE) a b\ntwo:\n\t+{run}$(MAKE) c\na b c:\n\t{run}sh -c '{meet}'\n"
    )
    shell = Shell(daemon)
    assert shell.run("make -s -j3; echo $?") == "0\n"
    shell.close()


@either_way
def test_a_command_that_makes_a_group_keeps_the_terminal(shell, run):
    shell.press(f"{run}timeout 600 sh -c 'echo up-$((1+1)); exec sed -u s/^/got-/'\n")
    shell.expect("up-2")
    shell.press("it\n")
    shell.expect("got-it")
    shell.press("\x03")
    shell.expect(PROMPT)
    assert shell.run("echo $?") == "130\n"


@either_way
def test_fg_of_a_job_that_runs(shell, run, gate, folder):
    shell.press(f"{run}sh -c 'echo $$ >pid; {gate.shell}; read line; echo got-$line' &\n")
    read_pid(folder / "pid")
    shell.press("fg\n")
    wait_until(lambda: os.tcgetpgrp(shell.terminal) != shell.process.pid)
    gate.open()
    shell.press("it\n")
    assert "Stopped" not in shell.expect("got-it")


def test_the_terminal_is_restored_after_a_crash_or_a_timeout(shell):
    assert "Segmentation" in shell.run("ulimit -c 0; bulkhead run -- sh -c 'stty -echo; kill -SEGV $$'")
    assert "timed out" in shell.run("bulkhead run --timeout 300ms -- sh -c 'stty -echo; sleep 600'")
    assert " echo " in shell.run("stty -a")


def test_a_signal_that_the_job_has_handled_is_not_repeated_after_a_restart(daemon):
    client = in_place(daemon, "--", "sh", "-c", "trap 'echo caught' INT; echo up; while :; do sleep 0.01; done")
    assert client.stdout.readline() == "up\n"
    client.send_signal(signal.SIGINT)
    assert client.stdout.readline() == "caught\n"
    daemon.crash()
    daemon.start()
    client.send_signal(signal.SIGINT)
    assert client.stdout.readline() == "caught\n"
    daemon.ok("cancel", 1)
    assert (client.wait(), "cancelled by" in client.stderr.read()) == (143, True)


def test_a_job_that_is_continued_without_its_client_gives_its_slot_back(daemon, shell, gate):
    shell.press(f"bulkhead run -- sh -c 'echo $$ >pid; {gate.shell}'\n")
    job = read_pid(daemon.folder / "pid")
    os.kill(job, signal.SIGSTOP)
    shell.expect("Stopped")
    os.kill(job, signal.SIGCONT)
    gate.open()
    assert daemon.finish(1)["outcome"] == "succeeded"


def test_a_job_that_is_stopped_in_the_queue_lets_others_pass(daemon, shell):
    daemon.ok("pause", "main")
    shell.press("bulkhead run -- echo ran-$((1+1))\n")
    daemon.wait_for(queued=1)
    shell.press("\x1a")
    wait_until(lambda: daemon.json("list", "--state", "stopped"))
    daemon.ok("resume", "main")
    daemon.ok("run", "--", "true")
    assert (daemon.pool()["running"], "who is stopped" in daemon.ok("why", 1)) == (0, True)
    shell.press("fg\n")
    shell.expect("ran-2")


def test_a_retry_rewinds_further_files_and_never_misses_input(daemon):
    again = "test -e once || { touch once; false; }"
    result = daemon.shell(f"seq 3 >list; bulkhead run --retries 1 -- sh -c 'wc -l <&7; {again}' 7<list")
    assert (result.returncode, result.stdout) == (0, "3\n")
    result = daemon.shell("bulkhead run --retries 1 -- sh -c 'wc -l <$0; false' <(seq 3)")
    assert (result.returncode, result.stdout, "cannot be read twice" in result.stderr) == (1, "3\n", True)


@pytest.mark.slow
@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer traces the process itself")
def test_the_clients_child_starts_no_thread_before_it_execs(daemon):
    """One that is being made at the exec costs a setuid program its rights, about once in 500 runs."""
    shown = daemon.shell("strace -f -qq -e trace=clone,clone3,execve -o calls bulkhead run --in-place -- /bin/true")
    assert shown.returncode == 0, shown
    calls = [line.split(maxsplit=1) for line in (daemon.folder / "calls").read_text().splitlines()]
    child = next(pid for pid, call in calls if call.startswith('execve("/bin/true"'))
    assert not [call for pid, call in calls if pid == child and "clone" in call]


def test_further_descriptors_reach_the_job_and_end_when_it_closes_them(daemon, gate):
    assert daemon.shell("bulkhead run -- cat <(echo one) /dev/fd/7 7<<<two").stdout == "one\ntwo\n"
    client = in_place(daemon, "--", "sh", "-c", f"echo early; exec >&-; {gate.shell}")
    assert client.stdout.read() == "early\n"
    gate.open()
    assert client.wait() == 0


def test_it_is_the_callers_child_with_its_group_keyring_and_signals(daemon):
    status = "/proc/self/status"
    facts = f"ps -o pgid=,sid= $$; grep ^Sig[BI] {status}; grep -c NoNewPrivs:.1 {status}; ls /proc/self/fd"
    keyring = "import ctypes; print(ctypes.CDLL(None).syscall(250, 0, -3, 0))" * (os.uname().machine == "x86_64")
    script = f"""exec 5</dev/null; trap '' USR2; for run in '' 'bulkhead run --'; do
        $run sh -c '{facts}; python3 -c "{keyring}"'; echo .; done"""
    bare, inside, _ = daemon.shell(script).stdout.split(".\n")
    assert bare == inside and "SigIgn" in bare


@needs_root
def test_promise_8_a_sandbox_stays(daemon):
    script = "hostname sandbox; echo $(bulkhead run -- hostname) $(bulkhead run -- sh -c 'echo $PPID')"
    name, parent = daemon.shell(
        f"unshare --uts --pid --fork --mount-proc sh -c \"$(cat <<'E'\n{script}\nE\n)\""
    ).stdout.split()
    assert name == "sandbox" and int(parent) < 20


@needs_root
def test_setuid_programs_gain_under_run_and_else_as_the_pool_says(start, folder):
    daemon = start({"main": {}, "trusting": {"setuid": True}}, default_pool="main").open_to_all()
    program = folder / "id"
    program.write_bytes(Path("/usr/bin/id").read_bytes())
    program.chmod(0o4755)
    as_bare = subprocess.check_output([program, "-u"], user=ALICE, text=True)
    assert in_place(daemon, "--", program, "-u", user=ALICE).communicate()[0] == as_bare
    assert daemon.ok("run", "--", program, "-u", user=ALICE) == as_bare
    for pool, expected in (("main", f"{ALICE}\n"), ("trusting", as_bare)):
        assert daemon.ok("batch", "-p", pool, "--", program, input="-u", user=ALICE) == expected
    nested = daemon.submit("--", "bulkhead", "run", "--", program, "-u", user=ALICE)
    assert daemon.ok("logs", "-f", nested) == f"{ALICE}\n"
    restricted = f"setpriv --no-new-privs --reuid {ALICE} bulkhead submit -p trusting -- {program} -u"
    assert daemon.ok("logs", "-f", int(daemon.shell(restricted).stdout)) == f"{ALICE}\n"


@needs_root
@pytest.mark.slow
def test_setuid_programs_gain_every_time(start, folder):
    daemon = start({"main": {"concurrency": 6}}).open_to_all()
    program = folder / "id"
    program.write_bytes(Path("/usr/bin/id").read_bytes())
    program.chmod(0o4755)
    as_alice = f"setpriv --reuid {ALICE} --regid {ALICE} --clear-groups"
    count = 100 * int(os.environ.get("BULKHEAD_STRESS_ROUNDS", 3))
    shown = daemon.shell(f"yes -- -u | head -{count} | {as_alice} xargs -P6 -n1 bulkhead run --in-place -- {program}")
    assert shown.stdout == daemon.shell(f"{as_alice} {program} -u").stdout * count


@pytest.mark.parametrize("flood", ["in whole messages", "in an unfinished message"])
def test_descriptors_that_a_client_sends_to_the_keeper_are_not_held(daemon, flood):
    keepers_fds = Path(f"/proc/{daemon.keeper()}/fd")
    ours, theirs = socket.socketpair()
    if (child := os.fork()) == 0:
        try:
            mine, keepers = socket.socketpair()
            socket.send_fds(theirs, [b"x"], [mine.fileno(), keepers.fileno()])
            signal.pause()
        finally:
            os._exit(0)
    to_keeper, keepers = socket.recv_fds(ours, 1, 2)[1]
    with daemon.connect() as connection, socket.socket(fileno=to_keeper) as channel, open(os.devnull) as null:
        connection.send("Run", flags=["more"], argv=["true"], token="t", attach=True, in_place=True)
        connection.receive()
        connection.send("Attach", flags=["oneway"], fds=[keepers, os.pidfd_open(child)], token="t")
        channel.recv(1)
        unknown_news = struct.pack("Iii", 8, 7, 0)
        pieces = [unknown_news] * 8 if flood == "in whole messages" else [struct.pack("I", 200)] + [b"x"] * 7
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            for piece in pieces:
                socket.send_fds(channel, [piece], [null.fileno()] * 100)
        assert connection.receive()["job"]["outcome"] == "cancelled"
    os.waitpid(child, 0)
    wait_until(lambda: len(list(keepers_fds.iterdir())) < 100)


@needs_cgroups
@needs_two_cpus
def test_promise_1_it_runs_in_its_pool(start):
    daemon = start({"main": {"cpus": CPUS[-1], "pids": 50}})
    show = [
        "--",
        "sh",
        "-c",
        "grep Cpus_allowed_list /proc/self/status; sed 's/slot-.*//' /proc/self/cgroup; echo $BULKHEAD_POOL",
    ]
    assert in_place(daemon, *show).communicate()[0] == daemon.ok("run", *show)


@pytest.fixture(params=["own", "without cgroups"])
def any_daemon(request, prepare):
    if request.param == "without cgroups" and not IS_ROOT:
        pytest.skip("needs root to change user; it runs in the guest")
    user = None if request.param == "own" else ALICE
    return prepare({"main": {"concurrency": 1, "kill_grace": "200ms"}}, user=user).start()


STUBBORN = "trap '' TERM; (env -i sleep 600 & echo $! >orphan); echo $$ >first; exec sleep 600"


@pytest.mark.parametrize("end", ["timeout", "cancel", "killed client", "stopped client"])
def test_promise_4_its_whole_tree_ends(any_daemon, end):
    daemon = any_daemon
    timeout = ["--timeout", "3s"] * (end == "timeout")
    client = in_place(daemon, *timeout, "--", "sh", "-c", STUBBORN, user=daemon.user)
    processes = [read_pid(daemon.folder / name) for name in ("first", "orphan")]
    if end.endswith("client"):
        client.send_signal(signal.SIGKILL if end == "killed client" else signal.SIGSTOP)
    if end in ("cancel", "stopped client"):
        daemon.ok("cancel", 1)
    assert daemon.finish(1)["outcome"] == ("timed_out" if timeout else "cancelled")
    assert not any(map(is_alive, processes))
    client.send_signal(signal.SIGCONT)
    assert client.wait() == {"timeout": 124, "killed client": -signal.SIGKILL}.get(end, 143)


def test_promise_6_it_lends_its_slot_and_its_late_output_arrives(any_daemon):
    script = "bulkhead run -- bulkhead run -- echo inner; (sleep 0.1; echo late) & exit 3"
    client = in_place(any_daemon, "--", "sh", "-c", script, user=any_daemon.user)
    assert (client.communicate(), client.returncode) == (("inner\nlate\n", ""), 3)


def test_signals_sent_to_the_client_reach_it_while_the_daemon_is_away(daemon):
    script = "trap 'echo usr1' USR1; trap 'exit 7' TERM; echo up; while :; do sleep 0.01; done"
    client = in_place(daemon, "--", "sh", "-c", script)
    assert client.stdout.readline() == "up\n"
    daemon.crash()
    client.send_signal(signal.SIGUSR1)
    assert client.stdout.readline() == "usr1\n"
    client.terminate()
    daemon.start()
    assert client.wait() == 7
    assert daemon.show(1)["exit_code"] == 7


def test_it_dies_with_the_keeper(daemon):
    client = in_place(daemon, "--", "sh", "-c", "echo $$ >pid; exec sleep 600")
    job = read_pid(daemon.folder / "pid")
    os.kill(daemon.keeper(), signal.SIGKILL)
    assert (client.wait(), is_alive(job)) == (125, False)


def test_a_program_that_cannot_run_is_explained(daemon):
    client = in_place(daemon, "--", "no-such-program")
    assert ("command not found" in client.communicate()[1], client.returncode) == (True, 127)
    assert in_place(daemon, "--", "true", *["x" * 100_000] * 5).wait() == 0


def test_retries_and_the_fallback_run_in_place_too(start):
    daemon = start({"main": {"fallback": {"command": ["sh", "-c", "cat; echo $PPID"], "when": ["failed"]}}})
    client = in_place(daemon, "--retries", "1", "--", "sh", "-c", "echo $PPID $(cat) >&2; false", stdin=subprocess.PIPE)
    output, errors = client.communicate("input\n")
    assert output == f"input\n{client.pid}\n"
    assert errors.startswith(f"{client.pid} input\n" * 2)


def offer(daemon, user, make_child):
    """Becomes `user`, and asks to run in place what `make_child` returns a socket and a pidfd for."""
    read_end, write_end = os.pipe()
    if (client := os.fork()) == 0:
        try:
            fds = make_child(lambda: os.setresuid(user, user, user))
            with daemon.connect() as connection:
                connection.send(
                    "Run", flags=["more"], argv=["true"], token=f"{os.getpid()}", attach=True, in_place=True
                )
                assert connection.receive()["in_place"]
                connection.send("Attach", flags=["oneway"], fds=fds, token=f"{os.getpid()}")
                os.write(write_end, json.dumps(connection.receive()["job"]).encode())
        finally:
            os._exit(0)
    os.close(write_end)
    with open(read_end) as answer:
        job = json.load(answer)
    os.waitpid(client, 0)
    return job


def fork_waiter(prepare=lambda: None):
    """A child that has made a socket. It ends with its parent. Returns its pid, the socket, and what keeps it alive."""
    ours, theirs = socket.socketpair()
    if (child := os.fork()) == 0:
        ours.close()
        prepare()
        pair = socket.socketpair()
        theirs.sendmsg([b"x"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [pair[0].fileno()]))])
        theirs.recv(1)
        os._exit(0)
    return child, socket.recv_fds(ours, 1, 1)[1][0], ours.detach()


@needs_cgroups
@pytest.mark.parametrize("whose", ["another user's", "not a child", "reaped", "no pidfd"])
def test_promise_8_the_keeper_moves_only_the_callers_own_waiting_child(start, whose):
    daemon = start().open_to_all()
    stranger, strangers_socket, leash = fork_waiter(lambda: os.setresuid(ALICE, ALICE, ALICE))

    def make_child(become_alice):
        if whose == "another user's":
            child, made, _ = fork_waiter(lambda: os.setresuid(BOB, BOB, BOB))
        become_alice()
        if whose == "not a child":
            return [strangers_socket, os.pidfd_open(stranger)]
        if whose != "another user's":
            child, made, _ = fork_waiter()
        pidfd = os.pidfd_open(child) if whose != "no pidfd" else os.open(os.devnull, os.O_RDONLY)
        if whose == "reaped":
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
        return [made, pidfd]

    job = offer(daemon, ALICE, make_child)
    assert job["outcome"] == "not_started" and "not a waiting child" in job["reason"]
    assert Path(f"/proc/{stranger}/cgroup").read_text() == Path("/proc/self/cgroup").read_text()
    os.close(leash)
    os.waitpid(stranger, 0)


REUSE = """
import os, signal, sys
from pathlib import Path
from harness import Varlink
from test_in_place import fork_waiter

first, made, _ = fork_waiter()
pidfd = os.pidfd_open(first)
os.kill(first, signal.SIGKILL)
os.waitpid(first, 0)
Path("/proc/sys/kernel/ns_last_pid").write_text(str(first - 1))
heir, _, _ = fork_waiter()
assert heir == first
with Varlink(sys.argv[1]) as connection:
    connection.send("Run", flags=["more"], argv=["true"], token="t", attach=True, in_place=True)
    connection.receive()
    connection.send("Attach", flags=["oneway"], fds=[made, pidfd], token="t")
    print(connection.receive()["job"]["reason"])
print(Path(f"/proc/{heir}/cgroup").read_text() == Path("/proc/self/cgroup").read_text())
"""


@needs_cgroups
def test_promise_8_nor_a_process_that_has_its_pid_by_now(prepare):
    """Daemon and client share a pid namespace of their own, in which the next pid can be chosen."""
    daemon = prepare(isolation="best-effort")  # From there, it can get no scope from systemd.
    script = (
        "until bulkhead status >/dev/null 2>&1; do kill -0 $! && sleep 0.01 || exit; done;"
        '"$0" -c "$1" "$BULKHEAD_SOCKET"; kill $!; wait'
    )
    command = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", f'(shift; exec "$@") & {script}']
    env = {**daemon.env, "PYTHONPATH": str(Path(__file__).parent)}
    shown = subprocess.run([*command, sys.executable, REUSE, *daemon.command], env=env, text=True, capture_output=True)
    assert re.fullmatch(".*not a waiting child.*\nTrue\n", shown.stdout), shown


@pytest.mark.parametrize(
    "pipeline",
    [
        "R seq 100000 | R wc -l",
        "R seq 100000 | R cat | R wc -l",
        "R seq 100000 | cat | tr x y | timeout 600 R wc -l",
        "R sh -c 'wc -l <$0' <(sleep 0.2; R seq 100000)",
        "bulkhead run --retries 1 -- sh -c 'test -e f && seq 100000 || { sleep 0.4; touch f; false; }'"
        " | { sleep 0.1; R wc -l; }",
    ],
)
@pytest.mark.parametrize("further", ["", "exec 7</dev/null;"], ids=["spawned", "in place"])
def test_a_pipeline_finishes_on_one_slot(start, pipeline, further):
    daemon = start({"main": {"concurrency": 1}})
    assert daemon.shell(further + pipeline.replace("R", "bulkhead run --")).stdout == "100000\n"


def test_jobs_that_only_share_a_pipe_pass_no_limit(start):
    daemon = start({"main": {"concurrency": 1}})
    script = "seq 3 | xargs -P3 -n1 bulkhead run -- sh -c 'mkdir only && sleep 0.2 && rmdir only && echo ok' | cat"
    assert daemon.shell(script).stdout == "ok\n" * 3

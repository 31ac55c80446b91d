"""Drives the built programs as a user would."""

import contextlib
import fcntl
import glob
import json
import os
import pwd
import re
import select
import signal
import socket
import subprocess
import termios
import threading
import time
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("BULKHEAD_BIN", ROOT / "build/bin"))
IS_SANITIZED = "BULKHEAD_SANITIZED" in os.environ
PATIENCE = float(os.environ.get("BULKHEAD_PATIENCE", 240 if IS_SANITIZED else 60))
CPUS = sorted(os.sched_getaffinity(0))
IS_ROOT = os.geteuid() == 0
HAS_CGROUPS = IS_ROOT and any(os.access(f"/sys/fs/cgroup/{v2}cgroup.procs", os.W_OK) for v2 in ("", "unified/"))
USER = "nobody" if IS_ROOT else pwd.getpwuid(os.getuid()).pw_name  # Of warm workers.
ALICE, BOB = 61001, 61002  # They need no accounts.

needs_cgroups = pytest.mark.skipif(not HAS_CGROUPS, reason="needs root and writable cgroups; it runs in the guest")
needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root to change user; it runs in the guest")
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs; it runs in the guest")


def wait_until(condition, what=None):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.01)
    return value


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def ticks_of(pid):
    """Its CPU time, in hundredths of a second."""
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))


def is_alive(pid):
    try:
        return state_of(pid) != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def children_of(pid):
    return [int(child) for child in subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()]


def spawners_of(keeper):
    """Not their children that have yet to exec, which have the same name and a session of their own."""
    found = subprocess.run(["pgrep", "-P", str(keeper), "-s", str(os.getsid(keeper))], capture_output=True)
    return [int(spawner) for spawner in found.stdout.split()]


def gives_way(pid):
    """Whether the cpu cgroup of a job's pool is idle."""
    cgroups = Path(f"/proc/{pid}/cgroup").read_text()
    legacy = re.search(r":cpu(?:,cpuacct)?:(.*)", cgroups)
    pool = f"/cpu{legacy[1]}" if legacy else re.search(r"0::(.*)/slot-", cgroups)[1]
    return Path(f"/sys/fs/cgroup{pool}/cpu.idle").read_text() == "1\n"


def read_pid(path):
    """The pid that a job writes to a file, once it has."""
    return int(wait_until(lambda: path.exists() and path.read_text().endswith("\n") and path.read_text(), path))


def pid_of_worker(daemon):
    return int(daemon.ok("call", input="pid"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Gate:
    """Holds jobs until the test opens it."""

    def __init__(self, path):
        self.file = open(path, "w")
        fcntl.flock(self.file, fcntl.LOCK_EX)
        self.command = ["flock", "-s", str(path), "true"]
        self.shell = " ".join(self.command)

    def open(self):
        self.file.close()


class Terminal:
    """A program in a window of 80 by 24."""

    def __init__(self, socket_path, env, *command):
        self.socket, self.env = socket_path, env
        self.tmux("new-session", "-d", "-x", "80", "-y", "24", *command)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")

    def tmux(self, *words):
        command = ["tmux", "-S", self.socket, "-f", "/dev/null", *words]
        return subprocess.run(command, env=self.env, text=True, capture_output=True)

    def screen(self):
        return self.tmux("capture-pane", "-p").stdout

    def wait_for(self, *parts):
        """Waits until one frame shows them all."""
        wait_until(lambda: (screen := self.screen()) and all(part in screen for part in parts), parts)


class VarlinkError(Exception):
    def __init__(self, reply):
        super().__init__(reply)
        self.name, self.parameters = reply["error"], reply.get("parameters", {})


class Varlink:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(str(path))
        self.buffer = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, method, flags=(), fds=(), **parameters):
        method = method if "." in method else f"io.bulkhead.{method}"
        message = (
            json.dumps({"method": method, "parameters": parameters, **dict.fromkeys(flags, True)}).encode() + b"\0"
        )
        sent = socket.send_fds(self.socket, [message], fds) if fds else 0
        self.socket.sendall(message[sent:])

    def wait_until_read(self):
        """Waits until the daemon has read all that was sent."""
        wait_until(lambda: not any(fcntl.ioctl(self.socket, termios.TIOCOUTQ, bytes(4))), "the daemon to read")

    def has_reply(self):
        return bool(self.buffer or select.select([self.socket], [], [], 0)[0])

    def message(self):
        """The next whole reply, or None at the end."""
        while b"\0" not in self.buffer:
            if not (data := self.socket.recv(1 << 20)):
                return None
            self.buffer += data
        message, self.buffer = self.buffer.split(b"\0", 1)
        return json.loads(message)

    def receive(self):
        reply = self.message()
        if "error" in reply:
            raise VarlinkError(reply)
        return reply["parameters"]

    def call(self, method, **parameters):
        self.send(method, **parameters)
        return self.receive()


class Daemon:
    """A bulkheadd with its own folder. `pools` and `settings` become its configuration."""

    def __init__(self, folder, pools, user=None, **settings):
        self.folder, self.user = folder, user
        self.socket, self.state, self.config = folder / "sock", folder / "state", folder / "bulkhead.yaml"
        self.bin = BIN
        self.process = None
        self.children = []
        self.configure(pools, **settings)

    def configure(self, pools, **settings):
        isolation = "required" if HAS_CGROUPS and self.user is None else "best-effort"
        draft = self.config.with_suffix(f".{threading.get_ident()}")  # A daemon may be reading the file.
        draft.write_text(json.dumps({"metrics": "off", "isolation": isolation, **settings, "pools": pools}))
        draft.replace(self.config)

    @property
    def command(self):
        config = ["--config", self.config] if self.config else []
        return [self.bin / "bulkheadd", *config, "--socket", self.socket, "--state-dir", self.state]

    @property
    def log(self):
        return (self.folder / "daemon.log").read_text(errors="replace")

    def times_logged(self, text, at_least=1):
        """Waits for the lines, since another thread writes the log and a reply may overtake it."""
        wait_until(lambda: self.log.count(text) >= at_least, text)
        return self.log.count(text)

    def start(self, wrapper=()):
        with open(self.folder / "daemon.log", "a") as log:
            starts = self.log.count(" is ready on ")
            self.process = subprocess.Popen(
                [*wrapper, *self.command], stdin=subprocess.DEVNULL, stdout=log, stderr=log, **as_user(self.user)
            )
        wait_until(lambda: self.log.count(" is ready on ") > starts or self.process.poll() is not None, "the daemon")
        assert self.process.poll() is None, self.log
        return self

    def crash(self):
        assert self.process.poll() is None, self.log
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log

    @contextlib.contextmanager
    def stopped(self):
        """What is sent meanwhile reaches the daemon all at once, in the order of sending."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: state_of(self.process.pid) == "T")
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def close(self):
        """Ends all that the test started, and checks that the daemon leaves nothing behind."""
        for child in self.children:
            with contextlib.suppress(ProcessLookupError), child:
                child.kill()
        if self.process is None:
            return
        ending = self.process.poll()
        cgroups = self.cgroups()
        if ending is not None and (self.state / "keeper.sock").exists():
            self.start()  # Only a daemon stops a keeper in good order.
        if self.process.poll() is None:
            self.stop()
        assert ending in (None, 0, -signal.SIGKILL), self.log
        wait_until(lambda: not any(map(os.path.exists, cgroups)), "its cgroups to be removed")
        logs = self.log + "".join(path.read_text() for path in self.state.glob("keeper.log"))
        assert not re.search("Sanitizer|runtime error|has a bug", logs), logs

    def cgroups(self):
        try:
            return [line for line in (self.state / "keeper.cgroups").read_text().split() if line.startswith("/")]
        except FileNotFoundError:
            return []

    def slots(self):
        """Leaves out those that are kept for the files that their last job has left in the cache."""

        def is_kept(slot):
            with contextlib.suppress(OSError):
                is_empty = "populated 0" in Path(slot, "cgroup.events").read_text()
                return is_empty and re.search("^file [1-9]", Path(slot, "memory.stat").read_text(), re.MULTILINE)

        return [slot for root in self.cgroups() for slot in glob.glob(f"{root}/*/slot-*") if not is_kept(slot)]

    def open_to_all(self):
        self.socket.chmod(0o666)
        return self

    @property
    def env(self):
        return {**os.environ, "BULKHEAD_SOCKET": str(self.socket), "PATH": f"{self.bin}:/usr/bin:/bin"}

    def spawn(self, *arguments, user=None, **options):
        """Starts the client."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {**pipes, "env": self.env, "cwd": self.folder, "text": True, **as_user(user), **options}
        words = [word if isinstance(word, bytes) else str(word) for word in arguments]
        self.children.append(subprocess.Popen([self.bin / "bulkhead", *words], **options))
        return self.children[-1]

    def client(self, *arguments, input=None, **options):
        """Runs the client to its end."""
        if input is not None:
            options = {"stdin": subprocess.PIPE, "text": isinstance(input, str), **options}
        child = self.spawn(*arguments, **options)
        stdout, stderr = child.communicate(input, timeout=PATIENCE)
        self.children.remove(child)
        return subprocess.CompletedProcess(child.args, child.returncode, stdout, stderr)

    def ok(self, *arguments, **options):
        result = self.client(*arguments, **options)
        assert result.returncode == 0, result
        return result.stdout

    def shell(self, script):
        return subprocess.run(
            ["bash", "-c", script], env=self.env, cwd=self.folder, text=True, capture_output=True, timeout=PATIENCE
        )

    def json(self, *arguments, **options):
        return json.loads(self.ok(*arguments, "--json", **options))

    def submit(self, *arguments, **options):
        return int(self.ok("submit", *arguments, **options))

    def submit_many(self, count, **request):
        """Over many connections, so that they share commits. Returns the ids in order."""
        ids = []
        with contextlib.ExitStack() as stack:
            connections = [stack.enter_context(self.connect()) for _ in range(min(count, 50))]
            while some := connections[: count - len(ids)]:
                for connection in some:
                    connection.send("Submit", **request)
                ids += [connection.receive()["id"] for connection in some]
        return sorted(ids)

    def show(self, job, **options):
        return self.json("show", job, **options)

    def finish(self, job):
        self.client("wait", job)
        return self.show(job)

    def connect(self):
        return Varlink(self.socket)

    def call(self, method, **parameters):
        with self.connect() as connection:
            return connection.call(method, **parameters)

    def pool(self, name=None):
        return next((pool for pool in self.call("Status")["pools"] if name in (None, pool["name"])), None)

    def wait_for(self, name=None, **fields):
        """Waits until the pool's status has these values."""
        wait_until(lambda: fields.items() <= self.pool(name).items(), f"{fields} in pool {name}")

    def keeper(self):
        return self.call("Status")["keeper_pid"]

    def alert(self, kind):
        return next((alert for alert in self.call("Alerts")["alerts"] if alert["kind"] == kind), None)

    def scrape(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.call('Status')['metrics']}/metrics", timeout=PATIENCE) as page:
            return page.read().decode()

    def metric(self, name, **labels):
        for found, value in re.findall(rf"^bulkhead_{name}(?:{{(.*)}})? (\S+)$", self.scrape(), re.MULTILINE):
            if labels.items() <= dict(re.findall(r'(\w+)="([^"]*)"', found)).items():
                return float(value)
        return None


def as_user(user):
    return {} if user is None else {"user": user, "group": user, "extra_groups": [user + 100]}


def loopback():
    return f"127.0.0.1:{free_port()}"

"""NATS servers on loopback, and hosts: daemons with their bridges."""

import contextlib
import functools
import json
import os
import random
import re
import shutil
import socket
import subprocess
import threading

import harness
import pytest
from harness import PATIENCE, wait_until

SERVER = os.environ.get("BULKHEAD_NATS_SERVER") or shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
needs_bridge = pytest.mark.skipif(
    not (harness.BIN / "bulkhead-bridge").exists(), reason="needs bulkhead-bridge; it runs on the host"
)


@functools.cache
def server_can_sync():
    """Whether it knows `sync_interval`."""
    version = re.search(r"(\d+)\.(\d+)", subprocess.check_output([SERVER, "--version"], text=True))
    return tuple(map(int, version.groups())) >= (2, 10)


class Process:
    """A program that logs when it is ready, and can be killed and started again."""

    def __init__(self, command, log, ready, **options):
        self.command, self.path, self.ready, self.options = [str(word) for word in command], log, ready, options
        self.process = None
        log.touch()

    @property
    def log(self):
        return self.path.read_text(errors="replace")

    def launch(self):
        self.starts = self.log.count(self.ready)
        with open(self.path, "a") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.options
            )
        return self

    def wait_until_ready(self):
        wait_until(lambda: self.log.count(self.ready) > self.starts or self.process.poll() is not None, self.path)
        assert self.process.poll() is None, self.log
        return self

    def start(self):
        return self.launch().wait_until_ready()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Link:
    """A relay to a server. While it is cut, what is sent vanishes, and nobody is told."""

    def __init__(self, address):
        self.address, self.is_cut, self.sockets = address, False, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"nats://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                ends = self.listener.accept()[0], socket.create_connection(self.address)
                self.sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self.relay, args=pair, daemon=True).start()

    def relay(self, source, target):
        with contextlib.suppress(OSError), source:
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                if not self.is_cut:
                    target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def cut(self):
        self.is_cut = True

    def mend(self):
        while self.sockets:
            with contextlib.suppress(OSError):
                self.sockets.pop().shutdown(socket.SHUT_RDWR)
        self.is_cut = False

    def close(self):
        with self.listener:
            self.listener.shutdown(socket.SHUT_RDWR)
        self.mend()


class Wire:
    """Just enough of NATS's protocol to do what no client of bulkhead's would."""

    def __init__(self, address):
        self.socket = socket.create_connection(address, PATIENCE)
        self.file = self.socket.makefile("rb")
        self.socket.sendall(b'CONNECT {"verbose":false}\r\nSUB reply 1\r\n')

    def request(self, subject, body=b""):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.socket.sendall(b"PUB %s reply %d\r\n%s\r\n" % (subject.encode(), len(body), body))
        while not (line := self.file.readline()).startswith(b"MSG"):
            assert line
        reply = json.loads(self.file.read(int(line.split()[-1]) + 2))
        assert "error" not in reply, reply
        return reply


class Cluster(harness.Daemon):
    """Its client's commands go to the cluster. It has an address of its own, so its ports are free at any time."""

    def __init__(self, folder, prepare, servers=1, settings=""):
        self.folder, self.prepare, self.bin, self.children = folder, prepare, harness.BIN, []
        self.ip = "127.%d.%d.%d" % tuple(random.randrange(1, 255) for _ in range(3))
        self.address = (self.ip, 14222)
        self.url = ",".join(f"nats://{self.ip}:{14222 + number}" for number in range(servers))
        self.bridges, self.links, self.servers, self.variables = [], [], [], {}
        routes = ", ".join(f"nats://{self.ip}:{16222 + number}" for number in range(servers))
        sync = ", sync_interval: always" if server_can_sync() else ""
        for number in range(servers):
            name = folder / f"server-{number}"
            peers = f"cluster {{ name: test, listen: {self.ip}:{16222 + number}, routes: [{routes}] }}"
            name.with_suffix(".conf").write_text(
                f"server_name: s{number}\nlisten: {self.ip}:{14222 + number}\n"
                f'jetstream {{ store_dir: "{name}"{sync} }}\n'
                f"{peers if servers > 1 else ''}\n{settings}\n"
            )
            command = [SERVER, "-c", name.with_suffix(".conf")]
            self.servers.append(Process(command, name.with_suffix(".log"), "Server is ready").launch())

    @property
    def env(self):
        return {"PATH": f"{self.bin}:/usr/bin:/bin", "BULKHEAD_NATS": self.url, **self.variables}

    def bridge(self, daemon, name, *options, url=None, access=("--insecure",), user=None, pools=("main",)):
        """It is not started."""
        user = user or os.geteuid()
        command = [self.bin / "bulkhead-bridge", "--nats", url or self.url, *access, "--user", user, "--name", name]
        command += ["--socket", daemon.socket, "--metrics", "off", *options, "--pool", *pools]
        self.bridges.append(
            Process(command, self.folder / f"bridge-{len(self.bridges)}.log", " is ready", env=self.env)
        )
        return self.bridges[-1]

    def host(self, name, *options, pool=None, linked=False):
        """A daemon with the pool `main`, its `bridge`, and if asked a `link` between that and the server."""
        daemon = self.prepare({"main": pool or {"concurrency": 2}}).start()
        if linked:
            self.servers[0].wait_until_ready()
            daemon.link = Link(self.address)
            self.links.append(daemon.link)
        daemon.bridge = self.bridge(daemon, name, *options, url=daemon.link.url if linked else None).start()
        return daemon

    @contextlib.contextmanager
    def power_cut(self, *streams):
        """At the end the lone server comes back with these streams, or all, as they were at the start."""
        server, store = self.servers[0], self.folder / "server-0/jetstream/$G/streams"
        copy = self.folder / "older-store"
        server.process.terminate()
        server.process.wait()
        shutil.copytree(store, copy)
        server.start()
        yield
        server.kill()
        for stream in streams or os.listdir(copy):
            shutil.rmtree(store / stream)
            shutil.move(copy / stream, store / stream)
        shutil.rmtree(copy)
        server.start()

    def wait_for_job(self, job, **fields):
        return wait_until(lambda: fields.items() <= (shown := self.show(job)).items() and shown, f"{fields} of {job}")

    def hosts(self):
        return {host["name"]: host for host in self.json("status")["hosts"]}

    def close(self):
        logs = [bridge.log for bridge in self.bridges]
        for child in self.children:
            with child:
                child.kill()
        for process in self.bridges + self.servers:
            process.kill()
        for link in self.links:
            link.close()
        print(*logs, sep="\n")
        assert not re.search("Sanitizer|runtime error|has a bug", "".join(logs))

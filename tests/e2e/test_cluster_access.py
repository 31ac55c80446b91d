"""Credentials, TLS, and whom a cluster's jobs run as."""

import base64
import binascii
import json
import subprocess
import time

import pytest
from cluster import needs_bridge
from harness import needs_root, wait_until

pytestmark = [needs_bridge, needs_root]
PASSWORD = 'authorization { user: bulkhead, password: "hush:hush" }'


def secret(path, contents):
    path.write_text(contents + "\n")
    path.chmod(0o600)
    return path


def refusal(cluster, daemon, **options):
    bridge = cluster.bridge(daemon, "a", **options).launch()
    assert bridge.process.wait(60) == 1, bridge.log
    return bridge.log


def openssl(*words, **options):
    return subprocess.run(["openssl", *words], check=True, capture_output=True, **options).stdout


def test_a_bridge_refuses_to_be_open_to_all(cluster, daemon, folder):
    creds = ["--creds", secret(folder / "creds", "bulkhead:hush")]
    assert "pass --creds FILE, or --insecure" in refusal(cluster, daemon, access=[])
    # The kernel takes this address for our own, but it is not one of loopback's.
    assert "needs TLS" in refusal(cluster, daemon, access=creds, url="nats://0.0.0.0:1")
    assert "with ps" in refusal(cluster, daemon, access=creds, url=f"nats://me:hush@{cluster.ip}:1")
    assert "lets clients in without credentials" in refusal(cluster, daemon, access=creds)
    assert "must have one line" in refusal(cluster, daemon, access=["--creds", secret(folder / "bad", "hush")])
    assert "as user nobody, cannot connect" in refusal(cluster, daemon, user="nobody")
    assert "has no pool 'other'" in refusal(cluster, daemon, pools=["other"])
    creds[1].chmod(0o644)
    assert "jobs might read the credentials" in refusal(cluster, daemon, access=creds, user="nobody")
    command = [cluster.bin / "bulkhead-bridge", "--nats", cluster.url, "--insecure", "--pool", "main"]
    assert "--user" in subprocess.run(command, capture_output=True, text=True).stderr


def test_jobs_run_as_the_user_and_cannot_read_the_credentials(clusters, daemon, folder):
    cluster = clusters(settings=PASSWORD)
    creds = secret(folder / "creds", "bulkhead:hush:hush")
    daemon.open_to_all()
    assert "check --creds" in refusal(cluster, daemon, access=["--creds", secret(folder / "wrong", "bulkhead:no")])
    pid = cluster.bridge(daemon, "a", access=["--creds", creds], user="nobody").start().process.pid
    assert "check --creds" in cluster.client("submit", "--", "true").stderr

    places = f"{creds} /proc/{pid}/environ /proc/{pid}/mem /proc/{pid}/fd/0"
    script = f"id -un; env; cat /proc/{pid}/cmdline; for file in {places}; do (: <$file) && echo opened; done"
    cluster.variables["BULKHEAD_CREDS"] = str(creds)
    output = cluster.ok("logs", "-f", cluster.submit("--", "sh", "-c", script))
    assert output.startswith("nobody\n") and output.count("Permission denied") == 4
    assert "hush" not in output and "opened" not in output


@pytest.mark.parametrize("denied", ['publish: { deny: "$JS.API.>" }', 'subscribe: { deny: "_INBOX.>" }'])
def test_a_user_without_rights_is_told_so(clusters, daemon, folder, denied):
    cluster = clusters(
        settings=f"authorization {{ users: [{{ user: me, password: hush, permissions {{ {denied} }} }}] }}"
    )
    creds = ["--creds", secret(folder / "creds", "me:hush")]
    client = cluster.spawn("submit", *creds, "--", "true")
    for said in (refusal(cluster, daemon, access=creds), client.communicate()[1]):
        assert "Permissions Violation" in said and "must be allowed" in said and "must be enabled" not in said
    assert client.returncode == 125


def test_a_host_that_turns_its_user_down_hands_the_job_back(cluster, start):
    bridge = cluster.bridge(start({"main": {"allow": {"users": ["daemon"]}}}).open_to_all(), "a", user="nobody").start()
    job = cluster.submit("--", "true")
    wait_until(lambda: "hands a job back: user nobody is not on the allow list" in bridge.log)
    cluster.host("b")
    assert {"host": "b", "outcome": "succeeded", "attempts": 1}.items() <= cluster.finish(job).items()


def test_tls_checks_who_signed_the_servers_certificate_and_for_whom(clusters, daemon, folder):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    cluster = clusters(settings=f'{PASSWORD}\ntls {{ cert_file: "{certificate}", key_file: "{key}", timeout: 30 }}')
    server, creds = cluster.servers[0], secret(folder / "creds", "bulkhead:hush:hush")
    cluster.url = cluster.url.replace("nats://", "tls://")

    def certify(address):
        server.kill()
        names = ["-subj", "/CN=test", "-addext", f"subjectAltName=IP:{address}"]
        openssl("req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate, *names)
        server.start()

    certify(cluster.ip)
    assert "self-signed" in refusal(cluster, daemon, access=["--creds", creds])
    cluster.variables["SSL_CERT_FILE"] = str(certificate)
    bridge = cluster.bridge(daemon, "a", access=["--creds", creds]).start()
    job = cluster.submit("--creds", creds, "--", "echo", "private")
    assert cluster.ok("--creds", creds, "logs", "-f", job) == "private\n"
    bridge.kill()
    certify("127.0.0.1")
    assert "mismatch" in refusal(cluster, daemon, access=["--creds", creds])


class NKey:
    """A key of NATS's own scheme of accounts, which Debian has no tool for."""

    OPERATOR, ACCOUNT, USER, SEED = 14 << 3, 0, 20 << 3, 18 << 3

    def __init__(self, folder, kind):
        self.path, self.claims = folder / f"key-{time.monotonic_ns()}", folder / "claims"
        openssl("genpkey", "-algorithm", "ed25519", "-outform", "der", "-out", self.path)
        public = openssl("pkey", "-in", self.path, "-pubout", "-outform", "der")[-32:]
        self.public = self.spell(bytes([kind]) + public)
        self.seed = self.spell(bytes([self.SEED | kind >> 5, (kind & 31) << 3]) + self.path.read_bytes()[-32:])

    @staticmethod
    def spell(raw):
        return base64.b32encode(raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")).decode().rstrip("=")

    def certify(self, subject, **claims):
        def encode(raw):
            return base64.urlsafe_b64encode(raw).decode().rstrip("=")

        parts = [{"typ": "JWT", "alg": "ed25519-nkey"}]
        parts.append({"iss": self.public, "sub": subject.public, "nats": {"version": 2, **claims}})
        self.claims.write_text(signed := ".".join(encode(json.dumps(part).encode()) for part in parts))
        return f"{signed}.{encode(openssl('pkeyutl', '-sign', '-rawin', '-inkey', self.path, '-in', self.claims))}"


def test_a_creds_file_of_nats_serves_after_root_is_given_up(clusters, daemon, folder):
    operator, system, account, user = (NKey(folder, kind) for kind in (NKey.OPERATOR, 0, NKey.ACCOUNT, NKey.USER))
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    limits = {**unlimited, **dict.fromkeys(["conn", "disk_storage", "mem_storage", "streams", "consumer"], -1)}
    accounts = {
        system.public: operator.certify(system, type="account"),
        account.public: operator.certify(account, type="account", limits=limits),
    }
    cluster = clusters(
        settings=f"operator: {operator.certify(operator, type='operator')}\nsystem_account: {system.public}\n"
        f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts, indent=1)}"
    )
    parts = {"NATS USER JWT": account.certify(user, type="user", **unlimited), "USER NKEY SEED": user.seed}
    text = "\n".join(f"-----BEGIN {name}-----\n{part}\n------END {name}------\n" for name, part in parts.items())
    creds = secret(folder / "creds", text)
    cluster.servers[0].wait_until_ready()
    cluster.bridge(daemon.open_to_all(), "a", access=["--creds", creds], user="nobody").start()
    cluster.servers[0].kill()
    cluster.servers[0].start()
    cluster.ok("wait", "--creds", creds, cluster.submit("--creds", creds, "--", "true"))

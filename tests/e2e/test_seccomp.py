"""The client under the seccomp profile that Podman gives a container by default."""

import subprocess

import pytest
from harness import PATIENCE

pytestmark = pytest.mark.slow  # The guest has no profile of Podman's, and its kernel would show nothing new.

# It leaves out the calls that the profile allows only with a capability.
CONFINE = """
import contextlib, errno, json, os, seccomp, sys
rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
for rule in json.load(open("/usr/share/containers/seccomp.json"))["syscalls"]:
    if rule["action"] == "SCMP_ACT_ALLOW" and "caps" not in rule["includes"]:
        for name in rule["names"]:
            with contextlib.suppress(RuntimeError, ValueError):  # It is another architecture's.
                rules.add_rule(seccomp.ALLOW, name)
rules.load()
os.execvp(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.parametrize(
    "script, output",
    [
        ("echo a | bulkhead run --retries 1 -- cat", "a\n"),
        ("seq 99999 | bulkhead run --retries 1 -- sh -c 'tail -1; test -e f || { >f; false; }'", "99999\n"),
        ("seq 3 | { bulkhead run --retries 1 -- sh -c 'read line'; cat; }", "2\n3\n"),
        ("echo 99999 | bulkhead batch --joblog log -- seq | tail -1", "99999\n"),
        ("bulkhead run --jobserver -- echo built", "built\n"),
        ("bulkhead logs -f $(echo a | bulkhead submit --stdin -- cat)", "a\n"),
    ],
)
def test_the_client_works_in_a_container(start, folder, script, output):
    daemon = start({"main": {"concurrency": 2, "spawn_for_sandboxes": True}})
    command = ["/usr/bin/python3", "-c", CONFINE, "bash", "-o", "pipefail", "-c", script]
    result = subprocess.run(command, env=daemon.env, cwd=folder, text=True, capture_output=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout, result.stderr) == (0, output, "")

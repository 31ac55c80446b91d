"""Drives the installed service through systemctl and the client."""

import json
import shutil
import subprocess
from pathlib import Path

from harness import PATIENCE, wait_until

CONFIG = Path("/etc/bulkhead/bulkhead.yaml")


class Service:
    def __init__(self):
        self.shipped = CONFIG.read_text()
        self.overrides = []
        self.cursor = self.shell("journalctl -n1 -o export | sed -n s/^__CURSOR=//p").strip()

    @staticmethod
    def attempt(script, user=None):
        login = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", "--reset-env"] if user else []
        pipes = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run([*login, "sh", "-c", script], cwd="/tmp", timeout=PATIENCE, **pipes)

    @staticmethod
    def shell(script, user=None):
        result = Service.attempt(script, user)
        assert result.returncode == 0, result
        return result.stdout

    def configure(self, pools, **settings):
        CONFIG.write_text(json.dumps({"pools": pools, **settings}))

    def override(self, unit, *settings):
        """Until the end of the test."""
        path = Path(f"/run/systemd/system/{unit}.service.d/test.conf")
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(["[Service]", *settings, ""]))
        self.overrides.append(path)
        self.shell("systemctl daemon-reload")

    def start(self, pools=None, **settings):
        self.configure(pools or {"main": {}}, **settings)
        self.shell("systemctl start bulkhead")
        return self

    def stop(self):
        self.shell("systemctl stop bulkhead")
        wait_until(lambda: self.show("ActiveState", "bulkhead.slice") == "inactive", "the pools to stop")

    def reset(self):
        self.stop()
        shutil.rmtree("/var/lib/bulkhead", ignore_errors=True)
        CONFIG.write_text(self.shipped)
        for path in self.overrides:
            path.unlink()
        if self.overrides:
            self.shell("systemctl daemon-reload")

    def show(self, name, unit="bulkhead"):
        return self.shell(f"systemctl show -P {name} {unit}").strip()

    def json(self, command, user=None):
        return json.loads(self.shell(f"bulkhead {command} --json", user))

    def pool(self, name):
        return next(pool for pool in self.json("status")["pools"] if pool["name"] == name)

    def submit(self, arguments, user=None):
        job = int(self.shell(f"bulkhead submit {arguments}", user))
        wait_until(lambda: self.json(f"show {job}")["state"] != "queued")
        return job

    def finish(self, job):
        return json.loads(self.attempt(f"bulkhead wait --json {job}").stdout)

    def alert(self, kind):
        return next((alert for alert in self.json("alerts") if alert["kind"] == kind), None)

    def pids(self):
        status = self.json("status")
        return status["daemon_pid"], status["keeper_pid"]

    def journal(self, options=""):
        return self.shell(f"journalctl --cursor='{self.cursor}' {options}")

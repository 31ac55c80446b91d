"""The README and the guides, with their own commands and configurations, from the installed package."""

import gzip
import re
import tarfile
from pathlib import Path

import pytest
from harness import wait_until
from manual import MANUAL, READER, Session, blocks_of
from service import Service

HOME = Path("/home", READER)
STAND_INS = {"convert": "cat", "pg_dump": 'echo "dump of $1"'}


@pytest.fixture(scope="module", autouse=True)
def reader():
    Service.shell(f"useradd -m {READER} && echo '{READER} ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/{READER}")
    for name, script in STAND_INS.items():
        Path("/usr/local/bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("/usr/local/bin", name).chmod(0o755)
    yield
    Service.shell(f"cd /usr/local/bin && rm -f {' '.join(STAND_INS)} /etc/sudoers.d/{READER}")


@pytest.fixture
def follow(service):
    service.shell(f"usermod -aG bulkhead {READER} && systemctl start bulkhead")
    return lambda guide: Session(blocks_of(f"docs/guides/{guide}.md"))


@pytest.mark.parametrize("page, section", [("README.md", "Start"), ("docs/installing.md", "Start the system's daemon")])
def test_root_starts_the_daemon_and_lets_a_user_in(service, page, section):
    service.shell(
        f"usermod -G '' {READER} && mkdir -p {HOME}/build && cp /opt/bulkhead/bulkhead.deb {HOME}/build/bulkhead_0.deb"
    )
    (HOME / "dev").unlink(missing_ok=True)
    (HOME / "dev").symlink_to("/bin/true")
    try:
        assert Session(blocks_of(page, section)[:1]).failures == []
        assert Session.run("sh", "bulkhead run -- printenv BULKHEAD_SOCKET") == "/run/bulkhead/bulkhead.sock\n"
    finally:
        service.shell("systemctl disable bulkhead")


def test_a_plain_user_starts_a_daemon_of_their_own(service):
    own = blocks_of("README.md", "Start")[1:2]
    assert blocks_of("docs/installing.md", "Or start your own")[0].text in own[0].text
    unit = f"user@$(id -u {READER})"
    service.shell(f"systemctl start {unit}")  # As a login does.
    try:
        session = Session(own)
        assert session.failures == [] and "hello" in session.output
        assert Path("/var/lib/systemd/linger", READER).exists()
    finally:
        Session.run("sh", "systemctl --user disable --now bulkhead")
        service.shell(f"loginctl disable-linger {READER} && systemctl stop {unit}")


def test_the_tour_of_the_readme(service, follow):
    Session.run("sh", "echo picture >in.png && echo line >a.log && ln -sf /bin/true backup.sh")
    assert Session(blocks_of("README.md", "Use")).failures == []
    assert (HOME / "out.png").read_text() == "picture\n" and (HOME / "a.log.gz").exists()
    assert len(service.pool("thumbnails")["cpus"]) == 1


def test_web_service(follow):
    session = follow("web-service")
    assert session.failures == []
    protected, unprotected = session.outputs[-3:-1]
    assert " 503\n" in protected and " 20 504\n" in unprotected


@pytest.mark.slow
def test_build_machine(follow, service):
    try:
        assert follow("build-machine").failures == []
        assert Session.run("sh", "make -s -C /tmp/project 1") == ""
    finally:
        Path("/usr/local/bin/make").unlink(missing_ok=True)
    builds = service.json("list --all -p builds")
    assert sorted(job["user"] for job in builds) == [READER] * 3 + ["root"]
    assert {job["outcome"] for job in builds} == {"succeeded"}


@pytest.mark.slow
def test_many_files(follow):
    session = follow("many-files")
    assert [status for status, _ in session.failures] == ["124", "123"]
    for number in range(1, 101):
        assert len((HOME / f"files/out/log {number}.txt").read_text().split()) == number
    assert len((HOME / "files/done.log").read_text().splitlines()) == 1 + 100 + 1


def test_nightly_pipeline(follow, service):
    session = follow("nightly-pipeline")
    assert session.failures == [("1", 'bulkhead wait "$night"')]
    wait_until(lambda: service.json("list") == [])
    assert re.fullmatch(r"[\d-]+: job \d+ failed\n", (HOME / "nightly/alarms.txt").read_text())

    (HOME / "nightly/source.txt").write_text("one line\n")
    command = blocks_of("docs/guides/nightly-pipeline.md")[-1].text.split(maxsplit=5)[5]
    assert Session.run("sh", f"unset XDG_RUNTIME_DIR; PATH=/usr/bin:/bin; {command}") == ""
    wait_until(lambda: service.json("list") == [])
    assert (HOME / "nightly/report.txt").read_text() == "1 data.txt\n" and not (HOME / "nightly/data.txt").exists()

    (HOME / "nightly/steps").write_text("#!/bin/sh -e\nbulkhead run -- sleep 600\n")
    night = Session.run("sh", "nightly/start")
    wait_until(lambda: "sleep 600" in service.shell("bulkhead list --state running"))
    assert Session.run("sh", "nightly/start") == night
    service.shell(f"bulkhead cancel {night}")
    wait_until(lambda: service.json("list") == [])
    assert (HOME / "nightly/alarms.txt").read_text().count("failed") == 2


def test_backup(follow, service):
    session = follow("backup")
    assert session.failures == []
    assert float(re.findall(r"copied, ([\d.]+) s", session.output)[1]) > 4  # 50M at 10M a second.
    assert service.pool("backups")["not_enforced"] == []
    assert gzip.decompress((HOME / "shop.sql.gz").read_bytes()) == b"dump of shop\n"
    with tarfile.open("/var/backups/etc.tar.gz") as archive:
        assert "etc/shadow" in archive.getnames()


def test_gpus(follow):
    session = follow("gpus")
    assert session.failures == []
    assert session.outputs[1] == "0\n0,1\n" and session.outputs[3] == "1\n"


def test_every_guide_is_followed():
    guides = [path.stem.replace("-", "_") for path in (MANUAL / "docs/guides").iterdir()]
    assert guides and [guide for guide in guides if f"test_{guide}" not in globals()] == []


def test_every_configuration_in_the_manual_loads(service, tmp_path):
    texts = [text for page in MANUAL.rglob("*.md") for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
    assert len(texts) > 10
    for text in texts:
        (tmp_path / "example.yaml").write_text(f"pools:\n{text}" if text.startswith(" ") else text)
        result = service.attempt(f"bulkheadd --check --config {tmp_path}/example.yaml")
        assert result.returncode == 0, text + result.stderr

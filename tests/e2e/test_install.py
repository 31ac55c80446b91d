"""What is installed beside the programs, and that it keeps up with them."""

import os
import re
import shutil
import subprocess

import harness
import pytest
from harness import ROOT, Terminal, wait_until

BUILD = harness.BIN.parent
pytestmark = pytest.mark.skipif(not (BUILD / "CMakeCache.txt").exists(), reason="needs a build; it runs on the host")


def manual(page):
    command = ["man", "--warnings", "-l", ROOT / "etc/man" / page]
    result = subprocess.run(
        command, env={"PATH": os.defpath, "LC_ALL": "C.UTF-8"}, encoding="utf-8", capture_output=True
    )
    assert result.stderr == ""
    return re.sub("[‐−]\n *", "", result.stdout)


def test_an_install_to_any_prefix_stands_alone(prepare, folder, monkeypatch):
    prefix = folder / "prefix"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
    assert f"ExecStart={prefix}/bin/bulkheadd " in (prefix / "lib/systemd/system/bulkhead.service").read_text()
    monkeypatch.setattr(harness, "BIN", prefix / "bin")
    daemon = prepare().start()
    assert daemon.ok("run", "--", "sh", "-c", "readlink /proc/$PPID/exe") == f"{prefix}/bin/bulkhead-keeper\n"
    assert "SLOTS" in daemon.ok("top")


def test_the_man_pages_have_every_command_option_and_key(prepare):
    daemon = prepare()
    page = manual("bulkhead.1")
    for command in re.findall(r"^  (\w+) ", daemon.ok("--help"), re.MULTILINE):
        assert re.search(rf"^ +{command}\b", page, re.MULTILINE), command
        assert set(re.findall(r"--[a-z-]+", daemon.ok(command, "--help"))) - set(re.findall(r"--[a-z-]+", page)) == {
            "--help"
        }

    options = subprocess.check_output([harness.BIN / "bulkheadd", "--help"], text=True)
    assert [name for name in re.findall(r"--[a-z-]+", options) if name not in manual("bulkheadd.8")] == [
        "--help",
        "--version",
    ]

    for text in ("zzz: 1", "pools: {main: {zzz: 1}}"):
        daemon.config.write_text(text)
        error = subprocess.run([*daemon.command, "--check"], text=True, capture_output=True).stderr
        keys = re.search(r"allowed here: (.*)\)", error)[1].split(", ")
        assert [key for key in keys if key not in manual("bulkhead.yaml.5")] == []


COMPLETIONS = [("rel", "reload"), ("batch --fail", "--fail-fast"), ("run -p m", "main"), ("drain m", "main")]


@pytest.mark.parametrize("typed, word", COMPLETIONS)
def test_bash_completes(daemon, typed, word):
    script = f"""source {ROOT}/etc/completions/bulkhead.bash; COMP_WORDS=(bulkhead {typed})
                 COMP_CWORD={len(typed.split())}; _bulkhead; echo "${{COMPREPLY[@]}}" """
    assert daemon.shell(script).stdout == f"{word}\n"


def test_zsh_completes(daemon, folder):
    shutil.copy(ROOT / "etc/completions/bulkhead.zsh", folder / "_bulkhead")
    (folder / ".zshrc").write_text(f"fpath+={folder}; autoload compinit; compinit -u -D; PS1='ready '")
    with Terminal(folder / "tmux", {**daemon.env, "ZDOTDIR": str(folder)}, "zsh", "-d") as terminal:
        terminal.wait_for("ready")
        for typed, word in COMPLETIONS:
            terminal.tmux("send-keys", "C-u", f"bulkhead {typed}", "Tab")
            wait_until(lambda: terminal.screen().split()[-1:] == [word], word)

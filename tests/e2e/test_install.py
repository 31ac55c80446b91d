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


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(root):
    pages = [root / "README.md", root / "CHANGELOG.md", root / "CONTRIBUTING.md", *(root / "docs").rglob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https:)([^)]*)\)", page.read_text())]
    assert len(links) > len(pages)
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield f"{page}: {link}"


def test_the_links_of_the_manual_work_in_the_repository_and_when_installed(folder):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder], check=True, stdout=subprocess.DEVNULL)
    assert [*broken_links(ROOT), *broken_links(folder / "share/doc/bulkhead")] == []


def configure(folder, *options, **environment):
    """Runs CMake as on a host without GoogleTest."""
    command = ["cmake", "-S", ROOT, "-B", folder / "build", "-G", "Ninja", "-DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON"]
    return subprocess.run([*command, *options], env={**os.environ, **environment}, text=True, capture_output=True)


def test_cmake_names_all_that_a_host_lacks(folder):
    (folder / "hwloc.pc").write_text("Name: hwloc\nDescription: too old\nVersion: 2.7.1\n")
    (folder / "sqlite3.h").write_text('#define SQLITE_VERSION "3.36.0"\n')
    options = ["-DBULKHEAD_TESTS=ON", f"-DSQLite3_INCLUDE_DIR={folder}", "-DCMAKE_DISABLE_FIND_PACKAGE_civetweb=ON"]
    result = configure(folder, *options, PKG_CONFIG_PATH=str(folder), LDFLAGS="-Wl,--wrap=_Fork")
    assert result.returncode != 0 and "close_range" not in result.stderr
    for need in ("hwloc 2.8", "SQLite 3.37", "civetweb with", "glibc 2.34 or newer, for _Fork", "GoogleTest"):
        assert need in result.stderr


def test_a_plain_build_links_statically_only_where_it_can(folder):
    compiler = folder / "c++"
    compiler.write_text(f'#!/bin/sh\ncase "$*" in *-static*) [ -e {folder}/libc.a ] || exit 1; esac\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    result = configure(folder, CXX=str(compiler))
    assert result.returncode == 0 and "no static libc" in result.stderr, result.stderr
    assert "-static" not in (folder / "build/build.ninja").read_text()

    (folder / "libc.a").touch()
    assert configure(folder).returncode == 0
    assert "-static-pie" in (folder / "build/build.ninja").read_text()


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

    options = subprocess.check_output([harness.BIN / "bulkhead-bridge", "--help"], text=True)
    missing = set(re.findall(r"--[a-z-]+", options)) - set(re.findall(r"--[a-z-]+", manual("bulkhead-bridge.8")))
    assert missing == {"--help", "--version"}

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

"""Follows a page of the installed manual as a reader would."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import PATIENCE
from service import CONFIG

MANUAL = Path("/usr/share/doc/bulkhead")
READER = "reader"
END_OF_BLOCK = "\x1e"


@dataclass
class Block:
    language: str
    text: str


def blocks_of(page, section=None):
    text = (MANUAL / page).read_text()
    if section:
        text = text.partition(f"\n## {section}\n")[2].partition("\n## ")[0]
    found = [Block(*parts) for parts in re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)]
    assert found, f"{page} has no example under {section}"
    return found


def add_pools(text):
    """The shipped file ends with its pools."""
    CONFIG.write_text(CONFIG.read_text() + text)


def pattern_for(line):
    """Numbers, their units and the width of columns vary."""
    parts = re.split(r"\d[\d.,]*(?:[mµ]?s| [kMG]B/s)?", " ".join(line.split()))
    return r"\d[\d.,]*(?:[mµ]?s| [kMG]B/s)?".join(map(re.escape, parts))


class Session:
    """Runs the commands of some blocks in one login, and checks what the manual says that they print."""

    def __init__(self, blocks):
        for block in blocks:
            if block.language == "yaml":
                add_pools(block.text)
        commands = [(at, block.text) for at, block in enumerate(blocks) if block.language == "sh"]
        script = "set -E; trap 'echo \"FAILED with $?: $BASH_COMMAND\"' ERR; cd\n"
        script += "".join(f"{text}echo {END_OF_BLOCK}\n" for _, text in commands)
        self.output = self.run("bash", script)
        self.outputs = self.output.split(f"{END_OF_BLOCK}\n")
        self.failures = re.findall(r"^FAILED with (\d+): (.*)", self.output, re.MULTILINE)
        for (at, _), output in zip(commands, self.outputs):
            for shown in [block.text for block in blocks[at + 1 : at + 2] if block.language == "text"]:
                lines = [" ".join(line.split()) for line in output.splitlines()]
                for line in shown.splitlines():
                    assert any(re.fullmatch(pattern_for(line), found) for found in lines), f"no `{line}`"

    @staticmethod
    def run(shell, script):
        login = ["setpriv", f"--reuid={READER}", f"--regid={READER}", "--init-groups", "--reset-env"]
        script = f"cd; export XDG_RUNTIME_DIR=/run/user/$(id -u); {script}"
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        output = subprocess.run([*login, shell, "-c", script], text=True, timeout=2 * PATIENCE, **pipes).stdout
        print(output)
        return output

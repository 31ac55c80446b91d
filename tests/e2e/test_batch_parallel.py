"""`batch` against GNU parallel itself. BULKHEAD_PARALLEL_SEEDS sets how many cases are drawn."""

import os
import random
import re
import shutil
import subprocess

import pytest
from harness import PATIENCE
from test_batch_log import entries

pytestmark = pytest.mark.skipif(not shutil.which("parallel"), reason="needs GNU parallel, which ./dev installs")

PIECES = [b"a", b"Z9", b" ", b"  ", b"'", b'"', b".", b"..", b".tar.gz", b"/", b"-", b"\\", b"$x", b"*", b"\t", b"{}"]
PIECES += [b"~", b"=", b";", "é".encode(), b"\xff", b"\xc3", b"\xe9t\xe9"]
STRINGS = ["{}", "{.}", "{/}", "{//}", "{/.}", "{#}"]
SCRIPT = 'printf "<%s>\\n" "$@"; printf "%s" $# >&2; exit $((${#1} > 0 && $# % 3 == 0))'


def parallel(folder, *arguments, input):
    """With -q it takes the command as words, as `batch` does."""
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "PARALLEL_SHELL": "/bin/sh", "LC_ALL": "C"}
    command = ["parallel", "--will-cite", "--plain", "-q", "-j2", *arguments]
    return subprocess.run(command, input=input, env=env, cwd=folder, capture_output=True, timeout=PATIENCE)


def draw_name(draw, has_newlines):
    pieces = draw.choices(PIECES, k=draw.randint(1, 6))
    if has_newlines and draw.random() < 0.4:
        # Parallel's {/} goes wrong where a slash follows a newline.
        pieces += [b"\n", *(piece for piece in draw.choices(PIECES, k=draw.randint(0, 2)) if piece != b"/")]
    name = b"".join(pieces)
    return name if has_newlines or name.strip() else b"blank"


def draw_case(seed):
    draw = random.Random(seed)
    delimiter = b"\0" if seed % 2 else b"\n"
    items = b"".join(draw_name(draw, delimiter == b"\0") + delimiter for _ in range(13))
    options = ["-k", *(["-0"] if seed % 2 else []), *(["--tag"] if seed % 3 == 0 else [])]
    options += draw.choice([[], [], ["-n1"], ["-n2"], ["-n5"]])
    strings = STRINGS
    if draw.random() < 0.3:
        options += ["-I", "@@"]
        strings = [*STRINGS, "@@"]
    words = [draw.choice(["", "", "x ", "it's"]) + string + draw.choice(["", "", ".out"]) for string in strings]
    # The script is in a file, since parallel would replace the {#} of a ${#}.
    return items, [*options, "--", "sh", "script", *draw.sample(words, draw.randint(0, 4))]


def without_times(log):
    return [log.read_bytes().split(b"\n")[0], *(entry[:2] + entry[4:] for entry in entries(log))]


@pytest.mark.parametrize("seed", range(int(os.environ.get("BULKHEAD_PARALLEL_SEEDS", 12))))
def test_commands_output_and_job_log_are_those_of_parallel(daemon, folder, seed):
    (folder / "script").write_text(SCRIPT)
    items, arguments = draw_case(seed)
    shown = daemon.ok("batch", "--dry-run", *arguments, input=items)
    assert shown == parallel(folder, "--dry-run", *arguments, input=items).stdout

    ours = daemon.client("batch", "--joblog", "ours", *arguments, input=items)
    theirs = parallel(folder, "--joblog", "theirs", *arguments, input=items)
    assert ours.stdout == theirs.stdout != b""
    assert re.sub(rb"bulkhead: (line .*\n|\d+ of (?s:.*))", b"", ours.stderr) == theirs.stderr
    assert (ours.returncode == 0) == (theirs.returncode == 0)
    assert without_times(folder / "ours") == without_times(folder / "theirs")


@pytest.mark.parametrize("options", [[], ["-n2"], ["-0"]])
@pytest.mark.parametrize("first", ["batch", "parallel"])
def test_a_job_log_of_either_tool_resumes_in_the_other(daemon, folder, first, options):
    names = [b"a b", b"", b"bad", b"it's", b"", b"\xff", b"c\nd" if "-0" in options else b"c", b"e", b"f", b"g"]
    script = 'for name; do [ "$name" != bad ] || [ -e mended ] || exit 1; done; printf "%s," "$@"'

    def run(tool, count, *more):
        items = b"".join(name + (b"\0" if "-0" in options else b"\n") for name in names[:count])
        arguments = ["-k", "--joblog", "log", *options, *more, "--", "sh", "-c", script, "sh"]
        if tool == "batch":
            result = daemon.client("batch", *arguments, input=items)
        else:
            result = parallel(folder, *arguments, input=items)
        assert b"another command" not in result.stderr or "-n2" in options
        return [name for name in result.stdout.split(b",") if name]  # Parallel also runs blank lines.

    second = "parallel" if first == "batch" else "batch"
    run(first, 8)
    assert run(second, 10, "--resume") == [b"f", b"g"]
    (folder / "mended").touch()
    assert run(second, 10, "--resume-failed") == ([b"bad", b"it's"] if "-n2" in options else [b"bad"])
    assert run(first, 10, "--resume-failed") == []

"""Many bytes against cat, and a million jobs."""

import os
import random
import subprocess
from functools import partial
from statistics import median

from measure import at_most, interleave, load, megabytes, ratio, row, spread
from rig import SHELL_ENV, TWO_CPUS, Rig, running, timed

MB = 1_000_000


def write_lines(rig: Rig, name: str, size: int) -> None:
    """Lines of 20 to 140 bytes."""
    lines = b"".join(random.randbytes(random.randint(10, 70)).hex().encode() + b"\n" for _ in range(15_000))[:MB]
    with open(rig.folder / name, "wb") as file:
        file.writelines([lines] * (size // MB))
        file.flush()
        os.fsync(file)


def shell_time(rig: Rig, script: str) -> float:
    """In milliseconds. The script may write the file `out`."""
    command = ["bash", "-o", "pipefail", "-c", script]
    env = {**rig.env, "TMPDIR": str(rig.folder)}
    seconds = timed(partial(subprocess.run, command, env=env, cwd=rig.folder, check=True))
    (rig.folder / "out").unlink(missing_ok=True)
    return 1000 * seconds


def against_cat(rig: Rig, title: str, ours: str, cat: str, target: float | None) -> None:
    times = interleave(7, {"ours": partial(shell_time, rig, ours), "cat": partial(shell_time, rig, cat)})
    figure = ratio(times["ours"], times["cat"])
    detail = f"{spread(times['ours'], 'ms')} against {spread(times['cat'], 'ms')}"
    if target is None:
        return row(title, f"{figure:.2f} ×: {detail}")
    at_most(title, figure, target, detail=detail)


def logs() -> None:
    with running({"main": TWO_CPUS}, history={"size": "4G", "job_output": "1G"}) as rig:
        for size in (10, 500):
            write_lines(rig, "in", size * MB)
            job = rig.client("submit", "--", "cat", "in").strip()
            rig.client("wait", job)
            shell_time(rig, f"bulkhead logs {job} | cmp - in && sync -f .")
            for title, sink in (
                (f"`logs` of {size} MB to a pipe, against cat", "| wc -c >out"),
                ("… to a file", ">out"),
            ):
                against_cat(rig, title, f"bulkhead logs {job} {sink}", f"cat in {sink}", 2)


def replay() -> None:
    run = "bulkhead run --retries 1 --"
    with running({"main": TWO_CPUS}) as rig:
        for size, title in ((200, "within the spool's limit"), (1000, "past it")):
            write_lines(rig, "in", size * MB)
            shell_time(rig, f"cat in | {run} cmp - in")
            title = f"{size:,} MB of stdin through `run --retries`, {title}, against cat"
            against_cat(rig, title, f"cat in | {run} wc -c >out", "cat in | wc -c >out", 4)
            against_cat(rig, "… and out again", f"cat in | {run} cat | wc -c >out", "cat in | cat | wc -c >out", 4)


def output() -> None:
    with running({"main": TWO_CPUS}) as rig:
        for items, size in ((1, 400), (8, 50), (200, 2)):
            write_lines(rig, "in", size * MB)
            (rig.folder / "items").write_text("in\n" * items)
            batch, cat = "bulkhead batch {} -- cat <items", "xargs -n1 cat <items"
            title = f"{items} × {size} MB of output through `batch` to a pipe, against cat"
            against_cat(rig, title, f"{batch.format('')} | wc -c >out", f"{cat} | wc -c >out", 2)
            against_cat(rig, "… to a file", f"{batch.format('')} >out", f"{cat} >out", 2)
        against_cat(rig, "… with `-k`", f"{batch.format('-k')} >out", f"{cat} >out", 2)
        against_cat(rig, "… with `--tag`", f"{batch.format('--tag')} >out", f"{cat} >out", None)


def million() -> None:
    argv = ["convert", "photos/IMG_{#}.png", "-resize", "50%", "small/IMG_{#}.jpg"]
    request = {"argv": argv, "env": SHELL_ENV, "cwd": "/srv/photos", "token": "{token}", "token_is_new": True}
    with running({"main": {**TWO_CPUS, "queue": 2_000_000}}) as rig:
        rig.client("pause", "main")
        seconds, _ = load(rig.socket, 128, 1_000_000, "Submit", **request)
        peaks = [megabytes(rig.daemon.pid, figure="VmHWM")]
        store = sum(file.stat().st_size for file in rig.folder.glob("state/bulkhead.db*")) / MB
        restarts = []
        for _ in range(3):
            restarts.append(rig.restart_cold())
            peaks.append(megabytes(rig.daemon.pid, figure="VmHWM"))
        assert rig.pool("main")["queued"] == 1_000_000
        search = timed(partial(rig.client, "list", "--key", "none"))
        listing = shell_time(rig, "bulkhead list >/dev/null") / 1000
    at_most("a million queued jobs: the daemon's peak memory", max(peaks), 300, "MB")
    at_most("… the store", store, 50, "MB")
    row(
        "… ready after `kill -9`, with the store not in the page cache",
        spread(restarts, "s", 2),
        "≤ 2 s",
        median(restarts) <= 2,
    )
    row("… submitting them, `list`, and `list --key`", f"{seconds:.1f}, {listing:.1f} and {search:.2f} s")

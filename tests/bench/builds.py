"""Builds under `run --jobserver`."""

import subprocess
from pathlib import Path

from measure import at_most, interleave, ratio, row, spread
from rig import CLIENT, CPUS, running, timed

MAKEFILE = """
program: $(patsubst %.c,$(NAME)-%.o,$(wildcard *.c))
\t@cc -shared -o $(NAME).so $^
$(NAME)-%.o: %.c
\t@echo + >>tasks; cc -O2 -fPIC -c -o $@ $<; echo - >>tasks
"""


def write_project(folder: Path) -> None:
    (folder / "Makefile").write_text(MAKEFILE)
    for file in range(60):
        functions = (f"double f{file}_{n}(double x) {{ return sin(x * {n}) + x; }}" for n in range(1 + file % 7 * 8))
        (folder / f"part{file}.c").write_text("\n".join(["#include <math.h>", *functions]))


def most_tasks_at_once(folder: Path) -> int:
    most = tasks = 0
    for mark in (folder / "tasks").read_text().split():
        tasks += 1 if mark == "+" else -1
        most = max(most, tasks)
    return most


def builds() -> None:
    with running({"main": {"cpus": f"{CPUS[0]},{CPUS[-1]}", "concurrency": 2}}) as rig:
        write_project(rig.folder)
        shared = (CLIENT, "run", "--jobserver", "--", "make", "-B")

        def build(*commands: tuple[str, ...]) -> None:
            started = [subprocess.Popen(command, cwd=rig.folder, env=rig.env) for command in commands]
            assert all(one.wait() == 0 for one in started)

        rivals = {
            "bulkhead": lambda: timed(lambda: build((*shared, "NAME=a"))),
            "make": lambda: timed(lambda: build(("make", "-B", "-j2", "NAME=a"))),
        }
        times = interleave(7, rivals)
        (rig.folder / "tasks").unlink()
        build(*((*shared, f"NAME={name}") for name in "abcd"))
        most = most_tasks_at_once(rig.folder)
    measure = "a build under `--jobserver`, against `make -j2`"
    at_most(measure, ratio(times["bulkhead"], times["make"]), 1.05, detail=spread(times["bulkhead"], "s", 2))
    row("… tasks at once, of four such builds on 2 slots", str(most), "≤ 2", most <= 2)

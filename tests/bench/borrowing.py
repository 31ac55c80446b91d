"""A pool with a backlog beside one that is lightly loaded, with a fixed split of the CPUs and with `borrow`."""

import random
import subprocess
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from measure import TOOL, at_least, at_most, interleave, ratio, spread
from rig import CLIENT, CPUS, Rig, percentile, running, timed

SPINNERS = 8
JOBS = 150
JOB_MICROSECONDS = 4000
PERIOD = 0.03


@dataclass
class Round:
    cpus_worked: float
    owner_milliseconds: list[float]


def cpu_seconds_of(processes: list[int]) -> float:
    return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in processes) / 1e9


def time_owners_job(rig: Rig) -> float:
    command = [CLIENT, "run", "-p", "owner", "--", TOOL, "compute", str(JOB_MICROSECONDS)]
    return timed(lambda: subprocess.run(command, env=rig.env, stdin=subprocess.DEVNULL, check=True))


def measure_round(owner: dict[str, Any], borrow: str) -> Round:
    pools = {"owner": owner, "bulk": {"cpus": CPUS[-1], "concurrency": SPINNERS, "borrow": borrow}}
    with running(pools) as rig, rig.busy("bulk", SPINNERS, "while :; do :; done"):
        time.sleep(0.2)
        spinners = [
            int(pid) for pid in subprocess.check_output(["pgrep", "-P", str(rig.processes()[1]), "-x", "sh"]).split()
        ]
        times = []
        start, worked = time.perf_counter(), cpu_seconds_of(spinners)
        for _ in range(JOBS):
            times.append(time_owners_job(rig))
            time.sleep(max(0, PERIOD * random.uniform(0.8, 1.2) - times[-1]))  # Out of step with the kernel's tick.
        worked = cpu_seconds_of(spinners) - worked
        return Round(worked / (time.perf_counter() - start), [1000 * one for one in times])


def compare(lender: str, owner: dict[str, Any]) -> None:
    rounds = interleave(5, {borrow: partial(measure_round, owner, borrow) for borrow in ("none", "all")})
    fixed, borrowed = ([one.cpus_worked for one in each] for each in rounds.values())
    detail = f"{spread(borrowed, 'CPUs', 2)} against {spread(fixed, 'CPUs', 2)}"
    at_least(f"work when borrowing from {lender}, against a fixed split", ratio(borrowed, fixed), 1.65, detail)
    for rank, figure, target in ((50, "median", 1.05), (99, "p99", 1.2)):
        fixed, borrowed = ([percentile(one.owner_milliseconds, rank) for one in each] for each in rounds.values())
        detail = f"{spread(borrowed, 'ms', 2)} against {spread(fixed, 'ms', 2)}"
        at_most(f"… the owner's 4 ms job, {figure}", ratio(borrowed, fixed), target, detail=detail)


def borrowing() -> None:
    compare("a shared pool", {})
    compare("a pool with `cpus`", {"cpus": CPUS[0]})

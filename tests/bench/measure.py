"""Interleaved rounds, and the table that they make."""

import json
import re
import statistics
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from rig import BUILD

TOOL = str(BUILD / "tests/bench-tool")
T = TypeVar("T")


def tool(
    *words: object, env: Mapping[str, str] | None = None, wrapper: Sequence[str] = ()
) -> tuple[float, list[float]]:
    """The whole time, and that of each step."""
    whole, *steps = map(float, subprocess.check_output([*wrapper, TOOL, *map(str, words)], env=env).split())
    return whole, steps


def load(socket: str, callers: int, count: int, method: str, **parameters: object) -> tuple[float, list[float]]:
    return tool(
        "load", socket, callers, count, json.dumps({"method": f"io.bulkhead.{method}", "parameters": parameters})
    )


def interleave(rounds: int, rivals: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
    """Each round runs every rival once, and starts with another."""
    names = list(rivals)
    results: dict[str, list[T]] = {name: [] for name in names}
    for number in range(rounds):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            results[name].append(rivals[name]())
    return results


def spread(values: Sequence[float], unit: str, digits: int = 0) -> str:
    """The median of the rounds, with the lowest and the highest."""
    return f"{statistics.median(values):,.{digits}f} {unit} ({min(values):,.{digits}f}–{max(values):,.{digits}f})"


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    return statistics.median(ours) / statistics.median(theirs)


def row(measure: str, result: str, target: str = "", met: bool | None = None) -> None:
    print(f"| {measure} | {result} | {target} | {'' if met is None else 'yes' if met else '**no**'} |", flush=True)


def at_most(measure: str, figure: float, limit: float, unit: str = "×", detail: str = "") -> None:
    row(measure, f"{figure:,.2f} {unit}{detail and f': {detail}'}", f"≤ {limit:g} {unit}", figure <= limit)


def at_least(measure: str, figure: float, limit: float, detail: str = "") -> None:
    row(measure, f"{figure:,.2f} ×{detail and f': {detail}'}", f"≥ {limit:g} ×", figure >= limit)


def total(figure: str, files: Iterable[Path]) -> int:
    return sum(int(found) for file in files for found in re.findall(rf"{figure}:\s*(\d+)", file.read_text()))


def megabytes(*processes: int, figure: str = "VmRSS") -> float:
    return total(figure, (Path(f"/proc/{pid}/status") for pid in processes)) * 1024 / 1e6


def wakeups(processes: Iterable[int]) -> int:
    return total("ctxt_switches", (file for pid in processes for file in Path(f"/proc/{pid}").glob("task/*/status")))

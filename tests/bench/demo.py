"""Real work in one pool while another is flooded, a backlog that borrows idle CPUs, and then the three parents."""

import os
import signal
import statistics
import sys
import time

from rig import BUILD, CPUS, Rig, percentile, running, three_parents, timed, wait_until

FILES = sorted(str(path) for path in (BUILD.parent / "daemon").glob("*/*.cpp"))[:20]
WORK = ["sh", "-c", 'gzip -c "$0" | sha256sum']
SPIN = "while :; do :; done"


def heading(words: str) -> None:
    print(f"\n== {words}", flush=True)


def measure_work(rig: Rig, pool: str, situation: str) -> None:
    times = [1000 * timed(lambda: rig.client("run", "-p", pool, "--", *WORK, file)) for file in FILES]
    print(
        f"  {situation:52} median {statistics.median(times):6.1f} ms, worst {percentile(times, 100):6.1f} ms",
        flush=True,
    )


def show(rig: Rig, *words: str) -> None:
    result = rig.attempt(*words)
    print(f"$ bulkhead {' '.join(words)}\n{result.stdout}{result.stderr}", end="")
    print(f"(exit status {result.returncode})\n" if result.returncode else "", end="", flush=True)


def isolation() -> None:
    half = len(CPUS) // 2
    noisy = {"cpus": ",".join(map(str, CPUS[half:]))} if half else {}
    spinners = 16 * len(CPUS)
    heading(f"Compressing and checksumming {len(FILES)} source files, one job each")
    with running({"all": {"concurrency": spinners + 1}}, "best-effort") as rig:
        measure_work(rig, "all", "on a quiet machine")
        with rig.busy("all", spinners, SPIN):
            measure_work(rig, "all", f"without isolation: in one pool with {spinners} spinners")

    flood = {**noisy, "concurrency": spinners + 2, "queue": 1, "alert_after": "1s"}
    with running({"work": {}, "flood": flood}, "best-effort") as rig:
        for _ in range(2):
            rig.client("submit", "-p", "flood", "--timeout", "10min", "--", "sleep", "infinity")
        with rig.busy("flood", spinners, SPIN):
            measure_work(rig, "work", "with isolation: the spinners in a pool of their own")
            heading("The isolation that this machine granted")
            show(rig, "status")
            heading("A full queue rejects at once, and a job that hangs is ended")
            show(rig, "submit", "-p", "flood", "--", "true")
            show(rig, "run", "-p", "flood", "--", "true")
            show(rig, "run", "-p", "work", "--timeout", "200ms", "--", "sleep", "infinity")
            heading("Who is starving whom")
            wait_until(lambda: rig.json("alerts"))
            if rig.json("status")["isolation"] != "process-group":  # Only a cgroup shows what a job is doing.
                wait_until(lambda: rig.json("alerts")[0]["jobs"][0]["activity"] != "unknown")
            show(rig, "alerts")


def borrowing() -> None:
    half = len(CPUS) // 2
    heading("A pool with a backlog borrows the other's idle CPUs")
    if not half:
        print("  This needs two CPUs.")
        return
    work, backlog = ({"cpus": ",".join(map(str, cpus))} for cpus in (CPUS[:half], CPUS[half:]))
    items = "\n".join(["20000"] * 40 * len(CPUS))
    count = ["sh", "-c", 'i=0; while [ $i -lt "$0" ]; do i=$((i + 1)); done']
    for situation, borrow in (("a fixed split", "none"), ("`borrow: all`", "all")):
        with running({"work": work, "backlog": {**backlog, "borrow": borrow}}, "best-effort") as rig:
            if refusals := [one for one in rig.pool("backlog")["not_enforced"] if one.startswith("borrow")]:
                print(f"  This machine does not grant {refusals[0]}")
                return
            seconds = timed(lambda: rig.client("batch", "-p", "backlog", "--", *count, input=items))
            print(f"  With {situation}, the backlog takes {seconds:.1f} s.", flush=True)
            with rig.busy("backlog", rig.pool("backlog")["concurrency"], SPIN):
                measure_work(rig, "work", "  the other pool's work meanwhile")


def parents() -> None:
    heading("Three parents each run ten tasks, of 1 s, 3 s and 1 s, and wait for them")
    pool = {"concurrency": 10, "alert_after": "500ms"}
    with running(dict.fromkeys(("shared", "a", "b", "c"), pool), "best-effort") as rig:
        for situation, pools in (("one pool of 10 slots", ["shared"] * 3), ("three pools of 10", ["a", "b", "c"])):
            print(
                f"  {situation:22} done after",
                ", ".join(f"{end:.2f} s" for end in three_parents(rig, pools)),
                flush=True,
            )
        (BUILD / "timeline.svg").write_text(rig.client("timeline", "-p", "shared"))
    print(f"  {os.path.relpath(BUILD / 'timeline.svg')} shows the shared pool.")


signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
started = time.monotonic()
isolation()
borrowing()
parents()
print(f"\nThe demo took {time.monotonic() - started:.0f} s.")

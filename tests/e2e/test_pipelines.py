"""Shell pipelines of bulkhead's own commands, on a pool that is too small for all their jobs."""

import subprocess

import pytest
from harness import PATIENCE, wait_until

# It holds a command back until another job has the slot.
LATE = 'while jobs=$(bulkhead list --state running --json) && [ "$jobs" = [] ]; do sleep 0.01; done'
LINES = "seq -f %0100g 16000"  # More than the pipes and a batch hold, with the items that it has read ahead.


def outcome_of(daemon, pipeline):
    names = {"RUN": "bulkhead run --", "BATCH": "bulkhead batch", "LATE": LATE, "LINES": LINES}
    for name, words in names.items():
        pipeline = pipeline.replace(name, words)
    result = daemon.shell(f"set -o pipefail; {pipeline}")
    return result.returncode, result.stdout.strip(), result.stderr


@pytest.mark.parametrize(
    "pipeline, output",
    [
        ("RUN LINES | BATCH -n 200 -- echo | wc -w", 16000),
        ("RUN LINES | cat | grep . | BATCH -n 200 -- echo | RUN wc -w", 16000),
        ("{ LATE; seq 3; } | BATCH -- echo | RUN wc -l", 3),
        ("{ LATE; seq 3; } | BATCH -- echo | cat | RUN wc -l", 3),
        ("echo 99999 | BATCH --ungroup -- seq | { LATE; RUN wc -l; }", 99999),
        ("echo 999999 | TMPDIR=/missing BATCH -- seq 2>/dev/null | { LATE; RUN wc -l; }", 999999),
        ("echo 16000 | BATCH --ungroup -- seq -f %0100g | BATCH -n 200 -- echo | wc -w", 16000),
        ("{ LATE; RUN LINES; } | BATCH --dry-run -- echo | RUN wc -l", 16000),
        ("{ LATE; RUN seq 3; } | bulkhead submit --stdin -- true | RUN wc -l", 1),
        ("{ LATE; bulkhead logs -f $(bulkhead submit -- seq 3); } | RUN wc -l", 3),
        ("{ LATE; bulkhead wait $(bulkhead submit -- true) >/dev/null; seq 3; } | RUN wc -l", 3),
        ("{ LATE; RUN seq 3 >file; cat file; } | RUN wc -l", 3),
        ("{ LATE; seq 4 | xargs -P4 -n1 RUN echo; } | RUN wc -l", 4),
        ("RUN seq 60000 | xargs RUN echo | wc -w", 60000),
        ("exec > >(RUN wc -l); LATE; RUN seq 3", 3),
        ("RUN seq 60000 | { tee >(LATE; RUN wc -l >&3) >/dev/null; } 3>&1", 60000),
        ("RUN RUN LINES | { LATE; RUN wc -l; }", 16000),
        ("RUN sh -c 'until [ -e go ]; do sleep 0.01; done; RUN seq 3' | { LATE; RUN sh -c '>go; wc -l'; }", 3),
        ("RUN sh -c 'RUN LINES | BATCH -n 200 -- echo | RUN wc -w'", 16000),
    ],
)
def test_promise_6_a_pipeline_ends_on_one_slot(start, pipeline, output):
    assert outcome_of(start({"main": {"concurrency": 1}}), pipeline) == (0, str(output), "")


@pytest.mark.parametrize("command", ["call", "batch --call"])
def test_promise_6_a_job_that_reads_the_answer_of_a_call_lends_to_it(start, crew, command):
    daemon = start({"main": {"concurrency": 1, "worker": crew()}})
    status, output, errors = outcome_of(daemon, f"{{ LATE; printf pid; }} | bulkhead {command} | RUN cat")
    assert (status, output.isdigit(), errors) == (0, True, "")


def test_promise_6_a_pipeline_ends_after_a_restart(start, gate):
    daemon = start({"main": {"concurrency": 1}})
    batch = daemon.spawn("batch", "--", *gate.command, stdin=subprocess.PIPE)
    reader = daemon.spawn("run", "--", "cat", stdin=batch.stdout)
    daemon.wait_for(running=1)
    daemon.ok("pause", "main")
    print("a\nb\nc", file=batch.stdin, flush=True)
    daemon.wait_for(waiting=1)
    daemon.crash()
    daemon.start().ok("resume", "main")
    batch.stdin.close()
    gate.open()
    assert (batch.wait(PATIENCE), reader.wait(PATIENCE)) == (0, 0)


ALONE = "sh -c 'mkdir only && sleep 0.15 && rmdir only && echo ok'"


@pytest.mark.parametrize(
    "pipeline",
    [
        f"seq 3 | BATCH -- {ALONE} | BATCH -- {ALONE} | wc -l",
        f"RUN sh -c 'mkdir only; seq 3; sleep 0.3; rmdir only' | BATCH -- {ALONE} | wc -l",
        f"seq 3 | xargs -P3 -n1 RUN {ALONE} | RUN wc -l",
    ],
)
def test_promise_3_jobs_that_no_pipe_holds_up_pass_no_limit(start, pipeline):
    assert outcome_of(start({"main": {"concurrency": 1}}), pipeline) == (0, "3", "")


def test_a_batch_keeps_to_its_share_in_a_lent_slot(start, gates):
    daemon = start({"main": {"concurrency": 3}})
    others, items = next(gates), next(gates)
    for _ in range(2):
        daemon.submit("--", *others.command)
    daemon.wait_for(running=2)
    batch = daemon.spawn(
        "batch", "-j1", "--", "sh", "-c", f"mkdir only; {items.shell}; rmdir only", stdin=subprocess.PIPE
    )
    reader = daemon.spawn("run", "--", "cat", stdin=batch.stdout)
    daemon.wait_for(running=3)
    print("a\nb\nc", file=batch.stdin, flush=True)
    batch.stdin.close()
    daemon.wait_for(running=3, waiting=1, queued=2)
    others.open()
    wait_until(lambda: daemon.pool()["running"] == 1 and daemon.pool()["queued"] == 2)
    items.open()
    assert (batch.wait(PATIENCE), batch.stderr.read(), reader.wait()) == (0, "", 0)

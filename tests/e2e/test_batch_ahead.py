"""Quick items, which the keeper has before their turn."""

import signal

import pytest
from harness import wait_until

ITEMS = 120
STUCK = 40


class Held:
    """A batch on one slot, whose item 40 waits at a gate while the next ones are with the keeper."""

    def __init__(self, daemon, gate, *options, then="true"):
        self.log = daemon.folder / "log"
        script = f"echo $0 >>log; if [ $0 = {STUCK} ]; then {gate.shell}; {then}; fi; echo $0 $BULKHEAD_SLOT"
        (daemon.folder / "items").write_text("".join(f"{item}\n" for item in range(1, ITEMS + 1)))
        with open(daemon.folder / "items") as items:
            self.client = daemon.spawn("batch", *options, "--", "sh", "-c", script, stdin=items)
        wait_until(lambda: self.started()[-1:] == [str(STUCK)], "the batch to reach its gate")

    def started(self):
        return self.log.read_text().split() if self.log.exists() else []

    def finish(self):
        output, errors = self.client.communicate()
        assert (self.client.returncode, errors) == (0, "")
        assert output.splitlines() == [f"{item} 1" for item in range(1, ITEMS + 1)]
        assert [item for item in self.started() if item.isdigit()] == [str(item) for item in range(1, ITEMS + 1)]


@pytest.fixture
def daemon(start):
    return start({"main": {"concurrency": 1, "breaker": {"min_jobs": 1, "failure_rate": "1%", "open_for": "1h"}}})


def settle(daemon):
    """The keeper has read all that the daemon sent before."""
    daemon.call("Status")


def test_they_show_as_queued_and_yield_to_another_job(daemon, gate):
    batch = Held(daemon, gate)
    wait_until(lambda: len(daemon.json("list", "--state", "finished")) == STUCK - 1)
    assert {(job["attempts"], job["started_at"]) for job in daemon.json("list", "--state", "queued")} == {(0, None)}
    daemon.submit("--", "sh", "-c", "echo other >>log")
    settle(daemon)
    gate.open()
    batch.finish()
    assert batch.started()[STUCK] == "other"


def test_they_yield_to_a_pause(daemon, gate):
    batch = Held(daemon, gate)
    daemon.ok("pause", "main")
    settle(daemon)
    gate.open()
    daemon.wait_for(running=0)
    assert len(batch.started()) == STUCK
    daemon.ok("resume", "main")
    batch.finish()


def test_they_yield_to_the_breaker(daemon, gate):
    batch = Held(daemon, gate, then="exit 1")
    gate.open()
    daemon.wait_for(running=0, circuit="open")
    assert len(batch.started()) == STUCK


def test_they_yield_to_a_cancel(daemon, gate):
    batch = Held(daemon, gate)
    second = daemon.json("list", "--state", "queued")[1]
    daemon.ok("cancel", second["id"])
    assert daemon.finish(second["id"])["attempts"] == 0
    gate.open()
    assert batch.client.wait() == 123
    assert len(batch.started()) == ITEMS - 1


def test_none_starts_after_an_interruption(daemon, gate):
    batch = Held(daemon, gate)
    batch.client.send_signal(signal.SIGTERM)
    batch.client.communicate()
    daemon.wait_for(running=0, queued=0)
    assert len(batch.started()) == STUCK


def test_each_runs_once_across_a_crash_of_the_daemon(daemon, gate):
    batch = Held(daemon, gate)
    daemon.crash()
    daemon.start()
    gate.open()
    batch.finish()


def test_promise_3_and_6_an_item_may_wait_for_another_job(daemon, gate):
    batch = Held(daemon, gate, then="bulkhead run -- sh -c 'echo child >>log'")
    gate.open()
    batch.finish()
    assert batch.started()[STUCK] == "child"


def test_promise_6_an_item_may_wait_for_one_that_is_ahead(daemon, gate):
    batch = Held(daemon, gate, then="bulkhead wait $((BULKHEAD_JOB_ID + 1))")
    gate.open()
    assert len(batch.client.communicate()[0].splitlines()) == ITEMS

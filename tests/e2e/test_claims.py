"""Jobs that say what they need: slots, memory and items."""

import pytest
from harness import ALICE, BOB, Terminal, VarlinkError, loopback, needs_root, wait_until

GPUS = {"gpu": {"items": [0, 1], "env": "CUDA_VISIBLE_DEVICES"}, "dongle": {"items": ["/dev/ttyUSB0"]}}
TELL = "echo $BULKHEAD_SLOT $BULKHEAD_SLOTS [$BULKHEAD_RESOURCE_GPU] [$CUDA_VISIBLE_DEVICES] $BULKHEAD_RESOURCE_DONGLE"


@pytest.fixture
def daemon(start):
    return start({"main": {"concurrency": 4, "resources": GPUS}})


def items_of(daemon, job):
    return wait_until(lambda: daemon.show(job)["use"][0]["items"], f"job {job} to get its items")


@pytest.mark.parametrize("way", ["run", "submit", "batch", "in place"])
def test_a_job_learns_what_it_got_and_never_what_its_caller_had(daemon, way):
    claim = "--slots 3 --use gpu=2 --use dongle"
    script = {
        "run": "bulkhead run $claim -- sh -c '{}'",
        "submit": "bulkhead logs -f $(bulkhead submit $claim -- sh -c '{}')",
        "batch": "echo item | bulkhead batch $claim -- sh -c '{}'",
        "in place": "bulkhead run $claim -- sh -c '{}' 7</dev/null",
    }[way].format(TELL)
    stale = "export CUDA_VISIBLE_DEVICES=7 BULKHEAD_RESOURCE_GPU=7 BULKHEAD_SLOTS=7"
    result = daemon.shell(f"{stale}; for claim in '{claim}' ''; do {script}; done")
    assert result.stdout.splitlines() == ["1 3 [0,1] [0,1] /dev/ttyUSB0", "1 1 [] []"], result


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--slots 5", "a claim of 5 slots can never fit in pool 'main', which has 4"),
        ("--use gpu=3", "a claim of 3 items of gpu can never fit in pool 'main', which has 2"),
        ("--use tpu", "pool 'main' has no resource 'tpu'; it has gpu, dongle"),
        ("--memory 5000T", "the host's memory is"),
        ("--memory 500", "give a unit"),
        ("--memory lots", "--memory"),
        ("--slots 0", "--slots"),
        ("--use gpu=0", "as in gpu=2"),
        ("--use gpu=0,1", "as in gpu=2"),
        ("--use gpu --use gpu", "names 'gpu' twice"),
    ],
)
def test_a_claim_that_can_never_fit_is_refused_at_once(daemon, options, cause):
    for command in ("run", "submit", "batch"):
        result = daemon.client(command, *options.split(), "--", "true", input="item\n")
        assert result.returncode == 125 and cause in result.stderr, result
    assert daemon.json("list", "--all") == []


def test_a_claim_in_the_wrong_pool_is_told_the_right_one(start):
    daemon = start({"main": {}, "cards": {"resources": GPUS}}, default_pool="main")
    assert "the job would fit with -p cards" in daemon.client("run", "--use", "gpu", "--", "true").stderr
    assert daemon.client("run", "--use", "gpu=3", "--", "true").stderr.endswith("it has no `resources`\n")


def test_why_names_what_a_job_lacks_and_who_holds_it(start, gate):
    daemon = start({"main": {"concurrency": 4, "resources": GPUS}}, metrics=loopback())
    holder = daemon.submit("--use", "gpu=2", "--slots", 2, "--memory", "10M", "--", *gate.command)
    assert items_of(daemon, holder) == ["0", "1"]
    wants_gpu = daemon.submit("--use", "gpu", "--", "true")
    daemon.ok("run", "--", "true")
    wants_slots = daemon.submit("--slots", 4, "--", "true")
    behind = daemon.submit("--", "true")

    why = daemon.json("why", wants_gpu)
    assert f"needs 1 item of gpu, with none free; the rest is held by job {holder}" in why["explanation"]
    assert [job["id"] for job in why["holders"]] == [holder]
    assert "needs 4 slots, with 2 free" in daemon.ok("why", wants_slots)
    assert f"saved for jobs {wants_gpu}, {wants_slots}, ahead" in daemon.ok("why", behind)
    assert "2 of 2 held: 0, 1" in daemon.ok("status")
    assert daemon.metric("pool_items_held", resource="gpu") == daemon.metric("pool_slots_held") == 2
    assert daemon.metric("pool_memory_claimed_bytes") == 10 << 20
    with Terminal(daemon.folder / "tmux", daemon.env, "bulkhead top") as terminal:
        terminal.wait_for("2/4", "gpu 2/2")
    gate.open()
    daemon.ok("wait", holder, wants_gpu, wants_slots, behind)


def test_no_item_is_held_twice_across_a_crash_and_a_reload(start, gates):
    daemon = start({"main": {"concurrency": 4, "resources": GPUS}, "other": {}}, default_pool="main")
    first, second = next(gates), next(gates)
    detached = daemon.submit("--use", "gpu", "--", *first.command)
    assert items_of(daemon, detached) == ["0"]
    attached = daemon.spawn("run", "--use", "gpu", "--", "sh", "-c", f"echo $CUDA_VISIBLE_DEVICES; {second.shell}")
    assert attached.stdout.readline() == "1\n"
    queued = daemon.submit("--use", "gpu", "--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES")
    daemon.crash()
    daemon.start()
    assert daemon.show(queued)["state"] == "queued"
    second.open()
    assert daemon.ok("logs", "-f", queued) == "1\n"

    moved = {"gpu": {"items": [0]}}
    daemon.configure({"main": {}, "other": {"resources": moved}}, default_pool="main")
    daemon.ok("reload")
    elsewhere = daemon.submit("-p", "other", "--use", "gpu", "--", "true")
    assert f"held by job {detached}" in daemon.ok("why", elsewhere)
    first.open()
    daemon.ok("wait", elsewhere)


def test_a_queued_job_whose_items_a_reload_takes_away_is_told_so_and_can_run_again(daemon):
    daemon.ok("pause", "main")
    job = daemon.submit("--use", "gpu=2", "--", "sh", "-c", "echo $BULKHEAD_RESOURCE_GPU")
    daemon.configure({"main": {"resources": {"gpu": {"items": [0]}}}})
    daemon.ok("reload")
    daemon.ok("resume", "main")
    assert "since a reload, a claim of 2 items of gpu can never fit" in daemon.finish(job)["reason"]
    daemon.configure({"main": {"resources": {"gpu": {"items": ["a", "b"]}}}})
    daemon.ok("reload")
    assert daemon.ok("logs", "-f", int(daemon.ok("rerun", job))) == "a,b\n"


def test_items_of_a_batch_never_share_an_item_or_a_slot_number(daemon):
    script = (
        "mkdir gpu-$BULKHEAD_RESOURCE_GPU slot-$BULKHEAD_SLOT && rmdir gpu-$BULKHEAD_RESOURCE_GPU slot-$BULKHEAD_SLOT"
    )
    batches = [f"seq 40 | bulkhead batch --use gpu -- sh -c '{script}'" for _ in range(2)]
    result = daemon.shell(f"{batches[0]} & {batches[1]} && wait $!")
    assert (result.returncode, result.stderr) == (0, "")


def test_promise_6_slots_are_lent_and_a_wait_for_ones_own_items_is_refused(daemon):
    assert daemon.shell("bulkhead run --slots 4 -- bulkhead run --slots 4 -- true").returncode == 0
    assert daemon.shell("bulkhead run --use gpu -- bulkhead run --use gpu -- true").returncode == 0
    for inner in (
        "run --use dongle -- true",
        "batch --use dongle -- true",
        "wait $(bulkhead submit --use dongle -- true)",
    ):
        result = daemon.shell(f"seq 3 | bulkhead run --use dongle -- sh -c 'bulkhead {inner}'")
        assert result.returncode == 125 and "would wait for ever" in result.stderr, result
    daemon.wait_for(queued=0, running=0)


def test_promise_6_a_pipeline_whose_ends_need_the_same_item_is_refused(daemon):
    result = daemon.shell("bulkhead run --use dongle -- yes | bulkhead run --use dongle -- cat >/dev/null")
    assert "would wait for ever" in result.stderr


@needs_root
def test_a_free_slot_goes_to_the_user_who_holds_the_least(start, gates):
    daemon = start({"main": {"concurrency": 5}}).open_to_all()
    hold, one = next(gates), next(gates)
    daemon.submit("--slots", 3, "--", *hold.command, user=ALICE)
    daemon.submit("--", *hold.command, user=BOB)
    daemon.submit("--", *one.command, user=BOB)
    daemon.wait_for(slots_held=5)
    alices, bobs = (daemon.submit("--", *hold.command, user=user) for user in (ALICE, BOB))
    one.open()
    wait_until(lambda: daemon.show(bobs)["state"] == "running")
    assert daemon.show(alices)["state"] == "queued"
    hold.open()


def test_a_lease_holds_its_slots_across_a_restart(daemon):
    with daemon.connect() as holder:
        with pytest.raises(VarlinkError, match="can never fit"):
            holder.call("Acquire", slots=5)
        lease = holder.call("Acquire", slots=3)["lease"]
        daemon.crash()
        daemon.start()
    with daemon.connect() as holder:
        holder.call("Acquire", resume=lease)
        job = daemon.submit("--slots", 2, "--", "true")
        assert f"held by job {lease}" in daemon.ok("why", job)
        holder.call("Release", lease=lease)
    daemon.ok("wait", job)

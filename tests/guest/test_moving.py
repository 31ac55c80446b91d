"""Jobs that run in place, under systemd and cgroup v2."""

RUN = "bulkhead run --in-place"


def test_promise_1_the_system_daemon_takes_a_users_child_into_its_limits(service):
    service.start({"main": {"cpus": 1, "job_memory": "40M"}})
    facts = "cat /proc/self/cgroup /proc/$PPID/comm; grep Cpus_allowed_list /proc/self/status"
    cgroup, parent, cpus = service.shell(f"{RUN} -- sh -c '{facts}'", "alice").splitlines()
    assert "/pool-main/slot-" in cgroup and (parent, cpus.split()[-1]) == ("bulkhead", "1")
    result = service.attempt(f"{RUN} -- sh -c 'head -c 100M /dev/zero | tail'", "alice")
    assert result.returncode == 137 and "ran out of memory" in result.stderr, result


def test_promise_1_a_user_who_may_use_real_time_priorities_cannot_in_a_job(service):
    service.start()
    as_alice = "prlimit --rtprio=10 setpriv --reuid=alice --regid=alice --init-groups"
    assert service.attempt(f"{as_alice} chrt -f 1 true").returncode == 0
    for run in (RUN, "bulkhead run"):
        assert "not permitted" in service.attempt(f"{as_alice} {run} -- chrt -f 1 true").stderr
    assert "SCHED_OTHER" in service.shell(f"{as_alice} chrt -f 1 {RUN} -- sh -c 'chrt -p $$'")


def test_promise_4_a_users_own_daemon_takes_a_child_out_of_a_login_session(service):
    """`runuser -l` is a login like any other."""
    service.shell("useradd -m dora")
    script = f"""systemctl --user start bulkhead; cat /proc/self/cgroup; {RUN} -- cat /proc/self/cgroup
        {RUN} -- sh -c "echo \\$\\$ >pid; exec sleep 600" &
        until test -s pid; do sleep 0.1; done; kill -9 $!; bulkhead wait 2; test -e /proc/$(cat pid)/exe || echo gone"""
    result = service.attempt(f"runuser -l dora -c '{script}'")
    outside, inside, end = result.stdout.splitlines()
    assert (
        "/session-" in outside and "/bulkhead-pools.service/" in inside and "/slot-" in inside and end == "gone"
    ), result

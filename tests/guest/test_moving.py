"""Jobs that run in place, under systemd and cgroup v2. A further descriptor makes them do so."""

RUN = "bulkhead run 9</dev/null"


def test_promise_1_the_system_daemon_takes_a_users_child_into_its_limits(service):
    service.start({"main": {"cpus": 1, "job_memory": "40M"}})
    facts = "cat /proc/self/cgroup /proc/$PPID/comm; grep Cpus_allowed_list /proc/self/status"
    cgroup, parent, cpus = service.shell(f"{RUN} -- sh -c '{facts}'", "alice").splitlines()
    assert "/pool-main/slot-" in cgroup and (parent, cpus.split()[-1]) == ("bulkhead", "1")
    result = service.attempt(f"{RUN} -- sh -c 'head -c 100M /dev/zero | tail'", "alice")
    assert result.returncode == 137 and "ran out of memory" in result.stderr, result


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

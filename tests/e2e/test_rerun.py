"""What `rerun` keeps, says and refuses."""

import pytest
from harness import ALICE, VarlinkError, needs_root

TESTS = ["test", "-e", "mended"]
DEPLOY = ["sh", "-c", "echo x >>deployed"]


def rerun(daemon, *words, **options):
    return [int(line) for line in daemon.ok("rerun", *words, **options).split()]


def refusal(daemon, *words, **options):
    jobs = len(daemon.json("list", "--all"))
    result = daemon.client("rerun", *words, **options)
    assert (result.returncode, result.stdout, len(daemon.json("list", "--all"))) == (125, "", jobs), result
    return result.stderr


def outcomes(daemon, jobs):
    return [daemon.finish(job)["outcome"] for job in jobs]


def passed_chain(daemon, folder, length):
    """Tests that pass while the file `mended` exists, and jobs that each come after the one before."""
    (folder / "mended").touch()
    jobs = [daemon.submit("--", *TESTS)]
    while len(jobs) < length:
        jobs.append(daemon.submit("--after", jobs[-1], "--", "true"))
    assert daemon.finish(jobs[-1])["outcome"] == "succeeded"
    return jobs


def files_with(daemon, secret):
    return [path.name for path in daemon.state.rglob("*") if path.is_file() and secret in path.read_bytes()]


def test_the_old_output_is_renamed_and_missing_variables_are_named(daemon, folder):
    env = {**daemon.env, "LR": "0.125", "ODD\x1bNAME": "x"}
    first = daemon.submit("--output", "o", "--", "sh", "-c", "echo lr=$LR", env=env)
    daemon.finish(first)
    daemon.crash()
    daemon.start()
    result = daemon.client("rerun", first)
    assert result.stderr == f"bulkhead: job {first} had variables that its rerun lacks: LR, ODD\\x1bNAME\n"
    daemon.finish(int(result.stdout))
    result = daemon.client("rerun", first, env={**env, "LR": "2"})
    daemon.finish(int(result.stdout))
    assert [(folder / name).read_text() for name in ("o.1", "o.2", "o")] == ["lr=0.125\n", "lr=\n", "lr=2\n"]
    assert result.stderr == ""


def test_a_file_that_is_appended_to_is_not_renamed(daemon, folder):
    first = daemon.submit("--output", "o", "--append", "--", "echo", "line")
    daemon.finish(first)
    daemon.finish(*rerun(daemon, first))
    assert (folder / "o").read_text() == "line\n" * 2 and not (folder / "o.1").exists()


@needs_root
def test_a_file_that_cannot_be_renamed_is_appended_to(daemon, folder):
    daemon.open_to_all()
    (folder / "logs").mkdir(0o755)
    log = folder / "logs/o"
    log.write_text("stale\n")
    log.chmod(0o666)
    first = daemon.submit("--output", log, "--retries", 1, "--", "sh", "-c", "echo line; exit 3", user=ALICE)
    assert (daemon.finish(first)["exit_code"], log.read_text()) == (3, "line\n" * 2)
    assert (daemon.finish(*rerun(daemon, first, user=ALICE))["exit_code"], log.read_text()) == (3, "line\n" * 4)


def test_a_skipped_deploy_needs_its_tests_or_force(daemon, folder):
    tests = daemon.submit("--", *TESTS)
    deploy = daemon.submit("--after", tests, "--", *DEPLOY)
    announce = daemon.submit("--after", deploy, "--", "true")
    daemon.finish(announce)
    assert f"job {deploy} may start only if job {tests} succeeds, and it ended as failed" in refusal(daemon, deploy)
    assert f"only if job {deploy} succeeds, and it ended as skipped" in refusal(daemon, tests, announce)
    with pytest.raises(VarlinkError, match="may start only if"):
        daemon.call("Rerun", id=deploy)

    tests_again, deploy_again = rerun(daemon, tests, deploy)
    assert daemon.finish(deploy_again)["outcome"] == "skipped"
    assert f"its rerun, job {tests_again}, ended as failed" in refusal(daemon, deploy)
    assert not (folder / "deployed").exists()
    assert daemon.finish(*rerun(daemon, "--force", deploy))["outcome"] == "succeeded"

    (folder / "mended").touch()
    daemon.finish(*rerun(daemon, tests_again))
    daemon.crash()
    daemon.start()
    assert daemon.finish(*rerun(daemon, deploy))["outcome"] == "succeeded"


def test_a_condition_that_was_met_is_kept_for_the_next_rerun(daemon, folder):
    tests, deploy = passed_chain(daemon, folder, 2)
    (again,) = rerun(daemon, deploy)
    assert outcomes(daemon, [again]) == ["succeeded"] and daemon.show(again)["after"] == [tests]
    (folder / "mended").unlink()
    assert outcomes(daemon, rerun(daemon, tests)) == ["failed"]
    assert f"only if job {tests} succeeds" in refusal(daemon, again)
    assert outcomes(daemon, rerun(daemon, tests, again)) == ["failed", "skipped"]


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_named_tests_come_first_by_any_of_their_ids(daemon, folder, options):
    tests, deploy = passed_chain(daemon, folder, 2)
    (second,) = rerun(daemon, tests)
    daemon.finish(second)
    (folder / "mended").unlink()
    deploy_again, third = rerun(daemon, *options, second, deploy)
    assert outcomes(daemon, [third, deploy_again]) == ["failed", "skipped"]
    (folder / "mended").touch()
    assert outcomes(daemon, rerun(daemon, *options, second, deploy_again)) == ["succeeded"] * 2


def test_the_latest_run_counts_whichever_run_was_repeated(daemon, folder):
    tests, deploy = passed_chain(daemon, folder, 2)
    second, third = rerun(daemon, tests) + rerun(daemon, tests)
    assert outcomes(daemon, [second, third]) == ["succeeded"] * 2
    (folder / "mended").unlink()
    (fourth,) = rerun(daemon, second)
    daemon.finish(fourth)
    assert f"its rerun, job {fourth}, ended as failed" in refusal(daemon, deploy)


def test_the_latest_run_counts_after_the_first_is_forgotten(start, folder):
    daemon = start(history={"jobs": 2})
    tests, deploy = passed_chain(daemon, folder, 2)
    (folder / "mended").unlink()
    daemon.finish(*rerun(daemon, tests))
    assert "there is no job" in daemon.client("show", tests).stderr
    assert "ended as failed" in refusal(daemon, deploy)


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_conditions_are_followed_through_jobs_that_are_not_named(daemon, folder, options):
    tests, build, deploy = passed_chain(daemon, folder, 3)
    clean_up = daemon.submit("--after-any", build, "--", "true")
    daemon.finish(clean_up)
    (folder / "mended").unlink()
    assert outcomes(daemon, rerun(daemon, *options, tests, deploy)) == ["failed", "skipped"]
    assert f"job {deploy} may start only if job {tests} succeeds" in refusal(daemon, deploy)
    assert outcomes(daemon, rerun(daemon, clean_up)) == ["succeeded"]
    (folder / "mended").touch()
    assert outcomes(daemon, rerun(daemon, *options, tests, deploy)) == ["succeeded"] * 2


def test_and_through_jobs_that_have_not_finished(daemon, folder):
    tests, build, deploy = passed_chain(daemon, folder, 3)
    daemon.ok("pause", "main")
    (build_again,) = rerun(daemon, build)
    tests_again, deploy_again = rerun(daemon, tests, deploy)
    assert daemon.show(deploy_again)["after"] == [build_again, tests_again]
    (folder / "mended").unlink()
    daemon.ok("resume", "main")
    assert outcomes(daemon, [build_again, tests_again, deploy_again]) == ["succeeded", "failed", "skipped"]


def test_each_kind_of_condition_is_kept(daemon):
    good, bad = daemon.submit("--", "true"), daemon.submit("--", "false")
    options = ("--after", "--after-any", "--after-failure")
    jobs = [daemon.submit(option, job, "--", "true") for job in (good, bad) for option in options]
    daemon.client("wait", *jobs)
    assert [daemon.client("rerun", job).returncode for job in jobs] == [0, 0, 125, 125, 0, 0]
    assert f"only if job {good} does not succeed, and it succeeded" in refusal(daemon, jobs[2])


def test_a_job_that_was_cancelled_while_it_waited_waits_again(daemon, gate):
    tests = daemon.submit("--", "sh", "-c", f"{gate.shell}; false")
    deploy = daemon.submit("--after", tests, "--", *DEPLOY)
    daemon.ok("cancel", deploy)
    (again,) = rerun(daemon, deploy)
    assert daemon.show(again)["after"] == [tests]
    gate.open()
    assert daemon.finish(again)["outcome"] == "skipped"
    assert "ended as failed" in refusal(daemon, deploy)


@pytest.mark.parametrize("has_twin", [False, True])
def test_a_rerun_waits_for_tests_that_are_under_way_again(daemon, folder, has_twin):
    tests = daemon.submit("--key", "tests", "--", *TESTS)
    deploy = daemon.submit("--after", tests, "--", *DEPLOY)
    daemon.finish(deploy)
    daemon.ok("pause", "main")
    if has_twin:
        under_way = daemon.submit("--key", "tests", "--", *TESTS)
        again = rerun(daemon, tests, deploy)[1]
    else:
        under_way, again = *rerun(daemon, tests), *rerun(daemon, deploy)
    assert daemon.show(again)["after"] == [under_way]
    (folder / "mended").touch()
    daemon.ok("resume", "main")
    assert daemon.finish(again)["outcome"] == "succeeded"


@pytest.mark.parametrize("tests_command", ["true", "false"])
def test_a_forgotten_job_counts_as_met_only_for_a_job_that_ran(start, tests_command):
    daemon = start(history={"jobs": 2})
    tests = daemon.submit("--", tests_command)
    daemon.finish(tests)
    deploy = daemon.submit("--after", tests, "--", *DEPLOY)
    daemon.finish(deploy)
    daemon.finish(daemon.submit("--", "true"))
    assert "there is no job" in daemon.client("show", tests).stderr
    if tests_command == "true":
        assert daemon.finish(*rerun(daemon, deploy))["outcome"] == "succeeded"
    else:
        assert "the history no longer says" in refusal(daemon, deploy)


@pytest.mark.parametrize("size", [1, 50_000])
def test_input_is_erased_when_its_job_ends_and_a_rerun_needs_it_again(daemon, size):
    secret = b"open sesame"
    daemon.ok("pause", "main")
    job = daemon.submit("--stdin", "--retries", 1, "--", "sh", "-c", "wc -c; false", input=secret * size)
    cancelled = daemon.submit("--stdin", "--", "true", input=b"never read")
    assert files_with(daemon, secret)
    daemon.ok("cancel", cancelled)
    assert files_with(daemon, b"never read") == []
    daemon.ok("resume", "main")
    daemon.finish(job)
    assert files_with(daemon, secret) == []
    assert daemon.ok("logs", job).count(f"{len(secret) * size}\n") == 2

    for words in ([job], ["--force", job], [job, cancelled]):
        assert "give it again with `rerun --stdin`" in refusal(daemon, *words)
    assert "--stdin is for one job" in refusal(daemon, "--stdin", job, cancelled)
    for given in ("abc", ""):
        assert daemon.ok("logs", "-f", *rerun(daemon, "--stdin", job, input=given)).startswith(f"{len(given)}\n")

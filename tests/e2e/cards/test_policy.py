"""Approvals, reservations, preemption, quotas, dependencies and the hook, on a personal server."""
import json
import re

from harness import eventually, machine

AT_ONCE = '[scheduler]\nreserve_after = "0s"\n'


def test_a_job_held_for_approval_starts_and_reserves_nothing_until_it_is_approved(berth):
    berth.configure(machine(2, rest=AT_ONCE + "[[approval]]\ngpus_over = 1"))
    submitted = berth("submit", "--gpus", 2, "--", *berth.gated())
    assert "needs approval (gpus_over = 1)" in submitted.stderr
    assert "approval" in berth("release", 1, code=1).stderr
    berth("hold", 1)
    berth("release", 1)
    berth("run", "--gpus", 1, "true")
    berth.kill_server()
    berth("run", "--gpus", 1, "true")
    assert (berth.why(1)["verdict"], berth.why(1)["reason"], berth.launches()) == ("held", "approval", [])
    berth("approve", 1)
    assert berth.state(1) == "running"
    assert "approved" in [event["kind"] for event in berth.json("events", "--job", 1)]


def test_rules_judge_a_batch_as_a_whole_and_again_at_edit_retry_and_reload(berth):
    berth.configure(machine(4, rest="[[approval]]\ngpus_over = 2"))
    assert berth.why(berth.occupy("--vram", "20G", "--count", 5))["reason"] == "approval"
    assert berth.state(berth.occupy("--vram", "20G", "--count", 5, "--max-running", 4)) == "running"
    job = berth.occupy("--gpus", 2, "--hold")
    berth("edit", job, "--gpus", 3)
    assert berth.why(job)["reason"] == "approval"
    berth("approve", job)
    berth("cancel", job)
    berth("retry", job)
    assert berth.why(job)["reason"] == "approval"
    berth("reject", job, "--reason", "use the cluster")
    assert berth.show(job)["end_reason"] == "rejected" and "use the cluster" in berth("wait", job, code=125).stderr

    berth.configure(machine(4, rest='[[approval]]\ntime_over = "1h"\nexpires = "1s"'))
    berth("server", "reload")
    assert berth.await_state(10, "cancelled")["end_reason"] == "expired"
    assert "is running" in berth("edit", 6, "--priority", 1, code=1).stderr


def test_a_stream_of_small_jobs_does_not_starve_a_large_one(berth):
    berth.configure(machine(1, rest=AT_ONCE))
    berth.occupy("--gpus", 0.25, "--time", "1h", "--count", 3)
    large = berth.occupy("--gpus", 1)
    stream = berth.occupy("--gpus", 0.25, "--count", 10_000)
    assert (berth.why(stream)["reason"], berth.why(stream)["blocked_by"]) == ("reserved", [large])
    assert berth.why(large)["expected_start"] and "expected start within 1h" in berth("why", large).stdout
    berth("run", "--gpus", 0.25, "--time", "1m", "true")
    berth("run", "true")
    berth.open(1, 2, 3)
    berth.await_launch(large)
    assert sorted(berth.launches()) == ["1.1", "2.1", "3.1", "4.1"]
    assert berth.why(stream)["expected_start"] is None and "no expected start" in berth("why", stream).stdout
    berth("cancel", f"{stream}-{stream + 9999}")


def test_preemption_takes_the_fewest_and_the_victim_resumes_from_its_checkpoint(berth):
    berth.configure(machine(2))
    berth.occupy("--gpus", 0.5, "--preemptible", "--count", 2)
    victim = berth.submit("--gpus", 1, "--preemptible", "--shell", 'cd "$BERTH_CHECKPOINT_DIR"; '
                          '[ -e step ] && exec echo "attempt $BERTH_ATTEMPT from $(cat step)"; '
                          "trap 'echo 41 > step; exit 0' TERM; echo ready; sleep 600 & wait")
    eventually(lambda: berth("logs", victim).stdout)
    berth("run", "--gpus", 1, "--priority", 1, "true")
    berth("wait", victim)
    assert berth("logs", victim).stdout == "ready\nattempt 2 from 41\n"

    berth.occupy("--gpus", 0.1)
    assert berth.why(berth.occupy("--gpus", 2, "--priority", 9))["reason"] == "cards_busy"
    assert [event["first_id"] for event in berth.json("events") if event["kind"] == "preempted"] == [victim]


def test_quotas_by_project_and_usage(berth):
    berth.configure(machine(4, rest='[[quota]]\nproject = "*"\nmax_gpus = 1.5'))
    berth.occupy("--gpus", 0.5, "--project", "vision", "--count", 4)
    assert (berth.why(4)["reason"], berth.why(4)["summary"]) == ("quota", "project vision has a quota of 1.5 GPUs and holds 1.5")
    assert berth.why(berth.occupy("--gpus", 2, "--project", "speech"))["verdict"] == "unschedulable"
    assert berth.state(berth.occupy("--gpus", 2)) == "running"
    berth.open(1)
    berth.await_launch(4)
    usage = {row["project"]: row for row in berth.json("usage")}
    assert usage["vision"]["attempts"] == 4 and abs(usage["vision"]["gpu_hours"] / usage["vision"]["cpu_hours"] - 0.5) < 1e-9


def test_after_failure_and_after_start(berth):
    berth.configure(machine())
    parents = berth.occupy("--hold", "--count", 2, then="test $BERTH_INDEX = 0")
    watcher, mender = berth.submit("--after-start", "1-2", "true"), berth.submit("--after-failure", "1-2", "true")
    needless = berth.submit("--after-failure", 1, "--after-failure", 2, "true")
    berth("release", parents)
    berth.await_launch(parents)
    berth.kill_server()
    assert (berth.why(watcher)["blocked_by"], berth.why(mender)["blocked_by"]) == ([2], [1, 2])
    berth("release", parents + 1)
    berth("wait", watcher)
    assert berth.state(mender) == "queued"
    berth.open()
    berth("wait", mender)
    assert (berth.state(mender), berth.state(needless)) == ("succeeded", "cancelled")
    assert "did not end in one" in berth("submit", "--after-failure", 1, "true").stderr
    berth("rerun", 2, "--dependants")
    berth("wait", "7-10", code=None)
    assert [job["state"] for job in berth.json("ls", "7-10")] == ["failed", "succeeded", "succeeded", "cancelled"]


def test_a_job_that_was_to_follow_a_failure_waits_for_the_retry_of_that(berth):
    berth.occupy(then="rm open.1; [ $BERTH_ATTEMPT = 2 ]")
    follower = berth.submit("--hold", "--after-failure", 1, "true")
    berth.open(1)
    berth("wait", 1, code=1)
    berth("retry", 1)
    berth("release", follower)
    assert berth.why(follower)["reason"] == "dependency"
    berth.open(1)
    assert berth.await_state(follower, "cancelled")["attempts"] == 0


def test_after_and_after_any(berth):
    berth.configure(machine())
    berth.occupy("--count", 2, then="test $BERTH_INDEX = 0 -o -e mended")
    strict, lenient = berth.submit("--after", "1-2", "true"), berth.submit("--after-any", "1,2", "true")
    assert (berth.why(strict)["reason"], berth.why(strict)["blocked_by"]) == ("dependency", [1, 2])
    berth.kill_server()
    berth.open(2)
    assert berth.await_state(strict, "cancelled")["end_reason"] == "dependency"
    assert berth.state(lenient) == "queued"
    berth.open()
    berth("wait", lenient)
    assert "job 2, which failed" in berth("submit", "--after", 2, "true").stderr
    (berth.dir / "mended").touch()
    berth("retry", "1-5")
    berth("wait", "1-5")


def test_a_failure_cancels_a_chain_of_ten_thousand(berth):
    first = berth.occupy(then="false")
    for previous in range(first, first + 10_000):
        assert berth.http("POST", "/v1/jobs", {"command": ["true"], "cwd": "/", "after": previous})[0] == 200
    berth.open()
    assert "10000 of 10000" in berth("wait", "2-10001", code=125).stderr
    assert berth.show(10_001)["summary"] == "it depends on job 10000, which was cancelled because job 1 did not succeed"


def test_the_hook_gets_each_ended_job(berth):
    berth.configure(f'[server]\non_job_end = ["sh", "-c", "cat >> {berth.dir}/ends"]')
    berth("run", "--name", "it's", "false", code=1)
    berth("cancel", berth.submit("--hold", "true"))
    ends = berth.dir / "ends"
    eventually(lambda: ends.exists() and ends.read_text().count("\n") == 2)
    jobs = [json.loads(line) for line in ends.read_text().splitlines()]
    assert [(job["id"], job["state"], job["name"]) for job in jobs] == [(1, "failed", "it's"), (2, "cancelled", "")]


def test_the_hook_is_told_of_ends_that_a_retry_or_rm_has_overtaken(berth):
    hook = f"until [ -e {berth.dir}/open.all ]; do sleep 0.05; done; cat >> {berth.dir}/ends"
    berth.configure(f'[server]\non_job_end = ["sh", "-c", "{hook}"]')
    for _ in range(3):
        berth("run", "--shell", "[ $BERTH_ATTEMPT = 2 ]", code=1)
    berth("rm", 2)
    berth("retry", 3)
    berth("wait", 3)
    berth("cancel", berth("submit", "--hold", "--count", 150, "true").stdout.strip())
    berth.open()
    ends = berth.dir / "ends"
    eventually(lambda: ends.exists() and ends.read_text().count("\n") == 154)
    assert [(job["id"], job["state"]) for job in map(json.loads, ends.read_text().splitlines())] == [
        (1, "failed"), (2, "failed"), (3, "failed"), (3, "succeeded"), *((job, "cancelled") for job in range(4, 154))]


def test_a_retry_does_not_turn_a_success_into_a_cancellation(berth):
    berth("run", "--shell", "[ $BERTH_ATTEMPT = 1 ]")
    berth("run", "--after", 1, "true")
    berth("wait", berth.submit("--after-failure", 2, "true"), code=125)
    assert berth("retry", 3).stderr.endswith("which did not end in one\n")
    berth("retry", 1)
    berth("wait", 1, code=1)
    assert "a retry would only cancel it: it depends on job 1" in berth("retry", 2, code=1).stderr
    assert berth.show(2)["state"] == "succeeded"


def test_calls_of_the_hook_that_are_due_outlast_the_server(berth):
    hook = f"touch {berth.dir}/began; until [ -e {berth.dir}/open.all ]; do sleep 0.05; done; cat >> {berth.dir}/ends"
    berth.configure(f'[server]\non_job_end = ["sh", "-c", "{hook}"]')
    berth("cancel", berth("submit", "--hold", "--count", 3, "true").stdout.strip())
    eventually((berth.dir / "began").exists)
    berth.kill_server()
    berth("server", "start")
    berth.open()
    ends = berth.dir / "ends"
    eventually(lambda: ends.exists() and set(re.findall(r'^\{"id":(\d)', ends.read_text(), re.MULTILINE)) == {"1", "2", "3"})


def test_what_a_quota_or_a_failed_dependency_rules_out_is_said_at_once(berth):
    berth.configure(machine(1, rest='[[quota]]\nuser = "*"\nmax_gpus = 0.5'))
    berth.occupy("--gpus", 0.5)
    assert "alone is over" in berth("submit", "--vram", "30G", "true").stderr
    berth("run", "false", code=1)
    assert berth.json("submit", "--dry-run", "--after", 3, "--stdin", stdin="true")["why"]["verdict"] == "ended"
    assert "job 3, which failed" in berth("submit", "--now", "--after", 3, "true", code=1).stderr

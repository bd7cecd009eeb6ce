"""Features and faults together, on the real binary. COMBINED_SEEDS=FIRST-LAST chooses the seeds."""
import contextlib
import os
import re
from datetime import datetime

import pytest

from accounts import needs_root
from checkout import files_in
from combined import LAST_STEP, Trial
from disks import checkpoints_on
from harness import eventually

pytestmark = [pytest.mark.combined, needs_root]

FIRST, LAST = map(int, os.environ.get("COMBINED_SEEDS", "1-100").split("-"))


def check_each_attempt_began_with_the_newest_files(trial, history):
    journal = trial.journal()
    assert [entry for entry in journal if entry["event"] not in ("found", "saved")] == []
    missed = [number for number, attempt in enumerate(history, 1) if "checkpoint_missed" in [note["code"] for note in attempt["notes"]]]
    assert not missed or (trial.kind not in ("one disk", "rented with one disk") and "--slices" not in trial.flags)
    for start in (entry for entry in journal if entry["event"] == "found"):
        since = max((number for number in missed if number <= start["attempt"]), default=0)
        planned_at = datetime.fromisoformat(history[start["attempt"] - 1]["started_at"].replace("Z", "+00:00")).timestamp()
        earlier = [entry["step"] for entry in journal
                   if entry["rank"] == start["rank"] and since <= entry["attempt"] < start["attempt"] and entry["at"] < planned_at]
        # An attempt that began with nothing may be followed by one that has the missed files after all, which are newer.
        assert start["step"] >= max(earlier, default=0), start


def check_success(trial, view):
    berth = trial.berth
    oracles = [trial.run_by_hand(rank) for rank in range(trial.nodes)]
    saved = files_in(oracles[0][1])
    assert view["results"] == oracles[0][0]
    pull = berth("pull", 1, "--checkpoints", "--to", "pulled", code=None)
    # A rented machine that dies takes its workspace with it, and `pull` has to say so.
    gone = set(re.findall(r"(\S+) left before it had handed everything over", pull.stderr))
    assert pull.returncode == bool(gone), pull.stderr
    assert not gone or (trial.kind.startswith("rented") and "--snapshot" in trial.flags and gone <= trial.killed_on)
    assert files_in(berth.dir / "pulled/checkpoints/1") == saved
    if trial.has_child:
        assert berth.state(2) == "succeeded" and berth("logs", 2).stdout.endswith(b"".join(saved[name] for name in sorted(saved)).decode())


def check_resumption(trial, view):
    """With the files of the last step, the program has nothing left to do but to give its result."""
    berth, before = trial.berth, len(trial.journal())
    job = berth("rerun", 1, "--resume").stdout.strip()
    berth("wait", job)
    assert berth.show(job)["results"] == view["results"]
    assert {(entry["event"], entry["step"]) for entry in trial.journal()[before:]} == {("found", LAST_STEP)}


def check_search(trial):
    trial.berth("wait", trial.search)
    jobs = trial.berth.json("ls", trial.search)
    verdicts = [event for event in trial.berth.json("events", "--job", trial.search) if event["kind"] == "cancelling"]
    assert jobs[0]["state"] == "succeeded" and jobs[0]["id"] not in [event["first_id"] for event in verdicts]
    assert 1 <= len(verdicts) <= 2 and all(event["detail"].startswith("pruned at report 3") for event in verdicts)


def check_clients(trial):
    trial.berth("wait", trial.clients)
    outcomes = [attempt["outcome"] for job in trial.berth.json("ls", trial.clients) for attempt in job["history"]]
    assert "exit code 42" not in outcomes


def check_followers(trial, view):
    """A job that was lost may come back and succeed after its follower has begun."""
    of_start, of_failure = map(trial.berth.show, trial.followers)
    has_failed = "failed" in [event["kind"] for event in trial.berth.json("events", "--job", 1)]
    assert of_start["state"] == "succeeded"
    assert of_failure["state"] == "succeeded" if view["state"] == "failed" else has_failed or of_failure["attempts"] == 0


def check_failure(trial, view):
    """It may fail only for a fault that has really happened, and only with no second chance left."""
    summary = view["summary"]
    if re.search("next slice cannot begin.*whose allocation is over", summary):
        assert trial.kind == "rented apart"
    elif view["end_reason"] == "timeout":
        assert "end_slice" in trial.faults and view["slices_left"] == 0
    else:
        causes = {"signal": {"kill_program", "break_card"}, "exit": {"fill_disk", "kill_program", "break_card"}}
        is_of_a_peer = trial.by_sbatch and trial.nodes > 1
        assert view["retries_left"] == 0
        assert causes.get(view["end_reason"], set()) & set(trial.faults) or is_of_a_peer or (
            view["end_reason"] == "lost" and "--preemptible" not in trial.flags and re.search("silent|keeper|allocation|worker", summary))
    assert not trial.has_child or trial.berth.show(2)["end_reason"] == "dependency"


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_a_job_ends_with_the_result_of_an_undisturbed_run_or_says_truly_why_not(fleet, scratch, seed):
    with contextlib.ExitStack() as exits:
        trial = Trial(seed, fleet, scratch, exits)
        print(trial)
        try:
            trial.run()
            view = trial.berth.show(1)
            check_each_attempt_began_with_the_newest_files(trial, view["history"])
            check_success(trial, view) if view["state"] == "succeeded" else check_failure(trial, view)
            if trial.has_search:
                check_search(trial)
            if trial.has_service:
                check_clients(trial)
            if trial.has_followers:
                check_followers(trial, view)
            if trial.resumes and view["state"] == "succeeded":
                check_resumption(trial, view)
        finally:
            print(files_in(trial.outside).get("output"))
            for question in (["events"], ["why", 1], ["logs", 1], ["show", 1, "--json"]):
                print(trial.berth(*question, code=None).stdout)
        trial.berth("rm", *(job["id"] for job in trial.berth.json("ls")))
        eventually(lambda: not any(checkpoints_on(host) for host in (trial.berth, *fleet.hosts.values())))
        eventually(lambda: not files_in(trial.berth.home / "state/handed-over"))

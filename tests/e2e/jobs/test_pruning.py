"""--prune."""
import json

import pytest

from accounts import needs_root
from checkout import Checkout
from disks import join_apart, kill_keeper
from harness import eventually, machine

REPORT = 'report() { echo "{$1}" >> "$BERTH_RESULTS"; }; '
AWAIT_STOP = "sleep 600 & wait"


def search(berth, losses, line, *flags, key="loss", **options):
    """The jobs run one at a time, and each has its loss as {loss}."""
    return berth("submit", "--sweep", f"loss={losses}", "--max-running", 1, "--prune", key, *flags, "--shell", REPORT + line, **options)


def verdicts(berth):
    return {event["first_id"]: event["detail"] for event in berth.json("events") if event["detail"].startswith("pruned at")}


def three_epochs(then):
    return f'''for epoch in 1 2 3; do report '"other": 0'; report '"loss": {{loss}}'; done; {then}'''


def test_a_loser_is_stopped_keeps_what_it_made_and_is_no_failure(berth):
    berth.configure(machine(0))
    save = 'echo {loss} > "$BERTH_CHECKPOINT_DIR/model"; '
    finish = f'''(({{loss}} > 2)) && {{ {AWAIT_STOP}; }}; report '"loss": 0'; '''
    search(berth, "1,2,3,4,0", save + three_epochs(finish), "--retries", 2, "--max-failures", 1, "--on-fail", "touch failed", "--hold")
    berth("submit", "--after-each", "1-5", "true")
    gather = berth.submit("--after", "1-10", "--shell", "cd {parent_dirs}; grep . */model; ls | wc -l")
    berth("release", "1-5")
    assert berth.json("wait", "1-11")["unsuccessful"] == 0
    assert [job["end_reason"] for job in berth.json("ls", "1-10")] == [*"exit exit pruned pruned exit".split(),
                                                                       *"exit exit dependency dependency exit".split()]
    loser = berth.show(3)
    assert (loser["state"], loser["attempts"], loser["results"]["loss"]) == ("cancelled", 1, 3)
    assert "pruned at report 3 of loss, where it came in place 3 of 3" in loser["summary"]
    assert berth("logs", gather).stdout.split() == ["1/model:1", "2/model:2", "3/model:3", "4/model:4", "5/model:0", "8"]
    assert not (berth.dir / "failed").exists() and "pruned" in berth("results", "1-5").stdout
    assert "nothing to retry" in berth("retry", "1-10", "--dependants", code=1).stderr
    assert "no longer wanted" in berth("submit", "--after", 8, "true").stderr
    berth("rm", "3,8")
    berth("wait", "1-11")
    berth("run", "--after", "1-5", "true")


def test_a_pruned_job_that_is_retried_by_itself_goes_on_with_its_child(berth):
    line = f'''((BERTH_ATTEMPT == 1 && {{loss}} == 3)) && {{ {three_epochs(AWAIT_STOP)}; }}; ''' \
           '''for n in $(seq 10); do report '"loss": {loss}'; done'''
    search(berth, "1,2,3", line)
    berth("submit", "--after-each", "1-3", "true")
    berth("wait", "1-6")
    berth("retry", 3, "--dependants")
    berth("wait", "1-6")
    assert {job["state"] for job in berth.json("ls", "1-6")} == {"succeeded"}
    assert sum(event["kind"] == "cancelling" for event in berth.json("events")) == 1


@pytest.mark.parametrize("flags, key, losses, expected", [
    ([], "LOSS:max", "5,4,3,6", {3: 3}), (["--prune-after", 2], "loss", "1,2,3,0", {3: 2}), ([], "loss", "NaN,NaN,NaN,3,3,4,5",
                                                                                             {3: 3, 6: 3, 7: 3}),
    (["--prune-after", 4], "loss", "1,2,3,4", {})], ids=["max", "after", "nan-and-ties", "last-report"])
def test_the_verdicts_do_not_depend_on_when_the_file_is_read(berth, flags, key, losses, expected):
    search(berth, losses, '''for n in 1 2 3 4; do report '"loss": {loss}'; done''', *flags, key=key)
    berth("wait", "last")
    assert {job: int(detail.split()[3]) for job, detail in verdicts(berth).items()} == expected


def test_a_step_beyond_what_the_history_keeps_is_judged_by_its_own_report(berth):
    curve = """seq 200000 | awk '{ print "{\\"loss\\": " ($1 == 77778 ? {loss} : -{loss}) "}" }' >> "$BERTH_RESULTS" """
    search(berth, "1,2,3,0", curve, "--prune-after", 77_778)
    berth("wait", "last")
    assert list(verdicts(berth)) == [3]


@needs_root
@pytest.mark.parametrize("position, saves, second_attempt", [
    ("", True, "3"), ("", False, "1 2 3"), ('"epoch": $epoch, ', True, "1 2 3"), ('"step": $epoch, ', False, "2 3")],
    ids=["goes-on", "starts-again", "repeats-epochs", "repeats-a-step"])
def test_the_count_holds_across_attempts_workers_and_restarts(fleet, position, saves, second_attempt):
    berth = fleet.serve()
    join_apart(fleet, "one", "two")
    # Only the true third epoch has the job's loss. At any other, the last job would be the best.
    position = position.replace('"', '\\"')
    epochs = f'''epochs() {{ for epoch; do report "{position}\\"loss\\": $((epoch == 3 ? {{loss}} : -{{loss}}))"; done; }}; '''
    first = f'''epochs 1 2; {'touch "$BERTH_CHECKPOINT_DIR/model"; ' if saves else ''}exit 1'''
    search(berth, "1,2,3",
           f'''{epochs}((BERTH_ATTEMPT > 1)) || {{ {first}; }}; epochs {second_attempt} 4; (({{loss}} < 3)) || {{ {AWAIT_STOP}; }}''')
    berth("wait", "1-3", code=1)
    berth("retry", "1-2")
    berth("wait", "1-2")
    berth.kill_server()
    berth("retry", 3)
    berth("wait", 3)
    assert berth.show(3)["end_reason"] == "pruned" and "report 3" in verdicts(berth)[3]


def test_a_job_that_is_lost_while_it_is_being_pruned_is_not_tried_again(berth):
    search(berth, "1,2,3", "trap '' TERM; " + three_epochs(f"""report '"loss": 0'; (({{loss}} < 3)) || {{ {AWAIT_STOP}; }}"""),
           "--retries", 3)
    eventually(lambda: berth.show(3)["stopping"])
    kill_keeper(berth, 3)
    berth("wait", "1-3")
    assert (berth.show(3)["end_reason"], berth.show(3)["attempts"]) == ("pruned", 1)


def test_a_file_that_is_written_anew_counts_only_if_it_holds_the_whole_history(berth):
    def rewrite(job, *contents):
        for number, content in enumerate(contents, 1):
            eventually(lambda: berth.show(job)["pid"])
            draft = berth.dir / "draft"
            draft.write_text(json.dumps(content))
            draft.replace(f"{berth.show(job)['checkpoint_dir']}/.berth-results.json")
            eventually(lambda: berth.show(job)["results"].get("epoch") == number)

    berth.configure(machine(0))
    berth.occupy("--count", 5, "--prune", "loss")
    history = [{"epoch": epoch, "loss": "NaN"} for epoch in (1, 2, 3)]
    rewrite(1, *history)
    for job in (4, 5, 2):
        rewrite(job, history[:1], history[:2], history)
    berth.open()
    berth("wait", "1-5")
    assert "overwritten" in berth.notes(1)["bad_results"] and "no number under 'loss'" in berth.notes(3)["bad_results"]
    assert list(verdicts(berth)) == [2] and [row["results"] for row in berth.json("results", 2, "--history")] == history


def test_what_faulty_code_has_reported_neither_prunes_nor_wins(berth, scratch):
    project = Checkout(scratch / "project", {"loss": "0"})
    line = """for n in 1 2 3 4; do report "\\"loss\\": $(($(cat loss) * {loss}))"; done; grep -q 1 loss"""
    search(berth, "3,2,1", line, "--snapshot", "--hold", cwd=project.top)
    berth("release", "1-2")
    berth("wait", "1-2", code=1)
    berth("cancel", 3)
    project.write({"loss": "1"})
    berth("retry", "1-3", "--snapshot")
    berth("wait", "1-3")
    assert verdicts(berth) == {} and berth("results", "1-3", "--best", "--sort", "results.loss", "--ids").stdout == "3,2,1\n"


def test_a_rerun_prunes_only_if_it_repeats_the_whole_search(berth):
    search(berth, "1,2,3,4", "true")
    flags = [["1-4"], ["1-3"], ["1-4", "--prune", "none"], ["1-3", "--prune", "acc:max"]]
    assert [berth.show(berth("rerun", *each).stdout.split("-")[0])["prune"] for each in flags] == ["loss", None, None, "acc:max"]


def test_slips_in_the_flags_are_named(berth):
    for flags, words in [(["--prune", "loss:lowest"], "accuracy:max"), (["--prune-after", 2], "needs --prune"),
                         (["--prune", " "], "empty")]:
        assert words in berth("submit", "--count", 3, *flags, "true", code=2).stderr
    assert "no effect" in berth("submit", "--prune", "loss", "true").stderr

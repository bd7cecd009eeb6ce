"""retry and rerun with new code, new values, old checkpoints and dependants; {parent_dir}, {parent_dirs} and `path`."""
import shutil
from pathlib import Path

import pytest

from accounts import FIRST, SECOND, needs_root, serve
from checkout import Checkout, files_in, pulled
from disks import join_apart, kill_keeper
from harness import eventually, machine

SAVE = 'echo {x} >> "$BERTH_CHECKPOINT_DIR/model"; cat "$BERTH_CHECKPOINT_DIR/model"'


@pytest.fixture
def project(scratch):
    return Checkout(scratch / "project", {"step.sh": "echo old $@\n"})


def finish(berth, *args, code=0, **options):
    """Runs a command that prints new ids, and returns the words in the log of each of those jobs."""
    ids = berth(*args, **options).stdout.strip()
    berth("wait", ids, code=code)
    return {job["id"]: berth("logs", job["id"]).stdout.split() for job in berth.json("ls", ids)}


def test_retry_with_a_snapshot_gives_new_code_only_to_those_jobs(berth, project):
    project.write({"step.sh": 'echo old >> out-$1; echo old >> "$BERTH_CHECKPOINT_DIR/seen"; [ $1 != 1 ]\n'})
    berth("submit", "--snapshot", "--setup", "cp step.sh installed.sh", "--count", 3, "sh", "installed.sh", "{i}", cwd=project.top)
    berth("submit", "--after-each", "1-3", "--shell", "cat out-{i} note || true", cwd=project.top)
    berth("wait", "1-6", code=1)
    project.write({"step.sh": 'echo new >> out-$1; cat "$BERTH_CHECKPOINT_DIR/seen"\n', "note": "mended\n"})
    assert "differs in note and 1 more; add --snapshot" in berth("retry", 2).stderr
    berth("wait", 2, code=1)
    assert berth("retry", "1-3", "--snapshot", "--dependants").stderr == ""
    berth.kill_server()
    berth("wait", "1-6")
    assert berth("logs", 2).stdout.split() == ["old", "old"] and berth("logs", 5).stdout.split() == ["old", "old", "new", "mended"]
    assert berth.show(1)["snapshot"] != berth.show(2)["snapshot"] and berth("diff", 2).stdout == ""
    assert (Path(berth.show(1)["workspace"]) / "step.sh").read_text().startswith("echo old")
    assert set(pulled(berth, "1-3", "--to", "out")) == {"out/out-0", "out/out-1", "out/out-2"}
    assert (berth.dir / "out/out-1").read_text().split() == ["old", "old", "new"]
    assert [berth.show(job)["snapshot"] for job in finish(berth, "rerun", "1-2", code=1)] == [berth.show(job)["snapshot"] for job in (1, 2)]
    workspaces = [Path(berth.show(job)["workspace"]) for job in (1, 2)]
    berth("rm", "1-8")
    eventually(lambda: not any(map(Path.exists, workspaces)))


def test_pull_and_children_get_the_newest_files_of_either_workspace(berth, project):
    project.write({"step.sh": "echo old > out-$1; [ $1 = 0 ] || exit 1; until [ -e $2 ]; do sleep 0.05; done; echo final > out-0\n"})
    berth("submit", "--snapshot", "--count", 2, "sh", "step.sh", "{i}", berth.dir / "go", cwd=project.top)
    berth("wait", 2, code=1)
    project.write({"step.sh": "echo new > out-$1\n"})
    berth("retry", 2, "--snapshot")
    assert finish(berth, "submit", "--snapshot", "--after", 2, "cat", "out-1", cwd=project.top) == {3: ["new"]}
    (berth.dir / "go").touch()
    berth("wait", 1)
    berth("pull", "1-2", "--to", "out")
    assert files_in(berth.dir / "out") == {"out-0": b"final\n", "out-1": b"new\n"}
    project.write({"step.sh": "echo newer > out-$1\n"})
    for job, flags in ((2, ["--snapshot"]), (3, [])):
        berth("retry", job, *flags)
        berth("wait", job)
    assert berth("logs", 3).stdout.split() == ["new", "newer"]


def test_what_earlier_code_wrote_does_not_replace_what_has_been_mended_since(berth, project):
    project.write({"config": "first\n", "step.sh": "echo bad | tee config result FAILED kept; exit 1\n"})
    berth("run", "--snapshot", "sh", "step.sh", cwd=project.top, code=1)
    project.write({"config": "mended\n", "result": "good\n", "step.sh": "rm FAILED; echo good > result\n"})
    berth("retry", 1, "--snapshot")
    berth("wait", 1)
    assert berth("pull", 1, "--to", "out").stderr == "" and files_in(berth.dir / "out") == {"kept": b"bad\n"}
    berth("run", "--snapshot", "--after", 1, "--shell", "test -e kept && ! test -e FAILED", cwd=project.top)
    berth("pull", 1, "--attempt", 1, "--to", "earlier")
    assert set(files_in(berth.dir / "earlier")) == {"config", "result", "FAILED", "kept"}


def test_pull_names_the_files_that_earlier_code_has_left_on_another_worker(fleet, project):
    berth = fleet.serve()
    fleet.join("a")
    fleet.join("b")
    project.write({"step.sh": "touch early; exit 1\n"})
    berth("run", "--snapshot", "--host", "a", "sh", "step.sh", cwd=project.top, code=1)
    project.write({"step.sh": "touch late\n"})
    berth("retry", 1, "--snapshot", "--host", "b")
    berth("wait", 1)
    assert "berth pull 1 --attempt 1 --to DIR" in berth("pull", 1, "--to", "out").stderr
    assert set(files_in(berth.dir / "out")) == {"late"}


def test_pull_warns_of_files_that_the_newest_checkpoints_no_longer_have(berth):
    berth("run", "--shell", 'cd "$BERTH_CHECKPOINT_DIR"; rm -rf step*; mkdir step$BERTH_ATTEMPT; touch step$BERTH_ATTEMPT/model')
    assert berth("pull", 1, "--checkpoints").stderr == ""
    berth("retry", 1)
    berth("wait", 1)
    warning = berth("pull", 1, "--checkpoints").stderr
    assert "1 file that these checkpoints of job 1 do not have, such as checkpoints/1/step1/model" in warning


def test_a_backup_has_the_code_of_a_retry(berth, project):
    berth("submit", "--snapshot", "--hold", "sh", "step.sh", cwd=project.top)
    berth("cancel", 1)
    project.write({"step.sh": "echo new\n"})
    berth("retry", 1, "--snapshot", "--host", "nowhere")
    berth("server", "backup", "copy.db")
    berth("server", "stop")
    shutil.rmtree(berth.home / "state")
    (berth.home / "state").mkdir()
    shutil.move(berth.dir / "copy.db", berth.home / "state/berth.db")
    berth("edit", 1, "--host", "any")
    berth("release", 1)
    berth("wait", 1)
    assert berth("logs", 1).stdout == "new\n"


def test_new_code_must_be_of_the_same_checkout(berth, project, scratch):
    other = Checkout(scratch / "other", {"step.sh": "false\n"})
    for top in (project.top, other.top):
        berth("run", "--snapshot", "false", cwd=top, code=1)
    berth("run", "false", cwd=project.top, code=1)
    for verb in ("retry", "rerun"):
        assert "job 2 is from another checkout" in berth(verb, "1-2", "--snapshot", code=2).stderr
    assert "a plain retry" in berth("retry", 3, "--snapshot", code=2).stderr
    assert berth.show(berth("rerun", 3, "--snapshot").stdout.strip())["checkout"] == str(project.top)


def test_rerun_with_dependants_repeats_the_later_stages_only(berth, project):
    save = 'sh step.sh {} | tee "$BERTH_CHECKPOINT_DIR/out"'
    for flags, line in [([], save.format("data")), (["--after", 1, "--sweep", "x=a,b"], save.format("{x} $(cat {parent_dir}/out)")),
                        (["--after-each", "2-3"], save.format("eval-{x}")), (["--after", "4-5"], "cat {parent_dirs}/*/out"),
                        (["--after-any", 6], "echo told"), ([], "echo unrelated")]:
        berth("submit", "--snapshot", *flags, "--shell", line, cwd=project.top)
    berth("wait", "1-8")
    project.write({"step.sh": "echo new $@\n"})
    assert berth("rerun", 3, "--dependants", "--dry-run").stdout == "would be run again: jobs 3,5-7\n"
    assert finish(berth, "rerun", 3, "--dependants", "--snapshot", "--sweep", "x=c,d", "--time", "1h") == {
        9: "new c old data".split(), 10: "new d old data".split(), 11: ["new", "eval-c"], 12: ["new", "eval-d"],
        13: "new eval-c new eval-d old eval-a".split(), 14: ["told"]}
    assert [berth.show(job)["time_limit"] for job in (9, 11)] == [3600, None]
    for job in (1, 4):
        assert "without a parent of its own" in berth("rerun", job, "--dependants", "--sweep", "y=1,2", "--", "{y}", code=2).stderr


def test_rerun_with_a_sweep_makes_each_combination_once(berth):
    finish(berth, "submit", "--sweep", "lr=a,b", "--sweep", "seed=1,2", "echo", "{lr}{seed}")
    assert list(finish(berth, "rerun", "1-4", "--sweep", "seed=4,5").values()) == [["a4"], ["a5"], ["b4"], ["b5"]]
    assert list(finish(berth, "rerun", "4", "--sample", "n=int(7,7)", "--count", 2, "--", "{n}").values()) == [["b2", "7"]] * 2
    assert "its keys are lr, seed" in berth("rerun", 1, "--sweep", "sed=1,2", code=2).stderr
    follower = berth.submit("--after", 2, "true")
    assert f"job {follower} follows job 2" in berth("rerun", "1-2", "--sweep", "seed=4", "--dependants", code=2).stderr
    assert "name one of them" in berth("rerun", "1-2", "--sweep", "seed=2,3", "--resume", code=2).stderr
    berth("run", "--stdin", stdin="echo one\necho two\n")
    assert list(finish(berth, "rerun", "last", "--sweep", "k=x,y", "--", "{k}").values()) == [[line, k] for line in ("one", "two")
                                                                                              for k in "xy"]


@needs_root
@pytest.mark.parametrize("nodes", [1, 2])
def test_resume_begins_with_a_copy_on_any_worker_and_a_retry_goes_on_from_its_own(fleet, nodes):
    berth = fleet.serve()
    join_apart(fleet, "one", "two")
    place = {name: ["--host", name] if nodes == 1 else [] for name in ("one", "two")}
    line = SAVE + '; [ {x} != again ] || ((BERTH_ATTEMPT > 1)) || sleep 600'
    finish(berth, "submit", "--nodes", nodes, *place["one"], "--retries", 1, "--sweep", "x=a,b", "--shell", line)
    assert finish(berth, "rerun", "1-2", "--resume", "--set", "x=c", *place["two"]) == {3: ["a", "c"], 4: ["b", "c"]}
    berth("rerun", 4, "--resume", "--set", "x=again")
    eventually(lambda: "again" in berth("logs", 5).stdout)
    assert "still needs" in berth("rm", 4, code=1).stderr and "has not ended" in berth("rerun", 5, "--resume", code=1).stderr
    berth("requeue", 5) if nodes > 1 else kill_keeper(berth, 5)
    berth("wait", 5)
    berth("pull", "2,5", "--checkpoints")
    assert files_in(berth.dir / "checkpoints") == {"2/model": b"b\n", "5/model": b"b\nc\nagain\nagain\n"}
    assert berth.show(5)["resumed_from"] == 4 and "begins with none" in berth("rerun", 3).stderr


def test_resume_never_passes_for_going_on_when_there_is_nothing(berth):
    finish(berth, "submit", "--count", 2, "--shell", '[ {i} = 0 ] || touch "$BERTH_CHECKPOINT_DIR/model"')
    assert "nothing in the $BERTH_CHECKPOINT_DIR of job 1" in berth("rerun", 1, "--resume", code=1).stderr
    assert "of job 1" in berth("rerun", "1-2", "--resume", "--host", "elsewhere").stderr
    berth("cancel", "3-4")
    finish(berth, "submit", "--sweep", "program=sh", "{program}", "-c", 'touch "$BERTH_CHECKPOINT_DIR/model"')
    [unstarted] = finish(berth, "rerun", "last", "--resume", "--set", "program=/none", code=127)
    copy = Path(berth("path", unstarted).stdout.strip())
    berth("rm", unstarted)
    eventually(lambda: not copy.exists())
    berth("rm", 2)
    assert "which has been removed" in berth("retry", 4, code=1).stderr


@needs_root
def test_parent_dirs_has_every_parent_wherever_it_ran_and_path_says_where_that_is(fleet):
    berth = fleet.serve(local=True, rest=machine(0, name="near"))
    join_apart(fleet, "apart", same_path=True)
    for host in ("apart", "near"):
        finish(berth, "submit", "--host", host, "--sweep", f"x={host}", "--shell",
               SAVE + '; mkdir "$BERTH_CHECKPOINT_DIR/sub"; touch $_/deep')
    for host in ("apart", "near"):
        [found] = finish(berth, "submit", "--host", host, "--after", "1-2", "--env", "ALL={parent_dirs}", "--shell",
                         'cd "$ALL"; cat */model; find -name deep | sort').values()
        assert found == ["apart", "near", "./1/sub/deep", "./2/sub/deep"]
    assert list(finish(berth, "submit", "--after", 1, "--host", "near", "--stdin", stdin="cat {parent_dir}/model").values()) == [["apart"]]
    assert "{parent_dirs}" in berth("submit", "--after", "1-2", "echo", "{parent_dir}").stderr
    here = berth("path", 2)
    assert (Path(here.stdout.strip()) / "model").read_text() == "near\n" and here.stderr == ""
    assert "are on apart; `berth pull 1 --checkpoints`" in berth("path", 1).stderr and not berth.json("path", 1)["is_here"]
    assert Path(berth("path", 1, "--log").stdout.strip()).read_text() == "apart\n"
    assert "no snapshot" in berth("path", 1, "--workspace", code=1).stderr and "left nothing" in berth("path", 3, code=1).stderr


@needs_root
def test_nobody_gets_the_files_of_another_user_or_gives_them_code(berth, as_user, project):
    serve(berth)
    owner, other = as_user(FIRST), as_user(SECOND)
    (owner.dir / "code").mkdir(mode=0o755)
    owner("run", "--snapshot", "false", cwd=owner.dir / "code", code=1)
    for key in ("{parent_dir}", "{parent_dirs}"):
        assert "only of your own jobs" in other("submit", "--after", 1, "ls", key, code=1).stderr
    other("submit", "--after", 1, "ls")
    assert "only of your own jobs" in other("rerun", 2, "--", "{parent_dirs}", code=1).stderr
    berth("run", "--snapshot", "true", cwd=project.top)
    code = {"snapshot": {"digest": berth.show("last")["snapshot"], "top": str(owner.dir / "code"), "real_top": str(owner.dir / "code")}}
    assert b"only its owner gives it new code" in berth.http("POST", "/v1/actions/retry", {"ids": "1", "code": code})[1]

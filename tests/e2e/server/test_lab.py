"""What a lab's admin does: quotas, holds, sharing, and seeing who has what."""
import csv
import datetime
import grp
import subprocess

import pytest

from accounts import ADMIN, FIRST, SECOND, needs_root, serve
from harness import eventually, machine

THIRD = "games"


def quota(user, gpus, rest=""):
    return f'[[quota]]\nuser = "{user}"\nmax_gpus = {gpus}\n{rest}\n'


def running(berth, ids):
    return [job["id"] for job in berth.json("ls", ids, "--state", "running")]


@pytest.mark.parametrize("config, flags", [("", ["--priority", -1]), ('[scheduler]\nreserve_after = "0s"\n', [])])
def test_a_job_that_waits_for_quota_keeps_it_from_those_behind(berth, config, flags):
    berth.configure(machine(8, rest=config + quota("*", 3)))
    berth.occupy("--gpus", 1, "--count", 3)
    berth.submit("--gpus", 9, "true")
    large, small = berth.occupy("--gpus", 3), berth.occupy("--gpus", 1, "--count", 18, *flags)
    berth.open(1, 2)
    berth("wait", 1, 2)
    assert f"kept for job {large}" in berth.why(small)["summary"]
    berth("run", "true")
    berth.open()
    berth("wait", f"{large}-{small + 17}")
    assert berth.launches()[3] == f"{large}.1"


def test_a_short_job_may_use_kept_quota_and_ls_agrees_with_why(berth):
    berth.configure(machine(8, rest='[scheduler]\nreserve_after = "0s"\n' + quota("*", 2, "until = 2999-01-01") + quota("*", 1)
                            + quota("*", 9, "until = 2999-02-01")))
    berth.occupy("--gpus", 1, "--time", "2h")
    large, too_long = berth.occupy("--gpus", 2), berth.occupy("--gpus", 1, "--time", "3h")
    berth("run", "--gpus", 1, "--time", "1h", "true")
    assert f"until 2999-01-02 00:00:00 and holds 1; the rest is kept for job {large}" in berth.why(too_long)["summary"]
    berth("cancel", large)
    berth("workers", "drain", "desk")
    berth.occupy("--gpus", 2, "--count", 2)
    berth("workers", "resume", "desk")
    assert [job["summary"] for job in berth.json("ls", "5-6")] == [berth.why(job)["summary"] for job in (5, 6)]


@needs_root
def test_a_deadline_quota_holds_and_expires_across_a_restart_and_a_change_of_the_clock(berth, as_user, clock):
    day = datetime.date.today() + datetime.timedelta(days=5)
    # Under a negative offset libfaketime puts off a timer that is due at once, so the clock begins ahead.
    clock.set("+2d")
    berth.env.update(clock.env)
    serve(berth, quota("*", 3, "max_running = 5") + quota(FIRST, 1) + quota(FIRST, 6, f"until = {day}") + quota(THIRD, 1, f"until = {day}"),
          count=16)
    first, second, third = as_user(FIRST), as_user(SECOND), as_user(THIRD)
    first.occupy("--gpus", 1.5, "--count", 7)
    second.occupy("--gpus", 0.5, "--count", 7)
    later = third.occupy("--gpus", 2)
    assert running(berth, "1-15") == [1, 2, 3, 4, 8, 9, 10, 11, 12]
    assert f"6 GPUs until {day + datetime.timedelta(days=1)} 00:00:00" in first.why(5)["summary"]
    assert (third.why(later)["verdict"], third.why(later)["reason"]) == ("waiting", "quota")
    assert [(row["user"], row["gpus"], row["max_gpus"], row["max_running"], row["running"], row["waiting"]) for row in second.json("who")] \
        == [(FIRST, 6, 6, 5, 4, 3), (SECOND, 2.5, 3, 5, 5, 2), (THIRD, 0, 1, 5, 0, 1)]
    clock.set("+0d")
    berth.kill_server()
    berth("server", "start")
    first.open(1)
    first.await_launch(5)
    clock.set("+7d")
    third.await_launch(later)
    assert "1 GPUs" in first.why(6)["summary"] and running(berth, "1-7") == [2, 3, 4, 5]


@needs_root
def test_a_locked_hold_stays_and_the_admin_is_named(berth, as_user):
    serve(berth, count=1)
    owner, admin = as_user(FIRST), as_user(ADMIN)
    owner.occupy("--gpus", 1, "--count", 3)
    own = owner.submit("--hold", "true")
    assert "--user NAME" in admin("cancel", "--all").stderr
    assert "only an admin" in owner("hold", 2, "--lock", code=1).stderr
    admin("hold", "2-3")
    owner("hold", 2, "--reason", "mine")
    assert admin.show(2)["held_by"] == ADMIN
    admin("hold", "2-3", "--reason", "the disk is full")
    admin("hold", "2-3", "--lock")
    berth.kill_server()
    berth("server", "start")
    assert "locked" in owner("release", 2, code=1).stderr
    assert "locked" in owner("release", "--all").stderr and owner("wait", own)
    for words in (["hold", 2, "--reason", "mine"], ["edit", 2, "--time", "1h"], ["cancel", 2], ["retry", 2]):
        owner(*words)
    assert f"by {ADMIN} (the disk is full)" in owner("why", 2).stdout and owner.show(2)["locked"]

    assert admin("cancel", "--user", FIRST, "--dry-run").stdout == "would be cancelled: jobs 1-3\n" and owner.state(1) == "running"
    assert "none of" in as_user(SECOND)("cancel", "--host", "desk", code=1).stderr
    assert admin("cancel", "--host", "desk", "--reason", "a reboot").stdout == "cancelled: job 1\n"
    owner("wait", 1, code=125)
    assert all(f"cancelled by {ADMIN}: a reboot" in owner(view, 1).stdout for view in ("why", "show"))
    admin("release", "--user", FIRST)
    owner.await_launch(2)
    assert FIRST in admin("ls", 2).stdout and f"{FIRST}: job 2" in admin("gpus").stdout


@needs_root
def test_share_opens_logs_and_results_to_those_users_and_nothing_else(berth, as_user):
    serve(berth)
    owner, named, member, other = (as_user(name) for name in (FIRST, SECOND, THIRD, "nobody"))
    group = grp.getgrgid(member.user.pw_gid).gr_name
    owner("run", "--share", f"{SECOND}, @{group}", "--env", "KEY=hunter2", "--on-end", "echo $KEY >&2; false", "--shell",
          """echo sesame; echo '{"loss": 7}' > $BERTH_RESULTS; touch $BERTH_CHECKPOINT_DIR/model""")
    eventually(lambda: "hunter2" in owner.notes(1).get("callback_failed", ""))
    owner("wait", owner("rerun", 1).stdout.strip())
    berth.kill_server()
    berth("server", "start")
    by_token = {"BERTH_SERVER": member("token", "create").stdout}
    for reader, env in ((named, {}), (member, {}), (other, by_token)):
        assert reader("logs", 1, 2, env=env).stdout == "sesame\n" * 2 and reader.json("results", 1, env=env)[0]["results"] == {"loss": 7}
        assert "hunter2" not in reader("show", 1, "--json", env=env).stdout
        for words in (["show", 1, "--env"], ["pull", 1, "--checkpoints"], ["rerun", 1], ["retry", 1], ["rm", 1], ["keep", 1]):
            assert f"belongs to {FIRST}" in reader(*words, env=env, code=1).stderr
    assert "--share" in other("logs", 1, code=1).stderr and other.show(1)["results"] is None
    named("logs", 1, env={"BERTH_SERVER": named("token", "create", "--read-only").stdout}, code=1)


def test_a_dry_run_changes_nothing(berth):
    berth("run", "--count", 3, "true")
    berth("keep", 2)
    waiting = berth.submit("--hold", "true")
    before = berth.json("events")
    removal = berth("rm", "1-4", "--dry-run")
    assert removal.stdout == "would be removed: jobs 1,3\n" and "it is kept" in removal.stderr
    assert berth("rerun", "1-3", "--dry-run").stdout == "would be run again: jobs 1-3\n"
    assert "no sweep key" in berth("rerun", 1, "--set", "lr=1", "--dry-run", code=2).stderr
    assert berth.json("cancel", "--all", "--dry-run")["ids"] == str(waiting)
    assert [berth.http("POST", f"/v1/actions/{action}", {"ids": "1", "dry_run": True})[0] for action in ("retry", "hold")] == [200, 400]
    assert berth.json("events") == before and len(berth.json("ls", "1-4")) == 4


def test_host_chooses_what_runs_there_or_is_pinned_to_it(fleet):
    berth = fleet.server
    fleet.serve()
    fleet.join("a", worker='aliases = ["old"]')
    fleet.join("b")
    berth.occupy("--gpus", 1, "--count", 3)
    pinned = berth.occupy("--gpus", 1, "--host", "a")
    on_a = next(job["id"] for job in berth.json("ls", "1-2") if job["worker"] == "a")
    assert [job["id"] for job in berth.json("ls", "--host", "OLD")] == [on_a, pinned]
    assert berth.json("hold", "--host", "a")["ids"] == str(pinned)
    assert berth.json("requeue", "--host", "a")["ids"] == str(on_a)
    berth("edit", pinned, "--host", "b")
    assert pinned in [job["id"] for job in berth.json("ls", "--host", "b")]


def test_preemptible_may_be_a_default(berth):
    berth.configure("[defaults]\npreemptible = true")
    berth("run", "true")
    berth("run", "--no-preemptible", "true")
    berth("run", "--input", "cat", stdin="")
    assert [job["preemptible"] for job in berth.json("ls", "1-3")] == [True, False, False]


@needs_root
def test_outside_use_has_its_user_and_its_start(berth, driver):
    driver.card("GPU-a")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=FIRST) as outsider:
        driver.allocate("GPU-a", outsider.pid, 30)
        job = berth.submit("--gpus", 1, "true")
        process = berth.json("gpus")[0]["foreign"][0]
        age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(process["since"])
        assert process["user"] == FIRST and -2 < age.total_seconds() < 120
        assert all(f"of {FIRST} since 2" in berth(*view).stdout for view in (["gpus"], ["why", job]))
        assert {row["user"]: [use["pid"] for use in row["outside"]] for row in berth.json("who")} == {FIRST: [outsider.pid], "root": []}
        assert "30G on desk:0 since" in berth("who").stdout


def test_idle_time_counts_where_it_fell(berth, driver):
    berth.configure('[worker]\nidle_after = "1s"')
    driver.card("GPU-a")
    job = berth.occupy("--gpus", 1)
    pid = eventually(lambda: berth.show(job)["pid"])
    driver.allocate("GPU-a", pid, 1)
    eventually(lambda: berth.json("who")[0]["idle_gpus"] == 1)
    driver.work("GPU-a", pid, 50)
    eventually(lambda: berth.json("usage", "--since", "2s")[0]["idle_gpu_hours"] == 0)
    assert berth.json("usage")[0]["idle_gpu_hours"] >= 1 / 3600 and berth.json("who")[0]["gpu_utilization"] == 0.5


def test_usage_has_the_share_of_capacity_and_no_idle_time_for_declared_cards(berth):
    berth.configure(machine(4))
    berth.occupy("--gpus", 1, "--project", "=1+1,x")
    eventually(lambda: berth.show(1)["usage"]["cpus"] is not None)
    row, = csv.DictReader(berth("usage", "--csv", "--since", "500ms").stdout.splitlines())
    assert (row["project"], row["idle_gpu_hours"], float(row["capacity_share"])) == ("'=1+1,x", "", pytest.approx(0.25))
    assert berth.json("usage")[0]["idle_gpu_hours"] is None

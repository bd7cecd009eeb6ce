"""A worker that is drained from a time to come, or for a while."""
import datetime

from accounts import ADMIN, FIRST, needs_root, serve
from harness import eventually, machine

SAVES = "trap 'echo saved >> $BERTH_CHECKPOINT_DIR/state; exit 143' TERM; cat $BERTH_CHECKPOINT_DIR/state; "


@needs_root
def test_short_jobs_fill_the_box_before_a_downtime_and_none_is_killed(berth, as_user, clock):
    berth.env.update(clock.env)
    serve(berth, count=4)
    user, admin = as_user(FIRST), as_user(ADMIN)
    endless = user.occupy("--gpus", 1)
    admin("workers", "drain", "desk", "--at", "+10h", "--for", "4h", "--reason", "new driver")
    too_long, unlimited = user.occupy("--gpus", 4, "--time", "10h"), user.occupy("--gpus", 1)
    short = user.occupy("--gpus", 1, "--time", "9h", "--count", 2)
    resumable = user.submit("--gpus", 1, "--preemptible", "--shell", SAVES + user.gated()[2])
    for job in (short, short + 1, resumable):
        user.await_launch(job)
    for offset in ("-3h", "+0h"):
        clock.set(offset)
        berth.kill_server()
        berth("server", "start")
    why = user.why(unlimited)
    assert why["reason"] == user.why(too_long)["reason"] == "downtime"
    assert all(words in why["summary"] for words in ("new driver", "--time under 9h5", "--preemptible"))
    assert "only an admin" in user("edit", short, "--time", "11h", code=1).stderr
    assert "downtime of desk" in admin("edit", short, "--time", "11h").stderr
    user.open(short, short + 1)
    user("wait", short, short + 1)

    emptied = admin.spawn("workers", "drain", "desk", "--at", "+10h", "--for", "4h", "--wait")
    eventually(lambda: [event["kind"] for event in berth.json("events")].count("worker_drain") == 2)
    clock.set("+11h")
    user.await_state(resumable, "queued")
    assert (berth.workers()["desk"]["state"], user.why(unlimited)["reason"]) == ("draining", "draining")
    assert not user.show(endless)["stopping"] and emptied.poll() is None
    user.open(endless)
    assert emptied.wait() == 0
    clock.set("+15h")
    user.await_launch(too_long)
    user.open()
    user("wait", f"1-{resumable}")
    assert [job["attempts"] for job in user.json("ls", f"1-{resumable}")] == [1, 1, 1, 1, 1, 2]
    assert "saved\n" in user("logs", resumable).stdout
    eventually(lambda: berth.workers()["desk"]["drain_reason"] is None)


def test_requeue_moves_a_gang_elsewhere_with_its_checkpoints(fleet):
    berth = fleet.server
    fleet.serve()
    for name in "abc":
        fleet.join(name)
    job = berth.submit("--gpus", 1, "--nodes", 2, "--grace", "1s", "--shell", SAVES + berth.gated()[2])
    # An attempt whose port another program has taken is made again, so the attempts' numbers are not known.
    eventually(lambda: len(berth.launches()) > len(set(berth.launches())))
    leaving = berth.show(job)["nodes"][1]["worker"]
    berth("workers", "drain", leaving, "--at", "+2s", "--requeue", "--wait")
    berth.open()
    berth("wait", job)
    assert leaving not in berth.show(job)["history"][-1]["workers"] and "saved\n" in berth("logs", job).stdout
    assert f"for the downtime of {leaving}" in berth("events").stdout


def test_a_slow_set_up_neither_gets_round_it_nor_brings_the_time_limit_forward(berth):
    (berth.dir / "code").mkdir()
    berth.configure(machine(0))
    flags = ["--snapshot", "--grace", "0s", "--setup"]
    late = berth.submit("--time", "1h", *flags, "sleep 1.5", *berth.gated(), cwd=berth.dir / "code")
    berth("wait", late, "--started")
    began, ends = (datetime.datetime.fromisoformat(time) for time in (berth.show(late)["started_at"], berth.why(late)["estimated_end"]))
    assert (ends - began).total_seconds() >= 3601.5
    berth("cancel", late)
    stuck = berth.submit("--time", "1s", "--preemptible", *flags, berth.gated()[2], "true", cwd=berth.dir / "code")
    berth("workers", "drain", "desk", "--at", "+2s", "--wait")
    assert berth.state(stuck) == "queued"


def test_a_script_with_no_requeue_never_runs_twice(berth):
    berth.configure(machine(0, rest="[defaults]\npreemptible = true"))
    berth("slurm", "sbatch", "--no-requeue", "--wrap", berth.gated()[2])
    berth.await_launch(1)
    berth("workers", "drain", "desk", "--requeue")
    assert not berth.show(1)["stopping"] and not berth.show(1)["preemptible"]


def test_a_worker_that_has_fallen_silent_is_not_called_empty(fleet):
    berth = fleet.server
    fleet.serve('worker_timeout = "2s"')
    fleet.join("a")
    berth.await_launch(berth.occupy())
    fleet.kill("a")
    assert "may still be running" in berth("workers", "drain", "a", "--requeue", "--wait", code=1).stderr
    assert berth.state(1) == "queued"


def test_estimates_know_of_it_and_slips_are_refused(berth):
    berth.configure(machine(1))
    assert "has passed" in berth("workers", "drain", "desk", "--at", "2020-01-01", code=1).stderr
    berth("workers", "drain", "desk", "--for", "0s", code=2)
    berth("workers", "drain", "desk", "--at", "+1h", "--for", "2h")
    job = berth.submit("--gpus", 1, "true")
    assert eventually(lambda: berth.why(job)["estimated_start"]) == berth.workers()["desk"]["down_until"]
    berth("workers", "drain", "desk", "--reason", "broken")
    assert "is drained now" in berth("workers", "drain", "desk", "--at", "+1h", code=1).stderr
    berth("workers", "resume", "desk")
    berth("wait", job)
    berth("workers", "drain", "desk", "--for", "1s")
    berth("run", "true")


def test_the_reason_is_given_while_a_worker_is_away_and_its_last_sighting_is_true(fleet):
    berth = fleet.server
    fleet.serve()
    fleet.join("a")
    fleet.join("b")
    berth("workers", "drain", "a", "--reason", "a fan")
    job = berth.submit("--host", "a", "true")
    before = datetime.datetime.now(datetime.UTC) - datetime.timedelta(milliseconds=1)
    fleet.kill("a")
    berth.await_worker("a", "offline")
    assert berth.why(job)["summary"] == "its only worker, a, is offline: a fan"
    berth.kill_server()
    fleet.kill("b")
    assert berth.workers()["b"]["last_seen"] is None and datetime.datetime.fromisoformat(berth.workers()["a"]["last_seen"]) >= before

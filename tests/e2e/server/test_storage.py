"""Full disks, damaged databases, backups and pruning."""
import json
import shutil
import sqlite3
import subprocess

import pytest

from accounts import needs_root
from harness import BUILD, Berth, eventually, is_alive, machine


@needs_root
def test_a_full_disk_refuses_new_work_loses_nothing_and_recovers(berth, small_disk):
    small_disk("4m")
    berth.configure(machine(1))
    running, queued = berth.occupy("--gpus", 1, then="touch ended; exit 5"), berth.occupy("--gpus", 1)
    eventually(lambda: berth.show(running)["pid"])
    subprocess.run(["dd", "if=/dev/zero", f"of={berth.home}/ballast"], capture_output=True)
    refused = berth("submit", "true", code=1)
    assert "disk is full" in refused.stderr and refused.stdout == ""
    berth.open()
    eventually((berth.dir / "ended").exists)
    eventually(lambda: "disk is full" in berth("server", "status", code=None).stderr)
    (berth.home / "ballast").unlink()
    berth("wait", running, code=5)
    berth("wait", queued)
    assert (berth.submit("true"), sorted(berth.launches())) == (3, ["1.1", "2.1"])


def test_a_failing_sync_refuses_new_work_starts_nothing_and_recovers(berth):
    failing = berth.dir / "failing"
    berth.configure(machine(2))
    berth("server", "start", env={"LD_PRELOAD": str(BUILD / "libfailing_disk.so"), "FAIL_SYNCS_WHILE": str(failing)})
    running = berth.occupy("--gpus", 1, then="exit 5")
    berth("run", "true")  # it leaves an idle keeper, which gets ready for the next launch before that is on disk
    eventually(lambda: berth.show(running)["pid"])
    failing.touch()
    refused = berth("submit", "--gpus", 1, "touch", "ran", code=1)
    assert "I/O error" in refused.stderr and refused.stdout == ""
    berth.open()
    failing.unlink()
    berth("wait", running, code=5)
    assert berth("run", "--shell", "echo $BERTH_JOB_ID").stdout == "3\n"
    berth.kill_server()
    assert len(berth.json("ls", "--all")) == 3 and not (berth.dir / "ran").exists()


def test_jobs_can_be_stopped_here_and_elsewhere_while_nothing_can_be_recorded(berth, fleet):
    failing = berth.dir / "failing"
    berth.env.update(LD_PRELOAD=str(BUILD / "libfailing_disk.so"), FAIL_SYNCS_WHILE=str(failing))
    fleet.serve(local=True, rest=machine()).cap()
    del berth.env["LD_PRELOAD"]
    fleet.join("a")
    jobs = [berth.occupy("--host", host) for host in ("desk", "a", "desk", "a")]
    pids = [eventually(lambda: berth.show(job)["pid"]) for job in jobs]
    held = berth.submit("--hold", "true")
    failing.touch()
    assert "not recorded yet" in berth("cancel", 1).stderr
    assert "none that waits was cancelled" in berth("cancel", 2, held, code=1).stderr
    eventually(lambda: [is_alive(pid) for pid in pids] == [False, False, True, True])
    berth("server", "stop", "--kill")
    eventually(lambda: not any(map(is_alive, pids)))
    failing.unlink()
    assert [berth.await_state(job, "cancelled")["summary"] for job in jobs] == ["it was cancelled"] * 4


def test_a_job_whose_checkpoints_the_disk_does_not_take_has_not_succeeded(berth):
    berth.binary = shutil.copy(berth.binary, berth.dir / "berth")
    subprocess.run(["patchelf", "--add-needed", BUILD / "libfailing_disk.so", berth.binary], check=True)
    berth("run", "--shell", 'cd "$BERTH_CHECKPOINT_DIR"; seq 200 | xargs touch')
    job = berth.submit("--shell", 'mkdir -p "$BERTH_CHECKPOINT_DIR/last/bad-sector"')
    berth("wait", job, code=125)
    assert berth.show(job)["end_reason"] == "lost" and "have not reached the disk" in berth("show", job).stdout


def test_a_database_whose_lock_was_lost_is_opened_again(berth):
    outage = berth.dir / "outage"
    pid = berth.start(machine(), env={"LD_PRELOAD": str(BUILD / "libfailing_disk.so"), "LOSE_LOCKS_WHILE": str(outage)}).pid()
    running = berth.occupy(then="exit 5")
    berth.await_launch(running)
    outage.touch()
    for _ in range(2):
        refused = berth("submit", "true", code=1).stderr
        assert "I/O error" in refused and "full" not in refused
    berth.open()
    outage.unlink()
    eventually(lambda: berth("wait", running, code=None).returncode == 5)
    assert (berth.submit("true"), berth.pid(), berth.launches()) == (2, pid, ["1.1"])


@pytest.mark.parametrize("while_stopped", [False, True])
def test_a_clock_that_jumps_ahead_prunes_nothing_and_time_that_really_passes_does(berth, clock, while_stopped):
    def let_the_server_look():
        berth("server", "reload")
        berth("run", "true")

    berth.start(env=clock.env)
    berth("run", "echo", "kept")
    if while_stopped:
        berth("server", "stop")
    clock.set("+100d")
    berth.start(env=clock.env)
    for day in range(100, 189, 2):
        clock.set(f"+{day}d")
        let_the_server_look()
    assert berth("logs", 1).stdout == "kept\n" and berth.json("events")[0]["seq"] == 1
    for day in (190, 192):
        clock.set(f"+{day}d")
        let_the_server_look()
    eventually(lambda: berth("logs", 1, code=None).returncode == 1)


def test_a_large_history_is_pruned_in_pieces_between_which_the_server_answers(berth):
    berth.start(machine(0))
    berth("submit", "--hold", "--count", 20_000, "true")
    for first in (1, 2):
        berth.http("POST", "/v1/actions/cancel", {"ids": ",".join(map(str, range(first, 20_001, 2)))})
    berth.configure('[server]\nkeep_for = "1ms"')
    berth("server", "reload")
    oldest = set()
    while page := json.loads(berth.http("GET", "/v1/jobs?all&limit=1")[1]):
        oldest.add(page[0]["id"])
    assert len(oldest) > 10


def damage(file):
    with open(file, "r+b") as stream:
        stream.seek(8192)
        stream.write(b"\xff" * 16384)


def make_newer(file):
    with sqlite3.connect(file) as database:
        database.execute("PRAGMA user_version = 99")
    database.close()


@pytest.mark.parametrize("spoil, words", [(damage, "left untouched"), (make_newer, "format 99, from a newer berth"),
                                          (lambda file: file.write_text("not a database" * 99), "left untouched")])
def test_a_database_that_cannot_be_trusted_is_reported_and_left_alone(berth, spoil, words):
    berth("run", "true")
    berth("server", "stop")
    file = berth.home / "state/berth.db"
    spoil(file)
    before = file.read_bytes()
    assert words in berth("ls", code=1).stderr
    assert file.read_bytes() == before


def test_a_backup_taken_while_jobs_run_opens_whole(berth, scratch):
    berth.configure(machine())
    berth("run", "false", code=1)
    berth.occupy()
    berth.submit("--hold", "--stdin", stdin="".join(f"echo {i:0100}\n" for i in range(100_000)))
    berth("server", "backup", "copy.db")
    assert "already exists" in berth("server", "backup", "copy.db", code=1).stderr
    assert [file.name for file in berth.dir.glob("copy*")] == ["copy.db"]
    restored = Berth(scratch / "restored")
    (restored.home / "state").mkdir()
    (berth.dir / "copy.db").rename(restored.home / "state/berth.db")
    try:
        assert (restored.show(1)["exit_code"], restored.show(100_002)["command"][2][-5:]) == (1, "99999")
    finally:
        restored.close()


def test_a_restored_backup_launches_no_attempt_again_and_reuses_no_id(berth):
    berth.configure(machine(2))
    ends, goes_on, waits = (berth.occupy("--gpus", 1) for _ in range(3))
    eventually(lambda: len(berth.launches()) == 2)
    berth("server", "backup", "copy.db")
    berth.open(ends)
    berth.await_launch(waits)
    later = berth.submit("echo", "later")
    berth("wait", ends, later)
    berth("server", "stop")
    (berth.dir / "copy.db").replace(berth.home / "state/berth.db")

    assert "backup" in berth.await_state(ends, "failed")["summary"] and berth.state(goes_on) == "running"
    eventually(lambda: berth.launches().count(f"{waits}.1") == 2)  # the backup cannot know that it had started
    berth.open()
    berth("wait", goes_on, waits)
    berth.kill_server()
    assert berth.submit("true") == 1001 and berth.launches().count(f"{ends}.1") == 1


def test_a_backup_can_be_restored_twice_while_one_of_its_jobs_runs(berth):
    job = berth.occupy("--hold")
    berth("server", "backup", "copy.db")
    for launches in (1, 2):
        berth("server", "stop")
        shutil.copyfile(berth.dir / "copy.db", berth.home / "state/berth.db")
        berth("release", job)
        eventually(lambda: len(berth.launches()) == launches)
    berth.open()
    berth("wait", job)


def test_keep_for_prunes_jobs_logs_and_events_and_the_space_comes_back(berth):
    def size():
        return sum(file.stat().st_size for file in (berth.home / "state").rglob("*") if file.is_file())

    held = berth.submit("--hold", "true")
    berth("run", "--shell", 'seq 500000; touch "$BERTH_CHECKPOINT_DIR/step"')
    berth("cancel", berth("submit", "--hold", "--stdin", stdin="".join(f"echo {i:0100}\n" for i in range(50_000))).stdout)
    assert size() > 8 << 20
    berth.configure('[server]\nkeep_for = "1s"\nkeep_files_for = "1s"')
    berth("server", "reload")
    eventually(lambda: [job["id"] for job in berth.json("ls", "--all")] == [held] and len(berth.json("events")) == 1)
    eventually(lambda: size() < 1 << 20 and not list((berth.home / "checkpoints").glob("*/[!.]*")))
    assert "keep_for" in berth("logs", 2, code=1).stderr
    berth.kill_server()
    assert berth.submit("true") == 50_003


def test_pruning_keeps_an_environment_that_a_later_job_shares(berth):
    berth.configure('[server]\nkeep_for = "1s"')
    for value in "aab":
        berth.submit("--hold", "printenv", "V", env={"V": value})
    berth("cancel", 1)
    eventually(lambda: len(berth.json("ls", "--all")) == 2)
    berth.kill_server()
    assert ["V=a" in berth.json("show", job, "--env")["environment"] for job in (2, 3)] == [True, False]

"""What jobs and cards are measured to do, and what becomes of a job that is idle or over its --mem."""
import json
import os

import pytest

from harness import GIB, MIB, eventually, machine

CARD = "GPU-a"
HOLD = "import sys, time; held = bytearray(b'x') * (int(sys.argv[1]) << 20); print('held'); time.sleep(600)"
FORK = "import os, time; held = bytearray(b'x') * (200 << 20); os.fork(); os.fork(); time.sleep(600)"


def configure(berth, worker="", rest=""):
    berth.configure(f'{rest}\n[worker]\nname = "desk"\ncpus = 64\nidle_after = "2s"\n{worker}')


def start_on_the_card(berth, driver, *flags, percent=0):
    job = berth.occupy(*flags)
    pid = eventually(lambda: berth.show(job)["pid"])
    driver.work(CARD, pid, percent)
    driver.allocate(CARD, pid, 1)
    return job, pid


def usage(berth, job):
    return berth.show(job)["usage"]


def samples(berth, job, query=""):
    return json.loads(berth.http("GET", f"/v1/jobs/{job}/samples{query}")[1])


def await_samples(berth, job, seconds):
    eventually(lambda: sum(point["span"] for point in samples(berth, job)["samples"]) >= seconds)


def test_a_cards_figures_are_shown_and_are_null_where_the_driver_has_none(berth, driver):
    driver.card(CARD)
    driver.card("GPU-b", flags="unmeasured")
    driver.work(CARD, os.getpid(), 80)
    cards = eventually(lambda: (cards := berth.json("gpus"))[0]["utilization"] and cards)
    assert [[card[key] for key in ("utilization", "power_watts", "temperature")] for card in cards] == [[0.8, 290, 70], [None] * 3]
    assert "80% 290W 70C" in berth("gpus").stdout
    metrics = berth.http("GET", "/metrics")[1].decode()
    assert 'berth_card_utilization{worker="desk",card="0"} 0.8' in metrics and 'utilization{worker="desk",card="1"}' not in metrics


def test_an_idle_job_is_noted_stopped_and_counted_beside_a_busy_one(berth, driver):
    configure(berth)
    driver.card(CARD)
    busy, _ = start_on_the_card(berth, driver, "--gpus", 0.25, "--idle-timeout", "10s", percent=90)
    noted, _ = start_on_the_card(berth, driver, "--gpus", 0.25, "--project", "asleep")
    stopped, _ = start_on_the_card(berth, driver, "--gpus", 0.25, "--idle-timeout", "10s", "--retries", 1)

    eventually(lambda: "idle" in berth.notes(noted))
    assert "its cards have been idle" in berth("ls").stdout
    assert (usage(berth, busy)["gpu_utilization"], usage(berth, noted)["gpu_utilization"]) == (0.9, 0)
    berth("wait", stopped, code=125)
    assert (berth.show(stopped)["end_reason"], berth.show(stopped)["attempts"]) == ("idle", 1)
    assert (berth.state(busy), berth.notes(busy), berth.state(noted)) == ("running", {}, "running")

    row = next(row for row in berth.json("usage") if row["project"] == "asleep")
    assert 0.25 * 2 / 3600 <= row["idle_gpu_hours"] <= row["gpu_hours"]
    metrics = berth.http("GET", "/metrics")[1].decode()
    assert 'berth_jobs_failed_total{reason="idle"} 1\n' in metrics and "berth_jobs_idle 1\n" in metrics


def test_the_note_goes_when_the_job_works_again(berth, driver):
    configure(berth)
    driver.card(CARD)
    job, pid = start_on_the_card(berth, driver, "--gpus", 1)
    eventually(lambda: "idle" in berth.notes(job))
    driver.work(CARD, pid, 50)
    eventually(lambda: "idle" not in berth.notes(job))
    berth.open()
    berth("wait", job)
    assert "were idle for" in berth.notes(job)["idle"]


def test_the_servers_timeout_stops_only_jobs_with_cards(berth, driver):
    configure(berth, rest='[scheduler]\njob_idle_timeout = "2s"')
    driver.card(CARD)
    spared = [berth.occupy(), *(berth.occupy("--gpus", 0.25, "--idle-timeout", own) for own in ("1h", "none"))]
    assert berth.await_state(berth.occupy("--gpus", 0.25), "failed")["end_reason"] == "idle"
    assert [(berth.state(job), berth.show(job)["idle_timeout"]) for job in spared] == [("running", limit) for limit in (None, 3600, None)]


def test_a_key_in_the_wrong_section_is_sent_to_the_right_one(berth):
    configure(berth, 'job_idle_timeout = "1h"')
    assert "'job_idle_timeout' in [worker]; it belongs under [scheduler]" in berth("ls", code=1).stderr


@pytest.mark.parametrize("cause", ["no figures", "none by process", "a process of unknown owner", "declared cards"])
def test_a_job_whose_use_is_unknown_is_left_alone(berth, driver, cause):
    configure(berth, '[[worker.card]]\nvram = "40G"' if cause == "declared cards" else "")
    driver.card(CARD, flags={"no figures": "unmeasured", "none by process": "coarse"}.get(cause, "-"))
    neighbour = 5_000_000 if cause == "a process of unknown owner" else os.getpid()
    driver.allocate(CARD, neighbour, 1)
    driver.work(CARD, neighbour, 90)
    berth("server", "start")
    job = berth.submit("--gpus", 0.5, "--idle-timeout", "5s", "--", *berth.gated())
    driver.allocate(CARD, eventually(lambda: berth.show(job)["pid"]), 1)
    await_samples(berth, job, 8)
    assert (berth.state(job), usage(berth, job)["gpu_utilization"], berth.notes(job)) == ("running", None, {})


def test_a_job_over_its_mem_is_marked_and_one_that_gave_none_is_not(berth):
    berth.configure(machine(0))
    over = berth.submit("--mem", "50M", "python3", "-c", HOLD, 100)
    silent = berth.submit("python3", "-c", HOLD, 100)
    eventually(lambda: "over_mem" in berth.notes(over) and (usage(berth, silent)["mem_bytes"] or 0) > 100 * MIB)
    assert "over its claim of 50M" in berth("ls").stdout
    assert (berth.state(over), berth.notes(silent)) == ("running", {})


def test_stop_ends_a_job_over_its_mem_and_counts_neither_cached_files_nor_shared_pages(berth):
    berth.configure(machine(0, 'mem_overuse = "stop"'))
    (berth.dir / "data").write_bytes(os.urandom(MIB) * 300)
    read = "import mmap, time; data = mmap.mmap(0, 0, prot=mmap.PROT_READ); sum(data[::4096]); print('read'); time.sleep(600)"
    reader = berth.submit("--mem", "100M", "sh", "-c", f'exec python3 -c "{read}" <data')
    forker = berth.submit("--mem", "300M", "python3", "-c", FORK)
    result = berth("run", "--mem", "50M", "--retries", 1, "python3", "-c", HOLD, 100, code=125)
    assert result.stderr.count("of memory, over its claim of 50M") == 1 and berth.show(3)["end_reason"] == "mem_exceeded"
    await_samples(berth, forker, 4)
    assert berth("logs", reader).stdout == "read\n" and 200 * MIB < usage(berth, forker)["mem_bytes"] < 300 * MIB
    assert [berth.state(job) for job in (reader, forker)] == ["running"] * 2


def test_show_gives_the_peaks_and_what_to_ask_for_next_time(berth, driver):
    driver.card(CARD)
    program = "import os, time; held = bytearray(b'x') * (300 << 20)\nwhile not os.path.exists('done'): time.sleep(0.05)"
    job = berth.submit("--gpus", 1, "--cpus", 8, "--mem", "2G", "python3", "-c", program)
    driver.allocate(CARD, eventually(lambda: berth.show(job)["pid"]), 10)
    await_samples(berth, job, 5)
    assert usage(berth, job)["silent_for"] >= 4 and samples(berth, job)["samples"][-1]["vram_bytes"] == 10 * GIB
    (berth.dir / "done").touch()
    berth("wait", job)
    assert usage(berth, job)["mem_bytes"] is None and 300 * MIB < usage(berth, job)["peak_mem_bytes"] < 320 * MIB
    assert "--cpus 1 --mem 384M --vram 12G" in berth("show", job).stdout


def test_ls_says_when_a_job_has_been_silent_for_hours(berth):
    job = berth.occupy()
    log = eventually(lambda: list((berth.home / "state/logs").glob("*/1.1.out")))[0]
    os.utime(log, (0, log.stat().st_mtime - 3.5 * 3600))
    eventually(lambda: (usage(berth, job)["silent_for"] or 0) > 3600)
    assert "silent for 3h" in berth("ls").stdout


def test_samples_are_kept_for_each_attempt_across_a_restart_and_from_a_remote_worker(fleet):
    berth = fleet.serve()
    fleet.join("box")
    job = berth.occupy("--retries", 1, then='rm open.1; [ "$BERTH_ATTEMPT" = 2 ]')
    assert samples(berth, berth.submit("--hold", "true")) == {
        "attempt": None, "step": 0, "samples": [], "gpu_utilization": None, "peak_mem_bytes": None, "peak_vram_bytes": None,
        "claimed_mem_bytes": 0, "gpus": []}
    await_samples(berth, job, 2)
    before = samples(berth, job)["samples"][0]
    berth("server", "stop")
    berth("server", "start")
    assert samples(berth, job)["samples"][0] == before and before["mem_bytes"] > 0 and before["gpu_utilization"] is None

    berth.open(job)
    berth.await_launch(job, 2)
    assert (samples(berth, job)["attempt"], samples(berth, job, "?attempt=1")["samples"][0]) == (2, before)
    assert berth.http("GET", f"/v1/jobs/{job}/samples?attempt=3")[0] == 404


def test_doctor_says_whether_jobs_get_cgroups(berth):
    berth.configure(machine(1, "cgroups = false\nconfine_devices = true"))
    assert "cgroups: none, since the config has cgroups = false" in berth("doctor").stdout
    berth("server", "start")
    report = berth("doctor").stdout
    assert "cgroups: none, since the config has cgroups = false" in report and "confine_devices has no effect" in report

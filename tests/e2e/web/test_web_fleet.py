"""What the dashboard says of cards, workers, pools and their use over time."""
import os
import signal

import pytest

from accounts import FIRST, SECOND, needs_root, serve
from browser import PHONE, dashboard_of
from driver import start_with_pid
from harness import eventually, machine
from slurm import SERVER, pool


def free_cards(page, text):
    page.sees('.figure:has-text("wholly free")', text)


def test_a_large_fleet_is_compact_in_natural_order_and_counts_its_free_cards(fleet, page):
    berth = fleet.serve('worker_timeout = "2s"')
    names = [f"gpu{number}" for number in range(1, 21)]
    for name in names:
        fleet.join(name, cards=8)
    berth.occupy("--gpus", 0.1, "--host", "gpu2", "--name", "small")
    page(None, "setViewportSize", PHONE)
    page.visit(dashboard_of(berth))
    free_cards(page, "159 of 160")
    assert page.texts(".worker h3") == names
    assert page('[aria-label="Cards"]', "boundingBox")["height"] < 1.5 * PHONE["height"]
    assert page.value_of("document.documentElement.scrollWidth") == PHONE["width"]
    page('.worker[data-key="gpu2"]', "click")
    page.sees(".holders", f"1 {berth.show(1)['user']} claims 4G")
    assert page("main [title]", "count") == 0

    berth("workers", "drain", "gpu3")
    fleet.kill("gpu4")
    free_cards(page, "143 of 160")
    page.sees('[aria-label="Needs attention"] p', "gpu4: last seen")
    page.sees('[aria-label="Needs attention"] p', "gpu3: it takes no more jobs")
    assert {card["available"] for card in berth.json("gpus") if card["worker"] == "gpu3"} == {False}
    assert "draining" in berth("gpus").stdout


def test_idle_jobs_and_bad_cards_are_named_with_their_causes(berth, driver, page):
    for uuid in ("GPU-a", "GPU-b", "GPU-c", "GPU-d"):
        driver.card(uuid)
    berth.configure('[worker]\nname = "desk"\ncpus = 64\nidle_after = "2s"')
    for card, uuid, percent in [(0, "GPU-a", 0), (1, "GPU-b", 80)]:
        job = berth.occupy("--gpus", 1, "--devices", card, "--project", uuid)
        pid = eventually(lambda: berth.show(job)["pid"])
        driver.allocate(uuid, pid, 1)
        driver.work(uuid, pid, percent)
    eventually(lambda: berth.json("gpus")[1]["utilization"])
    driver.report_error("GPU-c", 48)
    driver.card("GPU-d", flags="lost")
    page.visit(dashboard_of(berth))
    for concern in ("desk: job 1 of", "Xid 48", "desk, card 3: the driver has lost it"):
        page.sees('[aria-label="Needs attention"] p', concern)
    page.sees('.card[data-key="0"]', "idle for")
    page.sees('.card[data-key="1"]', "80% busy")
    page.sees('.card[data-key="3"] .trouble', "lost")
    free_cards(page, "0 of 4")

    berth.open()
    berth("wait", "1-2")
    page.follow("Usage")
    page.sees(".usage td", "GPU-b")
    widths = {project: [page(f'.usage tr:has-text("{project}") i.{kind}', "boundingBox")["width"] for kind in ("working", "idle")]
              for project in ("GPU-a", "GPU-b")}
    assert widths["GPU-a"][1] > 0 == widths["GPU-b"][1] < widths["GPU-b"][0]
    page.sees(".cut", "cards that it leaves untouched count as used")
    for heading, after, order in [("Idle", "Idle ▲", ["GPU-b", "GPU-a"]), ("Idle ▲", "Idle ▼", ["GPU-a", "GPU-b"])]:
        page.follow(heading)
        page.sees(".usage th", after)
        assert page.texts(".usage td:first-child")[1:] == order
    page(".usage td a", "click")
    page.sees(".plain tr", "idle for")
    assert page.texts(".plain .id") == ["1"]


def test_a_slurm_pool_shows_its_cause_its_next_try_and_its_demand_while_paused(berth, slurm, page):
    refused = {"sbatch_args": ["--partition=nope"]}
    berth.configure(SERVER + pool(**refused, tick="2s"))
    berth.submit("--gpus", 1, "--count", 3, "true")
    page.visit(dashboard_of(berth) + "#/pools")
    page.sees(".panel:has([data-state=backoff])", "It tries again in")
    page.sees(".panel .problem", "Invalid partition")
    berth.configure(SERVER + pool(**refused, tick="50ms") + pool("spare", **refused, tick="50ms"))
    berth("server", "reload")
    for name in ("cluster", "spare"):
        page.sees(f'[aria-label="Pool {name}"]:has([data-state=paused])', "Jobs need 3 workers once it is resumed")
    assert [view["demand"] for view in berth.json("pools")] == [3, 3]
    page.sees('[aria-label="Pool spare"]', "Resume it with")
    page.follow("Overview")
    page.sees('[aria-label="Needs attention"] p:has([data-state=paused])', "pool spare")
    page.sees('[aria-label="Cards"]', "A pool rents one")
    viewer = {"BERTH_SERVER": berth("token", "create", "--read-only").stdout.strip()}
    page.visit(berth.spawn("web", env=viewer).stdout.readline().strip() + "#/pools")
    page.sees('[aria-label="Pool spare"]', "An admin can resume it")


def test_a_blocks_height_is_its_share_in_a_fragmented_lane(berth, page):
    berth.configure(machine(1))
    for share, then in [(0.25, "exit 3"), (0.125, "true"), (0.25, "true"), (0.375, "true")]:
        berth.await_launch(berth.occupy("--gpus", share, "--name", f"part-{share}", then=then))
    berth.open(1, 3)
    berth("wait", "1,3", code=3)
    berth.await_launch(berth.occupy("--gpus", 0.5))
    page.visit(dashboard_of(berth) + "#/timeline")
    page.sees('.track a[href^="#/jobs/2?"]', "part-0.125")
    page.sees('.track a.failed[href^="#/jobs/1?"]', "✕")
    page.sees('.track a[href^="#/jobs/3?"]', "✓")
    lane = page(".track", "boundingBox")["height"]
    heights = page.value_of("""[...document.querySelectorAll('.track a[href^="#/jobs/5?"]')].map((strip) => strip.offsetHeight)""")
    assert [height / lane for height in heights] == pytest.approx([0.25, 0.25], abs=0.02)
    month = page.value_of('new Date().toLocaleString([], {month: "short"})')
    assert month in page(".axis", "innerText")
    assert all(fact in page('.plain tr:has(a:text-is("1"))', "innerText") for fact in (month, berth.show(1)["history"][0]["outcome"]))


def test_the_timeline_counts_only_jobs_with_cards_says_where_it_is_cut_and_keeps_its_axis(berth, page):
    berth.configure(machine(40))
    berth("run", "--gpus", 1, "--name", "early", "true")
    berth("wait", berth("submit", "--count", 2050, "true").stdout.strip())
    page.visit(dashboard_of(berth) + "#/timeline?since=7d")
    page.sees(".plain", "early")
    assert page(".cut", "count") == 0
    page(".lane >> nth=-1", "scrollIntoViewIfNeeded")
    assert page.value_of("scrollY") > 200 and 0 < page(".axis", "boundingBox")["y"] < 100

    berth("wait", berth("submit", "--gpus", 1, "--count", 2050, "true").stdout.strip())
    page(None, "reload")
    page.sees(".cut", "reaches back only to")


def test_a_drain_raises_no_alarm_and_hides_none(fleet, driver, page):
    berth = fleet.serve()
    for number in range(24):
        driver.card(f"GPU-{number}")
    real_cards = {name: berth.env[name] for name in ("FAKE_NVML", "LD_LIBRARY_PATH")}
    for first, name in zip((0, 8, 16), "abc"):
        fleet.join(name, cards=0, worker=f"devices = {list(range(first, first + 8))}", env=real_cards)
    berth("workers", "drain", "a")
    berth("workers", "set", "b", "--gpu", "off")
    eventually(lambda: all("let go" in (berth.workers()[name]["driver_trouble"] or "") for name in "ab"))
    # The driver tells only of errors that come after the worker has begun to listen.
    eventually(lambda: driver.report_error("GPU-23", 79) or berth.json("gpus")[23]["health"] == "unhealthy")
    page.visit(dashboard_of(berth))
    page.sees('[aria-label="Needs attention"] p', "Xid 79")
    assert page.texts('[aria-label="Needs attention"] .pill') == ["unhealthy", "draining"]
    assert page.texts(".tile.troubled") == ["unhealthy"]


def test_last_seen_is_when_a_worker_last_spoke_by_the_servers_clock(fleet, page):
    berth = fleet.serve('worker_timeout = "3s"')
    worker = fleet.join("far")
    page(None, "addInitScript", "const real = Date.now; Date.now = () => real() + 5 * 3600_000;")
    page.visit(dashboard_of(berth))
    page.sees(".worker h3", "far")
    os.kill(worker.pid, signal.SIGSTOP)
    try:
        page.sees('[aria-label="Needs attention"] p', "last seen")
        assert int(page('[aria-label="Needs attention"] p', "innerText").split("last seen ")[1].removesuffix("s ago")) >= 2
    finally:
        os.kill(worker.pid, signal.SIGCONT)


@needs_root
def test_a_card_that_is_kept_for_someone_is_not_free_and_a_tile_names_all_who_use_it(berth, as_user, driver, page):
    for number in range(17):
        driver.card(f"GPU-{number}")
    serve(berth, '[scheduler]\nreserve_after = "0s"', count=0)
    first, second = as_user(FIRST), as_user(SECOND)
    for user in (first, second):
        start_with_pid(user, "--gpus", 0.25, "--devices", 0)
    driver.allocate("GPU-0", os.getpid(), 2)
    own_machine = as_user(FIRST, home=None).configure(machine(2, name="own"))
    own_machine.spawn("worker", env={"BERTH_JOIN": berth("join-token", "--user", FIRST).stdout})
    berth.await_worker("own")
    page(None, "setViewportSize", PHONE)
    page.visit(dashboard_of(second))
    free_cards(page, "16 of 19")
    page.sees(".tile", f"only {FIRST}")
    page(f'.tile:text-is("{FIRST}, {SECOND}, outside")', "waitFor")
    assert page.value_of('[...document.querySelectorAll(".tile")].every((tile) => tile.scrollWidth <= tile.clientWidth)')
    assert [card["is_free"] for card in first.json("gpus") if card["worker"] == "own"] == [True, True]
    second.occupy("--gpus", 4, "--devices", "0,1,2,3", "--host", "desk")
    free_cards(page, "13 of 19")
    page.sees(".tile", "reserved")
    page.sees(".shares", f"{SECOND} 0.25 cards, 1 job waiting")


def test_the_timeline_marks_what_ended_badly_shows_short_jobs_and_filters_a_week(fleet, clock, page):
    berth = fleet.server
    berth.env.update(clock.env)
    fleet.serve('worker_timeout = "2s"', rest=machine(1), local=True)
    berth("run", "--gpus", 1, "--name", "blink", "true")
    berth("run", "--gpus", 1, "--time", "1s", *berth.gated(), code=124)
    fleet.join("far")
    berth.await_launch(berth.occupy("--gpus", 1, "--host", "far"))
    fleet.kill("far")
    berth("wait", 3, code=125)
    berth("cancel", start_with_pid(berth, "--gpus", 1)[0])
    berth("wait", 4, code=125)
    clock.set("+6d")
    page.visit(dashboard_of(berth) + "#/timeline?since=7d")
    page.sees(".plain", "blink")
    assert sorted(page.value_of('[...document.querySelectorAll(".track .failed")].map((block) => block.ariaLabel[4])')) == ["2", "3"]
    assert page('.track a.brief[href^="#/jobs/1?"]', "boundingBox")["width"] >= 4
    page.follow("failed")
    page.lacks('.plain .id:text-is("1")')
    assert page.texts(".plain .id") == ["3", "2"]
    page('[aria-label="Filter"]', "fill", "FAR")
    page.lacks('.plain .id:text-is("2")')
    assert page.texts(".lane .label") == ["far 0"]


def test_the_timeline_draws_estimates_and_downtime_ahead(berth, page):
    berth.configure(machine(1))
    berth.occupy("--gpus", 1, "--time", "1h")
    berth.occupy("--gpus", 1, "--time", "2h")
    berth("workers", "drain", "desk", "--at", "+2h", "--for", "1h", "--reason", "new driver")
    page.visit(dashboard_of(berth) + "#/timeline?since=6h")
    page.sees(".track .down", "new driver")
    page.sees('.track .expected[href="#/jobs/2"]')
    track = page(".track", "boundingBox")

    def hours(selector):
        box = page(selector, "boundingBox")
        return [5 * (edge - track["x"]) / track["width"] for edge in (box["x"], box["x"] + box["width"])]
    assert hours('.expected[href^="#/jobs/1?"]') + hours(".down") + hours('.expected[href="#/jobs/2"]') == pytest.approx(
        [0, 1, 2, 3, 3, 5], abs=0.05)
    assert page.texts(".plain .id") == ["1"]

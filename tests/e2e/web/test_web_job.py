"""A job's page says only what is so of the attempt and the node that it shows."""
import json

from browser import dashboard_of
from disks import join_apart
from harness import GIB, ROOT, eventually, machine


def plotted(page, title):
    return json.loads(page(f'div:has(> h3:text-is("{title}")) data-plot', "getAttribute", "data-plot"))["series"]


def use_of(berth, node=0):
    return json.loads(berth.http("GET", f"/v1/jobs/1/samples?node={node}")[1])


def test_each_attempt_has_its_own_plots_and_claim_with_a_gap_for_an_outage(berth, driver, page):
    driver.card("GPU-a")

    def use_the_card(attempt, gib):
        berth.await_launch(1, attempt)
        pid = eventually(lambda: berth.show(1)["pid"])
        driver.allocate("GPU-a", pid, gib)
        driver.work("GPU-a", pid, 50)
        eventually(lambda: any(point["vram_bytes"] == gib * GIB for point in use_of(berth)["samples"]))
        return pid
    berth.occupy("--vram", "10G", "--mem", "1G", then=f"rm {berth.dir}/open.1; exit 1")
    driver.free("GPU-a", use_the_card(1, 8))
    berth.open(1)
    berth("wait", 1, code=1)
    berth("retry", 1, "--vram", "30G", "--mem", "2G")
    use_the_card(2, 20)
    page.visit(dashboard_of(berth) + "#/jobs/1?attempt=1")
    for attempt, captions in [(1, ["up to 8G and claimed 10G", "and claimed 1G"]), (2, ["up to 20G and claimed 30G", "and claimed 2G"])]:
        page(f'nav[aria-label="attempt"] a:text-is("{attempt}")', "click")
        for caption in [*captions, "% on average"]:
            page.sees("figcaption", caption)
    used, claimed = plotted(page, "GPU memory")
    assert 8 not in used["y"] and claimed["y"] == [30, 30]

    berth("server", "stop")
    page(r"#problem:text-matches('is ([89]|\\d\\d)s old')", "waitFor")
    before = plotted(page, "GPU memory")[0]
    berth("server", "start")

    def since_the_outage():
        line = plotted(page, "GPU memory")[0]
        return [value for time, value in zip(line["x"], line["y"]) if time > before["x"][-1] + 4000]
    assert eventually(lambda: 20 in since_the_outage() and since_the_outage())[0] is None


def test_peaks_outlast_a_crash_of_the_server(berth, driver, page):
    driver.card("GPU-a")
    holds_memory = f"import os, time\nheld = b'x' * (300 << 20)\nwhile not os.path.exists('{berth.dir}/shrink'): time.sleep(0.05)"
    job = berth.submit("--gpus", 1, "sh", "-c", 'python3 -c "$0"; exec "$@"', holds_memory, *berth.gated())
    pid = eventually(lambda: berth.show(job)["pid"])
    driver.allocate("GPU-a", pid, 14)
    eventually(lambda: (view := berth.show(job))["peak_vram_bytes"] == 14 * GIB and (view["usage"]["peak_mem_bytes"] or 0) > 300 << 20)
    berth.kill_server()
    driver.allocate("GPU-a", pid, 4)
    (berth.dir / "shrink").touch()
    berth.await_launch(job)
    berth("server", "start")
    page.visit(dashboard_of(berth) + f"#/jobs/{job}")
    page.sees('[aria-label="Use"]', "It used up to 14G")
    page(r'[aria-label="Use"] :text-matches("It used up to [23]\\d\\d(\\.\\d)?M")', "waitFor")


def test_an_earlier_attempt_is_named_as_such_and_a_retry_leaves_it(berth, page):
    berth.configure(machine(1))
    berth("run", "--gpus", 1, "--retries", 1, "--shell", "echo try $BERTH_ATTEMPT; [ $BERTH_ATTEMPT = 3 ]", code=1)
    page.visit(dashboard_of(berth) + "#/timeline")
    page('.track a[href$="attempt=1"]', "dispatchEvent", "click")
    page.sees("job-log", "try 1")
    page.sees(".part .note", "attempt 1 of 2, which is not the latest")
    page.click("Retry job 1")
    page.sees(".job-head", "succeeded")
    page.sees("job-log", "try 3")
    assert page(".part .note", "count") == 0


def test_a_failed_gang_opens_on_the_rank_that_failed_and_its_plots_follow(fleet, page):
    berth = fleet.serve()
    for name in "ab":
        fleet.join(name)
    grows = "python3 -c 'import os, time\nheld = b\"x\" * (200 << 20)\nwhile not os.path.exists(\"open.all\"): time.sleep(0.05)'"
    berth.submit("--nodes", 2, "--gpus", 1, "--shell", f"[ $BERTH_NODE_RANK = 0 ] && exec sleep 600; {grows}; echo broken; exit 1")
    eventually(lambda: (use_of(berth, node=1).get("peak_mem_bytes") or 0) > 200 << 20)
    berth.open()
    berth("wait", 1, code=1)
    page.visit(dashboard_of(berth) + "#/jobs/1")
    page.sees("job-log", "broken")
    page(r'[aria-label="Use"]:has-text("node 1") :text-matches("It used up to 2\\d\\d")', "waitFor")
    page('nav[aria-label="node"] a:text-is("0")', "click")
    page.sees('[aria-label="Use"]', "node 0")


def test_paths_name_only_checkpoints_that_exist_with_their_machine(fleet, page):
    berth = fleet.serve()
    join_apart(fleet, "far")
    berth("run", "true")
    berth("run", "--shell", "echo weights > $BERTH_CHECKPOINT_DIR/model")
    url = dashboard_of(berth)
    page.visit(url + "#/jobs/2")
    copy, = eventually(lambda: berth.show(2)["checkpoints"])
    page.sees('[aria-label="Paths"]', f"{copy['path']} on far")
    page.visit(url + "#/jobs/1")
    page.sees("h1", "1 true")
    assert "Checkpoints" not in page('[aria-label="Paths"]', "innerText")


def test_a_service_and_its_clients_lead_to_each_other(berth, page):
    berth.configure(machine(1))
    serves = f"until [ -e open.1 ]; do sleep 0.05; done; exec python3 {ROOT}/tests/programs/model_server.py 0 127.0.0.1"
    service = berth.submit("--ready", "tcp", "--shell", serves)
    berth.occupy("--needs", service, "--count", 3)
    page.visit(dashboard_of(berth) + f"#/jobs/{service}")
    page.sees(".job-head .pill", "not ready")
    berth.open(service)
    page('.job-head .pill:text-is("ready")', "waitFor")
    page.follow("2-4")
    page.follow("3")
    page.sees('[aria-label="Details"] dt', "Service")
    page('[aria-label="Details"] a:text-is("1")', "click")
    page.sees('[aria-label="Details"] dt', "Clients")

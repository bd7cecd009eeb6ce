"""A log in the dashboard looks as it does in a terminal."""
import subprocess
from urllib.request import urlopen

from browser import dashboard_of
from harness import eventually

NESTED_BARS = r"""#!/usr/bin/python3
from tqdm import tqdm
for epoch in tqdm(range(3), desc="epoch", mininterval=0, colour="green"):
    for step in tqdm(range(40), desc="step", mininterval=0, leave=epoch == 2):
        pass
    tqdm.write(f"epoch {epoch} done")
print("\033[1;31mred\033[0m, 损失 \033[38;5;46mgreen\033[0m typo\b\b\b\bfine\ndebris\033[2K\rclean\nEND")
"""


def lines_of(page):
    return page("job-log > :not(.cut) > div", "allTextContents")


def in_tmux(berth, output):
    """The lines that a real terminal leaves of it."""
    (berth.dir / "output").write_bytes(output)

    def tmux(*args):
        return subprocess.run(["tmux", "-u", "-S", berth.dir / "tmux", *args], env=berth.env, capture_output=True, text=True).stdout
    tmux("new-session", "-d", "-x", "200", "-y", "50", f"cat {berth.dir}/output; cat")
    try:
        return eventually(lambda: "END" in (screen := tmux("capture-pane", "-p")) and screen).rstrip().splitlines()
    finally:
        tmux("kill-server")


def download(page, url):
    with urlopen(url + page("a[download]", "getAttribute", "href")) as response:
        assert response.headers["content-disposition"].startswith("attachment")
        return response.read()


def test_nested_tqdm_bars_from_a_remote_worker_look_as_in_tmux(fleet, page):
    berth = fleet.serve()
    fleet.join("far")
    berth("wait", berth.submit(berth.script("train", NESTED_BARS)))  # Only a submitted job has one pipe, and so an exact order.
    url = dashboard_of(berth)
    page.visit(url + "#/jobs/1")
    page.sees("job-log", "END")
    output = download(page, url)
    assert output.count(b"\n") > 100
    shown = [line.rstrip("\n") for line in lines_of(page)]
    assert shown == in_tmux(berth, output)
    assert len(shown) < 10 and shown[-3:] == ["red, 损失 green fine", "clean", "END"]
    colours = page.value_of('[...document.querySelectorAll("job-log span")].map((span) => [span.textContent, span.style.color])')
    assert ["red", "var(--ansi-1)"] in colours and ["green", "rgb(0, 255, 0)"] in colours


def test_nested_bars_keep_their_printed_lines_after_thousands_of_redraws(berth, page):
    berth("wait", berth.submit(berth.script("train", NESTED_BARS.replace("range(40)", "range(4000)"))))
    url = dashboard_of(berth)
    page.visit(url + "#/jobs/1")
    page.sees("job-log", "END")
    assert [line.rstrip("\n") for line in lines_of(page)] == in_tmux(berth, download(page, url))
    assert page("job-log .cut", "isHidden") and "epoch 0 done" in "".join(lines_of(page))
    assert len(berth("logs", 1, "--tail", 10, text=False).stdout.split(b"\n")) == 11


def test_a_log_that_was_cut_does_not_promise_all_of_it(berth, page):
    berth("wait", berth.submit("--max-log", "1M", "seq", 1_000_000))
    page.visit(dashboard_of(berth) + "#/jobs/1")
    page.sees("job-log .cut", "The download has all that was kept")
    page.sees(".job-head .note", "was cut from the middle of its log")


def test_a_long_log_loses_only_its_oldest_lines_says_so_and_downloads_whole(berth, page):
    job = berth.submit("sh", "-c", 'seq -f %0249g 4995; exec "$@"', "sh", *berth.gated("seq -f %0249g 4996 5007"))
    url = dashboard_of(berth)
    page.visit(url + f"#/jobs/{job}")
    page("job-log > div:last-child > div:has-text('04995')", "waitFor")
    assert len(lines_of(page)) == 4995 and page("job-log .cut", "isHidden")
    berth.open(job)
    page("job-log > div:last-child > div:has-text('05007')", "waitFor")
    assert [int(line) for line in lines_of(page)] == list(range(8, 5008))
    page.sees("job-log .cut", "Earlier output is left out")
    page(None, "reload")
    page.sees("job-log .cut", "Earlier output is left out")
    assert [int(line) for line in download(page, url).split()] == list(range(1, 5008))


def test_every_attempt_and_node_can_be_read_and_downloaded(fleet, page):
    berth = fleet.serve()
    for name in "ab":
        fleet.join(name)
    berth("run", "--nodes", 2, "--gpus", 1, "--shell", "echo attempt $BERTH_ATTEMPT on node $BERTH_NODE_RANK")
    berth("retry", 1)
    berth("wait", 1)
    url = dashboard_of(berth)
    page.visit(url + "#/jobs/1")
    page.sees("job-log", "attempt 2 on node 0")
    for choice, text in [("node", "attempt 2 on node 1\n"), ("attempt", "attempt 1 on node 1\n")]:
        page(f'nav[aria-label="{choice}"] a:text-is("1")', "click")
        page.sees("job-log", text.strip())
        assert lines_of(page) == [text] and download(page, url).decode() == text
    assert sorted(page.texts('[aria-label="Nodes"] td:nth-child(2)')) == ["a, card 0", "b, card 0"]
    assert berth.http("GET", "/v1/jobs/1/log?attempt=3")[0] == 404


def test_codes_that_repeat_a_step_billions_of_times_do_not_freeze_the_page(berth, page):
    berth("run", "printf", "".join(rf"x\033[2000000000{final}" for final in "STLMIZb") + "END")
    page.visit(dashboard_of(berth) + "#/jobs/1")
    page.sees("job-log", "xxxxxxxEND")

"""The dashboard in Chromium, on a server with 160 cards and 100,000 separate submissions."""
import contextlib
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from common import BINARY, Berth, private_berth, scratch
from crowded import MANY, submit_separately

WORKERS, CARDS = 20, 8
SWEEP = ("--sweep", "lr=" + ",".join(f"{step}e-4" for step in range(1, 41)), "--sweep", "seed=" + ",".join(map(str, range(25))))
WATCH_SECONDS = 20
# Each view's address, and what is on the page once it has appeared. Jobs 1-1000 are a sweep, 1001-1160 run, and 1161-1360 have curves.
VIEWS = {"Overview": ("", ".tile"), "Queue": ("queue", ".jobs"), "Queue, running": ("queue?state=running", ".panel"),
         "Queue, failed": ("queue?state=failed", ".panel"), "Search": ("queue?search=nothing", ".panel"),
         "Timeline": ("timeline?since=7d", ".track"), "Pools": ("pools", ".panel"), "Approvals": ("approvals", ".panel"),
         "Usage": ("usage", ".usage"), "A batch": ("jobs/1-1000", "data-plot"), "A running job": ("jobs/1001", "job-log>div>div"),
         "A waiting job": ("jobs/50000", ".blockers"), "200 curves": ("jobs/1161-1360", "[aria-label=Curves]>div>figure")}
REPORTS = """awk 'BEGIN { for (n = 1; n <= 1000; ++n)
    printf "{\\"step\\": %d, \\"loss\\": %.5f}\\n", n, {i} / 200 + 1 / n }' > $BERTH_RESULTS"""


@contextlib.contextmanager
def ending(process: "subprocess.Popen[str]") -> Iterator["subprocess.Popen[str]"]:
    with process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def crowded_fleet() -> Iterator[Berth]:
    with contextlib.ExitStack() as workers, private_berth('[server]\nlisten = "127.0.0.1:0"\nlocal_worker = false') as berth:
        token = berth("join-token")
        for number in range(WORKERS):
            host = Berth(workers.enter_context(scratch()), "[worker]\ncpus = 64\n" + '[[worker.card]]\nvram = "40G"\n' * CARDS, BINARY)
            workers.enter_context(ending(subprocess.Popen([BINARY, "worker", "--name", f"gpu{number}"], text=True,
                                                          env={**host.env, "BERTH_JOIN": token}, stderr=subprocess.DEVNULL)))
        while len(berth.json("workers")) < WORKERS:
            time.sleep(0.2)
        berth("wait", berth("submit", "--gpus", 1, *SWEEP, "--shell", """echo '{"loss": {seed}}' > $BERTH_RESULTS # {lr}"""))
        berth("submit", "--gpus", 1, "--shell", "while echo a line of its log; do sleep 0.02; done")
        for _ in range(WORKERS * CARDS - 1):
            berth("submit", "--gpus", 1, "sleep", 3600)
        berth("wait", berth("submit", "--count", 200, "--shell", REPORTS))
        submit_separately(berth, MANY)
        yield berth


def run() -> None:
    with (crowded_fleet() as berth,
          ending(subprocess.Popen([BINARY, "web"], env=berth.env, stdout=subprocess.PIPE, text=True)) as web,
          subprocess.Popen(["node", Path(__file__).with_suffix(".mjs"), str(shutil.which("chromium"))], text=True,
                           stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser):
        assert web.stdout and browser.stdout
        url, replies = web.stdout.readline().strip(), browser.stdout

        def load_page(address: str, selector: str) -> list[float]:
            print(f"{url}#/{address} {selector}", file=browser.stdin, flush=True)
            return [float(time) for time in replies.readline().split()]

        without_a_page = berth.load_over(WATCH_SECONDS)
        print(f"With no page open, the server takes {100 * without_a_page:.2f}% of a core.")
        print("Each view appears, as the median and the longest of 5 loads; is whole, as the median; and adds this while it is open")
        for name, (address, selector) in VIEWS.items():
            appeared, whole = zip(*(load_page(address, selector) for _ in range(5)))
            time.sleep(2)
            load = berth.load_over(WATCH_SECONDS) - without_a_page
            print(f"  {name:16} {statistics.median(appeared):6.0f} ms {max(appeared):6.0f} ms {statistics.median(whole):6.0f} ms "
                  f"{100 * load:6.2f}%", flush=True)

"""A server under many separate submissions, log followers and running jobs."""
import contextlib
import http.client
import json
import random
import resource
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from common import Berth, compare, private_berth, timed

FEW, MANY = 1000, 100_000
MACHINE = '[worker]\ncpus = 8\n[[worker.card]]\nvram = "40G"\n'
# Its backend takes every order, and none of them ever starts.
POOL = ('[server]\nlisten = "127.0.0.1:0"\n[[pool]]\nname = "cluster"\nbackend = "command"\nmax_workers = 8\ngpus = 1\nvram = "40G"\n'
        'submit_command = ["echo", "1"]\nlist_command = ["true"]\ncancel_command = ["true"]\n')


class Connection(http.client.HTTPConnection):
    """To a server's socket, for loads that would take too long to build up through the command line."""

    def __init__(self, berth: Berth) -> None:
        super().__init__("berth")
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(str(berth.home / "berth.sock"))

    def exchange(self, method: str, path: str, body: object = None) -> Any:
        self.request(method, path, None if body is None else json.dumps(body))
        response = self.getresponse()
        reply = json.loads(response.read())
        if response.status != 200:
            raise RuntimeError(reply["error"])
        return reply


def distinct_request(number: int) -> dict[str, str]:
    chance = random.Random(number)
    return {"vram": f"{1024 * 1024 + 97 * number}K", "time": f"{600 + chance.randrange(100_000)}s",
            "priority": str(-chance.randrange(1000))}


def submit_separately(berth: Berth, count: int, **members: object) -> None:
    def submit_some(numbers: range) -> None:
        with contextlib.closing(Connection(berth)) as connection:
            for number in numbers:
                connection.exchange("POST", "/v1/jobs", {"command": ["/bin/true"], "cwd": "/", "resources": distinct_request(number),
                                                         **members})
    with ThreadPoolExecutor() as threads:
        list(threads.map(submit_some, [range(first, count, 4) for first in range(4)]))


@contextlib.contextmanager
def queue_of(count: int, config: str) -> Iterator[Berth]:
    with private_berth(config) as berth:
        berth("submit", "--gpus", 1, "sleep", 3600)
        submit_separately(berth, count)
        yield berth


def compare_long_queues(config: str, title: str) -> None:
    with queue_of(FEW, config) as short, queue_of(MANY, config) as long:
        numbers = iter(range(MANY, 2 * MANY))

        def submit(berth: Berth) -> None:
            berth("submit", *(f"--{flag}={value}" for flag, value in distinct_request(next(numbers)).items()), "/bin/true")

        actions: dict[str, Callable[[Berth], object]] = {
            "A submit": submit, "An unrelated job, from submit to end": lambda berth: berth("run", "/bin/true"),
            "why": lambda berth: berth("why", FEW // 2), "ls": lambda berth: berth("ls")}
        for name, action in actions.items():
            compare(f"{name}, {title}", 51, {f"{count:,} queued": partial(timed, partial(action, berth))
                                             for count, berth in ((FEW, short), (MANY, long))})
        peak = long.process_status("VmHWM")
        long("server", "stop")
        seconds = timed(lambda: long("why", FEW // 2))
        peak = max(peak, long.process_status("VmHWM"))
        print(f"With {MANY:,} queued, {title}, the server's peak is {peak / 1024:.0f} MB, and it restarts in {seconds:.2f} s.")


def measure_idle_followers(count: int = 2000, jobs: int = 100) -> None:
    with private_berth(f"[worker]\ncpus = {jobs}") as berth, contextlib.ExitStack() as stack:
        berth("submit", "--count", jobs, "sleep", 3600)
        followers = [stack.enter_context(contextlib.closing(Connection(berth))) for _ in range(count)]
        for number, follower in enumerate(followers):
            follower.request("GET", f"/v1/jobs/{1 + number % jobs}/log?wait=50s")
        time.sleep(3)
        print(f"{count:,} idle followers of {jobs} logs cost the server {100 * berth.load_over(30):.2f}% of a core.")


def time_to_cancel(count: int) -> float:
    with private_berth("[worker]\ncpus = 1") as berth:
        ids = berth("submit", "--cpus", 0, "--count", count, "sleep", 3600)
        while not all(job["pid"] for job in berth.json("ls", ids)):
            time.sleep(0.2)
        with contextlib.closing(Connection(berth)) as connection:
            return timed(lambda: (connection.exchange("POST", "/v1/actions/cancel", {"ids": ids}),
                                  connection.exchange("GET", f"/v1/progress?ids={ids}&wait=60s")))


def measure_pruning() -> None:
    with private_berth(MACHINE) as berth:
        submit_separately(berth, MANY, hold=True)
        berth("cancel", "--all")
        (berth.home / "config.toml").write_text(MACHINE + '[server]\nkeep_for = "1s"')
        time.sleep(1)
        berth("server", "reload")
        delays: list[float] = []
        with contextlib.closing(Connection(berth)) as connection:
            while connection.exchange("GET", "/v1/queue?all&limit=1")["rows"]:
                delays.append(timed(lambda: connection.exchange("GET", "/v1/server")))
        print(f"While {MANY:,} submissions are pruned, a request takes {1000 * statistics.median(delays):.1f} ms, "
              f"and at most {1000 * max(delays):.0f} ms.")


def run() -> None:
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    compare_long_queues(MACHINE, "without a pool")
    compare_long_queues(POOL + MACHINE, "with a pool")
    measure_idle_followers()
    compare("Cancelling running jobs, until all have ended", 3,
            {f"{count:,} jobs": partial(time_to_cancel, count) for count in (200, 2000)})
    measure_pruning()

"""Every command that reads or changes many jobs, at one size and at ten times that, while another client asks away."""
import http.client
import json
import multiprocessing
import os
import socket
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import NamedTuple

from common import Berth, private_berth
from scale import ONE_CARD, fill_the_card

SMALL, ROUNDS = 2000, int(os.environ.get("ROUNDS", 3))
Step = tuple[str, Callable[[], int]]  # The function gives the client's peak memory in K, or 0 if that is this process.


class Cost(NamedTuple):
    seconds: float
    memory: float
    longest_wait: float


class Api(http.client.HTTPConnection):
    def __init__(self, berth: Berth) -> None:
        super().__init__("berth")
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(str(berth.home / "berth.sock"))

    def ask(self, path: str, body: object = None) -> str | None:
        self.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body))
        response = self.getresponse()
        text = response.read()
        assert response.status == 200, text[:500]
        return response.headers["berth-next"]


def keep_asking(berth: Berth, orders: Connection) -> None:
    api, longest = Api(berth), 0.0
    while True:
        start = time.perf_counter()
        api.ask("/v1/jobs/1/why")
        longest = max(longest, time.perf_counter() - start)
        if orders.poll(0.003):
            orders.recv()
            orders.send(longest)
            longest = 0.0


def command(berth: Berth, *args: object, stdin: str = "", code: int = 0) -> Callable[[], int]:
    def run() -> int:
        # A child of this process would inherit its peak.
        argv = ["/usr/bin/time", "-qf", "%M", berth.binary, *map(str, args)]
        result = subprocess.run(argv, env=berth.env, input=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        assert result.returncode == code, result.stderr[:500]
        return int(result.stderr.split()[-1])
    return run


def tool(berth: Berth, name: str, **arguments: object) -> Callable[[], int]:
    def run() -> int:
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        result = subprocess.run(["/usr/bin/time", "-qf", "%M", berth.binary, "mcp"], env=berth.env, input=json.dumps(call),
                                capture_output=True, text=True)
        assert not json.loads(result.stdout)["result"]["isError"], result.stdout[:500]
        return int(result.stderr.split()[-1])
    return run


def route(berth: Berth, path: str, body: object = None) -> Callable[[], int]:
    def run() -> int:
        api = Api(berth)
        following = api.ask(path, body)
        while following and (after := api.ask(f"{path}&from={following}")) != following:
            following = after
        return 0
    return run


def every(step: int, ids: str) -> str:
    first, last = map(int, ids.split("-"))
    return ",".join(map(str, range(first, last + 1, step)))


def steps_on_submissions(berth: Berth, count: int) -> Iterator[Step]:
    api = Api(berth)
    for i in range(count):
        resources = {"vram": f"{1000 + i % 30_000}M", "time": f"{60 + i}s", "priority": -(i % 7)}
        api.ask("/v1/jobs", {"command": ["train", f"--seed={i}"], "name": f"run{i}", "cwd": "/", "resources": resources})
    ids = f"2-{count + 1}"
    for args in (("ls", "--all"), ("ls", "--all", "--json"), ("ls", "--search", "seed=7"), ("events",), ("who",), ("slurm", "squeue"),
                 ("slurm", "sacct")):
        yield " ".join(args), command(berth, *args)
    for verb in ("ls", "show", "hold", "release"):
        yield f"{verb} of every other", command(berth, verb, every(2, ids))
    yield "API queue, as top asks", route(berth, "/v1/queue?newest=true&limit=50")
    yield "API timeline, ahead", route(berth, "/v1/timeline?since=7d&ahead=7d")
    yield "cancel --dry-run", command(berth, "cancel", "--dry-run", ids)
    yield "rerun --dependants", command(berth, "rerun", 2, "--dependants", "--dry-run")
    yield "submit --after-start", command(berth, "submit", "--after-start", ids, "--dry-run", "true")
    yield "API jobs", route(berth, "/v1/jobs?all=true")
    yield "API ids", route(berth, "/v1/ids?name=run1*")
    yield "API hold", route(berth, "/v1/actions/hold", {"ids": ids})
    yield "MCP list", tool(berth, "list", search="nothing")
    yield "release --all", command(berth, "release", "--all")
    yield "edit", command(berth, "edit", ids, "--time", "2h")
    yield "rerun of every 20th", command(berth, "rerun", every(20, ids))
    yield "MCP cancel of every other", tool(berth, "cancel", ids=every(2, ids))
    yield "retry", command(berth, "retry", ids)
    yield "scancel", command(berth, "slurm", "scancel", "--state=PENDING", "--me")
    yield "wait", command(berth, "wait", ids, code=125)
    yield "usage", command(berth, "usage")
    yield "keep of every other", command(berth, "keep", every(2, ids))
    yield "rm --older", command(berth, "rm", "--older", "1ms")


def steps_on_batches(berth: Berth, count: int) -> Iterator[Step]:
    sweep = berth("submit", "--gpus", 1, "--sweep", "x=" + ",".join(map(str, range(count // 2))), "train", "{x}")
    yield "rerun of every 10th of a sweep", command(berth, "rerun", every(10, sweep))
    yield "--after-each of every 10th", command(berth, "submit", "--after-each", every(10, sweep), "test", "{x}")
    yield "squeue after those", command(berth, "slurm", "squeue")
    lines = "".join(f"python train.py --seed {i}\n" for i in range(25 * count))
    yield "submit of a list", command(berth, "submit", "--gpus", 1, "--stdin", stdin=lines)
    first = int(berth("submit", "--hold", "true")) - 25 * count
    yield "ls of its ids", command(berth, "ls", f"{first}-{first + 5 * count}")
    yield "rerun of a list", command(berth, "rerun", f"{first}-{first + 25 * count - 1}")
    yield "cancel --all", command(berth, "cancel", "--all")


def steps_on_jobs_that_ran(berth: Berth, count: int) -> Iterator[Step]:
    ids = berth("submit", "--count", count // 10, "--shell", """echo '{"a{i}": 1, "b{i}": 2, "c{i}": 3}' > $BERTH_RESULTS""")
    berth("wait", ids)
    for flags in ((), ("--json",), ("--sort", "a1"), ("--csv",), ("--sort", "a1", "--best", "--top", "3"), ("--history", "--json")):
        yield " ".join(("results", *flags)), command(berth, "results", ids, *flags)
    yield "MCP results", tool(berth, "results", ids=ids, sort="a1")
    yield "API results", route(berth, f"/v1/results?ids={ids}")
    yield "API curves", route(berth, f"/v1/curves?ids={ids}&key=a1")
    yield "path --log", command(berth, "path", "--log", ids)
    yield "logs of many", command(berth, "logs", ids)
    yield "run of many attempts", command(berth, "run", "--retries", count // 20 - 1, "--shell", "echo again; exit 1", code=1)
    yield "logs of many attempts", command(berth, "logs", "last")


def measure(count: int, steps: Callable[[Berth, int], Iterator[Step]]) -> dict[str, Cost]:
    costs = {}
    with private_berth(ONE_CARD) as berth:
        fill_the_card(berth)
        ours, theirs = multiprocessing.Pipe()
        other = multiprocessing.Process(target=keep_asking, args=(berth, theirs))
        other.start()
        pid = berth.json("server", "status")["pid"]
        try:
            for title, step in steps(berth, count):
                with open(f"/proc/{pid}/clear_refs", "w") as peak:
                    peak.write("5")
                ours.send(None), ours.recv()
                start = time.perf_counter()
                memory = step()
                seconds = time.perf_counter() - start
                ours.send(None)
                costs[title] = Cost(seconds, memory + berth.process_status("VmHWM"), ours.recv())
        finally:
            other.kill()
            other.join()
    return costs


def run() -> None:
    print(f"From {SMALL:,} submissions to ten times as many (medians of {ROUNDS}). Memory is the client's and the server's peak.")
    print(f"  {'':32} {'small':>9} {'large':>9}  time memory  another client waits")
    for steps in (steps_on_submissions, steps_on_batches, steps_on_jobs_that_ran):
        costs: dict[str, dict[int, list[Cost]]] = defaultdict(lambda: defaultdict(list))
        for count in (SMALL, 10 * SMALL) * ROUNDS:
            for title, cost in measure(count, steps).items():
                costs[title][count].append(cost)
        for title, by_count in costs.items():
            small, large = (Cost(*map(statistics.median, zip(*each))) for each in by_count.values())
            print(f"  {title:32} {1000 * small.seconds:6.0f} ms {1000 * large.seconds:6.0f} ms {large.seconds / small.seconds:4.1f}x "
                  f"{large.memory / small.memory:5.1f}x  {1000 * large.longest_wait:4.0f} ms", flush=True)

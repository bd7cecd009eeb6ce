"""What --prune saves and what it misses on a real search, and what choosing among many long histories costs."""
import json
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import growth
from common import BUILD, Berth, call, private_berth

JOB = [str(BUILD / "programs/bin/python"), str(Path(__file__).with_name("search_job.py"))]
SPACE = ["lr=loguniform(1e-5,1e-1)", "decay=loguniform(1e-4,1)", "width=choice(16,32,64,128,256)", "batch=choice(32,64,128)"]
POINTS, EPOCHS = 64, 27


def full_search(berth: Berth, jobs: list[dict[str, list[str]]]) -> list[float]:
    def half(part: list[dict[str, list[str]]]) -> list[float]:
        return list(json.loads(call(JOB, berth.env, "".join(" ".join(job["command"][2:]) + "\n" for job in part))))

    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(half, (jobs[:POINTS // 2], jobs[POINTS // 2:])), [])


def run_pruning(seeds: int) -> None:
    print(f"--prune on {POINTS} points of {EPOCHS} epochs, two at a time")
    for seed in range(1, seeds + 1):
        with private_berth("[worker]\ncpus = 2\n") as berth:
            ids = berth("submit", *(word for each in SPACE for word in ("--sample", each)), "--count", POINTS, "--seed", seed,
                        "--prune", "loss", *JOB, seed, "{lr}", "{decay}", "{width}", "{batch}")
            berth("wait", ids)
            epochs = len(berth.json("results", ids, "--history"))
            chosen = int(berth("results", ids, "--sort", "loss", "--top", 1, "--ids")) - 1
            losses = [loss if math.isfinite(loss) else math.inf for loss in full_search(berth, berth.json("ls", ids))]
            print(f"  seed {seed:2}: {epochs / POINTS / EPOCHS:4.0%} of the epochs; its choice has place "
                  f"{sorted(losses).index(losses[chosen]) + 1} in the full search, with {losses[chosen]:.4f} to {min(losses):.4f}",
                  flush=True)


def steps_on_histories(berth: Berth, count: int) -> Iterator[growth.Step]:
    curve = r"""BEGIN { srand({i}); for (n = 1; n <= 1000; ++n) printf "{\"step\": %d, \"loss\": %f, \"acc\": %f}\n", n, rand(), rand() }"""
    ids = berth("submit", "--sample", "lr=loguniform(1e-5,1e-1)", "--count", count // 5, "--sweep", "seed=1,2,3,4,5",
                "--shell", f"awk '{curve}' > $BERTH_RESULTS # {{lr}} {{seed}}")
    berth("wait", ids)
    for flags in ("--sort loss --best", "--sort loss --top 10", "--group-by lr --sort loss", "--group-by lr --sort loss --best --top 10",
                  "--sort loss --top 10 --plot loss"):
        yield flags, growth.command(berth, "results", ids, *flags.split())
    yield "MCP, best and grouped", growth.tool(berth, "results", ids=ids, sort="loss", best=True, group_by="lr")


def run_results() -> None:
    for count in (1000, 10_000):
        print(f"results of {count:,} jobs with 1,000 reports each. Memory is the client's and the server's peak.")
        for title, cost in growth.measure(count, steps_on_histories).items():
            print(f"  {title:44} {1000 * cost.seconds:6.0f} ms {cost.memory / 1024:4.0f}M; another client waits "
                  f"{1000 * cost.longest_wait:.0f} ms", flush=True)

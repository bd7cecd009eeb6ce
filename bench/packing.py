"""The experiment of Weng et al., "Beware of Fragmentation", USENIX ATC 2023, run through `berth sim`."""
import csv
import json
import os
import random
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import BINARY, BUILD, call, scratch

Row = dict[str, str]
NODES = "openb_node_list_gpu_node.csv"

# That paper's means for its policy, FGD, when the demand is 100% and 130% of capacity.
FGD = {"default": (95.23, 95.39), "gpushare60": (91.25, 91.40), "gpushare100": (86.64, 86.90),
       "multigpu20": (95.53, 95.65), "multigpu50": (97.09, 97.18), "gpuspec10": (94.66, 94.95),
       "gpuspec33": (87.84, 94.55)}


def read(file: Path) -> list[Row]:
    with open(file, newline="") as stream:
        return list(csv.DictReader(stream))


def demand(job: Row) -> int:
    return int(job["num_gpu"]) * int(job["gpu_milli"])


def workload(jobs: list[Row], limit: float, seed: int) -> list[Row]:
    """Shuffled, then topped up at random until the demand would pass the limit, or thinned until it does not."""
    chance = random.Random(seed)
    chosen = chance.sample(jobs, len(jobs))
    total = sum(map(demand, chosen))
    is_short = total < limit
    while total > limit:
        total -= demand(chosen.pop(chance.randrange(len(chosen))))
    while is_short and total + demand(extra := chance.choice(jobs)) <= limit:
        chosen.append(extra)
        total += demand(extra)
    return [{**job, "name": str(number)} for number, job in enumerate(chosen)]


def experiment(traces: Path, name: str, packing: str, seed: int) -> tuple[float, float, float]:
    """The percentage allocated at 100% and at 130%, worked out from the placements; and the scheduler's time."""
    capacity = 1000 * sum(int(node["gpu"]) for node in read(traces / NODES))
    jobs = workload(read(traces / f"openb_pod_list_{name}.csv"), 1.3 * capacity, seed)
    with scratch() as directory:
        with open(directory / "jobs.csv", "w", newline="") as stream:
            writer = csv.DictWriter(stream, list(jobs[0]))
            writer.writeheader()
            writer.writerows(jobs)
        report = call([BINARY, "sim", "--nodes", str(traces / NODES), "--jobs", str(directory / "jobs.csv"), "--json",
                       "--packing", packing, "--no-departures", "--placements", str(directory / "out.csv")], {})
        placed = {row["name"] for row in read(directory / "out.csv")}
    arrived = allocated = at_full_demand = 0
    for job in jobs:
        arrived += demand(job)
        allocated += demand(job) if job["name"] in placed else 0
        at_full_demand = allocated if arrived <= capacity else at_full_demand
    return 100 * at_full_demand / capacity, 100 * allocated / capacity, json.loads(report)["scheduling_seconds"]


def run(traces: Path, seeds: int) -> None:
    print(f"Percent of GPUs allocated at 100% / 130% demand, and seconds of scheduling; means of {seeds} seeds")
    print(f"  {'list':12} {'pack':24} {'adaptive':24} FGD, as published")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, (at_100, at_130) in FGD.items():
            cells = []
            for packing in ("pack", "adaptive"):
                results = pool.map(lambda seed: experiment(traces, name, packing, seed), range(seeds))
                cells.append("{:.2f} / {:.2f}  {:.2f} s".format(*map(statistics.mean, zip(*results))))
            print(f"  {name:12} {cells[0]:24} {cells[1]:24} {at_100:.2f} / {at_130:.2f}", flush=True)


def run_decisions() -> None:
    subprocess.run([BUILD / "bin/scheduler_bench"], check=True)

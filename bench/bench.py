#!/usr/bin/env python3
"""berth's benchmarks. docs/performance.md has the method and the current figures."""
import argparse
from pathlib import Path

import checkpoints
import containers
import dashboard
import dispatch
import growth
import module
import packing
import sampling
import scale
import search
import snapshots
import waiting


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART",
                        help="dispatch (the default), scale, fleet, after-each, squeue, sampling, scheduler, snapshots, "
                             "checkpoints, containers, growth, dashboard, estimates, prune, results, python; "
                             "or packing or waiting, which need --traces")
    parser.add_argument("--traces", type=Path, help="the folder with Alibaba's 2023 GPU trace, and with Microsoft's ITP traces in itp/")
    parser.add_argument("--seeds", type=int, default=10, help="for packing and prune")
    options = parser.parse_args()
    parts = {"dispatch": dispatch.run, "scale": scale.run, "fleet": scale.run_fleet, "after-each": scale.run_after_each,
             "squeue": scale.run_squeue, "scheduler": packing.run_decisions, "dashboard": dashboard.run,
             "checkpoints": checkpoints.run, "containers": containers.run, "growth": growth.run,
             "waiting": lambda: waiting.run(options.traces), "estimates": waiting.run_estimates,
             "prune": lambda: search.run_pruning(options.seeds), "results": search.run_results, "python": module.run,
             "sampling": sampling.run, "snapshots": snapshots.run, "packing": lambda: packing.run(options.traces, options.seeds)}
    if set(options.parts) - set(parts) or ({"packing", "waiting"} & set(options.parts) and not options.traces):
        parser.error("give parts that are listed in --help, and --traces for packing and waiting")
    for part in options.parts or ["dispatch"]:
        parts[part]()


if __name__ == "__main__":
    main()

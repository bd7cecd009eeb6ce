"""What the Python module adds to the command line."""
import os
import subprocess
import sys
from pathlib import Path

from common import BINARY, compare, private_berth, timed

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
REPORT = """echo '{"loss": 0.{i}1, "accuracy": 0.5, "epoch": 30, "seed": {seed}}' > $BERTH_RESULTS"""


def run() -> None:
    import berth as module

    def command(*words: str) -> float:
        return timed(lambda: subprocess.run([BINARY, *words], capture_output=True, check=True))

    for count in (1000, 10_000):
        with private_berth("[worker]\ncpus = 4\n") as berth:
            os.environ.update(berth.env, PATH=f"{Path(BINARY).parent}:{os.environ['PATH']}")
            batch = module.submit(REPORT, shell=True, count=count // 5, sweep={"seed": range(5)})
            batch.wait()
            compare(f"the results of {count:,} jobs", 21, {
                "results --json": lambda: command("results", str(batch), "--sort", "loss", "--json"),
                "results": lambda: command("results", str(batch), "--sort", "loss"),
                "Python": lambda: timed(lambda: batch.results(sort="loss"))})
            compare("a submit", 201, {
                "submit": lambda: command("submit", "--hold", "--sweep", "lr=0.1,0.01", "echo", "{lr}"),
                "Python": lambda: timed(lambda: module.submit(["echo", "{lr}"], hold=True, sweep={"lr": [0.1, 0.01]}))})

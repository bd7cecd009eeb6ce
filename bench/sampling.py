"""What it costs to measure running jobs."""
import os
import time
from pathlib import Path

from common import private_berth

JOB = "sleep 3600 | cat"
WINDOW = 60


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run(jobs: int = 200) -> None:
    with private_berth(f"[worker]\ncpus = {jobs}") as berth:
        berth("submit", "--count", jobs, "--mem", "10M", "--shell", JOB)
        while not all(job["usage"]["mem_bytes"] for job in berth.json("ls")):
            time.sleep(1)
        server = berth.json("server", "status")["pid"]
        before = cpu_seconds(server)
        time.sleep(WINDOW)
        print(f"Sampling {jobs} running jobs of three processes each takes {(cpu_seconds(server) - before) / WINDOW:.2%} of a core.")

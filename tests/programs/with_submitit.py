"""Uses submitit as its users do. Its argument names what to try."""
import os
import sys
import time
from pathlib import Path

import submitit


def share():
    return submitit.JobEnvironment().job_id, os.environ["BERTH_GPU_SHARE"]


def forever():
    Path("started").touch()
    time.sleep(600)


class Counter(submitit.helpers.Checkpointable):
    def __init__(self):
        self.runs = 0

    def __call__(self):
        self.runs += 1
        if self.runs == 1:
            forever()
        return self.runs, os.environ["SLURM_RESTART_COUNT"]


def function():
    executor.update_parameters(slurm_gres="mps:25")
    return executor.submit(share).result()


def array():
    executor.update_parameters(slurm_array_parallelism=2)
    jobs = executor.map_array(pow, [2, 3, 4], [3, 2, 1])
    return [(job.job_id, job.result()) for job in jobs]


def tasks():
    executor.update_parameters(tasks_per_node=2)
    return executor.submit(lambda: submitit.JobEnvironment().global_rank).results()


def failure():
    return "ZeroDivisionError" in str(executor.submit(divmod, 1, 0).exception())


def cancel():
    # submitit's jobs ignore SIGTERM.
    executor.update_parameters(slurm_setup=["#BERTH --grace 1s"])
    job = executor.submit(forever)
    while not Path("started").exists():
        time.sleep(0.1)
    job.cancel()
    while not job.done(force_check=True):
        time.sleep(0.1)
    return job.state


def checkpoint():
    executor.update_parameters(timeout_min=1, slurm_signal_delay_s=50)
    return executor.submit(Counter()).result()


executor = submitit.AutoExecutor(folder="logs")
print(executor.cluster, globals()[sys.argv[1]]())

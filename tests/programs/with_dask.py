"""Scales a SLURMCluster up and down, and prints the queue at each size."""
import subprocess
import time

from dask.distributed import Client
from dask_jobqueue import SLURMCluster


def await_queue(length):
    while len(states := subprocess.check_output(["squeue", "-h", "-o", "%j:%t"], text=True).split()) != length:
        time.sleep(0.1)
    print(*states)


if __name__ == "__main__":
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with SLURMCluster(cores=1, memory="1GB", queue="regular", account="lab", log_directory="logs", scheduler_options=on_loopback,
                      worker_extra_args=["--host", "127.0.0.1", "--no-dashboard"]) as cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2)
        await_queue(2)
        cluster.scale(jobs=1)
        await_queue(1)
        print(sum(client.gather(client.map(abs, range(-10, 0)))))
    await_queue(0)

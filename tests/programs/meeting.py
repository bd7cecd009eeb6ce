"""Lets jobs prove that they run at the same time."""
import os
import time
from pathlib import Path


def arrive(place):
    Path(f"{place}.{os.environ['BERTH_JOB_ID']}").touch()


def wait_for(place, jobs):
    deadline = time.monotonic() + 150
    while len(list(Path().glob(f"{place}.*"))) < jobs:
        assert time.monotonic() < deadline, f"the other jobs never came to {place}"
        time.sleep(0.005)


def meet(place, jobs):
    arrive(place)
    wait_for(place, jobs)

"""A long queue, and a large fleet."""
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial

import crowded
from common import BINARY, Berth, compare, private_berth, time_to_start, timed

ONE_CARD = '[worker]\ncpus = 8\n[[worker.card]]\nvram = "40G"'


def fill_the_card(berth: Berth) -> None:
    berth("submit", "--gpus", 1, "sleep", 3600)


def compare_with_an_empty_queue() -> None:
    with private_berth(ONE_CARD) as empty, private_berth(ONE_CARD) as full:
        pid = empty.json("server", "status")["pid"]

        def switches() -> int:
            return int(open(f"/proc/{pid}/status").read().split("voluntary_ctxt_switches:")[1].split()[0])

        time.sleep(1)
        wakes = switches()
        time.sleep(10)
        print(f"An idle server wakes {switches() - wakes} times in 10 s, and holds {empty.process_status('VmRSS') / 1024:.0f} MB.")
        for berth, count in ((empty, 1), (full, 1_000_000)):
            fill_the_card(berth)
            berth("submit", "--gpus", 1, "--count", count, "/bin/true")
        views: dict[str, Callable[[Berth], float]] = {
            "A CPU job's submit to start": lambda berth: time_to_start(lambda job: berth("submit", *job), berth.home),
            "why": lambda berth: timed(lambda: berth("why", 2)),
            "ls": lambda berth: timed(lambda: berth("ls"))}
        for title, measure in views.items():
            compare(title, 50, {"1 queued": partial(measure, empty), "1,000,000 queued": partial(measure, full)})
        print(f"With 1,000,000 queued the server's peak is {full.process_status('VmHWM') / 1024:.0f} MB.")


def times_for(count: int, from_list: bool) -> list[float]:
    """Submit, restart, cancel; and the peak memory."""
    with private_berth(ONE_CARD) as berth:
        fill_the_card(berth)
        flags = ["--stdin"] if from_list else ["--count", str(count), "/bin/true"]
        lines = "".join(f"python train.py --seed {i}\n" for i in range(count if from_list else 0)).encode()
        submit = timed(lambda: subprocess.run([BINARY, "submit", "--gpus", "1", *flags], env=berth.env, input=lines,
                                              check=True, capture_output=True))
        peak = berth.process_status("VmHWM") / 1024
        berth("server", "stop")
        return [submit, timed(lambda: berth("why", 2)), timed(lambda: berth("cancel", f"2-{count + 1}")), peak]


def run_after_each() -> None:
    with private_berth(ONE_CARD) as berth:
        fill_the_card(berth)
        sweep = ("--gpus", 1, "--sweep", f"a={','.join(map(str, range(1000)))}", "--sweep", f"b={','.join(map(str, range(100)))}")
        parents = berth("submit", *sweep, "/bin/true", "{a}", "{b}").strip()

        def submit_and_cancel(*flags: object) -> float:
            seconds = timed(lambda: berth("submit", *flags, "/bin/true", "{a}", "{b}"))
            berth("cancel", "last")
            return seconds

        compare("A submit of 100,000 jobs", 51, {"plain": partial(submit_and_cancel, *sweep),
                                                 "--after-each": partial(submit_and_cancel, "--gpus", 1, "--after-each", parents)})


def run_squeue() -> None:
    with private_berth(ONE_CARD) as few, private_berth(ONE_CARD) as many:
        for berth, tasks in ((few, 2), (many, 100_000)):
            fill_the_card(berth)
            berth("slurm", "sbatch", "--gpus=1", f"--array=1-{tasks}", "--wrap=true")
        compare("squeue beside an array", 51, {"of 2": partial(timed, partial(few, "slurm", "squeue")),
                                               "of 100,000": partial(timed, partial(many, "slurm", "squeue"))})


def run() -> None:
    compare_with_an_empty_queue()
    for from_list in (False, True):
        small, large = ([statistics.median(column) for column in zip(*(times_for(count, from_list) for _ in range(3)))]
                        for count in (100_000, 1_000_000))
        print(f"From 100,000 to 1,000,000 jobs, by {'--stdin' if from_list else '--count'} (peak {large[3]:.0f} MB)")
        for title, before, after in zip(("submit", "restart", "cancel"), small, large):
            print(f"  {title:8} {1000 * before:8.1f} ms {1000 * after:8.1f} ms  {after / before:.1f}x")
    crowded.run()


def run_fleet(workers: int = 200, jobs: int = 20_000) -> None:
    with private_berth('[server]\nlisten = "127.0.0.1:0"\nlocal_worker = false\n[worker]\ncpus = 1') as berth:
        env = {**berth.env, "BERTH_JOIN": berth("join-token")}
        processes = [subprocess.Popen([BINARY, "worker", "--name", f"w{i}"], env=env, stderr=subprocess.DEVNULL)
                     for i in range(workers)]
        try:
            while len(berth.json("workers")) < workers:
                time.sleep(0.2)
            seconds = timed(lambda: berth("wait", berth("submit", "--count", jobs, "/bin/true")))
            print(f"{workers} workers on loopback drain {jobs} jobs in {seconds:.1f} s; "
                  f"the server's peak is {berth.process_status('VmHWM') / 1024:.0f} MB.")
        finally:
            for process in processes:
                process.terminate()
            for process in processes:
                process.wait()

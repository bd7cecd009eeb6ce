"""One trial of the combined test. A seed draws a fleet, a submission and faults, which then meet on the real binary.

A new feature joins it with a line in `draw_submission`, and a new fault with a method of `Trial` that is in FAULTS.
"""
import contextlib
import json
import os
import random
import shlex
import signal
import subprocess

from checkout import Checkout
from disks import berth_above, fill, frozen, set_apart, small_disk_at
from harness import ROOT, eventually, kill_and_wait, processes_with
from slurm import pool

FLEETS = ["one disk", "apart", "apart with equal paths", "mixed", "rented with one disk", "rented apart"]
FAULTS = ["requeue", "end_slice", "preempt", "kill_program", "kill_keeper", "kill_worker", "kill_machine", "kill_server", "cut_link",
          "freeze_worker", "fill_disk", "break_card", "downtime"]
LAST_STEP = 40
PYTHON = "/usr/bin/python3"
# Each job of a search is between two reports during one of the faults. Only its true third epoch makes the first job the best.
SEARCH = r"""for epoch in 1 2 3 4; do
    until echo "{\"epoch\": $epoch, \"loss\": $((epoch == 3 ? BERTH_JOB_ID : -BERTH_JOB_ID))}" >> "$BERTH_RESULTS"; do sleep 0.1; done
    until ((epoch != 2 || $(cat LIMIT) > 10 * BERTH_INDEX)); do sleep 0.05; done
done; ((BERTH_INDEX < 2)) || sleep 1"""

# It asks its service all through the faults.
CLIENT = f"until (($(cat LIMIT) == {LAST_STEP})); do curl -sf http://{{service}}/ > /dev/null || exit 42; sleep 0.2; done"


class Trial:
    def __init__(self, seed, fleet, scratch, exits):
        self.chance = random.Random(seed)
        self.fleet, self.berth, self.exits = fleet, fleet.server, exits
        self.outside = scratch / "outside"
        self.outside.mkdir()
        (self.outside / "journal").touch()
        self.project = Checkout(scratch / "project", {"stepper.py": (ROOT / "tests/programs/stepper.py").read_text()})
        self.kind = self.chance.choice(FLEETS)
        self.links = {}
        self.killed_on = set()
        self.draw_submission()
        self.faults = [self.chance.choice(FAULTS) for _ in range(self.chance.randint(1, 3))]
        self.has_service = seed % 4 == 0
        self.has_followers = seed % 4 == 1

    def __str__(self):
        return f"{self.kind}; {self.flags}, sbatch={self.by_sbatch}, child={self.has_child and self.childs_flags}, " \
               f"search={self.has_search}, resumes={self.resumes}, service={self.has_service}; {self.faults}"

    def draw_submission(self):
        def sometimes(*flags):
            return list(flags) if self.chance.random() < 0.4 else []

        self.nodes = self.chance.choice([1, 1, 2])
        self.flags = ["--retries", self.chance.choice([0, 2, 5, 5]), "--time", "10m", *sometimes("--snapshot"),
                      *sometimes("--slices", 9), *sometimes("--preemptible")]
        self.flags += sometimes("--gpus", 1) if not self.kind.startswith("rented") else []
        self.by_sbatch, self.has_child = bool(sometimes(True)), bool(sometimes(True))
        self.has_search, self.resumes = bool(sometimes(True)), bool(sometimes(True))
        self.childs_flags = self.chance.choice([("--after-each", "{parent_dir}"), ("--after", "{parent_dirs}/1")])
        if "--snapshot" in self.flags and sometimes(True):
            self.flags += ["--setup", "sleep 0.2; ln -sf stepper.py installed.py"]

    def start_fleet(self):
        rented = ""
        if self.kind.startswith("rented"):
            hide = f"mount -t tmpfs none {self.berth.home}/checkpoints; " if self.kind == "rented apart" else ""
            backend = [ROOT / "examples/ssh-pool", "local,local,local,local"]
            commands = {f"{verb}_command": [*map(str, backend), verb] for verb in ("submit", "list", "cancel")}
            commands["submit_command"][:0] = ["unshare", "--mount", "sh", "-ec", hide + 'exec "$@"', "sh"]
            rented = pool(backend="command", max_workers=4, gpus=0, idle_timeout="1s", **commands)
        self.fleet.serve('worker_timeout = "1s"', rented)
        for name in "" if rented else "abc":
            if self.kind.startswith("apart") or (self.kind == "mixed" and self.chance.random() < 0.5):
                self.exits.enter_context(small_disk_at(self.fleet.host(name).home / "checkpoints", "4M"))
                set_apart(self.fleet, name, same_path="equal" in self.kind)
            self.links[name] = self.join(name)

    def join(self, name):
        return self.fleet.join_through_proxy(name, cpus=1, worker=f'health_check = "! rm {self.outside}/broken-{name}"')

    def submit(self):
        command = [PYTHON, "installed.py" if "--setup" in self.flags else "stepper.py", str(self.outside)]
        if self.by_sbatch:
            script = (f"#!/bin/bash\n#SBATCH -N{self.nodes} -o {self.outside}/output\n"
                      f"#BERTH {shlex.join(map(str, self.flags))}\nsrun {shlex.join(command)}\n")
            self.berth("slurm", "sbatch", stdin=script, cwd=self.project.top)
        else:
            self.berth("submit", *self.flags, "--nodes", self.nodes, *command, cwd=self.project.top)
        if self.has_child:
            flag, directory = self.childs_flags
            self.berth("submit", flag, 1, "--retries", 3, "sh", "-c", f"cat {directory}/*/step-*", cwd=self.project.top)
        if self.has_search:
            self.search = self.berth("submit", "--count", 4, "--max-running", 1, "--cpus", 0, "--retries", 30, "--prune", "loss",
                                     "--shell", SEARCH.replace("LIMIT", str(self.outside / "limit"))).stdout.strip()
        if self.has_service:
            small = ["--cpus", 0, "--retries", 30]
            self.berth("submit", *small, "--ready", "http:/", "--linger", "0s", PYTHON, ROOT / "tests/programs/model_server.py", 0)
            self.clients = self.berth("submit", *small, "--needs", "last", "--count", 2, "--shell",
                                      CLIENT.replace("LIMIT", str(self.outside / "limit"))).stdout.strip()
        if self.has_followers:
            self.followers = [self.berth.submit(flag, 1, "--cpus", 0, "--retries", 30, "true")
                              for flag in ("--after-start", "--after-failure")]

    def allow_up_to(self, step):
        (self.outside / "next").write_text(str(step))
        (self.outside / "next").replace(self.outside / "limit")

    def journal(self):
        return [json.loads(line) for line in (self.outside / "journal").read_text().split("\n")[:-1]]

    def run_by_hand(self, rank):
        """Returns the result and the checkpoint directory of that rank's undisturbed run."""
        place = self.outside / "by-hand"
        place.mkdir(exist_ok=True)
        (place / "limit").write_text(str(LAST_STEP))
        (place / "saved").mkdir(exist_ok=True)
        env = {"BERTH_CHECKPOINT_DIR": place / "saved", "BERTH_RESULTS": place / "results", "BERTH_NODE_RANK": str(rank)}
        subprocess.run([PYTHON, self.project / "stepper.py", place], env=env, check=True)
        return json.loads((place / "results").read_text()), place / "saved"

    def await_work(self):
        """Returns the job once all its ranks are at work, or None if it has ended."""
        def look():
            view = self.berth.show(1)
            at_work = {entry["rank"] for entry in self.journal() if entry["attempt"] == view["attempts"]}
            is_steady = view["state"] == "running" and not view["stopping"] and not view["worker_offline"]
            return [view] if is_steady and len(at_work) == self.nodes and all(node["pid"] for node in view["nodes"]) else \
                [None] if view["end_reason"] else None

        return eventually(look)[0]

    def run(self):
        self.allow_up_to(3)
        self.start_fleet()
        self.submit()
        for number, fault in enumerate(self.faults, 1):
            if not (view := self.await_work()):
                break
            self.allow_up_to(10 * number)
            # A process may have gone by itself meanwhile, as after an earlier fault.
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                getattr(self, fault)(view, self.chance.choice(view["nodes"]))
        self.allow_up_to(LAST_STEP)
        eventually(self.is_at_rest, timeout=120)

    def is_at_rest(self):
        workers = self.berth.json("workers")
        return all(job["end_reason"] for job in self.berth.json("ls")) and all(
            worker["state"] == "online" and not worker["jobs"] for worker in workers if not worker["pool"])

    def await_loss(self, view):
        def has_moved_on():
            now = self.berth.show(1)
            return now["state"] != "running" or now["attempts"] > view["attempts"] or now["history"][-1]["ended_at"]

        eventually(has_moved_on)
        # Half of the time it is back before its successor has begun.
        if self.chance.random() < 0.5:
            eventually(lambda: self.berth.why(1)["reason"] == "checkpoints_away" or self.berth.show(1)["end_reason"] or
                       any(entry["attempt"] > view["attempts"] for entry in self.journal()))

    def worker_pid(self, node):
        return berth_above(berth_above(node["pid"])) if node["worker"] not in self.links else self.fleet.processes[node["worker"]].pid

    def restart(self, node):
        if node["worker"] in self.links:
            self.links[node["worker"]] = self.join(node["worker"])

    def requeue(self, view, node):
        self.berth("requeue", 1, code=None)

    def end_slice(self, view, node):
        if "--slices" not in self.flags:
            return self.requeue(view, node)
        self.berth("edit", 1, "--time", "1s", code=None)
        eventually(lambda: (now := self.berth.show(1))["slices_left"] < view["slices_left"]
                   or now["end_reason"] or now["state"] != "running")
        self.berth("edit", 1, "--time", "10m", code=None)

    def preempt(self, view, node):
        if "--preemptible" not in self.flags or node["worker"] not in self.links:
            return self.requeue(view, node)
        self.berth("run", "--priority", 10, "--host", node["worker"], "--retries", 3, "true", code=None)

    def downtime(self, view, node):
        self.berth("workers", "drain", node["worker"], "--at", "+200ms", "--for", "1s", "--requeue", code=None)
        eventually(lambda: (now := self.berth.show(1))["attempts"] > view["attempts"] or now["end_reason"])

    def kill_program(self, view, node):
        os.kill(node["pid"], signal.SIGKILL)

    def break_card(self, view, node):
        (self.outside / f"broken-{node['worker']}").touch()
        self.kill_program(view, node)

    def kill_keeper(self, view, node):
        self.killed_on.add(node["worker"])
        os.kill(berth_above(node["pid"]), signal.SIGKILL)

    def kill_worker(self, view, node):
        if node["worker"] not in self.links:
            return self.kill_machine(view, node)
        self.fleet.kill(node["worker"])
        if self.chance.random() < 0.5:
            self.await_loss(view)
        self.restart(node)

    def kill_machine(self, view, node):
        self.killed_on.add(node["worker"])
        of_the_job = set(processes_with(f"BERTH_WORKER={node['worker']}")) & set(processes_with(f"HOME={self.berth.dir}"))
        for pid in [self.worker_pid(node), berth_above(node["pid"]), *of_the_job]:
            kill_and_wait(pid)
        self.await_loss(view)
        self.restart(node)

    def kill_server(self, view, node):
        self.berth.kill_server()
        self.berth("server", "start")

    def cut_link(self, view, node):
        if node["worker"] not in self.links:
            return self.kill_server(view, node)
        self.links[node["worker"]].cut()
        self.await_loss(view)
        self.links[node["worker"]].mend()

    def freeze_worker(self, view, node):
        if node["worker"] not in self.links:
            return self.kill_keeper(view, node)
        with frozen(self.worker_pid(node)):
            self.await_loss(view)

    def fill_disk(self, view, node):
        disks = [host.home / "checkpoints" for host in self.fleet.hosts.values() if host.prefix]
        fillers = [fill(disk) for disk in disks if self.chance.random() < 0.7]
        self.requeue(view, node)
        eventually(lambda: "No space left" in self.berth("why", 1).stdout or self.berth.show(1)["end_reason"] or
                   any(entry["attempt"] > view["attempts"] for entry in self.journal()))
        for filler in fillers:
            filler.unlink()
        for name in self.links:
            self.berth("workers", "resume", name)

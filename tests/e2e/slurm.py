"""A real, private Slurm cluster. No Slurm command here runs without its SLURM_CONF."""
import os
import signal
import subprocess

from harness import ROOT, eventually, is_alive

SCRIPT = ROOT / "tests/slurm/local-slurm"


class Slurm:
    def __init__(self, directory):
        self.dir = directory
        self.env = {"PATH": "/usr/bin:/bin:/usr/sbin", "SLURM_CONF": str(directory / "slurm.conf")}
        self(SCRIPT, "start", directory)

    def __call__(self, *args):
        result = subprocess.run(list(map(str, args)), env=self.env, cwd="/", capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def jobs(self, states="PENDING,RUNNING,COMPLETING"):
        """berth's allocations, as {id: state}."""
        rows = [line.split() for line in self("squeue", "--array", "-h", "-t", states, "-o", "%i %T %j").splitlines()]
        return {job: state for job, state, name in rows if name.startswith("berth-")}

    def fill(self):
        """Takes all four CPUs with a job that is not berth's."""
        job = self("sbatch", "--parsable", "-N2", "--exclusive", "-o/dev/null", "--wrap", "exec sleep 600")
        eventually(lambda: self("squeue", "-h", "-j", job, "-o", "%T") == "RUNNING")
        return job

    def stop_controller(self):
        pid = int((self.dir / "run/slurmctld.pid").read_text())
        os.kill(pid, signal.SIGTERM)
        eventually(lambda: not is_alive(pid))

    def start_controller(self):
        subprocess.run(["slurmctld", "-f", self.env["SLURM_CONF"]], env=self.env, check=True)

    def close(self):
        self(SCRIPT, "stop", self.dir)

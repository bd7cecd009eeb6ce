"""Real, unchanged clients of Slurm on berth, and the usual ways to train under srun."""
import getpass
import json
import re
import signal
import subprocess

import pytest

from harness import PATIENCE, eventually, machine
from slurm import with_slurm_commands

pytestmark = [pytest.mark.programs, pytest.mark.usefixtures("programs")]

SNAKEFILE = """
rule total:
    input: expand("square.{n}", n=[1, 2, 3])
    output: "total"
    shell: "cat {input} > {output}"

rule square:
    output: "square.{n}"
    threads: 2
    shell: "echo $(({wildcards.n} ** 2)) on $SLURM_CPUS_PER_TASK > {output}"
"""

TORCHRUN = """#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun torchrun --nnodes $SLURM_NNODES --nproc_per_node 1 --rdzv_id $SLURM_JOB_ID --rdzv_backend c10d --rdzv_endpoint $head:29500 \\
    data_parallel.py torch 1
"""

LIGHTNING = """#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --gres=gpu:2
srun python data_parallel.py lightning 1
"""


def run(berth, *command):
    result = subprocess.run(command, env=with_slurm_commands(berth).env, cwd=berth.dir, capture_output=True, text=True,
                            timeout=3 * PATIENCE)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("what, result", [
    ("function", ("1", "0.25")), ("array", [("3_0", 8), ("3_1", 9), ("3_2", 4)]), ("tasks", [0, 1]), ("failure", True),
    ("cancel", "CANCELLED"), ("checkpoint", (2, "1"))])
def test_submitit(berth, what, result):
    said = run(berth, "python", "with_submitit.py", what)
    assert re.sub(r"\d{10}", lambda large: str(int(large[0]) % 1000), said) == f"slurm {result}\n"


def test_dask_scales_up_and_down(berth):
    assert run(berth, "python", "with_dask.py").splitlines() == ["dask-worker:R dask-worker:R", "dask-worker:R", "55", ""]


def test_snakemake(berth):
    (berth.dir / "Snakefile").write_text(SNAKEFILE)
    run(berth, "/usr/bin/snakemake", "--jobs", "3", "--cluster", "sbatch --cpus-per-task={threads}")
    assert (berth.dir / "total").read_text() == "1 on 2\n4 on 2\n9 on 2\n"


def test_snakemakes_own_slurm_executor_runs_a_workflow_and_cancels_one(berth):
    (berth.dir / "Snakefile").write_text(SNAKEFILE + 'rule endless:\n    output: "never"\n    shell: "touch began; sleep infinity"\n')
    berth.env["USER"] = getpass.getuser()
    snakemake = ["/usr/bin/snakemake", "--jobs", "3", "--slurm"]
    run(berth, *snakemake, "square.3")
    assert (berth.dir / "square.3").read_text() == "9 on 2\n"
    with subprocess.Popen([*snakemake, "never"], env=berth.env, cwd=berth.dir) as workflow:
        eventually((berth.dir / "began").exists)
        workflow.send_signal(signal.SIGINT)
        berth.await_state(2, "cancelled")


def test_torchrun_and_lightning_train_under_srun_on_two_machines_as_on_one(berth, fleet, network):
    del berth.env["GLOO_SOCKET_IFNAME"]
    fleet.serve(listen=network.connect(berth, "head") + ":7420", rest=machine(0))
    for name in "ab":
        network.connect(fleet.host(name), name)
        fleet.join(name, cards=2)
    results = []
    for script, options in [(TORCHRUN, ["--nodes=1"]), (TORCHRUN, []), (LIGHTNING, [])]:
        ended = berth("slurm", "sbatch", "--wait", "--output=out", *options, stdin=script, code=None)
        output = (berth.dir / "out").read_text()
        assert ended.returncode == 0, output
        results.append(json.loads(re.search("^result (.*)", output, re.MULTILINE)[1]))
    assert results == [{"world": world, "loss": pytest.approx(results[0]["loss"], rel=1e-9)} for world in (1, 2, 4)]

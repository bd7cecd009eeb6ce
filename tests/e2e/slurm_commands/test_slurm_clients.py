"""The calls that workflow tools and monitors make, and the options and fields of the installed Slurm's manual."""
import gzip
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, eventually, machine
from slurm import with_slurm_commands
from terminal import on_terminal, read_to_end, read_until

MANUAL = Path("/usr/share/man/man1")
SINCE_THAT_MANUAL = {
    "sbatch": "consolidate-segments container-id extra oom-kill-step resources segment stepmgr tres-bind tres-per-task",
    "srun": "external-launcher oom-kill-step segment tres-bind tres-per-task wait-for-children container-image container-mounts",
    "squeue": "expand-patterns only-job-state running-over running-under",
    "sacct": "array expand-patterns",
    "scancel": "admin-comment cron"}


def shell(berth, line):
    result = subprocess.run(["bash", "-ec", line], env=berth.env, cwd=berth.dir, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, (line, result.stderr)
    return result.stdout


@pytest.fixture
def user(berth):
    return with_slurm_commands(berth.configure(machine(2)))


@pytest.mark.parametrize("command", ["sbatch", "srun", "salloc", "squeue", "sacct", "scancel"])
def test_every_option_is_known(berth, command):
    if not (MANUAL / f"{command}.1.gz").exists():
        pytest.skip("this machine installs no manual pages")
    page = gzip.decompress((MANUAL / f"{command}.1.gz").read_bytes()).decode().replace("\\-", "-")
    heads = "\n".join(re.findall(r"^\.TP\n(.*)", page.split('"OPTIONS"')[1].split("\n.SH")[0], re.MULTILINE))
    options = set(re.findall(r"--([a-zA-Z][\w-]*)", heads)) - {"help", "usage", "version"}
    assert len(options) > 10
    # The last word ends each call before it does anything.
    unknown = [name for name in sorted(options) + SINCE_THAT_MANUAL.get(command, "").split()
               if f"unrecognized option '--{name}'" in berth("slurm", command, f"--{name}=1", "--no-such", code=None).stderr]
    assert unknown == []


def test_a_field_without_meaning_is_empty_and_an_option_without_one_is_refused_by_name(user):
    shell(user, "sbatch --hold --qos=low --wrap true")
    assert shell(user, "squeue -h -O 'BurstBuffer:|,QOS:|' --qos low; squeue -h -q high; squeue -h -o '%X|%q'") == "|low|\n|low\n"
    assert shell(user, "sacct -nP -S 01/01-00:00 -o ConsumedEnergy,Cluster,State") == "|berth|PENDING\n"
    assert "no field nonsense" in user("slurm", "sacct", "-o", "Nonsense", code=1).stderr
    for command, option in (("squeue", "--json"), ("sacct", "--batch-script"), ("scancel", "--interactive"), ("salloc", "--no-shell")):
        assert f"cannot honour {option}" in user("slurm", command, option, code=1).stderr


def test_the_calls_of_snakemakes_slurm_plugin(user):
    assert re.search(r"^MinJobAge += \d+", shell(user, "scontrol show config"), re.MULTILINE)
    assert shell(user, 'sacct -nu "$(id -un)" -o Account%256 | tail -1').strip() == ""
    assert "main*" in shell(user, "sinfo -o %P")

    def submit(size, step):
        return shell(user, f"""sbatch --parsable --job-name run-7f3a --output "$PWD/logs/rule_a/%j.log" --export=ALL --comment "rule_a" \\
            -p main -t 10 --mem 1000 {size} --no-requeue -D "$PWD" --wrap="srun -n1 --cpu-bind=q {step}" 2>&1""").strip()

    plain = submit("--ntasks=1 --cpus-per-task=2", "--cpus-per-task=2 printenv SLURM_CPUS_PER_TASK")
    on_a_card = submit("--gpus=1 --ntasks-per-gpu=1 --cpus-per-gpu=1", "--cpus-per-gpu=1 printenv CUDA_VISIBLE_DEVICES")
    failing, endless = submit("--ntasks=1", "false"), submit("--ntasks=1", "sleep infinity")

    def states(query):
        return dict(line.split("|") for line in shell(user, query).splitlines())

    by_sacct = ("sacct -X --parsable2 --clusters all --noheader --format=JobIdRaw,State "
                "--starttime $(date -d '2 days ago' +%Y-%m-%dT%H:00) --endtime now --name run-7f3a")
    expected = {plain: "COMPLETED", on_a_card: "COMPLETED", failing: "FAILED", endless: "RUNNING"}
    eventually(lambda: states(by_sacct) == expected)
    assert states("squeue '--format=%i|%T' --states=all --noheader --name run-7f3a") == expected
    assert [(user.dir / f"logs/rule_a/{job}.log").read_text() for job in (plain, on_a_card)] == ["2\n", "0\n"]
    shell(user, f"scancel {failing} {endless} --clusters=all")
    eventually(lambda: states(by_sacct) == {**expected, endless: "CANCELLED"})


def test_salloc_gives_a_shell_on_a_terminal_in_which_srun_stays_in_the_job(user):
    child, terminal = on_terminal(user, "slurm", "salloc", "--gres=gpu:2", "-n2")
    read_until(terminal, b"Granted job allocation")
    os.write(terminal, b"tty -s && srun --gpus-per-task=1 sh -c 'echo [$CUDA_VISIBLE_DEVICES]'; exit 3\n")
    said = read_to_end(terminal)
    assert b"[0]" in said and b"[1]" in said and child.wait() == 3
    assert [job["name"] for job in user.json("ls")] == ["interactive"]

"""What berth's sbatch, srun and the rest do that a real Slurm cannot be asked about."""
import os
import re
import signal
import subprocess

import pytest

from accounts import FIRST, SECOND, needs_root, serve
from harness import GIB, eventually, is_alive, machine, parent_of
from slurm import SERVER, pool, sbatch, with_slurm_commands
from terminal import on_terminal, read_to_end, read_until

SAVES = """#!/usr/bin/python3
import os, signal, time
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
open(f"pid.{os.environ['SLURM_PROCID']}", "w").write(str(os.getpid()))
while not signals and not os.path.exists("open.all"):
    time.sleep(0.05)
time.sleep(1)
print("signals:", len(signals))
"""


def queued(berth, body, *options, **settings):
    return int(sbatch(berth, body, *options, **settings).stdout)


def slurm_id(berth, job):
    return int(job) + berth.json("server", "status")["slurm_ids"]["offset"]


def output_of(berth, job):
    berth("wait", job, code=None)
    return (berth.dir / f"slurm-{job}.out").read_text()


def slurm_says(berth, *words, **settings):
    return berth("slurm", *words, **settings).stdout


def await_tasks(berth, count):
    files = [berth.dir / f"pid.{task}" for task in range(count)]
    eventually(lambda: all(file.exists() and file.read_text() for file in files))
    return [int(file.read_text()) for file in files]


@pytest.fixture
def pair(fleet):
    berth = fleet.serve('worker_timeout = "3s"')
    for number, name in enumerate("ab", 1):
        fleet.join(name, worker=f'address = "127.0.0.{number}"')
    return berth


@pytest.mark.parametrize("lines, needs", [
    ("#SBATCH --gres=gpu:a100:2 -c 3 --mem=2G", (2, 0, 3, 2 * GIB)),
    ("#SBATCH --gres=mps:25", (0.25, 0, 1, 0)),
    ("#SBATCH -n 2 --tres-per-task=cpu=3,gres/gpu:a100=1 --segment=2", (2, 0, 6, 0)),
    ("#SBATCH --gres=gpu:1\n#BERTH --vram 10G", (0, 10 * GIB, 1, 0)),
    ("#SBATCH --gpus=h100:1 -c 900\n#BERTH --gpu-model any --cpus 2", (1, 0, 2, 0)),
    ("#SBATCH -n 2 -c 2 --gpus-per-task=1 --mem-per-cpu=1G", (2, 0, 4, 4 * GIB))])
def test_options_become_a_request(berth, lines, needs):
    request = berth.configure(machine(2)).show(queued(berth, lines, "--hold"))["request"]
    assert (request["gpus"], request["vram_bytes"], request["cpus"], request["mem_bytes"]) == needs


def test_a_berth_line_adds_to_the_dependencies(berth):
    done, held = berth.submit("true"), berth.submit("--hold", "true")
    berth("wait", done)
    assert berth.why(queued(berth, f"#BERTH --after {done}\ntrue", f"--dependency=afterok:{held}"))["reason"] == "dependency"


@pytest.mark.parametrize("slurm_options, own_flags, needs, told", [
    ("-c 32 --mem-per-cpu=1G", "--cpus 4", (0, 4, 4 * GIB), ["4 4 4  "]),
    ("", "--cpus 4", (0, 4, 0), ["4 4 4  "]),
    ("-n 2 -c 32 --mem=900G", "--cpus 4 --mem 1G", (0, 4, GIB), ["2 2 4 1024 "] * 2),
    ("-n 2 -c 32", "--cpus 1", (0, 1, 0), ["1 1 1  "] * 2),
    ("--exclusive -c 1 --gpus-per-node=a100:8", "--cpus 2 --gpus 1", (1, 2, 0), ["2 2 2  a100:1"]),
    ("--gpus=2 --gpus-per-task=1 -c 1", "--gpus 0.5", (0.5, 2, 0), ["1 1 2  "] * 2)])
def test_a_job_is_told_what_its_berth_lines_have_given_it(berth, slurm_options, own_flags, needs, told):
    berth.configure(machine(2))
    facts = "$OMP_NUM_THREADS $SLURM_CPUS_PER_TASK $SLURM_CPUS_ON_NODE $SLURM_MEM_PER_NODE $SLURM_GPUS_PER_NODE"
    job = queued(berth, f"""#SBATCH -J theirs {slurm_options}\n#BERTH --name ours {own_flags}
echo $SLURM_JOB_NAME; srun sh -c 'echo "{facts}"'""")
    assert output_of(berth, job).splitlines() == ["ours", *told]
    request = berth.show(job)["request"]
    assert (request["gpus"], request["cpus"], request["mem_bytes"]) == needs


def test_a_partition_or_a_constraint_selects_and_what_has_no_effect_is_named_in_one_line(fleet):
    berth = fleet.serve()
    fleet.join("plain")
    fleet.join("quick", worker='tags = ["fast"]')
    for options in (["-p", "gpu,fast"], ["-C", "fast"], ["-x", "plain"], ["-w", "quick"]):
        job = queued(berth, "echo $BERTH_WORKER", *options)
        assert (output_of(berth, job), berth.notes(job)) == ("quick\n", {})
    assert slurm_says(berth, "sinfo", "-h", "-o", "%P %N") == "main* plain,quick\nfast quick\n"
    result = sbatch(berth, "#SBATCH -A lab --qos=high --mail-type=END -p gpu -C ib\n")
    warning = "without effect on berth: --account, --qos, --mail-type, --partition=gpu, --constraint=ib"
    assert (result.stderr, berth.notes(int(result.stdout))) == ("", {"submit_warning": warning})
    said = read_to_end(on_terminal(berth, "slurm", "sbatch", "--parsable", "job.sh")[1]).decode().splitlines()
    assert (said[0], berth.notes(int(said[1]))) == (f"sbatch: warning: {warning}", {})


@pytest.mark.parametrize("text, words", [
    ("#!/bin/bash\r\n#SBATCH -t 5\r\n", "dos2unix"),
    ("\ufeff#!/bin/bash\n", "byte order mark"),
    ("#!/bin/bash\n".encode("utf-16").decode("latin-1"), "UTF-8"),
    ("\n#!/bin/bash\n", "first line"),
    ("#!/bin/bash\n#SBATCH \u2013time=5\n", "typographic"),
    ("#!/bin/bash\n#SBATCH --time = 5\n", "no spaces around ="),
    ("#!/bin/bash\n#SBATCH --time=2h\n", "HH:MM:SS"),
    ("#!/bin/bash\n#SBATCH --mem=1.5G\n", "whole number"),
    ("#!/bin/bash\n#SBATCH --ntask-per-node=2\n", "did you mean '--ntasks-per-node'"),
    ("#!/bin/bash\n#SBATCH --gres=gpu:h100:1\n", "h100"),
    ("#!/bin/bash\n#SBATCH --container=x\n", "--container"),
    ("#!/bin/bash\n#SBATCH --dependency=after:1+5\n", "the delay"),
    ("#!/bin/bash\n#SBATCH --container-image=x\n", "give --container-image to its srun"),
    ("#!/bin/bash\n#SBATCH hetjob\n", "heterogeneous"),
    ("#!/bin/bash\n#BERTH --vrom 1G\n", "did you mean '--vram'"),
    ("#!/bin/bash\n" + "#" * (1 << 18), "limit of 256K")], ids=lambda value: value[-24:].encode("ascii", "ignore").decode())
def test_a_slip_gets_the_message_that_helps_and_nothing_is_queued(berth, text, words):
    result = berth.configure(machine(1))("slurm", "sbatch", stdin=text, code=None)
    assert result.returncode in (1, 255) and words in result.stderr and berth.json("ls") == []


def test_a_line_that_is_no_directive_gets_a_warning_and_so_does_a_script_that_is_given_to_run(berth):
    notes = berth.notes(queued(berth, "true\n#SBATCH -t 5"))
    assert "line 3 has no effect, since it comes after the first command" in notes["submit_warning"]
    for command in (["./job.sh"], ["bash", "job.sh"], ["--shell", "./job.sh 1"]):
        assert "`berth slurm sbatch " in berth("run", *command).stderr


def test_a_large_script_runs_and_berths_own_commands_know_the_job(berth):
    job = queued(berth, "#SBATCH -J big -e err\n" + "# padding\n" * 25_000 + "echo out; echo 'ValueError: bad' >&2; exit 3")
    assert output_of(berth, job) == "out\n"
    assert berth.show(job).items() >= {"name": "big", "exit_code": 3, "last_line": "ValueError: bad"}.items()
    assert output_of(berth, slurm_id(berth, berth("rerun", job).stdout)) == berth("logs", job).stdout.split("Value")[0] == "out\n"


def test_each_node_has_a_scratch_folder_that_goes_with_the_job(pair):
    job = queued(pair, 'srun touch "$SLURM_TMPDIR/data"; srun sh -c \'ls -d "$SLURM_TMPDIR"/*\'', "-N2")
    files = set(output_of(pair, job).split())
    assert len(files) == 2 and all(file.endswith("/data") and not os.path.exists(os.path.dirname(file)) for file in files)


def test_srun_outlasts_a_profile_that_the_script_reads_in(berth):
    (berth.dir / "profile").write_text("PATH=/usr/bin:/bin; false\n")
    job = queued(berth, 'source /etc/profile; . ./profile; echo $? ${BASH_ENV-none}; srun printenv SLURM_CLUSTER_NAME')
    assert output_of(berth, job) == "1 none\nberth\n"


def test_later_options_and_short_dates(berth):
    job = queued(berth, "true", "--hold")
    assert slurm_says(berth, "squeue", "--only-job-state", "-h", "-O", "State:0,Reservation:0") == "PENDING\n"
    berth("slurm", "scancel", "--clusters=all", job)
    for start, listed in [("01/01-00:00", ["CANCELLED"]), ("01/01/68", [])]:
        assert slurm_says(berth, "sacct", "-nP", "-S", start, "-o", "state").split() == listed


def test_sacct_tells_how_jobs_ended_and_keeps_a_name_as_text(berth):
    array = queued(berth, "exit $SLURM_ARRAY_TASK_ID", "-a", "0,3", "-J", "a\x1b[2Jlong name")
    late = queued(berth, "#BERTH --time 1s\nexec sleep 600")
    held, plain = queued(berth, "true", "-H", "-a", "1-9"), berth.submit("false")
    berth("wait", array, late, plain, code=None)
    assert slurm_says(berth, "sacct", "-P", "-o", "JobID,State,ExitCode").splitlines() == [
        "JobID|State|ExitCode", f"{array}_0|COMPLETED|0:0", f"{array}_3|FAILED|3:0", f"{late}|TIMEOUT|0:15", f"{held}_[1-9]|PENDING|0:0",
        f"{slurm_id(berth, plain)}|FAILED|1:0"]
    assert slurm_says(berth, "sacct", "-j", "2_3", "--format=jobid%-12,jobname").splitlines() == [
        "JobID           JobName ", "------------ ---------- ", f"{array}_3 a\\x1b[2Jl+ "]
    assert slurm_says(berth, "sacct", "-nX", "-s", "TO", "-S", "now-1hour", "-o", "jobid").split() == [str(late)]
    assert "DUE TO TIME LIMIT" in output_of(berth, late)


def test_berths_own_commands_take_an_arrays_id_for_all_of_it_and_a_removed_failure_is_named(berth):
    array = queued(berth, "exit $((SLURM_ARRAY_TASK_ID == 1))", "-a", "0-2")
    berth("wait", array, code=1)
    berth("rm", array, "--state", "failed")
    for command in (["submit", "--after-each", array, "true"], ["rerun", array]):
        assert "left out: job 2, which did not succeed" in berth(*command).stderr


def test_scancel_takes_a_lost_job_that_might_come_back(berth, fleet):
    fleet.serve('worker_timeout = "1s"')
    worker = fleet.join("box")
    job = queued(berth, "touch started; until [ -e open.all ]; do sleep 0.1; done")
    eventually((berth.dir / "started").exists)
    worker.send_signal(signal.SIGSTOP)
    berth.await_state(job, "failed")
    berth("slurm", "scancel", job)
    worker.send_signal(signal.SIGCONT)
    berth.await_worker("box")
    assert berth.state(job) == "cancelled"


def test_an_array_of_100000_is_one_batch_and_one_line(berth):
    berth.configure(machine(0, cpus=2))
    job = queued(berth, "until [ -e open.all ]; do sleep 0.1; done", "--array=1-100000")
    assert berth.show(100_000)["batch"] == 1
    berth("slurm", "scancel", f"{job}_[50-99999]")
    assert slurm_says(berth, "squeue", "-h", "-o", "%i %t") == f"{job}_[3-49,100000] PD\n{job}_1 R\n{job}_2 R\n"
    berth("slurm", "scancel", job)
    berth("wait", f"{job - 99_999}-{job}", code=125)


@pytest.mark.parametrize("line", ["srun ./save.py", "srun bash -c './save.py; true'"], ids=["directly", "under-a-shell"])
def test_tasks_on_two_nodes_outlast_the_server_and_each_gets_one_sigterm_and_time_to_save(pair, line):
    pair.script("save.py", SAVES)
    job = queued(pair, line, "-N2", "--ntasks-per-node=2")
    pids = await_tasks(pair, 4)
    pair.kill_server()
    pair("server", "start")
    eventually(lambda: not pair.show(job)["worker_offline"])
    assert all(map(is_alive, pids))
    pair("slurm", "scancel", job)
    assert re.findall("signals: .*", output_of(pair, job)) == 4 * ["signals: 1"] and not pair.notes(job)


def test_the_tasks_of_a_script_that_has_ended_are_stopped_on_every_node(pair):
    job = queued(pair, f"srun {pair.script('save.py', SAVES)} & until [ -s pid.0 -a -s pid.1 ]; do sleep 0.1; done", "-N2")
    assert output_of(pair, job) == 2 * "signals: 1\n" and (pair.state(job), pair.notes(job)) == ("succeeded", {})


def test_a_job_whose_second_node_is_lost_fails_and_leaves_no_task(pair):
    job = queued(pair, "srun " + pair.script("save.py", SAVES), "-N2")
    pids = await_tasks(pair, 2)
    os.kill(parent_of(pids[1]), signal.SIGKILL)
    assert "task 1: its node cannot be reached" in output_of(pair, job)
    assert pair.state(job) == "failed" and not any(map(is_alive, pids))


def test_much_output_of_many_tasks_arrives_in_whole_lines(pair):
    job = queued(pair, "srun -l seq 100000", "-N2", "-n4")
    lines = output_of(pair, job).splitlines()
    for task in range(4):
        assert [line for line in lines if line.startswith(f"{task}: ")] == [f"{task}: {n}" for n in range(1, 100_001)]


def test_tasks_end_when_their_reader_does_and_output_that_cannot_be_written_is_a_failure(pair):
    job = queued(pair, "srun yes 2> /dev/null | head -1; srun echo x > /dev/full; echo $?", "-N2")
    assert output_of(pair, job) == "y\nsrun: error: output of the tasks is being lost: No space left on device\n1\n"


def test_an_empty_value_cancels_nothing_and_a_name_may_have_a_comma(berth):
    jobs = [queued(berth, "true", "-H", "-J", name) for name in ("lr=1,bs=2", "lr=1")]
    for words in (["--me", ""], ["--me", "-n", ""], ["-u", "", "-t", "PD"]):
        assert "nothing was cancelled" in berth("slurm", "scancel", *words, code=1).stderr
    berth("slurm", "scancel", "-n", "lr=1,bs=2")
    assert [berth.state(job) for job in jobs] == ["cancelled", "held"]


def test_a_node_answers_to_its_host_name_and_to_its_workers_name(berth):
    line = "squeue -h -w $SLURMD_NODENAME -o %N; srun -w desk sbatch -Q -w $SLURMD_NODENAME --wrap true"
    assert output_of(berth.configure(machine(0)), queued(berth, line)) == "desk\n"
    assert berth.await_state(2, "succeeded")["worker"] == "desk"


def test_the_port_of_a_node_takes_no_task_without_the_jobs_secret(pair):
    job = queued(pair, 'cat $BERTH_SBATCH_DIR/allocation > allocation; srun ' + pair.script("save.py", SAVES), "-N2")
    await_tasks(pair, 2)
    invitation = re.search(r"berth://[^\"]*", (pair.dir / "allocation").read_text())[0]
    assert "a job's own" in pair("ls", env={"BERTH_SERVER": invitation[:-4] + "0000"}, code=1).stderr
    pair.open()
    assert output_of(pair, job) == 2 * "signals: 0\n"


def test_srun_gives_a_terminal_and_enters_a_running_job(berth):
    child, master = on_terminal(berth.configure(machine(2)), "slurm", "srun", "--gres=gpu:1", "--pty", "bash", "--norc")
    os.write(master, b"echo card $((1 + CUDA_VISIBLE_DEVICES)) of $SLURM_JOB_NAME; sleep 600\n")
    read_until(master, b"card 1 of bash")
    assert slurm_says(berth, "srun", "--jobid=1", "--overlap", "printenv", "SLURM_JOB_NAME") == "bash\n"
    eventually(lambda: subprocess.run(["pgrep", "-s", str(berth.show(1)["pid"]), "-x", "sleep"], capture_output=True).stdout)
    os.write(master, b"\x03")
    read_until(master, b"^C")
    os.write(master, b"srun echo nested $((2 + 3)); exit 6\n")
    assert b"nested 5" in read_to_end(master) and child.wait() == 6


def test_a_job_leaves_no_files_of_its_own_and_tidies_up_after_one_that_was_killed(berth):
    berth.configure(machine(0)).env["TMPDIR"] = str(berth.dir)
    running = queued(berth, "touch ready; until [ -e open.all ]; do sleep 0.1; done; srun echo fine")
    eventually((berth.dir / "ready").exists)
    output_of(berth, queued(berth, "kill -9 $PPID"))
    assert len(list(berth.dir.glob("berth-sbatch-*"))) == 2
    output_of(berth, queued(berth, "true"))
    berth.open()
    assert output_of(berth, running) == "fine\n" and not list(berth.dir.glob("berth-sbatch-*"))


def test_a_job_talks_to_no_server_but_its_own(berth):
    job = queued(berth, "BERTH_HOME=$PWD/elsewhere scancel $SLURM_JOB_ID; /usr/bin/squeue &> /dev/null || echo no real Slurm")
    assert re.fullmatch("scancel: error: this job's server.*BERTH_SERVER.*\nno real Slurm\n", output_of(berth, job))
    assert not (berth.dir / "elsewhere").exists()


@pytest.mark.parametrize("way", ["sbatch", "submit"])
def test_two_jobs_that_call_srun_in_one_allocation_have_a_card_each(berth, slurm, way):
    with_slurm_commands(berth).configure(SERVER + pool(max_workers=1, gpus=2, cpus=2))
    line = "srun sh -c 'echo $CUDA_VISIBLE_DEVICES > card.$SLURM_JOB_ID; until [ -e open.all ]; do sleep 0.1; done'"
    for _ in range(2):
        queued(berth, line, "--gres=gpu:1", "-p", "cluster") if way == "sbatch" else berth.submit("--gpus", 1, "--shell", line)
    files = [berth.dir / f"card.{slurm_id(berth, job)}" for job in (1, 2)]
    eventually(lambda: all(file.exists() and file.read_text() for file in files))
    assert sorted(file.read_text() for file in files) == ["0\n", "1\n"]
    assert len(slurm.jobs("all")) == len(slurm("squeue", "-h", "-t", "all").splitlines()) == 1
    assert all(step.endswith(".batch") for step in slurm("squeue", "-hs", "-o", "%i").split())
    berth.open()
    berth("wait", 1, 2)


def test_srun_reaches_both_nodes_of_a_rented_allocation(berth, slurm):
    with_slurm_commands(berth).configure(SERVER + pool())
    job = queued(berth, "srun -l printenv BERTH_WORKER | sort | cut -d' ' -f2 | sort", "-N2")
    said = output_of(berth, job).split()
    # If its port was taken, the job has gone on to other workers than the first two.
    assert len(set(said)) == 2 and said == sorted(node["worker"] for node in berth.show(1)["nodes"])


@needs_root
def test_on_a_shared_server_a_script_runs_as_its_owner_and_stays_private(berth, as_user):
    serve(berth)
    owner, other = as_user(FIRST), as_user(SECOND)
    job = queued(owner, "srun id -un # hush\necho $1; touch ready; sleep 600", "--export=ALL,KEY=hush")
    eventually((owner.dir / "ready").exists)
    assert "hush" not in other("show", job, "--json").stdout + slurm_says(other, "scontrol", "show", "job", job)
    for words in (["scancel", job], ["scancel", "-s", "USR1", job], ["scontrol", "requeue", job]):
        assert FIRST in other("slurm", *words, code=1).stderr
    owner("slurm", "scancel", "--me")
    assert output_of(owner, job).startswith(f"{FIRST}\n") and (owner.dir / f"slurm-{job}.out").owner() == FIRST


def test_requeue_runs_a_job_again_however_it_ends_and_costs_no_retry(berth):
    job = berth.occupy()
    berth.await_launch(job)
    berth("requeue", job)
    berth.await_launch(job, 2)
    assert berth.show(job)["history"][0]["outcome"] == "it was stopped to be queued again"
    berth("cancel", job)
    assert "`berth retry`" in berth("requeue", job, code=1).stderr
    line = "trap '' TERM; [ $BERTH_ATTEMPT = 2 ] || { berth requeue $BERTH_JOB_ID; exit 1; }"
    assert berth.await_state(berth.submit("--shell", line), "succeeded")["attempts"] == 2

"""A job is told what it has, and a command answers the question that it was asked."""
import json
import subprocess

import pytest

from accounts import needs_root
from fleet import without
from harness import GIB, eventually, machine, processes_with
from slurm import pool
from slurm import sbatch


def ids_of(berth, *args):
    return [job["id"] for job in berth.json("ls", *args)]


def test_a_search_for_a_setting_finds_only_that_setting(berth):
    berth.submit("--hold", "--sweep", "lr=0.1,0.001", "train", "lr={lr}", "min_lr=0.001")
    for setting in ("min_lr=0.001", "--min-lr=0.001", "lr=0.0015", "--lr=0.001"):
        berth.submit("--hold", "train", setting)
    assert ids_of(berth, "--search", "lr=0.001") == [2, 6]


def test_the_threads_follow_the_claim_and_are_shared_among_ranks(berth):
    berth.configure(machine(0))
    torchrun = berth.script("torchrun", "#!/bin/sh\necho $OMP_NUM_THREADS")
    berth("run", "--cpus", 2, "printenv", "OMP_NUM_THREADS")
    berth("wait", berth("rerun", 1, "--cpus", 8).stdout.strip())
    assert berth("logs", 2).stdout == "8\n"
    assert [berth("run", "--cpus", 8, torchrun, *ranks).stdout for ranks in ([], ["--nproc-per-node=8"], ["--nproc_per_node", 2])] == [
        "8\n", "1\n", "4\n"]
    assert berth("run", "--cpus", 8, "--env", "OMP_NUM_THREADS=3", torchrun, "--nproc-per-node=8").stdout == "3\n"


def test_a_rerun_of_an_sbatch_job_gets_its_arguments_and_is_told_its_new_claim(berth):
    berth.configure(machine(2))
    sbatch(berth, 'echo "$*" $SLURM_CPUS_PER_TASK $OMP_NUM_THREADS $SLURM_MEM_PER_NODE $SLURM_GPUS',
           "--wait", "-c2", "--mem=1G", "--gpus=1")
    berth("wait", berth("rerun", 1, "--cpus", 8, "--mem", "2G", "--gpus", 2, "--", "--lr", 1).stdout.strip())
    assert [berth("logs", job).stdout for job in (1, 2)] == [" 2 2 1024 1\n", "--lr 1 8 8 2048 2\n"]


def test_vram_auto_measures_an_sbatch_script_anew_for_other_arguments(berth, driver):
    driver.card("GPU-a")
    script = berth.script("j.sh", "#!/bin/sh\n#BERTH --vram auto\necho $$ > pid; until [ -e open.$BERTH_JOB_ID ]; do sleep 0.05; done")
    berth("slurm", "sbatch", script, 1)
    driver.allocate("GPU-a", int(eventually(lambda: (berth.dir / "pid").exists() and (berth.dir / "pid").read_text())), 1)
    eventually(lambda: berth.show(1)["peak_vram_bytes"] == GIB)
    berth.open(1)
    berth("wait", 1)
    for argument in (1, 30):
        berth("slurm", "sbatch", "--hold", script, argument)
    assert 0 < berth.show(2)["request"]["vram_bytes"] < 3 * GIB and berth.show(3)["request"]["vram_bytes"] == 0


def test_an_edit_of_an_sbatch_script_is_no_news(berth):
    job = sbatch(berth, "echo original", "--hold").stdout.strip()
    berth.script("job.sh", "#!/bin/sh\necho edited")
    berth("release", job)
    berth("wait", job)
    assert (berth("logs", job).stdout, berth.notes(job)) == ("original\n", {})


def test_slurms_ids_are_large_differ_between_homes_and_both_kinds_of_command_take_both(berth, fleet):
    first, other = (int(sbatch(home, "echo $SLURM_JOB_ID $SLURM_ARRAY_JOB_ID", "--wait", "--array=0-1").stdout)
                    for home in (berth, fleet.host("other")))
    assert 10 ** 9 < first < 2 ** 31 and first != other
    assert (berth.dir / f"slurm-{first}_0.out").read_text() == f"{first - 1} {first}\n"
    berth("server", "restart")
    assert berth.show(first - 1)["id"] == 1 and ids_of(berth, first) == ids_of(berth, f"{first - 1}-{first}") == [1, 2]
    for name in (first, 2):
        assert berth("slurm", "sacct", "-nP", "-j", f"{name}_1", "-o", "jobid,jobidraw").stdout == f"{first}_1|{first}\n"
    assert berth("run", "--after", first, "berth", "slurm", "srun", "printenv", "SLURM_JOB_ID").stdout == f"{first + 1}\n"


@pytest.mark.parametrize("route, change", [
    ("jobs", {"sweep": [{"key": "x", "values": ["3", "4"]}]}), ("jobs", {"resources": {"cpus": "0.5"}}),
    ("jobs", {"context": {"overrides": ["A=1"]}}), ("reruns", {"arguments": ["more"]})])
def test_a_key_is_refused_for_another_request(berth, route, change):
    berth.submit("true")
    request = {"key": "once", **({"ids": "1"} if route == "reruns" else {
        "command": ["echo", "{x}"], "cwd": "/", "sweep": [{"key": "x", "values": ["1", "2"]}]})}
    assert [berth.http("POST", f"/v1/{route}", request)[0] for _ in range(2)] == [200, 200]
    status, body = berth.http("POST", f"/v1/{route}", request | change)
    assert status >= 400 and b"key_reused" in body and len(berth.json("ls")) == (2 if route == "reruns" else 3)


def test_a_key_tells_one_job_list_from_another(berth):
    berth("server", "start")
    request = {"key": "once", "cwd": "/", "lines": "echo one\necho two\n"}
    assert [berth.http("POST", "/v1/jobs", request)[0] for _ in range(2)] == [200, 200]
    assert b"key_reused" in berth.http("POST", "/v1/jobs", request | {"lines": "echo one\necho 2\n"})[1]
    berth("wait", "1-2")
    assert (berth("logs", 2).stdout, len(berth.json("ls", "--all"))) == ("two\n", 2)


def test_last_is_the_latest_submission_of_this_session(berth):
    berth.submit("sh", "-c", "exit 3")
    berth("submit", "true", start_new_session=True)
    assert "`last` is job 1, from this terminal" in berth("wait", "last", code=3).stderr
    assert berth("wait", "last", start_new_session=True).stderr == ""
    berth("rm", "last")
    berth("rm", "last", code=1)
    assert berth("rerun", 2).stdout == "3\n" and berth.show("last")["id"] == 3


def test_a_cards_number_is_no_switch(berth):
    berth.start(machine(4))
    assert "on or off" in berth("workers", "set", "desk", "--gpu", 0, code=2).stderr and berth.workers()["desk"]["gpu"]


def test_a_time_in_a_message_is_in_the_readers_zone(berth):
    berth.start(env={"TZ": "UTC"})
    india = {"TZ": "IST-5:30"}
    berth.submit("--begin", "22:00", "--name", "at 2027-01-05 08:00:00 UTC", "true", env=india)
    for command in (["why", 1], ["ls"], ["show", 1], ["why", 1, "--json"]):
        assert " 22:00:00, in " in berth(*command, env=india).stdout
    assert " 16:30:00, in " in berth("why", 1, env={"TZ": "UTC"}).stdout
    assert berth.json("show", 1, env=india)["name"] == "at 2027-01-05 08:00:00 UTC"
    assert "2020-01-05 08:00:00 has passed" in berth("submit", "--begin", "2020-01-05T08:00", "true", env=india).stderr


def test_run_says_why_a_login_failed(berth):
    (berth.dir / ".profile").write_text("exec dash")
    berth.start(env={"SHELL": "/bin/bash"})
    assert "ends in the `exec` of another program" in berth("run", "--worker-env", "true", code=126).stderr


def test_a_login_that_hangs_leaves_nothing_behind_a_cancel(berth):
    mark = f"MARK={berth.dir}"
    (berth.dir / ".profile").write_text(f"ls -l /proc/$PPID/fd > descriptors; {mark} sleep 600")
    berth.start(env={"SHELL": "/bin/bash"})
    job = berth.submit("--worker-env", "true")
    eventually(lambda: processes_with(mark))
    berth("cancel", job)
    eventually(lambda: not processes_with(mark))
    assert "9 -> /memfd:" in (berth.dir / "descriptors").read_text()


@pytest.mark.parametrize("document, results", [
    ('json.dumps({"acc": 0.9, "steps": [{"acc": 0.1, "pad": 99 * "x"}] * 20000}, indent=2)', {}),
    ('json.dumps({"acc": 0.9, "steps": [{"acc": 0.1, "pad": 99 * "x"}] * 20000}, indent=0)', {}),
    ('json.dumps({"acc": 0.9, "steps": [{"acc": 0.1}] * 3}, indent=2)[:-9]', {}),
    ('json.dumps([{"loss": 0.3}, {"acc": 0.5}], indent=2)', {"loss": 0.3, "acc": 0.5})])
def test_results_are_the_top_level_keys_or_none(berth, document, results):
    berth("run", "/usr/bin/python3", "-c", f"import json, os; open(os.environ['BERTH_RESULTS'], 'w').write({document})")
    assert berth.show(1)["results"] == results and ("bad_results" in berth.notes(1)) == (not results)


def test_a_pool_shows_the_end_of_what_its_command_printed(berth):
    talkative = ["sh", "-c", "for n in $(seq 40); do printf '%0100d\\n' $n; done >&2; echo no such account >&2; exit 1"]
    berth.configure('[server]\nlisten = "127.0.0.1:0"\nlocal_worker = false\n' + pool(
        backend="command", submit_command=talkative, list_command=["true"], cancel_command=["true"]))
    berth.submit("true")
    assert eventually(lambda: berth.json("pools")[0]["error"]).endswith("no such account")


def test_a_tilde_in_the_default_output_is_the_home(berth):
    berth.configure('[defaults]\noutput = "~/logs/{id}.log"')
    (berth.dir / "work").mkdir()
    berth("run", "echo", "hello", cwd=berth.dir / "work")
    assert (berth.dir / "logs/1.log").read_text() == "hello\n" and list((berth.dir / "work").iterdir()) == []


def test_a_rerun_takes_one_value_for_a_key(berth):
    berth.submit("--sweep", "lr=3", "echo", "{lr}")
    assert "gives lr twice" in berth("rerun", 1, "--set", "lr=1", "--set", "lr=2", code=2).stderr


def test_a_list_shows_every_sweep_value_beside_a_name(berth):
    berth.submit("--hold", "--name", "resnet50", "--sweep", "seed=0,1,5", "echo", "{seed}")
    assert all(f"resnet50 seed={seed}" in berth("ls", "1-3").stdout for seed in (0, 1, 5))


@pytest.mark.parametrize("flags", [(), ("--nodes", 1)])
def test_berth_port_is_the_programs_alone(berth, flags):
    environment = berth.environment_of(*flags)
    assert [name for name, value in environment.items() if value == environment["BERTH_PORT"]] == ["BERTH_PORT"]
    assert ("MASTER_PORT" in environment) == bool(flags)


def test_a_job_does_not_inherit_the_rank_of_its_submitter(berth):
    ranked = {"LOCAL_RANK": "0", "NODE_RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "41000"}
    assert not set(ranked) & set(berth.environment_of(env=ranked))
    assert berth.environment_of(env={"RANK": "8"})["RANK"] == "8"


@pytest.fixture
def venv(berth):
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", berth.dir / ".venv"], check=True)
    return {"VIRTUAL_ENV": str(berth.dir / ".venv"), "PATH": f"{berth.dir}/.venv/bin:{berth.env['PATH']}"}


@needs_root
@pytest.mark.parametrize("command, is_active", [
    (["python3", "t.py"], True), (["--shell", "python3 t.py"], True), (["./t.py"], True), (["timeout", 60, "python3", "t.py"], True),
    ([".venv/bin/python", "t.py"], False), (["--shell", "source .venv/bin/activate; python3 t.py"], False)])
def test_a_worker_without_the_python_environment_declines(berth, fleet, venv, command, is_active):
    fleet.serve()
    fleet.host("bare").prefix = without(berth.dir / ".venv")
    fleet.join("bare")
    berth.script("t.py", "#!/usr/bin/env python3\nimport sys; print(sys.prefix)")
    berth.submit("--count", 4, "--gpus", 0.25, *command, env=venv if is_active else {})
    why = eventually(lambda: (why := berth.why(1))["verdict"] == "unschedulable" and why)
    assert why["reason"] == "no_directory" and ".venv/bin/python, of the Python environment" in json.dumps(why)
    berth("run", "uname", env=venv)
    berth("run", "pyhton3", "t.py", env=venv, code=127)
    fleet.join("equipped")
    berth("wait", "1-4")
    assert {berth("logs", job).stdout for job in range(1, 5)} == {f"{berth.dir}/.venv\n"}
    assert {card["health"] for card in berth.json("gpus")} == {"ok"}

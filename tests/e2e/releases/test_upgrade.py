"""The last release against this binary. Each machine has its own installed copy, which is replaced as a package would."""
import json
import shlex
import shutil

import pytest

from accounts import needs_root
from checkout import Checkout
from disks import checkpoints_on, set_apart
from harness import BINARY, LAST_RELEASE, ROOT, Berth, eventually, machine
from slurm import SERVER, pool
from terminal import on_terminal, read_to_end
from test_formats import known_part

pytestmark = pytest.mark.upgrade
RELEASE = ROOT / f"build/releases/{LAST_RELEASE}/berth"


def install(host, binary):
    host.binary = host.dir / "berth"
    shutil.copy(binary, host.dir / "berth.new")
    (host.dir / "berth.new").replace(host.binary)
    return host


def upgrade(server):
    install(server, BINARY)
    server("server", "stop")
    server("server", "start")


def talkative(berth, code):
    """A command that writes to both streams before and after its gate."""
    *shell, line = berth.gated(f"seq 20000; echo after >&2; exit {code}")
    return [*shell, f"echo before; {line}"]


def assert_whole(berth, job, code):
    berth("wait", job, code=code)
    assert (berth.show(job)["exit_code"], berth.show(job)["attempts"]) == (code, 1)
    assert berth("logs", job).stdout == "before\n" + "".join(f"{n}\n" for n in range(1, 20001)) + "after\n"


@pytest.fixture
def old(berth):
    return install(berth, RELEASE)


def test_its_database_opens_whole(old):
    old.configure(machine(2, rest='[server]\nlisten = "127.0.0.1:0"\n[[approval]]\ngpus_over = 1'))
    old("wait", old("submit", "--gpus", 0.25, "--sweep", "x=1,2,3", "--name", "n{x}", "echo", "{x}").stdout.strip())
    old("wait", old.submit("--retries", 1, "--shell", "echo no; exit 3"), code=3)
    held = int(old("submit", "--hold", "--stdin", stdin="echo one\necho two\n").stdout.split("-")[0])
    dependant = old.submit("--after", held, "--env", "WORD=kept", "sh", "-c", "echo $WORD")
    unapproved = old.submit("--gpus", 2, "true")
    old("cancel", old.submit("--hold", "true"))
    old("token", "create", "--name", "laptop")
    questions = [("ls", "--all"), ("events",), ("token", "list"), ("gpus",)]
    said = [old.json(*question) for question in questions]
    usage = json.loads(old.http("GET", "/v1/usage")[1])
    usage[0]["idle_gpu_hours"] = None  # That release says 0, although nothing is measured on declared cards.
    last_held = next(job for job in said[0] if job["id"] == held + 1)
    last_held["summary"] += f", or {held}-{held + 1} for all 2 that are held"  # That release does not name the rest of the batch.
    upgrade(old)
    assert usage[0]["attempts"] == 5 and known_part(json.loads(old.http("GET", "/v1/usage")[1]), usage) == usage
    for question, answer in zip(questions, said):
        assert known_part(old.json(*question)[:len(answer)], answer) == answer
    assert old("logs", 2).stdout == "2\n"
    old("release", "--all")
    old("approve", unapproved)
    old("wait", f"{held}-{unapproved}")
    assert [old("logs", job).stdout for job in (held, held + 1, dependant)] == ["one\n", "two\n", "kept\n"]


def test_jobs_under_its_keepers_end_with_their_real_codes_and_whole_logs(old):
    old.configure(machine(1))
    meanwhile, later, cancelled = (old.submit("--gpus", 0.3, *talkative(old, code)) for code in (5, 7, 0))
    waiting = old.submit("--gpus", 1, "true")
    eventually(lambda: len(old.launches()) == 3)
    old("server", "stop")
    old.open(meanwhile)
    eventually(lambda: "after" in "".join(log.read_text() for log in (old.home / "state/logs").rglob("*") if log.is_file()))
    install(old, BINARY)
    assert_whole(old, meanwhile, 5)
    assert old.why(waiting)["blocked_by"] == [later, cancelled]
    old.open(later)
    assert_whole(old, later, 7)
    old("cancel", cancelled)
    assert old.await_state(cancelled, "cancelled")["end_reason"] == "user"
    old("wait", waiting)


def upgrade_worker(fleet, name):
    fleet.kill(name)
    fleet.server.await_worker(name, "offline")
    install(fleet.host(name), BINARY)
    fleet.join(name)


@pytest.mark.parametrize("file_replaced", [False, True])
def test_its_fixed_worker_finishes_its_job_and_takes_a_new_one_once_it_is_upgraded(old, fleet, file_replaced):
    fleet.serve()
    install(fleet.host("box"), RELEASE)
    fleet.join("box")
    running = old.submit("--gpus", 0.5, *talkative(old, 4))
    old.await_launch(running)
    if file_replaced:
        install(fleet.host("box"), BINARY)
    upgrade(old)
    old.await_worker("box")
    job = old.submit("--gpus", 0.5, "sh", "-c", "echo $BERTH_WORKER $CUDA_VISIBLE_DEVICES")
    why = old.why(job)
    assert why["reason"] == "missing_ability" and "upgrade" in why["summary"] and "older berth" in old.workers()["box"]["notes"][-1]
    assert old("exec", running, "echo", "inside").stdout == "inside\n"
    old.open(running)
    assert_whole(old, running, 4)
    upgrade_worker(fleet, "box")
    old("wait", job)
    assert old("logs", job).stdout == "box 0\n"


@pytest.mark.parametrize("place", ["here", pytest.param("apart", marks=needs_root)])
def test_checkpoints_that_it_has_left_are_resumed_from_kept_and_removed(old, fleet, place):
    fleet.serve()
    install(set_apart(fleet, "box") if place == "apart" else fleet.host("box"), RELEASE)
    fleet.join("box")
    line = 'cd "$BERTH_CHECKPOINT_DIR"; echo $BERTH_ATTEMPT >> steps; cat steps; ((BERTH_ATTEMPT > 1))'
    ended, running = old.submit("--shell", line), old.submit("--retries", 1, "--shell", f"{shlex.join(old.gated())}; {line}")
    old("wait", ended, code=1)
    old.await_launch(running)
    upgrade(old)
    old.await_worker("box")
    old.open()
    old.await_state(running, "queued")
    old("workers", "drain", "box")
    fleet.kill("box")
    install(fleet.host("box"), BINARY)
    fleet.join("box", state="draining")
    if place == "apart":
        set_apart(fleet, "new")
    fleet.join("new")
    old("retry", ended)
    old("wait", ended, running)
    assert [old("logs", job).stdout for job in (ended, running)] == ["1\n" + "1\n2\n"] * 2
    old("rm", ended, running)
    eventually(lambda: not any(checkpoints_on(host) for host in (old, *fleet.hosts.values())))


def test_jobs_that_waited_run_as_they_were_submitted(old, scratch):
    old.configure(machine(1))
    project = Checkout(scratch / "project", {"train.py": "frozen\n"})
    kept, late = old.submit("true"), old.submit("--begin", "+2h", "true")
    old("wait", kept)
    old("keep", kept)
    frozen = old.submit("--hold", "--snapshot", "--shell", "cat train.py; git status --porcelain", cwd=project.top)
    pasted = old.submit("--hold", "--sweep", "step=echo b | tr b c", "--shell", r"echo 'a\tb'; {step}")
    gang = old.submit("--hold", "--nodes", 1, "printenv", "NODE_RANK")
    with_port = old.submit("--hold", "printenv", "MASTER_PORT")
    login = old.submit("--hold", "--worker-env", "sh", "-c", "echo ${SUBMITTERS-login}", env={"SUBMITTERS": "no"})
    child = old.submit("--hold", "--after-each", kept, "sh", "-c", "case '{parent_dir}' in /*) echo filled; esac")
    listed = old("submit", "--hold", "--stdin", stdin="echo one\necho two\n").stdout.strip()
    old("edit", listed.split("-")[1], "--time", "7m")
    script = old("slurm", "sbatch", "--parsable", "--hold", "--wrap", "echo $SLURM_JOB_ID").stdout.strip()
    upgrade(old)
    old("release", "--all")
    old("wait", frozen, pasted, gang, with_port, script, login, child, listed)
    assert old("logs", login, child, listed).stdout.split() == ["login", "filled", "one", "two"]
    again = old("rerun", listed).stdout.strip()
    old("wait", again)
    assert [job["time_limit"] for job in old.json("ls", again)] == [None, 420]
    assert [old("logs", job).stdout for job in (frozen, pasted, gang)] == ["frozen\n", "a\tb\nc\n", "0\n"]
    assert (old.dir / f"slurm-{script}.out").read_text() == f"{script}\n"
    assert old("slurm", "squeue", "-h", "-o", "%i").stdout == f"{late}\n" and old.why(late)["reason"] == "begin"
    old("rm", kept, code=None)
    assert old.show(kept)["kept"] and int(old("slurm", "sbatch", "--parsable", "--wrap", "true").stdout) > 10 ** 9


def test_an_srun_that_waited_runs_its_command(old):
    old.configure(machine(1))
    old.occupy("--gpus", 1)
    old.spawn("slurm", "srun", "--gpus", 1, "touch", "ran")
    eventually(lambda: len(old.json("ls")) == 2)
    upgrade(old)
    old.open()
    old("wait", 2)
    assert (old.dir / "ran").exists()


def test_a_running_script_of_sbatch_goes_on_with_the_commands_that_it_has(old):
    line = shlex.join(old.gated()) + '; srun printenv SLURM_JOB_ID; squeue -h -j "$SLURM_JOB_ID" -o "%i %t"'
    job = old("slurm", "sbatch", "--parsable", "--wrap", line).stdout.strip()
    old.await_launch(job)
    upgrade(old)
    old.open()
    old("wait", job)
    assert (old.dir / f"slurm-{job}.out").read_text() == f"{job}\n{job} R\n"


def test_a_worker_is_upgraded_under_its_running_job_before_its_server(old, fleet):
    fleet.serve()
    install(fleet.host("box"), RELEASE)
    fleet.join("box")
    running = old.submit(*talkative(old, 4))
    old.await_launch(running)
    upgrade_worker(fleet, "box")
    job = old.submit("echo", "new")
    eventually(lambda: "server runs an older berth" in old.why(job)["summary"])
    old.open(running)
    assert_whole(old, running, 4)
    upgrade(old)
    old("wait", job)


def test_no_rank_starts_beside_a_worker_that_was_upgraded_first(old, fleet):
    fleet.serve()
    install(fleet.host("behind"), RELEASE)
    for name in ("behind", "ahead"):
        fleet.join(name)
    assert old.show(old.submit("--nodes", 2, "true"))["attempts"] == 0


def test_its_rented_worker_finishes_its_job_and_is_then_replaced(old, slurm):
    old.configure(SERVER + pool(max_workers=1))
    running = old.submit("--gpus", 0.5, "--cpus", 0.5, *talkative(old, 6))
    old.await_launch(running)
    upgrade(old)
    job = old.submit("--gpus", 0.5, "--cpus", 0.5, "true")
    old.open(running)
    assert_whole(old, running, 6)
    assert old.await_state(job, "succeeded")["worker"] != old.show(running)["worker"]
    eventually(lambda: not slurm.jobs())


def test_an_allocation_that_it_asked_for_starts_the_new_binary(old, slurm):
    blocker = slurm.fill()
    old.configure(SERVER + pool(max_workers=1))
    job = old.submit("--gpus", 1, "true")
    allocations = eventually(slurm.jobs)
    upgrade(old)
    slurm("scancel", blocker)
    old("wait", job)
    assert slurm.jobs("all").keys() == allocations.keys()


def test_its_client_still_submits_lists_and_waits(berth):
    berth.configure(machine(1))("server", "start")
    client = install(Berth(berth.dir / "client", home=berth.home), RELEASE)
    job = client.submit("--gpus", 0.5, "--name", "from-before", *talkative(berth, 9))
    berth.await_launch(job)
    assert "from-before" in client("ls").stdout and client.why(job)["verdict"] == "running"
    berth.open(job)
    assert_whole(client, job, 9)
    result = client("run", "sh", "-c", "echo out; echo err >&2")
    assert (result.stdout, result.stderr) == ("out\n", "err\n")
    assert "there is no job 99" in client("show", 99, code=1).stderr
    for command in ("gpus", "workers", "events", "usage"):
        assert client(command).stdout


def test_its_client_still_gets_a_terminal_and_lists_a_job_of_several_nodes(berth):
    berth("wait", berth.submit("--nodes", 1, "true"))
    berth.submit("--nodes", 2, "true")
    client = install(Berth(berth.dir / "client", home=berth.home), RELEASE)
    assert "2 workers" in client("why", 2).stdout and len(client.json("ls")) == 2
    child, master = on_terminal(client, "run", "--pty", "stty", "size")
    assert b"31 97" in read_to_end(master) and child.wait() == 0


def test_the_new_client_reads_from_its_server_and_submits_nothing_to_it(old):
    old("run", "echo", "hello")
    client = Berth(old.dir / "client", home=old.home)
    assert client("logs", 1).stdout == "hello\n" and "echo hello" in client("ls", "last").stdout
    for command in (("submit", "true"), ("rerun", 1), ("slurm", "sbatch", "--wrap", "true")):
        assert "the server runs an older berth" in client(*command, code=1).stderr
    assert len(old.json("ls")) == 1


def test_a_script_of_sbatch_and_a_snapshot_job_run_on_while_their_worker_is_upgraded_first(old, fleet, scratch):
    fleet.serve()
    install(fleet.host("box"), RELEASE)
    fleet.join("box")
    project = Checkout(scratch / "project", {"train.py": ""})
    line = shlex.join(old.gated()) + '; srun printenv SLURM_JOB_ID; squeue -h -j "$SLURM_JOB_ID" -o "%i %t"'
    script = int(old("slurm", "sbatch", "--parsable", "--wrap", f"export BERTH_HOME={old.home}; {line}").stdout)
    frozen = old.submit("--snapshot", *old.gated("echo made > model; exit 3"), cwd=project.top)
    old.await_launch(script), old.await_launch(frozen)
    upgrade_worker(fleet, "box")
    assert old("exec", frozen, "echo", "inside").stdout == "inside\n"
    old.open()
    old("wait", script), old("wait", frozen, code=3)
    old("pull", frozen, "--to", "out")
    assert (old.dir / f"slurm-{script}.out").read_text() == f"{script}\n{script} R\n" and (old.dir / "out/model").read_text() == "made\n"
    assert len(old.launches()) == 2


def test_rented_jobs_survive_a_binary_that_is_replaced_before_the_server_restarts(old, slurm):
    old.configure(SERVER + pool(max_workers=2))
    running = old.submit("--gpus", 1, *talkative(old, 6))
    old.await_launch(running)
    install(old, BINARY)
    client = install(Berth(old.dir / "client", home=old.home), RELEASE)
    client.env["SLURM_CONF"] = old.env["SLURM_CONF"]
    waiting = client.submit("--gpus", 1, "--env", "WORD=kept", "printenv", "WORD")
    old.open(running)
    assert_whole(client, running, 6)
    upgrade(old)
    old("wait", waiting)
    assert old("logs", waiting).stdout == "kept\n" and old.show(waiting)["attempts"] == 1


def test_its_tokens_keep_their_rights_and_the_list_says_which(old, fleet):
    fleet.serve()
    laptop = {"BERTH_SERVER": old("token", "create", "--name", "laptop").stdout.strip()}
    upgrade(old)
    fleet.join("box")
    assert old("run", "echo", "hello", env=laptop).stdout == "hello\n"
    assert [token["allows"].split()[0] for token in old.json("token", "list")] == ["taking", "running"]

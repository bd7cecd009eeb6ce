"""Release 1.0.0 against this binary. Each machine has its own installed copy, which is replaced as a package would."""
import json
import shutil

import pytest

from harness import BINARY, ROOT, Berth, eventually, machine
from slurm import SERVER, pool
from terminal import on_terminal, read_to_end
from test_formats import known_part

pytestmark = pytest.mark.upgrade
RELEASE = ROOT / "build/releases/1.0.0/berth"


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
    # The client of 1.0.0 can misread a number's last digit, so the server is asked directly.
    usage = json.loads(old.http("GET", "/v1/usage")[1])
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


@pytest.mark.parametrize("file_replaced", [False, True])
def test_its_fixed_worker_keeps_its_job_and_takes_new_ones(old, fleet, file_replaced):
    fleet.serve()
    install(fleet.host("box"), RELEASE)
    fleet.join("box")
    running = old.submit("--gpus", 0.5, *talkative(old, 4))
    old.await_launch(running)
    if file_replaced:
        install(fleet.host("box"), BINARY)
    upgrade(old)
    old.await_worker("box")
    assert old("run", "--gpus", 0.5, "sh", "-c", "echo $BERTH_WORKER $CUDA_VISIBLE_DEVICES; exit 3", code=3).stdout == "box 0\n"
    old.open(running)
    assert_whole(old, running, 4)


def test_frozen_code_is_never_run_live_by_its_server_or_its_worker(old, fleet):
    fleet.serve()
    install(fleet.host("box"), RELEASE)
    fleet.join("box")
    client = Berth(old.dir / "client", home=old.home)
    for flag in ("--snapshot", "--worker-env"):
        assert f"no support for {flag}" in client("submit", flag, "true", code=1).stderr
    upgrade(old)
    jobs = [client.submit(flag, "true") for flag in ("--snapshot", "--worker-env")]
    assert [client.why(job)["reason"] for job in jobs] == ["missing_ability"] * 2
    fleet.kill("box")
    install(fleet.host("box"), BINARY)
    fleet.join("box")
    client("wait", *jobs)


def test_a_worker_is_upgraded_under_its_running_job_before_its_server(old, fleet):
    fleet.serve()
    install(fleet.host("box"), RELEASE)
    fleet.join("box")
    running = old.submit(*talkative(old, 4))
    old.await_launch(running)
    fleet.kill("box")
    old.await_worker("box", "offline")
    install(fleet.host("box"), BINARY)
    fleet.join("box")
    result = old("run", "sh", "-c", "echo out; echo err >&2; exit 2", code=2)
    assert (result.stdout, result.stderr) == ("out\n", "err\n")
    old.open(running)
    assert_whole(old, running, 4)


def test_its_rented_worker_keeps_its_job_and_takes_new_ones(old, slurm):
    old.configure(SERVER + pool(max_workers=1))
    running = old.submit("--gpus", 0.5, "--cpus", 0.5, *talkative(old, 6))
    old.await_launch(running)
    allocations = slurm.jobs()
    upgrade(old)
    assert old("run", "--gpus", 0.5, "--cpus", 0.5, "sh", "-c", "echo $BERTH_WORKER").stdout == old.show(running)["worker"] + "\n"
    assert slurm.jobs() == allocations
    old.open(running)
    assert_whole(old, running, 6)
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
    job = client.submit("--gpus", 0.5, "--name", "from-1.0.0", *talkative(berth, 9))
    berth.await_launch(job)
    assert "from-1.0.0" in client("ls").stdout and client.why(job)["verdict"] == "running"
    berth.open(job)
    assert_whole(client, job, 9)
    result = client("run", "sh", "-c", "echo out; echo err >&2")
    assert (result.stdout, result.stderr) == ("out\n", "err\n")
    assert "there is no job 99" in client("show", 99, code=1).stderr
    for command in ("gpus", "workers", "events", "usage"):
        assert client(command).stdout


def test_a_job_that_needs_what_an_old_worker_lacks_is_told_so_and_waits_for_a_new_one(berth, fleet):
    fleet.serve()
    install(fleet.host("box"), RELEASE)
    fleet.join("box")
    assert "older berth" in berth.workers()["box"]["notes"][-1]
    assert "input" in berth("run", "-i", "cat", stdin="text", code=125).stderr
    status, body = berth.http("POST", "/v1/jobs", {"command": ["cat"], "cwd": "/", "input": True})
    job = json.loads(body)["first_id"]
    why = berth.why(job)
    assert (status, why["verdict"], why["reason"]) == (200, "unschedulable", "missing_ability") and "upgrade" in why["summary"]
    client = install(Berth(berth.dir / "client", home=berth.home), RELEASE)
    assert why["workers"][0]["detail"] in client("why", job).stdout and str(job) in client("ls").stdout
    berth("run", "true")
    assert berth.show(job)["attempts"] == 0
    fleet.join("fresh")
    assert berth.await_state(job, "running")["worker"] == "fresh"


def test_an_old_worker_gets_no_rank_and_an_old_keeper_no_visit(berth, fleet):
    fleet.serve()
    install(fleet.host("box"), RELEASE)
    fleet.join("box")
    running = berth.occupy()
    berth.await_launch(running)
    assert "older berth" in berth("exec", running, "true", code=125).stderr
    assert "upgrade" in berth("run", "--pty", "true", code=125).stderr
    fleet.join("fresh")
    gang = berth.submit("--nodes", 2, "true")
    assert [worker["reason"] for worker in berth.why(gang)["workers"]] == ["missing_ability", None]
    fleet.kill("box")
    install(fleet.host("box"), BINARY)
    fleet.join("box")
    berth("wait", gang)
    assert "older berth" in berth("exec", running, "true", code=125).stderr and berth.state(running) == "running"


def test_its_client_still_gets_a_terminal_and_lists_a_job_of_several_nodes(berth):
    berth("wait", berth.submit("--nodes", 1, "true"))
    berth.submit("--nodes", 2, "true")
    client = install(Berth(berth.dir / "client", home=berth.home), RELEASE)
    assert "2 workers" in client("why", 2).stdout and len(client.json("ls")) == 2
    child, master = on_terminal(client, "run", "--pty", "stty", "size")
    assert b"31 97" in read_to_end(master) and child.wait() == 0


def test_an_old_worker_runs_a_shell_line_in_bash_and_the_job_says_what_it_went_without(berth, fleet):
    fleet.serve()
    install(fleet.host("box"), RELEASE)
    fleet.join("box")
    assert berth("run", "--shell", "[[ a == a ]] && echo {1..3}").stdout == "1 2 3\n"
    assert list(berth.notes(1)) == ["old_worker"]


def test_the_new_client_works_with_its_server_and_refuses_what_that_would_ignore(old):
    old("server", "start")
    client = Berth(old.dir / "client", home=old.home)
    assert client("run", "echo", "hello").stdout == "hello\n" and "echo hello" in client("ls").stdout
    assert "older berth" in client("run", "-i", "cat", stdin="text", code=125).stderr
    assert "no support for --nodes" in client("submit", "--nodes", 2, "true", code=1).stderr
    assert "no support for `exec`" in client("exec", 1, "true", code=125).stderr
    assert len(client.json("ls")) == 1


def test_its_tokens_keep_their_rights_and_the_list_says_which(old, fleet):
    fleet.serve()
    laptop = {"BERTH_SERVER": old("token", "create", "--name", "laptop").stdout.strip()}
    upgrade(old)
    fleet.join("box")
    assert old("run", "echo", "hello", env=laptop).stdout == "hello\n"
    assert [token["allows"].split()[0] for token in old.json("token", "list")] == ["taking", "running"]

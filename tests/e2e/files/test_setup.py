"""--setup, and what --image does before it needs a runtime."""
import pytest

from accounts import needs_root
from checkout import Checkout, files_in, pulled
from disks import join_apart
from harness import eventually, machine


@pytest.fixture
def project(scratch):
    return Checkout(scratch / "project", {"train.py": "", ".gitignore": ".venv/\nbuilt/\ndata/\n*.so\n", "out/.gitkeep": ""})


def gated_setup(berth, then="true"):
    return f"echo installing; echo began >>{berth.dir}/setups; until [ -e {berth.dir}/open.all ]; do sleep 0.05; done; {then}"


def setups_of(berth):
    return len(files_in(berth.dir).get("setups", b"").split())


@needs_root
def test_it_runs_once_on_each_worker_and_what_it_makes_is_not_pulled(fleet, project):
    berth = fleet.serve()
    join_apart(fleet, "a", "b", cpus=1)
    berth.submit("--snapshot", "--setup", gated_setup(berth, "mkdir build; echo 1 | tee build/kernel build/log"), "--count", 6,
                 "--shell", "cat build/kernel >result-{i}; echo 2 >>build/log", cwd=project.top)
    eventually(lambda: setups_of(berth) == 2 and "it waits for its --setup" in berth.why(1)["summary"])
    berth.open()
    berth("wait", "1-6")
    assert setups_of(berth) == 2
    assert ["installing" in berth("logs", job).stdout for job in range(1, 7)] == [True] * 2 + [False] * 4
    assert set(pulled(berth, "1-6", cwd=project.top, code=None)) == {"build/log", *(f"result-{i}" for i in range(6))}


@pytest.mark.parametrize("fault", ["cancel", "kill"])
def test_it_outlives_the_job_that_waited_and_its_worker(fleet, project, fault):
    berth = fleet.serve()
    fleet.join("a", cpus=1)
    berth.submit("--snapshot", "--setup", gated_setup(berth, "touch done"), "--count", 2, "test", "-e", "done", cwd=project.top)
    eventually(lambda: setups_of(berth))
    if fault == "cancel":
        berth("cancel", 1)
        berth.await_state(1, "cancelled")
    else:
        fleet.kill("a")
        fleet.join("a", cpus=1)
    berth.open()
    berth("wait", 2)
    assert setups_of(berth) == 1


def test_jobs_go_elsewhere_if_it_fails_and_fail_with_its_last_lines_if_it_does_everywhere(fleet, project):
    berth = fleet.serve()
    for name in "ab":
        fleet.join(name, cpus=1)
    setup = f"echo resolving; echo no wheel for torch; test -e {fleet.host('b').home}/fine -a $PWD != ${{PWD#{fleet.host('b').home}}}"
    berth.submit("--snapshot", "--setup", setup, "--count", 4, "true", cwd=project.top)
    assert "its --setup failed: exit code 1" in berth("wait", "1-4", code=126).stderr
    assert "resolving | no wheel for torch" in berth.notes(4)["setup_failed"]
    (fleet.host("b").home / "fine").touch()
    berth("retry", "1-4")
    berth("wait", "1-4")
    assert {job["worker"] for job in berth.json("ls")} == {"b"}


@needs_root
def test_no_rank_starts_before_every_setup_is_through(fleet, project):
    berth = fleet.serve()
    join_apart(fleet, "a", "b", cpus=1)
    setup = f"mkdir {berth.dir}/first 2>/dev/null || {{ {gated_setup(berth)}; }}"
    berth.submit("--snapshot", "--setup", setup, "--nodes", 2, "test", "-e", berth.dir / "open.all", cwd=project.top)
    eventually(lambda: setups_of(berth) and "its --setup on" in berth.why(1)["summary"])
    berth.open()
    berth("wait", 1)


def test_it_does_not_reach_the_submitters_environment(berth, project, scratch):
    project.write({".venv/pyvenv.cfg": "home = /usr/bin\n", ".venv/bin/tool": "#!/bin/sh\necho old\n"})
    (project / ".venv/bin/tool").chmod(0o755)
    before = files_in(project / ".venv")
    active = {"VIRTUAL_ENV": f"{project.top}/.venv", "PATH": f"{project.top}/.venv/bin:{berth.env['PATH']}",
              "UV_PROJECT_ENVIRONMENT": str(scratch)}
    setup = '! which tool && test $UV_PROJECT_ENVIRONMENT = .venv && mkdir -p $VIRTUAL_ENV/bin && ln -s /bin/echo $VIRTUAL_ENV/bin/tool'
    assert berth("run", "--snapshot", "--setup", setup, "tool", "new", cwd=project.top, env=active).stdout == "new\n"
    assert files_in(project / ".venv") == before


def test_an_absolute_path_to_the_environment_leads_to_the_one_that_it_makes(berth, project):
    project.write({".venv/pyvenv.cfg": "home = /usr/bin\n", ".venv/bin/tool": "old"})
    before, venv = files_in(project / ".venv"), project / ".venv"
    setup = f"rm -rf {venv}; mkdir -p {venv}/bin; ln -s /bin/echo {venv}/bin/tool"
    assert berth("run", "--snapshot", "--setup", setup, venv / "bin/tool", "new", cwd=project.top).stdout == "new\n"
    assert files_in(venv) == before


def test_it_builds_beside_the_submitters_build_and_the_job_still_reaches_the_data(berth, project):
    project.write({"built/kernel": "live\n", "ext.so": "live\n", "data/set": "data\n"})
    before = files_in(project.top)
    setup = "mkdir -p built; echo frozen | tee built/kernel ext.so out/made >/dev/null"
    result = berth("run", "--snapshot", "--setup", setup, "cat", "built/kernel", "ext.so", "data/set", cwd=project.top)
    assert result.stdout == "frozen\nfrozen\ndata\n" and not pulled(berth, 1, cwd=project.top)
    assert files_in(project.top) == before


@pytest.mark.parametrize("flag", ["--after", "--after-each"])
def test_a_parents_file_counts_for_more_than_what_it_makes(berth, project, flag):
    flags = ["--snapshot", "--setup", "echo base >model"]
    berth("run", *flags, "--shell", "echo tuned >model", cwd=project.top)
    assert berth("run", *flags, flag, 1, "cat", "model", cwd=project.top).stdout == "tuned\n"
    assert berth("run", "--snapshot", flag, 2, "cat", "model", cwd=project.top).stdout == "tuned\n"


@pytest.mark.parametrize("fault", ["restart", "failure"])
def test_each_try_begins_in_a_fresh_workspace(berth, project, fault):
    wait = gated_setup(berth) if fault == "restart" else f"test -e {berth.dir}/open.all"
    setup = f"test -e file || {{ echo first >file; {wait} && echo second >>file; }}"
    berth.submit("--snapshot", "--setup", setup, "cat", "file", cwd=project.top)
    if fault == "restart":
        eventually(lambda: setups_of(berth))
        berth("server", "restart")
        eventually(lambda: setups_of(berth) == 2)
        berth.open()
    else:
        berth("wait", 1, code=126)
        berth.open()
        berth("retry", 1)
    berth("wait", 1)
    assert berth("logs", 1).stdout.endswith("first\nsecond\n")


def test_it_gets_no_value_that_is_only_one_jobs(berth, project):
    berth.submit("--snapshot", "--sweep", "v=1,2", "--env", "V={v}", "--env", "W=all", "--setup", "echo ${V-none} $W >made",
                 "--shell", "echo $V $(cat made)", cwd=project.top)
    berth("wait", "1-2")
    assert [berth("logs", job).stdout for job in (1, 2)] == ["1 none all\n", "2 none all\n"]
    refusal = berth("submit", "--snapshot", "--sweep", "v=1,2", "--setup", "make {v}", "echo", "{v}", cwd=project.top, code=2)
    assert "cannot take {v}" in refusal.stderr


@pytest.mark.parametrize("flags, message", [
    (["--setup", "true"], "needs --snapshot"), (["--mount", "/data"], "needs --image"),
    (["--image=--privileged"], "neither a name"), (["--image", "a b"], "neither a name"),
    (["--image", "a", "--mount", "/a:b"], "is not like"), (["--image", "a", "--mount", "/a:/b:z"], "is not like"),
    (["--image", "a", "--mount", "/a\nb"], "control characters"), (["--image", "a", "--mount", "/"], "hide the whole image")])
def test_a_slip_is_named(berth, flags, message):
    assert message in berth("submit", *flags, "true", code=2).stderr


def test_a_worker_without_the_runtime_says_so(berth):
    berth.configure(machine(1, 'container_runtime = "podman"'))
    (berth.dir / "bin").mkdir()
    berth.script("bin/podman", "#!/bin/sh\necho overlay is not supported over NFS >&2; exit 125\n")
    berth.submit("--image", "docker://lab/train:1", "--mount", ".:/code:RO", "--gpus", 0, env={"PATH": f"{berth.dir}/bin"})
    assert "podman: overlay is not supported" in eventually(lambda: (why := berth.why(1))["reason"] == "no_runtime" and why)["summary"]
    view = berth.show(1)
    assert (view["image"], view["mounts"], view["command"]) == ("lab/train:1", [f"{berth.dir}:/code:ro"], [])
    berth("ls")
    berth("slurm", "squeue", "--format=%o")


def test_a_container_that_is_started_by_hand_gets_the_jobs_cards_and_a_note(berth):
    berth.configure(machine(2))
    variables = berth.environment_of("--gpus", 1, "--devices", 1)
    assert variables["NVIDIA_VISIBLE_DEVICES"] == variables["APPTAINERENV_CUDA_VISIBLE_DEVICES"] == "1"
    assert berth.environment_of(env={"NVIDIA_VISIBLE_DEVICES": "all"})["NVIDIA_VISIBLE_DEVICES"] == "void"
    berth("run", berth.script("train.sh", "#!/bin/sh\nfalse && docker run train\ntrue\n"))
    assert "--image" in berth.notes(3)["outside_container"]


@pytest.fixture
def podman(berth):
    """A stand-in for faults of the runtime. It has every image, and `run` is the given shell line."""
    def install(run):
        (berth.dir / "bin").mkdir(exist_ok=True)
        inspection = '{"id": "a", "digests": [], "entry_point": [], "command": [], "environment": []}'
        for name in ("podman", "apptainer"):
            berth.script(f"bin/{name}",
                         f"#!/bin/sh\ncase $1 in image) echo '{inspection}';; rm) echo $* >{berth.dir}/removed;; *) {run};; esac\n")
        berth.env["PATH"] = f"{berth.dir}/bin:{berth.env['PATH']}"
    return install


@pytest.mark.parametrize("image", ["lab/train", "train.sif"])
def test_a_container_that_cannot_start_fails_its_job(berth, podman, image):
    podman("echo user namespaces are blocked >&2; exit 125")
    (berth.dir / "train.sif").write_text("SIF_MAGIC")
    assert "could not start its container: user namespaces are blocked" in berth("run", "--image", image, code=126).stderr


def test_a_container_whose_client_is_killed_before_it_starts_is_removed(berth, podman):
    podman("kill -9 $$")
    berth.submit("--image", "lab/train")
    eventually(lambda: files_in(berth.dir).get("removed", b"").startswith(b"rm --force berth-1-"))
    assert berth.state(1) != "failed"

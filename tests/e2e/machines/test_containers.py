"""--image with real podman, Docker and Apptainer, in a throwaway machine. Its cards are device files with no driver."""
import json

import pytest

from harness import MIB, cards, eventually
from runtimes import machine_with_runtimes

pytestmark = pytest.mark.containers

RUNTIMES = ["podman", "docker", "apptainer"]
# A shell runs it, which dies of the SIGTERM long before this has saved.
TRAINING = """
step=$(cat $BERTH_CHECKPOINT_DIR/step 2>/dev/null || echo 0)
trap 'sleep 1; echo $((step + 1)) >$BERTH_CHECKPOINT_DIR/step; exit 143' TERM
echo "from step $step"
until [ -e open ]; do sleep 0.5 & wait $!; done
"""
TRAIN = ["--shell", "sh training; echo its shell went on"]


@pytest.fixture(scope="module")
def booted():
    with machine_with_runtimes() as vm:
        yield vm


@pytest.fixture
def registry(booted):
    return booted.registry


@pytest.fixture
def vm(booted):
    yield booted
    booted.tidy()


def config_for(vm, runtime):
    if runtime == "docker":
        vm.root.sh("systemctl start docker")
    return f'[worker]\ncpus = 8\nconfine_devices = true\ncontainer_runtime = "{runtime}"\n' + cards(2)


def start_training(vm, user, *flags):
    user.write("training", TRAINING)
    job = user.submit("--image", vm.image, "--gpus", 2, *flags, *TRAIN)
    user.await_output(job, "from step 0")
    return job, eventually(lambda: user.show(job)["pid"])


def has_processes_of(vm, job):
    return bool(vm.root.sh(f"grep -lsaz '^BERTH_JOB_ID={job}$' /proc/[0-9]*/environ || true"))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_job_has_only_its_own_card_and_its_users_files_streams_and_variables(vm, runtime):
    vm.serve_everyone(config_for(vm, runtime))
    script = """
        for n in 0 1; do (: </dev/nvidia$n) 2>&1 | grep -c 'No such device or address'; done
        echo $CUDA_VISIBLE_DEVICES $FROM_IMAGE $REPLACED ${SSH_CLIENT:-none} $USER
        cat; cat '/mnt/a,b "c"/file'; touch '/mnt/a,b "c"/new' 2>/dev/null || echo read-only
        head -c 80000000 /dev/zero >/dev/shm/batch && touch made ~/.made $BERTH_CHECKPOINT_DIR/saved
        echo '{"loss": 1}' >$BERTH_RESULTS; echo to stderr >&2; exit 7"""
    users = [(vm.ann, 1, "0\n1\n"), (vm.bob, 0, "1\n0\n")] + [(vm.root, 1, "0\n1\n")] * (runtime == "podman")
    for user, card, can_open in users:
        user.sh("rm -rf project; mkdir -p project 'data,readonly=false'; echo mounted >data,readonly=false/file")
        result = user("run", "--image", vm.image, "--cwd", "project", "--gpus", 1, "--devices", card, "--env", "REPLACED=flag", "-i",
                      "--mount", 'data,readonly=false:/mnt/a,b "c":ro', "sh", "-c", script, stdin="input\n", code=7)
        assert result.stdout == f"{can_open}0 image flag none {user.name}\ninput\nmounted\nread-only\n"
        assert result.stderr.endswith("to stderr\n")
        view = user.json("show", "last")
        assert view["results"] == {"loss": 1}
        assert user.sh(f"stat -c %U project/made {view['checkpoint_dir']}/saved").split() == [user.name] * 2
    eventually(lambda: not vm.root.sh("find /var/lib/berth -name '*.container-*'"))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_it_saves_at_a_preemption_and_is_measured_and_visited(vm, runtime):
    vm.serve_everyone(config_for(vm, runtime))
    job, _ = start_training(vm, vm.ann, "--preemptible", "--priority=-1")
    assert vm.ann("exec", job, "sh", "-c", "echo $FROM_IMAGE $BERTH_JOB_ID; cat; exit 3", stdin="in", code=3).stdout == f"image {job}\nin"
    vm.ann.spawn("exec", job, "sh", "-c", "mkdir /tmp/site; echo served >/tmp/site/page; httpd -p 127.0.0.1:$BERTH_PORT -h /tmp/site; "
                 "dd if=/dev/zero of=/dev/null bs=100M")
    eventually(lambda: (use := vm.ann.show(job)["usage"]) and (use["peak_mem_bytes"] or 0) > 90 * MIB and (use["cpus"] or 0) > 0.1)
    vm.ann.spawn("forward", job, 8123)
    fetch = r"(exec 3<>/dev/tcp/127.0.0.1/8123; printf 'GET /page HTTP/1.0\r\n\r\n' >&3; cat <&3) || true"
    eventually(lambda: vm.ann.sh(fetch).endswith("served"))
    vm.bob("run", "--gpus", 1, "true")
    vm.ann.await_output(job, "from step 1")
    vm.ann.open()
    vm.ann("wait", job)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_after_a_kill_the_job_goes_on_or_is_gone_before_its_card_is_given_away(vm, runtime):
    vm.serve_everyone(config_for(vm, runtime))
    job, init = start_training(vm, vm.ann, "--retries", 2)
    vm.root.sh(f"kill -9 {vm.root.pid()}")
    eventually(lambda: vm.root("server", "status", code=None).returncode == 0)
    eventually(lambda: vm.ann("exec", job, "true", code=None).returncode == 0)
    assert vm.ann.show(job)["pid"] == init

    def marker():
        return json.loads(vm.root.sh(f"head -1 $(tr '\\0' '\\n' </proc/$(pgrep -P {init} | head -1)/environ | sed -n s/^BERTH_MARKER=//p)"))

    keeper = marker()["record"]["keeper_pid"]
    vm.root.sh(f"kill -9 $(pgrep -o -P {keeper})")
    if runtime == "apptainer":
        eventually(lambda: vm.ann("logs", job).stdout.count("from step") == 2)
        init = eventually(lambda: vm.ann.show(job)["pid"])
        keeper = marker()["record"]["keeper_pid"]
    vm.ann("exec", job, "true")

    successor = vm.root.submit("--gpus", 1, "--priority", 5, "--shell", f"! test -s /proc/{init}/cmdline")
    vm.root.sh(f"kill -9 {keeper}")
    vm.root("wait", successor)
    vm.ann.await_output(job, "from step 1")
    vm.ann("cancel", job)
    vm.ann("wait", job, code=125)
    assert not has_processes_of(vm, job)
    if runtime != "apptainer":
        eventually(lambda: not vm.ann.sh(f"{runtime} ps --all --quiet"))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_every_job_runs_one_digest_although_the_tag_moves(vm, registry, runtime):
    vm.ann.write(".config/berth/config.toml", config_for(vm, runtime))
    image, first = registry.push(f"moving-{runtime}", "VERSION=first", Entrypoint=["sh", "-c", 'echo $VERSION "$@"', "sh"], Cmd=["default"])
    vm.ann("submit", "--image", image, "--count", 2, "--hold")
    vm.ann("release", 1)
    vm.ann("wait", 1)
    second = registry.push(f"moving-{runtime}", "VERSION=second", Entrypoint=["sh", "-c", 'echo $VERSION "$@"', "sh"])[1]
    if runtime != "apptainer":
        vm.ann.sh(f"{runtime} rmi {image}; {runtime} pull --quiet {image}")
    vm.ann("release", 2)
    vm.ann("wait", 2)
    assert [(vm.ann("logs", job).stdout, vm.ann.show(job)["image_digest"]) for job in (1, 2)] == [("first default\n", first)] * 2
    assert vm.ann("run", "--image", image, "$HOME; x").stdout == "second $HOME; x\n"
    assert vm.ann.show(3)["image_digest"] == second


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_setup_runs_in_the_container_for_a_gang_and_a_child_finds_its_parents_files(vm, runtime):
    vm.ann.write(".config/berth/config.toml", config_for(vm, runtime))
    vm.ann.sh("rm -rf code; mkdir code; echo frozen >code/file")
    flags = ["--image", vm.image, "--cwd", "code", "--snapshot"]
    line = "cat file built ~/installed; echo ${PYTHONPATH##*:}; echo saved >$BERTH_CHECKPOINT_DIR/model; (sleep 1; echo late >result) &"
    setup = "! touch /bin/x && echo $FROM_IMAGE | tee built ~/installed /tmp/x"
    result = vm.ann("run", *flags, "--nodes", 1, "--setup", setup, "--shell", line)
    assert result.stdout == "frozen\nimage\nimage\n/of/image\n" and "image" in result.stderr
    assert [file["path"] for file in vm.ann.json("pull", 1)] == ["result"]
    assert vm.ann("run", *flags, "--after-each", 1, "cat", "{parent_dir}/model").stdout == "saved\n"
    assert "/dev/pts" in vm.ann.sh(f"script -qec 'berth run --pty --image {vm.image} readlink /proc/self/fd/0' /dev/null")


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_what_is_missing_is_named(vm, registry, runtime):
    vm.ann.write(".config/berth/config.toml", config_for(vm, runtime))
    assert f"{runtime} cannot pull {registry.address}/none:1" in vm.ann("run", "--image", f"{registry.address}/none:1", code=126).stderr
    assert "cannot mount /no/data" in vm.ann("run", "--image", vm.image, "--mount", "/no/data", code=126).stderr
    assert "python" in vm.ann("run", "--image", vm.image, "python", code=127).stderr
    findings = json.loads(vm.ann("doctor", "--json", code=None).stdout)
    assert {finding["check"]: finding["detail"] for finding in findings}[runtime] == "it works for you, and can pass a card"


def test_a_sif_that_is_built_anew_does_not_join_a_sweep(vm):
    vm.ann.sh(f"apptainer --silent pull --force own.sif docker://{vm.image}")
    vm.ann("submit", "--image", "own.sif", "--count", 2, "--hold")
    vm.ann("release", 1)
    vm.ann("wait", 1)
    assert vm.ann("logs", 1).stdout == "default\n"
    vm.ann.sh(f"apptainer --silent build --force own.sif docker://{vm.image}")
    vm.ann("release", 2)
    assert "no longer the image" in vm.ann("wait", 2, code=126).stderr


def test_a_sweep_that_has_begun_outlasts_a_mount_that_is_away_for_a_while(vm):
    vm.ann.sh("mkdir -p share")
    vm.ann("submit", "--image", vm.image, "--mount", "share", "--count", 2, "--hold")
    vm.ann("release", 1)
    vm.ann("wait", 1)
    vm.ann.sh("rmdir share")
    vm.ann("release", 2)
    eventually(lambda: "cannot mount" in vm.ann.why(2)["summary"])
    vm.ann.sh("mkdir share")
    vm.ann("wait", 2)


def test_a_setup_opens_no_card_where_jobs_are_confined(vm):
    vm.serve_everyone(config_for(vm, "podman"))
    vm.ann.sh("rm -rf code; mkdir code; touch code/file")
    for _ in range(2):
        result = vm.ann("run", "--cwd", "code", "--snapshot", "--gpus", 2, "--setup", "cat /dev/nvidia0; true", "true")
        assert "not permitted" in result.stderr
    assert len(vm.root.sh("find /sys/fs/cgroup -name 'setup-*'").split()) == 1


def test_a_result_in_the_containers_home_is_not_lost(vm):
    vm.ann.sh("rm -rf code; mkdir code; touch code/file")
    flags = ["--image", vm.image, "--cwd", "code", "--shell", "mkdir ~/results ~/.cache; echo m | tee ~/results/model ~/.cache/x"]
    vm.ann("run", *flags)
    view = vm.ann.show(1)
    assert [note["code"] for note in view["notes"]] == ["saved_from_home"]
    assert vm.ann.sh(f"cd {view['checkpoint_dir']}; grep -r ''") == "container-home/results/model:m"
    vm.ann("run", "--snapshot", *flags)
    assert "home/results/model" in vm.ann("pull", 2, code=1).stderr


@pytest.mark.parametrize("runtime", ["podman", "docker"])
def test_a_server_that_stops_leaves_no_container_of_a_setup(vm, runtime):
    vm.ann.write(".config/berth/config.toml", config_for(vm, runtime))
    vm.ann.sh("rm -rf code; mkdir code; touch code/file")
    vm.ann.submit("--image", vm.image, "--cwd", "code", "--snapshot", "--setup", "touch ~/began; sleep 600", "true")
    eventually(lambda: vm.ann.sh("find ~/.local -name began 2>/dev/null || true"))
    vm.ann("server", "stop")
    eventually(lambda: not vm.ann.sh(f"{runtime} ps --all --quiet"))


@pytest.mark.parametrize("runtime", ["podman", "docker"])
def test_a_task_of_srun_runs_in_a_container_with_its_own_card_and_saves_when_its_job_is_cancelled(vm, runtime):
    vm.serve_everyone(config_for(vm, runtime))
    vm.ann.write("data/in", "fed\n")
    vm.ann.write("training", TRAINING)
    only_docker = "mkdir -p bin; ln -sf /bin/false bin/podman; PATH=$PWD/bin:$PATH" if runtime == "docker" else ""
    vm.ann.write("job.sh", f"""#!/bin/bash
#SBATCH --gpus=2 -o out
{only_docker}
export FROM_SCRIPT=script
in_image="srun --container-image {vm.image.replace('/', '#', 1)}"
$in_image --gpus=1 --container-mounts=$PWD/data:/data:ro --container-workdir=/data \\
    sh -c 'cat in; echo $FROM_IMAGE $FROM_SCRIPT $SLURM_PROCID $PATH $CUDA_VISIBLE_DEVICES; touch x 2>/dev/null || exit 7' 2>&1 |
    grep -o '^[fi].*\\|code 7'
$in_image sh -c 'sh training; echo its shell went on'
""")
    job = int(vm.ann("slurm", "sbatch", "--parsable", "job.sh").stdout)
    eventually(lambda: "from step 0" in vm.ann("logs", job).stdout or vm.ann.state(job) == "failed", 300)
    assert vm.ann("logs", job).stdout.splitlines()[:3] == ["fed", "image script 0 /bin 0", "code 7"]
    vm.ann("cancel", job)
    view = vm.ann.await_state(job, "cancelled")
    assert vm.ann.sh(f"cat {view['checkpoint_dir']}/step") == "1" and not has_processes_of(vm, view["id"])

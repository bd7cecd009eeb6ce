"""The .deb under real systemd, logind and cgroups, in a throwaway machine with 2 CPUs and 1G."""
import json
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, GIB, LAST_RELEASE, cards, eventually
from packages import package
from vm import Machine

pytestmark = pytest.mark.vm

HOLD = "import sys, time; held = bytearray(b'x') * (int(sys.argv[1]) << 20); print('held'); time.sleep(900)"
LEAK = "held = []\nwhile True: held.append(bytearray(b'x') * (100 << 20))"
LEAK_IN_MANY_PROCESSES = f'for i in 1 2 3 4 5 6; do python3 -c "{LEAK}" & done; wait'
BUSY = "for i in 1 2 3 4; do while :; do :; done & done; wait"
SERVERS = ["shared", "personal", "user unit"]


@pytest.fixture(scope="module")
def booted():
    with tempfile.TemporaryDirectory() as scratch:
        machine = Machine(Path(scratch))
        try:
            machine.power("start")
            machine.install(package("*.deb"))
            yield machine
        finally:
            machine.power("stop")


@pytest.fixture
def vm(booted):
    yield booted
    booted.tidy()


def serve(vm, kind, worker=""):
    """Returns two users of that server, who are the same unless it is shared."""
    config = f"[worker]\n{worker}"
    if kind == "shared":
        vm.serve_everyone(config)
        return vm.ann, vm.bob
    vm.ann.write(".config/berth/config.toml", config)
    vm.ann("server", "install" if kind == "user unit" else "start")
    return vm.ann, vm.ann


@pytest.mark.parametrize("kind, worker, leak", [
    *((kind, "", ["python3", "-c", LEAK]) for kind in SERVERS),
    ("shared", "", ["sh", "-c", LEAK_IN_MANY_PROCESSES]),
    ("personal", "cgroups = false", ["python3", "-c", LEAK])])
def test_the_leaker_dies_and_the_job_within_its_claim_survives(vm, kind, worker, leak):
    first, second = serve(vm, kind, worker)
    server = first.pid()
    innocent = first.submit("--mem", "500M", "python3", "-c", HOLD, 480)
    first.await_output(innocent, "held")
    assert ("/job-1.1" in first.cgroup_of(innocent)) == (not worker)
    leaker = second.submit("--mem", "50M", *leak)
    second("wait", leaker, code=137)
    assert "the machine ran out of memory" in (shown := second("show", leaker).stdout) and "50M" in shown
    assert (first.state(innocent), first.pid()) == ("running", server), first("show", innocent).stdout


@pytest.mark.parametrize("kind", ["shared", "personal"])
def test_stop_holds_a_job_to_its_mem_and_does_not_count_cached_files(vm, kind):
    first, second = serve(vm, kind, 'mem_overuse = "stop"')
    writer = first.submit("--mem", "50M", "sh", "-c", "head -c 200M /dev/zero >data; cat data >/dev/null; sleep 3; rm data")
    over = second.submit("--mem", "50M", "python3", "-c", HOLD, 150)
    second("wait", over, code=125)
    assert second.show(over)["end_reason"] == "mem_exceeded"
    first("wait", writer)
    assert "cgroups: each job gets one" in first("doctor").stdout


@pytest.mark.parametrize("kind", ["shared", "personal"])
def test_busy_jobs_share_the_cpus_as_they_claimed(vm, kind):
    first, second = serve(vm, kind)
    jobs = [first.submit("--cpus", 1.5, "sh", "-c", BUSY), second.submit("--cpus", 0.5, "sh", "-c", BUSY)]
    files = " ".join(f"/sys/fs/cgroup{first.cgroup_of(job).removeprefix('0::')}/cpu.stat" for job in jobs)
    figures = vm.root.sh(f"grep -h usage_usec {files}; sleep 10; grep -h usage_usec {files}")
    large_before, small_before, large, small = map(int, figures.split()[1::2])
    assert 2.4 < (large - large_before) / (small - small_before) < 3.75
    assert first.show(jobs[0])["usage"]["cpus"] > first.show(jobs[1])["usage"]["cpus"] > 0


@pytest.mark.parametrize("kind", ["shared", "personal"])
def test_exec_runs_in_the_jobs_cgroup(vm, kind):
    owner, _ = serve(vm, kind)
    job = owner.submit("python3", "-c", HOLD, 1)
    owner.await_output(job, "held")
    assert owner("exec", job, "cat", "/proc/self/cgroup").stdout.strip() == owner.cgroup_of(job)


@pytest.mark.parametrize("kind", SERVERS)
def test_shared_memory_outlasts_a_logout(vm, kind):
    serve(vm, kind)
    files = '/dev/shm/batch "$XDG_RUNTIME_DIR/socket"'
    job = vm.ann.submit("sh", "-c", f"touch {files}; echo made; until [ -e ~/open ]; do sleep 0.5; done; rm {files}")
    vm.ann.await_output(job, "made")
    vm.ann.log_out()
    # bob has no job, and logs out later. Once his file has been removed, hers would have been.
    vm.bob.sh("touch /dev/shm/witness")
    vm.bob.log_out()
    eventually(lambda: "witness" not in vm.root.sh("ls /dev/shm"))
    vm.root.sh("touch /home/ann/open")
    vm.ann("wait", job)


def test_a_confined_job_can_open_only_its_own_cards(vm):
    vm.root.sh("for n in 0 1 2; do mknod -m 666 /dev/nvidia$n c 195 $n; done; mknod -m 666 /dev/nvidiactl c 195 255")
    serve(vm, "shared", "confine_devices = true\n" + cards(3))

    def errors(*flags):
        script = "import errno, os, sys\nprint(os.environ['CUDA_VISIBLE_DEVICES'] or '-')\nfor name in '0', '1', '2', 'ctl':\n" \
            "    try: open('/dev/nvidia' + name)\n    except OSError as error: print(errno.errorcode[error.errno])"
        return vm.ann("run", *flags, "python3", "-c", script).stdout.split()

    # With no driver behind it, a file that may be opened gives ENXIO.
    assert errors("--gpus", 1, "--devices", 2) == ["0", "EPERM", "EPERM", "ENXIO", "ENXIO"]
    assert errors("--gpus", 2, "--devices", "0,2") == ["0,1", "ENXIO", "EPERM", "ENXIO", "ENXIO"]
    assert errors() == ["-", "EPERM", "EPERM", "EPERM", "ENXIO"]

    for library in (BUILD / "nvml/new").iterdir():
        vm.root.write(f"/tmp/driver/{library.name}", library.read_bytes())
    vm.root.write("/tmp/driver/machine", "".join(f"card GPU-{n * 8}-abcd-abcd-abcd-{n * 12} {n} {40 * GIB} 0 0 - A100\n" for n in "123"))
    vm.root.write("/etc/berth/config.toml", "[worker]\nconfine_devices = true\ndevices = [0]")
    report = json.loads(vm.root.sh("FAKE_NVML=/tmp/driver/machine LD_LIBRARY_PATH=/tmp/driver berth doctor --gpu --json"))
    assert next(finding["detail"] for finding in report if finding["check"] == "card 0 confinement").endswith("/dev/nvidia2")


@pytest.mark.parametrize("unit, has_cgroups", [("berth.slice", True), ("berth.service", False)])
def test_an_admins_limit_lowers_the_offer_and_is_not_escaped(vm, unit, has_cgroups):
    vm.root.sh(f"systemctl set-property --runtime {unit} MemoryMax=512M")
    try:
        serve(vm, "shared")
        assert (vm.ann.workers()["vm"]["mem_bytes"], vm.ann.workers()["vm"]["cgroups"]) == (GIB // 2, has_cgroups)
        assert f"/{unit}" in vm.ann("run", "cat", "/proc/self/cgroup").stdout
    finally:
        vm.root.sh(f"systemctl set-property --runtime {unit} MemoryMax=infinity")


@pytest.mark.parametrize("limit", ["TasksMax=300", "IOReadBandwidthMax=/ 100M", "DeviceAllow=/dev/null rw"])
def test_jobs_stay_in_a_unit_that_limits_tasks_disks_or_devices(vm, limit):
    folder = "/run/systemd/system/berth.service.d"
    vm.root.sh(f"mkdir -p {folder}; printf '[Service]\\n%s\\n' '{limit}' >{folder}/limit.conf; systemctl daemon-reload")
    try:
        serve(vm, "shared")
        assert "/berth.service" in vm.ann("run", "cat", "/proc/self/cgroup").stdout
    finally:
        vm.root.sh(f"rm -r {folder}; systemctl daemon-reload")


def test_a_job_may_lock_memory_as_nccl_needs(vm):
    serve(vm, "shared")
    assert vm.ann("run", "grep", "locked", "/proc/self/limits").stdout.split()[-2] == "unlimited"


@pytest.mark.parametrize("kind", ["shared", "user unit"])
def test_jobs_outlast_a_restart_of_the_unit(vm, kind):
    first, second = serve(vm, kind)
    job = first.occupy("--mem", "100M", then="echo whole; exit 7")
    cgroup, server = first.cgroup_of(job), first.pid()
    vm.root.sh("systemctl restart berth") if kind == "shared" else first.sh("systemctl --user restart berth")
    eventually(lambda: first("server", "status", code=None).returncode == 0)
    assert first.pid() != server and eventually(lambda: first.show(job)["usage"]["mem_bytes"])
    assert second("run", "cat", "/proc/self/cgroup").stdout.strip() == cgroup.replace("job-1.1", "job-2.1")
    first.open()
    first("wait", job, code=7)
    assert first("logs", job).stdout == "whole\n"
    eventually(lambda: not vm.root.sh("find /sys/fs/cgroup -name 'job-*'"))


def test_the_worker_unit_gives_cgroups_and_its_jobs_outlast_its_restart(vm):
    vm.ann.write(".config/berth/config.toml", '[server]\nlisten = "127.0.0.1:0"\nlocal_worker = false')
    vm.root.write("/etc/berth/join", vm.ann("join-token").stdout)
    vm.root.sh("chmod 600 /etc/berth/join; systemctl start berth-worker")
    job = vm.ann.occupy(then="exit 7")
    assert vm.ann.cgroup_of(job).startswith("0::/berth.slice/")
    vm.root.sh("systemctl restart berth-worker")
    vm.ann.open()
    vm.ann("wait", job, code=7)


def test_jobs_outlast_an_upgrade_from_the_last_release(vm):
    vm.install(BUILD / f"releases/{LAST_RELEASE}/berth.deb")
    serve(vm, "shared")
    job = vm.ann.occupy(then="echo whole; exit 7")
    waiting = vm.bob.submit("--after-any", job, "cat", "/proc/self/cgroup")
    assert vm.ann.cgroup_of(job).endswith("/job-1.1")
    vm.install(package("*.deb"))
    vm.root.sh("systemctl restart berth")
    vm.await_server()
    assert eventually(lambda: vm.ann.show(job)["usage"]["mem_bytes"])
    vm.ann.open()
    vm.ann("wait", job, code=7)
    vm.bob("wait", waiting)
    assert vm.ann("logs", job).stdout == "whole\n" and "/job-2.1" in vm.bob("logs", waiting).stdout


def test_every_printed_id_is_there_after_a_power_cut(vm):
    serve(vm, "shared")
    vm.root.sh("systemctl enable berth; sync")
    running = vm.ann.occupy()
    with subprocess.Popen([*vm.bob.ssh, "while berth submit --hold true; do :; done"], stdout=subprocess.PIPE) as submitter:
        printed = [submitter.stdout.readline() for _ in range(30)]
        vm.power("power-cut")
        printed += submitter.stdout.readlines()
    vm.await_server()
    assert {int(line) for line in printed} <= {job["id"] for job in vm.bob.json("ls")}
    assert vm.ann.await_state(running, "failed")["end_reason"] == "lost"


def test_the_checkpoints_of_a_job_that_has_succeeded_are_there_after_a_power_cut(vm):
    serve(vm, "shared")
    vm.root.sh("systemctl enable berth; sync")
    saves = 'mkdir "$BERTH_CHECKPOINT_DIR/last"; seq 100000 > "$BERTH_CHECKPOINT_DIR/last/model"'
    job = vm.ann.submit("sh", "-c", saves)
    vm.ann("wait", job)
    vm.power("power-cut")
    vm.await_server()
    vm.ann.sh(f'seq 100000 | cmp - "$(berth path {job})/last/model"')


def test_a_reboot_lets_a_job_save_and_it_goes_on_afterwards(vm):
    serve(vm, "shared")
    vm.root.sh("systemctl enable berth")
    saves = 'cd "$BERTH_CHECKPOINT_DIR"; cat state && exit; trap "sleep 1; echo saved >state; exit 143" TERM; echo ready; sleep 900 & wait'
    job = vm.ann.submit("--retries", 1, "sh", "-c", saves)
    vm.ann.await_output(job, "ready")
    vm.reboot()
    vm.ann("wait", job)
    assert vm.ann("logs", job).stdout.endswith("saved\n")


SAVES_SLOWLY = """
import os, signal, time
stopping = []
signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
print("ready")
while not stopping:
    time.sleep(0.1)
with open(os.environ["BERTH_CHECKPOINT_DIR"] + "/last.pt", "wb", buffering=0) as checkpoint:
    for _ in range(8):
        time.sleep(1)
        checkpoint.write(b"x" * (1 << 20))
        os.fsync(checkpoint.fileno())
"""


@pytest.fixture
def nfs(vm):
    """/mnt/nfs, from a server in the same machine. That stops after the mount, and both stop before the network."""
    vm.root.write("/etc/exports", "/srv/nfs 127.0.0.1(rw,fsid=0,no_root_squash,no_subtree_check)\n")
    vm.root.write("/etc/nfs.conf.d/quick.conf", "[nfsd]\ngrace-time=10\nlease-time=10\n")
    vm.root.write("/etc/systemd/system/mnt-nfs.mount", "[Unit]\nRequires=nfs-server.service\nAfter=nfs-server.service\n"
                  "[Mount]\nWhat=127.0.0.1:/\nWhere=/mnt/nfs\nType=nfs4\n[Install]\nWantedBy=remote-fs.target\n")
    vm.root.sh("mkdir -p /srv/nfs; exportfs -r; systemctl daemon-reload; systemctl enable --now mnt-nfs.mount")
    yield "/mnt/nfs"
    vm.root.sh("systemctl disable mnt-nfs.mount; umount --lazy /mnt/nfs || true")


@pytest.mark.parametrize("worker", ["", "cgroups = false"])
def test_at_a_reboot_a_job_saves_to_nfs_and_is_lost_whatever_its_exit_code(vm, nfs, worker):
    vm.serve_everyone(f'[server]\ncheckpoint_dir = "{nfs}/checkpoints"\n[worker]\n{worker}')
    vm.root.sh("systemctl enable berth")
    job = vm.ann.submit("python3", "-c", SAVES_SLOWLY)
    dependant = vm.ann.submit("--after", job, "true")
    vm.ann.await_output(job, "ready")
    vm.reboot()
    view = vm.ann.await_state(job, "failed")
    assert (view["end_reason"], view["exit_code"]) == ("lost", 0) and view["checkpoint_dir"].startswith(nfs)
    assert vm.root.sh(f"stat -c %s {view['checkpoint_dir'].replace(nfs, '/srv/nfs')}/last.pt") == str(8 << 20)
    assert vm.ann.show(dependant).items() >= {"state": "cancelled", "attempts": 0}.items()

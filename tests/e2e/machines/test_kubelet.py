"""Pools of pods under a real kubelet and containerd, in the throwaway machine. Its cards are only a number on the node."""
import contextlib
import io
import json
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import Berth, eventually, scratch_directory
from kubernetes import PROGRAMS, Cluster, Namespace, free_port
from registry import Registry
from vm import Machine

pytestmark = [pytest.mark.kubelet, pytest.mark.timeout(1800)]

CONTAINERD = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
"""
KUBELET = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "cgroupDriver": "systemd", "address": "127.0.0.1",
           "failSwapOn": False, "makeIPTablesUtilChains": False, "resolvConf": "", "imageGCHighThresholdPercent": 100,
           "evictionHard": {"nodefs.available": "1%"}, "authorization": {"mode": "AlwaysAllow"},
           "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}}}
TRAINING = """step=$(cat $BERTH_CHECKPOINT_DIR/step 2>/dev/null || echo 0)
if [ $1 = 1 ] && [ $step = 0 ]; then
    trap 'sleep 1; echo 1 >$BERTH_CHECKPOINT_DIR/step; exit 143' TERM
    echo ready; while :; do sleep 0.5; done
fi
echo "from step $step, $FROM_IMAGE" >out$1
"""


def layer_with_bash():
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/bash"], text=True))
    parts_of_glibc = [Path(libraries[0]).with_name(name) for name in ("libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1",
                                                                      "libutil.so.1")]
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as archive:
        for path in ["/bin/bash", *libraries, *parts_of_glibc]:
            archive.add(path)
    return layer.getvalue()


@pytest.fixture(scope="module")
def site():
    with (scratch_directory() as scratch, contextlib.closing(Cluster(scratch)) as cluster,
          contextlib.closing(Registry(scratch)) as registry):
        vm = Machine(scratch)
        try:
            vm.power("start", memory="3G")
            vm.cluster, vm.registry, vm.servers_port, kubelets_port = cluster, registry, free_port(), free_port()
            tunnels = [f"-R{port}:127.0.0.1:{port}" for port in (cluster.port, registry.port, vm.servers_port)]
            vm.root.sh("true")
            subprocess.run([*vm.root.ssh, "-O", "forward", *tunnels, f"-L127.0.0.1:{kubelets_port}:127.0.0.1:{kubelets_port}"], check=True)
            vm.root.write("/etc/containerd/config.toml", CONTAINERD.format(pause=registry.push("pause", Cmd=["sleep", "1000000"])[0]))
            vm.root.write("/etc/cni/net.d/own.conflist", '{"cniVersion": "0.4.0", "name": "own", "plugins": [{"type": "loopback"}]}')
            vm.root.write("/etc/kubelet.json", json.dumps({**KUBELET, "port": kubelets_port}))
            vm.root.write("/etc/kubeconfig", cluster.kubeconfig("admin", "default"))
            vm.root.write("/usr/local/bin/kubelet", (PROGRAMS / "kubelet").read_bytes())
            # The API server reaches the kubelet by the node's name, which leads it to the tunnel.
            vm.root.sh("chmod +x /usr/local/bin/kubelet; systemctl start containerd; systemd-run --unit kubelet kubelet "
                       "--config /etc/kubelet.json --kubeconfig /etc/kubeconfig --node-ip 10.0.2.15 --hostname-override localhost")
            eventually(lambda: any(each["type"] == "Ready" and each["status"] == "True"
                                   for each in cluster.call("GET", "/api/v1/nodes/localhost").get("status", {}).get("conditions", [])), 600)
            cluster.call("PATCH", "/api/v1/nodes/localhost", {"spec": {"taints": None}})
            cluster.call("PATCH", "/api/v1/nodes/localhost/status", {"status": {"capacity": {"nvidia.com/gpu": "2"}}})
            yield vm
        finally:
            vm.power("stop")


def start_pool(site, berth: Berth, image):
    berth.env["PATH"] += f":{PROGRAMS}"
    # The machine has no network for pods, and too few CPUs for the usual requests.
    (berth.dir / "pod.yaml").write_text("spec: {hostNetwork: true, containers: [{name: worker, resources: {requests: {cpu: 100m}}}]}")
    berth.configure(f"""[server]
listen = "127.0.0.1:{site.servers_port}"
local_worker = false
[[pool]]
name = "k8s"
backend = "kubernetes"
image = "{image}"
pod_template = "{berth.dir}/pod.yaml"
max_workers = 2
cpus = 2
gpus = 1
vram = "40G"
tick = "2s"
idle_timeout = "10s"
command_timeout = "5m"
""")
    return Namespace(site.cluster, berth)


def test_a_sweep_runs_in_an_image_without_berth_and_an_evicted_job_resumes_in_another_pod(site, berth):
    namespace = start_pool(site, berth, site.registry.push("plain", "FROM_IMAGE=image", more_layers=[layer_with_bash()])[0])
    berth("doctor")
    code = berth.dir / "code"
    code.mkdir()
    (code / "train.sh").write_text(TRAINING)
    berth.submit("--snapshot", "--preemptible", "--gpus", 0.5, "--sweep", "seed=1,2,3,4", "sh", "train.sh", "{seed}", cwd=code)
    eventually(lambda: "ready" in berth("logs", 1).stdout or "cannot be copied" in berth.why(1)["summary"], 600)
    assert berth.state(1) == "running", berth.why(1)["summary"]
    first = berth.show(1)["worker"]
    namespace.evict(int(first.split("-")[1]))
    eventually(lambda: berth.state(1) == "succeeded", 600)
    berth("wait", "1-4")
    assert berth.show(1)["worker"] != first and "pool_failure" not in berth("events").stdout
    eventually(lambda: not namespace.pods(), 300)
    berth("pull", "1-4", cwd=code)
    assert [(code / f"out{seed}").read_text() for seed in range(1, 5)] == ["from step 1, image\n"] + ["from step 0, image\n"] * 3


@pytest.mark.parametrize("has_image, words", [(False, "not found"), (True, '"bash": executable file not found')])
def test_why_has_the_kubelets_own_words_on_a_bad_image(site, berth, has_image, words):
    start_pool(site, berth, site.registry.push("no-bash")[0] if has_image else f"{site.registry.address}/missing:1")
    job = berth.submit("--gpus", 1, "--cwd", "/", "true")
    eventually(lambda: "backing off" in (summary := berth.why(job)["summary"]) and words in summary, 600)

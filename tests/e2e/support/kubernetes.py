"""A real Kubernetes control plane on loopback, and a stand-in for the kubelet, which would need cgroups."""
import contextlib
import json
import os
import secrets
import signal
import socket
import ssl
import subprocess
import threading
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from harness import BUILD, eventually

PROGRAMS = BUILD / "kubernetes/bin"
CONTROLLERS = "clusterrole-aggregation,serviceaccount,resourcequota,namespace,root-ca-cert-publisher"
MISSING_IMAGE = "missing:1"

# It notes each call, runs the script `before-delete` before a conditional delete, and takes the kubelet's part in an exec.
KUBECTL = """#!/bin/bash
echo "$*" >>{dir}/calls
[[ $* == *--raw=* && -e {dir}/before-delete ]] && bash {dir}/before-delete
if [[ $3 == exec ]]; then
    exec nsenter --mount --target "$(cat {dir}/$5.pid)" "${{@:9}}"
fi
exec {programs}/kubectl "$@"
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Cluster:
    def __init__(self, directory):
        self.dir = directory
        self.port = free_port()
        self.tokens = {name: secrets.token_hex(16) for name in ("admin", "ann")}
        self.processes = {}
        (directory / "tokens.csv").write_text(f"{self.tokens['admin']},admin,admin,system:masters\n{self.tokens['ann']},ann,ann\n")
        subprocess.run(["openssl", "genrsa", "-out", directory / "accounts.key", "2048"], check=True, capture_output=True)
        self.store, peers = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self._start("etcd", "--data-dir=etcd", f"--listen-client-urls={self.store}", f"--advertise-client-urls={self.store}",
                    f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}")
        (directory / "admin.json").write_text(self.kubeconfig("admin", "default"))
        self.start_api()
        eventually(lambda: self.call("GET", "/apis/rbac.authorization.k8s.io/v1/clusterroles/edit").get("rules"), timeout=240)

    def _start(self, program, *args):
        with open(self.dir / f"{program}.log", "a") as log:
            self.processes[program] = subprocess.Popen([PROGRAMS / program, *args], cwd=self.dir, stdout=log, stderr=log)

    def start_api(self):
        self._start("kube-apiserver", f"--etcd-servers={self.store}", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
                    f"--secure-port={self.port}", "--endpoint-reconciler-type=none", "--cert-dir=certs", "--token-auth-file=tokens.csv",
                    "--authorization-mode=RBAC", "--service-account-key-file=accounts.key", "--service-account-issuer=https://localhost",
                    "--service-account-signing-key-file=accounts.key", "--service-cluster-ip-range=10.96.0.0/24",
                    "--kubelet-preferred-address-types=Hostname")

        def is_ready():
            with contextlib.suppress(OSError):
                return self._open("GET", "/readyz").read() == b"ok"

        eventually(is_ready, timeout=240)
        common = ["--kubeconfig=admin.json", "--leader-elect=false", "--secure-port=0"]
        self._start("kube-scheduler", *common)
        self._start("kube-controller-manager", *common, f"--controllers={CONTROLLERS}", "--root-ca-file=certs/apiserver.crt",
                    f"--flex-volume-plugin-dir={self.dir}/flex")

    def stop_api(self):
        """Its clients go too. They would back off from it, and a scheduler that lags binds pods to the node of an earlier test."""
        for program in ("kube-apiserver", "kube-scheduler", "kube-controller-manager"):
            self.processes[program].kill()
            self.processes[program].wait()

    def kubeconfig(self, user, namespace):
        return json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "own",
            "clusters": [{"name": "test", "cluster": {"server": f"https://127.0.0.1:{self.port}", "insecure-skip-tls-verify": True}}],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": name, "context": {"cluster": "test", "user": user, "namespace": place}}
                         for name, place in (("own", namespace), ("other", "default"))]})

    def _open(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.tokens['admin']}",
                   "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        request = Request(f"https://127.0.0.1:{self.port}{path}", None if body is None else json.dumps(body).encode(), headers,
                          method=method)
        return urlopen(request, context=ssl._create_unverified_context(), timeout=30)

    def call(self, method, path, body=None):
        """Acts as the cluster's admin. What is not there gives an empty answer."""
        try:
            return json.load(self._open(method, path, body))
        except HTTPError as error:
            assert error.code == 404, error.read()
            return {}

    def close(self):
        for process in self.processes.values():
            process.kill()
            process.wait()


class Namespace:
    """One in which the user ann has the role `edit` and nothing else."""

    def __init__(self, cluster, berth):
        self.cluster = cluster
        self.name = f"test-{secrets.token_hex(4)}"
        self.path = f"/api/v1/namespaces/{self.name}"
        self.binding = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{self.name}/rolebindings"
        cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})
        cluster.call("POST", self.binding, {"metadata": {"name": "ann"}, "subjects": [{"kind": "User", "name": "ann"}],
                                            "roleRef": {"kind": "ClusterRole", "name": "edit"}})
        eventually(lambda: cluster.call("GET", f"{self.path}/serviceaccounts/default"))
        (berth.dir / ".kube").mkdir()
        (berth.dir / ".kube/config").write_text(cluster.kubeconfig("ann", self.name))

    def pods(self):
        """They are in the order of their workers' numbers."""
        items = self.cluster.call("GET", f"{self.path}/pods")["items"]
        return sorted(items, key=lambda pod: int(pod["metadata"]["name"].rsplit("-", 1)[1]))

    def numbers(self):
        return [int(pod["metadata"]["name"].rsplit("-", 1)[1]) for pod in self.pods()]

    def evict(self, number):
        name = self.pods()[self.numbers().index(number)]["metadata"]["name"]
        self.cluster.call("POST", f"{self.path}/pods/{name}/eviction",
                          {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})

    def limit_gpus(self, count):
        self.cluster.call("DELETE", f"{self.path}/resourcequotas/cards")
        self.cluster.call("POST", f"{self.path}/resourcequotas",
                          {"metadata": {"name": "cards"}, "spec": {"hard": {"requests.nvidia.com/gpu": str(count)}}})
        eventually(lambda: self.cluster.call("GET", f"{self.path}/resourcequotas/cards")["status"].get("used"))


class Kubelet:
    """Runs the command of each pod that the scheduler binds to its node. The pod has a /tmp and a /var/tmp of its own."""

    def __init__(self, namespace, berth):
        self.cluster, self.namespace = namespace.cluster, namespace
        self.dir = berth.dir / "kubelet"
        self.dir.mkdir()
        (self.dir / "kubectl").write_text(KUBECTL.format(dir=self.dir, programs=PROGRAMS))
        (self.dir / "kubectl").chmod(0o755)
        berth.env["PATH"] = f"{self.dir}:{berth.env['PATH']}"
        self.node = f"/api/v1/nodes/{namespace.name}"
        self.cluster.call("POST", "/api/v1/nodes", {"metadata": {"name": namespace.name, "labels": {"kubernetes.io/arch": "amd64"}}})
        self.give_cards(0)
        self.cluster.call("PATCH", self.node, {"spec": {"taints": None}})
        self.running = {}
        self.lost = set()
        self.starts_pods = True
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._serve)
        self.thread.start()

    def give_cards(self, count):
        room = {"cpu": "64", "memory": "64Gi", "pods": "50", "nvidia.com/gpu": str(count)}
        self.cluster.call("PATCH", f"{self.node}/status",
                          {"status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}})

    def lose(self, name):
        """Nothing more is heard of that pod, as when its node has failed."""
        self.lost.add(name)
        self.running[name].kill()

    def calls(self):
        return (self.dir / "calls").read_text()

    def _serve(self):
        while not self.stopping.wait(0.1):
            with contextlib.suppress(OSError, AssertionError):  # A test may have stopped the API server.
                for pod in self.namespace.pods():
                    if pod["spec"].get("nodeName") and pod["metadata"]["name"] not in self.lost:
                        self._look_after(pod)

    def _report(self, name, phase, state):
        container = {"name": "worker", "image": "any", "imageID": "", "ready": False, "restartCount": 0, "state": state}
        self.cluster.call("PATCH", f"{self.namespace.path}/pods/{name}/status",
                          {"status": {"phase": phase, "containerStatuses": [container]}})

    def _start(self, name, container):
        script = f'mount -t tmpfs none /var/tmp && mkdir /var/tmp/berth && echo $$ >{self.dir}/{name}.pid && mount -t tmpfs none /tmp'
        environment = {"PATH": "/of/image:/usr/bin:/bin", "HOME": "/tmp", **{e["name"]: e["value"] for e in container.get("env", [])}}
        with open(self.dir / f"{name}.log", "w") as log:
            self.running[name] = subprocess.Popen(["unshare", "--mount", "sh", "-c", script + ' && exec "$@"', "sh", *container["command"]],
                                                  cwd="/", env=environment, stdout=log, stderr=log)
        eventually(lambda: (self.dir / f"{name}.pid").exists() and (self.dir / f"{name}.pid").read_text())

    def _look_after(self, pod):
        name, container = pod["metadata"]["name"], pod["spec"]["containers"][0]
        process = self.running.get(name)
        is_alive = process and process.poll() is None
        if pod["metadata"].get("deletionTimestamp"):
            if is_alive:
                process.terminate()
            else:
                self.cluster.call("DELETE", f"{self.namespace.path}/pods/{name}", {"gracePeriodSeconds": 0})
        elif container["image"] == MISSING_IMAGE:
            self._report(name, "Pending", {"waiting": {"reason": "ImagePullBackOff", "message": f"{MISSING_IMAGE}: not found"}})
        elif not process and self.starts_pods:
            self._start(name, container)
        elif is_alive and pod["status"]["phase"] == "Pending":
            self._report(name, "Running", {"running": {}})
        elif process and not is_alive and pod["status"]["phase"] in ("Pending", "Running"):
            end = {"exitCode": process.returncode % 256, "reason": "Error" if process.returncode else "Completed",
                   "message": (self.dir / f"{name}.log").read_text()[-2000:] if process.returncode else ""}
            self._report(name, "Failed" if process.returncode else "Succeeded", {"terminated": end})

    def close(self):
        self.stopping.set()
        self.thread.join()
        for process in self.running.values():
            if process.poll() is None:
                os.kill(process.pid, signal.SIGTERM)
            process.wait()
        self.cluster.call("DELETE", self.node)
        self.cluster.call("DELETE", f"{self.namespace.path}/pods", {"gracePeriodSeconds": 0})

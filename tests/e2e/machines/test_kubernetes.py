"""Pools of pods, against a real API server and scheduler."""
import contextlib
import json
import subprocess

import pytest

from harness import Berth, eventually, kill_and_wait, scratch_directory
from kubernetes import MISSING_IMAGE, PROGRAMS, Cluster, Kubelet, Namespace

pytestmark = pytest.mark.kubernetes

SERVER = '[server]\nlisten = "127.0.0.1:0"\nlocal_worker = false\n'
SAVES = """step=$(cat $BERTH_CHECKPOINT_DIR/step 2>/dev/null || echo 0); echo "from step $step"; [ $step = 0 ] || exit 0
trap 'echo 1 >$BERTH_CHECKPOINT_DIR/step; exit 143' TERM; echo ready; while :; do sleep 0.1; done"""


def pool(**settings):
    usual = {"name": "My_Pool", "backend": "kubernetes", "image": "any:1", "gpus": 1, "vram": "40G", "gpu_model": "A100", "cpus": 4,
             "max_workers": 8, "tick": "200ms"}
    return SERVER + "[[pool]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in {**usual, **settings}.items())


@pytest.fixture(scope="module")
def cluster():
    with scratch_directory() as directory, contextlib.closing(Cluster(directory)) as running:
        yield running


@pytest.fixture
def namespace(cluster, berth):
    return Namespace(cluster, berth)


@pytest.fixture
def kubelet(namespace, berth):
    with contextlib.closing(Kubelet(namespace, berth)) as node:
        yield node
        berth.close()


def endless(berth, count=1):
    return berth.submit("--gpus", 1, "--count", count, "--cwd", "/", "sleep", "infinity")


def await_cause(berth, job, *words):
    eventually(lambda: all(each in berth.why(job)["summary"] for each in words))


def await_ticks(kubelet, count=3):
    before = kubelet.calls().count("get pods")
    eventually(lambda: kubelet.calls().count("get pods") >= before + count)


def test_a_frozen_sweep_shares_cards_in_pods_and_is_pulled_once_they_are_gone(berth, namespace, kubelet):
    kubelet.give_cards(2)
    code = berth.dir / "code"
    code.mkdir()
    (code / "train.sh").write_text('echo "$PATH $VIRTUAL_ENV $TOKEN $BERTH_GPU_SHARE $FROM_SETUP" > out$1')
    berth.configure(pool(idle_timeout="2s", setup="export FROM_SETUP=hunter2"))
    berth.submit("--snapshot", "--gpus", 0.25, "--sweep", "seed=1,2,3,4,5,6,7,8", "sh", "train.sh", "{seed}", cwd=code,
                 env={"TOKEN": "mine", "VIRTUAL_ENV": "/usr"})
    specs = json.dumps(eventually(lambda: len(pods := namespace.pods()) == 2 and pods))
    berth("wait", "1-8")
    eventually(lambda: not namespace.pods())
    berth("pull", "1-8", cwd=code)
    assert {(code / f"out{seed}").read_text() for seed in range(1, 9)} == {"/of/image:/usr/bin:/bin  mine 0.25 hunter2\n"}
    secret = (berth.home / "state/pools/My_Pool/join").read_text().rsplit("/", 1)[1].strip()
    assert not [text for text in (secret, "hunter2") if text in specs + kubelet.calls()]
    assert "pool_failure" not in berth("events").stdout


def test_only_unscheduled_pods_go_for_lack_of_demand_and_the_newest_first(berth, namespace, kubelet):
    kubelet.starts_pods = False
    kubelet.give_cards(1)
    endless(berth.configure(pool()), 5)
    await_cause(berth, 5, "waits for pod", "Insufficient nvidia.com/gpu")
    assert namespace.numbers() == [1, 2, 3, 4, 5]
    berth("cancel", "4-5")
    eventually(lambda: namespace.numbers() == [1, 2, 3])
    assert [call[-1] for call in kubelet.calls().splitlines() if "--raw" in call] == ["5", "4"]
    # Pod 3 gets a node after berth has seen that it has none.
    name = namespace.pods()[2]["metadata"]["name"]
    binding = json.dumps({"metadata": {"name": name}, "target": {"name": namespace.name}})
    (kubelet.dir / "before-delete").write_text(
        f"rm $0; {PROGRAMS}/kubectl --kubeconfig {kubelet.cluster.dir}/admin.json create "
        f"--raw {namespace.path}/pods/{name}/binding -f - <<<'{binding}'")
    berth("cancel", "1-3")
    eventually(lambda: namespace.numbers() == [1, 3])
    await_ticks(kubelet)
    assert [pod["metadata"].get("deletionTimestamp") for pod in namespace.pods()] == [None, None]
    assert f"pods/{name}" in kubelet.calls()


def test_a_full_quota_is_no_failure_but_one_that_no_pod_fits_is(berth, namespace, kubelet):
    kubelet.give_cards(4)
    namespace.limit_gpus(1)
    endless(berth.configure(pool(tick="50ms")), 2)
    berth.await_state(1, "running")
    await_cause(berth, 2, "exceeded quota: cards")
    eventually(lambda: kubelet.calls().count(" create ") > 8)
    assert berth.json("pools")[0]["state"] != "paused" and berth("doctor", code=None).stdout.count("accepts its pod") == 1
    namespace.limit_gpus(2)
    berth.await_state(2, "running")

    berth.configure(pool(gpus=3, tick="50ms"))("server", "reload")
    await_cause(berth, berth.submit("--gpus", 3, "--cwd", "/", "true"), "is paused", "exceeded quota", "limited: requests.nvidia.com/gpu=2")


@pytest.mark.parametrize("settings, words", [({"image": MISSING_IMAGE}, "ImagePullBackOff: missing:1: not found"),
                                             ({"setup": "echo no such module; false"}, "no such module"),
                                             ({"program": "/opt/berth"}, "/opt/berth: No such file")])
def test_a_pod_that_cannot_work_pauses_the_pool_with_its_cause_and_is_not_left(berth, namespace, kubelet, settings, words):
    kubelet.give_cards(1)
    await_cause(berth, endless(berth.configure(pool(tick="50ms", **settings))), "is paused", words)
    eventually(lambda: not namespace.pods())


def test_an_outage_of_the_api_is_named_and_costs_no_job(berth, cluster, namespace, kubelet):
    kubelet.give_cards(2)
    berth.await_state(endless(berth.configure(pool())), "running")
    cluster.stop_api()
    try:
        await_cause(berth, endless(berth), "kubectl", "refused")
    finally:
        cluster.start_api()
    berth.await_state(2, "running")
    assert (berth.show(1)["state"], berth.show(1)["attempts"], len(namespace.pods())) == ("running", 1, 2)


def test_no_pod_is_forgotten_or_doubled_by_a_crash_or_another_context_and_none_outlasts_the_pool(berth, namespace, kubelet):
    kubelet.give_cards(2)
    endless(berth.configure(pool()), 6)
    for made in (1, 3, 6):
        eventually(lambda: len(namespace.pods()) >= made)
        berth.kill_server()
        subprocess.run([PROGRAMS / "kubectl", "config", "use-context", "other"], env=berth.env, check=True, capture_output=True)
        berth("server", "start")
    eventually(lambda: [job["state"] for job in berth.json("ls", "1-6")].count("running") == 2)
    eventually(lambda: len(berth.json("pools")[0]["allocations"]) == 6 == len(namespace.pods()))
    assert {each["id"] for each in berth.json("pools")[0]["allocations"]} == {pod["metadata"]["name"] for pod in namespace.pods()}
    berth.configure(SERVER)("server", "reload")
    eventually(lambda: not berth.json("pools"))
    assert not namespace.pods()


def test_an_evicted_job_resumes_in_another_pod_and_a_gang_gets_a_pod_for_each_node(berth, namespace, kubelet):
    kubelet.give_cards(3)
    job = berth.configure(pool()).submit("--gpus", 1, "--preemptible", "--cwd", "/", "--shell", SAVES)
    eventually(lambda: "ready" in berth("logs", job).stdout)
    namespace.evict(1)
    berth("wait", job)
    assert "from step 1" in berth("logs", job).stdout and berth.show(job)["worker"] == "My_Pool-2"
    assert berth("run", "--gpus", 1, "--nodes", 2, "--cwd", "/", "printenv", "BERTH_NUM_NODES").stdout.startswith("2\n")
    assert "pool_failure" not in berth("events").stdout


def test_a_pod_on_a_failed_node_does_not_keep_its_place_in_the_pool(berth, namespace, kubelet):
    (berth.dir / "pod.yaml").write_text("spec: {terminationGracePeriodSeconds: 1}")
    kubelet.give_cards(2)
    berth.configure(pool(max_workers=1, pod_template=str(berth.dir / "pod.yaml")).replace(SERVER, SERVER + 'worker_timeout = "2s"\n'))
    job = berth.submit("--gpus", 1, "--preemptible", "--cwd", "/", "--shell", "[ $BERTH_ATTEMPT = 2 ] || sleep 600")
    pid = eventually(lambda: berth.show(job)["pid"])
    kubelet.lose(namespace.pods()[0]["metadata"]["name"])
    kill_and_wait(pid)
    berth("wait", job)
    assert namespace.numbers() == [1, 2]


def test_pull_names_the_checkpoints_that_survive_a_failed_node(berth, namespace, kubelet):
    kubelet.give_cards(2)
    berth.configure(pool().replace(SERVER, SERVER + 'worker_timeout = "2s"\n'))
    job = berth.submit("--gpus", 1, "--retries", 1, "--cwd", "/", "--shell",
                       "echo saved > $BERTH_CHECKPOINT_DIR/model; echo at $BERTH_ATTEMPT; sleep 600")
    eventually(lambda: "at 1" in berth("logs", job).stdout)
    namespace.evict(1)
    pid = eventually(lambda: "at 2" in berth("logs", job).stdout and berth.show(job)["pid"])
    kubelet.running[namespace.pods()[-1]["metadata"]["name"]].kill()
    kill_and_wait(pid)
    berth.await_state(job, "failed")
    assert "--checkpoints --attempt 1` copies earlier ones" in berth("pull", job, "--checkpoints", code=1).stderr
    berth("pull", job, "--checkpoints", "--attempt", 1)
    assert (berth.dir / f"checkpoints/{job}/model").read_text() == "saved\n"


def test_a_pool_with_an_unscheduled_pod_moves_to_another_namespace(berth, cluster, namespace, kubelet):
    await_cause(berth, endless(berth.configure(pool())), "Insufficient")
    other = Namespace(cluster, Berth(berth.dir / "other"))
    berth.configure(pool(namespace=other.name))("server", "reload")
    eventually(lambda: other.pods())
    assert not namespace.pods() and "paused" not in berth("pools").stdout


def test_a_mended_template_replaces_a_pending_pod_and_a_new_setup_one_that_is_kept(berth, namespace, kubelet):
    kubelet.give_cards(1)
    template = berth.dir / "pod.yaml"
    template.write_text("spec: {nodeSelector: {gpu: typo}}")
    settings = {"pod_template": str(template), "min_workers": 1, "max_workers": 1}
    job = berth.configure(pool(**settings, setup="export KIND=old")).submit("--gpus", 1, "--cwd", "/", "printenv", "KIND")
    await_cause(berth, job, "selector")
    template.write_text("{}")
    berth("server", "reload")
    berth("wait", job)
    berth.configure(pool(**settings, setup="export KIND=new"))("server", "reload")
    result = berth("slurm", "srun", "--gpus=1", "--chdir=/", "printenv", "KIND")
    assert (berth("logs", job).stdout, result.stdout, berth.notes(2)) == ("old\n", "new\n", {})
    assert "pool_failure" not in berth("events").stdout


def test_a_gang_that_the_quota_never_fits_is_told_so(berth, namespace, kubelet):
    namespace.limit_gpus(1)
    job = berth.configure(pool()).submit("--gpus", 1, "--nodes", 2, "--cwd", "/", "true")
    await_cause(berth, job, "2 pods at once never fit")


def test_a_template_is_merged_in_but_cannot_hide_the_pod(berth, namespace, kubelet):
    (berth.dir / "pod.yaml").write_bytes(b"""\xef\xbb\xbf# ours
metadata: {name: fixed, namespace: default, labels: {team: vision}}
spec:
  restartPolicy: Always
  tolerations: [{key: gpu, operator: Exists}]
  volumes: [{name: data, emptyDir: {}}]
  containers:
  - name: worker
    args: [ignored]
    env: [{name: DATA, value: /data}]
    volumeMounts: [{name: data, mountPath: /data}]
""".replace(b"\n", b"\r\n"))
    kubelet.give_cards(1)
    berth.configure(pool(pod_template=str(berth.dir / "pod.yaml"), mem="2G"))
    assert berth("run", "--gpus", 1, "--cwd", "/", "printenv", "DATA").stdout == "/data\n"
    pod, = namespace.pods()
    worker, = pod["spec"]["containers"]
    assert (pod["spec"]["restartPolicy"], pod["metadata"]["labels"]["team"], worker["image"]) == ("Never", "vision", "any:1")
    assert worker["resources"]["requests"] == {"cpu": "4", "memory": "2147483648", "nvidia.com/gpu": "1"}
    assert {mount["mountPath"] for mount in worker["volumeMounts"]} == {"/data", "/dev/shm", "/var/tmp/berth"}


@pytest.mark.parametrize("template, settings, words", [
    ("spec: {toleration: []}", {}, 'unknown field "spec.toleration"'),
    ("kind: Job", {}, "not Pod"),
    ("spec: {containers: [{name: main}]}", {}, 'berth\'s own is named "worker"'),
    ("spec: {containers: [{name: worker, volumeMounts: [{name: none, mountPath: /x}]}]}", {}, 'Not found: "none"'),
    ("spec: [", {}, "pod_template"),
    ("{}", {"namespace": "default"}, "needs the role `edit` in namespace default"),
    ("{}", {"context": "gone"}, "gone")])
def test_the_doctor_tries_rights_and_template_and_rents_nothing(berth, namespace, kubelet, template, settings, words):
    (berth.dir / "pod.yaml").write_text(template)
    assert words in berth.configure(pool(pod_template=str(berth.dir / "pod.yaml"), **settings))("doctor", code=1).stdout
    assert not namespace.pods()

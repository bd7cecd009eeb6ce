"""The tutorial, and the example with which each page of the manual opens, read from the Markdown and run."""
import json
import re
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, ROOT, Berth, machine
from manual import blocks_in, examples_in

PAGES = sorted((ROOT / "docs").glob("*.md"))
NOT_RUN_HERE = {
    "install": "it installs a package into the system; test_packages.py unpacks that package and runs a job",
    "search": "it needs PyTorch; test_search.py runs the whole page",
    "pools": "it needs a cluster; test_pools.py and test_kubernetes.py rent from real ones",
    "slurm": "it is a reference, which slurm_commands/ tests",
    "dashboard": "it needs a browser; web/ drives one",
    **dict.fromkeys(["architecture", "commands", "config", "guarantees", "performance"], "it is a reference, and no task"),
}

# The reader's own program. It runs on for as long as the file `pause` exists.
TRAIN = """import json, os, pathlib, sys, time
while pathlib.Path(os.environ["HOME"], "pause").exists():
    time.sleep(0.02)
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
print("trained on", os.environ["BERTH_WORKER"], "with cards", os.environ["CUDA_VISIBLE_DEVICES"])
with open(os.environ["BERTH_CHECKPOINT_DIR"] + "/last.pt", "a") as checkpoint:
    checkpoint.write(".")
    results = {"loss": float(flags.get("--lr", 1)) * int(flags.get("--seed", 1)), "runs": checkpoint.tell()}
pathlib.Path(os.environ["BERTH_RESULTS"]).write_text(json.dumps(results))
pathlib.Path(f"model-{os.environ['BERTH_JOB_ID']}.pt").touch()
"""

UNTIL_MEASURED = """import re, subprocess, time
held = b"x" * 2**26
while not re.search(r"memory.* (6[4-9]|[7-9][0-9])[.0-9]*M", subprocess.getoutput("berth show $BERTH_JOB_ID")):
    time.sleep(0.1)
"""

# Stand-ins for the programs that the examples name. real_programs/ has the real uv and torchrun.
PROGRAMS = {
    "python": 'exec /usr/bin/python3 "$@"',
    "uv": 'if [ $1 = sync ]; then echo synced; mkdir .venv; else [ -d .venv ] && exec python "$2"; fi',
    "torchrun": 'echo "node $PET_NODE_RANK of $PET_NNODES, with $PET_NPROC_PER_NODE ranks"',
    "vllm": 'mkdir served; cd served; touch health; echo answer > v1; exec python -m http.server --bind 127.0.0.1 "$4"',
}


class Reader:
    """Someone with two cards and a project, who types what a page shows."""

    def __init__(self, berth, page):
        self.berth = berth.configure(machine(2))
        self.blocks = blocks_in(page)
        self.project = berth.dir / "project"
        self.project.mkdir()
        (self.project / "train.py").write_text(TRAIN)
        for name, line in PROGRAMS.items():
            berth.script(name, f"#!/bin/sh\n{line}\n")
        berth.env["PATH"] = f"{berth.dir}:{berth.env['PATH']}"

    def types(self, script=None):
        return shell(script or self.blocks[0], self.project, self.berth.env)

    def pause_jobs(self):
        (self.berth.dir / "pause").touch()

    def finish_jobs(self, ids):
        (self.berth.dir / "pause").unlink()
        self.berth("wait", ids)


def shell(script, cwd, env):
    done = subprocess.run(["bash", "-ec", script], cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          timeout=PATIENCE)
    assert done.returncode == 0 and "warning" not in done.stderr, done.stdout + done.stderr
    return done.stdout


def replaced(text, old, new):
    assert text.count(old) == 1, old
    return text.replace(old, new)


@pytest.fixture
def reader(request, berth):
    return Reader(berth, request.node.name.removeprefix("test_") + ".md")


def test_every_page_is_run_or_has_a_reason():
    tested = {name.removeprefix("test_") for name in globals() if name.startswith("test_")}
    assert {page.stem for page in PAGES} - tested == set(NOT_RUN_HERE)


def test_links_to_headings_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *PAGES]:
        for target, anchor in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], page.name


@pytest.fixture
def learner(scratch):
    """The home that the tutorial makes."""
    instance = Berth(scratch / "berth-tutorial")
    instance.home.rmdir()
    yield instance
    instance.close()


def test_tutorial(learner, scratch):
    """All but the build. An epoch takes no five seconds here: the sweep stands still until the reader has asked why it waits."""
    script = "echo ====\n".join(examples_in("tutorial.md", "sh"))
    script = replaced(script, "time.sleep(5)", f"while os.path.exists('{scratch}/pause'): time.sleep(0.02)")
    script = replaced(script, "berth submit", "touch ~/pause\nberth submit")
    script = replaced(script, "berth logs 2", "rm ~/pause\nberth logs 2")
    env = {**learner.env, "HOME": str(scratch)}
    del env["BERTH_HOME"]
    outputs = shell(script, scratch, env).split("====\n")
    steps = re.findall(r"```sh\n.*?```(?:\n\n```text\n(.*?)```)?", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    assert sum(map(bool, steps)) == len(examples_in("tutorial.md", "text")) > 0
    for shown, output in zip(steps, outputs, strict=True):
        assert shown in output
    assert json.loads((learner.dir / "checkpoints/8/last.json").read_text()) == [8, pytest.approx(3, abs=0.01)]
    learner("server", "status", code=1)
    assert [job["state"] for job in learner.json("ls")] == ["succeeded"] * 8 and not (scratch / ".local").exists()


def test_jobs(reader, berth):
    assert re.fullmatch(r"trained on desk with cards 0\n2\njob 2 .*trained on desk with cards 0,1\n", reader.types(), re.DOTALL)
    assert berth.shares(1) == {0: 0.25} and berth.show(2)["time_limit"] == 12 * 3600


def test_checkpoints(reader):
    reader.types()
    assert (reader.project / "checkpoints/1/last.pt").read_text() == "."


def test_sweeps(reader, berth):
    assert re.findall(r"^(\d) +succeeded", reader.types(), re.MULTILINE) == list("456123")
    berth("wait", 7)
    assert berth.show(7)["sweep"] == {"lr": "0.003", "seed": "2"} and berth.show(7)["results"]["loss"] == 0.006


def test_services(reader, berth):
    (reader.project / "evaluate.py").write_text("import sys, urllib.request\nprint(urllib.request.urlopen(sys.argv[2]).read().decode())")
    assert reader.types() == "1\n2-21\n"
    berth("wait", "2-21")
    assert berth("logs", "2-21").stdout.count("answer") == 20 and berth.show(1)["ready"]


def test_python(reader, berth):
    berth.env["PYTHONPATH"] = str(ROOT / "python")
    (reader.project / "search.py").write_text(reader.blocks[0] + "print(best['lr'], longer.wait(), longer.results()[0]['runs'])")
    assert reader.types("python search.py") == "0.01 0 2\n"


def test_waiting(reader):
    def without_times(text):
        return re.sub(r"about \w+ \(.*?\)", "", text)

    reader.pause_jobs()
    output = reader.types()
    assert without_times(reader.blocks[1]) in without_times(output) and re.search("starts in about (39|40)m", output)
    reader.finish_jobs("1-3")


def test_snapshots(reader, berth):
    reader.types()
    assert {path.name for path in reader.project.glob("*.pt")} == {"model-1.pt", "model-2.pt"}
    assert Path(berth.show(1)["workspace"], "model-1.pt").exists()


def test_environments(reader):
    assert re.search("synced\n.*trained on desk with cards 0\n", reader.types(), re.DOTALL)
    assert not (reader.project / ".venv").exists()


def test_cards(reader, berth):
    reader.pause_jobs()
    reader.types()
    assert [berth.shares(job) for job in (1, 2, 3)] == [{0: 1}, {1: 0.5}, {1: 0.25}]
    reader.finish_jobs("1-3")


def test_use(reader):
    (reader.project / "train.py").write_text(UNTIL_MEASURED)
    output = reader.types()
    assert 64 <= float(re.search(r"peak memory +([\d.]+)M", output)[1]) < 1024 and "mean use" in output


def test_machines(reader, berth, fleet):
    """The other machine is a worker with a home of its own, on loopback."""
    config, on_desk, on_laptop, on_desk_again = reader.blocks[:4]
    berth.start().configure(machine(2, rest=replaced(config, "0.0.0.0:7420", "127.0.0.1:0")))
    laptop = fleet.host("laptop").configure(machine(1, name="laptop"))
    (laptop.dir / ".berth-join").touch(mode=0o600)
    (laptop.dir / ".berth-join").write_text(reader.types(on_desk).splitlines()[-1])
    laptop.children.append(subprocess.Popen(["bash", "-c", f"exec {on_laptop}"], env=laptop.env, cwd=laptop.dir))
    berth.await_worker("laptop")
    assert re.search("^desk .*^laptop .*^trained on laptop", reader.types(on_desk_again), re.MULTILINE | re.DOTALL)


def test_nodes(reader, berth, fleet):
    fleet.serve()
    for name in ("one", "two"):
        fleet.join(name, cards=8)
    assert reader.types() == "node 0 of 2, with 8 ranks\n"
    assert berth("logs", 1, "--node", 1).stdout == "node 1 of 2, with 8 ranks\n"


def test_sharing(reader, berth):
    config, commands = reader.blocks[:2]
    berth.start().configure(machine(2, rest=config))
    reader.pause_jobs()
    assert "quota" in reader.types(commands) and (berth.state(1), berth.state(2)) == ("running", "queued")
    reader.finish_jobs("1-2")


def test_migrating(reader, berth):
    (reader.project / "job.sh").write_text("#!/bin/bash\n#SBATCH --gres=gpu:1\npython train.py\n")
    reader.pause_jobs()
    assert reader.types().count("job.sh") == 2
    reader.finish_jobs("1-2")
    assert sorted(log.read_text() for log in reader.project.glob("slurm-*.out")) == [f"trained on desk with cards {n}\n" for n in "01"]


def test_mcp(reader, berth):
    server = json.loads(reader.blocks[0])["mcpServers"]["berth"]
    assert server["command"] == berth.binary.name
    agent = berth.spawn(*server["args"], stdin=subprocess.PIPE)

    def send(method, **members):
        print(json.dumps({"jsonrpc": "2.0", "method": method, **members}), file=agent.stdin, flush=True)
        return "id" in members and json.loads(agent.stdout.readline())["result"]

    send("initialize", id=1, params={"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}})
    send("notifications/initialized")
    assert not send("tools/call", id=2, params={"name": "submit", "arguments": {"command": ["echo", "hello"]}})["isError"]
    assert berth.await_state(1, "succeeded")["via"] == "mcp" and berth("logs", 1).stdout == "hello\n"


def test_api(reader, berth):
    assert re.search(r'"exit_code": ?0', reader.types()) and berth("logs", 1).stdout == "hello\n"

"""The manual's whole example with real PyTorch, and --prune beside Optuna."""
import json
import random
import re
import statistics
import subprocess

import pytest

from accounts import needs_root
from checkout import Checkout
from disks import join_apart
from harness import ROOT
from manual import examples_in

pytestmark = pytest.mark.programs

PROGRAMS = ROOT / "build/programs/bin"


@needs_root
def test_the_manuals_search_runs_on_two_workers_apart(fleet, scratch):
    berth = fleet.serve()
    join_apart(fleet, "one", "two", cpus=1)
    project = Checkout(scratch / "project", {file.name: file.read_text() for file in (ROOT / "examples/search").glob("*.py")})
    script = "".join(examples_in("search.md", "sh"))
    assert "json" not in script
    names = "search finalists winners longer scores plot again".split()
    env = {**berth.env, "PATH": f"{PROGRAMS}:{berth.env['PATH']}", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(["bash", "-ec", script + "echo " + " ".join(f"${name}" for name in names)], cwd=project.top, env=env,
                          capture_output=True, text=True)
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    jobs = {name: berth.json("ls", ids) for name, ids in zip(names, done.stdout.splitlines()[-1].split())}
    assert {job["worker"] for job in jobs["search"]} == {"one", "two"} and "pruned" in {job["end_reason"] for job in jobs["search"]}

    def mean_loss(lr):
        return statistics.mean(job["results"]["loss"] for job in jobs["finalists"] if job["sweep"]["lr"] == lr)

    best = min({job["sweep"]["lr"] for job in jobs["finalists"]}, key=mean_loss)
    assert len(jobs["finalists"]) == 6 and [job["sweep"] for job in jobs["longer"]] == [{"lr": best, "seed": seed} for seed in "123"]
    for job in jobs["longer"]:
        assert [row["results"]["epoch"] for row in berth.json("results", job["id"], "--history")] == list(range(11, 21))
    assert [job["command"][1] for job in jobs["again"]] == ["evaluate.py"] * 3 + ["gather.py"]
    for old, new in zip(jobs["scores"], jobs["again"]):
        assert new["parent"] == old["parent"] and 0 < new["results"]["test_error"] < old["results"]["test_error"]
    assert re.findall(r"job (\d+)", (project / "errors.svg").read_text()) == [str(job["id"]) for job in jobs["again"][:3]]


@pytest.mark.parametrize("direction, first_step", [("minimize", 3), ("maximize", 1)])
def test_one_job_at_a_time_gets_the_verdicts_of_optuna(berth, direction, first_step):
    chance = random.Random(first_step)
    curves = [[round(level + chance.gauss(0, 0.2), 1) for _ in range(30)]
              for level in [chance.random() for _ in range(150)]]
    for index, curve in enumerate(curves):
        (berth.dir / f"curve-{index}").write_text("".join(json.dumps({"score": value}) + "\n" for value in curve))
    berth("run", "--count", len(curves), "--max-running", 1, "--prune", f"score:{direction[:3]}", "--prune-after", first_step,
          "--shell", 'cat curve-{i} >> "$BERTH_RESULTS"')
    ours = {event["first_id"]: int(event["detail"].split()[3]) for event in berth.json("events") if event["kind"] == "cancelling"}
    theirs = subprocess.run([PROGRAMS / "python", ROOT / "tests/programs/with_optuna.py", direction, str(first_step)],
                            input=json.dumps(curves), capture_output=True, text=True, check=True).stdout
    assert [ours.get(job) for job in range(1, 151)] == json.loads(theirs) and {3, 9, 27} <= set(ours.values())

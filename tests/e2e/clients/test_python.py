"""The Python module, from the checkout. test_packages.py has the wheel."""
import subprocess
import sys

import pytest

from harness import ROOT, machine

PREAMBLE = """
import datetime, math, pathlib, sys
import berth, pytest

def reporting(line, **flags):
    return berth.submit([sys.executable, "-c", "import json, os, sys; print(json.dumps(%s), file=open(os.environ['BERTH_RESULTS'], 'a'))"
                         % line, *(f"{{{key}}}" for key in flags.get("sweep", ()))], **flags)
"""


@pytest.fixture
def python(berth):
    berth.configure(machine(1))

    def run(script):
        done = subprocess.run([sys.executable, "-c", PREAMBLE + script], capture_output=True, text=True, cwd=berth.dir,
                              env={**berth.env, "PYTHONPATH": str(ROOT / "python")})
        assert done.returncode == 0, done.stderr
        return done

    return run


def test_values_reach_the_job_as_they_are(python):
    python(r"""
values = ["a,b", " c ", "$(touch x); 'é'", "007", [1, 2], 1e-05, None]
batch = reporting("{'seen': sys.argv[1]}", sweep={"v": values})
assert batch.wait() == 0 and batch.id == "1-7" and batch.state == "succeeded"
assert [row["seen"] for row in batch.results()] == [str(value) for value in values]
assert [row["v"] for row in batch.results()][3:6] == ["007", "[1, 2]", 1e-05]
job = berth.submit("echo $A $B", shell=True, env={"A": "x,y", "B": 2}, gpus=0.25, time=datetime.timedelta(minutes=2), after=batch,
                   cwd=pathlib.Path("/"), begin=datetime.datetime.now(), snapshot=False, name=None, after_any=range(1, 3))
assert job.wait() == 0 and job.log() == "x,y 2\n" and job.id == 8 and job == berth.job("last")
assert [job.details()[0][key] for key in ("time_limit", "cwd")] == [120, "/"]
lines = berth.submit(stdin=["echo one", "echo two"])
assert lines.wait() == 0 and [each.log() for each in lines.jobs] == ["one\n", "two\n"]
""")


def test_results_keep_their_types(python):
    python(r"""
batch = reporting("{'loss': float(sys.argv[1]) * int(sys.argv[2]), 'hash': '1234e5', 'id': 'mine', 'val': {'ok': True}, 'at': [1]}",
                  sweep={"lr": [0.5, 0.25, math.nan], "seed": range(1, 3)})
batch.wait()
rows = batch.results(sort="loss")
assert rows[0] == {"id": 3, "state": "succeeded", "lr": 0.25, "seed": 1, "loss": 0.25, "hash": "1234e5", "results.id": "mine",
                   "val.ok": True, "at": [1]}
assert type(rows[0]) is dict and math.isnan(rows[-1]["loss"])
assert batch.history(columns=["loss"], top=1) == [{"id": 1, "attempt": 1, "report": 1, "loss": 0.5}]
best, = batch.results(group_by="lr", sort="loss", top=1, columns="loss")
assert best == {"lr": 0.25, "count": 2, "of": 2, "loss.mean": 0.375, "loss.std": pytest.approx(0.1768, abs=1e-4), "ids": "3-4"}
again = berth.job(rows[0]["id"]).rerun(set={"lr": 2}, args=["more"])
assert again.wait() == 0 and again.results()[0]["loss"] == 2 and again.details()[0]["command"][-1] == "more"
assert "<td>&lt;b&gt;</td>" in berth.Rows([{"a": "<b>"}])._repr_html_()
""")


def test_what_a_job_says_passes_for_nothing_of_berths(python, berth):
    berth("run", "--sweep", "id=3.10", "--sweep", "state=CA", "--shell", "echo {id} {state}; echo '{a: 1}' >&2")
    python(r"""
assert berth.job(1).log() == "3.10 CA\n{a: 1}\n"
assert berth.job(1).results() == [{"id": 1, "state": "succeeded", "sweep.id": "3.10", "sweep.state": "CA"}]
""")


def test_a_job_waits_fails_and_is_queued_again(python):
    said = python("""
job = berth.submit(["sh", "-c", "exit 3"], gpus=2)
with pytest.raises(TimeoutError):
    job.wait(timeout=0.01)
assert job.state == "queued" and "desk" in job.why()
job.cancel()
assert job.retry(gpus=1).wait() == 3 and berth.job([job, berth.submit(["true"], hold=True)]).state == "1 failed, 1 held"
berth.submit(["true"], dry_run=True)
assert job.rerun(dry_run=True) != job
""")
    assert "berth: warning: unschedulable" in said.stderr and said.stdout.startswith("startable")


@pytest.mark.parametrize("call, code, message", [
    ("berth.submit(['true'], gpu=1)", "usage", "--gpus"), ("berth.submit(['true'], gpus=True)", "usage", "not True or False"),
    ("berth.submit(['true'], hold='no')", "usage", "takes True or False"), ("berth.submit()", "usage", "no command"),
    ("berth.submit(['true'], sweep={'a': []})", "usage", "is not a sweep"), ("berth.job(5)", "no_such_job", "there is no job 5"),
    ("berth.submit(['true'], gpus=9, now=True)", "unschedulable", "desk"), ("berth.submit(['true'], after=[])", "usage", "--after")])
def test_a_refusal_is_an_exception(python, berth, call, code, message):
    said = python(f"with pytest.raises(berth.Error) as caught:\n    {call}\nprint(caught.value.code, caught.value)").stdout
    assert said.startswith(code + " ") and message in said and berth.json("ls") == []

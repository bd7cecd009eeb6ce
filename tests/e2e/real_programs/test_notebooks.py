"""The Python module in a real IPython kernel."""
import json
import subprocess

import pytest

from harness import ROOT
from manual import examples_in

pytestmark = [pytest.mark.programs, pytest.mark.usefixtures("programs")]


def run_cells(berth, *cells):
    done = subprocess.run(["python", "with_kernel.py", *cells], cwd=berth.dir, env={**berth.env, "PYTHONPATH": str(ROOT / "python")},
                          capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_sweep_outlasts_an_interrupt_and_a_restart(berth):
    command = berth.gated("""echo '{"loss": {lr}}' > $BERTH_RESULTS""")
    submitted, interrupted, _, states, rows, frame = run_cells(
        berth, f"import berth\nberth.submit({command}, gpus=0.5, sweep={{'lr': [0.3, 0.1]}})",
        "import threading\nthreading.Timer(1, print, ['interrupt me'], {'flush': True}).start()\nberth.job('1-2').wait()", "restart",
        "import berth\nberth.job('1-2').state",
        "open('open.all', 'w')\nberth.job('1-2').wait()\nberth.job('1-2').results(sort='loss')",
        "import pandas\nfloat(pandas.DataFrame(_).lr.sum())")
    assert submitted["text/plain"].startswith("berth.job('1-2')\n") and submitted["text/plain"].count("running") == 2
    assert interrupted["error"] == "KeyboardInterrupt" and states == {"text/plain": "'running'"}
    assert "<tr><td>2</td><td>succeeded</td><td>0.1</td><td>0.1</td></tr><tr><td>1</td>" in rows["text/html"]
    assert frame == {"text/plain": "0.4"} and [job["attempts"] for job in berth.json("ls", "1-2")] == [1, 1]


def test_the_manuals_dask_and_submitit_run_on_quarters_of_a_card(berth):
    _, submitit, dask = examples_in("python.md", "python")
    on_loopback = 'scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}, ' \
                  'worker_extra_args=["--host", "127.0.0.1", "--no-dashboard"], cores='
    shares = "sorted(job['gpus'][0]['share'] for job in berth.job('2-5').details() if job['state'] == 'running')"
    shown = run_cells(berth, submitit, dask.replace("cores=", on_loopback), f"client.wait_for_workers(4)\n{shares}",
                      f"import time\ncluster.scale(jobs=1)\nwhile len({shares}) > 1: time.sleep(0.1)\nclient.submit(abs, -7).result()",
                      "client.close()\ncluster.close()")
    assert [each and each.get("text/plain", each) for each in shown] == ["0.0", "285", "[0.25, 0.25, 0.25, 0.25]", "7", None]
    berth("wait", "--all", code=None)
    assert berth.shares(1) == {0: 0.25} and berth.json("gpus")[0]["is_free"]

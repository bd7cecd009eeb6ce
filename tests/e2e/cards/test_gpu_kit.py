"""The folder of `./dev gpu-kit`, against the stand-in drivers."""
import json
import shutil
import subprocess

import pytest

from driver import real_uuid
from harness import BINARY, BUILD, ROOT, SANITIZED

pytestmark = pytest.mark.slow


@pytest.fixture
def kit(berth, driver):
    folder = shutil.copytree(ROOT / "packaging/gpu-kit", berth.dir / "kit")
    (folder / "berth").symlink_to(BINARY)
    # Python loads the drivers too, and cannot load those that are built with a sanitizer.
    drivers = (ROOT / "build" if SANITIZED else BUILD) / "nvml/new"
    (berth.dir / "libEGL_nvidia.so.0").symlink_to(drivers / "libEGL.so.1")
    berth.env["LD_LIBRARY_PATH"] = f"{drivers}:{berth.dir}"
    driver.card(real_uuid("1"))
    driver.card(real_uuid("2"))

    def run(*checks):
        env = {**berth.env, "PATH": f"{ROOT}/tests/nvml/bin:/usr/bin:/bin"}
        done = subprocess.run([folder / "run", *checks], env=env, cwd=berth.dir, capture_output=True, text=True)
        assert done.stderr == "" and done.stdout == (berth.dir / "berth-gpu-report/report.txt").read_text()
        assert done.returncode == ("FAILED" in done.stdout)
        return {line.split()[1].rstrip(":"): line for line in done.stdout.splitlines() if line.startswith(("ok", "FAILED", "skipped"))}

    return run


def test_every_check_passes_and_the_drivers_answers_are_saved(berth, kit):
    lines = kit()
    assert [line for name, line in lines.items() if not line.startswith("skipped" if name.startswith(("torch", "jax")) else "ok")] == []
    assert len(lines) == 26 and "300M for CUDA's context" in lines["cuda-auto-4"]
    answers = [json.loads(line) for line in (berth.dir / "berth-gpu-report/nvml.jsonl").read_text().splitlines()]
    assert 4 in {answer["nvmlDeviceGetComputeRunningProcesses_v3"]["count"] for answer in answers}


@pytest.mark.parametrize("check, fault", [
    ("doctor", {"flags": "faulty"}), ("probe", {"flags": "faulty"}), ("totals", {"hidden": 1}),
    ("cuda-gpus-2", {"flags": "blind"}), ("cuda-vram-4", {"flags": "full"}),
    ("cuda-auto-2", {"flags": "anonymous"}), ("idle", {"flags": "coarse"}), ("overuse", {"flags": "blind"}), ("cancel", {"flags": "leaky"}),
    ("renderer", {"flags": "blind"}), ("mps-limit", {"flags": "blind"})])
def test_each_check_can_fail(driver, kit, check, fault):
    driver.card(real_uuid("1"), **fault)
    assert kit(check)[check].startswith("FAILED")

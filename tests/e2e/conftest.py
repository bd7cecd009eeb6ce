import shutil
import tempfile
from pathlib import Path

import pytest

from driver import Driver
from fleet import Fleet
from harness import Berth
from slurm import Slurm


@pytest.fixture
def scratch():
    """Unlike tmp_path, it is short enough for Slurm's sockets, and other users can reach it."""
    directory = Path(tempfile.mkdtemp(prefix="berth-"))
    directory.chmod(0o755)
    yield directory
    shutil.rmtree(directory, ignore_errors=True)


@pytest.fixture
def berth(scratch):
    instance = Berth(scratch / "head")
    yield instance
    instance.close()


@pytest.fixture
def driver(berth):
    return Driver(berth)


@pytest.fixture
def fleet(berth, scratch):
    instance = Fleet(berth, scratch)
    yield instance
    instance.close()


@pytest.fixture
def slurm(scratch, berth):
    cluster = Slurm(scratch / "slurm")
    berth.env["SLURM_CONF"] = cluster.env["SLURM_CONF"]
    yield cluster
    berth.close()
    cluster.close()

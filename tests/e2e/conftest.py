import pwd
import shutil
import subprocess

import pytest

from browser import Browser
from clock import FakeClock
from driver import Driver
from fleet import Fleet
from harness import THREADS_SANITIZED, Berth, scratch_directory
from network import Network
from slurm import Slurm

SLOW_FILES = {"test_gpu_self_test", "test_hardening", "test_packages", "test_services", "test_slurm_differential"}


@pytest.fixture
def scratch():
    with scratch_directory() as directory:
        yield directory


@pytest.fixture
def berth(scratch):
    instance = Berth(scratch / "head")
    yield instance
    instance.close()


@pytest.fixture
def clock(berth):
    if THREADS_SANITIZED:
        pytest.skip("with libfaketime, any program under ThreadSanitizer hangs at its start")
    yield FakeClock(berth)
    # libfaketime also shifts steady timers that are already due, so such a server may never finish stopping.
    berth.kill_server()


@pytest.fixture
def driver(berth):
    return Driver(berth)


@pytest.fixture
def page():
    browser = Browser()
    yield browser
    browser.close()


@pytest.fixture
def fleet(berth, scratch):
    instance = Fleet(berth, scratch)
    yield instance
    instance.close()


@pytest.fixture
def network(fleet):
    instance = Network()
    yield instance
    fleet.server.close()
    fleet.server.prefix = []
    for host in fleet.hosts.values():
        host.prefix = []
    instance.close()


@pytest.fixture
def slurm(scratch, berth):
    cluster = Slurm(scratch / "slurm")
    berth.env["SLURM_CONF"] = cluster.env["SLURM_CONF"]
    yield cluster
    berth.close()
    cluster.close()


@pytest.fixture
def as_user(berth, scratch):
    binary = shutil.copy(berth.binary, scratch / "berth")
    made = []

    def view(name, home=berth.home):
        user = Berth(scratch / f"{name}{len(made)}", user=pwd.getpwnam(name), home=home)
        user.binary = binary
        for directory in {user.dir, home or user.home} - {berth.home}:
            shutil.chown(directory, name)
        made.append(user)
        return user

    yield view
    for user in made:
        user.close()


@pytest.fixture
def small_disk(berth):
    """Puts the home on a file system of the size that it is called with."""
    yield lambda size: subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "none", berth.home], check=True)
    berth.close()
    subprocess.run(["umount", "--lazy", berth.home], check=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "web" or item.path.stem in SLOW_FILES:
            item.add_marker("slow")

"""The ways to install berth. packaging/build makes the packages that these read."""
import os
import pwd
import re
import shutil
import sys
from pathlib import Path

import pytest

from checkout import Checkout
from harness import BUILD, GIB, ROOT, Berth, machine
from manual import examples_in
from packages import package, run, unpack_tarball

CONTENTS = ["share/man/man1/berth.1", "share/bash-completion/completions/berth", "share/fish/vendor_completions.d/berth.fish",
            "lib/systemd/user/berth.service", "lib/systemd/system/berth.service", "lib/systemd/system/berth-worker.service",
            "lib/systemd/system/berth.slice"]
TRAIN = "import os\nprint('card', os.environ['CUDA_VISIBLE_DEVICES'], os.environ['BERTH_VRAM_BYTES'])\n"

SAVING_TRAIN = """import json, os, sys
with open(os.environ["BERTH_CHECKPOINT_DIR"] + "/runs", "a+") as runs:
    runs.write(".")
    print(json.dumps({"loss": float(sys.argv[2]), "runs": runs.tell()}), file=open(os.environ["BERTH_RESULTS"], "a"))
"""

# It starts the unit's own ExecStart, and notes each call.
SYSTEMCTL = f"""#!{sys.executable}
import os, re, shlex, subprocess, sys
home = os.environ["HOME"]
print(os.path.basename(sys.argv[0]), *sys.argv[1:], file=open(home + "/calls", "a"))
if os.path.exists(home + "/refuse." + os.path.basename(sys.argv[0])):
    sys.exit("Access denied")
if sys.argv[2] in ("start", "restart"):
    command = re.search("^ExecStart=(.*)", open(home + "/.config/systemd/user/berth.service").read(), re.M)[1]
    server = subprocess.Popen(shlex.split(command.replace("%%", "%")), start_new_session=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    print(server.pid, file=open(home + "/unit.pids", "a"))
"""


def check_first_example(berth, prefix):
    berth.binary = "berth"
    berth.env["PATH"] = f"{prefix}/bin:/usr/bin:/bin:{berth.dir}"
    (berth.dir / "python").symlink_to("/usr/bin/python3")
    (berth.dir / "train.py").write_text(TRAIN)
    berth.configure(machine())
    assert berth("run", "--vram", "10G", "--", "python", "train.py").stdout == f"card 0 {10 * GIB}\n"


def check_contents(prefix, zsh_directory="site-functions"):
    for name in [*CONTENTS, f"share/zsh/{zsh_directory}/_berth"]:
        text = (prefix / name).read_text()
        assert "berth" in text and (not name.endswith(".service") or "\nKillMode=process\n" in text)


def test_from_the_deb(berth, scratch):
    assert run("dpkg-deb", "--field", package("*.deb"), "Depends") == "libc6 (>= 2.28)\n"
    run("dpkg-deb", "--extract", package("*.deb"), scratch / "root")
    check_contents(scratch / "root/usr", "vendor-completions")
    check_first_example(berth, scratch / "root/usr")


def install_with_pip(berth, scratch, source):
    """Returns the environment's bin, which is not on the PATH."""
    run("/usr/bin/python3", "-m", "venv", scratch / "venv")
    run(scratch / "venv/bin/pip", "install", "--no-index", "--no-cache-dir", source)
    berth.binary = scratch / "venv/bin/berth"
    berth.env["PATH"] = f"/usr/bin:/bin:{berth.dir}"
    (berth.dir / "python").symlink_to("/usr/bin/python3")
    berth.configure(machine())
    return scratch / "venv/bin"


def check_python_example(berth, scratch, programs):
    project = Checkout(scratch / "project", {"train.py": SAVING_TRAIN})
    script = examples_in("python.md", "python")[0] + "print(best['lr'], longer.wait(), longer.results()[0]['runs'])"
    assert run(programs / "python", "-c", script, cwd=project.top, env=berth.env).splitlines()[-1] == "0.01 0 2"


def test_from_the_wheel(berth, scratch):
    wheel = package("*-py3-none-manylinux_2_28_*.whl")
    programs = install_with_pip(berth, scratch, wheel)
    check_python_example(berth, scratch, programs)
    running = berth.occupy()
    waiting = berth.submit("--after", running, "true")
    berth.await_launch(running)
    run(programs / "pip", "install", "--no-index", "--force-reinstall", wheel)
    berth("server", "restart")
    run(programs / "pip", "uninstall", "--yes", "berth")
    assert not berth.binary.exists()
    berth.binary = BUILD / "bin/berth"
    berth.open()
    berth("wait", running, waiting)
    assert berth.launches() == [f"{running}.1"]


@pytest.mark.from_git
def test_from_a_git_url(berth, scratch):
    check_python_example(berth, scratch, install_with_pip(berth, scratch, f"git+file://{ROOT}"))


def test_from_the_tarball_as_an_ordinary_user(scratch):
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
    berth = Berth(scratch / "user", user)
    prefix = berth.dir / ".local"
    prefix.mkdir()
    for directory in (berth.dir, berth.home, prefix) if user else ():
        os.chown(directory, user.pw_uid, user.pw_gid)
    check_contents(unpack_tarball(prefix, user=user and user.pw_uid))
    try:
        check_first_example(berth, prefix)
        assert berth.show(1)["user"] != "root"
    finally:
        berth.close()


def test_the_tarball_needs_only_glibc_2_28(scratch):
    headers = run("objdump", "--private-headers", unpack_tarball(scratch) / "bin/berth")
    libraries = set(re.findall(r"NEEDED +(lib\w+)", headers))
    assert "libc" in libraries and libraries <= {"libc", "libm", "libdl", "libpthread", "librt", "libutil"}
    versions = re.findall(r"^ +0x\w+ 0x\w+ \d+ (\S+)$", headers, re.MULTILINE)
    assert versions and all(re.fullmatch(r"GLIBC_[\d.]+", version) for version in versions)
    assert max(tuple(map(int, version[6:].split("."))) for version in versions) <= (2, 28)
    assert "RUNPATH" not in headers and "RPATH" not in headers


def test_the_tarball_runs_on_glibc_2_28(berth, scratch):
    binary = unpack_tarball(scratch) / "bin/berth"
    libraries = BUILD / "portable/sysroot/lib64"
    # Named in the file, since the server and the keepers start it again with environments of their own.
    run("patchelf", "--set-interpreter", libraries / "ld-2.28.so", binary)
    run("patchelf", "--force-rpath", "--set-rpath", libraries, binary)
    check_first_example(berth, scratch)
    assert "libc-2.28.so" in Path(f"/proc/{berth.pid()}/maps").read_text()
    assert "99" in berth("show", 99, code=1).stderr  # exceptions unwind there


@pytest.mark.heavy
def test_from_a_clone(berth, scratch):
    clone = scratch / "clone"
    run("git", "clone", "--quiet", ROOT.as_uri(), clone)
    # Unoptimised, since this is a second whole build.
    run("cmake", "--preset", "default", "-DCMAKE_CXX_FLAGS_RELEASE=-O0", "-DBERTH_PRECOMPILE=OFF", "-DBERTH_TESTS=OFF", cwd=clone)
    run("cmake", "--build", "build", "--parallel", str(os.cpu_count()), "--target", "berth", cwd=clone)
    run("cmake", "--install", "build", "--prefix", scratch / "prefix", cwd=clone)
    shutil.rmtree(clone)
    check_contents(scratch / "prefix")
    check_first_example(berth, scratch / "prefix")


@pytest.fixture
def user(berth):
    """Someone with the default home, on a machine with stand-ins for systemd's commands."""
    del berth.env["BERTH_HOME"]
    berth.env["PATH"] = f"{berth.dir}:{berth.env['PATH']}"
    for name in ("systemctl", "loginctl"):
        (berth.dir / name).write_text(SYSTEMCTL)
        (berth.dir / name).chmod(0o755)
    berth.unit = berth.dir / ".config/systemd/user/berth.service"
    return berth


def unit_pids(user):
    return [int(pid) for pid in (user.dir / "unit.pids").read_text().split()]


def test_server_install_moves_a_running_server_under_its_unit(user):
    user.binary = shutil.copy(user.binary, user.dir / "100% berth")
    job = user.occupy(then="exit 7")
    user.await_launch(job)
    user("server", "install")
    assert unit_pids(user) == [user.pid()]
    assert f'ExecStart="{user.dir}/100%% berth" server\n' in user.unit.read_text()
    assert "\nKillMode=process\n" in user.unit.read_text()
    calls = (user.dir / "calls").read_text().splitlines()
    assert f"systemctl --user enable {user.unit}" in calls
    assert f"loginctl enable-linger {pwd.getpwuid(os.geteuid()).pw_name}" in calls
    user("server", "install")
    user("server", "stop")
    user.open()
    user("wait", job, code=7)
    assert user.pid() in unit_pids(user)[2:] and user.launches() == [f"{job}.1"]


def test_server_install_changes_nothing_when_it_cannot_work(user):
    user("server", "start")
    pid = user.pid()
    assert "unset BERTH_HOME" in user("server", "install", code=1, env={"BERTH_HOME": str(user.home)}).stderr
    (user.dir / "refuse.systemctl").touch()
    assert "Access denied" in user("server", "install", code=1).stderr
    assert not user.unit.exists() and user.pid() == pid


def test_server_install_says_when_lingering_is_refused(user):
    (user.dir / "refuse.loginctl").touch()
    assert "loginctl enable-linger" in user("server", "install", code=1).stderr
    assert unit_pids(user) == [user.pid()]

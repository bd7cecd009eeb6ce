"""A snapshot job differs from one in the checkout only in that its code is frozen, and leaves the checkout alone."""
import os
import shlex
import subprocess

import pytest

from accounts import needs_root
from checkout import GIT, Checkout, files_in, frozen_files, pulled
from fleet import without
from harness import MIB, machine, processes_with
from slurm import sbatch

G = shlex.join(GIT)
LOOK = "git status --porcelain; git diff HEAD -- . ':!large'; git diff --cached --stat; git log -1 --format=%H%s; git branch --show-current"


@pytest.fixture
def project(scratch):
    files = {".gitignore": "data/\n.venv/\n", "train.py": "one\n", "gone.py": "gone\n", "lib/util.py": "util\n", "out/.gitkeep": "",
             "large": bytes(11 * MIB)}
    return Checkout(scratch / "project", files).write({"data/set": "precious\n"})


def by_hand(line, cwd):
    return subprocess.run(["bash", "-ec", line], cwd=cwd, capture_output=True, text=True, check=True).stdout


def place_worker(fleet, scratch, place):
    if place == "apart":
        fleet.serve()
        fleet.host("box").prefix = without(scratch / "project")
        fleet.join("box")


PLACES = ["here", pytest.param("apart", marks=needs_root)]


@pytest.mark.parametrize("place", PLACES)
def test_git_shows_the_commit_and_the_edits_of_the_submit(berth, fleet, scratch, project, place):
    place_worker(fleet, scratch, place)
    project.write({"train.py": "two\n", "new file.py": "new\n", "lib/staged.py": "staged\n", "notes": "mine\n"}).git("add", "lib")
    project.write({".git/info/exclude": "notes\n", "lib/staged.py": "and edited\n"})
    (project / "gone.py").unlink()
    seen = by_hand(LOOK, project.top)
    job = berth.submit("--snapshot", "--hold", "--shell", LOOK, cwd=project.top)
    project.commit().git("checkout", "-b", "later")
    berth("release", job)
    berth("wait", job)
    assert berth("logs", job).stdout == seen
    assert berth.show(berth("rerun", job).stdout.strip())["commit_at_submit"] == berth.show(job)["commit_at_submit"] is not None


@pytest.mark.parametrize("place", PLACES)
def test_nothing_that_git_does_in_a_job_reaches_the_checkout(berth, fleet, scratch, project, place):
    place_worker(fleet, scratch, place)
    before = files_in(project.top)
    line = (f"set -e; echo x > result; {G} add -A; {G} commit -qm job; {G} show --name-only --format= HEAD; {G} tag t; {G} config a.b c; "
            f"echo y >> train.py; {G} stash -q; {G} checkout -qb other; {G} gc -q; {G} clean -qfdx; {G} reset -q --hard HEAD~")
    hook = {"GIT_DIR": str(project / ".git"), "GIT_INDEX_FILE": str(project / ".git/index")}
    assert berth("run", "--snapshot", "--shell", line, cwd=project.top, env=hook).stdout == "result\n"
    berth("run", "--snapshot", "--shell", f"cd data && {G} commit --allow-empty -m job", cwd=project.top, code=None)
    assert not any(".git" in path for path in pulled(berth, 1, "--to", scratch / "pulled", code=None))
    assert files_in(project.top) == before


def test_a_clean_checkout_is_not_dirty_and_has_its_history(berth, project):
    project.git("tag", "-a", "v1", "-m", "first")
    project.write({"train.py": "two\n"}).commit()
    project.git("remote", "add", "origin", "../elsewhere")
    line = "git diff-index --quiet HEAD && git describe --dirty && git rev-list --count HEAD && git remote get-url origin"
    seen, index = by_hand(line, project.top), (project / ".git/index").read_bytes()
    assert berth("run", "--snapshot", "--shell", line, cwd=project.top).stdout == seen and "dirty" not in seen
    assert (project / ".git/index").read_bytes() == index


@pytest.mark.parametrize("kind", ["no commit", "detached", "worktree", "submodule", "sha256"])
def test_git_works_in_every_kind_of_checkout(berth, scratch, kind):
    project = Checkout(scratch / "project")
    project.git("init", *(["--object-format=sha256"] if kind == "sha256" else []))
    project.write({"a.py": "a\n"}).git("add", "a.py")
    if kind != "no commit":
        project.commit()
    if kind == "detached":
        project.git("checkout", "--detach")
    if kind == "worktree":
        project.git("worktree", "add", scratch / "tree")
        project = Checkout(scratch / "tree")
    if kind == "submodule":
        project.git("submodule", "add", Checkout(scratch / "library", {"b.py": "b\n"}).top, "vendor")
        project.commit().write({"vendor/b.py": "edited\n"})
    line = "git status --porcelain --branch; git rev-parse -q --verify HEAD; cd vendor 2>/dev/null && git diff; true"
    seen = subprocess.run(["bash", "-c", line], cwd=project.top, capture_output=True, text=True).stdout
    assert berth("run", "--snapshot", "--shell", line, cwd=project.top).stdout == seen


@needs_root
def test_an_old_version_of_what_is_left_out_does_not_travel(berth, fleet, scratch, project):
    place_worker(fleet, scratch, "apart")
    project.write({"keys/token": "s3cret\n", ".berthignore": "keys/\n"}).commit().write({"keys/token": "other\n"})
    line = "git status --porcelain; git cat-file --batch-all-objects --batch | grep -ac s3cret"
    assert berth("run", "--snapshot", "--shell", line, cwd=project.top, code=1).stdout == "0\n"


def make_venv(path):
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", path], check=True)
    packages = next(path.glob("lib/*/site-packages"))
    (packages / "installed.py").write_text("NAME = 'mine'\n")
    (path / "bin/tool").write_text(f"#!{path}/bin/python\nimport installed, sysconfig\n"
                                   "open(sysconfig.get_path('purelib') + '/installed.py', 'w').write('')\nprint(installed.NAME)\n")
    (path / "bin/tool").chmod(0o755)


@pytest.mark.parametrize("line", [".venv/bin/tool", "source .venv/bin/activate; tool", "tool"])
@pytest.mark.parametrize("ignored", [True, False])
def test_a_job_has_the_packages_of_the_venv_and_installs_into_its_own(berth, project, line, ignored):
    berth.env["PYTHONDONTWRITEBYTECODE"] = "1"
    make_venv(project.write({} if ignored else {".gitignore": "data/\n"}) / ".venv")
    before = files_in(project.top)
    active = {"VIRTUAL_ENV": str(project / ".venv"), "PATH": f"{project / '.venv/bin'}:{berth.env['PATH']}"} if line == "tool" else {}
    assert berth("run", "--snapshot", "--shell", line, cwd=project.top, env=active).stdout == "mine\n"
    assert pulled(berth, 1, "--force", cwd=project.top) == {} and files_in(project.top) == before


@pytest.mark.parametrize("place", ["behind a link", "in an ignored folder"])
def test_a_venv_that_is_not_plainly_in_the_checkout_is_left_alone_too(berth, scratch, project, place):
    berth.env["PYTHONDONTWRITEBYTECODE"] = "1"
    real, name = (scratch / "outside", ".venv") if place == "behind a link" else (project / "data/gpu", "data/gpu")
    make_venv(real)
    if place == "behind a link":
        (project / name).symlink_to(real)
    before = files_in(real)
    assert berth("run", "--snapshot", "--shell", f"{name}/bin/tool; cat data/set", cwd=project.top).stdout == "mine\nprecious\n"
    assert files_in(real) == before


def test_a_file_that_a_job_has_only_written_again_is_not_pulled_over_a_newer_one(berth, project):
    project.write({"train.py": "two\n"})
    berth("run", "--snapshot", "--shell", f"{G} stash -q; {G} stash pop -q; touch model", cwd=project.top)
    assert pulled(berth, 1, "--force", cwd=project.write({"train.py": "three\n"}).top) == {"model": "copied"}


@needs_root
def test_pull_leaves_out_an_environment_that_a_job_has_made(berth, fleet, scratch, project):
    place_worker(fleet, scratch, "apart")
    make_venv(project / ".venv")
    line = "/usr/bin/python3 -m venv --without-pip .venv; mkdir -p .pixi/envs/default env/conda-meta; touch .pixi/x env/y model"
    berth("run", "--snapshot", "--shell", line, cwd=project.top)
    assert pulled(berth, 1, "--force", cwd=project.top) == {"model": "copied"}


def test_pixis_environments_are_not_linked(berth, project):
    project.write({".pixi/envs/default/conda-meta/history": "", ".pixi/.gitignore": "*"})
    berth("run", "--snapshot", "test", "!", "-e", ".pixi", cwd=project.top)


@pytest.mark.parametrize("how", ["#BERTH --snapshot", "[defaults]"])
def test_an_sbatch_script_that_changes_to_its_submit_directory_runs_the_frozen_code(berth, project, how):
    berth.configure(machine(0, rest="[defaults]\nsnapshot = true" if how == "[defaults]" else ""))
    project.write({"j.sh": f'#!/bin/sh\n{how if "#" in how else ""}\ncd "$SLURM_SUBMIT_DIR"; cat train.py "$1"'})
    job = berth("slurm", "sbatch", "--parsable", "--hold", "j.sh", project / "train.py", cwd=project.top).stdout.strip()
    project.write({"train.py": "edited\n"})
    berth("release", job)
    berth("wait", job)
    assert (project / f"slurm-{job}.out").read_text() == "one\none\n"


def test_a_script_that_changes_to_the_checkout_is_told_of(berth, project):
    project.write({"run.sh": f"cd {project.top}\ncat train.py"})
    berth("run", "--snapshot", "sh", "run.sh", cwd=project.top)
    assert "absolute path" in berth.notes(1)["live_code"]
    berth.dir = project.top
    assert "absolute path" in berth.notes(int(sbatch(berth, f"#BERTH --snapshot\ncd {project.top}").stdout))["submit_warning"]


@pytest.mark.parametrize("edit", [{"train.py": "two\n"}, {"evaluate.py": "new\n"}])
def test_after_each_warns_if_the_checkout_differs_from_the_frozen_code(berth, project, edit):
    berth("run", "--snapshot", "true", cwd=project.top)
    project.commit()
    assert "--snapshot" not in berth("submit", "--after-each", 1, "true", cwd=project.top).stderr
    said = berth("submit", "--after-each", 1, "true", cwd=project.write(edit).top).stderr
    assert f"differs in {next(iter(edit))}; add --snapshot" in said


def test_a_submodule_with_a_git_folder_of_its_own_is_frozen_with_its_superproject(berth, project):
    Checkout(project / "vendor", {"model.py": "model\n"})
    project.git("submodule", "add", "./vendor", "vendor")
    assert (project / "vendor/.git").is_dir()
    assert frozen_files(berth, project / "vendor")["train.py"] == b"one\n"


def test_a_folder_that_was_renamed_only_in_case_is_frozen(berth, project):
    project.git("config", "core.ignorecase", "true")
    (project / "lib").rename(project / "Lib")
    assert frozen_files(berth, project.top)["Lib/util.py"] == b"util\n"


@pytest.mark.parametrize("options, is_noted", [(["-I"], True), (["-uE"], True), (["-u"], False), (["-Werror::ImportWarning"], False)])
def test_python_without_its_environment_gets_the_note(berth, project, options, is_noted):
    berth("run", "--snapshot", "/usr/bin/python3", *options, "ok.py", "-I", cwd=project.write({"pyproject.toml": "", "ok.py": ""}).top)
    assert ("live_code" in berth.notes(1)) == is_noted


def test_a_pattern_with_an_exclamation_mark_freezes_what_git_ignores(berth, project):
    project.write({".gitignore": "data/\nlocal.yaml\nbuilt/\n", ".berthignore": "!local.yaml\r\n!data/labels.csv\r\n!built/\r\n",
                   "lib/local.yaml": "local", "data/labels.csv": "labels", "built/deep/x.py": "x"})
    files = frozen_files(berth, project.top)
    assert [files[name] for name in ("lib/local.yaml", "data/labels.csv", "built/deep/x.py", "data/set")] == [
        b"local", b"labels", b"x", f"-> {project / 'data/set'}"]


def test_an_empty_git_folder_above_is_no_checkout(berth, scratch):
    (scratch / "outer/.git").mkdir(parents=True)
    assert frozen_files(berth, Checkout(scratch / "outer/plain").write({"a.py": "a"}).top) == {"a.py": b"a"}


def test_a_submit_does_not_wait_for_the_child_of_a_monitors_hook(berth, project):
    mark = f"MARK={berth.dir}"
    project.git("config", "core.fsmonitor", berth.dir / berth.script("hook", f"#!/bin/sh\n{mark} sleep 600 >&2 &\nexit 1"))
    try:
        assert frozen_files(berth, project.top)["train.py"] == b"one\n"
    finally:
        for pid in processes_with(mark):
            os.kill(pid, 9)

"""$BERTH_RESULTS, `results`, `rerun` and --output."""
import csv
import io
import json
from pathlib import Path

import pytest

from accounts import FIRST, SECOND, needs_root, serve
from harness import MIB, eventually, machine


def job_with(berth, content):
    (berth.dir / "content").write_bytes(content if isinstance(content, bytes) else content.encode())
    berth("run", "--shell", 'cat content > "$BERTH_RESULTS"')
    return berth.show("last")


@pytest.mark.parametrize("content", [
    '{"loss": 0.5, "n": 2}', '{\n  "loss": 0.5,\n  "n": 2\n}\n', '{"loss": 9, "n": 2}\n{"loss": 0.5}\n',
    '\ufeff{"n": 2}\r\n\r\n{"loss": 5e-1}\r\n', '{"n": 2}{"loss": 0.5}'],
    ids=["object", "indented", "lines", "windows", "no-line-ends"])
def test_the_last_value_of_each_key_counts(berth, content):
    job = job_with(berth, content)
    assert (job["results"], job["notes"]) == ({"loss": 0.5, "n": 2}, [])


def test_nested_keys_count_apart_and_each_heading_sorts_its_own_column(berth):
    lines = '{"val": {"a": 1}, "lr": -{lr}}', '{"val": {"b": 2}}'
    berth("run", "--sweep", "lr=2,3,1", "sh", "-c", 'printf "%s\\n" "$@" > "$BERTH_RESULTS"', "sh", *lines)
    assert berth.show(1)["results"]["val"] == {"a": 1, "b": 2}
    assert [[row["id"] for row in berth.json("results", "last", "--sort", key)] for key in ("lr", "results.lr")] == [[3, 1, 2], [2, 1, 3]]


def test_numbers_keep_every_digit_and_special_ones_become_text(berth):
    numbers = {"a": 0.1 + 0.2, "b": 1.2345678901234567e-300, "c": 2 ** 63, "d": -7, "text": "NaN and Infinity"}
    job = job_with(berth, json.dumps({**numbers, "e": float("nan"), "f": [float("-inf")]}))
    assert job["results"] == {**numbers, "e": "NaN", "f": ["-Infinity"]}


@pytest.mark.parametrize("content, results, cause", [
    ('{"a": 1}\n{\'b\': 2}\n{"c": 3}\n', {"a": 1, "c": 3}, "line 2"), ("[1, 2]", {}, "not a JSON object"), ('{"a": 1', {}, "does not end"),
    (b'{"a": "\xff"}', {}, "line 1"), ('{"a":' * 5000, {}, "nested"), ('{"a": 1}\n{"b": "' + "x" * MIB + '"}\n{"c": 3}\n',
                                                                       {"a": 1, "c": 3}, "1M")],
    ids=["python", "array", "cut", "bytes", "deep", "large"])
def test_a_bad_file_gives_a_note_and_never_fails_the_job(berth, content, results, cause):
    job = job_with(berth, content)
    assert (job["state"], job["results"]) == ("succeeded", results) and cause in berth.notes(job["id"])["bad_results"]
    assert cause in berth("results", "last").stderr


def test_a_pipe_in_its_place_holds_nothing_up(berth):
    berth("run", "--shell", 'mkfifo "$BERTH_RESULTS"')
    assert berth.show(1)["results"] == {}


def test_results_show_while_the_job_runs(berth):
    berth.submit("sh", "-c", 'echo \'{"step": 1}\' > "$BERTH_RESULTS"; exec "$@"', "sh",
                 *berth.gated('echo \'{"done": true}\' >> "$BERTH_RESULTS"'))
    eventually(lambda: berth.show(1)["results"] == {"step": 1})
    berth.open()
    berth("wait", 1)
    assert berth.json("results", 1) == [{"id": 1, "state": "succeeded", "sweep": {}, "results": {"step": 1, "done": True},
                                         "earlier_results": []}]


def test_sorting_puts_what_diverged_or_is_missing_last_either_way(berth):
    for value in ("NaN", "10", "null", "-Infinity", "9.5", "-1e3"):
        job_with(berth, f'{{"val": {{"Loss": {value}}}}}')

    def order(*flags):
        return [row["id"] for row in berth.json("results", "1-6", "--sort", "val.loss", *flags)]

    assert (order(), order("--desc")) == ([6, 5, 2, 1, 4, 3], [2, 5, 6, 1, 4, 3])
    assert "val.Loss" in berth("results", "1-6", "--sort", "acc", code=2).stderr
    assert "--sort" in berth("results", 1, "--desc", code=2).stderr


def test_text_stays_text_in_a_spreadsheet_and_on_a_terminal(berth):
    values = {"=key": "=1+1", "b": " @SUM(A1)", "c": -1.5, "d": 'x,"y"\nz', "e": "x;=1", "f": "\x1b[2Jµ", "id": "-1+2"}
    job_with(berth, json.dumps(values))
    text = berth("results", 1, "--csv", text=False).stdout
    assert text.startswith(b"\xef\xbb\xbf") and b'"x;=1"' in text
    assert list(csv.reader(io.StringIO(text.decode("utf-8-sig")))) == [
        ["id", "state", "'=key", "b", "c", "d", "e", "f", "results.id"],
        ["1", "succeeded", "'=1+1", "' @SUM(A1)", "-1.5", 'x,"y"\nz', "x;=1", "\x1b[2Jµ", "'-1+2"]]
    assert "\x1b" not in berth("results", 1).stdout + berth("show", 1).stdout


@needs_root
def test_results_are_as_private_as_the_log(berth, as_user):
    serve(berth)
    owner, other = as_user(FIRST), as_user(SECOND)
    assert job_with(owner, '{"secret": 1}')["results"] == {"secret": 1}
    assert other.show(1)["results"] is None and "as private as its log" in other("results", 1, code=1).stderr


def test_rerun_changes_one_value_and_appends_arguments(berth):
    berth("submit", "--sweep", "size=[1,2],(3,4)", "--sweep", "seed=1,2", "echo", "{size}", "{seed}", "{i}")
    assert berth("rerun", 4, "--set", "seed=a b", "--name", "again", "--", "--epochs", "{seed}").stdout == "5\n"
    berth("wait", "1-5")
    assert berth("logs", 5).stdout == "(3,4) a b 3 --epochs a b\n" and berth.show(5)["name"] == "again"
    assert "its keys are size, seed" in berth("rerun", 4, "--set", "lr=1", code=2).stderr
    berth("run", "--shell", "printf '%s|' a")
    berth("wait", berth("rerun", "last", "--", "b; c").stdout.strip())
    assert berth("logs", "last").stdout == "a|b; c|"


def test_rerun_refuses_or_points_out_a_slip_and_spares_the_first_output(berth):
    berth("run", "--sweep", "lr=1,2", "--sweep", "tag=x", "--output", "{i}.log", "--shell", "echo {lr} | cat #" + "{lr}" * 300)
    for setting in ("lr=1,2", "lr=1,tag=y", "lr=", "lr"):
        assert "--set takes" in berth("rerun", 1, "--set", setting, code=2).stderr
    assert "128K" in berth("rerun", 1, "--set", "lr=" + "9" * 100_000, code=1).stderr
    said = berth("rerun", 1, "--set", "tag=y", "--set", "lr=9", "--", "-n").stderr
    assert "no {tag}" in said and "no {lr}" not in said and "very end of the shell line" in said
    berth("wait", 3)
    assert (berth.dir / "0.log").read_text() == "1\n9\n"


def test_a_dry_run_shows_the_first_commands(berth):
    shown = berth("submit", "--dry-run", "--sweep", "x={a,b},c", "echo", "{x}")
    assert "  $ echo {a,b}\n  $ echo c\n" in shown.stdout and berth.json("ls") == []


def test_output_is_a_second_copy_of_the_log(berth):
    berth.configure(machine(0))
    berth("run", "--sweep", "lr=0.1,0.2", "--output", "runs/{lr}/{id}-{i}.log", "sh", "-c", "echo out {lr}; echo err >&2")
    assert sorted((berth.dir / "runs/0.2/2-1.log").read_text().splitlines()) == ["err", "out 0.2"]
    assert "out 0.2" in Path(berth.show(2)["log_path"]).read_text()
    assert "/proc/none" in berth("run", "--output", "/proc/none/log", "true", code=None).stderr and berth.state(3) == "failed"

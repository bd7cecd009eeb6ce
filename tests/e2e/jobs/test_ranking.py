"""Choosing among results: --best, --group-by, --top, --columns, --ids, --history and --plot."""
import csv
import io
import json
import statistics

import pytest

LOSSES = {("0.1", "1"): [5, 1, 4], ("0.1", "2"): [5, 2, 6], ("0.2", "1"): [4, 3, 3], ("0.2", "2"): [4, 4, 3.5], ("0.3", "1"): [0, 0, 0]}


@pytest.fixture
def sweep(berth):
    """Job 5 has the least loss, but fails, and job 6 fails without any."""
    for (lr, seed), losses in LOSSES.items():
        lines = (json.dumps({"epoch": epoch}) + json.dumps({"val": {"loss": loss, "acc": -loss}}) for epoch, loss in enumerate(losses, 1))
        (berth.dir / f"{lr}-{seed}").write_text("\n".join(lines))
    berth("run", "--sweep", "lr=0.1,0.2,0.3", "--sweep", "seed=1,2", "--shell", 'cat {lr}-{seed} > "$BERTH_RESULTS"; test {lr} != 0.3',
          code=1)
    return lambda *flags, **options: berth("results", "1-6", *flags, **options).stdout


def test_the_best_row_is_the_one_of_that_moment_and_failed_jobs_come_last(sweep):
    assert sweep("--sort", "val.loss", "--ids") == "3,4,1,2,5,6\n"
    assert sweep("--sort", "VAL.loss", "--best", "--top", 2, "--ids") == sweep("--sort", "val.acc", "--desc", "--best", "--top", 2,
                                                                               "--ids") == "1,2\n"
    rows = json.loads(sweep("--sort", "val.loss", "--best", "--json"))
    assert [(row["results"]["epoch"], row["results"]["val"]["loss"]) for row in rows[:4]] == [(2, 1), (2, 2), (2, 3), (3, 3.5)]


def test_groups_have_the_mean_of_the_jobs_that_succeeded(sweep):
    groups = json.loads(sweep("--group-by", "lr", "--sort", "val.loss", "--columns", "*loss", "--json"))
    assert groups == [
        {"sweep": {"lr": "0.2"}, "count": 2, "of": 2, "results": {"val.loss": {"mean": 3.25, "std": statistics.stdev([3, 3.5])}},
         "ids": "3-4"},
        {"sweep": {"lr": "0.1"}, "count": 2, "of": 2, "results": {"val.loss": {"mean": 5, "std": statistics.stdev([4, 6])}}, "ids": "1-2"},
        {"sweep": {"lr": "0.3"}, "count": 0, "of": 2, "results": {}, "ids": "5-6"}]
    assert sweep("--group-by", "lr", "--sort", "val.loss", "--best", "--top", 1, "--ids") == "1,2\n"
    assert "2 of 2     3      3.25 ± 0.35" in sweep("--group-by", "lr")
    assert next(csv.DictReader(io.StringIO(sweep("--group-by", "lr", "--csv"))))["val.loss.mean"] == "5"


def test_a_rerun_joins_its_group_unless_it_has_other_arguments(berth, sweep):
    (berth.dir / "0.10-3").write_text('{"val": {"loss": 8}}')
    berth("rerun", 1, "--set", "seed=3", "--set", "lr=0.10")
    berth("rerun", 1, "--", "-a", "1")
    berth("wait", "7-8")
    assert [(group["ids"], group["results"]["val.loss"]["mean"]) for group in berth.json("results", "1,2,7,8", "--group-by", "lr")] == [
        ("1-2,7", 6), ("8", 4)]


def test_jobs_with_other_kinds_of_parent_are_in_other_groups(berth):
    berth("run", "--sweep", "lr=1", "--sweep", "seed=1,2", "true", "{lr}", "{seed}")
    berth("submit", "--after-each", "1-2", "true")
    berth("rerun", "1-2", "--dependants", "--", "--longer")
    for parent in (1, 2):
        berth("submit", "--after", parent, "--sweep", "lr=1", "true", "{lr}", "{parent_dir}")
    assert [group["ids"] for group in berth.json("results", "3-4,7-10", "--group-by", "lr")] == ["3-4", "7-8", "9", "10"]


def test_a_script_is_handed_no_winner_that_has_no_value(berth, sweep):
    for flags in (["6"], ["5-6", "--group-by", "lr"]):
        result = berth("results", *flags, "--sort", "val.loss", "--top", 1, "--ids", code=1)
        assert result.stdout == "" and "none is the best" in result.stderr


def test_columns_hold_for_every_format(sweep):
    assert sweep("--columns", "val.*,LR", "--csv", "--top", 1) == "id,val.loss,val.acc,lr\n1,4,-4,0.1\n"
    assert json.loads(sweep("--columns", "epoch", "--json"))[0] == {"id": 1, "state": "succeeded", "sweep": {}, "results": {"epoch": 3},
                                                                    "earlier_results": []}


def test_history_has_a_row_for_each_report(sweep):
    assert sweep("--history", "--top", 1, "--columns", "seed,epoch,val.loss", "--csv").splitlines()[:3] == [
        "id,attempt,report,seed,epoch,val.loss", "1,1,1,1,1,", "1,1,2,1,,5"]
    rows = json.loads(sweep("--history", "--json"))
    assert len(rows) == len(sweep("--history").splitlines()) - 1 == 30
    assert rows[7] == {"id": 2, "attempt": 1, "number": 2, "sweep": {"lr": "0.1", "seed": "2"}, "results": {"val": {"loss": 5, "acc": -5}}}


def test_a_plot_draws_each_curve_to_its_last_value(sweep):
    lines = sweep("--history", "--plot", "val.loss", "--sort", "val.loss", "--desc", "--top", 3, env={"COLUMNS": "60"}).splitlines()
    assert max(map(len, lines)) <= 60 and lines[-3:] == ["A job 2 lr=0.1 seed=2: 6", "B job 1 lr=0.1 seed=1: 4",
                                                         "C job 4 lr=0.2 seed=2: 3.5"]
    assert lines[1].split()[0] == "6" and lines[1].endswith("A") and lines[7].endswith("B") and lines[16].split()[0] == "1"
    assert sweep("--plot", "val.loss", env={"LANG": "C"}).isascii()


@pytest.mark.parametrize("flags, words", [
    (["--best"], "--sort"), (["--best", "--sort", "lr"], "key of the results"), (["--group-by", "rate"], "no column 'rate'"),
    (["--group-by", "lr", "--sort", "seed"], "no one seed"), (["--columns", "x*"], "no column"), (["--plot", "lr"], "no job has reported"),
    (["--history", "--group-by", "lr"], "either")])
def test_a_slip_is_named(berth, sweep, flags, words):
    assert words in berth("results", "1-6", *flags, code=2).stderr


def test_a_thinned_history_keeps_the_best_and_the_last_of_each_key(berth):
    reports = [{"step": step, "loss": 1 + step % 7} for step in range(1, 150_001)]
    reports[70_001]["loss"], reports[90_001]["loss"], reports[101]["rare"], reports[103]["rare"] = 0.5, 99, "a", "b"
    (berth.dir / "curve").write_text("".join(json.dumps(report) + "\n" for report in reports))
    berth("run", "--shell", 'cat curve > "$BERTH_RESULTS"')
    kept = [row["results"] for row in berth.json("results", 1, "--history")]
    assert len(kept) < 40_000 and all(reports[index] in kept for index in (0, 103, 70_001, 90_001, -1))
    assert [berth.json("results", 1, "--best", "--sort", "loss", *flags)[0]["results"] for flags in ([], ["--desc"])] == [
        reports[70_001], reports[90_001]]
    assert (berth.show(1)["results"], berth.notes(1)) == ({**reports[-1], "rare": "b"}, {})

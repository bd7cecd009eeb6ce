"""--sample and --sweep-file."""
import json
import math
import statistics

import pytest

CLEAN = "lr,model\n0.1,small\n0.01,large\n"
ROWS = [{"lr": "0.1", "model": "small"}, {"lr": "0.01", "model": "large"}]


def values(berth, *flags, command="{lr} {model}"):
    return [job["sweep"] for job in berth.json("results", berth("submit", "--hold", *flags, "echo", command).stdout.strip())]


def from_file(berth, content):
    (berth.dir / "runs.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return "--sweep-file", "runs.csv"


def test_draws_follow_their_distributions_and_cross_with_a_sweep(berth):
    samples = ["lr=loguniform(1e-5, 1e-1)", "m=Uniform(0.9999,0.99999)", "n=int(-1,2)", "c=choice(a b,[1,2])"]
    rows = values(berth, *(word for each in samples for word in ("--sample", each)), "--count", 500, "--seed", 1, "--sweep", "seed=1,2")
    assert len(rows) == 1000 and [{**row, "seed": "2"} for row in rows[::2]] == rows[1::2]
    powers, narrow = [math.log10(float(row["lr"])) for row in rows], [float(row["m"]) for row in rows]
    assert -5 <= min(powers) < -4.9 and -1.1 < max(powers) <= -1 and abs(statistics.median(powers) + 3) < 0.3
    assert 0.9999 <= min(narrow) and max(narrow) <= 0.99999 and len(set(narrow)) > 400
    assert {row["n"] for row in rows} == {"-1", "0", "1", "2"} and {row["c"] for row in rows} == {"a b", "[1,2]"}


def test_a_seed_or_a_key_repeats_the_draws(berth):
    def draws(*flags):
        return [row["lr"] for row in values(berth, "--sample", "lr=uniform(0,1)", *flags)]

    assert draws("--count", 3, "--seed", 7) == draws("--count", 5, "--seed", 7, "--sample", "model=int(1,9)")[:3]
    assert draws("--count", 3) != draws("--count", 3)
    request = {"command": ["echo", "{x}"], "cwd": "/", "sample": ["x=uniform(0,1)"], "count": 2, "key": "once", "hold": True}
    first, second = (json.loads(berth.http("POST", "/v1/jobs", request)[1]) for _ in range(2))
    assert first["first_id"] == second["first_id"] and first["count"] == 2


@pytest.mark.parametrize("flags, words", [
    (["--sample", "x=normal(0,1)", "--count", 2], "uniform, loguniform"), (["--sample", "x=uniform(0,1)"], "--count"),
    (["--sample", "x=loguniform(0,1)", "--count", 2], "above 0"), (["--sample", "x=uniform(0,1,0,5)", "--count", 2], "two numbers"),
    (["--sample", "x=int(3,1)", "--count", 2], "lesser first"), (["--sample", "x=uniform(0,inf)", "--count", 2], "two numbers"),
    (["--sample", "x=int(1,2)", "--count", 10**9], "100000"), (["--seed", 1], "--sample")])
def test_a_slip_in_a_sample_is_named(berth, flags, words):
    assert words in berth("submit", *flags, "echo", "{x}", code=2).stderr and berth.json("ls") == []


@pytest.mark.parametrize("content", [
    CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r").rstrip(), "sep=;\n" + CLEAN.replace(",", ";"),
    CLEAN.replace(",", "\t"), 'My "lr" runs,,\n,,\n LR , Model,\n\n"0.1",small ,\n,,\n# not this one\n LR , Model,\n0.01,"large",\n',
    ",lr,model\n0,0.1,small\n1,0.01,large\n", "# columns: x, lr, model\n" + CLEAN],
    ids=["clean", "windows", "mac", "semicolons", "tabs", "spreadsheet", "pandas", "comment"])
def test_a_file_as_it_is_saved_gives_the_jobs_of_a_clean_one(berth, content):
    assert values(berth, *from_file(berth, content)) == ROWS


@pytest.mark.parametrize("content, words", [
    (CLEAN.encode("utf-16"), "UTF-8"), (CLEAN.replace("large", "größer").encode("cp1252"), "UTF-8"), ("lr,model\n", "no rows"),
    ("rate,kind\n1,2\n", "no header with any of the columns lr, model"), ("lr;model\n0,1;a\n", "line 2: lr is '0,1'"),
    ('lr,model\n"0,1",a\n', "line 2: lr is '0,1'"), ("lr,model\n0,1,a\n", "line 2: it has more cells"), (CLEAN + "the end\n",
                                                                                                         "line 4: it has 1 cell"),
    (CLEAN + "Total,\n", "line 4: it looks like a row of totals"), ("lr,LR\n1,2\n", "lr twice"), ('lr,model\n1,"a\n2,b\n',
                                                                                                  "line 2: a quote"),
    ('lr,model\n1,"a\n2,"b"\n', "line 2: a quote"), ("lr\n" + "1\n" * 5_000_000, "over the limit")], ids=lambda value: str(value)[:24])
def test_an_ambiguous_file_is_refused_with_its_cause(berth, content, words):
    assert words in berth("submit", *from_file(berth, content), "echo", "{lr} {model}", code=1).stderr and berth.json("ls") == []


def test_a_cell_is_text_and_never_code(berth):
    cells = ["$(touch made)", "=1+1", "#ff0000", 'two\nlines, "quoted"', "64,128", "{lr}"]
    content = "model,lr\n" + "".join('"' + cell.replace('"', '""') + '",1\n' for cell in cells)
    printed = berth("run", *from_file(berth, content), "--sweep", "seed=1", "--shell", 'printf "%s|" "{model}" # {lr} {seed}').stdout
    assert printed.split("|")[:-1] == cells and not (berth.dir / "made").exists()

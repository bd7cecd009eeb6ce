"""A sweep's results, as a table and in plots."""
import json

from browser import PHONE, dashboard_of
from harness import machine

# It appends the objects that its first argument, a Python expression, lists for the values `a` and `b`.
REPORTS = """#!/usr/bin/python3
import json, os, sys
a, b = (float(each) for each in [*sys.argv[2:], 0][:2])
with open(os.environ["BERTH_RESULTS"], "a") as results:
    for report in eval(sys.argv[1], {"a": a, "b": b, "nan": float("nan")}):
        print(json.dumps(report), file=results, flush=True)
sys.exit(report.get("exit", 0))
"""


def show_sweep(berth, page, reports, *flags, values=("{lr}",)):
    berth.configure(machine())
    ids = berth("submit", *flags, berth.script("train", REPORTS), reports, *values).stdout.strip()
    berth("wait", ids, code=None)
    url = dashboard_of(berth)
    page.visit(f"{url}#/jobs/{ids}")
    return url


def plotted(page, words):
    return json.loads(page(f'data-plot[aria-label*="{words}"]', "getAttribute", "data-plot"))


def test_results_sort_and_a_failed_or_diverged_run_is_marked_and_never_the_best(berth, page):
    loss = "[dict(epoch=int(1 / a), val=dict(loss=dict(zip([.1, .01, .001, 1e-4, 1], [nan, .25, 10, 9, .1]))[a]), exit=int(a == 1))]"
    url = show_sweep(berth, page, loss, "--sweep", "lr=0.1,0.01,0.001,1e-4,1")
    page.sees("figcaption", "val.loss against lr (log scale), for 4 of 5 jobs")
    page.sees(".extremes", "Lowest: 0.25, job 2. Highest: 10, job 3. ✕ 1 job at NaN")
    dots, failed, crosses = plotted(page, "against lr")["series"]
    assert (dots["x"], dots["y"], failed["y"], crosses["x"]) == ([-4, -3, -2], [9, 10, 0.25], [0.1], [-1])
    assert page.texts(".results .trouble") == ["NaN"]
    for heading, after, order in [("val.loss", "val.loss ▲", "24315"), ("val.loss ▲", "val.loss ▼", "34215"), ("lr", "lr ▲", "43215")]:
        page(f'.results th a:text-is("{heading}")', "click")
        page.sees(".results th", after)
        assert "".join(page.texts(".results .id")) == order
    page(".extremes .trouble", "click")
    page.sees('[aria-label="Results"]', "NaN")
    page.visit(url + "#/jobs/2,4")
    page.sees("figcaption", "of 2 jobs")
    assert page.texts(".results .id") == ["2", "4"]
    page.visit(url + "#/jobs/2")
    page.sees('[aria-label="Results"]', "0.25")
    page.sees('[aria-label="Paths"]', berth.show(2)["log_path"])


def test_the_lowest_is_that_of_all_jobs(berth, page):
    berth.configure(machine())
    berth("wait", berth("submit", "--count", 2200, "--shell", """echo '{"loss": -{i}.5}' > $BERTH_RESULTS""").stdout.strip())
    page.visit(dashboard_of(berth) + "#/jobs/1-2200")
    page.sees(".extremes", "Lowest: -2199.5, job 2200.")


def test_an_outlier_gets_a_log_scale_a_zero_keeps_the_log_axis_and_a_point_leads_to_its_job(berth, page):
    show_sweep(berth, page, "[dict(loss=850 if a == 1 else 0.5 + a)]", "--sweep", "lr=0,0.001,0.01,0.1,1")
    page.sees("figcaption", "loss (log scale) against lr (log scale)")
    assert plotted(page, "against lr")["ticks"] == [["0", -4], ["0.001", -3], ["0.01", -2], ["0.1", -1], ["1", 0]]
    page.follow("linear")
    page.sees("figcaption", "loss against lr")
    page(".u-over", "hover", {"position": {"x": page(".u-over", "boundingBox")["width"] - 2, "y": 2}})
    page.sees(".tip", "job 5 lr=1: 850")
    page(".tip", "click")
    page.sees("h1", "5 ./train")


def test_the_plot_keeps_its_result_when_another_appears(berth, page):
    berth.configure(machine())
    report = 'echo \'{"%s": {lr}}\' >> $BERTH_RESULTS'
    berth.submit("--sweep", "lr=1,2", "--shell", "; ".join([report % "epoch", report % "loss", berth.gated(report % "val_loss")[2]]))
    berth.await_launch(1)
    berth.await_launch(2)
    page.visit(dashboard_of(berth) + "#/jobs/1-2")
    page.sees("figcaption", "loss against lr")
    berth.open()
    page.sees(".results th", "val_loss")
    assert page.texts("figcaption")[0].startswith("loss against lr")


def test_long_labels_fit_wide_results_keep_their_ids_and_the_buttons_come_first(berth, page):
    page(None, "setViewportSize", PHONE)
    page(None, "addInitScript", """globalThis.labels = []; const draw = CanvasRenderingContext2D.prototype.fillText;
        CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
            labels.push({text: String(text), x, y, width: this.measureText(text).width, align: this.textAlign});
            draw.call(this, text, x, y); };""")
    names = ",".join(f"a-long-model-name-{number}" for number in range(8))
    show_sweep(berth, page, "[dict(score=1234567 + 1e6 * a, **dict.fromkeys(map('column{}'.format, range(20)), 1))]",
               "--sweep", f"model={names}", values=("{i}",))
    page.sees("figcaption", "score against model")
    labels = page.value_of("new Promise((drawn) => requestAnimationFrame(() => drawn(labels)))")
    figures, models = ([each for each in labels if each["align"] == align] for align in ("right", "center"))
    assert any(len(each["text"]) == 7 for each in figures) and all(each["x"] >= each["width"] for each in figures)
    spans = sorted({(each["x"] - each["width"] / 2, each["x"] + each["width"] / 2) for each in models})
    assert spans and all(left[1] <= right[0] for left, right in zip(spans, spans[1:]))
    page(".results td >> nth=20", "scrollIntoViewIfNeeded")
    assert page.value_of('document.querySelector(".sheet").scrollLeft') > 500
    assert page('.results .id:text-is("1")', "boundingBox")["x"] > 0

    berth("retry", 1, "--gpus", 9)
    page('[aria-label="Search these jobs"]', "focus")
    page.sees(".job-head [data-action=hold]")
    page.press(*["Tab"] * 6)
    assert page.texts(":focus") == ["Hold"]


def test_curves_mark_the_pruned_and_means_are_those_of_the_command(berth, page):
    curve = "(__import__('time').sleep(0.15) or dict(loss=a + b + 1 / step) for step in range(1, 10))"
    show_sweep(berth, page, curve, "--sweep", "lr=1,2,3,4", "--sweep", "seed=0,1", "--prune", "loss", "--max-running", 1,
               values=("{lr}", "{seed}"))
    pruned = [job["id"] for job in berth.json("ls", "1-8") if job["end_reason"] == "pruned"]
    page.sees('[aria-label="Curves"] figcaption', f"for 8 jobs; the {len(pruned)} that were pruned")
    curves = {series["jobs"][0][0]: series for series in plotted(page, "by report")["series"]}
    assert sorted(job for job, series in curves.items() if series["kind"] == "stopped") == pruned != []
    assert (curves[1]["x"], curves[1]["y"]) == (list(range(1, 10)), [1 + 1 / step for step in range(1, 10)])
    assert len(page.texts(".results [data-state=pruned]")) == len(pruned)
    page('[aria-label="Curves"] a:text-is("log")', "click")
    page.sees('[aria-label="Curves"] figcaption', "loss (log scale) by report")
    best = berth.json("results", "1-8", "--group-by", "lr", "--sort", "loss")[0]
    cells = page.texts('[aria-label="Means over seed"] tbody tr:first-child td')
    assert cells[:3] == [best["ids"], f"{best['count']} of 2", "1"] and cells[3].startswith(f"{best['results']['loss']['mean']:.6g}")


def test_means_sort_by_a_result_that_has_the_name_of_a_sweep_key(berth, page):
    show_sweep(berth, page, "[dict(seed=b - a)]", "--sweep", "state=1,2", "--sweep", "seed=0,1", values=("{state}", "{seed}"))
    page('.means th a:text-is("seed")', "click")
    page.sees(".means th", "seed ▲")
    assert page.texts(".means .id") == ["3-4", "1-2"]


def test_a_long_curve_is_thinned_but_a_rare_key_is_not(berth):
    berth.configure(machine())
    berth("run", berth.script("train", REPORTS), "[dict(loss=step, **(dict(val=dict(loss=step)) if step % 400 == 7 else dict())) "
          "for step in range(1, 1001)]", 1)
    often, rarely = (json.loads(berth.http("GET", f"/v1/curves?ids=1&key={key}")[1])[0] for key in ("loss", "val.loss"))
    assert 100 < len(often["values"]) <= 201 and (often["values"][0], often["values"][-1]) == (1, 1000)
    assert rarely["reports"] == rarely["values"] == [7, 407, 807]

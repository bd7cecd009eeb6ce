"""The dashboard's lists say what they leave out, and any job can be found in them."""
import json

from browser import dashboard_of, row
from harness import machine


def submit_separately(berth, count, **members):
    berth("server", "start")
    for _ in range(count):
        assert berth.http("POST", "/v1/jobs", {"command": ["/bin/true"], "cwd": "/", **members})[0] == 200


def listed(page):
    return page.texts(".jobs [data-row]")


def test_the_newest_live_jobs_come_first_and_what_is_left_out_is_named(berth, page):
    berth.configure(machine())
    berth("run", "false", code=1)
    submit_separately(berth, 20)
    berth("wait", "2-21")
    submit_separately(berth, 120, hold=True)
    page.visit(dashboard_of(berth))
    page.sees(".cut", "The newest 30 of 120 unfinished submissions")
    assert listed(page)[:30] == [str(job) for job in range(141, 111, -1)]

    page.follow("See the queue")
    page.sees(".pager", "There are older ones")
    page.sees(".cut", "others may have failed")
    first_page = listed(page)
    page.follow("Next page")
    page.sees(row(22))
    assert [job for job in first_page + listed(page) if int(job) > 21] == [str(job) for job in range(141, 21, -1)]
    page.follow("Failed")
    page.sees(row(1), "failed")
    assert listed(page) == ["1"]


def test_newest_first_pages_reach_each_selected_job_once(berth):
    berth.configure(machine())
    for _ in range(3):
        berth.submit("--hold", "--sweep", "a=x,y", "--sweep", "b=1,2,3", "echo", "{a}", "{b}")
    found, cursor = [], ""
    while cursor is not None:
        queue = json.loads(berth.http("GET", f"/v1/queue?newest=true&search=a%3Dx&limit=2{cursor}")[1])
        found += [line["first_id"] for line in queue["rows"]]
        cursor = queue["next"] and f"&from={queue['next']}"
    assert found == [13, 14, 15, 7, 8, 9, 1, 2, 3]


def test_approvals_go_on_past_a_hundred(berth, page):
    berth.configure(machine(rest="[[approval]]\ngpus_over = 0.5"))
    submit_separately(berth, 103, resources={"gpus": "1"})
    page.visit(dashboard_of(berth))
    page.sees(".cut", "The oldest 3 of 100+")
    page.follow("See all")
    page.sees(".pager", "More wait for approval")
    page.follow("Next page")
    page.sees('.approval[data-key="103"]')
    assert page.texts(".approval [data-row]") == ["101", "102", "103"]


def test_search_finds_single_jobs_by_value_filled_name_and_line(berth, page):
    berth.configure(machine())
    berth.submit("--hold", "--name", "run-{model}", "--sweep", "lr=0.01,0.011", "--sweep", "model=vit,resnet", "echo", "{lr}")
    berth.submit("--hold", "--stdin", stdin="echo first\necho second\necho third\n")
    page.visit(dashboard_of(berth))
    page.sees(row("1-4"))
    for words, jobs in [("lr=0.01", ["1", "2"]), ("third", ["7"]), ("RUN-resnet", ["2", "4"])]:
        page.press("Escape", "/")
        page("keyboard", "type", words)
        page.sees(f'main:not(:has({row("1-4")})):not(:has({row("5-7")})) {row(jobs[-1])}')
        page(f"main:has(.jobs tbody tr:nth-child({len(jobs)}):last-child)", "waitFor")
        assert (page("#search", "inputValue"), listed(page)) == (words, jobs)
    assert page.texts(".sweep") == ["lr=0.01 model=resnet", "lr=0.011 model=resnet"]
    page.click("Release job 4")
    berth("wait", 4)

    page("#search", "fill", "#6")
    page.sees("[data-row]", "Open job 6")
    assert listed(page) == ["6"] and page(".empty", "count") == 0
    page.press("Enter", "Enter")
    page.sees("h1", "6 echo second")


def test_a_batch_has_a_search_and_pages_in_both_directions(berth, page):
    berth.configure(machine())
    berth.submit("--hold", "--name", "grid", "--sweep", "seed=" + ",".join(map(str, range(250))), "echo", "{seed}")
    page.visit(dashboard_of(berth) + "#/jobs/1-250")
    page.sees(row(1), "seed=0")
    page.follow("Last")
    page.sees(".pager", "201 to 250 of 250")
    page.follow("Previous")
    page.sees(row(101), "seed=100")
    page('[aria-label="Search these jobs"]', "fill", "seed=42")
    page.sees(row(43))
    assert listed(page) == ["43"]


def test_the_focus_outlasts_an_action_and_the_place_outlasts_back(berth, page):
    berth.configure(machine(1))
    berth.occupy("--gpus", 1, "--name", "hog")
    berth.occupy("--gpus", 1, "--count", 60, "--name", "many")
    page.visit(dashboard_of(berth) + "#/jobs/2-61")
    hold = 'role=button[name="Hold job 50"]'
    page(hold, "click", {"trial": True})
    page(hold, "press", "Enter")
    page.sees(row(50), "held")
    assert page.texts(":focus") == ["50"]

    page.press("j")
    top = page.value_of("scrollY")
    page.press("Enter")
    page.sees(".blockers", "1 hog")
    assert page.value_of("scrollY") == 0 < top
    page(None, "goBack")
    page.sees(f"{row(51)} :focus")
    assert page.value_of("scrollY") == top

    page.press("Enter")
    page.follow("2-61")
    page.sees("h1", "2-61 many")


def test_the_hint_of_a_batch_names_all_of_its_held_jobs(berth, page):
    berth.configure(machine())
    berth.submit("--hold", "--count", 40_000, "true")
    berth("cancel", 4)
    page.visit(dashboard_of(berth) + "#/queue")
    page.sees(row("1-40000"), "1-40000 for all 39999 that are held")


def test_a_costly_view_gives_its_age_and_can_be_refreshed(berth, page):
    berth.configure(machine())
    berth.submit("--hold", "--count", 1_000_000, "--name", "hay-{i}", "true")
    page.visit(dashboard_of(berth) + "#/queue?search=needle")
    page.sees(".empty", "No job matches")
    page.sees("#slow", "s old")
    needle = berth.submit("--hold", "--name", "needle", "true")
    page.click("Refresh")
    page.sees(row(needle))
    page.lacks("#slow")


def test_rows_and_a_jobs_page_have_the_estimates(berth, page):
    berth.configure(machine(1))
    berth.occupy("--gpus", 1, "--time", "90m")
    berth.occupy("--gpus", 1, "--time", "1h", "--count", 2)
    page.visit(dashboard_of(berth))
    page.sees(row("2-3"), "estimate: starts in 1h2")
    page.sees(row("2-3"), "ends in 3h2")
    page.follow("1")
    page.sees(".estimate", "ends in 1h2")

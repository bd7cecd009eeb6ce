"""An action in the dashboard applies to exactly what was shown when it was chosen."""
import json
import os
import signal

from accounts import ADMIN, FIRST, SECOND, needs_root, serve
from browser import PHONE, dashboard_of, row
from harness import eventually, machine

GATE = "[[approval]]\ngpus_over = 0.5"
# Presses the first Approve, and then whichever has slid into its place, in the very moment that it has.
PRESS_TWICE = """new Promise((resolve) => {
  const first = () => document.querySelector("[data-action=approve]");
  const pressed = first();
  new MutationObserver((_, observer) => {
    if (first() === pressed) return;
    observer.disconnect();
    resolve(first().click());
  }).observe(document.body, { childList: true, subtree: true });
  pressed.click();
})"""


def states(berth, ids):
    return [job["state"] for job in berth.json("ls", ids)]


def double_click(page, label):
    page(f'role=button[name="{label}"]', "dblclick", {"delay": 200})


def test_a_second_click_does_not_reach_what_slides_under_the_pointer(berth, page):
    berth.configure(machine(4, rest=GATE))
    for _ in range(4):
        berth.occupy("--gpus", 1)
    page.visit(dashboard_of(berth) + "#/approvals")
    double_click(page, "Approve job 1")
    page.lacks('.approval[data-key="1"]')
    page('role=button[name="Approve job 2"]', "click", {"trial": True})
    assert states(berth, "1-4") == ["running", "held", "held", "held"]
    page.value_of(PRESS_TWICE)
    page.sees("#toast", "Approved job 2")
    assert states(berth, "1-4") == ["running", "running", "held", "held"]


def test_a_double_click_holds_once_and_retries_one_job(berth, page):
    berth.configure(machine(1))
    for _ in range(2):
        berth("run", "--gpus", 1, "false", code=1)
    berth.occupy("--gpus", 1)
    waiting = berth.occupy("--gpus", 1)
    url = dashboard_of(berth)
    page.visit(url + "#/queue")
    double_click(page, f"Hold job {waiting}")
    page(f'role=button[name="Release job {waiting}"]', "click", {"trial": True})
    page.follow("Failed")
    page.lacks(row(waiting))
    double_click(page, "Retry job 2")
    page.lacks(row(2))
    page('role=button[name="Retry job 1"]', "click", {"trial": True})
    assert states(berth, "1-4") == ["failed", "queued", "running", "held"]


def test_buttons_keep_to_the_filter_and_the_search(berth, page):
    berth.configure(machine(1))
    berth.occupy("--gpus", 1, "--sweep", "lr=1,2,3,4,5,6", then="exit 1 {lr}")
    berth.open(1)
    berth.await_launch(2)
    url = dashboard_of(berth)
    page.visit(url + "#/jobs/1-6?search=lr%3D4")
    page(".job-head [data-action=hold]", "click")
    page.sees(row(4), "held")
    assert states(berth, "1-6") == ["failed", "running", "queued", "held", "queued", "queued"]

    page.visit(url + "#/jobs/1-6?state=queued,held")
    page.click("Cancel jobs 1-6")
    page.sees("#confirm", "those of jobs 1-6 that are queued or held")
    page.click("Yes, cancel")
    page.sees(".empty", "No job matches")
    assert states(berth, "1-6") == ["failed", "running"] + ["cancelled"] * 4

    page.visit(url + "#/queue?state=failed")
    page.sees(row("1-6"), "1 failed")
    assert page.texts(f"{row('1-6')} :is(.pill, button)") == ["1 failed", "Retry"]
    page.click("Retry jobs 1-6")
    page.click("Yes, retry")
    page.sees("#toast", "Queued again: job 1")
    assert states(berth, "1-6") == ["queued", "running"] + ["cancelled"] * 4


def test_retry_spares_what_was_cancelled_and_both_questions_give_the_count_and_the_dependants(berth, page):
    berth.configure(machine(1))
    berth.occupy("--gpus", 1, "--count", 5, then="exit 1")
    berth("cancel", "3-5")
    berth.open()
    berth("wait", "1-5", code=1)
    berth.submit("--hold", "--count", 3, "true")
    berth.submit("--after-each", "6-8", "true")
    berth.submit("--after", 10, "true")
    berth.submit("--after-any", 6, "true")
    page.visit(dashboard_of(berth) + "#/queue")
    page.click("Cancel jobs 6-8")
    page.sees("#confirm", "That is 3 jobs; that also cancels what depends on it: jobs 9-12.")
    page.click("Back")
    page.click("Retry jobs 1-5")
    page.sees("#confirm", "That is 2 jobs.")
    assert [job["attempts"] for job in berth.json("ls", "1-5")] == [1, 1, 0, 0, 0]
    page.click("Yes, retry")
    page.sees("#toast", "Queued again: jobs 1-2")
    assert states(berth, "3-6") == ["cancelled"] * 3 + ["held"]


def test_the_old_list_takes_no_action_until_a_search_is_answered(berth, page):
    berth.configure(machine())
    berth.submit("--hold", "--sweep", "lr=1,2,3", "echo", "{lr}")
    page.visit(dashboard_of(berth) + "#/jobs/1-3")
    page('role=button[name="Release jobs 1-3"]', "click", {"trial": True})
    server = berth.pid()
    os.kill(server, signal.SIGSTOP)
    try:
        page('[aria-label="Search these jobs"]', "fill", "lr=2")
        page.press("Enter", "Enter")
        assert page.value_of("location.hash") == "#/jobs/1-3?search=lr%3D2"
        assert page.value_of('[...document.querySelectorAll("[data-action], [data-row]")].every((each) => each.closest("[inert]"))')
    finally:
        os.kill(server, signal.SIGCONT)
    page.lacks("[inert]")
    page.click("Release job 2")
    berth("wait", 2)
    assert states(berth, "1-3") == ["held", "succeeded", "held"]


def test_an_approval_shows_each_line_the_total_and_that_it_could_never_run_and_leads_on_to_the_rest(berth, page):
    berth.configure(machine(4, rest=GATE))
    berth.submit("--gpus", 2, "--count", 10, "--shell", "echo a # b\nrm -r c")
    last = berth.submit("--gpus", 99, "true")
    page.visit(dashboard_of(berth) + "#/approvals")
    page.sees('.approval[data-key="1-10"]', "each needs 2 cards")
    page.sees('.approval[data-key="1-10"]', "20 cards in all")
    assert page('.approval[data-key="1-10"] code', "innerText") == "echo a # b\nrm -r c"
    page.sees(f'.approval[data-key="{last}"] .note', "could not run anyway")
    page.follow("Queue")
    page(f"{row(last)} >> text=Review", "click")
    page.lacks('.approval[data-key="1-10"]')
    page.click(f"Approve job {last}")
    page.sees('.approval[data-key="1-10"]')


def test_a_batch_whose_jobs_differ_says_so_and_is_approved_part_by_part(berth, page):
    berth.configure(machine(8, rest=GATE))
    berth.occupy("--gpus", 1, "--count", 5)
    berth("edit", 3, "--gpus", 6)
    page.visit(dashboard_of(berth))
    page.sees(row("1-5"), "job 3 (6 cards")
    assert "needs vary" in page(row("1-5"), "innerText") and page(f"{row('1-5')} [data-action=approve]", "count") == 0
    page.sees('.approval[data-key="3"]', "6 cards")
    page.click("Approve jobs 1-2")
    berth.await_launch(2)
    assert states(berth, "1-5") == ["running", "running", "held", "held", "held"]


def test_one_job_that_cannot_run_does_not_speak_for_its_batch(berth, page):
    berth.configure(machine(8))
    berth.occupy("--gpus", 8)
    berth.occupy("--gpus", 1, "--count", 5)
    berth("edit", 2, "--gpus", 9)
    page.visit(dashboard_of(berth) + "#/queue")
    page.sees(row("2-6"), "job 2 (9 cards")
    assert page.texts(f"{row('2-6')} .pill") == ["4 queued", "1 unschedulable"]
    assert "varies" in berth("ls").stdout

    first = berth.occupy("--gpus", 1, "--count", 13)
    for job in range(first, first + 12):
        berth("edit", job, "--mem", f"{job}M")
    berth("edit", first + 12, "--gpus", 9)
    page.sees(row("7-19"), "job 19 (various needs)")
    assert page.texts(f"{row('7-19')} .pill") == ["12 queued", "1 unschedulable"]
    page.click("Cancel jobs 7-19")
    page.sees("#confirm", "that are running, queued or held")
    page.value_of("location.hash = '#/usage'")
    page.lacks("#confirm")


def test_a_job_that_changes_while_the_question_is_open_is_left_alone(berth, page):
    berth.configure(machine(8, rest=GATE))
    berth.occupy("--gpus", 1, "--count", 2)
    page.visit(dashboard_of(berth) + "#/approvals")
    page.click("Reject jobs 1-2")
    berth("edit", 2, "--gpus", 2)
    page.sees(".approval", "2 cards")
    page.click("Yes, reject")
    page.sees("#toast", "Rejected job 1; left alone, since it has changed after you looked: job 2")
    assert states(berth, "1-2") == ["cancelled", "held"]


def test_the_server_keeps_an_action_to_the_states_and_the_moment_that_were_seen(berth):
    berth.configure(machine(8, rest=GATE))
    berth.occupy("--gpus", 1, "--count", 3)
    seen = berth.json("events")[-1]["seq"]
    berth("edit", 2, "--gpus", 6)

    def act(action, **guards):
        status, reply = berth.http("POST", f"/v1/actions/{action}", {"ids": "1-3", **guards})
        return json.loads(reply)["ids"] if status == 200 else status
    assert act("approve", seen_event=seen) == "1,3"
    assert act("cancel", states=["queued"]) == ""
    assert act("cancel", states=["held"]) == "2"
    assert act("rm", states=["cancelled"]) == 400
    assert states(berth, "1-3") == ["running", "cancelled", "running"]


def test_a_job_that_has_succeeded_is_retried_only_after_a_question(berth, page):
    berth("run", "true")
    page.visit(dashboard_of(berth))
    page.click("Retry job 1")
    page("#confirm-succeeded", "waitFor")
    page.click("Back")
    assert berth.show(1)["attempts"] == 1
    page.click("Retry job 1")
    page.click("Yes, retry")
    eventually(lambda: berth.show(1)["attempts"] == 2)


@needs_root
def test_on_a_shared_server_each_user_has_the_buttons_and_the_facts_that_are_theirs(berth, as_user, page):
    serve(berth, "[[approval]]\ngpus_over = 1", count=4)
    first, second, admin = as_user(FIRST), as_user(SECOND), as_user(ADMIN)
    first.occupy("--gpus", 1)
    second.occupy("--gpus", 0.5)
    second.occupy("--gpus", 2, "--time", "36h")
    admin("reject", 3, "--reason", "too long")
    second("retry", 3)
    admin.occupy("--gpus", 2)

    def buttons():
        return sorted(set(page.value_of('[...document.querySelectorAll("[data-action]")].map((button) => button.ariaLabel)')))
    url = dashboard_of(first)
    page.visit(url)
    page.sees(".shares", f"{SECOND} 0.5 cards")
    assert [text.split()[1] for text in page.texts(".bar a")] == [FIRST, SECOND]
    assert buttons() == ["Cancel job 1"]
    page.visit(url + "#/timeline")
    page.sees(".track a", SECOND)
    page.visit(url + "#/jobs/2")
    page.sees('[aria-label="Log"]', "Not for you to read")

    page.visit(dashboard_of(admin) + "#/approvals")
    page.sees('.approval[data-key="3"]', "for up to 1d12h")
    page.sees('.approval[data-key="3"]', f"Earlier rejected by {ADMIN}: too long")
    page.sees('.approval[data-key="4"]', "for another admin to approve")
    assert buttons() == ["Approve job 3", "Reject job 3", "Reject job 4"]


def test_a_server_that_hangs_looks_stale_and_an_action_on_it_pending(berth, page):
    berth.configure(machine())
    job = berth.occupy()
    for _ in range(30):
        berth.occupy("--hold")
    server = berth.pid()
    page.visit(dashboard_of(berth) + "#/queue")
    page.click(f"Cancel job {job}")
    os.kill(server, signal.SIGSTOP)
    try:
        page.click("Yes, cancel")
        page.sees("#toast", f"Cancel job {job}: waiting for the server")
        page.sees(f"{row(job)} [aria-busy]")
        page.sees("#problem", "The server has not answered for")
        page.sees("main.stale")
        assert page.value_of("scrollY") > 500 and 0 < page("#problem", "boundingBox")["y"] < 100
    finally:
        os.kill(server, signal.SIGCONT)
    page.sees(row(job), "cancelled")
    page.lacks("#problem")


def test_a_long_toast_stays_on_a_phones_screen(berth, page):
    berth.configure(machine())
    berth.occupy("--hold", "--count", 400)
    berth("cancel", ",".join(map(str, range(1, 400, 2))))
    page(None, "setViewportSize", PHONE)
    page.visit(dashboard_of(berth) + "#/queue?state=queued,held")
    page.click("Cancel jobs 1-400")
    berth("edit", ",".join(map(str, range(4, 400, 2))), "--priority", -1)
    page.click("Yes, cancel")
    page.sees("#toast", "left alone")
    box = page("#toast", "boundingBox")
    assert box["x"] >= 0 and box["x"] + box["width"] <= PHONE["width"] and 0 <= box["y"] <= PHONE["height"] - box["height"]

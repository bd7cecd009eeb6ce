"""--ready, --needs and --linger, with a real HTTP server."""
import os
import shutil
import signal

import pytest

from accounts import FIRST, needs_root, serve as serve_everyone
from checkout import Checkout
from disks import join_apart
from harness import ROOT, eventually, machine

CLIENT = ["python3", "-S", "model_client.py", "http://{service}/predict"]


@pytest.fixture(autouse=True)
def programs(berth):
    for name in ("model_server.py", "model_client.py"):
        shutil.copy(ROOT / "tests/programs" / name, berth.dir)
    berth.configure(machine(2))


def serve(berth, *flags, load=0, address="0.0.0.0", **options):
    return berth.submit("--ready", "http:/health", *flags, "python3", "model_server.py", load, address, **options)


def await_ready(berth, service, ready=True):
    return eventually(lambda: (view := berth.show(service))["ready"] == ready and view["pid"] and view)


def pause_clients(berth, *flags, count=1):
    (berth.dir / "pause").touch()
    first = berth.submit(*flags, "--count", count, *CLIENT, "{i}")
    eventually(lambda: len(list(berth.dir.glob("paused.*"))) >= count)
    return first


@needs_root
def test_two_hundred_clients_outlast_a_kill_of_their_service(berth, fleet, network):
    fleet.serve(listen=network.connect(berth, "head") + ":7420")
    for name in "ab":
        network.connect(fleet.host(name), name)
        fleet.join(name, cpus=3)
    service = serve(berth, "--gpus", 1, "--retries", 1, "--linger", "2s", load=10)
    clients = berth("submit", "--needs", "last", "--count", 200, "--retries", 1, *CLIENT, "{i}").stdout.strip()
    assert berth.why(2)["reason"] == "service" and berth.show(service)["ready"] is False
    berth.await_state(40, "succeeded")
    (berth.dir / "pause").touch()
    eventually(lambda: len(list(berth.dir.glob("paused.*"))) == 5)
    assert all(job["attempts"] <= 1 and job["state"] != "failed" for job in berth.json("ls", clients))
    first = berth.show(service)
    os.kill(first["pid"], signal.SIGKILL)
    (berth.dir / "pause").unlink()
    berth("wait", clients)
    jobs = berth.json("ls", clients)
    assert [job["results"]["prediction"] for job in jobs] == [3 * index - 2 for index in range(200)]
    assert {job["retries_left"] for job in jobs} == {1} and {job["worker"] for job in jobs} == {"a", "b"}
    again = [job for job in jobs if job["attempts"] > 1]
    assert len(again) >= 5 and all(job["history"][0]["outcome"].endswith("while its service was down") for job in again)
    assert {job["attempts"] for job in again} == {2}
    berth("wait", service)
    last = berth.show(service)
    assert last["worker"] != first["worker"] and last["port"] != first["port"]
    assert (last["state"], last["end_reason"], last["ready"]) == ("cancelled", "unneeded", False)
    assert all(card["is_free"] for card in berth.json("gpus"))


def test_a_client_with_a_bug_of_its_own_fails_once_for_each_retry(berth):
    service = serve(berth)
    client = berth.submit("--needs", service, "--retries", 1, *CLIENT)
    assert berth("wait", client, code=1) and berth.show(client)["attempts"] == 2 and berth.show(service)["ready"]


def test_neither_a_restart_nor_the_wait_for_a_verdict_lets_more_clients_fail(berth):
    service = serve(berth)
    client = berth.occupy("--needs", service, "--count", 20, "--max-running", 1, "--max-failures", 2, then="exit 3")
    berth.await_launch(client)
    berth.kill_server()
    berth.open()
    berth.await_state(client + 19, "held")
    assert berth.launches() == ["2.1", "3.1"] and berth.state(2) == berth.state(3) == "failed"


def test_a_client_that_fails_while_its_service_is_cut_off_costs_nothing(berth, fleet):
    fleet.serve('worker_timeout = "10s"')
    link = fleet.join_through_proxy("far")
    fleet.join("near")
    client = berth.occupy("--needs", serve(berth, "--host", "far"), "--host", "near", then='test "$BERTH_ATTEMPT" = 2')
    berth.await_launch(client)
    link.cut()
    berth.open()
    berth.await_state(client, "queued")
    link.mend()
    berth("wait", client)


def test_a_client_that_fails_just_before_its_service_costs_nothing(berth):
    service = serve(berth, "--retries", 1)
    client = berth.submit("--needs", service, "--shell", 'test "$BERTH_ATTEMPT" = 2 && echo "$BERTH_SERVICE {service}"')
    follower = berth.submit("--after", client, "true")
    eventually(lambda: "whether its service was up" in berth.show(client)["summary"])
    os.kill(berth.show(service)["pid"], signal.SIGUSR1)
    berth("wait", follower)
    view = berth.show(service)
    assert berth("logs", client).stdout.split()[-2:] == [f"127.0.0.1:{view['port']}"] * 2
    assert "exited with code 0" in view["history"][0]["outcome"]


def test_a_client_that_upsets_its_service_each_time_fails_in_the_end(berth):
    service = serve(berth)
    script = 'touch unwell; until berth show "$1" --json | grep -q \'"ready":false\'; do sleep 0.1; done; rm unwell; exit 3'
    client = berth.submit("--needs", service, "sh", "-c", script, "sh", service)
    assert berth("wait", client, code=3) and berth.show(client)["attempts"] == 5


def test_a_service_that_exits_has_failed_and_its_clients_come_back_with_it(berth):
    service = serve(berth)
    running = pause_clients(berth, "--needs", service)
    held = berth.submit("--needs", service, "--hold", "true")
    os.kill(berth.show(service)["pid"], signal.SIGUSR1)
    assert "a service has to run until it is stopped" in berth("wait", service, code=125).stderr
    (berth.dir / "pause").unlink()
    for client in (running, held):
        assert f"its service, job {service}, has failed" in berth("wait", client, code=125).stderr
    assert "`berth retry 1` starts that again" in berth("submit", "--needs", service, "true", code=1).stderr
    assert "retry that one too" in berth("retry", running).stderr
    berth("retry", service, "--dependants")
    berth("wait", running, held)
    assert "has to run until" in berth("run", "--ready", "tcp", "true", code=125).stderr


def test_a_client_whose_service_has_been_removed_is_not_retried(berth):
    service = serve(berth)
    berth("run", "--needs", service, "true")
    berth("cancel", service)
    berth.await_state(service, "cancelled")
    assert "would only cancel it" in berth("retry", 2, code=1).stderr
    berth("rm", service)
    assert "has been removed" in berth("retry", 2, code=1).stderr and berth.show(2)["state"] == "succeeded"


def test_an_unneeded_service_is_no_failure_and_starts_again_for_a_new_client(berth):
    service = serve(berth, "--linger", "0s", "--on-fail", "touch failed")
    assert "ready on port" in await_ready(berth, service)["summary"]
    berth("run", "--needs", service, *CLIENT, 1)
    berth("wait", service)
    assert "starts again" in berth("rerun", 2).stderr
    berth("wait", 3)
    berth("wait", service)
    assert berth.show(3)["results"]["served_by"] == 2 and not (berth.dir / "failed").exists()
    assert berth.json("rerun", service, "--dependants")["ids"] == "4-6"
    berth("wait", "4-6")
    assert berth.show(5)["service"] == 4


def test_clients_wait_while_their_service_is_unwell_and_through_restarts(berth):
    service = serve(berth, "--linger", "none")
    pid = await_ready(berth, service)["pid"]
    (berth.dir / "unwell").touch()
    await_ready(berth, service, False)
    client = berth.submit("--needs", service, *CLIENT, 1)
    assert "GET /health is answered with status 503" in berth.why(client)["summary"]
    berth.kill_server()
    assert berth.why(client)["reason"] == "service"
    (berth.dir / "unwell").unlink()
    berth("wait", client)
    assert berth.show(client)["attempts"] == 1 and berth.show(service)["pid"] == pid


def test_a_service_that_listens_elsewhere_is_never_ready(berth):
    service = berth.occupy("--ready", "tcp")
    client = berth.submit("--needs", service, "true")
    for job in (service, client):
        eventually(lambda: f"nothing listens on its $BERTH_PORT, {berth.show(service)['port']}" in berth.why(job)["summary"])


@pytest.mark.parametrize("limit, flags", [("", ["--gpus", 1]), ('[[quota]]\nuser = "*"\nmax_running = 1\n', [])])
@pytest.mark.parametrize("state", ["held", "running"])
def test_a_client_that_can_never_fit_beside_its_service_is_told_so(berth, limit, flags, state):
    berth.configure(machine(2) + limit)
    service = serve(berth, "--gpus", 2, *["--hold"][:state == "held"])
    berth.await_state(service, state)
    cause = "it can never fit together with its service, job 1, which needs 2"
    assert cause in berth("submit", "--needs", service, *flags, "true").stderr
    assert cause in berth("run", "--needs", service, *flags, "true", code=125).stderr
    assert berth.why(2)["verdict"] == "unschedulable" and cause in berth.why(2)["summary"]


@pytest.mark.parametrize("flags, message", [
    ("--needs 1", "job 1 is no service"), ("--needs 9", "there is no job 9"), ("--needs 1-2", "takes one service"),
    ("--needs 2 --after-any 2", "cannot both need job 2 and wait for its end"), ("--needs 2 --after 3", "through other jobs"),
    ("--linger 1m", "needs --ready"),
    ("--ready /health", "is neither `tcp` nor like http:/health"), ("--ready http://localhost:8000/health", "takes no host or port")])
def test_refusals(berth, flags, message):
    berth.submit("--hold", "true")
    berth.submit("--after-any", serve(berth, "--hold"), "true")
    refusal = berth("submit", *flags.split(), "true", code=None)
    assert refusal.returncode != 0 and message in refusal.stderr


@needs_root
def test_another_users_service_is_refused(berth, as_user):
    serve_everyone(berth)
    service = serve(berth, "--hold")
    assert "job 1 belongs to root" in as_user(FIRST)("submit", "--needs", service, "true", code=1).stderr


def test_services_that_leave_no_room_for_their_clients_take_turns(berth):
    first = serve(berth, "--gpus", 1, "--linger", "0s")
    second = serve(berth, "--gpus", 1, "--linger", "0s")
    for service in (first, second):
        berth.submit("--needs", service, "--gpus", 1, "--count", 2, *CLIENT, "{i}")
    berth("wait", "1-6")
    assert sorted(berth.show(service)["attempts"] for service in (first, second)) == [1, 2]


def test_a_service_makes_way_for_the_job_that_its_clients_wait_for(berth):
    service = serve(berth, "--gpus", 2, "--linger", "0s")
    training = berth.occupy("--gpus", 1)
    for _ in range(300):
        client = berth.submit("--needs", service, "--after", training, "true")
    berth.await_launch(training)
    assert f"it has made way for job {training}" in berth.why(service)["summary"]
    berth.open()
    berth("wait", service, client)


def test_two_services_on_one_card_take_turns_along_a_pipeline(berth):
    berth.configure(machine(1))
    generator, judge = (serve(berth, "--gpus", 1, "--linger", "1s") for _ in range(2))
    step = berth.submit("--needs", judge, *CLIENT, 1)
    for service in (generator, judge):
        step = berth.submit("--needs", service, "--after", step, *CLIENT, 1)
    berth("wait", step)


def test_a_service_comes_back_if_the_job_that_it_has_made_way_for_is_held(berth):
    service = serve(berth, "--gpus", 2)
    berth.submit("--gpus", 2, "--count", 2, "--max-failures", 1, "false")
    berth.submit("--needs", service, "--after-any", "2-3", "true")
    berth.await_state(3, "held")
    berth("run", "--needs", service, *CLIENT, 1)


def test_neither_a_reservation_nor_a_preemption_parts_a_client_from_its_service(berth):
    berth.configure(machine(2, rest='[scheduler]\nreserve_after = "0s"\n'))
    service = serve(berth, "--gpus", 1, "--preemptible", "--linger", "0s")
    other = berth.occupy("--gpus", 1)
    large = berth.submit("--gpus", 2, "true")
    first = berth.submit("--needs", service, "--gpus", 1, "--priority", 1, *CLIENT, 1)
    second = berth.submit("--needs", service, "--gpus", 1, *CLIENT, 1)
    await_ready(berth, service)
    berth.open(other)
    berth("wait", first, second, large)
    assert berth.show(service)["attempts"] == 1


def test_the_clients_of_a_service_on_localhost_stay_on_its_worker(berth, fleet):
    fleet.serve()
    for name in "ab":
        fleet.join(name)
    service = serve(berth, "--host", "b", address="127.0.0.1")
    berth("run", "--needs", service, "--count", 12, *CLIENT, "{i}")
    assert {job["worker"] for job in berth.json("ls", "2-13")} == {"b"}
    assert "have it listen on 0.0.0.0" in berth("submit", "--needs", service, "--host", "a", "true").stderr


@needs_root
def test_a_frozen_service_and_its_clients_on_two_nodes_apart(berth, fleet, scratch):
    fleet.serve()
    join_apart(fleet, "a", "b")
    project = Checkout(scratch / "project", {file.name: file.read_text() for file in berth.dir.glob("*.py")})
    service = serve(berth, "--snapshot", "--nodes", 2, "--linger", "0s", cwd=project.top)
    client = berth.submit("--snapshot", "--nodes", 2, "--needs", service, *CLIENT, 5, cwd=project.top)
    berth("wait", service, client)
    assert berth.show(client)["results"]["prediction"] == 13

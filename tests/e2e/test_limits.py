"""Past each stated limit comes a quick, clear refusal, from a server whose memory is capped."""
import contextlib
import json
import resource
import socket

import pytest

from harness import GIB, PATIENCE, SANITIZED, eventually

MEBIBYTE = 1 << 20


@pytest.fixture
def server(berth):
    berth("server", "start")
    pid = berth.pid()
    if not SANITIZED:  # a sanitizer needs terabytes of address space
        resource.prlimit(pid, resource.RLIMIT_DATA, (GIB, GIB))
    yield berth
    assert berth.pid() == pid and berth("run", "echo", "still here").stdout == "still here\n"


@pytest.fixture
def connect(server):
    with contextlib.ExitStack() as stack:
        def opened(sending=""):
            client = stack.enter_context(socket.socket(socket.AF_UNIX))
            client.connect(str(server.home / "berth.sock"))
            client.settimeout(PATIENCE)
            client.sendall(sending.encode())
            return client
        yield opened


def post_header(size, more=""):
    return f"POST /v1/jobs HTTP/1.1\r\nContent-Length: {size}\r\n{more}\r\n"


def answer_to(client):
    return client.makefile("rb").read().decode()


def job(**members):
    return {"command": ["true"], "cwd": "/", **members}


REQUESTS = {
    "nesting": (lambda: b"[" * 10_000, 400, "too deep"),
    "type": (lambda: b'{"command": 7}', 400, "command: expected an array"),
    "values": (lambda: b'{"command": [' + b"1," * (63 * MEBIBYTE) + b"1]}", 413, "1000000 values"),
    "argument": (lambda: job(command=["x" * 200_000]), 413, "128K"),
    "environment": (lambda: job(context={"environment": ["A=" + "x" * 100_000] * 30}), 413, "environment"),
    "expansion": (lambda: job(command=["{k}" * 300], sweep=[{"key": "k", "values": ["x" * 10_000]}]), 413, "filled in"),
    "count": (lambda: job(count=10_000_001), 413, "10000000 jobs"),
    "grid": (lambda: job(sweep=[{"key": f"k{i}", "values": ["a", "b"]} for i in range(200)]), 413, "10000000 jobs"),
    "lines": (lambda: job(command=[], lines="x\n" * 40_000_000), 413, "10000000 jobs")}


@pytest.mark.parametrize("limit", REQUESTS)
def test_a_request_past_a_limit_is_refused_and_queues_nothing(server, limit):
    body, status, words = REQUESTS[limit]
    answer = server.http("POST", "/v1/jobs", body())
    assert answer[0] == status and words in answer[1].decode()
    assert server.json("ls", "--all") == []


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_command_and_environment_near_the_limits_reach_the_job(fleet, is_remote):
    berth = fleet.serve() if is_remote else fleet.server
    if is_remote:
        fleet.join("a")
    names = [f"data/image_{i:06}.jpg" for i in range(20_000)]
    variables = {f"BIG{i}": "\x01" * 100_000 for i in range(10)}
    for _ in range(2):  # the second finds a keeper waiting
        assert berth("run", "sh", "-c", "echo $# ${#BIG9}", "sh", *names, env=variables).stdout == "20000 100000\n"
    berth("run", "false", code=1)
    assert len(berth("ls").stdout.splitlines()[-1]) < 200


def test_a_command_that_the_kernel_finds_too_long_fails_at_once(server):
    job_id = json.loads(server.http("POST", "/v1/jobs", job(command=["true", *["x"] * 900_000]))[1])["first_id"]
    assert "too long" in server("wait", job_id, code=126).stderr


def test_commas_in_a_job_list_are_not_taken_for_values(server):
    assert server("submit", "--hold", "--stdin", stdin=('echo \\"' + "," * 100_000 + "\n") * 20).stdout == "1-20\n"


def test_an_oversized_body_or_header_is_refused_unread(connect):
    assert "limit of 128M" in answer_to(connect(post_header(1 << 40) + "{"))
    assert "limit of 64K" in answer_to(connect("GET /v1/server HTTP/1.1\r\nX: " + "x" * 70_000))


def test_large_requests_take_turns_and_hold_up_no_small_one(server, connect):
    stalled = [connect(post_header(128 * MEBIBYTE, "Expect: 100-continue\r\n")) for _ in range(2)]
    assert all(b"100 Continue" in client.recv(100) for client in stalled)
    assert "large requests under way" in answer_to(connect(post_header(MEBIBYTE)))
    server("run", "true")
    stalled[0].close()
    eventually(lambda: server("submit", "--hold", "--stdin", stdin="true\n" * 200_000, code=None).returncode == 0)


@pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 5000, reason="it needs that many descriptors")
def test_a_connection_past_the_limit_is_told_so(server, connect):
    resource.setrlimit(resource.RLIMIT_NOFILE, (5000, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    idle = [connect() for _ in range(4096)]
    assert "limit of 4096 connections" in server("ls", code=1).stderr
    for client in idle:
        client.close()
    eventually(lambda: server("ls", code=None).returncode == 0)


def test_a_client_that_stalls_is_dropped_and_one_that_reads_nothing_holds_nobody_up(server, connect):
    server("run", "head", "-c", "20M", "/dev/zero")
    stalled = connect("GET /v1/ser")
    connect("GET /v1/jobs/1/log HTTP/1.1\r\n\r\n" * 100)
    server("run", "true")
    assert stalled.recv(1) == b""

"""`exec`, `run --pty` and `forward`, from a client on another machine."""
import asyncio
import os
import signal
import socket
import struct
import subprocess
import urllib.request

import pytest
import websockets

from accounts import ADMIN, FIRST, SECOND, needs_root, serve
from fleet import Proxy, address_of, with_address
from harness import GIB, MIB, SANITIZED, eventually, is_alive, machine, parent_of, resident_bytes
from slurm import SERVER, pool
from terminal import on_terminal, read_to_end, read_until, resize

SERVICES = """#!/usr/bin/python3
import asyncio, http, os, websockets

async def echo(client):
    async for message in client:
        await client.send(message.upper())

async def page(path, headers):
    return None if path == "/socket" else (http.HTTPStatus.OK, [], b"job " + os.environ["BERTH_JOB_ID"].encode())

async def bulk(reader, writer):
    size = 0
    while piece := await reader.read(1 << 20):
        size += len(piece)
    for _ in range(size >> 20):
        writer.write(bytes(1 << 20))
        await writer.drain()
    writer.write(b"%d" % size)
    writer.close()

async def main():
    await websockets.serve(echo, "127.0.0.1", int(os.environ["BERTH_PORT"]), process_request=page)
    print((await asyncio.start_server(bulk, "127.0.0.1", 0)).sockets[0].getsockname()[1])
    await asyncio.Future()

asyncio.run(main())
"""


def remote_client(fleet):
    client = fleet.host("laptop")
    client.env |= {"BERTH_SERVER": fleet.server("token", "create", "laptop").stdout.strip(), "TERM": "xterm"}
    return client


@pytest.fixture(params=["own", "remote", "rented"])
def client(request, fleet):
    """A remote client of a server with one worker of that kind, which has two cards."""
    if request.param == "rented":
        request.getfixturevalue("slurm")
        fleet.server.configure(SERVER + 'worker_timeout = "5s"\n' + pool(gpus=2, cpus=2, max_workers=1))
    else:
        fleet.serve('worker_timeout = "5s"', local=request.param == "own", rest=machine(2))
    if request.param == "remote":
        fleet.join("box", cards=2)
    return remote_client(fleet)


def running(berth, *flags):
    job = berth.occupy(*flags)
    berth.await_launch(job)
    return job


def start_inside(berth, job, line):
    """Returns the `exec`, and the pid of its command."""
    child = berth.spawn("exec", job, "sh", "-c", f"echo $$; {line}")
    return child, int(child.stdout.readline())


def forward(berth, *args):
    child = berth.spawn("forward", *args)
    host, port = child.stdout.readline().split(":")
    return child, (host, int(port))


@needs_root
@pytest.mark.parametrize("flags, others_get_in", [((), False), (("--everyone",), True)])
def test_a_forwarded_port_is_closed_to_other_users_of_the_machine(berth, flags, others_get_in):
    job = berth.submit("--ready", "tcp", "--shell", "exec python3 -m http.server -b 127.0.0.1 $BERTH_PORT")
    eventually(lambda: berth.show(job)["ready"])
    host, port = forward(berth, job, *flags)[1]

    def gets_in(user):
        return subprocess.run(["curl", "-sf", "--noproxy", "*", f"http://{host}:{port}/"], user=user, capture_output=True).returncode == 0
    assert (gets_in("root"), gets_in(FIRST)) == (True, others_get_in)


def test_exec_runs_in_the_jobs_place_and_can_be_interrupted(client):
    running(client, "--gpus", 1)
    (client.dir / "work").mkdir()
    job = running(client, "--gpus", 1, "--cwd", "work", "--env", "WORD=inside")
    result = client("exec", job, "--", "sh", "-c", 'echo $CUDA_VISIBLE_DEVICES $WORD $BERTH_JOB_ID; pwd -P >&2; exit 3', code=3)
    assert (result.stdout, result.stderr) == (f"1 inside {job}\n", f"{client.dir}/work\n")
    data = os.urandom(5 * MIB)
    assert client("exec", job, "cat", "-u", stdin=data, text=False).stdout == data
    assert "cannot run 'nothing'" in client("exec", job, "nothing", code=127).stderr

    with open("/dev/zero") as flood:
        child = client.spawn("exec", job, "sh", "-c", "trap 'echo caught; exit 9' INT; echo ready; while :; do sleep 0.1; done",
                             stdin=flood)
    child.stdout.readline()
    child.send_signal(signal.SIGINT)
    assert (child.stdout.read(), child.wait()) == ("caught\n", 9)

    child, pid = start_inside(client, job, "trap '' HUP TERM; exec sleep 600")
    client.open(job)
    assert (child.wait(), child.stderr.read()) == (137, f"berth: job {job} has ended\n")
    client("wait", job)
    assert not is_alive(pid) and not client.notes(job)
    assert [event["detail"] for event in client.json("events", "--job", job) if event["kind"] == "exec"][1:3] == ["cat -u", "nothing"]
    assert "is not running" in client("exec", job, "true", code=125).stderr


@pytest.mark.parametrize("way", ["run --pty", "exec"])
def test_an_editor_works_after_a_resize(client, way):
    start = ("exec", running(client)) if way == "exec" else ("run", "--pty")
    child, master = on_terminal(client, *start, "vim", "--clean", "text")
    read_until(master, b'"text" [New]')
    os.write(master, b":echo 'rea' . 'dy'\r")  # While vim starts up, it can miss a resize.
    read_until(master, b"ready")
    resize(master, 44, 123)
    child.send_signal(signal.SIGWINCH)
    read_until(master, b"\x1b[43;1H")  # it draws the new last row of text
    os.write(master, "iété \x12=&lines . 'x' . &columns\r\x0f:wq\r".encode())
    read_to_end(master)
    assert (child.wait(), (client.dir / "text").read_text()) == (0, "été 44x123\n")


def test_forward_carries_http_a_websocket_and_a_gigabyte(fleet, client):
    job = client.submit(client.script("services", SERVICES))
    bulk_port = eventually(lambda: client("logs", job).stdout.strip())
    web, (host, port) = forward(client, job)
    assert urllib.request.urlopen(f"http://{host}:{port}/").read() == b"job 1"

    async def talk():
        async with websockets.connect(f"ws://{host}:{port}/socket") as connection:
            await connection.send("hello")
            return await connection.recv()
    assert asyncio.run(talk()) == "HELLO"

    bulk, address = forward(client, job, f":{bulk_port}")
    worker = parent_of(parent_of(client.show(job)["pid"]))
    watched = [fleet.server.pid(), worker, bulk.pid]
    before = [resident_bytes(pid, "VmHWM") for pid in watched]
    with socket.create_connection(address) as connection:
        for _ in range(512):
            connection.sendall(bytes(MIB))
        connection.shutdown(socket.SHUT_WR)
        # Nothing reads the answer for now, which must hold up neither other connections nor the job's worker.
        client("run", "true")
        assert urllib.request.urlopen(f"http://{host}:{port}/").read() == b"job 1"
        size, last = 0, b""
        while piece := connection.recv(MIB):
            size, last = size + len(piece), (last + piece[-9:])[-9:]
    assert (size - 9, int(last)) == (GIB // 2, GIB // 2)
    assert SANITIZED or all(resident_bytes(pid, "VmHWM") - was < 24 * MIB for pid, was in zip(watched, before))
    assert "worker_offline" not in [event["kind"] for event in client.json("events")]
    client("cancel", job)
    assert (web.wait(), bulk.wait()) == (0, 0)


def test_forward_says_what_is_wrong(berth):
    job = running(berth)
    child, address = forward(berth, job)
    with socket.create_connection(address) as connection, pytest.raises(ConnectionResetError):
        connection.recv(1)
    assert f"port {berth.show(job)['port']} of job 1: Connection refused" in child.stderr.readline()
    assert "already in use" in berth("forward", job, address[1], code=1).stderr
    assert "LOCAL:REMOTE" in berth("forward", job, "80:http", code=2).stderr
    assert "has 1 node," in berth("forward", job, "--node", 1, code=1).stderr


@pytest.mark.parametrize("link", ["client", "worker", "server"])
def test_a_dropped_link_ends_the_exec_and_never_the_job(fleet, link):
    berth = fleet.serve()
    to_worker = fleet.join_through_proxy("box")
    client = remote_client(fleet)
    fleet.proxies.append(to_client := Proxy(address_of(client.env["BERTH_SERVER"])))
    client.env["BERTH_SERVER"] = with_address(client.env["BERTH_SERVER"], to_client.address)
    shell, master = on_terminal(client, "run", "--pty", "--shell", "echo ready; read word; echo got $word; exit 4")
    read_until(master, b"ready")
    child, pid = start_inside(client, 1, "exec sleep 600")
    {"client": to_client.sever, "worker": to_worker.sever, "server": lambda: (berth.kill_server(), berth("server", "start"))}[link]()
    assert child.wait() == 125 and "not the job" in child.stderr.read()
    eventually(lambda: not is_alive(pid))
    read_until(master, b"it runs on")
    os.write(master, b"more\n")
    assert b"got more" in read_to_end(master) and shell.wait() == 4
    assert berth.show(1)["attempts"] == 1


def test_revoking_a_token_ends_its_exec(fleet):
    berth = fleet.serve(local=True)
    job = running(berth)
    (child, pid), (_, other) = start_inside(remote_client(fleet), job, "exec sleep 600"), start_inside(berth, job, "exec sleep 600")
    berth("token", "revoke", "laptop")
    assert child.wait() == 125
    eventually(lambda: not is_alive(pid))
    assert is_alive(other) and berth.state(job) == "running"


def test_forward_passes_on_a_reset(berth):
    job = running(berth)
    with socket.create_server(("127.0.0.1", 0)) as service:
        with socket.create_connection(forward(berth, job, f":{service.getsockname()[1]}")[1]) as connection:
            with service.accept()[0] as served:
                served.sendall(b"half")
                assert connection.recv(9) == b"half"
                served.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            with pytest.raises(ConnectionResetError):
                connection.recv(1)


def test_exec_reaches_each_rank_and_a_terminal_goes_to_rank_0(fleet):
    berth = fleet.serve()
    for name in "ab":
        fleet.join(name)
    job = running(berth, "--nodes", 2)
    assert [berth("exec", job, "--node", rank, "printenv", "BERTH_WORKER").stdout for rank in "01"] == ["a\n", "b\n"]
    assert berth("exec", job, stdin="echo $NODE_RANK\n").stdout == "0\n"
    assert "has 2 nodes" in berth("exec", job, "--node", 2, "true", code=125).stderr
    assert berth("run", "--nodes", 2, "--pty", "--shell", "test -t 0 && echo yes || echo no").stdout == "yes\n"
    assert berth("logs", job + 1, "--node", 1).stdout == "no\n"


def test_a_terminal_shows_all_of_a_quick_job_and_why_one_cannot_start(berth):
    assert berth("run", "--pty", "seq", 200_000).stdout.split() == list(map(str, range(1, 200_001)))
    assert "cannot run 'nothing'" in berth("run", "--pty", "nothing", code=127).stderr
    assert berth("run", "--pty", "cat", stdin="typed\n").stdout == "typed\ntyped\n"


def test_an_exec_whose_reader_has_gone_ends(berth):
    child, pid = start_inside(berth, running(berth), "exec yes")
    child.stdout.close()
    assert child.wait() == 128 + signal.SIGPIPE
    eventually(lambda: not is_alive(pid))
    berth.children.remove(child)


@pytest.mark.parametrize("frame", [struct.pack(">BI", 1, 1 << 30), struct.pack(">BI", 0, 3) + b"{{{",
                                   (struct.pack(">BI", 1, 60_000) + bytes(60_000)) * 100], ids=["large", "malformed", "flood"])
def test_a_client_that_breaks_the_rules_loses_only_its_stream(berth, frame):
    shell, master = on_terminal(berth, "run", "--pty", "--shell", "stty raw -echo; echo ready; exec sleep 600")
    read_until(master, b"ready")
    shell.send_signal(signal.SIGSTOP)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(berth.home / "berth.sock"))
        connection.sendall(b"POST /v1/jobs/1/terminal HTTP/1.1\r\nHost: berth\r\nConnection: upgrade\r\nUpgrade: berth-stream\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 101"
        connection.sendall(frame)
        while connection.recv(MIB):
            pass
    assert berth("exec", 1, "echo", "alive").stdout == "alive\n"


@needs_root
def test_only_the_owner_gets_in_and_is_that_user_there(berth, as_user):
    serve(berth)
    owner = as_user(FIRST)
    job = running(owner)
    assert owner("exec", job, "sh", "-c", "id -un; ps -o user= $PPID; echo more >> /dev/stdout").stdout.split() == [FIRST, FIRST, "more"]
    assert owner("run", "--pty", "--shell", "stat -c %U $(tty)").stdout.strip() == FIRST
    for other in (as_user(SECOND), as_user(ADMIN), berth):
        assert "only its owner" in other("exec", job, "true", code=125).stderr
        assert "only its owner" in other("forward", job, code=1).stderr
    for route in ("forward", "terminal"):
        assert berth.http("POST", f"/v1/jobs/{job}/{route}")[0] == 403
    reader = {"BERTH_SERVER": berth("token", "create", "reader", "--user", FIRST, "--read-only").stdout.strip()}
    assert "read-only" in berth("exec", job, "true", env=reader, code=125).stderr
    assert [event["actor"] for event in berth.json("events") if event["kind"] == "exec"] == [FIRST]

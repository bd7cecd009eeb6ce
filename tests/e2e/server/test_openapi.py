"""docs/openapi.json against the server's route tables and its real replies."""
import json
import re

import jsonschema

from harness import ROOT, UnixConnection, eventually, machine
from scene import set_busy_scene

DESCRIPTION = json.loads((ROOT / "docs/openapi.json").read_text())
OPERATIONS = {(method.upper(), path): operation
              for path, methods in DESCRIPTION["paths"].items() for method, operation in methods.items()}
ROUTE_SOURCE = "".join(file.read_text() for file in (ROOT / "src/server/routes").glob("*_routes.cpp"))


def closed(schema):
    """The description lets replies gain members. Here a member that it lacks is an error."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    strictness = {"additionalProperties": False} if "properties" in schema else {}
    return {**strictness, **{key: closed(value) for key, value in schema.items()}}


def validate(value, schema, what):
    validator = jsonschema.Draft202012Validator(closed({**schema, "components": DESCRIPTION["components"]}))
    problems = {f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)}
    assert not problems, f"{what} differs from components.schemas in docs/openapi.json:\n" + "\n".join(sorted(problems))


class CheckedApi:
    def __init__(self, berth):
        self.berth = berth
        self.answered = set()

    def __call__(self, method, target, body=None, status=200):
        path = target.split("?")[0]
        route = next(key for key in OPERATIONS if key[0] == method and re.fullmatch(re.sub("{.*?}", "[^/]+", key[1]), path))
        operation = OPERATIONS[route]
        if body is not None:
            validate(body, operation["requestBody"]["content"]["application/json"]["schema"], f"the body of {method} {target}")
        connection = UnixConnection(self.berth.home / "berth.sock")
        connection.request(method, target, None if body is None else json.dumps(body))
        response = connection.getresponse()
        reply = response.read()
        assert response.status == status, reply
        described = operation["responses"]["200"] if status == 200 else DESCRIPTION["components"]["responses"]["Error"]
        assert {name for name in response.headers if name.startswith("berth-")} <= set(described.get("headers", {}))
        content = described["content"][response.headers.get_content_type()]
        if "schema" in content:
            reply = json.loads(reply)
            validate(reply, content["schema"], f"the reply to {method} {target}")
        if status == 200:
            self.answered.add(route)
        return reply


def test_the_description_has_exactly_the_servers_routes():
    routes = set(re.findall(r'\{"([A-Z]+)",\s*"(/[^"]*)"', ROUTE_SOURCE))
    assert not routes - set(OPERATIONS), "add these routes to docs/openapi.json"
    assert not set(OPERATIONS) - routes, "docs/openapi.json has routes that the server lacks"


def test_the_description_has_exactly_the_query_parameters_that_routes_read():
    read = set(re.findall(r'(?:parameter|number|flag)\("(\w+)"', ROUTE_SOURCE)) | {"wait"}
    assert read == {parameter["name"] for operation in OPERATIONS.values() for parameter in operation.get("parameters", [])
                    if parameter["in"] == "query"}, "update the parameters in docs/openapi.json"


def test_every_route_answers_as_described(berth, driver):
    set_busy_scene(berth, driver)
    api = CheckedApi(berth)
    submission = {"command": ["echo", {"hex": "ff"}], "cwd": str(berth.dir), "resources": {"time": "1m"},
                  "context": {"environment": ["PATH=/usr/bin:/bin"]}}
    assert api("POST", "/v1/jobs", {**submission, "dry_run": True})["first_id"] is None
    assert api("POST", "/v1/submissions", submission)["first_id"] == 15
    assert api("GET", "/v1/progress?ids=15&wait=60s")["exit_code"] == 0
    assert api("GET", "/v1/jobs/15/log") == b"\xff\n"
    for job in range(1, 16):
        api("GET", f"/v1/jobs/{job}")
        api("GET", f"/v1/jobs/{job}/why")
    eventually(lambda: api("GET", "/v1/jobs/2/samples")["samples"])
    assert api("POST", "/v1/reruns", {"ids": "15", "resources": {"time": "2m"}, "key": "once"})["ids"] == "16"
    assert api("POST", "/v1/jobs", {**submission, "input": True, "hold": True})["first_id"] == 17
    assert api("POST", "/v1/jobs/17/input?last=true") == api("GET", "/v1/jobs/17/input") == {"taken": 0, "closed": False}
    api("GET", "/v1/jobs/99", status=404)
    api("GET", "/v1/jobs?limit=0", status=400)
    (berth.dir / "code").mkdir()
    berth("run", "--snapshot", "--shell", """echo '{"a": 1}' | tee "$BERTH_RESULTS" "$BERTH_CHECKPOINT_DIR/model" """,
          cwd=berth.dir / "code")
    snapshot = {"digest": api("GET", "/v1/jobs/18")["snapshot"], "top": "/code", "real_top": "/code"}
    assert api("POST", "/v1/jobs", {**submission, "snapshot": snapshot, "worker_env": True})["first_id"] == 19
    assert "Upgrade: berth-stream" in api("GET", "/v1/jobs/18/workspace", status=400)["error"]
    token = api("POST", "/v1/tokens", {"role": "client", "name": "laptop"})

    # An empty list would match any description.
    for view in ["jobs?limit=3", "queue", "ids?mine=true&name=*&since=1h", "ids?last=true", "jobs/1/environment", "approvals",
                 "timeline", "workers", "gpus", "who", "pools",
                 "usage", "history", "events", "tokens", "server", "results", "queue?newest=true",
                 "jobs/18/reports", "curves?ids=18&key=a", "timeline?ahead=1d", "files", "snapshots"]:
        assert api("GET", f"/v1/{view}"), view
    api("GET", "/metrics")

    assert api("POST", "/v1/actions/edit", {"ids": "3-5", "resources": {"priority": "1"}})["count"] == 3
    api("POST", "/v1/workers/desk/set", {"gpu": True})
    api("POST", "/v1/pools/cloud/resume")
    api("DELETE", f"/v1/tokens/{token['name']}")
    api("POST", "/v1/server/reload")
    api("POST", "/v1/server/backup", {"file": str(berth.dir / "copy.db")})
    api("POST", "/v1/server/stop", {"kill": True})
    streams = {route for route, operation in OPERATIONS.items() if "101" in operation["responses"]}  # other files test them
    assert not set(OPERATIONS) - streams - api.answered, "call these routes in this test"


def test_an_error_has_a_stable_code_that_the_manual_lists(berth):
    berth.configure(machine(1))
    busy = berth.occupy("--gpus", 1)
    api = CheckedApi(berth)
    job = {"command": ["true"], "cwd": "/"}
    api("POST", "/v1/jobs", {**job, "key": "once"})
    errors = {"usage": api("GET", "/v1/jobs?limit=0", status=400),
              "no_such_job": api("GET", "/v1/jobs/99", status=404),
              "no_such_worker": api("POST", "/v1/workers/nobody/drain", status=404),
              "no_such_pool": api("POST", "/v1/pools/nowhere/resume", status=404),
              "no_such_route": json.loads(berth.http("GET", "/v1/nothing")[1]),
              "not_found": api("DELETE", "/v1/tokens/none", status=404),
              "unschedulable": api("POST", "/v1/jobs", {**job, "resources": {"gpus": "2"}, "refuse_unschedulable": True}, status=409),
              "cannot_start_now": api("POST", "/v1/jobs", {**job, "resources": {"gpus": "1"}, "now": True}, status=409),
              "key_reused": api("POST", "/v1/jobs", {**job, "command": ["false"], "key": "once"}, status=409),
              "nothing_to_change": api("POST", "/v1/actions/retry", {"ids": str(busy)}, status=409),
              "refused": api("POST", "/v1/workers/desk/forget", status=409),
              "too_large": api("POST", "/v1/jobs", {**job, "key": "k" * 2000}, status=413)}
    assert [error["code"] for error in errors.values()] == list(errors)
    codes = re.search(r"ENUM_CLASS\(Fault,([^)]*)\)", (ROOT / "src/base/error.h").read_text())[1].replace(",", " ").split()
    assert [code for code in codes if f"`{code}`" not in (ROOT / "docs/api.md").read_text()] == []


def test_a_repeated_submission_whose_job_has_succeeded_has_no_warning(berth):
    berth("server", "start")
    api = CheckedApi(berth)
    submission = {"command": ["/bin/true"], "cwd": "/", "key": "once"}
    berth("wait", api("POST", "/v1/jobs", submission)["first_id"])
    again = api("POST", "/v1/jobs", submission)
    assert (again["first_id"], again["warnings"], again["why"]["verdict"]) == (1, [], "ended")

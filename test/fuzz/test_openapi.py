"""Schemathesis sends every route what its description allows, and what it does not.

Random ids would only ever get a 404, so most requests are pointed at things that exist.
The key is admin.key, which no request can revoke, suspend or slow. Whatever else could bar it is undone at once.
"""

import json
import os
import secrets
import zlib
from pathlib import Path

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, settings
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

URL, KEY = os.environ["MAYFLY_URL"], {"X-Api-Key": os.environ["MAYFLY_API_KEY"]}
FULL = bool(os.environ.get("MAYFLY_TEST_FULL"))
SHAPE = "s-1vcpu-1gb"
NAMED = {"id", "process_id", "snapshot", "network", "disk", "template", "account", "key"}
QUOTAS = ["sandboxes", "commands", "vcpus", "memory_mib", "storage_mib", "requests_per_minute"]
# These would mean that requests no longer get as far as their routes.
BARRED = {"no_credit", "over_quota", "rate_limited"}

schemathesis.serializer.alias("application/x-tar", "application/octet-stream")
config = schemathesis.Config.from_dict({"phases": {"coverage": {"enabled": FULL}, "examples": {"enabled": False}}})
schema = schemathesis.openapi.from_path(Path(__file__).parents[2] / "api/openapi.json", config=config)


class World:
    """One of each thing that a path can name, made again whenever a request has ended it."""

    def __init__(self):
        self.http = httpx.Client(base_url=URL, headers=KEY, timeout=180)
        self.ids = {}
        self.statuses = {}
        self.settings = self.call("GET", "/v1/admin/settings")

    def call(self, method, path, body=None):
        answer = self.http.request(method, path, json=body)
        assert answer.is_success, answer.text
        return answer.json()["data"]

    def id_of(self, name):
        if name not in self.ids:
            self.ids[name] = self.make(name)
        return self.ids[name]

    def make(self, name):
        unused = f"fuzzed-{secrets.token_hex(4)}"
        match name:
            case "id":
                body = {"shape": SHAPE, "egress": ["@none"], "ingress_enabled": True}
                return self.call("POST", "/v1/sandboxes", body)["id"]
            case "process_id":
                return self.call("POST", f"/v1/sandboxes/{self.id_of('id')}/processes", {"cmd": "true"})["process_id"]
            case "snapshot":
                return self.call("POST", f"/v1/sandboxes/{self.id_of('id')}/snapshots")["id"]
            case "account":
                return self.call("POST", "/v1/admin/accounts", {"id": unused})["id"]
            case "key":
                return self.call("POST", "/v1/keys", {"name": unused})["id"]
            case "network":
                return self.call("POST", "/v1/networks", {"name": unused})["id"]
            case "disk":
                config = {"bucket": "empty", "endpoint": "http://203.0.113.91"}
                keys = {"access_key": "a", "secret_key": "s"}
                return self.call("POST", "/v1/disks", {"name": unused, "config": config, "credentials": keys})["id"]
            case "template":  # its build fails at once
                return self.call("POST", "/v1/templates", {"name": unused, "base": "registry.test/none:1"})["id"]

    def recover(self, operation, data):
        """Undoes a request that succeeded, if that would spoil the next or fill the host."""
        sandbox = f"/v1/sandboxes/{self.ids.get('id')}"
        match operation:
            case "create-sandbox" | "fork-sandbox" | "debug-program":
                for made in data.get("children") or [data.get("sandbox", data)]:
                    self.call("DELETE", f"/v1/sandboxes/{made['id']}")
            case "pause-sandbox":
                self.call("POST", f"{sandbox}/resume")
            case "destroy-sandbox" | "edit-sandbox" if data["status"] != "running" or "expires_at" in data:
                self.call("DELETE", sandbox)
                self.ids.pop("id"), self.ids.pop("process_id", None)
            case "edit-sandbox":
                self.call("PATCH", sandbox, {"destroy_after_idle_seconds": 0, "disable_auto_pause": True})
            case "rollback-sandbox":
                self.ids.pop("process_id", None)
            case "delete-snapshot" | "delete-network" | "delete-disk" | "delete-template" | "revoke-key":
                self.ids.pop(operation.partition("-")[2], None)
            case "create-key":
                self.call("DELETE", f"/v1/keys/{data['id']}")
            case "create-token" | "rotate-token":
                self.call("DELETE", f"{sandbox}/access-token")
            case "edit-account" if data["id"] == "admin":
                self.call("PATCH", "/v1/admin/accounts/admin", {"reset_quotas": QUOTAS})
            case "edit-settings":
                added = {name: dict.fromkeys(data[name], -1) for name in ("default_quotas", "shape_hour_microcredits")}
                assert self.call("PATCH", "/v1/admin/settings", self.settings | added) == self.settings


@pytest.fixture(scope="module")
def world():
    made = World()
    yield made
    if "id" in made.ids:
        made.call("DELETE", f"/v1/sandboxes/{made.ids['id']}")
    reached = sum(any(status < 300 for status in seen) for seen in made.statuses.values())
    print(f"\n{sum(map(len, made.statuses.values()))} requests; {reached} of {len(made.statuses)} routes gave a 2xx")
    print("and these none:", *(name for name, seen in made.statuses.items() if min(seen) >= 300))
    assert reached > len(made.statuses) / 2
    admin = made.call("GET", "/v1/account")
    assert (admin["role"], admin["quotas"], made.call("GET", "/v1/admin/settings")) == ("operator", {}, made.settings)


def aim(case, operation, world):
    """Gives most cases what gets them past the first check, and takes out what would take minutes."""
    dice = zlib.crc32(repr((case.path_parameters, case.query, case.body)).encode())
    body = case.body if isinstance(case.body, dict) else {}
    if isinstance(body.get("count"), int) and 2 < body["count"] <= 256:
        body["count"] = 2
    if operation in ("judge", "prepare-judge", "debug-program") and not body.get("shape"):
        for boots_a_vm in ("setup", "workspace", "preload"):
            body.pop(boots_a_vm, None)
    if dice % 8 == 0:
        return
    for name in NAMED & set(case.path_parameters or ()):
        case.path_parameters[name] = world.id_of(name)
    if dice % 2 == 0:
        return
    if isinstance((case.query or {}).get("path"), str):
        case.query["path"] = "/tmp/fuzzed/" + case.query["path"]
    if {"from", "to"} & set(case.query or ()):
        case.query.update({"from": f"{1970 + dice % 230}-01-01", "to": f"{1970 + dice % 230}-02-01T00:00:01Z"})
    if "cursor" in (case.query or ()):
        case.query["cursor"] = f"{dice:x}-{dice:x}"
    for name, keys in {"quotas": QUOTAS, "default_quotas": QUOTAS, "shape_hour_microcredits": [SHAPE]}.items():
        if isinstance(body.get(name), dict):
            body[name] = dict(zip(keys, body[name].values(), strict=False))
    match operation:
        case "create-account":
            body["id"] = f"fuzzed-{dice}"
        case "rotate-token":
            world.http.post(f"/v1/sandboxes/{world.id_of('id')}/access-token")  # unless it has one
        case "create-sandbox":
            body["shape"] = SHAPE
        case "exec" | "start-process":
            body["cmd"] = "echo"
        case "download" | "stat" if dice % 4 == 1 and case.query:
            case.query["path"] = "/etc/hosts"
        case "download-archive" | "list-files" if dice % 4 == 1 and case.query:
            case.query["path"] = "/etc/apt"
        case "rollback-sandbox":
            body["snapshot_id"] = world.id_of("snapshot")
            body.pop("cold_boot", None)


@schema.parametrize()
@settings(max_examples=100 if FULL else 3, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
def test_no_request_is_the_servers_fault(case, world):
    operation = case.operation.definition.raw["operationId"]
    aim(case, operation, world)
    answer = case.call(base_url=URL, headers=KEY, timeout=180)
    world.statuses.setdefault(operation, []).append(answer.status_code)
    if answer.status_code < 300 and answer.headers["content-type"] == ["application/json"] and answer.content:
        world.recover(operation, json.loads(answer.content)["data"])
    if answer.status_code == 401:  # some cases leave the key out
        world.call("GET", "/v1/whoami")
    if answer.status_code >= 400:
        assert answer.json()["reason"] not in BARRED, answer.text
    # A registry that cannot be reached is a 502, and an image that is being built a 503.
    assert answer.status_code < 500 or answer.json()["reason"] in ("registry", "preparing"), answer.text
    case.validate_response(answer, checks=[content_type_conformance, response_schema_conformance])

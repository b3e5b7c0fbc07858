import json
import os
import time
import urllib.request

import pytest


def mayfly(method, path, body=None):
    """Calls Mayfly's own API."""
    headers = {"X-Api-Key": os.environ["MAYFLY_API_KEY"], "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(os.environ["MAYFLY_URL"] + path, data, headers, method=method)
    with urllib.request.urlopen(request) as answer:
        return json.load(answer)["data"]


def own_path(sandbox):
    return "/v1/sandboxes/" + sandbox.id.replace("sb_", "sb-")


def record(sandbox):
    return mayfly("GET", own_path(sandbox))


def until(holds):
    deadline = time.monotonic() + 180
    while not (value := holds()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.25)
    return value


def ended(sandbox):
    """Waits for its end, without using it, and says why that came."""
    until(lambda: record(sandbox)["status"] == "destroyed")
    return record(sandbox)["status_reason"]


def refused(kind, text, call, *args, **options):
    with pytest.raises(kind) as caught:
        call(*args, **options)
    assert type(caught.value) is kind
    assert text in str(caught.value)
    return caught.value


def sh(sandbox, script, **options):
    """Spares the start of a login shell."""
    return sandbox.exec(["sh", "-c", script], **options)


def wait(task, **options):
    return task.wait(timeout=180, poll_interval=0.25, **options)

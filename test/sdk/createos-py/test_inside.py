"""Runs the client inside a sandbox."""

import importlib.util
import io
import tarfile
from pathlib import Path

import createos as c
import recorded
from helpers import SHAPE

# The client's module for self-signals needs none of the others, which take seconds to import when emulated.
PROGRAM = """
import runpy
client = runpy.run_path("createos/self.py")
client["self_pause"]("a rest", timeout=120)
input()
client["self_delete"]("done", timeout=120)
"""


def packages():
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as packed:
        for name in "createos", "httpx", "httpcore", "h11", "idna", "certifi":
            root = Path(importlib.util.find_spec(name).origin).parent
            packed.add(root, name, filter=lambda entry: None if "__pycache__" in entry.name else entry)
    return archive.getvalue()


def test_self_signals(client, scoped):
    sandbox = scoped(client.create_sandbox(c.CreateSandboxRequest(shape=SHAPE)))
    sandbox.files.upload("/packages.tar", packages())
    command = ["-c", 'cd /srv && tar xf /packages.tar && exec python3 -Bc "$0"', PROGRAM]
    process = sandbox.processes.create(c.ManagedProcessCreateRequest("sh", command))
    sandbox.wait_until_paused(c.WaitOptions(timeout=300))
    sandbox.resume()
    sandbox.processes.input(process.process_id, "\n")
    assert sandbox.wait_until_destroyed().data.destroyed_at
    recorded.called.update({"module.self_pause", "module.self_delete"})
